//! How large a region's tables are, and where each lies.

use super::bitmap::{self, Stacks};
use super::table::{Dimensions, Table};
use super::{marks, tiers};

const TABLES: usize = Table::Lengths as usize + 1;

/// The words in front of the cache, which are the same in every region.
const FIXED: usize = Table::Cache as usize;

/// The options that a shape depends on.
#[derive(Clone, Copy)]
pub struct Rules {
    pub cores: usize,
    pub counter_words: usize,
    pub tracks_blocks: bool,
}

/// The dimensions of a region. Its words never fall as its granules rise.
#[derive(Clone, Copy)]
pub struct Shape {
    pub granules: usize,
    /// The dimensions of a small region's caches.
    stacks: Stacks,
    /// Where each table from the cache on ends.
    ends: [usize; TABLES - FIXED],
}

impl Shape {
    pub const fn small(granules: usize, rules: Rules) -> Self {
        let shape = Self::new(granules, rules, bitmap::dimensions(granules, rules.cores));
        Self { stacks: Stacks::of(granules), ..shape }
    }

    pub const fn large(granules: usize, rules: Rules) -> Self {
        Self::new(granules, rules, tiers::dimensions(granules, rules.cores))
    }

    #[inline]
    pub fn stacks(&self) -> Stacks {
        self.stacks
    }

    const fn new(granules: usize, rules: Rules, dimensions: Dimensions) -> Self {
        let (mark_words, length_words) =
            if rules.tracks_blocks { marks::words_for(granules) } else { (0, 0) };
        let cache = FIXED + dimensions.cache_words;
        let bits = cache + dimensions.bit_words;
        let grades = bits + dimensions.grade_words;
        let counters = grades + rules.counter_words;
        let marks = counters + mark_words;
        let ends = [cache, bits, grades, counters, marks, marks + length_words];
        Self { granules, stacks: Stacks::NONE, ends }
    }

    /// The words in all the tables.
    pub const fn words(&self) -> usize {
        self.ends[TABLES - FIXED - 1]
    }

    /// The offset and length of `table`, in words.
    #[inline(always)] // `table` is a constant at every use, and so then is the branch.
    pub fn place_of(&self, table: Table) -> (usize, usize) {
        let (start, end) = match (table as usize).checked_sub(FIXED) {
            None => (table as usize, table as usize + 1),
            Some(0) => (FIXED, self.ends[0]),
            Some(index) => (self.ends[index - 1], self.ends[index]),
        };
        (start, end - start)
    }
}
