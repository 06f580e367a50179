//! What every reader fills in, and the rules that hold for all formats.

use std::sync::Arc;

use arrow_array::LargeStringArray;

use super::demangle::{demangle_all, is_mangled};
use super::diagnostics::{self, Diagnostics};
use super::error::Failure;
use super::folders::without_folders;
use super::labels::Severity;
use super::overruns;
use super::schema::*;
use super::table::{Table, TableBuilder};
use super::text::{Interner, Text};
use super::trace::{Source, Trace};

/// Times stay within this (the year 2116), so that no difference of two overflows.
const MAX_TIME_NS: i64 = i64::MAX / 2;
/// Nothing real lasts a year: such a record has lost one of its two timestamps.
const MAX_DURATION_NS: i64 = 366 * 24 * 3600 * 1_000_000_000;

/// A trace being read. Timed rows go in through the `push_*` methods, which drop lost records.
#[derive(Default)]
pub(crate) struct TraceBuilder {
    pub source: Source,
    pub texts: Interner,
    pub processes: TableBuilder<ProcessRow>,
    pub captures: TableBuilder<CaptureRow>,
    pub devices: TableBuilder<DeviceRow>,
    pub gpu: TableBuilder<GpuRow>,
    pub neighbours: TableBuilder<NeighbourRow>,
    pub borrowed: TableBuilder<BorrowedRow>,
    pub calls: TableBuilder<CallRow>,
    pub ranges: TableBuilder<RangeRow>,
    pub waits: TableBuilder<WaitRow>,
    pub flows: TableBuilder<FlowRow>,
    pub allocations: TableBuilder<AllocationRow>,
    pub samples: TableBuilder<SampleRow>,
    pub metrics: TableBuilder<MetricRow>,
    pub totals: TableBuilder<TotalRow>,
    pub diagnostics: Diagnostics,
}

#[inline]
fn is_lost(start_ns: i64, end_ns: i64) -> bool {
    (start_ns == 0 && end_ns == 0)
        || end_ns < start_ns
        || start_ns < -MAX_TIME_NS
        || end_ns > MAX_TIME_NS
        || end_ns - start_ns > MAX_DURATION_NS
}

/// The length of an interval that does not go in as a timed row; `None` if its times were lost.
pub(crate) fn length_ns(start_ns: i64, end_ns: i64) -> Option<i64> {
    (!is_lost(start_ns, end_ns)).then(|| end_ns - start_ns)
}

impl TraceBuilder {
    /// `position` is the record's byte offset in the input, where it has one.
    #[inline(always)]
    pub fn push_gpu(&mut self, row: GpuRow, position: Option<u64>) {
        if is_lost(row.start_ns, row.end_ns) {
            self.diagnostics.count(&diagnostics::LOST_RECORDS, position);
        } else {
            self.gpu.push(GpuRow { bytes: row.bytes.filter(|&bytes| bytes >= 0), ..row });
        }
    }

    #[inline(always)]
    pub fn push_call(&mut self, row: CallRow, position: Option<u64>) {
        if is_lost(row.start_ns, row.end_ns) {
            self.diagnostics.count(&diagnostics::LOST_RECORDS, position);
        } else {
            self.calls.push(row);
        }
    }

    #[inline(always)]
    pub fn push_range(&mut self, row: RangeRow, position: Option<u64>) {
        if is_lost(row.start_ns, row.end_ns) {
            self.diagnostics.count(&diagnostics::UNFINISHED_RANGES, position);
        } else {
            self.ranges.push(row);
        }
    }

    /// A wait whose time was lost still says who waited for what.
    pub fn push_wait(&mut self, row: WaitRow) {
        self.waits.push(WaitRow { time_ns: row.time_ns.filter(|&time_ns| !is_lost(time_ns, time_ns)), ..row });
    }

    /// A flow whose times were lost can tie no ranges, as those are lost too.
    pub fn push_flow(&mut self, row: FlowRow) {
        if !is_lost(row.from_ns, row.to_ns) {
            self.flows.push(row);
        }
    }

    /// Takes the start and end of each stretch in which the profiler was on. A single one needs no row.
    pub fn set_captures(&mut self, spans_ns: &[(i64, i64)]) {
        for &(start_ns, end_ns) in spans_ns.iter().filter(|_| spans_ns.len() > 1) {
            if !is_lost(start_ns, end_ns) {
                self.captures.push(CaptureRow { start_ns, end_ns });
            }
        }
    }

    /// Keeps the name's CRC-32, as `kernscope.torch.profile` does, and never the name.
    pub fn set_machine(&mut self, host_name: &[u8]) {
        let mut checksum = flate2::Crc::new();
        checksum.update(host_name);
        self.source.machine_id = (!host_name.is_empty()).then(|| checksum.sum().into());
    }

    /// Adds the rows and diagnostics of the next part of the same input. Returns the ids here of
    /// that part's strings, indexed by their ids there.
    pub fn append(&mut self, next: TraceBuilder) -> Vec<Text> {
        let new_ids = self.texts.absorb(&next.texts);
        self.processes.append(next.processes, &new_ids);
        self.captures.append(next.captures, &new_ids);
        self.devices.append(next.devices, &new_ids);
        self.gpu.append(next.gpu, &new_ids);
        self.calls.append(next.calls, &new_ids);
        self.ranges.append(next.ranges, &new_ids);
        self.waits.append(next.waits, &new_ids);
        self.flows.append(next.flows, &new_ids);
        self.allocations.append(next.allocations, &new_ids);
        self.samples.append(next.samples, &new_ids);
        self.metrics.append(next.metrics, &new_ids);
        self.totals.append(next.totals, &new_ids);
        self.diagnostics.merge(next.diagnostics);
        new_ids
    }

    fn demangle_kernel_names(&mut self) -> Result<(), Failure> {
        let (ids, mangled): (Vec<Text>, Vec<&str>) =
            self.texts.ids().map(|id| (id, self.texts.get(id))).filter(|(_, name)| is_mangled(name)).unzip();
        if ids.is_empty() {
            return Ok(());
        }
        let mut new_ids: Vec<Text> = self.texts.ids().collect();
        for (id, readable) in ids.into_iter().zip(demangle_all(&mangled)?) {
            new_ids[id.id() as usize] = readable.map_or(id, |name| self.texts.intern(&name));
        }
        self.gpu.retext(&new_ids);
        self.metrics.retext(&new_ids);
        self.totals.retext(&new_ids);
        Ok(())
    }

    fn gpu_without_overruns(&mut self) -> Table<GpuRow> {
        let gpu = std::mem::take(&mut self.gpu).finish(&no_texts());
        let overruns = overruns::find(&gpu);
        if overruns.is_empty() {
            return gpu;
        }
        let mut kept = TableBuilder::default();
        for (index, row) in gpu.rows().enumerate() {
            match overruns.binary_search(&index) {
                Ok(_) => self.diagnostics.count_example(&overruns::STREAM_OVERRUNS, None, self.texts.get(row.name)),
                Err(_) => kept.push(row),
            }
        }
        kept.finish(&no_texts())
    }

    /// With `strict`, an input that needed a repair is refused.
    pub fn finish(mut self, strict: bool) -> Result<Trace, Failure> {
        self.demangle_kernel_names()?;
        let gpu = self.gpu_without_overruns();
        let mut diagnostics = TableBuilder::default();
        for found in self.diagnostics.iter() {
            if strict && found.severity == Severity::Repair {
                return Err(Failure::new(found.message(), "Without --strict, the undamaged part is used"));
            }
            diagnostics.push(DiagnosticRow {
                code: self.texts.intern(found.code),
                severity: found.severity,
                count: found.count,
                position: found.first_position,
                message: self.texts.intern(&found.message()),
            });
        }
        self.assemble(gpu, diagnostics)
    }

    /// Finishes the tables of a store, to which the rules of [`finish`](Self::finish) were applied before.
    pub fn restore(mut self, stored_diagnostics: Vec<DiagnosticRow>) -> Result<Trace, Failure> {
        let mut diagnostics = TableBuilder::default();
        stored_diagnostics.into_iter().for_each(|row| diagnostics.push(row));
        let gpu = std::mem::take(&mut self.gpu).finish(&no_texts());
        self.assemble(gpu, diagnostics)
    }

    fn assemble(self, gpu: Table<GpuRow>, diagnostics: TableBuilder<DiagnosticRow>) -> Result<Trace, Failure> {
        let texts = Arc::new(without_folders(self.texts.finish()));
        let trace = Trace {
            source: self.source,
            processes: self.processes.finish(&texts),
            captures: self.captures.finish(&texts),
            devices: self.devices.finish(&texts),
            gpu: gpu.with_texts(&texts),
            neighbours: self.neighbours.finish(&texts),
            borrowed: self.borrowed.finish(&texts),
            calls: self.calls.finish(&texts),
            ranges: self.ranges.finish(&texts),
            waits: self.waits.finish(&texts),
            flows: self.flows.finish(&texts),
            allocations: self.allocations.finish(&texts),
            samples: self.samples.finish(&texts),
            metrics: self.metrics.finish(&texts),
            totals: self.totals.finish(&texts),
            diagnostics: diagnostics.finish(&texts),
            texts,
        };
        refuse_overflowing_sums(&trace)?;
        Ok(trace)
    }
}

/// For a table that is needed before the trace's strings are complete.
fn no_texts() -> Arc<LargeStringArray> {
    Arc::new(Interner::default().finish())
}

/// Lets analyses add up any of these columns of one source in plain 64-bit arithmetic.
fn refuse_overflowing_sums(trace: &Trace) -> Result<(), Failure> {
    let size = |value: Option<i64>| u128::from(value.unwrap_or(0).unsigned_abs());
    // A reader has left lost records out, so one can only come from a store that was edited.
    let length = |start_ns, end_ns| size(length_ns(start_ns, end_ns).or(Some(i64::MAX)));
    let gpu_and_calls = || {
        let [mut gpu_ns, mut bytes, mut collective_bytes, mut calls_ns] = [0; 4];
        trace.gpu.each(|_, row| {
            gpu_ns += length(row.start_ns, row.end_ns);
            bytes += size(row.bytes);
            collective_bytes += size(row.collective_bytes);
        });
        trace.calls.each(|_, row| calls_ns += length(row.start_ns, row.end_ns));
        [gpu_ns, bytes, collective_bytes, calls_ns]
    };
    let others = || -> [u128; 3] {
        let mut ranges_ns = 0;
        trace.ranges.each(|_, row| ranges_ns += length(row.start_ns, row.end_ns));
        [
            ranges_ns,
            trace.allocations.rows().map(|row| size(Some(row.bytes))).sum(),
            trace.totals.rows().map(|row| size(Some(row.count)) + size(row.total_ns) + size(row.bytes)).sum(),
        ]
    };
    let (some, others) = rayon::join(gpu_and_calls, others);
    let all_fit = some.iter().chain(&others).all(|&sum| sum <= MAX_TIME_NS as u128);
    if all_fit { Ok(()) } else { Err(Failure::corrupt("its durations or sizes add up to more than any real run's")) }
}
