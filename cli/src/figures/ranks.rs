//! The ranks of a run side by side: compute, exposed communication and the rest.

use anyhow::{Result, bail};
use kernscope_analysis::{RankReport, RankRow, SourceInfo, units};
use kernscope_plots::{Axis, Bar, Bars, Chart, Figure, Series, Unit};

use super::{keep_extremes, of_run};

fn label(rank: &RankRow, all: &[RankRow], sources: &[SourceInfo]) -> String {
    let shares_source = all.iter().filter(|other| other.source == rank.source).count() > 1;
    match (rank.device, sources.len()) {
        (Some(device), 1) if rank.rank.is_none() || shares_source => format!("GPU {device}"),
        (Some(device), _) if shares_source => format!("{} GPU {device}", sources[rank.source].label()),
        _ => sources[rank.source].label(),
    }
}

fn parts(rank: &RankRow) -> Option<Vec<(Series, f64)>> {
    let (compute_ns, exposed_ns) = (rank.compute_ns?, rank.exposed_communication_ns?);
    let rest_ns = rank.window_ns? - compute_ns - exposed_ns;
    let parts = [("compute", compute_ns), ("exposed communication", exposed_ns), ("no kernel", rest_ns)];
    Some(parts.map(|(name, ns)| (Series::category(name), ns as f64)).into())
}

pub fn figure(report: &RankReport, sources: &[SourceInfo]) -> Result<Figure> {
    let all = &report.ranks[..];
    if all.is_empty() {
        bail!("ranks need timelines with kernels or steps, and these inputs have none.");
    }
    let has_gpu = all.iter().any(|rank| rank.compute_ns.is_some());
    let mut shown: Vec<&RankRow> = all.iter().filter(|rank| rank.compute_ns.is_some() == has_gpu).collect();
    let load = |rank: &&RankRow| match rank.straggler {
        true => f64::INFINITY,
        false => rank.compute_ns.map(|ns| ns as f64).or(rank.step_ns).unwrap_or(0.0),
    };
    let mut notes = Vec::from_iter(keep_extremes(&mut shown, load, "ranks"));
    shown.sort_by_key(|rank| (rank.rank, rank.source, rank.device));
    let bar = |rank: &&RankRow| {
        let step = || Vec::from_iter(rank.step_ns.map(|ns| (Series::nth(0, ""), ns)));
        let remark = match (rank.straggler, rank.waited_ns) {
            (true, _) => "straggler".to_owned(),
            (false, Some(ns)) => format!("waited {}", units::duration(ns as f64)),
            (false, None) => String::new(),
        };
        Bar::new(label(rank, all, sources), parts(rank).unwrap_or_else(step), remark)
    };
    if shown.iter().any(|rank| rank.waited_ns.is_some()) {
        notes.push("A rank waits in a collective until the last one arrives.".into());
    }
    let axis = Axis::new(if has_gpu { "Time" } else { "Mean step time" }, Unit::Nanoseconds);
    let chart = Chart::Bars(Bars { axis, bars: shown.iter().map(bar).collect() });
    Ok(Figure { notes, ..of_run("Time by rank", chart, sources, String::new()) })
}
