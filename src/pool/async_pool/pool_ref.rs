//! [`AsyncPoolRef`]: a reference to an [`AsyncPool`] that does not name its sizes.

use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;

use super::any_pool::AnyAsyncPool;
use super::wait::Wait;
use super::{Alloc, AsyncPool, Waiter};
use crate::pool::reference::{pool_reference, taking_methods};
use crate::pool::shared_pool::Block;
use crate::pool::{AsyncBox, FromRawError, Full, PoolStorage};

/// A reference to an [`AsyncPool`] of any size and storage, so that a driver or a task need not be
/// generic over them.
///
/// Its methods are those of the pool. It is two words, and `Copy`.
///
/// ```
/// use tensorheap::pool::{AsyncBox, AsyncPool, AsyncPoolRef};
///
/// async fn receive(buffers: AsyncPoolRef<'_, [u8; 64]>) -> Option<AsyncBox<'_, [u8; 64]>> {
///     buffers.alloc([0; 64]).await.ok()
/// }
///
/// static BUFFERS: AsyncPool<[u8; 64], 4> = AsyncPool::new();
/// let future = receive(BUFFERS.to_ref());
/// ```
pub struct AsyncPoolRef<'a, T> {
    /// A pool of `T`.
    pool: &'a dyn AnyAsyncPool,
    /// Makes it invariant in `T`, as the pool is.
    values: PhantomData<&'a fn(T) -> T>,
}

pool_reference!(AsyncPoolRef);

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> AsyncPool<T, N, WAITERS, S> {
    /// A reference to this pool whose type has neither `N` nor `WAITERS`.
    pub const fn to_ref(&self) -> AsyncPoolRef<'_, T> {
        AsyncPoolRef { pool: self, values: PhantomData }
    }
}

impl<'a, T> AsyncPoolRef<'a, T> {
    /// As [`AsyncPool::alloc`].
    pub fn alloc(self, value: T) -> Alloc<'a, T> {
        self.alloc_leaving(0, value)
    }

    /// As [`AsyncPool::alloc_uninit`].
    pub fn alloc_uninit(self) -> Waiter<'a, T> {
        self.alloc_uninit_leaving(0)
    }

    /// As [`AsyncPool::alloc_leaving`].
    pub fn alloc_leaving(self, reserve: usize, value: T) -> Alloc<'a, T> {
        Alloc { waiter: self.alloc_uninit_leaving(reserve), value: Some(value) }
    }

    /// As [`AsyncPool::alloc_uninit_leaving`].
    pub fn alloc_uninit_leaving(self, reserve: usize) -> Waiter<'a, T> {
        Waiter { pool: self, wait: Wait::new(self.pool, reserve) }
    }

    taking_methods!(
        Self,
        AsyncBox<'a>,
        try_alloc,
        try_alloc_uninit,
        try_alloc_leaving,
        try_alloc_uninit_leaving
    );

    /// As [`AsyncPool::try_alloc_uninit_leaving`].
    pub fn try_alloc_uninit_leaving(
        self,
        reserve: usize,
    ) -> Result<AsyncBox<'a, MaybeUninit<T>>, Full<()>> {
        let block = self.pool.take(self.capacity().saturating_sub(reserve));
        block.map(|block| self.boxed(block)).ok_or(Full(()))
    }

    /// As [`AsyncPool::from_raw_uninit`].
    ///
    /// # Safety
    /// As for [`AsyncPool::from_raw_uninit`].
    pub unsafe fn from_raw_uninit(
        self,
        pointer: *mut MaybeUninit<T>,
    ) -> Result<AsyncBox<'a, MaybeUninit<T>>, FromRawError> {
        self.pool.reclaim_raw(pointer.addr()).map(|block| self.boxed(block))
    }

    /// As [`AsyncPool::waiter_count`].
    pub fn waiter_count(self) -> usize {
        self.pool.waiters().count()
    }

    /// Callers pass only this pool's blocks.
    pub(super) fn boxed(self, block: Block<'a>) -> AsyncBox<'a, MaybeUninit<T>> {
        // SAFETY: the block is this pool's, so it has room for a `T` and lasts for `'a`.
        unsafe { AsyncBox::new(self.pool.address(block.index).cast(), block) }
    }
}

impl<'a, T, const N: usize, const WAITERS: usize, S: PoolStorage>
    From<&'a AsyncPool<T, N, WAITERS, S>> for AsyncPoolRef<'a, T>
{
    fn from(pool: &'a AsyncPool<T, N, WAITERS, S>) -> Self {
        pool.to_ref()
    }
}

impl<T> fmt::Debug for AsyncPoolRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // As a plain reference does, it shows its pool.
        f.debug_struct("AsyncPool")
            .field("capacity", &self.capacity())
            .field("free", &self.free_count())
            .field("waiters", &self.waiter_count())
            .finish()
    }
}
