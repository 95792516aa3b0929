//! Measuring runs in the tiers. Nothing here changes a token.
//!
//! Seen from one end, a run climbs through the tiers and comes down again: each word that it leaves
//! at a border goes on in the tier above, and where it stops inside a word, the rest lies in the
//! word below that bit. So a measurement reads two words of each tier, and more only in the top one.
//!
//! A full word below the top tier is on its way up. The call that filled it will measure it, so
//! nobody else follows a run into it.

use super::super::Run;
use super::super::bits::{Bits, FULL, WIDTH, free_below, free_from};
use super::{SHIFT, Tiers};

impl Tiers<'_> {
    /// `run`, with the free granules on both sides of it. No token may straddle its ends.
    #[inline(never)]
    pub fn around(self, run: Run) -> Run {
        let end = self.end_from(0, run.end, self.granules).min(self.granules);
        Run { start: self.start_below(0, run.start), end }
    }

    /// Whether all of `run` is in the region and free. No token may straddle its start.
    #[inline]
    pub fn is_free_above(self, run: Run) -> bool {
        run.end <= self.granules && self.end_from(0, run.start, run.end) >= run.end
    }

    /// The end of the run that goes on at `bit` of `tier`, or a position from `enough` on if it
    /// reaches that far. `enough` is in the region or at its end, but the result can lie past that.
    #[inline(never)]
    pub fn end_from(&self, mut tier: usize, mut bit: usize, enough: usize) -> usize {
        while bit << (SHIFT * tier) < enough {
            let bits = self.bits(tier);
            if tier == self.top() {
                bit = bits.end_of_row(bit, ((enough - 1) >> (SHIFT * tier)) + 1);
                return self.descend_above(tier, bit, enough);
            }
            if !bit.is_multiple_of(WIDTH) {
                bit += free_from(bits.used(bit / WIDTH), bit % WIDTH);
                if !bit.is_multiple_of(WIDTH) {
                    return self.descend_above(tier, bit, enough);
                }
            }
            (tier, bit) = (tier + 1, bit / WIDTH);
        }
        bit << (SHIFT * tier)
    }

    /// The same for a run that reaches `bit` of `tier`, which is no token.
    #[inline(always)]
    pub(super) fn descend_above(self, mut tier: usize, mut bit: usize, enough: usize) -> usize {
        while tier > 0 && bit << (SHIFT * tier) < enough {
            match self.bits(tier - 1).used(bit) {
                0 => break,
                used => (tier, bit) = (tier - 1, bit * WIDTH + used.leading_zeros() as usize),
            }
        }
        bit << (SHIFT * tier)
    }

    /// The start of the run that goes on below `bit` of `tier`.
    #[inline(never)]
    pub fn start_below(&self, mut tier: usize, mut bit: usize) -> usize {
        while tier < self.top() {
            if !bit.is_multiple_of(WIDTH) {
                bit -= free_below(self.bits(tier).used(bit / WIDTH), bit % WIDTH);
                if !bit.is_multiple_of(WIDTH) {
                    return self.descend_below(tier, bit);
                }
            }
            (tier, bit) = (tier + 1, bit / WIDTH);
        }
        self.descend_below(tier, self.bits(tier).start_of_row(bit))
    }

    /// The start of a run that reaches down to `bit` of `tier`. The bit below it is no token.
    #[inline]
    pub(super) fn descend_below(self, mut tier: usize, mut bit: usize) -> usize {
        // A bit past the region's end has no word below it. A search gets there from the tokens
        // past the end, while another call holds the last one before them.
        while tier > 0 && bit.wrapping_sub(1) <= self.granules >> (SHIFT * tier) {
            match self.bits(tier - 1).used(bit - 1) {
                0 => break,
                used => (tier, bit) = (tier - 1, bit * WIDTH - used.trailing_zeros() as usize),
            }
        }
        bit << (SHIFT * tier)
    }

    /// The token of `tier` that covers `position`, or else where that word's next one begins.
    #[inline]
    pub(super) fn row_at(self, tier: usize, position: usize) -> Result<Run, usize> {
        let (shift, bit) = (SHIFT * tier, position >> (SHIFT * tier));
        match free_from(!self.bits(tier).used(bit / WIDTH), bit % WIDTH) {
            0 => Ok(Run::at(bit << shift, 1 << shift)),
            skipped => Err((bit + skipped) << shift),
        }
    }

    /// The token that covers `position`, which is in the region, or else the next position that
    /// may have one.
    #[inline(never)]
    pub fn token_at(self, position: usize) -> Result<Run, usize> {
        let mut next = usize::MAX;
        for tier in 0..self.top() + 1 {
            match self.row_at(tier, position) {
                Err(further) => next = next.min(further),
                token => return token,
            }
        }
        Err(next)
    }

    /// About how many granules of the region the tokens above tier 0 name.
    pub fn count_coarse(self) -> usize {
        let words = |tier| self.bits(tier).whole_words() + 1;
        let in_tier = |tier| {
            let used = (0..words(tier)).map(|index| self.bits(tier).used(index));
            // Most words have no token, and not every processor counts bits in one instruction.
            let tokens: u32 = used.filter(|&used| used != FULL).map(Bits::count_zeros).sum();
            u64::from(tokens) << (SHIFT * tier)
        };
        // The top tier's last word has tokens past the end, which nobody takes for good.
        let past_end =
            (((words(self.top()) * WIDTH) as u64) << (SHIFT * self.top())) - self.granules as u64;
        (1..self.top() + 1).map(in_tier).sum::<u64>().saturating_sub(past_end) as usize
    }

    /// The first free run that starts `within`, where no run crosses its start.
    pub fn next_run(self, mut within: Run) -> Option<Run> {
        while !within.is_empty() {
            match self.token_at(within.start) {
                Ok(token) => {
                    let end = self.end_from(0, token.end, self.granules).min(self.granules);
                    return Some(Run { start: within.start, end });
                }
                Err(next) => within.start = next,
            }
        }
        None
    }
}
