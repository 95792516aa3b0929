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
use super::shard::Own;
use super::{Home, Large, Run, SHIFT, Table, WIDTH};
use crate::tuning::heap::LAZY_WORDS;

/// A word of a tier, and so a leaf of that tier's grades.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub tier: usize,
    pub word: usize,
}

impl Key {
    /// The key as one word, which is never 0.
    #[inline]
    fn pack(self) -> usize {
        self.word * MAX_TIERS + self.tier + 1
    }

    #[inline]
    fn unpack(packed: usize) -> Option<Self> {
        let packed = packed.checked_sub(1)?;
        Some(Self { tier: packed % MAX_TIERS, word: packed / MAX_TIERS })
    }
}

impl<'a, H: Home<'a>> Large<H> {
    #[inline]
    pub(super) fn grades(self, tier: usize) -> Option<Grades<'a>> {
        let tier = self.shape().tier(tier);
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
        let mut tier = ((run.len() | 1).ilog2() as usize / SHIFT).min(self.top());
        tier -= usize::from((first_token(tier) + 1) << (SHIFT * tier) > run.end);
        Some(Key { tier, word: first_token(tier) / WIDTH })
    }

    /// The same, for a `run` that was measured from a `row` of the word at `key`.
    #[inline]
    pub(super) fn key_of_row(self, key: Key, (low, high): (usize, usize), run: Run) -> Option<Key> {
        let is_inside = low > 0 && high < WIDTH && run.end < self.home.granules();
        if is_inside { Some(key) } else { self.key(run) }
    }

    /// Lists a run that the caller has just measured, and tells a failing request of it.
    #[inline]
    pub(super) fn list(self, run: Run, key: Option<Key>) {
        if let Some(key) = key
            && let Some(grades) = self.grades(key.tier)
        {
            grades.raise(key.word, run.len());
        }
        if self.home.watch().is_posted() && !run.is_empty() {
            self.home.watch().report(run.len());
        }
    }

    /// The same for what lies beside a claim, which may be nothing.
    #[inline]
    pub(super) fn list_beside(self, run: Run) {
        if !run.is_empty() {
            self.list(run, self.key(run));
        }
    }

    /// The run that includes a `row` of the word at `key`, if it is listed there and has at least
    /// `len` granules.
    #[inline]
    pub(super) fn listed_run(
        self,
        key: Key,
        row @ (low, high): (usize, usize),
        len: usize,
    ) -> Option<Run> {
        // A row inside the word ends within the next token on either side.
        if low > 0 && high < WIDTH && ((high - low + 2) << (SHIFT * key.tier)) - 2 < len {
            return None;
        }
        let run = self.run_of(key, row);
        (run.start + len <= run.end && self.key_of_row(key, row, run) == Some(key)).then_some(run)
    }

    /// Lowers the grade at `key` to its longest run.
    #[inline(never)]
    pub(super) fn regrade(self, key: Key) {
        let longer =
            |longest: usize, row| self.listed_run(key, row, longest + 1).map_or(longest, Run::len);
        if let Some(grades) = self.grades(key.tier) {
            grades.lower(key.word, || rows(self.tokens(key)).fold(0, longer));
        }
    }

    /// Notes that `run` has been cut, or merged into one with the key `successor`, so that its grade
    /// may be too high.
    ///
    /// If such grades were left for searches to lower, one search might meet them all. So each
    /// shard remembers one, and lowers it when the next comes. A series of calls in one place then
    /// lowers its grade once.
    #[inline]
    pub(super) fn unlist(self, run: Run, successor: Option<Key>) {
        if let Some(key) = self.key(run).filter(|&key| Some(key) != successor)
            && self.shape().tier(key.tier).words > LAZY_WORDS
            && self.grades(key.tier).is_some_and(|grades| grades.of_leaf(key.word) <= run.len())
            && let Some(noted) = self.own(self.own_shard(), Own::NotedKey)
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
