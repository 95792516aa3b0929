//! Tells a *fall* in a heap's use, after which memory goes back, from a *swing*.
//!
//! Use that has come back once is likely to come back again. So a drop is a fall only if it goes below
//! the last one, or is too deep for a swing.

use core::sync::atomic::Ordering::Relaxed;

use crate::heap::HeapOptions;
use crate::sync::Word;
use crate::tuning::heap::{FALL_SHARE, SWING_BYTES, SWING_LOOKS};

/// How the use of a heap has moved, in granules. These are hints, and calls that race may lose an update.
pub struct Trend {
    /// What was freed in bulk since the last look.
    freed: Word,
    /// The highest use since the last fall.
    high: Word,
    /// The complement of the use at the last fall, so that a new heap's 0 is above any use.
    low: Word,
}

impl Trend {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        let [freed, high, low] = [0; 3].map(Word::new);
        Self { freed, high, low }
    }

    /// Starts again, as in a new heap.
    pub fn forget(&self) {
        self.set_marks(0, usize::MAX);
    }

    /// The two marks. Regions may have gone back since they were set.
    #[inline(always)]
    fn marks(&self, capacity: usize) -> (usize, usize) {
        (self.high.load(Relaxed).min(capacity), !self.low.load(Relaxed))
    }

    fn set_marks(&self, high: usize, low: usize) {
        self.high.store(high, Relaxed);
        self.low.store(!low, Relaxed);
    }

    /// The deepest swing from `high`.
    #[inline(always)]
    fn swing<O: HeapOptions>(high: usize) -> usize {
        (high / 2).max(SWING_BYTES / O::GRANULE)
    }

    /// Counts `len` granules that were freed in bulk, and returns whether it is time to look at the use.
    #[inline(always)]
    pub fn is_due<O: HeapOptions>(&self, len: usize, capacity: usize) -> bool {
        let ((high, low), step) = (self.marks(capacity), capacity / FALL_SHARE);
        let has_risen = high.saturating_sub(low) > step;
        let freed = self.freed.load(Relaxed).saturating_add(len);
        let is_due = freed >= step && !(has_risen && freed < Self::swing::<O>(high) / SWING_LOOKS);
        self.freed.store(if is_due { 0 } else { freed }, Relaxed);
        is_due
    }

    /// Records that `taken` granules are in use or `stacked`, and returns whether that is a fall.
    pub fn has_fallen_to<O: HeapOptions>(
        &self,
        taken: usize,
        stacked: usize,
        capacity: usize,
    ) -> bool {
        // A free to a stack causes no look, so stacked blocks may have been in use since the last one.
        let (high, low) = self.marks(capacity);
        let (high, used) = (high.max(taken), taken.saturating_sub(stacked));
        let is_lowest = high.min(low).saturating_sub(used) > capacity / FALL_SHARE;
        let swing = Self::swing::<O>(high);
        if is_lowest || high - used > swing {
            self.set_marks(used, used);
            return true;
        }
        self.set_marks(high, low);
        if high > swing {
            // The nearer a deep fall is, the sooner the next look comes, as few frees may be left.
            self.freed.store((high - used) / SWING_LOOKS, Relaxed);
        }
        false
    }
}
