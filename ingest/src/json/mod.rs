//! The reader of Chrome-style JSON traces, shared by every format that uses them.
//!
//! [`Document::open`] reads the members before the event array and surveys the first events, so
//! that a format can recognise the file. [`Document::read`] then streams the array through that
//! format's [`Collector`], a chunk per thread. No tree is built: an [`Event`] only points into
//! the chunk's bytes.

mod chunks;
mod decimal;
mod document;
mod event;
mod layouts;
mod members;
mod recover;
mod scan;
mod slices;
mod stream;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use decimal::scaled;
pub(crate) use document::{Document, Survey};
pub(crate) use event::Event;
pub(crate) use members::Members;
pub(crate) use slices::{Dialect, Phase, Slice, Slices};
pub(crate) use value::Value;

use crate::diagnostics::Fault;
use crate::error::Failure;
use crate::tables::labels::Severity;

/// What a format keeps from a run of consecutive events. Runs are collected independently and
/// appended in file order; where they begin and end must make no difference to the result.
pub(crate) trait Collector: Default + Send {
    fn event(&mut self, event: &Event<'_>);
    fn append(&mut self, next: Self);
    /// Announces `sample`, and about `times` runs in all that may be like it.
    fn expect_more_like(&mut self, _sample: &Self, _times: usize) {}
}

/// Arrays and objects within one value; real traces stay under ten.
const MAX_DEPTH: usize = 128;
/// One event, and so any string in it.
const MAX_EVENT_BYTES: usize = 64 << 20;
/// Everything before the event array, and everything after it.
const MAX_METADATA_BYTES: usize = 256 << 20;

const DAMAGED_EVENTS: Fault = Fault {
    code: "damaged_events",
    severity: Severity::Repair,
    what: "Events that are not valid JSON were left out",
    advice: "The usual cause is a bare quote in the name of a Python frame, which costs no GPU work; \
             look at that byte to be sure.",
};

const REPAIRED_VALUES: Fault = Fault {
    code: "repaired_values",
    severity: Severity::Repair,
    what: "Values that are not valid JSON were repaired",
    advice: "Stray backslashes and control characters stay in the text, invalid UTF-8 is replaced, \
             and inf or nan is unknown. No event was lost to this.",
};

const DAMAGED_METADATA: Fault = Fault {
    code: "damaged_metadata",
    severity: Severity::Repair,
    what: "Metadata that is not valid JSON was left out",
    advice: "No event was lost to this, but the rank or the GPU's name may be missing.",
};

fn too_deep(position: u64) -> Failure {
    Failure::corrupt(format!("JSON at byte {position} is nested deeper than the limit of {MAX_DEPTH} levels"))
}

fn too_long(what: &str, position: u64, limit_bytes: usize) -> Failure {
    Failure::corrupt(format!("{what} at byte {position} is longer than the limit of {} MiB", limit_bytes >> 20))
}

fn interleaved(position: u64) -> Failure {
    Failure::new(
        format!("records are spliced or interleaved at byte {position}, so no figure from it could be trusted"),
        "This happens when several processes write to one path: give each its own file, and record again",
    )
}
