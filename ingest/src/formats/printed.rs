//! What the tables that NVIDIA's tools print have in common: the names of copies, GPU labels,
//! launch rows, metric cells and totals.

use std::collections::BTreeMap;

use super::cuda::{copy_direction, memory_kind_named};
use super::nvprof_metrics::{Metric, UNMEASURED_METRICS, ValueKind};
use crate::builder::TraceBuilder;
use crate::diagnostics::Fault;
use crate::tables::Text;
use crate::tables::labels::{CopyDirection, GpuKind, Severity};
use crate::tables::schema::{DeviceRow, GpuRow, MetricRow, TotalRow};
use crate::text::{Cell, Flaw, Kilo, Row, bytes_in};

pub(super) const SHORTENED_NAMES: Fault = Fault {
    code: "shortened_names",
    severity: Severity::Warning,
    what: "The profiler cut kernel names short to fit its text table",
    advice: "Kernels whose names begin alike are counted as one. Its CSV output has whole names.",
};

pub(super) const OTHER_TABLES: Fault = Fault {
    code: "other_tables",
    severity: Severity::Note,
    what: "Tables that list neither GPU work nor CUDA calls, or list them a second time, were not read",
    advice: "",
};

const CONTEXTS_AS_DEVICES: Fault = Fault {
    code: "contexts_as_devices",
    severity: Severity::Warning,
    what: "The table does not number its GPUs, so each further CUDA context was taken as another GPU",
    advice: "That is wrong if contexts share a GPU. nvprof's CSV output keeps the numbers.",
};

const COARSE_START_TIMES: Fault = Fault {
    code: "coarse_start_times",
    severity: Severity::Warning,
    what: "Start times are printed with too few digits to place short GPU operations",
    advice: "Totals hold, but they seem to overlap, so busy time and utilization are too low. \
             Print the trace with `--csv -u ns`, or read the profiler's own file.",
};

/// Rounded start times matter once they can misplace this share of all GPU time.
const COARSE_SHARE: f64 = 0.01;

/// What a name such as `[CUDA memcpy HtoD]`, `[CUDA memcpy Host-to-Device]` or `Memset (0)` stands for.
pub(super) fn work_named(name: &str) -> (GpuKind, Option<CopyDirection>) {
    let lowered = name.to_ascii_lowercase();
    let words = lowered.strip_prefix("[cuda ").unwrap_or(&lowered).trim_start_matches("unified memory ");
    let mut words = words.split([' ', ']']);
    match words.next() {
        Some("memset") => (GpuKind::Memset, None),
        Some("memcpy") => {
            let ends = words.next().and_then(|way| way.split_once("-to-").or_else(|| way.split_once("to")));
            let initial = |end: &str| end.bytes().next().unwrap_or(0).to_ascii_uppercase();
            (GpuKind::Copy, ends.and_then(|(from, to)| copy_direction(&[initial(from), b't', b'o', initial(to)])))
        }
        _ => (GpuKind::Kernel, None),
    }
}

/// Whether `name` is spelled as CUDA's functions are: `cudaMalloc`, `cuInit`.
pub(super) fn is_call_name(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    let rest = name.strip_prefix("cuda").or_else(|| name.strip_prefix("cu"));
    rest.is_some_and(|rest| rest.starts_with(|sign: char| sign.is_ascii_uppercase()) && !rest.contains('('))
}

/// The GPUs of one run, by their printed labels.
#[derive(Default)]
pub(super) struct Devices {
    listed: foldhash::HashSet<i32>,
    by_context: foldhash::HashMap<String, i32>,
}

impl Devices {
    /// The number in a label such as `Tesla K40c (0)`. Text tables cut it off long names, and then
    /// only the context tells GPUs apart.
    pub fn number(&mut self, label: &str, context: Option<&str>, trace: &mut TraceBuilder) -> Option<i32> {
        let numbered = label.match_indices('(').find_map(|(at, _)| {
            let digits = label[at + 1..].split(['(', ')']).next()?;
            Some((label[..at].trim_end(), digits.parse().ok()?))
        });
        let (name, device) = match numbered.or_else(|| Some(("", label.parse().ok()?))) {
            Some(numbered) => numbered,
            None => {
                let unused = self.by_context.len() as i32;
                let device = *self.by_context.entry(context?.to_owned()).or_insert(unused);
                trace.diagnostics.count_many(&CONTEXTS_AS_DEVICES, (device == unused && device > 0).into(), None);
                (label, device)
            }
        };
        if self.listed.insert(device) {
            let name = (!name.is_empty()).then(|| trace.texts.intern(name));
            trace.devices.push(DeviceRow { device, name, ..DeviceRow::default() });
        }
        Some(device)
    }

    pub fn of_row(&mut self, row: &Row<'_>, trace: &mut TraceBuilder) -> Option<i32> {
        self.number(row.text("device")?, row.text("context"), trace)
    }
}

/// The start and end of a row with the columns `start` and `duration`.
pub(super) fn span_ns(row: &Row<'_>) -> Result<(i64, i64), Flaw> {
    let start_ns = row.need("start")?.time_ns()?;
    Ok((start_ns, start_ns.checked_add(row.need("duration")?.time_ns()?).ok_or(Flaw::Damaged)?))
}

/// Grid or block sizes, from three columns or from one such as `(32 1 1)` or `[32,1,1]`.
fn dimensions(row: &Row<'_>, keys: [&str; 3], joined: &str) -> Result<[Option<u32>; 3], Flaw> {
    if let Some(text) = row.text(joined) {
        let mut sizes = text.split(|sign: char| !sign.is_ascii_digit()).filter(|digits| !digits.is_empty());
        return Ok([(); 3].map(|()| sizes.next()?.parse().ok()));
    }
    Ok([row.maybe(keys[0], Cell::whole)?, row.maybe(keys[1], Cell::whole)?, row.maybe(keys[2], Cell::whole)?])
}

/// The rows of a GPU trace, and how well their printed start times place them.
#[derive(Default)]
pub(super) struct GpuTrace {
    total_ns: f64,
    coarse_ns: f64,
    coarse_rows: u64,
}

impl GpuTrace {
    /// Stores a row, given the `name`, `device` and `correlation` that each tool prints its own way.
    pub fn push(
        &mut self,
        row: &Row<'_>,
        (name, device, correlation): (&str, i32, Option<i64>),
        trace: &mut TraceBuilder,
    ) -> Result<(), Flaw> {
        let (start_ns, end_ns) = span_ns(row)?;
        let (kind, direction) = work_named(name);
        let [grid_x, grid_y, grid_z] = dimensions(row, ["gridx", "gridy", "gridz"], "gridsize")?;
        let [block_x, block_y, block_z] = dimensions(row, ["blockx", "blocky", "blockz"], "blocksize")?;
        let shared_memory = row.maybe("staticsmem", Cell::bytes)?.zip(row.maybe("dynamicsmem", Cell::bytes)?);
        let memory = |key| memory_kind_named(row.text(key)?.as_bytes());
        // A memset's one memory is printed as its source.
        let (source_memory, destination_memory) = match kind {
            GpuKind::Memset => (None, memory("dstmemtype").or(memory("srcmemtype"))),
            _ => (memory("srcmemtype"), memory("dstmemtype")),
        };
        #[rustfmt::skip]
        let gpu_row = GpuRow {
            kind, device, start_ns, end_ns, correlation, direction, source_memory, destination_memory,
            grid_x, grid_y, grid_z, block_x, block_y, block_z,
            name: trace.texts.intern(name),
            stream: row.get("stream").and_then(|stream| stream.whole().ok()),
            bytes: row.maybe("size", Cell::bytes)?,
            registers_per_thread: row.maybe("regs", Cell::whole)?,
            shared_memory_bytes: shared_memory.and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)?.try_into().ok()),
            ..GpuRow::default()
        };
        let duration_ns = (end_ns - start_ns) as f64;
        self.total_ns += duration_ns;
        // A trace that is printed from a dump begins at an exact zero.
        if start_ns != 0 && row.need("start")?.resolution_ns()? > duration_ns {
            self.coarse_ns += duration_ns;
            self.coarse_rows += 1;
        }
        trace.push_gpu(gpu_row, Some(row.line.position));
        Ok(())
    }

    pub fn finish(self, trace: &mut TraceBuilder) {
        if self.coarse_ns > self.total_ns * COARSE_SHARE {
            trace.diagnostics.count_many(&COARSE_START_TIMES, self.coarse_rows, None);
        }
    }
}

/// A row with the columns `count` and `total`, and perhaps `min` and `max`; as host work.
pub(super) fn summary_row(row: &Row<'_>, name: Text) -> Result<TotalRow, Flaw> {
    Ok(TotalRow {
        name,
        count: row.need("count")?.whole()?,
        total_ns: Some(row.need("total")?.duration_ns()?),
        min_ns: row.maybe("min", Cell::duration_ns)?,
        max_ns: row.maybe("max", Cell::duration_ns)?,
        ..TotalRow::default()
    })
}

/// Totals gathered from rows that each stand for some of a name's launches.
#[derive(Default)]
pub(super) struct Totals(BTreeMap<(Text, Option<i32>), TotalRow>);

impl Totals {
    /// A sum is unknown if any of its parts is.
    pub fn add(&mut self, row: TotalRow) {
        let sum = |a: Option<i64>, b: Option<i64>| Some(a?.saturating_add(b?));
        let merge = |known: &mut TotalRow| {
            known.count = known.count.saturating_add(row.count);
            known.total_ns = sum(known.total_ns, row.total_ns);
            known.bytes = sum(known.bytes, row.bytes);
            known.min_ns = known.min_ns.min(row.min_ns);
            known.max_ns = known.max_ns.zip(row.max_ns).map(|(a, b)| a.max(b));
        };
        self.0.entry((row.name, row.device)).and_modify(merge).or_insert(row);
    }

    /// Adds the launches behind a metric value.
    pub fn add_launches(&mut self, launches: &MetricRow) {
        let only_duration_ns = launches.duration_ns.filter(|_| launches.launches == 1);
        self.add(TotalRow {
            kind: Some(GpuKind::Kernel),
            device: launches.device,
            name: launches.kernel,
            count: launches.launches,
            total_ns: launches.duration_ns,
            min_ns: only_duration_ns,
            max_ns: only_duration_ns,
            ..TotalRow::default()
        });
    }

    pub fn store(self, trace: &mut TraceBuilder) {
        self.0.into_values().for_each(|row| trace.totals.push(row));
    }
}

/// One of nvprof's metrics or events, as a header or a row names it.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub name: Text,
    kind: Option<ValueKind>,
    /// Whether its cells list a value for each multiprocessor.
    is_per_instance: bool,
}

impl Counter {
    pub fn labelled(label: &str, trace: &mut TraceBuilder) -> Self {
        let is_per_instance = label.ends_with("instances)") || label.ends_with("instance)");
        let stem = label.rsplit_once('(').map_or(label, |(stem, _)| stem.trim_end());
        let metric = Metric::named(label).or_else(|| Metric::named(stem));
        let name = metric.map_or(if is_per_instance { stem } else { label }, |metric| metric.name);
        Self { name: trace.texts.intern(name), kind: metric.map(|metric| metric.kind), is_per_instance }
    }

    /// The counters in the columns of a table with a row per launch. Old versions head two
    /// columns with one description; the first counts.
    pub fn in_columns(columns: Vec<(usize, &str)>, trace: &mut TraceBuilder) -> Vec<(usize, Self)> {
        let mut seen = foldhash::HashSet::default();
        let counters = columns.into_iter().map(|(index, label)| (index, Self::labelled(label, trace)));
        counters.filter(|(_, counter)| seen.insert(counter.name)).collect()
    }

    /// Stores the value in `cell` as measured on `launches`.
    pub fn push(self, cell: Cell<'_>, launches: MetricRow, trace: &mut TraceBuilder) -> Result<(), Flaw> {
        match self.value(cell) {
            Ok((value, kind)) => {
                let unit = kind.unit().map(|unit| trace.texts.intern(unit));
                trace.metrics.push(MetricRow { name: self.name, unit, value, ..launches });
            }
            // `<OVERFLOW>` and `<INVALID>`.
            Err(Flaw::Damaged) => {
                trace.diagnostics.count_example(&UNMEASURED_METRICS, None, trace.texts.get(self.name))
            }
            Err(fatal) => return Err(fatal),
        }
        Ok(())
    }

    fn value(self, cell: Cell<'_>) -> Result<(f64, ValueKind), Flaw> {
        if !self.is_per_instance && !cell.text.starts_with('[') {
            return self.single_value(cell);
        }
        let items = cell.text.split(['[', ']', ',', ' ']).filter(|item| !item.is_empty());
        let values = items.map(|item| self.single_value(cell.with_text(item))).collect::<Result<Vec<_>, _>>()?;
        let (_, kind) = *values.first().ok_or(Flaw::Damaged)?;
        Ok((kind.combine(values.iter().map(|(value, _)| value).sum(), values.len()), kind))
    }

    fn single_value(self, cell: Cell<'_>) -> Result<(f64, ValueKind), Flaw> {
        if let Some(level) = level(cell.text) {
            return Ok((level.into(), ValueKind::Level));
        }
        let (number, unit) = cell.number()?;
        let value = number.float().ok_or(Flaw::Damaged)?;
        if let Some((size, _)) = unit.to_ascii_lowercase().split_once("/s") {
            let bytes = bytes_in(size, Kilo::Binary).ok_or_else(|| cell.unknown_unit(unit, "B/s, MB/s or GB/s"))?;
            return Ok((value * bytes, ValueKind::BytesPerSecond));
        }
        match self.kind {
            _ if unit == "%" => Ok((value, ValueKind::Percent)),
            // Brackets in a header can be part of the description; those after a number cannot.
            _ if !unit.is_empty() && cell.unit != Some(unit) => Err(cell.unknown_unit(unit, "%, GB/s or no unit")),
            Some(ValueKind::Level) if !(0.0..=10.0).contains(&value) => Err(Flaw::Damaged),
            kind => Ok((value, kind.unwrap_or(ValueKind::Count))),
        }
    }
}

/// `Low (1)` to `Max (10)`. The Visual Profiler prints the two ends without their numbers.
fn level(text: &str) -> Option<u8> {
    let (word, number) = text.split_once('(').unwrap_or((text, ""));
    let number = number.trim_end_matches(')').trim().parse().ok().filter(|&level| level <= 10);
    match word.trim().to_ascii_lowercase().as_str() {
        "idle" => Some(0),
        "low" | "mid" | "high" => number,
        "max" => Some(10),
        _ => None,
    }
}
