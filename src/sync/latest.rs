//! Lets one of our own loom models leave out stale reads.
//!
//! Each load that may be stale doubles a model's runs, and a search or a growth has dozens. Without
//! them loom still tries the orders of the steps, and still checks what happens before what.

use core::cell::Cell;

/// A load becomes a compare-and-swap with this value, which loom gives the latest one. It must fail:
/// loom would not order its write before another thread's plain store.
pub(super) const NEVER_HELD: usize = 0xA5A5_A5A5;

// loom runs all its threads on this one.
std::thread_local!(static IS_ON: Cell<bool> = const { Cell::new(false) });

/// Runs `models`, in which every load of the crate's reads the latest value.
pub fn without_stale_reads(models: impl FnOnce()) {
    IS_ON.set(true);
    models();
    IS_ON.set(false);
}

pub(super) fn is_on() -> bool {
    IS_ON.get()
}
