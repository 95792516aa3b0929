//! The work that the images give the heap and the pools, and the checks on it.

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

mod mailbox;
mod pattern;
mod random;
#[cfg(all(target_arch = "arm", feature = "alloc"))]
mod ruler;
#[cfg(all(target_arch = "arm", feature = "alloc"))]
pub mod soak;

pub use mailbox::Mailbox;
pub use pattern::Pattern;
pub use random::Random;
