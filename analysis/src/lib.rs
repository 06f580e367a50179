//! Answers questions about traces, one module for each.
//!
//! An [`Analysis`] looks at one source at a time, through a [`Scope`], and then merges its small
//! results, so a thousand ranks need the memory of a few. [`analyse`] runs one over a set of
//! inputs; a pair of analyses is an analysis too, and shares one reading of them.

mod cache;
mod checks;
mod compare;
mod copies;
mod counters;
mod cpu;
mod devices;
mod durations;
mod each_trace;
mod error;
mod findings;
mod flops;
mod frame;
mod idle;
mod intervals;
mod kernels;
mod label;
mod lanes;
mod launches;
mod memory;
mod names;
mod nesting;
mod owners;
mod phases;
mod ranks;
mod repeats;
mod run;
mod scope;
mod search;
mod source;
mod spill;
mod statistics;
mod steps;
mod summary;
pub mod units;
mod utilization;
mod warning;

pub use cache::{Cacheable, Cached};
pub use compare::{
    BucketChange, Change, ComparedRun, Comparison, KernelChange, MemoryChange, Profile, RunProfile, compare,
};
pub use copies::{Copies, CopyGroup, CopyTable, CopyTotals, Totals};
pub use counters::{CounterTable, Counters, MeasuredKernel, UnitUse};
pub use cpu::{Cpu, CpuReport, CpuSeries, CpuUse, Energy, SelfTime, ThreadLoad};
pub use devices::{DeviceUse, Devices};
pub use durations::{DurationBin, Durations};
pub use each_trace::EachTrace;
pub use error::Error;
pub use findings::Finding;
pub use flops::{Flops, ShapeGroup, ShapeTable};
pub use idle::{
    BlamedOperation, Budget, DeviceBudget, Idle, IdleCauses, IdleGap, IdleReport, InputWaits, Queue, StepBudget,
};
pub use kernels::{GroupBy, KernelGroup, KernelTable, Kernels};
pub use lanes::{LaneEvent, LaneSet, Lanes};
pub use memory::{ByCategory, Contributor, DeviceMemory, Memory, MemoryPoint, MemoryReport, SampledMemory};
pub use names::{KernelClass, printable, short_names};
pub use ranks::{CollectiveGroup, HorovodTimes, RankReport, RankRow, Ranks};
pub use run::{Analysed, Analysis, Inputs, analyse};
pub use scope::{Scope, Selection};
pub use source::SourceInfo;
pub use steps::{
    LoggedPoint, LoggedSeries, LoggedValues, PhaseTimes, SourceSteps, StepChoice, StepRow, StepTable, Steps, Throughput,
};
pub use summary::{PeakMemory, Steady, StepCount, Summarise, Summary, TopKernel};
pub use utilization::{UtilizationOverTime, UtilizationSeries};
pub use warning::Warning;
