//! The last few indices given back, kept where the next take finds them in one step.
//!
//! A slot holds a [`NonZeroIndex`], or 0. Filling a slot releases the index's block, and emptying
//! it acquires the block.

use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{NonZeroIndex, Origin};
use crate::sync::{SHARDS, Word};

/// The size of cache 0: a slot and a cursor.
pub(super) const SINGLE_WORDS: usize = 2;
/// The size of a deep cache, two cache lines: a height, a cursor and the slots.
pub(super) const DEEP_WORDS: usize = if cfg!(tensorheap_narrow) { 4 } else { 16 };

/// How many deep caches a list of `len` has. They take at most half a byte for each index.
#[inline(always)]
pub(super) const fn deep_count(len: usize) -> usize {
    let affordable = len / if cfg!(tensorheap_narrow) { 8 } else { 256 };
    match (usize::BITS, affordable < SHARDS) {
        (64, true) => affordable,
        (64, false) => SHARDS,
        _ => 0,
    }
}

#[derive(Clone, Copy)]
pub(super) enum IndexCache<'a> {
    Single(&'a [Word; SINGLE_WORDS]),
    /// A stack whose height is only a hint: callers that race may leave it wrong. An index left
    /// above it is found by [`IndexCache::steal`], or when the stack next grows that far.
    Deep(&'a [Word; DEEP_WORDS]),
}

impl<'a> IndexCache<'a> {
    /// # Safety
    /// `number` is at most the list's [`deep_count`].
    #[inline(always)]
    pub(super) unsafe fn new(origin: Origin<'a>, number: usize) -> Self {
        // SAFETY: cache 0 is at the origin, and the others run down from it.
        unsafe {
            match number {
                0 => Self::Single(origin.0.cast().as_ref()),
                _ => Self::Deep(origin.0.sub(number * DEEP_WORDS).cast().as_ref()),
            }
        }
    }

    /// Where this cache's callers last found an index in the tree.
    #[inline(always)]
    pub(super) fn cursor(self) -> &'a Word {
        match self {
            Self::Single([_, cursor]) | Self::Deep([_, cursor, ..]) => cursor,
        }
    }

    /// Keeps `token` if there is room.
    #[inline(always)]
    pub(super) fn push(self, token: NonZeroIndex) -> bool {
        let slot = match self {
            Self::Single([slot, _]) if PEEK && slot.load(Relaxed) != 0 => return false,
            Self::Single([slot, _]) => slot,
            Self::Deep([height, _, slots @ ..]) => {
                let at = height.load(Relaxed);
                let Some(slot) = slots.get(at) else { return false };
                height.store(at + 1, Relaxed);
                slot
            }
        };
        // Release: pairs with the acquire in `pop` or `take_if`.
        slot.compare_exchange(0, token.0.get(), Release, Relaxed).is_ok()
    }

    /// Takes the index on top.
    #[inline(always)]
    pub(super) fn pop(self) -> Option<NonZeroIndex> {
        let slot = match self {
            Self::Single([slot, _]) if PEEK && slot.load(Relaxed) == 0 => return None,
            Self::Single([slot, _]) => slot,
            Self::Deep([height, _, slots @ ..]) => {
                let at = height.load(Relaxed).wrapping_sub(1);
                let slot = slots.get(at)?;
                height.store(at, Relaxed);
                slot
            }
        };
        // Acquire: pairs with the release in `push`.
        NonZeroIndex::in_slot(slot.swap(0, Acquire))
    }

    /// Takes the index on top if it is below `end`. It never hides one that is not.
    #[inline]
    pub(super) fn pop_below(self, end: usize) -> Option<NonZeroIndex> {
        match self {
            Self::Single([slot, _]) => take_if(slot, |index| index < end),
            Self::Deep([height, _, slots @ ..]) => {
                let at = height.load(Relaxed).wrapping_sub(1);
                let token = take_if(slots.get(at)?, |index| index < end)?;
                height.store(at, Relaxed);
                Some(token)
            }
        }
    }

    /// Takes a wanted index from any slot.
    #[inline(always)]
    pub(super) fn steal(self, wanted: impl Fn(usize) -> bool) -> Option<NonZeroIndex> {
        self.slots().iter().find_map(|slot| take_if(slot, &wanted))
    }

    pub(super) fn count(self) -> usize {
        self.slots().iter().filter(|slot| slot.load(Relaxed) != 0).count()
    }

    #[inline(always)]
    fn slots(self) -> &'a [Word] {
        match self {
            Self::Single([slot, _]) => slice::from_ref(slot),
            Self::Deep([_, _, slots @ ..]) => slots,
        }
    }
}

/// Whether to look at a slot before trying to change it. On a large core a wasted update costs as
/// much as ten loads, and on a microcontroller about as much as one.
const PEEK: bool = usize::BITS == 64;

#[inline(always)]
fn take_if(slot: &Word, wanted: impl Fn(usize) -> bool) -> Option<NonZeroIndex> {
    let held = slot.load(Relaxed);
    let token = NonZeroIndex::in_slot(held).filter(|token| wanted(token.index()))?;
    // Acquire: pairs with the release in `push`.
    slot.compare_exchange(held, 0, Acquire, Relaxed).is_ok().then_some(token)
}
