//! [`Ticket`]: a taken index that can find its own way back.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::cache::NonZeroIndex;
use super::flat::{self, Position};
use super::{MAX_LEN, Origin, WIDTH, mask, tree, tree_list};
use crate::sync::{SHARDS, Word};
use crate::tuning::MULTI_CORE;
use crate::tuning::pools::MAX_FLAT_BLOCKS;

/// A taken index of a [`FreeList`](super::FreeList), and the way back to that list.
///
/// It does not know the list's length, so that a `PoolBox` need not name its pool's `N`.
pub(crate) struct Ticket<'a> {
    pub(super) origin: Origin<'a>,
    /// In a flat list, the index's [`Position`]. In a tree, the [`NonZeroIndex`], and from
    /// [`TREE_SHIFT`] up a number that is not 0: that of the taker's cache, or 1 if there are no
    /// shards. The index and the cache are in range for the list.
    packed: usize,
}

const TREE_SHIFT: u32 = if MULTI_CORE { 32 } else { 31 };
const INDEX_MASK: usize = (1 << TREE_SHIFT) - 1;

const _: () = {
    assert!(
        MAX_FLAT_BLOCKS + WIDTH <= INDEX_MASK,
        "a flat list's position is not taken for a tree's"
    );
    assert!(MAX_LEN <= INDEX_MASK, "an encoded index ends below the number of its cache");
    assert!(SHARDS <= usize::MAX >> TREE_SHIFT, "the number of a cache fits above the index");
};

enum Unpacked {
    Flat(Position),
    Tree { cache: usize, index: NonZeroIndex },
}

impl<'a> Ticket<'a> {
    #[inline]
    pub(super) fn flat(origin: Origin<'a>, position: Position) -> Self {
        Self { origin, packed: position.0 }
    }

    /// A list that is too long to be flat has per-shard caches, so `cache` is not 0, unless the
    /// build has no shards.
    #[inline]
    pub(super) fn tree(origin: Origin<'a>, cache: usize, index: NonZeroIndex) -> Self {
        debug_assert!((cache != 0) == MULTI_CORE);
        link::offer(tree_list::give);
        let number = if MULTI_CORE { cache } else { 1 };
        Self { origin, packed: number << TREE_SHIFT | index.encoded() }
    }

    /// The index, if the ticket is of a flat list.
    #[inline]
    pub(super) fn flat_index(&self) -> usize {
        Position(self.packed).index()
    }

    /// The index, if the ticket is of a tree.
    #[inline]
    pub(super) fn tree_index(&self) -> usize {
        (self.packed & INDEX_MASK) - 1
    }

    /// Frees the index. Wait-free.
    ///
    /// In a tree it goes to its taker's cache, so that a producer gets back what others drop.
    #[inline]
    pub(crate) fn give(self) {
        // SAFETY: the index and the cache are in range, and `Self::tree` offered the function.
        unsafe {
            match self.unpack() {
                Unpacked::Flat(position) => flat::give(self.origin, position),
                Unpacked::Tree { cache, index } => link::give(self.origin, cache, index),
            }
        }
    }

    /// Leaves the index taken, and sets its raw bit for [`reclaim_raw`](super::FreeList::reclaim_raw).
    pub(crate) fn into_raw(self) {
        let (word, bit) = self.raw_bit();
        // Release: pairs with the acquire in `clear_raw`.
        word.fetch_or(bit, Release);
    }

    /// Clears the index's raw bit, and says whether it was set.
    pub(super) fn clear_raw(&self) -> bool {
        let (word, bit) = self.raw_bit();
        // Acquire: pairs with the release in `into_raw`.
        word.fetch_and(!bit, Acquire) & bit != 0
    }

    fn raw_bit(&self) -> (&'a Word, usize) {
        // SAFETY: the index is in range.
        unsafe {
            match self.unpack() {
                Unpacked::Flat(position) => {
                    (flat::raw_bits(self.origin, position), mask(position.index()))
                }
                Unpacked::Tree { index, .. } => {
                    (tree::raw_bits(self.origin, index.get()), mask(index.get()))
                }
            }
        }
    }

    #[inline]
    fn unpack(&self) -> Unpacked {
        match self.packed >> TREE_SHIFT {
            0 => Unpacked::Flat(Position(self.packed)),
            number => Unpacked::Tree {
                cache: if MULTI_CORE { number } else { 0 },
                // SAFETY: `Self::tree` put an encoded index in these bits.
                index: unsafe { NonZeroIndex::from_encoded(self.packed & INDEX_MASK) },
            },
        }
    }
}

/// The signature of [`tree_list::give`].
type Give = unsafe fn(Origin<'_>, usize, NonZeroIndex);

/// Keeps the tree's code out of firmware whose pools are all small.
///
/// Any box may belong to a large pool, so a direct call from [`Ticket::give`] would always link that
/// code. Instead, the code that makes a tree's ticket stores the function's address here.
#[cfg(not(any(target_pointer_width = "64", tensorheap_loom)))]
mod link {
    use core::sync::atomic::Ordering::Relaxed;

    use super::{Give, NonZeroIndex, Origin};
    use crate::sync::Pointer;

    static GIVE: Pointer<()> = Pointer::null();

    #[inline]
    pub(super) fn offer(give: Give) {
        if GIVE.load(Relaxed).is_null() {
            GIVE.store(give as *mut (), Relaxed);
        }
    }

    /// # Safety
    /// As for `tree_list::give`, and a call of [`offer`] happened before this one.
    #[inline]
    pub(super) unsafe fn give(origin: Origin<'_>, cache: usize, index: NonZeroIndex) {
        // SAFETY: `offer` saw or stored a `Give`, and nothing else is ever stored.
        unsafe { core::mem::transmute::<*mut (), Give>(GIVE.load(Relaxed))(origin, cache, index) }
    }
}

/// On a large target the code is no burden, and a direct call is faster.
#[cfg(any(target_pointer_width = "64", tensorheap_loom))]
mod link {
    pub(super) use super::tree_list::give;

    pub(super) fn offer(_: super::Give) {}
}
