//! Walks over a whole region: the last resort of a request, and the census behind statistics.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::holes::Hole;
use super::{Region, WIDTH, Want};

/// How many times a request sweeps a region in which other calls keep moving holes. Without a
/// limit, one that cannot be met would go on for as long as they do.
const LOOKS: usize = if cfg!(tensorheap_narrow) { 2 } else { 16 };

/// How far a request follows a list before it sweeps. A torn list may be a circle.
const DIG_DEPTH: usize = if cfg!(tensorheap_narrow) { 2 } else { 1024 };

/// A region's figures, in granules.
pub(in crate::heap) struct Census {
    pub free: usize,
    pub largest_free: usize,
    pub high_water: usize,
}

impl Region<'_> {
    /// Tells any sweep in progress that a hole has arrived where it may already have looked.
    #[inline]
    pub(super) fn note_move(&self) {
        if self.control.moves.load(Relaxed) % 2 == 1 {
            // Releases the hole to the next look in `scavenge`.
            // No model: a report may be missed altogether, and a stale look ends in the same way.
            self.control.moves.fetch_add(1, Release);
        }
    }

    /// The first token that ends after `position`, or else the top. This trusts no hint.
    fn token_after(&self, position: usize) -> Hole {
        let (top, mut index) = (self.top(), position / WIDTH);
        let mut unseen = usize::MAX << (position % WIDTH);
        while let Some(leaf) = self.leaves.get(index).filter(|_| index * WIDTH < top.start) {
            let span = leaf.span(index);
            if span.len() > 0 && span.end > position {
                return span;
            }
            let bits = leaf.bits.load(Relaxed) & unseen;
            if bits != 0 {
                return Hole::lowest_run(index, bits);
            }
            (index, unseen) = (index + 1, usize::MAX);
        }
        top
    }

    /// Each token in address order, with the start of its chain.
    #[inline(always)]
    fn tokens(&self) -> impl Iterator<Item = (usize, Hole)> {
        let mut chain = Hole::new(0, 0);
        core::iter::from_fn(move || {
            let token = (chain.end < self.shape.granules).then(|| self.token_after(chain.end))?;
            let start = if token.start == chain.end { chain.start } else { token.start };
            chain = Hole::new(start, token.end);
            Some((start, token))
        })
    }

    /// Merges what the cache holds, and repairs every hint.
    pub fn trim(&self) {
        self.drain();
        self.rebuild_lists();
    }

    /// Takes a block from the front of `hole`, which may be a chain, unless it is gone.
    #[inline(never)]
    fn claim_aligned(&self, hole: Hole, want: Want) -> Option<usize> {
        let position = self.aligned(hole.start, want);
        if !self.claim(hole.start, position + want.len) {
            return None;
        }
        self.release(hole.start, position);
        Some(position)
    }

    /// Looks further down the list for the request's own class, whose first hole was too short.
    /// In a nearly full region this saves most sweeps.
    #[inline(always)]
    fn dig(&self, want: Want) -> Option<usize> {
        let mut index = self.first_leaf(self.class(want.len));
        for _ in 0..DIG_DEPTH {
            let span = self.leaves.get(index)?.span(index);
            if self.fits(span, want) {
                return self.claim_aligned(span, want);
            }
            index = self.next_leaf(index);
        }
        None
    }

    /// Takes a block wherever there is room for one.
    #[cold]
    pub fn scavenge(&self, want: Want) -> Option<usize> {
        if let found @ Some(_) = self.dig(want) {
            return found;
        }
        for _ in 0..LOOKS {
            // Acquires from `note_move`. No model: see there.
            let moves = self.control.moves.fetch_or(1, Acquire) | 1;
            self.trim();
            let mut lost_a_race = false;
            for (start, token) in self.tokens() {
                let chain = Hole::new(start, token.end);
                if self.fits(chain, want) {
                    if let found @ Some(_) = self.claim_aligned(chain, want) {
                        return found;
                    }
                    lost_a_race = true;
                }
            }
            if !lost_a_race && self.control.moves.load(Relaxed) == moves {
                break;
            }
        }
        None
    }

    /// Counts the free granules. It only reads.
    pub fn census(&self) -> Census {
        let (mut free, mut largest_free) = (0_usize, 0);
        let mut count = |len: usize, run: usize| {
            free = free.saturating_add(len);
            largest_free = largest_free.max(run);
        };
        self.for_each_entry(|len| count(len, len));
        self.tokens().for_each(|(start, token)| count(token.len(), token.end - start));
        Census {
            // A hole that moves can be counted twice.
            free: free.min(self.shape.granules),
            largest_free,
            high_water: self.top().start.max(self.control.high_water.load(Relaxed)),
        }
    }
}

#[cfg(tensorheap_steps)]
impl Region<'_> {
    /// Overwrites every hint. A stack's height is never above its stride.
    pub fn scramble_hints(&self, below: &mut dyn FnMut(usize) -> usize) {
        let cells = self.links.len();
        for link in self.links {
            // As plausible as possible: a node, a leaf, or a cell with a class.
            let values = [0, below(cells), below(cells) << 8 | below(64), below(1 << 31)];
            link.set(values[below(values.len())]);
        }
        self.mask
            .iter()
            .for_each(|word| word.store(below(1 << 31).wrapping_mul(0x1234_5677), Relaxed));
        for height in self.stacks.iter().step_by(self.shape.stride) {
            height.store(below(self.shape.stride + 1), Relaxed);
        }
    }
}
