//! Looks for reasons to doubt the figures of a source, whatever is asked of it.

use kernscope_ingest::{CallRow, GpuKind, Severity, SourceKind};

use crate::launches::CallRole;
use crate::scope::Scope;
use crate::source::SourceInfo;
use crate::units::{count, counted, duration, percent, ratio};

/// Below this share of the capture, the window is easily mistaken for the whole run.
const SMALL_WINDOW_SHARE: f64 = 0.25;
/// No profiler is left on for longer.
const IMPLAUSIBLE_WINDOW_NS: i64 = 30 * 24 * 3600 * 1_000_000_000;
/// A few launches or kernels always straddle the ends of a capture.
const NOTABLE_SHARE: f64 = 0.05;

pub(crate) fn run(scope: &Scope<'_>, info: &SourceInfo) {
    for row in scope.trace.diagnostics.rows() {
        let (code, message) = (scope.trace.text(row.code), scope.trace.text(row.message));
        if row.severity == Severity::Note { scope.note(code, message) } else { scope.warn(code, message) }
    }
    if info.synthetic {
        scope.note("synthetic", "This trace is synthetic: it was generated, not measured on a GPU.");
    }
    match scope.trace.source.kind {
        SourceKind::Timeline if scope.trace.gpu.is_empty() => without_gpu_work(scope),
        SourceKind::Timeline => {
            window(scope, info);
            coarse_clock(scope);
            launches(scope);
        }
        SourceKind::MetricRun => scope.note(
            "metric_run",
            "Kernels were replayed one by one to read counters, so this input has no window or GPU utilization. \
             For those, add a run that was traced without metrics.",
        ),
        _ => {}
    }
}

fn without_gpu_work(scope: &Scope<'_>) {
    let role = scope.by_name(CallRole::of);
    let launch_count = scope.trace.calls.rows().filter(|call| role(call.name).is_launch()).count();
    if launch_count == 0 {
        return scope.note(
            "no_gpu_work",
            "The trace is valid, but holds no GPU work. If the program used a GPU, \
             check that GPU tracing was on while it did: in PyTorch, ProfilerActivity.CUDA; for `record`, see `kernscope doctor`.",
        );
    }
    scope.warn(
        "missing_gpu_activity",
        format!(
            "The host made {} but no GPU work was recorded, so GPU time is unknown, not zero. The profiler could \
         probably not start CUPTI or ROCm tracing: check its log, and that no other profiler was attached.",
            counted(launch_count, "launch call"),
        ),
    );
}

fn window(scope: &Scope<'_>, info: &SourceInfo) {
    let (Some(window_ns), Some(capture_ns)) = (info.window_ns, info.capture_ns) else { return };
    let window = duration(window_ns as f64);
    if scope.chosen.is_some() {
        if window_ns == 0 {
            let whole = duration(scope.gpu_span.unwrap_or_default().length_ns() as f64);
            scope.warn("empty_window", format!("The chosen window is empty: GPU activity lasts only {whole}."));
        }
    } else if window_ns > IMPLAUSIBLE_WINDOW_NS {
        scope.warn(
            "implausible_window",
            format!(
                "GPU activity seems to last {window}, so some timestamps are wrong, and utilization with them. \
             Narrow the window with --from or --to."
            ),
        );
    } else if let Some(share) = ratio(window_ns, capture_ns).filter(|&share| share < SMALL_WINDOW_SHARE) {
        scope.warn(
            "small_window",
            format!(
                "GPU activity spans {window}, only {} of the {} captured. Utilization describes that part alone; \
             to leave out start-up, capture a few steps after warm-up.",
                percent(share),
                duration(capture_ns as f64),
            ),
        );
    }
}

fn coarse_clock(scope: &Scope<'_>) {
    let kernels = scope.trace.gpu.rows().filter(|row| row.kind == GpuKind::Kernel);
    let (all, instant) =
        kernels.fold((0, 0), |(all, instant), row| (all + 1, instant + i64::from(row.start_ns == row.end_ns)));
    if ratio(instant, all) > Some(NOTABLE_SHARE) {
        scope.note("coarse_clock", format!(
            "{} of {} kernels have a duration of 0, as the writer rounded to microseconds; the shortest kernels are understated.",
            count(instant), count(all),
        ));
    }
}

fn launches(scope: &Scope<'_>) {
    let (trace, launches) = (scope.trace, scope.launches());
    if trace.calls.is_empty() {
        return;
    }
    if let Some(how) = &launches.clock_mismatch {
        return scope.warn(
            "clock_mismatch",
            format!(
                "The host's and the GPU's clocks disagree: {how}. GPU totals and utilization hold; figures that \
             need both clocks are unknown."
            ),
        );
    }
    let mut has_work = vec![false; trace.calls.len()];
    (0..trace.gpu.len()).filter_map(|row| launches.call_index(row)).for_each(|call| has_work[call] = true);
    // What was launched after the last recorded launch was still queued when the capture ended.
    let last_ns =
        trace.calls.rows().zip(&has_work).filter(|&(_, &has_work)| has_work).map(|(call, _)| call.start_ns).max();
    let role = scope.by_name(CallRole::of);
    let (mut all, mut bare, mut bare_graphs) = (0, 0, 0);
    let can_be_judged = |call: &CallRow| Some(call.start_ns) <= last_ns && call.correlation.is_some();
    for (call, &has_work) in trace.calls.rows().zip(&has_work).filter(|(call, _)| can_be_judged(call)) {
        let role = role(call.name);
        // A runtime call can be recorded again as the driver call inside it, under one id.
        let is_bare = role.is_launch() && !has_work && !launches.has_work(&call);
        all += i64::from(role.is_launch());
        bare += i64::from(is_bare);
        bare_graphs += usize::from(is_bare && role == CallRole::GraphLaunch);
    }
    if bare_graphs > 0 {
        scope.warn("untraced_graphs", format!(
            "No GPU work was recorded for {}, so kernel time and utilization are too low. Trace graphs node by node.",
            counted(bare_graphs, "graph launch call"),
        ));
    } else if ratio(bare, all) > Some(NOTABLE_SHARE) {
        scope.warn(
            "launches_without_work",
            format!(
                "{} of {} launch calls have no GPU record. Unless they were being captured into a graph, the \
             profiler dropped those kernels, and kernel time and utilization are too low.",
                count(bare),
                count(all),
            ),
        );
    }
}
