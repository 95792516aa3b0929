//! Keeping high blocks off the stacks, in a region that serves huge ones.
//!
//! A stacked block is used again and again, so a high one would split the hole that the next huge
//! block needs. Emptying the stacks before each huge block is slow. Instead, a huge block lowers the
//! region's *ceiling*, and short blocks above that are freed to the bits.
//!
//! That costs searches, so a shard raises the ceiling again once it has made many with no huge block
//! of its own. Requests that succeed at their cursor cost no more than a stack's, and do not count.

use super::super::Place;
use super::super::shard::Shard;
use super::super::stacks::Ceiling;
use super::Large;
use crate::sync::Hint;
use crate::tuning::heap::{CEILING_MISSES, CEILING_SHARE, HUGE_SHARE};

impl<'a, P: Place<'a>> Large<P> {
    #[inline(always)]
    fn ceiling(self) -> &'a Ceiling {
        &self.shards().lanes().ceiling
    }

    /// Whether a short block at `position` must stay off the stacks.
    #[inline(always)]
    pub(super) fn lies_high(self, position: usize) -> bool {
        self.ceiling().excludes(position)
    }

    #[inline(always)]
    pub(super) fn has_low_ceiling(self) -> bool {
        self.ceiling().excludes(self.0.granules() / CEILING_SHARE)
    }

    /// Lowers the ceiling if a claim of `len` granules is huge.
    #[inline(always)]
    pub(super) fn note_claim(self, len: usize) {
        if len > self.0.granules() / HUGE_SHARE {
            self.ceiling().set(self.0.granules() / CEILING_SHARE);
            self.shards().own().misses().set(0);
        }
    }

    /// Counts a short request that has missed its stack and its cursor, in a region that has ever served
    /// a huge block. The ceiling rises to the region's end, or only half way if the region is tight.
    #[inline(always)]
    pub(super) fn note_miss(self, shard: Shard<'a>) {
        if self.ceiling().is_set() {
            let misses = (shard.misses().get() + 1) % CEILING_MISSES;
            shard.misses().set(misses);
            if misses == 0 {
                let (end, peak) = (self.0.granules(), self.0.head().peak.peek());
                self.ceiling().set(if self.is_tight_at(peak) { end / 2 } else { end });
            }
        }
    }
}
