//! The library's atomic operations and nobody else's, compiled for RISC-V. It is never run:
//! `firmware/measure/tests/reservations.rs` reads its assembly.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;
use core::pin::pin;

use tensorheap::arena::Storage;
use tensorheap::graph::AdaptiveMemoryManager;
use tensorheap::policy::SharedAccessTracker;
use tensorheap::{
    AsyncBox, AsyncPool, Heap, Pool, PoolBox, TensorBlockPool, TensorMemoryPool, TensorPool,
};

#[global_allocator]
static HEAP: Heap<{ 1 << 20 }> = Heap::new();

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}

/// A value about which the compiler knows nothing.
fn any<T>() -> T {
    // SAFETY: this is never run.
    unsafe { black_box(core::ptr::dangling::<T>()).read() }
}

/// Keeps each call, as one arm of a branch that the compiler cannot decide.
macro_rules! keep {
    ($($call:expr),* $(,)?) => {$(
        if any() {
            let _ = black_box($call);
        }
    )*};
}

#[unsafe(no_mangle)]
fn heap() {
    keep!(HEAP.allocate(any()), HEAP.allocate_wait_free(any()), HEAP.trim(), HEAP.stats());
    // SAFETY: this is never run.
    unsafe {
        keep!(HEAP.realloc(any(), any(), any()), HEAP.dealloc(any(), any()));
    }
    keep!(HEAP.add_region(any()));
}

#[unsafe(no_mangle)]
fn pool(pool: &Pool<Layout, 5000>) {
    keep!(pool.alloc(any()), pool.alloc_leaving(any(), any()), PoolBox::<Layout>::into_raw(any()));
    // SAFETY: this is never run.
    keep!(unsafe { pool.from_raw(any()) });
}

#[unsafe(no_mangle)]
fn async_pool(pool: &AsyncPool<Layout, 100>) {
    keep!(pin!(pool.alloc_leaving(any(), any())).poll(any()));
    keep!(pool.try_alloc(any()).map(|boxed| AsyncBox::share(boxed).clone()));
}

#[unsafe(no_mangle)]
fn tensor_pools(
    blocks: &TensorBlockPool<'_>,
    slots: &TensorMemoryPool<'_>,
    cache: &TensorPool<'_>,
) {
    keep!(blocks.allocate(any()), blocks.access(any()), blocks.deallocate(any()));
    keep!(blocks.reserve(any(), any()), blocks.release_reservation(any()));
    keep!(slots.try_allocate(any(), any()), slots.try_deallocate(any(), any()));
    keep!(slots.evict_idle(any(), any()), cache.acquire(any()), cache.prune(any()));
}

#[unsafe(no_mangle)]
fn others(storage: &Storage<64>, tracker: &SharedAccessTracker, manager: &AdaptiveMemoryManager) {
    keep!(storage.take(), tracker.record_access(any()), manager.allocate_graph_memory(any()));
}
