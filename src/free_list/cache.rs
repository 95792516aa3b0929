//! The last few indices that were given back, kept where the next take finds them in one step.
//!
//! A cell holds a [`NonZeroIndex`], or 0. Filling a cell releases the index's block, and emptying
//! the cell acquires the block.

use core::num::NonZeroUsize;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Origin;
use crate::sync::{SHARDS, Word};
use crate::tuning::MULTI_CORE;
use crate::tuning::pools::{BLOCKS_PER_CACHE, CACHE_WORDS, READ_BEFORE_UPDATE};
use crate::util::min;

/// The size of cache 0: a cell and a cursor.
pub(super) const SINGLE_WORDS: usize = 2;

/// How many per-shard caches a list of `len` indices has.
#[inline]
pub(super) const fn sharded_count(len: usize) -> usize {
    if MULTI_CORE { min(len / BLOCKS_PER_CACHE, SHARDS) } else { 0 }
}

/// An index plus one, so that 0 can mean "none" in a cache's cell and in a register.
#[derive(Clone, Copy)]
pub(super) struct NonZeroIndex(NonZeroUsize);

impl NonZeroIndex {
    #[inline]
    pub(super) fn new(index: usize) -> Self {
        // SAFETY: indices are below `MAX_LEN`, so this does not wrap.
        unsafe { Self::from_encoded(index + 1) }
    }

    /// # Safety
    /// `value` is not 0.
    #[inline]
    pub(super) unsafe fn from_encoded(value: usize) -> Self {
        // SAFETY: the caller says so.
        Self(unsafe { NonZeroUsize::new_unchecked(value) })
    }

    #[inline]
    pub(super) fn in_cell(value: usize) -> Option<Self> {
        NonZeroUsize::new(value).map(Self)
    }

    #[inline]
    pub(super) fn encoded(self) -> usize {
        self.0.get()
    }

    #[inline]
    pub(super) fn get(self) -> usize {
        self.0.get() - 1
    }
}

#[derive(Clone, Copy)]
pub(super) enum IndexCache<'a> {
    Single(&'a [Word; SINGLE_WORDS]),
    /// A height, a cursor and a stack of cells. Calls that race may leave the height wrong. An
    /// index above it is then found by [`IndexCache::steal`], or when the stack grows that far.
    Sharded(&'a [Word; CACHE_WORDS]),
}

impl<'a> IndexCache<'a> {
    /// # Safety
    /// `number` is at most the list's [`sharded_count`].
    #[inline]
    pub(super) unsafe fn new(origin: Origin<'a>, number: usize) -> Self {
        // SAFETY: cache 0 is at the origin, and the others run down from it.
        unsafe {
            match number {
                0 => Self::Single(origin.0.cast().as_ref()),
                _ => Self::Sharded(origin.0.sub(number * CACHE_WORDS).cast().as_ref()),
            }
        }
    }

    /// Where this cache's callers last found an index in the tree.
    #[inline]
    pub(super) fn cursor(self) -> &'a Word {
        match self {
            Self::Single([_, cursor]) | Self::Sharded([_, cursor, ..]) => cursor,
        }
    }

    /// Keeps `index` if there is room.
    #[inline]
    pub(super) fn push(self, index: NonZeroIndex) -> bool {
        let cell = match self {
            Self::Single([cell, _]) if READ_BEFORE_UPDATE && cell.load(Relaxed) != 0 => {
                return false;
            }
            Self::Single([cell, _]) => cell,
            Self::Sharded([height, _, cells @ ..]) => {
                let at = height.load(Relaxed);
                let Some(cell) = cells.get(at) else { return false };
                height.store(at + 1, Relaxed);
                cell
            }
        };
        // Release: pairs with the acquire in `pop` or `take_if`.
        cell.compare_exchange(0, index.encoded(), Release, Relaxed).is_ok()
    }

    /// Takes the index on top.
    #[inline]
    pub(super) fn pop(self) -> Option<NonZeroIndex> {
        let cell = match self {
            Self::Single([cell, _]) if READ_BEFORE_UPDATE && cell.load(Relaxed) == 0 => {
                return None;
            }
            Self::Single([cell, _]) => cell,
            Self::Sharded([height, _, cells @ ..]) => {
                let at = height.load(Relaxed).wrapping_sub(1);
                let cell = cells.get(at)?;
                height.store(at, Relaxed);
                cell
            }
        };
        // Acquire: pairs with the release in `push`.
        NonZeroIndex::in_cell(cell.swap(0, Acquire))
    }

    /// Takes the index on top if it is below `end`. Any other index stays where it is.
    #[inline]
    pub(super) fn pop_below(self, end: usize) -> Option<NonZeroIndex> {
        match self {
            Self::Single([cell, _]) => take_if(cell, |index| index < end),
            Self::Sharded([height, _, cells @ ..]) => {
                let at = height.load(Relaxed).wrapping_sub(1);
                let index = take_if(cells.get(at)?, |index| index < end)?;
                height.store(at, Relaxed);
                Some(index)
            }
        }
    }

    /// Takes a wanted index from any cell.
    #[inline]
    pub(super) fn steal(self, wanted: impl Fn(usize) -> bool) -> Option<NonZeroIndex> {
        self.cells().iter().find_map(|cell| take_if(cell, &wanted))
    }

    pub(super) fn count(self) -> usize {
        self.cells().iter().filter(|cell| cell.load(Relaxed) != 0).count()
    }

    #[inline]
    fn cells(self) -> &'a [Word] {
        match self {
            Self::Single([cell, _]) => slice::from_ref(cell),
            Self::Sharded([_, _, cells @ ..]) => cells,
        }
    }
}

#[inline]
fn take_if(cell: &Word, wanted: impl Fn(usize) -> bool) -> Option<NonZeroIndex> {
    let held = cell.load(Relaxed);
    let index = NonZeroIndex::in_cell(held).filter(|index| wanted(index.get()))?;
    // Acquire: pairs with the release in `push`.
    cell.compare_exchange(held, 0, Acquire, Relaxed).is_ok().then_some(index)
}
