//! An [`AsyncPool`] as a trait object, for the boxes, references and futures that do not name its size.

use core::ptr::NonNull;

use super::AsyncPool;
use super::waiters::Waiters;
use crate::pool::shared_pool::{Block, Home};
use crate::pool::{FromRawError, PoolStorage};
use crate::sync::Word;

/// An [`AsyncPool`], whatever its type of value, sizes and storage. Any thread may call these
/// methods: none of them touches a block.
pub(super) trait AnyAsyncPool: Home {
    /// Takes a block from the free list, if it has one whose index is below `end`.
    fn take(&self, end: usize) -> Option<Block<'_>>;

    /// # Safety
    /// The pool has block `index`.
    unsafe fn address(&self, index: usize) -> NonNull<()>;

    fn reclaim_raw(&self, address: usize) -> Result<Block<'_>, FromRawError>;
    fn waiters(&self) -> &Waiters;
    fn capacity(&self) -> usize;
    fn free_count(&self) -> usize;
    fn min_free(&self) -> usize;
}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> Home for AsyncPool<T, N, WAITERS, S> {
    unsafe fn give_up(&self, index: usize, as_raw: bool) {
        // SAFETY: the caller gives up the block, and this runs only if no task was given it.
        let give_up = || unsafe { self.pool.give_up(index, as_raw) };
        if as_raw { give_up() } else { self.waiters().free(index, give_up) }
    }

    unsafe fn handles(&self, index: usize) -> &Word {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.handles(index) }
    }
}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> AnyAsyncPool
    for AsyncPool<T, N, WAITERS, S>
{
    fn take(&self, end: usize) -> Option<Block<'_>> {
        // SAFETY: the block has just been taken.
        self.pool.take_index(end).map(|index| unsafe { Block::new(self, index) })
    }

    unsafe fn address(&self, index: usize) -> NonNull<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.block(index) }.cast()
    }

    fn reclaim_raw(&self, address: usize) -> Result<Block<'_>, FromRawError> {
        // SAFETY: the block has just been taken back, and only one caller can do that.
        self.pool.reclaim_raw_index(address).map(|index| unsafe { Block::new(self, index) })
    }

    fn waiters(&self) -> &Waiters {
        &self.waiters
    }

    fn capacity(&self) -> usize {
        N
    }

    fn free_count(&self) -> usize {
        self.pool.free_count()
    }

    fn min_free(&self) -> usize {
        self.pool.min_free()
    }
}
