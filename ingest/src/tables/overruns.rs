//! Finds kernels whose recorded end is implausible, because their stream went on long before it.

use foldhash::HashMap;

use super::diagnostics::Fault;
use super::labels::{GpuKind, Severity};
use super::schema::GpuRow;
use super::table::Table;

pub(crate) const STREAM_OVERRUNS: Fault = Fault {
    code: "stream_overruns",
    severity: Severity::Warning,
    what: "Kernels end long after later launches on their stream have ended, and were left out",
    advice: "The profiler probably recorded wrong ends, as some ROCm versions do. Totals are too low by their true \
             durations, which are unknown.",
};

/// Dependent launch lets neighbours on a stream overlap, but for microseconds.
const MIN_OVERRUN_NS: i64 = 10_000_000;

/// The sorted indices of the kernels that outlast a later one of their stream by [`MIN_OVERRUN_NS`]. The nodes of one
/// graph launch may run side by side under one stream's number, so they are not compared.
pub(crate) fn find(gpu: &Table<GpuRow>) -> Vec<usize> {
    let is_kernel = |row: &GpuRow| row.kind == GpuKind::Kernel && row.stream.is_some();
    let stream = |row: &GpuRow| (row.process, row.device, row.stream);
    // Few kernels are long enough to be suspects; with each goes the earliest end that follows it.
    let mut suspects: HashMap<_, Vec<(GpuRow, usize, i64)>> = HashMap::default();
    for index in
        gpu.pick(|index, row| (is_kernel(&row) && row.end_ns - row.start_ns >= MIN_OVERRUN_NS).then_some(index))
    {
        let row = gpu.row(index);
        suspects.entry(stream(&row)).or_default().push((row, index, i64::MAX));
    }
    if suspects.is_empty() {
        return Vec::new();
    }
    suspects.values_mut().for_each(|suspects| suspects.sort_by_key(|(row, ..)| row.start_ns));
    gpu.each(|_, later| {
        if is_kernel(&later)
            && let Some(suspects) = suspects.get_mut(&stream(&later))
            && let Some(index) = suspects.partition_point(|(row, ..)| row.start_ns < later.start_ns).checked_sub(1)
            && let (row, _, earliest_end_ns) = &mut suspects[index]
            && (row.correlation.is_none() || row.correlation != later.correlation)
        {
            *earliest_end_ns = later.end_ns.min(*earliest_end_ns);
        }
    });
    let overruns = |(row, _, earliest_end_ns): &(GpuRow, usize, i64)| row.end_ns - MIN_OVERRUN_NS >= *earliest_end_ns;
    let mut found: Vec<_> = suspects.into_values().flatten().filter(overruns).map(|(_, index, _)| index).collect();
    found.sort_unstable();
    found
}
