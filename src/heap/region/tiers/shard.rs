//! The words that callers keep apart from each other when they miss the stacks.
//!
//! Each core that the options name has a *shard* of such words. If they name only one, a roomy
//! region on a 64-bit target still has a few shards, and threads pick one by their stack's address.

use core::ops::Range;

use super::super::word_at;
use super::{Home, Large, Table};
use crate::heap::HeapOptions;
use crate::sync::{self, Word};
use crate::tuning::heap::{DEFAULT_SHARDS, GATHERING_RUNS, LONG_RUNS};

/// Where each of a shard's words lies.
#[derive(Clone, Copy)]
pub enum Own {
    /// See [`Large::unlist`].
    NotedKey,
    /// Granules that were freed since the last search, apart from those that the stacks took. Now
    /// and then they move to the count that all shards share.
    FreedInARow,
    /// The overflows that found the budget spent.
    Overflows,
    /// A hint: whether the shard may have spare runs.
    HasSpares,
    /// The first word of the [spare runs](super::spares).
    Spares,
}

/// A shard's spare runs: those of long blocks, then those that gather short ones.
pub const SPARE_RUNS: usize = LONG_RUNS + GATHERING_RUNS;

/// The words of one shard.
pub const WORDS: usize = Own::Spares as usize + SPARE_RUNS;

impl<'a, H: Home<'a>> Large<H> {
    #[inline]
    pub(super) fn own_shard(self) -> usize {
        match H::Options::CORES {
            // The number of shards is then a power of two.
            1 if DEFAULT_SHARDS > 1 => sync::thread_guess() & (self.shape().cache.shards - 1),
            _ => self.own_cache(),
        }
    }

    pub(super) fn shards(self) -> Range<usize> {
        0..self.shape().cache.shards
    }

    #[inline]
    fn index_of(self, shard: usize, which: Own) -> usize {
        self.shape().cache.first_shard + shard * WORDS + which as usize
    }

    #[inline]
    pub(super) fn own(self, shard: usize, which: Own) -> Option<&'a Word> {
        word_at(self.home.table(Table::Cache), self.index_of(shard, which))
    }

    #[inline]
    pub(super) fn spares(self, shard: usize) -> Option<&'a [Word; SPARE_RUNS]> {
        self.home.table(Table::Cache).get(self.index_of(shard, Own::Spares)..)?.first_chunk()
    }
}
