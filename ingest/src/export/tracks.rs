//! Spreads the intervals of one thread or stream over tracks. A viewer drops or misplaces an
//! interval that only partly overlaps another on its track.

/// Keeps the search for a free track constant in time; beyond it, overlap is the lesser evil.
const MAX_TRACKS: usize = 256;

/// For each track, the ends of the intervals that are open on it, outermost first.
#[derive(Default)]
pub(super) struct Tracks(Vec<Vec<i64>>);

impl Tracks {
    /// The first track on which the interval is alone or, if it `may_nest`, inside another.
    /// Intervals must come in order of their starts, the longer one first.
    pub fn place(&mut self, start_ns: i64, end_ns: i64, may_nest: bool) -> usize {
        let fits = |open: &mut Vec<i64>| {
            while open.pop_if(|&mut open_end_ns| open_end_ns <= start_ns).is_some() {}
            open.last().is_none_or(|&open_end_ns| may_nest && end_ns <= open_end_ns)
        };
        let track = self.0.iter_mut().position(fits).unwrap_or(self.0.len().min(MAX_TRACKS - 1));
        if track == self.0.len() {
            self.0.push(Vec::new());
        }
        self.0[track].push(end_ns);
        track
    }
}

#[cfg(test)]
mod tests {
    use super::Tracks;

    #[test]
    fn only_what_cannot_nest_moves_to_another_track() {
        let intervals = [(0, 100), (10, 50), (40, 60), (50, 100), (100, 110)];
        let place_all = |may_nest| {
            let mut tracks = Tracks::default();
            intervals.map(|(start_ns, end_ns)| tracks.place(start_ns, end_ns, may_nest))
        };
        assert_eq!(place_all(true), [0, 0, 1, 0, 0]);
        assert_eq!(place_all(false), [0, 1, 2, 1, 0]);
    }
}
