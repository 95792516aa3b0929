//! Segregated lists of leaves, by the longest hole in each. All of it is hints.
//!
//! [`Region::links`] has a cell for the head of each class's list, and then two for each leaf:
//!
//! - `back`: the index of the cell that points to this leaf, then [`CLASS_BITS`] for the list's
//!   class. It is 0 in no list.
//! - `next`: the next leaf in the list, or 0. A leaf's *node* is the index of this cell. The first
//!   leaf that a span covers in full is in no list, and has the span's home here: its *sign*.
//!
//! The lists are changed with plain loads and stores, so a race can tear one. Every walk is short,
//! and a link is only changed while it still points back, so the harm is that some holes drop out
//! of sight until a neighbour is freed or a sweep rebuilds the lists.

use core::sync::atomic::Ordering::Relaxed;

use super::holes::{Hole, next_border, without_lowest_run};
use super::{Region, WIDTH};
use crate::sync::Hint;

const CLASS_BITS: u32 = 8;
const CLASS_MASK: usize = (1 << CLASS_BITS) - 1;
pub(super) const MAX_LEAVES: usize = ((u32::MAX >> CLASS_BITS) as usize - CLASS_MASK) / 2;
pub(super) const MASK_BITS: usize = usize::BITS as usize;

/// A length's class: exact up to `2 << precision`, then `1 << precision` classes to a doubling.
#[inline(always)]
pub(super) const fn class_of(len: usize, precision: u32) -> usize {
    let shift = (len >> precision | 1).ilog2();
    ((shift as usize) << precision) + (len >> shift)
}

impl Region<'_> {
    /// The class of the list for holes of `len`. Class 0, for no hole, has no list.
    #[inline]
    pub(super) fn class(&self, len: usize) -> usize {
        class_of(len, self.shape.precision).min(self.shape.last_class)
    }

    #[inline(always)]
    fn node(&self, index: usize) -> usize {
        self.shape.last_class + 2 + 2 * index
    }

    /// The `back` cell of `node`, unless that is 0.
    #[inline(always)]
    fn back(&self, node: usize) -> Option<&Hint> {
        self.links.get(node.wrapping_sub(1))
    }

    #[inline(always)]
    pub(super) fn read(&self, cell: usize) -> usize {
        self.links.get(cell).map_or(0, Hint::get)
    }

    #[inline(always)]
    pub(super) fn write(&self, cell: usize, value: usize) {
        if let Some(cell) = self.links.get(cell) {
            cell.set(value);
        }
    }

    /// The class of the list that leaf `index` is in.
    #[inline(always)]
    pub(super) fn listed_class(&self, index: usize) -> usize {
        self.read(self.node(index) - 1) & CLASS_MASK
    }

    /// The home of the span that covers leaf `index` first, if that span ends in another leaf.
    #[inline(always)]
    pub(super) fn read_sign(&self, index: usize) -> usize {
        self.read(self.node(index))
    }

    /// Lets [`Region::above`] find `hole` from its start.
    #[inline]
    pub(super) fn post_sign(&self, hole: Hole) {
        let border = next_border(hole.start);
        if border < hole.home() {
            self.write(self.node(border), hole.home());
        }
    }

    #[inline(always)]
    fn mark(&self, class: usize, occupied: bool) {
        if let Some(word) = self.mask.get(class / MASK_BITS) {
            let (old, bit) = (word.load(Relaxed), 1 << (class % MASK_BITS));
            word.store(if occupied { old | bit } else { old & !bit }, Relaxed);
        }
    }

    /// The lowest occupied class from `class` up.
    #[inline(always)]
    pub(super) fn first_occupied(&self, class: usize) -> Option<usize> {
        let mut index = class / MASK_BITS;
        let mut occupied = self.mask.get(index)?.load(Relaxed) & usize::MAX << (class % MASK_BITS);
        while occupied == 0 {
            index += 1;
            occupied = self.mask.get(index)?.load(Relaxed);
        }
        Some(index * MASK_BITS + occupied.trailing_zeros() as usize)
    }

    /// The index of the first leaf in the list for `class`. It is out of range if there is none.
    #[inline(always)]
    pub(super) fn first_leaf(&self, class: usize) -> usize {
        self.read(class).wrapping_sub(self.node(0)) / 2
    }

    /// Likewise, the index of the leaf after leaf `index` in its list.
    #[inline(always)]
    pub(super) fn next_leaf(&self, index: usize) -> usize {
        self.first_leaf(self.node(index))
    }

    /// Moves leaf `index` to the list for its longest hole.
    #[inline]
    pub(super) fn relist(&self, index: usize) {
        if let Some(leaf) = self.leaves.get(index) {
            self.list(index, leaf.span(index).len());
        }
    }

    /// Moves leaf `index` to the list for a span of `len`, or for a longer run that it has.
    #[inline(never)]
    pub(super) fn list(&self, index: usize, mut len: usize) {
        if len < WIDTH {
            let mut bits = self.leaves.get(index).map_or(0, |leaf| leaf.bits.load(Relaxed));
            while bits != 0 {
                len = len.max(Hole::lowest_run(0, bits).len());
                bits = without_lowest_run(bits);
            }
        }
        let (class, node) = (self.class(len), self.node(index));
        let (Some(next), Some(back)) = (self.links.get(node), self.back(node)) else { return };
        let old = back.get();
        if old & CLASS_MASK == class {
            return;
        }
        if old != 0 {
            self.unlink(node, old, next.get());
        }
        back.set(class << CLASS_BITS | class);
        if let Some(head) = self.links.get(class).filter(|_| class != 0) {
            let first = head.get();
            next.set(first);
            head.set(node);
            if let Some(first) = self.back(first) {
                first.set(node << CLASS_BITS | class);
            }
            self.mark(class, true);
        }
    }

    /// Closes the list around `node`, whose cells hold `back` and `next`.
    #[inline(always)]
    fn unlink(&self, node: usize, back: usize, next: usize) {
        let (cell, class) = (back >> CLASS_BITS, back & CLASS_MASK);
        let Some(before) = self.links.get(cell).filter(|before| before.get() == node) else {
            return;
        };
        before.set(next);
        match self.back(next) {
            Some(after) if after.get() == node << CLASS_BITS | class => after.set(back),
            None if cell == class => self.mark(class, false),
            _ => {}
        }
    }

    fn clear_list(&self, class: usize) {
        self.write(class, 0);
        self.mark(class, false);
    }

    /// Corrects the list for `class`, whose first leaf, `index`, has no hole of that class.
    #[cold]
    pub(super) fn correct(&self, class: usize, index: usize) {
        self.relist(index);
        if self.first_leaf(class) == index {
            // The list is empty or torn, and nothing says where it went on.
            self.clear_list(class);
        }
    }

    /// Empties every list, and lists the leaves below the top afresh.
    pub(super) fn rebuild_lists(&self) {
        (0..self.shape.last_class + 1).for_each(|class| self.clear_list(class));
        for index in 0..next_border(self.top().start) {
            if let (Some(leaf), Some(back)) = (self.leaves.get(index), self.back(self.node(index)))
            {
                back.set(0);
                let span = leaf.span(index);
                self.post_sign(span);
                self.list(index, span.len());
            }
        }
    }
}
