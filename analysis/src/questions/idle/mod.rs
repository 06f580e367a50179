//! The time budget: what each instant of a GPU's window went to, and why it was idle.

mod blamed;
mod budget;
mod causes;
mod ledger;
mod queue;

use std::collections::{BinaryHeap, HashMap};

use serde::Serialize;

pub(crate) use blamed::Blamed;
pub use budget::{Budget, IdleCauses};
use causes::NOT_OWN_WORK;
pub(crate) use causes::{Cause, Gap, Gaps, Host};
pub(crate) use ledger::Ledger;
pub use queue::Queue;

use crate::base::error::Result;
use crate::base::intervals::{IntervalSet, Span};
use crate::base::statistics::median;
use crate::base::units::ratio;
use crate::base::warning::{Code, Warning};
use crate::link::activity::Activity;
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The time budgets of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Idle {
    /// How many gaps and host operations to list.
    pub top: usize,
}

impl Default for Idle {
    fn default() -> Self {
        Self { top: 5 }
    }
}

/// The budget of one GPU of one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceBudget {
    /// The index of its source.
    pub source: usize,
    /// Its number in that source.
    pub device: i32,
    /// Its model.
    pub name: Option<String>,
    /// What the window is: `chosen`, `steps` or `gpu_activity`.
    pub window: &'static str,
    /// The budget.
    #[serde(flatten)]
    pub budget: Budget,
    /// How far the host ran ahead; `None` without launch records on the GPU's clock.
    pub queue: Option<Queue>,
}

/// The budget of one GPU in one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepBudget {
    /// The index of its source.
    pub source: usize,
    /// The GPU.
    pub device: i32,
    /// The step's number.
    pub step: i64,
    /// Whether the rates include this step.
    pub used: bool,
    /// The budget.
    #[serde(flatten)]
    pub budget: Budget,
}

/// One stretch in which a GPU did nothing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct IdleGap {
    /// The index of its source.
    pub source: usize,
    /// The GPU.
    pub device: i32,
    /// Counted from the source's first GPU activity.
    pub start_ns: i64,
    /// Its length.
    pub duration_ns: i64,
    /// The cause with the largest part of it: a field of [`IdleCauses`] without `_ns`.
    pub cause: &'static str,
    /// The host operation behind that cause.
    pub operation: Option<String>,
    /// That cause's part of the gap, never more than the gap.
    pub blamed_ns: i64,
    /// The GPU work that ended it.
    pub next: Option<String>,
}

/// A host operation during which GPUs were idle.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BlamedOperation {
    /// Its name.
    pub name: String,
    /// The idle time, summed over GPUs.
    pub idle_ns: i64,
}

/// The host's waits for its data loader, in the chosen part of one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InputWaits {
    /// The index of the source.
    pub source: usize,
    /// The number of waits.
    pub count: usize,
    /// Their union.
    pub total_ns: i64,
    /// The first, which includes starting the loader if the capture saw that.
    pub first_batch_ns: i64,
    /// The median of the others.
    pub later_batch_median_ns: Option<f64>,
    /// Their share of the steady steps' time. The GPU may have had queued work meanwhile.
    pub steady_share: Option<f64>,
}

/// The answer to [`Idle`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct IdleReport {
    /// Each GPU.
    pub devices: Vec<DeviceBudget>,
    /// Each GPU in each step of its window.
    pub steps: Vec<StepBudget>,
    /// The longest gaps.
    pub gaps: Vec<IdleGap>,
    /// The host operations with the most idle time.
    pub operations: Vec<BlamedOperation>,
    /// Each source that shows its data loader.
    pub input: Vec<InputWaits>,
}

impl IdleReport {
    /// The waits for input in the chosen part, added up over the sources.
    pub fn input_wait_ns(&self) -> Option<i64> {
        self.input.iter().map(|waits| waits.total_ns).reduce(i64::saturating_add)
    }
}

/// Over the steps' span where there are steps, so that a wait for the first batch counts.
pub(crate) fn budget_window(scope: &Scope<'_>) -> Option<(Span, &'static str)> {
    let (window, list) = (scope.window()?, scope.steps());
    Some(match list.span(list.full.clone()) {
        _ if scope.chosen.is_some() => (window, "chosen"),
        Some(steps) if !list.is_inferred && steps.overlap(window).is_some() => (steps, "steps"),
        _ => (window, "gpu_activity"),
    })
}

fn input_waits(scope: &Scope<'_>, waits: &IntervalSet) -> InputWaits {
    let list = scope.steps();
    let steady = list.steps[scope.rated_steps()].iter().filter_map(|step| step.host);
    let waited_ns = steady.map(|host| waits.length_within_ns(host)).reduce(i64::saturating_add);
    // A host that runs ahead fetches a step's batch before the GPU's time of that step begins.
    let of_steps = list.steps[scope.rated_steps()].iter().filter_map(|step| step.host).reduce(Span::hull);
    let part = of_steps.filter(|_| scope.selection.steps.is_some()).or(scope.chosen);
    let chosen = || waits.within(part.unwrap_or(Span::new(i64::MIN, i64::MAX))).map(Span::length_ns);
    InputWaits {
        source: 0,
        count: chosen().count(),
        total_ns: chosen().sum(),
        first_batch_ns: chosen().next().unwrap_or(0),
        later_batch_median_ns: median(chosen().skip(1)),
        steady_share: waited_ns.zip(scope.rated_ns()).and_then(|(waited_ns, rated_ns)| ratio(waited_ns, rated_ns)),
    }
}

impl Idle {
    fn device(
        &self,
        scope: &Scope<'_>,
        ledger: &Ledger<'_, '_>,
        (device, activity, gaps): (i32, &Activity, &Gaps),
        report: &mut IdleReport,
    ) {
        let Some((window, kind)) = budget_window(scope) else { return };
        let measure = |span| Budget::measure(activity, gaps, ledger, span);
        let (name, queue) = (scope.device_name(device), Queue::measure(scope, device, gaps, window));
        let mut blamed = foldhash::HashMap::<_, i64>::default();
        let budget = Budget::itemise(activity, gaps, ledger, window, |cause, ns| {
            cause.operation().into_iter().for_each(|name| *blamed.entry(name).or_default() += ns)
        });
        report.devices.push(DeviceBudget { source: 0, device, name, window: kind, budget, queue });
        let used = scope.rated_steps();
        for (index, step) in
            scope.steps().steps.iter().enumerate().filter(|(_, step)| step.time.overlap(window) == Some(step.time))
        {
            report.steps.push(StepBudget {
                source: 0,
                device,
                step: step.number,
                used: used.contains(&index),
                budget: measure(step.time),
            });
        }

        let mut longest = BinaryHeap::new();
        for ranked in gaps.within(window).map(|gap| (-gap.span.length_ns(), gap)) {
            if longest.len() < self.top {
                longest.push(ranked);
            } else if let Some(mut shortest) = longest.peek_mut().filter(|shortest| ranked < **shortest) {
                *shortest = ranked;
            }
        }
        let operation = |(name, idle_ns)| BlamedOperation { name: scope.trace.text(name).to_owned(), idle_ns };
        report.operations.extend(blamed.into_iter().map(operation));
        report.gaps.extend(longest.into_iter().map(|(_, gap)| describe_gap(scope, ledger, device, gap)));
    }
}

fn describe_gap(scope: &Scope<'_>, ledger: &Ledger<'_, '_>, device: i32, gap: Gap) -> IdleGap {
    let Blamed { cause, operation, blamed_ns, .. } = Blamed::of(scope, ledger, gap);
    let text = |text| scope.trace.text(text).to_owned();
    IdleGap {
        source: 0,
        device,
        start_ns: gap.span.start_ns - scope.gpu_span.unwrap_or_default().start_ns,
        duration_ns: gap.span.length_ns(),
        cause: cause.label(),
        operation: operation.map(text),
        blamed_ns,
        next: gap.next_row.filter(|&row| row != NOT_OWN_WORK).map(|row| text(scope.trace.gpu.row(row as usize).name)),
    }
}

impl Analysis for Idle {
    type Part = IdleReport;
    type Output = IdleReport;

    fn part(&self, scope: &Scope<'_>) -> Result<IdleReport> {
        let mut report = IdleReport::default();
        let host = Host::with_names(scope);
        let (ledger, gaps) = (Ledger::new(scope, &host), Gaps::by_device(scope));
        scope.whole_gpus().iter().for_each(|(&device, activity)| {
            self.device(scope, &ledger, (device, activity, &gaps[&device]), &mut report)
        });
        report.input.extend(scope.input_waits().map(|waits| input_waits(scope, waits)));
        if !report.devices.is_empty() && scope.trace.calls.is_empty() {
            let advice =
                "This input has no launch calls, so the causes of idle time are unknown. Capture the host's side too.";
            scope.note(Code::NoLaunchRecords, advice);
        }
        Ok(report)
    }

    fn merge(&self, parts: Vec<IdleReport>, _: &[SourceInfo], _: &mut Vec<Warning>) -> Result<IdleReport> {
        let (mut merged, mut blamed) = (IdleReport::default(), HashMap::<String, i64>::new());
        for (source, part) in parts.into_iter().enumerate() {
            merged.devices.extend(part.devices.into_iter().map(|row| DeviceBudget { source, ..row }));
            merged.steps.extend(part.steps.into_iter().map(|row| StepBudget { source, ..row }));
            merged.gaps.extend(part.gaps.into_iter().map(|row| IdleGap { source, ..row }));
            merged.input.extend(part.input.into_iter().map(|row| InputWaits { source, ..row }));
            for operation in part.operations {
                let idle_ns = blamed.entry(operation.name).or_default();
                *idle_ns = idle_ns.saturating_add(operation.idle_ns);
            }
        }
        merged.gaps.sort_by_key(|gap| (-gap.duration_ns, gap.source, gap.device, gap.start_ns));
        merged.gaps.truncate(self.top);
        merged.operations.extend(blamed.into_iter().map(|(name, idle_ns)| BlamedOperation { name, idle_ns }));
        merged.operations.sort_by(|a, b| (b.idle_ns, &a.name).cmp(&(a.idle_ns, &b.name)));
        merged.operations.truncate(self.top);
        Ok(merged)
    }
}
