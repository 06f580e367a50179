//! The SQLite exports of Nsight Systems, from 2020 on.
//!
//! Times are nanoseconds from the session's start, and one export can hold several processes. Of
//! the captured environment, only the number of CPUs is kept, and a checksum of the host's name.

mod gpu;
mod host;
mod losses;
mod waits;
mod workers;

use super::launch_count::{may_launch, skips_host};
use crate::sqlite::{Cell, Database, Sqlite};
use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;
use crate::tables::format::{Format, Traces};
use crate::tables::options::ReadOptions;
use crate::tables::schema::DeviceRow;
use crate::tables::{Interner, Text};

pub(crate) const FORMAT: Format<Sqlite> = Format { name: "nsys-sqlite", recognises, read };

pub(super) fn recognises(database: &Database) -> bool {
    database.has_table("StringIds")
}

pub(super) fn read(database: &Database, options: &ReadOptions) -> Traces {
    let mut export = Export {
        database,
        trace: TraceBuilder::default(),
        strings: Strings::read(database)?,
        workers: workers::Workers::read(database)?,
    };
    export.read_machine()?;
    export.read_devices()?;
    export.read_gpu_work(options.detail)?;
    export.workers.store(&mut export.trace);
    export.read_losses()?;
    let launch_names = export.strings.spellings.iter().filter(|(_, name)| may_launch(name)).map(|(&id, _)| id);
    let count_launch_calls = || database.count_among(&gpu::activity_table(database, "RUNTIME"), "nameId", launch_names);
    export.trace.source.host_is_skipped = skips_host(&export.trace, options.detail, count_launch_calls)?;
    if !export.trace.source.host_is_skipped {
        export.read_calls()?;
        export.read_waits()?;
        export.read_nvtx()?;
        export.read_cpu_time()?;
        export.read_allocations()?;
    }
    Ok(vec![export.trace])
}

/// `StringIds`. It also holds paths and process names, so a string enters the trace only once a
/// row that is read refers to it.
struct Strings {
    spellings: foldhash::HashMap<i64, Box<str>>,
}

impl Strings {
    fn read(database: &Database) -> Result<Self, Failure> {
        let mut spellings = foldhash::HashMap::default();
        database.scan("StringIds", ["id", "value"], |[id, value]| {
            spellings.extend(id.int::<i64>().zip(value.text().map(Box::from)));
        })?;
        Ok(Self { spellings })
    }

    fn get(&self, id: Cell<'_>) -> Option<&str> {
        self.spellings.get(&id.int()?).map(|spelling| &**spelling)
    }

    fn intern(&self, id: Cell<'_>, texts: &mut Interner) -> Option<Text> {
        Some(texts.intern(self.get(id)?))
    }
}

/// The process and thread in a `globalTid` or `globalPid`: 24 bits each, below the machine's id.
fn process_and_thread(global_id: Option<i64>, texts: &mut Interner) -> [Option<Text>; 2] {
    [global_id.map(process_id), global_id.map(|id| id & 0xff_ffff)].map(|id| Some(texts.intern_number(id?)))
}

fn process_id(global_id: i64) -> i64 {
    global_id >> 24 & 0xff_ffff
}

struct Export<'a> {
    database: &'a Database,
    trace: TraceBuilder,
    strings: Strings,
    workers: workers::Workers,
}

impl Export<'_> {
    fn read_machine(&mut self) -> Result<(), Failure> {
        let trace = &mut self.trace;
        self.database.scan("TARGET_INFO_SESSION_START_TIME", ["utcEpochNs"], |[start]| {
            trace.source.clock_origin_ns = start.int().filter(|&start_ns| start_ns > 0);
        })?;
        self.database.scan("TARGET_INFO_SYSTEM_ENV", ["name", "value"], |[name, value]| match name.bytes() {
            Some(b"CpuCores") => {
                trace.source.cpu_count = value.text().and_then(|count| count.parse().ok()).filter(|&count| count > 0);
            }
            Some(b"Hostname" | b"HostName") => trace.set_machine(value.bytes().unwrap_or_default()),
            _ => {}
        })
    }

    /// GPUs go by their `id`, as in `nsys stats`, and not by `cuDevice`.
    fn read_devices(&mut self) -> Result<(), Failure> {
        let columns = ["id", "deviceId", "uuid", "name", "smCount", "totalMemory", "computeMajor", "computeMinor"];
        self.database.scan("TARGET_INFO_GPU", columns, |[id, old_id, uuid, name, sm_count, memory, major, minor]| {
            let Some(device) = id.int().or(old_id.int()) else { return };
            let texts = &mut self.trace.texts;
            let uuid = uuid.text().and_then(|uuid| {
                let value = u128::from_str_radix(&uuid.trim_start_matches("GPU-").replace('-', ""), 16).ok()?;
                crate::formats::common::cuda::gpu_uuid(&value.to_be_bytes())
            });
            self.trace.devices.push(DeviceRow {
                device,
                uuid: uuid.map(|uuid| texts.intern(&uuid)),
                name: name.bytes().map(|name| texts.intern_bytes(name)),
                sm_count: sm_count.int(),
                memory_bytes: memory.int(),
                compute_major: major.int(),
                compute_minor: minor.int(),
            });
        })
    }
}
