//! Model FLOP/s utilization: a step's estimated operations over its time and the GPUs' peak.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use kernscope_ingest::GpuKind;
use serde::{Deserialize, Serialize};

use super::calls::{Calls, Grouping};
use super::operators::Precision;
use super::peaks;
use crate::base::error::Result;
use crate::base::label::{self, Label, words};
use crate::base::names::KernelClass;
use crate::base::units::ratio;
use crate::base::warning::{Code, Warning};
use crate::run::analysis::timed;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// With more of the kernel time than this in arithmetic that has no estimate, the figure is only a lower bound.
const MAX_UNESTIMATED_SHARE: f64 = 0.01;

words! {
    /// Where the operations of a step come from.
    FlopsSource {
        /// The shapes of its operators.
        Shapes = "shapes",
        /// `--flops-per-step`.
        Flag = "flag",
    }
}

/// What the user knows, in place of what the trace and the built-in table say.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FlopsOptions {
    /// The model's operations in one step of one rank.
    pub flops_per_step: Option<f64>,
    /// The peak of one GPU.
    pub peak_tflops: Option<f64>,
}

/// An estimate of how much of the GPUs' peak arithmetic the chosen steps use.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mfu {
    /// The model's operations over those that the peak allows; `None` without a peak.
    pub estimated: Option<f64>,
    /// The same with the forward passes that checkpointing runs again.
    pub estimated_with_recomputation: Option<f64>,
    /// Whether some products, convolutions or attention are not counted, so that the true figure is higher.
    pub is_lower_bound: bool,
    /// The model's operations in a step of one rank.
    pub estimated_flops_per_step: f64,
    /// Where they come from.
    pub source: FlopsSource,
    /// The share of the steps' kernel time whose operations are counted; `None` with `--flops-per-step`.
    pub covered_share: Option<f64>,
    /// The arithmetic whose peak it is; `None` with `--peak-tflops`.
    #[serde(deserialize_with = "label::optional")]
    pub precision: Option<Label>,
    /// That peak, as a mean of the GPUs.
    pub peak_tflops: Option<f64>,
}

/// The arithmetic of one step, or of several.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Work {
    flops: f64,
    recomputed_flops: f64,
    covered_ns: i64,
    /// Of products, convolutions and attention without an estimate.
    unestimated_ns: i64,
    kernel_ns: i64,
}

impl Work {
    fn plus(self, other: Self) -> Self {
        Self {
            flops: self.flops + other.flops,
            recomputed_flops: self.recomputed_flops + other.recomputed_flops,
            covered_ns: self.covered_ns.saturating_add(other.covered_ns),
            unestimated_ns: self.unestimated_ns.saturating_add(other.unestimated_ns),
            kernel_ns: self.kernel_ns.saturating_add(other.kernel_ns),
        }
    }
}

/// What is kept of one source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepFlops {
    /// Empty where there is no estimate. Not saved, as only the sum is merged.
    #[serde(skip)]
    of_steps: Vec<Work>,
    rated: Work,
    rated_count: usize,
    rated_ns: i64,
    #[serde(deserialize_with = "label::optional")]
    precision: Option<Label>,
    /// Of each GPU that ran a kernel of those steps.
    peaks_tflops: BTreeMap<i32, Option<f64>>,
    lacks_work: bool,
}

/// The work of each step, and the precision that does most of the rated ones' operations.
fn from_shapes(scope: &Scope<'_>) -> Result<(Vec<Work>, Option<Precision>)> {
    let (list, rated, classes) = (scope.steps(), scope.rated_steps(), scope.work_classes());
    let mut steps = vec![Work::default(); list.steps.len()];
    for (row, work) in kernels(scope) {
        let (own, duration_ns) = (&mut steps[work.step], work.duration_ns);
        own.kernel_ns += duration_ns;
        if matches!(classes[row], KernelClass::Gemm | KernelClass::Convolution | KernelClass::Attention) {
            own.unestimated_ns += duration_ns;
        }
    }
    let (mut estimates, mut by_precision) = (HashMap::default(), BTreeMap::<Precision, f64>::new());
    for calls in Calls::of(scope, Grouping::ByStep)?.groups {
        let estimate = estimates.entry(calls.identity()).or_insert_with(|| {
            let work = calls.work(scope)?;
            Some((work.flops?, work.precision))
        });
        let Some((step, (each, precision))) = calls.step.zip(*estimate) else { continue };
        let (own, flops) = (&mut steps[step], each * calls.count as f64);
        *(if calls.is_recomputed { &mut own.recomputed_flops } else { &mut own.flops }) += flops;
        own.covered_ns += calls.total_ns;
        own.unestimated_ns -= calls.arithmetic_ns;
        if let Some(precision) = precision.filter(|_| rated.contains(&step)) {
            *by_precision.entry(precision).or_default() += flops;
        }
    }
    let most = by_precision.into_iter().max_by(|one, other| one.1.total_cmp(&other.1));
    Ok((steps, most.map(|(precision, _)| precision)))
}

struct Kernel {
    step: usize,
    device: i32,
    duration_ns: i64,
}

/// The kernels that steps own on the selected GPUs.
fn kernels<'s>(scope: &'s Scope<'_>) -> impl Iterator<Item = (usize, Kernel)> + 's {
    let of_work = &scope.steps().of_work;
    scope.trace.gpu.pick(move |row, work| {
        let step =
            of_work.get(row).filter(|_| work.kind == GpuKind::Kernel && scope.selection.has_device(work.device))?;
        Some((row, Kernel { step, device: work.device, duration_ns: work.end_ns - work.start_ns }))
    })
}

impl StepFlops {
    pub(crate) fn of(scope: &Scope<'_>, options: FlopsOptions) -> Result<Self> {
        let has_shapes = !scope.trace.gpu.is_empty() && scope.trace.ranges.any(|row| row.input_shapes.is_some());
        if !(has_shapes || options.flops_per_step.is_some()) || scope.rated_steps().is_empty() {
            return Ok(Self::default());
        }
        let (mut of_steps, precision) = if has_shapes { from_shapes(scope)? } else { Default::default() };
        if let Some(flops) = options.flops_per_step {
            of_steps = vec![Work { flops, ..Work::default() }; scope.steps().steps.len()];
        }
        // Published figures are held against the 16-bit peak.
        let precision = precision.or(options.flops_per_step.map(|_| Precision::Fp16));
        let (rated, peak_tflops) = (scope.rated_steps(), |device: i32| {
            let gpu = scope.device(device)?;
            peaks::of(scope.trace.text(gpu.name?), gpu.sm_count)?.tflops(precision?)
        });
        let devices =
            BTreeSet::from_iter(kernels(scope).filter(|(_, own)| rated.contains(&own.step)).map(|(_, own)| own.device));
        let host = || scope.steps().steps[rated.clone()].iter().map(|step| step.host.unwrap_or(step.time));
        Ok(Self {
            rated: of_steps[rated.clone()].iter().copied().fold(Work::default(), Work::plus),
            rated_count: rated.len(),
            rated_ns: scope.steps().steps[rated.clone()].iter().map(|step| step.time.length_ns()).sum(),
            precision: precision.filter(|_| options.peak_tflops.is_none()).map(Precision::label),
            peaks_tflops: devices
                .into_iter()
                .map(|gpu| (gpu, options.peak_tflops.or_else(|| peak_tflops(gpu))))
                .collect(),
            lacks_work: host().any(|span| scope.missing_work().any_within(span.start_ns, span.end_ns)),
            of_steps,
        })
    }

    /// The model's operations in the step at `index`, and their share of the peak in that time.
    pub(crate) fn of_step(&self, index: usize, duration_ns: i64) -> (Option<f64>, Option<f64>) {
        let flops = self.of_steps.get(index).map(|work| work.flops).filter(|&flops| flops > 0.0);
        let peak_tflops: Option<f64> = self.peaks_tflops.values().copied().sum();
        (flops, flops.zip(peak_tflops).and_then(|(flops, peak)| share_of(flops, possible_flops(peak, duration_ns))))
    }
}

fn possible_flops(peak_tflops: f64, duration_ns: i64) -> f64 {
    peak_tflops * 1e3 * duration_ns as f64
}

/// `None` above the peak, which shows that the count or the peak is wrong.
fn share_of(flops: f64, possible_flops: f64) -> Option<f64> {
    Some(flops / possible_flops).filter(|share| (0.0..=1.0).contains(share))
}

impl Mfu {
    /// `None` unless every source whose steps run kernels has an estimate.
    pub(crate) fn merge(
        parts: Vec<StepFlops>,
        options: FlopsOptions,
        sources: &[SourceInfo],
        warnings: &mut Vec<Warning>,
    ) -> Option<Self> {
        let counted = Vec::from_iter(timed(parts, sources).filter(|(_, part)| !part.peaks_tflops.is_empty()));
        let work = counted.iter().map(|(_, part)| part.rated).reduce(Work::plus).filter(|work| work.flops > 0.0);
        let Some(work) = work.filter(|_| counted.iter().all(|(_, part)| part.rated.flops > 0.0)) else {
            let message = "--flops-per-step was not used: the inputs have no steps that run kernels.";
            warnings.extend(options.flops_per_step.map(|_| Warning::note(Code::NoUtilization, message)));
            return None;
        };
        // Workers that share a GPU share its peak.
        let mut gpus = BTreeMap::new();
        for (source, part) in &counted {
            let (info, step_ns) = (&sources[*source], part.rated_ns);
            for (device, &peak_tflops) in &part.peaks_tflops {
                let when = info.place.map(|place| (place.run, place.capture));
                let own: &mut (i64, Option<f64>) =
                    gpus.entry((when, info.facts.uuids.get(device).ok_or((*source, *device)))).or_default();
                *own = (own.0.max(step_ns), peak_tflops);
            }
        }
        let possible: Option<f64> = gpus.values().map(|&(ns, peak)| Some(possible_flops(peak?, ns))).sum();
        let is_mostly_counted = work.unestimated_ns <= work.covered_ns;
        let [estimated, with_recomputation] = [work.flops, work.flops + work.recomputed_flops]
            .map(|flops| share_of(flops, possible.filter(|_| is_mostly_counted)?));
        if with_recomputation.is_none() {
            let message = match possible {
                _ if !is_mostly_counted => {
                    "MFU is unknown, as shapes tell the work of under half of the arithmetic. Give --flops-per-step."
                }
                None => {
                    "MFU is unknown, as the peak of this GPU or precision is not in the built-in table. Give it with --peak-tflops."
                }
                Some(_) => {
                    "MFU is unknown, as it would be above 100%. Check --flops-per-step, which is one rank's, and --peak-tflops."
                }
            };
            warnings.push(Warning::note(Code::NoUtilization, message));
        }
        let is_from_shapes = options.flops_per_step.is_none();
        let precision = counted[0].1.precision;
        Some(Self {
            estimated: with_recomputation.and(estimated),
            estimated_with_recomputation: with_recomputation.filter(|_| is_from_shapes),
            is_lower_bound: is_from_shapes
                && (ratio(work.unestimated_ns, work.kernel_ns) > Some(MAX_UNESTIMATED_SHARE)
                    || counted.iter().any(|(_, part)| part.lacks_work)),
            estimated_flops_per_step: work.flops
                / counted.iter().map(|(_, part)| part.rated_count).sum::<usize>() as f64,
            source: if is_from_shapes { FlopsSource::Shapes } else { FlopsSource::Flag },
            covered_share: ratio(work.covered_ns, work.kernel_ns),
            precision: precision.filter(|_| counted.iter().all(|(_, part)| part.precision == precision)),
            peak_tflops: gpus.values().map(|&(_, peak)| peak).sum::<Option<f64>>().map(|sum| sum / gpus.len() as f64),
        })
    }
}
