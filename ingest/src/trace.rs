//! Everything that was read from one source.

use std::sync::Arc;

use arrow_array::{Array, LargeStringArray};

use crate::tables::labels::SourceKind;
use crate::tables::schema::*;
use crate::tables::{Table, Text};

/// Where a trace came from: its row of the `sources` table.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Source {
    /// The input as the user named it; `-` for standard input.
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
    /// Samples in one step over all ranks, where the input states it.
    pub global_batch_size: Option<i64>,
    /// Whether the input declares itself generated rather than measured.
    pub synthetic: bool,
}

/// The tables of one source: one rank, one process or one run.
#[non_exhaustive]
pub struct Trace {
    /// Where it came from.
    pub source: Source,
    /// The GPUs that it describes.
    pub devices: Table<DeviceRow>,
    /// GPU work.
    pub gpu: Table<GpuRow>,
    /// API calls.
    pub calls: Table<CallRow>,
    /// Host intervals.
    pub ranges: Table<RangeRow>,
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

    /// One more than the highest [`Text::id`] in this trace.
    pub fn text_count(&self) -> usize {
        self.texts.len()
    }
}
