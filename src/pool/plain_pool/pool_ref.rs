//! [`PoolRef`]: a reference to a [`Pool`] that does not name its size.

use core::fmt;
use core::mem::MaybeUninit;
use core::panic::RefUnwindSafe;

use super::{FromRawError, Full, Pool, PoolBox, PoolStorage};
use crate::pool::reference::{pool_reference, taking_methods};

type Uninit<'a, T> = PoolBox<'a, MaybeUninit<T>>;

/// A reference to a [`Pool`] of any size and storage, so that a driver need not be generic over them.
///
/// Its methods are those of the pool, at the cost of one indirect call. It is two words, and `Copy`.
///
/// ```
/// use tensorheap::{Pool, PoolBox, PoolRef};
///
/// struct Uart {
///     buffers: PoolRef<'static, [u8; 64]>,
/// }
///
/// impl Uart {
///     fn receive(&self) -> Option<PoolBox<'static, [u8; 64]>> {
///         self.buffers.alloc([0; 64]).ok()
///     }
/// }
///
/// static BUFFERS: Pool<[u8; 64], 4> = Pool::new();
/// static UART: Uart = Uart { buffers: BUFFERS.to_ref() };
/// assert!(UART.receive().is_some());
/// ```
pub struct PoolRef<'a, T> {
    pool: &'a dyn AnyPool<T>,
}

pool_reference!(PoolRef);

impl<T, const N: usize, S: PoolStorage> Pool<T, N, S> {
    /// A reference to this pool whose type has no `N`.
    pub const fn to_ref(&self) -> PoolRef<'_, T> {
        PoolRef { pool: self }
    }
}

impl<'a, T> PoolRef<'a, T> {
    taking_methods!(Self, PoolBox<'a>, alloc, alloc_uninit, alloc_leaving, alloc_uninit_leaving);

    /// As [`Pool::alloc_uninit_leaving`].
    pub fn alloc_uninit_leaving(
        self,
        reserve: usize,
    ) -> Result<PoolBox<'a, MaybeUninit<T>>, Full<()>> {
        self.pool.take(reserve)
    }

    /// As [`Pool::from_raw_uninit`].
    ///
    /// # Safety
    /// As for that method.
    pub unsafe fn from_raw_uninit(
        self,
        pointer: *mut MaybeUninit<T>,
    ) -> Result<PoolBox<'a, MaybeUninit<T>>, FromRawError> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.reclaim(pointer) }
    }
}

impl<'a, T, const N: usize, S: PoolStorage> From<&'a Pool<T, N, S>> for PoolRef<'a, T> {
    fn from(pool: &'a Pool<T, N, S>) -> Self {
        pool.to_ref()
    }
}

impl<T> fmt::Debug for PoolRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (capacity, free) = (self.capacity(), self.free_count());
        f.debug_struct("PoolRef").field("capacity", &capacity).field("free", &free).finish()
    }
}

/// A [`Pool`], whatever its size and storage. Being a trait object, it links only the kind of free
/// list that the pool has.
trait AnyPool<T>: RefUnwindSafe {
    fn take(&self, reserve: usize) -> Result<Uninit<'_, T>, Full<()>>;

    /// # Safety
    /// As for [`Pool::from_raw_uninit`].
    unsafe fn reclaim(&self, pointer: *mut MaybeUninit<T>) -> Result<Uninit<'_, T>, FromRawError>;

    fn capacity(&self) -> usize;
    fn free_count(&self) -> usize;
    fn min_free(&self) -> usize;
}

impl<T, const N: usize, S: PoolStorage> AnyPool<T> for Pool<T, N, S> {
    fn take(&self, reserve: usize) -> Result<Uninit<'_, T>, Full<()>> {
        self.alloc_uninit_leaving(reserve)
    }

    unsafe fn reclaim(&self, pointer: *mut MaybeUninit<T>) -> Result<Uninit<'_, T>, FromRawError> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.from_raw_uninit(pointer) }
    }

    fn capacity(&self) -> usize {
        N
    }

    fn free_count(&self) -> usize {
        self.free_count()
    }

    fn min_free(&self) -> usize {
        self.min_free()
    }
}
