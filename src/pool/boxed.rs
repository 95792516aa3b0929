//! [`PoolBox`]: the owner of one block.

use core::borrow::BorrowMut;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::{Deref, DerefMut};
use core::pin::Pin;
use core::ptr::{self, NonNull};

use super::forward::forward_to_value;
use super::plain_pool::PlainBlock;
use super::shared_pool::Block;

/// A value in a block of a [`Pool`](super::Pool). Dropping it drops the value and frees the block.
///
/// The block is freed even if the value's `Drop` panics. Freeing is wait-free, and may happen on
/// any thread or in an interrupt handler. A box is three words, and so is an `Option` of one.
///
/// The last parameter is the way back to the pool, and is never written out: an
/// [`AsyncPool`](super::AsyncPool)'s box is called [`AsyncBox`].
///
/// As with `Box`, its own functions are called as `PoolBox::into_inner(boxed)`, so that they do
/// not hide the value's methods.
///
/// ```
/// use tensorheap::{Pool, PoolBox};
///
/// let pool: Pool<String, 1> = Pool::new();
/// let mut name = pool.alloc(String::from("conv")).unwrap();
/// name.push('1');
/// assert_eq!(PoolBox::into_inner(name), "conv1");
/// assert_eq!(pool.free_count(), 1);
/// ```
///
/// # What does not compile
/// A box is `Send` and `Sync` exactly when its value is. So an `Rc` cannot leave its thread:
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// let pool: tensorheap::Pool<std::rc::Rc<u8>, 1> = tensorheap::Pool::new();
/// send(pool.alloc(std::rc::Rc::new(0)).unwrap());
/// ```
///
/// A `Cell` cannot be shared:
///
/// ```compile_fail,E0277
/// fn share(_: &impl Sync) {}
/// let pool: tensorheap::Pool<core::cell::Cell<u8>, 1> = tensorheap::Pool::new();
/// share(&pool.alloc(core::cell::Cell::new(0)).unwrap());
/// ```
///
/// A box cannot outlive its pool:
///
/// ```compile_fail,E0505
/// let pool: tensorheap::Pool<u8, 1> = tensorheap::Pool::new();
/// let boxed = pool.alloc(0).unwrap();
/// drop(pool);
/// drop(boxed);
/// ```
///
/// A pool cannot outlive the storage that it was lent:
///
/// ```compile_fail,E0597
/// let pool = {
///     let mut storage = [core::mem::MaybeUninit::<u8>::uninit(); 1];
///     tensorheap::Pool::with_storage(&mut storage)
/// };
/// pool.alloc(0).unwrap();
/// ```
///
/// And a raw pointer cannot be freed without `unsafe`:
///
/// ```compile_fail,E0133
/// let pool: tensorheap::Pool<u8, 1> = tensorheap::Pool::new();
/// let raw = tensorheap::PoolBox::into_raw(pool.alloc(0).unwrap());
/// drop(pool.from_raw(raw));
/// ```
pub struct PoolBox<'a, T, B = PlainBlock<'a>> {
    value: NonNull<T>,
    /// Fields are dropped even when `drop` unwinds, so this frees the block in every case.
    block: B,
    owns: PhantomData<(&'a (), T)>,
}

/// The [`PoolBox`] of an [`AsyncPool`](super::AsyncPool). Dropping it gives the block to a waiting
/// task, or back to the pool. It is four words.
pub type AsyncBox<'a, T> = PoolBox<'a, T, Block<'a>>;

/// A taken block of some kind of pool. Dropping it, on any thread, frees the block.
pub trait BoxedBlock {
    /// Leaves the block taken, for its pool's `from_raw`.
    fn into_raw(self);
}

// SAFETY: a box owns its value as `Box` does, and its block may be freed from any thread.
unsafe impl<T: Send, B> Send for PoolBox<'_, T, B> {}
// SAFETY: a shared box gives only `&T`.
unsafe impl<T: Sync, B> Sync for PoolBox<'_, T, B> {}

impl<'a, T, B: BoxedBlock> PoolBox<'a, T, B> {
    /// # Safety
    /// `value` is the address of `block`, lasts for `'a`, and holds a valid `T`.
    #[inline]
    pub(super) unsafe fn new(value: NonNull<T>, block: B) -> Self {
        Self { value, block, owns: PhantomData }
    }

    /// Moves the value out and frees the block.
    pub fn into_inner(boxed: Self) -> T {
        let (value, _freed_afterwards) = Self::into_parts(boxed);
        // SAFETY: the block holds a `T`, which nobody else will read or drop.
        unsafe { value.read() }
    }

    /// Gives up the box for a pointer to its value, for a C driver or a DMA ring.
    ///
    /// The block stays taken until its pool's [`from_raw`](super::Pool::from_raw) gets the pointer back.
    /// The pointer is valid while the pool is neither moved nor dropped. Wait-free: one atomic update.
    #[must_use = "the block is lost without its pointer"]
    pub fn into_raw(boxed: Self) -> *mut T {
        let (value, block) = Self::into_parts(boxed);
        block.into_raw();
        value.as_ptr()
    }

    /// Gives up the box for a plain reference. The value is never dropped, and the block stays taken.
    pub fn leak(boxed: Self) -> &'a mut T {
        // SAFETY: the block lasts for `'a`, and is never freed, so nobody else can get it.
        unsafe { ManuallyDrop::new(boxed).value.as_mut() }
    }

    pub(super) fn block(boxed: &Self) -> &B {
        &boxed.block
    }

    #[inline]
    pub(super) fn into_parts(boxed: Self) -> (NonNull<T>, B) {
        let boxed = ManuallyDrop::new(boxed);
        // SAFETY: the box is not dropped, so this is the block's only owner.
        (boxed.value, unsafe { ptr::read(&boxed.block) })
    }
}

impl<T, B: BoxedBlock> PoolBox<'static, T, B> {
    /// Pins the value in its block.
    ///
    /// The pool must last for good, as a `static` does. Otherwise the box could be forgotten and
    /// the pool then moved, with the pinned value in it.
    pub fn into_pin(boxed: Self) -> Pin<Self> {
        // SAFETY: the pool never moves, and the block is reused only after the value is dropped.
        unsafe { Pin::new_unchecked(boxed) }
    }
}

impl<'a, T, B: BoxedBlock> PoolBox<'a, MaybeUninit<T>, B> {
    /// Fills the block with `value`.
    #[inline]
    pub fn write(mut boxed: Self, value: T) -> PoolBox<'a, T, B> {
        (*boxed).write(value);
        // SAFETY: it was just written.
        unsafe { Self::assume_init(boxed) }
    }

    /// Treats the block as filled.
    ///
    /// # Safety
    /// The block holds a valid `T`.
    #[inline]
    pub unsafe fn assume_init(boxed: Self) -> PoolBox<'a, T, B> {
        let (value, block) = Self::into_parts(boxed);
        // SAFETY: it is the same block, and the caller vouches for the value.
        unsafe { PoolBox::new(value.cast(), block) }
    }
}

impl<T, B> Drop for PoolBox<'_, T, B> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the box owns a valid `T`, and does not use it again.
        unsafe { self.value.drop_in_place() };
    }
}

impl<T, B> Deref for PoolBox<'_, T, B> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the box owns a valid `T`.
        unsafe { self.value.as_ref() }
    }
}

impl<T, B> DerefMut for PoolBox<'_, T, B> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns a valid `T`, and is borrowed exclusively.
        unsafe { self.value.as_mut() }
    }
}

impl<T, B> AsMut<T> for PoolBox<'_, T, B> {
    fn as_mut(&mut self) -> &mut T {
        self
    }
}

impl<T, B> BorrowMut<T> for PoolBox<'_, T, B> {
    fn borrow_mut(&mut self) -> &mut T {
        self
    }
}

forward_to_value!(PoolBox, B);
