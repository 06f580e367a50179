//! Cuts one source down to the graph of its chosen steps.

use kernscope_ingest::SourceKind;
use serde::{Deserialize, Serialize};

use super::extent::{Extent, Work};
use super::gpu::GpuSide;
use super::graph::{Graph, Link, Milestone, Origin, Resource};
use super::host;
use super::overhead::Overhead;
use super::tags::{HostState, Request, Tagger};
use crate::base::intervals::Span;
use crate::base::selection::StepChoice;
use crate::link::collectives::Collectives;
use crate::link::dependencies::{Dependency, Waiter, stream_of};
use crate::link::launches::CallRole;
use crate::run::scope::Scope;

/// One capture of one worker, ready to be played.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Replayable {
    pub graph: Graph,
    /// When its first node ends: in Unix time, where the source's clock has an origin.
    pub origin_ns: i64,
    pub milestones: Vec<Milestone>,
    /// The number of the first step, if it is marked.
    pub first_number: Option<i64>,
    pub has_steps: bool,
    /// Of each GPU.
    pub collectives: Vec<Collectives>,
    /// The row of `gpu` of each communication kernel that is replayed, in order, and the node at which it joins. The
    /// next node is its transfer.
    pub joins: Vec<(u32, u32)>,
    pub evidence: Evidence,
    /// Where the request keeps them.
    pub origins: Vec<Origin>,
}

/// What bears on how far the replay can be trusted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Evidence {
    pub has_gpu_work: bool,
    pub inferred_waits: usize,
    pub lacks_launches: bool,
    pub lacks_work: bool,
    pub shares_gpu: bool,
    pub has_stacks_or_shapes: bool,
    /// Whether most of the host's time is in no operator or call, and so may be waiting that nothing shows.
    pub has_untraced_host: bool,
    /// The estimated share of the host's own work that is not the profiler's.
    pub unprofiled_share: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Outcome {
    Graph(Box<Replayable>),
    /// Why it cannot be replayed.
    Refused(String),
    /// It has no work of its own, as a log has not.
    Nothing,
}

/// What the replay keeps of one source.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cut(Outcome);

fn refusal(scope: &Scope<'_>) -> Option<String> {
    let (trace, launches) = (scope.trace, scope.launches());
    let role = scope.by_name(CallRole::of);
    Some(match &launches.clock_mismatch {
        _ if trace.source.kind == SourceKind::Summary || trace.source.kind == SourceKind::MetricRun => {
            "it has totals or counters, and no timeline. Capture a trace".to_owned()
        }
        _ if trace.gpu.is_empty() && trace.calls.any(|call| role(call.name).is_launch()) => {
            "its launches have no GPU records".to_owned()
        }
        _ if !trace.gpu.is_empty() && !launches.has_any() => {
            "its GPU work has no launch calls. Capture the host's side as well (ProfilerActivity.CPU, or the CUDA API)"
                .to_owned()
        }
        Some(how) => format!("the host's and the GPU's clocks disagree: {how}"),
        None => return None,
    })
}

/// A step is complete when the one before is, and its range and its work have ended.
fn add_milestones(
    scope: &Scope<'_>,
    extent: &Extent,
    gpu: &GpuSide,
    on_host: &[Option<u32>],
    tag: u32,
    graph: &mut Graph,
) -> Vec<Milestone> {
    let (trace, mut milestones) = (scope.trace, Vec::<Milestone>::new());
    let steps = &scope.steps().steps[extent.first_step..];
    // Evaluation, a checkpoint or a pause in the tracing is in no step's time.
    let breaks = scope.asides().union(scope.pauses());
    let is_interrupted =
        Vec::from_iter(extent.times_ns.windows(2).map(|ends| breaks.length_within_ns(Span::new(ends[0], ends[1])) > 0));
    let has_plain_step = is_interrupted.contains(&false);
    for (&time_ns, &on_host) in extent.times_ns.iter().zip(on_host) {
        let node = graph.add(tag, 0);
        on_host
            .into_iter()
            .chain(milestones.last().map(|last| last.node))
            .for_each(|from| graph.join(from, node, Link::Order, 0));
        let is_passed_over = match (scope.selection.steps, milestones.len().checked_sub(1)) {
            (Some(StepChoice::Kind(kind)), Some(step)) => steps[step].kind() != Some(kind),
            (_, Some(step)) => is_interrupted[step] && has_plain_step,
            _ => false,
        };
        let time_ns = time_ns - scope.breaks().length_within_ns(Span::new(extent.times_ns[0], time_ns));
        let time_ns = time_ns.saturating_add(trace.source.clock_origin_ns.unwrap_or(0));
        milestones.push(Milestone { node, time_ns, is_passed_over });
    }
    let begins_on_gpu = on_host[0].is_none() || extent.first_step == 0 && extent.times_ns[0] > extent.host.start_ns;
    for (place, (work, placed)) in extent.work.iter().zip(&gpu.placed).enumerate() {
        let group = |work: &Work| (stream_of(trace, work.row as usize), work.milestone);
        let Some(milestone) = work.milestone else { continue };
        if extent.work.get(place + 1).map(group) != Some(group(work)) {
            graph.join(placed.last, milestones[milestone as usize].node, Link::Order, 0);
        }
        if begins_on_gpu && milestone > 0 && trace.gpu.row(work.row as usize).start_ns == extent.times_ns[0] {
            graph.join(placed.head, milestones[0].node, Link::Order, 0);
        }
    }
    milestones
}

/// More of the work than this without a launch call leaves the host's part in doubt.
const MAX_UNLAUNCHED_SHARE: f64 = 0.05;

impl Cut {
    pub(super) fn of(scope: &Scope<'_>, request: &Request<'_>) -> Self {
        // Steps of other kinds fill the queues that the chosen ones meet.
        let scope = scope.uncut.as_deref().unwrap_or(scope);
        if let Some(reason) = refusal(scope) {
            return Self(Outcome::Refused(reason));
        }
        let Some(extent) = Extent::of(scope, request.steps.clone().unwrap_or_else(|| scope.rated_steps()))
            .filter(|_| scope.is_timeline())
        else {
            return Self(Outcome::Nothing);
        };
        let span = extent.host.hull(Span::new(extent.times_ns[0], extent.times_ns[extent.times_ns.len() - 1]));
        let (trace, dependencies, mut graph) = (scope.trace, scope.dependencies(span), Graph::default());
        let mut tagger = Tagger::new(scope, request, &extent);
        graph.add(tagger.of_unrecorded(false), 0);
        let gpu = GpuSide::add(scope, &extent, &dependencies, &mut tagger, &mut graph);
        let mut origins = if request.keeps_origins { gpu.origins(scope, &extent) } else { Vec::new() };
        let (on_host, drains) =
            host::add(scope, &extent, (&dependencies, &gpu), &mut tagger, (&mut graph, &mut origins));
        let milestones =
            add_milestones(scope, &extent, &gpu, &on_host, tagger.of_host(HostState::default(), None), &mut graph);
        graph.tags = tagger.into_tags();
        graph.finish();

        let collectives: Vec<Collectives> = scope.collectives().values().cloned().collect();
        let parts = collectives.iter().flat_map(|own| own.0.values().flatten());
        let mut joins = Vec::from_iter(
            parts.filter_map(|part| Some((part.row, gpu.placed[gpu.places.get(part.row as usize)?].first))),
        );
        joins.sort_unstable();
        let is_inferred = |wait: &&Dependency| {
            !wait.is_recorded && matches!(wait.waiter, Waiter::Work(row) if gpu.places.get(row).is_some())
        };
        let unlaunched = extent
            .work
            .iter()
            .filter(|work| work.milestone != Some(0) && scope.launches().call_index(work.row as usize).is_none());
        let overhead = Overhead::of(scope, &extent);
        let on_host = graph.nodes.iter().filter(|node| graph.tags[node.tag as usize].resource == Resource::Host);
        let evidence = Evidence {
            has_gpu_work: !extent.work.is_empty(),
            inferred_waits: dependencies.iter().filter(is_inferred).count() + drains,
            lacks_launches: unlaunched.count() as f64 > MAX_UNLAUNCHED_SHARE * extent.work.len() as f64,
            lacks_work: scope.missing_work().any_within(extent.counted_from_ns, extent.host.end_ns),
            shares_gpu: !trace.neighbours.is_empty() || !trace.borrowed.is_empty(),
            has_stacks_or_shapes: overhead.has_stacks_or_shapes,
            has_untraced_host: overhead.is_mostly_untraced,
            unprofiled_share: overhead.unprofiled_share(|| on_host.map(|node| node.duration_ns).sum()),
        };
        let origin_ns = extent.host.start_ns.saturating_add(trace.source.clock_origin_ns.unwrap_or(0));
        let (first_number, has_steps) = (extent.first_number, extent.has_steps);
        Self(Outcome::Graph(Box::new(Replayable {
            graph,
            origin_ns,
            milestones,
            first_number,
            has_steps,
            collectives,
            joins,
            evidence,
            origins,
        })))
    }

    pub(super) fn nothing() -> Self {
        Self(Outcome::Nothing)
    }

    pub(super) fn open(self) -> Result<Option<Replayable>, String> {
        match self.0 {
            Outcome::Graph(replayable) => Ok(Some(*replayable)),
            Outcome::Refused(reason) => Err(reason),
            Outcome::Nothing => Ok(None),
        }
    }
}
