//! One source, seen through what the user selected.

use std::collections::BTreeSet;
use std::ops::Deref;

use kernscope_ingest::{GpuKind, GpuRow, TotalRow, Trace};
use polars::prelude::*;

use crate::base::error::{Error, Result};
use crate::base::frame::arrow_columns;
use crate::base::intervals::{IntervalSet, Span};
use crate::base::selection::{Selection, StepChoice};
use crate::base::warning::Code;
use crate::link::lent::Lent;
use crate::link::linked::Linked;

/// What an [`Analysis`](crate::Analysis) is given of one source: its linked tables, and its window.
pub struct Scope<'a> {
    linked: Linked<'a>,
    /// First start to last end of all GPU work in its file, on any device.
    pub(crate) gpu_span: Option<Span>,
    /// Set when the user narrowed the window. Work counts, whole, if it starts inside.
    pub(crate) chosen: Option<Span>,
    /// The whole source, where this is cut down to one kind of steps.
    pub(crate) uncut: Option<Box<Scope<'a>>>,
}

impl<'a> Deref for Scope<'a> {
    type Target = Linked<'a>;

    fn deref(&self) -> &Linked<'a> {
        &self.linked
    }
}

/// The span of the GPU work of a file that holds several workers, all of which have it as their window.
pub(super) fn file_window(trace: &Trace) -> Option<Span> {
    trace.source.file_start_ns.zip(trace.source.file_end_ns).map(|(start_ns, end_ns)| Span::new(start_ns, end_ns))
}

pub(super) fn own_gpu_span(trace: &Trace) -> Option<Span> {
    trace.gpu.extent_ns(|row| (row.start_ns, row.end_ns)).map(Span::from)
}

impl<'a> Scope<'a> {
    pub(crate) fn new(trace: &'a Trace, selection: &'a Selection, lent: Option<&'a Lent>) -> Result<Self> {
        let gpu_span = own_gpu_span(trace).map(|own| file_window(trace).map_or(own, |shared| shared.hull(own)));
        let mut scope = Self { linked: Linked::borrowing(trace, selection, lent), gpu_span, chosen: None, uncut: None };
        scope.chosen = scope.choose_window()?;
        Ok(scope)
    }

    fn choose_window(&self) -> Result<Option<Span>> {
        let Selection { from_ns, to_ns, steps, .. } = *self.selection;
        if let Some(choice) = steps {
            return self.span_of_steps(choice);
        }
        if from_ns.is_none() && to_ns.is_none() {
            return Ok(None);
        }
        let Some(whole) = self.gpu_span.filter(|_| self.is_timeline()) else {
            self.warn(Code::WindowIgnored, "This input has no GPU timeline, so --from and --to do not apply to it.");
            return Ok(None);
        };
        let at = |offset_ns: i64| whole.start_ns + offset_ns.clamp(0, whole.length_ns());
        let start_ns = from_ns.map_or(whole.start_ns, at);
        Ok(Some(Span::new(start_ns, to_ns.map_or(whole.end_ns, at).max(start_ns))))
    }

    fn span_of_steps(&self, choice: StepChoice) -> Result<Option<Span>> {
        let (list, path) = (self.steps(), &self.trace.source.path);
        let full = &list.steps[list.full.clone()];
        match (list.span(list.chosen(choice)), full.first().zip(full.last())) {
            (Some(span), _) => Ok(Some(span)),
            (None, Some((first, last))) => Err(Error::Unanswerable(format!(
                "{path}: --steps selects none of its steps, which are numbered {}..{}.",
                first.number, last.number
            ))),
            // A helper process beside those that train.
            (None, None) if self.window().is_some() && file_window(self.trace).is_some() => {
                self.warn(
                    Code::WorkerWithoutSteps,
                    "This process has no steps, so --steps leaves all of its work out.",
                );
                Ok(self.window().map(|window| Span::new(window.start_ns, window.start_ns)))
            }
            (None, None) if self.window().is_some() => Err(Error::Unanswerable(format!(
                "{path}: it has no steps for --steps to select. Name them with --step-marker, or use --from and --to."
            ))),
            (None, None) => {
                if !self.trace.gpu.is_empty() || !self.trace.totals.is_empty() {
                    self.warn(Code::WindowIgnored, "This input has no GPU timeline, so --steps does not apply to it.");
                }
                Ok(None)
            }
        }
    }

    /// The steps that rates use: those chosen, or else the steady ones that lie whole in the window.
    pub(crate) fn rated_steps(&self) -> std::ops::Range<usize> {
        let list = self.steps();
        match (self.selection.steps, self.chosen) {
            (Some(choice), _) => list.chosen(choice),
            (None, Some(window)) => list.matching(list.steady.clone(), |step| window.hull(step.time) == window),
            (None, None) => list.steady.clone(),
        }
    }

    /// The time of those steps.
    pub(crate) fn rated_ns(&self) -> Option<i64> {
        self.rated_span().map(|span| self.traced_ns(span))
    }

    /// What a window leaves out. Another tool's whole window runs from its first GPU activity to its last, pauses included.
    pub(crate) fn breaks_of(&self, window: Span) -> &IntervalSet {
        let is_whole = self.chosen.is_none() && Some(window) == self.gpu_span;
        if is_whole && self.trace.source.format != "kernscope" { self.apart() } else { self.breaks() }
    }

    /// The length of a window, without those.
    pub(crate) fn length_ns(&self, window: Span) -> i64 {
        window.length_ns() - self.breaks_of(window).length_within_ns(window)
    }

    pub(crate) fn rated_span(&self) -> Option<Span> {
        self.steps().span(self.rated_steps())
    }

    /// What findings are about. Inferred steps may be a small part of the run, which a verdict must not overlook.
    pub(crate) fn judged_span(&self) -> Option<Span> {
        let covers_most = |steady: &Span| {
            !self.steps().is_inferred
                || self.window().is_some_and(|window| steady.length_ns() >= window.length_ns() / 10)
        };
        self.rated_span().filter(covers_most).or(self.window())
    }

    /// Every GPU with work on the timeline, selected or not.
    pub(crate) fn gpu_devices(&self) -> BTreeSet<i32> {
        let (mut devices, mut latest) = (BTreeSet::new(), None);
        self.trace.gpu.each(|_, row| {
            if latest.replace(row.device) != Some(row.device) {
                devices.insert(row.device);
            }
        });
        devices
    }

    /// The time against which utilization is measured; `None` without a GPU timeline.
    pub(crate) fn window(&self) -> Option<Span> {
        self.gpu_span.filter(|_| self.is_timeline()).map(|whole| self.chosen.unwrap_or(whole))
    }

    /// The start times that the selection admits. The very end of the GPU work is inclusive, as
    /// a coarse clock gives the last kernel no length.
    #[inline(always)]
    fn admitted_starts(&self) -> std::ops::Range<i64> {
        self.chosen.map_or(i64::MIN..i64::MAX, |chosen| {
            let reaches_the_end =
                chosen.length_ns() > 0 && self.gpu_span.is_some_and(|whole| chosen.end_ns >= whole.end_ns);
            chosen.start_ns..chosen.end_ns + i64::from(reaches_the_end)
        })
    }

    /// Whether work is on a selected GPU, and starts in the window.
    #[inline(always)]
    pub(crate) fn is_selected(&self, work: GpuRow) -> bool {
        self.selection.has_device(work.device) && self.admitted_starts().contains(&work.start_ns)
    }

    /// The GPU work that `is_wanted`: its `row` and `duration_ns`, the named columns of the `gpu` table, and `linked`
    /// ones that have a value for each row of that table.
    pub(crate) fn work(
        &self,
        is_wanted: impl Fn(usize, GpuRow) -> bool,
        columns: &[&str],
        linked: Vec<Column>,
    ) -> Result<LazyFrame> {
        let gpu = &self.trace.gpu;
        let (mut rows, mut durations_ns) = (Vec::with_capacity(gpu.len()), Vec::with_capacity(gpu.len()));
        gpu.each(|row, work| {
            if is_wanted(row, work) {
                rows.push(row as u32);
                durations_ns.push(work.end_ns - work.start_ns);
            }
        });
        let mut all = arrow_columns(gpu, columns, &rows)?;
        let rows = IdxCa::from_vec("row".into(), rows);
        for column in linked {
            all.push(if rows.len() == gpu.len() { column } else { column.take(&rows)? });
        }
        all.extend([rows.into_column(), Int64Chunked::from_vec("duration_ns".into(), durations_ns).into_column()]);
        Ok(DataFrame::new(all[0].len(), all)?.lazy())
    }

    /// The work of one kind that the user selected.
    pub(crate) fn selected_work(&self, kind: GpuKind, columns: &[&str], linked: Vec<Column>) -> Result<LazyFrame> {
        self.work(|_, work| work.kind == kind && self.is_selected(work), columns, linked)
    }

    /// The kernels that steps own on the selected GPUs, each with the index of its `step`.
    pub(crate) fn kernels_of_steps(&self, mut linked: Vec<Column>) -> Result<LazyFrame> {
        let of_work = &self.steps().of_work;
        let steps = (0..self.trace.gpu.len()).map(|row| of_work.get(row).unwrap_or(0) as u32);
        linked.push(Column::new("step".into(), Vec::from_iter(steps)));
        let is_wanted = |row, work: GpuRow| {
            work.kind == GpuKind::Kernel && of_work.get(row).is_some() && self.selection.has_device(work.device)
        };
        self.work(is_wanted, &[], linked)
    }

    /// The selected rows of one kind from an input that has only totals.
    pub(crate) fn totals(&self, kind: GpuKind) -> impl Iterator<Item = TotalRow> + '_ {
        let on_device = |row: &TotalRow| row.device.is_none_or(|device| self.selection.has_device(device));
        self.trace.totals.rows().filter(move |row| row.kind == Some(kind) && on_device(row))
    }
}
