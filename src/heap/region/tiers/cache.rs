//! The caches of a large region, and the budget that they share.
//!
//! Each cache has a stack for each small length. A stack may fill only the slots below its *limit*,
//! which starts at 0 and rises when the stack overflows, for as long as the budget lasts. The
//! limits come down again, a little in each call:
//!
//! - before a request takes memory that was never used, so that the heap's peak stays near what
//!   is live;
//! - when the budget has run out, so that it goes to the lengths that are in use now;
//! - while a program frees much and asks for nothing, so that an emptied heap is whole again.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::super::stack::{Entry, MAX_COUNT, Stack};
use super::super::{core_index, word_at};
use super::{Fault, Home, Large, Region, Request, Run, Table};
use crate::heap::HeapOptions;
use crate::sync::{Word, write_then_read};
use crate::tuning::heap::{ALWAYS_CACHE, DEFAULT_CACHES};
use crate::util::min;

/// The caches hold at most this share of a region: one part in so many.
const BUDGET_SHARE: usize = 8;

/// A request takes fresh memory only once the limits are within this share of the high-water mark.
const GROWTH_SHARE: usize = 4;

/// The most that a limit rises at once.
const LIMIT_STEP: usize = 64;

/// The most granules that a miss takes along for the cache, and their share of the high-water mark.
const BATCH_GRANULES: usize = 256;
const BATCH_SHARE: usize = 64;

/// When the budget has run out, one overflow in so many lowers some limits.
const OVERFLOWS_PER_TURN: usize = 256;

/// Lowering limits is paid for in units of work: one for a vacant slot, and this many for a full
/// one or for turning to a stack.
const ENTRY_WORK: usize = 16;
const WORK_IN_A_FREE: usize = 4 * ENTRY_WORK;
const WORK_BEFORE_GROWING: usize = 64 * ENTRY_WORK;

/// Set in a limit while one call lowers it. Nobody pushes then, and nobody else changes the limit.
const CLOSED: usize = 1 << (usize::BITS - 1);

/// The words that each cache has at least, if the options leave their number open, and the words
/// that one has at most.
const LEAST_CACHE_WORDS: usize = 8 * 1024;
const MOST_CACHE_WORDS: usize = 512 * 1024;

const BITS: usize = usize::BITS as usize;

/// The words at the front of the table, which all caches share. The rest of their cache line is
/// left empty, and a bit for each stack follows, set while its limit may be above 0.
#[derive(Clone, Copy)]
enum Shared {
    /// The granules that the limits allow in all.
    Granted,
    /// The stack whose limit comes down next.
    Hand,
}
const SHARED_WORDS: usize = if ALWAYS_CACHE { 2 } else { 8 };

/// The words at the front of each cache. All are hints.
#[derive(Clone, Copy)]
enum Own {
    /// See [`Large::unlist`].
    NotedKey,
    /// The granules that were freed since the last search, apart from those that were cached.
    FreedInARow,
    /// The overflows that found the budget spent.
    Overflows,
}
const OWN_WORDS: usize = 3;

/// A stack's height and limit, which lie in front of its slots.
const HEAD_WORDS: usize = 2;

#[derive(Clone, Copy)]
pub struct CacheShape {
    /// A power of two, unless the options name the number.
    caches: usize,
    /// Blocks of `1..=longest` granules go through the cache. It is one less than a power of two.
    longest: usize,
    /// The slots in the stack for one granule. Each doubling of the length halves them.
    depth: usize,
    /// Where the first cache lies in the table, and the words in each.
    first: usize,
    stride: usize,
}

impl CacheShape {
    /// The words of the whole table.
    pub const fn words(granules: usize, cores: usize) -> usize {
        if ALWAYS_CACHE {
            return 32 * cores;
        }
        let for_each_core = min(granules / 256, MOST_CACHE_WORDS / 2) + 72;
        (cores + 1) * for_each_core
    }

    pub const fn new(granules: usize, cores: usize) -> Self {
        let words = Self::words(granules, cores);
        let (mut caches, mut share) =
            (cores, words.saturating_div(if cores == 0 { 1 } else { cores }));
        while cores == 1 && caches < DEFAULT_CACHES && share >= 2 * LEAST_CACHE_WORDS {
            (caches, share) = (caches * 2, share / 2);
        }
        let doublings = match share {
            0..64 => 1,
            64..256 => 3,
            256..512 => 4,
            512..1024 => 5,
            1024..8192 => 6,
            _ => 8,
        };
        let longest = (1 << doublings) - 1;
        let first = SHARED_WORDS + (caches << doublings).div_ceil(BITS);
        let stride = share - first.div_ceil(if caches == 0 { 1 } else { caches });
        // Each doubling of the length has twice the stacks, of half the depth.
        let depth = (stride - OWN_WORDS - longest * HEAD_WORDS) / doublings;
        Self { caches, longest, depth, first, stride }
    }
}

/// A stack with its limit.
#[derive(Clone, Copy)]
struct Limited<'a> {
    stack: Stack<'a>,
    limit: &'a Word,
    /// Its number among all the region's stacks.
    number: usize,
}

impl Limited<'_> {
    /// The slots that may be filled now.
    #[inline]
    fn room(self) -> usize {
        self.limit.load(SeqCst).cast_signed().max(0).cast_unsigned()
    }

    /// The slots that may be full.
    fn reach(self) -> usize {
        self.limit.load(SeqCst) & !CLOSED
    }
}

impl<'a, H: Home<'a>> Large<'a, H> {
    #[inline]
    fn own_cache(self) -> usize {
        match H::Options::CORES {
            1 if DEFAULT_CACHES == 1 => 0,
            1 => crate::sync::core_index() & (self.shape.cache.caches - 1),
            cores => core_index::<H::Options>() % cores,
        }
    }

    #[inline]
    fn shared(self, which: Shared) -> Option<&'a Word> {
        word_at(self.home.table(Table::Cache), which as usize)
    }

    #[inline]
    fn own(self, which: Own) -> Option<&'a Word> {
        let CacheShape { first, stride, .. } = self.shape.cache;
        word_at(self.home.table(Table::Cache), first + self.own_cache() * stride + which as usize)
    }

    #[inline]
    pub(super) fn noted_key(self) -> Option<&'a Word> {
        self.own(Own::NotedKey)
    }

    /// The bits that say which stacks have a limit.
    fn open_bits(self) -> &'a [Word] {
        self.home.table(Table::Cache).get(SHARED_WORDS..self.shape.cache.first).unwrap_or_default()
    }

    #[inline(always)] // Its result is four words, of which each caller needs only some.
    fn stack(self, cache: usize, len: usize) -> Option<Limited<'a>> {
        let shape = &self.shape.cache;
        if len.wrapping_sub(1) >= shape.longest {
            return None;
        }
        let doubling = len.checked_ilog2()? as usize;
        let depth = shape.depth >> doubling;
        let slots_before = doubling * shape.depth + (len - (1 << doubling)) * depth;
        let head =
            shape.first + cache * shape.stride + OWN_WORDS + (len - 1) * HEAD_WORDS + slots_before;
        let words = self.home.table(Table::Cache).get(head..head + HEAD_WORDS + depth)?;
        let ([height, limit], slots) = words.split_first_chunk()?;
        let number = cache * (shape.longest + 1) + len;
        Some(Limited { stack: Stack { len, height, slots }, limit, number })
    }

    fn stacks(self) -> impl Iterator<Item = Limited<'a>> + Clone {
        let lengths = move |cache| (1..).map_while(move |len| self.stack(cache, len));
        (0..self.shape.cache.caches).flat_map(lengths)
    }

    fn granted(self) -> usize {
        self.shared(Shared::Granted).map_or(0, |granted| granted.load(SeqCst))
    }

    #[inline]
    pub(super) fn pop_cached(self, len: usize) -> Option<usize> {
        self.stack(self.own_cache(), len)?.stack.pop()
    }

    #[inline]
    pub(super) fn push_cached(self, block: Run) -> bool {
        let limited = self.stack(self.own_cache(), block.len());
        limited.is_some_and(|limited| self.push_entry(limited, Entry::new(block.start, 1)))
    }

    #[inline]
    fn push_entry(self, limited: Limited<'a>, entry: Entry) -> bool {
        let Some(slot) = limited.stack.push(entry, limited.room()) else { return false };
        // A drain may have passed this slot, and a failing request hears only of released blocks.
        let may_be_missed = slot >= limited.room() || self.home.watch().is_posted();
        !(may_be_missed && limited.stack.slots.get(slot).is_some_and(|slot| entry.take_back(slot)))
    }

    /// Raises the limit of a stack, if the budget allows.
    fn raise_limit(self, limited: Limited<'a>) -> bool {
        let (old, len) = (limited.limit.load(Relaxed), limited.stack.len);
        let step = old.clamp(1, LIMIT_STEP).min(limited.stack.slots.len().saturating_sub(old));
        let Some(granted) = self.shared(Shared::Granted).filter(|_| step > 0) else { return false };
        if granted.load(Relaxed) + step * len > self.home.granules() / BUDGET_SHARE {
            self.note_spent_budget();
            return false;
        }
        // First, so that a drain that finds nothing granted can be sure that every stack is empty.
        granted.fetch_add(step * len, SeqCst);
        if limited.limit.compare_exchange(old, old + step, SeqCst, Relaxed).is_err() {
            granted.fetch_sub(step * len, SeqCst);
            return false;
        }
        if old == 0 {
            let bit = 1 << (limited.number % BITS);
            word_at(self.open_bits(), limited.number / BITS).map(|open| open.fetch_or(bit, SeqCst));
        }
        true
    }

    fn note_spent_budget(self) {
        let Some(overflows) = self.own(Own::Overflows) else { return };
        let count = (overflows.load(Relaxed) + 1) % OVERFLOWS_PER_TURN;
        overflows.store(count, Relaxed);
        if count == 0 {
            self.let_go(WORK_IN_A_FREE);
        }
    }

    /// Caches a block that found its stack at the limit, if the limit can rise.
    #[inline]
    pub(super) fn make_room_for(self, block: Run) -> bool {
        let Some(freed) = self.own(Own::FreedInARow) else { return false };
        let in_a_row = freed.load(Relaxed).saturating_add(block.len());
        freed.store(in_a_row, Relaxed);
        if !ALWAYS_CACHE
            && in_a_row > self.home.granules() / 32
            && in_a_row > self.home.high_water() / 4
        {
            if self.granted() > 0 {
                self.let_go(WORK_IN_A_FREE);
            }
            return false;
        }
        self.stack(self.own_cache(), block.len()).is_some_and(|limited| {
            self.raise_limit(limited) && self.push_entry(limited, Entry::new(block.start, 1))
        })
    }

    /// Ends a row of frees.
    #[inline]
    pub(super) fn note_request(self) {
        if let Some(freed) = self.own(Own::FreedInARow) {
            freed.store(0, Relaxed);
        }
    }

    /// How many blocks a request should take from `hole`: its own, and some for the cache.
    #[inline]
    pub(super) fn batch(self, request: Request, hole: Run) -> usize {
        let most =
            if ALWAYS_CACHE { 3 } else { BATCH_GRANULES.min(self.home.high_water() / BATCH_SHARE) };
        let granules = hole.len().min(most);
        if request.align_mask != 0 || granules < 2 * request.len {
            return 1;
        }
        let Some(limited) = self.stack(self.own_cache(), request.len) else { return 1 };
        let wanted = (granules / request.len - 1).min(MAX_COUNT);
        if limited.room() < wanted {
            self.raise_limit(limited);
        }
        1 + wanted.min(limited.room())
    }

    /// Caches the `count` blocks in `run` as one entry.
    #[inline]
    pub(super) fn cache_batch(self, run: Run, count: usize) {
        let Some(len) = run.len().checked_div(count) else { return };
        let limited = self.stack(self.own_cache(), len);
        if !limited.is_some_and(|limited| self.push_entry(limited, Entry::new(run.start, count))) {
            self.merge(run);
        }
    }

    /// Lowers some limits if they are out of proportion to the memory in use. Returns whether that
    /// freed anything.
    #[inline]
    pub(super) fn let_go_before_growing(self) -> bool {
        self.granted() > self.home.high_water() / GROWTH_SHARE && self.let_go(WORK_BEFORE_GROWING)
    }

    /// Lowers the limits of the stacks in turn, for `work` units. Returns whether it freed anything.
    #[inline(never)]
    fn let_go(self, mut work: usize) -> bool {
        let (Some(hand), open) = (self.shared(Shared::Hand), self.open_bits()) else {
            return false;
        };
        let (mut number, mut freed) = (hand.load(Relaxed), false);
        let (mut unseen, per_cache) = (open.len() + 1, self.shape.cache.longest + 1);
        while work > 2 * ENTRY_WORK && unseen > 0 {
            let Some(word) = open.get(number / BITS) else {
                (number, work) = (0, work - 1);
                continue;
            };
            let ahead = word.load(Relaxed) >> (number % BITS);
            if ahead == 0 {
                (number, work, unseen) = (number + BITS - number % BITS, work - 1, unseen - 1);
                continue;
            }
            number += ahead.trailing_zeros() as usize;
            work -= ENTRY_WORK;
            if let Some(limited) =
                self.stack(number >> per_cache.trailing_zeros(), number & (per_cache - 1))
            {
                freed |= self.lower_limit(limited, &mut work, |run| _ = self.merge(run));
            }
            number += usize::from(work >= ENTRY_WORK);
        }
        hand.store(number, Relaxed);
        freed
    }

    /// Lowers a limit for as long as `work` lasts, and gives what lay above it to `free`. Returns
    /// whether anything did.
    fn lower_limit(self, limited: Limited<'a>, work: &mut usize, free: impl Fn(Run)) -> bool {
        let Limited { stack, limit, number } = limited;
        let old = limit.load(SeqCst) & !CLOSED;
        // If another call has closed the stack, this one can still help to empty it.
        let is_closer = limit.compare_exchange(old, old | CLOSED, SeqCst, SeqCst).is_ok();
        // Either this sees an entry, or the call that pushed it sees the stack closed.
        write_then_read();
        let (mut new, mut freed) = (if is_closer { old } else { limited.reach() }, false);
        while new > 0 && *work >= ENTRY_WORK {
            (new, *work) = (new - 1, *work - 1);
            if let Some(run) = stack.evict(new) {
                free(run);
                (freed, *work) = (true, *work + 1 - ENTRY_WORK);
            }
        }
        if stack.height.load(Relaxed) > new {
            stack.height.store(new, Relaxed);
        }
        if is_closer {
            if new == 0 {
                let bit = 1 << (number % BITS);
                word_at(self.open_bits(), number / BITS).map(|open| open.fetch_and(!bit, SeqCst));
            }
            limit.store(new, SeqCst);
            self.shared(Shared::Granted).map(|it| it.fetch_sub((old - new) * stack.len, SeqCst));
        }
        freed
    }

    pub(super) fn drain_cache(self) {
        if self.granted() > 0 {
            for limited in self.stacks().filter(|limited| limited.reach() > 0) {
                self.lower_limit(limited, &mut { usize::MAX }, |run| self.release(run));
            }
        }
    }

    pub(super) fn cached_blocks(self) -> impl Iterator<Item = Run> + Clone {
        let stacks = (self.granted() > 0).then(|| self.stacks()).into_iter().flatten();
        stacks.flat_map(|limited| limited.stack.contents(limited.reach()))
    }

    /// Checks that the limits add up, and that no entry lies above its limit.
    pub(super) fn check_cache(self) -> Result<(), (Fault, usize)> {
        let mut granted = 0;
        for limited in self.stacks() {
            granted += limited.reach() * limited.stack.len;
            if let Some(run) = limited
                .stack
                .contents(usize::MAX)
                .nth(limited.stack.contents(limited.reach()).count())
            {
                return Err((Fault::HiddenRun, run.start));
            }
        }
        if granted == self.granted() { Ok(()) } else { Err((Fault::Miscounted, 0)) }
    }
}
