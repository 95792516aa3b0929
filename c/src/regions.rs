//! How the heap gets its memory: from the linker script, and from the program.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicUsize;
use tensorheap::{Grant, Kinds};

use crate::blocks::KINDS;
use crate::{HEAP, codes, options};

/// `TENSORHEAP_RESERVED`.
const RESERVED: u32 = 1 << 29;

/// A heap with a size of its own has memory from the start, and should not link the code that adds some.
const USES_LINKER_REGION: bool = options::SIZE == 0 && cfg!(target_os = "none");

/// Not 0 once a call has gone for the linker script's region.
static HAS_STARTED: AtomicUsize = AtomicUsize::new(0);

/// Adds the linker script's region, the first time. Returns whether this call did.
///
/// A constructor calls it. So does a request that finds no room, as start-up code may allocate
/// before it runs the constructors, or never run them.
#[inline]
pub fn start() -> bool {
    USES_LINKER_REGION
        && HAS_STARTED.swap(1, Relaxed) == 0
        && tensorheap::__c::linker::region().is_some_and(|(start, size)| {
            // SAFETY: the script gives the bytes away, and only one call gets here.
            unsafe { HEAP.add_raw_region(start, size) }.is_ok()
        })
}

/// [`start`] for a heap that has been emptied.
#[cfg(all(feature = "freertos", not(feature = "malloc")))]
pub fn start_again() {
    HAS_STARTED.store(0, Relaxed);
    start();
}

/// It runs before any constructor of the program's, or of libstdc++'s.
#[used]
#[unsafe(link_section = ".init_array.00000")]
static CONSTRUCTOR: [extern "C" fn(); USES_LINKER_REGION as usize] = {
    extern "C" fn construct() {
        start();
    }
    [construct; USES_LINKER_REGION as usize]
};

/// # Safety
/// As for [`tensorheap::Heap::add_raw_region`].
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_add_region(base: *mut c_void, size: usize) -> c_int {
    start();
    // SAFETY: the caller gives the bytes away.
    unsafe { HEAP.add_raw_region(base.cast(), size) }.map_or_else(codes::of_region, |()| codes::OK)
}

/// # Safety
/// As for [`tensorheap::Heap::add_raw_region_with_bookkeeping`].
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_add_region_with(
    base: *mut c_void,
    size: usize,
    flags: u32,
    bookkeeping: *mut c_void,
    bookkeeping_size: usize,
) -> c_int {
    // No request could reach a reserved region that is of no kind.
    if flags & !(KINDS | RESERVED) != 0 || flags == RESERVED {
        return codes::BAD_FLAGS;
    }
    start();
    // SAFETY: the caller gives both ranges away.
    let (grant, tables) = unsafe {
        (Grant::raw(base.cast(), size), Grant::raw(bookkeeping.cast(), bookkeeping_size))
    };
    let grant = grant.kinds(Kinds::from_bits(flags & KINDS));
    let grant = if flags & RESERVED != 0 { grant.reserved() } else { grant };
    let added = match (bookkeeping.is_null(), bookkeeping_size) {
        (true, 0) => HEAP.add_grant(grant),
        _ => HEAP.add_grant_with_bookkeeping(grant, tables),
    };
    added.map_or_else(codes::of_region, |()| codes::OK)
}
