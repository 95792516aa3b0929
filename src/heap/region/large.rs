//! A large region: stacks and spare runs, in front of tiers of bits.
//!
//! A request tries the caller's stack or spare runs, then the word at its cursor as in a small
//! region, and then the tiers. A free goes the same way. This file only combines those parts.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::bits::{Bits, FULL, Short, WIDTH};
use super::long::{
    FIND_STEPS, Hints, Kept, MEASURE_STEPS, PUT_STEPS, Put, SHIFT, Search, TAKE_STEPS, Tiers, ZONE,
};
use super::shape::{MOST_SLOTS, Shape};
use super::shard::{Shard, Shards};
use super::stacks::{MOST_CLASSES, Pushed, Stack};
use super::watch::State;
use super::{Effort, Freed, Miss, Place, Request, Rounding, Run, WAIT_FREE_LOSSES, until_sure};
use crate::sync::{Hint, LongHint};
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{
    CURSOR_WORDS, GROWTH_STEP, HEAVIEST_LENGTHS, LET_GO, LOW_WORDS, MOST_SHARDS, PIECE_SHARE,
    ROOMY_SHARE, SMALL_PEAK, SPARE_RUNS, SWEEP_WORDS, TIGHT_GROWTH_STEP, TIGHT_SHARE,
    TOP_TIER_BITS,
};

/// The most steps of [`Large::release`].
const RELEASE_STEPS: usize = PUT_STEPS + MEASURE_STEPS + 12;

/// The most steps of a free. It may move half of the region between spare runs, and then release.
pub const FREE_STEPS: usize = SPARE_RUNS * 2 + PIECE_SHARE + RELEASE_STEPS + 12;

/// The most steps of a wait-free request.
pub const fn wait_free_steps(cores: usize) -> usize {
    let slots = MOST_SLOTS + MOST_CLASSES;
    let shards = if cores > 1 { cores } else { MOST_SHARDS };
    let attempt = FIND_STEPS + TAKE_STEPS + 2 * RELEASE_STEPS;
    2 * WAIT_FREE_LOSSES * attempt + shards * (slots + SPARE_RUNS * PIECE_SHARE) * RELEASE_STEPS
}

/// Its place always has a [`Shape`].
#[derive(Clone, Copy)]
pub struct Large<P>(P);

/// Why a stack in the shard at `offset` has not simply taken a block.
#[derive(Clone, Copy)]
pub struct Refused {
    offset: usize,
    pushed: Pushed,
}

impl<'a, P: Place<'a>> Large<P> {
    /// The region at `place`, if it is a large one.
    #[inline(always)]
    pub fn at(place: P) -> Option<Self> {
        place.shape().map(|_| Self(place))
    }

    /// # Safety
    /// The region at `place` is a large one.
    #[inline(always)]
    pub unsafe fn known(place: P) -> Self {
        Self(place)
    }

    #[inline(always)]
    pub fn place(self) -> P {
        self.0
    }

    #[inline(always)]
    fn shape(self) -> &'a Shape {
        // SAFETY: `at` or the caller of `known` found the shape, and a place's shape never changes.
        unsafe { self.0.shape().unwrap_unchecked() }
    }

    #[inline(always)]
    pub(super) fn tiers(self) -> Tiers<'a> {
        Tiers::new(self.0, self.shape())
    }

    #[inline(always)]
    fn shards(self) -> Shards<'a, P> {
        Shards::new(self.0, self.shape())
    }

    /// The number of the shard that owns each zone. It is empty if there is only one shard.
    #[inline(always)]
    fn owners(self) -> NonNull<[LongHint]> {
        let zones = if self.shape().shards > 1 { self.0.granules() / ZONE + 1 } else { 0 };
        // SAFETY: the shape has them there.
        let first = unsafe { self.0.tables().byte_add(self.shape().owners) };
        NonNull::slice_from_raw_parts(first.cast(), zones)
    }

    /// # Safety
    /// Nobody else is using the tables.
    #[cfg(tensorheap_loom)]
    pub(super) unsafe fn make_atomics(self) {
        let owners = self.owners();
        // SAFETY: the caller lends the tables.
        unsafe {
            self.shards().make_atomics();
            self.tiers().make_atomics();
            (0..owners.len()).for_each(|zone| owners.cast().add(zone).write(LongHint::zero()));
        }
    }

    #[inline(always)]
    pub(super) fn rounding(self) -> Rounding {
        Rounding(self.shape().longest_stacked)
    }

    #[inline(always)]
    fn round(self, len: usize) -> usize {
        self.rounding().up(len)
    }

    /// Takes a block at any position from the caller's stack, in one update.
    #[inline(always)]
    pub fn pop(self, len: Short) -> Result<usize, Miss> {
        let offset = self.shards().own_offset();
        self.shards().at(offset).short_stack(len).and_then(Stack::pop).ok_or(Miss(offset))
    }

    /// Takes a block from the caller's stack or spare runs, in one update.
    #[inline(always)]
    pub fn take_cached(self, request: Request) -> Option<usize> {
        let shard = self.shards().own();
        let is_aligned = |position| self.0.align(position, request) == position;
        match shard.stack(request.len) {
            Some(stack) => stack.pop_if(is_aligned),
            None => shard.spare_runs().take(request.len, is_aligned),
        }
    }

    /// Goes on after [`Self::pop`]: to the word at the cursor, as in a small region, and then further.
    #[inline(always)]
    pub fn take_near(self, Miss(offset): Miss, len: Short) -> Option<NonNull<u8>> {
        let shard = self.shards().at(offset);
        let start = match shard.hints(0)?.cursors.take(self.tiers().bits(0), len) {
            Ok(start) => start,
            Err(Miss(from)) => self.take_further(offset, from, len)?,
        };
        Some(self.0.address(start))
    }

    /// Takes a short block from the words from `from` on, or from a word that is wholly free. The
    /// search of the tiers would find the same, at several times the cost.
    #[inline(never)]
    fn take_further(self, offset: usize, from: usize, len: Short) -> Option<usize> {
        let (shard, tiers) = (self.shards().at(offset), self.tiers());
        let quickly = || {
            let swept = || {
                let (sweeps, frontier) =
                    (&shard.hints(0)?.sweeps, (shard.spare_words().get() + 1) * WIDTH);
                let frontier = frontier.min(self.0.head().peak.peek() / WIDTH);
                let found = tiers.take_in_words(sweeps.get(len), len);
                let next = found.map_or(sweeps.get(len) + CURSOR_WORDS, |start| start / WIDTH);
                sweeps.set(len, if next < frontier { next } else { 0 }, tiers.bits(0));
                found
            };
            // The sweep would stray into other shards' zones.
            let is_alone = self.shards().count() == 1;
            let start = tiers.take_in_words(from, len).or_else(|| is_alone.then(swept)?);
            let start = start.or_else(|| self.open_word(shard, len))?;
            shard.hints(0)?.cursors.set(len, (start + len.len() - 1) / WIDTH, tiers.bits(0));
            Some(start)
        };
        let request = Request { len: len.len(), align_mask: 0 };
        MULTI_CORE.then(quickly).flatten().or_else(|| self.take_uncached(request, Effort::Usual))
    }

    #[inline(always)]
    fn open_word(self, shard: Shard<'a>, len: Short) -> Option<usize> {
        let (head, tiers) = (self.0.head(), self.tiers());
        let (start, rest) = tiers.open_word(shard.spare_words().get(), len, self.allowance())?;
        // Before anybody can take the rest of the word, which they do without raising it.
        head.raise_peak(rest.end);
        if !rest.is_empty() {
            tiers.bits(0).clear(rest.start / WIDTH, FULL >> (rest.start % WIDTH));
            self.report(rest);
        }
        Some(start)
    }

    #[inline(never)]
    pub(super) fn take(self, request: Request, effort: Effort) -> Option<usize> {
        let found = self.take_cached(request).or_else(|| self.take_uncached(request, effort));
        if found.is_none() && effort == Effort::WaitFree && request.len > WIDTH {
            // An emptied region is whole only without its cached blocks. A longer request may
            // release more of them, and one that is longer than all the stacks together, all.
            let mut budget = request.len;
            self.shards().in_use().for_each(|shard| self.let_go(shard, &mut budget, usize::MAX));
            return self.take_uncached(request, effort);
        }
        found
    }

    #[inline(always)]
    pub fn take_uncached(self, request: Request, effort: Effort) -> Option<usize> {
        Some(self.take_with_peak(request, effort)?.0)
    }

    /// Takes a block from the tiers, and returns the peak before it too. No block has ever held
    /// the granules from there on.
    #[inline(never)]
    pub fn take_with_peak(self, request: Request, effort: Effort) -> Option<(usize, usize)> {
        let request = Request { len: self.round(request.len), ..request };
        if self.0.head().watch.state().has_refused(request.len) || request.len > self.0.granules() {
            return None;
        }
        let mut search = self.search(request);
        if self.shards().count() > 1
            && search.peak < self.0.granules() / 2
            && request.len < ZONE / 4
        {
            // SAFETY: the owners last as long as the tables.
            search.zones = (unsafe { self.owners().as_ref() }, self.shards().number(search.shard));
        }
        // The last long hole is running out, and blocks that keep to the lowest ones spare it.
        if effort == Effort::Usual && self.is_tail_short() {
            search.low_words = LOW_WORDS;
        }
        let mut losses = 0;
        while losses < WAIT_FREE_LOSSES {
            let mut found = search.quickly();
            if found.is_none() && !search.zones.0.is_empty() {
                (search.zones.0, losses) = (&[], losses + usize::from(effort == Effort::WaitFree));
                continue;
            }
            if effort == Effort::Usual && self.is_too_high(&search, found) {
                found = self.look_lower(&search, found);
            }
            let Some(block) = found else {
                if effort == Effort::Usual {
                    self.0.head().watch.note_refusal(request.padded_len());
                }
                return None;
            };
            if let Some(peak) = self.claim(block) {
                search.follow(block);
                return Some((block.start, peak));
            }
            losses += usize::from(effort == Effort::WaitFree);
        }
        None
    }

    #[inline(always)]
    fn search(self, request: Request) -> Search<'a, P> {
        let (shard, peak) = (self.shards().own(), self.0.head().peak.peek());
        Search {
            place: self.0,
            tiers: self.tiers(),
            shard,
            request,
            peak,
            limit: self.0.granules(),
            low_words: 0,
            sweep_words: SWEEP_WORDS,
            zones: (&[], 0),
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn take_or_prove(self, request: Request) -> Option<usize> {
        let (watch, request) =
            (&self.0.head().watch, Request { len: self.round(request.len), ..request });
        if watch.state().refuses(request.len) || request.len > self.0.granules() {
            return None;
        }
        until_sure(
            core::iter::once(()),
            |()| (watch, request),
            |(), _, posted| self.take_anywhere(request, posted),
        )
    }

    /// Empties the caches and searches everywhere. The caller has posted a notice, and rounded the length.
    #[cold]
    #[inline(never)]
    pub(super) fn take_anywhere(self, request: Request, posted: State) -> Option<usize> {
        self.drain();
        // Only a refusal that does not rest on alignment is remembered.
        let (watch, unaligned) = (&self.0.head().watch, Request { align_mask: 0, ..request });
        if request.align_mask != 0
            && !watch.state().rules_out(request.len)
            && self.search(unaligned).everywhere().is_none()
        {
            watch.prove(posted, unaligned);
            return None;
        }
        while !watch.state().rules_out(request.len) && request.len <= self.0.granules() {
            let search = self.search(request);
            let block = search.everywhere()?;
            if self.claim(block).is_some() {
                search.follow(block);
                return Some(block.start);
            }
        }
        None
    }

    /// Takes `run`, which lies in the region, and returns the peak before.
    #[inline(always)]
    pub(super) fn claim(self, run: Run) -> Option<usize> {
        self.claim_up_to(run, run.end)
    }

    pub(super) fn withhold(self, run: Run) -> bool {
        self.claim_up_to(run, 0).is_some()
    }

    #[inline(never)]
    fn claim_up_to(self, run: Run, peak: usize) -> Option<usize> {
        let taken = self.tiers().take(run);
        let is_whole = taken.end >= run.end;
        // Before anybody can take the rest of the last word, which they do without raising it.
        let peak = is_whole.then(|| self.0.head().raise_peak(peak));
        let needed = if is_whole { run } else { Run::at(taken.end, 0) };
        for spare in [Run { end: needed.start, ..taken }, Run { start: needed.end, ..taken }] {
            if !spare.is_empty() {
                let put = self.tiers().put(spare);
                if put.is_double {
                    self.0.head().note_double_free(run.start);
                }
                self.report(put.merged);
            }
        }
        peak
    }

    /// Frees the caller's block. Wait-free.
    #[inline(always)]
    pub fn give(self, start: usize, len: usize) -> Freed {
        let offset = self.shards().own_offset();
        let Some(stack) = self.shards().at(offset).stack(len) else {
            return self.give_long(self.shards().at(offset), Run::at(start, len));
        };
        match self.push_to(offset, Some(stack), start) {
            Ok(()) => Freed::default(),
            Err(refused) => self.give_slowly(start, len, refused),
        }
    }

    /// Tries to put a short block in the caller's stack, in one update. If that is not all there is
    /// to do, the caller must pass the error to [`Self::give_slowly`].
    #[inline(always)]
    pub fn push(self, start: usize, len: Short) -> Result<(), Refused> {
        let offset = self.shards().own_offset();
        // Short blocks that kept coming back to high addresses would stand in the way of long ones.
        let is_low = start < self.0.granules() / 2;
        self.push_to(offset, self.shards().at(offset).short_stack(len).filter(|_| is_low), start)
    }

    #[inline(always)]
    fn push_to(self, offset: usize, stack: Option<Stack<'a>>, start: usize) -> Result<(), Refused> {
        let slot = stack.ok_or(Pushed::FULL).and_then(|stack| stack.push(start));
        let slot = slot.map_err(|pushed| Refused { offset, pushed })?;
        if self.0.head().watch.state().closes_caches() {
            crate::util::cold_path();
            return Err(Refused { offset, pushed: Pushed::unseen(slot) });
        }
        Ok(())
    }

    #[inline(always)]
    pub fn give_slowly(
        self,
        start: usize,
        len: usize,
        Refused { offset, pushed }: Refused,
    ) -> Freed {
        let shard = self.shards().at(offset);
        let Some(stack) = shard.stack(len) else { return self.release(Run::at(start, len)) };
        if pushed != Pushed::FULL || self.may_deepen(stack, len) {
            return self.give_rarely(start, len, Refused { offset, pushed });
        }
        let Some(short) = Short::new(len).filter(|_| MULTI_CORE) else {
            return self.release(Run::at(start, self.round(len)));
        };
        // As in a small region.
        shard.hints(0).inspect(|hints| hints.cursors.lower(short, start / WIDTH));
        let (low, bits) = (start % WIDTH, self.tiers().bits(0));
        if low > short.room() || bits.used(start / WIDTH) == short.mask() >> low {
            return self.release_short(offset, start, short);
        }
        let used = bits.clear(start / WIDTH, short.mask() >> low);
        if !used & short.mask() >> low == 0
            && used != short.mask() >> low
            && !self.0.head().watch.state().is_up()
        {
            return Freed::default();
        }
        self.finish_in_word(start, short, used)
    }

    #[inline(always)]
    fn may_deepen(self, stack: Stack<'a>, len: usize) -> bool {
        let is_first = || len <= HEAVIEST_LENGTHS && stack.height() == 0;
        stack.may_deepen()
            && (self.0.head().peak.peek() > SMALL_PEAK || self.shards().count() > 1 || is_first())
    }

    /// What follows a free in one word, which held `used`, if more is to be done.
    #[cold]
    #[inline(never)]
    fn finish_in_word(self, start: usize, len: Short, used: Bits) -> Freed {
        let (mask, word) = (len.mask() >> (start % WIDTH), Run::at(start / WIDTH * WIDTH, WIDTH));
        if mask & !used != 0 {
            self.0.head().note_double_free(start);
        }
        match used == mask {
            true if self.tiers().bits(0).take(start / WIDTH, 0, FULL) => self.release(word),
            is_last => {
                Freed::room(self.report(if is_last { word } else { Run::at(start, len.len()) }))
            }
        }
    }

    /// [`Self::release`] for a short block that spans words, or is the last of its word.
    #[inline(never)]
    fn release_short(self, offset: usize, start: usize, len: Short) -> Freed {
        let put = self.tiers().put_short(start, len);
        self.finish_release(self.shards().at(offset), start, put)
    }

    #[cold]
    #[inline(never)]
    fn give_rarely(self, start: usize, len: usize, Refused { offset, pushed }: Refused) -> Freed {
        let Some(stack) = self.shards().at(offset).stack(len) else { return Freed::default() };
        match pushed.slot() {
            // A last search hears only of blocks that reach the bits, and its drain may have passed.
            Some(slot) if !stack.unpush(slot, start) => return Freed::default(),
            Some(_) => {}
            // The next block will find room.
            None if pushed == Pushed::FULL => stack.deepen(),
            None => self.shards().move_on(),
        }
        self.release(Run::at(start, self.round(len)))
    }

    #[inline(always)]
    fn give_long(self, shard: Shard<'a>, block: Run) -> Freed {
        let watch = &self.0.head().watch;
        // Spare runs do not merge with the holes beside them, which would spoil a tight fit.
        let is_tight = self.0.head().peak.peek() > self.0.granules() / 4 * 3;
        if SPARE_RUNS == 0 || is_tight || watch.state().closes_caches() {
            return self.release(block);
        }
        let rest = match shard.spare_runs().keep(block, self.0.granules()) {
            Kept::All => None,
            Kept::AllBut(run) => Some(run),
            Kept::Raced(run) => Some(run).inspect(|_| self.shards().move_on()),
        };
        if watch.state().closes_caches() {
            // A notice has gone up meanwhile, and its drain may have passed.
            watch.spoil();
        }
        Freed { has_room: rest.is_some_and(|run| self.release(run).has_room), in_bulk: block.len() }
    }

    /// Frees `run` to the tiers, and points the caller's cursors at it.
    #[inline(never)]
    pub(super) fn release(self, run: Run) -> Freed {
        let (shard, put) = (self.shards().own(), self.tiers().put(run));
        let lowest = Hints::tier_for(run.len()).min(put.tier);
        for (tier, row) in
            [(lowest, Hints::row_for(run.len(), lowest)), (put.tier.max(1), Short::ONE)]
        {
            let index = run.start >> (SHIFT * (tier + 1));
            shard
                .hints(tier)
                .filter(|_| tier <= put.tier)
                .inspect(|hints| hints.cursors.lower(row, index));
        }
        self.finish_release(shard, run.start, put)
    }

    #[inline(always)]
    fn finish_release(self, shard: Shard<'a>, start: usize, put: Put) -> Freed {
        if put.is_double {
            self.0.head().note_double_free(start);
        }
        let has_room = self.report(put.merged);
        if put.tier == 0 {
            return Freed::room(has_room);
        }
        if put.tier == 1 && start >> (2 * SHIFT) < shard.spare_words().get() {
            shard.spare_words().set(start >> (2 * SHIFT));
        }
        Freed { has_room, in_bulk: put.merged.len() }
    }

    #[inline(always)]
    fn report(self, run: Run) -> bool {
        self.0.head().watch.state().is_up() && self.measure_and_report(run)
    }

    #[cold]
    #[inline(never)]
    fn measure_and_report(self, run: Run) -> bool {
        let watch = &self.0.head().watch;
        // Once frees have come again, so may the caches.
        watch.reopen();
        watch.report(self.0.granules() / TOP_TIER_BITS, || self.tiers().around(run).len())
    }

    /// Whether the granules above the peak are under half of the region, and yet worth sparing.
    #[inline(always)]
    fn is_tail_short(self) -> bool {
        let (granules, peak) = (self.0.granules(), self.0.head().peak.peek());
        (granules / TIGHT_SHARE..granules / 2).contains(&granules.saturating_sub(peak))
    }

    /// Blocks may reach to here without a second look for a lower place.
    #[inline(always)]
    fn allowance(self) -> usize {
        self.shards().lanes().allowance.load(Relaxed).max(self.0.head().peak.peek())
    }

    /// Where a very long block lies decides what else fits, so it is worth every cached block.
    #[inline(always)]
    fn is_decisive(self, request: Request, end: usize) -> bool {
        request.len > self.shape().longest_stacked && end > self.0.granules() / 4
    }

    #[inline(always)]
    fn is_too_high(self, search: &Search<'a, P>, found: Option<Run>) -> bool {
        found.is_none_or(|it| it.end > self.allowance() || self.is_decisive(search.request, it.end))
    }

    /// Looks for a better place than `found`: among the holes that a quick search passes over, and
    /// then where cached blocks lie. Unless that avoids it in a tight region, it raises the allowance.
    #[inline(never)]
    fn look_lower(self, search: &Search<'a, P>, found: Option<Run>) -> Option<Run> {
        let (peak, allowance) = (self.0.head().peak.peek(), self.allowance());
        let end = found.map_or(usize::MAX, |it| it.end);
        let is_tight = end > self.0.granules() / 4 * 3 || end <= SMALL_PEAK;
        let is_decisive = self.is_decisive(search.request, end);
        let widely =
            || found.filter(|_| is_tight && !is_decisive).and_then(|_| search.widely(allowance));
        if let Some(block) = widely() {
            return Some(block);
        }
        let kept = peak / if end > self.0.granules() / 2 { TIGHT_SHARE } else { ROOMY_SHARE };
        let most = if is_tight && found.is_some() { MOST_SLOTS } else { LET_GO };
        let mut budget = most;
        let mut cut_back = |shard: Shard<'a>, kept: usize| {
            let held: usize = shard.stacks().map(|(len, stack)| len * stack.height()).sum();
            self.let_go(
                shard,
                &mut budget,
                held.saturating_sub(if is_decisive { 0 } else { kept }),
            );
        };
        if is_tight {
            self.shards().in_use().for_each(|shard| cut_back(shard, 0));
        } else {
            cut_back(search.shard, kept);
        }
        let lower = (budget < most).then(widely).flatten();
        if budget > 0 && found.is_some() && end > allowance && lower.is_none() {
            let step = peak / if is_tight { TIGHT_GROWTH_STEP } else { GROWTH_STEP };
            self.shards().lanes().allowance.store(end + step, Relaxed);
        }
        lower.or_else(|| if budget < most { search.quickly() } else { found })
    }

    /// Releases a shard's spare runs, and `excess` granules from its stacks, longest first. Each
    /// block counts against `budget`. Wait-free.
    #[inline(never)]
    fn let_go(self, shard: Shard<'a>, budget: &mut usize, mut excess: usize) {
        shard.spare_runs().drain(self.0.granules(), PIECE_SHARE + 1, |run| {
            self.release(run);
            *budget = budget.saturating_sub(1);
        });
        for (len, stack) in shard.stacks().rev() {
            if excess == 0 || *budget == 0 {
                return;
            }
            // This is `div_ceil`, without its path to a panic.
            let blocks = (excess - 1).checked_div(len).map_or(0, |whole| whole + 1);
            for _ in 0..stack.height().min(*budget).min(blocks) {
                stack.pop().inspect(|&start| _ = self.release(Run::at(start, len)));
                (*budget, excess) = (*budget - 1, excess.saturating_sub(len));
            }
        }
    }

    /// Releases every cached block. Lock-free.
    #[inline(never)]
    pub(super) fn drain(self) {
        for shard in self.shards().in_use() {
            shard.spare_runs().drain(self.0.granules(), usize::MAX, |run| _ = self.release(run));
            for (len, stack) in shard.stacks() {
                stack.drain(|start| _ = self.release(Run::at(start, len)));
            }
        }
    }

    /// About how many granules are free in whole words of bits. It reads a 64th of the tables.
    pub fn free_in_bulk(self) -> usize {
        let spare = self.shards().in_use().flat_map(|shard| shard.spare_runs().contents());
        self.tiers().count_coarse() + spare.map(Run::len).sum::<usize>()
    }

    pub(super) fn cached(self) -> impl Iterator<Item = Run> + Clone {
        let blocks =
            |(len, stack): (usize, Stack<'a>)| stack.contents().map(move |it| Run::at(it, len));
        let in_shard =
            move |it: Shard<'a>| it.stacks().flat_map(blocks).chain(it.spare_runs().contents());
        self.shards().in_use().flat_map(in_shard)
    }

    /// Whether the tables name only places in the region.
    pub(super) fn is_in_range(self) -> bool {
        let is_in_range = |shard: Shard<'a>| {
            let are_cursors = |tier| {
                shard.hints(tier).is_none_or(|it| it.cursors.are_within(self.tiers().bits(tier)))
            };
            (0..self.shape().top).all(are_cursors) && shard.stacks().all(|it| it.1.is_in_range())
        };
        self.shards().are_in_range()
            && self.shards().in_use().all(is_in_range)
            && self.cached().all(|run| run.end <= self.0.granules())
    }
}
