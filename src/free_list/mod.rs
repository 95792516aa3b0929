//! A lock-free set of free indices: the free list under the pools.
//!
//! A free index is in exactly one of two places, and stays there until one atomic step takes it:
//!
//! - a clear bit in the [`tree`], a bitmap with summaries;
//! - a word of a [`cache`], which keeps the last few indices given back. Its bit stays set.
//!
//! That step compares nothing but "this index is free here", so there is no ABA. And since a free
//! index never moves, a search that looks everywhere finds any that was free for the whole call.
//!
//! The table is all zeroes when every index is free. Only the summaries' places depend on the
//! length, so a [`Ticket`] can give its index back without knowing it:
//!
//! ```text
//! | cache n | ... | cache 1 | cache 0 | tree |
//!                           ^ origin
//! ```
//!
//! IndexCache 0 holds one index. A long list on a 64-bit target uses caches 1 to n instead, which are
//! deeper and belong to different shards.

mod cache;
mod tree;

use core::marker::PhantomData;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

use self::cache::IndexCache;
use self::tree::Tree;
use crate::sync::{self, SHARDS, Word};

/// The longest list.
pub(crate) const MAX_LEN: usize = 1 << 30;

/// Where a list's words are.
#[derive(Clone, Copy)]
struct Origin<'a>(NonNull<Word>, PhantomData<&'a [Word]>);

// SAFETY: it stands for a `&[Word]`.
unsafe impl Send for Origin<'_> {}
// SAFETY: as above.
unsafe impl Sync for Origin<'_> {}

/// An index plus one, so that 0 can stand for none in a cache's slot and in a register.
#[derive(Clone, Copy)]
struct NonZeroIndex(NonZeroUsize);

impl NonZeroIndex {
    #[inline(always)]
    fn new(index: usize) -> Self {
        // SAFETY: indices are below `MAX_LEN`, so this does not wrap.
        Self(unsafe { NonZeroUsize::new_unchecked(index + 1) })
    }

    #[inline(always)]
    fn in_slot(value: usize) -> Option<Self> {
        NonZeroUsize::new(value).map(Self)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0.get() - 1
    }
}

/// A view of a table of words as a set of the indices below `len`.
#[derive(Clone, Copy)]
pub(crate) struct FreeList<'a> {
    origin: Origin<'a>,
    len: usize,
}

impl<'a> FreeList<'a> {
    /// The most words that a list needs beyond one byte for each index.
    pub(crate) const FIXED_WORDS: usize = Self::words(1);

    /// The size of the table for `len` indices.
    pub(crate) const fn words(len: usize) -> usize {
        cache::deep_count(len) * cache::DEEP_WORDS + cache::SINGLE_WORDS + tree::words(len)
    }

    /// # Safety
    /// `len` is at most [`MAX_LEN`]. `first` starts a [`sync::table`] of [`Self::words`] words that
    /// lasts for `'a` and is used only as a list of this length.
    #[inline(always)]
    pub(crate) unsafe fn new(first: NonNull<Word>, len: usize) -> Self {
        // SAFETY: the deep caches are the first part of the table.
        let origin = unsafe { first.add(cache::deep_count(len) * cache::DEEP_WORDS) };
        Self { origin: Origin(origin, PhantomData), len }
    }

    /// Takes any free index.
    #[inline(always)]
    pub(crate) fn take(self) -> Option<Ticket<'a>> {
        let own = self.own_cache();
        let token = match self.cache(own).pop() {
            Some(token) => token,
            None => self.find(own, self.len)?,
        };
        Some(Ticket::new(self.origin, own, token))
    }

    /// Takes a free index below `end`.
    #[inline]
    pub(crate) fn take_below(self, end: usize) -> Option<Ticket<'a>> {
        let own = self.own_cache();
        let token = match self.cache(own).pop_below(end) {
            Some(token) => token,
            None => self.find(own, end.min(self.len))?,
        };
        Some(Ticket::new(self.origin, own, token))
    }

    /// Takes the lowest index that [`Self::give_in_order`] left free.
    pub(crate) fn take_lowest(self) -> Option<usize> {
        self.tree().take_from(0, self.len)
    }

    /// Takes `index` if it is free.
    pub(crate) fn take_at(self, index: usize) -> bool {
        index < self.len
            && (self.tree().take_at(index) || self.steal(|found| found == index).is_some())
    }

    /// Frees `index`, which the caller took.
    #[inline(always)]
    pub(crate) fn give(self, index: usize) {
        if let Some(ticket) = self.ticket(index) {
            ticket.give();
        }
    }

    /// Frees `index`, which the caller took, where [`Self::take_lowest`] finds it.
    pub(crate) fn give_in_order(self, index: usize) {
        if index < self.len {
            // SAFETY: the index is in range.
            unsafe { tree::give(self.origin, index) };
        }
    }

    /// Takes every index of a new list, which is not shared yet.
    pub(crate) fn take_all(self) {
        self.tree().take_all();
    }

    /// Takes back the ticket that [`Ticket::park`] gave up. Only one caller gets it.
    pub(crate) fn unpark(self, index: usize) -> Option<Ticket<'a>> {
        let ticket = self.ticket(index)?;
        // SAFETY: a ticket's index is in range.
        unsafe { tree::unpark(self.origin, index) }.then_some(ticket)
    }

    /// How many indices are free: exact at rest, and never more than the length.
    pub(crate) fn free_count(self) -> usize {
        let cached: usize = self.caches().map(IndexCache::count).sum();
        (self.tree().free_count() + cached).min(self.len)
    }

    /// Takes an index below `end` from the tree, or else from any cache.
    ///
    /// Out of line on small targets, where each copy would cost flash, and its registers would
    /// cost the cache's short path more than the call does.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never), cold)]
    fn find(self, own: usize, end: usize) -> Option<NonZeroIndex> {
        let cursor = self.cache(own).cursor();
        self.tree().take_near(cursor, end).map(NonZeroIndex::new).or_else(|| self.search(own, end))
    }

    #[cold]
    #[inline(never)]
    fn search(self, own: usize, end: usize) -> Option<NonZeroIndex> {
        let cursor = self.cache(own).cursor();
        self.tree().leave(cursor);
        // Each shard starts in a part of its own, so that neither bits nor blocks are shared.
        let share = self.len.checked_div(cache::deep_count(self.len)).unwrap_or(0);
        let Some(index) = self.tree().take_from(own.saturating_sub(1) * share, end) else {
            return self.steal(|index| index < end);
        };
        tree::aim(cursor, index);
        Some(NonZeroIndex::new(index))
    }

    #[inline(always)]
    fn steal(self, wanted: impl Fn(usize) -> bool) -> Option<NonZeroIndex> {
        self.caches().find_map(|cache| cache.steal(&wanted))
    }

    #[inline(always)]
    fn ticket(self, index: usize) -> Option<Ticket<'a>> {
        (index < self.len)
            .then(|| Ticket::new(self.origin, self.own_cache(), NonZeroIndex::new(index)))
    }

    /// The number of the caller's cache.
    #[inline(always)]
    fn own_cache(self) -> usize {
        match cache::deep_count(self.len) {
            0 => 0,
            SHARDS => 1 + sync::shard(),
            count => 1 + (sync::shard() as u32).checked_rem(count as u32).unwrap_or(0) as usize,
        }
    }

    #[inline(always)]
    fn caches(self) -> impl Iterator<Item = IndexCache<'a>> {
        let count = cache::deep_count(self.len);
        (count.min(1)..count + 1).map(move |number| self.cache(number))
    }

    #[inline(always)]
    fn cache(self, number: usize) -> IndexCache<'a> {
        debug_assert!(number <= cache::deep_count(self.len));
        // SAFETY: numbers come from `own_cache` and `caches`, which stay within the count.
        unsafe { IndexCache::new(self.origin, number) }
    }

    #[inline(always)]
    fn tree(self) -> Tree<'a> {
        // SAFETY: `new` was promised a table for this length.
        unsafe { Tree::new(self.origin, self.len) }
    }
}

/// A taken index, and the way back to its list.
pub(crate) struct Ticket<'a> {
    origin: Origin<'a>,
    /// The index's [`NonZeroIndex`]. Bits 32 and up, where a word has them, are the
    /// number of the taker's cache. Both are in range for the list.
    packed: usize,
}

impl<'a> Ticket<'a> {
    #[inline(always)]
    fn new(origin: Origin<'a>, cache: usize, token: NonZeroIndex) -> Self {
        Self { origin, packed: ((cache as u64) << 32) as usize | token.0.get() }
    }

    #[inline(always)]
    pub(crate) fn index(&self) -> usize {
        self.packed as u32 as usize - 1
    }

    /// Frees the index. It goes to its taker's cache, so a producer gets back what others drop.
    #[inline(always)]
    pub(crate) fn give(self) {
        // SAFETY: the cache number is in range.
        let cache = unsafe { IndexCache::new(self.origin, (self.packed as u64 >> 32) as usize) };
        if !cache.push(NonZeroIndex::new(self.index())) {
            // SAFETY: the index is in range.
            unsafe { tree::give(self.origin, self.index()) };
        }
    }

    /// Leaves the index taken, for [`FreeList::unpark`] to claim.
    pub(crate) fn park(self) {
        // SAFETY: the index is in range.
        unsafe { tree::park(self.origin, self.index()) };
    }
}
