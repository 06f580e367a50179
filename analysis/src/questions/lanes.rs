//! What ran when: the host's ranges and each stream's work, arranged for a timeline.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use kernscope_ingest::{GpuKind, RangeKind, Text};

use crate::base::error::Result;
use crate::base::innermost::Lane as Thread;
use crate::base::intervals::Span;
use crate::base::stacking::Stack;
use crate::base::warning::Warning;
use crate::run::analysis::Analysis;
use crate::run::clock::first_ns;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// Enough for the main thread, the backward pass and a loader.
const MOST_THREADS: usize = 3;
/// Beyond this many, each GPU's least busy streams share a lane.
const MOST_STREAMS: usize = 12;
/// Work that overlaps even more shares the last row of its lane.
const MOST_ROWS: usize = 4;

/// Lays out one source of a run: the lowest rank that worked on a selected GPU. The events of a
/// thousand would fit neither in a figure nor in memory.
#[derive(Debug, Default)]
pub struct Lanes {
    /// Kept here rather than in the parts, so that each source's lanes replace the last one's.
    best: Mutex<Option<(Precedence, usize, LaneSet)>>,
    /// Numbers the sources as they come, which is each one's part.
    arrivals: AtomicUsize,
}

/// The least wins: a source with work on a selected GPU, then the lowest rank, then the first path.
type Precedence = (bool, Option<i64>, String);

/// One interval, cut to the window. Times count from the source's first GPU activity.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LaneEvent {
    /// When it began.
    pub start_ns: i64,
    /// When it ended.
    pub end_ns: i64,
    /// A kernel's class, `copies` or `memsets`; `None` on the host.
    pub category: Option<&'static str>,
    /// Its index in [`LaneSet::names`].
    pub name: usize,
}

/// The answer to [`Lanes`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LaneSet {
    /// The index of the source; `None` if neither it nor a copy of it is part of the run.
    pub source: Option<usize>,
    /// The start and the end of the window.
    pub range_ns: (i64, i64),
    /// Whether it has GPU work. Without any, times count from the host's first event.
    pub has_gpu: bool,
    /// Each lane's label and its events, by start: the host's first, then the GPUs'.
    pub lanes: Vec<(String, Vec<LaneEvent>)>,
    /// The names of the events.
    pub names: Vec<String>,
    /// The number of host threads that were left out, as they have the fewest events.
    pub hidden_threads: usize,
    /// Whether some work is partly behind other work, as too much overlaps.
    pub hides_overlaps: bool,
}

#[derive(Clone, Copy)]
struct Event {
    span: Span,
    category: Option<&'static str>,
    name: Text,
}

/// The lanes of one thread, in their order.
const HOST_LANES: [&str; 4] = ["ranges", "inner ranges", "operators", "API calls"];

#[derive(Default)]
struct HostEvents {
    lanes: [Vec<Event>; HOST_LANES.len()],
    /// With those that are nested too deep to have a lane.
    count: usize,
}

type Labelled = Vec<(String, Vec<Event>)>;

/// The host's lanes, and the number of threads that have none.
fn host_lanes(scope: &Scope<'_>, window: Span) -> (Labelled, usize) {
    let host = scope.host();
    let kind = |row: usize| host.range(row).map(|range| range.kind);
    let kinds = [Some(RangeKind::Annotation), Some(RangeKind::Operator), None, Some(RangeKind::Step)];
    let innermost = kinds.map(|wanted| host.innermost(|row| kind(row) == wanted));
    let (mut steps, mut threads) = (Vec::new(), HashMap::<Thread, HostEvents>::default());
    for row in host.rows() {
        let (thread, span, name) = host.describe(row);
        let (Some(own), Some(span)) = (kinds.iter().position(|&known| known == kind(row)), span.overlap(window)) else {
            continue;
        };
        let around = |row: usize| innermost[own].get(host.parent(row)?);
        let event = Event { span, category: None, name };
        let lane = match (kind(row), around(row)) {
            (Some(RangeKind::Step), outer) => {
                steps.extend(outer.is_none().then_some(event));
                continue;
            }
            (Some(RangeKind::Annotation), None) => Some(0),
            // Annotations often come wrapped in one that spans everything.
            (Some(RangeKind::Annotation), Some(outer)) => around(outer).is_none().then_some(1),
            (_, outer) => outer.is_none().then_some(own + 1),
        };
        let events = threads.entry(thread).or_default();
        events.count += 1;
        lane.into_iter().for_each(|lane| events.lanes[lane].push(event));
    }
    steps.sort_by_key(|event| event.span);

    let spelled = |id: Option<Text>| id.map(|id| scope.trace.text(id));
    let mut threads: Vec<_> =
        threads.into_iter().map(|(id, events)| ((spelled(id.0), spelled(id.1)), events)).collect();
    threads.sort_by_key(|(id, events)| (Reverse(events.count), *id));
    let hidden = threads.len().saturating_sub(MOST_THREADS);
    threads.truncate(MOST_THREADS);
    threads.sort_by_key(|(id, _)| *id);

    let mut lanes: Labelled = vec![("steps".to_owned(), steps)];
    let several = threads.len() > 1;
    for (number, (_, events)) in (1..).zip(threads) {
        let thread = if several { format!("thread {number}") } else { "host".to_owned() };
        lanes.extend(HOST_LANES.map(|kind| format!("{thread} {kind}")).into_iter().zip(events.lanes));
    }
    (lanes, hidden)
}

fn gpu_lanes(scope: &Scope<'_>, window: Span) -> Labelled {
    let classes = scope.work_classes();
    let mut devices: BTreeMap<i32, BTreeMap<Option<i64>, Vec<Event>>> = BTreeMap::new();
    for (index, row) in scope.trace.gpu.rows().enumerate().filter(|(_, row)| scope.selection.has_device(row.device)) {
        let Some(span) = Span::new(row.start_ns, row.end_ns).overlap(window) else { continue };
        let category = match row.kind {
            GpuKind::Copy => "copies",
            GpuKind::Memset => "memsets",
            _ => classes[index].label(),
        };
        let stream = devices.entry(row.device).or_default().entry(row.stream).or_default();
        stream.push(Event { span, category: Some(category), name: row.name });
    }
    let lanes_each = (MOST_STREAMS / devices.len().max(1)).max(1);
    let mut lanes = Vec::new();
    for (device, streams) in devices {
        let mut streams: Vec<_> = streams.into_iter().collect();
        streams
            .sort_by_cached_key(|(_, events)| Reverse(events.iter().map(|event| event.span.length_ns()).sum::<i64>()));
        let rest = streams.split_off(if streams.len() > lanes_each { lanes_each - 1 } else { streams.len() });
        streams.sort_by_key(|(stream, _)| *stream);
        let label = |stream: Option<i64>| {
            stream.map_or(format!("GPU {device}"), |stream| format!("GPU {device} stream {stream}"))
        };
        lanes.extend(streams.into_iter().map(|(stream, events)| (label(stream), events)));
        lanes.push((
            format!("GPU {device}, {} streams", rest.len()),
            rest.into_iter().flat_map(|stream| stream.1).collect(),
        ));
    }
    lanes.into_iter().flat_map(without_overlaps).collect()
}

/// Work that overlaps gets further lanes, where it has its whole length.
fn without_overlaps((label, mut events): (String, Vec<Event>)) -> Labelled {
    events.sort_by_key(|event| event.span);
    let mut stack = Stack::default();
    let row_label = |row: usize| if row == 0 { label.clone() } else { format!("{label}, overlap {row}") };
    let mut rows: Labelled = (0..MOST_ROWS).map(|row| (row_label(row), Vec::new())).collect();
    events.into_iter().for_each(|event| rows[stack.place(event.span, MOST_ROWS)].1.push(event));
    rows
}

fn lay_out(scope: &Scope<'_>) -> Option<LaneSet> {
    let host = || scope.trace.ranges.extent_ns(|row| (row.start_ns, row.end_ns)).map(Span::from);
    let window = scope.window().or(scope.chosen).or_else(host).filter(|window| window.length_ns() > 0)?;
    let origin_ns = first_ns(scope)?;
    let (mut lanes, hidden_threads) = host_lanes(scope, window);
    let on_gpu = gpu_lanes(scope, window);
    let overlap = |pair: &[Event]| pair[1].span.start_ns < pair[0].span.end_ns;
    let hides_overlaps = on_gpu.iter().any(|(_, events)| events.windows(2).any(overlap));
    lanes.extend(on_gpu);

    let (mut names, mut index_of) = (Vec::new(), HashMap::<Text, usize>::default());
    let mut publish = |Event { span, category, name }| {
        let name = *index_of.entry(name).or_insert_with(|| {
            names.push(scope.trace.text(name).to_owned());
            names.len() - 1
        });
        LaneEvent { start_ns: span.start_ns - origin_ns, end_ns: span.end_ns - origin_ns, category, name }
    };
    lanes.retain(|(_, events)| !events.is_empty());
    let lanes =
        lanes.into_iter().map(|(label, events)| (label, events.into_iter().map(&mut publish).collect())).collect();
    let range_ns = (window.start_ns - origin_ns, window.end_ns - origin_ns);
    Some(LaneSet {
        source: None,
        range_ns,
        has_gpu: scope.gpu_span.is_some(),
        lanes,
        names,
        hidden_threads,
        hides_overlaps,
    })
}

impl Analysis for Lanes {
    type Part = usize;
    /// `None` without a timeline.
    type Output = Option<LaneSet>;

    fn part(&self, scope: &Scope<'_>) -> Result<usize> {
        let (source, arrival) = (&scope.trace.source, self.arrivals.fetch_add(1, Relaxed));
        let has_work = scope.gpu_devices().into_iter().any(|device| scope.selection.has_device(device));
        let precedence = (!has_work, source.rank, source.path.clone());
        let mut best = self.best.lock().unwrap_or_else(PoisonError::into_inner);
        if scope.is_timeline()
            && best.as_ref().is_none_or(|(other, ..)| precedence < *other)
            && let Some(lanes) = lay_out(scope)
        {
            *best = Some((precedence, arrival, lanes));
        }
        Ok(arrival)
    }

    fn merge(&self, arrivals: Vec<usize>, sources: &[SourceInfo], _: &mut Vec<Warning>) -> Result<Option<LaneSet>> {
        let best = self.best.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(best.map(|((_, rank, _), arrival, lanes)| {
            let twin = || sources.iter().position(|source| source.rank == rank && source.place.is_some());
            LaneSet { source: arrivals.iter().position(|&own| own == arrival).or_else(twin), ..lanes }
        }))
    }
}
