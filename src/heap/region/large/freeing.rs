//! Freeing a block to a large region. All of it is wait-free, except the drain.

use super::super::bits::{Bits, FULL, Short, WIDTH};
use super::super::long::{MEASURE_STEPS, NOTE_STEPS, PUT_STEPS, Put};
use super::super::shard::Shard;
use super::super::stacks::{Pushed, Stack};
use super::super::{Freed, Place, Run};
use super::Large;
use crate::sync::Slot;
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{PIECE_SHARE, SMALL_PEAK, SPARE_RUNS, TINY_BLOCK, TOP_TIER_BITS};

/// The most steps of [`Large::release`]. The cursor and the watch take up to 12.
pub(super) const RELEASE_STEPS: usize = PUT_STEPS + NOTE_STEPS + MEASURE_STEPS + 12;

/// The most steps of a free. It may move half of the region between spare runs, and then release.
pub const FREE_STEPS: usize = SPARE_RUNS * 2 + PIECE_SHARE + RELEASE_STEPS + 12;

/// Why a free has not ended with its first update.
#[derive(Clone, Copy)]
pub enum Snag<'a> {
    /// The stack is at its limit or must not have the block, in the shard at this offset.
    Full(usize),
    /// Another call has used the stack's slot.
    Raced,
    /// The block is in this slot, but the caches are closed.
    Closed(&'a Slot),
    /// The block is in its word of bits, which held this before, and more is to be done.
    Cleared(Bits),
}

impl<'a, P: Place<'a>> Large<P> {
    /// Frees the caller's block.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline)]
    pub fn give(self, start: usize, len: usize) -> Freed {
        let offset = self.shards().own_offset();
        let Some(stack) = self.shards().at(offset).stack(len) else {
            return self.give_long(self.shards().at(offset), Run::at(start, len));
        };
        match self.push_to(offset, stack, start, len) {
            Ok(()) => Freed::default(),
            Err(snag) => self.give_slowly(start, len, snag),
        }
    }

    /// Tries to put a short block in the caller's stack, in one update. The caller must pass an
    /// error to [`Self::give_slowly`], but may try [`Self::give_in_word`] first if the stack is full.
    #[inline(always)]
    pub fn push(self, start: usize, len: Short) -> Result<(), Snag<'a>> {
        let offset = self.shards().own_offset();
        let stack = self.shards().at(offset).stack(len.len()).ok_or(Snag::Full(offset))?;
        self.push_to(offset, stack, start, len.len())
    }

    #[inline(always)]
    fn push_to(
        self,
        offset: usize,
        stack: Stack<'a>,
        start: usize,
        len: usize,
    ) -> Result<(), Snag<'a>> {
        if len <= WIDTH && self.lies_high(start) {
            return Err(Snag::Full(offset));
        }
        match stack.push(start) {
            Pushed::To(slot) if self.0.head().watch.state().closes_caches() => {
                crate::util::cold_path();
                Err(Snag::Closed(slot))
            }
            Pushed::To(_) => Ok(()),
            Pushed::Full => Err(Snag::Full(offset)),
            Pushed::Raced => Err(Snag::Raced),
        }
    }

    /// Tries to free a short block as a small region would, in one update, for the shard at `offset`.
    /// The caller must pass an error to [`Self::give_slowly`].
    #[inline(always)]
    pub fn give_in_word(self, offset: usize, start: usize, len: Short) -> Result<(), Snag<'a>> {
        let (shard, bits) = (self.shards().at(offset), self.tiers().bits(0));
        let (index, low) = (start / WIDTH, start % WIDTH);
        let mask = len.mask() >> low;
        if low > len.room()
            || bits.used(index) == mask
            || shard.stack(len.len()).is_some_and(|stack| self.should_deepen(stack, len.len()))
        {
            return Err(Snag::Full(offset));
        }
        shard.cursors().lower(len, index);
        let used = bits.clear(index, mask);
        let is_done = mask & !used == 0
            && used != mask
            && self.grades().is_raised(start)
            && !self.0.head().watch.state().is_up();
        if is_done { Ok(()) } else { Err(Snag::Cleared(used)) }
    }

    #[inline]
    pub fn give_slowly(self, start: usize, len: usize, snag: Snag<'a>) -> Freed {
        match snag {
            Snag::Full(offset) => return self.give_past(offset, start, len),
            Snag::Cleared(used) => return self.finish_in_word(start, Short::clamp(len), used),
            Snag::Raced => self.shards().next_shard(),
            // A last search hears only of blocks that reach the bits, and its drain may have passed.
            Snag::Closed(slot) if !Stack::unpush(slot, start) => return Freed::default(),
            Snag::Closed(_) => _ = self.shards().own().stack(len).inspect(|stack| stack.lower()),
        }
        self.release(Run::at(start, self.rounding().up(len)))
    }

    #[inline(always)]
    fn finish_in_word(self, start: usize, len: Short, used: Bits) -> Freed {
        let (mask, word) = (len.mask() >> (start % WIDTH), Run::at(start / WIDTH * WIDTH, WIDTH));
        if mask & !used != 0 {
            self.0.head().note_double_free(start);
        }
        if used == mask && self.tiers().bits(0).take(start / WIDTH, 0, FULL) {
            return self.release(word);
        }
        self.grades().raise(0, start);
        Freed::room(self.report(if used == mask { word } else { Run::at(start, len.len()) }))
    }

    /// Whether the stack for `len`, which a block has passed, should have more room.
    #[inline(always)]
    fn should_deepen(self, stack: Stack<'a>, len: usize) -> bool {
        let is_first = || len <= TINY_BLOCK && stack.height() == 0;
        stack.may_deepen()
            && stack.is_full()
            && (self.0.head().peak.peek() > SMALL_PEAK || self.is_contended() || is_first())
    }

    /// Frees a block whose stack is full, in the shard at `offset`, and makes room for the next.
    #[inline(always)]
    fn give_past(self, offset: usize, start: usize, len: usize) -> Freed {
        let shard = self.shards().at(offset);
        if shard.stack(len).is_some_and(|stack| self.should_deepen(stack, len)) {
            shard.deepen(len);
        }
        let Some(len) = Short::new(len).filter(|_| MULTI_CORE) else {
            return self.release(Run::at(start, self.rounding().up(len)));
        };
        shard.cursors().lower(len, start / WIDTH);
        let put = self.tiers().put_short(start, len);
        // This costs less than measuring the hole, which its neighbours may soon change.
        match put.tier {
            0 => self.grades().raise(0, start),
            tier => self.grades().raise_from(tier, put.merged.start),
        }
        self.finish_put(start, put)
    }

    /// Frees `run` to the tiers, and points the caller's cursor at it.
    #[inline(never)]
    pub(in super::super) fn release(self, run: Run) -> Freed {
        if let Some(len) = Short::new(run.len()) {
            self.shards().own().cursors().lower(len, run.start / WIDTH);
        }
        self.put_back(run)
    }

    /// Frees `run`, which may be empty, and grades the hole that it is in.
    #[inline(never)]
    pub(super) fn put_back(self, run: Run) -> Freed {
        let put = (!run.is_empty()).then(|| self.tiers().put(run));
        self.grades().note(self.tiers(), put.map_or(run, |put| put.merged));
        put.map_or(Freed::default(), |put| self.finish_put(run.start, put))
    }

    #[inline(always)]
    fn finish_put(self, start: usize, put: Put) -> Freed {
        if put.is_double {
            self.0.head().note_double_free(start);
        }
        let has_room = self.report(put.merged);
        Freed { has_room, in_bulk: if put.tier == 0 { 0 } else { put.merged.len() } }
    }

    /// Tells the watch of `run`, which is in the tiers now. Returns whether a request that was
    /// refused might be met.
    #[inline(always)]
    pub(super) fn report(self, run: Run) -> bool {
        self.0.head().watch.state().is_up() && self.measure_and_report(run)
    }

    #[cold]
    #[inline(never)]
    fn measure_and_report(self, run: Run) -> bool {
        let watch = &self.0.head().watch;
        // Once frees have come again, so may the caches.
        watch.reopen();
        watch.report(self.0.granules() / TOP_TIER_BITS, || self.tiers().around(run).len())
    }

    /// Releases a shard's spare runs, and `excess` granules from its stacks, longest first. Blocks
    /// of up to `spared` granules stay. Each of the others counts against `budget`.
    #[inline(never)]
    pub(super) fn let_go(
        self,
        shard: Shard<'a>,
        budget: &mut usize,
        mut excess: usize,
        spared: usize,
    ) {
        *budget = budget.saturating_sub(self.empty_spare_runs(shard));
        for (len, stack) in shard.stacks().take_while(|it| it.0 > spared) {
            for _ in 0..stack.height() {
                if excess == 0 || *budget == 0 {
                    return;
                }
                stack.pop().inspect(|&start| _ = self.release(Run::at(start, len)));
                (*budget, excess) = (*budget - 1, excess.saturating_sub(len));
            }
        }
    }

    /// Releases every cached block. Lock-free.
    #[inline(never)]
    pub(in super::super) fn drain(self) {
        for shard in self.shards().in_use() {
            shard.spare_runs().drain(self.0.granules(), usize::MAX, |run| _ = self.release(run));
            for (len, stack) in shard.stacks() {
                stack.drain(|start| _ = self.release(Run::at(start, len)));
            }
        }
    }
}
