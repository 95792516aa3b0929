//! An [`AsyncPool`] as a trait object, for the boxes, references and futures that do not name its size.

use core::ptr::NonNull;

use super::AsyncPool;
use super::waiters::Waiters;
use crate::pool::shared_pool::{Block, Home};
use crate::pool::{FromRawError, PoolStorage};
use crate::sync::Word;

pub(super) type AsyncBlock<'a> = Block<'a, dyn AnyAsyncPool + 'a>;

/// An [`AsyncPool`], whatever its type of value, sizes and storage. Any thread may call these
/// methods: none of them touches a block.
pub(super) trait AnyAsyncPool: Home {
    /// Takes a block from the free list, if it has one whose index is below `end`.
    fn take(&self, end: usize) -> Option<AsyncBlock<'_>>;

    /// # Safety
    /// The pool has block `index`.
    unsafe fn address(&self, index: usize) -> NonNull<()>;

    /// Leaves block `index` taken, for [`Self::reclaim_raw`].
    ///
    /// # Safety
    /// The caller holds that block, and gives it up.
    unsafe fn lend_raw(&self, index: usize);

    fn reclaim_raw(&self, address: usize) -> Result<AsyncBlock<'_>, FromRawError>;
    fn waiters(&self) -> &Waiters;
    fn capacity(&self) -> usize;
    fn free_count(&self) -> usize;
    fn min_free(&self) -> usize;
}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> Home for AsyncPool<T, N, WAITERS, S> {
    unsafe fn free(&self, index: usize) {
        // SAFETY: the caller gives up the block, and this runs only if no task was given it.
        self.waiters().free(index, || unsafe { self.pool.free(index) });
    }

    unsafe fn handles(&self, index: usize) -> &Word {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.handles(index) }
    }
}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> AnyAsyncPool
    for AsyncPool<T, N, WAITERS, S>
{
    fn take(&self, end: usize) -> Option<AsyncBlock<'_>> {
        // SAFETY: the block has just been taken.
        self.pool.take_index(end).map(|index| unsafe { AsyncBlock::new(self, index) })
    }

    unsafe fn address(&self, index: usize) -> NonNull<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.block(index) }.cast()
    }

    unsafe fn lend_raw(&self, index: usize) {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.lend_raw_index(index) };
    }

    fn reclaim_raw(&self, address: usize) -> Result<AsyncBlock<'_>, FromRawError> {
        // SAFETY: the block has just been taken back, and only one caller can do that.
        self.pool.reclaim_raw_index(address).map(|index| unsafe { AsyncBlock::new(self, index) })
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
