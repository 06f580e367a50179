//! Turns changes into plays, and plays into predictions.

use serde::Serialize;

use super::change::{Change, Target};
use super::graph::Resource;
use super::job::Job;
use super::path::Shares;
use super::play::{Player, Scenario};
use crate::base::warning::Warning;

/// The step under some changes.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The observed step time, scaled by the changed replay over the unchanged one.
    pub predicted_step_ns: f64,
    /// The observed time over that; `None` if no time is left.
    pub speedup: Option<f64>,
    /// An estimate of that speed-up without the profiler's own cost, for a PyTorch trace with stacks or shapes.
    pub estimated_unprofiled_speedup: Option<f64>,
    /// The largest part of the critical path afterwards.
    pub then_bound_by: Option<Resource>,
}

/// Each play needs memory for every node.
const MOST_NODES_SIDE_BY_SIDE: usize = 1 << 22;

/// Plays changes against the unchanged replay.
pub(super) struct Oracle<'o> {
    pub player: Player<'o>,
    targets: Vec<&'o Target>,
    unchanged_ns: f64,
    /// The same without the profiler's cost, where that is estimated.
    unprofiled_ns: Option<f64>,
    pub replay_error: f64,
    /// The targets that occur in the chosen steps.
    present: u64,
}

impl<'o> Oracle<'o> {
    /// `targets` are those of the request that the job was cut for.
    pub fn new(job: &'o Job, targets: Vec<&'o Target>, warnings: &mut Vec<Warning>) -> Self {
        let player = Player::new(job);
        let unchanged = player.play(&Scenario::default());
        let (replay_error, unchanged_ns) = (player.judge(&unchanged, warnings), unchanged.step_ns());
        let present = job.graph.tags.iter().filter(|tag| tag.is_counted).fold(0, |bits, tag| bits | tag.targets);
        drop(unchanged);
        let unprofiled = || player.play(&Scenario { is_unprofiled: true, ..Scenario::default() }).step_ns();
        let unprofiled_ns = job.unprofiled_shares.iter().any(Option::is_some).then(unprofiled);
        Self { player, targets, unchanged_ns, unprofiled_ns, replay_error, present }
    }

    pub fn has(&self, target: &Target) -> bool {
        self.present & self.bit(target) != 0
    }

    pub fn bit(&self, target: &Target) -> u64 {
        self.targets.iter().position(|known| std::ptr::eq(*known, target)).map_or(0, |place| 1 << place)
    }

    pub fn applies(&self, change: &Change) -> bool {
        match change.target() {
            Some(target) => self.has(target),
            None => self.player.job.teams.iter().any(|team| team.ends.len() > 1),
        }
    }

    pub fn scenario<'c>(&self, changes: impl IntoIterator<Item = &'c Change>) -> Scenario {
        let mut scenario = Scenario::default();
        for change in changes {
            match change {
                Change::Faster(target, factor) => scenario.factors.push((self.bit(target), 1.0 / factor)),
                Change::Without(target) => {
                    scenario.factors.push((self.bit(target), 0.0));
                    scenario.unblocked |= self.bit(target);
                }
                Change::EvenRanks => scenario.has_even_ranks = true,
            }
        }
        scenario
    }

    pub fn speedup(&self, step_ns: f64) -> Option<f64> {
        (step_ns > 0.0).then(|| self.unchanged_ns / step_ns)
    }

    pub fn unprofiled_step_ns(&self) -> Option<f64> {
        Some(self.player.job.observed_step_ns() * self.unprofiled_ns? / self.unchanged_ns)
    }

    pub fn predict(&self, scenario: &Scenario) -> Prediction {
        let unprofiled = || {
            let unprofiled_ns = self.unprofiled_ns?;
            let step_ns = self.player.play(&Scenario { is_unprofiled: true, ..scenario.clone() }).step_ns();
            (step_ns > 0.0).then(|| unprofiled_ns / step_ns)
        };
        let as_traced = || {
            let played = self.player.play(scenario);
            (played.step_ns(), Shares::of(&played, &played.critical_nodes()).ranked()[0])
        };
        let (estimated_unprofiled_speedup, (step_ns, largest)) = match self.player.job.graph.nodes.len() {
            ..MOST_NODES_SIDE_BY_SIDE => rayon::join(unprofiled, as_traced),
            _ => (unprofiled(), as_traced()),
        };
        Prediction {
            predicted_step_ns: self.player.job.observed_step_ns() * step_ns / self.unchanged_ns,
            speedup: self.speedup(step_ns),
            estimated_unprofiled_speedup,
            then_bound_by: (largest.1 > 0.0).then_some(largest.0),
        }
    }
}
