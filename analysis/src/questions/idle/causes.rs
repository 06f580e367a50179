//! A GPU's gaps, and what the host was doing in each.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kernscope_ingest::Text;

use crate::base::innermost::{Innermost, Lane};
use crate::base::intervals::Span;
use crate::base::rows::RowRefs;
use crate::link::launches::CallRole;
use crate::run::scope::Scope;

/// Why a GPU was idle, with the name of the host operation where there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    Input(Text),
    Synchronisation(Text),
    Allocation(Text),
    Operation(Text),
    Untraced,
    LaunchLatency,
    Dependency,
    Unknown,
}

impl Cause {
    pub const LABELS: [&'static str; 8] = [
        "input_pipeline",
        "synchronisation",
        "allocation",
        "host_operation",
        "untraced",
        "launch_latency",
        "dependency",
        "unknown",
    ];

    /// Its index in those.
    pub fn place(self) -> usize {
        match self {
            Self::Input(_) => 0,
            Self::Synchronisation(_) => 1,
            Self::Allocation(_) => 2,
            Self::Operation(_) => 3,
            Self::Untraced => 4,
            Self::LaunchLatency => 5,
            Self::Dependency => 6,
            Self::Unknown => 7,
        }
    }

    pub fn label(self) -> &'static str {
        Self::LABELS[self.place()]
    }

    pub fn operation(self) -> Option<Text> {
        match self {
            Self::Input(name) | Self::Synchronisation(name) | Self::Allocation(name) | Self::Operation(name) => {
                Some(name)
            }
            _ => None,
        }
    }
}

/// A stretch without GPU work, or the part of one that lies in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gap {
    pub span: Span,
    /// When the whole gap began.
    pub idle_since_ns: i64,
    /// The row of `gpu` that ends it; `None` after the last work.
    pub next_row: Option<u32>,
}

/// Ends a gap in place of a row of `gpu`: another worker's work, or a pause in the tracing. It has no launch.
pub(super) const NOT_OWN_WORK: u32 = u32::MAX;

/// Every gap of one GPU, from the beginning of time to its end.
pub(crate) struct Gaps {
    /// Each with the row that ends it.
    before_work: Vec<(Span, u32)>,
    last: Span,
}

impl Gaps {
    /// The gaps of each GPU that did any work.
    pub fn by_device(scope: &Scope<'_>) -> BTreeMap<i32, Self> {
        let mut others: BTreeMap<i32, Vec<Span>> = BTreeMap::new();
        scope
            .trace
            .neighbours
            .rows()
            .for_each(|row| others.entry(row.device).or_default().push(Span::new(row.start_ns, row.end_ns)));
        let of_device = |(&device, rows): (&i32, &Vec<u32>)| {
            let own = |&row: &u32| {
                let work = scope.trace.gpu.row(row as usize);
                (Span::new(work.start_ns, work.end_ns), row)
            };
            let mut work = Vec::with_capacity(rows.len());
            work.extend(rows.iter().map(own));
            let not_idle = others.remove(&device).into_iter().flatten().chain(scope.breaks().spans());
            work.extend(not_idle.map(|span| (span, NOT_OWN_WORK)));
            (device, Self::between(work))
        };
        scope.work_by_device().iter().map(of_device).collect()
    }

    fn between(mut work: Vec<(Span, u32)>) -> Self {
        work.sort_by_key(|(span, _)| span.start_ns);
        let mut idle_since_ns = i64::MIN;
        work.retain_mut(|(span, _)| {
            let gap = Span::new(idle_since_ns, span.start_ns);
            (idle_since_ns, *span) = (idle_since_ns.max(span.end_ns), gap);
            gap.start_ns < gap.end_ns
        });
        Self { before_work: work, last: Span::new(idle_since_ns, i64::MAX) }
    }

    pub fn within(&self, window: Span) -> impl Iterator<Item = Gap> + '_ {
        let first = self.before_work.partition_point(|(span, _)| span.end_ns <= window.start_ns);
        let all = self.before_work[first..].iter().map(|&(span, row)| (span, Some(row))).chain([(self.last, None)]);
        all.map_while(move |(span, next_row)| {
            Some(Gap { span: span.overlap(window)?, idle_since_ns: span.start_ns, next_row })
        })
    }
}

/// The thread that made the next launch, and then the one that drives it.
pub(super) type Threads = [Option<Lane>; 2];

/// What accounts for a part of a gap.
pub(super) enum Blame {
    Known(Cause),
    Threads(Threads),
}

/// What each host thread was doing at each instant.
pub(crate) struct Host<'s, 'a> {
    scope: &'s Scope<'a>,
    /// In order of precedence: loader waits, and calls that block.
    waits: [HashMap<Lane, Innermost<Cause>>; 2],
    /// After those, and in order too, the columns of the `host` table that name what it did.
    names: Vec<&'s RowRefs>,
}

impl<'s, 'a> Host<'s, 'a> {
    /// Knows only waits, so all other host time is `Untraced`; that is much quicker to build.
    pub fn of_waits(scope: &'s Scope<'a>) -> Self {
        let role = scope.by_name(CallRole::of);
        let loading = scope.loader_waits().into_iter().flat_map(|waits| &waits.ranges).map(|range| {
            ((range.process, range.thread), Span::new(range.start_ns, range.end_ns), Cause::Input(range.name))
        });
        let blocking = scope.trace.calls.pick(|_, call| {
            let cause = match role(call.name) {
                CallRole::Synchronisation | CallRole::Copy => Cause::Synchronisation(call.name),
                CallRole::Allocation => Cause::Allocation(call.name),
                _ => return None,
            };
            Some(((call.process, call.thread), Span::new(call.start_ns, call.end_ns), cause))
        });
        let blocking = Innermost::by_lane(blocking);
        Self { scope, waits: [Innermost::by_lane(loading), blocking], names: Vec::new() }
    }

    /// Operators and calls come first, then annotations, and Python frames last: the innermost
    /// frame is mostly plumbing.
    pub fn with_names(scope: &'s Scope<'a>) -> Self {
        let names = [scope.host_operators()].into_iter().chain(scope.host_doings()).collect();
        Self { names, ..Self::of_waits(scope) }
    }

    /// Cuts `gap` into pieces that cover it exactly, each with its cause.
    pub fn explain(&self, gap: Gap, mut visit: impl FnMut(Span, Cause)) {
        self.divide(gap, |span, blame| match blame {
            Blame::Known(cause) => visit(span, cause),
            Blame::Threads(lanes) => self.attribute(span, lanes, &mut visit),
        })
    }

    pub(super) fn divide(&self, gap: Gap, mut visit: impl FnMut(Span, Blame)) {
        let launches = self.scope.launches();
        let call = gap.next_row.and_then(|row| launches.call(self.scope.trace, row as usize));
        let main_lanes = self.scope.main_lanes();
        let only_main_lane = main_lanes.values().next().filter(|_| main_lanes.len() == 1);
        match (call, only_main_lane) {
            _ if launches.clock_mismatch.is_some() => visit(gap.span, Blame::Known(Cause::Unknown)),
            (Some(call), _) => {
                if let Some(before) = gap.span.overlap(Span::new(i64::MIN, call.start_ns)) {
                    // The autograd thread has nothing to do until the main thread gives it work.
                    let lane = (call.process, call.thread);
                    let main_lane = main_lanes.get(&call.process).filter(|&&main| main != lane);
                    visit(before, Blame::Threads([Some(lane), main_lane.copied()]));
                }
                if let Some(after) = gap.span.overlap(Span::new(call.start_ns, i64::MAX)) {
                    let cause = if call.end_ns <= gap.idle_since_ns { Cause::Dependency } else { Cause::LaunchLatency };
                    visit(after, Blame::Known(cause));
                }
            }
            (None, Some(&lane)) if gap.next_row.is_none() => visit(gap.span, Blame::Threads([Some(lane), None])),
            (None, _) => visit(gap.span, Blame::Known(Cause::Unknown)),
        }
    }

    /// Gives `span` to one layer after another, trying both lanes in each.
    pub(super) fn attribute(&self, span: Span, lanes: Threads, visit: &mut impl FnMut(Span, Cause)) {
        let (mut layers, mut count) = ([None; MOST_LAYERS], 0);
        let mut add = |layer| (layers[count], count) = (Some(layer), count + 1);
        for waits in self.waits.iter().filter(|waits| !waits.is_empty()) {
            lanes.iter().flatten().filter_map(|lane| waits.get(lane)).for_each(|waits| add(Layer::Waits(waits)));
        }
        if !self.names.is_empty() {
            let timelines = lanes.map(|lane| self.scope.host().timeline(&lane?));
            for names in &self.names {
                timelines.iter().flatten().for_each(|rows| add(Layer::Names(rows, names)));
            }
        }
        self.give(span, &layers[..count], visit);
    }

    fn give(&self, span: Span, layers: &[Option<Layer<'_>>], visit: &mut impl FnMut(Span, Cause)) {
        let [Some(layer), later @ ..] = layers else { return visit(span, Cause::Untraced) };
        let mut from_ns = span.start_ns;
        let mut take = |piece: Span, cause: Cause| {
            if from_ns < piece.start_ns {
                self.give(Span::new(from_ns, piece.start_ns), later, visit);
            }
            visit(piece, cause);
            from_ns = piece.end_ns;
        };
        match layer {
            Layer::Waits(waits) => waits.within(span).for_each(|(piece, cause)| take(piece, cause)),
            Layer::Names(rows, names) => {
                let host = self.scope.host();
                for (piece, row) in rows.within(span) {
                    if let Some(named) = names.get(row as usize) {
                        take(piece, Cause::Operation(host.name(named)));
                    }
                }
            }
        }
        if from_ns < span.end_ns {
            self.give(Span::new(from_ns, span.end_ns), later, visit);
        }
    }
}

/// Two kinds of waits and four of names, on two threads.
const MOST_LAYERS: usize = 12;

/// What one thread did, by one of the accounts of a [`Host`].
#[derive(Clone, Copy)]
enum Layer<'h> {
    Waits(&'h Innermost<Cause>),
    Names(&'h Innermost<u32>, &'h RowRefs),
}
