//! The export's kernels, copies, memsets, whole-graph launches and device allocations.

use std::collections::BTreeSet;

use super::workers::Workers;
use super::{Export, process_and_thread, process_id};
use crate::formats::common::cuda::{copy_direction, copy_kind_name, memory_kind};
use crate::sqlite::{Cell, Database, Names};
use crate::tables::builder::TraceBuilder;
use crate::tables::diagnostics::INCOMPLETE_EVENTS;
use crate::tables::error::Failure;
use crate::tables::labels::{GpuKind, MemoryKind};
use crate::tables::options::Detail;
use crate::tables::schema::{AllocationRow, GpuRow};
use crate::tables::{Interner, Text};

/// Copy kinds 11 to 13, which follow CUPTI's ten.
const UNIFIED_COPY_KINDS: [&str; 3] = ["HtoD", "DtoH", "DtoD"];
/// `memoryOperationType` of an allocation; the other value is a free.
const ALLOCATION: i64 = 0;

/// The activity table of that kind, under a versioned name if that is the one present.
pub(super) fn activity_table(database: &Database, kind: &str) -> String {
    let names = ["_V3", "_V2", ""].map(|version| format!("CUPTI_ACTIVITY_KIND_{kind}{version}"));
    names.into_iter().find(|name| database.has_table(name)).unwrap_or_default()
}

/// Nsight's memory kinds are one below CUPTI's.
fn memory(kind: Cell<'_>) -> Option<MemoryKind> {
    memory_kind(kind.int::<i64>()?.checked_add(1)?)
}

/// A process, and its own number for a GPU.
type Launcher = (Option<i64>, i32);

/// What is known in one part of a table of GPU work.
#[derive(Default)]
struct Part {
    names: Names,
    busy: BTreeSet<i64>,
    /// With the process and the GPU as the tables have them.
    latest: Option<(Launcher, Option<Text>, i32)>,
}

/// Reads a table whose first six columns are those that all GPU work has. `describe` makes a row of the others.
fn read_work<const N: usize>(
    (database, kind): (&Database, &str),
    (trace, workers): (&mut TraceBuilder, &mut Workers),
    columns: [&str; N],
    describe: impl Fn(&mut Interner, &mut Names, &[Cell<'_>; N]) -> GpuRow + Sync,
) -> Result<(), Failure> {
    let parts =
        database.scan_into(trace, &activity_table(database, kind), columns, |trace, part: &mut Part, cells| {
            let [start, end, device, stream, correlation, process, ..] = cells[..] else { return };
            let (Some(start_ns), Some(end_ns), Some(device)) = (start.int(), end.int(), device.int()) else {
                return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
            };
            let launcher @ (process, _) = (process.int().map(process_id), device);
            let (_, process, device) = part.latest.filter(|latest| latest.0 == launcher).unwrap_or_else(|| {
                part.busy.extend(process);
                *part.latest.insert((
                    launcher,
                    process.map(|id| trace.texts.intern_number(id)),
                    workers.gpu(process, device),
                ))
            });
            let (row, correlation) =
                (describe(&mut trace.texts, &mut part.names, &cells), correlation.int().filter(|&id| id != 0));
            trace
                .push_gpu(GpuRow { start_ns, end_ns, device, stream: stream.int(), correlation, process, ..row }, None);
        })?;
    workers.busy.extend(parts.into_iter().flat_map(|part| part.busy));
    Ok(())
}

impl Export<'_> {
    pub(super) fn read_gpu_work(&mut self, detail: Detail) -> Result<(), Failure> {
        self.read_kernels(detail)?;
        self.read_copies()?;
        self.read_memsets()?;
        self.read_graph_launches()
    }

    fn read_kernels(&mut self, detail: Detail) -> Result<(), Failure> {
        #[rustfmt::skip]
        let mut columns = [
            "start", "end", "deviceId", "streamId", "correlationId", "globalPid", "demangledName", "shortName",
            "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
            "registersPerThread", "staticSharedMemory", "dynamicSharedMemory",
        ];
        if detail < Detail::Everything {
            // From the grid on.
            columns[8..].fill("");
        }
        read_work(
            (self.database, "KERNEL"),
            (&mut self.trace, &mut self.workers),
            columns,
            #[inline(always)]
            |texts, names, cells| {
                let [.., name, short_name, gx, gy, gz, bx, by, bz, registers, static_bytes, dynamic_bytes] = *cells;
                let name = names.of(name, || self.strings.intern(name, texts));
                let name = name.or_else(|| self.strings.intern(short_name, texts));
                let shared_memory = static_bytes.int::<u32>().zip(dynamic_bytes.int());
                GpuRow {
                    kind: GpuKind::Kernel,
                    name: name.unwrap_or_else(|| texts.intern("(unnamed kernel)")),
                    grid_x: gx.int(),
                    grid_y: gy.int(),
                    grid_z: gz.int(),
                    block_x: bx.int(),
                    block_y: by.int(),
                    block_z: bz.int(),
                    registers_per_thread: registers.int(),
                    shared_memory_bytes: shared_memory.and_then(|(fixed, dynamic)| fixed.checked_add(dynamic)),
                    ..GpuRow::default()
                }
            },
        )
    }

    fn read_copies(&mut self) -> Result<(), Failure> {
        #[rustfmt::skip]
        let columns = [
            "start", "end", "deviceId", "streamId", "correlationId", "globalPid",
            "copyKind", "srcKind", "dstKind", "bytes",
        ];
        read_work(
            (self.database, "MEMCPY"),
            (&mut self.trace, &mut self.workers),
            columns,
            |texts, names, &[.., kind, source, destination, bytes]| {
                let copy_kind = kind.int::<usize>().unwrap_or(0);
                let (what, short_form) = match copy_kind.checked_sub(11).and_then(|index| UNIFIED_COPY_KINDS.get(index))
                {
                    Some(&short_form) => ("CUDA Unified Memory memcpy", short_form),
                    None => ("CUDA memcpy", copy_kind_name(copy_kind).unwrap_or("unknown")),
                };
                GpuRow {
                    kind: GpuKind::Copy,
                    name: names.of(kind, || Some(texts.intern(&format!("[{what} {short_form}]")))).unwrap_or_default(),
                    bytes: bytes.int(),
                    direction: copy_direction(short_form.as_bytes()),
                    source_memory: memory(source),
                    destination_memory: memory(destination),
                    ..GpuRow::default()
                }
            },
        )
    }

    fn read_memsets(&mut self) -> Result<(), Failure> {
        let columns = ["start", "end", "deviceId", "streamId", "correlationId", "globalPid", "memKind", "bytes"];
        read_work(
            (self.database, "MEMSET"),
            (&mut self.trace, &mut self.workers),
            columns,
            |texts, _, &[.., kind, bytes]| {
                let (name, destination_memory) = (texts.intern("[CUDA memset]"), memory(kind));
                GpuRow { kind: GpuKind::Memset, name, bytes: bytes.int(), destination_memory, ..GpuRow::default() }
            },
        )
    }

    fn read_graph_launches(&mut self) -> Result<(), Failure> {
        let columns = ["start", "end", "deviceId", "streamId", "correlationId", "globalPid"];
        read_work((self.database, "GRAPH_TRACE"), (&mut self.trace, &mut self.workers), columns, |texts, _, _| GpuRow {
            kind: GpuKind::Graph,
            name: texts.intern("[CUDA graph]"),
            ..GpuRow::default()
        })
    }

    /// Recorded with `--cuda-memory-usage=true`.
    pub(super) fn read_allocations(&mut self) -> Result<(), Failure> {
        let columns = ["start", "globalPid", "deviceId", "address", "bytes", "memKind", "memoryOperationType"];
        let mut rows = Vec::new();
        let trace = &mut self.trace;
        self.database.scan("CUDA_GPU_MEMORY_USAGE_EVENTS", columns, |cells| {
            let [time, process, device, address, bytes, kind, operation] = cells;
            let (Some(time_ns), Some(device), Some(bytes @ 0..), Some(operation)) =
                (time.int(), device.int(), bytes.int::<i64>(), operation.int::<i64>())
            else {
                return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
            };
            let is_host = matches!(memory(kind), Some(MemoryKind::Pageable | MemoryKind::Pinned));
            rows.push(AllocationRow {
                device: (!is_host).then(|| self.workers.gpu(process.int().map(process_id), device)),
                process: process_and_thread(process.int(), &mut trace.texts)[0],
                time_ns: Some(time_ns),
                address: address.int().map(i64::cast_unsigned),
                bytes: if operation == ALLOCATION { bytes } else { -bytes },
                ..AllocationRow::default()
            });
        })?;
        rows.sort_by_key(|row| row.time_ns);
        rows.into_iter().for_each(|row| trace.allocations.push(row));
        Ok(())
    }
}
