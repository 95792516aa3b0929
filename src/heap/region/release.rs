//! Turning owned granules into a hole, merged with the holes on either side.

use core::sync::atomic::Ordering::Relaxed;

use super::Region;
use super::token::{Kind, has_border, home};

impl Region<'_> {
    /// Frees `start..end`, which the caller owns. It may be empty.
    ///
    /// Each merge is tried once, so this is wait-free. A merge that is lost to a race, or that
    /// would put too much in transit, leaves a *chain* of adjacent tokens. Searches follow chains.
    #[inline(never)]
    pub fn release(&self, mut start: usize, mut end: usize) {
        if start >= end {
            return;
        }
        let (below, above) = (self.ending_at(start), self.starting_at(end));
        let (low, high) = (below.map_or(start, |it| it.start), above.map_or(end, |it| it.end));
        // The token that grows to include the rest. It stays in sight throughout.
        let mut keeper = above.filter(|above| above.kind != Kind::Run);

        if keeper.is_none() && !has_border(low, high) {
            // Adjacent runs are one run as soon as their bits are set.
            self.publish(start, end);
            if self.leaves.get(home(end)).is_some_and(|leaf| leaf.class() < self.class(high - low))
            {
                self.relist(home(end), 0);
            }
            return self.note_move();
        }

        let mut in_transit = 0;
        if let Some(run) = above.filter(|above| above.kind == Kind::Run && above.take()) {
            (end, in_transit) = (run.end, run.len());
        }
        if let Some(below) = below {
            if keeper.is_none() && below.kind == Kind::Span && home(start) == home(end) {
                keeper = Some(below);
            } else if in_transit + below.len() <= self.shape.transit && below.take() {
                start = below.start;
                self.relist(home(below.end), 0);
            }
        }

        if let Some(keeper) = keeper {
            if keeper.kind == Kind::Top && self.control.high_water.load(Relaxed) < end {
                self.control.high_water.fetch_max(end, Relaxed);
            }
            if keeper.resize(keeper.start.min(start), keeper.end.max(end)) {
                if keeper.kind == Kind::Span {
                    self.relist(home(keeper.end), high - low);
                }
                return self.note_move();
            }
        }
        self.publish(start, end);
        self.relist(home(end), end - low);
        self.note_move();
    }
}
