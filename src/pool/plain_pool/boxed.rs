//! [`PoolBox`]: the owner of one block.

use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::{Deref, DerefMut};
use core::pin::Pin;
use core::ptr::{self, NonNull};

use crate::free_list::Ticket;
use crate::pool::forward::forward_to_value;

/// A value in a block of a [`Pool`](super::Pool). Dropping it drops the value and frees the block.
///
/// The block is freed even if the value's `Drop` panics. Freeing is wait-free, and may happen on
/// any thread or in an interrupt handler. A box is three words, and so is an `Option` of one.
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
pub struct PoolBox<'a, T> {
    value: NonNull<T>,
    /// Fields are dropped even when `drop` unwinds, so this frees the block in every case.
    block: Block<'a>,
    owns: PhantomData<T>,
}

/// Gives its ticket back when dropped.
struct Block<'a>(Ticket<'a>);

impl Drop for Block<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        unsafe { ptr::read(&self.0) }.give();
    }
}

// SAFETY: a box owns its value as `Box` does, and a ticket may be given back from any thread.
unsafe impl<T: Send> Send for PoolBox<'_, T> {}
// SAFETY: a shared box gives only `&T`.
unsafe impl<T: Sync> Sync for PoolBox<'_, T> {}

impl<'a, T> PoolBox<'a, T> {
    /// # Safety
    /// `value` is the block of `ticket`, lasts for `'a`, and holds a valid `T`.
    #[inline]
    pub(super) unsafe fn new(value: NonNull<T>, ticket: Ticket<'a>) -> Self {
        Self { value, block: Block(ticket), owns: PhantomData }
    }

    /// Moves the value out and frees the block.
    pub fn into_inner(boxed: Self) -> T {
        let (value, ticket) = Self::into_parts(boxed);
        // SAFETY: the block holds a `T`, which nobody else will read or drop.
        let value = unsafe { value.read() };
        ticket.give();
        value
    }

    /// Gives up the box for a pointer to its value, for a C driver or a DMA ring.
    ///
    /// The block stays taken until [`Pool::from_raw`](super::Pool::from_raw) gets the pointer back.
    /// The pointer is valid while the pool is neither moved nor dropped. Wait-free: one atomic update.
    #[must_use = "the block is lost without its pointer"]
    pub fn into_raw(boxed: Self) -> *mut T {
        let (value, ticket) = Self::into_parts(boxed);
        ticket.into_raw();
        value.as_ptr()
    }

    /// Gives up the box for a plain reference. The value is never dropped, and the block stays taken.
    pub fn leak(boxed: Self) -> &'a mut T {
        // SAFETY: the block lasts for `'a`, and without its ticket nobody else can get it.
        unsafe { Self::into_parts(boxed).0.as_mut() }
    }

    pub(super) fn ticket(boxed: &Self) -> &Ticket<'a> {
        &boxed.block.0
    }

    #[inline]
    pub(super) fn into_parts(boxed: Self) -> (NonNull<T>, Ticket<'a>) {
        let boxed = ManuallyDrop::new(boxed);
        // SAFETY: the box is not dropped, so this is the only ticket.
        (boxed.value, unsafe { ptr::read(&boxed.block.0) })
    }
}

impl<T> PoolBox<'static, T> {
    /// Pins the value in its block.
    ///
    /// The pool must last for good, as a `static` does. Otherwise the box could be forgotten and
    /// the pool then moved, with the pinned value in it.
    pub fn into_pin(boxed: Self) -> Pin<Self> {
        // SAFETY: the pool never moves, and the block is reused only after the value is dropped.
        unsafe { Pin::new_unchecked(boxed) }
    }
}

impl<'a, T> PoolBox<'a, MaybeUninit<T>> {
    /// Fills the block with `value`.
    #[inline]
    pub fn write(mut boxed: Self, value: T) -> PoolBox<'a, T> {
        (*boxed).write(value);
        // SAFETY: it was just written.
        unsafe { Self::assume_init(boxed) }
    }

    /// Treats the block as filled.
    ///
    /// # Safety
    /// The block holds a valid `T`.
    #[inline]
    pub unsafe fn assume_init(boxed: Self) -> PoolBox<'a, T> {
        let (value, ticket) = Self::into_parts(boxed);
        // SAFETY: it is the same block, and the caller vouches for the value.
        unsafe { PoolBox::new(value.cast(), ticket) }
    }
}

impl<T> Drop for PoolBox<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the box owns a valid `T`, and does not use it again.
        unsafe { self.value.drop_in_place() };
    }
}

impl<T> Deref for PoolBox<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the box owns a valid `T`.
        unsafe { self.value.as_ref() }
    }
}

impl<T> DerefMut for PoolBox<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns a valid `T`, and is borrowed exclusively.
        unsafe { self.value.as_mut() }
    }
}

forward_to_value!(mut PoolBox);
