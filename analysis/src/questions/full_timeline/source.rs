//! The timeline of one source: its extents, steps, lanes and packs.

use std::ops::Range;

use rayon::prelude::*;
use serde::Serialize;

use super::host;
use super::layout::{Lane, LaneKind, Layout, categories, touches, work_span};
use super::overview::{self, Overview};
use super::pack::{Layer, Pack};
use super::stretches::{Stretches, packfuls};
use super::work::{Item, Packer};
use crate::base::intervals::Span;
use crate::link::steps::StepState;
use crate::questions::idle::{self, Blamed, Cause, Gap, Gaps, Ledger, budget_window};
use crate::questions::replay::Resource;
use crate::run::clock::first_ns;
use crate::run::scope::Scope;

/// The cells of one source's overview, and the range of bins that a row has of them.
const MOST_CELLS: usize = 1 << 18;
const BINS: (usize, usize) = (16, 8192);
/// A small source is nearly always drawn from its events, and a thousand of them are in memory at once.
const USUAL_BINS: usize = 512;
const EVENTS_PER_BIN: usize = 32;

/// A stretch of a source's own time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Extent {
    /// When it begins.
    pub start_ns: i64,
    /// When it ends.
    pub end_ns: i64,
    /// Its length as figures take it, without the pauses in the tracing.
    pub length_ns: i64,
}

/// The stretches of a source that figures are taken over.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Extents {
    /// All that the timeline shows.
    pub shown: Extent,
    /// Where it shows the GPU's work and gaps; `None` without a GPU.
    pub gpu: Option<Extent>,
    /// The window of the totals and of GPU utilization.
    pub window: Option<Extent>,
    /// The steps that the rates use.
    pub rated: Option<Extent>,
    /// What the findings are about.
    pub judged: Option<Extent>,
    /// What the time budget divides.
    pub budget: Option<Extent>,
}

/// A step that the timeline shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimelineStep {
    /// Its number.
    pub number: i64,
    /// When the step before was complete.
    pub start_ns: i64,
    /// From then to its own completion.
    pub duration_ns: i64,
    /// When its range on the host began.
    pub host_start_ns: Option<i64>,
    /// Its kind in a model server, or else its state.
    pub state: &'static str,
    /// Whether the rates include it.
    pub is_rated: bool,
    #[serde(skip)]
    pub(super) is_stub: bool,
}

/// One source's part of the timeline. Its times count from `start_ns`.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SourceTimeline {
    /// The index of the source.
    pub source: usize,
    /// When its own time begins, on the run's clock.
    pub start_ns: i64,
    /// What figures are taken over.
    pub extents: Extents,
    /// Its steps, from number `first_step` of all that it has.
    pub steps: Vec<TimelineStep>,
    first_step: usize,
    /// Whether the host's clock disagrees with the GPU's.
    has_clock_mismatch: bool,
    pub(super) lanes: Vec<Lane>,
    /// The length of a cell of the overviews, which begin where all that is shown does.
    pub(super) bin_ns: i64,
    pub(super) packs: Vec<Pack>,
    /// Where its own time begins, in the time of its tables.
    #[serde(skip)]
    pub(super) origin_ns: i64,
    /// Where the source is cut down to one kind of steps, the row that each row of `gpu` has in the whole.
    #[serde(skip)]
    uncut_rows: Option<Vec<u32>>,
    #[serde(skip)]
    pub(super) bins: usize,
    #[serde(skip)]
    pub(super) stretches: Stretches,
}

/// The GPU's part, and the whole with what the host did for it.
fn shown(scope: &Scope<'_>, layout: &mut Layout) -> Option<(Option<Span>, Span)> {
    let gpu = scope.window().map(|window| budget_window(scope).map_or(window, |(budget, _)| budget.hull(window)));
    layout.add_gpus(scope, scope.window().unwrap_or_default());
    let (host, rows) = (scope.host(), || layout.work.iter().map(|&row| row as usize));
    let whole = match scope.chosen {
        None => host.rows().map(|row| host.span(row)).chain(gpu).reduce(Span::hull)?,
        Some(chosen) => {
            let calls = rows().filter_map(|row| scope.launches().call(scope.trace, row));
            let steps = scope.steps().steps[scope.rated_steps()].iter().filter_map(|step| step.host);
            let on_host = calls.map(|call| Span::new(call.start_ns, call.end_ns)).chain(steps);
            rows().map(|row| work_span(scope, row)).chain(on_host).fold(chosen, Span::hull)
        }
    };
    Some((gpu, whole))
}

/// The gaps are cut at the ends of the time budget, as `idle` cuts them.
fn gpu_items(scope: &Scope<'_>, layout: &Layout, gpu: Span) -> Vec<(i64, Item)> {
    let budget = budget_window(scope).map_or(gpu, |(budget, _)| budget);
    let parts = [Span::new(gpu.start_ns, budget.start_ns), budget, Span::new(budget.end_ns, gpu.end_ns)];
    let mut items =
        Vec::from_iter(layout.work.iter().map(|&row| (work_span(scope, row as usize).start_ns, Item::Work(row))));
    for (device, gaps) in
        Gaps::by_device(scope).into_iter().filter(|(device, _)| layout.idle_lanes.contains_key(device))
    {
        items.extend(
            parts.iter().flat_map(|&part| gaps.within(part)).map(|gap| (gap.span.start_ns, Item::Gap(device, gap))),
        );
    }
    items.extend(scope.breaks().within(gpu).map(|pause| (pause.start_ns, Item::Pause(pause))));
    items.sort_by_key(|&(start_ns, _)| start_ns);
    items
}

fn uncut_rows(scope: &Scope<'_>) -> Option<Vec<u32>> {
    let mut whole = (0..).zip(scope.uncut.as_ref()?.trace.gpu.rows());
    scope.trace.gpu.rows().map(|kept| Some(whole.find(|(_, work)| *work == kept)?.0)).collect()
}

impl SourceTimeline {
    /// The words that the numbers in packs and overviews stand for: categories of work, causes of idle time, and what
    /// the critical path is spent on.
    pub fn words() -> [Vec<&'static str>; 3] {
        [categories().collect(), Cause::LABELS.into(), Resource::ALL.iter().map(|resource| resource.label()).collect()]
    }

    /// The number of the rated step of median length.
    pub fn typical_step(&self) -> Option<i64> {
        let mut rated = Vec::from_iter(self.steps.iter().filter(|step| step.is_rated));
        rated.sort_by_key(|step| (step.duration_ns, step.number));
        Some(rated.get(rated.len().saturating_sub(1) / 2)?.number)
    }

    /// The row here of a row of `gpu` in the replay, which plays the steps of all kinds.
    pub(super) fn row_of_replayed(&self, row: u32) -> Option<u32> {
        self.uncut_rows.as_ref().map_or(Some(row), |rows| rows.binary_search(&row).ok().map(|place| place as u32))
    }

    pub(super) fn shown(&self) -> Span {
        Span::new(self.extents.shown.start_ns, self.extents.shown.end_ns)
    }

    /// Where each step starts, in the source's own time, and where the last one ends.
    pub(super) fn step_edges_ns(&self, is_on_host: bool) -> Vec<i64> {
        let start_ns = |step: &TimelineStep| step.host_start_ns.filter(|_| is_on_host).unwrap_or(step.start_ns);
        let end_ns = self.steps.last().map(|last| last.start_ns.saturating_add(last.duration_ns));
        self.steps.iter().map(start_ns).chain(end_ns).collect()
    }

    /// `None` for a source without events.
    pub(super) fn of(scope: &Scope<'_>) -> Option<Self> {
        let lacks_selected_gpu =
            scope.gpu_span.is_some() && !scope.gpu_devices().iter().any(|&device| scope.selection.has_device(device));
        let (origin_ns, mut layout) =
            (first_ns(scope).filter(|_| scope.is_timeline() && !lacks_selected_gpu)?, Layout::default());
        let (gpu, whole) = shown(scope, &mut layout)?;
        layout.add_threads(scope, whole);

        let own_ns = |time_ns: i64| time_ns.saturating_sub(origin_ns);
        let extent = |span: Span| Extent {
            start_ns: own_ns(span.start_ns),
            end_ns: own_ns(span.end_ns),
            length_ns: scope.traced_ns(span),
        };
        let (list, rated) = (scope.steps(), scope.rated_steps());
        let shown_steps = list.matching(0..list.steps.len(), |step| touches(step.time, scope.chosen.unwrap_or(whole)));
        let step = |index: usize| {
            let step = &list.steps[index];
            TimelineStep {
                number: step.number,
                start_ns: own_ns(step.time.start_ns),
                duration_ns: step.time.length_ns(),
                host_start_ns: step.host.map(|host| own_ns(host.start_ns)),
                state: step.kind().map_or(list.state(index).label(), |kind| kind.label()),
                is_rated: rated.contains(&index),
                is_stub: list.state(index) == StepState::Stub,
            }
        };
        let events = layout.work.len() * 2 + layout.host_seats.iter().flatten().count();
        let rows: usize = layout.lanes.iter().map(|lane| lane.rows).sum();
        let bins = (MOST_CELLS / rows.max(1))
            .min((events / EVENTS_PER_BIN).max(USUAL_BINS))
            .clamp(BINS.0, BINS.1)
            .next_power_of_two();
        let mut timeline = Self {
            source: 0,
            start_ns: 0,
            extents: Extents {
                shown: extent(whole),
                gpu: gpu.map(extent),
                window: scope.window().map(|window| Extent { length_ns: scope.length_ns(window), ..extent(window) }),
                rated: scope.rated_span().map(extent),
                judged: scope.judged_span().map(extent),
                budget: budget_window(scope).map(|(budget, _)| extent(budget)),
            },
            first_step: shown_steps.start,
            stretches: Stretches::new(shown_steps.len(), layout.work.len(), events),
            steps: shown_steps.map(step).collect(),
            has_clock_mismatch: scope.launches().clock_mismatch.is_some(),
            lanes: Vec::new(),
            bin_ns: overview::bin_ns(whole, bins),
            packs: Vec::new(),
            origin_ns,
            uncut_rows: uncut_rows(scope),
            bins,
        };
        let packer = Packer::new(scope, &layout, origin_ns, whole);
        let mut overviews = layout.overviews(scope, whole, bins);
        let (work, on_host) =
            rayon::join(|| timeline.work_packs(&packer, gpu, &mut overviews), || timeline.host_packs(&packer));
        timeline.packs = work.into_iter().chain(on_host).collect();
        timeline.lanes = layout.lanes;
        for (lane, rows) in timeline.lanes.iter_mut().zip(&overviews) {
            lane.overview = rows.iter().flat_map(Overview::cells).collect();
        }
        Some(timeline)
    }

    /// Also adds the gaps to the overviews.
    fn work_packs(&self, packer: &Packer<'_, '_>, gpu: Option<Span>, overviews: &mut [Vec<Overview>]) -> Vec<Pack> {
        let (scope, Some(gpu)) = (packer.scope, gpu) else { return Vec::new() };
        let edges_ns = self.step_edges_ns(false);
        let stretch = |(start_ns, item): (i64, Item)| {
            let owner = if let Item::Work(row) = item { scope.steps().of_work.get(row as usize) } else { None };
            let owner =
                owner.and_then(|step| step.checked_sub(self.first_step)).filter(|&step| step < self.steps.len());
            let by_time = || self.stretches.at(&edges_ns, start_ns.saturating_sub(self.origin_ns));
            (owner.map_or_else(by_time, |step| self.stretches.of_step(step)), item)
        };
        let host = idle::Host::with_names(scope);
        let pack_stretch = |ledger: &mut Ledger<'_, '_>, (steps, items): (Range<usize>, Vec<Item>)| {
            let mut gaps = Vec::new();
            let mut blame = |device: i32, gap: Gap| {
                let blamed = Blamed::of(scope, ledger, gap);
                gaps.push((device, gap.span, blamed.cause.place() as u8));
                blamed
            };
            let packs =
                Vec::from_iter(packfuls(&items).map(|items| packer.pack_work((items, steps.clone()), &mut blame)));
            (packs, gaps)
        };
        let stretches = self.stretches.divide(gpu_items(scope, packer.layout, gpu).into_iter().map(stretch));
        let (packs, gaps): (Vec<_>, Vec<_>) =
            stretches.into_par_iter().map_init(|| Ledger::new(scope, &host), pack_stretch).unzip();
        for (device, span, cause) in gaps.into_iter().flatten() {
            overviews[packer.layout.idle_lanes[&device] as usize][0].add(span, cause);
        }
        packs.into_iter().flatten().collect()
    }

    fn host_packs(&self, packer: &Packer<'_, '_>) -> Vec<Pack> {
        let (host, layout, edges_ns) = (packer.scope.host(), packer.layout, self.step_edges_ns(true));
        let mut packs = Vec::new();
        let has_frames = layout.lanes.iter().any(|lane| lane.kind == LaneKind::Frames);
        for layer in [Layer::Host].into_iter().chain(has_frames.then_some(Layer::Frames)) {
            let stretch = |row: usize| {
                let is_frame = layout.lanes[layout.host_seats[row]?.lane as usize].kind == LaneKind::Frames;
                let start_ns = || host.span(row).start_ns.saturating_sub(self.origin_ns);
                (is_frame == (layer == Layer::Frames)).then(|| (self.stretches.at(&edges_ns, start_ns()), row as u32))
            };
            let stretches = self.stretches.divide(host.rows().filter_map(stretch));
            packs.par_extend(stretches.into_par_iter().flat_map_iter(|(steps, mut rows)| {
                // The packs of a step are kept together. Others are kept singly, and must then have all threads.
                if steps.is_empty() {
                    rows.sort_by_cached_key(|&row| host.span(row as usize).start_ns);
                }
                Vec::from_iter(packfuls(&rows).map(|rows| host::pack(packer, layer, rows, steps.clone())))
            }));
        }
        packs
    }
}
