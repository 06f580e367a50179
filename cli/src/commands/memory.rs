//! `kernscope memory`.

use anyhow::Result;
use clap::Args;
use kernscope_analysis::{self as analysis, Analysed, DeviceMemory, MemoryPoint, MemoryReport, SourceInfo, units};

use super::arguments::RunArgs;
use crate::output::{Cell, Medium, OutputArgs, Page, Table, sparkline};

/// The table of devices is cut here.
const MAX_DEVICE_ROWS: usize = 16;
const SPARKLINE_STRETCHES: usize = 40;
const SEE_ALL: &str = "To see what is unknown, capture with kernscope.torch.profile.";

/// Show the memory peak and what holds it
#[derive(Args)]
#[command(after_help = "\
Examples:
  kernscope memory trace.json
  kernscope memory snapshot.pickle --top 20
  kernscope memory trace.json --device cpu")]
pub struct Memory {
    /// How many contributors to list
    #[arg(long, value_name = "N", default_value_t = analysis::Memory::default().top)]
    top: usize,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    output: OutputArgs,
}

impl Memory {
    pub fn run(self) -> Result<()> {
        let mut memory = analysis::Memory::default();
        memory.top = self.top;
        self.run.answer(&self.output, &memory, |analysed| page(analysed, Medium::Text))
    }
}

/// A peak's size, with the warning that a relative one needs.
pub(super) fn describe_peak(peak_bytes: i64, relative: bool) -> String {
    Cell::bytes(peak_bytes).words()
        + if relative { " above the level at the start of the capture (relative)" } else { "" }
}

fn place(sources: &[SourceInfo], source: usize, device: Option<i32>) -> String {
    let device = device.map_or("host".to_owned(), |device| format!("GPU {device}"));
    if sources.len() > 1 { format!("{} {device}", sources[source].label()) } else { device }
}

pub(super) fn page(analysed: &Analysed<MemoryReport>, medium: Medium) -> Page {
    let (report, sources) = (&analysed.result, &analysed.sources[..]);
    let mut page = Page::about(sources);
    if let Some(fullest) = report.devices.first() {
        page.fact(
            "Peak",
            format!(
                "{} on {}",
                describe_peak(fullest.peak_bytes, fullest.relative),
                place(sources, fullest.source, fullest.device)
            ),
        );
        details(&mut page, fullest, sources[fullest.source].format);
    }
    if report.devices.len() > 1 {
        let most = medium.most_rows(MAX_DEVICE_ROWS);
        if report.devices.len() > most {
            page.heading(format!("The {most} fullest of {} (--format json has all)", report.devices.len()));
        }
        let rows = report.devices.iter().take(most).map(|row| {
            [
                Cell::text(place(sources, row.source, row.device)),
                Cell::bytes(row.peak_bytes),
                Cell::bytes(row.peak_reserved_bytes),
            ]
        });
        page.table(Table::new(["Device", "Peak", "Reserved"], rows).without_unknown_columns());
    }
    let sampled = report
        .sampled
        .iter()
        .map(|row| [Cell::text(place(sources, row.source, row.device)), Cell::bytes(row.peak_bytes)]);
    page.table(Table::new(["Sampled", "Most in use"], sampled));
    if report.devices.is_empty() {
        page.paragraph(format!("The input has {}", crate::figures::memory::lack(report)));
    }
    page
}

fn details(page: &mut Page, memory: &DeviceMemory, format: &str) {
    let capacity = memory.capacity_bytes.map(|bytes| format!(", of the GPU's {}", units::bytes(bytes as f64)));
    page.facts(
        memory
            .peak_reserved_bytes
            .map(|bytes| ("Reserved", Cell::bytes(bytes).words() + " at most" + &capacity.unwrap_or_default())),
    );
    page.facts((memory.series.len() > 1).then(|| ("Over time", sparkline(&evenly_timed(&memory.series)))));
    match (memory.categories, memory.at_peak.zip(memory.category_peaks)) {
        (Some(kind), Some((at_peak, most))) => {
            page.heading(format!("By category ({kind})"));
            let rows = at_peak.parts().into_iter().zip(most.parts()).map(|((name, bytes), (_, most_bytes))| {
                let share =
                    bytes.filter(|_| memory.peak_bytes > 0).map(|bytes| bytes as f64 / memory.peak_bytes as f64);
                let is_estimated =
                    memory.estimated_categories.iter().any(|category| category.replace('_', " ") == name);
                let name = if is_estimated { format!("{name} (estimated)") } else { name.to_owned() };
                [Cell::text(name), Cell::bytes(bytes), Cell::percent(share), Cell::bytes(most_bytes)]
            });
            page.table(Table::new(["Category", "At the peak", "Share", "Own peak"], rows).dispensable(&["Own peak"]));
        }
        _ => page.paragraph("Categories are unknown: the input has no tags, stacks or operators to tell them by."),
    }
    if let Some(text) = caveat(memory, format) {
        page.paragraph(text);
    }
    let rows = memory.contributors.iter().map(|row| {
        [
            Cell::bytes(row.bytes),
            Cell::count(row.count),
            Cell::text(row.category.replace('_', " ")),
            Cell::Name(row.name.clone()),
        ]
    });
    let table = Table::new(["At the peak", "Blocks", "Category", "Allocated by"], rows);
    page.table(table.without("Category", memory.categories.is_none()).dispensable(&["Blocks"]));
}

/// The most in use in each of equal stretches of time.
fn evenly_timed(series: &[MemoryPoint]) -> Vec<f64> {
    let (start_ns, end_ns) = (series[0].time_ns as f64, series[series.len() - 1].time_ns as f64);
    let begun_by = |stretch: usize| {
        let edge_ns = start_ns + (end_ns - start_ns) * stretch as f64 / SPARKLINE_STRETCHES as f64;
        series.partition_point(|point| point.time_ns as f64 <= edge_ns)
    };
    let most = |stretch| {
        let first = if stretch == 0 { 0 } else { begun_by(stretch).saturating_sub(1) };
        series[first..begun_by(stretch + 1)].iter().map(|point| point.allocated_bytes as f64).fold(0.0, f64::max)
    };
    (0..SPARKLINE_STRETCHES).map(most).collect()
}

/// What the categories leave out, and how to see it.
fn caveat(memory: &DeviceMemory, format: &str) -> Option<String> {
    let most = memory.category_peaks?;
    let mut sentences = Vec::new();
    if !memory.estimated_categories.is_empty() {
        let note = if memory.relative { ", and is no part of this relative peak" } else { "" };
        sentences.push(format!(
            "What is estimated is older than the capture{note}; its size is told from gradients and shapes."
        ));
    }
    if memory.untraced_bytes > 0 {
        sentences.push(format!(
            "Other includes {} allocated before the capture began.",
            Cell::bytes(memory.untraced_bytes).words()
        ));
    }
    if format.contains("torch") && [most.weights, most.gradients, most.optimizer_state].contains(&None) {
        sentences.push(SEE_ALL.to_owned());
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
