//! The heap as a static library for C. `include/tensorheap.h` describes each function.

#![no_std]

mod codes;
mod platform;

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{mem, ptr};

use tensorheap::{FreeError, Grant, Heap, HeapOptions};

/// The bytes of the heap's built-in region, which the build chooses.
const SIZE: usize = match option_env!("TENSORHEAP_SIZE") {
    None => 0,
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(size) => size,
        Err(_) => panic!("TENSORHEAP_SIZE must be a number of bytes in decimal, such as 65536"),
    },
};

static HEAP: Heap<SIZE, Options> = Heap::new();

#[cfg(feature = "malloc")]
tensorheap::export_malloc!(HEAP);
#[cfg(feature = "freertos")]
tensorheap::export_freertos_heap!(HEAP);

type BadFreeHandler = unsafe extern "C" fn(*mut c_void, c_int);

/// A [`BadFreeHandler`], or null.
static BAD_FREE_HANDLER: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

struct Options;

impl HeapOptions for Options {
    const TRACK_BLOCKS: bool = true;
    const COUNTERS: bool = cfg!(feature = "freertos");
    const SMALL_REGIONS_ONLY: bool = cfg!(feature = "small-regions-only");

    #[inline]
    fn grow(len: usize) -> Option<Grant> {
        platform::grow(len)
    }

    fn on_bad_free(pointer: *mut u8, error: FreeError) {
        // Acquires from `tensorheap_set_bad_free_handler`.
        let handler = BAD_FREE_HANDLER.load(Acquire);
        // SAFETY: the pointer is null or a handler, whose owner promised that it can be called.
        unsafe {
            if let Some(handler) = mem::transmute::<*mut (), Option<BadFreeHandler>>(handler) {
                handler(pointer.cast(), codes::of_free(error));
            }
        }
    }
}

/// # Safety
/// As for [`Heap::add_raw_region`].
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_add_region(start: *mut c_void, size: usize) -> c_int {
    // SAFETY: the caller gives the bytes away.
    unsafe { HEAP.add_raw_region(start.cast(), size) }.map_or_else(codes::of_region, |()| codes::OK)
}

/// `struct tensorheap_stats`.
#[repr(C)]
struct Stats {
    capacity: usize,
    used: usize,
    largest_free: usize,
    peak: usize,
    failures: usize,
    bad_frees: usize,
    reserved: [usize; 6],
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_get_stats() -> Stats {
    let tensorheap::HeapStats { capacity, used, largest_free, peak, failures, bad_frees, .. } =
        HEAP.stats();
    Stats { capacity, used, largest_free, peak, failures, bad_frees, reserved: [0; 6] }
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_check() -> c_int {
    if HEAP.check().is_ok() { codes::OK } else { codes::CORRUPT }
}

/// # Safety
/// The handler can be called from wherever the program frees.
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_set_bad_free_handler(handler: Option<BadFreeHandler>) {
    // Releases to `Options::on_bad_free`.
    BAD_FREE_HANDLER.store(handler.map_or(ptr::null_mut(), |it| it as *mut ()), Release);
}
