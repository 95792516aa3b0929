//! Keeping a live block's memory in place while a check reads its guard.
//!
//! The check pins a position, and then looks for a mark there. A free clears the mark, and then looks
//! at the pin. So either the check finds no block, or the free finds the pin. That free cannot wait,
//! so it leaves the block to the check, which finishes freeing it.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};

use crate::heap::memory::{Run, Site};
use crate::heap::{HeapOptions, annex};
use crate::sync::{Word, fence};

/// The word holds 0, or one more than the pinned position, or this and the length of a block that
/// was left there. No position or length reaches it.
const LEFT: usize = 1 << (usize::BITS - 1);

/// The one pin of a site.
#[derive(Clone, Copy)]
pub struct Pin<'a>(&'a Word);

impl<'a> Pin<'a> {
    /// There is none unless the options guard blocks.
    #[inline(always)]
    pub fn of<O: HeapOptions>(site: Site<'a>) -> Option<Self> {
        site.annex.get(const { annex::total_words::<O>() }).filter(|_| O::GUARD_BLOCKS).map(Self)
    }

    /// Pins `position`, unless another check has the pin.
    pub fn set(self, position: usize) -> bool {
        let is_set = self.0.compare_exchange(0, position + 1, Relaxed, Relaxed).is_ok();
        // Pairs with the fence in `holds`.
        fence(SeqCst);
        is_set
    }

    /// Gives the pin up. Returns the length of the block if it was left, and so is the caller's.
    pub fn clear(self) -> Option<usize> {
        // Releases the guard to `holds` and `leave`, and acquires the block from `leave`.
        let value = self.0.swap(0, AcqRel);
        (value & LEFT != 0).then_some(value & !LEFT)
    }

    /// Whether a check may be reading the block at `position`, whose title the caller has taken.
    #[inline]
    pub fn holds(self, position: usize) -> bool {
        // Pairs with the fence in `set`.
        fence(SeqCst);
        // Acquires from `clear`.
        self.0.load(Acquire) == position + 1
    }

    /// Leaves `block` to the check that holds it, if one does.
    #[inline]
    pub fn leave(self, block: Run) -> bool {
        // Releases the block to `clear`, or acquires the guard from it.
        let leave =
            || self.0.compare_exchange(block.start + 1, LEFT | block.len(), AcqRel, Acquire);
        self.holds(block.start) && leave().is_ok()
    }
}
