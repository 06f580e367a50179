//! Kineto's kernels, copies, memsets and kernel counters.

use super::routes::Route;
use super::{Events, Identity};
use crate::json::{Event, Value};
use crate::tables::labels::GpuKind;
use crate::tables::schema::{GpuRow, MetricRow};

impl<const DEPTH: u8> Events<DEPTH> {
    pub(super) fn gpu_work(&mut self, event: &Event<'_>, kind: GpuKind) -> Option<()> {
        let (start_ns, end_ns) = event.span_ns()?;

        // The lane stands in for the process until the whole file is known.
        let Identity { process, name, .. } = self.identity(event, false);
        self.lanes.note_gpu(process, event);
        let mut row = GpuRow { kind, process, start_ns, end_ns, name, ..GpuRow::default() };
        let mut device = None;
        for (key, value) in event.args() {
            match key {
                // A peer copy names three devices; `inDevice` is the one that performs it.
                b"device" | b"inDevice" => device = value.int(),
                b"stream" | b"sycl queue" => row.stream = value.int(),
                b"correlation" => row.correlation = value.int().filter(|&id| id != 0),
                b"External id" | b"external id" if Self::HAS_TIES => {
                    row.external_id = value.int().filter(|&id| id != 0)
                }
                b"bytes" => row.bytes = value.int(),
                b"size" if kind == GpuKind::Copy => row.bytes = row.bytes.or(value.int()),
                b"grid" if Self::IS_WHOLE => [row.grid_x, row.grid_y, row.grid_z] = self.dimensions(value),
                b"block" if Self::IS_WHOLE => [row.block_x, row.block_y, row.block_z] = self.dimensions(value),
                b"registers per thread" if Self::IS_WHOLE => row.registers_per_thread = value.int(),
                b"shared memory" if Self::IS_WHOLE => row.shared_memory_bytes = value.int(),
                b"Collective name" => row.collective = self.text(value),
                b"Group size" => row.group_size = value.int(),
                b"Process Group Name" => row.process_group = self.text(value),
                _ => {}
            }
        }
        row.device = device.or_else(|| lane_number(event.pid()))?;
        row.stream = row.stream.or_else(|| event.tid().text().trim_start_matches("stream ").parse().ok());
        if row.collective.is_some() {
            row.collective_bytes = collective_bytes(event);
        }
        if kind != GpuKind::Kernel {
            let named = *self.routes.entry(name).or_insert_with(|| Route::named(&event.name().text()));
            let route = if named == Route::default() { Route::in_arguments(event) } else { named };
            (row.direction, row.source_memory, row.destination_memory) = (route.direction, route.from, route.to);
        }
        self.trace.push_gpu(row, Some(event.position));
        Some(())
    }

    fn dimensions(&mut self, array: Value<'_>) -> [Option<u32>; 3] {
        self.grids.get(array.raw()).copied().unwrap_or_else(|| {
            let mut items = array.items();
            *self.grids.entry(array.raw().into()).or_insert(std::array::from_fn(|_| items.next()?.int()))
        })
    }

    /// The range profiler replays each kernel and reports its counters. The times are made up.
    pub(super) fn counters(&mut self, event: &Event<'_>) -> Option<()> {
        let kernel = self.text(event.name())?;
        let mut counters: Vec<_> = event.args().filter_map(|(name, value)| Some((name, value.float()?))).collect();
        counters.sort_by_key(|&(name, _)| name);
        for (name, value) in counters {
            let name = self.trace.texts.intern_bytes(name);
            self.trace.metrics.push(MetricRow {
                device: event.pid().int(),
                kernel,
                launches: 1,
                name,
                value,
                ..MetricRow::default()
            });
        }
        Some(())
    }
}

/// A GPU's lane has its number, in a merged file after a label: `[TP01] 0`.
pub(super) fn lane_number(pid: Value<'_>) -> Option<i32> {
    pid.int().or_else(|| pid.text().rsplit_once("] ")?.1.parse().ok())
}

fn collective_bytes(event: &Event<'_>) -> Option<i64> {
    let element_bytes = match event.arg("dtype").raw() {
        b"Byte" | b"Char" | b"Bool" | b"QInt8" | b"QUInt8" | b"Float4_e2m1fn_x2" => 1,
        name if name.starts_with(b"Float8") => 1,
        b"Half" | b"BFloat16" | b"Short" | b"UInt16" => 2,
        b"Float" | b"Int" | b"UInt32" | b"ComplexHalf" | b"QInt32" => 4,
        b"Double" | b"Long" | b"UInt64" | b"ComplexFloat" => 8,
        b"ComplexDouble" => 16,
        _ => return None,
    };
    let elements = event.arg("In msg nelems").int::<i64>().max(event.arg("Out msg nelems").int())?;
    elements.checked_mul(element_bytes).filter(|&bytes| bytes >= 0)
}
