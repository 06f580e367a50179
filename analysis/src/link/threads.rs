//! What each host thread is for, and when the training threads waited for their input.

use foldhash::{HashMap, HashSet};
use kernscope_ingest::{GpuKind, RangeKind, RangeRow, Text};

use super::capture::Capture;
use super::launches::Launches;
use crate::base::innermost::Lane;
use crate::base::intervals::{IntervalSet, Span};
use crate::base::names::{is_backward_operator, is_dataflow_input, is_input_wait};

/// The threads that run nodes of the backward graph.
pub(super) fn autograd_lanes(capture: &Capture<'_>) -> HashSet<Lane> {
    let is_backward = capture.by_name(is_backward_operator);
    let lane = |_, range: RangeRow| {
        (range.kind == RangeKind::Operator && is_backward(range.name)).then_some((range.process, range.thread))
    };
    capture.trace.ranges.pick(lane).collect()
}

/// The thread that drives each process: the one with steps, or else with the most annotated time.
pub(crate) type MainLanes = HashMap<Option<Text>, Lane>;

pub(super) fn main_lanes(capture: &Capture<'_>) -> MainLanes {
    let mut weights: HashMap<Lane, (usize, i64)> = HashMap::default();
    let ranges = &capture.trace.ranges;
    for row in ranges.pick(|row, range| matches!(range.kind, RangeKind::Annotation | RangeKind::Step).then_some(row)) {
        let range = ranges.row(row);
        let (steps, annotated_ns) = weights.entry((range.process, range.thread)).or_default();
        *steps += usize::from(range.kind == RangeKind::Step);
        *annotated_ns += range.end_ns - range.start_ns;
    }
    let mut lanes: Vec<_> = weights.into_iter().map(|(lane, weight)| (weight, lane)).collect();
    lanes.sort_unstable();
    lanes.into_iter().map(|(_, lane)| (lane.0, lane)).collect()
}

/// The waits for a batch that hold the program up. A loader that runs ahead on another thread does not.
pub(crate) struct InputWaits {
    pub ranges: Vec<RangeRow>,
    pub union: IntervalSet,
}

/// A thread that launches a smaller share of the kernels only prepares batches on the GPU.
const MIN_TRAINING_SHARE: f64 = 0.1;

/// The threads that launch the kernels.
pub(super) fn training_lanes(capture: &Capture<'_>, launches: &Launches) -> HashSet<Lane> {
    let trace = capture.trace;
    let mut counts: HashMap<Lane, usize> = HashMap::default();
    // Long runs of kernels come from one thread.
    let (mut latest, mut run) = (Lane::default(), 0);
    for call in trace.gpu.pick(|index, row| launches.call_index(index).filter(|_| row.kind == GpuKind::Kernel)) {
        let call = trace.calls.row(call);
        if (call.process, call.thread) != latest && run > 0 {
            *counts.entry(latest).or_default() += std::mem::take(&mut run);
        }
        (latest, run) = ((call.process, call.thread), run + 1);
    }
    if run > 0 {
        *counts.entry(latest).or_default() += run;
    }
    let least = MIN_TRAINING_SHARE * counts.values().copied().max().unwrap_or(0) as f64;
    counts.into_iter().filter(|&(_, count)| count as f64 >= least).map(|(lane, _)| lane).collect()
}

impl InputWaits {
    /// `None` if the trace shows no loader.
    pub(super) fn find<'l>(capture: &Capture<'_>, launches: impl FnOnce() -> &'l Launches) -> Option<Self> {
        let trace = capture.trace;
        let mut ranges: Vec<RangeRow> = capture.ranges_named(is_input_wait).collect();
        ranges.first()?;
        let lane = |range: &RangeRow| (range.process, range.thread);
        let mut training: HashSet<Lane> =
            trace.ranges.pick(|_, range| (range.kind == RangeKind::Step).then(|| lane(&range))).collect();
        if ranges.iter().any(|range| !training.contains(&lane(range))) {
            let launching = training_lanes(capture, launches());
            // Old writers number the threads of calls and of ranges differently, and then those tell nothing.
            let is_comparable = trace.ranges.any(|range| launching.contains(&lane(&range)));
            training.extend(launching.into_iter().filter(|_| is_comparable));
            // A dataflow executor runs the input operator on any of its threads, and the step waits for it.
            let is_dataflow = capture.by_name(is_dataflow_input);
            ranges.retain(|range| training.is_empty() || training.contains(&lane(range)) || is_dataflow(range.name));
        }
        let union = ranges.iter().map(|range| Span::new(range.start_ns, range.end_ns)).collect();
        Some(Self { ranges, union })
    }
}
