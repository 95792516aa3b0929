//! The heap functions of FreeRTOS's `portable.h`.

use core::ffi::c_void;
use core::ptr;

use super::weak::weak_symbol;
use super::{holes, malloc};
use crate::{Heap, HeapOptions};

/// Exports FreeRTOS's `pvPortMalloc`, `vPortFree` and its other heap functions, over a `static`
/// [`Heap`]. Build the kernel without any of its `heap_N.c` files.
///
/// Unlike those, the functions do not suspend the scheduler, and an interrupt handler can call them.
/// [`export_malloc!`](crate::export_malloc) can export the same heap. There are two forms:
///
/// - `export_freertos_heap!(HEAP, for heap_tensorheap)` serves `c/freertos/heap_tensorheap.c`, which
///   you compile with the kernel. It obeys `FreeRTOSConfig.h` as heap_4 does: see `docs/c.md`.
/// - `export_freertos_heap!(HEAP)` needs no C file, and so cannot read that header. It does not
///   clear, assert or trace: use the heap's [hooks](HeapOptions::on_free) for that. A failure calls
///   `vApplicationMallocFailedHook` if that is linked. If it is alone in a member of an archive, link
///   with `--undefined=vApplicationMallocFailedHook`.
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
        $crate::export_freertos_heap! { @export $heap,
            fn pvPortMalloc(size: usize) -> *mut c_void { c::or_hook(c::malloc(&$heap, size)) }
            fn pvPortCalloc(count: usize, size: usize) -> *mut c_void {
                c::calloc(&$heap, count, size)
            }
            fn vPortFree(block: *mut c_void) { $crate::__c::malloc::free(&$heap, block) }
            fn xPortGetFreeHeapSize() -> usize { c::free_size(&$heap) }
            fn xPortGetMinimumEverFreeHeapSize() -> usize { c::least_free_size(&$heap) }
            fn xPortResetHeapMinimumEverFreeHeapSize() { $heap.reset_peak() }
            fn vPortGetHeapStats(stats: *mut c::Stats) { stats.write(c::stats(&$heap)) }
            fn vPortDefineHeapRegions(regions: *const c::Region) {
                if !c::define_regions(&$heap, regions) {
                    c::call_hook();
                }
            }
            fn vPortInitialiseBlocks() {}
        }
    };
    ($heap:path, for heap_tensorheap $(,)?) => {
        $crate::export_freertos_heap! { @export $heap,
            fn tensorheap_port_malloc(size: usize) -> *mut c_void { c::malloc(&$heap, size) }
            fn tensorheap_port_free(block: *mut c_void) -> c_int {
                $crate::__c::malloc::try_free(&$heap, block)
            }
            fn tensorheap_port_block_size(block: *mut c_void) -> usize {
                $crate::__c::malloc::usable_size(&$heap, block)
            }
            fn tensorheap_port_free_size() -> usize { c::free_size(&$heap) }
            fn tensorheap_port_least_free_size() -> usize { c::least_free_size(&$heap) }
            fn tensorheap_port_reset_least_free_size() { $heap.reset_peak() }
            fn tensorheap_port_stats(stats: *mut c::Stats) { stats.write(c::stats(&$heap)) }
            fn tensorheap_port_define_regions(regions: *const c::Region) -> bool {
                c::define_regions(&$heap, regions)
            }
        }
    };
    (@export $heap:path, $($functions:tt)*) => {
        const _: () = {
            use ::core::ffi::*;
            use $crate::__c::freertos as c;

            ::core::assert!(
                $crate::__c::tracks_blocks(&$heap) && $crate::__c::has_counters(&$heap),
                "export_freertos_heap! needs a heap with HeapOptions::TRACK_BLOCKS and COUNTERS"
            );

            $crate::__export_to_c! { $($functions)* }
        };
    };
}

weak_symbol!(failure_hook: unsafe extern "C" fn() = "vApplicationMallocFailedHook");

weak_symbol!(damage_assertion: unsafe extern "C" fn() = "tensorheap_port_damage");

/// Fails a `configASSERT`, if `heap_tensorheap.c` is linked.
pub fn assert_on_damage() {
    if let Some(assertion) = damage_assertion() {
        // SAFETY: that file defines it so.
        unsafe { assertion() };
    }
}

/// Calls `vApplicationMallocFailedHook`, if it is linked.
#[cold]
pub fn call_hook() {
    if let Some(hook) = failure_hook() {
        // SAFETY: FreeRTOS gives this function's signature.
        unsafe { hook() };
    }
}

/// Returns `block`, after calling the hook if it is null.
#[inline]
pub fn or_hook(block: *mut c_void) -> *mut c_void {
    if block.is_null() {
        call_hook();
    }
    block
}

/// `pvPortMalloc` without the hook. As in FreeRTOS's own heaps, a request for nothing fails.
#[inline]
pub fn malloc<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, size: usize) -> *mut c_void {
    if size == 0 { ptr::null_mut() } else { malloc::malloc(heap, size).unwrap_or(ptr::null_mut()) }
}

/// `pvPortCalloc`. As in heap_4, a product that overflows does not call the hook.
pub fn calloc<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    count: usize,
    size: usize,
) -> *mut c_void {
    match count.checked_mul(size) {
        None => ptr::null_mut(),
        Some(0) => or_hook(ptr::null_mut()),
        Some(size) => or_hook(malloc::calloc(heap, 1, size).unwrap_or(ptr::null_mut())),
    }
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

/// `vPortDefineHeapRegions`. Returns whether the heap took every region.
///
/// # Safety
/// `regions` is an array that ends with an empty region. Each of the others is as
/// [`Heap::add_raw_region`] requires.
pub unsafe fn define_regions<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    regions: *const Region,
) -> bool {
    // SAFETY: no element after the empty one is read.
    let regions = (0..).map(|index| unsafe { regions.add(index).read() });
    let mut took_all = true;
    for region in regions.take_while(|region| region.size > 0) {
        // SAFETY: the caller gives the memory away.
        took_all &= unsafe { heap.add_raw_region(region.start, region.size) }.is_ok();
    }
    took_all
}
