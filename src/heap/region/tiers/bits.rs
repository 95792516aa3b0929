//! The tokens of a large region: taking them, putting them back, and measuring runs of them.

use core::sync::atomic::Ordering::SeqCst;

use super::super::bits::{FULL, mask, ones_below, ones_from};
use super::super::{never, word_at};
use super::{Home, Large, Run, SHIFT, Table, WIDTH};
use crate::sync::{Word, write_then_read};

impl<'a, H: Home<'a>> Large<'a, H> {
    #[inline]
    fn word(self, tier: usize, index: usize) -> Option<&'a Word> {
        let tier = self.shape.tiers.get(tier).filter(|tier| index < tier.words)?;
        word_at(self.home.table(Table::Bits), tier.first_word + index)
    }

    /// Turns a word of `tier` into its tokens, or back. The top tier is stored inverted, so that a
    /// table of zeroes is an empty region.
    #[inline]
    fn inversion(self, tier: usize) -> usize {
        if tier == self.shape.top { FULL } else { 0 }
    }

    /// The tokens in word `index` of `tier`.
    #[inline]
    pub(super) fn tokens(self, tier: usize, index: usize) -> usize {
        self.word(tier, index).map_or(0, |word| word.load(SeqCst) ^ self.inversion(tier))
    }

    /// Whether `tier` has a token that covers `position`.
    #[inline]
    pub(super) fn covers(self, tier: usize, position: usize) -> bool {
        let bit = position >> (SHIFT * tier);
        self.tokens(tier, bit / WIDTH) >> (bit % WIDTH) & 1 != 0
    }

    /// The highest tier in which a token can begin or end at `position`.
    #[inline]
    fn tier_at(self, position: usize) -> usize {
        (position.trailing_zeros() as usize / SHIFT).min(self.shape.top)
    }

    /// Whether `ones` tokens in a row are a whole word on its way to the tier above. The call that
    /// filled it will grade it, so nobody else follows a run into it.
    #[inline]
    fn is_moving_up(self, tier: usize, ones: usize) -> bool {
        ones == WIDTH && tier < self.shape.top
    }

    /// Where the free granules from `position` up end. No token may straddle `position`.
    ///
    /// A run climbs through the tiers and comes down again, so this reads two words of each tier,
    /// and more only in the top one.
    #[inline]
    pub(super) fn measure_up(self, mut position: usize) -> usize {
        let (mut tier, granules) = (self.tier_at(position), self.home.granules());
        loop {
            let is_untouched = tier == self.shape.top && position >= self.home.high_water();
            if position >= granules || is_untouched {
                return granules;
            }
            let bit = position >> (SHIFT * tier);
            let ones = ones_from(self.tokens(tier, bit / WIDTH), bit % WIDTH);
            if self.is_moving_up(tier, ones) {
                return position;
            }
            position += ones << (SHIFT * tier);
            if bit % WIDTH + ones == WIDTH {
                tier = self.tier_at(position);
            } else if tier > 0 {
                tier -= 1;
            } else {
                return position.min(granules);
            }
        }
    }

    /// Where the free granules below `position` begin. No token may straddle `position`.
    #[inline]
    pub(super) fn measure_down(self, mut position: usize) -> usize {
        let mut tier = self.tier_at(position);
        while position > 0 {
            let bit = (position - 1) >> (SHIFT * tier);
            let ones = ones_below(self.tokens(tier, bit / WIDTH), bit % WIDTH + 1);
            if self.is_moving_up(tier, ones) {
                break;
            }
            position -= ones << (SHIFT * tier);
            if ones > bit % WIDTH {
                tier = self.tier_at(position);
            } else if tier > 0 {
                tier -= 1;
            } else {
                break;
            }
        }
        position
    }

    /// The whole run that `tokens` are part of.
    #[inline]
    pub(super) fn run_around(self, tokens: Run) -> Run {
        Run { start: self.measure_down(tokens.start), end: self.measure_up(tokens.end) }
    }

    /// Takes tokens that cover `run`, lowest first, and returns the granules that they name. Those
    /// reach past `run` where a token straddles one of its ends, and stop short of its end if
    /// another call got in first.
    #[inline]
    pub(super) fn take_tokens(self, run: Run) -> Run {
        let aligned = self.tier_at(run.start);
        let straddling =
            (aligned + 1..self.shape.top + 1).find(|&tier| self.covers(tier, run.start));
        let mut tier = straddling.unwrap_or(aligned);
        let mut taken = Run::at(run.start >> (SHIFT * tier) << (SHIFT * tier), 0);
        while taken.end < run.end {
            let (bit, last) = (taken.end >> (SHIFT * tier), (run.end - 1) >> (SHIFT * tier));
            let Some(word) = self.word(tier, bit / WIDTH) else { break };
            let (old, low) = (word.load(SeqCst), bit % WIDTH);
            let ones = ones_from(old ^ self.inversion(tier), low);
            let count = ones.min(last - bit + 1);
            if self.is_moving_up(tier, ones)
                || (count == 0 && straddling == Some(tier) && taken.is_empty())
            {
                break;
            }
            if count > 0 {
                // Acquires from `put_tokens`.
                if word.compare_exchange(old, old ^ mask(low, low + count), SeqCst, SeqCst).is_err()
                {
                    break;
                }
                taken.end += count << (SHIFT * tier);
            }
            if low + count == WIDTH {
                tier = self.tier_at(taken.end);
            } else if tier > 0 {
                tier -= 1;
            } else {
                break;
            }
        }
        write_then_read();
        taken
    }

    /// Makes tokens for `run`, which the caller owns, from its ends inwards. Returns the granules
    /// of the last word that it wrote, from which the caller measures the merged run.
    ///
    /// Another call may take granules from a part that is already free. That call grades the runs
    /// on both sides of what it took, and everything further out was written before.
    #[inline]
    pub(super) fn put_tokens(self, run: Run) -> Run {
        let (mut low, mut high, mut written) = (run.start, run.end, run);
        for tier in 0..self.shape.top {
            // Puts bits `low..high` of one word. If that fills the word, it is the caller's again.
            let mut fills = |low: usize, high: usize| {
                written = Run { start: low << (SHIFT * tier), end: high << (SHIFT * tier) };
                self.add_tokens(tier, low / WIDTH, mask(low % WIDTH, (high - 1) % WIDTH + 1))
            };
            // The words that are the caller's in full, which are bits of the next tier.
            let (mut first, mut end) = (low.div_ceil(WIDTH), high / WIDTH);
            if first > end {
                (first, end) = (end, end + usize::from(fills(low, high)));
            } else {
                let (head_end, tail_start) = (first * WIDTH, end * WIDTH);
                first -= usize::from(low < head_end && fills(low, head_end));
                end += usize::from(tail_start < high && fills(tail_start, high));
            }
            (low, high) = (first, end);
            if low == high {
                break;
            }
        }
        let shift = SHIFT * self.shape.top;
        while low < high {
            let end = high.min((low / WIDTH + 1) * WIDTH);
            let bits = mask(low % WIDTH, (end - 1) % WIDTH + 1);
            // Releases to `take_tokens`.
            let old = self.word(self.shape.top, low / WIDTH).map(|it| it.fetch_sub(bits, SeqCst));
            never(old.is_none_or(|old| old & bits != bits), "a free granule was freed");
            (written, low) = (Run { start: low << shift, end: end << shift }, end);
        }
        write_then_read();
        written
    }

    /// Adds `bits` to a word below the top tier. If they fill it, this takes all its tokens back
    /// and returns true.
    #[inline]
    fn add_tokens(self, tier: usize, index: usize, bits: usize) -> bool {
        let Some(word) = self.word(tier, index) else { return false };
        // Both exchanges acquire the other tokens from the calls that added them.
        let take_all = |expected| word.compare_exchange(expected, 0, SeqCst, SeqCst).is_ok();
        if word.load(SeqCst) == FULL ^ bits && take_all(FULL ^ bits) {
            return true;
        }
        // Releases to `take_tokens`, and to the exchanges here.
        let old = word.fetch_add(bits, SeqCst);
        never(old & bits != 0, "a free granule was freed");
        // If a claim gets in first, the word is not full, and the free of that block will fill it.
        old | bits == FULL && take_all(FULL)
    }
}
