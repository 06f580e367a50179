//! The critical path, as the stretches of the trace that it runs through.

use super::cut::Cut;
use super::graph::{Origin, Resource};
use super::job::Job;
use super::path::{CriticalPath, PathReport};
use super::play::{Played, Player, Scenario};
use super::tags::Request;
use super::whatif::{WhatIf, WhatIfReport};
use crate::base::error::Result;
use crate::base::intervals::Span;
use crate::base::warning::Warning;
use crate::link::keys::Key;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// A piece of the path, where it was observed. The latency between pieces is in none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PathStretch {
    pub source: usize,
    /// In the time of that source's tables.
    pub span: Span,
    pub resource: Resource,
    /// Its row of `gpu`; `None` on the host.
    pub row: Option<u32>,
}

/// When each node ended in the trace.
fn observed_ends_ns(job: &Job) -> Vec<i64> {
    let (nodes, mut ends_ns) = (&job.graph.nodes, vec![0; job.graph.nodes.len()]);
    let source = |node: u32| job.tag_sources[nodes[node as usize].tag as usize];
    let is_same_work = |one: &Origin, next: &Origin| {
        one.work.is_some() && (one.work, source(one.node)) == (next.work, source(next.node))
    };
    for origins in job.origins.chunk_by(is_same_work) {
        let Origin { node, span, work } = origins[0];
        if work.is_some() {
            // From the end, as a collective's transfer is only the last of its kernel.
            let mut end_ns = span.end_ns;
            for node in origins.iter().rev().map(|origin| origin.node as usize) {
                (ends_ns[node], end_ns) = (end_ns, end_ns.saturating_sub(nodes[node].duration_ns));
            }
            continue;
        }
        let mut end_ns = span.start_ns;
        for (own, observed_ns) in nodes[node as usize..].iter().zip(&mut ends_ns[node as usize..]) {
            if end_ns >= span.end_ns {
                break;
            }
            end_ns = end_ns.saturating_add(own.duration_ns);
            *observed_ns = end_ns;
        }
    }
    ends_ns
}

/// By source, and in order of time.
pub(super) fn stretches(job: &Job, played: &Played<'_>) -> Vec<PathStretch> {
    let (graph, ends_ns, mut found) = (&job.graph, observed_ends_ns(job), Vec::<PathStretch>::new());
    for team in &job.teams {
        let (from_ns, to_ns) = played.window_ns(team);
        for node in played.chain(played.latest(&team.ends)).take_while(|&node| played.end_ns(node) > from_ns) {
            let tag = graph.nodes[node as usize].tag as usize;
            let (source, resource) = (job.tag_sources[tag] as usize, graph.tags[tag].resource);
            let observed_ns =
                |played_ns: f64| ends_ns[node as usize].saturating_sub((played.end_ns(node) - played_ns) as i64);
            let span =
                Span::new(observed_ns(played.start_ns(node).max(from_ns)), observed_ns(played.end_ns(node).min(to_ns)));
            if span.length_ns() <= 0 || resource == Resource::Latency {
                continue;
            }
            let origin = || job.origins.binary_search_by_key(&node, |origin| origin.node).ok();
            let place = if matches!(resource, Resource::Host | Resource::Input) { None } else { origin() };
            let row = place.and_then(|place| job.origins[place].work);
            match found.last_mut() {
                Some(later)
                    if (later.source, later.resource, later.row) == (source, resource, row)
                        && later.span.start_ns == span.end_ns =>
                {
                    later.span.start_ns = span.start_ns
                }
                _ => found.push(PathStretch { source, span, resource, row }),
            }
        }
    }
    found.sort_by_key(|stretch| (stretch.source, stretch.span));
    found
}

/// The critical path by name, and the usual what-ifs, from one graph.
#[derive(Debug)]
pub(crate) struct PathAndChanges(CriticalPath, WhatIf);

impl Default for PathAndChanges {
    fn default() -> Self {
        Self(CriticalPath { keys: vec![Key::Name] }, WhatIf::default())
    }
}

impl PathAndChanges {
    pub fn cut(&self, scope: &Scope<'_>) -> Cut {
        let (targets, keys) = (self.1.targets(), &self.0.keys);
        Cut::of(scope, &Request { targets, keys, names_host: true, keeps_origins: true, ..Request::default() })
    }

    /// With the path by source and in order of time.
    pub fn answer(
        &self,
        cuts: Vec<Cut>,
        sources: &[SourceInfo],
        warnings: &mut Vec<Warning>,
    ) -> Result<((PathReport, WhatIfReport), Vec<PathStretch>)> {
        let job = Job::of(cuts, sources, warnings)?;
        let trace = || {
            let player = Player::new(&job);
            let played = player.play(&Scenario::default());
            // Its warnings are among those of the changes.
            (self.0.report(&player, &played, sources, &mut Vec::new()), stretches(&job, &played))
        };
        let ((path, stretches), changes) = rayon::join(trace, || self.1.answer(&job, warnings));
        Ok(((path, changes?), stretches))
    }
}
