//! Memory over time, stacked by what it holds, with its peak marked.

use anyhow::{Result, bail};
use kernscope_analysis::{ByCategory, DeviceMemory, Memory, MemoryPoint, MemoryReport, SourceInfo, units};
use kernscope_plots::{Axis, Bar, Bars, Chart, Figure, Layer, Panels, Point, Series, Unit};

use super::{of_run, time_axis};

/// The series of memory whose use cannot be told.
pub const UNCATEGORISED: &str = "uncategorised";
/// About one for each dot of a printed column.
const SLICES: usize = 400;
/// Reserved memory of more than this many times the peak would flatten what is in use.
const MOST_RESERVED_PEAKS: i64 = 2;

/// A point holds until the next, so its bin must be shorter than a slice, or it would spill into another.
pub fn question() -> Memory {
    let mut memory = Memory::default();
    memory.bins = 5 * SLICES;
    memory
}

/// The edges of equal slices of time, and the fullest moment of each. Equal neighbours are joined.
fn fullest_moments(series: &[MemoryPoint]) -> (Vec<f64>, Vec<&MemoryPoint>) {
    let (start_ns, end_ns) = (series[0].time_ns as f64, series[series.len() - 1].time_ns as f64);
    let edge = |slice: usize| (start_ns + (end_ns - start_ns) * slice as f64 / SLICES as f64).round();
    let (mut edges, mut moments) = (Vec::new(), Vec::<&MemoryPoint>::new());
    for slice in 0..SLICES {
        let after = |slice: usize| series.partition_point(|point| point.time_ns as f64 <= edge(slice));
        let inside = &series[after(slice).saturating_sub(1)..after(slice + 1)];
        let Some(fullest) = inside.iter().max_by_key(|point| point.allocated_bytes) else { continue };
        if !moments.last().is_some_and(|last| std::ptr::eq(*last, fullest)) {
            edges.push(edge(slice));
            moments.push(fullest);
        }
    }
    edges.push(end_ns);
    (edges, moments)
}

fn over_time(memory: &DeviceMemory, peak_ns: i64, notes: &mut Vec<String>) -> Chart {
    let (edges, moments) = fullest_moments(&memory.series);
    let values = |value: &dyn Fn(&MemoryPoint) -> Option<i64>| -> Vec<_> {
        moments.iter().map(|moment| value(moment).map(|bytes| bytes as f64)).collect()
    };
    // Frees of blocks from before a capture can leave a category below zero, which no stack can show.
    let can_stack = moments
        .iter()
        .flat_map(|moment| moment.by_category.parts())
        .all(|(_, bytes)| bytes.is_none_or(|bytes| bytes >= 0));
    let mut stack = vec![(Series::backdrop(0, "in use"), values(&|moment| Some(moment.allocated_bytes)))];
    if memory.categories.is_some() && can_stack {
        let parts = ByCategory::default().parts().into_iter().enumerate();
        stack = parts
            .map(|(index, (name, _))| (Series::category(name), values(&|moment| moment.by_category.parts()[index].1)))
            .filter(|(_, sizes)| sizes.iter().any(|size| *size > Some(0.0)))
            .collect();
        // What stays goes under what comes and goes, so that it lies flat.
        stack.sort_by_key(|(series, _)| !["weights", "optimizer state", "other"].contains(&series.name.as_str()));
    }
    let mut layers = vec![Layer::Areas { edges: edges.clone(), stack }];
    match memory.peak_reserved_bytes {
        Some(bytes) if bytes / MOST_RESERVED_PEAKS > memory.peak_bytes => {
            notes.push(format!("The allocator reserved up to {}.", units::bytes(bytes as f64)))
        }
        Some(_) => layers
            .push(Layer::Outline { edges, series: (Series::ink("reserved"), values(&|moment| moment.reserved_bytes)) }),
        None => {}
    }
    let peak = Series::ink(format!("peak, {}", units::bytes(memory.peak_bytes as f64)));
    layers.push(Layer::Scatter(peak, vec![Point::new(peak_ns as f64, memory.peak_bytes as f64)]));
    Chart::Panels(Panels::single(
        time_axis(if memory.origin_ns.is_some() {
            "Time since the first GPU activity"
        } else {
            "Time since the first allocation"
        }),
        Axis::new("Memory", Unit::Bytes),
        layers,
    ))
}

fn at_peak(memory: &DeviceMemory) -> Chart {
    let parts = memory.at_peak.map_or(vec![(UNCATEGORISED, memory.peak_bytes)], |parts| parts.parts_beside(&[]));
    let bar = |(name, bytes): (&str, i64)| {
        Bar::new(name, vec![(Series::category(name), bytes as f64)], units::bytes(bytes as f64))
    };
    let bars = parts.into_iter().filter(|&(_, bytes)| bytes != 0).map(bar).collect();
    Chart::Bars(Bars { axis: Axis::new("Memory", Unit::Bytes), bars })
}

/// What a report without devices lacks, and what to do about it.
pub fn lack(report: &MemoryReport) -> &'static str {
    if report.passes_over_host {
        "allocation records only for the host's memory. Give --device cpu to see them."
    } else {
        "no allocation records for the selected memory. Run a PyTorch program under `kernscope record`, or capture it with \
         torch.profiler and profile_memory=True, or with torch.cuda.memory._dump_snapshot."
    }
}

/// The report's times must be on the run's clock.
pub fn figure(report: &MemoryReport, sources: &[SourceInfo]) -> Result<Figure> {
    let Some(memory) = report.devices.first() else {
        bail!("these inputs have {}", lack(report));
    };
    let mut notes = Vec::new();
    let (title, chart) = match memory.peak_time_ns.filter(|_| memory.series.len() > 1) {
        Some(peak_ns) => ("Memory over time".to_owned(), over_time(memory, peak_ns, &mut notes)),
        None => (format!("Memory at its peak, {}", units::bytes(memory.peak_bytes as f64)), at_peak(memory)),
    };
    notes.extend((memory.categories == Some("inferred")).then(|| "Categories are inferred.".to_owned()));
    notes.extend(memory.relative.then(|| "Sizes are relative to the start of the capture.".to_owned()));
    if memory.untraced_bytes > 0 && memory.categories.is_some() {
        notes.push(format!("Other includes {} from before the capture.", units::bytes(memory.untraced_bytes as f64)));
    }
    let mut place = memory.device.map_or("host".to_owned(), |device| format!("GPU {device}"));
    if report.devices.len() > 1 {
        let source = if sources.len() > 1 { sources[memory.source].label() + " " } else { String::new() };
        place = format!("{source}{place}, the fullest of {}", report.devices.len());
    }
    let notes = Vec::from_iter((!notes.is_empty()).then(|| notes.join(" ")));
    Ok(Figure { notes, ..of_run(title, chart, sources, place) })
}
