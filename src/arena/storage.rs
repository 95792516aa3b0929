//! Bytes for an arena in a `static`.

use crate::sync::{Word, const_unless_loom};
use core::cell::UnsafeCell;
use core::fmt;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

/// `N` zeroed bytes, aligned to 16, that safe code can borrow mutably from a `static`, once.
///
/// It is all zeroes, so it lands in `.bss`. [`Plan::storage_size`](super::Plan::storage_size) gives
/// the `N` for a plan.
///
/// ```
/// use tensorheap::arena::Storage;
///
/// static STORAGE: Storage<1024> = Storage::new();
/// assert_eq!(STORAGE.take().unwrap().len(), 1024);
/// assert!(STORAGE.take().is_none());
/// ```
#[repr(C, align(16))]
pub struct Storage<const N: usize> {
    bytes: UnsafeCell<MaybeUninit<[u8; N]>>,
    /// 1 once the bytes have been lent. It never goes back.
    taken: Word,
}

// SAFETY: the bytes are reached only through `take`, which lends them to one caller.
unsafe impl<const N: usize> Sync for Storage<N> {}

impl<const N: usize> Storage<N> {
    const_unless_loom! {
        /// Storage that has not been taken.
        pub const fn new() -> Self {
            // The zeroes are written last, so that the compiler does not copy them from call to call.
            let mut storage =
                Self { bytes: const { UnsafeCell::new(MaybeUninit::uninit()) }, taken: Word::new(0) };
            // SAFETY: the bytes are borrowed exclusively.
            unsafe { storage.bytes.get_mut().as_mut_ptr().write_bytes(0, 1) };
            storage
        }
    }

    /// The bytes for the first caller, and `None` for every later one. Wait-free: one atomic swap.
    #[allow(clippy::mut_from_ref)]
    pub fn take(&self) -> Option<&mut [u8]> {
        // Relaxed: nobody has used the bytes before, so there is nothing to acquire.
        let first = self.taken.swap(1, Relaxed) == 0;
        // SAFETY: only one call ever sees 0, so this is the only reference to the bytes, which
        // `new` has initialised.
        first.then(|| unsafe { (*self.bytes.get()).assume_init_mut() }.as_mut_slice())
    }
}

impl<const N: usize> Default for Storage<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> fmt::Debug for Storage<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let taken = self.taken.load(Relaxed) != 0;
        f.debug_struct("Storage").field("size", &N).field("taken", &taken).finish()
    }
}
