//! Lock-free sets of free indices: the free lists under the pools.
//!
//! There are two kinds. A [`FlatList`] is one bitmap, for small pools. A [`TreeList`] adds
//! summaries and caches, so that its cost hardly grows with its length. A [`FreeList`] is whichever
//! of them suits a length that is known at compile time, so the program links only that one.
//!
//! In both, a free index is recorded in exactly one place, and one atomic step takes it from there.
//! That step checks nothing but "this index is free here", so there is no ABA problem. A free index
//! never moves, so a search that looks everywhere finds any index that was free for the whole call.
//!
//! A table of zeroes is a list in which every index is free.

mod cache;
mod flat;
mod ticket;
mod tree;
mod tree_list;

use core::marker::PhantomData;
use core::ptr::NonNull;

use self::cache::NonZeroIndex;
use self::flat::{FlatList, Position};
pub(crate) use self::ticket::Ticket;
pub(crate) use self::tree_list::TreeList;
use crate::sync::{Bits, InlineTable, Word, const_unless_loom};
use crate::tuning::pools::MAX_FLAT_BLOCKS;

/// The most indices in a list.
pub(crate) const MAX_LEN: usize = 1 << 30;

/// How many indices one word of a bitmap covers.
const WIDTH: usize = Bits::BITS as usize;

/// A list's table: a few words, and one byte for each index.
type Table<const N: usize> = InlineTable<{ TreeList::words(1) }, N>;

/// The word from which a list's other words are found.
#[derive(Clone, Copy, PartialEq)]
struct Origin<'a>(NonNull<Word>, PhantomData<&'a [Word]>);

// SAFETY: it stands for a `&[Word]`.
unsafe impl Send for Origin<'_> {}
// SAFETY: as above.
unsafe impl Sync for Origin<'_> {}

impl<'a> Origin<'a> {
    /// The word that lies `place` words after the origin.
    ///
    /// # Safety
    /// That word is in the list's table.
    #[inline]
    unsafe fn word(self, place: usize) -> &'a Word {
        // SAFETY: the caller keeps to the table, which lasts for `'a`.
        unsafe { self.0.add(place).as_ref() }
    }
}

/// The bit of `index` within its word of a bitmap.
#[inline]
fn mask(index: usize) -> usize {
    1 << (index % WIDTH)
}

/// A set of the indices below `N`, which holds its own table.
#[repr(transparent)]
pub(crate) struct FreeList<const N: usize>(Table<N>);

impl<const N: usize> FreeList<N> {
    const IS_FLAT: bool = N <= MAX_FLAT_BLOCKS;

    const_unless_loom! {
        pub(crate) const fn new() -> Self {
            const {
                assert!(N <= MAX_LEN, "a pool's N is at most 2^30");
                let words = if Self::IS_FLAT { FlatList::words(N) } else { TreeList::words(N) };
                assert!(words <= Table::<N>::WORDS);
            }
            Self(Table::new())
        }
    }

    /// Takes any free index. Lock-free.
    #[inline]
    pub(crate) fn take(&self) -> Option<Ticket<'_>> {
        if Self::IS_FLAT {
            Some(self.flat_ticket(self.flat().take()?))
        } else {
            Some(self.tree_ticket(self.tree().take_with_cache()?))
        }
    }

    /// Takes a free index below `end`, which is at most `N`. Lock-free.
    #[inline]
    pub(crate) fn take_below(&self, end: usize) -> Option<Ticket<'_>> {
        if Self::IS_FLAT {
            Some(self.flat_ticket(self.flat().take_below(end)?))
        } else {
            Some(self.tree_ticket(self.tree().take_below_with_cache(end)?))
        }
    }

    /// The index of one of this list's tickets.
    #[inline]
    pub(crate) fn index_of(&self, ticket: &Ticket<'_>) -> usize {
        if Self::IS_FLAT { ticket.flat_index() } else { ticket.tree_index() }
    }

    /// Whether `ticket` is one of this list's.
    pub(crate) fn owns(&self, ticket: &Ticket<'_>) -> bool {
        let origin = if Self::IS_FLAT { self.flat().origin } else { self.tree().origin };
        ticket.origin == origin
    }

    /// Takes back the ticket that [`Ticket::into_raw`] gave up. Only one caller gets it.
    pub(crate) fn reclaim_raw(&self, index: usize) -> Option<Ticket<'_>> {
        let ticket = self.ticket(index)?;
        ticket.clear_raw().then_some(ticket)
    }

    /// How many indices are free. It is exact if no other call is running.
    pub(crate) fn free_count(&self) -> usize {
        if Self::IS_FLAT { self.flat().free_count() } else { self.tree().free_count() }
    }

    /// A lower bound on how few indices have ever been free at once.
    pub(crate) fn min_free(&self) -> usize {
        if Self::IS_FLAT { self.flat().never_used() } else { self.tree().never_used() }
    }

    /// A ticket for `index`, if that is in range. It is for the index's holder alone to use.
    #[inline]
    pub(crate) fn ticket(&self, index: usize) -> Option<Ticket<'_>> {
        (index < N).then(|| {
            if Self::IS_FLAT {
                self.flat_ticket(Position::of(index))
            } else {
                self.tree_ticket((self.tree().own_cache(), NonZeroIndex::new(index)))
            }
        })
    }

    #[inline]
    fn flat_ticket(&self, position: Position) -> Ticket<'_> {
        Ticket::flat(self.flat().origin, position)
    }

    #[inline]
    fn tree_ticket(&self, (cache, index): (usize, NonZeroIndex)) -> Ticket<'_> {
        Ticket::tree(self.tree().origin, cache, index)
    }

    #[inline]
    fn flat(&self) -> FlatList<'_> {
        // SAFETY: `new` checked the table's size, and `IS_FLAT` gives the table this one use.
        unsafe { FlatList::new(self.0.first(), N) }
    }

    #[inline]
    fn tree(&self) -> TreeList<'_> {
        // SAFETY: `new` checked the length and the table's size, and the table has no other use.
        unsafe { TreeList::new(self.0.first(), N) }
    }
}
