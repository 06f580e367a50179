//! The zoomable timeline: its controls, and as many events as the page has room for.

use std::collections::HashMap;

use kernscope_analysis::{LaneSet, SourceInfo, printable, units};
use kernscope_plots::{Block, Timeline};
use serde_json::json;

use crate::figures::timeline;
use crate::output::escape_html;

/// A block takes about 20 bytes.
const MOST_BLOCKS: usize = 100_000;
const MOST_NAMES: usize = 4000;
const NAME_CHARS: usize = 160;

/// Every lane at the finest resolution that fits, and that resolution if any work had to be merged.
fn condense(chart: &Timeline) -> (Vec<Vec<Block>>, Option<f64>) {
    let length_ns = chart.range.1 - chart.range.0;
    let at =
        |slices: usize| -> Vec<_> { chart.lanes.iter().map(|lane| chart.blocks(lane, chart.range, slices)).collect() };
    if chart.lanes.iter().map(|lane| lane.spans.len()).sum::<usize>() <= MOST_BLOCKS {
        return (at(length_ns as usize), None);
    }
    // A lane has at most two blocks for each slice, so the first resolution fits.
    let mut slices = (MOST_BLOCKS / 2 / chart.lanes.len()).max(1);
    let mut lanes = at(slices);
    while (slices as f64) < length_ns {
        let finer = at(slices * 2);
        if finer.iter().map(Vec::len).sum::<usize>() > MOST_BLOCKS {
            break;
        }
        (lanes, slices) = (finer, slices * 2);
    }
    (lanes, Some(length_ns / slices as f64))
}

/// The JSON that `timeline.js` reads.
fn data(chart: &Timeline, lanes: &[Vec<Block>]) -> String {
    let mut time_by_name: HashMap<usize, f64> = HashMap::new();
    for block in lanes.iter().flatten() {
        block.name.into_iter().for_each(|name| *time_by_name.entry(name).or_default() += block.busy);
    }
    let mut kept: Vec<usize> = time_by_name.keys().copied().collect();
    kept.sort_by(|one, other| time_by_name[other].total_cmp(&time_by_name[one]).then(one.cmp(other)));
    kept.truncate(MOST_NAMES);
    let mut names: Vec<String> =
        kept.iter().map(|&name| chart.names[name].chars().take(NAME_CHARS).collect()).collect();
    names.push("(a rare name, left out to keep the page small)".into());
    let index_of: HashMap<usize, usize> = kept.iter().copied().zip(0..).collect();

    let numbers = |blocks: &[Block]| {
        let (mut numbers, mut previous_ns) = (Vec::new(), chart.range.0 as i64);
        for block in blocks {
            let (start_ns, end_ns) = (block.start.round() as i64, block.end.round() as i64);
            let name = block.name.map_or(-1, |name| index_of.get(&name).copied().unwrap_or(kept.len()) as i64);
            let percent = (100.0 * block.busy / (block.end - block.start)).round() as i64;
            numbers.extend([start_ns - previous_ns, end_ns - start_ns, block.series as i64, name, percent]);
            previous_ns = end_ns;
        }
        numbers
    };
    let series = chart.series.iter().map(|series| {
        let [colour, ink] = series.css_colours();
        json!({"name": series.name, "colour": colour, "ink": ink})
    });
    let lanes = chart
        .lanes
        .iter()
        .zip(lanes)
        .map(|(lane, blocks)| json!({"label": printable(&lane.label), "numbers": numbers(blocks)}));
    let (series, lanes) = (series.collect::<Vec<_>>(), lanes.collect::<Vec<_>>());
    // Without a `<`, no name can close the script element that holds this.
    json!({"length": chart.range.1 - chart.range.0, "series": series, "names": names, "lanes": lanes})
        .to_string()
        .replace('<', "\\u003c")
}

pub(super) fn html(set: &LaneSet, sources: &[SourceInfo]) -> String {
    let chart = timeline::chart(set);
    let (lanes, resolution_ns) = condense(&chart);
    let mut notes = vec!["Scroll or double-click to zoom, drag to pan, and point at work to name it.".to_owned()];
    notes.extend(resolution_ns.map(|ns| {
        format!(
            "Work shorter than {} is merged; a report on a part (--steps, --from, --to) has more detail.",
            units::duration(ns)
        )
    }));
    notes.extend(timeline::notes(set, sources));
    let key = |series: &kernscope_plots::Series| {
        format!("<span><i style=\"background:{}\"></i>{}</span>", series.css_colours()[0], escape_html(&series.name))
    };
    format!(
        "<p><button id=\"zoom-in\">Zoom in</button> <button id=\"zoom-out\">Zoom out</button> \
         <button id=\"zoom-all\">Show all</button> <output id=\"view\" class=\"note\"></output></p>\n\
         <p id=\"legend\">{}</p>\n<canvas id=\"lanes\" tabindex=\"0\" aria-label=\"Timeline\"></canvas>\n\
         <p id=\"pointed\"></p>\n<p class=\"note\">{}</p>\n\
         <script id=\"timeline-data\" type=\"application/json\">{}</script>\n",
        chart.series.iter().map(key).collect::<String>(),
        escape_html(&notes.join(" ")),
        data(&chart, &lanes)
    )
}

#[cfg(test)]
mod tests {
    use kernscope_plots::{Axis, Lane, Series, Span};

    use super::*;

    #[test]
    fn a_long_run_with_unique_names_fits_and_keeps_its_busy_time() {
        let count = 3 * MOST_BLOCKS;
        let span =
            |index: usize| Span { start: index as f64 * 1e4, end: index as f64 * 1e4 + 6e3, series: 0, name: index };
        let chart = Timeline {
            axis: Axis::default(),
            range: (0.0, count as f64 * 1e4),
            series: vec![Series::category("GEMM")],
            names: (0..count).map(|index| format!("{index:0200}")).collect(),
            lanes: vec![Lane { label: String::new(), spans: (0..count).map(span).collect() }],
        };
        let (lanes, resolution_ns) = condense(&chart);
        assert!(resolution_ns.is_some() && data(&chart, &lanes).len() < 3_000_000);
        assert!((lanes[0].iter().map(|block| block.busy).sum::<f64>() / (count as f64 * 6e3) - 1.0).abs() < 1e-9);
    }
}
