//! Finding a run in a small region: the first that fits, by address.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::super::bits::rows;
use super::{Effort, Home, Region, Request, Run, Small, Table, WIDTH};

/// The races that a wait-free search may lose.
const WAIT_FREE_LOSSES: usize = 2;

impl<'a, H: Home<'a>> Small<H> {
    /// Takes the granules right behind the last block, if that needs only one step.
    #[inline]
    pub(super) fn go_on(self, len: usize) -> Option<usize> {
        let block = Run::at(self.hint(Table::Cursor), len);
        if block.end > self.0.granules() || !self.take_in_word(block) {
            return None;
        }
        self.set_hint(Table::Cursor, block.end);
        self.0.raise_high_water(block.end);
        Some(block.start)
    }

    /// Takes `block` if it is the front of a run, and both lie inside one word. What is left of the
    /// run then starts in the same word, so no grade changes.
    #[inline(always)] // It is most of `go_on`.
    fn take_in_word(self, block: Run) -> bool {
        let low = block.start % WIDTH;
        if low == 0 || low + block.len() >= WIDTH {
            return false;
        }
        let Some(word) = self.0.table(Table::Bits).get(block.start / WIDTH) else { return false };
        let (used, below) = (word.load(Relaxed), 1 << (low - 1));
        let granules = (below << 1 << block.len()) - (below << 1);
        // Acquires from `clear`.
        used & (granules | below) == below
            && word.compare_exchange(used, used | granules, SeqCst, Relaxed).is_ok()
    }

    /// Takes the first granules that fit.
    #[inline]
    pub(super) fn first_fit(self, request: Request, effort: Effort) -> Option<Run> {
        let least_grade = if effort == Effort::Thorough { 0 } else { request.len.min(WIDTH) };
        let mut losses = 0;
        while losses < WAIT_FREE_LOSSES {
            let block = Run::at(self.find(request, least_grade)?, request.len);
            if self.take_in_word(block) || self.claim(block).is_ok() {
                return Some(block);
            }
            losses += usize::from(effort == Effort::WaitFree);
        }
        None
    }

    /// The first place for `request` among the runs that start in words of at least this grade.
    #[inline(never)]
    fn find(self, request: Request, least_grade: usize) -> Option<usize> {
        let mut index = 0;
        loop {
            index = self.grades().find(index, least_grade)?;
            let (free, base) = (self.free_in(index), index * WIDTH);
            let (mut longest, mut end) = (0, base);
            for (low, high) in rows(free) {
                let start = self.0.align(base + low, request);
                let wanted_end = start.saturating_add(request.len);
                end = base + high;
                if high == WIDTH && end < wanted_end {
                    end = self.end_of_run(end, wanted_end);
                }
                if end >= wanted_end {
                    return (wanted_end <= self.0.granules()).then_some(start);
                }
                longest = longest.max(end.saturating_sub(base + low));
            }
            if longest < least_grade {
                self.lower(index, longest, free, end);
            }
            index = (index + 1).max(end / WIDTH);
        }
    }

    /// Lowers the grade of word `index` to `len`. That follows from its `free` granules, and from
    /// the `end` of its last run. A call that stops in here can leave the grade too low, which is
    /// why the last search does without grades.
    #[inline]
    pub(super) fn lower(self, index: usize, len: usize, free: usize, end: usize) {
        self.grades().lower(index, len);
        let goes_on =
            end >= (index + 1) * WIDTH && self.free_in(index + 1) & 1 << (end % WIDTH) != 0;
        if self.free_in(index) != free || goes_on && end < self.0.granules() {
            self.grades().raise(index, WIDTH);
        }
    }
}
