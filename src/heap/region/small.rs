//! A small region: one bit for each granule, and a cursor for each short length.
//!
//! ```text
//! | head | reach | cursors | bits ...
//! ```
//!
//! A free clears its bits, which merges the block with its neighbours at no cost. Nothing is cached
//! and no bit ever moves, so a stopped call holds its own block and nothing else.
//!
//! Each path is a short function of at most four words of arguments, and ends in the call of the
//! next. On a Cortex-M a longer one spills registers, which costs more than its work.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use super::bits::{Bitmap, Bits, FULL, Short, WIDTH, begins_free, front};
use super::cursors::{Cursors, Miss};
use super::{Head, Place, Request, Run, WAIT_FREE_LOSSES};
use crate::sync::{Hint, LongHint, ShortHint, Word, fence};
use crate::tuning::heap::{HIGH_SHARE, NEAR_WORDS, REACH_FALL, REACH_RISE, SMALL_REGION};
use crate::util::cold_path;

/// The words of bits in the longest small region.
const MOST_WORDS: usize = Bitmap::words_for(SMALL_REGION);

// A cursor can name every whole word.
const _: () = assert!(SMALL_REGION / WIDTH - 1 <= ShortHint::MOST);

/// The most steps of a free. It writes each word of its block, and then may read all the others.
/// The cursor and the watch take up to 10 more, and sending requests back to the region up to 14.
pub const FREE_STEPS: usize = MOST_WORDS + 24;

/// The most steps of a wait-free request. Each attempt may read every word, write those of its block,
/// and free them again. The last may reset the cursors.
pub const WAIT_FREE_STEPS: usize = WAIT_FREE_LOSSES * (2 * MOST_WORDS + FREE_STEPS) + WIDTH + 8;

/// A search has turned back to the first word.
const TURNED: usize = usize::MAX;

/// A position beyond every region.
const NOWHERE: usize = usize::MAX;

type Block = NonNull<u8>;

/// Where a first fit looks, and how often.
#[derive(Clone, Copy)]
pub enum Sweep {
    /// Once, from the block's cursor, among the granules that have been used.
    Quick,
    /// In the whole region, until it has lost [`WAIT_FREE_LOSSES`] races.
    WaitFree,
    /// In the whole region, again after every race that it loses.
    Last,
}

#[repr(C)]
struct Hints {
    /// Cursors move freely below this word. Without it they would drift up into memory that the
    /// program does not need. It rises when a short block lands above it, and falls a little whenever
    /// a search turns back at it, so it follows the usual need and not the worst moment's. The peak
    /// is never below it, and a cursor can name every word that is.
    reach: LongHint,
    cursors: Cursors<ShortHint>,
}

const fn bits_offset(has_cursors: bool) -> usize {
    let hints = if has_cursors { size_of::<Hints>() } else { 0 };
    (size_of::<Head>() + hints).next_multiple_of(align_of::<Word>())
}

pub const fn table_bytes(granules: usize, has_cursors: bool) -> usize {
    bits_offset(has_cursors) + Bitmap::words_for(granules) * size_of::<Word>()
}

#[derive(Clone, Copy)]
pub struct Small<P>(pub(super) P);

impl<'a, P: Place<'a>> Small<P> {
    /// # Safety
    /// Nobody else is using the tables.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        let (tables, words) = (self.0.tables(), Bitmap::words_for(self.0.granules()));
        // SAFETY: `table_bytes` counts these parts, and the caller lends them.
        unsafe {
            if P::HAS_CURSORS {
                tables.add(1).cast().write(Hints { reach: Hint::zero(), cursors: Cursors::new() });
            }
            crate::sync::clear_table(self.first_word().as_ptr(), words);
        }
    }

    #[inline(always)]
    fn hints(self) -> Option<&'a Hints> {
        // SAFETY: where there are hints, they follow the head.
        P::HAS_CURSORS.then(|| unsafe { self.0.tables().add(1).cast().as_ref() })
    }

    #[inline(always)]
    fn first_word(self) -> NonNull<Word> {
        // SAFETY: the bits lie there in the tables.
        unsafe { self.0.tables().byte_add(const { bits_offset(P::HAS_CURSORS) }).cast() }
    }

    #[inline(always)]
    fn bits(self) -> Bitmap<'a> {
        // SAFETY: `table_bytes` counts the words. Each index in this file comes from a cursor, from
        // a block, or from a position that was compared with the region's end.
        unsafe { Bitmap::new(self.first_word(), self.0.granules(), true) }
    }

    /// Takes a block from the word at its cursor. This does not raise the peak, so the peak must
    /// cover the first word, and that must be a whole one.
    #[inline(always)]
    pub fn take_at_cursor(self, len: Short) -> Result<Block, Miss> {
        let start = self.hints().ok_or(Miss::AT_START)?.cursors.take(self.bits(), len)?;
        Ok(self.0.address(start))
    }

    /// [`Self::take_near`] from the cursor.
    #[inline(always)]
    pub fn take_short(self, len: Short) -> Option<Block> {
        self.take_near(Miss(self.hints()?.cursors.get(len)), len)
    }

    /// Goes on after a miss: up to the reach, then from the start, and only then past the reach.
    /// `None` proves nothing: the caller must search again.
    #[inline(never)]
    pub fn take_near(self, Miss(mut index): Miss, len: Short) -> Option<Block> {
        let (hints, bits) = (self.hints()?, self.bits());
        if self.0.head().watch.state().rules_out(len.len()) {
            return None;
        }
        let (mut end, mut began) = (hints.reach.get(), index);
        loop {
            // The last word is never full.
            let mut used = bits.used(index);
            while used == FULL {
                index += 1;
                used = bits.used(index);
            }
            if index >= end {
                cold_path();
                let reach = hints.reach.get();
                // The request may well be refused, and a last search would read the same words.
                let stops_early = reach > NEAR_WORDS && self.0.head().peak.peek() >= bits.len();
                if began == TURNED {
                    if stops_early && index < reach {
                        return None;
                    }
                    index = index.max(reach);
                    end = self.raise_reach(hints, index)?;
                } else {
                    end = began.min(if stops_early { NEAR_WORDS } else { reach });
                    (index, began) = (0, TURNED);
                    if reach > NEAR_WORDS {
                        hints.reach.set(reach * (REACH_FALL - 1) / REACH_FALL);
                    }
                }
                continue;
            }
            let mut starts = !used;
            while starts != 0 {
                // This is `first_fit`, written out: the compiler otherwise tests its result twice.
                let low = starts.leading_zeros() as usize;
                let (start, mask) = (index * WIDTH + low, len.mask() >> low);
                if mask & used != 0 {
                    starts &= (mask & used) - 1;
                    continue;
                }
                if low <= len.room() {
                    hints.cursors.set_whole(len, index);
                    if used == 0 {
                        cold_path();
                        self.lower_reach(hints, index);
                    }
                    return bits.take(index, used, mask).then(|| self.0.address(start));
                }
                if low <= len.room() + bits.used(index + 1).leading_zeros() as usize {
                    hints.cursors.set_whole(len, index);
                    return self.take_row(start, start + len.len() - 1, used);
                }
                break;
            }
            index += 1;
        }
    }

    /// Raises the reach above word `index` and returns it, unless that word is not a whole one.
    #[inline(always)]
    fn raise_reach(self, hints: &Hints, index: usize) -> Option<usize> {
        let above = self.bits().whole_words().checked_sub(index + 1)?;
        let reach = index + 1 + index.min(above / 2) / REACH_RISE;
        self.0.head().raise_peak_now(reach * WIDTH);
        hints.reach.set(reach);
        Some(reach)
    }

    /// The reach comes down at once if the words above `index` look unused, as after a burst.
    #[inline(always)]
    fn lower_reach(self, hints: &Hints, index: usize) {
        let (bits, step) = (self.bits(), index / REACH_RISE + 1);
        if index + 2 * step < hints.reach.get()
            && bits.used(index + step) | bits.used(index + 2 * step) == 0
        {
            hints.reach.set(index + step);
        }
    }

    /// Takes a block of more than [`WIDTH`] granules, from the first hole that holds it. `None`
    /// proves nothing: the caller must search again.
    #[inline(never)]
    pub fn take_long(self, len: usize) -> Option<Block> {
        let (bits, mut index) = (self.bits(), 0);
        if self.0.head().watch.state().rules_out(len) {
            return None;
        }
        loop {
            // It can start only in the tail of a word. The last word's tail is never used.
            let mut used = bits.used(index);
            while used & 1 != 0 {
                index += 1;
                used = bits.used(index);
            }
            let start = index * WIDTH + WIDTH - used.trailing_zeros() as usize;
            let last = start + len - 1;
            if last >= bits.len() {
                return None;
            }
            match bits.obstacle(index, last) {
                Some(word) => index = word,
                None => return self.take_row(start, last, used),
            }
        }
    }

    /// Takes the granules `start..=last`, if they are in the region and free. The first word held
    /// `used`, in which they are.
    #[inline(never)]
    fn take_row(self, start: usize, last: usize, used: Bits) -> Option<Block> {
        let granules = self.0.granules();
        if last >= granules {
            return None;
        }
        if let Err(end) = self.bits().take_row(start, last, used) {
            cold_path();
            self.release(Run { start, end });
            return None;
        }
        if last >= granules - granules / HIGH_SHARE {
            cold_path();
            // Long holes are running out, so short blocks go back to the lowest ones.
            if last - start >= WIDTH {
                self.hints().inspect(|hints| hints.cursors.reset());
            }
        }
        self.0.head().raise_peak(last + 1);
        Some(self.0.address(start))
    }

    /// Takes `len` granules at `start`, which is in the region or at its end, if they are all free.
    #[inline]
    pub fn claim(self, start: usize, len: usize) -> Option<Block> {
        let used = self.bits().used(start / WIDTH);
        if !begins_free(used << (start % WIDTH), len) {
            return None;
        }
        self.take_row(start, start + len - 1, used)
    }

    /// The same for a `run` in the region that is no block, and so does not raise the peak.
    pub fn withhold(self, run: Run) -> bool {
        let others = self.bits().used(run.start / WIDTH) & !(FULL >> (run.start % WIDTH));
        let taken = self.bits().take_row(run.start, run.end - 1, others);
        taken.map_err(|end| self.release(Run { end, ..run })).is_ok()
    }

    /// The first place for any request that starts from word `index` on and ends by `limit`. It
    /// reads each word once.
    #[inline(always)]
    fn find(self, request: Request, mut index: usize, limit: usize) -> Option<usize> {
        // The place that ends at `end` is free in all the words so far.
        let (aligned, mut end) = (self.0.align(0, request), NOWHERE);
        while index * WIDTH < limit {
            let (used, first) = (self.bits().used(index), index * WIDTH);
            if end == NOWHERE || !begins_free(used, end - first) {
                let low = first_aligned_fit(used, request, aligned.wrapping_sub(first));
                end = low.map_or(NOWHERE, |low| first + low + request.len);
            }
            index += 1;
            if end <= index * WIDTH {
                return (end <= limit).then(|| end - request.len);
            }
        }
        None
    }

    /// First fit for any request. A short block moves its cursor, and may raise the reach.
    #[inline(never)]
    pub fn take_first(self, request: Request, sweep: Sweep) -> Option<Block> {
        let (head, short) = (self.0.head(), self.hints().zip(Short::new(request.len)));
        let (from, limit, mut retries) = match sweep {
            _ if head.watch.state().rules_out(request.len) => return None,
            Sweep::Quick => {
                let cursor = short.map_or(0, |(hints, len)| hints.cursors.get(len));
                (cursor, self.0.granules().min(head.peak.peek() + WIDTH), 0)
            }
            Sweep::WaitFree => (0, self.0.granules(), WAIT_FREE_LOSSES - 1),
            Sweep::Last => (0, self.0.granules(), usize::MAX),
        };
        loop {
            let start = self.find(request, from, limit)?;
            if let Some(block) = self.claim(start, request.len) {
                let index = start / WIDTH;
                if let Some((hints, len)) = short
                    && index < self.bits().whole_words()
                {
                    hints.cursors.set_whole(len, index);
                    // The claim has raised the peak past this word.
                    hints.reach.set(hints.reach.get().max(index + 1));
                }
                return Some(block);
            }
            retries = retries.checked_sub(1)?;
        }
    }

    /// The block that a search would find in the first word, in three steps. A user's loom model tries
    /// every order of the steps, and its heap is too small for cursors.
    #[cfg(all(tensorheap_loom, not(tensorheap_fences)))]
    pub fn take_in_first_word(self, request: Request) -> Option<Block> {
        let (bits, len) =
            (self.bits(), Short::new(request.len).filter(|_| request.align_mask == 0)?);
        loop {
            let used = bits.used(0);
            let start = super::bits::first_fit(used, !used, len.mask())
                .filter(|start| start + len.len() <= bits.len().min(WIDTH))?;
            if bits.take(0, used, len.mask() >> start) {
                self.0.head().raise_peak_now(WIDTH);
                return Some(self.0.address(start));
            }
        }
    }

    /// Frees the caller's block. Wait-free. Returns whether a request that was refused might now
    /// be met.
    #[inline]
    pub fn give(self, start: usize, len: usize) -> bool {
        let (index, low) = (start / WIDTH, start % WIDTH);
        // Each branch lowers the cursor itself, which saves the usual one a register.
        if let Some(len) = Short::new(len) {
            if low <= len.room() {
                self.hints().inspect(|hints| hints.cursors.lower(len, index));
                let mask = len.mask() >> low;
                let was_free = mask & !self.bits().clear(index, mask);
                return self.must_report(was_free) && self.report_in_word(index, mask, was_free);
            }
            self.hints().inspect(|hints| hints.cursors.lower(len, index));
        }
        cold_path();
        self.give_across(start, start + len - 1)
    }

    /// It takes what the usual free has in its registers.
    #[cold]
    #[inline(never)]
    fn report_in_word(self, index: usize, mask: Bits, was_free: Bits) -> bool {
        let start = index * WIDTH + mask.leading_zeros() as usize;
        self.report(start, index * WIDTH + WIDTH - 1 - mask.trailing_zeros() as usize, was_free)
    }

    /// The same for any `run`, which may be empty. It leaves the cursors alone.
    #[inline(always)]
    pub fn release(self, run: Run) -> bool {
        !run.is_empty() && self.give_across(run.start, run.end - 1)
    }

    #[inline(never)]
    fn give_across(self, start: usize, last: usize) -> bool {
        let was_free = self.bits().clear_row(start, last);
        if last - start > WIDTH && !cfg!(target_arch = "arm") {
            // The plain stores in the middle must not pass the read of the watch either.
            fence(SeqCst);
        }
        self.must_report(was_free) && self.report(start, last, was_free)
    }

    #[inline(always)]
    fn must_report(self, was_free: Bits) -> bool {
        self.0.head().watch.state().is_up_or(was_free)
    }

    #[cold]
    #[inline(never)]
    fn report(self, start: usize, last: usize, was_free: Bits) -> bool {
        if was_free != 0 {
            self.0.head().note_double_free(start);
        }
        // Others may have taken some of the block already, so this measures only what is around it.
        self.0.head().watch.report(WIDTH, || self.around(Run { start, end: last + 1 }).len())
    }

    /// `run`, with the free granules on both sides of it.
    #[inline(never)]
    pub fn around(self, run: Run) -> Run {
        let bits = self.bits();
        let end = bits.end_of_row(run.end, bits.len()).min(bits.len());
        Run { start: bits.start_of_row(run.start), end }
    }

    /// The first free run from `position` on.
    pub fn next_run(self, mut position: usize) -> Option<Run> {
        let bits = self.bits();
        while position < bits.len() {
            let free = !bits.used(position / WIDTH) & FULL >> (position % WIDTH);
            position = position / WIDTH * WIDTH + free.leading_zeros() as usize;
            if free != 0 && position < bits.len() {
                let end = bits.end_of_row(position + 1, bits.len()).min(bits.len());
                return Some(Run { start: position, end });
            }
        }
        None
    }

    /// The granules that are free in whole words of bits.
    pub fn free_in_bulk(self) -> usize {
        let bits = self.bits();
        (0..bits.whole_words()).filter(|&index| bits.used(index) == 0).count() * WIDTH
    }

    pub fn is_free(self, position: usize) -> bool {
        self.bits().used(position / WIDTH) & front(1) >> (position % WIDTH) == 0
    }

    /// Whether the tables name only places in the region.
    pub fn is_in_range(self) -> bool {
        let bits = self.bits();
        let is_within = |hints: &Hints| {
            hints.reach.get() <= bits.whole_words() && hints.cursors.are_within(bits)
        };
        !bits.is_overrun() && self.hints().is_none_or(is_within)
    }
}

/// `first_fit` for any request, where a block at bit `aligned` would be aligned. That bit may lie
/// outside the word.
#[inline(always)]
fn first_aligned_fit(used: Bits, request: Request, aligned: usize) -> Option<usize> {
    let (mut starts, wanted) = (!used, Short::new(request.len).map_or(FULL, Short::mask));
    while starts != 0 {
        let low = starts.leading_zeros() as usize;
        let (clash, skip) = (wanted >> low & used, aligned.wrapping_sub(low) & request.align_mask);
        match (clash, skip) {
            (0, 0) => return Some(low),
            (0, _) if low + skip >= WIDTH => break,
            (0, _) => starts &= FULL >> (low + skip),
            _ => starts &= clash - 1,
        }
    }
    None
}
