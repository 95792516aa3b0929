//! [`AsyncPoolRef`]: a reference to an [`AsyncPool`] that does not name its sizes.

use core::fmt;
use core::future::poll_fn;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::task::{Poll, ready};

use super::any_pool::{AnyAsyncPool, AsyncBlock};
use super::wait::Wait;
use super::{AsyncBox, AsyncPool};
use crate::pool::{FromRawError, Full, PoolStorage};

/// A reference to an [`AsyncPool`] of any size and storage, so that a driver or a task need not be
/// generic over them.
///
/// Its methods are those of the pool. It is two words, and `Copy`.
///
/// ```
/// use tensorheap::{AsyncBox, AsyncPool, AsyncPoolRef};
///
/// async fn receive(buffers: AsyncPoolRef<'_, [u8; 64]>) -> AsyncBox<'_, [u8; 64]> {
///     buffers.alloc([0; 64]).await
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

// SAFETY: it stands for a `&AsyncPool`, and a pool is `Sync` if its values are `Send`.
unsafe impl<T: Send> Send for AsyncPoolRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for AsyncPoolRef<'_, T> {}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> AsyncPool<T, N, WAITERS, S> {
    /// A reference to this pool whose type has neither `N` nor `WAITERS`.
    pub const fn to_ref(&self) -> AsyncPoolRef<'_, T> {
        AsyncPoolRef { pool: self, values: PhantomData }
    }
}

impl<'a, T> AsyncPoolRef<'a, T> {
    /// As [`AsyncPool::alloc`].
    pub fn alloc(self, value: T) -> impl Future<Output = AsyncBox<'a, T>> + Unpin {
        self.alloc_leaving(0, value)
    }

    /// As [`AsyncPool::alloc_uninit`].
    pub fn alloc_uninit(self) -> impl Future<Output = AsyncBox<'a, MaybeUninit<T>>> + Unpin {
        self.alloc_uninit_leaving(0)
    }

    /// As [`AsyncPool::alloc_leaving`].
    pub fn alloc_leaving(
        self,
        reserve: usize,
        value: T,
    ) -> impl Future<Output = AsyncBox<'a, T>> + Unpin {
        // Not an `async fn`, whose future would hold the value twice.
        let (mut wait, mut value) = (Wait::new(self.pool, reserve), Unpinned(Some(value)));
        poll_fn(move |context| {
            let block = self.boxed(ready!(wait.poll(context.waker())));
            // The value is gone only if the future is polled after it has finished.
            value.take().map_or(Poll::Pending, |value| Poll::Ready(AsyncBox::write(block, value)))
        })
    }

    /// As [`AsyncPool::alloc_uninit_leaving`].
    pub fn alloc_uninit_leaving(
        self,
        reserve: usize,
    ) -> impl Future<Output = AsyncBox<'a, MaybeUninit<T>>> + Unpin {
        let mut wait = Wait::new(self.pool, reserve);
        poll_fn(move |context| wait.poll(context.waker()).map(|block| self.boxed(block)))
    }

    /// As [`AsyncPool::try_alloc`].
    ///
    /// # Errors
    /// [`Full`], with the value, if no block is free.
    pub fn try_alloc(self, value: T) -> Result<AsyncBox<'a, T>, Full<T>> {
        self.try_alloc_leaving(0, value)
    }

    /// As [`AsyncPool::try_alloc_uninit`].
    ///
    /// # Errors
    /// [`Full`] if no block is free.
    pub fn try_alloc_uninit(self) -> Result<AsyncBox<'a, MaybeUninit<T>>, Full<()>> {
        self.try_alloc_uninit_leaving(0)
    }

    /// As [`AsyncPool::try_alloc_leaving`].
    ///
    /// # Errors
    /// [`Full`], with the value, if no block outside the reserve is free.
    pub fn try_alloc_leaving(self, reserve: usize, value: T) -> Result<AsyncBox<'a, T>, Full<T>> {
        match self.try_alloc_uninit_leaving(reserve) {
            Ok(block) => Ok(AsyncBox::write(block, value)),
            Err(_) => Err(Full(value)),
        }
    }

    /// As [`AsyncPool::try_alloc_uninit_leaving`].
    ///
    /// # Errors
    /// [`Full`] if no block outside the reserve is free.
    pub fn try_alloc_uninit_leaving(
        self,
        reserve: usize,
    ) -> Result<AsyncBox<'a, MaybeUninit<T>>, Full<()>> {
        let block = self.pool.take(self.capacity().saturating_sub(reserve));
        block.map(|block| self.boxed(block)).ok_or(Full(()))
    }

    /// As [`AsyncPool::from_raw`].
    ///
    /// # Errors
    /// As for [`AsyncPool::from_raw`].
    ///
    /// # Safety
    /// As for [`AsyncPool::from_raw`].
    pub unsafe fn from_raw(self, pointer: *mut T) -> Result<AsyncBox<'a, T>, FromRawError> {
        // SAFETY: the caller vouches for the value, and has finished with the pointer.
        unsafe { self.from_raw_uninit(pointer.cast()).map(|block| AsyncBox::assume_init(block)) }
    }

    /// As [`AsyncPool::from_raw_uninit`].
    ///
    /// # Errors
    /// As for [`AsyncPool::from_raw`].
    ///
    /// # Safety
    /// As for [`AsyncPool::from_raw_uninit`].
    pub unsafe fn from_raw_uninit(
        self,
        pointer: *mut MaybeUninit<T>,
    ) -> Result<AsyncBox<'a, MaybeUninit<T>>, FromRawError> {
        self.pool.reclaim_raw(pointer.addr()).map(|block| self.boxed(block))
    }

    /// The number of blocks in the pool.
    pub fn capacity(self) -> usize {
        self.pool.capacity()
    }

    /// As [`AsyncPool::free_count`].
    pub fn free_count(self) -> usize {
        self.pool.free_count()
    }

    /// As [`AsyncPool::min_free`].
    pub fn min_free(self) -> usize {
        self.pool.min_free()
    }

    /// As [`AsyncPool::waiter_count`].
    pub fn waiter_count(self) -> usize {
        self.pool.waiters().count()
    }

    /// Callers pass only this pool's blocks.
    fn boxed(self, block: AsyncBlock<'a>) -> AsyncBox<'a, MaybeUninit<T>> {
        // SAFETY: this is a pool of `T`.
        unsafe { AsyncBox::new(block) }
    }
}

/// A value that waits in a future to be moved, and so is never pinned.
struct Unpinned<T>(Option<T>);

impl<T> Unpin for Unpinned<T> {}

impl<T> Unpinned<T> {
    fn take(&mut self) -> Option<T> {
        self.0.take()
    }
}

impl<T> Clone for AsyncPoolRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for AsyncPoolRef<'_, T> {}

impl<'a, T, const N: usize, const WAITERS: usize, S: PoolStorage>
    From<&'a AsyncPool<T, N, WAITERS, S>> for AsyncPoolRef<'a, T>
{
    fn from(pool: &'a AsyncPool<T, N, WAITERS, S>) -> Self {
        pool.to_ref()
    }
}

impl<T> fmt::Debug for AsyncPoolRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f, "AsyncPoolRef")
    }
}

impl<T> AsyncPoolRef<'_, T> {
    pub(super) fn describe(self, f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
        f.debug_struct(name)
            .field("capacity", &self.capacity())
            .field("free", &self.free_count())
            .field("waiters", &self.waiter_count())
            .finish()
    }
}
