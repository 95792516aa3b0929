//! Atomics that are narrower than a word, for tables that have many entries.

use core::sync::atomic::Ordering::{self, Relaxed};
// A user's loom model tries every order of the steps that it sees, so it does not see the hints.
#[cfg(all(tensorheap_loom, not(tensorheap_fences)))]
use core::sync::atomic as hints;

#[cfg(tensorheap_fences)]
use loom::sync::atomic as hints;
#[cfg(tensorheap_loom)]
use loom::sync::atomic::AtomicU32;
#[cfg(not(tensorheap_loom))]
use portable_atomic::{self as hints, AtomicU32};

use super::reservation;
#[cfg(tensorheap_steps)]
use super::steps;

/// A number that only steers, so it is read and written with plain loads and stores. Any value that
/// was ever stored must be correct.
pub(crate) trait Hint {
    /// The highest value that it can hold.
    const MOST: usize;

    /// A hint that holds 0, as zeroed memory does in other builds.
    #[cfg(tensorheap_loom)]
    fn zero() -> Self;
    fn get(&self) -> usize;
    fn set(&self, value: usize);
}

macro_rules! hint {
    ($(#[$attribute:meta])* $name:ident, $atomic:ty, $value:ty) => {
        $(#[$attribute])*
        #[repr(transparent)]
        pub(crate) struct $name($atomic);

        $(#[$attribute])*
        impl Hint for $name {
            const MOST: usize = <$value>::MAX as usize;

            #[cfg(tensorheap_loom)]
            fn zero() -> Self {
                Self(<$atomic>::new(0))
            }

            #[inline(always)]
            fn get(&self) -> usize {
                step!(Load);
                #[cfg(tensorheap_fences)]
                if super::latest::is_on() {
                    let any = super::latest::NEVER_HELD as $value;
                    let (Ok(it) | Err(it)) = self.0.compare_exchange(any, any, Relaxed, Relaxed);
                    return it as usize;
                }
                self.0.load(Relaxed) as usize
            }

            #[inline(always)]
            fn set(&self, value: usize) {
                step!(Store);
                self.0.store(value as $value, Relaxed);
            }
        }
    };
}

hint!(
    #[cfg(target_pointer_width = "64")]
    ShortHint,
    hints::AtomicU8,
    u8
);
hint!(
    #[cfg(not(target_pointer_width = "64"))]
    ShortHint,
    hints::AtomicU16,
    u16
);
hint!(LongHint, hints::AtomicU32, u32);
// A search reads so many grades that a model which saw them would not end. Its other steps still
// let a race leave one wrong.
hint!(
    #[cfg(tensorheap_loom)]
    Grade,
    core::sync::atomic::AtomicU32,
    u32
);
#[cfg(not(tensorheap_loom))]
pub(crate) type Grade = LongHint;

/// An atomic of 32 bits.
#[repr(transparent)]
pub(crate) struct Slot(AtomicU32);

impl Slot {
    #[cfg(tensorheap_loom)]
    pub(crate) fn zero() -> Self {
        Self(AtomicU32::new(0))
    }

    common_operations!(u32);
}
