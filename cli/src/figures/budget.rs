//! The time budget: of each GPU, of each step of one GPU, or else of the one window.

use anyhow::{Result, bail};
use kernscope_analysis::{Budget, DeviceBudget, IdleReport, SourceInfo, StepBudget, units};
use kernscope_plots::{Axis, Bar, Bars, Chart, Figure, Layer, Panels, Series, Ticks, Unit};

use super::{blank, keep_extremes, of_run};
use crate::output::device_label;

const TITLE: &str = "Time budget";
/// Narrower columns would lose their hatches.
const MOST_COLUMNS: usize = 40;

/// The buckets that any of `budgets` has, with their indices.
fn used_buckets(budgets: &[&Budget]) -> Vec<(usize, Series)> {
    let buckets = Budget::default().buckets().into_iter().enumerate();
    let used = buckets.filter(|(index, _)| budgets.iter().any(|budget| budget.buckets()[*index].1 > 0));
    used.map(|(index, (name, _))| (index, Series::category(name))).collect()
}

fn share(ns: i64, budget: &Budget) -> String {
    units::percent(ns as f64 / budget.window_ns.max(1) as f64)
}

fn bars(bars: Vec<Bar>) -> Chart {
    Chart::Bars(Bars { axis: Axis::new("Time", Unit::Nanoseconds), bars })
}

fn by_bucket(budget: &Budget) -> Chart {
    let bar = |(index, series): (usize, Series)| {
        let (name, ns) = budget.buckets()[index];
        Bar::new(name, vec![(series, ns as f64)], share(ns, budget))
    };
    bars(used_buckets(&[budget]).into_iter().map(bar).collect())
}

fn by_device(devices: &[DeviceBudget], sources: &[SourceInfo], notes: &mut Vec<String>) -> Chart {
    let mut shown: Vec<_> = devices.iter().collect();
    notes.extend(keep_extremes(&mut shown, |device| device.budget.compute_ns as f64, "GPUs"));
    shown.sort_by_key(|device| (sources[device.source].rank, device.source, device.device));
    let buckets = used_buckets(&shown.iter().map(|device| &device.budget).collect::<Vec<_>>());
    let bar = |device: &&DeviceBudget| {
        let budget = &device.budget;
        let parts = buckets.iter().map(|(index, series)| (series.clone(), budget.buckets()[*index].1 as f64));
        let name = device_label(sources, device.source, device.device);
        Bar::new(name, parts.collect(), format!("{} idle", share(budget.idle_ns, budget)))
    };
    bars(shown.iter().map(bar).collect())
}

fn by_step(steps: &[StepBudget], notes: &mut Vec<String>) -> Chart {
    let each = steps.len().div_ceil(MOST_COLUMNS);
    notes.extend((each > 1).then(|| format!("Each column is the mean of up to {each} steps, from the one named.")));
    let mean = |steps: &[StepBudget], index: usize| {
        Some(steps.iter().map(|step| step.budget.buckets()[index].1 as f64).sum::<f64>() / steps.len() as f64)
    };
    let buckets = used_buckets(&steps.iter().map(|step| &step.budget).collect::<Vec<_>>()).into_iter();
    let stack = buckets.map(|(index, series)| (series, steps.chunks(each).map(|steps| mean(steps, index)).collect()));
    let names = Ticks::Named(steps.chunks(each).map(|steps| steps[0].step.to_string()).collect());
    let (x, y) = (Axis::new("Step", Unit::Count).with_ticks(names), Axis::new("Time", Unit::Nanoseconds));
    Chart::Panels(Panels::single(x, y, vec![Layer::Columns(stack.collect())]))
}

/// The three largest buckets, in words.
fn largest(budget: &Budget) -> String {
    let mut buckets = budget.buckets();
    buckets.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
    let parts =
        buckets.iter().take(3).filter(|(_, ns)| *ns > 0).map(|(name, ns)| format!("{name} ({})", share(*ns, budget)));
    format!(
        "Most of all {} went to {}.",
        units::duration(budget.window_ns as f64),
        parts.collect::<Vec<_>>().join(", ")
    )
}

pub fn figure(report: &IdleReport, sources: &[SourceInfo]) -> Result<Figure> {
    let mut notes = Vec::new();
    let chart = match &report.devices[..] {
        [] if sources.iter().any(|source| source.kind == "timeline") => {
            return Ok(blank(TITLE, sources, "No GPU work was recorded."));
        }
        [] => bail!("a budget needs a timeline, and these inputs have none. `kernscope plot kernels` draws totals."),
        [only] if report.steps.len() < 2 => by_bucket(&only.budget),
        [only] => {
            notes.push(largest(&only.budget));
            by_step(&report.steps, &mut notes)
        }
        devices => by_device(devices, sources, &mut notes),
    };
    Ok(Figure { notes, ..of_run(TITLE, chart, sources, String::new()) })
}
