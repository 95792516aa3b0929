//! The tokens of a large region: reading them, taking them, and putting them back.

use core::sync::atomic::Ordering::SeqCst;

use super::super::bits::{FULL, mask, ones_below, ones_from};
use super::super::never;
use super::index::Key;
use super::{Home, Large, Run, SHIFT, Table, WIDTH};
use crate::sync::{Word, write_then_read};

/// A row of tokens in one word, as `(low, high)`.
type Row = (Key, (usize, usize));

impl<'a, H: Home<'a>> Large<H> {
    /// Word `index` of `tier`. Past the tier's end it is some other word, or none. Only
    /// measurements read those, and they then end outside the region.
    #[inline]
    fn word(self, tier: usize, index: usize) -> Option<&'a Word> {
        self.home.table(Table::Bits).get(self.shape().tier(tier).first_word + index)
    }

    /// The tokens in word `index` of a tier below the top one.
    #[inline]
    pub(super) fn lower_tokens(self, tier: usize, index: usize) -> usize {
        self.word(tier, index).map_or(0, |word| word.load(SeqCst))
    }

    /// The same for the top tier. It is stored inverted, so that zeroes are an empty region.
    #[inline]
    pub(super) fn top_tokens(self, index: usize) -> usize {
        self.lower_tokens(self.top(), index) ^ FULL
    }

    #[inline]
    pub(super) fn tokens(self, Key { tier, word }: Key) -> usize {
        self.lower_tokens(tier, word) ^ self.inversion(tier)
    }

    #[inline]
    fn inversion(self, tier: usize) -> usize {
        if tier == self.top() { FULL } else { 0 }
    }

    /// Whether `tier` has a token that covers `position`.
    #[inline]
    pub(super) fn covers(self, tier: usize, position: usize) -> bool {
        let bit = position >> (SHIFT * tier);
        self.tokens(Key { tier, word: bit / WIDTH }) >> (bit % WIDTH) & 1 != 0
    }

    /// Takes tokens that cover `run`, which lies in the region. Returns the granules that they
    /// name. Those reach past `run` where a token straddles one of its ends, and stop short of its
    /// end if another call got in first.
    #[inline]
    pub(super) fn take_tokens(self, run: Run) -> Run {
        let mut taken = Run { start: run.start, end: self.take_from(run) };
        if taken.is_empty()
            && let Some(tier) = (1..self.top() + 1).find(|&tier| self.covers(tier, run.start))
        {
            let start = run.start >> (SHIFT * tier) << (SHIFT * tier);
            taken = Run { start, end: self.take_from(Run { start, end: run.end }) };
        }
        write_then_read();
        taken
    }

    /// Takes tokens from the start of `run` up, and returns how far it got. It goes through the
    /// tiers as a measurement does. Of two claims that overlap, the one that is ahead gets through.
    #[inline(never)]
    fn take_from(self, run: Run) -> usize {
        let (mut tier, mut bit, mut last) = (0, run.start, run.end - 1);
        let mut is_climbing = true;
        while bit <= last {
            while is_climbing && bit.is_multiple_of(WIDTH) && tier < self.top() {
                (tier, bit, last) = (tier + 1, bit / WIDTH, last / WIDTH);
            }
            let Some(word) = self.word(tier, bit / WIDTH) else { break };
            let (old, low) = (word.load(SeqCst), bit % WIDTH);
            let ones = ones_from(old ^ self.inversion(tier), low);
            if ones == WIDTH && tier < self.top() {
                break;
            }
            let count = ones.min(last - bit + 1);
            // Acquires from `put_tokens`.
            if count > 0
                && word.compare_exchange(old, old ^ mask(low, low + count), SeqCst, SeqCst).is_err()
            {
                break;
            }
            bit += count;
            is_climbing = low + count == WIDTH;
            if !is_climbing {
                if tier == 0 || bit > last {
                    break;
                }
                (tier, bit) = (tier - 1, bit * WIDTH);
                last = (run.end - 1) >> (SHIFT * tier);
            }
        }
        bit << (SHIFT * tier)
    }

    /// Makes tokens for `run`, which the caller owns, from its ends inwards. Returns the row around
    /// the last ones, from which the caller measures the merged run.
    ///
    /// Another call may take granules from a part that is already free. That call lists the runs
    /// on both sides of what it took, and everything further out was written before.
    #[inline]
    pub(super) fn put_tokens(self, run: Run) -> Row {
        let (mut tier, mut low, mut high) = (0, run.start, run.end);
        // The last bit that was written, and its word's tokens.
        let mut written = (0, 0);
        while tier < self.top() {
            // Puts bits `low..high` of one word. If that fills the word, it is the caller's again.
            let mut fills = |low: usize, high: usize| {
                let tokens =
                    self.add_tokens(tier, low / WIDTH, mask(low % WIDTH, (high - 1) % WIDTH + 1));
                tokens.map(|tokens| written = (low, tokens)).is_none()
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
            tier += 1;
        }
        while low < high {
            let end = high.min((low / WIDTH + 1) * WIDTH);
            let bits = mask(low % WIDTH, (end - 1) % WIDTH + 1);
            // Releases to `take_from`.
            let used = self.word(tier, low / WIDTH).map_or(0, |word| word.fetch_sub(bits, SeqCst));
            never(used & bits != bits, "a free granule was freed");
            (written, low) = ((low, used ^ FULL | bits), end);
        }
        write_then_read();
        let (word, bit, tokens) = (written.0 / WIDTH, written.0 % WIDTH, written.1);
        (Key { tier, word }, (bit + 1 - ones_below(tokens, bit + 1), bit + ones_from(tokens, bit)))
    }

    /// Adds `bits` to a word below the top tier, and returns its tokens. If they fill it, this takes
    /// them all back and returns `None`.
    #[inline]
    fn add_tokens(self, tier: usize, index: usize, bits: usize) -> Option<usize> {
        let Some(word) = self.word(tier, index) else { return Some(bits) };
        // Acquires the other tokens from the calls that added them.
        let take_all = |expected| word.compare_exchange(expected, 0, SeqCst, SeqCst).is_ok();
        if word.load(SeqCst) == FULL ^ bits && take_all(FULL ^ bits) {
            return None;
        }
        // Releases to `take_from`, and to `take_all`.
        let old = word.fetch_add(bits, SeqCst);
        never(old & bits != 0, "a free granule was freed");
        // If a claim gets in first, the word is not full, and the free of that block will fill it.
        Some(old | bits).filter(|&tokens| tokens != FULL || !take_all(FULL))
    }
}
