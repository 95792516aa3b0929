//! A stack of entries for each small length, and for each core if the heap's options ask for it.
//!
//! An entry is `position << COUNT_BITS | count` and names `count` adjacent blocks; 0 is vacant.
//! A stack's first word is its height. That is a hint: a race can leave a vacant entry below it,
//! which is skipped, or a full one above it, which the next push brings back in reach.
//!
//! When a program frees most of its small blocks, the few in the cache lie scattered over memory
//! that is otherwise free, and handing them out again would fragment it for good. So a long series
//! of frees that overflow *closes* the stacks, and the next miss drains them.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Effort, Region, Shape, Want};
use crate::sync::Word;

pub(super) const COUNT_BITS: u32 = usize::BITS.ilog2();
pub(super) const MAX_COUNT: usize = (1 << COUNT_BITS) - 1;

/// The cell that counts overflows since the last miss. It is spare, as class 0 has no list.
const OVERFLOWS: usize = 0;

#[inline(always)]
fn unpack(entry: usize) -> (usize, usize) {
    (entry >> COUNT_BITS, entry & MAX_COUNT)
}

impl Region<'_> {
    /// The index of the first word in `core`'s stack for `len`, if that length is cached.
    #[inline(always)]
    fn stack(&self, core: usize, len: usize) -> Option<usize> {
        let (index, Shape { cached, stride, .. }) = (len.wrapping_sub(1), self.shape);
        if index < cached { Some((core * cached + index) * stride) } else { None }
    }

    /// The entry at `height` in `stack`. A closed stack's height is past its last.
    #[inline(always)]
    fn slot(&self, stack: usize, height: usize) -> Option<&Word> {
        if height.wrapping_sub(1) < self.shape.stride - 1 {
            self.stacks.get(stack + height)
        } else {
            None
        }
    }

    /// Takes the newest cached block for `want`, if it is aligned.
    #[inline(always)]
    pub fn pop(&self, want: Want, core: usize, effort: Effort) -> Option<usize> {
        let stack = self.stack(core, want.len)?;
        let height_word = self.stacks.get(stack)?;
        let height = height_word.load(Relaxed);
        let slot = self.slot(stack, height)?;
        let entry = slot.load(Relaxed);
        let (position, count) = unpack(entry);
        if self.aligned(position, want) != position {
            return None;
        }
        height_word.store(height - usize::from(count <= 1), Relaxed);
        let advanced = entry.wrapping_add((want.len << COUNT_BITS) - 1);
        let rest = select_unpredictable(count > 1, advanced, 0);
        // Acquires from the `push` that made the entry.
        if entry == 0 || slot.compare_exchange(entry, rest, Acquire, Relaxed).is_err() {
            effort.back_off();
            return None;
        }
        Some(position)
    }

    /// Caches `count` adjacent blocks of `len` granules. If it returns false, they are still the
    /// caller's.
    #[inline]
    pub fn push(&self, core: usize, position: usize, len: usize, count: usize) -> bool {
        let Some(stack) = self.stack(core, len) else { return false };
        let Some(height_word) = self.stacks.get(stack) else { return false };
        let height = height_word.load(Relaxed) + 1;
        let Some(slot) = self.slot(stack, height) else { return false };
        height_word.store(height, Relaxed);
        // Releases to `pop` and `drain`.
        slot.compare_exchange(0, position << COUNT_BITS | count, Release, Relaxed).is_ok()
    }

    /// How many frees in a row must overflow to close the stacks: enough to pay for a drain.
    #[inline(always)]
    fn patience(&self) -> usize {
        self.stacks.len() / 4 + 32
    }

    /// Frees a block that found no room in the cache. Past `patience`, each closes one stack.
    #[inline]
    pub fn overflow(&self, position: usize, len: usize) {
        if len <= self.shape.cached {
            let overflows = self.read(OVERFLOWS);
            let closed = overflows.wrapping_sub(self.patience());
            if let Some(height) = self.stacks.get(closed.saturating_mul(self.shape.stride)) {
                height.store(self.shape.stride, Relaxed);
            }
            self.write(OVERFLOWS, overflows.wrapping_add(1));
        }
        self.release(position, position + len);
    }

    /// The first step after a miss: a series of overflows ends here.
    #[inline(never)]
    pub(super) fn pop_or_reopen(&self, want: Want, core: usize, effort: Effort) -> Option<usize> {
        let overflows = self.read(OVERFLOWS);
        if overflows > 0 && effort == Effort::Full {
            self.write(OVERFLOWS, 0);
            if overflows > self.patience() {
                self.drain();
            }
        }
        self.pop(want, core, effort)
    }

    /// Calls `visit` with each stack's length of block, and its words.
    #[inline(always)]
    fn for_each_stack(&self, mut visit: impl FnMut(usize, &Word, &[Word])) {
        let (mut rest, mut len) = (self.stacks, 0);
        while let Some(([height, slots @ ..], tail)) = rest.split_at_checked(self.shape.stride) {
            len = if len == self.shape.cached { 1 } else { len + 1 };
            visit(len, height, slots);
            rest = tail;
        }
    }

    /// Frees every cached block for good, so that it merges with its neighbours.
    pub fn drain(&self) {
        self.for_each_stack(|len, height, slots| {
            height.store(0, Relaxed);
            for slot in slots.iter().filter(|slot| slot.load(Relaxed) != 0) {
                // Acquires from the `push` that made the entry.
                let (position, count) = unpack(slot.swap(0, Acquire));
                self.release(position, position + count * len);
            }
        });
    }

    /// Calls `visit` with the granules in each entry.
    pub(super) fn for_each_entry(&self, mut visit: impl FnMut(usize)) {
        self.for_each_stack(|len, _, slots| {
            slots.iter().for_each(|slot| visit(len * unpack(slot.load(Relaxed)).1));
        });
    }
}
