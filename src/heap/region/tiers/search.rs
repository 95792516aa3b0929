//! Finding a run in a large region.
//!
//! A search tries the tiers from the lowest up, and takes the first run by address in each. So
//! small blocks fill short holes before they cut into long ones. The tail comes last.

use core::sync::atomic::Ordering::Relaxed;

use super::super::bits::rows;
use super::grades::Descent;
use super::index::Key;
use super::{Effort, Home, Large, Region, Request, Run, SHIFT, Table};

/// The grades that may disappoint a search that has another way to try.
pub const MISSES: usize = 4;

/// The races that a wait-free search may lose.
pub const WAIT_FREE_LOSSES: usize = 2;

/// A block's place in a hole.
#[derive(Clone, Copy)]
struct Fit {
    hole: Run,
    block: Run,
}

impl<'a, H: Home<'a>> Large<H> {
    #[inline(never)]
    pub(super) fn find_and_claim(self, request: Request, effort: Effort) -> Option<usize> {
        let (mut losses, mut may_let_go) = (0, effort == Effort::Usual);
        while losses < WAIT_FREE_LOSSES {
            let Some(Fit { hole, block }) = self.find(request, effort) else {
                // A request that may wait goes on to empty all the caches.
                if effort == Effort::WaitFree
                    && losses == 0
                    && self.let_go_of_spares(|run| _ = self.merge(run))
                {
                    losses += 1;
                    continue;
                }
                return None;
            };
            // Memory that was never used is the last resort: the cache may hold what is needed.
            if may_let_go && block.end > self.home.high_water() && self.let_go_before_growing() {
                may_let_go = false;
                continue;
            }
            let count = if effort == Effort::Usual { self.batch(request, hole) } else { 1 };
            let batch = Run::at(block.start, count * request.len);
            if self.claim(batch).is_ok() {
                self.unlist(hole, None);
                if count > 1 {
                    self.cache_batch(block.end, request.len, count - 1);
                }
                return Some(block.start);
            }
            losses += usize::from(effort == Effort::WaitFree);
        }
        None
    }

    #[inline]
    fn find(self, request: Request, effort: Effort) -> Option<Fit> {
        let patience = if effort == Effort::WaitFree { MISSES } else { usize::MAX };
        let listed = if request.align_mask == 0 {
            self.find_listed(request, request.len, 0, patience)
        } else {
            // Many holes may be long enough and yet misaligned. A longer one is sure to fit.
            self.find_listed(request, request.len, 0, MISSES)
                .or_else(|| self.find_listed(request, request.padded_len(), 0, patience))
        };
        let found = listed.or_else(|| self.fit_in(self.tail(), request));
        if found.is_none() && effort == Effort::Thorough {
            self.find_anywhere(request)
        } else {
            found
        }
    }

    #[inline]
    fn fit_in(self, hole: Run, request: Request) -> Option<Fit> {
        Some(Fit { hole, block: self.home.fit(hole, request)? })
    }

    /// The first listed hole of `len` granules or more, from about `position` up, in which
    /// `request` fits. It gives up after `patience` grades that led to none.
    #[inline]
    fn find_listed(
        self,
        request: Request,
        len: usize,
        position: usize,
        mut patience: usize,
    ) -> Option<Fit> {
        // A run that is listed in a tier is shorter than two tokens of the next.
        let lowest = ((len / 2) | 1).ilog2() as usize / SHIFT;
        let high_water = self.home.high_water();
        for tier in lowest.min(self.top())..self.top() + 1 {
            let last = high_water >> (SHIFT * tier) >> SHIFT;
            let (grades, mut from) = (self.grades(tier)?, position >> (SHIFT * tier) >> SHIFT);
            loop {
                from = match grades.descend(from, last, len) {
                    Descent::Nothing => break,
                    Descent::NothingBefore(word) => word,
                    Descent::Leaf(word) => match self.find_at(Key { tier, word }, request, len) {
                        Some(fit) => return Some(fit),
                        None => word + 1,
                    },
                };
                patience = patience.checked_sub(1).filter(|&left| left > 0)?;
            }
        }
        None
    }

    /// The first such hole that is listed at `key`. If none is long enough, it lowers the grade.
    #[inline]
    fn find_at(self, key: Key, request: Request, len: usize) -> Option<Fit> {
        let mut is_too_high = true;
        for row in rows(self.tokens(key)) {
            if let Some(hole) = self.listed_run(key, row, len) {
                if let Some(fit) = self.fit_in(hole, request) {
                    return Some(fit);
                }
                is_too_high = false;
            }
        }
        if is_too_high {
            self.regrade(key);
        }
        None
    }

    /// The search before a refusal.
    #[cold]
    fn find_anywhere(self, request: Request) -> Option<Fit> {
        // A stopped call may not have listed its run yet. If that run is long, it has a token in
        // the top tier, which is small enough to search without its grades.
        let top = self.top();
        let unlisted = (0..self.shape().tier(top).words).find_map(|word| {
            let hole = |row| self.run_of(Key { tier: top, word }, row);
            rows(self.top_tokens(word)).find_map(|row| self.fit_in(hole(row), request))
        });
        if unlisted.is_some() || request.align_mask == 0 {
            return unlisted;
        }
        // Only a visit tells whether a hole is aligned. Going on from the last one that was keeps
        // a series of such requests from passing the same misaligned holes again and again.
        let cursor = self.home.table(Table::Cursor).first()?;
        let from = |position| self.find_listed(request, request.len, position, usize::MAX);
        let fit = from(cursor.load(Relaxed)).or_else(|| from(0));
        cursor.store(fit.map_or(self.home.granules(), |fit| fit.hole.start), Relaxed);
        fit
    }
}
