//! The tokens of the tiers: taking them, and putting them back.

use core::ops::Range;
use core::ptr::NonNull;

use super::super::bits::{Bitmap, Bits, FULL, Rows, Short, WIDTH, free_from, front};
use super::super::shape::Shape;
use super::super::{Head, Place, Run};
use super::{MAX_TIERS, SHIFT};
use crate::heap::HeapFault;
use crate::tuning::heap::{GROUP_WORDS, TOP_TIER_BITS};

/// The most words in the top tier: with more, there would be a tier above it.
pub const TOP_WORDS: usize = TOP_TIER_BITS + 1;

/// The most steps of [`Tiers::put`]: three at each end of a lower tier, and the top tier's words.
pub const PUT_STEPS: usize = 6 * (MAX_TIERS - 1) + TOP_WORDS;

/// The most steps of [`Tiers::take`], which reads and updates a word at each end of each tier. It
/// may have to start again from a higher tier.
pub const TAKE_STEPS: usize = 7 * MAX_TIERS + 2 * TOP_WORDS;

/// The most steps of measuring a run, from any place in it.
pub const MEASURE_STEPS: usize = 4 * MAX_TIERS + TOP_WORDS;

#[derive(Clone, Copy)]
pub struct Tiers<'a> {
    tables: NonNull<Head>,
    shape: &'a Shape,
    pub(super) granules: usize,
}

/// What [`Tiers::put`] did.
#[derive(Clone, Copy)]
pub struct Put {
    /// The run, with each word that it filled. What is free around this has not been looked at.
    pub merged: Run,
    /// The highest tier that got a token.
    pub tier: usize,
    /// Whether some of it was free already.
    pub is_double: bool,
}

/// What [`Tiers::find_among`] found.
pub enum Near {
    /// Enough tokens of tier 0, which may go on in the next word. The first word held `used`.
    Bits { start: usize, used: Bits },
    /// The word with this index, which has a token in tier 1.
    Word(usize),
}

impl<'a> Tiers<'a> {
    /// `shape` is that of `place`.
    #[inline(always)]
    pub(in super::super) fn new(place: impl Place<'a>, shape: &'a Shape) -> Self {
        Self { tables: place.tables(), shape, granules: place.granules() }
    }

    /// # Safety
    /// Nobody else is using the tables.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        for (tier, &offset) in self.shape.tiers.iter().enumerate().take(self.top() + 1) {
            let words = Bitmap::words_for(Shape::bits_of(self.granules, tier));
            // SAFETY: the caller lends the tables, where the shape has these words.
            unsafe {
                crate::sync::clear_table(self.tables.byte_add(offset).cast().as_ptr(), words)
            };
        }
    }

    #[inline(always)]
    pub(super) fn top(self) -> usize {
        self.shape.top
    }

    /// Zeroes are an empty region, so they are tokens in the top tier and nowhere else.
    #[inline]
    pub fn bits(self, tier: usize) -> Bitmap<'a> {
        // SAFETY: no tier above the top is named. Each index comes from a position below the end,
        // or from a bit of the tier above that `len` has bounded.
        unsafe {
            let first = self.tables.byte_add(*self.shape.tiers.as_ptr().add(tier)).cast();
            Bitmap::new(first, Shape::bits_of(self.granules, tier), tier > 0 && tier == self.top())
        }
    }

    /// Takes tokens that cover `run`, which lies in the region. Returns the granules that they
    /// name. Those reach past `run` where a token straddles one of its ends, and stop short of its
    /// end if another call got in first.
    #[inline(always)]
    pub fn take(self, run: Run) -> Run {
        let end = self.take_from(run);
        if end == run.start
            && let Ok(Run { start, .. }) = self.token_at(run.start)
        {
            return Run { start, end: self.take_from(Run { start, end: run.end }) };
        }
        Run { start: run.start, end }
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
            let (bits, low) = (self.bits(tier), bit % WIDTH);
            let used = bits.used(bit / WIDTH);
            let free = free_from(used, low);
            // A word that is all tokens is on its way up, in the hands of the call that filled it.
            if free == WIDTH && tier < self.top() {
                break;
            }
            let count = free.min(last - bit + 1);
            if count > 0 && !bits.take(bit / WIDTH, used, front(count) >> low) {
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

    /// The first place for a short block that starts in one of these `words` of tier 0, and lies
    /// in whole words. It finds none if they begin in the middle of a long hole, which it would split.
    #[inline(always)]
    pub fn find_among(self, words: Range<usize>, len: Short) -> Option<Near> {
        let (lower, upper, rows) = (self.bits(0), self.bits(1), Rows::of(len.len()));
        let is_free = |index| upper.used(index / WIDTH) & front(1) >> (index % WIDTH) == 0;
        for index in words.start..words.end.min(lower.whole_words()) {
            if is_free(index) {
                let is_first = index > words.start || index == 0 || !is_free(index - 1);
                return is_first.then_some(Near::Word(index));
            }
            // The last word may have tokens past the region's end, so no block goes on into it.
            let above =
                lower.used(index + 1) | if index + 1 < lower.whole_words() { 0 } else { FULL };
            let used = lower.used(index);
            let low = rows.first_clear(used);
            // The block must start in this word, and may end among the next one's first tokens.
            if low <= (len.room() + above.leading_zeros() as usize).min(WIDTH - 1) {
                return Some(Near::Bits { start: index * WIDTH + low, used });
            }
        }
        None
    }

    /// Whether `len` tokens of tier 0 in a row may reach into the group that starts at word `first`.
    /// It is true for the groups at the ends.
    #[inline(always)]
    pub(super) fn group_may_hold(self, first: usize, len: usize) -> bool {
        let (bits, rows) = (self.bits(0), Rows::of(len));
        if first == 0 || first + GROUP_WORDS > bits.whole_words() {
            return true;
        }
        let used: [Bits; GROUP_WORDS + 2] = core::array::from_fn(|it| bits.used(first - 1 + it));
        let across = used.windows(2).map(|it| it[0].trailing_zeros() + it[1].leading_zeros());
        let inside =
            used[1..=GROUP_WORDS].iter().fold(0, |starts, used| starts | rows.starts(!used));
        (across.fold(0, u32::max) as usize >= len) | (inside != 0)
    }

    /// Takes all of word `index`, if it has one token in tier 1, and the free granules just below
    /// it if they are fewer than `len`. Returns the start of what it took.
    #[inline(always)]
    pub fn take_word(self, index: usize, len: Short) -> Option<usize> {
        let (lower, upper, token) = (self.bits(0), self.bits(1), front(1) >> (index % WIDTH));
        let words = upper.used(index / WIDTH);
        if words & token != 0 || !upper.take(index / WIDTH, words, token) {
            return None;
        }
        let below = if index > 0 { lower.used(index - 1) } else { FULL };
        let tail = below.trailing_zeros() as usize;
        let has_tail =
            (1..len.len()).contains(&tail) && lower.take(index - 1, below, FULL >> (WIDTH - tail));
        Some(index * WIDTH - if has_tail { tail } else { 0 })
    }

    /// Makes tokens for `run`, which the caller owns, from its ends inwards. Wait-free.
    #[inline(always)]
    pub fn put(self, run: Run) -> Put {
        self.put_from(Put { merged: run, tier: 0, is_double: false }, run.start, run.end)
    }

    /// The same for a short block. It seldom fills a word of tier 1, so it does without a loop.
    #[inline(always)]
    pub fn put_short(self, start: usize, len: Short) -> Put {
        let (index, low) = (start / WIDTH, start % WIDTH);
        let mut put = Put { merged: Run::at(start, len.len()), tier: 0, is_double: false };
        let first = index + 1 - usize::from(self.fills(&mut put, index, len.mask() >> low));
        let is_filled =
            low > len.room() && self.fills(&mut put, index + 1, len.mask() << (WIDTH - low));
        let end = index + 1 + usize::from(is_filled);
        if first == end {
            return put;
        }
        put.tier = 1;
        let (bits, mask) = (self.bits(1), front(end - first) >> (first % WIDTH));
        if first / WIDTH != (end - 1) / WIDTH {
            return self.put_from(put, first, end);
        }
        if self.top() == 1 {
            put.is_double |= mask & !bits.clear(first / WIDTH, mask) != 0;
        } else if self.fills(&mut put, first / WIDTH, mask) {
            return self.put_from(Put { tier: 2, ..put }, first / WIDTH, first / WIDTH + 1);
        }
        put
    }

    /// Goes on with the bits `low..high` of `put.tier`.
    #[inline(never)]
    fn put_from(self, mut put: Put, mut low: usize, mut high: usize) -> Put {
        while put.tier < self.top() {
            // The words that are the caller's in full, which are bits of the next tier.
            let (mut first, mut end) = (low.div_ceil(WIDTH), high / WIDTH);
            let (head, tail) = (FULL >> (low % WIDTH), !(FULL >> (high % WIDTH)));
            if first > end {
                (first, end) = (end, end + usize::from(self.fills(&mut put, end, head & tail)));
            } else {
                first -= usize::from(head != FULL && self.fills(&mut put, first - 1, head));
                end += usize::from(tail != 0 && self.fills(&mut put, end, tail));
            }
            if first == end {
                return put;
            }
            (put.tier, low, high) = (put.tier + 1, first, end);
        }
        let bits = self.bits(self.top());
        for index in low / WIDTH..high.div_ceil(WIDTH) {
            let from = low.max(index * WIDTH);
            let mask = front(high.min((index + 1) * WIDTH) - from) >> (from % WIDTH);
            put.is_double |= mask & !bits.clear(index, mask) != 0;
        }
        put
    }

    /// Puts the tokens `mask` in a word below the top tier. If they fill it, this takes them all
    /// back and returns true: the whole word is then the caller's.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline)]
    fn fills(self, put: &mut Put, index: usize, mask: Bits) -> bool {
        let bits = self.bits(put.tier);
        let is_last = bits.used(index) == mask && bits.take(index, mask, FULL);
        if !is_last {
            let used = bits.clear(index, mask);
            put.is_double |= mask & !used != 0;
            if used != mask {
                return false;
            }
        }
        let shift = SHIFT * (put.tier + 1);
        let Run { start, end } = put.merged;
        put.merged = Run { start: start.min(index << shift), end: end.max((index + 1) << shift) };
        // If a claim gets in first, the word is not full, and the free of that block will fill it.
        is_last || bits.take(index, 0, FULL)
    }

    /// Checks, at rest, that no granule below `peak` has two tokens, and that full words have moved up.
    pub fn check(self, peak: usize) -> Result<(), (HeapFault, usize)> {
        for tier in 0..self.top() {
            let shift = SHIFT * (tier + 1);
            for index in 0..peak.div_ceil(1 << shift) {
                let (used, position) = (self.bits(tier).used(index), index << shift);
                if used != FULL
                    && (tier + 1..=self.top()).any(|it| self.row_at(it, position).is_ok())
                {
                    let offset = (used.leading_ones() as usize) << (SHIFT * tier);
                    return Err((HeapFault::FreeTwice, position + offset));
                }
                if used == 0 {
                    return Err((HeapFault::HiddenRun, position));
                }
            }
        }
        Ok(())
    }
}
