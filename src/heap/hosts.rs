//! Ready-made options for heaps that get their memory from a host.

use super::{Grant, HeapOptions};

/// Options for a heap that grows with memory from the operating system's allocator.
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
/// The heap never gives memory back. While it grows, a request takes the system allocator's locks,
/// so a signal handler should use [`allocate_wait_free`](crate::Heap::allocate_wait_free). Options
/// of your own can call `GrowFromSystem::grow` from theirs.
#[cfg(feature = "std")]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GrowFromSystem;

#[cfg(feature = "std")]
impl HeapOptions for GrowFromSystem {
    fn grow(len: usize) -> Option<Grant> {
        use core::alloc::{GlobalAlloc, Layout};
        use core::ptr::NonNull;

        let layout = Layout::array::<u8>(len.max(1)).ok()?;
        // SAFETY: the layout is not empty.
        let base = NonNull::new(unsafe { std::alloc::System.alloc_zeroed(layout) })?;
        // SAFETY: the bytes are new and zeroed, and are never freed.
        Some(unsafe { Grant::zeroed(base.as_ptr(), len) })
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
        // SAFETY: new pages are zero, and belong to whoever asked for them.
        Some(unsafe { Grant::zeroed(crate::provenance::outside_memory(start), len) })
    }
}
