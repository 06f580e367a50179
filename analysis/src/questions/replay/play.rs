//! Plays a job's graph, and finds the chain that sets its time.

use std::collections::BTreeMap;

use super::cut::Evidence;
use super::graph::{Edge, Link, Resource, Tag};
use super::job::{Job, Team};
use crate::base::statistics::quantile;
use crate::base::units::{count, percent};
use crate::base::warning::{Code, Warning};

/// A replay that is further off than this is no ground for a prediction.
const MAX_ERROR: f64 = 0.1;
const NO_EDGE: u32 = u32::MAX;

/// How a play differs from what was observed.
#[derive(Clone, Debug, Default)]
pub(super) struct Scenario {
    /// The bit of a target, and what its durations are multiplied by.
    pub factors: Vec<(u64, f64)>,
    /// The bits of the targets whose waits for the GPU are gone.
    pub unblocked: u64,
    pub has_even_ranks: bool,
    pub is_like_other: bool,
    /// Whether the profiler's own cost is taken off the host's work.
    pub is_unprofiled: bool,
}

/// What a piece of a chain is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spent {
    Tag(u32),
    LaunchLatency,
    Gap,
}

pub(super) struct Player<'j> {
    pub job: &'j Job,
    /// Where each node's edges begin.
    first_edges: Vec<u32>,
    /// Each node after those that it waits for.
    order: Vec<u32>,
    /// The edges that would close a circle, and are passed over.
    broken_edges: usize,
}

/// One play.
pub(super) struct Played<'p> {
    player: &'p Player<'p>,
    /// For each tag.
    factors: Vec<f64>,
    ends_ns: Vec<f64>,
    /// For each node, the edge that it had to wait for.
    causes: Vec<u32>,
}

impl<'j> Player<'j> {
    pub fn new(job: &'j Job) -> Self {
        let (len, edges) = (job.graph.nodes.len(), &job.graph.edges);
        let mut first_edges = vec![0u32; len + 1];
        edges.iter().for_each(|edge| first_edges[edge.to as usize + 1] += 1);
        (1..=len).for_each(|node| first_edges[node] += first_edges[node - 1]);

        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            Not,
            Begun,
            Done,
        }
        let (mut visits, mut order, mut broken_edges) = (vec![Visit::Not; len], Vec::with_capacity(len), 0);
        let mut stack: Vec<(u32, u32)> = Vec::new();
        for root in 0..len {
            if visits[root] == Visit::Not {
                visits[root] = Visit::Begun;
                stack.push((root as u32, first_edges[root]));
            }
            while let Some((node, next)) = stack.pop() {
                if next == first_edges[node as usize + 1] {
                    visits[node as usize] = Visit::Done;
                    order.push(node);
                    continue;
                }
                stack.push((node, next + 1));
                let from = edges[next as usize].from as usize;
                broken_edges += usize::from(visits[from] == Visit::Begun);
                if visits[from] == Visit::Not {
                    visits[from] = Visit::Begun;
                    stack.push((from as u32, first_edges[from]));
                }
            }
        }
        Self { job, first_edges, order, broken_edges }
    }

    /// For each tag, the ranks' median time for such work in a step, over its own rank's.
    fn evening_factors(&self) -> Vec<f64> {
        let (job, tags) = (self.job, &self.job.graph.tags);
        let mut tag_totals_ns = vec![0i64; tags.len()];
        job.graph.nodes.iter().for_each(|node| tag_totals_ns[node.tag as usize] += node.duration_ns);
        let mut totals_ns: BTreeMap<_, BTreeMap<u32, i64>> = BTreeMap::new();
        for ((tag, &source), total_ns) in tags.iter().zip(&job.tag_sources).zip(tag_totals_ns) {
            if tag.is_counted && tag.resource != Resource::Communication {
                let own = totals_ns.entry((tag.resource, &tag.values)).or_default().entry(source).or_default();
                *own += total_ns / job.step_counts[source as usize] as i64;
            }
        }
        let middle = |by_source: &BTreeMap<u32, i64>| quantile(&mut Vec::from_iter(by_source.values().copied()), 0.5);
        let medians_ns: BTreeMap<_, _> = totals_ns.iter().map(|(&work, by_source)| (work, middle(by_source))).collect();
        let factor = |(tag, source): (&Tag, &u32)| {
            let own_ns = *totals_ns.get(&(tag.resource, &tag.values))?.get(source).filter(|&&ns| ns > 0)?;
            Some(medians_ns[&(tag.resource, &tag.values)]? / own_ns as f64)
        };
        tags.iter().zip(&job.tag_sources).map(|own| factor(own).unwrap_or(1.0)).collect()
    }

    pub fn play(&self, scenario: &Scenario) -> Played<'_> {
        let graph = &self.job.graph;
        let mut factors = if scenario.has_even_ranks { self.evening_factors() } else { vec![1.0; graph.tags.len()] };
        for ((factor, tag), &source) in factors.iter_mut().zip(&graph.tags).zip(&self.job.tag_sources) {
            if scenario.is_unprofiled && tag.resource == Resource::Host {
                *factor *= self.job.unprofiled_shares[source as usize].unwrap_or(1.0);
            }
            let own = scenario.factors.iter().filter(|(bit, _)| tag.targets & bit != 0);
            *factor *= own.map(|(_, factor)| factor).product::<f64>();
            *factor *= tag.like.filter(|_| scenario.is_like_other).map_or(1.0, f64::from);
        }
        let (mut ends_ns, mut causes) = (vec![f64::NEG_INFINITY; graph.nodes.len()], vec![NO_EDGE; graph.nodes.len()]);
        for &index in &self.order {
            let (index, mut start_ns) = (index as usize, f64::NEG_INFINITY);
            let node = graph.nodes[index];
            for place in self.first_edges[index]..self.first_edges[index + 1] {
                let edge = graph.edges[place as usize];
                let is_gone =
                    edge.link == Link::Wait && graph.tags[node.tag as usize].targets & scenario.unblocked != 0;
                let ready_ns = ends_ns[edge.from as usize] + f64::from(edge.delay_ns);
                if ready_ns > start_ns && !is_gone {
                    (start_ns, causes[index]) = (ready_ns, place);
                }
            }
            ends_ns[index] = start_ns.max(0.0) + node.duration_ns as f64 * factors[node.tag as usize];
        }
        Played { player: self, factors, ends_ns, causes }
    }

    /// The unchanged replay's step time over the observed one, less 1, with what the user must know of it.
    pub fn judge(&self, unchanged: &Played<'_>, warnings: &mut Vec<Warning>) -> f64 {
        let (job, error) = (self.job, unchanged.step_ns() / self.job.observed_step_ns() - 1.0);
        let inferred: usize = job.evidence.iter().map(|own| own.inferred_waits).sum();
        if inferred > 0 {
            let message = format!(
                "Waits that have no record ({}) were inferred from the times. One that held nothing up may be missing.",
                count(inferred as i64)
            );
            warnings.push(Warning::note(Code::InferredWaits, message));
        }
        if job.has_unseen_ranks {
            let message = "The communication's time includes waiting for ranks that are not matched here, which no change to these \
                           ranks would shorten. Give the traces of all ranks.";
            warnings.push(Warning::new(Code::UnseenRanks, message));
        }
        let any = |has: fn(&Evidence) -> bool| job.evidence.iter().any(has);
        let path = unchanged.critical_nodes();
        let is_unrecorded =
            |spent: Spent| matches!(spent, Spent::Tag(_)) && unchanged.resource(spent) == Resource::Latency;
        let unrecorded_ns: f64 = path.iter().filter(|(spent, _)| is_unrecorded(**spent)).map(|(_, ns)| ns).sum();
        let reasons = [
            (
                unrecorded_ns > MAX_ERROR * path.values().sum::<f64>(),
                "much of the time goes to work without a record, which no change touches",
            ),
            (self.broken_edges > 0, "some records contradict each other"),
            (any(|own| own.lacks_work), "some launches have no GPU record"),
            (any(|own| own.lacks_launches), "some GPU work has no launch record"),
            (any(|own| own.shares_gpu), "another process shares the GPU"),
        ];
        let known =
            Vec::from_iter(reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason))).join("; ");
        if error.abs() > MAX_ERROR {
            let why = match () {
                () if !known.is_empty() => &known,
                () if error < 0.0 => "work probably waited for something that the trace does not show",
                () => "the cause is unknown",
            };
            let message = format!(
                "The replay is {} off the observed time, so this answer is unreliable: {why}.",
                percent(error.abs())
            );
            warnings.push(Warning::new(Code::UnreliableReplay, message));
        } else if !known.is_empty() {
            warnings.push(Warning::new(
                Code::UnreliableReplay,
                format!("The replay fits, but this answer may not: {known}."),
            ));
        }
        error
    }
}

impl Played<'_> {
    pub fn latest(&self, nodes: &[u32]) -> u32 {
        let later = |one: &u32, other: &u32| self.ends_ns[*one as usize].total_cmp(&self.ends_ns[*other as usize]);
        nodes.iter().copied().max_by(later).unwrap_or(0)
    }

    pub fn start_ns(&self, index: u32) -> f64 {
        let node = self.player.job.graph.nodes[index as usize];
        self.end_ns(index) - node.duration_ns as f64 * self.factors[node.tag as usize]
    }

    pub fn end_ns(&self, node: u32) -> f64 {
        self.ends_ns[node as usize]
    }

    pub fn step_ns(&self) -> f64 {
        let job = self.player.job;
        let length_ns = |team: &Team| self.end_ns(self.latest(&team.ends)) - self.end_ns(self.latest(&team.begins));
        job.teams.iter().map(length_ns).sum::<f64>() / job.steps()
    }

    /// The tag, start and end of each piece of a node.
    pub fn pieces(&self, index: u32) -> impl Iterator<Item = (u32, f64, f64)> + '_ {
        let graph = &self.player.job.graph;
        let (factor, mut now_ns) = (self.factors[graph.nodes[index as usize].tag as usize], self.start_ns(index));
        graph.pieces_of(index as usize).map(move |(tag, duration_ns)| {
            let start_ns = now_ns;
            now_ns += duration_ns as f64 * factor;
            (tag, start_ns, now_ns)
        })
    }

    fn cause(&self, node: u32) -> Option<&Edge> {
        self.player.job.graph.edges.get(self.causes[node as usize] as usize)
    }

    /// `node`, and backwards all that it had to wait for.
    pub fn chain(&self, node: u32) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(node), |&node| self.cause(node).map(|edge| edge.from))
    }

    pub fn resource(&self, spent: Spent) -> Resource {
        match spent {
            Spent::Tag(tag) => self.player.job.graph.tags[tag as usize].resource,
            Spent::LaunchLatency | Spent::Gap => Resource::Latency,
        }
    }

    /// How much earlier than its steps the chain that sets their time lies. The GPU may end each step after the host has
    /// gone on to the next, and such a tail is at both ends: it delays the steps, and does not lengthen them.
    fn tail_ns(&self, begin: u32, end: u32) -> f64 {
        let graph = &self.player.job.graph;
        let is_host_work = |&node: &u32| {
            let own = graph.nodes[node as usize];
            own.duration_ns > 0 && matches!(self.resource(Spent::Tag(own.tag)), Resource::Host | Resource::Input)
        };
        let mut before_end = self.chain(end).peekable();
        let is_shared = |&node: &u32| {
            while before_end.next_if(|&other| other != node && self.end_ns(other) > self.end_ns(node)).is_some() {}
            before_end.peek().is_some_and(|&other| self.end_ns(other) == self.end_ns(node))
        };
        let fork_ns = self.chain(begin).find(is_shared).map_or(0.0, |node| self.end_ns(node));
        let host_ns = self.chain(end).find(is_host_work).map_or(0.0, |node| self.end_ns(node));
        (self.end_ns(begin) - fork_ns).min(self.end_ns(end) - host_ns)
    }

    /// The part of the play that a team's critical path covers.
    pub fn window_ns(&self, team: &Team) -> (f64, f64) {
        let (begin, end) = (self.latest(&team.begins), self.latest(&team.ends));
        let tail_ns = self.tail_ns(begin, end);
        (self.end_ns(begin) - tail_ns, self.end_ns(end) - tail_ns)
    }

    /// The time of each team's critical path, by what it is spent on.
    pub fn critical_path(&self) -> BTreeMap<Spent, f64> {
        self.add_up_path(|node| self.pieces(node))
    }

    /// The same without what names the host's time, which is enough to tell resources apart.
    pub fn critical_nodes(&self) -> BTreeMap<Spent, f64> {
        self.add_up_path(|node| {
            [(self.player.job.graph.nodes[node as usize].tag, self.start_ns(node), self.end_ns(node))]
        })
    }

    fn add_up_path<P: IntoIterator<Item = (u32, f64, f64)>>(&self, pieces: impl Fn(u32) -> P) -> BTreeMap<Spent, f64> {
        let (graph, mut spent) = (&self.player.job.graph, BTreeMap::new());
        let mut by_tag_ns = vec![0.0; graph.tags.len()];
        for team in &self.player.job.teams {
            let (end, (from_ns, to_ns)) = (self.latest(&team.ends), self.window_ns(team));
            let inside_ns = |start_ns: f64, end_ns: f64| (end_ns.min(to_ns) - start_ns.max(from_ns)).max(0.0);
            for index in self.chain(end).take_while(|&node| self.end_ns(node) > from_ns) {
                let start_ns = self.start_ns(index);
                for (tag, start_ns, end_ns) in pieces(index) {
                    by_tag_ns[tag as usize] += inside_ns(start_ns, end_ns);
                }
                if let Some(edge) = self.cause(index).filter(|edge| edge.delay_ns > 0) {
                    let delay = if edge.link == Link::Launch { Spent::LaunchLatency } else { Spent::Gap };
                    *spent.entry(delay).or_default() += inside_ns(self.end_ns(edge.from), start_ns);
                }
            }
        }
        spent.extend((0..).map(Spent::Tag).zip(by_tag_ns));
        spent.retain(|_, ns| *ns >= 0.5);
        spent
    }
}
