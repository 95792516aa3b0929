//! Arithmetic on the words of a bitmap.

use crate::sync::Bits;

/// The bits in a word.
pub const WIDTH: usize = Bits::BITS as usize;

/// A word with every bit set.
pub const FULL: usize = usize::MAX >> (usize::BITS - Bits::BITS);

/// Bits `low..high`, where `low < high <= WIDTH`.
#[inline]
pub fn mask(low: usize, high: usize) -> usize {
    (FULL << low) & (FULL >> (WIDTH - high))
}

/// How many bits in a row are set from bit `low` upwards.
#[inline]
pub fn ones_from(word: usize, low: usize) -> usize {
    (word >> low).trailing_ones() as usize
}

/// How many bits in a row are set from bit `high - 1` downwards, where `0 < high <= WIDTH`.
#[inline]
pub fn ones_below(word: usize, high: usize) -> usize {
    (word << (usize::BITS as usize - high)).leading_ones() as usize
}

/// Each row of set bits as `(low, high)`, lowest first.
#[inline]
pub fn rows(mut word: usize) -> impl Iterator<Item = (usize, usize)> {
    core::iter::from_fn(move || {
        if word == 0 {
            return None;
        }
        let low = word.trailing_zeros() as usize;
        // The carry clears the row, and sets the bit above it.
        let carried = word.wrapping_add(1 << low);
        word &= carried;
        Some((low, carried.trailing_zeros() as usize))
    })
}
