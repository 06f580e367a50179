//! What a change would gain.

use kernscope_ingest::Detail;
use serde::Serialize;

use super::change::{Change, Target};
use super::cut::Cut;
use super::graph::Resource;
use super::job::Job;
use super::like::OperatorTimes;
use super::oracle::{Oracle, Prediction};
use super::play::Scenario;
use super::tags::{MAX_TARGETS, Request};
use super::usual::{USUAL, Usual};
use crate::base::error::{Error, Result};
use crate::base::units::{percent, ratio};
use crate::base::warning::{Code, Warning};
use crate::link::keys::Key;
use crate::run::analysis::Analysis;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// A further change joins the best ones only if it gains this much more.
const MIN_FURTHER_GAIN: f64 = 0.01;
const MOST_TOGETHER: usize = 3;

/// Predicts the step time under some changes, or else under each of the usual ones.
#[derive(Clone, Debug, Default)]
pub struct WhatIf {
    /// All of them apply at once.
    pub changes: Vec<Change>,
    /// Another run, from which each operator takes its GPU time.
    pub like: Option<OperatorTimes>,
    /// For each of these, the speed-up over a range of factors.
    pub curves: Vec<Target>,
}

/// One of the usual changes, or the best of them together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UsualChange {
    /// A stable name, such as `cuda_graphs`. Those of several are joined by `+`.
    pub code: String,
    /// The same, for people.
    pub name: String,
    /// What it would give.
    #[serde(flatten)]
    pub prediction: Prediction,
    /// The code or setting to try.
    pub advice: Option<&'static str>,
}

/// The speed-up with one part faster by a factor.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CurvePoint {
    /// That part.
    pub target: String,
    /// That factor.
    pub factor: f64,
    /// The observed step time over the predicted one.
    pub speedup: Option<f64>,
}

const CURVE_FACTORS: [f64; 11] = [1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0];

/// The answer to [`WhatIf`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WhatIfReport {
    /// The changes that were asked about, as their flags.
    pub changes: Vec<String>,
    /// How many steps were replayed; `None` if the window was.
    pub steps: Option<f64>,
    /// The mean time of one of them, or the window's.
    pub observed_step_ns: f64,
    /// An estimate of that time without the profiler's own cost, for a PyTorch trace with stacks or shapes.
    pub estimated_unprofiled_step_ns: Option<f64>,
    /// Under those changes. Without any, under the best of `rows` together.
    #[serde(flatten)]
    pub prediction: Prediction,
    /// The unchanged replay's time over the observed one, less 1.
    pub replay_error: f64,
    /// The largest part of the critical path as it is.
    pub bound_by: Option<Resource>,
    /// With no change named, the usual ones that apply, the best first.
    pub rows: Vec<UsualChange>,
    /// The best two or three of those at once, if that gains more than one.
    pub together: Option<UsualChange>,
    /// The points of the curves that were asked for.
    #[serde(skip)]
    pub curves: Vec<CurvePoint>,
}

impl Oracle<'_> {
    fn try_usual(&self, chosen: &[&Usual]) -> UsualChange {
        let join =
            |word: fn(&Usual) -> &'static str, by| Vec::from_iter(chosen.iter().map(|usual| word(usual))).join(by);
        UsualChange {
            code: join(|usual| usual.code, "+"),
            name: join(|usual| usual.title, " + "),
            prediction: self.predict(&self.scenario(chosen.iter().flat_map(|usual| usual.changes))),
            advice: (chosen.len() == 1).then(|| chosen[0].advice),
        }
    }

    /// Each usual change that applies, and the best together. Gains do not add up, so each further one is tried beside
    /// those before it.
    fn rank(&self) -> (Vec<UsualChange>, Option<UsualChange>) {
        let time_ns = |change: &UsualChange| change.prediction.predicted_step_ns;
        let applicable = USUAL.iter().filter(|usual| usual.changes.iter().any(|change| self.applies(change)));
        let mut rows: Vec<(&Usual, UsualChange)> = applicable.map(|usual| (usual, self.try_usual(&[usual]))).collect();
        rows.sort_by(|one, other| time_ns(&one.1).total_cmp(&time_ns(&other.1)));
        let (mut chosen, mut together) = (Vec::from_iter(rows.first().map(|row| row.0)), None);
        while (1..MOST_TOGETHER).contains(&chosen.len()) {
            let others =
                rows.iter().map(|row| row.0).filter(|usual| chosen.iter().all(|known| known.code != usual.code));
            let tried = others.map(|usual| (usual, self.try_usual(&[&chosen[..], &[usual]].concat())));
            let bound_ns = time_ns(together.as_ref().unwrap_or(&rows[0].1)) * (1.0 - MIN_FURTHER_GAIN);
            let best = tried.min_by(|one, other| time_ns(&one.1).total_cmp(&time_ns(&other.1)));
            let Some((usual, change)) = best.filter(|best| time_ns(&best.1) < bound_ns) else { break };
            chosen.push(usual);
            together = Some(change);
        }
        (rows.into_iter().map(|row| row.1).collect(), together)
    }

    fn curve(&self, target: &Target) -> impl Iterator<Item = CurvePoint> {
        CURVE_FACTORS.into_iter().map(move |factor| {
            let scenario = Scenario { factors: vec![(self.bit(target), 1.0 / factor)], ..Scenario::default() };
            CurvePoint {
                target: target.to_string(),
                factor,
                speedup: self.speedup(self.player.play(&scenario).step_ns()),
            }
        })
    }
}

impl WhatIf {
    fn ranks_the_usual(&self) -> bool {
        self.changes.is_empty() && self.like.is_none() && self.curves.is_empty()
    }

    pub(super) fn targets(&self) -> Vec<&Target> {
        let usual = USUAL.iter().filter(|_| self.ranks_the_usual()).flat_map(|usual| usual.changes);
        self.changes.iter().chain(usual).filter_map(Change::target).chain(&self.curves).collect()
    }
}

/// A pattern that matches nothing is a mistake. A part that the run lacks is a fact about it.
fn idle_change(change: &Change) -> Result<Warning> {
    let lacks = |what: &str| {
        Ok(Warning::new(Code::NothingToChange, format!("{change} changes nothing: the replayed steps show no {what}.")))
    };
    let Some(target) = change.target() else { return lacks("ranks that share collectives") };
    let (what, listing) = match target {
        Target::Input => return lacks("wait for a data loader"),
        Target::Kernel(_) => ("kernel's name matches", "--by name"),
        Target::Class(_) => ("kernel is of that class", "--by class"),
        Target::Operator(_) => ("GPU work is launched in such an operator", "--by op"),
        Target::Module(_) => ("GPU work is launched in such a module", "--tree"),
        Target::Range(_) => ("GPU work is launched in such a range", "--by range"),
        _ => return lacks(&target.to_string()),
    };
    Err(Error::Unanswerable(format!("{target} matches nothing: no {what}. `kernscope kernels {listing}` lists them.")))
}

fn check_like(job: &Job, warnings: &mut Vec<Warning>) -> Result<()> {
    let (mut matched_ns, mut all_ns) = (0i64, 0i64);
    for (node, tag) in job.graph.nodes.iter().map(|node| (node, &job.graph.tags[node.tag as usize])) {
        if tag.resource == Resource::Compute && tag.is_counted {
            all_ns = all_ns.saturating_add(node.duration_ns);
            matched_ns = matched_ns.saturating_add(if tag.like.is_some() { node.duration_ns } else { 0 });
        }
    }
    if matched_ns == 0 {
        return Err(Error::Unanswerable(
            "--like would change nothing: the two runs share no operator with the same shapes.".into(),
        ));
    }
    if let Some(share) = ratio(all_ns - matched_ns, all_ns).filter(|&share| share > 0.0) {
        let message = format!("{} of the kernel time has no like in the other run, and keeps its own.", percent(share));
        warnings.push(Warning::new(Code::UnmatchedOperators, message));
    }
    Ok(())
}

impl Analysis for WhatIf {
    type Part = Cut;
    type Output = WhatIfReport;

    fn detail(&self) -> Detail {
        let goes_by_caller = |target: &&Target| {
            matches!(target, Target::Operator(_) | Target::Module(_) | Target::Range(_) | Target::Class(_))
        };
        if self.like.is_some() || self.targets().iter().any(goes_by_caller) {
            Detail::Everything
        } else {
            Detail::Timeline
        }
    }

    fn part(&self, scope: &Scope<'_>) -> Result<Cut> {
        let targets = self.targets();
        if targets.len() > MAX_TARGETS {
            return Err(Error::Unanswerable(format!("a replay takes at most {MAX_TARGETS} changes.")));
        }
        Ok(Cut::of(scope, &Request { targets, keys: &[Key::Name], like: self.like.as_ref(), ..Request::default() }))
    }

    fn merge(&self, cuts: Vec<Cut>, sources: &[SourceInfo], warnings: &mut Vec<Warning>) -> Result<WhatIfReport> {
        self.answer(&Job::of(cuts, sources, warnings)?, warnings)
    }
}

impl WhatIf {
    pub(super) fn answer(&self, job: &Job, warnings: &mut Vec<Warning>) -> Result<WhatIfReport> {
        let oracle = Oracle::new(job, self.targets(), warnings);
        for change in self.changes.iter().filter(|change| !oracle.applies(change)) {
            warnings.push(idle_change(change)?);
        }
        if self.like.is_some() {
            check_like(job, warnings)?;
        }
        let as_it_is = oracle.predict(&Scenario::default());
        let (rows, together) = if self.ranks_the_usual() { oracle.rank() } else { Default::default() };
        let prediction = match together.as_ref().or(rows.first()) {
            Some(best) => best.prediction,
            None => oracle.predict(&Scenario { is_like_other: self.like.is_some(), ..oracle.scenario(&self.changes) }),
        };
        let is_host = |prediction: &Prediction| prediction.then_bound_by == Some(Resource::Host);
        let predictions = || rows.iter().map(|row| &row.prediction).chain([&as_it_is, &prediction]);
        if job.evidence.iter().any(|own| own.has_stacks_or_shapes) && predictions().any(is_host) {
            let message = "The trace has stacks or shapes, which slow the host. That overstates what graphs or a faster host \
                           would gain, and understates the rest: capture without them too.";
            warnings.push(Warning::new(Code::HostSlowedByProfiler, message));
        }
        let (curves, absent): (Vec<_>, Vec<_>) = self.curves.iter().partition(|target| oracle.has(target));
        for target in absent {
            idle_change(&Change::Without(target.clone()))?;
        }
        Ok(WhatIfReport {
            changes: self
                .changes
                .iter()
                .map(Change::to_string)
                .chain(self.like.as_ref().map(|_| "--like".to_owned()))
                .collect(),
            steps: job.has_steps.then(|| job.steps()),
            observed_step_ns: job.observed_step_ns(),
            estimated_unprofiled_step_ns: oracle.unprofiled_step_ns(),
            prediction,
            replay_error: oracle.replay_error,
            bound_by: as_it_is.then_bound_by,
            curves: curves.into_iter().flat_map(|target| oracle.curve(target)).collect(),
            rows,
            together,
        })
    }
}
