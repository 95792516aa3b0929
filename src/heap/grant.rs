//! Memory on its way to a heap.

use core::mem::MaybeUninit;

use super::added::Contents;

/// Memory that is given to a heap for good: see [`HeapOptions::grow`](crate::HeapOptions::grow)
/// and [`Heap::add_grant`](crate::Heap::add_grant).
#[derive(Debug)]
#[must_use = "the memory is lost unless a heap gets the grant"]
pub struct Grant {
    pub(super) base: *mut u8,
    pub(super) len: usize,
    pub(super) contents: Contents,
}

// SAFETY: a grant is the only owner of its bytes, like the slice that it can be made from.
unsafe impl Send for Grant {}

// SAFETY: a shared grant gives no access to its bytes.
unsafe impl Sync for Grant {}

impl Grant {
    /// Grants `bytes`, whatever they hold.
    pub fn new(bytes: &'static mut [MaybeUninit<u8>]) -> Self {
        Self { base: bytes.as_mut_ptr().cast(), len: bytes.len(), contents: Contents::Unknown }
    }

    /// Grants `len` bytes at `base` that are known to be zero, such as freshly mapped pages. The
    /// heap need not clear its tables in them.
    ///
    /// # Safety
    /// The bytes are all zero and valid for reads and writes. Nothing else uses them for as long as
    /// the heap that gets them, or a block in them, is used.
    pub unsafe fn zeroed(base: *mut u8, len: usize) -> Self {
        Self { base, len, contents: Contents::Zeroes }
    }
}
