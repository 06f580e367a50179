//! A model server's steps, kind by kind.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::selection::StepKind;
use crate::base::statistics::quantile;
use crate::base::units::ratio;
use crate::questions::idle::{Budget, Gaps, Host, Ledger};
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The steps of one kind. Ranks run the same steps, so they are pooled and not added up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KindOfSteps {
    /// What they worked on.
    pub kind: StepKind,
    /// How many one worker ran.
    pub steps: usize,
    /// The mean number of requests in one.
    pub requests_per_step: f64,
    /// The mean number of tokens processed in one; `None` unless each states its own.
    pub tokens_per_step: Option<f64>,
    /// Their tokens over their time. With speculative decoding, more are processed than generated.
    pub tokens_per_s: Option<f64>,
    /// The median step time.
    pub median_ns: f64,
    /// Its 99th percentile.
    pub p99_ns: f64,
    /// GPU utilization during their time.
    pub gpu_utilization: Option<f64>,
    /// Their time budget, summed over steps and GPUs.
    pub budget: Option<Budget>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sums {
    times_ns: Vec<i64>,
    requests: f64,
    tokens: f64,
    lacks_tokens: bool,
    budget: Budget,
}

/// What one source says of each kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Serving(BTreeMap<StepKind, Sums>);

impl Serving {
    pub(crate) fn of(scope: &Scope<'_>) -> Self {
        let steps = &scope.steps().steps[scope.rated_steps()];
        let mut kinds: BTreeMap<StepKind, Sums> = BTreeMap::new();
        if steps.iter().all(|step| step.served.is_none()) {
            return Self(kinds);
        }
        let names = Host::with_names(scope);
        let (host, gaps) = (Ledger::new(scope, &names), Gaps::by_device(scope));
        for (step, served) in steps.iter().filter_map(|step| Some((step, step.served?))) {
            let sums = kinds.entry(served.kind).or_default();
            sums.times_ns.push(step.time.length_ns());
            sums.requests += served.requests as f64;
            sums.tokens += served.tokens.unwrap_or(0) as f64;
            sums.lacks_tokens |= served.tokens.is_none();
            for (device, activity) in scope.whole_gpus() {
                sums.budget.add(Budget::measure(activity, &gaps[device], &host, step.time));
            }
        }
        Self(kinds)
    }

    pub(crate) fn merge(parts: Vec<Self>, sources: &[SourceInfo]) -> Vec<KindOfSteps> {
        let mut kinds: BTreeMap<StepKind, (Sums, BTreeMap<Option<usize>, usize>)> = BTreeMap::new();
        for (part, source) in parts.into_iter().zip(sources) {
            for (kind, own) in part.0 {
                let (sums, by_worker) = kinds.entry(kind).or_default();
                *by_worker.entry(source.place.map(|place| place.worker)).or_default() += own.times_ns.len();
                sums.times_ns.extend(own.times_ns);
                (sums.requests, sums.tokens) = (sums.requests + own.requests, sums.tokens + own.tokens);
                sums.lacks_tokens |= own.lacks_tokens;
                sums.budget.add(own.budget);
            }
        }
        let row = |(kind, (mut sums, by_worker)): (StepKind, (Sums, BTreeMap<_, usize>))| {
            let (count, budget) = (sums.times_ns.len() as f64, sums.budget);
            let total_s = sums.times_ns.iter().map(|&ns| ns as f64).sum::<f64>() / 1e9;
            let tokens = (!sums.lacks_tokens).then_some(sums.tokens);
            Some(KindOfSteps {
                kind,
                steps: by_worker.into_values().max()?,
                requests_per_step: sums.requests / count,
                tokens_per_step: tokens.map(|tokens| tokens / count),
                tokens_per_s: tokens.filter(|_| total_s > 0.0).map(|tokens| tokens / total_s),
                median_ns: quantile(&mut sums.times_ns, 0.5)?,
                p99_ns: quantile(&mut sums.times_ns, 0.99)?,
                gpu_utilization: ratio(
                    budget.compute_ns.saturating_add(budget.exposed_communication_ns),
                    budget.window_ns,
                ),
                budget: (budget.window_ns > 0).then_some(budget),
            })
        };
        kinds.into_iter().filter_map(row).collect()
    }
}
