//! One traced stretch of one worker: the tables that are linked, and how to read their names.

use std::cell::Cell;
use std::sync::OnceLock;

use kernscope_ingest::{RangeRow, SourceKind, Text, Trace};

use super::lent::Lent;
use crate::base::intervals::{IntervalSet, Span};
use crate::base::names::is_communication;
use crate::base::selection::Selection;
use crate::base::warning::{Code, Warning, Warnings};

/// The rows of one source, from which every relation is worked out.
pub struct Capture<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) selection: &'a Selection,
    pub(crate) warnings: Warnings,
    pub(super) lent: Option<&'a Lent>,
    pauses: OnceLock<IntervalSet>,
}

impl<'a> Capture<'a> {
    pub(super) fn new(trace: &'a Trace, selection: &'a Selection, lent: Option<&'a Lent>) -> Self {
        Self { trace, selection, lent, warnings: Warnings::default(), pauses: OnceLock::new() }
    }

    /// The ranges that it borrows, each with its parent among them.
    pub(super) fn lent_ranges(&self) -> &'a [(RangeRow, Option<usize>)] {
        self.lent.map_or(&[], |lent| &lent.ranges)
    }

    /// Whether any operator, of its own or borrowed, has the shapes of its inputs.
    pub(crate) fn has_shapes(&self) -> bool {
        self.trace.ranges.any(|range| range.input_shapes.is_some())
            || self.lent_ranges().iter().any(|(range, _)| range.input_shapes.is_some())
    }

    pub(crate) fn is_timeline(&self) -> bool {
        self.trace.source.kind == SourceKind::Timeline
    }

    /// When the profiler was off, in a file that joins several captures.
    pub(crate) fn pauses(&self) -> &IntervalSet {
        self.pauses.get_or_init(|| {
            let traced: IntervalSet =
                self.trace.captures.rows().map(|row| Span::new(row.start_ns, row.end_ns)).collect();
            IntervalSet::from_iter(traced.spans().reduce(Span::hull)).without(&traced)
        })
    }

    /// When `record` saw evaluation or the writing of a checkpoint between two steps, on the host.
    pub(crate) fn asides(&self) -> IntervalSet {
        self.time_named(|name| name.starts_with("kernscope.aside "))
    }

    /// When `record` marked layers and operators.
    pub(crate) fn details(&self) -> IntervalSet {
        self.time_named(|name| name == "kernscope.detail")
    }

    fn time_named(&self, is_wanted: impl Fn(&str) -> bool) -> IntervalSet {
        self.ranges_named(is_wanted).map(|row| Span::new(row.start_ns, row.end_ns)).collect()
    }

    pub(crate) fn is_communication(&self, kernel_name: &str) -> bool {
        is_communication(kernel_name)
            || self.selection.communication.iter().any(|pattern| pattern.is_match(kernel_name))
    }

    /// Turns a question about a name into one about a [`Text`] that asks it once for each.
    pub(crate) fn by_name<'s, T: Copy + 's>(&'s self, answer: impl Fn(&str) -> T + 's) -> impl Fn(Text) -> T + 's {
        let answers = vec![Cell::new(None); self.trace.text_count()];
        #[cold]
        fn ask<T: Copy>(known: &Cell<Option<T>>, answer: impl FnOnce() -> T) -> T {
            let found = answer();
            known.set(Some(found));
            found
        }
        move |text| {
            let known = &answers[text.id() as usize];
            known.get().unwrap_or_else(|| ask(known, || answer(self.trace.text(text))))
        }
    }

    /// The ranges whose name passes `is_wanted`. Most traces have no such name, and need no pass over their rows.
    pub(crate) fn ranges_named(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = RangeRow> + 'a {
        let trace = self.trace;
        let wanted: Vec<bool> =
            (0..trace.text_count() as u32).map(|id| is_wanted(trace.text(Text::from_id(id)))).collect();
        let named = trace.ranges.pick(|index, range| wanted[range.name.id() as usize].then_some(index));
        let indices: Vec<usize> = if wanted.contains(&true) { named.collect() } else { Vec::new() };
        indices.into_iter().map(|index| trace.ranges.row(index))
    }

    pub(crate) fn warn(&self, code: Code, message: impl Into<String>) {
        self.warnings.add(Warning::new(code, message));
    }

    pub(crate) fn note(&self, code: Code, message: impl Into<String>) {
        self.warnings.add(Warning::note(code, message));
    }
}
