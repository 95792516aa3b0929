//! [`AsyncPool`]: a pool in which tasks can wait for a block.

mod any_pool;
mod error;
mod future;
mod pool_ref;
mod seat;
mod table;
mod wait;
mod waiters;

use core::fmt;
use core::mem::MaybeUninit;

pub use self::error::WaitError;
pub use self::future::{Alloc, Waiter};
pub use self::pool_ref::AsyncPoolRef;
use self::seat::Seat;
use self::waiters::Waiters;
use super::reference::taking_methods;
use super::{AsyncBox, FromRawError, Full, Inline, Pool, PoolStorage, SharedPool};
use crate::sync::{const_unless_loom, constant};

/// `N` blocks that each hold a `T`, which async tasks can wait for and share.
///
/// It works with any executor, and needs no lock and no allocator. A new pool is all zeroes, so a
/// `static` one lands in `.bss`.
///
/// ```
/// use tensorheap::pool::{AsyncBox, AsyncPool, WaitError};
///
/// static PACKETS: AsyncPool<[u8; 64], 8> = AsyncPool::new();
///
/// // A task sleeps until a block is free.
/// async fn send() -> Result<(), WaitError<[u8; 64]>> {
///     let mut packet = PACKETS.alloc([0; 64]).await?;
///     packet[0] = 0x45;
///     Ok(())
/// }
///
/// // An interrupt handler cannot wait. This one leaves two blocks for the tasks.
/// fn on_receive() -> Option<AsyncBox<'static, [u8; 64]>> {
///     PACKETS.try_alloc_leaving(2, [0; 64]).ok()
/// }
/// # use core::task::{Context, Waker};
/// # assert!(core::pin::pin!(send()).poll(&mut Context::from_waker(Waker::noop())).is_ready());
/// # assert!(on_receive().is_some());
/// ```
///
/// # Who gets a block
/// A dropped block goes straight to the task that has waited longest among those that may use it. No
/// other caller can take it first, not even an interrupt handler. So a task is woken once, when it has
/// its block. Only a task that arrives in the middle of a free may be served out of turn, or woken early.
///
/// # How many can wait
/// The pool has room for `WAITERS` waiting futures. One more ends at once with
/// [`WaitError::TooManyWaiters`]. With the feature `alloc` there is no such limit: the poll of that
/// future takes room for 64 more from the global allocator, and the pool keeps it.
///
/// # Cancelling
/// A future may be dropped at any time. If a block had been handed to it, the block goes on to the
/// next task. A future that is kept but not polled keeps its turn, and then its one block.
///
/// # Progress
/// Polling, cancelling and the `try_` calls are lock-free, and freeing is wait-free. None of them
/// masks interrupts. A poll that adds room has the allocator's progress.
///
/// A free calls [`Waker::wake_by_ref`](core::task::Waker::wake_by_ref), so in an interrupt handler it
/// is as safe as the executor's wakers are. It never allocates, and never clones or drops a waker. A
/// wake may panic or drop its task, and the pool goes on working.
///
/// A caller that is stopped for good keeps at most one block and the room of one future from the
/// others. A free holds that room while it wakes a task, so the pool has room for four beyond
/// `WAITERS`. Only with more frees than that under way at once can fewer than `WAITERS` tasks wait.
///
/// # Cost
/// While no task waits, allocating takes one atomic update and freeing takes two. Otherwise a free
/// also reads the table of waiting tasks, so its time grows with their number.
///
/// Beyond what a [`Pool`] needs, it takes a word for each block, five words for each of `WAITERS`,
/// and 26 words more.
#[repr(C)]
pub struct AsyncPool<T, const N: usize, const WAITERS: usize = 16, S: PoolStorage = Inline> {
    waiters: Waiters<[Seat; WAITERS]>,
    pool: SharedPool<T, N, S>,
}

impl<T, const N: usize, const WAITERS: usize> AsyncPool<T, N, WAITERS> {
    const_unless_loom! {
        /// A pool that holds its own blocks, all free.
        pub const fn new() -> Self {
            constant!(Self::from_pool(Pool::new()))
        }
    }
}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> AsyncPool<T, N, WAITERS, S> {
    const_unless_loom! {
        /// Adds waiting and sharing to `pool`. Use it for a pool over your own storage.
        ///
        /// ```
        /// use core::mem::MaybeUninit;
        /// use tensorheap::pool::{AsyncPool, External, Pool};
        ///
        /// // In firmware, add `#[unsafe(link_section = ".dma")]`.
        /// static mut DMA: [MaybeUninit<[u8; 512]>; 16] = [MaybeUninit::uninit(); 16];
        /// // SAFETY: nothing else names `DMA`.
        /// static SECTORS: AsyncPool<[u8; 512], 16, 4, External> =
        ///     AsyncPool::from_pool(unsafe { Pool::with_raw_storage(&raw mut DMA) });
        ///
        /// assert!(SECTORS.try_alloc_uninit().is_ok());
        /// ```
        pub const fn from_pool(pool: Pool<T, N, S>) -> Self {
            const { assert!(WAITERS > 0, "an AsyncPool's WAITERS is at least 1") };
            Self { waiters: Waiters::new(), pool: SharedPool::from_pool(pool) }
        }
    }

    /// Waits for a block, and moves `value` into it.
    ///
    /// The future holds the value while it waits, and drops it if it is cancelled. For a large
    /// value, [`alloc_uninit`](Self::alloc_uninit) keeps the task small. If the task cannot wait, the
    /// future ends at once with a [`WaitError`].
    pub fn alloc(&self, value: T) -> Alloc<'_, T> {
        self.to_ref().alloc(value)
    }

    /// Waits for a block to fill in place. A driver can store the [`Waiter`], and poll it for each block.
    pub fn alloc_uninit(&self) -> Waiter<'_, T> {
        self.to_ref().alloc_uninit()
    }

    /// As [`alloc`](Self::alloc), but never takes one of the last `reserve` blocks.
    ///
    /// See [`Pool::alloc_leaving`]. If `reserve` is `N` or more, the future ends with an error.
    pub fn alloc_leaving(&self, reserve: usize, value: T) -> Alloc<'_, T> {
        self.to_ref().alloc_leaving(reserve, value)
    }

    /// [`alloc_uninit`](Self::alloc_uninit) with the reserve of [`alloc_leaving`](Self::alloc_leaving).
    pub fn alloc_uninit_leaving(&self, reserve: usize) -> Waiter<'_, T> {
        self.to_ref().alloc_uninit_leaving(reserve)
    }

    taking_methods!(
        &Self,
        AsyncBox<'_>,
        try_alloc,
        try_alloc_uninit,
        try_alloc_leaving,
        try_alloc_uninit_leaving
    );

    /// As [`Pool::alloc_uninit_leaving`].
    pub fn try_alloc_uninit_leaving(
        &self,
        reserve: usize,
    ) -> Result<AsyncBox<'_, MaybeUninit<T>>, Full<()>> {
        self.to_ref().try_alloc_uninit_leaving(reserve)
    }

    /// As [`from_raw`](Self::from_raw), for a block that may not have been filled.
    ///
    /// # Safety
    /// As for [`Pool::from_raw_uninit`].
    pub unsafe fn from_raw_uninit(
        &self,
        pointer: *mut MaybeUninit<T>,
    ) -> Result<AsyncBox<'_, MaybeUninit<T>>, FromRawError> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.to_ref().from_raw_uninit(pointer) }
    }

    /// The number of blocks, `N`.
    pub const fn capacity(&self) -> usize {
        N
    }

    /// How many blocks are free. One that has been handed to a waiting task is not. Wait-free.
    pub fn free_count(&self) -> usize {
        self.pool.free_count()
    }

    /// The fewest blocks that have been free at once: see [`Pool::min_free`]. Wait-free.
    pub fn min_free(&self) -> usize {
        self.pool.min_free()
    }

    /// How many futures are waiting for a block, or have yet to collect theirs. Wait-free.
    pub fn waiter_count(&self) -> usize {
        self.to_ref().waiter_count()
    }
}

impl<T, const N: usize, const WAITERS: usize> Default for AsyncPool<T, N, WAITERS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize, const WAITERS: usize, S: PoolStorage> fmt::Debug
    for AsyncPool<T, N, WAITERS, S>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_ref().fmt(f)
    }
}
