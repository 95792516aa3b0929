//! The counters of a [`TensorPool`](super::TensorPool), live and as a copy.

use core::fmt;
use core::panic::RefUnwindSafe;
use core::sync::atomic::Ordering;

#[derive(Clone, Copy)]
pub(super) enum Figure {
    Acquired,
    Released,
    Allocs,
    Reuses,
    BytesPooled,
}

/// What a counter reads: a pool's accounting, whatever its size.
pub(super) trait Source: Sync + RefUnwindSafe {
    fn read(&self, figure: Figure) -> u64;
}

/// One live figure of a [`TensorPool`](super::TensorPool). It is 64 bits wide on every target.
#[derive(Clone, Copy)]
pub struct Counter<'a> {
    source: Option<&'a dyn Source>,
    figure: Figure,
}

impl Counter<'_> {
    /// The same as [`get`](Self::get), for code that was written for an `AtomicU64`.
    ///
    /// A figure is a sum of several words, so the ordering makes no difference.
    pub fn load(&self, _ordering: Ordering) -> u64 {
        self.get()
    }

    /// The figure now. Lock-free, on 32-bit targets too.
    ///
    /// To compare several figures, use [`TensorPoolStats::snapshot`].
    pub fn get(&self) -> u64 {
        self.source.map_or(0, |source| source.read(self.figure))
    }
}

impl fmt::Debug for Counter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// The live counters of a pool, from [`TensorPool::counters`](super::TensorPool::counters).
///
/// They count calls through `GlobalAlloc` too, and no call that failed. The default value belongs
/// to no pool, and reads as zeroes.
///
/// ```
/// use tensorheap::TensorPool;
///
/// let pool = TensorPool::default();
/// let counters = pool.counters();
/// drop(pool.acquire(1000)?);
/// assert_eq!(counters.total_bytes_pooled.get(), 1024);
/// assert_eq!(counters.snapshot().total_released, 1);
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TensorPoolStats<'a> {
    /// Buffers handed out.
    pub total_acquired: Counter<'a>,
    /// Buffers that came back, whether or not they were kept.
    pub total_released: Counter<'a>,
    /// Buffers that came fresh from the backing allocator.
    pub total_allocs: Counter<'a>,
    /// Buffers that were idle and were handed out again.
    pub total_reuses: Counter<'a>,
    /// The bytes in the buffers that are idle now.
    pub total_bytes_pooled: Counter<'a>,
}

impl<'a> TensorPoolStats<'a> {
    pub(super) fn new(source: Option<&'a dyn Source>) -> Self {
        let counter = |figure| Counter { source, figure };
        Self {
            total_acquired: counter(Figure::Acquired),
            total_released: counter(Figure::Released),
            total_allocs: counter(Figure::Allocs),
            total_reuses: counter(Figure::Reuses),
            total_bytes_pooled: counter(Figure::BytesPooled),
        }
    }

    /// A consistent copy of the counters. Lock-free: it never waits for a call that is under way.
    pub fn snapshot(&self) -> TensorPoolSnapshot {
        // Releases first: reading one makes the count of its acquisition visible.
        let total_released = self.total_released.get();
        let (total_allocs, total_reuses) = (self.total_allocs.get(), self.total_reuses.get());
        TensorPoolSnapshot {
            total_acquired: total_allocs + total_reuses,
            total_released,
            total_allocs,
            total_reuses,
            total_bytes_pooled: self.total_bytes_pooled.get(),
        }
    }
}

impl Default for TensorPoolStats<'_> {
    fn default() -> Self {
        Self::new(None)
    }
}

/// A copy of a pool's counters.
///
/// Even under load, `total_acquired == total_allocs + total_reuses`,
/// `total_released <= total_acquired`, and `total_bytes_pooled` is within the pool's cap. Every
/// figure is exact when no other call is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct TensorPoolSnapshot {
    /// Buffers handed out.
    pub total_acquired: u64,
    /// Buffers that came back, whether or not they were kept.
    pub total_released: u64,
    /// Buffers that came fresh from the backing allocator.
    pub total_allocs: u64,
    /// Buffers that were idle and were handed out again.
    pub total_reuses: u64,
    /// The bytes in the idle buffers.
    pub total_bytes_pooled: u64,
}
