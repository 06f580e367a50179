//! The run on one screen.

use serde::Serialize;

use crate::copies::{Copies, CopyTotals, Totals};
use crate::cpu_load::{CpuLoad, CpuUse};
use crate::devices::{DeviceUse, Devices};
use crate::error::Result;
use crate::kernels::Kernels;
use crate::run::Analysis;
use crate::scope::Scope;
use crate::source::SourceInfo;
use crate::warning::Warning;

/// The summary of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summarise {
    /// How many kernels to list.
    pub top: usize,
}

impl Default for Summarise {
    fn default() -> Self {
        Self { top: 10 }
    }
}

/// A kernel's place in the summary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TopKernel {
    /// Its full demangled name.
    pub name: String,
    /// Launches.
    pub count: i64,
    /// The sum of their durations.
    pub total_ns: Option<i64>,
    /// That sum over all kernel time.
    pub share: Option<f64>,
}

/// The answer to [`Summarise`]. Fractions are 0 to 1, and what is unknown is `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// All kernels.
    pub kernels: Totals,
    /// All copies.
    pub copies: CopyTotals,
    /// All memsets.
    pub memsets: Totals,
    /// The mean over the devices that ran a kernel.
    pub gpu_utilization: Option<f64>,
    /// Each GPU that did any work on a timeline.
    pub devices: Vec<DeviceUse>,
    /// Largest total first.
    pub top_kernels: Vec<TopKernel>,
    /// The number of distinct kernel names.
    pub distinct_kernels: usize,
    /// CPU time used over that which the machine had.
    pub cpu_utilization: Option<f64>,
    /// What that figure rests on.
    pub cpu: Option<CpuUse>,
    steps: Option<()>,
    throughput: Option<()>,
    steady: Option<()>,
    input_wait_ns: Option<()>,
    fp32_utilization: Option<()>,
    fp32_source: Option<()>,
    memory: Option<()>,
}

type Ingredients = (Kernels, (Copies, (Devices, CpuLoad)));

impl Summarise {
    fn ingredients(&self) -> Ingredients {
        (Kernels::default(), (Copies, (Devices, CpuLoad)))
    }
}

impl Analysis for Summarise {
    type Part = <Ingredients as Analysis>::Part;
    type Output = Summary;

    fn part(&self, scope: &Scope<'_>) -> Result<Self::Part> {
        self.ingredients().part(scope)
    }

    fn merge(&self, parts: Vec<Self::Part>, sources: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<Summary> {
        let (kernels, (copies, (devices, cpu))) = self.ingredients().merge(parts, sources, warnings)?;
        let top = kernels.rows.iter().take(self.top);
        Ok(Summary {
            kernels: kernels.kernels,
            copies: copies.copies,
            memsets: copies.memsets,
            gpu_utilization: DeviceUse::mean_utilization(&devices),
            devices,
            top_kernels: top
                .map(|row| TopKernel {
                    name: row.name.clone(),
                    count: row.count,
                    total_ns: row.total_ns,
                    share: row.share,
                })
                .collect(),
            distinct_kernels: kernels.rows.len(),
            steps: None,
            throughput: None,
            steady: None,
            input_wait_ns: None,
            fp32_utilization: None,
            fp32_source: None,
            cpu_utilization: cpu.as_ref().map(|cpu| cpu.utilization),
            cpu,
            memory: None,
        })
    }
}
