//! Finding a hole in the tiers. Nothing here changes a token.
//!
//! A search begins in the lowest tier that is sure to have a token of any hole that fits, and looks
//! for a row of tokens as a small region looks for a row of granules. So short blocks fill short
//! holes before they cut into long ones.
//!
//! Below the top tier it reads only a few words: from the cursor for its length, and then from its
//! *sweep*, which goes round and round the words in use. The top tier is short, and is read whole.
//!
//! While several shards are in use and the region is roomy, each keeps its blocks in *zones* of its
//! own, so that two cores do not write to one cache line of bits.

use core::ops::Range;

use super::super::bits::{FULL, Short, WIDTH, first_fit, free_from};
use super::super::cursors::Cursors;
use super::super::shard::Shard;
use super::super::{Place, Request, Run};
use super::tiers::{MEASURE_STEPS, TOP_WORDS};
use super::{MAX_TIERS, SHIFT, Tiers};
use crate::sync::{Hint, LongHint, Word};
use crate::tuning::heap::{APART, CURSOR_WORDS, SWEEP_WORDS, WIDE_SWEEP_WORDS};

/// The granules that one cache line of tier 1 covers.
pub const ZONE: usize = (APART / 2).div_ceil(size_of::<Word>()) << (2 * SHIFT);

/// The most steps of [`Search::quickly`]. A word has a row in every second bit, and each row may
/// lead down through the tiers at both its ends.
pub const FIND_STEPS: usize = ((MAX_TIERS - 1) * (CURSOR_WORDS + SWEEP_WORDS) + TOP_WORDS)
    * (WIDTH * MAX_TIERS + MEASURE_STEPS);

/// Where the searches of one shard start in one tier.
#[repr(C)]
pub struct Hints {
    pub cursors: Cursors<LongHint>,
    pub sweeps: Cursors<LongHint>,
}

impl Hints {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self { cursors: Cursors::new(), sweeps: Cursors::new() }
    }

    /// The lowest tier in which every hole of `len` granules has a token.
    #[inline(always)]
    pub fn tier_for(len: usize) -> usize {
        ((len / 2) | 1).ilog2() as usize / SHIFT
    }

    /// Such a hole has a row of so many tokens in `tier`, unless the row goes on in the next word.
    #[inline(always)]
    pub fn row_for(len: usize, tier: usize) -> Short {
        Short::clamp((len >> (SHIFT * tier)).saturating_sub(usize::from(tier > 0)))
    }
}

/// One request's search.
#[derive(Clone, Copy)]
pub struct Search<'a, P> {
    pub place: P,
    pub tiers: Tiers<'a>,
    pub shard: Shard<'a>,
    pub request: Request,
    /// No token below the top tier lies far above this position.
    pub peak: usize,
    /// The block must end by this position.
    pub limit: usize,
    /// How many words it first reads from the start of each tier above the lowest.
    pub low_words: usize,
    /// How many words it reads from a sweep.
    pub sweep_words: usize,
    /// The owner of each zone, and the caller's own number. It is empty if any zone will do.
    pub zones: (&'a [LongHint], usize),
}

impl<'a, P: Place<'a>> Search<'a, P> {
    #[inline(always)]
    fn lowest_tier(&self) -> usize {
        Hints::tier_for(self.request.len).min(self.tiers.top())
    }

    /// The words of `tier` that may have tokens.
    #[inline(always)]
    fn words_in_use(&self, tier: usize) -> usize {
        (self.peak >> (SHIFT * (tier + 1))).min(self.tiers.bits(tier).whole_words()) + 1
    }

    #[inline(always)]
    fn is_foreign(&self, position: usize) -> bool {
        self.zones.0.get(position / ZONE).is_some_and(|owner| owner.get() != self.zones.1)
    }

    /// Finds a place within a bounded number of steps. It can miss holes below the top tier.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub fn quickly(&self) -> Option<Run> {
        let mut tier = self.lowest_tier();
        while let Some(hints) = self.shard.hints(tier) {
            if let Some(block) = self.near_hints(tier, hints) {
                return Some(block);
            }
            tier += 1;
        }
        // Many holes may be long enough and yet misaligned. A longer one is sure to fit.
        let row = Hints::row_for(self.request.padded_len(), tier);
        self.among(tier, 0..self.tiers.bits(tier).whole_words() + 1, row)
    }

    #[inline(always)]
    fn near_hints(&self, tier: usize, Hints { cursors, sweeps }: &Hints) -> Option<Run> {
        let (row, words) = (Hints::row_for(self.request.len, tier), self.words_in_use(tier));
        let shift = SHIFT * (tier + 1);
        let from = |first: usize, count: usize| {
            let is_worth_reading = !self.is_foreign(first << shift);
            is_worth_reading.then(|| self.among(tier, first..words.min(first + count), row))?
        };
        if tier > 0
            && self.low_words > 0
            && let Some(block) = from(0, self.low_words)
        {
            return Some(block);
        }
        from(cursors.get(row), CURSOR_WORDS).or_else(|| {
            let sweep = Some(sweeps.get(row))
                .filter(|&it| it < words && words > self.sweep_words)
                .unwrap_or(0);
            let found = from(sweep, self.sweep_words);
            let next = match found {
                Some(block) => block.start >> shift,
                None if self.is_foreign(sweep << shift) => {
                    (sweep | ((ZONE >> shift).max(1) - 1)) + 1
                }
                None => sweep + self.sweep_words,
            };
            let bits = self.tiers.bits(tier);
            sweeps.set(row, if next < words.min(bits.whole_words()) { next } else { 0 }, bits);
            found
        })
    }

    /// Reads many more words, for a place that ends by `limit`.
    #[cold]
    pub fn widely(&self, limit: usize) -> Option<Run> {
        let search = Self { limit: limit.min(self.limit), sweep_words: WIDE_SWEEP_WORDS, ..*self };
        // A sweep that was near its end starts again.
        (0..2).find_map(|_| search.quickly())
    }

    /// Reads every word that may hold a token of a hole that fits, longest holes first.
    #[cold]
    pub fn everywhere(&self) -> Option<Run> {
        (self.lowest_tier()..self.tiers.top() + 1).rev().find_map(|tier| {
            let (row, bits) = (Hints::row_for(self.request.len, tier), self.tiers.bits(tier));
            let words = if tier == 0 { self.words_in_use(0) } else { bits.whole_words() + 1 };
            // Going on from the last hole keeps a series of requests from passing the same ones again.
            let sweeps = self.shard.hints(tier).map(|hints| &hints.sweeps);
            let sweep = sweeps.map_or(0, |sweeps| sweeps.get(row)).min(words);
            let block =
                self.among(tier, sweep..words, row).or_else(|| self.among(tier, 0..sweep, row))?;
            sweeps.inspect(|sweeps| sweeps.set(row, block.start >> (SHIFT * (tier + 1)), bits));
            Some(block)
        })
    }

    /// Leaves the cursors where the next such request should look, now that `block` has been taken.
    #[inline(always)]
    pub fn follow(&self, block: Run) {
        for tier in self.lowest_tier()..self.tiers.top() {
            let (row, index) =
                (Hints::row_for(block.len(), tier), (block.end - 1) >> (SHIFT * (tier + 1)));
            self.shard.hints(tier).inspect(|it| it.cursors.set(row, index, self.tiers.bits(tier)));
        }
        if block.len() <= WIDTH {
            self.shard.spare_words().set((block.end - 1) >> (2 * SHIFT));
        }
        if self.is_foreign(block.end - 1) {
            self.zones.0.get((block.end - 1) / ZONE).inspect(|owner| owner.set(self.zones.1));
        }
    }

    /// The first place in a hole that has a row of `least` tokens in one of `words`, or a row that
    /// reaches the end of its word.
    #[inline(never)]
    fn among(&self, tier: usize, words: Range<usize>, least: Short) -> Option<Run> {
        let (bits, is_top) = (self.tiers.bits(tier), tier == self.tiers.top());
        // The first bit of a word that no hole has been measured through.
        let mut unmeasured = 0;
        for index in words {
            let used = bits.used(index);
            if used == FULL || used == 0 && !is_top {
                continue;
            }
            let mut starts = !used;
            if unmeasured == index * WIDTH && index > 0 && is_top {
                starts &= FULL.checked_shr(used.leading_zeros()).unwrap_or(0);
                unmeasured += used.leading_zeros() as usize;
            }
            while let Some(low) = first_fit(used, starts, least.mask()) {
                let high = low + free_from(used, low);
                if let Some(block) =
                    self.in_row(tier, Run { start: index * WIDTH + low, end: index * WIDTH + high })
                {
                    return Some(block);
                }
                (starts, unmeasured) = (starts & FULL >> 1 >> (high - 1), index * WIDTH + high);
            }
        }
        None
    }

    /// The first place in the hole that has the tokens `row`, which are a whole row of one word.
    #[inline(always)]
    fn in_row(&self, tier: usize, row: Run) -> Option<Run> {
        let Self { tiers, request, .. } = *self;
        let mut start = match row.start % WIDTH {
            0 => tiers.start_below(tier, row.start),
            _ => tiers.descend_below(tier, row.start),
        };
        let mut room = request.len;
        if self.is_foreign(start) {
            // A zone changes hands only while all of it is free.
            start = start.next_multiple_of(ZONE);
            room = if self.is_foreign(start) { room.max(ZONE) } else { room };
        }
        let start = self.place.align(start, request);
        let enough = start.checked_add(room).filter(|&enough| enough <= self.limit)?;
        let end = match row.end % WIDTH {
            0 => tiers.end_from(tier, row.end, enough),
            _ => tiers.descend_above(tier, row.end, enough),
        };
        (end >= enough).then(|| Run::at(start, request.len))
    }
}
