//! What changed from run A to run B: the step, its budget and its kernels, with their intervals.

use anyhow::{Result, bail};
use kernscope_analysis::{Analysed, Change, ComparedRun, Comparison, units};
use kernscope_plots::{Axis, Bar, Bars, Chart, Figure, Page, Series, Unit};

use super::{run_name, shorten_labels, subtitle};
use crate::output::signed;

/// A bucket whose change is a smaller share of the largest would have no bar to see.
const MIN_VISIBLE_SHARE: f64 = 0.002;

fn bar(name: &str, series: Series, change: Change, status: &str) -> Bar {
    let remark = format!("{status} {}", signed(change.change_ns, units::duration).replace('-', "−"));
    Bar { interval: change.interval_ns(), ..Bar::new(name, vec![(series, change.change_ns)], remark.trim()) }
}

pub fn figure(runs: &Analysed<Comparison>, top: usize, page: Page) -> Result<Figure> {
    let comparison = &runs.result;
    let whole = if comparison.per_step { "whole step" } else { "whole window" };
    let mut bars = Vec::from_iter(comparison.time.map(|time| bar(whole, Series::nth(2, whole), time, "")));
    let least_ns = comparison.budget.first().map_or(0.0, |row| row.time.change_ns.abs() * MIN_VISIBLE_SHARE);
    let buckets = comparison.budget.iter().filter(|row| row.time.change_ns.abs() >= least_ns);
    bars.extend(buckets.map(|row| bar(row.name, Series::backdrop(0, "time budget"), row.time, "")));
    let (shown, rest) = comparison.kernels.split_at(top.min(comparison.kernels.len()));
    let kernels = shown.iter().map(|row| {
        let status = if row.status == "matched" { "" } else { row.status };
        bar(&row.name, Series::backdrop(1, "kernels"), row.time, status)
    });
    let mut kernels: Vec<_> = kernels.collect();
    shorten_labels(&mut kernels, page);
    bars.extend(kernels);
    if bars.is_empty() {
        bail!("A and B have no times in common to draw. `kernscope compare` lists what they do have.");
    }

    let mut notes = Vec::new();
    if bars.iter().any(|bar| bar.interval.is_some()) {
        let (a, b) = (comparison.a.steps, comparison.b.steps);
        notes.push(format!("Error bars are 95% confidence intervals, from {a} and {b} steps."));
    }
    if !rest.is_empty() {
        let change = signed(rest.iter().map(|row| row.time.change_ns).sum(), units::duration).replace('-', "−");
        notes.push(format!("Not shown: {}, with {change}.", units::counted(rest.len(), "kernel")));
    }
    if runs.warnings.iter().any(|warning| warning.code == "not_comparable") {
        notes.push("The runs may not be comparable.".to_owned());
    }
    let name =
        |run: &ComparedRun| run_name(&run.sources.iter().map(|&index| runs.sources[index].clone()).collect::<Vec<_>>());
    let names = [format!("A: {}", name(&comparison.a)), format!("B: {}", name(&comparison.b))];
    let axis = Axis::new(if comparison.per_step { "Change per step" } else { "Change" }, Unit::Nanoseconds);
    Ok(Figure {
        subtitle: subtitle(runs.sources.iter().any(|source| source.synthetic), names),
        notes: vec![notes.join(" ")],
        ..Figure::new("Change in time from A to B", Chart::Bars(Bars { axis, bars }))
    })
}
