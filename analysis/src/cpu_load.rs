//! CPU utilization, from samples of the CPU time that a program has used.

use kernscope_ingest::Quantity;
use serde::Serialize;

use crate::error::Result;
use crate::intervals::Span;
use crate::run::Analysis;
use crate::scope::Scope;
use crate::source::SourceInfo;
use crate::units::{duration, ratio};
use crate::warning::Warning;

/// Over fewer sampling intervals than this, the ends of the window weigh too much to ignore.
const FEW_INTERVALS: f64 = 5.0;

/// Measures the host's load over the GPU window, or over all samples where there is none.
#[derive(Clone, Copy, Debug)]
pub struct CpuLoad;

/// How busy the program kept the CPUs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CpuUse {
    /// `busy_cores` over `cores`.
    pub utilization: f64,
    /// The logical CPUs of the sampled machines.
    pub cores: u64,
    /// CPU time over elapsed time.
    pub busy_cores: f64,
    /// The elapsed time; the longest, where several machines were sampled.
    pub window_ns: i64,
    /// Whether that is the time from first to last GPU activity, and not all that was sampled.
    pub is_gpu_window: bool,
}

/// What one source has to say. A recording keeps its samples and its GPU work in different ones.
pub struct CpuPart {
    clock_origin_ns: Option<i64>,
    gpu_window: Option<Span>,
    cores: Option<u32>,
    /// Each interval with the CPU time used in it.
    intervals: Vec<(Span, f64)>,
}

impl Analysis for CpuLoad {
    type Part = CpuPart;
    type Output = Option<CpuUse>;

    fn gpu_only(&self) -> bool {
        true
    }

    fn part(&self, scope: &Scope<'_>) -> Result<CpuPart> {
        let samples = scope.trace.samples.rows().filter(|sample| sample.quantity == Quantity::CpuTimeNs);
        let intervals = samples.filter_map(|sample| {
            let end_ns = sample.time_ns?;
            Some((Span::new(end_ns.checked_sub(sample.duration_ns.filter(|&ns| ns > 0)?)?, end_ns), sample.value))
        });
        Ok(CpuPart {
            clock_origin_ns: scope.trace.source.clock_origin_ns,
            gpu_window: scope.window(),
            cores: scope.trace.source.cpu_count,
            intervals: intervals.collect(),
        })
    }

    fn merge(&self, parts: Vec<CpuPart>, _: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<Option<CpuUse>> {
        let mut machines: Vec<(&CpuPart, CpuUse)> = Vec::new();
        for part in parts.iter().filter(|part| !part.intervals.is_empty()) {
            // Samples that are given twice count once.
            if machines.iter().any(|(known, _)| known.intervals == part.intervals) {
                continue;
            }
            // The sources of one recording have the very same origin.
            let on_same_clock = parts.iter().filter(|other| {
                std::ptr::eq(*other, part) || other.clock_origin_ns.is_some_and(|ns| Some(ns) == part.clock_origin_ns)
            });
            let gpu_window = on_same_clock.filter_map(|other| other.gpu_window).reduce(Span::hull);
            // A machine that is left out would make the rest look like the whole.
            let Some(measured) = part.measure(gpu_window, warnings) else { return Ok(None) };
            machines.push((part, measured));
        }
        Ok(machines.into_iter().map(|(_, measured)| measured).reduce(CpuUse::beside))
    }
}

impl CpuPart {
    fn measure(&self, gpu_window: Option<Span>, warnings: &mut Vec<Warning>) -> Option<CpuUse> {
        let (mut used_ns, mut window_ns, mut interval_count) = (0.0, 0_i64, 0.0);
        for &(interval, cpu_time_ns) in &self.intervals {
            let Some(inside) = gpu_window.map_or(Some(interval), |window| window.overlap(interval)) else { continue };
            let share = ratio(inside.length_ns(), interval.length_ns())?;
            used_ns += share * cpu_time_ns;
            window_ns = window_ns.checked_add(inside.length_ns())?;
            interval_count += share;
        }
        if window_ns == 0 {
            let message = "The CPU was not sampled during the window, so its utilization is unknown.";
            warnings.push(Warning::note("cpu_not_sampled", message));
            return None;
        }
        if interval_count < FEW_INTERVALS {
            let message = format!(
                "CPU utilization is an estimate: {} is too short for the sampling. Capture a second or more.",
                duration(window_ns as f64)
            );
            warnings.push(Warning::note("cpu_estimated", message));
        }
        let (cores, busy_cores) = (self.cores?, used_ns / window_ns as f64);
        Some(CpuUse {
            // CPU time comes in ticks, so a short window can seem to hold more than fits.
            utilization: (busy_cores / f64::from(cores)).min(1.0),
            cores: cores.into(),
            busy_cores: busy_cores.min(cores.into()),
            window_ns,
            is_gpu_window: gpu_window.is_some(),
        })
    }
}

impl CpuUse {
    fn beside(self, other: CpuUse) -> CpuUse {
        let (cores, busy_cores) = (self.cores + other.cores, self.busy_cores + other.busy_cores);
        CpuUse {
            utilization: busy_cores / cores as f64,
            cores,
            busy_cores,
            window_ns: self.window_ns.max(other.window_ns),
            is_gpu_window: self.is_gpu_window && other.is_gpu_window,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Intervals of 100 ns from time 0, on a machine with 8 cores.
    fn samples(origin_ns: i64, busy_cores: &[f64]) -> CpuPart {
        let intervals = (0..).zip(busy_cores).map(|(n, busy)| (Span::new(100 * n, 100 * n + 100), 100.0 * busy));
        CpuPart { clock_origin_ns: Some(origin_ns), gpu_window: None, cores: Some(8), intervals: intervals.collect() }
    }

    fn gpu_work(origin_ns: i64, start_ns: i64, end_ns: i64) -> CpuPart {
        CpuPart { gpu_window: Some(Span::new(start_ns, end_ns)), cores: None, ..samples(origin_ns, &[]) }
    }

    fn utilization(parts: Vec<CpuPart>) -> (Option<f64>, Vec<String>) {
        let mut warnings = Vec::new();
        let measured = CpuLoad.merge(parts, &[], &mut warnings).unwrap();
        (measured.map(|cpu| cpu.utilization), warnings.into_iter().map(|warning| warning.code).collect())
    }

    #[test]
    fn start_up_before_the_gpu_window_does_not_count() {
        let busy = [8.0, 8.0, 4.0, 1.0, 1.0, 1.0, 1.0, 1.0, 4.0, 0.0];
        let parts = vec![gpu_work(7, 250, 600), samples(7, &busy), gpu_work(7, 400, 850), gpu_work(9, 0, 1000)];
        assert_eq!(utilization(parts), (Some(1.5 / 8.0), vec![]));
        assert_eq!(utilization(vec![samples(7, &busy)]), (Some(2.9 / 8.0), vec![]));
    }

    #[test]
    fn machines_add_up_and_a_repeated_one_does_not() {
        let parts = vec![samples(1, &[8.0; 5]), samples(2, &[2.0; 5]), samples(2, &[2.0; 5])];
        assert_eq!(utilization(parts).0, Some(10.0 / 16.0));
    }

    #[test]
    fn a_short_window_is_an_estimate_and_an_unsampled_one_is_unknown() {
        let with_window = |start_ns, end_ns| utilization(vec![samples(7, &[2.0; 9]), gpu_work(7, start_ns, end_ns)]);
        assert_eq!(with_window(100, 150), (Some(0.25), vec!["cpu_estimated".to_owned()]));
        assert_eq!(with_window(2000, 3000), (None, vec!["cpu_not_sampled".to_owned()]));
    }
}
