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

        // One token grows to include the rest, if it can. That one stays in sight throughout.
        let grown = if above.end == self.shape.granules {
            own.start = self.absorb(below, 0);
            if self.control.high_water.load(Relaxed) < own.end {
                self.control.high_water.fetch_max(own.end, Relaxed);
            }
            if self.move_top(own.end, own.start) {
                return;
            }
            None
        } else if above.has_border() {
            own.start = self.absorb(below, 0);
            Some((above, Hole::new(own.start, above.end)))
        } else if whole.has_border() {
            let held = if above.len() > 0 && self.take(above) { above.len() } else { 0 };
            own.end += held;
            let in_place = below.home() == own.home() && below.has_border();
            if !in_place {
                own.start = self.absorb(below, held);
            }
            in_place.then_some((below, Hole::new(below.start, own.end)))
        } else {
            // Adjacent runs are one run as soon as their bits are set.
            self.publish(own);
            if self.listed_class(own.home()) < self.class(whole.len()) {
                self.relist(own.home());
            }
            return;
        };

        match grown {
            Some((old, new)) if self.resize_span(old, new) => own = new,
            _ => self.publish(own),
        }
        self.post_sign(own);
        self.list(own.home(), own.end - whole.start);
    }

    /// Takes `below` if that and the `held` granules are not too much to have in transit. Returns
    /// where the caller's granules now start.
    #[inline]
    fn absorb(&self, below: Hole, held: usize) -> usize {
        if below.len() == 0 || held + below.len() > self.shape.transit || !self.take(below) {
            return below.end;
        }
        self.relist(below.home());
        below.start
    }
}
