//! C's and FreeRTOS's allocation functions over a [`Heap`].
//!
//! The macros define the symbols in the user's crate, and call the functions here. Those are public
//! only so that the macros can reach them, and may change in any release.

pub mod errno;
pub mod freertos;
pub mod linker;
pub mod malloc;
mod weak;

use crate::{Heap, HeapOptions};

/// The alignment of C's `max_align_t`.
pub const MAX_ALIGN: usize =
    if cfg!(any(target_arch = "arm", target_arch = "xtensa")) { 8 } else { 16 };

/// Whether a heap tracks its blocks, for a check at compile time.
pub const fn tracks_blocks<const N: usize, O: HeapOptions>(_: &Heap<N, O>) -> bool {
    O::TRACK_BLOCKS
}

/// Whether a heap keeps running totals, for a check at compile time.
pub const fn has_counters<const N: usize, O: HeapOptions>(_: &Heap<N, O>) -> bool {
    O::COUNTERS
}

/// The size of each free run.
fn holes<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> impl Iterator<Item = usize> {
    heap.walk().filter(|extent| !extent.is_live).map(|hole| hole.size)
}

/// Defines each function under its C name.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_to_c {
    ($(fn $name:ident($($parameter:tt: $type:ty),*) $(-> $result:ty)? { $($body:tt)* })*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unused_unsafe)]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps C's rules for this function, which are all that it needs.
            unsafe { $($body)* }
        }
    )*};
}
