//! Makes each heap afresh, in a number of bytes that includes its own struct.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::alloc::GlobalAlloc;

use embedded_alloc::TlsfHeap;
use probes::heaps::Masking;
use talc::TalcLock;
use talc::source::Manual;
use tensorheap::{Heap, HeapOptions};

type User<'a> = &'a mut dyn FnMut(&dyn GlobalAlloc);

/// Lends an empty heap of this many bytes to a function, unless they are too few to make one.
pub type Lend = fn(usize, User<'_>);

pub fn built_in<const N: usize>(len: usize, user: User<'_>) {
    assert_eq!(len, N);
    user(&*Box::new(Heap::<N>::new()));
}

pub fn added<O: HeapOptions>(len: usize, user: User<'_>) {
    lend(Heap::<0, O>::new(), len, user, |heap, base, len| {
        // SAFETY: `lend` keeps the bytes for the heap.
        unsafe { heap.add_raw_region(base, len) }.is_ok()
    });
}

pub fn talc(len: usize, user: User<'_>) {
    lend(TalcLock::<Masking, _>::new(Manual), len, user, |heap, base, len| {
        // SAFETY: `lend` keeps the bytes for the heap.
        unsafe { heap.lock().claim(base, len) }.is_some()
    });
}

/// Its struct alone takes over 4 KiB, so it gets that on top.
pub fn tlsf(len: usize, user: User<'_>) {
    lend(TlsfHeap::empty(), len + size_of::<TlsfHeap>(), user, |heap, base, len| {
        // SAFETY: `lend` keeps the bytes for the heap.
        unsafe { heap.init(base as usize, len) };
        true
    });
}

/// `give` gets bytes that are the heap's alone for as long as it is used.
fn lend<H: GlobalAlloc>(heap: H, len: usize, user: User<'_>, give: fn(&H, *mut u8, usize) -> bool) {
    let Some(len) = len.checked_sub(size_of::<H>()) else { return };
    let mut memory = Vec::<u8>::with_capacity(len);
    if give(&heap, memory.as_mut_ptr(), len) {
        user(&heap);
    }
}
