//! The cache: a stack of blocks for each small length, for each core.
//!
//! Each slot of a stack holds a token or 0. The height is only a hint, written with plain stores. A
//! race can leave a vacant slot below it, which costs a miss, or a full one above it, which a push
//! brings back in reach. A drain goes by the slots, so it finds every block.
//!
//! Each kind of region decides which blocks its cache takes, and when it gives them back.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::{MAX_GRANULES, Run};
use crate::sync::{Word, write_then_read};

const COUNT_BITS: u32 = 5;

/// The most blocks that one entry names.
pub const MAX_COUNT: usize = (1 << COUNT_BITS) - 1;

const _: () = assert!(MAX_GRANULES.leading_zeros() >= COUNT_BITS);

/// `position << COUNT_BITS | count`: a token for `count` adjacent blocks.
#[derive(Clone, Copy)]
pub struct Entry(usize);

impl Entry {
    #[inline]
    pub fn new(position: usize, count: usize) -> Self {
        Self(position << COUNT_BITS | count)
    }

    #[inline]
    fn read(value: usize) -> Option<Self> {
        (value != 0).then_some(Self(value))
    }

    #[inline]
    fn position(self) -> usize {
        self.0 >> COUNT_BITS
    }

    #[inline]
    fn count(self) -> usize {
        self.0 & MAX_COUNT
    }

    #[inline]
    fn granules(self, len: usize) -> Run {
        Run::at(self.position(), self.count() * len)
    }
}

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// The length of its blocks.
    pub len: usize,
    pub height: &'a Word,
    pub slots: &'a [Word],
}

impl Stack<'_> {
    /// Takes the newest block of a stack whose entries each name one.
    #[inline]
    pub fn pop_single(self) -> Option<usize> {
        let top = self.height.load(Relaxed).wrapping_sub(1);
        let slot = self.slots.get(top)?;
        self.height.store(top, Relaxed);
        // Acquires from the `push` that made the entry.
        Entry::read(slot.swap(0, Acquire)).map(Entry::position)
    }

    /// Takes the first block of the newest entry, if its position `suits`. It stops at a vacant slot.
    #[inline]
    pub fn pop(self, suits: impl FnOnce(usize) -> bool) -> Option<usize> {
        let top = self.height.load(Relaxed).wrapping_sub(1);
        let slot = self.slots.get(top)?;
        let entry = Entry(slot.load(Relaxed));
        if entry.0 == 0 || !suits(entry.position()) {
            return None;
        }
        let has_more = entry.count() > 1;
        let rest = select_unpredictable(has_more, entry.0 + (self.len << COUNT_BITS) - 1, 0);
        self.height.store(top + usize::from(has_more), Relaxed);
        // Acquires from the `push` that made the entry.
        slot.compare_exchange(entry.0, rest, Acquire, Relaxed).ok().map(|_| entry.position())
    }

    /// Puts `entry` in a slot whose index `is_allowed`, and returns the index. If it returns `None`,
    /// the blocks are still the caller's.
    #[inline]
    pub fn push(self, entry: Entry, is_allowed: impl FnOnce(usize) -> bool) -> Option<usize> {
        let height = self.height.load(Relaxed);
        let slot = self.slots.get(height).filter(|_| is_allowed(height))?;
        self.height.store(height + 1, Relaxed);
        // Releases to the pops, and to `evict`.
        slot.compare_exchange(0, entry.0, SeqCst, Relaxed).ok()?;
        // Either a drain sees the entry, or the caller sees that one has begun.
        write_then_read();
        Some(height)
    }

    /// Takes all the blocks in slot `index`.
    #[inline]
    pub fn evict(self, index: usize) -> Option<Run> {
        let slot = self.slots.get(index).filter(|slot| slot.load(SeqCst) != 0)?;
        // Acquires from the `push` that made the entry.
        Entry::read(slot.swap(0, Acquire)).map(|entry| entry.granules(self.len))
    }

    /// The granules that the first `limit` slots name.
    pub fn contents(self, limit: usize) -> impl Iterator<Item = Run> + Clone {
        let entries =
            self.slots.iter().take(limit).filter_map(|slot| Entry::read(slot.load(Relaxed)));
        entries.map(move |entry| entry.granules(self.len))
    }
}
