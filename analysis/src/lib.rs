//! Answers questions about traces, one module for each.
//!
//! An [`Analysis`] looks at one source at a time, through a [`Scope`], and then merges its small
//! results, so a thousand ranks need the memory of a few. [`analyse`] runs one over a set of
//! inputs; a pair of analyses is an analysis too, and shares one reading of them.

mod checks;
mod copies;
mod cpu_load;
mod devices;
mod durations;
mod each_trace;
mod error;
mod frame;
mod intervals;
mod kernels;
mod lanes;
mod launches;
mod names;
mod nesting;
mod owners;
mod run;
mod scope;
mod source;
mod statistics;
mod summary;
pub mod units;
mod utilization;
mod warning;

pub use copies::{Copies, CopyGroup, CopyTable, CopyTotals, Totals};
pub use cpu_load::CpuUse;
pub use devices::{DeviceUse, Devices};
pub use durations::{DurationBin, Durations};
pub use each_trace::EachTrace;
pub use error::Error;
pub use kernels::{GroupBy, KernelGroup, KernelTable, Kernels};
pub use lanes::{LaneEvent, LaneSet, Lanes};
pub use names::{KernelClass, printable, short_names};
pub use run::{Analysed, Analysis, Inputs, analyse};
pub use scope::{Scope, Selection};
pub use source::SourceInfo;
pub use summary::{Summarise, Summary};
pub use utilization::{UtilizationOverTime, UtilizationSeries};
pub use warning::Warning;
