//! [`BlockLease`]: a block that is freed when its owner is dropped.

use core::fmt;
use core::mem::ManuallyDrop;

use super::TensorBlockPool;
use crate::pool::backing::{Backing, Global};
use crate::pool::guard::deref_to_guard;
use crate::pool::state::{Phase, index_of};
use crate::pool::{BlockGuard, PoolError};

/// An allocated block of a [`TensorBlockPool`], as its bytes. Dropping it frees the block, so an
/// early return or a panic cannot leak it.
///
/// A lease also acts as the block's [guard](BlockGuard): while it lives, `access` and `deallocate`
/// refuse the block's id as `Busy`. Dropping it is wait-free, and may happen on any thread.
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
pub struct BlockLease<'a, A: Backing + ?Sized = Global> {
    pool: &'a TensorBlockPool<'a, A>,
    id: u64,
    /// Never dropped, which would let other callers at the block before it is freed.
    guard: ManuallyDrop<BlockGuard<'a>>,
}

impl<A: Backing + ?Sized> TensorBlockPool<'_, A> {
    /// As [`allocate`](Self::allocate), but returns the block's bytes in an owner that frees the
    /// block when it is dropped. Lock-free.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate).
    pub fn lease(&self, owner: &str) -> Result<BlockLease<'_, A>, PoolError> {
        let (id, entry) = self.allocate_as(owner, Phase::Guarded)?;
        // SAFETY: this call made the state `Guarded`.
        let guard = ManuallyDrop::new(unsafe { self.guard(entry) });
        Ok(BlockLease { pool: self, id, guard })
    }

    /// Puts a block that is already allocated under a lease: one from
    /// [`allocate_reserved`](Self::allocate_reserved), for example. Wait-free.
    ///
    /// # Errors
    /// As for [`deallocate`](Self::deallocate).
    pub fn adopt(&self, block_id: u64) -> Result<BlockLease<'_, A>, PoolError> {
        let guard = ManuallyDrop::new(self.access(block_id)?);
        Ok(BlockLease { pool: self, id: block_id, guard })
    }
}

impl<A: Backing + ?Sized> BlockLease<'_, A> {
    /// The block's id, for [`get_block`](TensorBlockPool::get_block).
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Ends the lease and keeps the block allocated. The caller must deallocate the id.
    #[must_use = "the block stays allocated until its id is deallocated"]
    pub fn into_id(self) -> u64 {
        let lease = ManuallyDrop::new(self);
        // SAFETY: the lease is not dropped, so this is the last use of its guard.
        unsafe { lease.guard.end_as(|allocated| allocated) };
        lease.id
    }
}

impl<A: Backing + ?Sized> Drop for BlockLease<'_, A> {
    fn drop(&mut self) {
        // SAFETY: this is the last use of the guard.
        unsafe { self.guard.end_as(|allocated| allocated.next(Phase::Deallocated)) };
        self.pool.finish_deallocation(index_of(self.id));
    }
}

deref_to_guard!(BlockLease);

impl<A: Backing + ?Sized> fmt::Debug for BlockLease<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockLease").field("id", &self.id).field("len", &self.len()).finish()
    }
}
