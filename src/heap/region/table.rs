//! The names of a region's tables.

/// The tables of a region, in the order in which they lie.
#[derive(Clone, Copy)]
pub enum Table {
    /// One word: how far up blocks have ever reached.
    HighWater,
    /// One word: where a search may begin.
    Cursor,
    /// One word, in a small region: the granules that were released since the last search.
    Released,
    Cache,
    Bits,
    Grades,
    /// The heap's counters, if its options ask for any. Only the first region's are used.
    Counters,
    Marks,
    Lengths,
}

/// The sizes of the tables that depend on the kind of region.
pub struct Dimensions {
    pub cache_words: usize,
    pub bit_words: usize,
    pub grade_words: usize,
}
