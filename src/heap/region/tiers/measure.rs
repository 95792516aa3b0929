//! Measuring runs in a large region. Nothing here changes a token.
//!
//! Seen from one end, a run climbs through the tiers and comes down again: each word that it leaves
//! at a border goes on in the tier above, and where it stops inside a word, the rest lies in the
//! word below that bit. So a measurement reads two words of each tier, and more only in the top one.
//!
//! A full word below the top tier is on its way up. The call that filled it will measure it, so
//! nobody else follows a run into it.

use super::super::bits::{ones_below, ones_from};
use super::index::Key;
use super::{Home, Large, Run, SHIFT, WIDTH};

impl<'a, H: Home<'a>> Large<H> {
    /// The whole run that includes tokens `low..high` of the word at `key`, which has no token next
    /// to them.
    #[inline]
    pub(super) fn run_of(self, Key { tier, word }: Key, (low, high): (usize, usize)) -> Run {
        let (first, end) = (word * WIDTH + low, word * WIDTH + high);
        let start =
            if low > 0 { self.descend_below(tier, first) } else { self.climb_below(tier, first) };
        let end =
            if high < WIDTH { self.descend_above(tier, end) } else { self.climb_above(tier, end) };
        Run { start, end: end.min(self.home.granules()) }
    }

    /// Where the free granules from `position` up end. No token may straddle `position`.
    #[inline]
    pub(super) fn measure_up(self, position: usize) -> usize {
        self.climb_above(0, position).min(self.home.granules())
    }

    /// Where the free granules below `position` begin. No token may straddle `position`.
    #[inline]
    pub(super) fn measure_down(self, position: usize) -> usize {
        self.climb_below(0, position)
    }

    /// The run that reaches the region's end. It may be empty.
    #[inline]
    pub(super) fn tail(self) -> Run {
        let shift = SHIFT * self.top();
        let untouched = (self.home.high_water() + (1 << shift) - 1) >> shift;
        Run { start: self.climb_below(self.top(), untouched), end: self.home.granules() }
    }

    /// The end of the run that goes on at `bit` of `tier`. It can lie past the region's end.
    #[inline(never)]
    fn climb_above(self, mut tier: usize, mut bit: usize) -> usize {
        while tier < self.top() {
            if !bit.is_multiple_of(WIDTH) {
                bit += ones_from(self.lower_tokens(tier, bit / WIDTH), bit % WIDTH);
                if !bit.is_multiple_of(WIDTH) {
                    return self.descend_above(tier, bit);
                }
            }
            (tier, bit) = (tier + 1, bit / WIDTH);
        }
        let high_water = self.home.high_water();
        while bit << (SHIFT * tier) < high_water {
            let ones = ones_from(self.top_tokens(bit / WIDTH), bit % WIDTH);
            bit += ones;
            if ones == 0 || !bit.is_multiple_of(WIDTH) {
                return self.descend_above(tier, bit);
            }
        }
        self.home.granules()
    }

    /// The start of the run that goes on below `bit` of `tier`.
    #[inline(never)]
    fn climb_below(self, mut tier: usize, mut bit: usize) -> usize {
        while tier < self.top() {
            if !bit.is_multiple_of(WIDTH) {
                bit -= ones_below(self.lower_tokens(tier, bit / WIDTH), bit % WIDTH);
                if !bit.is_multiple_of(WIDTH) {
                    return self.descend_below(tier, bit);
                }
            }
            (tier, bit) = (tier + 1, bit / WIDTH);
        }
        while let Some(below) = bit.checked_sub(1) {
            let ones = ones_below(self.top_tokens(below / WIDTH), below % WIDTH + 1);
            bit -= ones;
            if ones <= below % WIDTH {
                return self.descend_below(tier, bit);
            }
        }
        0
    }

    /// The end of a run that reaches `bit` of `tier`, which is no token.
    #[inline]
    fn descend_above(self, tier: usize, mut bit: usize) -> usize {
        for below in (0..tier).rev() {
            match ones_from(self.lower_tokens(below, bit), 0) {
                WIDTH => return bit << (SHIFT * (below + 1)),
                ones => bit = bit * WIDTH + ones,
            }
        }
        bit
    }

    /// The start of a run that reaches down to `bit` of `tier`. The bit below it is no token.
    #[inline]
    fn descend_below(self, tier: usize, mut bit: usize) -> usize {
        for below in (0..tier).rev() {
            match ones_below(self.lower_tokens(below, bit - 1), WIDTH) {
                WIDTH => return bit << (SHIFT * (below + 1)),
                ones => bit = bit * WIDTH - ones,
            }
        }
        bit
    }
}
