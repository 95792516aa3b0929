//! The heap as a library for C. `include/tensorheap.h` describes each function.

#![no_std]

#[cfg(all(target_os = "none", not(feature = "cmake")))]
compile_error!(
    "build the C library with CMake, as docs/c.md shows: Cargo's archive would replace libm and memcpy"
);

mod blocks;
mod codes;
mod handler;
mod inspect;
mod options;
#[cfg(feature = "owners")]
mod owners;
mod platform;
mod regions;

use options::Options;

static HEAP: tensorheap::Heap<{ options::SIZE }, Options> = tensorheap::Heap::new();

#[cfg(feature = "malloc")]
tensorheap::export_malloc!(HEAP);
#[cfg(feature = "freertos")]
tensorheap::export_freertos_heap!(HEAP, for heap_tensorheap);

/// Makes the heap as it was at start-up. With `malloc`, the C library would lose its own blocks.
///
/// # Safety
/// No call is in progress, and no block is used again.
#[cfg(all(feature = "freertos", not(feature = "malloc")))]
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_port_reset() {
    // SAFETY: a heap is one `UnsafeCell`, all zeroes is its empty state, and nobody is using it.
    unsafe { (&raw const HEAP).cast_mut().write_bytes(0, 1) };
    #[cfg(feature = "owners")]
    owners::tasks::forget_all();
    regions::start_again();
}
