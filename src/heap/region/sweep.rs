//! Walks over a whole region: the last resort of a request, and the census behind statistics.

use core::ops::ControlFlow;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::token::{Token, next_border};
use super::{Effort, Region, WIDTH, Want};

/// How many times a request sweeps a region in which other calls keep moving holes. Without a
/// limit, one that cannot be met would go on for as long as they do.
const LOOKS: usize = 16;

/// A region's figures, in granules.
pub(in crate::heap) struct Census {
    pub free: usize,
    pub largest_free: usize,
    pub high_water: usize,
}

impl<'a> Region<'a> {
    /// Tells any sweep in progress that a hole has arrived where it may already have looked.
    #[inline(always)]
    pub(super) fn note_move(&self) {
        if self.control.moves.load(Relaxed) % 2 == 1 {
            // Releases the hole to the next look in `scavenge`.
            self.control.moves.fetch_add(1, Release);
        }
    }

    /// The number of leaves with a granule below the top.
    #[inline(always)]
    pub(super) fn leaves_in_use(&self) -> usize {
        next_border(self.top().start)
    }

    /// Calls `visit` with each token in address order, after the first token of its chain.
    #[inline(always)]
    fn walk<B>(
        &self,
        mut visit: impl FnMut(Token<'a>, Token<'a>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut leaves = self.leaves.iter().enumerate().take(self.leaves_in_use());
        let mut runs = None;
        let mut chain: Option<(Token<'a>, usize)> = None;
        loop {
            let mut last = false;
            let token = if let Some((index, leaf, seen, rest @ 1..)) = runs {
                let rest: usize = rest;
                runs =
                    Some((index, leaf, seen, rest & rest.wrapping_add(rest & rest.wrapping_neg())));
                Token::run(leaf, seen, index * WIDTH + rest.trailing_zeros() as usize)
            } else if let Some((index, leaf)) = leaves.next() {
                let seen = leaf.bits.load(Relaxed);
                runs = Some((index, leaf, seen, seen));
                Token::span(leaf, index)
            } else {
                last = true;
                self.top()
            };
            if token.len() > 0 {
                let first = chain.filter(|chain| chain.1 == token.start).map_or(token, |it| it.0);
                chain = Some((first, token.end));
                visit(first, token)?;
            }
            if last {
                return ControlFlow::Continue(());
            }
        }
    }

    /// Merges what the cache holds and repairs every hint.
    pub fn trim(&self) {
        self.drain();
        self.rebuild_lists();
    }

    /// Finds a block wherever there is room for one, trusting no hint.
    #[cold]
    pub fn scavenge(&self, want: &Want) -> Option<usize> {
        for _ in 0..LOOKS {
            // Acquires from `note_move`.
            let moves = self.control.moves.fetch_or(1, Acquire) | 1;
            self.drain();
            if let found @ Some(_) = self.fit(want, Effort::Full) {
                return found;
            }
            self.rebuild_lists();
            let mut lost_a_race = false;
            let walk = self.walk(|first, last| {
                if want.fits(first.start, last.end) {
                    if let Some(position) = self.place(first, last.end, want, usize::MAX) {
                        return ControlFlow::Break(position);
                    }
                    lost_a_race = true;
                }
                ControlFlow::Continue(())
            });
            if walk.is_break() || !lost_a_race && self.control.moves.load(Relaxed) == moves {
                return walk.break_value();
            }
        }
        None
    }

    /// Counts the free granules. It only reads.
    pub fn census(&self) -> Census {
        let (mut free, mut largest_free) = (0_usize, 0);
        self.for_each_entry(|len| {
            free = free.saturating_add(len);
            largest_free = largest_free.max(len);
        });
        let _ = self.walk::<()>(|first, last| {
            free = free.saturating_add(last.len());
            largest_free = largest_free.max(last.end - first.start);
            ControlFlow::Continue(())
        });
        Census {
            // A hole that moves can be counted twice.
            free: free.min(self.shape.granules),
            largest_free,
            high_water: self.top().start.max(self.control.high_water.load(Relaxed)),
        }
    }
}
