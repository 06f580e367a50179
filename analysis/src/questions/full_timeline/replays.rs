//! The critical path and the usual what-ifs, where the run allows them. Where it does not, the timeline does without.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::error::{Error, Result};
use crate::base::units::{count, ratio};
use crate::base::warning::Warning;
use crate::questions::replay::{Cut, PathAndChanges, PathReport, PathStretch, WhatIfReport};
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The graphs of all ranks are in memory at once, at about 100 bytes an event.
const MOST_EVENTS: usize = 10_000_000;

/// The answers of `path` and `whatif`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replayed {
    /// Both, or why there are none.
    pub answers: std::result::Result<(PathReport, WhatIfReport), String>,
    /// What puts them in doubt, and no other figure.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Default)]
pub(super) struct Replays {
    /// In the replayed steps of the sources so far.
    events: AtomicUsize,
    questions: PathAndChanges,
}

impl Replays {
    /// `None` once the run is too large.
    pub fn cut(&self, scope: &Scope<'_>) -> Option<Cut> {
        let all = scope.trace.gpu.len() + scope.trace.calls.len() + scope.trace.ranges.len();
        let part = scope.rated_span().or(scope.chosen).zip(scope.gpu_span);
        let share = part.and_then(|(part, whole)| ratio(part.length_ns(), whole.length_ns()));
        let events = (all as f64 * share.unwrap_or(1.0).min(1.0)) as usize;
        if self.events.fetch_add(events, Relaxed) + events > MOST_EVENTS {
            return None;
        }
        Some(self.questions.cut(scope))
    }

    pub fn answer(&self, cuts: Vec<Option<Cut>>, sources: &[SourceInfo]) -> Result<(Replayed, Vec<PathStretch>)> {
        let without = |reason: String| Ok((Replayed { answers: Err(reason), warnings: Vec::new() }, Vec::new()));
        let cuts: Option<Vec<Cut>> = cuts.into_iter().collect();
        let Some(cuts) = cuts.filter(|_| self.events.load(Relaxed) <= MOST_EVENTS) else {
            let most = count(MOST_EVENTS as i64);
            return without(format!("these steps hold more than {most} events. Choose fewer with --steps."));
        };
        let mut warnings = Vec::new();
        match self.questions.answer(cuts, sources, &mut warnings) {
            Ok((answers, stretches)) => Ok((Replayed { answers: Ok(answers), warnings }, stretches)),
            Err(Error::Unanswerable(reason)) => without(reason),
            Err(other) => Err(other),
        }
    }
}
