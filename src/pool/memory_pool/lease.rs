//! [`SlotLease`]: a slot that is freed when its owner is dropped.

use core::fmt;
use core::mem::ManuallyDrop;

use super::{Entry, TensorMemoryPool};
use crate::pool::backing::{Backing, Global};
use crate::pool::guard::deref_to_guard;
use crate::pool::state::{Phase, index_of};
use crate::pool::{BlockGuard, PoolError};

/// A slot of a [`TensorMemoryPool`] that is in use, as its bytes. Dropping it makes the slot idle,
/// so an early return or a panic cannot leak it.
///
/// The slot counts as idle from the tick of its allocation, or from a later one given to
/// [`set_tick`](Self::set_tick). While the lease lives, `access` and `deallocate` refuse the slot's
/// id as `Busy`. Dropping it is wait-free, and may happen on any thread.
///
/// ```
/// use tensorheap::TensorMemoryPool;
///
/// let pool = TensorMemoryPool::new(8)?;
/// let mut frame = pool.lease(3000, 1)?;
/// frame.fill(7);
/// frame.set_tick(5);
/// drop(frame);
/// assert!(pool.slots().all(|slot| !slot.in_use && slot.last_used_tick == 5));
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
#[must_use = "dropping a lease frees its slot"]
pub struct SlotLease<'a, A: Backing + ?Sized = Global> {
    pool: &'a TensorMemoryPool<'a, A>,
    entry: &'a Entry,
    id: u64,
    tick: u64,
    /// Never dropped, which would let other callers at the slot before it is freed.
    guard: ManuallyDrop<BlockGuard<'a>>,
}

impl<A: Backing + ?Sized> TensorMemoryPool<'_, A> {
    /// As [`try_allocate`](Self::try_allocate), but returns the slot's bytes in an owner that frees
    /// the slot when it is dropped. Lock-free.
    ///
    /// # Errors
    /// As for [`try_allocate`](Self::try_allocate).
    pub fn lease(&self, requested_bytes: u64, tick: u64) -> Result<SlotLease<'_, A>, PoolError> {
        let (id, entry) = self.allocate_as(requested_bytes, tick, Phase::Guarded)?;
        // SAFETY: this call made the state `Guarded`.
        let guard = ManuallyDrop::new(unsafe { self.guard(entry) });
        Ok(SlotLease { pool: self, entry, id, tick, guard })
    }

    /// Puts a slot that is already in use under a lease. Wait-free.
    ///
    /// # Errors
    /// As for [`try_deallocate`](Self::try_deallocate).
    pub fn adopt(&self, slot_id: u64) -> Result<SlotLease<'_, A>, PoolError> {
        let (entry, guard) = (self.table.entry(slot_id)?, ManuallyDrop::new(self.access(slot_id)?));
        Ok(SlotLease { pool: self, entry, id: slot_id, tick: 0, guard })
    }
}

impl<A: Backing + ?Sized> SlotLease<'_, A> {
    /// The slot's id, for [`get_slot`](TensorMemoryPool::get_slot).
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Sets the tick from which the slot counts as idle once the lease is dropped.
    pub fn set_tick(&mut self, tick: u64) {
        self.tick = tick;
    }

    /// Ends the lease and keeps the slot in use. The caller must deallocate the id.
    #[must_use = "the slot stays in use until its id is deallocated"]
    pub fn into_id(self) -> u64 {
        let lease = ManuallyDrop::new(self);
        // SAFETY: the lease is not dropped, so this is the last use of its guard.
        unsafe { lease.guard.end_as(|allocated| allocated) };
        lease.id
    }
}

impl<A: Backing + ?Sized> Drop for SlotLease<'_, A> {
    fn drop(&mut self) {
        self.pool.release(index_of(self.id), self.entry, self.tick);
    }
}

deref_to_guard!(SlotLease);

impl<A: Backing + ?Sized> fmt::Debug for SlotLease<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotLease").field("id", &self.id).field("len", &self.len()).finish()
    }
}
