//! The launches whose GPU work was not recorded.

use super::capture::Capture;
use super::launches::{CallRole, Launches};
use crate::base::units::ratio;

/// A few launches always straddle the ends of a capture.
const NOTABLE_SHARE: f64 = 0.05;

#[derive(Default)]
pub(crate) struct MissingWork {
    /// The launches whose work would have been recorded by the end of the capture.
    pub due_count: i64,
    /// When each of those without a record began, in order: launches of graphs...
    pub graphs_ns: Vec<i64>,
    /// ...and of kernels, if they are more than a few.
    pub kernels_ns: Vec<i64>,
    /// Whether any graph was launched, recorded or not.
    pub has_graphs: bool,
}

impl MissingWork {
    pub(super) fn find(capture: &Capture<'_>, launches: &Launches) -> Self {
        let (calls, role) = (&capture.trace.calls, capture.by_name(CallRole::of));
        let waits_for_event = capture.by_name(|name| name.contains("Event"));
        let (mut found, mut last_ns) = (Self::default(), i64::MIN);
        calls.each(|index, call| {
            let (role, has_work) = (role(call.name), launches.has_work(index));
            // What was launched after the last recorded work, and not waited for, was still queued at the end.
            if has_work || (role == CallRole::Synchronisation && !waits_for_event(call.name)) {
                last_ns = last_ns.max(call.start_ns);
            }
            found.has_graphs |= role == CallRole::GraphLaunch;
            match role {
                _ if !role.is_launch() || call.correlation.is_none() => {}
                _ if has_work => found.due_count += 1,
                CallRole::GraphLaunch => found.graphs_ns.push(call.start_ns),
                _ => found.kernels_ns.push(call.start_ns),
            }
        });
        for starts_ns in [&mut found.graphs_ns, &mut found.kernels_ns] {
            starts_ns.retain(|&start_ns| start_ns <= last_ns);
            starts_ns.sort_unstable();
            found.due_count += starts_ns.len() as i64;
        }
        if ratio(found.kernels_ns.len() as i64, found.due_count) <= Some(NOTABLE_SHARE) {
            found.kernels_ns.clear();
        }
        found
    }

    pub fn is_empty(&self) -> bool {
        self.graphs_ns.is_empty() && self.kernels_ns.is_empty()
    }

    /// Whether one of them began in this stretch of the host's time.
    pub fn any_within(&self, from_ns: i64, to_ns: i64) -> bool {
        let next =
            |starts_ns: &[i64]| starts_ns.get(starts_ns.partition_point(|&start_ns| start_ns < from_ns)).copied();
        [&self.graphs_ns, &self.kernels_ns]
            .into_iter()
            .any(|starts_ns| next(starts_ns).is_some_and(|next_ns| next_ns < to_ns))
    }
}
