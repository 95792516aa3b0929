//! The Rust half of `main.c`: the heap, and a `Vec` that lives in it beside C's blocks.

#![no_std]

extern crate alloc;

use alloc::vec::Vec;
use core::ffi::c_void;
use core::hint::black_box;

// For its panic handler.
use semihosting as _;
use tensorheap::{Heap, HeapOptions};
use workload::{Pattern, Random};

struct Tracked;

impl HeapOptions for Tracked {
    const TRACK_BLOCKS: bool = true;
    const COUNTERS: bool = true;
}

#[global_allocator]
static HEAP: Heap<{ 48 * 1024 }, Tracked> = Heap::new();

tensorheap::export_malloc!(HEAP);
tensorheap::export_freertos_heap!(HEAP);

/// Grows a `Vec`, and lets C allocate between the steps.
#[unsafe(no_mangle)]
extern "C" fn rust_grow_vec(seed: u32, between: extern "C" fn()) {
    let random = &mut Random::new(seed);
    let pattern = Pattern(random.bits());
    let (mut bytes, mut source) = (Vec::new(), pattern.bytes());
    for most in [16, 64, 256] {
        bytes.extend(source.by_ref().take(1 + random.below(most)));
        between();
    }
    assert!(HEAP.contains(bytes.as_ptr()));
    pattern.check(black_box(&bytes));
}

#[unsafe(no_mangle)]
extern "C" fn rust_heap_contains(pointer: *const c_void) -> bool {
    HEAP.contains(pointer.cast())
}

/// Checks the heap, which must be at rest, and returns the bytes in use.
#[unsafe(no_mangle)]
extern "C" fn rust_check_heap() -> usize {
    assert_eq!((HEAP.check_at_rest(), HEAP.stats().bad_frees), (Ok(()), 0));
    HEAP.stats().used
}
