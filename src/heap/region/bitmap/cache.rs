//! The cache of a small region: a short stack for each of the smallest lengths, for each core.
//!
//! A cached block cannot merge, so where memory is short it costs space. The cache therefore takes
//! only blocks from the lower half of the region, and none while the region is filling up. When
//! half of the region has been freed with no search in between, it gives its blocks back, so that
//! an emptied region is whole again.

use core::sync::atomic::Ordering::Relaxed;

use super::super::bits::FULL;
use super::super::core_index;
use super::super::stack::{Entry, Stack};
use super::{Home, Pushed, Region, Run, Small, Table, WIDTH};
use crate::heap::HeapOptions;
use crate::sync::IN_USERS_MODEL;
use crate::tuning::heap::ALWAYS_CACHE;

/// In place of the count of released granules: the cache takes nothing until the next search.
const CLOSED: usize = usize::MAX;

/// The dimensions of one core's cache.
#[derive(Clone, Copy)]
pub struct Stacks {
    /// Blocks of `1..=longest` granules go through the cache.
    longest: usize,
    depth: usize,
}

impl Stacks {
    pub const NONE: Self = Self { longest: 0, depth: 0 };

    pub const fn of(granules: usize) -> Self {
        let (longest, depth) = match granules {
            _ if ALWAYS_CACHE => (1, 2),
            0..224 => (0, 0),
            224..512 => (2, 1),
            512..896 => (4, 4),
            896..3584 => (6, 7),
            3584..8192 => (8, 11),
            8192..12_288 => (12, 9),
            _ => (16, 7),
        };
        Self { longest, depth }
    }

    pub const fn words(self) -> usize {
        self.longest * (1 + self.depth)
    }
}

impl<'a, H: Home<'a>> Small<H> {
    #[inline]
    fn stack(self, core: usize, len: usize) -> Option<Stack<'a>> {
        let (Stacks { longest, depth }, index) = (self.0.shape().stacks(), len.wrapping_sub(1));
        if index >= longest || core >= H::Options::CORES {
            return None;
        }
        // SAFETY: `dimensions` gives the table `longest` stacks of this size for each core.
        let ([height], slots) =
            unsafe { self.0.stack_words((core * longest + index) * (1 + depth), depth) };
        Some(Stack { len, height, slots })
    }

    #[inline]
    fn own_core() -> usize {
        let cores = H::Options::CORES;
        if cores > 1 { core_index::<H::Options>() % cores } else { 0 }
    }

    #[inline]
    pub(super) fn own_stack(self, len: usize) -> Option<Stack<'a>> {
        self.stack(Self::own_core(), len)
    }

    pub(super) fn stacks(self) -> impl Iterator<Item = Stack<'a>> + Clone {
        let lengths = move |core| (1..).map_while(move |len| self.stack(core, len));
        (0..H::Options::CORES).flat_map(lengths)
    }

    #[inline]
    pub(super) fn cache(self, block: Run) -> Pushed {
        let (core, half) = (Self::own_core(), self.0.granules() / 2);
        let is_wanted =
            |_| ALWAYS_CACHE || block.start <= half && self.hint(Table::Released) <= half;
        match self
            .stack(core, block.len())
            .and_then(|it| it.push(Entry::new(block.start, 1), is_wanted))
        {
            None => Pushed::Refused,
            Some(slot) if self.0.watch().is_posted() => {
                Pushed::Unseen { cache: core as u16, slot: slot as u32 }
            }
            Some(_) => Pushed::Kept,
        }
    }

    /// Releases what is in a slot of a core's stack for `len`.
    #[inline(never)]
    pub(super) fn evict(self, core: usize, len: usize, slot: usize) {
        if let Some(block) = self.stack(core, len).and_then(|stack| stack.evict(slot)) {
            self.release(block);
        }
    }

    /// Opens the cache after a search, unless the region is three quarters full.
    #[inline]
    pub(super) fn note_search(self) {
        if IN_USERS_MODEL {
            return;
        }
        let is_filling = self.words().free_in(self.0.granules() / WIDTH * 3 / 4) != FULL;
        self.set_hint(Table::Released, if is_filling { self.0.granules() } else { 0 });
    }

    /// Counts `len` granules that the cache did not take. Past half of the region, each such free
    /// evicts one cached block.
    #[inline]
    pub(super) fn note_release(self, len: usize) {
        match self.hint(Table::Released) {
            released if released <= self.0.granules() / 2 => {
                self.set_hint(Table::Released, released + len)
            }
            CLOSED => {}
            _ => self.evict_one(),
        }
    }

    #[cold]
    #[inline(never)]
    fn evict_one(self) {
        let pop = |stack: Stack<'_>| Some(Run::at(stack.pop_single()?, stack.len));
        match (1..).map_while(|len| self.own_stack(len)).find_map(pop) {
            Some(block) => self.release(block),
            None => self.set_hint(Table::Released, CLOSED),
        }
    }

    #[inline]
    pub(super) fn drain_cache(self) {
        for core in 0..H::Options::CORES {
            (0..self.0.shape().stacks().longest)
                .for_each(|index| self.drain_stack(core, index + 1));
        }
    }

    #[inline(never)] // Otherwise both loops are unrolled, into a call for each slot.
    fn drain_stack(self, core: usize, len: usize) {
        if let Some(stack) = self.stack(core, len) {
            stack.height.store(0, Relaxed);
            (0..stack.slots.len()).for_each(|slot| self.evict(core, len, slot));
        }
    }
}
