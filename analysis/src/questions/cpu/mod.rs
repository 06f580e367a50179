//! The host's side: CPU load, its costliest operators and calls, and the GPUs' energy.

mod load;
mod logged_units;
mod power;
mod sampled;
mod self_time;

use serde::Serialize;

pub use load::{CpuSeries, CpuUse, ThreadLoad};
pub use power::Energy;
pub(crate) use sampled::{Extent, Sampled};
pub use self_time::SelfTime;

use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::questions::steps::{Rate, Rates};
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The host's load in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cpu {
    /// How many threads, operators and calls to list.
    pub top: usize,
    /// How many bins the series over time has.
    pub bins: usize,
}

impl Default for Cpu {
    fn default() -> Self {
        Self { top: 10, bins: 100 }
    }
}

/// The answer to [`Cpu`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CpuReport {
    /// The load over the window; `None` without samples or scheduler events.
    pub cpu: Option<CpuUse>,
    /// The load of each sampled machine over time.
    pub series: Vec<CpuSeries>,
    /// The busiest processes, where the input tells them apart.
    pub processes: Vec<ThreadLoad>,
    /// The busiest threads, likewise.
    pub threads: Vec<ThreadLoad>,
    /// Operators and annotations by self time, which is elapsed time and not CPU time.
    pub operators: Vec<SelfTime>,
    /// API calls by self time.
    pub calls: Vec<SelfTime>,
    /// The GPUs' energy, where their power was sampled.
    pub energy: Option<Energy>,
}

impl Analysis for Cpu {
    type Part = (Sampled, (Rate, [Vec<SelfTime>; 2]));
    type Output = CpuReport;

    fn part(&self, scope: &Scope<'_>) -> Result<Self::Part> {
        Ok((Sampled::of(scope), (Rates.part(scope)?, self_time::of(scope))))
    }

    fn merge(&self, parts: Vec<Self::Part>, sources: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<CpuReport> {
        let (sampled, (rates, self_times)): (Vec<_>, (Vec<_>, Vec<_>)) = parts.into_iter().unzip();
        let (operators, calls): (Vec<_>, Vec<_>) =
            self_times.into_iter().map(|[operators, calls]| (operators, calls)).unzip();
        let throughput = Rates.merge(rates, sources, warnings)?;
        Ok(CpuReport {
            cpu: load::overall(&sampled, Extent::Window, warnings),
            series: load::series(&sampled, self.bins),
            processes: load::busiest(&sampled, false, self.top),
            threads: load::busiest(&sampled, true, self.top),
            operators: self_time::largest(operators, self.top),
            calls: self_time::largest(calls, self.top),
            energy: power::energy(&sampled, &throughput),
        })
    }
}

pub(crate) use load::overall as cpu_use;
pub(crate) use logged_units::logged_use;
pub(crate) use power::mean_activity;
