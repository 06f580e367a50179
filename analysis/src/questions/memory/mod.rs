//! Memory over time, its peak, and what holds it.

mod blocks;
mod categories;
mod context;
mod inference;
mod series;

use std::collections::{BTreeMap, HashMap};

use kernscope_ingest::{AllocationRow, MemoryCategory, Quantity};
use serde::Serialize;

use blocks::Ledger;
pub use categories::ByCategory;
use categories::Held;
use context::Context;
use inference::ModelCell;

use crate::base::error::Result;
use crate::base::intervals::Span;
use crate::base::warning::{Code, Warning};
use crate::questions::utilization::bin_edges_ns;
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The memory of a run's GPUs, or of its hosts if the selection says so.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Memory {
    /// How many contributors to list for each device.
    pub top: usize,
    /// How many points the series over time may have.
    pub bins: usize,
}

impl Default for Memory {
    fn default() -> Self {
        Self { top: 10, bins: 200 }
    }
}

/// A moment of the series, which holds until the next.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryPoint {
    /// Counted from the device's first timed allocation.
    pub time_ns: i64,
    /// The total in use.
    pub allocated_bytes: i64,
    /// The total that the allocator had taken from the driver.
    pub reserved_bytes: Option<i64>,
    /// The parts of `allocated_bytes`.
    pub by_category: ByCategory,
}

/// The blocks of one owner and category that were in use at the peak.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contributor {
    /// The layer, operator or tensor.
    pub name: String,
    /// The label of its category.
    pub category: &'static str,
    /// The number of blocks.
    pub count: i64,
    /// Their size.
    pub bytes: i64,
}

/// The memory of one GPU, or of the host, in one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceMemory {
    /// The index of its source.
    pub source: usize,
    /// The GPU; `None` for the host.
    pub device: Option<i32>,
    /// The GPU's model.
    pub name: Option<String>,
    /// The most in use at once.
    pub peak_bytes: i64,
    /// Whether that lacks what was allocated before the capture.
    pub relative: bool,
    /// When that was, counted like the series.
    pub peak_time_ns: Option<i64>,
    /// When the series reads zero, counted from the first GPU activity; `None` without any.
    #[serde(skip)]
    pub origin_ns: Option<i64>,
    /// The most that the allocator had taken from the driver.
    pub peak_reserved_bytes: Option<i64>,
    /// The GPU's memory.
    pub capacity_bytes: Option<i64>,
    /// `measured` by the framework's tags or `inferred`; `None` if they cannot be told.
    pub categories: Option<&'static str>,
    /// The parts of the peak; `None` if the categories cannot be told.
    pub at_peak: Option<ByCategory>,
    /// The most that each category held at any one time.
    pub category_peaks: Option<ByCategory>,
    /// The categories that the capture did not see allocated, and whose size is told from gradients and shapes.
    pub estimated_categories: Vec<&'static str>,
    /// The part of `other` at the peak that was allocated before the capture, and has no record.
    pub untraced_bytes: i64,
    /// The largest owners at the peak.
    pub contributors: Vec<Contributor>,
    /// Use over time.
    pub series: Vec<MemoryPoint>,
}

/// The most that a sampler saw in use on one GPU, by all processes, or in the traced processes' RAM.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SampledMemory {
    /// The index of its source.
    pub source: usize,
    /// The GPU, as the sampler numbers it.
    pub device: Option<i32>,
    /// The largest sample.
    pub peak_bytes: i64,
}

/// The answer to [`Memory`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MemoryReport {
    /// From allocation records, highest peak first.
    pub devices: Vec<DeviceMemory>,
    /// From samples.
    pub sampled: Vec<SampledMemory>,
    /// Whether there are allocation records for the host alone, which was not selected.
    #[serde(skip)]
    pub passes_over_host: bool,
}

/// The fullest moment so far.
struct Peak {
    moment: usize,
    is_timed: bool,
    point: MemoryPoint,
    untraced_bytes: i64,
}

impl Memory {
    fn device(
        &self,
        model: &ModelCell,
        device: Option<i32>,
        rows: Vec<AllocationRow>,
        context: &Context<'_, '_>,
    ) -> Option<DeviceMemory> {
        let (scope, ledger) = (context.scope, Ledger::new(rows));
        let categories = inference::categorise(context, model, &ledger);
        let times = ledger.rows.iter().filter_map(|row| row.time_ns);
        let whole = times.map(|time_ns| Span::new(time_ns, time_ns.saturating_add(1))).reduce(Span::hull);
        // `kernscope.torch.profile` measures memory in a step of its own, and records none in the timed ones.
        let is_recorded = |window: &Span| {
            whole.is_some_and(|whole| categories.kind != Some("measured") || whole.overlap(*window).is_some())
        };
        let window = scope.chosen.filter(is_recorded);
        if scope.chosen.is_some() && window.is_none() {
            scope.note(
                Code::MemoryOutsideWindow,
                "Memory was not recorded in the window, so it is that of the whole capture.",
            );
        }
        let moments = ledger.moments_in(window);
        let edges_ns =
            window.or(whole).filter(|_| self.bins > 0).map(|span| bin_edges_ns(span, self.bins)).unwrap_or_default();
        let origin_ns = whole.unwrap_or_default().start_ns;

        let (mut held, mut most) = (categories.held_at_start(&ledger), Held::default());
        let mut series = series::Series::default();
        let (mut peak, mut peak_reserved_bytes): (Option<Peak>, _) = (None, None);
        for moment in 0..moments.end {
            let row = moment.checked_sub(1).map(|index| (index, &ledger.rows[index]));
            if let Some((index, row)) = row.filter(|&(index, _)| categories.is_traced(&ledger, index)) {
                held.add(categories.of_rows[index], row.bytes);
            }
            if moment < moments.start {
                continue;
            }
            let (allocated_bytes, reserved_bytes) =
                (ledger.total_bytes(moment), row.and_then(|(_, row)| row.reserved_bytes));
            let (parts, untraced_bytes) = categories.with_older(held, allocated_bytes);
            most.raise_to(parts);
            // What is held as the window opens counts from then.
            let time_ns = row.and_then(|(_, row)| row.time_ns).max(window.map(|window| window.start_ns));
            let point = MemoryPoint {
                time_ns: time_ns.map_or(0, |time_ns| time_ns.saturating_sub(origin_ns)),
                allocated_bytes,
                reserved_bytes,
                by_category: categories.parts_of_total(parts),
            };
            peak_reserved_bytes = peak_reserved_bytes.max(reserved_bytes);
            if let Some(time_ns) = time_ns.filter(|_| !edges_ns.is_empty()) {
                series.add(edges_ns.partition_point(|&edge_ns| edge_ns <= time_ns), &point);
            }
            if peak.as_ref().is_none_or(|peak| allocated_bytes > peak.point.allocated_bytes) {
                peak = Some(Peak { moment, is_timed: time_ns.is_some(), point, untraced_bytes });
            }
        }
        let peak = peak?;
        let is_unknown =
            |&block: &usize| ledger.is_anonymous(block) && categories.of_rows[block] == MemoryCategory::Other;
        let anonymous = ledger.live_at(peak.moment).filter(is_unknown).map(|block| ledger.rows[block].bytes);
        let kind = categories.kind;
        Some(DeviceMemory {
            source: 0,
            device,
            name: device.and_then(|device| scope.device_name(device)),
            peak_bytes: peak.point.allocated_bytes,
            relative: categories.is_relative,
            peak_time_ns: peak.is_timed.then_some(peak.point.time_ns),
            origin_ns: whole.zip(scope.gpu_span).map(|(whole, gpu)| whole.start_ns.saturating_sub(gpu.start_ns)),
            peak_reserved_bytes,
            capacity_bytes: device.and_then(|device| scope.device(device)?.memory_bytes),
            categories: kind,
            at_peak: kind.map(|_| peak.point.by_category),
            category_peaks: kind.map(|_| categories.own_peaks(most)),
            estimated_categories: categories.estimated().map(|(category, _)| category.label()).collect(),
            untraced_bytes: anonymous.fold(peak.untraced_bytes.max(0), i64::saturating_add),
            contributors: if self.top > 0 {
                self.contributors(context, &ledger, &categories.of_rows, peak.moment)
            } else {
                Vec::new()
            },
            series: series.points,
        })
    }

    fn contributors(
        &self,
        context: &Context<'_, '_>,
        ledger: &Ledger,
        categories: &[MemoryCategory],
        moment: usize,
    ) -> Vec<Contributor> {
        let mut owners: HashMap<(&str, MemoryCategory), (i64, i64)> = HashMap::new();
        for index in ledger.live_at(moment) {
            if let Some(name) = context.owner(&ledger.rows[index]) {
                let (count, bytes) = owners.entry((name, categories[index])).or_default();
                (*count, *bytes) = (*count + 1, bytes.saturating_add(ledger.rows[index].bytes));
            }
        }
        let mut owners: Vec<_> = owners.into_iter().collect();
        owners.sort_by_key(|&(owner, (_, bytes))| (-bytes, owner));
        let contributor = |((name, category), (count, bytes)): ((&str, MemoryCategory), _)| Contributor {
            name: name.to_owned(),
            category: category.label(),
            count,
            bytes,
        };
        owners.into_iter().take(self.top).map(contributor).collect()
    }
}

impl Analysis for Memory {
    type Part = MemoryReport;
    type Output = MemoryReport;

    fn part(&self, scope: &Scope<'_>) -> Result<MemoryReport> {
        let selection = scope.selection;
        let is_wanted = |device: Option<i32>| match device {
            Some(device) => selection.has_device(device) && (!selection.host_memory || !selection.devices.is_empty()),
            None => selection.host_memory,
        };
        let mut by_device: BTreeMap<Option<i32>, Vec<AllocationRow>> = BTreeMap::new();
        scope
            .trace
            .allocations
            .rows()
            .filter(|row| is_wanted(row.device))
            .for_each(|row| by_device.entry(row.device).or_default().push(row));
        let (context, model) = (Context::new(scope), ModelCell::default());
        let devices =
            by_device.into_iter().filter_map(|(device, rows)| self.device(&model, device, rows, &context)).collect();

        let mut peaks: BTreeMap<Option<i32>, i64> = BTreeMap::new();
        for row in scope.trace.samples.rows() {
            let is_memory = match row.quantity {
                Quantity::GpuMemoryBytes => row.device.map_or(!selection.host_memory, |device| is_wanted(Some(device))),
                Quantity::ResidentBytes => selection.host_memory,
                _ => false,
            };
            if is_memory {
                let peak_bytes = peaks.entry(row.device).or_default();
                *peak_bytes = (row.value as i64).max(*peak_bytes);
            }
        }
        let sampled =
            peaks.into_iter().map(|(device, peak_bytes)| SampledMemory { source: 0, device, peak_bytes }).collect();
        let records = &scope.trace.allocations;
        let passes_over_host =
            !selection.host_memory && !records.is_empty() && !records.any(|row| row.device.is_some());
        Ok(MemoryReport { devices, sampled, passes_over_host })
    }

    fn merge(&self, parts: Vec<MemoryReport>, _: &[SourceInfo], _: &mut Vec<Warning>) -> Result<MemoryReport> {
        let passes_over_host = parts.iter().any(|part| part.passes_over_host);
        let mut merged = MemoryReport { passes_over_host, ..MemoryReport::default() };
        for (source, part) in parts.into_iter().enumerate() {
            merged.devices.extend(part.devices.into_iter().map(|row| DeviceMemory { source, ..row }));
            merged.sampled.extend(part.sampled.into_iter().map(|row| SampledMemory { source, ..row }));
        }
        merged.devices.sort_by_key(|device| std::cmp::Reverse(device.peak_bytes));
        Ok(merged)
    }
}
