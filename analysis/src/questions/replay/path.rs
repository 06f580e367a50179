//! The critical path: the chain of work that sets the steps' time.

use std::collections::BTreeMap;

use kernscope_ingest::Detail;
use serde::Serialize;

use super::cut::Cut;
use super::graph::Resource;
use super::job::Job;
use super::play::{Played, Player, Scenario, Spent};
use super::tags::Request;
use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::link::keys::{Key, Value};
use crate::questions::kernels::Group;
use crate::questions::kernels::groups::Owners;
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// What sets the time of the chosen steps.
#[derive(Clone, Debug)]
pub struct CriticalPath {
    /// What a row stands for.
    pub keys: Vec<Key>,
}

/// The parts of a critical path, which add up to 1.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the `Resource` of its name")]
pub struct Shares {
    pub compute: f64,
    pub communication: f64,
    pub copies: f64,
    pub input: f64,
    pub host: f64,
    pub latency: f64,
}

impl Shares {
    pub(super) fn of(played: &Played<'_>, path: &BTreeMap<Spent, f64>) -> Self {
        let (length_ns, mut sums_ns) = (path.values().sum::<f64>(), [0.0; Resource::ALL.len()]);
        path.iter().for_each(|(&spent, ns)| sums_ns[played.resource(spent) as usize] += ns);
        // One division for each, so that a share is the same however finely its time is named.
        let [compute, communication, copies, input, host, latency] =
            sums_ns.map(|ns: f64| if ns > 0.0 { ns / length_ns } else { 0.0 });
        Self { compute, communication, copies, input, host, latency }
    }

    /// The largest first.
    pub fn ranked(self) -> Vec<(Resource, f64)> {
        let shares = [self.compute, self.communication, self.copies, self.input, self.host, self.latency];
        let mut ranked = Vec::from_iter(Resource::ALL.iter().copied().zip(shares));
        ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
        ranked
    }
}

/// One kind of work on the path.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PathRow {
    /// Its keys as one name.
    pub name: String,
    /// Each of them. Latency has none.
    #[serde(flatten)]
    pub group: Group,
    /// What the time is spent on.
    pub kind: Resource,
    /// Its time on the chain.
    pub on_path_ns: i64,
    /// That time over the chain's length.
    pub share: f64,
}

/// The answer to [`CriticalPath`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PathReport {
    /// The chain's length, over all of the steps.
    pub length_ns: i64,
    /// How many steps it covers; `None` if it covers the window.
    pub steps: Option<f64>,
    /// The observed time of one of them, or of the window.
    pub observed_step_ns: f64,
    /// The replay's time over the observed one, less 1.
    pub replay_error: f64,
    /// The chain by what it is spent on.
    pub shares: Shares,
    /// The longest first.
    pub rows: Vec<PathRow>,
}

impl Analysis for CriticalPath {
    type Part = Cut;
    type Output = PathReport;

    fn detail(&self) -> Detail {
        self.keys.iter().map(|key| key.detail()).fold(Detail::Timeline, Detail::max)
    }

    fn part(&self, scope: &Scope<'_>) -> Result<Cut> {
        self.keys.iter().for_each(|&key| drop(scope.key_column(key)));
        Ok(Cut::of(scope, &Request { keys: &self.keys, names_host: true, ..Request::default() }))
    }

    fn merge(&self, cuts: Vec<Cut>, sources: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<PathReport> {
        let job = Job::of(cuts, sources, warnings)?;
        let player = Player::new(&job);
        Ok(self.report(&player, &player.play(&Scenario::default()), sources, warnings))
    }
}

impl CriticalPath {
    pub(super) fn report(
        &self,
        player: &Player<'_>,
        played: &Played<'_>,
        sources: &[SourceInfo],
        warnings: &mut Vec<Warning>,
    ) -> PathReport {
        let (job, replay_error) = (player.job, player.judge(played, warnings));
        let (path, owners) = (played.critical_path(), Owners::of(sources));
        let mut times_ns = BTreeMap::new();
        for (&spent, ns) in &path {
            let identity = match spent {
                Spent::Tag(_) if played.resource(spent) == Resource::Latency => {
                    (vec![Value::Absent; self.keys.len()], Some("(unrecorded work)"))
                }
                Spent::Tag(tag) => {
                    let (source, tag) = (job.tag_sources[tag as usize] as usize, &job.graph.tags[tag as usize]);
                    let values = owners.in_run(source, &self.keys, tag.values.clone());
                    let is_unnamed =
                        matches!((&self.keys[..], &values[..]), ([Key::Name | Key::Family], [Value::Absent]));
                    (values, is_unnamed.then_some("(untraced host code)"))
                }
                Spent::LaunchLatency => (vec![Value::Absent; self.keys.len()], Some("(launch latency)")),
                Spent::Gap => (vec![Value::Absent; self.keys.len()], Some("(gaps between kernels)")),
            };
            *times_ns.entry((played.resource(spent), identity)).or_insert(0.0) += ns;
        }
        let length_ns: f64 = path.values().sum();
        let row = |((kind, (values, name)), ns): ((_, (_, Option<&str>)), f64)| {
            let group = Group::new(&self.keys, values);
            let name = name.map_or_else(|| group.name(), str::to_owned);
            PathRow { name, group, kind, on_path_ns: ns.round() as i64, share: ns / length_ns }
        };
        let mut rows: Vec<PathRow> = times_ns.into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.on_path_ns));
        PathReport {
            length_ns: length_ns.round() as i64,
            steps: job.has_steps.then(|| job.steps()),
            observed_step_ns: job.observed_step_ns(),
            replay_error,
            shares: Shares::of(played, &path),
            rows,
        }
    }
}
