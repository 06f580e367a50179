//! What a comparison needs to know of one run.

use std::collections::{BTreeMap, BTreeSet};

use polars::prelude::{col, len};
use serde::{Deserialize, Serialize};

use super::change::Estimate;
use super::host::{copy_time, host_time};
use super::operators;
use super::times::{KernelTime, Times, mean_step, over_repeats};
use crate::base::error::Result;
use crate::base::frame::integer_columns;
use crate::base::warning::Warning;
use crate::link::keys::{Key, Value};
use crate::link::steps::Step;
use crate::questions::idle::{Budget, Idle, IdleReport, StepBudget};
use crate::questions::kernels::groups::{self, Owners, Values};
use crate::questions::kernels::{KernelTable, Kernels, Tallies};
use crate::questions::memory::{ByCategory, Memory, MemoryReport};
use crate::questions::steps::{Rate, Rates, Throughput};
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;
use crate::run::workers::{Gpu, Run};

/// Measures one run for [`compare`](super::compare).
#[derive(Clone, Debug, Default)]
pub struct Profile {
    kernels: Kernels,
    /// The keys by which a gate picks kernels.
    gated: BTreeSet<Key>,
}

/// What one run of a comparison is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComparedRun {
    /// The indices of its sources.
    pub sources: Vec<usize>,
    /// The number of steps used; of several ranks, the fewest.
    pub steps: usize,
    /// The repeats that have steps.
    pub runs: usize,
    /// Whether they were inferred from the kernel sequence.
    pub inferred: bool,
    /// The GPUs that did any work on a timeline; of several repeats, the most.
    pub gpus: usize,
    /// Their models.
    pub gpu_models: BTreeSet<String>,
    /// Its rate.
    pub throughput: Throughput,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Peak {
    pub peak_bytes: i64,
    pub relative: bool,
    pub at_peak: Option<ByCategory>,
}

/// The answer to [`Profile`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunProfile {
    pub(super) run: ComparedRun,
    pub(super) by: Vec<Key>,
    /// Of one GPU.
    pub(super) step: Times,
    pub(super) whole: Times,
    /// Of the GPU with the highest peak.
    pub(super) memory: Option<Peak>,
    /// Of the whole job, with the ranks that were not given.
    samples_per_step: Option<f64>,
    /// The host's, in a run without GPU work.
    pub(super) operators: Times,
    /// For each gated key and each repeat, the time that each of its values takes in a step.
    pub(super) groups: BTreeMap<Key, Vec<BTreeMap<String, Estimate>>>,
}

impl RunProfile {
    /// Whether its kernels are grouped by just these keys.
    pub fn is_by(&self, keys: &[Key]) -> bool {
        self.by == Kernels::by(keys).by
    }

    /// The samples in a step of each run, if both are known and count the same thing.
    pub(super) fn comparable_sizes([a, b]: [&Self; 2]) -> Option<[f64; 2]> {
        let sizes = [a.samples_per_step?, b.samples_per_step?];
        (a.run.throughput.unit == b.run.throughput.unit && sizes.iter().all(|&size| size > 0.0)).then_some(sizes)
    }

    /// Steps that differ in size vary more than their samples do, so one run has the interval of its throughput.
    pub(super) fn per_sample(&self, step: Estimate, samples_per_step: f64) -> Estimate {
        let (rate, sample) = (&self.run.throughput, step.scaled(1.0 / samples_per_step));
        match rate.samples_per_s.zip(rate.samples_per_s_interval) {
            Some((per_s, [low, _])) if self.run.runs == 1 => sample.with_margin(per_s / low - 1.0),
            _ => sample,
        }
    }

    /// Each part of the time budget in a mean step of one GPU.
    pub(crate) fn step_budget_ns(&self) -> Vec<(&'static str, f64)> {
        let part = |(index, (name, _))| Some((name, self.step.bucket(index)?.mean_ns));
        Budget::default().buckets().into_iter().enumerate().filter_map(part).collect()
    }

    /// The kernel time of each value of a gated key, likewise; the name is empty for the kernels without one.
    pub(crate) fn step_groups_ns(&self, key: Key) -> BTreeMap<String, f64> {
        let (repeats, mut sums) = (self.groups.get(&key).map_or(&[][..], Vec::as_slice), BTreeMap::new());
        for (name, time) in repeats.iter().flatten() {
            *sums.entry(name.clone()).or_default() += time.mean_ns / repeats.len() as f64;
        }
        let rest_ns = self.step.kernels.values().map(|own| own.time.mean_ns).sum::<f64>() - sums.values().sum::<f64>();
        if !sums.is_empty() && rest_ns > 0.5 {
            sums.insert(String::new(), rest_ns);
        }
        sums
    }
}

/// The steps of one source, with its kernels added up over its GPUs.
#[derive(Debug)]
pub struct StepTimes {
    count: usize,
    inferred: bool,
    times: Times,
    operators: Times,
    groups: BTreeMap<Key, Times>,
}

impl Profile {
    /// With its kernels grouped by these keys.
    pub fn by(keys: &[Key]) -> Self {
        Self { kernels: Kernels::by(keys), gated: BTreeSet::new() }
    }

    /// The same, fit for limits on the kernels that these keys pick.
    pub fn gating(self, keys: impl IntoIterator<Item = Key>) -> Self {
        Self { gated: keys.into_iter().collect(), ..self }
    }

    /// The analyses that a comparison builds on, without their lists.
    fn others(&self) -> (Kernels, (Rates, (Idle, Memory))) {
        (self.kernels.clone(), (Rates, (Idle { top: 0 }, Memory { top: 0, bins: 0 })))
    }
}

fn buckets(budgets: &[&Budget]) -> Option<Vec<Estimate>> {
    let bucket = |index: usize| budgets.iter().map(|budget| budget.buckets()[index].1 as f64).collect::<Vec<_>>();
    (0..Budget::default().buckets().len()).map(|index| Estimate::of(&bucket(index))).collect()
}

fn kernel_times(scope: &Scope<'_>, keys: &[Key]) -> Result<BTreeMap<Values, KernelTime>> {
    let used = scope.rated_steps();
    let found = (scope.kernels_of_steps(groups::columns(scope, keys))?)
        .group_by([groups::by(keys), vec![col("step")]].concat())
        .agg([groups::example(), len().alias("count"), col("duration_ns").sum()])
        .collect()?;
    let [rows, steps, counts, totals_ns] = integer_columns(&found, ["row", "step", "count", "duration_ns"])?;
    // Only the steps in which a group ran are kept, as groups can be as many as steps.
    let mut by_ids: foldhash::HashMap<Vec<Option<i64>>, Vec<usize>> = foldhash::HashMap::default();
    for index in (0..found.height()).filter(|&index| used.contains(&(steps[index] as usize))) {
        by_ids
            .entry(keys.iter().map(|&key| scope.key_id(key, rows[index] as usize)).collect())
            .or_default()
            .push(index);
    }
    let mut by_values: BTreeMap<Values, Vec<usize>> = BTreeMap::new();
    for own in by_ids.into_values() {
        by_values.entry(groups::of_row(scope, keys, rows[own[0]] as usize)).or_default().extend(own);
    }
    let time = |(values, own): (Values, Vec<usize>)| {
        let mut steps_ns = vec![0.0; used.len()];
        own.iter().for_each(|&index| steps_ns[steps[index] as usize - used.start] += totals_ns[index] as f64);
        let launches = own.iter().map(|&index| counts[index] as f64).sum::<f64>() / used.len() as f64;
        Some((values, KernelTime { time: Estimate::of(&steps_ns)?, launches }))
    };
    Ok(by_values.into_iter().filter_map(time).collect())
}

fn source_steps(scope: &Scope<'_>, profile: &Profile, idle: &IdleReport) -> Result<Option<StepTimes>> {
    let steps = &scope.steps().steps[scope.rated_steps()];
    let durations_ns: Vec<f64> = steps.iter().map(|step| step.time.length_ns() as f64).collect();
    // A replayed kernel waits for the profiler, so a metric run's steps say nothing of the program's.
    let Some(total) = Estimate::of(&durations_ns).filter(|_| scope.is_timeline()) else { return Ok(None) };
    let waited_ns = |step: &Step| Some(scope.input_waits()?.length_within_ns(step.host?) as f64);
    let used: Vec<_> = idle.steps.iter().filter(|row| row.used).collect();
    let budget = |rows: &[&StepBudget]| buckets(&rows.iter().map(|row| &row.budget).collect::<Vec<_>>());
    let budgets = Vec::from_iter(used.chunk_by(|a, b| a.device == b.device).filter_map(budget));
    let times = Times {
        total: Some(total),
        input_wait: steps.iter().map(waited_ns).collect::<Option<Vec<_>>>().and_then(|waits| Estimate::of(&waits)),
        copies: copy_time(scope, scope.rated_steps(), budgets.len()),
        host: host_time(scope, scope.rated_steps()),
        budgets,
        kernels: kernel_times(scope, &profile.kernels.by)?,
    };
    let is_on_host = scope.trace.gpu.is_empty();
    let operators = times.with(if is_on_host { operators::own_times(scope) } else { BTreeMap::new() });
    let group = |&key: &Key| match key {
        Key::Operator if is_on_host => Ok((key, operators.clone())),
        _ => Ok((key, times.with(kernel_times(scope, &[key])?))),
    };
    let groups = profile.gated.iter().map(group).collect::<Result<_>>()?;
    Ok(Some(StepTimes { count: steps.len(), inferred: scope.steps().is_inferred, times, operators, groups }))
}

fn whole_run(kernels: KernelTable, idle: &IdleReport) -> Times {
    let timed_kernels = kernels.rows.into_iter().map(|row| {
        let time = KernelTime { time: Estimate::single(row.total_ns? as f64), launches: row.count as f64 };
        Some((row.keys.0.into_iter().map(|(_, value)| value).collect(), time))
    });
    Times {
        total: Estimate::mean_of(idle.devices.iter().map(|row| Estimate::single(row.budget.window_ns as f64))),
        input_wait: Estimate::mean_of(idle.input.iter().map(|waits| Estimate::single(waits.total_ns as f64))),
        budgets: idle.devices.iter().filter_map(|row| buckets(&[&row.budget])).collect(),
        kernels: timed_kernels.collect::<Option<_>>().unwrap_or_default(),
        ..Times::default()
    }
}

fn gpu_count(idle: &IdleReport, sources: &[SourceInfo]) -> usize {
    let mut by_run: BTreeMap<_, BTreeSet<Gpu>> = BTreeMap::new();
    for row in &idle.devices {
        by_run
            .entry(sources[row.source].place.map(|place| place.run))
            .or_default()
            .insert(Gpu::of(sources, row.source, row.device));
    }
    by_run.values().map(BTreeSet::len).max().unwrap_or(0)
}

/// The ranks that were not given are taken to be like the others.
fn samples_per_step(rate: &Throughput, sources: &[SourceInfo]) -> Option<f64> {
    let world_size = sources.iter().find_map(|source| source.facts.world_size).unwrap_or(0) as f64;
    Some(rate.samples_per_s? / rate.steps_per_s? * (world_size / rate.ranks.max(1) as f64).max(1.0))
}

fn by_name(times: Times) -> BTreeMap<String, Estimate> {
    let named = |(mut values, own): (Values, KernelTime)| match values.pop()? {
        Value::Text(name) => Some((name, own.time)),
        _ => None,
    };
    times.kernels.into_iter().filter_map(named).collect()
}

impl Analysis for Profile {
    type Part = (Option<StepTimes>, (Tallies, (Rate, (IdleReport, MemoryReport))));
    type Output = RunProfile;

    fn part(&self, scope: &Scope<'_>) -> Result<Self::Part> {
        let others = self.others().part(scope)?;
        let (_, (_, (idle, _))) = &others;
        Ok((source_steps(scope, self, idle)?, others))
    }

    fn merge(&self, parts: Vec<Self::Part>, sources: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<RunProfile> {
        let (mut steps, rest): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let (by, owners) = (&self.kernels.by, Owners::of(sources));
        for (source, own) in
            steps.iter_mut().enumerate().filter_map(|(source, own)| Some((source, &mut own.as_mut()?.times.kernels)))
        {
            *own = std::mem::take(own)
                .into_iter()
                .map(|(values, time)| (owners.in_run(source, by, values), time))
                .collect();
        }
        let repeats = Run::all(sources, |source| steps[source].is_some());
        let each_repeat = |keys: &[Key], table: &dyn Fn(&StepTimes) -> &Times| {
            let captures =
                |run: &Run| Vec::from_iter(run.captures().filter_map(|source| steps[source].as_ref()).map(table));
            Vec::from_iter(repeats.iter().map(|run| mean_step(&captures(run), keys)))
        };
        let step = over_repeats(each_repeat(by, &|own| &own.times));
        let operators = Times { budgets: Vec::new(), ..over_repeats(each_repeat(&[], &|own| &own.operators)) };
        let group = |&key: &Key| (key, each_repeat(&[], &|own| &own.groups[&key]).into_iter().map(by_name).collect());
        let groups = self.gated.iter().map(group).collect();
        let (kernels, (throughput, (idle, memory))) = self.others().merge(rest, sources, warnings)?;
        let run = ComparedRun {
            sources: (0..sources.len()).collect(),
            steps: steps.iter().flatten().map(|source| source.count).min().unwrap_or(0),
            runs: repeats.len(),
            inferred: steps.iter().flatten().any(|source| source.inferred),
            gpus: gpu_count(&idle, sources),
            gpu_models: idle.devices.iter().filter_map(|row| row.name.clone()).collect(),
            throughput,
        };
        let memory = memory.devices.first().map(|gpu| Peak {
            peak_bytes: gpu.peak_bytes,
            relative: gpu.relative,
            at_peak: gpu.at_peak,
        });
        let (whole, samples_per_step) = (whole_run(kernels, &idle), samples_per_step(&run.throughput, sources));
        Ok(RunProfile { run, by: by.clone(), step, whole, memory, samples_per_step, operators, groups })
    }
}
