//! Which steps of a source are replayed, and with which work.

use std::ops::Range;

use kernscope_ingest::{GpuKind, GpuRow};

use crate::base::intervals::Span;
use crate::base::sort::sort_by_column;
use crate::link::dependencies::stream_of;
use crate::run::scope::Scope;

/// The steps before the chosen ones that are played too, so that the queues are as full as the run would have them.
const LEAD_IN_STEPS: usize = 2;

/// A row of `gpu` that is replayed.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub row: u32,
    /// The first milestone that waits for it: 0 if it leads up to the chosen steps, and `None` if it is in no step.
    pub milestone: Option<u32>,
}

pub(super) struct Extent {
    /// When the first step began, and when each was complete. Without steps, the window is one.
    pub times_ns: Vec<i64>,
    /// For each of those, the end of the step's range on the host, if it is marked.
    pub host_ends_ns: Vec<Option<i64>>,
    /// The number of the first step, if it is marked.
    pub first_number: Option<i64>,
    /// Its index among all steps.
    pub first_step: usize,
    pub has_steps: bool,
    /// The host's time that is replayed.
    pub host: Span,
    /// From where that time is part of the chosen steps.
    pub counted_from_ns: i64,
    /// Stream by stream, in order of time.
    pub work: Vec<Work>,
}

impl Extent {
    /// `None` if the source has neither steps nor GPU work in its window.
    pub fn of(scope: &Scope<'_>, chosen: Range<usize>) -> Option<Self> {
        let list = scope.steps();
        let mut extent =
            if chosen.is_empty() { Self::of_window(scope)? } else { Self::of_steps(scope, chosen.clone()) };
        let (trace, begin_ns, end_ns) = (scope.trace, extent.times_ns[0], *extent.times_ns.last()?);
        let earliest_ns = if extent.first_number.is_some() { extent.host.start_ns.min(begin_ns) } else { i64::MIN };
        let place = |row: usize, work: GpuRow| {
            if work.end_ns < earliest_ns || work.kind == GpuKind::Migration || !scope.selection.has_device(work.device)
            {
                return None;
            }
            let milestone = match list.of_work.get(row).filter(|_| extent.has_steps) {
                Some(step) if step >= chosen.end => return None,
                Some(step) => Some((step + 1).saturating_sub(chosen.start) as u32),
                None if work.start_ns > end_ns || scope.breaks().contains(work.start_ns) => return None,
                None if work.start_ns < begin_ns => (work.end_ns <= begin_ns).then_some(0),
                None if extent.has_steps => None,
                None if scope.chosen.is_some_and(|window| work.start_ns >= window.end_ns) => return None,
                None => Some(1),
            };
            Some(Work { row: row as u32, milestone })
        };
        let mut work: Vec<Work> = trace.gpu.pick(place).collect();
        if extent.first_number.is_none() {
            // Only the launches tell where the host was.
            let lead_in = chosen.start.saturating_sub(LEAD_IN_STEPS);
            let from_ns = if extent.has_steps { list.steps[lead_in].time.start_ns } else { begin_ns };
            let launch = |work: &Work| {
                let call = scope.launches().call(trace, work.row as usize)?;
                (trace.gpu.row(work.row as usize).start_ns >= from_ns).then_some(Span::new(call.start_ns, call.end_ns))
            };
            extent.host = work.iter().filter_map(launch).reduce(Span::hull).unwrap_or(Span::new(from_ns, from_ns));
            let counted = work.iter().filter(|work| work.milestone > Some(0));
            extent.counted_from_ns = counted.filter_map(launch).map(|call| call.start_ns).min().unwrap_or(begin_ns);
        }
        work.retain(|work| work.milestone > Some(0) || trace.gpu.row(work.row as usize).end_ns > extent.host.start_ns);
        sort_by_column(&mut work, |work| {
            (stream_of(trace, work.row as usize), trace.gpu.row(work.row as usize).start_ns)
        });
        Some(Self { work, ..extent })
    }

    fn of_steps(scope: &Scope<'_>, chosen: Range<usize>) -> Self {
        let all = &scope.steps().steps;
        let (steps, lead_in) = (&all[chosen.clone()], &all[chosen.start.saturating_sub(LEAD_IN_STEPS)..chosen.start]);
        let begin_ns = lead_in
            .last()
            .unwrap_or(&steps[0])
            .host
            .map(|host| if lead_in.is_empty() { host.start_ns } else { host.end_ns });
        Self {
            times_ns: [steps[0].time.start_ns].into_iter().chain(steps.iter().map(|step| step.time.end_ns)).collect(),
            host_ends_ns: [begin_ns].into_iter().chain(steps.iter().map(|step| Some(step.host?.end_ns))).collect(),
            first_number: steps[0].host.map(|_| steps[0].number),
            first_step: chosen.start,
            has_steps: true,
            host: lead_in.iter().chain(steps).filter_map(|step| step.host).reduce(Span::hull).unwrap_or_default(),
            counted_from_ns: begin_ns.unwrap_or_default(),
            work: Vec::new(),
        }
    }

    fn of_window(scope: &Scope<'_>) -> Option<Self> {
        let window = scope.window()?;
        let inside = scope.trace.gpu.pick(|_, work| {
            let is_inside = (window.contains(work.start_ns) || scope.chosen.is_none())
                && work.kind != GpuKind::Migration
                && scope.selection.has_device(work.device);
            is_inside.then_some(Span::new(work.start_ns, work.end_ns))
        });
        let span = inside.reduce(Span::hull)?;
        Some(Self {
            times_ns: vec![span.start_ns, span.end_ns],
            host_ends_ns: vec![None; 2],
            first_number: None,
            first_step: 0,
            has_steps: false,
            host: span,
            counted_from_ns: span.start_ns,
            work: Vec::new(),
        })
    }

    /// The rows of `gpu` that belong to the chosen steps.
    pub fn counted_rows(&self) -> impl Iterator<Item = usize> + '_ {
        self.work.iter().filter(|work| work.milestone > Some(0)).map(|work| work.row as usize)
    }
}
