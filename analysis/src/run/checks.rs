//! Looks for reasons to doubt the figures of a source, whatever is asked of it.

use kernscope_ingest::{GpuKind, Severity, SourceKind};

use super::scope::Scope;
use super::source::SourceInfo;
use crate::base::units::{count, counted, duration, percent, ratio};
use crate::base::warning::{Code, Warning};
use crate::link::launches::CallRole;

/// Below this share of the capture, the window is easily mistaken for the whole run.
const SMALL_WINDOW_SHARE: f64 = 0.25;
/// No profiler is left on for longer.
const IMPLAUSIBLE_WINDOW_NS: i64 = 30 * 24 * 3600 * 1_000_000_000;
/// A few kernels are too short for any clock.
const NOTABLE_SHARE: f64 = 0.05;

struct Found(Vec<Warning>);

impl Found {
    fn warn(&mut self, code: Code, message: impl Into<String>) {
        self.0.push(Warning::new(code, message));
    }

    fn note(&mut self, code: Code, message: impl Into<String>) {
        self.0.push(Warning::note(code, message));
    }
}

/// The warnings are returned, not given to `scope`, as this runs beside the analysis.
pub(crate) fn run(scope: &Scope<'_>, info: &SourceInfo) -> Vec<Warning> {
    let mut found = Found(Vec::new());
    for row in scope.trace.diagnostics.rows() {
        let (code, message) = (scope.trace.text(row.code).to_owned().into(), scope.trace.text(row.message));
        if row.severity == Severity::Note { found.note(code, message) } else { found.warn(code, message) }
    }
    if info.synthetic {
        found.note(Code::Synthetic, "This trace is synthetic: it was generated, not measured on a GPU.");
    }
    if !scope.selection.devices.is_empty()
        && scope.trace.totals.rows().any(|row| row.kind.is_some() && row.device.is_none())
    {
        found.warn(
            Code::DeviceIgnored,
            "This input's totals do not name their GPU, so --device does not apply to them.",
        );
    }
    match scope.trace.source.kind {
        SourceKind::Timeline if scope.trace.gpu.is_empty() => without_gpu_work(&mut found, scope),
        SourceKind::Timeline => {
            window(&mut found, scope, info);
            coarse_clock(&mut found, scope);
            launches(&mut found, scope);
        }
        SourceKind::MetricRun => found.note(
            Code::MetricRun,
            "Kernels were replayed one by one to read counters, so this input has no window or GPU utilization. \
             For those, add a run that was traced without metrics.",
        ),
        _ => {}
    }
    found.0
}

fn without_gpu_work(found: &mut Found, scope: &Scope<'_>) {
    let role = scope.by_name(CallRole::of);
    let launch_count = scope.trace.calls.rows().filter(|call| role(call.name).is_launch()).count();
    if launch_count == 0 {
        return found.note(
            Code::NoGpuWork,
            "The trace is valid, but holds no GPU work. If the program used a GPU, \
             check that GPU tracing was on while it did: in PyTorch, ProfilerActivity.CUDA; for `record`, see `kernscope doctor`.",
        );
    }
    found.warn(
        Code::MissingGpuActivity,
        format!(
            "The host made {} but no GPU work was recorded, so GPU time is unknown, not zero. The profiler could \
         probably not start CUPTI or ROCm tracing: check its log, and that no other profiler was attached.",
            counted(launch_count, "launch call"),
        ),
    );
}

fn window(found: &mut Found, scope: &Scope<'_>, info: &SourceInfo) {
    let (Some(window_ns), Some(capture_ns)) = (info.window_ns, info.capture_ns) else { return };
    let window = duration(window_ns as f64);
    if scope.chosen.is_some() {
        if scope.selection.to_ns.is_some_and(|to_ns| to_ns <= scope.selection.from_ns.unwrap_or(0)) {
            found.warn(Code::EmptyWindow, "The chosen window is empty, as --to is not after --from.");
        } else if window_ns == 0 {
            let whole = duration(scope.gpu_span.unwrap_or_default().length_ns() as f64);
            found.warn(Code::EmptyWindow, format!("The chosen window is empty: GPU activity lasts only {whole}."));
        }
    } else if window_ns > IMPLAUSIBLE_WINDOW_NS {
        found.warn(
            Code::ImplausibleWindow,
            format!(
                "GPU activity seems to last {window}, so some timestamps are wrong, and utilization with them. \
             Narrow the window with --from or --to."
            ),
        );
    } else if let Some(share) = ratio(window_ns, capture_ns).filter(|&share| share < SMALL_WINDOW_SHARE) {
        found.warn(
            Code::SmallWindow,
            format!(
                "GPU activity spans {window}, only {} of the {} captured. Utilization describes that part alone; \
             to leave out start-up, capture a few steps after warm-up.",
                percent(share),
                duration(capture_ns as f64),
            ),
        );
    }
}

fn coarse_clock(found: &mut Found, scope: &Scope<'_>) {
    let (mut all, mut instant) = (0, 0);
    scope.trace.gpu.each(|_, row| {
        all += i64::from(row.kind == GpuKind::Kernel);
        instant += i64::from(row.kind == GpuKind::Kernel && row.start_ns == row.end_ns);
    });
    if ratio(instant, all) > Some(NOTABLE_SHARE) {
        found.note(Code::CoarseClock, format!(
            "{} of {} kernels have a duration of 0, as the writer rounded to microseconds; the shortest kernels are understated.",
            count(instant), count(all),
        ));
    }
}

fn launches(found: &mut Found, scope: &Scope<'_>) {
    let (trace, launches) = (scope.trace, scope.launches());
    if trace.calls.is_empty() {
        return;
    }
    if let Some(how) = &launches.clock_mismatch {
        return found.warn(
            Code::ClockMismatch,
            format!(
                "The host's and the GPU's clocks disagree: {how}. GPU totals and utilization hold; figures that \
             need both clocks are unknown."
            ),
        );
    }
    let missing = scope.missing_work();
    if !missing.graphs_ns.is_empty() {
        found.warn(Code::UntracedGraphs, format!(
            "No GPU work was recorded for {}, so kernel time and utilization are too low. Trace graphs node by node.",
            counted(missing.graphs_ns.len(), "graph launch call"),
        ));
    } else if !missing.kernels_ns.is_empty() {
        found.warn(
            Code::LaunchesWithoutWork,
            format!(
                "{} of {} launch calls have no GPU record. Unless they were being captured into a graph, the \
             profiler dropped those kernels, and kernel time and utilization are too low.",
                count(missing.kernels_ns.len() as i64),
                count(missing.due_count),
            ),
        );
    }
}
