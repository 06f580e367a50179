//! Utilization over time, a strip for each GPU.

use anyhow::{Result, bail};
use kernscope_analysis::{SourceInfo, UtilizationOverTime, UtilizationSeries, units};
use kernscope_plots::{Axis, Chart, Figure, Layer, Panel, Panels, Series};

use super::{blank, of_run, time_axis};
use crate::output::device_label;

pub const DEFAULT_BINS: usize = 200;
const TITLE: &str = "GPU utilization over time";
/// As many strips as fit on a page of a paper.
const MOST_STRIPS: usize = 8;

pub fn question(bins: usize) -> UtilizationOverTime {
    UtilizationOverTime { bins }
}

pub fn figure(all: &[UtilizationSeries], sources: &[SourceInfo]) -> Result<Figure> {
    if all.is_empty() {
        if sources.iter().all(|source| source.kind != "timeline") {
            bail!("utilization needs a timeline, and these inputs have none. `kernscope plot kernels` draws totals.");
        }
        return Ok(blank(TITLE, sources, "No GPU work was recorded."));
    }
    let mut shown: Vec<_> = all.iter().collect();
    let mut notes = Vec::new();
    let bin_ns = all.iter().map(|series| series.edges_ns[1] - series.edges_ns[0]).max().unwrap_or(0);
    let about = if all.iter().all(|series| series.edges_ns == all[0].edges_ns) { "" } else { "up to " };
    notes.push(format!("The share of each bin of {about}{} in which a kernel ran.", units::duration(bin_ns as f64)));
    if all.len() > MOST_STRIPS {
        shown.sort_by(|one, other| one.mean.total_cmp(&other.mean));
        shown.drain(MOST_STRIPS / 2..all.len() - MOST_STRIPS / 2);
        notes.push(format!("The {0} least and the {0} most busy of {1} GPUs.", MOST_STRIPS / 2, all.len()));
    }
    shown.sort_by_key(|series| (sources[series.source].rank, series.source, series.device));

    let one_model = all.iter().all(|series| series.name == all[0].name);
    let strip = |series: &UtilizationSeries| {
        let model = series.name.as_ref().filter(|_| !one_model).map(|name| format!(" ({name})")).unwrap_or_default();
        let device = device_label(sources, series.source, series.device);
        let edges: Vec<f64> = series.edges_ns.iter().map(|&edge_ns| edge_ns as f64).collect();
        let mean = [edges[0], edges[edges.len() - 1]].map(|edge| (edge, series.mean));
        let stack =
            vec![(Series::backdrop(0, "kernel running"), series.utilization.iter().copied().map(Some).collect())];
        let layers = vec![Layer::Areas { edges, stack }, Layer::Guide("mean".into(), mean.into())];
        Panel::new(format!("{device}{model}, mean {}", units::percent(series.mean)), layers)
    };
    let panels = shown.into_iter().map(strip).collect();
    let chart = Panels {
        x: time_axis("Time since the first GPU activity"),
        y: Axis::percent("Utilization"),
        panels,
        strips: true,
    };
    let model = all[0].name.clone().filter(|_| one_model).unwrap_or_default();
    Ok(Figure { notes, ..of_run(TITLE, Chart::Panels(chart), sources, model) })
}
