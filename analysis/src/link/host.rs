//! The `host` table: every range and API call, and how they nest on each thread.

use std::cmp::Reverse;
use std::sync::OnceLock;

use foldhash::HashMap;
use kernscope_ingest::{RangeKind, RangeRow, Text, Trace};

use crate::base::innermost::{Innermost, Lane};
use crate::base::intervals::Span;
use crate::base::rows::RowRefs;

/// The rows of one thread.
struct Thread {
    /// Its part of [`Host::order`].
    places: std::ops::Range<usize>,
    innermost: OnceLock<Innermost<u32>>,
}

/// Its rows are those of `ranges`, and then those of `calls`. Lent ranges are numbered after them, and have a place
/// in the columns that rows inherit, but are no rows of the table.
pub(crate) struct Host<'a> {
    trace: &'a Trace,
    lent: &'a [(RangeRow, Option<usize>)],
    /// Thread by thread, in order of time, each row before those inside it.
    order: Vec<u32>,
    threads: HashMap<Lane, Thread>,
    parents: RowRefs,
}

/// Of two equal spans, a Python frame is the outer one and a call the inner one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    Frame,
    Range,
    Call,
}

type Interval = (Span, Depth, u32);

fn intervals_by_lane(trace: &Trace) -> Vec<(Lane, Vec<Interval>)> {
    let (mut lanes, mut places, mut latest) = (Vec::<(Lane, Vec<Interval>)>::new(), HashMap::default(), 0);
    let mut add = |lane: Lane, interval| {
        if lanes.get(latest).is_none_or(|(known, _)| *known != lane) {
            latest = *places.entry(lane).or_insert_with(|| {
                lanes.push((lane, Vec::new()));
                lanes.len() - 1
            });
        }
        lanes[latest].1.push(interval);
    };
    trace.ranges.each(|index, range| {
        let depth = if range.kind == RangeKind::PythonFrame { Depth::Frame } else { Depth::Range };
        add((range.process, range.thread), (Span::new(range.start_ns, range.end_ns), depth, index as u32));
    });
    trace.calls.each(|index, call| {
        let row = (trace.ranges.len() + index) as u32;
        add((call.process, call.thread), (Span::new(call.start_ns, call.end_ns), Depth::Call, row));
    });
    lanes
}

impl<'a> Host<'a> {
    /// A row's parent is the one that began last of those that hold its middle. Rounded times make
    /// a row outlast its parent, and a marked range begins inside the Python frames that open it.
    pub(super) fn link(trace: &'a Trace, lent: &'a [(RangeRow, Option<usize>)]) -> Self {
        let len = trace.ranges.len() + trace.calls.len();
        let (mut order, mut threads, mut parents) =
            (Vec::with_capacity(len), HashMap::default(), RowRefs::unset(len + lent.len()));
        for (lane, mut intervals) in intervals_by_lane(trace) {
            intervals.sort_by_key(|&(span, depth, _)| (span.start_ns, Reverse(span.end_ns), depth));
            let (first, mut open) = (order.len(), Vec::<(i64, u32)>::new());
            for (span, _, row) in intervals {
                while open.pop_if(|&mut (end_ns, _)| end_ns <= span.middle_ns()).is_some() {}
                parents.set(row as usize, open.last().map(|&(_, parent)| parent as usize));
                open.push((span.end_ns, row));
                order.push(row);
            }
            threads.insert(lane, Thread { places: first..order.len(), innermost: OnceLock::new() });
        }
        (len..).zip(lent).for_each(|(row, (_, parent))| parents.set(row, parent.map(|parent| len + parent)));
        Self { trace, lent, order, threads, parents }
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Every row, each after its parent.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = usize> + '_ {
        self.order.iter().map(|&row| row as usize)
    }

    /// Those, and then the lent ranges.
    pub(super) fn heirs(&self) -> impl Iterator<Item = usize> + '_ {
        self.rows().chain(self.len()..self.row_of_lent(self.lent.len()))
    }

    /// A column with a place for each of those.
    pub(super) fn unset_column(&self) -> RowRefs {
        RowRefs::unset(self.len() + self.lent.len())
    }

    pub(super) fn row_of_lent(&self, index: usize) -> usize {
        self.len() + index
    }

    #[inline(always)]
    pub fn parent(&self, row: usize) -> Option<usize> {
        self.parents.get(row)
    }

    /// The row here of a row of `calls`.
    pub fn row_of_call(&self, call: usize) -> usize {
        self.trace.ranges.len() + call
    }

    /// `None` for a call.
    #[inline(always)]
    pub fn range(&self, row: usize) -> Option<RangeRow> {
        match row < self.trace.ranges.len() {
            true => Some(self.trace.ranges.row(row)),
            false => Some(self.lent.get(row.checked_sub(self.len())?)?.0),
        }
    }

    /// A row's thread, span and name.
    #[inline(always)]
    pub fn describe(&self, row: usize) -> (Lane, Span, Text) {
        match self.range(row) {
            Some(range) => ((range.process, range.thread), Span::new(range.start_ns, range.end_ns), range.name),
            None => {
                let call = self.trace.calls.row(row - self.trace.ranges.len());
                ((call.process, call.thread), Span::new(call.start_ns, call.end_ns), call.name)
            }
        }
    }

    #[inline(always)]
    pub fn span(&self, row: usize) -> Span {
        self.describe(row).1
    }

    #[inline(always)]
    pub fn name(&self, row: usize) -> Text {
        self.describe(row).2
    }

    /// For each row, the innermost one that is wanted among itself and those around it.
    pub fn innermost(&self, is_wanted: impl Fn(usize) -> bool) -> RowRefs {
        self.inherit(|row, inherited| if is_wanted(row) { Some(row) } else { inherited })
    }

    /// Likewise the outermost.
    pub fn outermost(&self, is_wanted: impl Fn(usize) -> bool) -> RowRefs {
        self.inherit(|row, inherited| inherited.or_else(|| is_wanted(row).then_some(row)))
    }

    /// For each row, the innermost range of one of these kinds.
    pub fn innermost_of(&self, kinds: &[RangeKind]) -> RowRefs {
        self.innermost(|row| self.range(row).is_some_and(|range| kinds.contains(&range.kind)))
    }

    fn inherit(&self, own: impl Fn(usize, Option<usize>) -> Option<usize>) -> RowRefs {
        let mut column = self.unset_column();
        for row in self.heirs() {
            column.set(row, own(row, self.parent(row).and_then(|parent| column.get(parent))));
        }
        column
    }

    /// The innermost row of a thread at each instant.
    pub fn timeline(&self, lane: &Lane) -> Option<&Innermost<u32>> {
        let thread = self.threads.get(lane)?;
        let spans = || self.order[thread.places.clone()].iter().map(|&row| (self.span(row as usize), row)).collect();
        Some(thread.innermost.get_or_init(|| Innermost::new(spans())))
    }

    pub fn at(&self, lane: &Lane, time_ns: i64) -> Option<usize> {
        self.timeline(lane)?.at(time_ns).map(|row| row as usize)
    }

    /// The innermost row that begins at that very instant.
    pub fn beginning_at(&self, lane: &Lane, time_ns: i64) -> Option<usize> {
        let rows = &self.order[self.threads.get(lane)?.places.clone()];
        let begun = rows.partition_point(|&row| self.span(row as usize).start_ns <= time_ns);
        rows[..begun].last().map(|&row| row as usize).filter(|&row| self.span(row).start_ns == time_ns)
    }

    /// For each row, the time in which it is the innermost one on its thread.
    pub fn own_times_ns(&self) -> Vec<i64> {
        let mut own_ns = vec![0; self.len()];
        for timeline in self.threads.keys().filter_map(|lane| self.timeline(lane)) {
            let pieces = timeline.within(Span::new(i64::MIN, i64::MAX));
            pieces.for_each(|(piece, row)| own_ns[row as usize] += piece.length_ns());
        }
        own_ns
    }
}
