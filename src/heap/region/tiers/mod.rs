//! A large region: tiers of bitmaps, so that a long block takes a few steps and not one per word.
//!
//! A bit of tier 0 is a granule, and a bit of each higher tier is a whole word of the tier below.
//! A free granule has its token in the highest tier that it can. With words of four bits:
//!
//! ```text
//! granules  |#...|....|....|....|....|....|....|....|....|..##|     # used   . free
//! tier 0     -111                                         11--
//! tier 1    |----  1    1    1  |                   |  1  ----      1 a token
//! tier 2                        |         1         |
//! ```
//!
//! A free that fills a word takes its tokens back, and sets one bit of the next tier instead. A
//! claim takes whole tokens, and frees what it does not need. So neighbours merge with no links
//! between them, and what a call has in its hands, beyond its block, is one token at each end.

mod budget;
mod cache;
mod grades;
mod index;
mod measure;
mod search;
mod shape;
mod shard;
mod spares;
mod tokens;

pub use shape::{TierShape, dimensions};

use super::bits::{FULL, WIDTH};
use super::stack::Entry;
use super::{Effort, HeapFault, Home, LostRace, Pushed, Region, Request, Run, Table};
use index::Key;

/// A token of tier `n` names `1 << SHIFT * n` granules.
const SHIFT: usize = WIDTH.ilog2() as usize;

/// A large region. Its home always has a [`TierShape`].
#[derive(Clone, Copy)]
pub struct Large<H> {
    home: H,
}

impl<'a, H: Home<'a>> Large<H> {
    /// The region at `home`, if it is a large one.
    #[inline]
    pub fn at(home: H) -> Option<Self> {
        home.tier_shape().map(|_| Self { home })
    }

    #[inline]
    fn shape(self) -> &'a TierShape {
        // SAFETY: `at` found the shape, and a home's shape never changes.
        unsafe { self.home.tier_shape().unwrap_unchecked() }
    }

    /// The index of the highest tier.
    #[inline]
    fn top(self) -> usize {
        self.shape().top
    }

    /// Frees `run`, and lists the hole that it is now part of. Returns the hole and its key.
    #[inline(never)]
    fn merge(self, run: Run) -> (Run, Option<Key>) {
        let (key, row) = self.put_tokens(run);
        let hole = self.run_of(key, row);
        let key = self.key_of_row(key, row, hole);
        self.list(hole, key);
        (hole, key)
    }

    /// The token that covers `position`, or else the granules from there that have none in any
    /// word that covers `position`.
    fn token_at(self, position: usize) -> Result<Run, usize> {
        let mut next = usize::MAX;
        for tier in 0..self.top() + 1 {
            let (shift, bit) = (SHIFT * tier, position >> (SHIFT * tier));
            let above = self.tokens(Key { tier, word: bit / WIDTH }) >> (bit % WIDTH);
            if above & 1 != 0 {
                return Ok(Run::at(bit << shift, 1 << shift));
            }
            let skipped = (above.trailing_zeros() as usize).min(WIDTH - bit % WIDTH);
            next = next.min((bit + skipped) << shift);
        }
        Err(next)
    }

    /// Checks that no granule has two tokens, and that full words have moved up.
    fn check_tokens(self) -> Result<(), (HeapFault, usize)> {
        for (tier, shape) in self.shape().tiers.iter().enumerate().take(self.top()) {
            let position_of = |word: usize| word << (SHIFT * (tier + 1));
            // Words that no block has reached are left unread, so that their pages stay untouched.
            let touched =
                (0..shape.words).take_while(|&it| position_of(it) < self.home.high_water());
            for word in touched.filter(|&word| self.lower_tokens(tier, word) != 0) {
                let position = position_of(word);
                if (tier + 1..self.top() + 1).any(|above| self.covers(above, position)) {
                    return Err((HeapFault::FreeTwice, position));
                }
                if self.lower_tokens(tier, word) == FULL {
                    return Err((HeapFault::HiddenRun, position));
                }
            }
        }
        Ok(())
    }
}

impl<'a, H: Home<'a>> Region<'a> for Large<H> {
    type Home = H;

    #[inline]
    fn home(self) -> H {
        self.home
    }

    #[inline]
    fn pop(self, len: usize) -> Option<usize> {
        self.stack(self.own_cache(), len)?.stack.pop(|_| true)
    }

    #[inline]
    fn push(self, block: Run) -> Pushed {
        self.push_entry(self.own_cache(), block.len(), Entry::new(block.start, 1))
    }

    #[inline(never)]
    fn finish_free(self, block: Run, pushed: Pushed) {
        let pushed = if pushed == Pushed::Refused { self.push_again(block) } else { pushed };
        self.settle(block, block.len(), pushed);
    }

    #[inline(never)]
    fn release(self, run: Run) {
        let (hole, key) = self.merge(run);
        for neighbour in
            [Run { start: hole.start, end: run.start }, Run { start: run.end, end: hole.end }]
        {
            if !neighbour.is_empty() {
                self.unlist(neighbour, key);
            }
        }
    }

    fn drain(self) {
        self.drain_cache();
    }

    #[inline]
    fn search(self, request: Request, effort: Effort) -> Option<usize> {
        let shard = self.own_shard();
        self.note_request(shard);
        let is_aligned = |position| self.home.align(position, request) == position;
        let cached = match self.stack(self.own_cache(), request.len) {
            Some(limited) => limited.pop_again(is_aligned),
            None => self.take_spare(shard, request),
        };
        cached.or_else(|| self.find_and_claim(request, effort))
    }

    #[inline(never)]
    fn claim(self, run: Run) -> Result<(), LostRace> {
        // First, so that whatever lies above the mark is sure to be free.
        self.home.raise_high_water(run.end);
        let taken = self.take_tokens(run);
        if taken.end < run.end {
            if !taken.is_empty() {
                self.merge(taken);
            }
            return Err(LostRace);
        }
        if taken.start < run.start {
            self.merge(Run { start: taken.start, end: run.start });
        } else {
            self.list_beside(Run { start: self.measure_down(run.start), end: run.start });
        }
        if run.end < taken.end {
            self.merge(Run { start: run.end, end: taken.end });
        } else {
            self.list_beside(Run { start: run.end, end: self.measure_up(run.end) });
        }
        Ok(())
    }

    #[inline]
    fn claim_beside(self, run: Run, hole: Run) -> Result<(), LostRace> {
        self.claim(run).inspect(|()| self.unlist(hole, None))
    }

    fn start_of_run(self, position: usize) -> usize {
        self.measure_down(position)
    }

    fn end_of_run(self, position: usize, _enough: usize) -> usize {
        self.measure_up(position)
    }

    fn next_run(self, mut position: usize) -> Option<Run> {
        while position < self.home.granules() {
            match self.token_at(position) {
                Ok(token) => return Some(Run { start: position, end: self.measure_up(token.end) }),
                Err(next) => position = next,
            }
        }
        None
    }

    fn cached(self) -> impl Iterator<Item = Run> + Clone {
        self.cached_blocks()
    }

    fn is_free(self, position: usize) -> bool {
        self.token_at(position).is_ok()
    }

    fn check(self) -> Result<(), (HeapFault, usize)> {
        self.check_tokens()?;
        let is_hidden = |run: &Run| {
            let grade = |key: Key| self.grades(key.tier).map_or(0, |it| it.lowest_over(key.word));
            self.key(*run).is_some_and(|key| grade(key) < run.len())
        };
        self.runs().find(is_hidden).map_or(Ok(()), |run| Err((HeapFault::HiddenRun, run.start)))?;
        self.check_cache()
    }
}
