//! The dimensions that only a large region has.

use super::super::MAX_GRANULES;
use super::super::table::Dimensions;
use super::cache::CacheShape;
use super::grades::Tree;
use super::{SHIFT, WIDTH};
use crate::tuning::heap::{FAN_OUT, TOP_TIER_BITS};

/// The highest tier of a region of `granules`: the last that has [`TOP_TIER_BITS`] whole bits.
const fn top_tier(granules: usize) -> usize {
    // Tier 0 is never the top one.
    ((granules / TOP_TIER_BITS) | WIDTH).ilog2() as usize / SHIFT
}

/// At least the most tiers in a region. It is a power of two, so an index needs only a mask.
pub const MAX_TIERS: usize = (top_tier(MAX_GRANULES) + 1).next_power_of_two();

/// Where one tier lies in the tables of bits and of grades.
#[derive(Clone, Copy)]
pub struct Tier {
    pub first_word: usize,
    pub words: usize,
    pub first_grade: usize,
    pub tree: Tree,
}

#[derive(Clone, Copy)]
pub struct TierShape {
    /// The index of the highest tier.
    pub(super) top: usize,
    pub(super) tiers: [Tier; MAX_TIERS],
    pub(super) cache: CacheShape,
}

/// The sizes of a large region's tables. They are bounds that take no loop to work out, so a
/// program that never needs them drops the whole calculation.
pub const fn dimensions(granules: usize, cores: usize) -> Dimensions {
    let bit_words = granules / (WIDTH - 1) + MAX_TIERS;
    // Each level of each tree is filled up to a whole family.
    let padding = FAN_OUT * (usize::BITS - granules.leading_zeros()) as usize;
    let grade_words = bit_words + bit_words / (FAN_OUT - 1) + padding;
    Dimensions { cache_words: CacheShape::words(granules, cores), bit_words, grade_words }
}

impl TierShape {
    #[inline]
    pub(super) fn tier(&self, tier: usize) -> &Tier {
        &self.tiers[tier % MAX_TIERS]
    }

    pub const fn new(granules: usize, cores: usize) -> Self {
        let top = top_tier(granules);
        let none = Tier { first_word: 0, words: 0, first_grade: 0, tree: Tree::over(1) };
        let mut tiers = [none; MAX_TIERS];
        let (mut tier, mut bits, mut first_word, mut first_grade) = (0, granules, 0, 0);
        while tier <= top && tier < MAX_TIERS {
            let words = bits.div_ceil(WIDTH);
            let tree = Tree::over(words);
            tiers[tier] = Tier { first_word, words, first_grade, tree };
            (tier, bits) = (tier + 1, words);
            (first_word, first_grade) = (first_word + words, first_grade + tree.words());
        }
        Self { top, tiers, cache: CacheShape::new(granules, cores) }
    }
}
