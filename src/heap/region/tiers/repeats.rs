//! The part of a cache that keeps long blocks, if their exact length repeats, as tensors' do.
//!
//! A length picks one *set* of words. The set's first words are hints: they hold the lengths that
//! were last asked for there, and whether each was asked for twice. The rest are tokens, each for
//! one block. A token needs a position and a length, so only 64-bit targets have these sets.

use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::cache::Own;
use super::{Home, Large, Request, Run};
use crate::sync::{Word, write_then_read};
use crate::tuning::heap::{
    ALWAYS_CACHE, REPEAT_BLOCK_SHARE, REPEAT_SETS, REPEAT_SHARE, REPEAT_TOKENS,
};

const LENGTHS: usize = 2;
const SET: usize = LENGTHS + REPEAT_TOKENS;

/// The words for one cache.
pub const WORDS: usize = REPEAT_SETS * SET;

/// A token is `position << HALF | len`. A hint is a length, with `1 << HALF` if it has repeated.
const HALF: u32 = usize::BITS / 2;
const LEN: usize = (1 << HALF) - 1;
const REPEATED: usize = 1 << HALF;

fn granules_of(token: usize) -> Option<Run> {
    (token != 0).then(|| Run::at(token >> HALF, token & LEN))
}

/// Takes the block in `slot`.
fn evict(slot: &Word) -> Option<Run> {
    // Acquires from `push_repeated`.
    granules_of(if slot.load(SeqCst) == 0 { 0 } else { slot.swap(0, Acquire) })
}

impl<'a, H: Home<'a>> Large<H> {
    /// The hints and the tokens for `len`.
    #[inline]
    fn set(
        self,
        cache: usize,
        len: usize,
    ) -> Option<(&'a [Word; LENGTHS], &'a [Word; REPEAT_TOKENS])> {
        // Lengths are often multiples of a power of two, so this multiplies by the golden ratio.
        let index = ((len as u32).wrapping_mul(0x9e37_79b9) >> 16) as usize % REPEAT_SETS.max(1);
        let (hints, rest) =
            self.words_of(cache, Own::Repeats).get(index * SET..)?.split_first_chunk()?;
        Some((hints, rest.first_chunk()?))
    }

    /// Takes a block for a request that is too long for the stacks, or else notes its length.
    #[inline]
    pub(super) fn pop_repeated(self, cache: usize, request: Request) -> Option<usize> {
        let ([newer, older], tokens) = self.set(cache, request.len)?;
        for slot in tokens {
            let token = slot.load(Relaxed);
            // Acquires from `push_repeated`.
            if token & LEN == request.len
                && self.home.align(token >> HALF, request) == token >> HALF
                && slot.compare_exchange(token, 0, Acquire, Relaxed).is_ok()
            {
                return Some(token >> HALF);
            }
        }
        match [newer, older].into_iter().find(|hint| hint.load(Relaxed) & LEN == request.len) {
            Some(hint) => hint.store(request.len | REPEATED, Relaxed),
            None => {
                older.store(newer.load(Relaxed), Relaxed);
                newer.store(request.len, Relaxed);
            }
        }
        None
    }

    /// Caches a long block if its length repeats and the region is roomy. If this returns false,
    /// the block is still the caller's.
    #[inline]
    pub(super) fn push_repeated(self, cache: usize, block: Run) -> bool {
        let (granules, wanted) = (self.home.granules(), block.len() | REPEATED);
        let Some((hints, tokens)) = self.set(cache, block.len()) else { return false };
        // Cached blocks lie below the high-water mark, so the first condition bounds their bytes.
        let is_roomy = self.home.high_water() <= granules / REPEAT_SHARE
            && block.len() <= granules / REPEAT_BLOCK_SHARE;
        if !(is_roomy || ALWAYS_CACHE) || hints.iter().all(|hint| hint.load(Relaxed) != wanted) {
            return false;
        }
        // A vacant slot, or else one with a length that is no longer asked for.
        let is_stale = |slot: &&Word| {
            hints.iter().all(|hint| (hint.load(Relaxed) ^ slot.load(Relaxed)) & LEN != 0)
        };
        let Some(slot) = tokens
            .iter()
            .find(|slot| slot.load(Relaxed) == 0)
            .or_else(|| tokens.iter().find(is_stale))
        else {
            return false;
        };
        self.own(cache, Own::HasRepeats).inspect(|has_repeats| has_repeats.store(1, Relaxed));
        // Releases to `pop_repeated` and `evict`, and acquires the block that it displaces.
        let displaced = granules_of(slot.swap(block.start << HALF | block.len(), SeqCst));
        // Either a drain sees the block, or this sees that a failing request wants to hear of it.
        write_then_read();
        if let Some(run) = displaced {
            self.merge(run);
        }
        if let Some(run) = self.home.watch().is_posted().then(|| evict(slot)).flatten() {
            self.merge(run);
        }
        true
    }

    fn repeat_slots(self, cache: usize) -> impl Iterator<Item = &'a Word> + Clone {
        self.words_of(cache, Own::Repeats)
            .chunks_exact(SET)
            .flat_map(|set| set.iter().skip(LENGTHS))
    }

    /// Frees up to `most` of a cache's long blocks, unless it seems to have none.
    #[inline]
    pub(super) fn let_go_of_repeated(self, cache: usize, most: usize) -> bool {
        let Some(has_repeats) = self.own(cache, Own::HasRepeats) else { return false };
        let freed = has_repeats.load(Relaxed) != 0 && self.evict_repeated(cache, most);
        has_repeats.store(usize::from(freed && most < usize::MAX), Relaxed);
        freed
    }

    /// Frees up to `most` of a cache's long blocks. Returns whether there were any.
    #[inline(never)]
    pub(super) fn evict_repeated(self, cache: usize, most: usize) -> bool {
        self.repeat_slots(cache).filter_map(evict).take(most).map(|run| self.merge(run)).count() > 0
    }

    pub(super) fn repeated_blocks(self) -> impl Iterator<Item = Run> + Clone {
        let slots =
            (0..self.shape().cache.last + 1).flat_map(move |cache| self.repeat_slots(cache));
        slots.filter_map(|slot| granules_of(slot.load(Relaxed)))
    }
}
