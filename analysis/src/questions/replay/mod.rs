//! Runs a trace again from its durations and dependencies, to tell what sets the step time and what a change would gain.
//!
//! Each source is cut down to a graph of its chosen steps (`extent`, `gpu`, `host`, `cut`). The graphs of the ranks are
//! joined at their collectives (`job`), and played under a scenario (`play`).

mod change;
mod cut;
mod extent;
mod gains;
mod gpu;
mod graph;
mod host;
mod job;
mod lanes;
mod like;
mod marks;
mod oracle;
mod overhead;
mod path;
mod pieces;
mod play;
mod tags;
mod traced;
mod usual;
mod whatif;

pub use change::{Change, Target};
pub(crate) use cut::Cut;
pub(crate) use gains::{Fix, Gains, MIN_GAIN};
pub use graph::Resource;
pub use lanes::{PathLane, PathLanes, PathPiece, ReplayedStep};
pub use like::{OperatorTimes, TimeOperators};
pub use marks::{PathMark, PathMarks};
pub use oracle::Prediction;
pub use path::{CriticalPath, PathReport, PathRow, Shares};
pub(crate) use traced::{PathAndChanges, PathStretch};
pub(crate) use usual::ESTIMATED_SPEEDUP;
pub use whatif::{CurvePoint, UsualChange, WhatIf, WhatIfReport};
