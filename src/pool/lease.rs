//! [`Lease`]: a block or slot that is freed when its owner is dropped.

use core::fmt;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::panic::{RefUnwindSafe, UnwindSafe};

use super::BlockGuard;
use super::forward::forward_to_slice;
use super::state::index_of;

/// A block of a [`TensorBlockPool`](super::TensorBlockPool) or a slot of a
/// [`TensorMemoryPool`](super::TensorMemoryPool), as its bytes. Dropping it frees them, so they cannot
/// be freed twice, go to the wrong pool, or leak at an early return or a panic.
///
/// While a lease lives, `access` and `deallocate` refuse its id as `Busy`. Dropping it is wait-free,
/// and may happen on any thread.
///
/// ```
/// use tensorheap::{PoolConfig, PoolError, TensorBlockPool};
///
/// fn run_layer(pool: &TensorBlockPool) -> Result<(), PoolError> {
///     let mut input = pool.lease("input")?;
///     input.fill(1);
///     let mut output = pool.lease("output")?; // If this fails, `input` is freed.
///     output.copy_from_slice(&input);
///     Ok(())
/// }
///
/// let config = PoolConfig { initial_blocks: 1, allow_growth: false, ..PoolConfig::default() };
/// let pool = TensorBlockPool::new(config)?;
/// assert_eq!(run_layer(&pool), Err(PoolError::Full { capacity: 1 }));
/// assert_eq!(pool.free_count(), 1);
/// # Ok::<(), PoolError>(())
/// ```
#[must_use = "dropping a lease frees its block"]
pub struct Lease<'a> {
    pool: &'a dyn Lender,
    id: u64,
    tick: u64,
    /// Never dropped, which would let other callers at the block before it is freed.
    guard: ManuallyDrop<BlockGuard<'a>>,
}

/// A pool that gives leases, whatever its allocator.
pub(super) trait Lender {
    /// Frees entry `index` as of `tick`. It touches only atomics, so any thread may call it.
    ///
    /// # Safety
    /// The caller has that entry's guard, and neither uses nor drops it afterwards.
    unsafe fn end_lease(&self, index: usize, tick: u64);
}

// SAFETY: a guard is `Send`, and any thread may end a lease.
unsafe impl Send for Lease<'_> {}
// SAFETY: a shared lease gives only its id and its bytes.
unsafe impl Sync for Lease<'_> {}

impl UnwindSafe for Lease<'_> {}
impl RefUnwindSafe for Lease<'_> {}

impl<'a> Lease<'a> {
    /// # Safety
    /// `guard` is that of `id` in `pool`.
    #[inline]
    pub(super) unsafe fn new(pool: &'a dyn Lender, id: u64, guard: BlockGuard<'a>) -> Self {
        Self { pool, id, tick: 0, guard: ManuallyDrop::new(guard) }
    }

    /// Its id, for the pool's `get_block` or `get_slot`.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Sets the tick from which a slot counts as idle once the lease is dropped, if that is later
    /// than the tick of its allocation. A `TensorBlockPool` keeps no times.
    pub fn set_tick(&mut self, tick: u64) {
        self.tick = tick;
    }

    /// Ends the lease and keeps the block allocated. The caller must deallocate the id.
    #[must_use = "the block stays allocated until its id is deallocated"]
    pub fn into_id(self) -> u64 {
        let mut lease = ManuallyDrop::new(self);
        // SAFETY: the lease is not dropped, so this is the last use of its guard.
        unsafe { ManuallyDrop::drop(&mut lease.guard) };
        lease.id
    }
}

impl Drop for Lease<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `new` was given that guard, and it is never dropped.
        unsafe { self.pool.end_lease(index_of(self.id), self.tick) };
    }
}

impl Deref for Lease<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.guard
    }
}

impl DerefMut for Lease<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.guard
    }
}

forward_to_slice!(Lease<'_>, u8);

impl fmt::Debug for Lease<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("id", &self.id).field("len", &self.len()).finish()
    }
}
