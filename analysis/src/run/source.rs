//! What every result says about the sources behind it.

use std::collections::{BTreeMap, BTreeSet};

use kernscope_ingest::{RangeKind, SourceKind, Trace};
use serde::{Deserialize, Serialize};

use super::scope::{Scope, file_window, own_gpu_span};
use super::signature::Signature;
use crate::base::intervals::Span;
use crate::base::label::{self, Label};
use crate::link::launches::CallRole;
use crate::link::start_up::Pass;
use crate::link::steps::is_start_up;

/// Whose capture a source is. Each is counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    /// Its run, among the repeats of the program.
    pub run: usize,
    /// Its worker, among those of all runs.
    pub worker: usize,
    /// Which of that worker's captures it is, in order of time.
    pub capture: usize,
}

/// One source: a file, or one worker of a file that holds several.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The input as the user named it.
    pub path: String,
    /// The name of its format.
    #[serde(deserialize_with = "label::required")]
    pub format: Label,
    /// What it can say about time.
    #[serde(with = "label::source_kind")]
    pub kind: SourceKind,
    /// Its rank in a distributed job.
    pub rank: Option<i64>,
    /// The length of the analysed window; `None` without a GPU timeline.
    pub window_ns: Option<i64>,
    /// Where that window begins, counted from the first GPU activity.
    pub window_start_ns: Option<i64>,
    /// Whether the user chose the window.
    pub window_is_chosen: bool,
    /// First start to last end of all events, the host's too; `None` where those were not read.
    pub capture_ns: Option<i64>,
    /// Whether it was generated rather than measured.
    pub synthetic: bool,
    /// The id of the process that did its work.
    pub process: Option<String>,
    /// Whose capture it is; `None` for a source without GPU work or host ranges on a timeline.
    pub place: Option<Place>,
    /// Whether its GPU work counts in totals. A metric run beside a timeline adds no time.
    #[serde(skip)]
    pub(crate) adds_time: bool,
    #[serde(skip)]
    pub(crate) facts: Facts,
}

/// Why a source may be no part of what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Aside {
    /// It records how a model server captured its graphs.
    StartUp,
    /// It has no steps of the chosen kind.
    OtherKinds,
}

/// What the merge needs to know of a source, and results do not show.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// Every GPU that did any work, selected or not.
    pub active_devices: BTreeSet<i32>,
    pub signature: Signature,
    pub is_capture: bool,
    pub aside: Option<Aside>,
    /// The graphs that a start-up capture holds.
    pub captured: Vec<Pass>,
    pub launches_graphs: bool,
    /// When its GPU work, or else all of it, was captured, where its clock has an origin.
    pub unix_span: Option<Span>,
    /// Likewise with the host's events.
    pub unix_lifetime: Option<Span>,
    /// The origin of the clock of kernscope's own recording, which all of its files share.
    pub recording: Option<i64>,
    /// Set for one of several workers of a file.
    pub file_window: Option<Span>,
    pub world_size: Option<i64>,
    pub machine_id: Option<i64>,
    /// The lowest rank that works on the same batch.
    pub batch_group: Option<i64>,
    /// Of the GPUs that did any work.
    pub uuids: BTreeMap<i32, String>,
    pub gpu_models: BTreeSet<String>,
}

impl SourceInfo {
    pub(crate) fn of(scope: &Scope<'_>) -> Self {
        let (trace, window) = (scope.trace, scope.window());
        let mut active_devices = BTreeSet::from_iter(trace.totals.rows().filter_map(|row| row.device));
        active_devices.extend(scope.gpu_devices());
        let own_span = if file_window(trace).is_some() { own_gpu_span(trace) } else { scope.gpu_span };
        let capture = capture_span(trace, own_span);
        let uuid = |&device: &i32| Some((device, trace.text(scope.device(device)?.uuid?).to_owned()));
        let (is_start_up, role) = (is_start_up(scope), scope.by_name(CallRole::of));
        let facts = Facts {
            signature: Signature::of(trace, own_span, capture),
            is_capture: scope.is_timeline() && capture.is_some(),
            aside: is_start_up.then_some(Aside::StartUp),
            captured: if is_start_up { Pass::all(scope) } else { Vec::new() },
            launches_graphs: trace.calls.any(|call| role(call.name) == CallRole::GraphLaunch),
            // A profiler on a schedule may close one capture's host ranges after the next has begun.
            unix_span: own_span
                .or(capture)
                .zip(trace.source.clock_origin_ns)
                .map(|(span, origin_ns)| span.shifted(origin_ns)),
            unix_lifetime: capture.zip(trace.source.clock_origin_ns).map(|(span, origin_ns)| span.shifted(origin_ns)),
            recording: trace.source.clock_origin_ns.filter(|_| trace.source.format == "kernscope"),
            file_window: file_window(trace),
            world_size: trace.source.world_size,
            machine_id: trace.source.machine_id,
            batch_group: trace.source.batch_group,
            uuids: active_devices.iter().filter_map(uuid).collect(),
            gpu_models: active_devices.iter().filter_map(|&device| scope.device_name(device)).collect(),
            active_devices,
        };
        let capture = capture.into_iter().chain(scope.gpu_span).reduce(Span::hull);
        Self {
            path: trace.source.path.clone(),
            format: trace.source.format,
            kind: trace.source.kind,
            rank: trace.source.rank,
            window_ns: window.map(|window| scope.length_ns(window)),
            window_start_ns: window.zip(scope.gpu_span).map(|(window, whole)| window.start_ns - whole.start_ns),
            window_is_chosen: scope.chosen.is_some(),
            capture_ns: capture.filter(|_| !trace.source.host_is_skipped).map(Span::length_ns),
            synthetic: trace.source.synthetic,
            adds_time: true,
            process: process(trace),
            place: None,
            facts,
        }
    }

    /// `rank 3`, or else the process or the file's name: enough to tell the sources of one run apart.
    pub fn label(&self) -> String {
        match (self.rank, &self.process) {
            (Some(rank), _) => format!("rank {rank}"),
            (None, Some(process)) if self.facts.file_window.is_some() => format!("process {process}"),
            (None, _) => self.path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned(),
        }
    }
}

fn process(trace: &Trace) -> Option<String> {
    let of_gpu = trace.gpu.rows().next().and_then(|row| row.process);
    let of_step = || trace.ranges.pick(|_, range| range.process.filter(|_| range.kind == RangeKind::Step)).next();
    let process = of_gpu.or_else(|| trace.calls.rows().next()?.process).or_else(of_step)?;
    Some(trace.text(process).to_owned())
}

fn capture_span(trace: &Trace, gpu_span: Option<Span>) -> Option<Span> {
    let calls = trace.calls.extent_ns(|row| (row.start_ns, row.end_ns)).map(Span::from);
    let ranges = trace.ranges.extent_ns(|row| (row.start_ns, row.end_ns)).map(Span::from);
    [gpu_span, calls, ranges].into_iter().flatten().reduce(Span::hull)
}
