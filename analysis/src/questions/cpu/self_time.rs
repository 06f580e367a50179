//! The time that host operators and API calls spent in themselves, outside whatever they called.

use std::collections::HashMap;

use kernscope_ingest::{RangeKind, Text};
use serde::Serialize;

use crate::run::scope::Scope;

/// All occurrences of one operator, annotation or call.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SelfTime {
    /// Its name.
    pub name: String,
    /// How often it ran.
    pub count: i64,
    /// The elapsed time in which it was the innermost one on its thread.
    pub self_ns: i64,
    /// Its summed duration, with what it called.
    pub total_ns: i64,
}

/// The operators and annotations, and the calls, that start in the chosen window.
pub(super) fn of(scope: &Scope<'_>) -> [Vec<SelfTime>; 2] {
    let trace = scope.trace;
    let host = scope.host();
    let is_listed = |row: usize| {
        host.range(row).is_none_or(|range| matches!(range.kind, RangeKind::Operator | RangeKind::Annotation))
    };
    // The Python frames inside an operator are part of its own time.
    let (listed, mut self_ns) = (host.innermost(is_listed), vec![0; host.len()]);
    for (row, own_ns) in host.own_times_ns().into_iter().enumerate() {
        listed.get(row).into_iter().for_each(|owner| self_ns[owner] += own_ns);
    }
    let is_inside = |&row: &usize| scope.chosen.is_none_or(|window| window.contains(host.span(row).start_ns));
    // Names are small numbers, so this is several times quicker than a query, and copies nothing.
    let mut sums = [(); 2].map(|()| vec![[0; 3]; trace.text_count()]);
    for row in (0..host.len()).filter(|&row| is_listed(row)).filter(is_inside) {
        let [count, own_ns, total_ns] = &mut sums[usize::from(host.range(row).is_none())][host.name(row).id() as usize];
        (*count, *own_ns, *total_ns) = (*count + 1, *own_ns + self_ns[row], *total_ns + host.span(row).length_ns());
    }
    let named = |(id, [count, self_ns, total_ns]): (u32, [i64; 3])| {
        (count > 0).then(|| SelfTime { name: trace.text(Text::from_id(id)).to_owned(), count, self_ns, total_ns })
    };
    let mut found = sums.map(|own| Vec::from_iter((0..).zip(own).filter_map(named)));
    // A summary has its calls' totals, and calls do not nest.
    found[1].extend(trace.totals.rows().filter(|row| row.kind.is_none()).filter_map(|row| {
        Some(SelfTime {
            name: trace.text(row.name).to_owned(),
            count: row.count,
            self_ns: row.total_ns?,
            total_ns: row.total_ns?,
        })
    }));
    found
}

/// Adds up the lists of all sources, and keeps the `top` with most self time.
pub(super) fn largest(lists: Vec<Vec<SelfTime>>, top: usize) -> Vec<SelfTime> {
    let mut sums: HashMap<String, SelfTime> = HashMap::new();
    for row in lists.into_iter().flatten() {
        let sum = sums.entry(row.name).or_default();
        sum.count = sum.count.saturating_add(row.count);
        sum.self_ns = sum.self_ns.saturating_add(row.self_ns);
        sum.total_ns = sum.total_ns.saturating_add(row.total_ns);
    }
    let mut rows: Vec<SelfTime> = sums.into_iter().map(|(name, sum)| SelfTime { name, ..sum }).collect();
    rows.sort_by(|a, b| (b.self_ns, &a.name).cmp(&(a.self_ns, &b.name)));
    rows.truncate(top);
    rows
}
