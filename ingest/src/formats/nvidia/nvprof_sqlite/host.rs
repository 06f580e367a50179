//! The dump's API calls and NVTX ranges.

use std::collections::BTreeMap;

use super::{Dump, activity_table};
use crate::formats::common::nvtx::labelled_range;
use crate::formats::nvidia::launch_count::may_launch;
use crate::sqlite::{Database, Names};
use crate::tables::diagnostics::{INCOMPLETE_EVENTS, UNFINISHED_RANGES};
use crate::tables::error::Failure;
use crate::tables::labels::Api;
use crate::tables::schema::{CallRow, RangeRow};

/// Line `n`, counted from 0, names callback id `n`. `scripts/callback_names.py` writes both lists.
const RUNTIME_NAMES: &str = include_str!("runtime_calls.txt");
const DRIVER_NAMES: &str = include_str!("driver_calls.txt");

/// Bits of `MARKER.flags`.
const INSTANT: i64 = 1;
const START: i64 = 2;
const END: i64 = 4;
/// `MARKER.objectKind` of a marker that belongs to a thread.
const THREAD_OBJECT: i64 = 2;

pub(super) fn count_launch_calls(database: &Database) -> Result<u64, Failure> {
    let count = |(kind, names): (&str, &str)| {
        let ids = names.lines().zip(0..).filter(|(name, _)| may_launch(name)).map(|(_, id)| id);
        database.count_among(&activity_table(kind), "cbid", ids)
    };
    [("RUNTIME", RUNTIME_NAMES), ("DRIVER", DRIVER_NAMES)].into_iter().map(count).sum()
}

impl Dump<'_> {
    pub(super) fn read_calls(&mut self) -> Result<(), Failure> {
        for (api, kind, names) in [(Api::Runtime, "RUNTIME", RUNTIME_NAMES), (Api::Driver, "DRIVER", DRIVER_NAMES)] {
            let names: Vec<&str> = names.lines().collect();
            let columns = ["cbid", "start", "end", "processId", "threadId", "correlationId"];
            self.database.scan_into(
                &mut self.trace,
                &activity_table(kind),
                columns,
                |trace, known: &mut Names, cells| {
                    let [id, start, end, process, thread, correlation] = cells;
                    let (Some(cbid), Some(start_ns), Some(end_ns)) = (id.int::<usize>(), start.int(), end.int()) else {
                        return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
                    };
                    let name = known.of(id, || match names.get(cbid) {
                        Some(name) if !name.is_empty() => Some(trace.texts.intern(name)),
                        _ => Some(trace.texts.intern(&format!("({} call {cbid})", api.label()))),
                    });
                    // Ids are 32 bits, stored signed here and unsigned in markers.
                    let [process, thread] =
                        [process, thread].map(|id| id.int().map(|id: i64| trace.texts.intern_number(id & 0xffff_ffff)));
                    let (name, correlation) = (name.unwrap_or_default(), correlation.int());
                    trace.push_call(CallRow { api, process, thread, start_ns, end_ns, name, correlation }, None);
                },
            )?;
        }
        Ok(())
    }

    /// A range is two rows with one id, in either order; only the start has the name.
    pub(super) fn read_markers(&mut self) -> Result<(), Failure> {
        let mut halves: BTreeMap<i64, (Option<RangeRow>, Option<i64>)> = BTreeMap::new();
        let trace = &mut self.trace;
        let columns = ["flags", "timestamp", "id", "objectKind", "objectId", "name", "domain"];
        self.database.scan(
            &activity_table("MARKER"),
            columns,
            |[flags, time, id, object_kind, object, name, domain]| {
                let (Some(flags), Some(time_ns), Some(id)) = (flags.int::<i64>(), time.int(), id.int()) else {
                    return trace.diagnostics.count(&INCOMPLETE_EVENTS, None);
                };
                let object = object.bytes().filter(|_| object_kind.int() == Some(THREAD_OBJECT)).unwrap_or_default();
                let [process, thread] = [0, 4].map(|offset| {
                    let id = u32::from_le_bytes(*object.get(offset..)?.first_chunk()?);
                    Some(trace.texts.intern_number(id.into()))
                });
                let label = self.strings.intern(name, &mut trace.texts).unwrap_or_default();
                let label = trace.texts.get(label).to_owned();
                let mark = RangeRow {
                    process,
                    thread,
                    start_ns: time_ns,
                    end_ns: time_ns,
                    domain: self.strings.intern(domain, &mut trace.texts),
                    ..labelled_range(&label, &mut trace.texts)
                };
                if flags & INSTANT != 0 {
                    return trace.push_range(mark, None);
                }
                let (start, end_ns) = halves.entry(id).or_default();
                let replaced = (flags & START != 0 && start.replace(mark).is_some())
                    || (flags & END != 0 && end_ns.replace(time_ns).is_some());
                trace.diagnostics.count_many(&UNFINISHED_RANGES, replaced.into(), None);
                match (*start, *end_ns) {
                    (Some(start), Some(end_ns)) => trace.push_range(RangeRow { end_ns, ..start }, None),
                    // Other flags mark synchronisation objects, which are not ranges.
                    (None, None) => {}
                    _ => return,
                }
                halves.remove(&id);
            },
        )?;
        self.trace.diagnostics.count_many(&UNFINISHED_RANGES, halves.len() as u64, None);
        Ok(())
    }
}
