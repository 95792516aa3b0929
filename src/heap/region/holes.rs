//! Reading and changing the tokens that name holes: the top, spans and runs.
//!
//! A hole's bounds say which word holds its token, and what value that word must have. So a hole
//! that was only seen is just two numbers, and only [`Region::change`] shows that it is there.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::{Leaf, Region, WIDTH};

/// The granules `start..end`.
#[derive(Clone, Copy)]
pub(super) struct Hole {
    pub start: usize,
    pub end: usize,
}

impl Hole {
    #[inline(always)]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// The index of the leaf that has its last granule, and so its token.
    #[inline(always)]
    pub fn home(self) -> usize {
        self.end.wrapping_sub(1) / WIDTH
    }

    /// Whether it includes the first granule of a leaf: whether it is a span, and not a run.
    #[inline(always)]
    pub fn has_border(self) -> bool {
        self.start <= self.home() * WIDTH
    }

    #[inline(always)]
    fn as_span(self) -> usize {
        self.len() * WIDTH + self.end.wrapping_sub(1) % WIDTH
    }

    #[inline(always)]
    fn as_bits(self) -> usize {
        ((1 << self.len()) - 1) << (self.start % WIDTH)
    }

    /// The lowest run in `bits`, which belong to leaf `index`.
    #[inline(always)]
    pub fn lowest_run(index: usize, bits: usize) -> Self {
        let offset = bits.trailing_zeros() as usize;
        let start = index * WIDTH + offset;
        Self::new(start, start + (bits >> offset).trailing_ones() as usize)
    }
}

/// `bits` without their lowest run.
#[inline(always)]
pub(super) fn without_lowest_run(bits: usize) -> usize {
    bits & bits.wrapping_add(bits & bits.wrapping_neg())
}

/// The index of the first leaf that begins at or after `position`.
#[inline(always)]
#[expect(clippy::manual_div_ceil, reason = "it cannot overflow, and this is shorter code")]
pub(super) fn next_border(position: usize) -> usize {
    (position + WIDTH - 1) / WIDTH
}

impl Leaf {
    /// The span in this leaf, whose index is `index`. It is empty if there is none.
    #[inline(always)]
    pub(super) fn span(&self, index: usize) -> Hole {
        let span = self.span.load(Relaxed);
        let end = index * WIDTH + span % WIDTH + 1;
        Hole::new(end - span / WIDTH, end)
    }
}

impl Region<'_> {
    /// The top. It is the only hole that ever reaches the end of the region.
    #[inline(always)]
    pub(super) fn top(&self) -> Hole {
        Hole::new(self.control.top.load(Relaxed), self.shape.granules)
    }

    /// The span or run that ends at `end`, or an empty hole.
    #[inline]
    pub(super) fn below(&self, end: usize) -> Hole {
        let none = Hole::new(end, end);
        let Some(leaf) = self.leaves.get(none.home()) else { return none };
        let span = leaf.span(none.home());
        let mut len = select_unpredictable(span.end == end, span.len(), 0);
        let bits = leaf.bits.load(Relaxed) << (usize::BITS as usize - 1 - (end - 1) % WIDTH);
        if (bits as isize) < 0 {
            len = bits.leading_ones() as usize;
        }
        Hole::new(end - len, end)
    }

    /// The hole that starts at `start`, or an empty one. A wrong sign can hide a span.
    #[inline]
    pub(super) fn above(&self, start: usize) -> Hole {
        let top = self.top();
        if top.start == start {
            return top;
        }
        let end = || {
            let bits = self.leaves.get(start / WIDTH)?.bits.load(Relaxed) >> (start % WIDTH);
            if bits % 2 == 1 {
                return Some(start + bits.trailing_ones() as usize);
            }
            let border = next_border(start);
            let ends_there = self.leaves.get(border)?.span.load(Relaxed) != 0;
            let index = select_unpredictable(ends_there, border, self.read_sign(border));
            let span = self.leaves.get(index)?.span(index);
            Some(select_unpredictable(span.start == start, span.end, start))
        };
        Hole::new(start, end().unwrap_or(start))
    }

    /// Makes the token for `old` name `new` instead, in one step, unless it does not name `old`.
    /// The caller then owns what the token lost, and no longer what it gained.
    ///
    /// The top keeps its end. A span keeps its home and its border, or becomes empty. A run only
    /// loses its front.
    #[inline]
    pub(super) fn change(&self, old: Hole, new: Hole) -> bool {
        let (word, from, to);
        if old.end == self.shape.granules {
            (word, from, to) = (&self.control.top, old.start, new.start);
        } else {
            let Some(leaf) = self.leaves.get(old.home()) else { return false };
            if old.has_border() {
                let value = select_unpredictable(new.len() == 0, 0, new.as_span());
                (word, from, to) = (&leaf.span, old.as_span(), value);
            } else {
                let (bits, taken) = (leaf.bits.load(Relaxed), Hole::new(old.start, new.start));
                (word, from, to) = (&leaf.bits, bits | taken.as_bits(), bits & !taken.as_bits());
            }
        }
        // Acquires from `publish`; acquires from, and releases to, every other `change`.
        word.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
    }

    /// Takes all of `hole`, which is not empty, unless its token has changed.
    #[inline(always)]
    pub(super) fn take(&self, hole: Hole) -> bool {
        self.change(hole, Hole::new(hole.end, hole.end))
    }

    /// Makes a token for `hole`, which the caller owns. It is not empty, and not the top.
    #[inline]
    pub(super) fn publish(&self, hole: Hole) {
        let Some(leaf) = self.leaves.get(hole.home()) else { return };
        // Both release to `change`.
        if hole.has_border() {
            // The caller owns the leaf's first granule, so the word is 0 and nobody can change it.
            leaf.span.store(hole.as_span(), Release);
        } else {
            leaf.bits.fetch_or(hole.as_bits(), Release);
        }
    }
}
