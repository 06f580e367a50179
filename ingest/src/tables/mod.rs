//! The first level: the tables of a trace, what fills them, and what a caller can ask or be told.

pub mod builder;
mod cell;
mod column;
pub mod decimal;
pub mod demangle;
pub mod diagnostics;
pub mod error;
pub mod folders;
pub mod format;
pub mod labels;
pub mod log_pattern;
pub mod options;
mod overruns;
mod packed;
pub mod portable;
mod row;
pub mod schema;
mod table;
mod text;
pub mod trace;
mod workers;

pub(crate) use column::AnyColumn;
pub(crate) use row::Row;
pub use table::Table;
pub(crate) use table::{AnyTable, TableBuilder};
pub use text::Text;
pub(crate) use text::{Interner, decode};
