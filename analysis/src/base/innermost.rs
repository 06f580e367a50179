//! Which host interval is the innermost one at each instant of a thread.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use kernscope_ingest::Text;

use crate::base::intervals::Span;
use crate::base::search::partition_point_near;

/// A process and a thread.
pub(crate) type Lane = (Option<Text>, Option<Text>);

/// Nested intervals, flattened so that each instant belongs to the one that began last. That
/// also settles intervals which overlap without nesting, as rounded times make them do.
pub(crate) struct Innermost<T> {
    /// Sorted and disjoint.
    pieces: Vec<(Span, T)>,
    /// For each of a few threads, where its latest search ended; the next is usually close by.
    latest: Box<[Hint; HINTS]>,
}

const HINTS: usize = 8;

/// In a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Hint(AtomicUsize);

impl<T: Copy> Innermost<T> {
    /// Of two equal spans, the later in `intervals` is the inner one.
    pub fn new(mut intervals: Vec<(Span, T)>) -> Self {
        intervals.sort_by_key(|(span, _)| (span.start_ns, std::cmp::Reverse(span.end_ns)));
        let mut pieces = Vec::with_capacity(intervals.len());
        let mut open: Vec<(Span, T)> = Vec::new();
        let mut now_ns = i64::MIN;
        for next in intervals.into_iter().map(Some).chain([None]) {
            let until_ns = next.map_or(i64::MAX, |(span, _)| span.start_ns);
            while let Some(&(span, value)) = open.last() {
                let end_ns = span.end_ns.min(until_ns);
                if now_ns < end_ns {
                    pieces.push((Span::new(now_ns, end_ns), value));
                    now_ns = end_ns;
                }
                if span.end_ns > until_ns {
                    break;
                }
                open.pop();
            }
            now_ns = until_ns;
            open.extend(next);
        }
        Self { pieces, latest: Box::default() }
    }

    pub fn by_lane(intervals: impl Iterator<Item = (Lane, Span, T)>) -> HashMap<Lane, Self> {
        let mut lanes: HashMap<Lane, Vec<(Span, T)>> = HashMap::default();
        for (lane, span, value) in intervals {
            lanes.entry(lane).or_default().push((span, value));
        }
        lanes.into_iter().map(|(lane, intervals)| (lane, Self::new(intervals))).collect()
    }

    /// The pieces inside `window`, clipped to it.
    #[inline]
    pub fn within(&self, window: Span) -> impl Iterator<Item = (Span, T)> + '_ {
        let Hint(latest) = &self.latest[rayon::current_thread_index().unwrap_or(0) % HINTS];
        let first =
            partition_point_near(&self.pieces, latest.load(Relaxed), |(span, _)| span.end_ns <= window.start_ns);
        latest.store(first, Relaxed);
        self.pieces[first..].iter().map_while(move |&(span, value)| Some((span.overlap(window)?, value)))
    }

    pub fn at(&self, time_ns: i64) -> Option<T> {
        self.within(Span::new(time_ns, time_ns.saturating_add(1))).next().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_asking_every_interval() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let spans =
                [(); 8].map(|()| random.i64(0..40)).map(|start_ns| Span::new(start_ns, start_ns + random.i64(0..30)));
            let innermost = Innermost::new(spans.into_iter().zip(0..).collect());
            for time_ns in -1..75 {
                let covering =
                    (0..spans.len()).filter(|&index| (spans[index].start_ns..spans[index].end_ns).contains(&time_ns));
                let expected = covering.max_by_key(|&index| (spans[index].start_ns, -spans[index].end_ns, index));
                assert_eq!(innermost.at(time_ns), expected, "{spans:?} at {time_ns}");
            }
        }
    }
}
