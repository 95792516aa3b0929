//! A [`TensorPool`] as the front end of another allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use super::TensorPool;
use crate::pool::backing::{self, Fill};
use crate::provenance::{expose_and_borrow, expose_to_miri};

#[inline]
fn or_null<E>(memory: Result<NonNull<u8>, E>) -> *mut u8 {
    let memory = memory.map_or(ptr::null_mut(), NonNull::as_ptr);
    // The caller gets the original, which Miri's leak check can follow.
    expose_to_miri(memory);
    memory
}

// SAFETY: a request gets memory of its rounded layout, which is at least as large and as aligned.
// Rounding depends on the request alone, so the memory is kept, or freed, under that same layout.
unsafe impl<A: GlobalAlloc + ?Sized, const CLASSES: usize, const DEPTH: usize> GlobalAlloc
    for TensorPool<'_, A, CLASSES, DEPTH>
{
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_null(self.obtain(layout, Fill::Anything).map(|(memory, _)| memory))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_null(self.obtain(layout, Fill::Zeroes).map(|(memory, _)| memory))
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller got it from this pool with this layout, so it has the rounded size
        // and is not null.
        unsafe {
            let memory = expose_and_borrow(memory, self.rounding.round(layout).1.size());
            self.recycle(NonNull::new_unchecked(memory), layout);
        }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let Ok(new_layout) = Layout::from_size_align(new_size, layout.align()) else {
            return ptr::null_mut();
        };
        // SAFETY: the caller got it from this pool with this layout, so it has the rounded size.
        let memory = unsafe { expose_and_borrow(memory, self.rounding.round(layout).1.size()) };
        let is_plain = |layout| backing::requested(layout) == layout;
        match (self.rounding.round(layout).0, self.rounding.round(new_layout).0) {
            (None, None) if is_plain(layout) && is_plain(new_layout) => {
                // SAFETY: the backing allocator sees both layouts as they are, so the caller's
                // promises hold for it.
                let realloc = || unsafe { self.backing.realloc(memory, layout, new_size) };
                or_null(self.with_retries(|| NonNull::new(realloc()).ok_or(())))
            }
            (Some(old), Some(new)) if old == new => memory,
            // SAFETY: the old block is the caller's, and both hold the bytes that are copied.
            _ => unsafe {
                let moved = self.alloc(new_layout);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(memory, layout.size().min(new_size));
                    self.dealloc(memory, layout);
                }
                moved
            },
        }
    }
}
