//! Reading and changing the tokens that name holes: the top, spans and runs.
//!
//! A hole's bounds say which word holds its token, and what value that word must have. So a hole
//! that was only seen is just two numbers, and only an [`exchange`] shows that it is there.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::{Leaf, Region, WIDTH};
use crate::sync::Word;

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

/// Changes a token in one step.
#[inline(always)]
fn exchange(token: &Word, old: usize, new: usize) -> bool {
    // Acquires from `publish`; acquires from, and releases to, every other `exchange`.
    token.compare_exchange(old, new, AcqRel, Relaxed).is_ok()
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
        let last = (end - 1) % WIDTH;
        let bits = leaf.bits.load(Relaxed);
        if bits >> last & 1 == 1 {
            let used = !bits & ((1 << last) - 1);
            return Hole::new(end - last + (used | 1).ilog2() as usize, end);
        }
        let span = leaf.span.load(Relaxed);
        Hole::new(end - select_unpredictable(span % WIDTH == last, span / WIDTH, 0), end)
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

    // In each of the next three, the caller owns what the token lost, and no longer what it gained.

    /// Moves the start of the top, unless it is not at `old`.
    #[inline(always)]
    pub(super) fn move_top(&self, old: usize, new: usize) -> bool {
        exchange(&self.control.top, old, new)
    }

    /// Makes the span `old` into `new`, which has the same home and a border, unless it is gone.
    #[inline(always)]
    pub(super) fn resize_span(&self, old: Hole, new: Hole) -> bool {
        let leaf = self.leaves.get(old.home());
        leaf.is_some_and(|leaf| exchange(&leaf.span, old.as_span(), new.as_span()))
    }

    /// Takes a whole span or any part of a run, unless it is gone.
    #[inline]
    pub(super) fn take(&self, hole: Hole) -> bool {
        let Some(leaf) = self.leaves.get(hole.home()) else { return false };
        if hole.has_border() {
            return exchange(&leaf.span, hole.as_span(), 0);
        }
        let bits = leaf.bits.load(Relaxed);
        exchange(&leaf.bits, bits | hole.as_bits(), bits & !hole.as_bits())
    }

    /// Makes a token for `hole`, which the caller owns. It is not empty, and not the top.
    #[inline]
    pub(super) fn publish(&self, hole: Hole) {
        let Some(leaf) = self.leaves.get(hole.home()) else { return };
        // Both release to `exchange`.
        if hole.has_border() {
            // The caller owns the leaf's first granule, so the word is 0 and nobody can change it.
            leaf.span.store(hole.as_span(), Release);
        } else {
            leaf.bits.fetch_or(hole.as_bits(), Release);
        }
    }
}
