//! Looking at the heap: its figures, its blocks, and whether it is intact.

use core::ffi::{c_char, c_int, c_void};
use core::{fmt, ptr};

use crate::{HEAP, codes, regions};

/// `struct tensorheap_stats`.
#[repr(C)]
struct Stats {
    capacity: usize,
    used: usize,
    largest_free: usize,
    peak: usize,
    failures: usize,
    bad_frees: usize,
    most_used: usize,
    damage_reports: usize,
    reserved: [usize; 4],
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_get_stats() -> Stats {
    regions::start();
    let stats = HEAP.stats();
    Stats {
        capacity: stats.capacity,
        used: stats.used,
        largest_free: stats.largest_free,
        peak: stats.peak,
        failures: stats.failures,
        bad_frees: stats.bad_frees,
        most_used: stats.most_used.unwrap_or(0),
        damage_reports: stats.damage_reports,
        reserved: [0; 4],
    }
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_check() -> c_int {
    if HEAP.check().is_ok() { codes::OK } else { codes::CORRUPT }
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_check_at_rest() -> c_int {
    if HEAP.check_at_rest().is_ok() { codes::OK } else { codes::CORRUPT }
}

/// `struct tensorheap_extent`.
#[repr(C)]
struct Extent {
    start: *mut c_void,
    size: usize,
    owner: usize,
    is_live: bool,
}

/// # Safety
/// `visit` can be called with `context`.
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_walk(
    visit: unsafe extern "C" fn(&Extent, *mut c_void) -> c_int,
    context: *mut c_void,
) -> c_int {
    let mut results = HEAP.walk().map(|extent| {
        let tensorheap::HeapExtent { address, size, is_live, owner, .. } = extent;
        let start = ptr::without_provenance_mut(address);
        // SAFETY: the caller vouches for the function.
        unsafe { visit(&Extent { start, size, owner, is_live }, context) }
    });
    results.find(|&result| result != 0).unwrap_or(0)
}

/// # Safety
/// `write` can be called with `context`.
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_dump(
    write: unsafe extern "C" fn(*const c_char, usize, *mut c_void),
    context: *mut c_void,
) {
    struct Output<F>(F);

    impl<F: Fn(&str)> fmt::Write for Output<F> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0(text);
            Ok(())
        }
    }

    // SAFETY: the caller vouches for the function.
    let write = |text: &str| unsafe { write(text.as_ptr().cast(), text.len(), context) };
    // Only the output could fail, and this one cannot.
    let _ = HEAP.dump(&mut Output(write));
}
