//! The heap functions of FreeRTOS's `portable.h`.

use core::ffi::c_void;
use core::ptr;

use super::weak::weak_function;
use super::{holes, malloc};
use crate::{Heap, HeapOptions};

/// Exports FreeRTOS's `pvPortMalloc`, `vPortFree` and its other heap functions, over a `static`
/// [`Heap`]. Build the kernel without any of its `heap_N.c` files.
///
/// Unlike those, the functions do not suspend the scheduler, and an interrupt handler can call them.
/// A failure calls `vApplicationMallocFailedHook` if the program defines it. `docs/c.md` lists the
/// functions. [`export_malloc!`](crate::export_malloc) can export the same heap.
///
/// ```standalone_crate
/// use tensorheap::{Heap, HeapOptions};
///
/// struct Rtos;
///
/// impl HeapOptions for Rtos {
///     const TRACK_BLOCKS: bool = true;
///     const COUNTERS: bool = true;
/// }
///
/// static HEAP: Heap<{ 64 * 1024 }, Rtos> = Heap::new();
///
/// tensorheap::export_freertos_heap!(HEAP);
/// # fn main() {}
/// ```
///
/// `vPortFree` is given no size, so the heap needs [`HeapOptions::TRACK_BLOCKS`], or the program
/// does not build:
///
/// ```compile_fail,E0080
/// # struct Counted;
/// impl tensorheap::HeapOptions for Counted {
///     const COUNTERS: bool = true;
/// }
///
/// static HEAP: tensorheap::Heap<4096, Counted> = tensorheap::Heap::new();
/// tensorheap::export_freertos_heap!(HEAP);
/// # fn main() {}
/// ```
///
/// It also needs [`HeapOptions::COUNTERS`], with which `xPortGetFreeHeapSize` takes constant time.
#[macro_export]
macro_rules! export_freertos_heap {
    ($heap:path $(,)?) => {
        const _: () = {
            use ::core::ffi::c_void;
            use $crate::__c::freertos as c;

            ::core::assert!(
                $crate::__c::tracks_blocks(&$heap) && $crate::__c::has_counters(&$heap),
                "export_freertos_heap! needs a heap with HeapOptions::TRACK_BLOCKS and COUNTERS"
            );

            $crate::__export_to_c! {
                fn pvPortMalloc(size: usize) -> *mut c_void { c::malloc(&$heap, size) }
                fn pvPortCalloc(count: usize, size: usize) -> *mut c_void {
                    c::calloc(&$heap, count, size)
                }
                fn vPortFree(block: *mut c_void) { $crate::__c::malloc::free(&$heap, block) }
                fn xPortGetFreeHeapSize() -> usize { c::free_size(&$heap) }
                fn xPortGetMinimumEverFreeHeapSize() -> usize { c::least_free_size(&$heap) }
                fn xPortResetHeapMinimumEverFreeHeapSize() { $heap.reset_peak() }
                fn vPortGetHeapStats(stats: *mut c::Stats) { stats.write(c::stats(&$heap)) }
                fn vPortDefineHeapRegions(regions: *const c::Region) {
                    c::define_regions(&$heap, regions)
                }
                fn vPortInitialiseBlocks() {}
            }
        };
    };
}

weak_function!(failure_hook: unsafe extern "C" fn() = "vApplicationMallocFailedHook");

#[cold]
fn fail() -> *mut c_void {
    if let Some(hook) = failure_hook() {
        // SAFETY: FreeRTOS gives this function's signature.
        unsafe { hook() };
    }
    ptr::null_mut()
}

/// `pvPortMalloc`. As in FreeRTOS's own heaps, a request for nothing fails.
#[inline]
pub fn malloc<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, size: usize) -> *mut c_void {
    if size == 0 { fail() } else { malloc::malloc(heap, size).unwrap_or_else(|_| fail()) }
}

/// `pvPortCalloc`.
pub fn calloc<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    count: usize,
    size: usize,
) -> *mut c_void {
    if count == 0 || size == 0 {
        return fail();
    }
    malloc::calloc(heap, count, size).unwrap_or_else(|_| fail())
}

/// `xPortGetFreeHeapSize`.
#[inline]
pub fn free_size<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> usize {
    let counters = heap.counters();
    counters.capacity.saturating_sub(counters.used)
}

/// `xPortGetMinimumEverFreeHeapSize`.
#[inline]
pub fn least_free_size<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> usize {
    let counters = heap.counters();
    counters.capacity.saturating_sub(counters.most_used)
}

/// `HeapStats_t`.
#[derive(Debug)]
#[repr(C)]
pub struct Stats {
    free: usize,
    largest_hole: usize,
    smallest_hole: usize,
    holes: usize,
    least_free: usize,
    allocations: usize,
    frees: usize,
}

/// `vPortGetHeapStats`.
pub fn stats<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> Stats {
    let counters = heap.counters();
    let mut stats = Stats {
        free: free_size(heap),
        largest_hole: 0,
        // heap_4 leaves this too, if there is no hole.
        smallest_hole: usize::MAX,
        holes: 0,
        least_free: least_free_size(heap),
        allocations: counters.allocations,
        frees: counters.frees,
    };
    for size in holes(heap) {
        stats.largest_hole = stats.largest_hole.max(size);
        stats.smallest_hole = stats.smallest_hole.min(size);
        stats.holes += 1;
    }
    stats
}

/// `HeapRegion_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Region {
    start: *mut u8,
    size: usize,
}

/// `vPortDefineHeapRegions`. It returns nothing, so a region that is refused calls the failure hook.
///
/// # Safety
/// `regions` is an array that ends with an empty region. Each of the others is as
/// [`Heap::add_raw_region`] requires.
pub unsafe fn define_regions<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    regions: *const Region,
) {
    // SAFETY: no element after the empty one is read.
    let regions = (0..).map(|index| unsafe { regions.add(index).read() });
    for region in regions.take_while(|region| region.size > 0) {
        // SAFETY: the caller gives the memory away.
        if unsafe { heap.add_raw_region(region.start, region.size) }.is_err() {
            fail();
        }
    }
}
