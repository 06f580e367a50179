//! Any other Chrome trace. Nothing tells its GPU lanes from its threads, so all are host ranges.

use super::framework::host_range;
use super::{Format, Reader, Traces};
use crate::builder::TraceBuilder;
use crate::diagnostics::Fault;
use crate::error::Failure;
use crate::json::{Dialect, Document, Phase, Slices};
use crate::options::ReadOptions;
use crate::tables::labels::{RangeKind, Severity};

pub(super) const FORMAT: Format = Format { name: "chrome", reader: Reader::ChromeJson { recognises: |_| true, read } };

const UNKNOWN_WRITER: Fault = Fault {
    code: "unknown_writer",
    severity: Severity::Note,
    what: "This Chrome trace is not from a known profiler, so its events were read as host ranges",
    advice: "Any GPU work in it is not counted as such.",
};

const NOT_INTERVALS: Fault = Fault {
    code: "not_intervals",
    severity: Severity::Note,
    what: "Counters and object snapshots were left out",
    advice: "",
};

/// For formats that need no arguments.
#[derive(Default)]
pub(super) struct NoArgs;

impl Dialect for NoArgs {
    fn keeps_arg(_: &[u8]) -> bool {
        false
    }
}

fn read(document: Document<'_>, _: &ReadOptions) -> Traces {
    let mut trace = TraceBuilder::default();
    for slice in Slices::<NoArgs>::read(document, &mut trace.diagnostics)?.iter() {
        match slice.phase {
            Phase::Metadata => {}
            // A mark at the clock's origin would be taken for a record that lost its times.
            Phase::Instant if slice.start_ns == 0 => {}
            Phase::Interval | Phase::AsyncInterval | Phase::Instant => {
                let row = host_range(&mut trace, &slice, RangeKind::Annotation, slice.name);
                trace.push_range(row, slice.position);
                trace.diagnostics.count(&UNKNOWN_WRITER, None);
            }
            _ => trace.diagnostics.count(&NOT_INTERVALS, None),
        }
    }
    if trace.ranges.is_empty() {
        return Err(Failure::new(
            "it is a Chrome trace without one whole timed event",
            "Check that the profiler was running during the work, and that it finished writing",
        ));
    }
    Ok(vec![trace])
}
