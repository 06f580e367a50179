//! What one gap is put down to.

use kernscope_ingest::Text;

use super::causes::{Cause, Gap};
use super::ledger::Ledger;
use crate::run::scope::Scope;

const RECENT_PARTS: usize = 8;

pub(crate) struct Blamed {
    /// The one with the largest part of the gap.
    pub cause: Cause,
    /// The host operation behind it.
    pub operation: Option<Text>,
    pub blamed_ns: i64,
    /// The whole gap, in the order of [`Cause::LABELS`].
    pub by_cause_ns: [i64; Cause::LABELS.len()],
}

impl Blamed {
    pub fn of(scope: &Scope<'_>, ledger: &Ledger<'_, '_>, gap: Gap) -> Self {
        let (mut parts, mut by_cause_ns) = (Vec::<(Cause, i64)>::with_capacity(32), [0; Cause::LABELS.len()]);
        ledger.add_up(gap, |cause, ns| {
            // An operator's time comes in many pieces, between those of what it calls.
            match parts.iter_mut().rev().take(RECENT_PARTS).find(|(known, _)| *known == cause) {
                Some((_, sum_ns)) => *sum_ns += ns,
                None => parts.push((cause, ns)),
            }
            by_cause_ns[cause.place()] += ns;
        });
        parts.sort_unstable();
        let sums =
            parts.chunk_by(|one, next| one.0 == next.0).map(|own| (own[0].0, own.iter().map(|part| part.1).sum()));
        let (cause, blamed_ns) = sums.max_by_key(|&(_, ns)| ns).unwrap_or((Cause::Unknown, 0));
        let launch = gap
            .next_row
            .filter(|_| cause == Cause::LaunchLatency)
            .and_then(|row| scope.launches().call(scope.trace, row as usize));
        Self { cause, operation: cause.operation().or(launch.map(|call| call.name)), blamed_ns, by_cause_ns }
    }
}
