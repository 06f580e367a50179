//! What the fix of each of the summary's findings would gain, from a replay of a few steps.

use std::ops::Range;

use super::change::{Change, Target};
use super::cut::Cut;
use super::job::Job;
use super::oracle::Oracle;
use super::tags::Request;
use super::usual::ESTIMATED_SPEEDUP;
use crate::base::warning::Code;
use crate::link::keys::Key;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The rows of `gpu` that are replayed, of all ranks together, unless one step has more.
const MOST_ROWS: usize = 10_000;
/// The graphs of all ranks are in memory at once.
const MOST_RANKS: i64 = 64;

/// A fix that would save less of the step time than this gains nothing.
pub(crate) const MIN_GAIN: f64 = 0.01;

/// The change that a finding advises.
#[derive(Clone, Copy)]
pub(crate) enum Fix {
    Input,
    Graphs,
    Synchronisation,
    Copies,
    Communication,
    Straggler,
    TensorCores,
}

/// In the order of [`Fix`].
static CHANGES: [Change; 7] = [
    Change::Without(Target::Input),
    Change::GRAPHS,
    Change::Without(Target::Waits),
    Change::Without(Target::Copies),
    Change::Without(Target::Communication),
    Change::EvenRanks,
    Change::Faster(Target::PlainFp32, ESTIMATED_SPEEDUP),
];

/// For each [`Fix`] that applies, the share of the step time that it would save.
#[derive(Default)]
pub(crate) struct Gains([Option<f64>; CHANGES.len()]);

fn targets() -> Vec<&'static Target> {
    CHANGES.iter().filter_map(Change::target).collect()
}

/// The rated steps, or of many, the run of a few whose mean time is nearest that of all. Ranks must choose alike, so
/// they take the first few.
fn typical_steps(scope: &Scope<'_>, ranks: usize) -> Option<Range<usize>> {
    let (list, rated) = (scope.steps(), scope.rated_steps());
    let rows_per_step = list.steps[rated.clone()].iter().map(|step| step.work_count).max()?;
    let count = (MOST_ROWS / ranks / rows_per_step.max(1)).clamp(1, rated.len());
    let mean_ns =
        |steps: Range<usize>| list.span(steps.clone()).map_or(0, |span| span.length_ns() / steps.len() as i64);
    let whole_ns = mean_ns(rated.clone());
    let runs = (rated.start..=rated.end - count).map(|first| first..first + count).take(if ranks > 1 {
        1
    } else {
        usize::MAX
    });
    runs.min_by_key(|steps| mean_ns(steps.clone()).abs_diff(whole_ns))
}

impl Gains {
    /// `None` for a source without steps or cut down to one kind of them, and for one of very many ranks.
    pub fn cut(scope: &Scope<'_>) -> Option<Cut> {
        let source = &scope.trace.source;
        let is_of_few = |ranks: &i64| (1..=MOST_RANKS).contains(ranks) && source.rank < Some(MOST_RANKS);
        let ranks = Some(source.world_size.unwrap_or(1)).filter(is_of_few)?;
        let steps = Some(typical_steps(scope, ranks as usize).filter(|_| scope.uncut.is_none())?);
        let request = Request { steps, targets: targets(), keys: &[Key::Name], ..Request::default() };
        Some(Cut::of(scope, &request))
    }

    /// Has none unless every timeline was cut, and the replay can be trusted.
    pub fn of(cuts: Vec<Option<Cut>>, sources: &[SourceInfo]) -> Self {
        let whole =
            |(cut, source): (Option<Cut>, &SourceInfo)| cut.or_else(|| source.window_ns.is_none().then(Cut::nothing));
        let mut warnings = Vec::new();
        let cuts: Option<Vec<Cut>> = cuts.into_iter().zip(sources).map(whole).collect();
        let Some(job) = cuts.and_then(|cuts| Job::of(cuts, sources, &mut warnings).ok()) else {
            return Self::default();
        };
        let oracle = Oracle::new(&job, targets(), &mut warnings);
        if warnings.iter().any(|warning| warning.code == Code::UnreliableReplay) {
            return Self::default();
        }
        // A wait that shows in no call would hide any gain on the GPU.
        let may_hide_waits = job.evidence.iter().any(|own| own.has_untraced_host);
        Self(CHANGES.each_ref().map(|change| {
            let step_ns = || oracle.player.play(&oracle.scenario([change])).step_ns();
            let gain =
                oracle.applies(change).then(|| oracle.speedup(step_ns()).map_or(1.0, |speedup| 1.0 - 1.0 / speedup));
            gain.filter(|&gain| gain >= MIN_GAIN || !may_hide_waits)
        }))
    }

    pub fn share(&self, fix: Fix) -> Option<f64> {
        self.0[fix as usize]
    }
}
