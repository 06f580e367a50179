//! The export's API calls, NVTX ranges and scheduler events.

use super::gpu::activity_table;
use super::{Export, process_and_thread};
use crate::formats::common::cuda::plain_call_name;
use crate::formats::common::nvtx::labelled_range;
use crate::sqlite::Names;
use crate::tables::builder::length_ns;
use crate::tables::diagnostics::{Fault, INCOMPLETE_EVENTS, UNFINISHED_RANGES};
use crate::tables::error::Failure;
use crate::tables::labels::{Api, Quantity, Severity};
use crate::tables::schema::{CallRow, RangeRow, SampleRow};

const UNPAIRED_SWITCHES: Fault = Fault {
    code: "unpaired_context_switches",
    severity: Severity::Note,
    what: "Times on a CPU whose start or end was not recorded were left out",
    advice: "A thread that is running when the capture starts or stops leaves one.",
};

/// Values of `eventClass`. A backtrace row repeats the call that it belongs to.
const DRIVER_CALL: i64 = 1;
const BACKTRACE: i64 = 67;

/// Values of `NVTX_EVENTS.eventType`; the second of each kind comes from an imported `.nvtxt` file.
const MARKS: [i64; 2] = [34, 65];
const RANGES: [i64; 4] = [59, 70, 60, 71];
const DOMAIN_CREATED: i64 = 75;

impl Export<'_> {
    pub(super) fn read_calls(&mut self) -> Result<(), Failure> {
        let columns = ["eventClass", "start", "end", "globalTid", "correlationId", "nameId"];

        let table = activity_table(self.database, "RUNTIME");
        self.database.scan_into(&mut self.trace, &table, columns, |trace, names: &mut Names, cells| {
            let [class, start, end, thread, correlation, name] = cells;
            let api = match class.int() {
                Some(BACKTRACE) => return,
                Some(DRIVER_CALL) => Api::Driver,
                _ => Api::Runtime,
            };
            let (Some(start_ns), Some(end_ns)) = (start.int(), end.int()) else {
                return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
            };
            let spelling = || self.strings.get(name).map_or("(unnamed call)", plain_call_name);
            let name = names.of(name, || Some(trace.texts.intern(spelling()))).unwrap_or_default();
            let [process, thread] = process_and_thread(thread.int(), &mut trace.texts);
            let correlation = correlation.int().filter(|&id| id != 0);
            trace.push_call(CallRow { api, process, thread, start_ns, end_ns, name, correlation }, None);
        })?;
        Ok(())
    }

    pub(super) fn read_nvtx(&mut self) -> Result<(), Failure> {
        let trace = &mut self.trace;
        // Each process numbers its own domains.
        let mut domains = foldhash::HashMap::default();
        let columns = ["eventType", "globalTid", "domainId", "text", "textId"];
        self.database.scan("NVTX_EVENTS", columns, |[event_type, thread, domain, text, text_id]| {
            if event_type.int() == Some(DOMAIN_CREATED) {
                let name = text.bytes().map(|name| trace.texts.intern_bytes(name));
                let name = name.or_else(|| self.strings.intern(text_id, &mut trace.texts));
                domains.insert((process_and_thread(thread.int(), &mut trace.texts)[0], domain.int::<i64>()), name);
            }
        })?;
        let columns = ["eventType", "start", "end", "globalTid", "domainId", "text", "textId"];
        self.database.scan("NVTX_EVENTS", columns, |[event_type, start, end, thread, domain, text, text_id]| {
            let end = match event_type.int() {
                Some(event_type) if RANGES.contains(&event_type) => end,
                Some(event_type) if MARKS.contains(&event_type) => start,
                _ => return,
            };
            let (Some(start_ns), Some(end_ns)) = (start.int(), end.int()) else {
                return trace.diagnostics.count(&UNFINISHED_RANGES, None);
            };
            let [process, thread] = process_and_thread(thread.int(), &mut trace.texts);
            let domain = domains.get(&(process, domain.int())).copied().flatten();
            let label = text.text().or_else(|| self.strings.get(text_id).map(Into::into)).unwrap_or_default();
            let range = labelled_range(&label, &mut trace.texts);
            trace.push_range(RangeRow { process, thread, start_ns, end_ns, domain, ..range }, None);
        })
    }

    /// One sample for each stretch that a thread spent on a CPU.
    pub(super) fn read_cpu_time(&mut self) -> Result<(), Failure> {
        let trace = &mut self.trace;
        let mut switches: Vec<(i64, i64, bool)> = Vec::new();
        self.database.scan("SCHED_EVENTS", ["start", "globalTid", "isSchedIn"], |[time, thread, is_in]| {
            match (time.int(), thread.int(), is_in.int::<i64>()) {
                (Some(time_ns), Some(thread), Some(is_in)) => switches.push((time_ns, thread, is_in != 0)),
                _ => trace.diagnostics.count(&INCOMPLETE_EVENTS, None),
            }
        })?;
        switches.sort_by_key(|&(time_ns, ..)| time_ns);
        let mut running_since = foldhash::HashMap::default();
        // In a system-wide capture, thread 0 is the kernel's idle loop.
        for (time_ns, thread, is_in) in switches.into_iter().filter(|(_, thread, _)| thread & 0xff_ffff != 0) {
            if is_in {
                let replaced = running_since.insert(thread, time_ns).is_some();
                trace.diagnostics.count_many(&UNPAIRED_SWITCHES, replaced.into(), None);
            } else if let Some(length_ns) = running_since.remove(&thread).and_then(|start| length_ns(start, time_ns)) {
                let [process, thread] = process_and_thread(Some(thread), &mut trace.texts);
                trace.samples.push(SampleRow {
                    quantity: Quantity::CpuTimeNs,
                    time_ns: Some(time_ns),
                    duration_ns: Some(length_ns),
                    process,
                    thread,
                    value: length_ns as f64,
                    ..SampleRow::default()
                });
            } else {
                trace.diagnostics.count(&UNPAIRED_SWITCHES, None);
            }
        }
        trace.diagnostics.count_many(&UNPAIRED_SWITCHES, running_since.len() as u64, None);
        Ok(())
    }
}
