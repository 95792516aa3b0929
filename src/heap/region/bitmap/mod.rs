//! A small region: one bit for each granule.
//!
//! ```text
//! bits     |###..###|##......|........|..##.###|     # used   . free
//! grades        2        8        ?        2         ? anything: no run starts there
//! ```
//!
//! A request finds the lowest word whose grade is high enough, and sets the bits of a run there. A
//! free clears its bits, which merges it with its neighbours at no cost, and raises one grade. Bits
//! never move, so a stopped call holds only the granules that it is working on.

mod cache;
mod grades;
mod search;
mod words;

use core::sync::atomic::Ordering::Relaxed;

use super::bits::{WIDTH, ones_below, ones_from};
use super::table::Dimensions;
use super::{Effort, HeapFault, Home, LostRace, Pushed, Region, Request, Run, Table};
use crate::sync::{IN_USERS_MODEL, write_then_read};
use grades::Grades;
use words::{View, Words};

pub use cache::Stacks;

pub const fn dimensions(granules: usize, cores: usize) -> Dimensions {
    let (cache_words, bit_words) = (cores * Stacks::of(granules).words(), granules.div_ceil(WIDTH));
    Dimensions { cache_words, bit_words, grade_words: Grades::words_for(bit_words) }
}

#[derive(Clone, Copy)]
pub struct Small<H>(H);

impl<'a, H: Home<'a>> Small<H> {
    #[inline]
    pub fn at(home: H) -> Self {
        Self(home)
    }

    #[inline(always)] // Two registers, where a call would return them through memory.
    fn grades(self) -> Grades<'a> {
        Grades::new(self.0.table(Table::Grades))
    }

    #[inline(always)] // Likewise.
    fn words(self) -> Words<'a> {
        Words::new(self.0.table(Table::Bits))
    }

    #[inline(always)] // One load.
    fn hint(self, table: Table) -> usize {
        self.0.table(table).first().filter(|_| !IN_USERS_MODEL).map_or(0, |hint| hint.load(Relaxed))
    }

    #[inline(always)] // One store.
    fn set_hint(self, table: Table, value: usize) {
        self.0
            .table(table)
            .first()
            .filter(|_| !IN_USERS_MODEL)
            .inspect(|it| it.store(value, Relaxed));
    }

    /// Tells a failing request of the hole that `run` has become part of. Others may have taken some
    /// of it already, so this measures only what lies around it.
    #[cold]
    #[inline(never)]
    fn report(self, run: Run) {
        let end = self.end_of_run(run.end, usize::MAX);
        self.0.watch().report(end - self.start_of_run(run.start));
    }
}

impl<'a, H: Home<'a>> Region<'a> for Small<H> {
    type Home = H;

    #[inline]
    fn home(self) -> H {
        self.0
    }

    #[inline]
    fn pop(self, len: usize) -> Option<usize> {
        self.own_stack(len)?.pop_single()
    }

    #[inline]
    fn take_next(self, len: usize) -> Option<usize> {
        self.go_on(len)
    }

    #[inline]
    fn push(self, block: Run) -> Pushed {
        self.cache(block)
    }

    #[inline]
    fn finish_free(self, block: Run, pushed: Pushed) {
        if let Pushed::Unseen { cache, slot } = pushed {
            return self.evict(cache.into(), block.len(), slot as usize);
        }
        self.note_release(block.len());
        self.release(block);
    }

    /// Clears the highest word first. If another call takes granules from the part that is already
    /// free, it grades what lies above them, and this call grades what lies below.
    #[inline(never)]
    fn release(self, run: Run) {
        let (words, first, low) = (self.words(), run.start / WIDTH, run.start % WIDTH);
        let free = words.clear(run);
        // Either a search that lowers a grade sees these bits, or this sees the lowered grade.
        write_then_read();

        // Grades stop at `WIDTH`, so the words on either side are enough to measure the run.
        let (above, below) = (ones_from(free, low), ones_below(free, low + 1) - 1);
        let (mut home, mut len) = (first, below + above);
        if low + above == WIDTH {
            len += ones_from(words.free_in(first + 1), 0);
        }
        if below == low {
            let before = ones_below(words.free_in(first.wrapping_sub(1)), WIDTH);
            (home, len) = (first - usize::from(before > 0), len + before);
        }
        self.grades().raise(home, len);
        self.set_hint(Table::Cursor, 0);
        if self.0.watch().is_posted() {
            self.report(run);
        }
    }

    #[inline(never)]
    fn drain(self) {
        self.drain_cache();
    }

    #[inline]
    fn search(self, request: Request, effort: Effort) -> Option<usize> {
        self.first_fit(request, effort)
    }

    #[inline(never)]
    fn claim(self, run: Run) -> Result<(), LostRace> {
        let (words, first) = (self.words(), run.start / WIDTH);
        let rest = words.take(run).map_err(|reached| {
            if reached > run.start {
                self.release(Run { start: run.start, end: reached });
            }
            LostRace
        })?;
        write_then_read();
        // What is left of the run may now start in another word.
        self.grades().raise(run.end / WIDTH, rest);
        // A series of blocks fills word after word. No search should have to visit them all.
        if !IN_USERS_MODEL && words.free_in(first) == 0 {
            self.lower(first, 0, View::USED);
        }
        Ok(())
    }

    #[inline]
    fn claim_beside(self, run: Run, _hole: Run) -> Result<(), LostRace> {
        self.claim(run).inspect(|()| self.0.raise_high_water(run.end))
    }

    #[inline(never)]
    fn start_of_run(self, mut position: usize) -> usize {
        while let Some(below) = position.checked_sub(1) {
            let high = below % WIDTH + 1;
            let free = ones_below(self.words().free_in(below / WIDTH), high);
            position -= free;
            if free < high {
                break;
            }
        }
        position
    }

    #[inline(never)]
    fn end_of_run(self, position: usize, enough: usize) -> usize {
        self.words().end_of_run(position, enough).min(self.0.granules())
    }

    fn next_run(self, mut position: usize) -> Option<Run> {
        while position < self.0.granules() {
            let free = self.words().free_in(position / WIDTH) >> (position % WIDTH);
            if free == 0 {
                position += WIDTH - position % WIDTH;
                continue;
            }
            let start = position + free.trailing_zeros() as usize;
            let end = self.end_of_run(start, usize::MAX);
            if start < end {
                return Some(Run { start, end });
            }
            position = start + 1;
        }
        None
    }

    fn cached(self) -> impl Iterator<Item = Run> + Clone {
        self.stacks().flat_map(|stack| stack.contents(usize::MAX))
    }

    fn is_free(self, position: usize) -> bool {
        self.words().free_in(position / WIDTH) >> (position % WIDTH) & 1 != 0
    }

    fn check(self) -> Result<(), (HeapFault, usize)> {
        let end = self.0.granules();
        if let Some(position) = (end..end.next_multiple_of(WIDTH)).find(|&it| !self.is_free(it)) {
            return Err((HeapFault::OutOfRange, position));
        }
        match self.runs().find(|run| self.grades().get(run.start / WIDTH) < run.len().min(WIDTH)) {
            Some(run) => Err((HeapFault::HiddenRun, run.start)),
            None => Ok(()),
        }
    }
}
