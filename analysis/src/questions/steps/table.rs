//! The answer to `steps`: each step's time and phases, and the rate of the run.

use polars::prelude::*;
use serde::Serialize;

use super::logged::{self, LoggedValues};
use super::rate::Rate;
use super::serving::{KindOfSteps, Serving};
use super::throughput::{Rates, Throughput};
use crate::base::error::Result;
use crate::base::frame::integer_columns;
use crate::base::intervals::Span;
use crate::base::selection::StepKind;
use crate::base::warning::Warning;
use crate::link::phases::{Phase, Phases};
use crate::link::steps::{Step, StepState};
use crate::questions::devices::{DeviceUse, utilization_over};
use crate::questions::flops::{FlopsOptions, Mfu, StepFlops};
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The steps and the throughput of a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Steps {
    /// Find when each logged accuracy first reached this.
    pub target_accuracy: Option<f64>,
    /// What the user gives for MFU; `None` skips it.
    pub flops: Option<FlopsOptions>,
}

/// Time by phase of training.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PhaseTimes {
    /// The forward pass and the loss.
    pub forward_ns: i64,
    /// The backward pass.
    pub backward_ns: i64,
    /// The weight update; `None` where the trace does not mark it.
    pub optimizer_ns: Option<i64>,
    /// The rest, such as data loading, gradient clipping and logging.
    pub other_ns: i64,
}

impl PhaseTimes {
    fn of(phases: &Phases, times: impl Iterator<Item = (Phase, i64)>) -> Self {
        let mut sums = Self { optimizer_ns: phases.has_optimizer().then_some(0), ..Self::default() };
        for (phase, ns) in times {
            *match phase {
                Phase::Forward => &mut sums.forward_ns,
                Phase::Backward => &mut sums.backward_ns,
                Phase::Optimizer => sums.optimizer_ns.get_or_insert(0),
                Phase::Other => &mut sums.other_ns,
            } += ns;
        }
        sums
    }
}

/// One step of one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepRow {
    /// The index of its source.
    pub source: usize,
    /// The program's number for it, or its place counted from 0.
    pub step: i64,
    /// Whether it stands for the run.
    pub state: StepState,
    /// Whether the rates include it.
    pub used: bool,
    /// When its time begins, counted from the first GPU activity, or else from the first step.
    pub start_ns: i64,
    /// From the previous step's completion to its own.
    pub duration_ns: i64,
    /// The part of that behind work from before the capture, which rates and utilizations leave out.
    pub queued_ns: i64,
    /// The length of its marked range.
    pub host_ns: Option<i64>,
    /// The kernels that it launched.
    pub kernel_count: i64,
    /// Their summed duration.
    pub kernel_total_ns: i64,
    /// GPU utilization during its time.
    pub gpu_utilization: Option<f64>,
    /// The host's waits for the data loader in its range.
    pub input_wait_ns: Option<i64>,
    /// Its kernels' durations, by the phase that launched them.
    pub kernel_phases: Option<PhaseTimes>,
    /// Its range on the host, by phase.
    pub host_phases: Option<PhaseTimes>,
    /// What it worked on, in a model server.
    pub kind: Option<StepKind>,
    /// The requests in it.
    pub requests: Option<i64>,
    /// The tokens that it processed.
    pub tokens: Option<i64>,
    /// The model's operations in it, without recomputation.
    pub estimated_flops: Option<f64>,
    /// Those over what the GPUs' peak allows in its time.
    pub estimated_mfu: Option<f64>,
}

impl StepRow {
    /// Its time as the rates take it.
    pub fn rated_ns(&self) -> i64 {
        self.duration_ns - self.queued_ns
    }
}

/// Which steps of one source are steady.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceSteps {
    /// The index of the source.
    pub source: usize,
    /// Whether its steps were inferred from the kernel sequence.
    pub inferred: bool,
    /// The first step that the rates use.
    pub first_step: Option<i64>,
    /// The last one.
    pub last_step: Option<i64>,
    /// Why the steady steps begin where they do.
    pub reason: String,
    /// GPU utilization over the steps used.
    pub gpu_utilization: Option<f64>,
}

/// The answer to [`Steps`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StepTable {
    /// The rate over the steps used.
    pub throughput: Throughput,
    /// Model FLOP/s utilization over them, where it can be estimated.
    pub mfu: Option<Mfu>,
    /// An entry for each source that has steps.
    pub steady: Vec<SourceSteps>,
    /// A model server's steps, by kind.
    pub serving: Vec<KindOfSteps>,
    /// Every step of every source.
    pub rows: Vec<StepRow>,
    /// An entry for each training log.
    pub logs: Vec<LoggedValues>,
}

fn utilization(scope: &Scope<'_>, span: Option<Span>) -> Option<f64> {
    DeviceUse::mean_utilization(&utilization_over(scope, span?))
}

/// The kernels of each step: their count and time in each phase.
fn kernels_by_phase(scope: &Scope<'_>) -> Result<Vec<Vec<(Phase, i64, i64)>>> {
    let mut phases = vec![Phase::Other as u32; scope.trace.gpu.len()];
    if scope.phases().are_known() {
        phases.iter_mut().zip(scope.work_phases()).for_each(|(id, phase)| *id = phase.unwrap_or(Phase::Other) as u32);
    }
    let found = (scope.kernels_of_steps(vec![Column::new("phase".into(), phases)])?)
        .group_by([col("step"), col("phase")])
        .agg([len().alias("count"), col("duration_ns").sum()])
        .collect()?;
    let [steps, phases, counts, totals_ns] = integer_columns(&found, ["step", "phase", "count", "duration_ns"])?;
    let mut by_step = vec![Vec::new(); scope.steps().steps.len()];
    (0..found.height()).for_each(|row| {
        by_step[steps[row] as usize].push((Phase::ALL[phases[row] as usize], counts[row], totals_ns[row]))
    });
    Ok(by_step)
}

fn rows(scope: &Scope<'_>, flops: &StepFlops) -> Result<Vec<StepRow>> {
    let (list, used, phases, kernels) = (scope.steps(), scope.rated_steps(), scope.phases(), kernels_by_phase(scope)?);
    let origin_ns = scope.gpu_span.or(list.span(0..list.steps.len())).map_or(0, |span| span.start_ns);
    let row = |(index, step): (usize, &Step)| {
        let kernels = || kernels[index].iter().copied();
        let host_phases = |host| PhaseTimes::of(phases, phases.within(host));
        let (estimated_flops, estimated_mfu) = flops.of_step(index, step.time.length_ns());
        StepRow {
            source: 0,
            step: step.number,
            state: list.state(index),
            used: used.contains(&index),
            start_ns: step.time.start_ns - step.queued_ns - origin_ns,
            duration_ns: step.queued_ns + step.time.length_ns(),
            queued_ns: step.queued_ns,
            host_ns: step.host.map(Span::length_ns),
            kernel_count: kernels().map(|(_, count, _)| count).sum(),
            kernel_total_ns: kernels().map(|(.., ns)| ns).sum(),
            gpu_utilization: utilization(scope, Some(step.time)),
            input_wait_ns: scope.input_waits().zip(step.host).map(|(waits, host)| waits.length_within_ns(host)),
            kernel_phases: (phases.are_known() && step.work_count > 0)
                .then(|| PhaseTimes::of(phases, kernels().map(|(phase, _, ns)| (phase, ns)))),
            host_phases: step.host.filter(|_| phases.are_known()).map(host_phases),
            kind: step.kind(),
            requests: step.served.map(|served| served.requests),
            tokens: step.served.map_or_else(|| scope.step_sizes()[index].tokens, |served| served.tokens),
            estimated_flops,
            estimated_mfu,
        }
    };
    Ok(list.steps.iter().enumerate().map(row).collect())
}

impl Analysis for Steps {
    type Part = ((Rate, StepFlops), (Serving, StepTable));
    type Output = StepTable;

    fn part(&self, scope: &Scope<'_>) -> Result<Self::Part> {
        let (list, rate) = (scope.steps(), Rates.part(scope)?);
        let used = &list.steps[scope.rated_steps()];
        let flops = self.flops.map(|options| StepFlops::of(scope, options)).transpose()?.unwrap_or_default();
        let mut table = StepTable { rows: rows(scope, &flops)?, ..StepTable::default() };
        table.steady.extend((!list.steps.is_empty()).then(|| SourceSteps {
            source: 0,
            inferred: list.is_inferred,
            first_step: used.first().map(|step| step.number),
            last_step: used.last().map(|step| step.number),
            reason: list.reason.clone(),
            gpu_utilization: utilization(scope, scope.rated_span()),
        }));
        let series = logged::series(scope, self.target_accuracy);
        let samples_per_s = rate.per_s.filter(|_| rate.is_logged);
        table.logs.extend((!series.is_empty()).then_some(LoggedValues { source: 0, samples_per_s, series }));
        Ok(((rate, flops), (Serving::of(scope), table)))
    }

    fn merge(&self, parts: Vec<Self::Part>, sources: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<StepTable> {
        let ((rates, flops), (serving, tables)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) = parts.into_iter().unzip();
        let mut merged = StepTable {
            throughput: Rates.merge(rates, sources, warnings)?,
            mfu: self.flops.and_then(|options| Mfu::merge(flops, options, sources, warnings)),
            serving: Serving::merge(serving, sources),
            ..StepTable::default()
        };
        for (source, table) in tables.into_iter().enumerate() {
            merged.steady.extend(table.steady.into_iter().map(|steady| SourceSteps { source, ..steady }));
            merged.rows.extend(table.rows.into_iter().map(|row| StepRow { source, ..row }));
            merged.logs.extend(table.logs.into_iter().map(|log| LoggedValues { source, ..log }));
        }
        Ok(merged)
    }
}
