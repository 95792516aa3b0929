//! [`SharedPool`]: a [`Pool`] whose blocks can have several owners.

mod arc;
mod home;

use core::fmt;
use core::ops::Deref;

pub use self::arc::PoolArc;
pub(super) use self::home::{Block, Home};
use super::{Full, Inline, Pool, PoolBox, PoolStorage};
use crate::sync::{Word, array_of, const_unless_loom, constant};

/// A [`Pool`] with a count beside each block, so that a box can become a [`PoolArc`].
///
/// It dereferences to its `Pool` and has all of that type's methods, promises and costs. The counts
/// add a word for each block. An [`AsyncPool`](super::AsyncPool) has such counts too.
///
/// ```
/// use tensorheap::SharedPool;
///
/// static FRAMES: SharedPool<[u8; 64], 4> = SharedPool::new();
///
/// let mut frame = FRAMES.alloc([0; 64]).unwrap();
/// frame[0] = 7;
/// let for_display = FRAMES.share(frame).unwrap();
/// let for_recorder = for_display.clone();
/// drop(for_display);
/// assert_eq!((for_recorder[0], FRAMES.free_count()), (7, 3));
/// ```
#[repr(C)]
pub struct SharedPool<T, const N: usize, S: PoolStorage = Inline> {
    handles: [Word; N],
    pool: Pool<T, N, S>,
}

impl<T, const N: usize> SharedPool<T, N> {
    const_unless_loom! {
        /// A pool that holds its own blocks, all free. It is all zeroes, as a new `Pool` is.
        pub const fn new() -> Self {
            constant!(Self::from_pool(Pool::new()))
        }
    }
}

impl<T, const N: usize, S: PoolStorage> SharedPool<T, N, S> {
    const_unless_loom! {
        /// Adds the counts to `pool`. Use it for a pool over [your own storage](Pool::with_storage).
        pub const fn from_pool(pool: Pool<T, N, S>) -> Self {
            Self { handles: array_of![Word::new(0); N], pool }
        }
    }

    /// Moves `value` into a free block, and shares it at once. Lock-free.
    ///
    /// # Errors
    /// [`Full`], with the value, if no block is free.
    pub fn alloc_shared(&self, value: T) -> Result<PoolArc<'_, T>, Full<T>> {
        self.share(self.pool.alloc(value)?).map_err(|boxed| Full(PoolBox::into_inner(boxed)))
    }

    /// Turns a box from this pool into the first handle to its value, which stays in place. Wait-free.
    ///
    /// # Errors
    /// The box comes back unchanged if it is from another pool.
    pub fn share<'a>(&'a self, boxed: PoolBox<'a, T>) -> Result<PoolArc<'a, T>, PoolBox<'a, T>> {
        let (value, index) = self.pool.detach(boxed)?;
        // SAFETY: the box held that block and its value, and is gone.
        Ok(unsafe { PoolArc::new(value, self, index) })
    }
}

impl<T, const N: usize, S: PoolStorage> Home for SharedPool<T, N, S> {
    unsafe fn give_up(&self, index: usize, as_raw: bool) {
        // SAFETY: the caller makes the same promise.
        unsafe { self.pool.give_up_index(index, as_raw) };
    }

    unsafe fn handles(&self, index: usize) -> &Word {
        // SAFETY: the pool has that block, so the index is below `N`.
        unsafe { self.handles.get_unchecked(index) }
    }
}

impl<T, const N: usize, S: PoolStorage> Deref for SharedPool<T, N, S> {
    type Target = Pool<T, N, S>;

    fn deref(&self) -> &Pool<T, N, S> {
        &self.pool
    }
}

impl<T, const N: usize> Default for SharedPool<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize, S: PoolStorage> fmt::Debug for SharedPool<T, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let free = self.free_count();
        f.debug_struct("SharedPool").field("capacity", &N).field("free", &free).finish()
    }
}
