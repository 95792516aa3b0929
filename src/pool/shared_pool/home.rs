//! The way back to its pool for a block that may be shared or awaited.

use core::mem::ManuallyDrop;
use core::panic::RefUnwindSafe;

use crate::sync::Word;

/// A pool that has a count of handles for each block, whatever its type of value, size and storage.
/// Any thread may call these methods: none of them touches a block.
pub(in crate::pool) trait Home: RefUnwindSafe {
    /// # Safety
    /// The caller holds block `index`, and does not use it again.
    unsafe fn free(&self, index: usize);

    /// How many handles share block `index`. It means nothing while the block is not shared.
    ///
    /// # Safety
    /// The pool has that block.
    unsafe fn handles(&self, index: usize) -> &Word;
}

/// A taken block, which is freed when this is dropped, even by a panic in its value's `drop`.
pub(in crate::pool) struct Block<'a, H: Home + ?Sized> {
    index: usize,
    home: &'a H,
}

impl<'a, H: Home + ?Sized> Block<'a, H> {
    /// # Safety
    /// The caller holds block `index` of `home`, and gives it up.
    pub(in crate::pool) unsafe fn new(home: &'a H, index: usize) -> Self {
        Self { index, home }
    }

    /// Leaves the block taken.
    pub(in crate::pool) fn into_parts(self) -> (&'a H, usize) {
        let block = ManuallyDrop::new(self);
        (block.home, block.index)
    }
}

impl<H: Home + ?Sized> Drop for Block<'_, H> {
    fn drop(&mut self) {
        // SAFETY: `new` was given the block.
        unsafe { self.home.free(self.index) };
    }
}
