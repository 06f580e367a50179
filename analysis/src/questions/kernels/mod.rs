//! Where kernel time went, by any keys of the `work` table.

pub(crate) mod groups;

use std::collections::HashMap;

pub use groups::Group;
use groups::{Owners, Values};
use kernscope_ingest::{Detail, GpuKind};
use polars::prelude::*;
use rayon::prelude::*;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::copies::Totals;
use crate::base::error::Result;
use crate::base::frame::known_integers;
use crate::base::units::{add_known, ratio};
use crate::base::warning::Warning;
use crate::link::keys::Key;
use crate::run::analysis::{Analysis, timed};
use crate::run::scope::Scope;
use crate::run::source::SourceInfo;

/// The kernel table of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernels {
    /// What a row stands for.
    pub by: Vec<Key>,
    /// Keeps only kernels whose full name matches. Shares stay those of all kernel time.
    pub matching: Option<Regex>,
    /// Whether to find medians and 95th percentiles, for which every duration is kept.
    pub quantiles: bool,
}

/// One row of a [`KernelTable`]. A summary-only input lacks some of the times.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct KernelGroup {
    /// The values of its keys, in words.
    pub name: String,
    /// Launches.
    pub count: i64,
    /// The sum of their durations.
    pub total_ns: Option<i64>,
    /// That sum over all kernel time.
    pub share: Option<f64>,
    /// The mean duration.
    pub mean_ns: Option<f64>,
    /// The median duration.
    pub median_ns: Option<f64>,
    /// The 95th percentile, interpolated linearly between neighbours.
    pub p95_ns: Option<f64>,
    /// The shortest duration.
    pub min_ns: Option<i64>,
    /// The longest duration.
    pub max_ns: Option<i64>,
    /// Its keys.
    #[serde(flatten)]
    pub keys: Group,
}

/// The answer to [`Kernels`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelTable {
    /// All selected kernels, whether they match or not.
    pub kernels: Totals,
    /// Largest total first.
    pub rows: Vec<KernelGroup>,
}

/// What is known so far of one group's durations.
#[derive(Debug, Serialize, Deserialize)]
struct Tally {
    count: i64,
    total_ns: Option<i64>,
    min_ns: Option<i64>,
    max_ns: Option<i64>,
    /// Complete only if there are `count` of them.
    durations_ns: Vec<i64>,
}

impl Tally {
    fn absorb(&mut self, other: Tally) {
        self.count = self.count.saturating_add(other.count);
        self.total_ns = add_known(self.total_ns, other.total_ns);
        self.min_ns = self.min_ns.zip(other.min_ns).map(|(a, b)| a.min(b));
        self.max_ns = self.max_ns.zip(other.max_ns).map(|(a, b)| a.max(b));
        self.durations_ns.extend(other.durations_ns);
    }

    fn into_group(mut self, keys: Group, all: Totals) -> KernelGroup {
        let has_durations = self.durations_ns.len() as i64 == self.count;
        let mut quantile =
            |fraction| has_durations.then(|| crate::base::statistics::quantile(&mut self.durations_ns, fraction))?;
        KernelGroup {
            name: keys.name(),
            keys,
            count: self.count,
            total_ns: self.total_ns,
            share: self.total_ns.zip(all.total_ns).and_then(|(part, whole)| ratio(part, whole)),
            mean_ns: self.total_ns.and_then(|total_ns| ratio(total_ns, self.count)),
            median_ns: quantile(0.5),
            p95_ns: quantile(0.95),
            min_ns: self.min_ns,
            max_ns: self.max_ns,
        }
    }
}

/// The kernel groups of one source, or of several.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tallies {
    all: Totals,
    groups: HashMap<Values, Tally>,
}

impl Tallies {
    fn add(&mut self, group: Values, tally: Tally) {
        match self.groups.get_mut(&group) {
            Some(known) => known.absorb(tally),
            None => drop(self.groups.insert(group, tally)),
        }
    }
}

impl Default for Kernels {
    fn default() -> Self {
        Self::by(&[Key::Name])
    }
}

impl Kernels {
    /// Grouped by these keys, with every kernel and without quantiles.
    pub fn by(keys: &[Key]) -> Self {
        Self { by: Key::distinct(keys), matching: None, quantiles: false }
    }

    fn matches(&self, kernel: &str) -> bool {
        self.matching.as_ref().is_none_or(|pattern| pattern.is_match(kernel))
    }

    /// Each group's launches on the timeline: those that match, and apart from them those that do not.
    fn tally_timeline(&self, scope: &Scope<'_>) -> Result<Vec<(Values, bool, Tally)>> {
        // The table has the names itself.
        let linked = Vec::from_iter(self.by.iter().copied().filter(|&key| key != Key::Name));
        let own: &[&str] = if linked.len() < self.by.len() { &["name"] } else { &[] };
        let (mut columns, mut by) = (groups::columns(scope, &linked), groups::by(&linked));
        by.extend(own.iter().copied().map(col));
        let matches = scope.by_name(|kernel| self.matches(kernel));
        if self.matching.is_some() {
            columns.push(Column::new(
                "matches".into(),
                Vec::from_iter(scope.trace.gpu.rows().map(|row| matches(row.name))),
            ));
            by.push(col("matches"));
        }
        let duration = || col("duration_ns");
        let mut figures = vec![
            groups::example(),
            len().alias("count"),
            duration().sum().alias("total"),
            duration().min().alias("min"),
            duration().max().alias("max"),
        ];
        figures.extend(self.quantiles.then(duration));
        let found = scope.selected_work(GpuKind::Kernel, own, columns)?.group_by(by).agg(figures).collect()?;

        let column = |name| known_integers(&found, name);
        let (examples, counts, totals, minima, maxima) =
            (column("row")?, column("count")?, column("total")?, column("min")?, column("max")?);
        let tally = |(row, values): (usize, Values)| {
            let mut durations_ns = Vec::new();
            if self.quantiles
                && let Some(list) = found.column("duration_ns")?.list()?.get_as_series(row)
            {
                list.i64()?.data_views().for_each(|part| durations_ns.extend_from_slice(part));
            }
            let (total_ns, min_ns, max_ns) = (Some(totals[row]), Some(minima[row]), Some(maxima[row]));
            let is_match = matches(scope.trace.gpu.row(examples[row] as usize).name);
            Ok((values, is_match, Tally { count: counts[row], total_ns, min_ns, max_ns, durations_ns }))
        };
        groups::values(scope, &self.by, &found)?.into_iter().enumerate().map(tally).collect()
    }
}

impl Analysis for Kernels {
    type Part = Tallies;
    type Output = KernelTable;

    fn detail(&self) -> Detail {
        self.by.iter().map(|key| key.detail()).max().unwrap_or(Detail::GpuWork)
    }

    fn part(&self, scope: &Scope<'_>) -> Result<Tallies> {
        let summarised = scope.totals(GpuKind::Kernel).map(|row| {
            let kernel = scope.trace.text(row.name);
            let (total_ns, min_ns, max_ns) = (row.total_ns, row.min_ns, row.max_ns);
            let tally = Tally { count: row.count, total_ns, min_ns, max_ns, durations_ns: Vec::new() };
            (groups::of_total(scope, &self.by, kernel, row.device), self.matches(kernel), tally)
        });
        let mut tallies = Tallies::default();
        for (values, is_match, tally) in self.tally_timeline(scope)?.into_iter().chain(summarised) {
            tallies.all.add(Totals { count: tally.count, total_ns: tally.total_ns });
            if is_match {
                tallies.add(values, tally);
            }
        }
        Ok(tallies)
    }

    fn merge(&self, parts: Vec<Tallies>, sources: &[SourceInfo], _: &mut Vec<Warning>) -> Result<KernelTable> {
        let (mut merged, owners) = (Tallies::default(), Owners::of(sources));
        for (source, part) in timed(parts, sources) {
            merged.all.add(part.all);
            part.groups
                .into_iter()
                .for_each(|(values, tally)| merged.add(owners.in_run(source, &self.by, values), tally));
        }
        let group = |(values, tally): (Values, Tally)| tally.into_group(Group::new(&self.by, values), merged.all);
        let mut rows: Vec<_> = Vec::from_iter(merged.groups).into_par_iter().map(group).collect();
        rows.sort_by(|a, b| (b.total_ns, b.count).cmp(&(a.total_ns, a.count)).then_with(|| a.keys.compare(&b.keys)));
        Ok(KernelTable { kernels: merged.all, rows })
    }
}
