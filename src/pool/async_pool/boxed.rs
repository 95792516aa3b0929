//! [`AsyncBox`]: the owner of one block of an [`AsyncPool`](super::AsyncPool).

use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use super::any_pool::AsyncBlock;
use crate::pool::PoolArc;
use crate::pool::forward::forward_to_value;

/// A value in a block of an [`AsyncPool`](super::AsyncPool). Dropping it drops the value, and gives
/// the block to a waiting task or back to the pool.
///
/// It may be dropped on any core or in an interrupt handler. In other ways it is like a
/// [`PoolBox`](crate::PoolBox): the block is freed even if the value's `Drop` panics, and its own
/// functions are called as `AsyncBox::share(boxed)`. A box is four words.
pub struct AsyncBox<'a, T> {
    value: NonNull<T>,
    /// Fields are dropped even when `drop` unwinds, so this frees the block in every case.
    block: AsyncBlock<'a>,
    owns: PhantomData<T>,
}

// SAFETY: a box owns its value as `Box` does, and its block may be freed from any thread.
unsafe impl<T: Send> Send for AsyncBox<'_, T> {}
// SAFETY: a shared box gives only `&T`.
unsafe impl<T: Sync> Sync for AsyncBox<'_, T> {}

impl<'a, T> AsyncBox<'a, T> {
    /// Turns the box into the first of many handles to its value, which stays in place. Wait-free.
    pub fn share(boxed: Self) -> PoolArc<'a, T> {
        let (value, block) = Self::into_parts(boxed);
        let (pool, index) = block.into_parts();
        // SAFETY: the box held that block and its value, and is gone.
        unsafe { PoolArc::new(value, pool, index) }
    }

    /// Moves the value out and frees the block.
    pub fn into_inner(boxed: Self) -> T {
        let (value, _freed_afterwards) = Self::into_parts(boxed);
        // SAFETY: the block holds a `T`, which nobody else will read or drop.
        unsafe { value.read() }
    }

    /// Gives up the box for a pointer to its value, for a C driver or a DMA ring. Wait-free.
    ///
    /// The block stays taken until [`AsyncPool::from_raw`](super::AsyncPool::from_raw) gets the
    /// pointer back. The pointer is valid while the pool is neither moved nor dropped.
    #[must_use = "the block is lost without its pointer"]
    pub fn into_raw(boxed: Self) -> *mut T {
        let (value, block) = Self::into_parts(boxed);
        let (pool, index) = block.into_parts();
        // SAFETY: the box held that block, and is gone.
        unsafe { pool.lend_raw(index) };
        value.as_ptr()
    }

    fn into_parts(boxed: Self) -> (NonNull<T>, AsyncBlock<'a>) {
        let boxed = ManuallyDrop::new(boxed);
        // SAFETY: the box is not dropped, so this is the block's only owner.
        (boxed.value, unsafe { ptr::read(&boxed.block) })
    }
}

impl<'a, T> AsyncBox<'a, MaybeUninit<T>> {
    /// # Safety
    /// The block is from a pool of `T`.
    pub(super) unsafe fn new(block: AsyncBlock<'a>) -> Self {
        let (pool, index) = block.into_parts();
        // SAFETY: the block is the pool's, and is only put together again.
        let (value, block) = unsafe { (pool.address(index), AsyncBlock::new(pool, index)) };
        Self { value: value.cast(), block, owns: PhantomData }
    }

    /// Fills the block with `value`.
    pub fn write(mut boxed: Self, value: T) -> AsyncBox<'a, T> {
        (*boxed).write(value);
        // SAFETY: it was just written.
        unsafe { Self::assume_init(boxed) }
    }

    /// Treats the block as filled.
    ///
    /// # Safety
    /// The block holds a valid `T`.
    pub unsafe fn assume_init(boxed: Self) -> AsyncBox<'a, T> {
        let (value, block) = Self::into_parts(boxed);
        AsyncBox { value: value.cast(), block, owns: PhantomData }
    }
}

impl<T> Drop for AsyncBox<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the box owns a valid `T`, and does not use it again.
        unsafe { self.value.drop_in_place() };
    }
}

impl<T> Deref for AsyncBox<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the box owns a valid `T`.
        unsafe { self.value.as_ref() }
    }
}

impl<T> DerefMut for AsyncBox<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns a valid `T`, and is borrowed exclusively.
        unsafe { self.value.as_mut() }
    }
}

impl<'a, T> From<AsyncBox<'a, T>> for PoolArc<'a, T> {
    fn from(boxed: AsyncBox<'a, T>) -> Self {
        AsyncBox::share(boxed)
    }
}

forward_to_value!(mut AsyncBox);
