//! The budget that a large region's caches share.
//!
//! A stack's limit starts at 0, and rises when the stack overflows, for as long as the budget
//! lasts. The limits come down again, a little in each call:
//!
//! - before a request takes memory that was never used, so that the heap's peak stays near what
//!   is live;
//! - when the budget has run out, so that it goes to the lengths that are in use now;
//! - while a program frees much and asks for nothing, so that an emptied heap is whole again.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::super::stack::{Entry, MAX_COUNT};
use super::super::word_at;
use super::cache::{Limited, Shared};
use super::shard::Own;
use super::{HeapFault, Home, Large, Pushed, Region, Request, Run};
use crate::heap::HeapOptions;
use crate::sync::{Word, write_then_read};
use crate::tuning::heap::{
    ALWAYS_CACHE, BATCH_GRANULES, BATCH_SHARE, BUDGET_SHARE, EMPTYING_SHARE, GROWTH_FLOOR,
    GROWTH_SHARE, LIMIT_STEP, OVERFLOWS_PER_TURN, UNSHARED_FREES_SHARE,
};

/// Lowering limits is paid for in units of work: one for a vacant slot, and this many for a full
/// one or for turning to a stack.
const ENTRY_WORK: usize = 16;
const WORK_IN_A_FREE: usize = 4 * ENTRY_WORK;
const WORK_BEFORE_GROWING: usize = 64 * ENTRY_WORK;

const BITS: usize = usize::BITS as usize;

impl<'a, H: Home<'a>> Large<H> {
    fn granted(self) -> usize {
        self.shared(Shared::Granted).map_or(0, |granted| granted.load(SeqCst))
    }

    /// The word and the bit that say whether a stack has a limit.
    fn open_bit(self, cache: usize, len: usize) -> Option<(&'a Word, usize)> {
        let number = cache * (self.shape().cache.longest + 1) + len;
        Some((word_at(self.open_bits(), number / BITS)?, 1 << (number % BITS)))
    }

    /// Raises the limit of a stack that has reached it, if the budget allows.
    fn raise_limit(self, cache: usize, limited: Limited<'a>) -> bool {
        let (old, len) = (limited.reach(), limited.stack.len);
        let step = old.clamp(1, LIMIT_STEP).min(limited.depth.saturating_sub(old));
        let Some(granted) = self.shared(Shared::Granted).filter(|_| step > 0) else { return false };
        if granted.load(Relaxed) + step * len > self.home.granules() / BUDGET_SHARE {
            self.note_spent_budget();
            return false;
        }
        // First, so that a drain that finds nothing granted can be sure that every stack is empty.
        granted.fetch_add(step * len, SeqCst);
        if !limited.open(old, old + step) {
            granted.fetch_sub(step * len, SeqCst);
            return false;
        }
        if old == 0 {
            self.open_bit(cache, len).map(|(word, bit)| word.fetch_or(bit, SeqCst));
        }
        true
    }

    fn note_spent_budget(self) {
        let Some(overflows) = self.own(self.own_shard(), Own::Overflows) else { return };
        let count = (overflows.load(Relaxed) + 1) % OVERFLOWS_PER_TURN;
        overflows.store(count, Relaxed);
        if count == 0 {
            self.let_go(WORK_IN_A_FREE);
        }
    }

    /// Finds another place for a block that the stacks refused, or makes room for it there.
    #[inline]
    pub(super) fn push_again(self, block: Run) -> Pushed {
        let (cache, shard) = (self.own_cache(), self.own_shard());
        let is_emptying = self.is_emptying(shard, block.len());
        if is_emptying && self.granted() > 0 {
            self.let_go(WORK_IN_A_FREE);
        }
        let is_kept = match self.stack(cache, block.len()) {
            Some(limited) if !is_emptying && self.raise_limit(cache, limited) => {
                return self.push(block);
            }
            Some(_) => self.gather(shard, block),
            None => self.keep_long(shard, block),
        };
        if is_kept { Pushed::Kept } else { Pushed::Refused }
    }

    /// Counts `len` freed granules, and says whether so many were freed in a row that the program
    /// seems to be emptying the heap.
    #[inline]
    fn is_emptying(self, shard: usize, len: usize) -> bool {
        let Some((own, shared)) = self.freed_in_a_row(shard) else { return false };
        let unshared = own.load(Relaxed) + len;
        let in_a_row = shared.load(Relaxed).saturating_add(unshared);
        if unshared > self.home.granules() / UNSHARED_FREES_SHARE {
            shared.store(in_a_row, Relaxed);
            own.store(0, Relaxed);
        } else {
            own.store(unshared, Relaxed);
        }
        !ALWAYS_CACHE
            && in_a_row > self.home.granules() / EMPTYING_SHARE
            && in_a_row > self.home.high_water() / 3
    }

    /// Ends a row of frees.
    #[inline]
    pub(super) fn note_request(self, shard: usize) {
        let Some((own, shared)) = self.freed_in_a_row(shard) else { return };
        own.store(0, Relaxed);
        if shared.load(Relaxed) != 0 {
            shared.store(0, Relaxed);
        }
    }

    /// The two parts of the count: a shard's own, and the one that all share.
    #[inline]
    fn freed_in_a_row(self, shard: usize) -> Option<(&'a Word, &'a Word)> {
        self.own(shard, Own::FreedInARow).zip(self.shared(Shared::FreedInARow))
    }

    /// How many blocks a request should take from `hole`: its own, and some for the cache.
    #[inline]
    pub(super) fn batch(self, request: Request, hole: Run) -> usize {
        let most =
            if ALWAYS_CACHE { 3 } else { BATCH_GRANULES.min(self.home.high_water() / BATCH_SHARE) };
        let (granules, cache) = (hole.len().min(most), self.own_cache());
        if request.align_mask != 0 || granules < 2 * request.len {
            return 1;
        }
        let Some(limited) = self.stack(cache, request.len) else { return 1 };
        let wanted = granules.checked_div(request.len).map_or(0, |count| count - 1).min(MAX_COUNT);
        if limited.reach() < wanted {
            self.raise_limit(cache, limited);
        }
        1 + wanted.min(limited.reach())
    }

    /// Caches the `count` blocks of `len` granules at `position` as one entry.
    #[inline]
    pub(super) fn cache_batch(self, position: usize, len: usize, count: usize) {
        let pushed = self.push_entry(self.own_cache(), len, Entry::new(position, count));
        self.settle(Run::at(position, count * len), len, pushed);
    }

    /// Gives back cached blocks if they are out of proportion to the memory in use. Returns whether
    /// that freed anything.
    #[inline]
    pub(super) fn let_go_before_growing(self) -> bool {
        let is_too_much = self.granted() > GROWTH_FLOOR + self.home.high_water() / GROWTH_SHARE;
        self.let_go_of_spares(|run| self.release(run))
            | (is_too_much && self.let_go(WORK_BEFORE_GROWING))
    }

    /// Lowers the limits of the stacks in turn, for `work` units. Returns whether it freed anything.
    #[inline(never)]
    fn let_go(self, mut work: usize) -> bool {
        let (Some(hand), open) = (self.shared(Shared::Hand), self.open_bits()) else {
            return false;
        };
        let (mut number, mut freed) = (hand.load(Relaxed), false);
        let (mut unseen, per_cache) = (open.len() + 1, self.shape().cache.longest + 1);
        while work > 2 * ENTRY_WORK && unseen > 0 {
            let Some(word) = open.get(number / BITS) else {
                (number, work) = (0, work - 1);
                continue;
            };
            let ahead = word.load(Relaxed) >> (number % BITS);
            if ahead == 0 {
                (number, work, unseen) = (number + BITS - number % BITS, work - 1, unseen - 1);
                continue;
            }
            number += ahead.trailing_zeros() as usize;
            work -= ENTRY_WORK;
            let (cache, len) = (number >> per_cache.trailing_zeros(), number & (per_cache - 1));
            freed |= self.lower_limit(cache, len, &mut work);
            number += usize::from(work >= ENTRY_WORK);
        }
        hand.store(number, Relaxed);
        freed
    }

    /// Lowers a limit for as long as `work` lasts, and frees what lay above it. Returns
    /// whether anything did.
    fn lower_limit(self, cache: usize, len: usize, work: &mut usize) -> bool {
        let Some(limited) = self.stack(cache, len) else { return false };
        let old = limited.reach();
        // If another call has closed the stack, this one can still help to empty it.
        let is_closer = limited.close(old);
        // Either this sees an entry, or the call that pushed it sees the stack closed.
        write_then_read();
        let (mut new, mut freed) = (limited.reach(), false);
        while new > 0 && *work >= ENTRY_WORK {
            (new, *work) = (new - 1, *work - 1);
            if let Some(run) = limited.stack.evict(limited.first + new) {
                self.release(run);
                (freed, *work) = (true, *work + 1 - ENTRY_WORK);
            }
        }
        limited.cut(new);
        if is_closer {
            if new == 0 {
                self.open_bit(cache, len).map(|(word, bit)| word.fetch_and(!bit, SeqCst));
            }
            limited.reopen(new);
            self.shared(Shared::Granted).map(|it| it.fetch_sub((old - new) * len, SeqCst));
        }
        freed
    }

    pub(super) fn drain_cache(self) {
        for shard in self.shards() {
            self.evict_spares(shard, &|run| self.release(run));
        }
        for cache in 0..H::Options::CORES {
            let lengths = if self.granted() > 0 { self.shape().cache.longest } else { 0 };
            for len in (1..lengths + 1)
                .filter(|&len| self.stack(cache, len).is_some_and(|it| it.reach() > 0))
            {
                self.lower_limit(cache, len, &mut { usize::MAX });
            }
        }
    }

    pub(super) fn cached_blocks(self) -> impl Iterator<Item = Run> + Clone {
        let stacks = (self.granted() > 0).then(|| self.stacks()).into_iter().flatten();
        stacks.flat_map(|limited| limited.contents(limited.reach())).chain(self.spare_runs())
    }

    /// Checks that the limits add up, and that no entry lies above its limit.
    pub(super) fn check_cache(self) -> Result<(), (HeapFault, usize)> {
        let mut granted = 0_usize;
        for limited in self.stacks() {
            granted = granted.wrapping_add(limited.reach().wrapping_mul(limited.stack.len));
            let in_reach = limited.contents(limited.reach()).count();
            if let Some(run) = limited.contents(usize::MAX).nth(in_reach) {
                return Err((HeapFault::HiddenRun, run.start));
            }
        }
        if granted == self.granted() { Ok(()) } else { Err((HeapFault::Miscounted, 0)) }
    }
}
