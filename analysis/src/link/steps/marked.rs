//! Steps that the program marked.

use std::sync::LazyLock;

use foldhash::HashMap;
use kernscope_ingest::{GpuKind, RangeKind, RangeRow, Text};
use regex::Regex;

use super::served;
use super::step::{Found, Step, holding};
use crate::base::intervals::{IntervalSet, Span};
use crate::base::rows::RowRefs;
use crate::base::selection::StepChoice;
use crate::base::statistics::median;
use crate::base::units::{duration, percent, ratio};
use crate::base::warning::Code;
use crate::link::capture::Capture;
use crate::link::launches::Launches;

/// What people usually call a step in NVTX, most telling first: a bare `step` is as often the
/// optimizer's.
const USUAL_PATTERNS: [&str; 3] = [
    r"^kernscope\.step( |$)",
    r"(?i-u)^(ProfilerStep|train(ing)?[ _]?step|iter(ation)?|(mini)?batch)[ _#:=-]*\d*$",
    r"(?i-u)^step[ _#:=-]*\d*$",
];
static USUAL_NAMES: LazyLock<[Regex; 3]> =
    LazyLock::new(|| USUAL_PATTERNS.map(|pattern| Regex::new(pattern).expect("the pattern is a constant")));

/// A regular expression for every name that marks a step without `--step-marker`.
pub fn usual_step_pattern() -> String {
    USUAL_PATTERNS.map(|pattern| format!("(?:{pattern})")).join("|")
}

/// The last step is a stub if it is shorter than this share of a usual one, and does little.
const STUB_SHARE: f64 = 0.1;

/// More of the work than this outside the steps means that their ranges mark only a part of each.
const MAX_SHARE_BETWEEN: f64 = 0.05;

/// An idle GPU starts a kernel sooner than this after its launch.
const MIN_QUEUED_NS: i64 = 1_000_000;

fn markers(capture: &Capture<'_>, of_server: &[RangeRow]) -> Vec<RangeRow> {
    let ranges = &capture.trace.ranges;
    let named = |pattern: &Regex, kinds: &[RangeKind]| -> Vec<RangeRow> {
        capture.ranges_named(|name| pattern.is_match(name)).filter(|range| kinds.contains(&range.kind)).collect()
    };
    if let Some(pattern) = &capture.selection.step_marker {
        let found = named(pattern, RangeKind::ALL);
        if found.is_empty() && !capture.trace.ranges.is_empty() {
            capture.warn(
                Code::NoStepMarker,
                format!("No range matches --step-marker {pattern}. `kernels --by range` lists names."),
            );
        }
        return found;
    }
    // A `ProfilerStep` beside them may span any number of the server's own.
    if !of_server.is_empty() {
        return of_server.to_vec();
    }
    let marked = ranges.pick(|index, range| (range.kind == RangeKind::Step).then_some(index));
    let mut found: Vec<RangeRow> = marked.map(|index| ranges.row(index)).collect();
    if found.is_empty() && ranges.any(|range| range.kind == RangeKind::Annotation) {
        found = USUAL_NAMES
            .iter()
            .map(|pattern| named(pattern, &[RangeKind::Annotation]))
            .find(|found| !found.is_empty())
            .unwrap_or_else(|| observed(capture));
    }
    found
}

/// The steps that `record` saw, for a program that marks none: its updates, or else its forward passes.
fn observed(capture: &Capture<'_>) -> Vec<RangeRow> {
    let named = |kind: &str| Vec::from_iter(capture.ranges_named(|name| name.starts_with(kind)));
    Some(named("kernscope.update")).filter(|updates| !updates.is_empty()).unwrap_or_else(|| named("kernscope.pass"))
}

/// The markers of the process that has most, in order, without those that lie inside another.
fn one_sequence(capture: &Capture<'_>, mut markers: Vec<RangeRow>) -> Vec<RangeRow> {
    let mut counts: HashMap<Option<Text>, usize> = HashMap::default();
    markers.iter().for_each(|marker| *counts.entry(marker.process).or_default() += 1);
    let process = counts
        .iter()
        .max_by_key(|&(&process, &count)| (count, std::cmp::Reverse(process)))
        .and_then(|(&process, _)| process);
    if counts.len() > 1 {
        let (name, others) = (process.map_or("", |id| capture.trace.text(id)), counts.len() - 1);
        capture.note(
            Code::StepsOfOneProcess,
            format!("Steps and rates are those of process {name}; {others} more marked steps too."),
        );
    }
    markers.retain(|marker| marker.process == process);
    markers.sort_by_key(|marker| (marker.start_ns, std::cmp::Reverse(marker.end_ns)));
    if markers.iter().all(|marker| marker.start_ns == marker.end_ns) {
        // Instant marks: a step runs from one to the next.
        markers = markers
            .windows(2)
            .map(|pair| {
                let mut step = pair[0];
                step.end_ns = pair[1].start_ns;
                step
            })
            .collect();
    }
    markers.dedup_by(|next, kept| next.end_ns <= kept.end_ns && next.start_ns < kept.end_ns);
    markers
}

/// The writer's numbers, or those that end the names, if they rise; otherwise 0, 1, 2...
fn numbers(capture: &Capture<'_>, markers: &[RangeRow]) -> Vec<i64> {
    let in_name = |marker: &RangeRow| {
        // That is a number of requests.
        let name = Some(capture.trace.text(marker.name)).filter(|name| !name.starts_with("execute_new_"))?;
        name.rsplit(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
    };
    let stated: Option<Vec<i64>> = markers.iter().map(|marker| marker.step.or_else(|| in_name(marker))).collect();
    stated.filter(|numbers| numbers.is_sorted_by(|a, b| a < b)).unwrap_or_else(|| (0..markers.len() as i64).collect())
}

pub(super) fn find(capture: &Capture<'_>, launches: &Launches) -> Found {
    let trace = capture.trace;
    let of_server = served::markers(capture);
    let markers = one_sequence(capture, markers(capture, &of_server));
    let Some(first) = markers.first() else { return Found::default() };
    let step = |(marker, number): (&RangeRow, i64)| Step {
        number,
        host: Some(Span::new(marker.start_ns, marker.end_ns)),
        process: marker.process,
        ..Step::default()
    };
    let mut steps: Vec<Step> = markers.iter().zip(numbers(capture, &markers)).map(step).collect();

    served::describe(trace, of_server, &mut steps);
    let by_number: HashMap<i64, usize> =
        markers.iter().zip(0..).filter_map(|(marker, index)| Some((marker.step?, index))).collect();
    let (has_launches, mut guess) = (launches.has_any(), 0);
    let (mut of_work, mut gpu_spans) = (RowRefs::unset(trace.gpu.len()), vec![None::<Span>; steps.len()]);
    let (mut unowned, mut owned_ns, mut between_ns) = (Vec::new(), 0, 0);
    let asides = capture.asides();
    let last_end_ns = markers.last().map_or(0, |last| last.end_ns);
    trace.gpu.each(|index, row| {
        let call = launches.call(trace, index);
        if call.is_some_and(|call| row.process.is_some() && call.process != first.process) {
            return;
        }
        let span = Span::new(row.start_ns, row.end_ns);
        let owner = row.step.and_then(|number| by_number.get(&number).copied()).or_else(|| match call {
            Some(call) => holding(&steps, call.start_ns, &mut guess),
            // A format without launches leaves only the time at which the work ran.
            None => holding(&steps, row.start_ns, &mut guess).filter(|_| !has_launches),
        });
        of_work.set(index, owner);
        match owner {
            Some(owner) => {
                steps[owner].work_count += 1;
                gpu_spans[owner] = Some(gpu_spans[owner].map_or(span, |known| known.hull(span)));
                owned_ns += span.length_ns();
            }
            None if call.is_none_or(|call| call.start_ns < first.start_ns) => unowned.push(span),
            None if call.is_some_and(|call| asides.contains(call.start_ns)) => {}
            None if call.is_some_and(|call| call.start_ns < last_end_ns) => between_ns += span.length_ns(),
            None => {}
        }
    });
    if let Some(share) = ratio(between_ns, owned_ns + between_ns).filter(|&share| share > MAX_SHARE_BETWEEN) {
        let message = format!(
            "{} of the GPU's work was launched between the steps' ranges. Step times include it, but each step's kernels, \
             phases and input wait do not. Mark whole steps.",
            percent(share)
        );
        capture.warn(Code::WorkBetweenSteps, message);
    }
    set_times(capture, launches, &mut steps, &gpu_spans, &unowned);
    if let Some(end_ns) = unrecorded_work_end_ns(capture, launches, &of_work).filter(|&ns| steps[0].time.contains(ns)) {
        let first = &mut steps[0];
        (first.queued_ns, first.time.start_ns) = (end_ns - first.time.start_ns, end_ns);
        let message = format!(
            "Step {} first waited {} behind work from before the capture. Rates and utilizations leave that out.",
            first.number,
            duration(first.queued_ns as f64)
        );
        capture.note(Code::QueuedFirstStep, message);
    }
    if matches!(capture.selection.steps, Some(StepChoice::Kind(_))) {
        begin_with_stretches(capture, &mut steps);
    }
    (steps, of_work)
}

/// A profiler does not record what was launched before it began. That work shows as the first step's first kernel,
/// which starts long after its launch although nothing on record holds it up.
fn unrecorded_work_end_ns(capture: &Capture<'_>, launches: &Launches, of_work: &RowRefs) -> Option<i64> {
    let gpu = &capture.trace.gpu;
    let in_first_step = gpu.pick(|index, row| {
        (of_work.get(index) == Some(0) && row.kind == GpuKind::Kernel).then_some((row.start_ns, index))
    });
    let (start_ns, first) = in_first_step.min()?;
    let launched_ns = launches.call(capture.trace, first)?.end_ns;
    if start_ns - launched_ns < MIN_QUEUED_NS || launches.clock_mismatch.is_some() {
        return None;
    }
    let waiting = Span::new(launched_ns, start_ns);
    let recorded: IntervalSet = gpu.pick(|_, row| Span::new(row.start_ns, row.end_ns).overlap(waiting)).collect();
    let unexplained = IntervalSet::from_iter([waiting]).without(&recorded);
    unexplained.spans().filter(|span| span.length_ns() >= MIN_QUEUED_NS).last().map(|span| span.end_ns)
}

/// In a trace that was cut down to one kind, each stretch begins when its first step did in the whole.
fn begin_with_stretches(capture: &Capture<'_>, steps: &mut [Step]) {
    let mut starts_ns = capture.trace.captures.rows().map(|stretch| stretch.start_ns).peekable();
    for step in steps {
        let begun_ns = std::iter::from_fn(|| starts_ns.next_if(|&start_ns| start_ns < step.time.end_ns)).last();
        step.time.start_ns = begun_ns.unwrap_or(step.time.start_ns);
    }
}

/// A step is complete when its range and its GPU work have both ended.
fn set_times(
    capture: &Capture<'_>,
    launches: &Launches,
    steps: &mut [Step],
    gpu_spans: &[Option<Span>],
    unowned: &[Span],
) {
    let first_work_ns = gpu_spans.iter().flatten().next().map(|span| span.start_ns);
    // With clocks that disagree, only the GPU's is used.
    let host_span = |step: &Step| step.host.filter(|_| launches.clock_mismatch.is_none() || first_work_ns.is_none());
    let ahead = unowned.iter().filter(|span| first_work_ns.is_some_and(|first_ns| span.start_ns < first_ns));
    let ahead_end_ns = ahead.map(|span| span.end_ns).max();
    let start_ns = match steps.first().and_then(host_span) {
        Some(host) => Some(host.start_ns).max(ahead_end_ns),
        None => first_work_ns,
    };
    let mut previous_ns = start_ns.unwrap_or(0);
    let apart = capture.pauses().union(&capture.asides());
    for (step, &gpu_span) in steps.iter_mut().zip(gpu_spans) {
        let ends = [host_span(step), gpu_span].into_iter().flatten().map(|span| span.end_ns);
        step.time = Span::new(previous_ns, ends.fold(previous_ns, i64::max));
        previous_ns = step.time.end_ns;
        // A step that was traced on its own begins when the tracing did.
        let before =
            Span::new(step.time.start_ns, step.host.map_or(i64::MIN, |host| host.start_ns).min(step.time.end_ns));
        step.time.start_ns = apart.within(before).last().map_or(step.time.start_ns, |pause| pause.end_ns);
    }
}

/// `profiler.step()` opens a range that stopping the profiler closes with next to nothing in it.
pub(super) fn ends_in_stub(steps: &[Step]) -> bool {
    let Some((last, earlier)) = steps.split_last().filter(|(last, earlier)| last.host.is_some() && !earlier.is_empty())
    else {
        return false;
    };
    let host_ns = |step: &Step| step.host.unwrap_or_default().length_ns();
    // The shortest, as the only earlier step may be a long first one.
    let shortest_ns = earlier.iter().map(host_ns).min().unwrap_or(0) as f64;
    let usual_work = median(earlier.iter().map(|step| step.work_count as i64)).unwrap_or(0.0);
    let is_brief = (host_ns(last) as f64) < STUB_SHARE * shortest_ns;
    if usual_work == 0.0 {
        is_brief && last.work_count == 0
    } else {
        (last.work_count as f64) < STUB_SHARE * usual_work || is_brief && (last.work_count as f64) < usual_work / 2.0
    }
}
