//! The way back to its pool for a block that may be shared or awaited.

use core::mem::ManuallyDrop;
use core::panic::RefUnwindSafe;

use crate::pool::boxed::BoxedBlock;
use crate::sync::Word;

/// A pool that has a count of handles for each block, whatever its type of value, size and storage.
/// Any thread may call these methods: none of them touches a block.
pub(in crate::pool) trait Home: RefUnwindSafe {
    /// Frees block `index`, or with `as_raw` leaves it taken for the pool's `from_raw`.
    ///
    /// # Safety
    /// The caller holds that block, and gives it up.
    unsafe fn give_up(&self, index: usize, as_raw: bool);

    /// How many handles share block `index`. It means nothing while the block is not shared.
    ///
    /// # Safety
    /// The pool has that block.
    unsafe fn handles(&self, index: usize) -> &Word;
}

/// A taken block, which is freed when this is dropped, even by a panic in its value's `drop`.
#[expect(missing_debug_implementations, reason = "users cannot name it")]
pub struct Block<'a> {
    pub(in crate::pool) index: usize,
    pub(super) home: &'a dyn Home,
}

impl<'a> Block<'a> {
    /// # Safety
    /// The caller holds block `index` of `home`, and gives it up.
    #[inline]
    pub(in crate::pool) unsafe fn new(home: &'a dyn Home, index: usize) -> Self {
        Self { index, home }
    }
}

impl BoxedBlock for Block<'_> {
    fn into_raw(self) {
        let block = ManuallyDrop::new(self);
        // SAFETY: `new` was given the block, and this is not dropped.
        unsafe { block.home.give_up(block.index, true) };
    }
}

impl Drop for Block<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `new` was given the block.
        unsafe { self.home.give_up(self.index, false) };
    }
}
