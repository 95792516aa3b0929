//! A C function that the program can name, change or remove at any time.

use core::marker::PhantomData;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{mem, ptr};

/// An `Option<F>`, where `F` is a function pointer.
pub struct Handler<F>(AtomicPtr<()>, PhantomData<F>);

impl<F: Copy> Handler<F> {
    /// # Safety
    /// `F` is a function pointer.
    pub const unsafe fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub fn set(&self, function: Option<F>) {
        // SAFETY: an optional function pointer is a pointer, or null. Releases to `get`.
        self.0.store(unsafe { mem::transmute_copy(&function) }, Release);
    }

    pub fn get(&self) -> Option<F> {
        // SAFETY: the pointer is null or came from `set`, from which this acquires.
        unsafe { mem::transmute_copy(&self.0.load(Acquire)) }
    }
}
