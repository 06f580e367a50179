//! The SQLite dumps of `nvprof -o` and the Visual Profiler, schema versions 8 to 26.
//!
//! Times are Unix nanoseconds. A dump covers one process.

mod counters;
mod gpu;
mod host;
mod waits;

use super::launch_count::skips_host;
use crate::formats::common::cuda::gpu_uuid;
use crate::sqlite::{Cell, Database, Sqlite};
use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;
use crate::tables::format::{Format, Traces};
use crate::tables::labels::SourceKind;
use crate::tables::options::ReadOptions;
use crate::tables::schema::DeviceRow;
use crate::tables::{Interner, Text};

pub(crate) const FORMAT: Format<Sqlite> = Format { name: "nvprof-sqlite", recognises, read };

/// Tables that only fill when kernels are serialised and replayed to read hardware counters.
const COUNTER_TABLES: [&str; 8] = [
    "METRIC",
    "METRIC_INSTANCE",
    "EVENT",
    "EVENT_INSTANCE",
    "INSTRUCTION_EXECUTION",
    "GLOBAL_ACCESS",
    "BRANCH",
    "PC_SAMPLING",
];

fn recognises(database: &Database) -> bool {
    database.has_table("StringTable") && database.has_table("Version")
}

fn read(database: &Database, options: &ReadOptions) -> Traces {
    let mut dump = Dump { database, trace: TraceBuilder::default(), strings: Strings::default() };
    dump.trace.source.clock_origin_ns = Some(0);
    dump.read_strings()?;
    dump.read_devices()?;
    dump.read_gpu_work(options.detail)?;
    dump.read_metrics()?;
    dump.read_unified_memory()?;
    if dump.is_metric_run()? {
        dump.trace.source.kind = SourceKind::MetricRun;
    }
    dump.trace.source.host_is_skipped = skips_host(&dump.trace, options.detail, || host::count_launch_calls(database))?;
    if !dump.trace.source.host_is_skipped {
        dump.read_calls()?;
        dump.read_waits()?;
        dump.read_markers()?;
    }
    Ok(vec![dump.trace])
}

fn activity_table(kind: &str) -> String {
    format!("CUPTI_ACTIVITY_KIND_{kind}")
}

/// `StringTable`, by row id.
#[derive(Default)]
struct Strings(foldhash::HashMap<i64, Box<[u8]>>);

impl Strings {
    fn intern(&self, id: Cell<'_>, texts: &mut Interner) -> Option<Text> {
        Some(texts.intern_bytes(self.0.get(&id.int()?)?))
    }
}

struct Dump<'a> {
    database: &'a Database,
    trace: TraceBuilder,
    strings: Strings,
}

impl Dump<'_> {
    fn read_strings(&mut self) -> Result<(), Failure> {
        self.database.scan("StringTable", ["_id_", "value"], |[id, value]| {
            // Row 0 is the text `-- null --`, which means no name.
            if let (Some(id @ 1..), Some(value)) = (id.int(), value.bytes()) {
                self.strings.0.insert(id, value.into());
            }
        })
    }

    fn read_devices(&mut self) -> Result<(), Failure> {
        let columns = [
            "id",
            "uuid",
            "name",
            "numMultiprocessors",
            "globalMemorySize",
            "computeCapabilityMajor",
            "computeCapabilityMinor",
        ];
        self.database.scan(&activity_table("DEVICE"), columns, |[id, uuid, name, sm_count, memory, major, minor]| {
            let Some(device) = id.int() else { return };
            let uuid = uuid.bytes().and_then(gpu_uuid).map(|uuid| self.trace.texts.intern(&uuid));
            let name = self.strings.intern(name, &mut self.trace.texts);
            self.trace.devices.push(DeviceRow {
                device,
                uuid,
                name,
                sm_count: sm_count.int(),
                memory_bytes: memory.int(),
                compute_major: major.int(),
                compute_minor: minor.int(),
            });
        })
    }

    /// Serialised kernels alone do not make one: `--concurrent-kernels off` gives a true timeline,
    /// with API calls and without counters.
    fn is_metric_run(&self) -> Result<bool, Failure> {
        let has_any = |kinds: &[&str]| -> Result<bool, Failure> {
            kinds.iter().try_fold(false, |found, kind| Ok(found || self.database.row_count(&activity_table(kind))? > 0))
        };
        Ok(has_any(&["KERNEL"])?
            && (has_any(&COUNTER_TABLES)? || !has_any(&["RUNTIME", "DRIVER", "MEMCPY", "CONCURRENT_KERNEL"])?))
    }
}
