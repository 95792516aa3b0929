//! Segregated lists of leaves, by the longest hole in each. All of it is hints.
//!
//! The lists are changed with plain loads and stores, so a race can tear one. Nobody walks a list,
//! and a link is only changed while it still points back, so the harm is that some holes drop out
//! of sight until a neighbour is freed or a sweep rebuilds the lists.

use core::sync::atomic::Ordering::Relaxed;

use super::token::{Token, home, next_border};
use super::{Leaf, Region, WIDTH};

/// `Leaf::previous` is `link << CLASS_BITS | class`. Class 0 is no list.
const CLASS_BITS: u32 = 8;
pub(super) const MAX_LEAVES: usize = (u32::MAX >> CLASS_BITS) as usize;
pub(super) const MASK_BITS: usize = usize::BITS as usize;

/// A length's class: exact up to `2 << precision`, then `1 << precision` classes to a doubling.
#[inline(always)]
pub(super) const fn class_of(len: usize, precision: u32) -> usize {
    let shift = (len >> precision | 1).ilog2();
    ((shift as usize) << precision) + (len >> shift)
}

/// The length of the longest run of set bits. Bit 0 is clear.
#[inline(always)]
fn longest_run(mut bits: usize) -> usize {
    let mut longest = 0;
    while bits != 0 {
        bits >>= bits.trailing_zeros();
        let len = bits.trailing_ones();
        longest = longest.max(len);
        bits >>= len;
    }
    longest as usize
}

// A link is a leaf's index plus 1, so that 0 is none.

impl Leaf {
    /// The leaf that holds the span that first covers this one.
    #[inline(always)]
    pub(super) fn signpost(&self) -> usize {
        self.next.get().wrapping_sub(1)
    }

    /// The class of the list that this leaf is in, or 0.
    #[inline(always)]
    pub(super) fn class(&self) -> usize {
        self.previous.get() % (1 << CLASS_BITS)
    }
}

impl Region<'_> {
    #[inline(always)]
    pub(super) fn class(&self, len: usize) -> usize {
        class_of(len, self.shape.precision).min(self.heads.len())
    }

    /// The lowest occupied class from `class` up, and the first leaf in its list.
    #[inline(always)]
    pub(super) fn first_listed(&self, class: usize) -> Option<(usize, usize)> {
        let mut index = class / MASK_BITS;
        let mut occupied = self.mask.get(index)?.load(Relaxed) & usize::MAX << (class % MASK_BITS);
        while occupied == 0 {
            index += 1;
            occupied = self.mask.get(index)?.load(Relaxed);
        }
        let class = index * MASK_BITS + occupied.trailing_zeros() as usize;
        Some((class, self.heads.get(class.wrapping_sub(1))?.get().wrapping_sub(1)))
    }

    /// Makes `link` the first in the list for `class`.
    #[inline(always)]
    fn set_head(&self, class: usize, link: usize) {
        let (head, word) =
            (self.heads.get(class.wrapping_sub(1)), self.mask.get(class / MASK_BITS));
        if let (Some(head), Some(word)) = (head, word) {
            head.set(link);
            let shift = class % MASK_BITS;
            word.store(
                word.load(Relaxed) & !(1 << shift) | usize::from(link != 0) << shift,
                Relaxed,
            );
        }
    }

    /// The link to the first leaf in the list for `class`.
    #[inline(always)]
    fn head(&self, class: usize) -> usize {
        self.heads.get(class.wrapping_sub(1)).map_or(0, |head| head.get())
    }

    #[inline(always)]
    fn linked(&self, link: usize) -> Option<&Leaf> {
        self.leaves.get(link.wrapping_sub(1))
    }

    #[inline(always)]
    fn unlink(&self, leaf: &Leaf, link: usize) {
        let previous = leaf.previous.get();
        if previous == 0 {
            return;
        }
        let (class, next) = (previous % (1 << CLASS_BITS), leaf.next.get());
        match self.linked(previous >> CLASS_BITS) {
            Some(before) if before.next.get() == link => before.next.set(next),
            _ if self.head(class) == link => self.set_head(class, next),
            _ => {}
        }
        if let Some(after) = self.linked(next)
            && after.previous.get() == link << CLASS_BITS | class
        {
            after.previous.set(previous);
        }
        leaf.previous.set(0);
    }

    #[inline(always)]
    fn link(&self, leaf: &Leaf, link: usize, class: usize) {
        let next = self.head(class);
        leaf.next.set(next);
        leaf.previous.set(class);
        if let Some(after) = self.linked(next) {
            after.previous.set(link << CLASS_BITS | class);
        }
        self.set_head(class, link);
    }

    /// Lets [`Region::starting_at`] find `span` from its start.
    #[inline(always)]
    pub(super) fn post_sign(&self, span: &Token<'_>) {
        let (border, index) = (next_border(span.start), home(span.end));
        if let Some(first) = self.leaves.get(border).filter(|_| border < index) {
            first.next.set(index + 1);
        }
    }

    /// Moves leaf `index` to the list for its longest hole, taking that to be `at_least` long.
    #[inline(never)]
    pub(super) fn relist(&self, index: usize, at_least: usize) {
        let Some(leaf) = self.leaves.get(index) else { return };
        self.unlink(leaf, index + 1);
        let span = Token::span(leaf, index);
        self.post_sign(&span);
        let mut longest = span.len().max(at_least);
        if longest < WIDTH {
            longest = longest.max(longest_run(leaf.bits.load(Relaxed)));
        }
        if longest > 0 {
            self.link(leaf, index + 1, self.class(longest));
        }
    }

    /// Corrects the list for `class`, whose first leaf, `index`, has no hole of that class.
    #[cold]
    pub(super) fn correct(&self, class: usize, index: usize) {
        self.relist(index, 0);
        let listed = self.leaves.get(index).map_or(0, Leaf::class);
        if listed != class && self.head(class) == index.wrapping_add(1) {
            // The list is torn, and nothing says where it went on.
            self.set_head(class, 0);
        }
    }

    /// Empties every list, and lists the leaves below the top afresh.
    pub(super) fn rebuild_lists(&self) {
        (1..self.heads.len() + 1).for_each(|class| self.set_head(class, 0));
        for (index, leaf) in self.leaves.iter().enumerate().take(self.leaves_in_use()) {
            leaf.previous.set(0);
            self.relist(index, 0);
        }
    }
}
