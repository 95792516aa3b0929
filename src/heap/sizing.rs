//! How memory divides into bookkeeping and blocks.

use super::HeapOptions;
use super::added::Header;
use super::counters::Totals;
use super::region::{MAX_GRANULES, Rules, Shape, TierShape};
use crate::sync::Word;
use crate::tuning::heap::SMALL_REGION;

/// What a heap's regions spend on bookkeeping.
#[derive(Clone, Copy)]
pub(super) struct Sizing {
    rules: Rules,
    granule: usize,
    /// Whether each region keeps its shape in a header. That of a `Heap<N>` is a constant.
    has_header: bool,
    small_only: bool,
}

impl Sizing {
    pub const fn added<O: HeapOptions>() -> Self {
        let rules = Rules {
            cores: O::CORES,
            counter_words: Totals::<O>::WORDS,
            tracks_blocks: O::TRACK_BLOCKS,
        };
        Self { rules, granule: O::GRANULE, has_header: true, small_only: O::SMALL_REGIONS_ONLY }
    }

    pub const fn built_in<O: HeapOptions>() -> Self {
        Self { has_header: false, small_only: false, ..Self::added::<O>() }
    }

    /// The most granules in one region.
    #[inline(always)] // A constant.
    pub const fn most_granules(self) -> usize {
        if self.small_only { SMALL_REGION } else { MAX_GRANULES }
    }

    #[inline(always)] // So that `small_only` is a constant, and the other branch is not linked.
    const fn is_large(self, granules: usize) -> bool {
        !self.small_only && granules > SMALL_REGION
    }

    #[inline(always)] // As for `is_large`.
    const fn shape(self, granules: usize) -> Shape {
        if self.is_large(granules) {
            Shape::large(granules, self.rules)
        } else {
            Shape::small(granules, self.rules)
        }
    }

    /// The shape of a region of at most [`Self::most_granules`], and the rest of it if it is large.
    #[inline(always)] // As for `is_large`.
    pub const fn shapes(self, granules: usize) -> (Shape, Option<TierShape>) {
        if !self.is_large(granules) {
            return (Shape::small(granules, self.rules), None);
        }
        (self.shape(granules), Some(TierShape::new(granules, self.rules.cores)))
    }

    /// The bytes of bookkeeping for `granules`, in as many regions as that takes. It saturates.
    #[inline(always)] // As for `is_large`.
    pub const fn bytes_for(self, granules: usize) -> usize {
        let (whole, rest) = (granules / self.most_granules(), granules % self.most_granules());
        let whole = self.of_region(self.most_granules()).saturating_mul(whole);
        whole.saturating_add(if rest > 0 { self.of_region(rest) } else { 0 })
    }

    /// The most granules that fit in `bytes` together with their bookkeeping. It may be 0.
    #[inline(always)] // As for `is_large`.
    pub const fn granules_within(self, bytes: usize) -> usize {
        let (mut fits, mut limit) = (0, bytes / self.granule);
        while fits < limit {
            let middle = limit - (limit - fits) / 2;
            if self.bytes_for(middle) <= bytes - middle * self.granule {
                fits = middle;
            } else {
                limit = middle - 1;
            }
        }
        fits
    }

    #[inline(always)] // As for `is_large`.
    const fn of_region(self, granules: usize) -> usize {
        let header = if self.has_header { Header::size(self.is_large(granules)) } else { 0 };
        header + self.shape(granules).words() * size_of::<Word>()
    }
}
