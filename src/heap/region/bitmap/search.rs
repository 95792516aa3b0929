//! Finding a run in a small region: the first that fits, by address.

use super::super::bits::rows;
use super::words::View;
use super::{Effort, Home, Region, Request, Run, Small, Table, WIDTH};
use crate::sync::IN_USERS_MODEL;

/// The races that a wait-free search may lose.
const WAIT_FREE_LOSSES: usize = 2;

/// Why an attempt took nothing.
#[repr(usize)] // So that a `Result` of it is returned in two registers.
enum Miss {
    NoRun,
    LostRace,
}

impl<'a, H: Home<'a>> Small<H> {
    /// Takes the granules right behind the last block, if that needs only one step.
    #[inline]
    pub(super) fn go_on(self, len: usize) -> Option<usize> {
        let block = Run::at(self.hint(Table::Cursor), len);
        if block.end > self.0.granules() || !self.words().take_front(block) {
            return None;
        }
        self.set_hint(Table::Cursor, block.end);
        self.0.raise_high_water(block.end);
        Some(block.start)
    }

    /// Takes the first granules that fit.
    #[inline]
    pub(super) fn first_fit(self, request: Request, effort: Effort) -> Option<usize> {
        let mut losses = 0;
        loop {
            match self.attempt(request, effort != Effort::Thorough) {
                Ok(position) => return Some(position),
                Err(Miss::NoRun) => return None,
                Err(Miss::LostRace) => losses += usize::from(effort == Effort::WaitFree),
            }
            if losses == WAIT_FREE_LOSSES {
                return None;
            }
        }
    }

    /// Finds the first granules that fit, and tries once to take them.
    #[inline(never)]
    fn attempt(self, request: Request, believes_grades: bool) -> Result<usize, Miss> {
        let start = self.find(request, believes_grades).ok_or(Miss::NoRun)?;
        let block = Run::at(start, request.len);
        if block.end > self.0.granules() {
            return Err(Miss::NoRun);
        }
        if !self.words().take_front(block) {
            self.claim(block).or(Err(Miss::LostRace))?;
        }
        self.set_hint(Table::Cursor, block.end);
        self.note_search();
        self.0.raise_high_water(block.end);
        Ok(block.start)
    }

    /// The first place for `request`. It may reach past the region's end.
    #[inline]
    fn find(self, request: Request, believes_grades: bool) -> Option<usize> {
        let (words, grades, grade) = (self.words(), self.grades(), request.len.min(WIDTH));
        let mut index = 0;
        'words: loop {
            index = grades.find(index, if believes_grades { grade } else { 0 })?;
            let (view, mut longest) = (words.view(index), 0);
            for (low, high) in rows(view.free) {
                let len = high - low + if high == WIDTH { view.beyond } else { 0 };
                if len >= grade {
                    let start = index * WIDTH + low;
                    if request.align_mask == 0 && len >= request.len {
                        return Some(start);
                    }
                    let block = Run::at(self.0.align(start, request), request.len);
                    // Only what lies past the view is read afresh. If another call has taken the
                    // run's front since, the claim fails, and the next attempt finds the rest.
                    let mut end = index * WIDTH + high;
                    if high == WIDTH && end < block.end {
                        end = self.end_of_run(end, block.end);
                    }
                    if end >= block.end {
                        return Some(block.start);
                    }
                    if high == WIDTH {
                        // No run starts in the words that this one covers.
                        index = (index + 1).max(end / WIDTH);
                        continue 'words;
                    }
                }
                longest = longest.max(len);
            }
            if longest < grade && believes_grades {
                self.lower(index, longest, view);
            }
            index += 1;
        }
    }

    /// Lowers the grade of word `index` to `len`, which follows from `view`. A call that stops in
    /// here can leave the grade too low, which is why the last search does without grades.
    #[inline]
    pub(super) fn lower(self, index: usize, len: usize, view: View) {
        if IN_USERS_MODEL {
            return;
        }
        self.grades().lower(index, len);
        if self.words().view(index) != view {
            self.grades().raise_fully(index);
        }
    }
}
