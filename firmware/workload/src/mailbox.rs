//! Passes values between handlers, the main loop and cores.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Release};

use portable_atomic::AtomicBool;

/// Room for one value. It neither waits nor masks interrupts: a caller that finds it busy moves on.
pub struct Mailbox<T> {
    busy: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: only the caller that set `busy` touches the value.
unsafe impl<T: Send> Sync for Mailbox<T> {}

impl<T> Mailbox<T> {
    pub const fn empty() -> Self {
        Self { busy: AtomicBool::new(false), value: UnsafeCell::new(None) }
    }

    /// Leaves `value` and returns what was there, or returns `value` itself if the box is busy.
    pub fn exchange(&self, value: Option<T>) -> Option<T> {
        // Acquires from the store below.
        if self.busy.swap(true, Acquire) {
            return value;
        }
        // SAFETY: this call set `busy`.
        let old = unsafe { self.value.get().replace(value) };
        self.busy.store(false, Release);
        old
    }
}
