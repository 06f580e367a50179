//! One row of the `dependencies` table.

use kernscope_ingest::Trace;

use crate::base::intervals::Span;
use crate::base::sort::sort_by_column;
use crate::link::launches::Launches;

/// A row of `gpu` or of `calls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Waiter {
    Work(usize),
    Call(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dependency {
    pub waiter: Waiter,
    /// A row of `gpu`.
    pub awaited: usize,
    pub is_recorded: bool,
}

/// A device, and a stream of it.
pub(crate) type Stream = (i32, Option<i64>);

#[inline(always)]
pub(crate) fn stream_of(trace: &Trace, row: usize) -> Stream {
    let row = trace.gpu.row(row);
    (row.device, row.stream)
}

/// The part of a source in which dependencies are looked for.
pub(super) struct Stretch {
    /// The host's time.
    pub span: Span,
    /// The rows of `gpu` that are queued or running at some moment of it, in order of their starts.
    pub rows: Vec<usize>,
}

impl Stretch {
    pub fn of(trace: &Trace, launches: &Launches, span: Span) -> Self {
        let is_launched = |row: usize| launches.call(trace, row).is_some_and(|call| call.start_ns <= span.end_ns);
        let mut rows = Vec::from_iter(trace.gpu.pick(|row, work| {
            (work.end_ns >= span.start_ns && (work.start_ns <= span.end_ns || is_launched(row))).then_some(row)
        }));
        sort_by_column(&mut rows, |row| trace.gpu.row(row).start_ns);
        Self { span, rows }
    }
}
