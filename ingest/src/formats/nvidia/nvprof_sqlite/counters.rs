//! The dump's metric values and unified-memory traffic.

use std::collections::BTreeMap;

use super::{Dump, activity_table};
use crate::formats::nvidia::nvprof_metrics::{Metric, UNMEASURED_METRICS, ValueKind};
use crate::formats::nvidia::unified_memory::Traffic;
use crate::tables::builder::length_ns;
use crate::tables::diagnostics::{Fault, INCOMPLETE_EVENTS};
use crate::tables::error::Failure;
use crate::tables::labels::{CopyDirection, Severity};
use crate::tables::schema::MetricRow;

const UNKNOWN_METRICS: Fault = Fault {
    code: "unknown_metrics",
    severity: Severity::Warning,
    what: "Counter values whose id has no known name were left out",
    advice: "A dump stores only ids, and those of raw events and of Fermi GPUs are not known here. \
             Print them with the nvprof that wrote it: `nvprof -i FILE --csv`.",
};

/// The bits of `METRIC.flags` for a value that overflowed, and for one that is invalid.
const UNUSABLE: i64 = 0b11;

/// A value is eight bytes without a type tag.
fn decode(kind: ValueKind, bytes: &[u8]) -> Option<f64> {
    let bits = u64::from_le_bytes(bytes.try_into().ok()?);
    match kind {
        ValueKind::Ratio | ValueKind::Percent => Some(f64::from_bits(bits)).filter(|value| value.is_finite()),
        ValueKind::Count | ValueKind::BytesPerSecond => Some(bits as f64),
        // The upper half is left uninitialised.
        ValueKind::Level => Some(f64::from(bits as u32)).filter(|&level| level <= 10.0),
    }
}

impl Dump<'_> {
    pub(super) fn read_metrics(&mut self) -> Result<(), Failure> {
        let launches = self.measured_launches()?;
        let trace = &mut self.trace;
        // By launch and metric id: the sum and number of its instances, or `None` if one is unusable.
        let mut values = BTreeMap::new();
        for table in ["METRIC", "METRIC_INSTANCE"] {
            let mut found = BTreeMap::new();
            let columns = ["correlationId", "id", "value", "flags"];
            self.database.scan(&activity_table(table), columns, |[correlation, id, value, flags]| {
                let (Some(correlation), Some(id)) = (correlation.int(), id.int()) else {
                    return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
                };
                let Some(metric) = Metric::with_id(id) else {
                    return trace.diagnostics.count(&UNKNOWN_METRICS, None);
                };
                let is_usable = flags.int::<i64>().unwrap_or(0) & UNUSABLE == 0;
                let value = value.bytes().filter(|_| is_usable).and_then(|bytes| decode(metric.kind, bytes));
                let (_, instances) = found.entry((correlation, id)).or_insert((metric, Some((0.0, 0))));
                *instances = instances.zip(value).map(|((sum, count), value)| (sum + value, count + 1));
            })?;
            // A value for the whole GPU wins over one combined from instances.
            found.append(&mut values);
            values = found;
        }
        for ((correlation, _), (metric, instances)) in values {
            let Some((launch, (sum, count))) = launches.get(&correlation).zip(instances) else {
                trace.diagnostics.count_example(&UNMEASURED_METRICS, None, metric.name);
                continue;
            };
            let name = trace.texts.intern(metric.name);
            let unit = metric.kind.unit().map(|unit| trace.texts.intern(unit));
            trace.metrics.push(MetricRow { name, unit, value: metric.kind.combine(sum, count), ..*launch });
        }
        for table in ["EVENT", "EVENT_INSTANCE"] {
            trace.diagnostics.count_many(&UNKNOWN_METRICS, self.database.row_count(&activity_table(table))?, None);
        }
        Ok(())
    }

    /// What the metric rows of each launch share, by correlation id.
    fn measured_launches(&mut self) -> Result<foldhash::HashMap<i64, MetricRow>, Failure> {
        let mut launches = foldhash::HashMap::default();
        let columns = ["correlationId", "deviceId", "name", "start", "end"];
        self.database.scan(&activity_table("KERNEL"), columns, |[correlation, device, name, start, end]| {
            let Some(correlation) = correlation.int() else { return };
            let duration_ns = start.int::<i64>().zip(end.int()).and_then(|(start, end)| length_ns(start, end));
            let kernel = self.strings.intern(name, &mut self.trace.texts).unwrap_or_default();
            let launch = MetricRow { device: device.int(), kernel, launches: 1, duration_ns, ..MetricRow::default() };
            launches.insert(correlation, MetricRow { correlation: Some(correlation), ..launch });
        })?;
        Ok(launches)
    }

    pub(super) fn read_unified_memory(&mut self) -> Result<(), Failure> {
        let mut traffic = Traffic::default();
        let columns = ["counterKind", "value", "start", "end", "srcId", "dstId"];
        let table = activity_table("UNIFIED_MEMORY_COUNTER");
        self.database.scan(&table, columns, |[kind, bytes, start, end, source, destination]| {
            // The other kinds count page faults and thrashing, which move nothing themselves.
            let (direction, device) = match kind.int() {
                Some(1) => (CopyDirection::HostToDevice, destination),
                Some(2) => (CopyDirection::DeviceToHost, source),
                Some(8) => (CopyDirection::PeerToPeer, source),
                _ => return,
            };
            let duration_ns = start.int::<i64>().zip(end.int()).and_then(|(start, end)| length_ns(start, end));
            traffic.add(device.int(), direction, 1, duration_ns, bytes.int());
        })?;
        traffic.store(&mut self.trace);
        Ok(())
    }
}
