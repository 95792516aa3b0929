//! Exclusive access to the bytes of a block or slot.

use core::fmt;
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use super::forward::forward_to_slice;
use super::state::{Phase, StateWord};

/// The bytes of an allocated block or slot. While it lives, they cannot be freed or guarded again.
///
/// Bytes are zero when the pool first gets them, and after that hold what was last written, by this
/// holder or an earlier one. Taking and dropping a guard are wait-free. If a guard is forgotten, its
/// block stays taken until the pool is dropped.
///
/// ```
/// use tensorheap::{PoolConfig, PoolError, TensorBlockPool};
///
/// let pool = TensorBlockPool::new(PoolConfig::default())?;
/// let id = pool.allocate("conv1")?;
/// let mut bytes = pool.access(id)?;
/// bytes[..2].copy_from_slice(&[1, 2]);
/// assert_eq!(pool.deallocate(id), Err(PoolError::Busy { id }));
/// drop(bytes);
/// pool.deallocate(id)?;
/// # Ok::<(), PoolError>(())
/// ```
pub struct BlockGuard<'a> {
    /// Not a reference: it would outlive the store in `drop` that lets another caller in.
    bytes: NonNull<[u8]>,
    state: &'a StateWord,
}

// SAFETY: it stands for a `&mut [u8]` and a reference to an atomic.
unsafe impl Send for BlockGuard<'_> {}
// SAFETY: as above.
unsafe impl Sync for BlockGuard<'_> {}

impl<'a> BlockGuard<'a> {
    /// # Safety
    /// The caller made `state` `Guarded`. The `len` bytes at `memory` are initialised, and during
    /// `'a` they are neither freed nor otherwise used while that is so.
    #[inline]
    pub(super) unsafe fn new(state: &'a StateWord, memory: *mut u8, len: usize) -> Self {
        // SAFETY: valid bytes are not at null.
        let bytes = unsafe { NonNull::new_unchecked(ptr::slice_from_raw_parts_mut(memory, len)) };
        Self { bytes, state }
    }
}

impl Drop for BlockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.state.publish(self.state.load().with(Phase::Allocated));
    }
}

impl Deref for BlockGuard<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the state is `Guarded`, so the bytes are this guard's.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for BlockGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { self.bytes.as_mut() }
    }
}

forward_to_slice!(BlockGuard<'_>, u8);

impl fmt::Debug for BlockGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockGuard").field("len", &self.len()).finish_non_exhaustive()
    }
}
