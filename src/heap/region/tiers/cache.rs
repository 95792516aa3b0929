//! The caches of a large region: their layout, and the calls that hit them.
//!
//! Each stack may fill as many slots as its *limit* says. [`super::budget`] moves the limits.

use core::sync::atomic::Ordering::SeqCst;

use super::super::stack::{Entry, Stack};
use super::super::{core_index, word_at};
use super::{Home, Large, Pushed, Region, Run, Table, repeats};
use crate::heap::HeapOptions;
use crate::sync::Word;
use crate::tuning::heap::{ALWAYS_CACHE, DEFAULT_CACHES, LEAST_CACHE_WORDS, MOST_CACHE_WORDS};
use crate::util::min;

/// Set in a limit while one call lowers it. Nobody pushes then, and nobody else changes the limit.
pub const CLOSED: usize = 1 << (usize::BITS - 1);

/// The words that all caches share. They lie behind the stacks.
#[derive(Clone, Copy)]
pub enum Shared {
    /// The granules that the limits allow in all.
    Granted,
    /// The stack whose limit comes down next.
    Hand,
    /// The first word of a bit for each stack, which is set while its limit may be above 0.
    Open,
}

/// The words that each cache has besides its stacks. They lie behind the shared ones.
#[derive(Clone, Copy)]
pub enum Own {
    /// See [`Large::unlist`].
    NotedKey,
    /// The granules that were freed since the last search, apart from those that were cached.
    FreedInARow,
    /// The overflows that found the budget spent.
    Overflows,
    /// Whether a long block was cached since they were last all freed.
    HasRepeats,
    /// The first word of the table for [`repeats`], if there is room for one.
    Repeats,
}

/// A stack's height and limit, which lie in front of its slots.
const HEAD: usize = 2;

/// The most doublings of the length that have stacks.
const DOUBLINGS: usize = 8;

/// The stacks for the lengths from one power of two to the next. Each doubling has twice the
/// stacks of the last, with half the slots, so every stack can hold about as many granules.
#[derive(Clone, Copy)]
struct Doubling {
    /// Where a stack of length 0 would lie in its cache. It may wrap around.
    origin: usize,
    slots: usize,
}

#[derive(Clone, Copy)]
pub struct CacheShape {
    /// The number of caches, less one.
    pub last: usize,
    /// Blocks of `1..=longest` granules have stacks. It is one less than a power of two.
    pub longest: usize,
    doublings: [Doubling; DOUBLINGS],
    /// The words of each cache's stacks, which lie at the front of the table.
    stack_words: usize,
    /// Where the first cache's own words lie, and how many each has.
    own: usize,
    own_words: usize,
}

impl CacheShape {
    /// The words of the whole table. One part grows with the cores, and one does not.
    pub const fn words(granules: usize, cores: usize) -> usize {
        if ALWAYS_CACHE {
            return (20 + repeats::WORDS) * cores;
        }
        let for_each_core = 72 + granules / 256 + granules.saturating_sub(128 * 1024) / 256;
        cores * min(for_each_core, MOST_CACHE_WORDS) + min(granules / 144, MOST_CACHE_WORDS)
    }

    /// Divides the table into equal shares, one for each cache, and lays out each within its share.
    pub const fn new(granules: usize, cores: usize) -> Self {
        let mut caches = if cores == 0 { 1 } else { cores };
        let mut share = Self::words(granules, caches) / caches;
        while cores == 1 && caches < DEFAULT_CACHES && share >= 2 * LEAST_CACHE_WORDS {
            (caches, share) = (caches * 2, share / 2);
        }
        let count = match share {
            _ if ALWAYS_CACHE => 1,
            0..384 => 4,
            384..768 => 5,
            768..8192 => 6,
            _ => DOUBLINGS,
        };
        let longest = (1 << count) - 1;
        let has_repeats = ALWAYS_CACHE || share >= 8 * repeats::WORDS;
        let own_words = Own::Repeats as usize + if has_repeats { repeats::WORDS } else { 0 };
        // At least one cache's part of the shared words.
        let shared_words = Shared::Open as usize + 1 + longest / usize::BITS as usize;
        let deepest = share.saturating_sub(own_words + shared_words + longest * HEAD) / count;

        let (mut doublings, mut index) = ([Doubling { origin: 0, slots: 0 }; DOUBLINGS], 0);
        let mut stack_words: usize = 0;
        while index < count {
            let slots = deepest >> index;
            let words = (HEAD + slots) << index;
            doublings[index] = Doubling { origin: stack_words.wrapping_sub(words), slots };
            (index, stack_words) = (index + 1, stack_words + words);
        }
        let own = caches * (stack_words + shared_words);
        // Safety rests on this: no stack may lie outside the table.
        let longest = if stack_words <= share { longest } else { 0 };
        Self { last: caches - 1, longest, doublings, stack_words, own, own_words }
    }

    fn shared(&self) -> usize {
        (self.last + 1) * self.stack_words
    }
}

/// A stack with its limit.
#[derive(Clone, Copy)]
pub struct Limited<'a> {
    pub stack: Stack<'a>,
    pub limit: &'a Word,
}

impl Limited<'_> {
    /// Whether `slot` may be filled now. A closed limit is negative.
    #[inline]
    pub fn allows(self, slot: usize) -> bool {
        slot.cast_signed() < self.limit.load(SeqCst).cast_signed()
    }

    /// The slots that may be full.
    pub fn reach(self) -> usize {
        self.limit.load(SeqCst) & !CLOSED
    }
}

impl<'a, H: Home<'a>> Large<H> {
    #[inline]
    pub(super) fn own_cache(self) -> usize {
        match H::Options::CORES {
            1 if DEFAULT_CACHES == 1 => 0,
            // The number of caches is then a power of two.
            1 => crate::sync::core_index() & self.shape().cache.last,
            cores => core_index::<H::Options>() % cores,
        }
    }

    #[inline]
    pub(super) fn shared(self, which: Shared) -> Option<&'a Word> {
        word_at(self.home.table(Table::Cache), self.shape().cache.shared() + which as usize)
    }

    /// The bits that say which stacks have a limit.
    pub(super) fn open_bits(self) -> &'a [Word] {
        let (shared, own) = (self.shape().cache.shared(), self.shape().cache.own);
        self.home.table(Table::Cache).get(shared + Shared::Open as usize..own).unwrap_or_default()
    }

    /// The words of `cache` from `which` on.
    #[inline]
    pub(super) fn words_of(self, cache: usize, which: Own) -> &'a [Word] {
        let CacheShape { own, own_words, .. } = self.shape().cache;
        let first = own + cache * own_words;
        self.home
            .table(Table::Cache)
            .get(first + which as usize..first + own_words)
            .unwrap_or_default()
    }

    #[inline]
    pub(super) fn own(self, cache: usize, which: Own) -> Option<&'a Word> {
        let CacheShape { own, own_words, .. } = self.shape().cache;
        word_at(self.home.table(Table::Cache), own + cache * own_words + which as usize)
    }

    #[inline(always)] // As a call, it returns five words through memory.
    pub(super) fn stack(self, cache: usize, len: usize) -> Option<Limited<'a>> {
        let shape = &self.shape().cache;
        if len.wrapping_sub(1) >= shape.longest || cache > shape.last {
            return None;
        }
        let Doubling { origin, slots } = shape.doublings[len.checked_ilog2()? as usize % DOUBLINGS];
        let offset = origin.wrapping_add(cache * shape.stack_words + len * (HEAD + slots));
        // SAFETY: `CacheShape::new` laid out a stack for each length up to `longest` in each cache,
        // within that cache's share of the table.
        let ([height, limit], slots) = unsafe { self.home.stack_words::<HEAD>(offset, slots) };
        Some(Limited { stack: Stack { len, height, slots }, limit })
    }

    pub(super) fn stacks(self) -> impl Iterator<Item = Limited<'a>> + Clone {
        let lengths = move |cache| (1..).map_while(move |len| self.stack(cache, len));
        (0..self.shape().cache.last + 1).flat_map(lengths)
    }

    /// Offers an entry of blocks of `len` granules to `cache`.
    #[inline(always)] // It is most of a free.
    pub(super) fn push_entry(self, cache: usize, len: usize, entry: Entry) -> Pushed {
        let Some(limited) = self.stack(cache, len) else { return Pushed::Refused };
        match limited.stack.push(entry, |slot| limited.allows(slot)) {
            None => Pushed::Refused,
            Some(slot) if limited.allows(slot) && !self.home.watch().is_posted() => Pushed::Kept,
            Some(slot) => Pushed::Unseen { cache: cache as u16, slot: slot as u32 },
        }
    }

    /// Does what is left to do after a push of `run`, without trying the cache again.
    #[inline]
    pub(super) fn settle(self, run: Run, len: usize, pushed: Pushed) {
        let evict = |cache: u16, slot| self.stack(cache.into(), len)?.stack.evict(slot as usize);
        let uncached = match pushed {
            Pushed::Kept => None,
            Pushed::Refused => Some(run),
            // Others may have changed the entry, so this takes whatever is there.
            Pushed::Unseen { cache, slot } => evict(cache, slot),
        };
        if let Some(run) = uncached {
            self.release(run);
        }
    }
}
