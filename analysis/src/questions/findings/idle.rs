//! Losses while a GPU is idle. A gap is the host's only until the launch that ends it has returned.

use kernscope_ingest::{CallRow, Text};

use super::loss::Loss;
use super::losses::Losses;
use super::places::Tally;
use crate::base::intervals::{IntervalSet, Span};
use crate::link::activity::Activity;
use crate::link::launches::CallRole;
use crate::questions::idle::{Cause, Gap, Gaps, Host};
use crate::run::scope::Scope;

/// A longer gap is a stall, not the cost of launching.
const LAUNCH_GAP_NS: i64 = 1_000_000;
/// Creating a context or loading a library takes longer than this.
const SET_UP_GAP_NS: i64 = 10_000_000;
/// Set-up runs a few kernels of its own, but less than one part in this many of the kernel time.
const SET_UP_PARTS: i64 = 10;
/// A gap that is this many times any later one does not recur.
const ONE_TIME_FACTOR: i64 = 4;

/// What is needed to explain the gaps of every GPU of a source.
pub(super) struct Explainer<'s, 'a> {
    scope: &'s Scope<'a>,
    host: Host<'s, 'a>,
    calls: Calls,
    role: Box<dyn Fn(Text) -> CallRole + 's>,
}

/// When the host was in calls of two kinds, on any thread.
pub(super) struct Calls {
    synchronising: IntervalSet,
    /// The first of these calls start CUDA and load its libraries.
    setting_up: IntervalSet,
}

impl Calls {
    pub fn of(scope: &Scope<'_>) -> Self {
        const SET_UP: [&str; 6] = ["Init", "CtxCreate", "CtxRetain", "StreamCreate", "ModuleLoad", "LibraryLoad"];
        let list_of = scope.by_name(|name| match CallRole::of(name) {
            CallRole::Synchronisation => Some(0),
            _ => SET_UP.iter().any(|word| name.contains(word)).then_some(1u8),
        });
        let mut lists = [Vec::new(), Vec::new()];
        let wanted =
            scope.trace.calls.pick(|_, call| Some((list_of(call.name)?, Span::new(call.start_ns, call.end_ns))));
        wanted.for_each(|(list, span)| lists[usize::from(list)].push(span));
        let [synchronising, setting_up] = lists.map(IntervalSet::from_iter);
        Self { synchronising, setting_up }
    }

    /// The end of the last long gap that never comes again, and either comes before the bulk of the
    /// kernels or is spent starting CUDA.
    fn end_of_start_up_ns(&self, gaps: &Gaps, activity: &Activity, window: Span) -> Option<i64> {
        let mut left_ns = activity.kernels.length_ns() / SET_UP_PARTS;
        let bulk = activity.kernels.spans().find(|span| {
            left_ns -= span.length_ns();
            left_ns < 0
        })?;
        let starts_cuda = |gap: Span| {
            self.setting_up.length_within_ns(gap) > gap.length_ns() / 2
                && activity.kernels.length_within_ns(Span::new(window.start_ns, gap.start_ns))
                    < gap.length_ns() / SET_UP_PARTS
        };
        // A shorter gap is neither set-up, nor long enough to show that one recurs.
        let is_long = |gap: &Gap| gap.next_row.is_some() && gap.span.length_ns() > SET_UP_GAP_NS / ONE_TIME_FACTOR;
        let long: Vec<Span> = gaps.within(window).filter(is_long).map(|gap| gap.span).collect();
        let mut longest_later_ns = 0;
        let last = long.into_iter().rev().find(|&gap| {
            let is_one_time = gap.length_ns() >= SET_UP_GAP_NS && gap.length_ns() / ONE_TIME_FACTOR >= longest_later_ns;
            longest_later_ns = gap.length_ns().max(longest_later_ns);
            is_one_time && (gap.end_ns <= bulk.start_ns || starts_cuda(gap))
        });
        last.map(|gap| gap.end_ns)
    }
}

/// One gap, by who held the GPU up.
#[derive(Default)]
struct Parts {
    input_ns: i64,
    allocation_ns: i64,
    host_ns: i64,
    in_launch_ns: i64,
    /// After the launch had returned.
    queued_ns: i64,
    unknown_ns: i64,
}

impl<'s, 'a> Explainer<'s, 'a> {
    pub fn new(scope: &'s Scope<'a>, host: Host<'s, 'a>, calls: Calls) -> Self {
        Self { scope, host, calls, role: Box::new(scope.by_name(CallRole::of)) }
    }

    fn parts(&self, gap: Gap, launched_ns: i64) -> Parts {
        let mut parts = Parts::default();
        self.host.explain(gap, |span, cause| match cause {
            Cause::Input(_) => parts.input_ns += span.length_ns(),
            Cause::Allocation(_) => parts.allocation_ns += span.length_ns(),
            Cause::Unknown => parts.unknown_ns += span.length_ns(),
            Cause::Dependency | Cause::LaunchLatency => {
                let returned_ns = launched_ns.clamp(span.start_ns, span.end_ns);
                parts.in_launch_ns += returned_ns - span.start_ns;
                parts.queued_ns += span.end_ns - returned_ns;
            }
            _ => parts.host_ns += span.length_ns(),
        });
        parts
    }

    /// Tells where the host was during a gap whose own part is lost to `loss`.
    fn place(&self, tally: &mut Tally<'_, '_>, gap: Gap, call: CallRow, loss: Loss, host_ns: i64) {
        let own = (call.process, call.thread);
        let lanes = [own, self.scope.main_lanes().get(&call.process).copied().unwrap_or(own)];
        if loss == Loss::Synchronisation {
            tally.add_at(loss, host_ns, &lanes, gap.idle_since_ns);
        }
        self.host.explain(gap, |span, cause| match cause {
            Cause::Input(_) => tally.add_over(Loss::Input, span, &lanes),
            Cause::Allocation(_) => tally.add_over(Loss::Allocation, span, &lanes),
            _ if loss == Loss::Synchronisation => {}
            _ => tally.add_over(loss, span, &lanes),
        });
    }

    pub fn measure(&self, gaps: &Gaps, activity: &Activity, window: Span) -> Losses {
        let scope = self.scope;
        let (trace, launches, missing) = (scope.trace, scope.launches(), scope.missing_work());
        // What a marked step waits for, every step may.
        let has_marked_steps = !scope.steps().is_inferred && scope.rated_span().is_some();
        let started_ns = (!has_marked_steps).then(|| self.calls.end_of_start_up_ns(gaps, activity, window)).flatten();
        let (mut losses, mut previous_launch_ns, mut tally) = (Losses::default(), None, Tally::new(scope));
        let mut is_synchronising = self.calls.synchronising.follower();
        for gap in gaps.within(window) {
            let call = gap.next_row.and_then(|row| launches.call(trace, row as usize));
            // Work that was launched since the previous gap's would have run by the end of this one.
            let launch_ns = call.map_or(gap.span.end_ns, |call| call.start_ns);
            let since_ns = previous_launch_ns.replace(launch_ns).unwrap_or(gap.idle_since_ns).min(gap.idle_since_ns);
            if !missing.is_empty() && missing.any_within(since_ns, launch_ns) {
                losses.add(Loss::MissingWork, gap.span.length_ns());
                continue;
            }
            let parts = self.parts(gap, call.map_or(i64::MIN, |call| call.end_ns));
            let blocked_ns = if parts.queued_ns >= LAUNCH_GAP_NS { parts.queued_ns } else { 0 };
            losses.add(Loss::Input, parts.input_ns);
            losses.add(Loss::Blocked, blocked_ns);
            if Some(gap.span.end_ns) <= started_ns {
                losses.add(Loss::StartUp, gap.span.length_ns() - parts.input_ns - blocked_ns);
                continue;
            }
            losses.add(Loss::Allocation, parts.allocation_ns);
            losses.add(Loss::NoLaunches, parts.unknown_ns);
            if call.is_some_and(|call| call.end_ns <= gap.idle_since_ns) {
                losses.add(Loss::QueuedGaps, parts.queued_ns - blocked_ns);
                continue;
            }
            // A synchronisation that was waiting as the GPU ran dry kept the host from queueing more.
            let was_waiting = is_synchronising(gap.idle_since_ns);
            let host_ns = parts.host_ns + parts.in_launch_ns + parts.queued_ns - blocked_ns;
            let loss = if host_ns >= LAUNCH_GAP_NS {
                losses.add(Loss::SlowLaunches, parts.in_launch_ns);
                Loss::Stalls
            } else if was_waiting {
                Loss::Synchronisation
            } else {
                if call.is_some_and(|call| (self.role)(call.name) == CallRole::GraphLaunch) {
                    losses.add(Loss::GraphLaunches, host_ns);
                }
                Loss::Launches
            };
            losses.add(loss, host_ns);
            if let Some((tally, call)) = tally.as_mut().zip(call) {
                self.place(tally, gap, call, loss, host_ns);
            }
        }
        losses.places = tally.map(Tally::finish).unwrap_or_default();
        losses
    }
}
