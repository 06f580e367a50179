//! The Chrome traces of `torch.profiler` (Kineto), from 2021 on, for CUDA, ROCm, Intel GPUs and MTIA.
//!
//! Events are told apart by `cat` alone, in both generations of its spelling: a Python frame can
//! have the same `pid` as a GPU.

mod capture;
mod flows;
mod gpu;
mod groups;
mod host;
mod lanes;
mod launchers;
mod mtia;
mod rocm;
mod routes;
mod waits;
mod workers;

use self::groups::BatchGroups;
use crate::json::{ChromeJson, Collector, Document, Event, Members, Survey, Value};
use crate::tables::Text;
use crate::tables::builder::TraceBuilder;
use crate::tables::diagnostics::{Fault, INCOMPLETE_EVENTS, UNKNOWN_EVENTS};
use crate::tables::format::{Format, Traces};
use crate::tables::labels::{Api, GpuKind, RangeKind, Severity, SourceKind};
use crate::tables::options::{Detail, ReadOptions, needs_ties};
use crate::tables::schema::DeviceRow;

pub(crate) const FORMAT: Format<ChromeJson> = Format { name: "pytorch", recognises, read };

const NOT_WORK: Fault = Fault {
    code: "not_gpu_work",
    severity: Severity::Note,
    what: "Annotations, waits and profiler overhead were not counted as GPU work",
    advice: "",
};

/// Categories that mark a file without `schemaVersion`. `Kernel` does not: ONNX Runtime has it too.
const OWN_CATEGORIES: &[&str] = &[
    "Operator",
    "Runtime",
    "kernel",
    "cpu_op",
    "user_annotation",
    "python_function",
    "cuda_runtime",
    "cuda_driver",
    "xpu_runtime",
    "mtia_runtime",
    "mtia_ccp_events",
    "gpu_memcpy",
    "gpu_memset",
    "gpu_user_annotation",
    "cpu_instant_event",
    "ac2g",
    "async_cpu_to_gpu",
];

fn recognises(survey: &Survey) -> bool {
    let version = survey.members.get("schemaVersion");
    if version.is_known() {
        // PaddlePaddle writes a lookalike whose version is a string such as `1.0.2`.
        return version.int::<i64>().is_some();
    }
    OWN_CATEGORIES.iter().any(|category| survey.has_category(category))
}

fn read(document: Document<'_>, options: &ReadOptions) -> Traces {
    match options.detail {
        Detail::Everything => read_events::<WHOLE>(document),
        _ if has_origins(&document.survey) => read_events::<WITH_TIES>(document),
        _ => read_events::<BARE>(document),
    }
}

const BARE: u8 = 0;
const WITH_TIES: u8 = 1;
const WHOLE: u8 = 2;

/// Whether it was captured with shapes, stacks or modules. Frames come late in the file, but the header tells of them.
fn has_origins(survey: &Survey) -> bool {
    ["record_shapes", "with_stack", "with_modules", "kernscope"].iter().any(|key| survey.members.get(key).is_known())
        || ["Input Dims", "Input dims", "Call stack"].iter().any(|key| survey.has_arg(key))
        || survey.names.iter().any(|name| needs_ties(name))
}

fn read_events<const DEPTH: u8>(document: Document<'_>) -> Traces {
    let (mut events, members, diagnostics) = document.read::<Events<DEPTH>>()?;
    events.pair_flows();
    let mut trace = events.trace;
    trace.diagnostics.merge(diagnostics);
    read_metadata(&members, &mut trace);
    let described = described_devices(&members, &mut trace);
    workers::settle(&events.lanes, &described, &BatchGroups::of(members.get("distributedInfo")), &mut trace);
    rocm::complete_copies(&events.memory_calls, &mut trace);
    if trace.gpu.is_empty() && !trace.metrics.is_empty() {
        trace.source.kind = SourceKind::MetricRun;
    }
    Ok(vec![trace])
}

fn read_metadata(members: &Members, trace: &mut TraceBuilder) {
    let distributed = members.get("distributedInfo");
    trace.source.rank = distributed.get("rank").int().filter(|&rank| rank >= 0);
    trace.source.world_size = distributed.get("world_size").int().filter(|&size| size > 0);
    // Without a base time, timestamps are Unix times themselves.
    trace.source.clock_origin_ns = Some(members.get("baseTimeNanoseconds").int().unwrap_or(0));
    trace.source.synthetic = members.get("synthetic").raw() == b"true";
    trace.set_machine(&members.get("host_name").bytes());
    capture::read(members.get("kernscope"), trace);
}

fn described_devices(members: &Members, trace: &mut TraceBuilder) -> Vec<DeviceRow> {
    let mut devices = Vec::new();
    for properties in members.get("deviceProperties").items() {
        let Some(device) = properties.get("id").int() else { continue };
        let name = properties.get("name").text();
        let name = (!name.is_empty()).then(|| trace.texts.intern(&name));
        devices.push(DeviceRow {
            device,
            uuid: None,
            name,
            sm_count: properties.get("numSms").int(),
            memory_bytes: properties.get("totalGlobalMem").int(),
            compute_major: properties.get("computeMajor").int(),
            compute_minor: properties.get("computeMinor").int(),
        });
    }
    devices
}

/// `DEPTH` is how much is read: a constant, so that what is skipped costs nothing.
#[derive(Default)]
struct Events<const DEPTH: u8> {
    trace: TraceBuilder,
    lanes: lanes::Lanes,
    memory_calls: Vec<rocm::MemoryCall>,
    flow_ends: Vec<flows::End>,
    /// Shapes repeat endlessly, so each spelling is compacted once.
    compacted: foldhash::HashMap<Box<[u8]>, Text>,
    /// Likewise the sizes of grids and blocks.
    grids: foldhash::HashMap<Box<[u8]>, [Option<u32>; 3]>,
    /// And what the name of a copy or memset says.
    routes: foldhash::HashMap<Text, routes::Route>,
    /// And the texts that the events of a stencil share.
    identities: Vec<Option<Identity>>,
}

#[derive(Clone, Copy)]
struct Identity {
    process: Option<Text>,
    /// Of the host's events only.
    thread: Option<Text>,
    name: Text,
}

impl<const DEPTH: u8> Events<DEPTH> {
    const HAS_TIES: bool = DEPTH >= WITH_TIES;
    const IS_WHOLE: bool = DEPTH == WHOLE;

    #[inline(always)]
    fn text(&mut self, value: Value<'_>) -> Option<Text> {
        if !value.is_known() {
            return None;
        }
        Some(self.trace.texts.intern_bytes(&value.id()))
    }

    #[inline(always)]
    fn identity(&mut self, event: &Event<'_>, is_host: bool) -> Identity {
        match event.stencil.and_then(|stencil| self.identities.get(stencil)) {
            Some(&Some(known)) => known,
            _ => self.new_identity(event, is_host),
        }
    }

    #[inline(never)]
    fn new_identity(&mut self, event: &Event<'_>, is_host: bool) -> Identity {
        let (process, thread) = (self.text(event.pid()), if is_host { self.text(event.tid()) } else { None });
        let identity = Identity { process, thread, name: self.text(event.name()).unwrap_or_default() };
        if let Some(stencil) = event.stencil {
            self.identities.resize(self.identities.len().max(stencil + 1), None);
            self.identities[stencil] = Some(identity);
        }
        identity
    }

    /// Reads an event that has a duration. `None` if it lacks something that its kind must have.
    #[inline]
    fn complete_event(&mut self, event: &Event<'_>) -> Option<()> {
        match event.cat().raw() {
            b"cpu_op" | b"Operator" => self.range(event, RangeKind::Operator),
            b"cuda_runtime" | b"Runtime" | b"xpu_runtime" => self.call(event, Api::Runtime),
            b"kernel" | b"Kernel" => self.gpu_work(event, GpuKind::Kernel),
            b"python_function" => self.range(event, RangeKind::PythonFrame),
            b"cuda_driver" | b"xpu_driver" => self.call(event, Api::Driver),
            b"gpu_memcpy" | b"Memcpy" => self.gpu_work(event, GpuKind::Copy),
            b"gpu_memset" | b"Memset" => self.gpu_work(event, GpuKind::Memset),
            b"user_annotation" => self.range(event, RangeKind::Annotation),
            b"mtia_ccp_events" => self.mtia_work(event),
            b"mtia_runtime" => self.mtia_call(event),
            b"cuda_profiler_range" => self.counters(event),
            b"cuda_sync" | b"cuda_event" => {
                self.wait(event);
                self.not_work(event)
            }
            b"gpu_user_annotation" | b"overhead" => self.not_work(event),
            // The span of the capture itself.
            b"Trace" => Some(()),
            _ => {
                self.unknown(event);
                Some(())
            }
        }
    }

    fn not_work(&mut self, event: &Event<'_>) -> Option<()> {
        self.trace.diagnostics.count_example(&NOT_WORK, None, &event.cat().text());
        Some(())
    }

    fn lane_name(&mut self, event: &Event<'_>) {
        if let Some((pid, (_, name))) = self.text(event.pid()).zip(event.args().next()) {
            self.lanes.note_name(pid, &name.text());
        }
    }

    fn unknown(&mut self, event: &Event<'_>) {
        let kind = format!("ph \"{}\" cat \"{}\"", event.ph().text(), event.cat().text());
        self.trace.diagnostics.count_example(&UNKNOWN_EVENTS, Some(event.position), &kind);
    }
}

impl<const DEPTH: u8> Collector for Events<DEPTH> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        let outcome = match event.ph().raw() {
            b"X" => self.complete_event(event),
            b"i" | b"I" if event.name().raw() == b"[memory]" => self.allocation(event),
            b"i" | b"I" if event.cat().raw() == b"cuda_event" => return self.wait(event),
            b"s" | b"f" if Self::HAS_TIES && matches!(event.cat().raw(), b"fwdbwd" | b"forward_backward") => {
                return self.flow_end(event);
            }
            b"M" if matches!(event.name().raw(), b"process_name" | b"process_labels") => return self.lane_name(event),
            // Other flows repeat the correlation ids; marks, counters and lane names have no duration.
            b"s" | b"f" | b"t" | b"i" | b"I" | b"C" | b"M" => return,
            _ => return self.unknown(event),
        };
        if outcome.is_none() {
            self.trace.diagnostics.count(&INCOMPLETE_EVENTS, Some(event.position));
        }
    }

    fn append(&mut self, next: Self) {
        let (gpu_rows, wait_rows) = (self.trace.gpu.len(), self.trace.waits.len());
        let new_ids = self.trace.append(next.trace);
        self.lanes.append(next.lanes, &new_ids, gpu_rows, wait_rows);
        self.flow_ends.extend(next.flow_ends.into_iter().map(|end| end.retext(&new_ids)));
        self.memory_calls.extend(next.memory_calls.into_iter().map(|mut call| {
            call.process = call.process.map(|process| new_ids[process.id() as usize]);
            call
        }));
    }
}
