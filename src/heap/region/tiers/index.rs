//! Which grade lists which run, and keeping the grades true as runs change.
//!
//! A run is listed in the highest tier in which it has a token, under the first word that holds
//! one. The *tail*, the run that reaches the region's end, is not listed: a search knows where it
//! is. After its last change to the tokens, a call measures the runs next to that change and lists
//! them. So the last call to touch a run has seen it as it is.

use core::sync::atomic::Ordering::Relaxed;

use super::super::bits::rows;
use super::grades::Grades;
use super::shape::MAX_TIERS;
use super::{Home, Large, Run, SHIFT, Table, WIDTH};
use crate::tuning::heap::LAZY_WORDS;

/// A word of a tier, and so a leaf of that tier's grades.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub tier: usize,
    pub word: usize,
}

impl Key {
    const TIERS: usize = MAX_TIERS.next_power_of_two();

    /// The granules that tokens `low..high` of this word name.
    #[inline]
    pub fn granules(self, (low, high): (usize, usize)) -> Run {
        let shift = SHIFT * self.tier;
        Run::at((self.word * WIDTH + low) << shift, (high - low) << shift)
    }

    /// The key as one word, which is never 0.
    #[inline]
    fn pack(self) -> usize {
        self.word * Self::TIERS + self.tier + 1
    }

    #[inline]
    fn unpack(packed: usize) -> Option<Self> {
        let packed = packed.checked_sub(1)?;
        Some(Self { tier: packed % Self::TIERS, word: packed / Self::TIERS })
    }
}

impl<'a, H: Home<'a>> Large<'a, H> {
    #[inline]
    pub(super) fn grades(self, tier: usize) -> Option<Grades<'a>> {
        let tier = self.shape.tiers.get(tier)?;
        Some(Grades::new(self.home.table(Table::Grades).get(tier.first_grade..)?, tier.tree))
    }

    /// Where `run` is listed, unless it is empty or the tail.
    #[inline]
    pub(super) fn key(self, run: Run) -> Option<Key> {
        if run.is_empty() || run.end >= self.home.granules() {
            return None;
        }
        let first_token = |tier: usize| (run.start + (1 << (SHIFT * tier)) - 1) >> (SHIFT * tier);
        // A run that is as long as a token of some tier may still lie across two of them.
        let mut tier = (run.len().ilog2() as usize / SHIFT).min(self.shape.top);
        tier -= usize::from((first_token(tier) + 1) << (SHIFT * tier) > run.end);
        Some(Key { tier, word: first_token(tier) / WIDTH })
    }

    /// Lists a run that the caller has just measured, and tells a failing request of it.
    #[inline]
    pub(super) fn list(self, run: Run) {
        if let Some(key) = self.key(run)
            && let Some(grades) = self.grades(key.tier)
        {
            grades.raise(key.word, run.len());
        }
        if self.home.watch().is_posted() && !run.is_empty() {
            self.home.watch().report(run.len());
        }
    }

    /// The run that includes tokens `low..high` of the word at `key`, if it is listed there and
    /// has at least `len` granules.
    #[inline]
    pub(super) fn listed_run(
        self,
        key: Key,
        (low, high): (usize, usize),
        len: usize,
    ) -> Option<Run> {
        let shift = SHIFT * key.tier;
        let run = key.granules((low, high));
        if low > 0 && high < WIDTH {
            // It ends within the next token on either side.
            if run.len() + 2 * ((1 << shift) - 1) < len {
                return None;
            }
            if key.tier == 0 {
                return (run.end < self.home.granules()).then_some(run);
            }
        }
        let run = self.run_around(run);
        (run.start + len <= run.end && self.key(run) == Some(key)).then_some(run)
    }

    /// Lowers the grade at `key` to its longest run.
    #[inline(never)]
    pub(super) fn regrade(self, key: Key) {
        let longer =
            |longest: usize, row| self.listed_run(key, row, longest + 1).map_or(longest, Run::len);
        if let Some(grades) = self.grades(key.tier) {
            grades.lower(key.word, || rows(self.tokens(key.tier, key.word)).fold(0, longer));
        }
    }

    /// Notes that `run` has been cut, or merged into another, so that its grade may be too high.
    ///
    /// If such grades were left for searches to lower, one search might meet them all. So each
    /// cache remembers one, and lowers it when the next comes. A series of calls in one place then
    /// lowers its grade once.
    #[inline]
    pub(super) fn unlist(self, run: Run) {
        if let Some(key) = self.key(run)
            && self.shape.tiers.get(key.tier).is_some_and(|tier| tier.words > LAZY_WORDS)
            && self.grades(key.tier).is_some_and(|grades| grades.of_leaf(key.word) <= run.len())
            && let Some(noted) = self.noted_key()
        {
            let earlier = noted.load(Relaxed);
            if earlier != key.pack() {
                noted.store(key.pack(), Relaxed);
                if let Some(earlier) = Key::unpack(earlier) {
                    self.regrade(earlier);
                }
            }
        }
    }
}
