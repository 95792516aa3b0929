//! Where live blocks begin and end, for a heap that tracks its blocks.
//!
//! Each granule has two bits: the even one marks a block's first granule, and the odd one its last.
//! A block of more than [`LONG`] granules has no last mark, which would take too long to find. Its
//! length stands in a word that is kept for each `LONG` granules.
//!
//! The first mark is the block's title. Whoever clears it may free the block, so of two racing
//! frees exactly one wins. The marks order nothing: the tokens hand memory from owner to owner.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Run, word_at};
use crate::heap::FreeError;
use crate::sync::Word;

/// The granules that a word of marks covers.
const PER_WORD: usize = usize::BITS as usize / 2;

const FIRSTS: usize = usize::MAX / 3;
const LASTS: usize = FIRSTS << 1;

const LONG: usize = 16 * PER_WORD;

/// The words of marks, and of lengths, for a region of `granules`.
pub const fn words_for(granules: usize) -> (usize, usize) {
    (granules.div_ceil(PER_WORD), granules / LONG)
}

#[inline]
fn first_mark(position: usize) -> usize {
    1 << (position % PER_WORD * 2)
}

#[inline]
fn last_mark(block: Run) -> usize {
    first_mark(block.end - 1) << 1
}

#[derive(Clone, Copy)]
pub struct Marks<'a> {
    marks: &'a [Word],
    lengths: &'a [Word],
}

impl<'a> Marks<'a> {
    #[inline]
    pub fn new(marks: &'a [Word], lengths: &'a [Word]) -> Self {
        Self { marks, lengths }
    }

    #[inline]
    fn word(self, position: usize) -> Option<&'a Word> {
        word_at(self.marks, position / PER_WORD)
    }

    /// Records a block that the caller owns.
    #[inline]
    pub fn set(self, block: Run) {
        let mut marks = first_mark(block.start);
        if block.start % PER_WORD + block.len() <= PER_WORD {
            marks |= last_mark(block);
        } else {
            self.set_end(block);
        }
        // Releases the block's end to `len_at`.
        self.word(block.start).map(|word| word.fetch_or(marks, Release));
    }

    fn set_end(self, block: Run) {
        if block.len() <= LONG {
            self.word(block.end - 1).map(|word| word.fetch_or(last_mark(block), Relaxed));
        } else if let Some(length) = word_at(self.lengths, block.start / LONG) {
            length.store(block.len(), Relaxed);
        }
    }

    /// The length of the live block that starts at `position`.
    #[inline]
    pub fn len_at(self, position: usize) -> Option<usize> {
        // Acquires from `set`.
        let marks = self.word(position)?.load(Acquire);
        (marks & first_mark(position) != 0).then(|| self.measure(position, marks))
    }

    /// The length of the block at `position`, whose word holds `marks`.
    #[inline]
    fn measure(self, position: usize, marks: usize) -> usize {
        let to_last = |marks: usize| (marks & LASTS).trailing_zeros() as usize / 2 + 1;
        let mut len = to_last(marks >> (position % PER_WORD * 2));
        if len <= PER_WORD {
            return len;
        }
        len = PER_WORD - position % PER_WORD;
        for word in self.marks.iter().skip(position / PER_WORD + 1).take(LONG / PER_WORD) {
            let more = to_last(word.load(Relaxed));
            if more <= PER_WORD && len + more <= LONG {
                return len + more;
            }
            len += PER_WORD;
        }
        self.lengths.get(position / LONG).map_or(0, |length| length.load(Relaxed))
    }

    /// Takes the title to the block at `position`, which must be `expected` granules long if that
    /// is given. An error changes nothing.
    #[inline]
    pub fn take(self, position: usize, expected: Option<usize>) -> Result<Run, FreeError> {
        let word = self.word(position).ok_or(FreeError::Foreign)?;
        let marks = word.load(Relaxed);
        // Most blocks have both marks in one word, and one step clears them.
        let (first, lasts_above) = (first_mark(position), LASTS << (position % PER_WORD * 2));
        let last = marks & lasts_above & (marks & lasts_above).wrapping_neg();
        let len = last.trailing_zeros() as usize / 2 + 1 - position % PER_WORD;
        if marks & first != 0
            && last != 0
            && expected.is_none_or(|expected| expected == len)
            && word.compare_exchange(marks, marks - first - last, Relaxed, Relaxed).is_ok()
        {
            return Ok(Run::at(position, len));
        }
        self.take_in_steps(position, expected)
    }

    #[inline(never)]
    fn take_in_steps(self, position: usize, expected: Option<usize>) -> Result<Run, FreeError> {
        let (word, first) = (self.word(position).ok_or(FreeError::Foreign)?, first_mark(position));
        let len = self.len_at(position).ok_or_else(|| self.explain(position))?;
        if expected.is_some_and(|expected| expected != len) {
            // A racing free may have cleared the end while it was being measured.
            return Err(self.len_at(position).map_or(FreeError::NotLive, |_| FreeError::WrongSize));
        }
        // Acquires from `set`.
        let marks = word.fetch_and(!first, Acquire);
        if marks & first == 0 {
            return Err(FreeError::NotLive);
        }
        // Only the holder of the title can be sure that the end stays where it is.
        let block = Run::at(position, self.measure(position, marks));
        if block.len() <= LONG {
            self.word(block.end - 1).map(|word| word.fetch_and(!last_mark(block), Relaxed));
        }
        Ok(block)
    }

    /// Why no block starts at a pointer into granule `position`.
    #[cold]
    pub fn explain(self, position: usize) -> FreeError {
        let mut wanted = FIRSTS >> (usize::BITS as usize - 2 - position % PER_WORD * 2);
        for (index, word) in self.marks.iter().enumerate().take(position / PER_WORD + 1).rev() {
            if let Some(bit) = (word.load(Relaxed) & wanted).checked_ilog2() {
                let start = index * PER_WORD + bit as usize / 2;
                let inside = self.len_at(start).is_some_and(|len| position < start + len);
                return if inside { FreeError::Inner } else { FreeError::NotLive };
            }
            wanted = FIRSTS;
        }
        FreeError::NotLive
    }

    /// The first live block that starts in `within`.
    pub fn next_block(self, within: Run) -> Option<Run> {
        let mut position = within.start;
        while position < within.end {
            let firsts = self.word(position)?.load(Relaxed) & FIRSTS;
            let firsts = firsts >> (position % PER_WORD * 2);
            if firsts == 0 {
                position += PER_WORD - position % PER_WORD;
                continue;
            }
            position += firsts.trailing_zeros() as usize / 2;
            match self.len_at(position) {
                Some(len @ 1..) if position < within.end => return Some(Run::at(position, len)),
                _ => position += 1,
            }
        }
        None
    }
}
