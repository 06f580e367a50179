//! The dump's kernels, copies, memsets and whole-graph launches.

use super::{Dump, activity_table};
use crate::formats::common::cuda::{copy_direction, copy_kind_name, memory_kind};
use crate::sqlite::{Cell, Names};
use crate::tables::builder::TraceBuilder;
use crate::tables::diagnostics::INCOMPLETE_EVENTS;
use crate::tables::error::Failure;
use crate::tables::labels::GpuKind;
use crate::tables::options::Detail;
use crate::tables::schema::GpuRow;

/// Completes `row` with the five columns that all GPU tables share, and stores it.
#[inline(always)]
fn push(trace: &mut TraceBuilder, [start, end, device, stream, correlation]: [Cell<'_>; 5], row: GpuRow) {
    let (Some(start_ns), Some(end_ns), Some(device)) = (start.int(), end.int(), device.int()) else {
        return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
    };
    let correlation = correlation.int().filter(|&id| id != 0);
    trace.push_gpu(GpuRow { start_ns, end_ns, device, stream: stream.int(), correlation, ..row }, None);
}

impl Dump<'_> {
    pub(super) fn read_gpu_work(&mut self, detail: Detail) -> Result<(), Failure> {
        // Timelines fill the first table, metric runs the second; the third holds kernels that
        // other kernels launched.
        for kind in ["CONCURRENT_KERNEL", "KERNEL", "CDP_KERNEL"] {
            self.read_kernels(kind, detail)?;
        }
        self.read_copies("MEMCPY")?;
        self.read_copies("MEMCPY2")?;
        self.read_memsets()?;
        self.read_graph_launches()
    }

    fn read_kernels(&mut self, kind: &str, detail: Detail) -> Result<(), Failure> {
        #[rustfmt::skip]
        let mut columns = [
            "start", "end", "deviceId", "streamId", "correlationId", "name",
            "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
            "registersPerThread", "staticSharedMemory", "dynamicSharedMemory",
        ];
        if detail < Detail::Everything {
            // From the grid on.
            columns[6..].fill("");
        }
        self.database.scan_into(
            &mut self.trace,
            &activity_table(kind),
            columns,
            |trace, names: &mut Names, cells| {
                let [shared @ .., name, gx, gy, gz, bx, by, bz, registers, static_bytes, dynamic_bytes] = cells;
                let shared_memory = static_bytes.int::<u32>().zip(dynamic_bytes.int());
                let name = names.of(name, || self.strings.intern(name, &mut trace.texts));
                let row = GpuRow {
                    kind: GpuKind::Kernel,
                    name: name.unwrap_or_else(|| trace.texts.intern("(unnamed kernel)")),
                    grid_x: gx.int(),
                    grid_y: gy.int(),
                    grid_z: gz.int(),
                    block_x: bx.int(),
                    block_y: by.int(),
                    block_z: bz.int(),
                    registers_per_thread: registers.int(),
                    shared_memory_bytes: shared_memory.and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)),
                    ..GpuRow::default()
                };
                push(trace, shared, row);
            },
        )?;
        Ok(())
    }

    fn read_copies(&mut self, kind: &str) -> Result<(), Failure> {
        let columns =
            ["start", "end", "deviceId", "streamId", "correlationId", "copyKind", "srcKind", "dstKind", "bytes"];
        self.database.scan_into(
            &mut self.trace,
            &activity_table(kind),
            columns,
            |trace, names: &mut Names, cells| {
                let [shared @ .., copy_kind, source, destination, bytes] = cells;
                let short_form = copy_kind.int().and_then(copy_kind_name);
                let name = || format!("[CUDA memcpy {}]", short_form.unwrap_or("unknown"));
                let row = GpuRow {
                    kind: GpuKind::Copy,
                    name: names.of(copy_kind, || Some(trace.texts.intern(&name()))).unwrap_or_default(),
                    bytes: bytes.int(),
                    direction: short_form.and_then(|name| copy_direction(name.as_bytes())),
                    source_memory: source.int().and_then(memory_kind),
                    destination_memory: destination.int().and_then(memory_kind),
                    ..GpuRow::default()
                };
                push(trace, shared, row);
            },
        )?;
        Ok(())
    }

    fn read_memsets(&mut self) -> Result<(), Failure> {
        let columns = ["start", "end", "deviceId", "streamId", "correlationId", "memoryKind", "bytes"];
        let name = self.trace.texts.intern("[CUDA memset]");
        self.database.scan(&activity_table("MEMSET"), columns, |[shared @ .., memory, bytes]| {
            let destination_memory = memory.int().and_then(memory_kind);
            let row =
                GpuRow { kind: GpuKind::Memset, name, bytes: bytes.int(), destination_memory, ..GpuRow::default() };
            push(&mut self.trace, shared, row);
        })
    }

    fn read_graph_launches(&mut self) -> Result<(), Failure> {
        let columns = ["start", "end", "deviceId", "streamId", "correlationId"];
        let name = self.trace.texts.intern("[CUDA graph]");
        self.database.scan(&activity_table("GRAPH_TRACE"), columns, |shared| {
            push(&mut self.trace, shared, GpuRow { kind: GpuKind::Graph, name, ..GpuRow::default() });
        })
    }
}
