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
mod holes;
mod lists;
mod release;
mod shape;
mod sweep;

pub(super) use fit::{Effort, Want};
pub(super) use shape::{MAX_GRANULES, Overhead, Shape};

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
}

/// A view of one region's tables.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    control: &'a Control,
    /// A bit for each list that may be occupied. These words are hints.
    mask: &'a [Word],
    stacks: &'a [Word],
    leaves: &'a [Leaf],
    /// The cells of the [`lists`].
    links: &'a [Hint],
    /// The address of position 0, in granules.
    origin: usize,
    pub shape: Shape,
}

impl Region<'_> {
    /// Divides up the tables at `first`, for blocks that start `origin` granules into memory.
    ///
    /// # Safety
    /// `first` is aligned for a word and starts `shape.table_bytes()` bytes that only views of
    /// this shape use while this one lives. They began as zeroes, and under loom the first
    /// `shape.words()` words then went through [`sync::clear_table`].
    #[inline(always)]
    pub unsafe fn new(first: *mut u8, shape: Shape, origin: usize) -> Self {
        // SAFETY: `table_bytes` is the sum of these parts, and all their fields are atomics that
        // hold a value. Only the last is not made of words.
        unsafe {
            let control = first.cast::<Control>();
            let mask = control.add(1).cast::<Word>();
            let stacks = mask.add(shape.mask_words());
            let leaves = stacks.add(shape.stack_words).cast::<Leaf>();
            let links = leaves.add(shape.leaves()).cast::<Hint>();
            Self {
                control: &*control,
                mask: sync::table(mask, shape.mask_words()),
                stacks: sync::table(stacks, shape.stack_words),
                leaves: sync::table(leaves, shape.leaves()),
                links: sync::table(links, shape.links()),
                origin,
                shape,
            }
        }
    }
}
