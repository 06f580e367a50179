//! A few thousand events as compressed columns, with every text that they need.
//!
//! Unpacked, a pack is the length of its header, that header as JSON, and then the columns. Numbers are signed LEB128.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde::Serialize;

use crate::base::intervals::Span;
use crate::base::label::words;
use crate::base::spill::Spilled;

/// A viewer unpacks this many in a few milliseconds.
pub(super) const MOST_EVENTS: usize = 16_384;
/// Higher levels take twice the time to save a twentieth.
const LEVEL: u32 = 2;

words! {
    /// What a pack holds. Where room is short, the last goes first.
    Layer {
        /// Kernels, copies and the gaps between them.
        Work = "work",
        /// Each collective's wait for its last rank.
        Meetings = "meetings",
        /// The critical path.
        Path = "path",
        /// Ranges, operators and API calls.
        Host = "host",
        /// Python frames.
        Frames = "frames",
    }
}

/// In the format that a browser's `DecompressionStream` calls `deflate`.
pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(LEVEL));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory can be written to")
}

/// What a viewer knows of a pack without unpacking it. Its times are the source's own.
#[derive(Debug, Serialize)]
pub struct Pack {
    pub layer: Layer,
    pub events: usize,
    /// When its first event starts.
    pub start_ns: i64,
    /// When its last event starts.
    pub last_start_ns: i64,
    pub end_ns: i64,
    /// When the first launch of its work starts.
    pub first_launch_ns: Option<i64>,
    /// Its index among the packs that are kept.
    pub place: Option<usize>,
    /// The indices of the steps that it is a part of.
    pub steps: std::ops::Range<usize>,
    #[serde(skip)]
    pub bytes: Spilled,
}

#[derive(Serialize)]
struct ColumnHeader {
    table: &'static str,
    name: &'static str,
    count: usize,
    /// What its numbers are multiples of: many traces count in microseconds.
    unit: i64,
    /// Whether each number is the difference from the one before.
    is_delta: bool,
}

/// The things that events have in common, each spelled once.
pub(super) struct Dictionary<K, V> {
    ids: foldhash::HashMap<K, i64>,
    pub values: Vec<V>,
}

impl<K, V> Default for Dictionary<K, V> {
    fn default() -> Self {
        Self { ids: foldhash::HashMap::default(), values: Vec::new() }
    }
}

impl<K: Eq + std::hash::Hash, V> Dictionary<K, V> {
    #[inline]
    pub fn id(&mut self, key: K, spell: impl FnOnce() -> V) -> i64 {
        *self.ids.entry(key).or_insert_with(|| {
            self.values.push(spell());
            self.values.len() as i64 - 1
        })
    }
}

#[derive(Serialize)]
struct Header<'h, L> {
    columns: &'h [ColumnHeader],
    texts: &'h [String],
    likes: &'h [L],
}

#[derive(Default)]
pub(super) struct PackWriter {
    columns: Vec<ColumnHeader>,
    numbers: Vec<u8>,
    events: usize,
    /// Of the events' starts, and their last end.
    times: Option<(Span, i64)>,
}

fn write_number(output: &mut Vec<u8>, number: i64) {
    leb128::write::signed(output, number).expect("memory can be written to");
}

impl PackWriter {
    fn add(&mut self, table: &'static str, name: &'static str, is_delta: bool, values: &[i64]) {
        let unit = if values.iter().all(|value| value % 1000 == 0) { 1000 } else { 1 };
        self.columns.push(ColumnHeader { table, name, count: values.len(), unit, is_delta });
        for number in values.iter().map(|&value| if unit == 1 { value } else { value / 1000 }) {
            match number {
                // Most are this small, and their own encoding.
                0..64 => self.numbers.push(number as u8),
                _ => write_number(&mut self.numbers, number),
            }
        }
    }

    pub fn column(&mut self, table: &'static str, name: &'static str, values: impl Iterator<Item = i64>) {
        self.add(table, name, false, &Vec::from_iter(values));
    }

    /// A column whose neighbours differ little.
    pub fn rising(&mut self, table: &'static str, name: &'static str, values: impl Iterator<Item = i64>) {
        let mut previous = 0;
        let deltas = values.map(|value| value.wrapping_sub(std::mem::replace(&mut previous, value)));
        self.add(table, name, true, &Vec::from_iter(deltas));
    }

    /// Begins a table of events.
    pub fn events(&mut self, table: &'static str, spans: impl Iterator<Item = Span> + Clone) {
        for span in spans.clone() {
            let start = Span::new(span.start_ns, span.start_ns);
            let (starts, end_ns) = self.times.unwrap_or((start, span.end_ns));
            (self.times, self.events) = (Some((starts.hull(start), end_ns.max(span.end_ns))), self.events + 1);
        }
        self.rising(table, "start_ns", spans.clone().map(|span| span.start_ns));
        self.column(table, "duration_ns", spans.map(Span::length_ns));
    }

    /// `texts` and `likes` are what the numbers of some columns stand for.
    pub fn finish(
        self,
        layer: Layer,
        steps: std::ops::Range<usize>,
        texts: &[String],
        likes: &[impl Serialize],
    ) -> Pack {
        let header = serde_json::to_vec(&Header { columns: &self.columns, texts, likes }).expect("its keys are text");
        let mut bytes = Vec::with_capacity(header.len() + self.numbers.len() + size_of::<i64>());
        write_number(&mut bytes, header.len() as i64);
        bytes.extend(header);
        bytes.extend(&self.numbers);
        let (starts, end_ns) = self.times.unwrap_or_default();
        Pack {
            layer,
            events: self.events,
            start_ns: starts.start_ns,
            last_start_ns: starts.end_ns,
            end_ns,
            first_launch_ns: None,
            place: None,
            steps,
            bytes: Spilled::keep(compress(&bytes)),
        }
    }
}
