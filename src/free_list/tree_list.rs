//! The free list of a large pool, and of the pools whose length is known only at run time.
//!
//! A free index is either a clear bit in the [`tree`], or an entry in a [`cache`] of the last few
//! indices that were given back. While it is in a cache, its bit stays set.
//!
//! ```text
//! | cache n | ... | cache 1 | cache 0 | tree |
//!                           ^ origin
//! ```
//!
//! Cache 0 holds one index. A long list on a 64-bit target uses caches 1 to n instead, which hold
//! more and belong to different shards. Only the places of the tree's summaries depend on the
//! length, so [`give`] does not need it.

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::Origin;
use super::cache::{self, IndexCache, NonZeroIndex};
use super::tree::{self, Tree};
use crate::sync::{self, SHARDS, Word};
use crate::tuning::pools::CACHE_WORDS;

/// Frees `index` into cache number `cache`, or into the tree if that cache is full. Wait-free.
///
/// # Safety
/// The index and the cache are in range for the list at `origin`.
#[inline]
pub(super) unsafe fn give(origin: Origin<'_>, cache: usize, index: NonZeroIndex) {
    // SAFETY: the caller vouches for both.
    unsafe {
        if !IndexCache::new(origin, cache).push(index) {
            tree::give(origin, index.get());
        }
    }
}

/// A view of a table of words as a set of the indices below `len`.
#[derive(Clone, Copy)]
pub(crate) struct TreeList<'a> {
    pub(super) origin: Origin<'a>,
    len: usize,
}

impl<'a> TreeList<'a> {
    /// The size of the table for `len` indices.
    pub(crate) const fn words(len: usize) -> usize {
        cache::sharded_count(len) * CACHE_WORDS + cache::SINGLE_WORDS + tree::words(len)
    }

    /// # Safety
    /// `len` is at most [`MAX_LEN`](super::MAX_LEN). `first` starts a [`sync::table`] of
    /// [`Self::words`] words that lasts for `'a` and is used only as a list of this length.
    #[inline]
    pub(crate) unsafe fn new(first: NonNull<Word>, len: usize) -> Self {
        // SAFETY: the per-shard caches are the first part of the table.
        let origin = unsafe { first.add(cache::sharded_count(len) * CACHE_WORDS) };
        Self { origin: Origin(origin, PhantomData), len }
    }

    /// Takes any free index.
    #[inline]
    pub(crate) fn take(self) -> Option<usize> {
        self.take_through(self.own_cache()).map(NonZeroIndex::get)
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

    /// Takes every index of a new list, which is not shared yet.
    pub(crate) fn take_all(self) {
        self.tree().take_all();
    }

    /// Frees `index`, which the caller took.
    #[inline]
    pub(crate) fn give(self, index: usize) {
        if index < self.len {
            // SAFETY: the index is in range, and so is the caller's own cache.
            unsafe { give(self.origin, self.own_cache(), NonZeroIndex::new(index)) };
        }
    }

    /// Frees `index`, which the caller took, where [`Self::take_lowest`] finds it.
    pub(crate) fn give_in_order(self, index: usize) {
        if index < self.len {
            // SAFETY: the index is in range.
            unsafe { tree::give(self.origin, index) };
        }
    }

    /// As [`Self::take`], and also returns the number of the caller's cache.
    #[inline]
    pub(super) fn take_with_cache(self) -> Option<(usize, NonZeroIndex)> {
        let own = self.own_cache();
        Some((own, self.take_through(own)?))
    }

    /// As [`Self::take_with_cache`], but only an index below `end`.
    #[inline]
    pub(super) fn take_below_with_cache(self, end: usize) -> Option<(usize, NonZeroIndex)> {
        let own = self.own_cache();
        let index = self.cache(own).pop_below(end).or_else(|| self.find(own, end.min(self.len)))?;
        Some((own, index))
    }

    /// How many indices are free: exact if no other call is running, and never above the length.
    pub(super) fn free_count(self) -> usize {
        let cached: usize = self.caches().map(IndexCache::count).sum();
        (self.tree().free_count() + cached).min(self.len)
    }

    /// How many indices lie in leaves from which no index has ever been taken.
    pub(super) fn never_used(self) -> usize {
        self.tree().unvisited_count()
    }

    /// Takes any free index. `own` comes from [`Self::own_cache`].
    #[inline]
    fn take_through(self, own: usize) -> Option<NonZeroIndex> {
        match self.cache(own).pop() {
            Some(index) => Some(index),
            None => self.find(own, self.len),
        }
    }

    /// Takes an index below `end` from the tree, or else from any cache.
    ///
    /// On small targets it is not inlined. Each copy would cost flash, and saving its registers
    /// would slow the path through the cache.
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
        // Each shard starts in its own part of the list, so that cores share no bits or blocks.
        let part = self.len.checked_div(cache::sharded_count(self.len)).unwrap_or(0);
        let Some(index) = self.tree().take_from(own.saturating_sub(1) * part, end) else {
            return self.steal(|index| index < end);
        };
        self.tree().visit(cursor, index);
        Some(NonZeroIndex::new(index))
    }

    #[inline]
    fn steal(self, wanted: impl Fn(usize) -> bool) -> Option<NonZeroIndex> {
        self.caches().find_map(|cache| cache.steal(&wanted))
    }

    /// The number of the caller's cache.
    #[inline]
    pub(super) fn own_cache(self) -> usize {
        match cache::sharded_count(self.len) {
            0 => 0,
            SHARDS => 1 + sync::shard(),
            count => 1 + (sync::shard() as u32).checked_rem(count as u32).unwrap_or(0) as usize,
        }
    }

    #[inline]
    fn caches(self) -> impl Iterator<Item = IndexCache<'a>> {
        let count = cache::sharded_count(self.len);
        (count.min(1)..count + 1).map(move |number| self.cache(number))
    }

    #[inline]
    fn cache(self, number: usize) -> IndexCache<'a> {
        debug_assert!(number <= cache::sharded_count(self.len));
        // SAFETY: numbers come from `own_cache` and `caches`, which stay within the count.
        unsafe { IndexCache::new(self.origin, number) }
    }

    #[inline]
    fn tree(self) -> Tree<'a> {
        // SAFETY: `new` was promised a table for this length.
        unsafe { Tree::new(self.origin, self.len) }
    }
}
