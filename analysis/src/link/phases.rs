//! When the host was in the forward pass, the backward pass and the optimizer.

use foldhash::HashSet;
use kernscope_ingest::{RangeKind, RangeRow};

use super::capture::Capture;
use super::steps::StepList;
use crate::base::innermost::{Innermost, Lane};
use crate::base::intervals::{IntervalSet, Span};
use crate::base::label::words;
use crate::base::names::is_backward_operator;

words! {
    /// A part of a training step.
    Phase {
        /// The forward pass and the loss.
        Forward = "forward",
        /// The backward pass, with what it recomputes.
        Backward = "backward",
        /// The weight update.
        Optimizer = "optimizer",
        /// The rest, such as data loading, gradient clipping and logging.
        Other = "other",
    }
}

/// The phase that a range stands for: PyTorch's own names, and those that people give in NVTX.
fn named_phase(name: &str) -> Option<Phase> {
    let is_any = |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
    match () {
        () if name.starts_with("Optimizer.step#")
            || is_any(&["optimizer", "optimizer.step", "optimizer_step", "opt.step"]) =>
        {
            Some(Phase::Optimizer)
        }
        () if is_any(&["backward", "bwd", "loss.backward"]) => Some(Phase::Backward),
        () if is_any(&["forward", "fwd"]) => Some(Phase::Forward),
        () => None,
    }
}

/// The phases of a source, whichever thread they ran on.
pub(crate) struct Phases {
    timeline: Innermost<Phase>,
    /// Each whole backward pass, in order.
    pub backward: Vec<Span>,
    pub optimizer: IntervalSet,
}

impl Phases {
    pub(super) fn find(
        capture: &Capture<'_>,
        steps: &StepList,
        autograd: &HashSet<Lane>,
        input_waits: Option<&IntervalSet>,
    ) -> Self {
        let span = |range: RangeRow| Span::new(range.start_ns, range.end_ns);
        let marks: Vec<RangeRow> = capture
            .ranges_named(|name| named_phase(name).is_some())
            .filter(|range| range.kind != RangeKind::PythonFrame)
            .collect();
        let phase_of = capture.by_name(named_phase);
        let named = |phase| -> IntervalSet {
            marks.iter().copied().filter(|range| phase_of(range.name) == Some(phase)).map(span).collect()
        };
        let marked_forward = named(Phase::Forward);
        let backward = backward_passes(capture, autograd).union(&named(Phase::Backward));
        // `optimizer.step(closure)` runs both passes before it updates.
        let update = |step: Span| {
            let closure_end_ns =
                backward.within(step).last().map(|pass| pass.end_ns).filter(|&end_ns| end_ns < step.end_ns);
            Span::new(closure_end_ns.unwrap_or(step.start_ns), step.end_ns)
        };
        let optimizer: IntervalSet = named(Phase::Optimizer).spans().map(update).collect();

        // Unless it is marked, the forward pass is what leads up to a backward pass in its step.
        let step_starts = steps.steps.iter().filter_map(|step| Some(step.host?.start_ns));
        let mut boundaries: Vec<i64> =
            backward.spans().chain(optimizer.spans()).map(|span| span.end_ns).chain(step_starts).collect();
        boundaries.sort_unstable();
        let first_ns = capture.trace.ranges.extent_ns(|range| (range.start_ns, range.end_ns)).unwrap_or_default().0;
        let leading_up = |pass: Span| {
            let before = &boundaries[..boundaries.partition_point(|&boundary_ns| boundary_ns <= pass.start_ns)];
            Span::new(before.last().copied().unwrap_or(first_ns), pass.start_ns)
        };
        let mut forward =
            if marked_forward.length_ns() > 0 { marked_forward } else { backward.spans().map(leading_up).collect() };
        if let Some(waits) = input_waits {
            forward = forward.without(waits);
        }
        let sets = [(&forward, Phase::Forward), (&backward, Phase::Backward), (&optimizer, Phase::Optimizer)];
        let timeline = Innermost::new(
            sets.into_iter().flat_map(|(set, phase)| set.spans().map(move |span| (span, phase))).collect(),
        );
        Self { timeline, backward: backward.spans().collect(), optimizer }
    }

    /// Without a backward pass, nothing tells the forward pass from other work.
    pub fn are_known(&self) -> bool {
        !self.backward.is_empty()
    }

    /// How many backward passes have ended by then. Each forward pass of a step has a number of its own.
    pub fn passes_before(&self, time_ns: i64) -> usize {
        self.backward.partition_point(|pass| pass.end_ns <= time_ns)
    }

    pub fn has_optimizer(&self) -> bool {
        self.optimizer.length_ns() > 0
    }

    pub fn at(&self, time_ns: i64) -> Phase {
        self.timeline.at(time_ns).unwrap_or(Phase::Other)
    }

    /// Lengths by phase that add up to `window`.
    pub fn within(&self, window: Span) -> impl Iterator<Item = (Phase, i64)> {
        let pieces: Vec<_> = self.timeline.within(window).map(|(span, phase)| (phase, span.length_ns())).collect();
        let other_ns = window.length_ns() - pieces.iter().map(|(_, ns)| ns).sum::<i64>();
        pieces.into_iter().chain([(Phase::Other, other_ns)])
    }
}

/// Joins the nodes of the backward graph into passes. A pass goes on until the thread that runs
/// the model begins an operator of its own.
fn backward_passes(capture: &Capture<'_>, autograd: &HashSet<Lane>) -> IntervalSet {
    let is_backward = capture.by_name(is_backward_operator);
    let operators = |wanted: bool| {
        let is_backward = &is_backward;
        capture.trace.ranges.pick(move |_, range| {
            let is_wanted = range.kind == RangeKind::Operator && is_backward(range.name) == wanted;
            is_wanted.then_some(((range.process, range.thread), Span::new(range.start_ns, range.end_ns)))
        })
    };
    let nodes: IntervalSet = operators(true).map(|(_, span)| span).collect();
    let mut is_in_node = nodes.follower();
    let outside = operators(false).filter(|(_, span)| !is_in_node(span.start_ns));
    let mut starts = foldhash::HashMap::<_, Vec<i64>>::default();
    outside.for_each(|(lane, span)| starts.entry(lane).or_default().push(span.start_ns));
    // Old versions add gradients between the nodes, on the autograd thread.
    let has_own_thread = starts.keys().any(|lane| !autograd.contains(lane));
    let busiest = starts.into_iter().max_by_key(|(lane, starts)| {
        (starts.len() * if has_own_thread && autograd.contains(lane) { 1 } else { 4 }, *lane)
    });
    let mut model_starts = busiest.map(|(_, starts)| starts).unwrap_or_default();
    model_starts.sort_unstable();

    let mut passes: Vec<Span> = nodes.spans().collect();
    passes.dedup_by(|next, pass| {
        let following = model_starts.get(model_starts.partition_point(|&start_ns| start_ns < pass.end_ns));
        let goes_on = following.is_none_or(|&start_ns| start_ns >= next.start_ns);
        if goes_on {
            pass.end_ns = next.end_ns;
        }
        goes_on
    });
    passes.into_iter().collect()
}
