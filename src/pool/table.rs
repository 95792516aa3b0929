//! A fixed number of entries and the free lists over them, in one allocation.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::PoolError;
use super::backing::{self, Backing, Fill};
use super::state::{self, State};
use crate::free_list::{MAX_LEN, TreeList};
use crate::sync::{self, Word};

/// Entries `E`, a list of those that are vacant, and `CLASSES` lists of those that are free.
///
/// An index is on at most one list. At first all are vacant.
pub(super) struct Table<'a, A: Backing + ?Sized, E, const CLASSES: usize> {
    pub(super) backing: &'a A,
    entries: NonNull<E>,
    len: usize,
    layout: Layout,
    /// These point into the table's own allocation, and are lent only for as long as the table is.
    vacant: TreeList<'static>,
    free: [TreeList<'static>; CLASSES],
    /// How many entries have been put on a list, counted after they are there. It wraps.
    returns: Word,
}

// SAFETY: it stands for a `&A` and a `Box<[E]>`.
unsafe impl<A: Backing + Sync + ?Sized, E: Send, const C: usize> Send for Table<'_, A, E, C> {}
// SAFETY: as above.
unsafe impl<A: Backing + Sync + ?Sized, E: Sync, const C: usize> Sync for Table<'_, A, E, C> {}

/// The layout of a table, and the offset of its lists.
pub(super) fn layout<E>(len: usize, classes: usize) -> Result<(Layout, usize), PoolError> {
    if len > MAX_LEN {
        return Err(PoolError::TooManyBlocks { count: len });
    }
    let lists = Layout::array::<Word>((classes + 1) * TreeList::words(len));
    Layout::array::<E>(len)
        .and_then(|entries| entries.extend(lists?))
        .map_err(|_| PoolError::SizeOverflow)
}

impl<'a, A: Backing + ?Sized, E, const CLASSES: usize> Table<'a, A, E, CLASSES> {
    /// Entries are never dropped.
    pub(super) fn new(
        len: usize,
        backing: &'a A,
        entry: fn(State) -> E,
    ) -> Result<Self, PoolError> {
        let (layout, offset) = layout::<E>(len, CLASSES)?;
        let memory = backing::allocate(backing, layout, Fill::Anything)?;
        let (entries, words) = (memory.cast::<E>(), TreeList::words(len));
        let first = State::first();
        for index in 0..len {
            // SAFETY: the allocation starts with room for `len` entries.
            unsafe { entries.add(index).write(entry(first)) };
        }
        // SAFETY: `layout` checked the length and left room for `CLASSES + 1` lists at `offset`.
        // Each number is used once.
        let list = |number: usize| unsafe {
            let first = memory.add(offset).cast::<Word>().add(number * words);
            sync::clear_table(first.as_ptr(), words);
            TreeList::new(first, len)
        };
        let free = core::array::from_fn(list);
        free.iter().for_each(|list| list.take_all());
        Ok(Self {
            backing,
            entries,
            len,
            layout,
            vacant: list(CLASSES),
            free,
            returns: Word::new(0),
        })
    }

    #[inline]
    pub(super) fn entries(&self) -> &[E] {
        // SAFETY: `new` wrote them, and they last as long as the table.
        unsafe { slice::from_raw_parts(self.entries.as_ptr(), self.len) }
    }

    /// The entry that `id` names, whatever its epoch.
    #[inline]
    pub(super) fn entry(&self, id: u64) -> Result<&E, PoolError> {
        self.entries().get(state::index_of(id)).ok_or(PoolError::UnknownId { id })
    }

    /// Takes a free entry of `class`.
    #[inline]
    pub(super) fn take_free(&self, class: usize) -> Option<(usize, &E)> {
        self.with_entry(self.free.get(class)?.take()?)
    }

    /// Takes the first vacant entry.
    pub(super) fn take_vacant(&self) -> Option<(usize, &E)> {
        self.with_entry(self.vacant.take_lowest()?)
    }

    /// Takes entry `index` if it is free and of `class`.
    pub(super) fn take_at(&self, class: usize, index: usize) -> bool {
        self.free.get(class).is_some_and(|list| list.take_at(index))
    }

    /// Gives up an entry that has memory of `class`.
    #[inline]
    pub(super) fn give_free(&self, class: usize, index: usize) {
        if let Some(list) = self.free.get(class) {
            list.give(index);
            self.count_return();
        }
    }

    /// As [`Self::give_free`], for a pool that is not shared yet. Low indices are then taken first.
    pub(super) fn give_free_in_order(&self, class: usize, index: usize) {
        if let Some(list) = self.free.get(class) {
            list.give_in_order(index);
        }
    }

    /// Gives up an entry that has no memory.
    pub(super) fn give_vacant(&self, index: usize) {
        self.vacant.give_in_order(index);
        self.count_return();
    }

    /// Repeats `search` until it finds something, or no entry was put on a list while it ran.
    ///
    /// A search looks in several places, one after another. It can come up empty though an entry was
    /// free at every moment: one is freed where it has looked, and another is taken from where it has
    /// not. After this returns `None`, there was a moment when other callers had every entry.
    pub(super) fn search_until_settled<R>(&self, search: impl Fn() -> Option<R>) -> Option<R> {
        loop {
            // Acquire: pairs with `count_return`, so the search sees every entry counted so far.
            let before = self.returns.load(Acquire);
            let found = search();
            // Release: a return that is counted after this acquires it, so the search cannot have seen
            // what that caller took next.
            // Loom cannot check this: it never lets a load see a later write.
            if found.is_some() || self.returns.fetch_add(0, Release) == before {
                return found;
            }
        }
    }

    #[inline]
    fn count_return(&self) {
        // Pairs with both steps of `search_until_settled`.
        // Loom cannot check this: for the acquire, see there.
        self.returns.fetch_add(1, AcqRel);
    }

    #[inline]
    fn with_entry(&self, index: usize) -> Option<(usize, &E)> {
        Some((index, self.entries().get(index)?))
    }
}

impl<A: Backing + ?Sized, E, const CLASSES: usize> Drop for Table<'_, A, E, CLASSES> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { backing::free(self.backing, self.entries.as_ptr().cast(), self.layout) };
    }
}
