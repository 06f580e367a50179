//! One source, seen through what the user selected.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use kernscope_ingest::{GpuKind, GpuRow, SourceKind, Text, TotalRow, Trace};
use polars::prelude::*;
use regex::Regex;

use crate::devices::Activity;
use crate::error::Result;
use crate::frame::frame;
use crate::intervals::Span;
use crate::launches::Launches;
use crate::names::is_communication;
use crate::warning::Warning;

/// Which part of each source to analyse, and how to read its names. The default is all of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// GPUs by number; empty for all.
    pub devices: Vec<i32>,
    /// The window's start, counted from each source's first GPU activity.
    pub from_ns: Option<i64>,
    /// The window's end, counted likewise.
    pub to_ns: Option<i64>,
    /// Kernels that count as communication besides the known libraries'.
    pub communication: Vec<Regex>,
}

impl Selection {
    /// Whether the window depends on the host's events.
    pub(crate) fn needs_host(&self) -> bool {
        false
    }

    pub(crate) fn has_device(&self, device: i32) -> bool {
        self.devices.is_empty() || self.devices.contains(&device)
    }
}

/// What an [`Analysis`](crate::Analysis) is given of one source. Results that several analyses
/// need are computed on first use.
pub struct Scope<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) selection: &'a Selection,
    /// First start to last end of all GPU work, on any device.
    pub(crate) gpu_span: Option<Span>,
    /// Set when the user narrowed the window. Work counts, whole, if it starts inside.
    pub(crate) chosen: Option<Span>,
    launches: OnceCell<Launches>,
    activity: OnceCell<BTreeMap<i32, Activity>>,
    warnings: RefCell<Vec<Warning>>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(trace: &'a Trace, selection: &'a Selection) -> Result<Self> {
        let mut scope = Self {
            trace,
            selection,
            gpu_span: trace.gpu.rows().map(|row| Span::new(row.start_ns, row.end_ns)).reduce(Span::hull),
            chosen: None,
            launches: OnceCell::new(),
            activity: OnceCell::new(),
            warnings: RefCell::default(),
        };
        scope.chosen = scope.choose_window()?;
        Ok(scope)
    }

    fn choose_window(&self) -> Result<Option<Span>> {
        let Selection { from_ns, to_ns, .. } = *self.selection;
        if from_ns.is_none() && to_ns.is_none() {
            return Ok(None);
        }
        let Some(whole) = self.gpu_span.filter(|_| self.is_timeline()) else {
            self.warn("window_ignored", "This input has no GPU timeline, so --from and --to do not apply to it.");
            return Ok(None);
        };
        let at = |offset_ns: i64| whole.start_ns + offset_ns.clamp(0, whole.length_ns());
        let start_ns = from_ns.map_or(whole.start_ns, at);
        Ok(Some(Span::new(start_ns, to_ns.map_or(whole.end_ns, at).max(start_ns))))
    }

    pub(crate) fn is_timeline(&self) -> bool {
        self.trace.source.kind == SourceKind::Timeline
    }

    /// The time against which utilization is measured; `None` without a GPU timeline.
    pub(crate) fn window(&self) -> Option<Span> {
        self.gpu_span.filter(|_| self.is_timeline()).map(|whole| self.chosen.unwrap_or(whole))
    }

    /// The start times that the selection admits. The very end of the GPU work is inclusive, as
    /// a coarse clock gives the last kernel no length.
    fn admitted_starts(&self) -> std::ops::Range<i64> {
        self.chosen.map_or(i64::MIN..i64::MAX, |chosen| {
            let reaches_the_end =
                chosen.length_ns() > 0 && self.gpu_span.is_some_and(|whole| chosen.end_ns >= whole.end_ns);
            chosen.start_ns..chosen.end_ns + i64::from(reaches_the_end)
        })
    }

    pub(crate) fn selects(&self, row: &GpuRow) -> bool {
        self.selection.has_device(row.device) && self.admitted_starts().contains(&row.start_ns)
    }

    /// The selected GPU work of one kind: `duration_ns`, the named columns of the `gpu` table,
    /// and `extra` ones that have a value for each of its rows.
    pub(crate) fn gpu_work(&self, kind: GpuKind, columns: &[&str], extra: Vec<Column>) -> Result<LazyFrame> {
        let columns = [&["kind", "device", "start_ns", "end_ns"], columns].concat();
        let mut wanted = col("kind").eq(lit(kind as u32));
        if let Some(on_device) =
            self.selection.devices.iter().map(|&device| col("device").eq(lit(device))).reduce(Expr::or)
        {
            wanted = wanted.and(on_device);
        }
        if self.chosen.is_some() {
            let starts = self.admitted_starts();
            wanted = wanted.and(col("start_ns").gt_eq(lit(starts.start))).and(col("start_ns").lt(lit(starts.end)));
        }
        let work = frame(&self.trace.gpu.batch(), &columns)?.hstack(&extra)?;
        Ok(work.lazy().filter(wanted).with_column((col("end_ns") - col("start_ns")).alias("duration_ns")))
    }

    /// The selected rows of one kind from an input that has only totals.
    pub(crate) fn totals(&self, kind: GpuKind) -> impl Iterator<Item = TotalRow> + '_ {
        let on_device = |row: &TotalRow| row.device.is_none_or(|device| self.selection.has_device(device));
        self.trace.totals.rows().filter(move |row| row.kind == Some(kind) && on_device(row))
    }

    pub(crate) fn launches(&self) -> &Launches {
        self.launches.get_or_init(|| Launches::link(self.trace))
    }

    /// When each selected device was busy, over the whole source. Empty without a timeline.
    pub(crate) fn activity(&self) -> &BTreeMap<i32, Activity> {
        self.activity.get_or_init(|| Activity::by_device(self))
    }

    pub(crate) fn is_communication(&self, kernel_name: &str) -> bool {
        is_communication(kernel_name)
            || self.selection.communication.iter().any(|pattern| pattern.is_match(kernel_name))
    }

    /// Turns a question about a name into one about a [`Text`] that asks it once for each.
    pub(crate) fn by_name<'s, T: Copy + 's>(&'s self, answer: impl Fn(&str) -> T + 's) -> impl Fn(Text) -> T + 's {
        let answers = vec![std::cell::Cell::new(None); self.trace.text_count()];
        move |text| {
            let known = &answers[text.id() as usize];
            known.get().unwrap_or_else(|| {
                let found = answer(self.trace.text(text));
                known.set(Some(found));
                found
            })
        }
    }

    pub(crate) fn warn(&self, code: &str, message: impl Into<String>) {
        self.report(Warning::new(code, message));
    }

    pub(crate) fn note(&self, code: &str, message: impl Into<String>) {
        self.report(Warning::note(code, message));
    }

    fn report(&self, warning: Warning) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(crate) fn into_warnings(self) -> Vec<Warning> {
        self.warnings.into_inner()
    }
}
