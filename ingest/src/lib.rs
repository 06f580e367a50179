//! Reads profiler output of any known format into one set of Arrow tables.
//!
//! [`discover`] turns the paths that a user names into [`Location`]s, and [`read`] turns one
//! location into [`Trace`]s. Formats are told apart by content, never by file name.

mod builder;
mod demangle;
mod diagnostics;
mod discover;
mod error;
mod export;
mod formats;
mod input;
mod json;
mod options;
mod overruns;
mod sqlite;
mod store;
mod tables;
mod text;
mod trace;

pub use demangle::demangle_all;
pub use discover::{Location, discover};
pub use error::ReadError;
pub use export::{write_arrow, write_chrome, write_csv};
pub use formats::{LogPattern, read};
pub use options::{Detail, ReadOptions};
pub use store::write_store;
pub use tables::labels::*;
pub use tables::schema::*;
pub use tables::{Table, Text};
pub use trace::{Source, Trace, Twin};
