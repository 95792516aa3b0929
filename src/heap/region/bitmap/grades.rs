//! The index of a small region: a grade for each word of its bitmap.
//!
//! No free run that starts in a word is longer than its grade. A grade of [`WIDTH`] or more stands
//! for any length. Each grade is one byte of a word, so one load tests several. The byte holds the
//! grade's complement, which makes a table of zeroes promise everything.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::WIDTH;
use crate::sync::{IN_USERS_MODEL, Word, write_then_read};

const PER_WORD: usize = size_of::<usize>();

/// The bits of a byte that hold a grade. The eighth takes the result of a comparison.
const GRADE: usize = 0x7f;
const EACH_BYTE: usize = usize::MAX / 0xff;

#[inline]
fn shift(index: usize) -> usize {
    index % PER_WORD * 8
}

#[derive(Clone, Copy)]
pub struct Grades<'a>(&'a [Word]);

impl<'a> Grades<'a> {
    pub const fn words_for(grades: usize) -> usize {
        grades.div_ceil(PER_WORD)
    }

    #[inline]
    pub fn new(words: &'a [Word]) -> Self {
        Self(words)
    }

    #[inline]
    pub fn get(self, index: usize) -> usize {
        self.0.get(index / PER_WORD).map_or(0, |word| !word.load(SeqCst) >> shift(index) & GRADE)
    }

    /// The first index from `from` up whose grade is at least `len`, which is at most [`WIDTH`].
    #[inline]
    pub fn find(self, from: usize, len: usize) -> Option<usize> {
        // Subtracting a byte from this leaves its eighth bit set if its grade is high enough.
        let limits = EACH_BYTE * (0x80 + GRADE - len);
        let mut at = from / PER_WORD;
        let mut found = (limits - self.0.get(at)?.load(Relaxed)) & EACH_BYTE << 7 << shift(from);
        while found == 0 {
            at += 1;
            found = (limits - self.0.get(at)?.load(Relaxed)) & EACH_BYTE << 7;
        }
        Some(at * PER_WORD + found.trailing_zeros() as usize / 8)
    }

    /// Makes a grade at least `len`.
    #[inline]
    pub fn raise(self, index: usize, len: usize) {
        let Some(word) = self.0.get(index / PER_WORD).filter(|_| !IN_USERS_MODEL) else { return };
        let (old, len) = (word.load(SeqCst), len.min(WIDTH));
        let grade = !old >> shift(index) & GRADE;
        if grade < len {
            let new = old - ((len - grade) << shift(index));
            match word.compare_exchange(old, new, SeqCst, Relaxed) {
                Ok(_) => write_then_read(),
                Err(_) => self.raise_fully(index),
            }
        }
    }

    /// Makes a grade as high as it can be, in one step that cannot fail.
    #[cold]
    #[inline(never)]
    pub fn raise_fully(self, index: usize) {
        if let Some(word) = self.0.get(index / PER_WORD) {
            word.fetch_and(!(GRADE << shift(index)), SeqCst);
            write_then_read();
        }
    }

    /// Sets a grade to `len`, unless that loses a race. The caller must then look at the bits
    /// again, as a free may have found the old grade high enough in the meantime.
    #[inline]
    pub fn lower(self, index: usize, len: usize) {
        if let Some(word) = self.0.get(index / PER_WORD) {
            let old = word.load(Relaxed);
            let new = (old | GRADE << shift(index)) ^ len << shift(index);
            let _ = word.compare_exchange(old, new, SeqCst, Relaxed);
            write_then_read();
        }
    }
}
