//! A stack of entries for each small length, and for each core if the heap's options ask for it.
//!
//! An entry is `position << COUNT_BITS | count` and names `count` adjacent blocks; 0 is vacant.
//! A stack's first word is its height. That is a hint: a race can leave a vacant entry below it,
//! which is skipped, or a full one above it, which the next push brings back in reach.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Region, Want};
use crate::sync::Word;

pub(super) const COUNT_BITS: u32 = usize::BITS.ilog2();
pub(super) const MAX_COUNT: usize = (1 << COUNT_BITS) - 1;

#[inline(always)]
fn unpack(entry: usize) -> (usize, usize) {
    (entry >> COUNT_BITS, entry & MAX_COUNT)
}

impl Region<'_> {
    /// The index of the first word in `core`'s stack for `len`, if that length is cached.
    #[inline(always)]
    fn stack(&self, core: usize, len: usize) -> Option<usize> {
        let index = len.wrapping_sub(1);
        (index < self.shape.cached).then(|| (core * self.shape.cached + index) * self.shape.stride)
    }

    /// Takes the newest cached block of `len` granules, if it is aligned.
    #[inline]
    pub fn pop(&self, want: Want, core: usize) -> Option<usize> {
        let len = want.len;
        let stack = self.stack(core, len)?;
        let height_word = self.stacks.get(stack)?;
        let height = height_word.load(Relaxed);
        let slot = self.stacks.get(stack + height).filter(|_| height > 0)?;
        let entry = slot.load(Relaxed);
        let (position, count) = unpack(entry);
        if self.aligned(position, want) != position {
            return None;
        }
        height_word.store(height - usize::from(count <= 1), Relaxed);
        let rest = select_unpredictable(count > 1, entry.wrapping_add((len << COUNT_BITS) - 1), 0);
        // Acquires from the `push` that made the entry.
        (entry != 0 && slot.compare_exchange(entry, rest, Acquire, Relaxed).is_ok())
            .then_some(position)
    }

    /// Caches `count` adjacent blocks of `len` granules. If it returns false, they are still the
    /// caller's.
    #[inline]
    pub fn push(&self, core: usize, position: usize, len: usize, count: usize) -> bool {
        let pushed = || {
            let stack = self.stack(core, len)?;
            let height_word = self.stacks.get(stack)?;
            let height = height_word.load(Relaxed) + 1;
            let slot = self.stacks.get(stack + height).filter(|_| height < self.shape.stride)?;
            height_word.store(height, Relaxed);
            // Releases to `pop` and `drain`.
            slot.compare_exchange(0, position << COUNT_BITS | count, Release, Relaxed).ok()
        };
        pushed().is_some()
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
