//! Kineto's operators, annotations, steps, API calls and memory events.

use super::rocm::MemoryCall;
use super::{Events, Identity};
use crate::json::{Event, Value};
use crate::tables::Text;
use crate::tables::labels::{Api, RangeKind};
use crate::tables::schema::{AllocationRow, CallRow, RangeRow};

const STEP_PREFIX: &[u8] = b"ProfilerStep#";
/// `c10::DeviceType::CPU`; every other type is an accelerator.
const CPU_DEVICE_TYPE: i64 = 0;

impl<const DEPTH: u8> Events<DEPTH> {
    pub(super) fn range(&mut self, event: &Event<'_>, kind: RangeKind) -> Option<()> {
        let (start_ns, end_ns) = event.span_ns()?;
        let Identity { process, thread, name } = self.identity(event, true);
        let mut row = RangeRow { kind, process, thread, start_ns, end_ns, name, ..RangeRow::default() };
        // A Python frame's `pid` can be anything.
        if kind != RangeKind::PythonFrame {
            self.note_host(row.process, event);
        }
        if let Some(number) = event.name().raw().strip_prefix(STEP_PREFIX) {
            row.kind = RangeKind::Step;
            row.step = std::str::from_utf8(number).ok().and_then(|number| number.parse().ok());
        }
        for (key, value) in event.args() {
            match key {
                b"External id" | b"external id" if Self::HAS_TIES => {
                    row.external_id = value.int().filter(|&id| id != 0)
                }
                b"Sequence number" if Self::HAS_TIES => row.sequence_number = value.int().filter(|&number| number >= 0),
                b"Fwd thread id" if Self::HAS_TIES => row.forward_thread = value.int().filter(|&number| number >= 0),
                b"Input Dims" | b"Input dims" => row.input_shapes = self.compact_json(value),
                b"Input type" => row.input_types = self.compact_json(value),
                b"Call stack" => row.stack = self.stack(value),
                b"Concrete Inputs" => row.input_values = self.compact_json(value),
                _ => {}
            }
        }
        self.trace.push_range(row, Some(event.position));
        Some(())
    }

    #[inline(always)]
    fn note_host(&mut self, process: Option<Text>, event: &Event<'_>) {
        if let Some(process) = process {
            self.lanes.note_host(process, event, self.trace.gpu.len(), self.trace.waits.len());
        }
    }

    /// Kineto lists an operator's frames from the inside out.
    fn stack(&mut self, value: Value<'_>) -> Option<Text> {
        let frames = value.text();
        let outermost_first = Vec::from_iter(frames.rsplit(';').filter(|frame| !frame.is_empty())).join(";");
        (!outermost_first.is_empty()).then(|| self.trace.texts.intern(&outermost_first))
    }

    /// An empty list is what Kineto writes when it recorded nothing.
    fn compact_json(&mut self, value: Value<'_>) -> Option<Text> {
        let text = match self.compacted.get(value.raw()) {
            Some(&text) => text,
            None => {
                let compact = value.compact();
                let text = if *compact == *b"[]" { Text::default() } else { self.trace.texts.intern_bytes(&compact) };
                self.compacted.insert(value.raw().into(), text);
                text
            }
        };
        (text != Text::default()).then_some(text)
    }

    pub(super) fn call(&mut self, event: &Event<'_>, api: Api) -> Option<()> {
        let (start_ns, end_ns) = event.span_ns()?;
        let correlation = event.arg("correlation").int();
        let Identity { process, thread, name } = self.identity(event, true);
        self.note_host(process, event);
        if event.name().raw().starts_with(b"hipMem") {
            self.memory_calls.extend(MemoryCall::of(event, process));
        }
        self.trace
            .push_call(CallRow { api, process, thread, start_ns, end_ns, name, correlation }, Some(event.position));
        Some(())
    }

    pub(super) fn allocation(&mut self, event: &Event<'_>) -> Option<()> {
        let is_host = event.arg("Device Type").int::<i64>()? == CPU_DEVICE_TYPE;
        let total_bytes = |key| event.arg(key).int().filter(|&bytes| bytes >= 0);
        let row = AllocationRow {
            device: if is_host { None } else { Some(event.arg("Device Id").int()?) },
            process: self.text(event.pid()),
            thread: self.text(event.tid()),
            time_ns: Some(event.ts().micros_as_ns()?),
            address: event.arg("Addr").int().map(i64::cast_unsigned),
            bytes: event.arg("Bytes").int()?,
            allocated_bytes: total_bytes("Total Allocated"),
            // The host allocator has no pool, and writes 0.
            reserved_bytes: total_bytes("Total Reserved").filter(|&bytes| bytes > 0 || !is_host),
            ..AllocationRow::default()
        };
        self.trace.allocations.push(row);
        Some(())
    }
}
