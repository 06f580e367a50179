//! The times of a step that are no kernel's: its copies, and the host's own work.

use std::ops::Range;

use kernscope_ingest::GpuKind;

use super::change::Estimate;
use crate::base::intervals::{IntervalSet, Span};
use crate::link::dependencies::Waiter;
use crate::run::scope::Scope;

/// The durations of the copies of each of `steps`, on one of `gpu_count` GPUs. `None` without GPU work.
pub(super) fn copy_time(scope: &Scope<'_>, steps: Range<usize>, gpu_count: usize) -> Option<Estimate> {
    let (devices, mut steps_ns) = (&scope.selection.devices, vec![0.0; steps.len()]);
    let copies = scope.trace.gpu.pick(|index, row| {
        let is_wanted = row.kind == GpuKind::Copy && (devices.is_empty() || devices.contains(&row.device));
        is_wanted.then(|| (index, Span::new(row.start_ns, row.end_ns)))
    });
    for (row, span) in copies {
        if let Some(step) = scope.steps().of_work.get(row).filter(|step| steps.contains(step)) {
            steps_ns[step - steps.start] += span.length_ns() as f64 / gpu_count as f64;
        }
    }
    Estimate::of(&steps_ns).filter(|_| gpu_count > 0)
}

/// The marked range of each of `steps`, without the waits for the GPU and for input. `None` where a wait could pass for
/// work: without calls, with clocks that disagree, and under TensorFlow and JAX, which wait without a call.
pub(super) fn host_time(scope: &Scope<'_>, steps: Range<usize>) -> Option<Estimate> {
    let trace = scope.trace;
    let hides_waits = trace.calls.is_empty()
        || scope.launches().clock_mismatch.is_some()
        || trace.gpu.any(|row| row.operator.is_some());
    let ranges: Vec<Span> = scope.steps().steps[steps].iter().map(|step| step.host).collect::<Option<_>>()?;
    let whole = ranges.iter().copied().reduce(Span::hull).filter(|_| trace.gpu.is_empty() || !hides_waits)?;
    let mut driving = scope.training_lanes();
    driving.extend(scope.main_lanes().values());
    let waits = scope.dependencies(whole).into_iter().filter_map(|dependency| {
        let Waiter::Call(index) = dependency.waiter else { return None };
        let call = Some(trace.calls.row(index)).filter(|call| driving.contains(&(call.process, call.thread)))?;
        let until_ns = trace.gpu.row(dependency.awaited).end_ns.min(call.end_ns);
        (until_ns > call.start_ns).then(|| Span::new(call.start_ns, until_ns))
    });
    let waits = IntervalSet::from_iter(waits.chain(scope.input_waits().into_iter().flat_map(IntervalSet::spans)));
    Estimate::of(&Vec::from_iter(
        ranges.iter().map(|&range| (range.length_ns() - waits.length_within_ns(range)) as f64),
    ))
}
