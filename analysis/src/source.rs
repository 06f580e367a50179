//! What every result says about the sources behind it.

use std::collections::BTreeSet;

use kernscope_ingest::{GpuKind, SourceKind, Trace};
use serde::Serialize;

use crate::intervals::Span;
use crate::scope::Scope;

/// One source of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The input as the user named it.
    pub path: String,
    /// The name of its format.
    pub format: &'static str,
    /// `timeline`, `metric_run`, `summary` or `auxiliary`.
    pub kind: &'static str,
    /// Its rank in a distributed job.
    pub rank: Option<i64>,
    /// The length of the analysed window; `None` without a GPU timeline.
    pub window_ns: Option<i64>,
    /// Where that window begins, counted from the first GPU activity.
    pub window_start_ns: Option<i64>,
    /// Whether the user chose the window.
    pub window_is_chosen: bool,
    /// First start to last end of all events, the host's too.
    pub capture_ns: Option<i64>,
    /// Whether it was generated rather than measured.
    pub synthetic: bool,
    /// Whether its GPU work counts in totals. A metric run beside a timeline adds no time.
    #[serde(skip)]
    pub(crate) adds_time: bool,
    #[serde(skip)]
    pub(crate) source_kind: SourceKind,
    /// Every GPU that did any work, selected or not.
    #[serde(skip)]
    pub(crate) active_devices: BTreeSet<i32>,
    #[serde(skip)]
    pub(crate) signature: Signature,
}

impl SourceInfo {
    pub(crate) fn of(scope: &Scope<'_>) -> Self {
        let (trace, window) = (scope.trace, scope.window());
        let mut active_devices = BTreeSet::from_iter(trace.totals.rows().filter_map(|row| row.device));
        active_devices.extend(trace.gpu.rows().map(|row| row.device));
        let capture = capture_span(trace, scope.gpu_span);
        Self {
            path: trace.source.path.clone(),
            format: trace.source.format,
            kind: trace.source.kind.label(),
            rank: trace.source.rank,
            window_ns: window.map(Span::length_ns),
            window_start_ns: window.zip(scope.gpu_span).map(|(window, whole)| window.start_ns - whole.start_ns),
            window_is_chosen: scope.chosen.is_some(),
            capture_ns: capture.map(Span::length_ns),
            synthetic: trace.source.synthetic,
            adds_time: true,
            source_kind: trace.source.kind,
            active_devices,
            signature: Signature::of(trace, scope.gpu_span, capture),
        }
    }

    /// `rank 3`, or else the file's name: enough to tell the sources of one run apart.
    pub fn label(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank}"),
            None => self.path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned(),
        }
    }

    /// Whether both hold the same capture: a file beside its gzipped copy, or two exports of one run.
    pub(crate) fn repeats(&self, other: &SourceInfo) -> bool {
        let (ours, theirs) = (&self.signature, &other.signature);
        if self.format == other.format {
            return self.rank == other.rank && ours == theirs && ours.capture.is_some();
        }
        // XProf's JSON may lack the capture's end, or the capture may have no kernels to compare.
        if let Some((a, b)) = ours.xprof_opening.zip(theirs.xprof_opening)
            && a.start_ns.abs_diff(b.start_ns) <= 1
            && a.length_ns().abs_diff(b.length_ns()) <= 1
        {
            return true;
        }
        // Another format rounds each time, to a microsecond at worst, and has its own origin.
        let close = |a: i64, b: i64, slack_ns: i64| (a - b).abs() <= slack_ns.min(a.max(b) / 1000);
        let same_window = ours.gpu.zip(theirs.gpu).is_some_and(|(a, b)| close(a.length_ns(), b.length_ns(), 100_000));
        (self.rank == other.rank || self.rank.is_none() || other.rank.is_none())
            && ours.kernel_count == theirs.kernel_count
            && same_window
            && close(ours.kernel_total_ns, theirs.kernel_total_ns, 1000 * ours.kernel_count)
    }
}

/// A few figures that two different captures never share.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signature {
    kernel_count: i64,
    kernel_total_ns: i64,
    gpu: Option<Span>,
    capture: Option<Span>,
    /// The first host range with a length, in either form of a TensorFlow or JAX capture.
    xprof_opening: Option<Span>,
    /// Generated ranks may differ in nothing but these.
    first_device_and_process: (Option<i32>, Option<String>),
}

impl Signature {
    fn of(trace: &Trace, gpu: Option<Span>, capture: Option<Span>) -> Self {
        let kernels = trace.gpu.rows().filter(|row| row.kind == GpuKind::Kernel);
        let (kernel_count, kernel_total_ns) =
            kernels.fold((0, 0), |(count, total_ns), row| (count + 1, total_ns + (row.end_ns - row.start_ns)));
        let process = trace.calls.rows().next().and_then(|call| call.process).map(|id| trace.text(id).to_owned());
        let first_device_and_process = (trace.gpu.rows().next().map(|row| row.device), process);
        let ranges = trace.ranges.rows().filter(|row| row.end_ns > row.start_ns).map(|row| (row.start_ns, row.end_ns));
        let xprof_opening = matches!(trace.source.format, "xplane" | "xprof-json")
            .then(|| ranges.min().map(|(start_ns, end_ns)| Span::new(start_ns, end_ns)))
            .flatten();
        Self { kernel_count, kernel_total_ns, gpu, capture, xprof_opening, first_device_and_process }
    }

    /// Only sources that agree in this can repeat each other.
    pub fn family(&self) -> Option<i64> {
        self.xprof_opening.is_none().then_some(self.kernel_count)
    }
}

fn capture_span(trace: &Trace, gpu_span: Option<Span>) -> Option<Span> {
    let calls = trace.calls.rows().map(|row| Span::new(row.start_ns, row.end_ns)).reduce(Span::hull);
    let ranges = trace.ranges.rows().map(|row| Span::new(row.start_ns, row.end_ns)).reduce(Span::hull);
    [gpu_span, calls, ranges].into_iter().flatten().reduce(Span::hull)
}
