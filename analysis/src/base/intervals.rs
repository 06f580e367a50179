//! Interval arithmetic, on which busy time, overlap and idle time all rest.

use serde::{Deserialize, Serialize};

use crate::base::search::partition_point_near;

/// The time from `start_ns` up to, but not including, `end_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub start_ns: i64,
    pub end_ns: i64,
}

impl From<(i64, i64)> for Span {
    fn from((start_ns, end_ns): (i64, i64)) -> Self {
        Self { start_ns, end_ns }
    }
}

impl Span {
    pub fn new(start_ns: i64, end_ns: i64) -> Self {
        Self { start_ns, end_ns }
    }

    pub fn length_ns(self) -> i64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    /// The middle of a call lies inside its caller even when both were rounded to microseconds.
    #[inline(always)]
    pub fn middle_ns(self) -> i64 {
        self.start_ns.midpoint(self.end_ns)
    }

    pub fn contains(self, time_ns: i64) -> bool {
        (self.start_ns..self.end_ns).contains(&time_ns)
    }

    /// The smallest span that covers both.
    pub fn hull(self, other: Span) -> Span {
        Span::new(self.start_ns.min(other.start_ns), self.end_ns.max(other.end_ns))
    }

    /// The part that both share, if it has any length.
    pub fn overlap(self, other: Span) -> Option<Span> {
        Some(Span::new(self.start_ns.max(other.start_ns), self.end_ns.min(other.end_ns)))
            .filter(|span| span.start_ns < span.end_ns)
    }

    pub fn shifted(self, by_ns: i64) -> Span {
        Span::new(self.start_ns.saturating_add(by_ns), self.end_ns.saturating_add(by_ns))
    }
}

/// A set of instants, kept as sorted spans that neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct IntervalSet(Vec<Span>);

impl FromIterator<Span> for IntervalSet {
    /// The union of the spans.
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().filter(|span| span.start_ns < span.end_ns).collect();
        // Streams come as sorted runs, which the stable sort merges in linear time.
        spans.sort_by_key(|span| span.start_ns);
        spans.dedup_by(|next, kept| {
            let touches = next.start_ns <= kept.end_ns;
            if touches {
                kept.end_ns = kept.end_ns.max(next.end_ns);
            }
            touches
        });
        Self(spans)
    }
}

impl IntervalSet {
    pub fn spans(&self) -> impl Iterator<Item = Span> + '_ {
        self.0.iter().copied()
    }

    pub fn length_ns(&self) -> i64 {
        self.spans().map(Span::length_ns).sum()
    }

    /// The parts inside `window`, found in logarithmic time.
    pub fn within(&self, window: Span) -> impl Iterator<Item = Span> + '_ {
        let first = self.0.partition_point(|span| span.end_ns <= window.start_ns);
        self.0[first..].iter().map_while(move |span| span.overlap(window))
    }

    #[inline]
    pub fn contains(&self, time_ns: i64) -> bool {
        !self.0.is_empty() && self.within(Span::new(time_ns, time_ns.saturating_add(1))).next().is_some()
    }

    /// Does what [`contains`](Self::contains) does, and quicker for times that come nearly in order.
    pub fn follower(&self) -> impl FnMut(i64) -> bool + '_ {
        let mut place = 0;
        move |time_ns| {
            place = partition_point_near(&self.0, place, |span| span.end_ns <= time_ns);
            self.0.get(place).is_some_and(|span| span.start_ns <= time_ns)
        }
    }

    pub fn length_within_ns(&self, window: Span) -> i64 {
        self.within(window).map(Span::length_ns).sum()
    }

    /// The parts of `window` that it does not hold.
    pub fn gaps_within(&self, window: Span) -> IntervalSet {
        IntervalSet::from_iter([window]).without(self)
    }

    pub fn union(&self, other: &IntervalSet) -> IntervalSet {
        if other.0.is_empty() {
            return self.clone();
        }
        let (mut merged, mut theirs) = (Vec::with_capacity(self.0.len() + other.0.len()), other.spans().peekable());
        for ours in self.spans() {
            merged.extend(std::iter::from_fn(|| theirs.next_if(|span| span.start_ns < ours.start_ns)));
            merged.push(ours);
        }
        merged.extend(theirs);
        merged.into_iter().collect()
    }

    pub fn without(&self, other: &IntervalSet) -> IntervalSet {
        let (mut kept, mut first) = (Vec::new(), 0);
        for span in self.spans() {
            first = partition_point_near(&other.0, first, |taken| taken.end_ns <= span.start_ns);
            let mut from_ns = span.start_ns;
            for taken in other.0[first..].iter().take_while(|taken| taken.start_ns < span.end_ns) {
                kept.extend((from_ns < taken.start_ns).then_some(Span::new(from_ns, taken.start_ns)));
                from_ns = taken.end_ns;
            }
            kept.extend((from_ns < span.end_ns).then_some(Span::new(from_ns, span.end_ns)));
        }
        Self(kept)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn instants(spans: impl IntoIterator<Item = Span>) -> BTreeSet<i64> {
        spans.into_iter().flat_map(|span| span.start_ns..span.end_ns).collect()
    }

    #[test]
    fn agrees_with_counting_every_instant() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let mut span = || {
                let start_ns = random.i64(-20..80);
                Span::new(start_ns, start_ns + random.i64(0..25))
            };
            let (left, right, window) = ([(); 7].map(|()| span()), [(); 4].map(|()| span()), span());
            let (a, b): (IntervalSet, IntervalSet) = (left.into_iter().collect(), right.into_iter().collect());
            let (in_a, in_b, in_window) = (instants(left), instants(right), instants([window]));

            assert_eq!(a.length_ns(), in_a.len() as i64);
            let mut contains = a.follower();
            assert!(right.iter().all(|span| contains(span.start_ns) == in_a.contains(&span.start_ns)));
            assert_eq!(a.union(&b).length_ns(), (&in_a | &in_b).len() as i64);
            assert_eq!(instants(a.without(&b).spans()), &in_a - &in_b);
            assert_eq!(a.length_within_ns(window), (&in_a & &in_window).len() as i64);
        }
    }
}
