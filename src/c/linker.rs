//! The memory that a C program's linker script sets aside for the heap.

use core::ptr::NonNull;

use super::weak::weak_symbol;

weak_symbol!(start: NonNull<u8> = "__tensorheap_start");
weak_symbol!(end: NonNull<u8> = "__tensorheap_end");

/// Its start and length, if the script defines both symbols, and in that order.
pub fn region() -> Option<(*mut u8, usize)> {
    let start = start()?;
    Some((start.as_ptr(), end()?.addr().get().checked_sub(start.addr().get())?))
}
