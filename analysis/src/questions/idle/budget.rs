//! Puts each instant of a window in exactly one bucket.

use serde::{Deserialize, Serialize};

use super::causes::{Cause, Gaps};
use super::ledger::Ledger;
use crate::base::intervals::Span;
use crate::link::activity::Activity;
use crate::questions::devices::DeviceUse;

/// Why a GPU was idle. Until the launch of its next work begins, idle time belongs to what the
/// host was doing; after that, to the launch or to a dependency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IdleCauses {
    /// The host waited for its data loader.
    pub input_pipeline_ns: i64,
    /// The host was in a synchronisation or a copy call.
    pub synchronisation_ns: i64,
    /// The host was allocating or freeing memory through the driver.
    pub allocation_ns: i64,
    /// The host was in a named operator, range or API call.
    pub host_operation_ns: i64,
    /// The host was in code that the trace does not show.
    pub untraced_ns: i64,
    /// The launch was under way.
    pub launch_latency_ns: i64,
    /// The work had been launched before the gap, and waited for its turn or for another stream.
    pub dependency_ns: i64,
    /// The work has no launch record, or the clocks disagree.
    pub unknown_ns: i64,
}

/// A GPU's window by what it did. The first four parts add up to `window_ns`, to the nanosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// The length of the window.
    pub window_ns: i64,
    /// A compute kernel ran.
    pub compute_ns: i64,
    /// Only communication kernels ran.
    pub exposed_communication_ns: i64,
    /// Only copies or memsets ran.
    pub exposed_copies_ns: i64,
    /// Nothing ran.
    pub idle_ns: i64,
    /// The parts of `idle_ns`.
    pub idle: IdleCauses,
}

impl Budget {
    pub(crate) fn measure(activity: &Activity, gaps: &Gaps, ledger: &Ledger<'_, '_>, window: Span) -> Self {
        Self::itemise(activity, gaps, ledger, window, |_, _| {})
    }

    /// Also gives `visit` each part of the idle time.
    pub(super) fn itemise(
        activity: &Activity,
        gaps: &Gaps,
        ledger: &Ledger<'_, '_>,
        window: Span,
        mut visit: impl FnMut(Cause, i64),
    ) -> Self {
        let busy = DeviceUse::measure(0, activity, window);
        let mut budget = Self {
            compute_ns: busy.kernel_busy_ns - busy.exposed_communication_ns,
            exposed_communication_ns: busy.exposed_communication_ns,
            exposed_copies_ns: busy.busy_ns - busy.kernel_busy_ns,
            ..Self::default()
        };
        for gap in gaps.within(window) {
            budget.idle_ns += gap.span.length_ns();
            ledger.add_up(gap, |cause, ns| {
                *match cause {
                    Cause::Input(_) => &mut budget.idle.input_pipeline_ns,
                    Cause::Synchronisation(_) => &mut budget.idle.synchronisation_ns,
                    Cause::Allocation(_) => &mut budget.idle.allocation_ns,
                    Cause::Operation(_) => &mut budget.idle.host_operation_ns,
                    Cause::Untraced => &mut budget.idle.untraced_ns,
                    Cause::LaunchLatency => &mut budget.idle.launch_latency_ns,
                    Cause::Dependency => &mut budget.idle.dependency_ns,
                    Cause::Unknown => &mut budget.idle.unknown_ns,
                } += ns;
                visit(cause, ns);
            });
        }
        // A pause in the tracing is neither.
        Self { window_ns: busy.busy_ns + budget.idle_ns, ..budget }
    }

    fn parts(&mut self) -> [&mut i64; 13] {
        let idle = &mut self.idle;
        [
            &mut self.window_ns,
            &mut self.compute_ns,
            &mut self.exposed_communication_ns,
            &mut self.exposed_copies_ns,
            &mut self.idle_ns,
            &mut idle.input_pipeline_ns,
            &mut idle.synchronisation_ns,
            &mut idle.allocation_ns,
            &mut idle.host_operation_ns,
            &mut idle.untraced_ns,
            &mut idle.launch_latency_ns,
            &mut idle.dependency_ns,
            &mut idle.unknown_ns,
        ]
    }

    pub(crate) fn add(&mut self, mut other: Self) {
        self.parts().into_iter().zip(other.parts()).for_each(|(sum, ns)| *sum = sum.saturating_add(*ns));
    }

    /// The buckets with their names for people, in a fixed order. They add up to `window_ns`.
    pub fn buckets(&self) -> [(&'static str, i64); 11] {
        let idle = &self.idle;
        [
            ("compute", self.compute_ns),
            ("exposed communication", self.exposed_communication_ns),
            ("exposed copies", self.exposed_copies_ns),
            ("idle: input pipeline", idle.input_pipeline_ns),
            ("idle: synchronisation", idle.synchronisation_ns),
            ("idle: allocation", idle.allocation_ns),
            ("idle: host operation", idle.host_operation_ns),
            ("idle: untraced host code", idle.untraced_ns),
            ("idle: launch latency", idle.launch_latency_ns),
            ("idle: dependency", idle.dependency_ns),
            ("idle: unknown", idle.unknown_ns),
        ]
    }
}
