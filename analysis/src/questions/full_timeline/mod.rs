//! Every event of every source on one clock, packed for a viewer that unpacks only what it shows.
//!
//! A source's events get their lanes (`layout`) and are cut into stretches of whole steps (`stretches`). Each layer of a
//! stretch becomes packs of compressed columns (`work`, `host`, `pack`), which wait in a temporary file. When all sources
//! are known, `across` adds what only they together tell, and `abridge` chooses the packs that fit.

mod abridge;
mod across;
mod host;
mod layout;
mod overview;
mod pack;
mod replays;
mod source;
mod stretches;
mod texts;
mod work;

pub use abridge::Abridged;
pub use pack::{Layer, compress};
pub use replays::Replayed;
pub use source::{Extent, Extents, SourceTimeline, TimelineStep};

use super::replay::Cut;
use super::run_clock::RunClock;
use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::run::analysis::Analysis;
use crate::run::clock::{SourceClock, align};
use crate::run::collectives::Matched;
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;
use replays::Replays;

/// Lays out the whole run, with its critical path and the usual what-ifs.
#[derive(Debug)]
pub struct FullTimeline {
    most_bytes: usize,
    replays: Replays,
}

impl FullTimeline {
    /// The packs that it keeps take at most `most_bytes` together.
    pub fn within(most_bytes: usize) -> Self {
        Self { most_bytes, replays: Replays::default() }
    }
}

/// The answer to [`FullTimeline`].
#[derive(Debug)]
#[non_exhaustive]
pub struct RunTimeline {
    /// The clock that it is on, for other answers about the run.
    pub clock: RunClock,
    /// The sources that have events, by rank.
    pub sources: Vec<SourceTimeline>,
    /// The compressed packs, to which the sources refer by index.
    pub packs: Vec<Vec<u8>>,
    /// The layers that did not fit whole.
    pub abridged: Vec<Abridged>,
    /// The answers of the replay.
    pub replayed: Replayed,
}

impl Analysis for FullTimeline {
    type Part = (Option<SourceTimeline>, (SourceClock, Option<Cut>));
    type Output = RunTimeline;

    fn part(&self, scope: &Scope<'_>) -> Result<Self::Part> {
        // The cut comes first, as only one thread can work on it.
        let (cuts, timeline) = rayon::join(|| self.replays.cut(scope), || SourceTimeline::of(scope));
        Ok((timeline, (SourceClock::of(scope), cuts)))
    }

    fn merge(
        &self,
        parts: Vec<Self::Part>,
        sources: &[SourceInfo],
        warnings: &mut Vec<Warning>,
    ) -> Result<RunTimeline> {
        let (mut timelines, (mut clocks, cuts)): (Vec<_>, (Vec<_>, Vec<_>)) = parts.into_iter().unzip();
        let members = SourceClock::members(&mut clocks);
        let matched = Matched::of(&members, sources, &mut Vec::new());
        let aligned = align(&clocks, (&members, &matched), sources, warnings);
        let clock = RunClock::of(&clocks, &aligned, sources);
        for (source, timeline) in timelines.iter_mut().enumerate() {
            timeline.iter_mut().for_each(|own| (own.source, own.start_ns) = (source, clock.start_ns(source)));
        }
        let (replayed, path) = self.replays.answer(cuts, sources)?;
        across::add_path(&mut timelines, &path);
        across::add_meetings(&mut timelines, (&members, &matched), &aligned);

        let mut timelines: Vec<SourceTimeline> = timelines.into_iter().flatten().collect();
        timelines.sort_by_key(|own| {
            let source = &sources[own.source];
            (source.place.map(|place| place.run), source.rank, own.start_ns)
        });
        let (packs, abridged) = abridge::keep_within(&mut timelines, self.most_bytes)?;
        Ok(RunTimeline { clock, sources: timelines, packs, abridged, replayed })
    }
}
