//! The tokens of a small region: a bit for each granule, which is set while the granule is used.

use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::super::bits::{FULL, WIDTH, mask, ones_from};
use super::super::{Run, never, word_at};
use crate::sync::Word;

/// The last word's bits past the region's end seem free, and words past it seem used.
#[derive(Clone, Copy)]
pub struct Words<'a>(&'a [Word]);

/// What the grade of a word follows from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct View {
    /// Its free granules.
    pub free: usize,
    /// How far its last run reaches into the next word.
    pub beyond: usize,
}

impl View {
    /// That of a word with no free granule.
    pub const USED: Self = Self { free: 0, beyond: 0 };
}

/// The granules of `run` in its last word, if it covers that word from its start.
#[inline]
fn up_to_end(run: Run) -> usize {
    FULL >> (run.end.wrapping_neg() % WIDTH)
}

impl<'a> Words<'a> {
    #[inline]
    pub fn new(words: &'a [Word]) -> Self {
        Self(words)
    }

    /// The free granules of word `index`.
    #[inline]
    pub fn free_in(self, index: usize) -> usize {
        self.0.get(index).map_or(0, |used| used.load(SeqCst) ^ FULL)
    }

    #[inline]
    pub fn view(self, index: usize) -> View {
        let free = self.free_in(index);
        let goes_on = free >> (WIDTH - 1) != 0;
        View { free, beyond: if goes_on { ones_from(self.free_in(index + 1), 0) } else { 0 } }
    }

    /// Where the free granules from `position` up end, or any position from `enough` up if they
    /// reach that far.
    #[inline]
    pub fn end_of_run(self, position: usize, enough: usize) -> usize {
        let mut index = position / WIDTH;
        let mut used = !self.free_in(index) & mask(position % WIDTH, WIDTH);
        while used == 0 {
            index += 1;
            if index * WIDTH >= enough {
                return index * WIDTH;
            }
            used = self.free_in(index) ^ FULL;
        }
        index * WIDTH + used.trailing_zeros() as usize
    }

    /// Takes `block` if it is the front of a run, and both lie inside one word. What is left of the
    /// run then starts in the same word, so no grade changes.
    #[inline]
    pub fn take_front(self, block: Run) -> bool {
        // The granule below the block, which must be used.
        let below = block.start.wrapping_sub(1);
        if below % WIDTH + block.len() >= WIDTH - 1 {
            return false;
        }
        let Some(word) = self.0.get(below / WIDTH) else { return false };
        let (used, with_below) = (word.load(Relaxed), (2 << block.len()) - 1);
        let taken = used | with_below << (below % WIDTH);
        // Acquires from `clear`.
        used >> (below % WIDTH) & with_below == 1
            && word.compare_exchange(used, taken, SeqCst, Relaxed).is_ok()
    }

    /// Takes `run`, lowest word first, so of two that overlap, one gets through. Returns a bound on
    /// the free granules behind it, as a grade. The error is the end of the part that it took.
    #[inline]
    pub fn take(self, run: Run) -> Result<usize, usize> {
        let set = |index: usize, granules: usize| {
            let word = self.0.get(index).ok_or(index * WIDTH)?;
            let used = word.load(Relaxed) & !granules;
            // Acquires from `clear`.
            word.compare_exchange(used, used | granules, SeqCst, Relaxed).or(Err(index * WIDTH))
        };
        let (mut granules, last) = (mask(run.start % WIDTH, WIDTH), (run.end - 1) / WIDTH);
        for index in run.start / WIDTH..last {
            set(index, granules)?;
            granules = FULL;
        }
        let above = set(last, granules & up_to_end(run))? & !up_to_end(run);
        Ok((above >> (run.end % WIDTH)).trailing_zeros() as usize)
    }

    /// Frees `run`, which the caller owns, highest word first. Returns its first word's free granules.
    #[inline]
    pub fn clear(self, run: Run) -> usize {
        let clear = |index: usize, granules: usize| {
            let Some(word) = word_at(self.0, index) else { return 0 };
            // Releases to `take` and `take_front`. Subtracting is one instruction on more processors
            // than an AND that returns the old value.
            let used = word.fetch_sub(granules, SeqCst);
            never(used & granules != granules, "a free granule was freed");
            used.wrapping_sub(granules) ^ FULL
        };
        let (first, last, mut granules) =
            (run.start / WIDTH, (run.end - 1) / WIDTH, up_to_end(run));
        if last > first {
            clear(last, granules);
            for word in self.0.get(first + 1..last).unwrap_or_default().iter().rev() {
                // The whole word is this call's. Releases to `take` and `take_front`.
                word.store(0, Release);
            }
            granules = FULL;
        }
        clear(first, granules & FULL << (run.start % WIDTH))
    }
}
