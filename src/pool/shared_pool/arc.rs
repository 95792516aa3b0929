//! [`PoolArc`]: a counted handle to a block.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{Block, Home};
use crate::pool::AsyncBox;
use crate::pool::forward::forward_to_value;
use crate::sync::Word;

/// A count from here up is stuck. Live handles cannot get this far, because each takes memory.
const STUCK_FROM: usize = usize::MAX / 2;
/// Where a stuck count is put back after each change. It lies halfway between [`STUCK_FROM`] and
/// overflow, and no machine can have enough calls under way at once to reach either.
const STUCK: usize = STUCK_FROM + STUCK_FROM / 2;

/// A shared value in a block of a pool, like an `Arc`. The last handle to be dropped drops the
/// value and frees the block.
///
/// [`AsyncBox::share`](crate::AsyncBox::share) and [`SharedPool::share`](super::SharedPool::share)
/// make one from a box. Cloning and dropping are wait-free, and may happen on any core or in an
/// interrupt handler. Each takes one atomic update, and the last drop also frees the block.
///
/// ```
/// use tensorheap::{AsyncBox, AsyncPool};
///
/// static PACKETS: AsyncPool<[u8; 64], 4> = AsyncPool::new();
///
/// let for_logger = AsyncBox::share(PACKETS.try_alloc([7; 64]).unwrap());
/// let for_router = for_logger.clone();
/// std::thread::spawn(move || assert_eq!(for_router[0], 7)).join().unwrap();
/// assert_eq!(PACKETS.free_count(), 3);
/// drop(for_logger);
/// assert_eq!(PACKETS.free_count(), 4);
/// ```
///
/// The count is a word in the pool, beside the blocks, and it cannot overflow. If a program leaks
/// `usize::MAX / 2` handles to one block, the count sticks and that block is never freed.
///
/// A handle can pass to another thread only if its value is both `Send` and `Sync`:
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// let pool: tensorheap::AsyncPool<core::cell::Cell<u8>, 1> = tensorheap::AsyncPool::new();
/// send(tensorheap::AsyncBox::share(pool.try_alloc(0.into()).unwrap()));
/// ```
pub struct PoolArc<'a, T> {
    value: NonNull<T>,
    home: &'a dyn Home,
    index: usize,
    owns: PhantomData<T>,
}

// SAFETY: as for `Arc`: any handle may lend a `&T` or drop the value. Any thread may call `Home`.
unsafe impl<T: Send + Sync> Send for PoolArc<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for PoolArc<'_, T> {}

impl<'a, T> PoolArc<'a, T> {
    /// # Safety
    /// The caller holds block `index` of `home`, and gives it up. It is at `value`, and holds a `T`.
    pub(super) unsafe fn new(value: NonNull<T>, home: &'a dyn Home, index: usize) -> Self {
        let first = Self { value, home, index, owns: PhantomData };
        first.handles().store(1, Relaxed);
        first
    }

    /// How many handles share the value. Other handles may change that at any moment.
    pub fn handle_count(this: &Self) -> usize {
        this.handles().load(Relaxed)
    }

    /// The value, to change, if this is its only handle.
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        // Acquire: pairs with the release in `leave`.
        if this.handles().load(Acquire) != 1 {
            return None;
        }
        // SAFETY: there is no other handle, and this one is borrowed exclusively.
        Some(unsafe { this.value.as_mut() })
    }

    /// Drops this handle. If it was the last, this moves the value out and frees the block.
    ///
    /// If every handle ends here, exactly one call gets the value.
    pub fn into_inner(this: Self) -> Option<T> {
        let this = ManuallyDrop::new(this);
        // SAFETY: the handle is not dropped. If it was the last, nobody else reads the value.
        unsafe { this.leave().map(|_freed_afterwards| this.value.read()) }
    }

    /// Takes this handle off the count. If it was the last, the caller gets the block.
    ///
    /// # Safety
    /// It is called once, and the handle is not used again unless it was the last.
    unsafe fn leave(&self) -> Option<Block<'a>> {
        let handles = self.handles();
        // Releases this handle's reads of the value, and the last handle acquires them all.
        let before = handles.fetch_sub(1, AcqRel);
        keep_stuck(handles, before);
        // SAFETY: the handles held the block between them, and this was the last.
        (before == 1).then(|| unsafe { Block::new(self.home, self.index) })
    }

    fn handles(&self) -> &'a Word {
        // SAFETY: `new` was given one of the pool's blocks.
        unsafe { self.home.handles(self.index) }
    }
}

impl<'a, T> AsyncBox<'a, T> {
    /// Turns the box into the first of many handles to its value, which stays in place. Wait-free.
    pub fn share(boxed: Self) -> PoolArc<'a, T> {
        let (value, block) = Self::into_parts(boxed);
        let block = ManuallyDrop::new(block);
        // SAFETY: the box held that block and its value, and is gone.
        unsafe { PoolArc::new(value, block.home, block.index) }
    }
}

impl<'a, T> From<AsyncBox<'a, T>> for PoolArc<'a, T> {
    fn from(boxed: AsyncBox<'a, T>) -> Self {
        AsyncBox::share(boxed)
    }
}

/// Undoes a change to a count that was stuck `before` it.
fn keep_stuck(handles: &Word, before: usize) {
    if before >= STUCK_FROM {
        handles.store(STUCK, Relaxed);
    }
}

impl<T> Clone for PoolArc<'_, T> {
    fn clone(&self) -> Self {
        let handles = self.handles();
        keep_stuck(handles, handles.fetch_add(1, Relaxed));
        Self { ..*self }
    }
}

// SAFETY: a clone points to the same value.
#[cfg(feature = "stable_deref_trait")]
unsafe impl<T> stable_deref_trait::CloneStableDeref for PoolArc<'_, T> {}

impl<T> Drop for PoolArc<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the handle ends here. If it was the last, it alone has the value.
        unsafe {
            if let Some(_freed_afterwards) = self.leave() {
                self.value.drop_in_place();
            }
        }
    }
}

impl<T> Deref for PoolArc<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the value lives while any handle does, and only a lone handle can change it.
        unsafe { self.value.as_ref() }
    }
}

forward_to_value!(PoolArc);

#[cfg(all(test, not(tensorheap_loom)))]
mod tests {
    use core::mem::forget;

    use super::{PoolArc, Relaxed, STUCK, STUCK_FROM};
    use crate::SharedPool;

    #[test]
    fn a_count_that_leaks_have_raised_sticks_and_keeps_its_block() {
        let pool = SharedPool::<u8, 1>::new();
        let handle = pool.share(pool.alloc(7).unwrap()).unwrap();
        handle.handles().store(STUCK_FROM - 1, Relaxed);
        (0..5).for_each(|_| forget(handle.clone()));
        assert_eq!(PoolArc::handle_count(&handle), STUCK);
        drop(handle.clone());
        assert_eq!(PoolArc::handle_count(&handle), STUCK);
        drop(handle);
        assert_eq!(pool.free_count(), 0);
    }
}
