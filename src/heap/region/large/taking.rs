//! Taking a block from a large region. Each way ends in a call of the next, so that the quick ones
//! need no stack frame.

use core::ptr::NonNull;

use super::super::bits::{FULL, Short, WIDTH};
use super::super::long::{FIND_STEPS, Near, Search, TAKE_STEPS};
use super::super::shape::MOST_SLOTS;
use super::super::shard::Shard;
use super::super::stacks::{MOST_CLASSES, Stack};
use super::super::watch::State;
use super::super::{Effort, Place, Request, Run, WAIT_FREE_LOSSES};
use super::Large;
use super::freeing::RELEASE_STEPS;
use crate::sync::Hint;
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{CURSOR_WORDS, MOST_SHARDS, PIECE_SHARE, SPARE_RUNS};

/// The most steps of a wait-free request. It searches before and after it empties the caches.
pub const fn wait_free_steps(cores: usize) -> usize {
    let shards = if cores > 1 { cores } else { MOST_SHARDS };
    let attempt = FIND_STEPS + TAKE_STEPS + 3 * RELEASE_STEPS;
    let cached = MOST_SLOTS + MOST_CLASSES + SPARE_RUNS * PIECE_SHARE;
    2 * WAIT_FREE_LOSSES * attempt + shards * cached * RELEASE_STEPS
}

impl<'a, P: Place<'a>> Large<P> {
    /// Takes a block at any position from the caller's stack, in one update.
    #[inline(always)]
    pub fn pop(self, len: Short) -> Option<usize> {
        self.shards().own().stack(len.len())?.pop()
    }

    /// About how many blocks [`Self::pop`] has.
    #[inline(always)]
    pub fn height(self, len: Short) -> usize {
        self.shards().own().stack(len.len()).map_or(0, Stack::height)
    }

    /// Takes a block from the caller's stack or spare runs, in one update.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline)]
    pub fn take_cached(self, request: Request) -> Option<usize> {
        let shard = self.shards().own();
        match shard.stack(request.len) {
            Some(stack) => stack.pop_if(|position| self.0.align(position, request) == position),
            None => self.cut(shard, request),
        }
    }

    /// Goes on after [`Self::pop`], to the first hole in the word at the cursor. It takes one update.
    /// This is `Cursors::take` without its loop, whose registers would need a stack frame.
    #[inline(always)]
    pub fn take_at_cursor(self, len: Short) -> Option<NonNull<u8>> {
        let (index, bits) = (self.shards().own().cursors().get(len), self.tiers().bits(0));
        let used = bits.used(index);
        let low = (!used | 1).leading_zeros() as usize;
        let mask = len.mask() >> low;
        let is_taken = mask & used == 0 && low <= len.room() && bits.take(index, used, mask);
        is_taken.then(|| self.0.address(index * WIDTH + low))
    }

    /// Goes on after [`Self::take_at_cursor`]: to the words from the cursor on, to the shard's frontier, and
    /// then to a search, which costs several times as much.
    #[inline(never)]
    pub fn take_near(self, len: Short) -> Option<NonNull<u8>> {
        if MULTI_CORE && self.0.head().watch.state().has_refused(len.len()) {
            return None;
        }
        let shard = self.shards().own();
        self.note_miss(shard);
        let among = |from| self.tiers().find_among(from..from + CURSOR_WORDS, len);
        let found = MULTI_CORE.then(|| {
            let may_skip = || !self.is_tight_at(self.allowance());
            among(shard.cursors().get(len))
                .or_else(|| may_skip().then(|| among(shard.frontier().get()))?)
        });
        match found.flatten() {
            Some(Near::Bits { start, used }) => {
                let (bits, last) = (self.tiers().bits(0), start + len.len() - 1);
                if let Err(end) = bits.take_row(start, last, used) {
                    return self.roll_back(Run { start, end }, len);
                }
                shard.cursors().set_whole(len, last / WIDTH);
                if last / WIDTH > start / WIDTH {
                    // The rest of the hole may have left the group that graded it.
                    self.grades().raise(0, last);
                }
                Some(self.0.address(start))
            }
            Some(Near::Word(index)) if (index + 1) * WIDTH <= self.allowance() => {
                self.open_word(shard, index, len)
            }
            _ => self.take_short(len),
        }
    }

    /// Frees what a lost race has left in the caller's hands, and searches.
    #[cold]
    #[inline(never)]
    fn roll_back(self, run: Run, len: Short) -> Option<NonNull<u8>> {
        if !run.is_empty() {
            self.put_back(run);
        }
        self.take_short(len)
    }

    #[inline(never)]
    fn take_short(self, len: Short) -> Option<NonNull<u8>> {
        let request = Request { len: len.len(), align_mask: 0 };
        Some(self.0.address(self.take_with_peak(request, Effort::Usual)?.0))
    }

    /// Takes a short block that ends in word `index`, which was wholly free, and frees the rest.
    #[inline(never)]
    fn open_word(self, shard: Shard<'a>, index: usize, len: Short) -> Option<NonNull<u8>> {
        let Some(start) = self.tiers().take_word(index, len) else { return self.take_short(len) };
        let rest = Run { start: start + len.len(), end: (index + 1) * WIDTH };
        shard.cursors().set_whole(len, index);
        shard.frontier().set(index);
        // Before anybody can take the rest, which they do without raising it.
        self.0.head().raise_peak(rest.end);
        if !rest.is_empty() {
            self.tiers().bits(0).clear(index, FULL >> (rest.start % WIDTH));
            self.grades().raise(0, rest.start);
            self.report(rest);
        }
        if rest.end.is_multiple_of(WIDTH * WIDTH) {
            // The hole goes on in the next group of tier 1.
            self.grades().raise(1, rest.end);
        }
        Some(self.0.address(start))
    }

    #[inline(never)]
    pub(in super::super) fn take(self, request: Request, effort: Effort) -> Option<usize> {
        let search = || Some(self.take_with_peak(request, effort)?.0);
        let found = self.take_cached(request).or_else(search);
        if found.is_none() && effort == Effort::WaitFree && request.len > WIDTH {
            // An emptied region is whole only without its cached blocks. A longer request may
            // release more of them, and one that is longer than all the stacks together, all.
            let mut budget = request.len;
            self.shards().in_use().for_each(|shard| self.let_go(shard, &mut budget, usize::MAX, 0));
            return search();
        }
        found
    }

    /// Takes a block from the tiers, and returns the peak before it too. No block has ever held
    /// the granules from there on.
    #[inline(never)]
    pub fn take_with_peak(self, request: Request, effort: Effort) -> Option<(usize, usize)> {
        let (head, granules) = (self.0.head(), self.0.granules());
        let request = self.rounding().of(request);
        if head.watch.state().has_refused(request.len) || request.len > granules {
            return None;
        }
        let (offset, mut search) = (self.shards().own_offset(), self.search(request));
        let shard = self.shards().at(offset);
        let has_cursor = request.len <= WIDTH && request.align_mask == 0;
        if has_cursor && self.is_contended() && head.peak.peek() < granules / 2 {
            // SAFETY: the owners last as long as the tables.
            search.zones = (unsafe { self.owners().as_ref() }, offset);
        }
        search.effort = effort;
        let mut losses = 0;
        while losses < WAIT_FREE_LOSSES {
            losses += usize::from(effort == Effort::WaitFree);
            let mut found = search.lowest();
            if found.is_none() && !search.zones.0.is_empty() {
                search.zones.0 = &[];
                continue;
            }
            if effort == Effort::Usual && self.is_too_high(request, found) {
                if let Some(start) = self.cut_instead(shard, request, found) {
                    return Some((start, head.peak.peek()));
                }
                found = self.look_lower(shard, &search, found);
                if found.is_none() {
                    head.watch.note_refusal(request.padded_len());
                }
            }
            let block = found?;
            let Some(peak) = self.claim(block) else { continue };
            search.settle(block);
            if let Some(len) = Short::new(request.len) {
                shard.cursors().set(len, (block.end - 1) / WIDTH, self.tiers().bits(0));
                shard.frontier().set((block.end - 1) / WIDTH);
            }
            if effort == Effort::Usual {
                self.review_allowance(shard, request.len);
                self.after_search(shard, request.len, peak);
            }
            return Some((block.start, peak));
        }
        None
    }

    #[inline(always)]
    pub(super) fn search(self, request: Request) -> Search<'a, P> {
        let (tiers, grades, rover) = (self.tiers(), self.grades(), self.shards().own().rover());
        Search {
            place: self.0,
            tiers,
            grades,
            request,
            effort: Effort::Usual,
            rover,
            zones: (&[], 0),
        }
    }

    /// Empties the caches and searches everywhere. The caller has posted a notice, and rounded the length.
    #[cold]
    #[inline(never)]
    pub(in super::super) fn take_anywhere(self, request: Request, posted: State) -> Option<usize> {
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
            let block = search.lowest().or_else(|| search.everywhere())?;
            if self.claim(block).is_some() {
                return Some(block.start);
            }
        }
        None
    }

    /// Takes `run`, which lies in the region, and returns the peak before.
    #[inline(always)]
    pub(in super::super) fn claim(self, run: Run) -> Option<usize> {
        self.note_claim(run.len());
        self.claim_up_to(run, run.end)
    }

    pub(in super::super) fn withhold(self, run: Run) -> bool {
        self.claim_up_to(run, 0).is_some()
    }

    #[inline(never)]
    fn claim_up_to(self, run: Run, peak: usize) -> Option<usize> {
        let taken = self.tiers().take(run);
        let is_whole = taken.end >= run.end;
        // Before anybody can take the rest of the last word, which they do without raising it.
        let peak = is_whole.then(|| self.0.head().raise_peak(peak));
        let needed = if is_whole { run } else { Run::at(taken.end, 0) };
        let below = Run { end: needed.start, ..taken };
        // What is free below is a hole of its own now, which needs a grade. It may be padding, or have
        // been freed since the search, and graded as a part of this hole.
        if !below.is_empty() || self.tiers().start_below(0, below.start) < below.start {
            self.put_back(below);
        }
        // Even if nothing is left over, the rest of the hole may have left the group that graded it.
        self.put_back(Run { start: needed.end, ..taken });
        peak
    }
}
