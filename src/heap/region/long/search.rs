//! Finding a hole in the tiers. Nothing here changes a token.
//!
//! A search takes the lowest tier that has a hole for it, and the lowest such hole there. So short
//! blocks fill short holes before they cut into long ones. The [grades](super::grades) lead it.
//!
//! While several shards are in use and the peak is in the region's lower half, each keeps
//! its short blocks in *zones* of its own, so that two cores do not write to one cache line of bits.
//! Passing over the others' holes is slow, so long and aligned blocks, which have no cursor, go anywhere.

use core::ops::ControlFlow::{self, Break, Continue};

use super::super::bits::{FULL, Rows, WIDTH, free_from};
use super::super::{Effort, Place, Request, Run};
use super::grades::{Grades, MAX_LEVELS, longest_in};
use super::tiers::{MEASURE_STEPS, TOP_WORDS};
use super::{MAX_TIERS, SHIFT, Tiers};
use crate::sync::{Hint, LongHint, Word};
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{APART, GRADE_FAN_OUT, GROUP_WORDS, USUAL_VISITS, WAIT_FREE_VISITS};

/// The granules that one cache line of tier 1 covers, on 64 bits.
pub const ZONE: usize = (APART / 2).div_ceil(size_of::<Word>()) << (2 * SHIFT);

/// The most steps of a wait-free [`Search::lowest`], which may follow the grades three times and then read
/// the top tier. A word has a row in every second bit, and each row may lead down through the tiers
/// at both its ends.
pub const FIND_STEPS: usize = 3 * (WAIT_FREE_VISITS + MAX_LEVELS) * 3 * GRADE_FAN_OUT
    + (3 * WAIT_FREE_VISITS * GROUP_WORDS + TOP_WORDS) * (WIDTH * MAX_TIERS + MEASURE_STEPS);

/// One request's search.
pub struct Search<'a, P> {
    pub place: P,
    pub tiers: Tiers<'a>,
    pub grades: Grades<'a>,
    pub request: Request,
    pub effort: Effort,
    /// The group at which an aligned request last stopped, among holes that may be misaligned.
    pub rover: &'a LongHint,
    /// The owner of each zone, and the caller's own shard. It is empty if any zone will do.
    pub zones: (&'a [LongHint], usize),
}

impl<'a, P: Place<'a>> Search<'a, P> {
    #[inline(always)]
    fn is_foreign(&self, position: usize) -> bool {
        self.zones.0.get(position / ZONE).is_some_and(|owner| owner.get() != self.zones.1)
    }

    /// Makes the zone in which `block` ends the caller's.
    #[inline(always)]
    pub fn settle(&self, block: Run) {
        if self.is_foreign(block.end - 1) {
            self.zones.0.get((block.end - 1) / ZONE).inspect(|owner| owner.set(self.zones.1));
        }
    }

    /// Finds a place, unless a race has left its grade too low. A wait-free search follows only a
    /// few grades, and can miss other holes below the top tier.
    #[inline]
    pub fn lowest(&self) -> Option<Run> {
        let (len, padded) = (self.request.len, self.request.padded_len());
        let visits = if self.effort == Effort::Usual { USUAL_VISITS } else { WAIT_FREE_VISITS };
        // Many holes may be long enough and yet misaligned, so only the first few are tried. A longer
        // one is sure to fit.
        let first = (padded > len).then(|| self.by_grades(len, WAIT_FREE_VISITS, None)).flatten();
        first.or_else(|| self.by_grades(padded, visits, None)).or_else(|| self.further(visits))
    }

    #[inline(never)]
    fn further(&self, visits: usize) -> Option<Run> {
        let (len, padded, top) = (self.request.len, self.request.padded_len(), self.tiers.top());
        let in_turn = (padded > len).then(|| self.by_grades(len, visits, Some(self.rover)));
        // The one hole of a new region has no grade.
        let found =
            in_turn.flatten().or_else(|| self.among(top, Run::ALL, padded, false).break_value());
        if found.is_some() || self.effort == Effort::WaitFree {
            return found;
        }
        // Many grades may be too high. A longer hole comes before correcting them all, and that
        // before a last search, which would correct none.
        let mut longer = (0..top).map(|tier| longest_in(tier) + 1).filter(|&least| least > padded);
        let found = longer.find_map(|least| self.by_grades(least, visits, None));
        found.or_else(|| self.by_grades(padded, usize::MAX, None))
    }

    /// Reads every word that may hold a token of a hole that fits, longest holes first.
    #[cold]
    pub fn everywhere(&self) -> Option<Run> {
        let (len, top) = (self.request.len, self.tiers.top());
        let mut lower = (0..top).rev().take_while(|&tier| len <= longest_in(tier));
        let in_top = self.among(top, Run::ALL, len, false).break_value();
        in_top.or_else(|| lower.find_map(|tier| self.in_tier(tier)))
    }

    /// Looks at each hole that may fit and has no token above `tier`, which is below the top.
    #[inline(always)]
    fn in_tier(&self, tier: usize) -> Option<Run> {
        let (bitmap, len) = (self.tiers.bits(tier), self.request.len);
        // Such a hole has at least so many tokens in a row, in one word or in two.
        let tokens = ((len + 1) >> (SHIFT * tier)).saturating_sub(1).max(1);
        // Tier 0 has no token above the peak.
        let end = if tier == 0 { self.place.head().peak.peek() } else { usize::MAX };
        let mut tail = 0;
        (0..end.min(bitmap.len()).div_ceil(WIDTH)).find_map(|index| {
            let (used, first) = (bitmap.used(index), index * WIDTH);
            let before = core::mem::replace(&mut tail, used.trailing_zeros() as usize);
            let may_fit = before + used.leading_zeros() as usize >= tokens
                || Rows::of(tokens).starts(!used) != 0;
            let bits = Run { start: first - before, end: first + WIDTH };
            may_fit.then(|| self.among(tier, bits, len, false).break_value())?
        })
    }

    #[inline(never)]
    fn by_grades(&self, least: usize, visits: usize, rover: Option<&LongHint>) -> Option<Run> {
        let is_foreign = |run: Run| run.len() <= ZONE && self.is_foreign(run.start);
        let skips = (!self.zones.0.is_empty()).then_some(is_foreign);
        self.grades.search((least, visits), rover, skips, |tier, bits| {
            // Most of these grades are too high, and measuring each hole is slow.
            let is_quick = MULTI_CORE && tier == 0 && self.effort == Effort::Usual;
            if is_quick && !self.tiers.group_may_hold(bits.start / WIDTH, least) {
                return Continue(least - 1);
            }
            self.among(tier, bits, least, tier < self.tiers.top())
        })
    }

    /// Breaks with the first place in a hole that has a token among the `bits` of `tier`, or else
    /// goes on with a length that no such hole exceeds. It may pass over holes below `least`.
    /// With `skips_higher` it also ignores those that are graded in a higher tier.
    #[inline(never)]
    fn among(
        &self,
        tier: usize,
        bits: Run,
        least: usize,
        skips_higher: bool,
    ) -> ControlFlow<Run, usize> {
        let (bitmap, shift) = (self.tiers.bits(tier), SHIFT * tier);
        let (mut bit, end, mut longest) = (bits.start, bits.end.min(bitmap.len()), 0);
        while bit < end {
            let (first, used) = (bit / WIDTH * WIDTH, bitmap.used(bit / WIDTH));
            let free = !used & FULL >> (bit % WIDTH);
            // A word that is all tokens is on its way up.
            if free == 0 || used == 0 && tier < self.tiers.top() {
                bit = first + WIDTH;
                continue;
            }
            let low = free.leading_zeros() as usize;
            let high = low + free_from(used, low);
            // A hole that ends inside the word has less than a token more at each end.
            let mut len = ((high - low + 2) << shift) - 2;
            bit = first + high;
            if len >= least || low == 0 || high == WIDTH {
                let hole =
                    self.in_hole(tier, Run { start: first + low, end: bit }, skips_higher)?;
                (len, bit) = (hole.len(), bit.max(hole.end >> shift));
            }
            longest = longest.max(len);
        }
        Continue(longest)
    }

    /// Breaks with the first place in the hole that has the tokens `row` of `tier`, or else goes on
    /// with that hole. One that it skips counts as empty.
    #[inline(always)]
    fn in_hole(&self, tier: usize, row: Run, skips_higher: bool) -> ControlFlow<Run, Run> {
        let Self { tiers, request, .. } = self;
        let is_end = |bit: usize| tier == 0 && !bit.is_multiple_of(WIDTH);
        let start = if is_end(row.start) { row.start } else { tiers.start_below(tier, row.start) };
        let (mut first, mut room) = (start, request.len);
        if self.is_foreign(first) {
            // A zone changes hands only while all of it is free.
            first = first.next_multiple_of(ZONE);
            room = if self.is_foreign(first) { ZONE } else { room };
        }
        let first = self.place.align(first, *request);
        let (enough, too_far) = (first.saturating_add(room), start + longest_in(tier) + 1);
        let far = if skips_higher { too_far } else { enough }.min(tiers.granules);
        let end = if is_end(row.end) { row.end } else { tiers.end_from(tier, row.end, far) };
        match end.min(tiers.granules) {
            end if skips_higher && end >= too_far => Continue(Run::at(0, 0)),
            end if end >= enough => Break(Run::at(first, request.len)),
            end => Continue(Run { start: start.min(end), end }),
        }
    }
}
