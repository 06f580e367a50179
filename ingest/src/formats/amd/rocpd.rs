//! The database that rocprofv3 writes since ROCm 7.
//!
//! Each process has a set of tables whose names end in its UUID. Its command and environment are not read.

use serde_json::Value;

use super::rocm::{
    HostEvent, UNNAMED_KERNEL, UNREAD_COUNTERS, UNREAD_RECORDS, api_of_domain, kernel_name, push_work, with_grid,
};
use crate::formats::common::framework::direction_in;
use crate::sqlite::{ById, Cell, Database, Names, Sqlite, by_id};
use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;
use crate::tables::format::{Format, Traces};
use crate::tables::labels::{Api, GpuKind};
use crate::tables::options::{Detail, MIN_GPU_ROWS_TO_SKIP_HOST, ReadOptions};
use crate::tables::schema::{DeviceRow, GpuRow};

pub(crate) const FORMAT: Format<Sqlite> = Format { name: "rocpd", recognises, read };

const KERNELS: &str = "rocpd_kernel_dispatch";

fn recognises(database: &Database) -> bool {
    !database.suffixes_of(KERNELS).is_empty()
}

fn read(database: &Database, options: &ReadOptions) -> Traces {
    let read_run = |suffix| {
        let mut run = Run::new(database, suffix);
        run.read_names()?;
        let is_large = database.rows_at_most(&run.table("kernel_dispatch")) >= MIN_GPU_ROWS_TO_SKIP_HOST;
        if options.detail == Detail::GpuWork && is_large {
            let own_kernel_count = run.read_kernels(options.detail)?;
            run.trace.source.host_is_skipped = run.launch_count()?.is_some_and(|count| count <= own_kernel_count);
        }
        if !run.trace.source.host_is_skipped {
            // Any kernels so far lack their launches.
            (run.trace.gpu, run.trace.diagnostics) = Default::default();
            run.read_events()?;
            run.read_host()?;
            run.read_kernels(options.detail)?;
        }
        run.read_copies()?;
        run.count_unread()?;
        Ok(run.trace)
    };
    database.suffixes_of(KERNELS).into_iter().map(read_run).collect()
}

#[derive(Clone, Copy)]
struct Event {
    /// What a launch shares with its work; `correlation_id` is 0 throughout.
    stack_id: Option<u32>,
    api: Option<Api>,
}

struct Run<'a> {
    database: &'a Database,
    suffix: &'a str,
    trace: TraceBuilder,
    strings: ById<String>,
    /// The number of each agent that is a GPU.
    gpus: ById<i32>,
    pids: ById<i64>,
    events: ById<Event>,
    /// A marker's text, by its event.
    messages: foldhash::HashMap<i64, String>,
}

fn json(cell: Cell<'_>) -> Option<Value> {
    serde_json::from_slice(cell.bytes()?).ok()
}

fn correlation(events: &ById<Event>, event_id: Cell<'_>) -> Option<i64> {
    events.get(event_id.int())?.stack_id.map(i64::from)
}

/// Completes `row` with the columns that kernels and copies share, and stores it.
#[inline(always)]
fn push(
    trace: &mut TraceBuilder,
    (pids, events): (&ById<i64>, &ById<Event>),
    [start, end, pid, stream, queue, event]: [Cell<'_>; 6],
    device: Option<i32>,
    row: GpuRow,
) {
    let process = pids.get(pid.int()).map(|&pid| trace.texts.intern_number(pid));
    let row = GpuRow { process, stream: stream.int().or(queue.int()), correlation: correlation(events, event), ..row };
    push_work(trace, [start.int(), end.int()], device, row);
}

impl<'a> Run<'a> {
    fn new(database: &'a Database, suffix: &'a str) -> Self {
        let (trace, strings, gpus, pids, events, messages) = Default::default();
        Self { database, suffix, trace, strings, gpus, pids, events, messages }
    }

    fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    fn read_names(&mut self) -> Result<(), Failure> {
        let database = self.database;
        let mut guids = foldhash::HashSet::default();
        self.pids = by_id(database, &self.table("info_process"), ["id", "pid", "guid"], |[_, pid, guid]| {
            guids.insert(guid.bytes().map(<[u8]>::to_vec));
            pid.int()
        })?;
        if guids.len() > 1 {
            return Err(Failure::new(
                "several rocpd databases were joined into one set of tables, in which their ids collide",
                "Name the folder that holds the original databases",
            ));
        }
        self.strings =
            by_id(database, &self.table("string"), ["id", "string"], |[_, text]| Some(text.text()?.into_owned()))?;
        database.scan(&self.table("info_node"), ["hostname"], |[name]| {
            self.trace.set_machine(name.bytes().unwrap_or_default());
        })?;
        // Its `uuid` is the same for all GPUs of a model.
        let columns = ["id", "type", "absolute_index", "product_name", "extdata"];
        self.gpus = by_id(database, &self.table("info_agent"), columns, |[_, kind, index, name, more]| {
            let device = index.int().filter(|_| kind.bytes() == Some(b"GPU"))?;
            let name = name.text().filter(|name| !name.is_empty()).map(|name| self.trace.texts.intern(&name));
            let sm_count = json(more).and_then(|more| more["cu_count"].as_i64()?.try_into().ok());
            self.trace.devices.push(DeviceRow { device, name, sm_count, ..DeviceRow::default() });
            Some(device)
        })?;
        Ok(())
    }

    /// The calls that launch a kernel, which show whether any is missing. `None` if one launches a whole graph.
    fn launch_count(&self) -> Result<Option<usize>, Failure> {
        let is_graph = by_id(self.database, &self.table("string"), ["id", "string"], |[_, name]| {
            name.text().filter(|name| name.contains("Launch")).map(|name| name.contains("Graph"))
        })?;
        let (mut launch_count, mut has_graphs) = (0, false);
        let count = |own: &mut (usize, bool), [name]: [Cell<'_>; 1]| {
            if let Some(&is_graph) = is_graph.get(name.int()) {
                *own = (own.0 + 1, own.1 || is_graph);
            }
        };
        let add = |own: (usize, bool)| (launch_count, has_graphs) = (launch_count + own.0, has_graphs || own.1);
        self.database.scan_in_parts(&self.table("region"), ["name_id"], count, add)?;
        Ok((!has_graphs).then_some(launch_count))
    }

    fn read_events(&mut self) -> Result<(), Failure> {
        let columns = ["id", "stack_id", "category_id", "extdata"];
        self.events = by_id(self.database, &self.table("event"), columns, |[id, stack_id, category, more]| {
            let category = self.strings.get(category.int()).map_or("", String::as_str);
            if category.starts_with("MARKER") {
                let message = json(more).and_then(|more| Some(more["message"].as_str()?.to_owned()));
                self.messages.extend(id.int().zip(message));
            }
            Some(Event { stack_id: stack_id.int().filter(|&id| id != 0), api: api_of_domain(category) })
        })?;
        Ok(())
    }

    fn read_host(&mut self) -> Result<(), Failure> {
        let database = self.database;
        let tids = by_id(database, &self.table("info_thread"), ["id", "tid"], |[_, tid]| tid.int::<i64>())?;
        let tracks = by_id(database, &self.table("track"), ["id", "pid", "tid", "name_id"], |[_, pid, tid, name]| {
            Some([pid.int(), tid.int(), name.int()])
        })?;
        let (regions, marks) = (self.table("region"), self.table("sample"));
        let mut push = |[pid, tid, name]: [Option<i64>; 3], span_ns, event_id: Cell<'_>, is_mark: bool| {
            let message = event_id.int().and_then(|id: i64| self.messages.get(&id));
            if is_mark && message.is_none() {
                return self.trace.diagnostics.count_example(&UNREAD_RECORDS, None, "samples");
            }
            let ids = [self.pids.get(pid).copied().or(pid), tids.get(tid).copied().or(tid)];
            let correlation = correlation(&self.events, event_id);
            let api = self.events.get(event_id.int()).and_then(|event| event.api);
            let name = message.or(self.strings.get(name)).map_or("", String::as_str);
            HostEvent::new(&mut self.trace.texts, ids, span_ns, correlation).push(&mut self.trace, api, name);
        };
        let columns = ["pid", "tid", "name_id", "start", "end", "event_id"];
        database.scan(&regions, columns, |[pid, tid, name, start, end, event]| {
            push([pid.int(), tid.int(), name.int()], [start.int(), end.int()], event, false);
        })?;
        database.scan(&marks, ["track_id", "timestamp", "event_id"], |[track, time, event]| {
            push(tracks.get(track.int()).copied().unwrap_or_default(), [time.int(); 2], event, true);
        })
    }

    /// Returns how many are the program's own, and not the runtime's copies and fills.
    fn read_kernels(&mut self, detail: Detail) -> Result<usize, Failure> {
        let columns = ["id", "display_name", "kernel_name"];
        let symbols = by_id(self.database, &self.table("info_kernel_symbol"), columns, |[_, display, symbol]| {
            let name = display.text().filter(|name| !name.is_empty()).or(symbol.text())?;
            Some((kernel_name(&name).to_owned(), !name.starts_with("__amd_rocclr_")))
        })?;
        #[rustfmt::skip]
        let mut columns = [
            "start", "end", "pid", "stream_id", "queue_id", "event_id", "agent_id", "kernel_id",
            "grid_size_x", "grid_size_y", "grid_size_z", "workgroup_size_x", "workgroup_size_y", "workgroup_size_z",
            "group_segment_size",
        ];
        if detail < Detail::Everything {
            // From the grid on.
            columns[8..].fill("");
        }
        let table = self.table("kernel_dispatch");
        let parts =
            self.database.scan_into(&mut self.trace, &table, columns, |trace, kept: &mut (Names, usize), cells| {
                let ((names, own_count), [shared @ .., agent, kernel, gx, gy, gz, bx, by, bz, local_bytes]) =
                    (kept, cells);
                let (name, is_own) =
                    symbols.get(kernel.int()).map_or((UNNAMED_KERNEL, true), |(name, is_own)| (name, *is_own));
                *own_count += usize::from(is_own);
                let name = names.of(kernel, || Some(trace.texts.intern(name))).unwrap_or_default();
                let row = GpuRow { name, shared_memory_bytes: local_bytes.int(), ..GpuRow::default() };
                let row = with_grid(row, [gx, gy, gz].map(Cell::int), [bx, by, bz].map(Cell::int));
                push(trace, (&self.pids, &self.events), shared, self.gpus.get(agent.int()).copied(), row);
            })?;
        Ok(parts.iter().map(|(_, own_count)| own_count).sum())
    }

    fn read_copies(&mut self) -> Result<(), Failure> {
        #[rustfmt::skip]
        let columns = [
            "start", "end", "pid", "stream_id", "queue_id", "event_id", "dst_agent_id", "src_agent_id", "name_id", "size",
        ];
        self.database.scan(&self.table("memory_copy"), columns, |[shared @ .., to, from, name, bytes]| {
            let name = self.strings.get(name.int()).map_or("MEMORY_COPY", String::as_str);
            let (direction, name) = (direction_in(name), self.trace.texts.intern(name));
            let row = GpuRow { kind: GpuKind::Copy, name, direction, bytes: bytes.int(), ..GpuRow::default() };
            let device = self.gpus.get(to.int()).or(self.gpus.get(from.int())).copied();
            push(&mut self.trace, (&self.pids, &self.events), shared, device, row);
        })
    }

    fn count_unread(&mut self) -> Result<(), Failure> {
        for (table, fault) in [("pmc_event", &UNREAD_COUNTERS), ("memory_allocate", &UNREAD_RECORDS)] {
            let count = self.database.row_count(&self.table(table))?;
            self.trace.diagnostics.count_many(fault, count, None);
        }
        Ok(())
    }
}
