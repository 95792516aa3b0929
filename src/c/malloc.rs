//! `malloc` and its family.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};

use super::errno::{Errno, Outcome};
use super::{MAX_ALIGN, holes};
use crate::{AllocError, FreeError, Heap, HeapOptions};

/// Exports C's `malloc`, `free` and the rest of their family, over a `static` [`Heap`].
///
/// The functions replace those of newlib, picolibc or glibc, so C code, the C library itself and
/// Rust share one heap, and any of them can allocate in an interrupt. Use the macro once in a
/// program. `docs/c.md` lists the functions and their rules, and says how to link them.
///
/// ```no_run,standalone_crate
/// use tensorheap::{Heap, HeapOptions};
///
/// struct Tracked;
///
/// impl HeapOptions for Tracked {
///     const TRACK_BLOCKS: bool = true;
/// }
///
/// #[global_allocator]
/// static HEAP: Heap<{ 64 * 1024 }, Tracked> = Heap::new();
///
/// tensorheap::export_malloc!(HEAP);
/// # fn main() {}
/// ```
///
/// The heap's [`grow`](HeapOptions::grow) and its hooks must not call `malloc`. On Unix, the
/// functions of `GrowFromSystem` do not.
///
/// With picolibc, add this line to a C file, or a failure returns null without setting `errno`:
///
/// ```c
/// void tensorheap_set_errno(int code) { errno = code; }
/// ```
///
/// C's `free` is given no size, so the heap needs [`HeapOptions::TRACK_BLOCKS`], or the program
/// does not build:
///
/// ```compile_fail,E0080
/// static HEAP: tensorheap::Heap<4096> = tensorheap::Heap::new();
/// tensorheap::export_malloc!(HEAP);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export_malloc {
    ($heap:path $(,)?) => {
        const _: () = {
            use ::core::ffi::{c_int, c_void};
            use $crate::__c::errno::or_errno;
            use $crate::__c::malloc as c;

            ::core::assert!(
                $crate::__c::tracks_blocks(&$heap),
                "export_malloc! needs a heap with HeapOptions::TRACK_BLOCKS"
            );

            // Every name that would otherwise link the C library's own heap is here.
            $crate::__export_to_c! {
                fn malloc(size: usize) -> *mut c_void { or_errno(c::malloc(&$heap, size)) }
                fn calloc(count: usize, size: usize) -> *mut c_void {
                    or_errno(c::calloc(&$heap, count, size))
                }
                fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
                    or_errno(c::realloc(&$heap, block, size))
                }
                fn reallocf(block: *mut c_void, size: usize) -> *mut c_void {
                    or_errno(c::reallocf(&$heap, block, size))
                }
                fn reallocarray(block: *mut c_void, count: usize, size: usize) -> *mut c_void {
                    or_errno(c::reallocarray(&$heap, block, count, size))
                }
                fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
                    or_errno(c::aligned_alloc(&$heap, align, size))
                }
                fn memalign(align: usize, size: usize) -> *mut c_void {
                    or_errno(c::memalign(&$heap, align, size))
                }
                fn posix_memalign(block: *mut *mut c_void, align: usize, size: usize) -> c_int {
                    c::posix_memalign(&$heap, block, align, size)
                }
                fn valloc(size: usize) -> *mut c_void { or_errno(c::valloc(&$heap, size)) }
                fn pvalloc(size: usize) -> *mut c_void { or_errno(c::pvalloc(&$heap, size)) }
                fn free(block: *mut c_void) { c::free(&$heap, block) }
                fn cfree(block: *mut c_void) { c::free(&$heap, block) }
                fn free_sized(block: *mut c_void, _: usize) { c::free(&$heap, block) }
                fn free_aligned_sized(block: *mut c_void, _: usize, _: usize) {
                    c::free(&$heap, block)
                }
                fn malloc_usable_size(block: *mut c_void) -> usize { c::usable_size(&$heap, block) }
                fn malloc_trim(_: usize) -> c_int { c::trim(&$heap) }
                fn mallopt(_: c_int, _: c_int) -> c_int { 0 }
                fn malloc_stats() {}
            }

            #[cfg(target_os = "linux")]
            $crate::__export_to_c! {
                fn mallinfo() -> c::Mallinfo<c_int> {
                    c::mallinfo(&$heap, |figure| figure.try_into().unwrap_or(c_int::MAX))
                }
                fn mallinfo2() -> c::Mallinfo<usize> { c::mallinfo(&$heap, |figure| figure) }
            }

            // newlib's own code calls the `_r` forms.
            #[cfg(not(target_os = "linux"))]
            $crate::__export_to_c! {
                fn mallinfo() -> c::Mallinfo<usize> { c::mallinfo(&$heap, |figure| figure) }
                fn _mallinfo_r(_: *mut c_int) -> c::Mallinfo<usize> { mallinfo() }
                fn _malloc_r(reent: *mut c_int, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::malloc(&$heap, size))
                }
                fn _calloc_r(reent: *mut c_int, count: usize, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::calloc(&$heap, count, size))
                }
                fn _realloc_r(reent: *mut c_int, block: *mut c_void, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::realloc(&$heap, block, size))
                }
                fn _reallocf_r(reent: *mut c_int, block: *mut c_void, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::reallocf(&$heap, block, size))
                }
                fn _memalign_r(reent: *mut c_int, align: usize, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::memalign(&$heap, align, size))
                }
                fn _valloc_r(reent: *mut c_int, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::valloc(&$heap, size))
                }
                fn _pvalloc_r(reent: *mut c_int, size: usize) -> *mut c_void {
                    $crate::__c::errno::or_errno_in(reent, c::pvalloc(&$heap, size))
                }
                fn _free_r(_: *mut c_int, block: *mut c_void) { c::free(&$heap, block) }
                fn _cfree_r(_: *mut c_int, block: *mut c_void) { c::free(&$heap, block) }
                fn _malloc_usable_size_r(_: *mut c_int, block: *mut c_void) -> usize {
                    c::usable_size(&$heap, block)
                }
                fn _malloc_trim_r(_: *mut c_int, _: usize) -> c_int { c::trim(&$heap) }
                fn _mallopt_r(_: *mut c_int, _: c_int, _: c_int) -> c_int { 0 }
                fn _malloc_stats_r(_: *mut c_int) {}
                fn mstats(_: *const c_void) {}
                fn _mstats_r(_: *mut c_int, _: *const c_void) {}
            }
        };
    };
}

/// The layout for a request. An empty one gets a real block, which `free` will know.
#[inline]
pub fn layout(align: usize, size: usize) -> Result<Layout, Errno> {
    Layout::from_size_align(size.max(1), align.max(MAX_ALIGN)).or(Err(Errno::NoMemory))
}

#[inline]
fn or_no_memory(block: *mut u8) -> Outcome {
    if block.is_null() { Err(Errno::NoMemory) } else { Ok(block.cast()) }
}

/// C's `malloc`.
#[inline]
pub fn malloc<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, size: usize) -> Outcome {
    // SAFETY: the layout is not empty.
    or_no_memory(unsafe { heap.alloc(layout(MAX_ALIGN, size)?) })
}

/// C's `calloc`.
pub fn calloc<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    count: usize,
    size: usize,
) -> Outcome {
    let layout = layout(MAX_ALIGN, count.saturating_mul(size))?;
    // SAFETY: the layout is not empty.
    or_no_memory(unsafe { heap.alloc_zeroed(layout) })
}

/// C's `aligned_alloc`.
pub fn aligned_alloc<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    align: usize,
    size: usize,
) -> Outcome {
    if !align.is_power_of_two() {
        return Err(Errno::Invalid);
    }
    // Not through `alloc`, which is quicker if all its callers have one alignment.
    heap.allocate(layout(align, size)?).map(|block| block.as_ptr().cast()).or(Err(Errno::NoMemory))
}

/// Like [`aligned_alloc`], but the C libraries take 0 to mean no particular alignment, and glibc
/// rounds any other up to a power of two.
pub fn memalign<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    align: usize,
    size: usize,
) -> Outcome {
    let rounded = align.checked_next_power_of_two().filter(|_| cfg!(target_os = "linux"));
    aligned_alloc(heap, rounded.unwrap_or(align.max(1)), size)
}

/// POSIX's `posix_memalign`, which returns its error and leaves `errno` alone.
///
/// # Safety
/// `result` is valid for a write.
pub unsafe fn posix_memalign<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    result: *mut *mut c_void,
    align: usize,
    size: usize,
) -> c_int {
    if align < size_of::<*mut c_void>() {
        return Errno::Invalid as c_int;
    }
    match aligned_alloc(heap, align, size) {
        Ok(block) => {
            // SAFETY: the caller vouches for the pointer.
            unsafe { result.write(block) };
            0
        }
        Err(code) => code as c_int,
    }
}

#[cfg(target_os = "linux")]
fn page_size() -> usize {
    // SAFETY: every C library for Linux has this function, which only returns a number.
    unsafe extern "C" {
        safe fn getpagesize() -> c_int;
    }
    getpagesize() as usize
}

/// What newlib and picolibc assume.
#[cfg(not(target_os = "linux"))]
fn page_size() -> usize {
    4096
}

/// A block that starts a page.
pub fn valloc<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, size: usize) -> Outcome {
    aligned_alloc(heap, page_size(), size)
}

/// A block of whole pages.
pub fn pvalloc<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, size: usize) -> Outcome {
    valloc(heap, size.max(1).checked_next_multiple_of(page_size()).ok_or(Errno::NoMemory)?)
}

/// The code in `tensorheap.h` for a refused free.
pub fn code_of(error: FreeError) -> c_int {
    match error {
        FreeError::Foreign => 6,
        FreeError::Inner => 7,
        FreeError::NotLive => 8,
        FreeError::WrongSize => 1,
    }
}

/// C's `free`, with 0 or the [code](code_of) of a refusal, which the heap has counted and reported.
///
/// # Safety
/// As for [`Heap::free`].
#[inline(never)] // Each name for it is then one jump, and the heap's code is inlined here.
pub unsafe fn try_free<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    block: *mut c_void,
) -> c_int {
    // SAFETY: the caller gives the block up.
    let freed = NonNull::new(block).map_or(Ok(()), |block| unsafe { heap.free(block.cast()) });
    freed.map_or_else(code_of, |()| 0)
}

/// C's `free`.
///
/// # Safety
/// As for [`Heap::free`].
#[inline]
pub unsafe fn free<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, block: *mut c_void) {
    // SAFETY: the caller's promise is the same.
    unsafe { try_free(heap, block) };
}

/// A layout with which the block at `start` can be reallocated.
#[inline]
pub fn layout_of<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    start: NonNull<u8>,
) -> Result<Layout, Errno> {
    // A bad pointer has no size. It goes to the heap all the same, to be counted and reported.
    Layout::array::<u8>(heap.block_size(start).unwrap_or(1)).or(Err(Errno::Invalid))
}

/// C's `realloc`.
///
/// # Safety
/// If a live block starts at `block`, it is the caller's. On success only the result is.
pub unsafe fn realloc<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    block: *mut c_void,
    size: usize,
) -> Outcome {
    let Some(start) = NonNull::new(block.cast()) else { return malloc(heap, size) };
    if size == 0 {
        // SAFETY: the caller gives the block up.
        unsafe { free(heap, block) };
        return Ok(ptr::null_mut());
    }
    let old = layout_of(heap, start)?;
    // SAFETY: the heap tracks its blocks, so it refuses anything but a live block of this size.
    match unsafe { heap.reallocate(start, old, layout(MAX_ALIGN, size)?) } {
        Ok(block) => Ok(block.as_ptr().cast()),
        Err(AllocError::BadBlock) => Err(Errno::Invalid),
        Err(_) => Err(Errno::NoMemory),
    }
}

/// Like [`realloc`], but frees the block if there is no room.
///
/// # Safety
/// As for [`free`].
pub unsafe fn reallocf<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    block: *mut c_void,
    size: usize,
) -> Outcome {
    // SAFETY: the caller gives the block up, and it is still live if there was no room.
    unsafe {
        let outcome = realloc(heap, block, size);
        if let Err(Errno::NoMemory) = outcome {
            free(heap, block);
        }
        outcome
    }
}

/// Like [`realloc`], for `count` elements.
///
/// # Safety
/// As for [`realloc`].
pub unsafe fn reallocarray<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    block: *mut c_void,
    count: usize,
    size: usize,
) -> Outcome {
    // SAFETY: the caller's promise is the same.
    unsafe { realloc(heap, block, count.saturating_mul(size)) }
}

/// The bytes of a live block, or 0.
pub fn usable_size<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, block: *mut c_void) -> usize {
    NonNull::new(block).and_then(|block| heap.block_size(block.cast())).unwrap_or(0)
}

/// C's `malloc_trim`, whose result says whether memory went back to the system.
pub fn trim<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> c_int {
    let capacity = || if O::GIVES_BACK { heap.stats().capacity } else { 0 };
    let before = capacity();
    heap.trim();
    (capacity() < before).into()
}

/// C's `struct mallinfo`, whose fields are `int` in glibc and `size_t` elsewhere.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Mallinfo<T> {
    arena: T,
    ordblks: T,
    smblks: T,
    hblks: T,
    hblkhd: T,
    usmblks: T,
    fsmblks: T,
    uordblks: T,
    fordblks: T,
    keepcost: T,
}

/// C's `mallinfo`, with each figure converted by `field`.
pub fn mallinfo<const N: usize, O: HeapOptions, T: Default>(
    heap: &Heap<N, O>,
    field: fn(usize) -> T,
) -> Mallinfo<T> {
    let stats = heap.stats();
    Mallinfo {
        arena: field(stats.capacity),
        ordblks: field(holes(heap).count()),
        usmblks: field(stats.peak),
        uordblks: field(stats.used),
        fordblks: field(stats.free),
        ..Mallinfo::default()
    }
}
