//! The control, and not an example: a heap behind a spin lock.
//!
//! A handler that interrupts the lock's holder spins for ever. That the image hangs shows that the
//! test's interrupts do land inside the allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ops::Deref;

use spin::mutex::SpinMutex;
use tensorheap::Heap;

pub struct SpinLocked<const N: usize> {
    lock: SpinMutex<()>,
    heap: Heap<N>,
}

impl<const N: usize> SpinLocked<N> {
    pub const fn new() -> Self {
        Self { lock: SpinMutex::new(()), heap: Heap::new() }
    }
}

impl<const N: usize> Deref for SpinLocked<N> {
    type Target = Heap<N>;

    fn deref(&self) -> &Heap<N> {
        &self.heap
    }
}

// SAFETY: every call goes to the heap.
unsafe impl<const N: usize> GlobalAlloc for SpinLocked<N> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _held = self.lock.lock();
        // SAFETY: the contract is the same.
        unsafe { self.heap.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _held = self.lock.lock();
        // SAFETY: the contract is the same.
        unsafe { self.heap.dealloc(block, layout) }
    }
}
