//! Links only if no call below can panic, whatever its arguments and whatever state it finds: the
//! panic handler calls a function that does not exist. It needs `--release`, and is never run.

#![no_std]
#![no_main]

use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;
use core::pin::pin;
use core::ptr::NonNull;

use tensorheap::arena::{Arena, ArenaError, Storage};
use tensorheap::pool::PoolStorage;
use tensorheap::{
    AsyncBox, AsyncPool, External, Grant, Heap, HeapOptions, Pool, PoolBox, TensorBlockPool,
    TensorMemoryPool, TensorPool,
};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn a_call_can_panic() -> !;
    }
    a_call_can_panic()
}

/// A value about which the compiler knows nothing.
fn any<T>() -> T {
    // SAFETY: the image is never run.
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

struct EveryOption;

impl HeapOptions for EveryOption {
    const GRANULE: usize = 4096;
    const CORES: usize = 3;
    const GUARD_BLOCKS: bool = true;
    const OWNERS: usize = 5;
    const COUNTERS: bool = true;

    fn core_index() -> usize {
        any()
    }

    fn owner() -> usize {
        any()
    }

    fn limit(_: usize) -> usize {
        any()
    }

    fn grow(_: usize) -> Option<Grant> {
        any()
    }

    const GIVES_BACK: bool = true;

    unsafe fn resize_grant(_: NonNull<u8>, _: usize, _: usize) -> Option<Grant> {
        any()
    }

    fn reclaim(_: Layout) -> bool {
        any()
    }
}

struct SmallRegions;

impl HeapOptions for SmallRegions {
    const SMALL_REGIONS_ONLY: bool = true;
    const CORES: usize = 2;
}

type Backing = Heap<4096>;

fn global_alloc(heap: &impl GlobalAlloc) {
    // SAFETY: the image is never run.
    unsafe {
        keep!(heap.alloc(any()), heap.alloc_zeroed(any()));
        keep!(heap.realloc(any(), any(), any()), heap.dealloc(any(), any()));
    }
}

fn heap<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) {
    global_alloc(heap);
    keep!(heap.allocate(any()), heap.allocate_wait_free(any()), heap.stats(), heap.trim());
    keep!(heap.add_region(any()), heap.add_region_with_bookkeeping(any(), any()));
    keep!(heap.add_grant(any()), heap.contains(any()), heap.check(), heap.regions().count());
    keep!(heap.region_of(any()).map(|it| (it.allocate(any()), it.stats(), it.addresses())));
    // SAFETY: the image is never run.
    unsafe {
        keep!(heap.reallocate(any(), any(), any()), heap.deallocate(any(), any()));
    }
}

fn tracked_heap<const N: usize>(tracked: &Heap<N, EveryOption>) {
    heap(tracked);
    global_alloc(&tracked.only(any()));
    keep!(tracked.block_size(any()), tracked.walk().last());
    keep!(
        tracked.counters(),
        tracked.reset_peak(),
        tracked.used_by(any()),
        tracked.check_at_rest()
    );
    // SAFETY: the image is never run.
    keep!(unsafe { tracked.free(any()) });
}

fn pool<T, const N: usize, S: PoolStorage>(pool: &Pool<T, N, S>) {
    keep!(pool.alloc(any()), pool.alloc_uninit(), pool.free_count(), pool.min_free());
    keep!(pool.alloc_leaving(any(), any()), pool.alloc_uninit_leaving(any()));
    keep!(PoolBox::<T>::into_inner(any()), PoolBox::<T>::into_raw(any()));
    // SAFETY: the image is never run.
    keep!(unsafe { pool.from_raw(any()) });
}

fn async_pool<T, const N: usize>(pool: &AsyncPool<T, N>) {
    keep!(pool.try_alloc_leaving(any(), any()), pool.min_free());
    keep!(pin!(pool.alloc_leaving(any(), any())).poll(any()));
    keep!(pool.try_alloc(any()).map(|boxed| AsyncBox::share(boxed).clone()));
}

fn block_pool(pool: &TensorBlockPool<'_, Backing>) {
    keep!(TensorBlockPool::with_alignment_in(any(), any(), any::<&Backing>()));
    keep!(pool.allocate(any()), pool.access(any()), pool.deallocate(any()));
    keep!(pool.reserve(any(), any()), pool.allocate_reserved(any()));
    keep!(pool.release_reservation(any()), pool.lease(any()), pool.adopt(any()));
}

fn slot_pool(pool: &TensorMemoryPool<'_, Backing>) {
    keep!(TensorMemoryPool::with_classes_in(any(), any(), any::<&Backing>()));
    keep!(pool.try_allocate(any(), any()), pool.access(any()), pool.try_deallocate(any(), any()));
    keep!(pool.evict_idle(any(), any()), pool.lease(any(), any()), pool.adopt(any()));
}

fn cache(pool: &TensorPool<'_, Backing>) {
    global_alloc(pool);
    keep!(pool.acquire(any()), pool.acquire_zeroed::<f32>(any()), pool.prune(any()));
    if let Ok(mut buffer) = pool.acquire(any()) {
        keep!(buffer.resize(any(), any()), buffer.extend_from_slice(any()));
        pool.release(black_box(buffer));
    }
}

fn arena(arena: &mut Arena<'_>) {
    keep!(any::<&Storage<64>>().take(), Arena::with_fast_memory(any(), any(), any()));
    keep!(arena.input::<i16>(any()), arena.output::<f32>(any()), arena.state::<u8>(any()));
    keep!(arena.run(|mut step| {
        keep!(step.input::<i8>(any()), step.output::<f32>(any()));
        keep!(step.in_place::<i32>(any()), step.scratch::<u8>(any()));
        any::<Result<(), ArenaError>>()
    }));
}

#[cortex_m_rt::entry]
fn main() -> ! {
    loop {
        if cfg!(feature = "planted-panic") {
            // The control leaves the other calls out, as they take long to compile.
            keep!(any::<&[u8]>()[any::<usize>()]);
            continue;
        }
        keep!(heap(any::<&Backing>()), heap(any::<&Heap<0, SmallRegions>>()));
        keep!(tracked_heap::<{ 1 << 27 }>(any()));
        keep!(pool(any::<&Pool<[u8; 24], 5>>()), pool(any::<&Pool<(), 40>>()));
        keep!(pool(any::<&Pool<Layout, 40_000, External<'_>>>()));
        keep!(pool(any::<&Pool<u32, 1000>>()), async_pool(any::<&AsyncPool<Layout, 100>>()));
        keep!(block_pool(any()), slot_pool(any()), cache(any()), arena(any()));
    }
}
