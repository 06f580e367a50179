//! The reader of SQLite files, shared by every format that is a database.

mod by_id;
mod cell;
mod database;
mod pages;
mod record;
mod scan;

pub(crate) use by_id::{ById, Names, by_id};
pub(crate) use cell::Cell;
pub(crate) use database::{Database, MAGIC, Sqlite};
