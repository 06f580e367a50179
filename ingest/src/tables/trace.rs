//! Everything that was read from one source.

use std::sync::Arc;

use arrow_array::{Array, LargeStringArray};

use super::labels::SourceKind;

use super::schema::*;
use super::table::{AnyTable, Table, TableBuilder};
use super::text::{Interner, Text};

/// Where a trace came from: its row of the `sources` table.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Source {
    /// The label of its input; `-` for standard input.
    pub path: String,
    /// The name of its format, such as `pytorch`.
    pub format: &'static str,
    /// What it can say about time.
    pub kind: SourceKind,
    /// Its rank in a distributed job.
    pub rank: Option<i64>,
    /// The number of ranks in that job.
    pub world_size: Option<i64>,
    /// The Unix time at which its clock read zero.
    pub clock_origin_ns: Option<i64>,
    /// The machine's logical CPUs.
    pub cpu_count: Option<u32>,
    /// An opaque number, the same for the sources of one machine.
    pub machine_id: Option<i64>,
    /// Samples in one step over all ranks, where the input states it.
    pub global_batch_size: Option<i64>,
    /// Whether the input declares itself generated rather than measured.
    pub synthetic: bool,
    /// The lowest rank that works on the same batch, where the input names tensor-, pipeline- or
    /// context-parallel groups.
    pub batch_group: Option<i64>,
    /// For one of several workers of a file, when the GPU work of all of them began.
    pub file_start_ns: Option<i64>,
    /// When it ended.
    pub file_end_ns: Option<i64>,
    /// Whether the host's events were left unread, as [`Detail::GpuWork`](crate::Detail) allows. Never stored.
    pub host_is_skipped: bool,
}

/// One of the two forms in which a profiler saves each capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twin {
    /// Never capped, and with the memory events and the GPUs' properties.
    Full,
    /// Meant for a viewer.
    Abridged,
}

impl Source {
    /// Which form it is, if its profiler saves two.
    pub fn twin(&self) -> Option<Twin> {
        match self.format {
            "xplane" => Some(Twin::Full),
            "xprof-json" => Some(Twin::Abridged),
            _ => None,
        }
    }

    /// Whether it is a form for a viewer, which has less than the profiler's own file or rounds its times.
    pub fn is_abridged(&self) -> bool {
        self.twin() == Some(Twin::Abridged) || matches!(self.format, "rpd-json" | "rocprof-json")
    }

    /// Every field is named, so that a new one cannot be left out of the store.
    fn table(&self) -> Table<SourceRow> {
        let Self {
            ref path,
            format,
            kind,
            rank,
            world_size,
            clock_origin_ns,
            cpu_count,
            machine_id,
            global_batch_size,
            synthetic,
            batch_group,
            file_start_ns,
            file_end_ns,
            host_is_skipped: _,
        } = *self;
        let (mut texts, mut table) = (Interner::default(), TableBuilder::default());
        let (path, format) = (texts.intern(path), texts.intern(format));
        table.push(SourceRow {
            path,
            format,
            kind,
            rank,
            world_size,
            clock_origin_ns,
            cpu_count,
            machine_id,
            global_batch_size,
            synthetic,
            batch_group,
            file_start_ns,
            file_end_ns,
        });
        table.finish(&Arc::new(texts.finish()))
    }

    pub(crate) fn from_row(row: SourceRow, path: String, format: &'static str) -> Self {
        let SourceRow {
            kind,
            rank,
            world_size,
            clock_origin_ns,
            cpu_count,
            machine_id,
            global_batch_size,
            synthetic,
            batch_group,
            file_start_ns,
            file_end_ns,
            ..
        } = row;
        Self {
            path,
            format,
            kind,
            rank,
            world_size,
            clock_origin_ns,
            cpu_count,
            machine_id,
            global_batch_size,
            synthetic,
            batch_group,
            file_start_ns,
            file_end_ns,
            host_is_skipped: false,
        }
    }
}

/// The tables of one source, which may hold several workers. A clone shares their memory.
#[derive(Clone)]
#[non_exhaustive]
pub struct Trace {
    /// Where it came from.
    pub source: Source,
    /// Its workers, if it holds several.
    pub processes: Table<ProcessRow>,
    /// The stretches in which the profiler was on, if it holds several.
    pub captures: Table<CaptureRow>,
    /// The GPUs that it describes.
    pub devices: Table<DeviceRow>,
    /// GPU work.
    pub gpu: Table<GpuRow>,
    /// What other workers ran on the GPUs that are mostly this one's.
    pub neighbours: Table<NeighbourRow>,
    /// The GPUs that are mostly another worker's.
    pub borrowed: Table<BorrowedRow>,
    /// API calls.
    pub calls: Table<CallRow>,
    /// Host intervals.
    pub ranges: Table<RangeRow>,
    /// Recorded waits, and the events that they refer to.
    pub waits: Table<WaitRow>,
    /// Ties from forward to backward operators. A lesser [`Detail`](crate::Detail) may leave them out.
    pub flows: Table<FlowRow>,
    /// Allocations and frees.
    pub allocations: Table<AllocationRow>,
    /// Sampled and logged values.
    pub samples: Table<SampleRow>,
    /// Hardware counters.
    pub metrics: Table<MetricRow>,
    /// Totals by name, from an input without a timeline.
    pub totals: Table<TotalRow>,
    /// What was skipped or repaired.
    pub diagnostics: Table<DiagnosticRow>,
    pub(crate) texts: Arc<LargeStringArray>,
}

impl Trace {
    /// Spells a [`Text`] that came from this trace's tables.
    pub fn text(&self, text: Text) -> &str {
        self.texts.value(text.id() as usize)
    }

    /// Makes `texts` known to [`text`](Self::text), though not to the tables' own dictionaries.
    pub fn add_texts<'t>(&mut self, texts: impl Iterator<Item = &'t str>) -> foldhash::HashMap<&'t str, Text> {
        let mut all = Vec::from_iter(self.texts.iter().map(Option::unwrap_or_default));
        let known: foldhash::HashMap<&str, usize> = all.iter().copied().zip(0..).collect();
        let mut ids = foldhash::HashMap::default();
        for text in texts {
            ids.entry(text).or_insert_with(|| {
                let id = known.get(text).copied().unwrap_or(all.len());
                all.extend((id == all.len()).then_some(text));
                Text::from_id(id as u32)
            });
        }
        self.texts = Arc::new(LargeStringArray::from_iter_values(all));
        ids
    }

    pub(crate) fn tables(&self) -> Vec<Box<dyn AnyTable>> {
        let Self {
            source,
            processes,
            captures,
            devices,
            gpu,
            neighbours,
            borrowed,
            calls,
            ranges,
            waits,
            flows,
            allocations,
            samples,
            metrics,
            totals,
            diagnostics,
            texts: _,
        } = self.clone();
        vec![
            Box::new(source.table()),
            Box::new(processes),
            Box::new(captures),
            Box::new(devices),
            Box::new(gpu),
            Box::new(neighbours),
            Box::new(borrowed),
            Box::new(calls),
            Box::new(ranges),
            Box::new(waits),
            Box::new(flows),
            Box::new(allocations),
            Box::new(samples),
            Box::new(metrics),
            Box::new(totals),
            Box::new(diagnostics),
        ]
    }

    /// One more than the highest [`Text::id`] in this trace.
    pub fn text_count(&self) -> usize {
        self.texts.len()
    }
}
