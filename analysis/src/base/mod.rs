//! What every level builds on: intervals, statistics, names and the user's selection.

pub mod error;
pub mod frame;
pub mod innermost;
pub mod intervals;
pub mod label;
pub mod names;
pub mod rows;
pub mod search;
pub mod selection;
pub mod sort;
pub mod spill;
pub mod stacking;
pub mod statistics;
pub mod units;
pub mod warning;
