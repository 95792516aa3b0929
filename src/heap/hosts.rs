//! Ready-made options for heaps that get their memory from a host.

#[cfg(feature = "std")]
use core::ptr::NonNull;

use super::{Grant, HeapOptions};

/// Options for a heap that grows with memory from the operating system.
///
/// ```
/// #[global_allocator]
/// static HEAP: tensorheap::Heap<0, tensorheap::GrowFromSystem> = tensorheap::Heap::new();
///
/// fn main() {
///     let samples = vec![1_u8; 5 << 20];
///     assert!(HEAP.stats().capacity >= samples.len());
/// }
/// ```
///
/// It [gives memory back](HeapOptions::GIVES_BACK). On Unix it maps pages itself. Elsewhere it takes
/// the system allocator's locks while it grows or gives back. Options of your own can call its
/// functions from theirs.
#[cfg(feature = "std")]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GrowFromSystem;

#[cfg(feature = "std")]
impl HeapOptions for GrowFromSystem {
    // Pages that are never touched cost nothing, and a large region is the quicker kind.
    const MIN_GROWTH: usize = 1 << 20;
    const GIVES_BACK: bool = true;

    fn grow(len: usize) -> Option<Grant> {
        system::map(len.max(1))
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        // SAFETY: the heap returns a whole grant from `map`, as none of them joins another.
        unsafe { system::unmap(base, len) };
    }

    #[cfg(all(target_os = "linux", not(any(miri, tensorheap_loom, tensorheap_steps))))]
    unsafe fn resize_grant(base: NonNull<u8>, len: usize, new_len: usize) -> Option<Grant> {
        // SAFETY: the bytes are a whole mapping, which keeps its contents and its offset in a page.
        unsafe {
            let moved = system::keeping_errno(|| {
                libc::mremap(base.as_ptr().cast(), len, new_len, libc::MREMAP_MAYMOVE)
            });
            (moved != libc::MAP_FAILED).then(|| Grant::raw(moved.cast(), new_len))
        }
    }
}

/// Pages from the kernel. The C library's allocator would keep much of what goes back to it.
#[cfg(all(feature = "std", unix, not(any(miri, tensorheap_loom, tensorheap_steps))))]
mod system {
    use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};

    use super::{Grant, NonNull};

    /// The heap may go on to succeed with less, and a C caller may look at `errno` after that.
    pub fn keeping_errno<R>(call: impl FnOnce() -> R) -> R {
        // SAFETY: it is this thread's `errno`.
        #[cfg(target_os = "linux")]
        let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        let result = call();
        // SAFETY: likewise.
        #[cfg(target_os = "linux")]
        unsafe {
            errno.write(before)
        };
        result
    }

    pub fn map(len: usize) -> Option<Grant> {
        let (anywhere, access) = (core::ptr::null_mut(), PROT_READ | PROT_WRITE);
        // SAFETY: a new anonymous mapping is zero, and overlaps nothing.
        unsafe {
            let base =
                keeping_errno(|| libc::mmap(anywhere, len, access, MAP_PRIVATE | MAP_ANON, -1, 0));
            (base != MAP_FAILED).then(|| Grant::zeroed(base.cast(), len))
        }
    }

    /// # Safety
    /// The bytes are a whole grant from here, and are not used again.
    pub unsafe fn unmap(base: NonNull<u8>, len: usize) {
        // SAFETY: the caller gives the mapping up.
        keeping_errno(|| unsafe { libc::munmap(base.as_ptr().cast(), len) });
    }
}

#[cfg(all(feature = "std", not(all(unix, not(any(miri, tensorheap_loom, tensorheap_steps))))))]
mod system {
    use core::alloc::{GlobalAlloc, Layout};
    use std::alloc::System;

    use super::{Grant, NonNull};

    pub fn map(len: usize) -> Option<Grant> {
        // SAFETY: the layout is not empty, and the bytes are new and zeroed.
        unsafe {
            let base = NonNull::new(System.alloc_zeroed(Layout::array::<u8>(len).ok()?))?;
            Some(Grant::zeroed(base.as_ptr(), len))
        }
    }

    /// # Safety
    /// The bytes are a whole grant from here, and are not used again.
    pub unsafe fn unmap(base: NonNull<u8>, len: usize) {
        // SAFETY: `map` allocated them with this layout.
        unsafe { System.dealloc(base.as_ptr(), Layout::from_size_align_unchecked(len, 1)) };
    }
}

/// Options for a heap that grows a WebAssembly module's memory, with `memory.grow`.
///
/// ```ignore
/// #[global_allocator]
/// static HEAP: tensorheap::Heap<0, tensorheap::GrowWasmMemory> = tensorheap::Heap::new();
/// ```
///
/// Options of your own can call `GrowWasmMemory::grow` from theirs.
#[cfg(target_arch = "wasm32")]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GrowWasmMemory;

#[cfg(target_arch = "wasm32")]
impl HeapOptions for GrowWasmMemory {
    fn grow(len: usize) -> Option<Grant> {
        const PAGE: usize = 64 * 1024;

        let len = len.checked_next_multiple_of(PAGE)?;
        // A refusal is `usize::MAX`, which overflows here.
        let start = core::arch::wasm32::memory_grow::<0>(len / PAGE).checked_mul(PAGE)?;
        // The heap takes no range that reaches the very end of the address space.
        let len = len.min(usize::MAX - start);
        let base = crate::provenance::outside_memory(start);
        // SAFETY: new pages are zero, belong to whoever asked for them, and are all one memory.
        Some(unsafe { Grant::zeroed(base, len).extendable_to(usize::MAX - start) })
    }
}
