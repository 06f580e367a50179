//! The tables of a trace, each declared once.
//!
//! Times are nanoseconds on the source's own clock; adding `clock_origin_ns` gives Unix time.
//! What a format lacks is null. Process and thread ids are text, as some writers use words or
//! numbers beyond 64 bits.

use arrow_array::ArrayRef;
use arrow_schema::Field;

use super::cell::Cell;
use super::column::{AnyColumn, Frozen, Growing};
use super::labels::*;
use super::row::Row;
use super::text::Text;

/// Declares a row struct, its Arrow schema (with each column's description) and its storage.
macro_rules! table {
    ($(
        $(#[doc = $doc:literal])+
        $table:literal: $Name:ident { $($(#[doc = $column_doc:literal])+ $column:ident: $Cell:ty,)+ }
    )*) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $Name { $($(#[doc = $column_doc])+ pub $column: $Cell,)+ }

        const _: () = {
            #[derive(Default)]
            pub struct GrowingColumns { $($column: Growing<$Cell>,)+ }
            #[derive(Clone)]
            pub struct FrozenColumns { $($column: Frozen<$Cell>,)+ }

            impl Row for $Name {
                const TABLE: &'static str = $table;
                type Growing = GrowingColumns;
                type Frozen = FrozenColumns;

                fn fields() -> Vec<Field> {
                    vec![$(<$Cell>::field(stringify!($column), concat!($($column_doc),+)),)+]
                }
                #[inline(always)]
                fn push(self, columns: &mut GrowingColumns, index: usize) {
                    $(columns.$column.push(index, self.$column);)+
                }
                fn each(columns: &mut GrowingColumns) -> Vec<(&'static str, &mut dyn AnyColumn)> {
                    vec![$((stringify!($column), &mut columns.$column),)+]
                }
                fn append(columns: &mut GrowingColumns, index: usize, more: &GrowingColumns) {
                    $(columns.$column.append(index, &more.$column);)+
                }
                #[inline(always)]
                fn peek(columns: &GrowingColumns, index: usize) -> Self {
                    Self { $($column: columns.$column.get(index),)+ }
                }
                fn freeze(columns: GrowingColumns) -> FrozenColumns {
                    FrozenColumns { $($column: columns.$column.freeze(),)+ }
                }
                #[inline(always)]
                fn get(columns: &FrozenColumns, index: usize) -> Self {
                    Self { $($column: columns.$column.get(index),)+ }
                }
                #[inline(always)]
                fn each_in_block(columns: &FrozenColumns, number: usize, len: usize, mut visit: impl FnMut(usize, Self)) {
                    $(let $column = columns.$column.block(number);)+
                    for row in 0..len {
                        visit(row, Self { $($column: $column.get(row),)+ });
                    }
                }
                fn array(columns: &FrozenColumns, name: &str, rows: &[u32], texts: &ArrayRef) -> Option<ArrayRef> {
                    match name {
                        $(stringify!($column) => Some(columns.$column.array(rows, texts)),)+
                        _ => None,
                    }
                }
            }
        };
    )*};
}

table! {
    /// The input that the other tables came from.
    "sources": SourceRow {
        /// The input's path from where `convert` ran, or else the end of it. It names no user or machine.
        path: Text,
        /// The name of its format.
        format: Text,
        /// What it can say about time.
        kind: SourceKind,
        /// Its rank in a distributed job.
        rank: Option<i64>,
        /// The number of ranks in that job.
        world_size: Option<i64>,
        /// The Unix time at which its clock read zero.
        clock_origin_ns: Option<i64>,
        /// The machine's logical CPUs.
        cpu_count: Option<u32>,
        /// An opaque number, the same for the sources of one machine.
        machine_id: Option<i64>,
        /// Samples in one step over all ranks, where the input states it.
        global_batch_size: Option<i64>,
        /// Whether the input declares itself generated rather than measured.
        synthetic: bool,
        /// The lowest rank that works on the same batch, where the input names tensor-, pipeline- or
        /// context-parallel groups.
        batch_group: Option<i64>,
        /// For one of several workers of a file, when the GPU work of all of them began.
        file_start_ns: Option<i64>,
        /// When it ended.
        file_end_ns: Option<i64>,
    }

    /// A worker process of an input that holds several.
    "processes": ProcessRow {
        /// The id that the other tables use for it.
        process: Text,
        /// Its rank in a distributed job.
        rank: Option<i64>,
        /// As `batch_group` in `sources`.
        batch_group: Option<i64>,
    }

    /// A stretch in which the profiler was on, in an input that holds several. Nothing is known of
    /// the time between them.
    "captures": CaptureRow {
        /// When it began.
        start_ns: i64,
        /// When it ended.
        end_ns: i64,
    }

    /// A GPU that the input describes, used or not.
    "devices": DeviceRow {
        /// The number that the other tables use for this GPU.
        device: i32,
        /// The GPU's UUID, as `nvidia-smi -L` spells it.
        uuid: Option<Text>,
        /// The model name.
        name: Option<Text>,
        /// The number of multiprocessors (compute units on AMD).
        sm_count: Option<i32>,
        /// The size of its memory.
        memory_bytes: Option<i64>,
        /// The major part of its compute capability.
        compute_major: Option<i32>,
        /// The minor part of its compute capability.
        compute_minor: Option<i32>,
    }

    /// A kernel, copy, memset or whole-graph launch.
    "gpu": GpuRow {
        /// Which of those it is.
        kind: GpuKind,
        /// The GPU that ran it.
        device: i32,
        /// Its stream. Work on one stream can overlap.
        stream: Option<i64>,
        /// The host process that launched it, in an input that holds several.
        process: Option<Text>,
        /// When it began.
        start_ns: i64,
        /// When it ended.
        end_ns: i64,
        /// The full demangled kernel name, or the writer's name for other work.
        name: Text,
        /// Joins to the launch in `calls`. The nodes of a graph share one value.
        correlation: Option<i64>,
        /// The writer's id of the launching range. Some writers only repeat `correlation`.
        external_id: Option<i64>,
        /// The launching operator, where the writer names it on the GPU event.
        operator: Option<Text>,
        /// The number of the step that owns it, where the writer gives one on the GPU event.
        step: Option<i64>,
        /// The size of a copy or memset.
        bytes: Option<i64>,
        /// Which way a copy went.
        direction: Option<CopyDirection>,
        /// The memory that a copy read.
        source_memory: Option<MemoryKind>,
        /// The memory that a copy or memset wrote.
        destination_memory: Option<MemoryKind>,
        /// Blocks along x.
        grid_x: Option<u32>,
        /// Blocks along y.
        grid_y: Option<u32>,
        /// Blocks along z.
        grid_z: Option<u32>,
        /// Threads of a block along x.
        block_x: Option<u32>,
        /// Threads of a block along y.
        block_y: Option<u32>,
        /// Threads of a block along z.
        block_z: Option<u32>,
        /// Registers that each thread uses.
        registers_per_thread: Option<u32>,
        /// Static and dynamic shared memory of a block.
        shared_memory_bytes: Option<u32>,
        /// The collective that a communication kernel performs, such as `allreduce`.
        collective: Option<Text>,
        /// The larger of the collective's input and output on this rank.
        collective_bytes: Option<i64>,
        /// The number of ranks in the collective.
        group_size: Option<u32>,
        /// The name of the collective's process group.
        process_group: Option<Text>,
    }

    /// What other workers of the same file ran on a GPU on which this one ran most.
    "neighbours": NeighbourRow {
        /// As in `gpu`.
        kind: GpuKind,
        /// As in `gpu`.
        device: i32,
        /// As in `gpu`.
        start_ns: i64,
        /// As in `gpu`.
        end_ns: i64,
        /// As in `gpu`.
        name: Text,
    }

    /// A GPU on which this worker ran less than another of the same file, whose `neighbours` has that work too.
    "borrowed": BorrowedRow {
        /// As in `gpu`.
        device: i32,
    }

    /// A CUDA or HIP API call.
    "calls": CallRow {
        /// Runtime or driver.
        api: Api,
        /// The calling process.
        process: Option<Text>,
        /// The calling thread.
        thread: Option<Text>,
        /// When it was entered.
        start_ns: i64,
        /// When it returned.
        end_ns: i64,
        /// The function's name.
        name: Text,
        /// Joins to the work that it launched in `gpu`; unique within a process only.
        correlation: Option<i64>,
    }

    /// A host interval: an operator, annotation, step or Python frame. A mark has no length.
    "ranges": RangeRow {
        /// Which of those it is.
        kind: RangeKind,
        /// Its process.
        process: Option<Text>,
        /// The thread on which it began.
        thread: Option<Text>,
        /// When it began.
        start_ns: i64,
        /// When it ended.
        end_ns: i64,
        /// Its name.
        name: Text,
        /// Its NVTX domain, unless that is the default one.
        domain: Option<Text>,
        /// The writer's number for a step.
        step: Option<i64>,
        /// The writer's id for it; see `external_id` in `gpu`.
        external_id: Option<i64>,
        /// Pairs a forward operator with its backward one.
        sequence_number: Option<i64>,
        /// For a backward operator, the writer's own number for the thread of its forward one; else 0.
        forward_thread: Option<i64>,
        /// The shapes of an operator's inputs, as compact JSON: `[[32,64],[]]`.
        input_shapes: Option<Text>,
        /// The types of those inputs, as compact JSON.
        input_types: Option<Text>,
        /// The values of the scalar inputs, as compact JSON.
        input_values: Option<Text>,
        /// The Python frames that called an operator, where the writer lists them: outermost first, joined by `;`.
        stack: Option<Text>,
    }

    /// A recorded wait for a stream, an event or a GPU, or the recording of such an event.
    "waits": WaitRow {
        /// Which of those it is.
        kind: WaitKind,
        /// The GPU concerned.
        device: Option<i32>,
        /// The host process that asked for it, in an input that holds several.
        process: Option<Text>,
        /// The stream that waits, that the host waits for, or that the event is recorded on.
        stream: Option<i64>,
        /// When it began.
        time_ns: Option<i64>,
        /// Joins to the call that asked for it in `calls`.
        correlation: Option<i64>,
        /// The id of the event, which can be recorded many times.
        event: Option<i64>,
        /// The stream on which the awaited event was recorded, where the writer says.
        awaited_stream: Option<i64>,
        /// The `correlation` of the call that recorded the awaited event, where the writer says.
        record_correlation: Option<i64>,
    }

    /// A recorded tie from a forward operator to its backward one.
    "flows": FlowRow {
        /// The process of both.
        process: Option<Text>,
        /// The thread of the forward operator.
        from_thread: Option<Text>,
        /// The start of the forward operator.
        from_ns: i64,
        /// The thread of the backward operator.
        to_thread: Option<Text>,
        /// The start of the backward operator.
        to_ns: i64,
    }

    /// An allocation or a free.
    "allocations": AllocationRow {
        /// The GPU whose memory it is; null for host memory.
        device: Option<i32>,
        /// The allocating process.
        process: Option<Text>,
        /// The allocating thread.
        thread: Option<Text>,
        /// When it happened; null for memory held before the capture, or in a dump without times.
        time_ns: Option<i64>,
        /// The block's address.
        address: Option<u64>,
        /// The change in use: positive to allocate, negative to free.
        bytes: i64,
        /// The allocator's own total in use afterwards.
        allocated_bytes: Option<i64>,
        /// The allocator's own total taken from the driver afterwards.
        reserved_bytes: Option<i64>,
        /// What the block is for, where the writer says.
        category: Option<MemoryCategory>,
        /// The tensor, layer or operator that owns the block, where the writer says.
        owner: Option<Text>,
        /// The call stack that allocated the block: frames, outermost first, joined by `;`.
        stack: Option<Text>,
    }

    /// A sampled or logged value.
    "samples": SampleRow {
        /// What was measured, with its unit.
        quantity: Quantity,
        /// The writer's own name for it, where the quantity leaves a choice.
        name: Option<Text>,
        /// When it was taken: the end of its interval, if it has one.
        time_ns: Option<i64>,
        /// The length of the interval that it covers.
        duration_ns: Option<i64>,
        /// The GPU that it describes.
        device: Option<i32>,
        /// The process that it describes.
        process: Option<Text>,
        /// The thread that it describes.
        thread: Option<Text>,
        /// The training step at which it was logged.
        step: Option<i64>,
        /// The value.
        value: f64,
    }

    /// A hardware-counter value of one launch, or of all launches of a kernel.
    "metrics": MetricRow {
        /// The GPU on which it was measured.
        device: Option<i32>,
        /// The kernel's full demangled name.
        kernel: Text,
        /// The writer's id of one launch, which joins to `gpu` where that has rows; null for a mean
        /// over launches.
        correlation: Option<i64>,
        /// The number of launches behind the value.
        launches: i64,
        /// The summed duration of those launches.
        duration_ns: Option<i64>,
        /// The writer's name for the metric.
        name: Text,
        /// The unit of the value.
        unit: Option<Text>,
        /// The value, or its mean over the launches.
        value: f64,
    }

    /// A row of an input that has totals but no timeline.
    "totals": TotalRow {
        /// The kind of GPU work; null for API calls and other host work.
        kind: Option<GpuKind>,
        /// The GPU that ran it.
        device: Option<i32>,
        /// The name of the kernel, copy or call.
        name: Text,
        /// How often it ran.
        count: i64,
        /// Its summed duration.
        total_ns: Option<i64>,
        /// Its shortest duration.
        min_ns: Option<i64>,
        /// Its longest duration.
        max_ns: Option<i64>,
        /// The bytes that all of these copies moved.
        bytes: Option<i64>,
        /// Which way the copies went.
        direction: Option<CopyDirection>,
    }

    /// One kind of thing that was skipped or repaired.
    "diagnostics": DiagnosticRow {
        /// A stable name for it, such as `lost_records`.
        code: Text,
        /// How much it matters.
        severity: Severity,
        /// How often it happened.
        count: u64,
        /// The byte offset of its first case, in the decompressed input.
        position: Option<u64>,
        /// What happened, and what to try.
        message: Text,
    }
}
