//! The host's side of a graph: one line of work, with its launches and its waits for the GPU.
//!
//! The threads of a process take turns, as the main thread and the autograd thread do, so their calls are put in one
//! order. A side thread's launch keeps its place in that order, and its waits hold nothing up.

use std::collections::BTreeMap;

use foldhash::HashSet;
use kernscope_ingest::GpuKind;

use super::extent::Extent;
use super::gpu::GpuSide;
use super::graph::{Graph, Link, ORIGIN, Origin};
use super::tags::{HostState, Tagger, is_upload};
use crate::base::innermost::Lane;
use crate::base::intervals::{IntervalSet, Span};
use crate::link::dependencies::{Dependency, LATE_NS, Waiter};
use crate::link::launches::CallRole;
use crate::run::scope::Scope;

/// In the order in which those of one instant happen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The work at this place of the extent is handed to the GPU.
    Launch(u32),
    /// The call of the dependencies from this index on has seen the end of what it waited for.
    Wait(u32),
    /// The host begins the synchronising call in this row, which ends in a `Drain`.
    Call(u32),
    /// The host has waited for the work at this place, although no dependency says so.
    Drain(u32),
    Milestone(u32),
}

fn waits_of(dependencies: &[Dependency], first: usize) -> impl Iterator<Item = &Dependency> {
    dependencies[first..].iter().take_while(move |other| other.waiter == dependencies[first].waiter)
}

fn events(scope: &Scope<'_>, extent: &Extent, dependencies: &[Dependency], gpu: &GpuSide) -> Vec<(i64, Event)> {
    let (trace, launches) = (scope.trace, scope.launches());
    let mut events = Vec::with_capacity(extent.work.len());
    let mut unlaunched_ends_ns =
        Vec::from_iter(trace.gpu.pick(|row, work| launches.call_index(row).is_none().then_some(work.end_ns)));
    unlaunched_ends_ns.sort_unstable();
    for (place, work) in extent.work.iter().enumerate() {
        let row = trace.gpu.row(work.row as usize);
        let Some(call) = launches.call(trace, work.row as usize).filter(|call| call.end_ns >= extent.host.start_ns)
        else {
            continue;
        };
        // The first kernels of a graph run while its launch is still under way.
        let handed_ns =
            (row.start_ns - i64::from(gpu.delays[&row.device].latency_ns)).min(call.end_ns).max(call.start_ns);
        let time_ns = if gpu.placed[place].blocks_call { call.start_ns } else { handed_ns };
        events.push((time_ns, Event::Launch(place as u32)));
    }
    let mut driving = scope.training_lanes();
    driving.extend(scope.main_lanes().values());
    for (first, dependency) in dependencies.iter().enumerate() {
        let Waiter::Call(index) = dependency.waiter else { continue };
        let call = trace.calls.row(index);
        let is_first = first == 0 || dependencies[first - 1].waiter != dependency.waiter;
        if is_first && extent.host.contains(call.start_ns) && driving.contains(&(call.process, call.thread)) {
            let ends_ns = waits_of(dependencies, first).map(|other| trace.gpu.row(other.awaited).end_ns);
            let earlier = &unlaunched_ends_ns[..unlaunched_ends_ns.partition_point(|&end_ns| end_ns <= call.end_ns)];
            let until_ns = ends_ns.chain(earlier.last().copied()).max().unwrap_or(call.start_ns);
            events.push((until_ns.min(call.end_ns).max(call.start_ns), Event::Wait(first as u32)));
        }
    }
    events.extend(waits_for_unlaunched(scope, extent, &driving));
    let milestone = |(index, time_ns): (usize, &Option<i64>)| Some(((*time_ns)?, Event::Milestone(index as u32)));
    events.extend(extent.host_ends_ns.iter().enumerate().filter_map(milestone));
    events.sort();
    if trace.gpu.any(|row| row.operator.is_some()) {
        events.extend(drains(scope, extent, &events));
        events.sort();
    }
    events
}

/// Work from before the capture has no launch, and so no dependency. A synchronisation during which it ends waited for it.
fn waits_for_unlaunched(scope: &Scope<'_>, extent: &Extent, driving: &HashSet<Lane>) -> Vec<(i64, Event)> {
    let unlaunched =
        (0..).zip(&extent.work).filter(|(_, work)| scope.launches().call_index(work.row as usize).is_none());
    let mut ends =
        Vec::from_iter(unlaunched.map(|(place, work)| (scope.trace.gpu.row(work.row as usize).end_ns, place)));
    if ends.is_empty() {
        return Vec::new();
    }
    ends.sort_unstable();
    let role = scope.by_name(CallRole::of);
    let waits = scope.trace.calls.pick(|row, call| {
        let is_wait = role(call.name) == CallRole::Synchronisation
            && extent.host.contains(call.start_ns)
            && driving.contains(&(call.process, call.thread));
        let ended = is_wait.then(|| &ends[..ends.partition_point(|&(end_ns, _)| end_ns <= call.end_ns)])?;
        let &(end_ns, place) = ended.last().filter(|&&(end_ns, _)| end_ns > call.start_ns)?;
        Some([(call.start_ns, Event::Call(row as u32)), (end_ns, Event::Drain(place))])
    });
    waits.flatten().collect()
}

/// A shorter stretch without a call is the host's own work.
const MIN_DRAIN_NS: i64 = 200_000;
/// Waking, returning to Python and ending the step take up to this, or a tenth of the wait.
const WAKE_NS: i64 = 300_000;

/// TensorFlow and JAX wait by polling or by callbacks. That shows as a host which goes on just after the GPU has run dry.
fn drains(scope: &Scope<'_>, extent: &Extent, events: &[(i64, Event)]) -> Vec<(i64, Event)> {
    let mut last = None;
    let drain = |pair: &[(i64, Event)]| {
        let [(from_ns, event), (to_ns, next)] = *pair else { return None };
        if let Event::Launch(place) = event {
            last = last.max(Some((scope.trace.gpu.row(extent.work[place as usize].row as usize).end_ns, place)));
        }
        let (end_ns, place) = last.filter(|_| !matches!(next, Event::Wait(_)))?;
        let (waited_ns, woke_ns) = (end_ns - from_ns, to_ns - end_ns);
        (waited_ns > MIN_DRAIN_NS && (1..=WAKE_NS.max(waited_ns / 10)).contains(&woke_ns))
            .then_some((end_ns, Event::Drain(place)))
    };
    events.windows(2).filter_map(drain).collect()
}

/// From the end of each step's first kernel launch to the end of its last.
fn launching(scope: &Scope<'_>, extent: &Extent) -> IntervalSet {
    let mut by_step: BTreeMap<Option<usize>, Span> = BTreeMap::new();
    for row in extent.work.iter().map(|work| work.row as usize) {
        let step = scope.steps().of_work.get(row).filter(|_| extent.has_steps);
        let is_captured = scope.trace.gpu.row(row).kind == GpuKind::Kernel && step.is_some() == extent.has_steps;
        if let Some(call) = scope.launches().call(scope.trace, row).filter(|_| is_captured) {
            let end = Span::new(call.end_ns, call.end_ns);
            by_step.entry(step).and_modify(|span| *span = span.hull(end)).or_insert(end);
        }
    }
    by_step.into_values().collect()
}

/// Lays the host's time down as nodes.
struct Line<'l, 's, 'a> {
    scope: &'s Scope<'a>,
    tagger: &'l mut Tagger<'s, 'a>,
    graph: &'l mut Graph,
    origins: &'l mut Vec<Origin>,
    /// Of the input waits, the launching, the updates, the chosen steps and the breaks.
    sets: [IntervalSet; 5],
    /// Evaluation, a checkpoint or a pause in the tracing takes no time.
    is_in_break: bool,
    /// Every moment at which one of those begins or ends, the latest first.
    changes_ns: Vec<i64>,
    state: HostState,
    /// The latest state in which time was spent, with its tag.
    state_tag: Option<(HostState, u32)>,
    /// The threads that may name the time, besides that of the next call.
    lanes: Vec<Lane>,
    now_ns: i64,
    latest: u32,
    /// Whether nothing refers to the latest node's end yet, so that it can still grow.
    is_open: bool,
}

impl Line<'_, '_, '_> {
    fn state_at(&self, time_ns: i64) -> HostState {
        let [is_input, is_launching, is_updating, is_counted, _] =
            self.sets.each_ref().map(|set| set.contains(time_ns));
        HostState { is_counted, is_input, is_launching, is_updating, ..HostState::default() }
    }

    fn skip_to(&mut self, time_ns: i64) {
        self.now_ns = self.now_ns.max(time_ns);
        while self.changes_ns.pop_if(|change_ns| *change_ns <= self.now_ns).is_some() {
            (self.state, self.is_in_break) = (self.state_at(self.now_ns), self.sets[4].contains(self.now_ns));
        }
    }

    fn work_until(&mut self, time_ns: i64, lane: Option<Lane>) {
        while self.now_ns < time_ns {
            let span = Span::new(self.now_ns, self.changes_ns.last().map_or(time_ns, |&next_ns| next_ns.min(time_ns)));
            match self.tagger.request().names_host {
                _ if self.is_in_break => _ = self.wait_until(span.end_ns, self.state),
                true => self.name(span, lane, 0),
                false => self.spend(span, None),
            }
            self.skip_to(span.end_ns);
        }
    }

    /// Gives `span` to the innermost rows of `lane`, and what they leave to those of the lanes from `next` on.
    fn name(&mut self, span: Span, lane: Option<Lane>, next: usize) {
        let (mut from_ns, scope) = (span.start_ns, self.scope);
        let rest = |line: &mut Self, rest: Span| match line.lanes.get(next).copied() {
            _ if rest.length_ns() <= 0 => {}
            Some(other) => line.name(rest, Some(other), next + 1),
            None => line.spend(rest, None),
        };
        for (piece, row) in
            lane.and_then(|lane| scope.host().timeline(&lane)).into_iter().flat_map(|rows| rows.within(span))
        {
            rest(self, Span::new(from_ns, piece.start_ns));
            self.spend(piece, Some(row as usize));
            from_ns = piece.end_ns;
        }
        rest(self, Span::new(from_ns, span.end_ns));
    }

    fn spend(&mut self, span: Span, row: Option<usize>) {
        let known = self.state_tag.filter(|&(state, _)| state == self.state);
        let (_, tag) =
            *self.state_tag.insert(known.unwrap_or_else(|| (self.state, self.tagger.of_host(self.state, None))));
        if !self.is_open || self.graph.nodes[self.latest as usize].tag != tag {
            (self.latest, self.is_open) = (self.graph.follow(self.latest, tag, 0), true);
        }
        self.graph.nodes[self.latest as usize].duration_ns += span.length_ns();
        if self.tagger.request().names_host {
            self.graph.add_piece(self.tagger.of_host(self.state, row), span.length_ns());
        }
        if self.tagger.request().keeps_origins {
            match self.origins.last_mut() {
                Some(last) if last.work.is_none() && last.span.end_ns == span.start_ns => {
                    last.span.end_ns = span.end_ns
                }
                _ => self.origins.push(Origin { node: self.latest, span, work: None }),
            }
        }
    }

    /// Waiting is no duration: its node takes no time, and gets an edge from what it waits for.
    fn wait_until(&mut self, time_ns: i64, state: HostState) -> u32 {
        self.latest = self.graph.follow(self.latest, self.tagger.of_host(state, None), 0);
        self.skip_to(time_ns);
        self.mark()
    }

    /// The node that ends now.
    fn mark(&mut self) -> u32 {
        self.is_open = false;
        self.latest
    }
}

/// Bounds the search for a thread that names a piece of time.
const MAX_LANES: usize = 4;

/// Adds the host's nodes, and returns the one at which each milestone's range ends, and how many waits had no call.
pub(super) fn add<'s, 'a>(
    scope: &'s Scope<'a>,
    extent: &Extent,
    (dependencies, gpu): (&[Dependency], &GpuSide),
    tagger: &mut Tagger<'s, 'a>,
    (graph, origins): (&mut Graph, &mut Vec<Origin>),
) -> (Vec<Option<u32>>, usize) {
    let (trace, role) = (scope.trace, scope.by_name(CallRole::of));
    let sets = [
        scope.input_waits().cloned().unwrap_or_default(),
        launching(scope, extent),
        if tagger.has_slow_update { scope.phases().optimizer.clone() } else { IntervalSet::default() },
        IntervalSet::from_iter([Span::new(extent.counted_from_ns, i64::MAX)]),
        scope.breaks().clone(),
    ];
    let mut changes_ns =
        Vec::from_iter(sets.iter().flat_map(IntervalSet::spans).flat_map(|span| [span.start_ns, span.end_ns]));
    changes_ns.sort_unstable_by(|one, other| other.cmp(one));
    let mut lanes = Vec::new();
    if tagger.request().names_host {
        let sorted = |lanes: Vec<Lane>| std::collections::BTreeSet::from_iter(lanes).into_iter().take(MAX_LANES);
        lanes.extend(sorted(scope.autograd_lanes().iter().copied().collect()));
        lanes.extend(sorted(scope.main_lanes().values().copied().collect()));
    }
    let (state, now_ns) = (HostState::default(), extent.host.start_ns);
    let latest = graph.follow(ORIGIN, tagger.of_host(state, None), 0);
    let mut line = Line {
        scope,
        tagger,
        graph,
        origins,
        sets,
        is_in_break: false,
        changes_ns,
        state,
        state_tag: None,
        lanes,
        now_ns,
        latest,
        is_open: false,
    };
    line.skip_to(now_ns);

    let (mut milestones, mut drain_count) = (vec![None; extent.times_ns.len()], 0);
    for (time_ns, event) in events(scope, extent, dependencies, gpu) {
        match event {
            Event::Launch(place) => {
                let row = extent.work[place as usize].row as usize;
                line.work_until(time_ns, scope.launches().call(trace, row).map(|call| (call.process, call.thread)));
                let (from, latency_ns) = (line.mark(), gpu.delays[&trace.gpu.row(row).device].latency_ns);
                line.graph.join(from, gpu.placed[place as usize].entry, Link::Launch, latency_ns);
            }
            Event::Wait(first) => {
                let Waiter::Call(index) = dependencies[first as usize].waiter else { continue };
                let (call, awaited) =
                    (trace.calls.row(index), || waits_of(dependencies, first as usize).map(|wait| wait.awaited));
                line.work_until(call.start_ns, Some((call.process, call.thread)));
                // No change to the program takes away the wait at a full queue.
                let waits = !role(call.name).is_launch();
                let waits_for_upload = waits && awaited().any(|row| is_upload(scope, row));
                let node = line.wait_until(time_ns, HostState { waits, waits_for_upload, ..line.state });
                for (row, place) in awaited().filter_map(|row| Some((row, gpu.places.get(row)?))) {
                    let (placed, is_own) = (gpu.placed[place], scope.launches().call_index(row) == Some(index));
                    if is_own || trace.gpu.row(row).end_ns <= call.end_ns + LATE_NS {
                        let link = if waits { Link::Wait } else { Link::Order };
                        line.graph.join(if is_own { placed.first } else { placed.last }, node, link, 0);
                    }
                }
            }
            Event::Call(row) => {
                let call = trace.calls.row(row as usize);
                line.work_until(time_ns, Some((call.process, call.thread)));
            }
            Event::Drain(place) => {
                let node = line.wait_until(time_ns, HostState { waits: true, ..line.state });
                line.graph.join(gpu.placed[place as usize].last, node, Link::Wait, 0);
                drain_count += 1;
            }
            Event::Milestone(index) => {
                line.work_until(time_ns, None);
                milestones[index as usize] = Some(line.mark());
            }
        }
    }
    (milestones, drain_count)
}
