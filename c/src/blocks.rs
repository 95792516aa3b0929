//! Requests that say more than `malloc` can: an alignment, kinds of memory, and not to wait.

use core::alloc::Layout;
use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};

use tensorheap::__c::malloc;
use tensorheap::Kinds;

use crate::HEAP;

/// The flags that are kinds of memory.
pub const KINDS: u32 = (1 << 24) - 1;
const ZERO: u32 = 1 << 30;
const NO_WAIT: u32 = 1 << 31;

fn layout(size: usize, align: usize) -> Option<Layout> {
    (align == 0 || align.is_power_of_two()).then(|| malloc::layout(align, size).ok())?
}

#[unsafe(no_mangle)]
extern "C" fn tensorheap_alloc(size: usize, align: usize, flags: u32) -> *mut c_void {
    let allocate = |layout| {
        let memory = HEAP.only(Kinds::from_bits(flags & KINDS));
        if flags == ZERO {
            return HEAP.allocate_zeroed(layout).ok();
        }
        let block = match flags & NO_WAIT {
            0 => memory.allocate(layout).ok()?,
            _ => memory.allocate_wait_free(layout).ok()?,
        };
        if flags & ZERO != 0 {
            // SAFETY: the block is new, and has `size` bytes.
            unsafe { block.write_bytes(0, size) };
        }
        Some(block)
    };
    let layout = layout(size, align).filter(|_| flags & !(KINDS | ZERO | NO_WAIT) == 0);
    layout.and_then(allocate).map_or(ptr::null_mut(), |block| block.as_ptr().cast())
}

/// # Safety
/// If a live block starts at `block`, it is the caller's. On success only the result is.
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_realloc(
    block: *mut c_void,
    size: usize,
    align: usize,
    kinds: u32,
) -> *mut c_void {
    let Some(new) = layout(size, align).filter(|_| kinds & !KINDS == 0) else {
        return ptr::null_mut();
    };
    let Some(block) = NonNull::new(block.cast()) else {
        return tensorheap_alloc(size, align, kinds);
    };
    // SAFETY: the heap tracks its blocks, so it refuses anything but a live block of this size.
    let resize =
        |old| unsafe { HEAP.only(Kinds::from_bits(kinds)).reallocate(block, old, new) }.ok();
    let resized = malloc::layout_of(&HEAP, block).ok().and_then(resize);
    resized.map_or(ptr::null_mut(), |block| block.as_ptr().cast())
}

/// # Safety
/// As for [`tensorheap::Heap::free`].
#[unsafe(no_mangle)]
unsafe extern "C" fn tensorheap_free(block: *mut c_void) -> c_int {
    // SAFETY: the caller gives the block up.
    unsafe { malloc::try_free(&HEAP, block) }
}
