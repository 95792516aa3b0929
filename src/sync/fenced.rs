//! Orderings for a row of accesses that one fence can order together.
//!
//! On 32-bit Arm every ordered access is a barrier instruction, so there the accesses are relaxed
//! and a fence stands beside them. Elsewhere each access carries its own ordering, which costs no
//! more, and which ThreadSanitizer and users' loom models can follow. Our own models take Arm's form.
//!
//! Use each constant together with the function of the same name.

use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

use super::fence;

const HAS_FENCES: bool = cfg!(any(target_arch = "arm", tensorheap_fences));

pub(crate) const ACQUIRE: Ordering = if HAS_FENCES { Relaxed } else { Acquire };
pub(crate) const RELEASE: Ordering = if HAS_FENCES { Relaxed } else { Release };
pub(crate) const SEQ_CST: Ordering = if HAS_FENCES { Relaxed } else { SeqCst };

/// Follows the reads.
#[inline(always)]
pub(crate) fn acquire() {
    if HAS_FENCES {
        fence(Acquire);
    }
}

/// Precedes the writes.
#[inline(always)]
pub(crate) fn release() {
    if HAS_FENCES {
        fence(Release);
    }
}

/// Stands between a write and a read.
#[inline(always)]
pub(crate) fn seq_cst() {
    if HAS_FENCES {
        fence(SeqCst);
    }
}
