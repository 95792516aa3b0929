//! The size of a region's *annex*: the words that the debugging options keep behind its tables.
//! The layers below `debug` only make room for them.

use super::HeapOptions;

/// The granules that a word of marks covers.
pub const GRANULES_PER_MARK_WORD: usize = usize::BITS as usize / 2;

/// The granules for which there is one word, to hold the length of a long block.
pub const GRANULES_PER_LENGTH: usize = 16 * GRANULES_PER_MARK_WORD;

/// The words of the heap's totals, which come first. Only the first region's are used.
pub const fn total_words<O: HeapOptions>() -> usize {
    let totals = match (O::COUNTERS, O::EXACT_PEAK) {
        (true, _) => 5,
        (false, true) => 2,
        (false, false) => 0,
    };
    totals + O::TRACK_BLOCKS as usize
}

/// The words of the annex of a region of `granules`.
#[inline(always)]
pub const fn words<O: HeapOptions>(granules: usize) -> usize {
    let marks = granules.div_ceil(GRANULES_PER_MARK_WORD) + granules / GRANULES_PER_LENGTH;
    total_words::<O>() + if O::TRACK_BLOCKS { marks } else { 0 }
}
