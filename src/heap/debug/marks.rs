//! Where live blocks begin and end, for a heap that tracks its blocks.
//!
//! Each granule has two bits: the even one marks a block's first granule, and the odd one its last.
//! A block of more than [`LONG`] granules has no last mark, which would take too long to find. Its
//! length stands in a word that is kept for each `LONG` granules.
//!
//! The first mark is the block's title. Whoever clears it may free the block, so of two racing
//! frees exactly one wins. The marks order nothing: the tokens hand memory from owner to owner.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::heap::annex::{self, GRANULES_PER_LENGTH as LONG, GRANULES_PER_MARK_WORD as PER_WORD};
use crate::heap::memory::{Run, Site};
use crate::heap::{FreeError, HeapOptions};
use crate::sync::Word;

const BITS: usize = usize::BITS as usize;
const FIRSTS: usize = usize::MAX / 3;
const LASTS: usize = FIRSTS << 1;

#[inline]
fn first_mark(position: usize) -> usize {
    1 << (position % PER_WORD * 2)
}

#[inline]
fn last_mark(block: Run) -> usize {
    first_mark(block.end - 1) << 1
}

/// The marks of one site, and then its lengths.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    words: &'a [Word],
    lengths: &'a [Word],
}

impl<'a> Marks<'a> {
    /// They are empty unless the options track blocks.
    #[inline(always)]
    pub fn of<O: HeapOptions>(site: Site<'a>) -> Self {
        let tables = site.annex.get(annex::marks_offset::<O>()..).unwrap_or_default();
        let (words, lengths) =
            tables.split_at_checked(site.granules.div_ceil(PER_WORD)).unwrap_or_default();
        Self { words, lengths }
    }

    #[inline(always)]
    fn word(self, position: usize) -> Option<&'a Word> {
        self.words.get(position / PER_WORD)
    }

    /// Records a block that the caller owns.
    #[inline(always)]
    pub fn set(self, block: Run) {
        let first = block.start % PER_WORD * 2;
        let last = first + 2 * block.len() - 1;
        let mut marks = 1 << first;
        if last < BITS {
            marks |= 1 << last;
        } else if block.len() <= LONG {
            self.word(block.end - 1).map(|word| word.fetch_or(1 << (last % BITS), Relaxed));
        } else if let Some(length) = self.lengths.get(block.start / LONG) {
            length.store(block.len(), Relaxed);
        }
        // Releases the block's end to `len_at`.
        self.word(block.start).map(|word| word.fetch_or(marks, Release));
    }

    /// The length of the live block that starts at `position`.
    #[inline]
    pub fn len_at(self, position: usize) -> Option<usize> {
        // Acquires from `set`.
        let marks = self.word(position)?.load(Acquire);
        (marks & first_mark(position) != 0).then(|| self.measure(position, marks))
    }

    /// The length of the block at `position`, whose word holds `marks`.
    #[inline(always)]
    fn measure(self, position: usize, marks: usize) -> usize {
        let (words, mut index) = (self.words, position / PER_WORD);
        let mut lasts = marks & LASTS << (position % PER_WORD * 2);
        while lasts == 0 && index < ((position + LONG) / PER_WORD).min(words.len()) {
            index += 1;
            lasts = words.get(index).map_or(0, |word| word.load(Relaxed) & LASTS);
        }
        let len = index * PER_WORD + lasts.trailing_zeros() as usize / 2 + 1 - position;
        if len <= LONG {
            return len;
        }
        self.lengths.get(position / LONG).map_or(0, |length| length.load(Relaxed))
    }

    /// [`Self::take_quickly`] for a block of unknown length, if both its marks are in one word.
    #[inline(always)]
    pub fn take_in_word(self, position: usize) -> Option<usize> {
        let (word, first) = (self.word(position)?, position % PER_WORD * 2);
        let marks = word.load(Relaxed);
        // From the first mark to the next one. Without a next one, this is even.
        let distance = ((marks >> first) ^ 1).trailing_zeros() as usize;
        if distance.is_multiple_of(2) {
            return None;
        }
        let cleared = marks ^ (1 | 1 << distance) << first;
        word.compare_exchange_weak(marks, cleared, Relaxed, Relaxed).ok().map(|_| distance / 2 + 1)
    }

    /// Takes the title to the block at `position` and returns its length, if that is not [`LONG`],
    /// nothing is wrong, and no other call gets in the way. Otherwise [`Self::take`] decides.
    #[inline(always)]
    pub fn take_quickly(self, position: usize, expected: Option<usize>) -> Option<usize> {
        let (word, first) = (self.word(position)?, position % PER_WORD * 2);
        let marks = word.load(Relaxed);
        let len = match expected {
            Some(len) => len,
            None => self.measure(position, marks).max(1),
        };
        let (last, mut cleared) = (first + 2 * len - 1, marks ^ 1 << first);
        if last < BITS {
            cleared ^= 1 << last;
            if cleared >> first << (BITS - 2 * len) != 0 {
                return None;
            }
            return word.compare_exchange_weak(marks, cleared, Relaxed, Relaxed).ok().map(|_| len);
        }
        let index = position / PER_WORD;
        let (end, between) = self.words.get(index + 1..=index + last / BITS)?.split_last()?;
        let is_block = cleared >> first == 0
            && len <= LONG
            && end.load(Relaxed) << (!last % BITS) == 1 << (BITS - 1)
            && between.iter().all(|word| word.load(Relaxed) == 0);
        is_block.then(|| word.compare_exchange_weak(marks, cleared, Relaxed, Relaxed))?.ok()?;
        end.fetch_and(!(1 << (last % BITS)), Relaxed);
        Some(len)
    }

    /// Takes the title to the block at `position`, which must be `expected` granules long if that
    /// is given. An error changes nothing.
    #[inline]
    pub fn take(self, position: usize, expected: Option<usize>) -> Result<Run, FreeError> {
        let (word, first) = (self.word(position).ok_or(FreeError::Foreign)?, first_mark(position));
        if word.load(Relaxed) & first == 0 {
            return Err(self.explain(position));
        }
        if expected.is_some() && self.len_at(position) != expected {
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
        for (index, word) in self.words.iter().enumerate().take(position / PER_WORD + 1).rev() {
            if let Some(bit) = (word.load(Relaxed) & wanted).checked_ilog2() {
                let start = index * PER_WORD + bit as usize / 2;
                let inside = self.len_at(start).is_some_and(|len| position < start + len);
                return if inside { FreeError::Inner } else { FreeError::NotLive };
            }
            wanted = FIRSTS;
        }
        FreeError::NotLive
    }

    /// Whether one word shows that a live block has the granule at `position`. It cannot, if that
    /// block starts in an earlier word.
    pub fn covers(self, position: usize) -> bool {
        let up_to_here = (first_mark(position) << 1) - 1;
        let marks = self.word(position).map_or(0, |word| word.load(Relaxed) & up_to_here);
        marks.checked_ilog2().is_some_and(|nearest| nearest % 2 == 0)
    }

    /// The first granule in `within` that has a first mark.
    pub fn next_first(self, within: Run) -> Option<usize> {
        let mut position = within.start;
        while position < within.end {
            let firsts = (self.word(position)?.load(Relaxed) & FIRSTS) >> (position % PER_WORD * 2);
            if firsts != 0 {
                position += firsts.trailing_zeros() as usize / 2;
                return (position < within.end).then_some(position);
            }
            position += PER_WORD - position % PER_WORD;
        }
        None
    }

    /// The first live block that starts in `within`.
    pub fn next_block(self, mut within: Run) -> Option<Run> {
        loop {
            let start = self.next_first(within)?;
            if let Some(len @ 1..) = self.len_at(start) {
                return Some(Run::at(start, len));
            }
            within.start = start + 1;
        }
    }
}
