//! The caches of a large region: their layout, and the calls that hit them.
//!
//! Each stack may fill as many slots as its *limit* says. [`super::budget`] moves the limits.
//!
//! A cache begins with the height and the limit of each stack, in order of length. Both count from
//! the start of the whole table, so a hit need not work out where its stack lies. Each is either 0
//! or within its stack, and a stack gets its height before its first limit.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::super::stack::{Entry, Stack};
use super::super::{core_index, word_at};
use super::{Home, Large, Pushed, Region, Run, Table, shard};
use crate::heap::HeapOptions;
use crate::sync::Word;
use crate::tuning::heap::{ALWAYS_CACHE, DEFAULT_SHARDS, MOST_CACHE_WORDS, SHARDS_SHARE};
use crate::util::min;

/// Set in a limit while one call lowers it. Nobody pushes then, and nobody else changes the limit.
const CLOSED: usize = 1 << (usize::BITS - 1);

/// The words that all caches share. They lie behind the stacks.
#[derive(Clone, Copy)]
pub enum Shared {
    /// The granules that the limits allow in all.
    Granted,
    /// The stack whose limit comes down next.
    Hand,
    /// A hint: the granules that the shards have counted as freed since anyone last searched.
    FreedInARow,
    /// The first word of a bit for each stack, which is set while its limit may be above 0.
    Open,
}

/// A stack's height and limit.
const HEAD: usize = 2;

/// The slot in front of each stack. It stays vacant, so a pop needs no other test for the bottom.
const GUARD: usize = 1;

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
    caches: usize,
    /// Blocks of `1..=longest` granules have stacks. It is one less than a power of two.
    pub longest: usize,
    doublings: [Doubling; DOUBLINGS],
    /// The words of each cache's stacks, which lie at the front of the table.
    stack_words: usize,
    /// The number of shards, and where the first lies. They end the table.
    pub shards: usize,
    pub first_shard: usize,
}

impl CacheShape {
    /// The words of the whole table. One part grows with the cores, and one does not.
    pub const fn words(granules: usize, cores: usize) -> usize {
        if ALWAYS_CACHE {
            return (20 + shard::WORDS) * cores;
        }
        let for_each_core = 72 + granules / 256 + granules.saturating_sub(128 * 1024) / 256;
        cores * min(for_each_core, MOST_CACHE_WORDS) + min(granules / 144, MOST_CACHE_WORDS)
    }

    /// Divides the table into equal shares, one for each cache, and lays out each within its share.
    pub const fn new(granules: usize, cores: usize) -> Self {
        let share = Self::words(granules, cores) / cores;
        let mut shards_each = if cores == 1 { DEFAULT_SHARDS } else { 1 };
        while shards_each > 1 && shards_each * shard::WORDS > share / SHARDS_SHARE {
            shards_each /= 2;
        }
        let count = match share {
            _ if ALWAYS_CACHE => 1,
            0..384 => 4,
            384..768 => 5,
            768..8192 => 6,
            _ => DOUBLINGS,
        };
        let longest = (1 << count) - 1;
        // At least one cache's part of the shared words.
        let shared_words = Shared::Open as usize + 1 + longest / usize::BITS as usize;
        let deepest = share
            .saturating_sub(shards_each * shard::WORDS + shared_words + longest * (HEAD + GUARD))
            / count;

        let (mut doublings, mut index) = ([Doubling { origin: 0, slots: 0 }; DOUBLINGS], 0);
        let mut stack_words = longest * HEAD;
        while index < count {
            let slots = deepest >> index;
            let words = (GUARD + slots) << index;
            doublings[index] = Doubling { origin: stack_words.wrapping_sub(words), slots };
            (index, stack_words) = (index + 1, stack_words + words);
        }
        let first_shard = cores * (stack_words + shared_words);
        // Safety rests on this: no head may lie outside the table.
        let longest = if stack_words <= share { longest } else { 0 };
        let shards = cores * shards_each;
        Self { caches: cores, longest, doublings, stack_words, shards, first_shard }
    }

    fn shared(&self) -> usize {
        self.caches * self.stack_words
    }
}

/// A stack with its limit.
#[derive(Clone, Copy)]
pub struct Limited<'a> {
    /// Its slots are the whole table.
    pub stack: Stack<'a>,
    limit: &'a Word,
    /// Its own slots are `first..first + depth`.
    pub first: usize,
    pub depth: usize,
}

impl Limited<'_> {
    /// The first slot that may not be filled now. A closed limit is negative.
    #[inline]
    fn end(self) -> isize {
        // Acquires the height from `open`.
        self.limit.load(SeqCst).cast_signed()
    }

    /// How many slots may be full.
    pub fn reach(self) -> usize {
        (self.limit.load(SeqCst) & !CLOSED).saturating_sub(self.first)
    }

    fn limit_for(self, reach: usize) -> usize {
        if reach == 0 { 0 } else { self.first + reach }
    }

    /// Raises the limit from `old` slots to `new`, unless another call has changed it.
    pub fn open(self, old: usize, new: usize) -> bool {
        if self.stack.height.load(SeqCst) == 0 {
            _ = self.stack.height.compare_exchange(0, self.first, SeqCst, SeqCst);
        }
        // Releases the height to `end`.
        self.limit.compare_exchange(self.limit_for(old), self.first + new, SeqCst, Relaxed).is_ok()
    }

    /// Stops all pushes, unless another call has changed the limit from `old` slots.
    pub fn close(self, old: usize) -> bool {
        let old = self.limit_for(old);
        self.limit.compare_exchange(old, old | CLOSED, SeqCst, SeqCst).is_ok()
    }

    /// Gives a stack that the caller has closed a limit of `reach` slots.
    pub fn reopen(self, reach: usize) {
        self.limit.store(self.limit_for(reach), SeqCst);
    }

    /// Brings the height down to `reach` slots, if it is above.
    pub fn cut(self, reach: usize) {
        if self.stack.height.load(Relaxed) > self.first + reach {
            self.stack.height.store(self.first + reach, Relaxed);
        }
    }

    /// The pop of a call that has missed. It steps over a slot that a race has left vacant.
    #[inline]
    pub fn pop_again(self, suits: impl FnOnce(usize) -> bool) -> Option<usize> {
        let top = self.stack.height.load(Relaxed).checked_sub(self.first + 1)?;
        if self.stack.slots.get(self.first + top)?.load(Relaxed) == 0 {
            self.cut(top);
        }
        self.stack.pop(suits)
    }

    /// The granules that its first `count` slots name.
    pub fn contents(self, count: usize) -> impl Iterator<Item = Run> + Clone {
        let slots = self.stack.slots.get(self.first..).unwrap_or_default();
        Stack { slots, ..self.stack }.contents(count.min(self.depth))
    }
}

impl<'a, H: Home<'a>> Large<H> {
    #[inline]
    pub(super) fn own_cache(self) -> usize {
        if H::Options::CORES == 1 { 0 } else { core_index::<H::Options>() % H::Options::CORES }
    }

    #[inline]
    pub(super) fn shared(self, which: Shared) -> Option<&'a Word> {
        word_at(self.home.table(Table::Cache), self.shape().cache.shared() + which as usize)
    }

    /// The bits that say which stacks have a limit.
    pub(super) fn open_bits(self) -> &'a [Word] {
        let (shared, end) = (self.shape().cache.shared(), self.shape().cache.first_shard);
        self.home.table(Table::Cache).get(shared + Shared::Open as usize..end).unwrap_or_default()
    }

    #[inline(always)] // A hit then skips working out where the slots lie.
    pub(super) fn stack(self, cache: usize, len: usize) -> Option<Limited<'a>> {
        let shape = &self.shape().cache;
        if len.wrapping_sub(1) >= shape.longest || cache >= H::Options::CORES {
            return None;
        }
        let Doubling { origin, slots } = shape.doublings[len.checked_ilog2()? as usize % DOUBLINGS];
        let front = cache * shape.stack_words;
        let first = origin.wrapping_add(front + len * (GUARD + slots) + GUARD);
        // SAFETY: `CacheShape::new` laid out a head for each length up to `longest` in each cache,
        // within that cache's share of the table.
        let ([height, limit], _) =
            unsafe { self.home.stack_words::<HEAD>(front + (len - 1) * HEAD, 0) };
        let stack = Stack { len, height, slots: self.home.table(Table::Cache) };
        Some(Limited { stack, limit, first, depth: slots })
    }

    pub(super) fn stacks(self) -> impl Iterator<Item = Limited<'a>> + Clone {
        let lengths = move |cache| (1..).map_while(move |len| self.stack(cache, len));
        (0..H::Options::CORES).flat_map(lengths)
    }

    /// Offers an entry of blocks of `len` granules to `cache`.
    #[inline(always)] // It is most of a free.
    pub(super) fn push_entry(self, cache: usize, len: usize, entry: Entry) -> Pushed {
        let Some(limited) = self.stack(cache, len) else { return Pushed::Refused };
        // The limit comes first: once there is one, the height lies in the stack.
        let end = limited.end();
        let is_seen =
            |slot: usize| slot.cast_signed() < limited.end() && !self.home.watch().is_posted();
        match limited.stack.push(entry, |slot| slot.cast_signed() < end) {
            None => Pushed::Refused,
            Some(slot) if is_seen(slot) => Pushed::Kept,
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
