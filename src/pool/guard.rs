//! Exclusive access to the bytes of a block or slot.

use core::fmt;
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use super::state::{Phase, State, StateWord};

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

    /// Lets other callers at the block again, in the state that `to` makes of its allocated one.
    ///
    /// # Safety
    /// The guard is not used or dropped afterwards.
    #[inline]
    pub(super) unsafe fn end_as(&self, to: impl FnOnce(State) -> State) {
        self.state.publish(to(self.state.load().with(Phase::Allocated)));
    }
}

impl Drop for BlockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the last use of the guard.
        unsafe { self.end_as(|allocated| allocated) };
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

// SAFETY: the bytes are in the backing allocator's memory, and do not move with the guard.
#[cfg(feature = "stable_deref_trait")]
unsafe impl stable_deref_trait::StableDeref for BlockGuard<'_> {}

impl AsRef<[u8]> for BlockGuard<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for BlockGuard<'_> {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// Makes `$lease<'_, A>` stand for the bytes of its field `guard`.
macro_rules! deref_to_guard {
    ($lease:ident) => {
        impl<A: Backing + ?Sized> core::ops::Deref for $lease<'_, A> {
            type Target = [u8];

            fn deref(&self) -> &[u8] {
                &self.guard
            }
        }

        impl<A: Backing + ?Sized> core::ops::DerefMut for $lease<'_, A> {
            fn deref_mut(&mut self) -> &mut [u8] {
                &mut self.guard
            }
        }

        // SAFETY: as for the guard.
        #[cfg(feature = "stable_deref_trait")]
        unsafe impl<A: Backing + ?Sized> stable_deref_trait::StableDeref for $lease<'_, A> {}

        impl<A: Backing + ?Sized> AsRef<[u8]> for $lease<'_, A> {
            fn as_ref(&self) -> &[u8] {
                self
            }
        }

        impl<A: Backing + ?Sized> AsMut<[u8]> for $lease<'_, A> {
            fn as_mut(&mut self) -> &mut [u8] {
                self
            }
        }
    };
}
pub(super) use deref_to_guard;

impl fmt::Debug for BlockGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockGuard").field("len", &self.len()).finish_non_exhaustive()
    }
}
