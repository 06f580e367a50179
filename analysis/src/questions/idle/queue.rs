//! Launch latency, and how far the host runs ahead of a GPU.

use serde::Serialize;

use super::causes::Gaps;
use crate::base::intervals::Span;
use crate::base::search::partition_point_near;
use crate::base::statistics::{median, quantile};
use crate::run::scope::Scope;

/// The launches of one GPU. A graph launch counts once, with its first node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Queue {
    /// The number of launch calls.
    pub launches: usize,
    /// From the start of a call to the start of its work, where the GPU was idle all that time.
    pub latency_median_ns: Option<f64>,
    /// The 95th percentile of that.
    pub latency_p95_ns: Option<f64>,
    /// The same span for all launches, time in the queue included.
    pub wait_median_ns: Option<f64>,
    /// Earlier launches that had not started when a call began. Near 0, the host holds the GPU up.
    pub depth_median: Option<f64>,
    /// The most of those.
    pub depth_max: i64,
}

impl Queue {
    pub(super) fn measure(scope: &Scope<'_>, device: i32, gaps: &Gaps, window: Span) -> Option<Self> {
        let (trace, launches) = (scope.trace, scope.launches());
        if launches.clock_mismatch.is_some() {
            return None;
        }
        // From each call's start to the start of its first work.
        let launched = |&row: &u32| Some((launches.call_index(row as usize)?, trace.gpu.row(row as usize).start_ns));
        let mut firsts = Vec::from_iter(scope.work_by_device()[&device].iter().filter_map(launched));
        firsts.sort();
        firsts.dedup_by_key(|&mut (call, _)| call);
        let wait = |(call, start_ns): (usize, i64)| {
            let called_ns = trace.calls.row(call).start_ns;
            Span::new(called_ns, start_ns.max(called_ns))
        };
        let mut waits = Vec::from_iter(firsts.into_iter().map(wait));
        waits.sort();
        let mut starts_ns: Vec<i64> = waits.iter().map(|wait| wait.end_ns).collect();
        starts_ns.sort();
        let inside =
            waits.iter().enumerate().filter(|(_, wait)| (window.start_ns..window.end_ns).contains(&wait.end_ns));
        let depth = |(earlier, wait): (usize, &Span)| {
            earlier.saturating_sub(partition_point_near(&starts_ns, earlier, |&start_ns| start_ns <= wait.start_ns))
                as i64
        };
        let onto_idle = |wait: &Span| gaps.within(*wait).next().is_some_and(|gap| gap.span == *wait);
        let mut latencies_ns: Vec<i64> =
            inside.clone().map(|(_, &wait)| wait).filter(onto_idle).map(Span::length_ns).collect();
        Some(Self {
            depth_max: inside.clone().map(depth).max()?,
            depth_median: median(inside.clone().map(depth)),
            wait_median_ns: median(inside.clone().map(|(_, wait)| wait.length_ns())),
            launches: inside.count(),
            latency_median_ns: quantile(&mut latencies_ns, 0.5),
            latency_p95_ns: quantile(&mut latencies_ns, 0.95),
        })
    }
}
