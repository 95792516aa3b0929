//! Turning owned granules into a hole, merged with the holes on either side.

use core::sync::atomic::Ordering::Relaxed;

use super::Region;
use super::holes::Hole;

impl Region<'_> {
    /// Frees `start..end`, which the caller owns. It may be empty.
    ///
    /// Each merge is tried once, so this is wait-free. A merge that is lost to a race, or that
    /// would put too much in transit, leaves a *chain* of adjacent tokens. Searches follow chains.
    #[inline(never)]
    pub fn release(&self, start: usize, end: usize) {
        if start < end {
            self.merge(Hole::new(start, end));
            self.note_move();
        }
    }

    #[inline(always)]
    fn merge(&self, mut own: Hole) {
        let (below, above) = (self.below(own.start), self.above(own.end));
        let whole = Hole::new(below.start, above.end);
        let reaches_top = above.end == self.shape.granules;

        if !reaches_top && !whole.has_border() {
            // Adjacent runs are one run as soon as their bits are set.
            self.publish(own);
            if self.listed_class(own.home()) < self.class(whole.len()) {
                self.relist(own.home());
            }
            return;
        }

        // The token that grows to include the rest, if any. It stays in sight throughout.
        let mut keeper = (reaches_top || above.has_border()).then_some(above);
        let mut room = self.shape.transit;
        if keeper.is_none() && above.len() > 0 && self.take(above) {
            own.end = above.end;
            room -= above.len();
        }
        if below.len() > 0 {
            if keeper.is_none() && below.home() == own.home() && below.has_border() {
                keeper = Some(below);
            } else if below.len() <= room && self.take(below) {
                own.start = below.start;
                self.relist(below.home());
            }
        }

        if reaches_top && self.control.high_water.load(Relaxed) < own.end {
            self.control.high_water.fetch_max(own.end, Relaxed);
        }
        let grown = |old: Hole| Hole::new(old.start.min(own.start), old.end.max(own.end));
        match keeper.filter(|&keeper| self.change(keeper, grown(keeper))) {
            Some(_) if reaches_top => return,
            Some(keeper) => own = grown(keeper),
            None => self.publish(own),
        }
        self.post_sign(own);
        self.list(own.home(), own.end - whole.start);
    }
}
