//! *Grades* lead a search past the words that have no hole for it.
//!
//! Each *group* of words in a tier has a grade, which guesses the longest hole whose highest tokens
//! lie there. The groups of all tiers are the leaves of one tree, lowest tier first. Each node has
//! the highest grade below it, and its children form a *row*.
//!
//! Nobody keeps grades exact. On 64 bits a short free raises its group's grade to the highest of its
//! tier, which is usually one load, and a search that finds less than a grade promised corrects it.
//!
//! Grades are hints, and a last search ignores them. One can be too low until a later free near it:
//! after a race, or by what short frees have added to the ends of a hole in a higher tier.

use core::ops::ControlFlow::{self, Break, Continue};
use core::ptr::NonNull;

use super::super::shape::Shape;
use super::super::{Head, MAX_GRANULES, Place, Run};
use super::{MAX_TIERS, MEASURE_STEPS, SHIFT, Tiers};
use crate::sync::{Grade, Hint, LongHint};
use crate::tuning::heap::{GRADE_FAN_OUT, GROUP_WORDS};

/// The levels of the tree, of which the groups are the lowest.
pub const MAX_LEVELS: usize = (MAX_GRANULES >> SHIFT).ilog(GRADE_FAN_OUT) as usize + 1;

/// The steps of raising a grade and those above it.
const RAISE_STEPS: usize = 2 * MAX_LEVELS + 1;

/// The most steps of grading a hole: by measuring it, or else by a guess in each tier.
pub const NOTE_STEPS: usize =
    crate::util::max(MEASURE_STEPS + RAISE_STEPS, MAX_TIERS * RAISE_STEPS);

const _: () = assert!(GROUP_WORDS.is_power_of_two() && GRADE_FAN_OUT.is_power_of_two());

/// The longest hole that can have no token above `tier`.
#[inline(always)]
pub const fn longest_in(tier: usize) -> usize {
    (2 << (SHIFT * (tier + 1))) - 2
}

/// A group of `tier` covers `1 << group_shift(tier)` granules. Above tier 0 it is one word.
#[inline(always)]
pub const fn group_shift(tier: usize) -> usize {
    SHIFT * (tier + 1) + if tier == 0 { GROUP_WORDS.ilog2() as usize } else { 0 }
}

#[derive(Clone, Copy)]
pub struct Grades<'a> {
    tables: NonNull<Head>,
    shape: &'a Shape,
}

impl<'a> Grades<'a> {
    /// `shape` is that of `place`.
    #[inline(always)]
    pub(in super::super) fn new(place: impl Place<'a>, shape: &'a Shape) -> Self {
        Self { tables: place.tables(), shape }
    }

    /// # Safety
    /// Nobody else is using the tables.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        let nodes = 0..(self.shape.tiers[0] - self.shape.levels[0]) / size_of::<Grade>();
        // SAFETY: the caller lends the tables, where the nodes lie in front of the tiers.
        nodes.for_each(|index| unsafe { self.pointer(0, index).write(Hint::zero()) });
    }

    #[inline(always)]
    fn pointer(self, level: usize, index: usize) -> NonNull<Grade> {
        // SAFETY: each level is one that the shape has. Each index is that of a group or of a node
        // above one, or a sibling of these, and the shape has whole rows of siblings.
        unsafe { self.tables.byte_add(*self.shape.levels.get_unchecked(level)).cast().add(index) }
    }

    #[inline(always)]
    fn node(self, level: usize, index: usize) -> &'a Grade {
        // SAFETY: the node lies in the tables, which last for `'a`.
        unsafe { self.pointer(level, index).as_ref() }
    }

    #[inline(always)]
    fn first_group(self, tier: usize) -> usize {
        if tier == 0 { 0 } else { self.shape.first_groups.get(tier).copied().unwrap_or(0) }
    }

    /// Says that a hole of any length may have tokens in `tier` from `position` on, which is in the
    /// region or at its end.
    #[inline(always)]
    pub fn raise(self, tier: usize, position: usize) {
        let is_top = tier > 0 && tier == self.shape.top;
        self.raise_to(tier, position, if is_top { Grade::MOST } else { longest_in(tier) });
    }

    /// Whether `index` names a group.
    pub fn has_group(self, index: usize) -> bool {
        index < (self.shape.levels[1] - self.shape.levels[0]) / size_of::<Grade>()
    }

    /// Whether [`Self::raise`] would do nothing in tier 0.
    #[inline(always)]
    pub fn is_raised(self, position: usize) -> bool {
        self.node(0, position >> group_shift(0)).get() >= longest_in(0)
    }

    /// Measures the hole around `run`, which has been freed, and grades it in its highest tier.
    #[inline(never)]
    pub fn note(self, tiers: Tiers<'_>, run: Run) {
        let start = tiers.start_below(0, run.start);
        let far = (start + longest_in(self.shape.top)).min(tiers.granules);
        let end = tiers.end_from(0, run.end, far);
        let has_token = |tier: usize| start.div_ceil(1 << (SHIFT * tier)) < end >> (SHIFT * tier);
        let tier = (1..self.shape.top + 1).take_while(|&tier| has_token(tier)).count();
        self.raise_to(
            tier,
            start,
            if end < far || tier < self.shape.top { end - start } else { Grade::MOST },
        );
    }

    #[inline(always)]
    fn raise_to(self, tier: usize, position: usize, grade: usize) {
        let token_end = position + ((1 << (SHIFT * tier)) - 1);
        let group = self.first_group(tier) + (token_end >> group_shift(tier));
        if self.node(0, group).get() < grade {
            self.raise_path(grade, group);
        }
    }

    /// [`Self::raise`] in each tier from `lowest` on.
    #[inline(never)]
    pub fn raise_from(self, lowest: usize, position: usize) {
        (lowest..self.shape.top + 1).for_each(|tier| self.raise(tier, position));
    }

    #[inline(never)]
    fn raise_path(self, grade: usize, mut index: usize) {
        for level in 0..self.shape.height {
            if self.node(level, index).get() < grade {
                self.node(level, index).set(grade);
            }
            index /= GRADE_FAN_OUT;
        }
    }

    /// Calls `visit` on each group whose grade is `least` or more, in order, until it finds a block
    /// or `visits` nodes have been entered. It gets the group's tier and bits, and goes on with the
    /// true grade. Nodes for whose granules `skips` is true are passed over.
    ///
    /// With a `rover` it starts at the group where the last such search stopped.
    #[inline(always)]
    pub fn search(
        self,
        (least, mut visits): (usize, usize),
        rover: Option<&LongHint>,
        skips: Option<impl Fn(Run) -> bool>,
        visit: impl Fn(usize, Run) -> ControlFlow<Run, usize>,
    ) -> Option<Run> {
        let (mut level, mut index) = rover.map_or((self.shape.height - 1, 0), |it| (0, it.get()));
        let climb = |level, last| {
            self.climb(level, last).or_else(|| rover.inspect(|it| it.set(0)).and(None))
        };
        loop {
            let row_end = (index | (GRADE_FAN_OUT - 1)) + 1;
            let is_worth_it = |&index: &usize| {
                self.node(level, index).get() >= least
                    && !skips.as_ref().is_some_and(|skips| skips(self.locate(level, index).1))
            };
            let Some(next) = (index..row_end).find(is_worth_it) else {
                (level, index) = climb(level, row_end - 1)?;
                continue;
            };
            visits = visits.checked_sub(1)?;
            if level > 0 {
                (level, index) = (level - 1, next * GRADE_FAN_OUT);
                continue;
            }
            rover.inspect(|it| it.set(next));
            let (tier, granules) = self.locate(0, next);
            let bit = |position| position >> (SHIFT * tier);
            match visit(tier, Run { start: bit(granules.start), end: bit(granules.end) }) {
                Break(block) => return Some(block),
                Continue(grade) => self.node(0, next).set(grade),
            }
            (level, index) = if next + 1 < row_end { (0, next + 1) } else { climb(0, next)? };
        }
    }

    /// Corrects the parent of the row that ends with node `last`, and returns the next node to
    /// look at.
    #[inline(always)]
    fn climb(self, mut level: usize, mut last: usize) -> Option<(usize, usize)> {
        while last % GRADE_FAN_OUT == GRADE_FAN_OUT - 1 {
            let parent = (level + 1 < self.shape.height).then_some(last / GRADE_FAN_OUT)?;
            let row =
                (0..GRADE_FAN_OUT).map(|it| self.node(level, parent * GRADE_FAN_OUT + it).get());
            self.node(level + 1, parent).set(row.fold(0, usize::max));
            (level, last) = (level + 1, parent);
        }
        Some((level, last + 1))
    }

    /// The tier of the first group below a node, and the granules that the node covers there.
    #[inline]
    fn locate(self, level: usize, index: usize) -> (usize, Run) {
        let shift = GRADE_FAN_OUT.ilog2() as usize * level;
        let tier = (1..self.shape.top + 1)
            .take_while(|&it| self.first_group(it) <= index << shift)
            .count();
        let start = ((index << shift) - self.first_group(tier)) << group_shift(tier);
        (tier, Run::at(start, 1 << (shift + group_shift(tier)).min(usize::BITS as usize - 2)))
    }
}
