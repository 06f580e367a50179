//! The detail file of CNTK's performance profiler from 2.5 on: host phases, without kernels or memory.

use super::chrome::NoArgs;
use super::framework::host_range;
use super::{Format, Reader, Traces};
use crate::builder::TraceBuilder;
use crate::json::{Document, Phase, Slices, Survey};
use crate::options::ReadOptions;
use crate::tables::labels::RangeKind;

pub(super) const FORMAT: Format = Format { name: "cntk", reader: Reader::ChromeJson { recognises, read } };

const STEP: &str = "Minibatch Iteration";
const PHASES: &[&str] = &[STEP, "Get Minibatch", "Forward + Backward", "Weight Update", "Prefetch Minibatch"];

/// Leading underscores only indent the summary file.
fn phase_name(name: &str) -> &str {
    name.trim_start_matches('_')
}

/// Other tools use the category too.
fn recognises(survey: &Survey) -> bool {
    survey.has_category("PERF") && survey.names.iter().any(|name| PHASES.contains(&phase_name(name)))
}

fn read(document: Document<'_>, _: &ReadOptions) -> Traces {
    let mut trace = TraceBuilder::default();
    let mut step_numbers = 0..;
    let slices = Slices::<NoArgs>::read(document, &mut trace.diagnostics)?;
    for slice in slices.iter().filter(|slice| slice.phase == Phase::Interval) {
        let name = phase_name(slice.name);
        let mut row = host_range(&mut trace, &slice, RangeKind::Annotation, name);
        if name == STEP {
            (row.kind, row.step) = (RangeKind::Step, step_numbers.next());
        }
        trace.push_range(row, slice.position);
    }
    Ok(vec![trace])
}
