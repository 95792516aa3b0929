//! One region's free memory. Positions and lengths here are in granules.
//!
//! **Every free granule is named by exactly one token. One atomic step removes a token, and
//! whoever removes it owns the memory.** A token's value says in full which granules it names, so
//! a compare-and-swap that finds the value it expected is right, whatever happened in between.
//!
//! | Token | Lives in | Names |
//! |---|---|---|
//! | top | [`Control::top`] | everything from a position up |
//! | span | [`Leaf::span`] | a hole that includes the first granule of some leaf |
//! | run | [`Leaf::bits`] | any other hole: it lies inside one leaf |
//! | entry | the [`cache`] | adjacent small blocks of one length |
//!
//! Everything else is a hint. A wrong hint costs time or placement, and [`sweep`] rebuilds them
//! all before a request fails. Every table is a slice, so only [`Region::new`] is unsafe.

mod cache;
mod fit;
mod lists;
mod release;
mod shape;
mod sweep;
mod token;

pub(super) use fit::{Effort, Want};
pub(super) use shape::{MAX_GRANULES, Shape};

use crate::sync::{self, Bits, Hint, Word};

/// Granules in a leaf.
const WIDTH: usize = Bits::BITS as usize;

#[repr(C)]
struct Control {
    /// Every granule from this position up is free.
    top: Word,
    /// The highest position from which `top` has come down.
    high_water: Word,
    /// Odd while a sweep wants to hear of holes that move. Whoever moves one adds 1.
    moves: Word,
}

/// The state of [`WIDTH`] granules.
#[repr(C)]
struct Leaf {
    /// A set bit is a free granule. Bit 0 is never set: that granule would be in a span.
    bits: Word,
    /// `len * WIDTH + last`: a hole of `len` granules that includes granule 0 of this leaf, and
    /// whose last is granule `last` of it. So the owner of granule 0 knows that this word is 0.
    span: Word,
    /// The next leaf in this one's list. In the first leaf that a span covers from granule 0, the
    /// leaf that holds the span.
    next: Hint,
    /// The previous leaf in this one's list, and the list's class.
    previous: Hint,
}

/// A view of one region's tables.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    control: &'a Control,
    /// A bit for each list that may be occupied. These words are hints.
    mask: &'a [Word],
    /// The first leaf in each list.
    heads: &'a [Hint],
    stacks: &'a [Word],
    leaves: &'a [Leaf],
    pub shape: Shape,
}

impl Region<'_> {
    /// Divides up the tables at `first`.
    ///
    /// # Safety
    /// `first` is aligned for a word and starts `shape.table_bytes()` bytes that only views of
    /// this shape use while this one lives. They began as zeroes and then went through
    /// [`Self::prepare`], which only loom needs.
    #[inline(always)]
    pub unsafe fn new(first: *mut u8, shape: Shape) -> Self {
        let (control, mask, heads, stacks, leaves) = Self::divide(first, &shape);
        // SAFETY: `table_bytes` is the sum of these parts, each is a whole number of words, and
        // all their fields are atomics that hold a value.
        unsafe {
            Self {
                control: &*control,
                mask: sync::table(mask, shape.mask_len()),
                heads: sync::table(heads, shape.classes),
                stacks: sync::table(stacks, shape.stack_words),
                leaves: sync::table(leaves, shape.leaves()),
                shape,
            }
        }
    }

    /// Makes the words of zeroed tables usable. This does nothing except under loom.
    ///
    /// # Safety
    /// `first` is aligned for a word and starts `shape.table_bytes()` zeroes that the caller owns.
    #[inline(always)]
    pub unsafe fn prepare(first: *mut u8, shape: &Shape) {
        if cfg!(tensorheap_loom) {
            let (control, _, _, stacks, leaves) = Self::divide(first, shape);
            let control_words = size_of::<Control>() / size_of::<Word>();
            // SAFETY: these are the words of the tables; a leaf begins with two. The mask follows
            // the control words.
            unsafe {
                sync::clear_table(control.cast(), control_words + shape.mask_len());
                sync::clear_table(stacks, shape.stack_words);
                (0..shape.leaves()).for_each(|leaf| sync::clear_table(leaves.add(leaf).cast(), 2));
            }
        }
    }

    #[inline(always)]
    fn divide(
        first: *mut u8,
        shape: &Shape,
    ) -> (*mut Control, *mut Word, *mut Hint, *mut Word, *mut Leaf) {
        let control = first.cast::<Control>();
        let mask = control.wrapping_add(1).cast::<Word>();
        let heads = mask.wrapping_add(shape.mask_len());
        let head_words = (shape.classes * size_of::<Hint>()).div_ceil(size_of::<Word>());
        let stacks = heads.wrapping_add(head_words);
        (control, mask, heads.cast(), stacks, stacks.wrapping_add(shape.stack_words).cast())
    }
}
