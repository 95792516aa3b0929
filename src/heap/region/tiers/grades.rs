//! The index of one tier: a tree of grades over its words.
//!
//! No run that is listed under a node is longer than the node's grade. Whoever makes a run raises
//! the grades over it, from the bottom up. Lowering one takes two steps, with a look in between:
//!
//! ```text
//! lowering                  grade        a free
//! sets BUSY                 BUSY + 0
//! finds a longest run of 3
//!                           BUSY + 9     makes a run of 9, and raises the grade
//! adds 3, clears BUSY       12           too high, which costs one needless visit
//! ```
//!
//! A busy grade is higher than any length, so a call that stops while it lowers hides nothing.

use core::sync::atomic::Ordering::SeqCst;

use super::super::{MAX_GRANULES, word_at};
use crate::sync::{Word, write_then_read};
use crate::tuning::heap::FAN_OUT;

const BUSY: usize = 1 << (usize::BITS - 1);
const FAN_SHIFT: u32 = FAN_OUT.ilog2();

/// The dimensions of a tree. Its levels lie one after another, from the leaves to the root.
#[derive(Clone, Copy)]
pub struct Tree {
    last_leaf: usize,
    root: Level,
}

#[derive(Clone, Copy)]
struct Level {
    /// The index of its first node among all the tree's words.
    first: usize,
    /// A node covers `1 << shift` leaves.
    shift: u32,
}

const LEAVES: Level = Level { first: 0, shift: 0 };

impl Tree {
    pub const fn over(leaves: usize) -> Self {
        let mut tree = Self { last_leaf: leaves.saturating_sub(1), root: LEAVES };
        while tree.last_leaf >> tree.root.shift > 0 {
            tree.root = tree.above(tree.root);
        }
        tree
    }

    pub const fn words(self) -> usize {
        self.root.first + 1
    }

    /// The nodes in a level below the root, which is filled up to whole families.
    #[inline]
    const fn width(self, shift: u32) -> usize {
        (self.last_leaf >> shift | (FAN_OUT - 1)) + 1
    }

    #[inline]
    const fn above(self, level: Level) -> Level {
        Level { first: level.first + self.width(level.shift), shift: level.shift + FAN_SHIFT }
    }

    #[inline]
    fn below(self, level: Level) -> Level {
        let shift = level.shift - FAN_SHIFT;
        Level { first: level.first - self.width(shift), shift }
    }
}

/// What one descent from the root found.
pub enum Descent {
    /// The first leaf whose grade is high enough.
    Leaf(usize),
    /// Nothing below this leaf. A grade on the way was too high, so there may be something above.
    NothingBefore(usize),
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Grades<'a> {
    words: &'a [Word],
    tree: Tree,
}

impl<'a> Grades<'a> {
    #[inline]
    pub fn new(words: &'a [Word], tree: Tree) -> Self {
        Self { words, tree }
    }

    /// The node of `level` that covers `leaf`.
    #[inline]
    fn node(self, level: Level, leaf: usize) -> Option<&'a Word> {
        word_at(self.words, level.first + (leaf >> level.shift))
    }

    /// The nodes of `level` that share a parent with the one that covers `leaf`.
    #[inline]
    fn family(self, level: Level, leaf: usize) -> Option<&'a [Word; FAN_OUT]> {
        self.words.get(level.first + (leaf >> level.shift & !(FAN_OUT - 1))..)?.first_chunk()
    }

    #[inline]
    pub fn of_leaf(self, leaf: usize) -> usize {
        self.node(LEAVES, leaf).map_or(0, |grade| grade.load(SeqCst))
    }

    /// The lowest grade between `leaf` and the root.
    pub fn lowest_over(self, leaf: usize) -> usize {
        let above =
            |level: &Level| (level.shift < self.tree.root.shift).then(|| self.tree.above(*level));
        let levels = core::iter::successors(Some(LEAVES), above);
        levels.filter_map(|level| Some(self.node(level, leaf)?.load(SeqCst))).min().unwrap_or(0)
    }

    /// Looks for the first leaf from `from` up whose grade is at least `len`. No run is listed past
    /// leaf `last`, so the descent begins at the lowest node that covers it all.
    #[inline]
    pub fn descend(self, from: usize, last: usize, len: usize) -> Descent {
        let (mut level, mut leaf) = (self.tree.root, from);
        let is_high = |grade: &Word| grade.load(SeqCst) >= len;
        if from > last.min(self.tree.last_leaf) || !self.node(level, leaf).is_some_and(is_high) {
            return Descent::Nothing;
        }
        while level.shift > FAN_SHIFT && last >> (level.shift - FAN_SHIFT) == 0 {
            level = self.tree.below(level);
        }
        while level.shift > 0 {
            let below = self.tree.below(level);
            let Some(family) = self.family(below, leaf) else { return Descent::Nothing };
            let skipped = (leaf >> below.shift) % FAN_OUT;
            match family.iter().skip(skipped).position(is_high) {
                Some(0) => {}
                Some(further) => leaf = ((leaf >> below.shift) + further) << below.shift,
                None => {
                    if skipped == 0 {
                        self.lower_from(level, leaf, || Self::highest(family));
                    }
                    return Descent::NothingBefore(((leaf >> level.shift) + 1) << level.shift);
                }
            }
            level = below;
        }
        Descent::Leaf(leaf)
    }

    /// Makes every grade over `leaf` at least `len`. It cannot stop at one that is high enough, as
    /// the call that raised that one may have stopped before the next.
    #[inline]
    pub fn raise(self, leaf: usize, len: usize) {
        let (mut first, mut index, mut last) = (0, leaf, self.tree.last_leaf);
        while let Some(grade) = word_at(self.words, first + index) {
            let old = grade.load(SeqCst);
            if old & !BUSY < len {
                if grade.compare_exchange(old, old & BUSY | len, SeqCst, SeqCst).is_err() {
                    // This cannot fail, and gives at least the higher of the two.
                    grade.fetch_or(len, SeqCst);
                }
                write_then_read();
            }
            if last == 0 {
                return;
            }
            (first, index, last) =
                (first + (last | (FAN_OUT - 1)) + 1, index / FAN_OUT, last / FAN_OUT);
        }
    }

    /// Lowers the grade of `leaf` to what `look` finds, and those over it to match.
    #[inline]
    pub fn lower(self, leaf: usize, look: impl FnOnce() -> usize) {
        self.lower_from(LEAVES, leaf, look);
    }

    fn lower_from(self, mut level: Level, leaf: usize, look: impl FnOnce() -> usize) {
        let Some(grade) = self.node(level, leaf) else { return };
        let mut change = Self::replace(grade, grade.load(SeqCst), look);
        while let Some((old, new)) = change
            && new < old
            && level.shift < self.tree.root.shift
        {
            let above = self.tree.above(level);
            let (Some(family), Some(parent)) = (self.family(level, leaf), self.node(above, leaf))
            else {
                return;
            };
            // A higher parent has its grade from another child.
            let grade = parent.load(SeqCst);
            if grade > old {
                return;
            }
            (level, change) = (above, Self::replace(parent, grade, || Self::highest(family)));
        }
    }

    /// Replaces the `old` value of `grade` with what `look` finds, and returns both. It does
    /// nothing if another call is lowering the grade, or has changed it.
    #[inline]
    fn replace(grade: &Word, old: usize, look: impl FnOnce() -> usize) -> Option<(usize, usize)> {
        if old == 0 || old & BUSY != 0 || grade.compare_exchange(old, BUSY, SeqCst, SeqCst).is_err()
        {
            return None;
        }
        // Either the look sees a new run, or the call that made it sees `BUSY` and raises it.
        write_then_read();
        let new = look().min(MAX_GRANULES);
        grade.fetch_add(new.wrapping_sub(BUSY), SeqCst);
        Some((old, new))
    }

    #[inline]
    fn highest(family: &[Word; FAN_OUT]) -> usize {
        family.iter().fold(0, |highest, grade| highest.max(grade.load(SeqCst)))
    }
}
