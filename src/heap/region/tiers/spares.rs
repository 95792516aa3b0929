//! *Spare runs*: freed granules that no stack took, each run in one word.
//!
//! A block that is freed next to a spare run joins it in one step, where the bitmaps take dozens.
//! That serves two habits of programs:
//!
//! - They keep a few long blocks, such as tensors, and replace them all the time. A long request
//!   cuts its block out of a spare run, and the block joins the run again when it is freed.
//! - They free thousands of short blocks, often in the order of their addresses. Each length
//!   *gathers* its blocks in one run, which goes to the bitmaps as a whole.
//!
//! A token needs two positions, so only 64-bit targets have spare runs.

use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::super::MAX_GRANULES;
use super::shard::{Own, SPARE_RUNS};
use super::{Home, Large, Region, Request, Run};
use crate::sync::{Word, write_then_read};
use crate::tuning::heap::{
    ALWAYS_CACHE, BATCH_GRANULES, DEFAULT_SHARDS, GATHERING_RUNS, LONG_RUNS, ROOMY_EIGHTHS,
    SPARE_SHARE,
};

/// `len << HALF | start`: a token for those granules. 0 names none.
#[derive(Clone, Copy)]
struct Token(usize);

const HALF: u32 = usize::BITS / 2;

impl Token {
    const NONE: Self = Self(0);

    #[inline]
    fn of(run: Run) -> Self {
        Self(run.len() << HALF | run.start)
    }

    #[inline]
    fn read(slot: &Word) -> Self {
        Self(slot.load(Relaxed))
    }

    #[inline]
    fn run(self) -> Run {
        Run::at(self.0 & (usize::MAX >> HALF), self.0 >> HALF)
    }

    #[inline]
    fn granules(self) -> Option<Run> {
        (self.0 != 0).then(|| self.run())
    }

    /// Takes this token out of `slot`, and puts `new` there, unless another call got in first.
    #[inline]
    fn replace(self, slot: &Word, new: Self) -> bool {
        // Acquires from the call that wrote this token, and releases to the one that takes `new`.
        slot.compare_exchange(self.0, new.0, SeqCst, Relaxed).is_ok()
    }
}

/// Both runs as one, if they touch and together have at most `most` granules.
#[inline]
fn join(one: Run, other: Run, most: usize) -> Option<Run> {
    let joined = Run { start: one.start.min(other.start), end: one.end.max(other.end) };
    (joined.len() == one.len() + other.len() && joined.len() <= most).then_some(joined)
}

/// Joins `block` to the run in `slot`, if [`join`] allows it.
#[inline]
fn extend(slot: &Word, block: Run, most: usize) -> bool {
    let token = Token::read(slot);
    join(block, token.run(), most).is_some_and(|run| token.replace(slot, Token::of(run)))
}

/// Puts `block` in `slot`, and takes the run that was there.
#[inline]
fn displace(slot: &Word, block: Run) -> Option<Run> {
    // Releases to the call that takes the block, and acquires from the one that wrote the token.
    Token(slot.swap(Token::of(block).0, SeqCst)).granules()
}

/// Takes the run in `slot`.
fn evict(slot: &Word) -> Option<Run> {
    // Acquires from the call that wrote the token.
    Token(if slot.load(SeqCst) == 0 { 0 } else { slot.swap(0, Acquire) }).granules()
}

/// The slot whose run has the lowest `rank`, which is below `usize::MAX / LONG_RUNS`.
#[inline]
fn best(slots: &[Word; LONG_RUNS], rank: impl Fn(Run) -> usize) -> Option<&Word> {
    // With the slot's index in the lowest digit, this takes no branch.
    let ranked = |(index, slot)| rank(Token::read(slot).run()) * LONG_RUNS + index;
    slots.get(slots.iter().enumerate().map(ranked).min()?.checked_rem(LONG_RUNS)?)
}

impl<'a, H: Home<'a>> Large<H> {
    #[inline]
    fn long_runs(self, shard: usize) -> Option<&'a [Word; LONG_RUNS]> {
        self.spares(shard)?.first_chunk()
    }

    /// Cuts a long block out of the lowest spare run that holds it.
    #[inline]
    pub(super) fn take_spare(self, shard: usize, request: Request) -> Option<usize> {
        let address =
            |run: Run| select_unpredictable(run.len() >= request.len, run.start, MAX_GRANULES);
        let slot = best(self.long_runs(shard)?, address)?;
        let token = Token::read(slot);
        let run = token.run();
        if run.len() < request.len || self.home.align(run.start, request) != run.start {
            return None;
        }
        let rest = Token::of(Run { start: run.start + request.len, end: run.end });
        let rest = select_unpredictable(run.len() > request.len, rest, Token::NONE);
        token.replace(slot, rest).then_some(run.start)
    }

    /// Keeps a long block if the region is roomy. If this returns false, it is still the caller's.
    #[inline]
    pub(super) fn keep_long(self, shard: usize, mut block: Run) -> bool {
        let granules = self.home.granules();
        let most = if ALWAYS_CACHE { granules } else { granules / SPARE_SHARE };
        let is_roomy = self.home.high_water() <= granules / 8 * ROOMY_EIGHTHS;
        let Some(slots) = self.long_runs(shard).filter(|_| is_roomy && block.len() <= most) else {
            return false;
        };
        let (mut below, mut above) = (None, None);
        for slot in slots {
            let run = Token::read(slot).run();
            below = select_unpredictable(run.end == block.start, Some(slot), below);
            above = select_unpredictable(run.start == block.end, Some(slot), above);
        }
        if let (Some(_), Some(slot)) = (below, above) {
            let token = Token::read(slot);
            let joined = join(block, token.run(), most);
            block = joined.filter(|_| token.replace(slot, Token::NONE)).unwrap_or(block);
        }
        match below.or(above).filter(|slot| extend(slot, block, most)) {
            Some(slot) => self.finish_keeping(shard, slot, None),
            None => {
                let Some(slot) = best(slots, Run::len) else { return false };
                self.finish_keeping(shard, slot, displace(slot, block));
            }
        }
        true
    }

    /// Adds a short block to the run that gathers its length, or begins a new run with it. If this
    /// returns false, the block is still the caller's.
    #[inline]
    pub(super) fn gather(self, shard: usize, block: Run) -> bool {
        let index = block.len().checked_rem(GATHERING_RUNS);
        let Some(slot) = index.and_then(|index| self.spares(shard)?.get(LONG_RUNS + index)) else {
            return false;
        };
        let displaced =
            if extend(slot, block, BATCH_GRANULES) { None } else { displace(slot, block) };
        self.finish_keeping(shard, slot, displaced);
        true
    }

    /// Follows a write of granules to `slot`, and frees the run that they `displaced`.
    #[inline]
    fn finish_keeping(self, shard: usize, slot: &Word, displaced: Option<Run>) {
        self.own(shard, Own::HasSpares).inspect(|has_spares| has_spares.store(1, Relaxed));
        // Either a drain sees the run, or this sees that a failing request wants to hear of it.
        write_then_read();
        if let Some(run) = displaced {
            self.release(run);
        }
        if let Some(run) = self.home.watch().is_posted().then(|| evict(slot)).flatten() {
            self.release(run);
        }
    }

    /// Gives `free` the spare runs of a bounded number of shards, from the caller's on. Returns
    /// whether there were any.
    #[inline]
    pub(super) fn let_go_of_spares(self, free: impl Fn(Run)) -> bool {
        let own = self.own_shard();
        let near = (own..self.shards().end).chain(0..own).take(DEFAULT_SHARDS);
        let seems_full =
            |shard| self.own(shard, Own::HasSpares).is_some_and(|it| it.load(Relaxed) != 0);
        near.filter(|&shard| SPARE_RUNS > 0 && seems_full(shard) && self.evict_spares(shard, &free))
            .count()
            > 0
    }

    /// Gives a shard's spare runs to `free`. Returns whether it had any.
    #[inline(never)]
    pub(super) fn evict_spares(self, shard: usize, free: &dyn Fn(Run)) -> bool {
        self.own(shard, Own::HasSpares).inspect(|has_spares| has_spares.store(0, Relaxed));
        let runs = self.spares(shard).into_iter().flatten().filter_map(evict);
        runs.inspect(|&run| free(run)).count() > 0
    }

    pub(super) fn spare_runs(self) -> impl Iterator<Item = Run> + Clone {
        let slots = self.shards().filter_map(move |shard| self.spares(shard)).flatten();
        slots.filter_map(|slot| Token::read(slot).granules())
    }
}
