//! The bytes that count against a manager's limit.

use crate::sync::{Word, const_unless_loom};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Bytes are charged before an arena is allocated and refunded after it is freed, so the arenas
/// never hold more than this says.
#[derive(Debug)]
pub(super) struct Usage(Word);

impl Usage {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self(Word::new(0))
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Adds `bytes` if the sum stays within `limit`, or else returns what is left.
    pub(super) fn charge(&self, bytes: usize, limit: usize) -> Result<(), usize> {
        let mut used = self.0.load(Relaxed);
        loop {
            let left = limit.saturating_sub(used);
            if bytes > left {
                return Err(left);
            }
            // Acquire: pairs with `refund`, so the arena that made room is freed before ours is made.
            match self.0.compare_exchange(used, used + bytes, Acquire, Relaxed) {
                Ok(_) => return Ok(()),
                Err(now) => used = now,
            }
        }
    }

    pub(super) fn refund(&self, bytes: usize) {
        // Release: pairs with `charge`.
        self.0.fetch_sub(bytes, Release);
    }
}
