//! The layout of a region's *annex*: the words that the debugging options keep behind its tables.
//! The layers below `debug` only make room for them.
//!
//! ```text
//! | totals | pin | marks | lengths | owner of each granule | pattern in each granule |
//! ```

use core::sync::atomic::Ordering::Relaxed;

use super::HeapOptions;
use crate::sync::Word;
use crate::util::max;

/// The granules that a word of marks covers.
pub const GRANULES_PER_MARK_WORD: usize = usize::BITS as usize / 2;

/// The granules for which there is one word, to hold the length of a long block.
pub const GRANULES_PER_LENGTH: usize = 16 * GRANULES_PER_MARK_WORD;

/// The words that [`HeapOptions::COUNTERS`] keeps.
pub const COUNTER_WORDS: usize = 5;

/// The words of the heap's totals. Only the first region's are used.
pub const fn total_words<O: HeapOptions>() -> usize {
    assert!(
        O::TRACK_BLOCKS || !O::GUARD_BLOCKS && O::OWNERS == 0,
        "HeapOptions::GUARD_BLOCKS and OWNERS need TRACK_BLOCKS"
    );
    let counters = if O::COUNTERS { COUNTER_WORDS } else { 0 };
    counters + O::TRACK_BLOCKS as usize + O::GUARD_BLOCKS as usize + O::OWNERS
}

/// The bits of a field that holds values up to `most`. Such fields fill a word exactly.
const fn field_bits(most: usize) -> usize {
    ((most | 1).ilog2() as usize + 1).next_power_of_two()
}

pub const fn owner_bits<O: HeapOptions>() -> usize {
    field_bits(O::OWNERS.saturating_sub(1))
}

/// The field holds an offset into the granule, or one of five other values.
pub const fn pattern_bits<O: HeapOptions>() -> usize {
    max(field_bits(O::GRANULE + 4), 8)
}

#[inline(always)]
pub const fn marks_offset<O: HeapOptions>() -> usize {
    const { total_words::<O>() + O::GUARD_BLOCKS as usize }
}

#[inline(always)]
pub const fn owners_offset<O: HeapOptions>(granules: usize) -> usize {
    let marks = granules.div_ceil(GRANULES_PER_MARK_WORD) + granules / GRANULES_PER_LENGTH;
    marks_offset::<O>() + if O::TRACK_BLOCKS { marks } else { 0 }
}

#[inline(always)]
pub const fn patterns_offset<O: HeapOptions>(granules: usize) -> usize {
    let owners = granules.div_ceil(const { usize::BITS as usize / owner_bits::<O>() });
    owners_offset::<O>(granules) + if O::OWNERS > 0 { owners } else { 0 }
}

/// The words of the annex of a region of `granules`.
#[inline(always)]
pub const fn words<O: HeapOptions>(granules: usize) -> usize {
    let patterns = granules.div_ceil(const { usize::BITS as usize / pattern_bits::<O>() });
    patterns_offset::<O>(granules) + if O::GUARD_BLOCKS { patterns } else { 0 }
}

/// Forgets what the granules `start..end` hold, as their memory is going back to its source. They
/// are the caller's, and share no word of bits with others.
#[inline(always)]
pub fn forget<O: HeapOptions>(annex: &[Word], granules: usize, start: usize, end: usize) {
    if O::GUARD_BLOCKS {
        let per_word = const { usize::BITS as usize / pattern_bits::<O>() };
        let first = patterns_offset::<O>(granules);
        let words = annex.get(first + start / per_word..first + end.div_ceil(per_word));
        words.into_iter().flatten().for_each(|word| word.store(0, Relaxed));
    }
}
