//! The allocator traits.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use super::{Heap, HeapOptions, Kinds, Only};
use crate::provenance::expose_to_miri;

#[inline(always)]
fn or_null(block: Option<NonNull<u8>>) -> *mut u8 {
    expose_to_miri(block.map_or(ptr::null_mut(), NonNull::as_ptr))
}

// SAFETY: a granule is handed out only by the call that took its one token, and nothing unwinds.
unsafe impl<const N: usize, O: HeapOptions> GlobalAlloc for Heap<N, O> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches that the layout is not empty.
        or_null(unsafe { self.take(layout) }.ok())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: likewise.
        let take = || NonNull::new(unsafe { self.alloc(layout) }).ok_or(super::AllocError::Full);
        or_null(self.take_zeroed(layout, take).ok())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a live block of this size.
        unsafe { self.give(expose_to_miri(block), layout) };
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block, and for the new size at this alignment.
        or_null(unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            self.resize(
                NonNull::new_unchecked(expose_to_miri(block)),
                layout,
                new_layout,
                Kinds::NONE,
            )
            .ok()
        })
    }
}

// SAFETY: its blocks are the heap's.
unsafe impl<const N: usize, O: HeapOptions> GlobalAlloc for Only<'_, N, O> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_null(self.allocate(layout).ok())
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.heap.dealloc(block, layout) };
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block, and for the new size at this alignment.
        or_null(unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            self.reallocate(NonNull::new_unchecked(expose_to_miri(block)), layout, new_layout).ok()
        })
    }
}

/// Implements the `Allocator` trait of one version of allocator-api2 for `$type`, which has the
/// methods of `$methods`.
macro_rules! impl_allocator {
    ($api:ident, $type:ty, $methods:ident $(, $zeroed:ident)?) => {
        #[cfg(feature = "allocator-api2")]
        const _: () = {
            use $api::alloc::{AllocError, Allocator};

            type Outcome = Result<NonNull<[u8]>, AllocError>;

            fn outcome(block: Result<NonNull<u8>, crate::AllocError>, layout: Layout) -> Outcome {
                let block = block.or(Err(AllocError))?;
                Ok(NonNull::slice_from_raw_parts(block, layout.size()))
            }

            /// Only a reference is an allocator: a `Heap` could move from under its blocks.
            ///
            /// ```compile_fail,E0277
            /// let heap: tensorheap::Heap<4096> = tensorheap::Heap::new();
            /// let moves = allocator_api2::boxed::Box::new_in(1, heap);
            /// ```
            // SAFETY: the heap cannot move or drop while it is borrowed, and every copy of the
            // reference is the same heap.
            unsafe impl<const N: usize, O: HeapOptions> Allocator for $type {
                #[inline]
                fn allocate(&self, layout: Layout) -> Outcome {
                    outcome($methods::allocate(self, layout), layout)
                }

                $(#[inline]
                fn $zeroed(&self, layout: Layout) -> Outcome {
                    outcome($methods::$zeroed(self, layout), layout)
                })?

                #[inline]
                unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
                    // SAFETY: the caller gives up a live block, whose length was reported exactly.
                    unsafe { $methods::deallocate(self, block, layout) };
                }

                #[inline]
                unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
                    // SAFETY: the caller vouches for the block.
                    outcome(unsafe { self.reallocate(block, old, new) }, new)
                }

                #[inline]
                unsafe fn grow_zeroed(
                    &self,
                    block: NonNull<u8>,
                    old: Layout,
                    new: Layout,
                ) -> Outcome {
                    // SAFETY: the caller vouches for the block, and `new` is no smaller than `old`.
                    unsafe {
                        let grown = self.grow(block, old, new)?;
                        grown.cast::<u8>().add(old.size()).write_bytes(0, new.size() - old.size());
                        Ok(grown)
                    }
                }

                #[inline]
                unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Outcome {
                    // SAFETY: the caller vouches for the block.
                    outcome(unsafe { self.reallocate(block, old, new) }, new)
                }
            }
        };
    };
}

impl_allocator!(allocator_api2, &Heap<N, O>, Heap, allocate_zeroed);
impl_allocator!(allocator_api2_02, &Heap<N, O>, Heap, allocate_zeroed);
impl_allocator!(allocator_api2, Only<'_, N, O>, Only);
impl_allocator!(allocator_api2_02, Only<'_, N, O>, Only);
