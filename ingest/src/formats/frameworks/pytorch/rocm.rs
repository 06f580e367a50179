//! ROCm's copies and memsets, which may lack their size or be recorded as kernels. Their calls tell.

use foldhash::HashMap;

use crate::formats::common::framework::direction_in;
use crate::json::Event;
use crate::tables::Text;
use crate::tables::builder::TraceBuilder;
use crate::tables::labels::{CopyDirection, GpuKind};
use crate::tables::schema::GpuRow;

/// The runtime's own kernels, with which it does many copies and all fills.
const RUNTIME_KERNEL: &str = "__amd_rocclr_";
/// A transfer that is no kernel at all.
const TRANSFER: &str = "MEMORY_COPY_";

/// The values of `hipMemcpyKind` that name a direction.
const DIRECTIONS: [CopyDirection; 4] = [
    CopyDirection::HostToHost,
    CopyDirection::HostToDevice,
    CopyDirection::DeviceToHost,
    CopyDirection::DeviceToDevice,
];

/// A call that copies or fills.
#[derive(Clone, Copy)]
pub(super) struct MemoryCall {
    pub process: Option<Text>,
    correlation: i64,
    kind: GpuKind,
    bytes: Option<i64>,
    direction: Option<CopyDirection>,
}

impl MemoryCall {
    pub fn of(event: &Event<'_>, process: Option<Text>) -> Option<Self> {
        let name = event.name().text();
        let (kind, direction) = if name.starts_with("hipMemcpy") {
            let stated = event.arg("kind").int().and_then(|kind: usize| DIRECTIONS.get(kind).copied());
            (GpuKind::Copy, direction_in(&name).or(stated))
        } else {
            name.starts_with("hipMemset").then_some((GpuKind::Memset, None))?
        };
        let bytes = event.arg("size").int::<i64>().or_else(|| event.arg("bytes").int()).filter(|&bytes| bytes >= 0);
        Some(Self { process, correlation: event.arg("correlation").int()?, kind, bytes, direction })
    }
}

/// Workers must be settled first, as ids repeat between them.
pub(super) fn complete_copies(calls: &[MemoryCall], trace: &mut TraceBuilder) {
    let TraceBuilder { gpu, texts, processes, .. } = trace;
    if calls.is_empty() && !texts.ids().any(|id| texts.get(id).starts_with(TRANSFER)) {
        return;
    }
    let call_key = |call: &MemoryCall| (call.process.filter(|_| !processes.is_empty()), Some(call.correlation));
    let key = |row: &GpuRow| (row.process, row.correlation);
    let mut calls: HashMap<_, (MemoryCall, u64)> = calls.iter().map(|call| (call_key(call), (*call, 0))).collect();
    gpu.revise(|row| {
        let (name, call) = (texts.get(row.name), calls.get_mut(&key(row)));
        if row.kind == GpuKind::Kernel && name.starts_with(TRANSFER) {
            (row.kind, row.direction) = (GpuKind::Copy, direction_in(name));
        }
        if let Some((call, pieces)) = call {
            *pieces += 1;
            if row.kind == GpuKind::Kernel && name.starts_with(RUNTIME_KERNEL) {
                (row.kind, row.direction) = (call.kind, call.direction);
            }
        }
    });
    // The runtime can split one call into several copies, of unknown sizes.
    gpu.revise(|row| {
        if let (GpuKind::Copy | GpuKind::Memset, Some((call, 1))) = (row.kind, calls.get(&key(row))) {
            row.bytes = row.bytes.or(call.bytes);
        }
    });
}
