//! Choosing a hole for a request, and taking it.

use core::ops::ControlFlow;
use core::sync::atomic::Ordering::Relaxed;

use super::holes::{Hole, without_lowest_run};
use super::{Region, WIDTH, cache};

/// A class above every list.
const NOWHERE: usize = usize::MAX;

/// A request for one block.
#[derive(Clone, Copy)]
pub(in crate::heap) struct Want {
    /// At least 1.
    pub len: usize,
    /// The alignment, less 1.
    pub align_mask: usize,
}

/// How many holes a search tries before it gives up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::heap) enum Effort {
    /// It does not follow chains either, so its steps have a small bound.
    Brief = 4,
    Full = if cfg!(tensorheap_narrow) { 5 } else { 64 },
}

impl Effort {
    /// Lets the winner of a race keep the cache lines for a few microseconds, which doubles the
    /// throughput of two contending cores. The delay is fixed: it does not wait for anything.
    ///
    /// Most 32-bit parts have one core or no caches, and would gain nothing.
    #[inline(always)]
    pub(super) fn back_off(self) {
        #[cold]
        fn pause() {
            (0..192).for_each(|_| core::hint::spin_loop());
        }
        if usize::BITS == 64 && self == Self::Full && !cfg!(any(tensorheap_steps, tensorheap_loom))
        {
            pause();
        }
    }
}

impl Region<'_> {
    /// The first position from `start` on that is aligned for `want`.
    #[inline(always)]
    pub(super) fn aligned(&self, start: usize, want: Want) -> usize {
        start + (self.origin.wrapping_add(start).wrapping_neg() & want.align_mask)
    }

    #[inline(always)]
    pub(super) fn fits(&self, hole: Hole, want: Want) -> bool {
        self.aligned(hole.start, want) + want.len <= hole.end
    }

    /// Whether the empty region could meet `want`. Every other function needs that to be so.
    #[inline(always)]
    pub fn could_fit(&self, want: Want) -> bool {
        want.len <= self.shape.granules && self.fits(Hole::new(0, self.shape.granules), want)
    }

    /// Takes a block from the cache, or else the shortest listed hole that fits, or else the top.
    #[inline]
    pub fn allocate(&self, want: Want, core: usize, effort: Effort) -> Option<usize> {
        if want.len <= self.shape.cached
            && let found @ Some(_) = self.pop_or_reopen(want, core, effort)
        {
            return found;
        }
        match self.attempt(want, 0, core, effort) {
            ControlFlow::Break(position) => Some(position),
            ControlFlow::Continue(from) => self.retry(want, from, core, effort),
        }
    }

    /// Out of line, or the compiler prepares for this loop before every first attempt.
    #[inline(never)]
    fn retry(&self, want: Want, mut from: usize, core: usize, effort: Effort) -> Option<usize> {
        for left in (1..effort as usize).rev() {
            if from == NOWHERE {
                break;
            }
            // The last attempt goes to the top, however many wrong hints are left.
            match self.attempt(want, if left > 1 { from } else { NOWHERE }, core, effort) {
                ControlFlow::Break(position) => return Some(position),
                ControlFlow::Continue(next) => from = next,
            }
        }
        None
    }

    /// Tries the first hole that is listed in class `from` or higher, or the top if there is none.
    /// Returns a position, or the class to go on from.
    #[inline(never)]
    fn attempt(
        &self,
        want: Want,
        from: usize,
        core: usize,
        effort: Effort,
    ) -> ControlFlow<usize, usize> {
        let listed = self
            .first_occupied(from.max(self.class(want.len)))
            .map(|class| (class, self.first_leaf(class)));
        let token = listed.map_or_else(|| self.top(), |(_, index)| self.hole_in(index, want));
        let is_chain = effort == Effort::Full && self.below(token.start).len() > 0;
        let hole = if is_chain { self.chain_to(token) } else { token };
        if self.fits(hole, want) {
            let Some(position) = self.place(hole, is_chain, want, core) else {
                effort.back_off();
                return ControlFlow::Continue(from);
            };
            return ControlFlow::Break(position);
        }
        let Some((class, index)) = listed else { return ControlFlow::Continue(NOWHERE) };
        // Any hole in a higher class than this fits, wherever it starts.
        let doubtful = self.class(want.len - 1 + want.align_mask);
        if class <= doubtful {
            return ControlFlow::Continue(doubtful + 1);
        }
        self.correct(class, index);
        ControlFlow::Continue(from)
    }

    /// The first run in leaf `index` that fits, or else its span, which may be empty.
    #[inline(always)]
    fn hole_in(&self, index: usize, want: Want) -> Hole {
        let Some(leaf) = self.leaves.get(index) else { return Hole::new(0, 0) };
        let mut bits = if want.len < WIDTH { leaf.bits.load(Relaxed) } else { 0 };
        while bits != 0 {
            let run = Hole::lowest_run(index, bits);
            if self.fits(run, want) {
                return run;
            }
            bits = without_lowest_run(bits);
        }
        leaf.span(index)
    }

    /// The whole chain that ends with `last`.
    #[cold]
    #[inline(never)]
    fn chain_to(&self, last: Hole) -> Hole {
        let mut start = last.start;
        while let below = self.below(start)
            && below.len() > 0
        {
            start = below.start;
        }
        Hole::new(start, last.end)
    }

    /// Takes a block from `hole`, where it fits. A small one brings more along, for the cache.
    #[inline(always)]
    fn place(&self, hole: Hole, is_chain: bool, want: Want, core: usize) -> Option<usize> {
        let position = self.aligned(hole.start, want);
        let end = position + want.len;
        let mut spare = 0;
        if want.len <= self.shape.cached && want.align_mask == 0 {
            let room = (hole.end - end).min(self.shape.refill.saturating_sub(want.len));
            spare = (room as u32).checked_div(want.len as u32).unwrap_or(0) as usize;
            spare = spare.min(cache::MAX_COUNT);
        }
        let stop = end + spare * want.len;
        if !(if is_chain { self.claim(hole.start, stop) } else { self.take_front(hole, stop) }) {
            return None;
        }
        if spare > 0 {
            if !self.push(core, end, want.len, spare) {
                self.release(end, stop);
            }
            self.note_move();
        }
        if hole.start < position {
            self.release(hole.start, position);
        }
        Some(position)
    }

    /// Takes `start..stop` if a chain of tokens from `start` on has all of it, or else nothing.
    #[inline(never)]
    pub fn claim(&self, start: usize, stop: usize) -> bool {
        // Look first, so as not to disturb a chain that is too short.
        for taking in [false, true] {
            let mut reached = start;
            while reached < stop {
                let token = self.above(reached);
                if token.len() == 0 || taking && !self.take_front(token, token.end.min(stop)) {
                    self.release(start, if taking { reached } else { start });
                    return false;
                }
                reached = token.end;
            }
        }
        true
    }

    /// Takes `token` up to `stop`, unless it has changed.
    #[inline]
    fn take_front(&self, token: Hole, stop: usize) -> bool {
        let rest = Hole::new(stop, token.end);
        if token.end == self.shape.granules {
            return self.move_top(token.start, stop);
        }
        if !rest.has_border() {
            return self.take_leaving_a_run(token, rest);
        }
        let taken = self.resize_span(token, rest);
        if taken {
            self.post_sign(rest);
            self.list(rest.home(), rest.len());
        }
        taken
    }

    /// Takes all of `token` but `rest`, which has no border and may be empty.
    #[inline(never)]
    fn take_leaving_a_run(&self, token: Hole, rest: Hole) -> bool {
        let taken = if token.has_border() { token } else { Hole::new(token.start, rest.start) };
        if !self.take(taken) {
            return false;
        }
        if rest.start < taken.end {
            self.publish(rest);
            self.note_move();
        }
        self.relist(token.home());
        true
    }
}
