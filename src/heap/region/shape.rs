//! Where each table of a large region lies. Offsets are in bytes.
//!
//! ```text
//! | head | lanes | shard 0 | shard 1 ... | owners of the zones | grades | tier 0 | tier 1 ...
//!
//! a shard:  | spare runs | cursors and other hints | stack heads | slots |
//! ```

use core::ops::Range;

use super::bits::{Bitmap, WIDTH};
use super::long::{MAX_LEVELS, MAX_TIERS, SHIFT, ZONE, group_shift};
use super::shard::{Front, Lanes};
use super::stacks::{self, EXACT_LENGTHS, StackHead};
use super::{Head, MAX_GRANULES};
use crate::sync::{Grade, LongHint, Slot, Word};
use crate::tuning::heap::{
    APART, GRADE_FAN_OUT, GRANULES_PER_SHARD, GRANULES_PER_STACK_UNIT, LONGEST_STACKED,
    LONGEST_STACKED_SHARE, MOST_LONG_DEPTH, MOST_SHARDS, MOST_STACK_UNIT, TOP_TIER_BITS,
};
use crate::util::{max, min};

/// Where the first shard begins, on cache lines of its own.
pub const FIRST_SHARD: usize = size_of::<Head>() + size_of::<Lanes>() + APART;

/// Where a shard's stack heads begin.
pub const STACK_HEADS: usize = size_of::<Front>();

const _: () =
    assert!(MAX_GRANULES <= u32::MAX as usize && FIRST_SHARD.is_multiple_of(size_of::<Word>()));

#[derive(Clone, Copy)]
pub struct Shape {
    /// The longest block that has a stack.
    pub(super) longest_stacked: usize,
    /// Where the slots of each exact length begin in a shard, and then the others', counted in slots.
    firsts: [u32; EXACT_LENGTHS + 1],
    /// The depth of those others.
    long_depth: usize,
    pub(super) shard_bytes: usize,
    pub(super) shards: usize,
    /// Where the owners of the zones begin, and how many there are.
    pub(super) owners: usize,
    pub(super) zones: usize,
    /// The index of the highest tier.
    pub(super) top: usize,
    pub(super) tiers: [usize; MAX_TIERS],
    /// The number of each tier's first group.
    pub(super) first_groups: [usize; MAX_TIERS],
    /// Where each level of the grades begins, and how many there are.
    pub(super) levels: [usize; MAX_LEVELS],
    pub(super) height: usize,
    bytes: usize,
}

impl Shape {
    /// The shape of a large region of at most [`MAX_GRANULES`], with at most 512 `cores`.
    pub const fn new(granules: usize, cores: usize) -> Self {
        // SAFETY: it has only integers.
        let mut shape = unsafe { core::mem::zeroed() };
        Self::lay_out(granules, cores, Some(&mut shape));
        shape
    }

    /// Returns the bytes of such a region's tables, and fills in its `shape` if there is one. Neither
    /// use needs room for a shape on the stack.
    pub const fn lay_out(granules: usize, cores: usize, mut shape: Option<&mut Self>) -> usize {
        // With `WIDTH` there is always a tier 1, which the quick ways use without a test.
        let top = min(((granules / TOP_TIER_BITS) | WIDTH).ilog2() as usize / SHIFT, MAX_TIERS - 1);
        let longest = min(granules / LONGEST_STACKED_SHARE, LONGEST_STACKED);
        let longest_stacked = stacks::round_down(max(longest, EXACT_LENGTHS));
        let classes = stacks::class_of(longest_stacked) + 1;
        let doublings = (granules / GRANULES_PER_SHARD) | 1;
        let shards = if cores > 1 { cores } else { min(1 << doublings.ilog2(), MOST_SHARDS) };
        let stack_unit = min(max(granules / GRANULES_PER_STACK_UNIT / shards, 1), MOST_STACK_UNIT);

        let slots = STACK_HEADS + classes * size_of::<StackHead>();
        let long_depth = min(2 * stack_unit - 1, MOST_LONG_DEPTH);
        let end = slots + slots_of(stack_unit, classes, long_depth) * size_of::<Slot>();
        let shard_bytes = end.next_multiple_of(size_of::<Word>()) + APART;

        let owners = FIRST_SHARD + shards * shard_bytes;
        let zones = if shards > 1 { granules / ZONE + 1 } else { 0 };
        let mut bytes = owners + zones * size_of::<LongHint>();
        let (mut nodes, mut tier, mut level, mut height) = (0, 0, 0, 0);
        // Each loop has a fixed count, which lets the compiler drop it where its result is not used.
        while tier < MAX_TIERS {
            if let Some(shape) = &mut shape {
                shape.first_groups[tier] = nodes;
            }
            nodes += if tier <= top { (granules >> group_shift(tier)) + 2 } else { 0 };
            tier += 1;
        }
        while level < MAX_LEVELS {
            if let Some(shape) = &mut shape {
                shape.levels[level] = bytes;
            }
            nodes = if nodes > 1 { nodes.div_ceil(GRADE_FAN_OUT) } else { 0 };
            bytes += nodes * GRADE_FAN_OUT * size_of::<Grade>();
            (height, level) = (height + (nodes > 0) as usize, level + 1);
        }
        (bytes, tier) = (bytes.next_multiple_of(size_of::<Word>()), 0);
        while tier < MAX_TIERS {
            if let Some(shape) = &mut shape {
                shape.tiers[tier] = bytes;
            }
            let words = Bitmap::words_for(Self::bits_of(granules, tier));
            bytes += if tier <= top { words * size_of::<Word>() } else { 0 };
            tier += 1;
        }
        if let Some(shape) = shape {
            (shape.longest_stacked, shape.long_depth) = (longest_stacked, long_depth);
            (shape.shards, shape.shard_bytes) = (shards, shard_bytes);
            (shape.owners, shape.zones) = (owners, zones);
            (shape.top, shape.height, shape.bytes) = (top, height, bytes);
            shape.place_slots(slots / size_of::<Slot>(), stack_unit);
        }
        bytes
    }

    #[inline(always)]
    const fn place_slots(&mut self, mut first: usize, stack_unit: usize) {
        let mut index = 0;
        while index < EXACT_LENGTHS {
            self.firsts[index] = first as u32;
            first += stacks::weight(EXACT_LENGTHS - 1 - index) * stack_unit - 1;
            index += 1;
        }
        self.firsts[EXACT_LENGTHS] = first as u32;
    }

    /// The bits of `tier`. The last may name granules past the region's end, and the tier below has
    /// a word for each.
    #[inline(always)]
    pub(super) const fn bits_of(granules: usize, tier: usize) -> usize {
        (granules >> (SHIFT * tier)) + (tier > 0) as usize
    }

    /// The slots in a shard of the exact stack `index`. Every stack has an odd number.
    #[inline(always)]
    pub(super) fn exact_slots(&self, index: usize) -> Range<usize> {
        self.firsts[index] as usize..self.firsts[index + 1] as usize
    }

    /// The same for a `class` of rounded lengths.
    #[inline(always)]
    pub(super) fn rounded_slots(&self, class: usize) -> Range<usize> {
        let first = self.firsts[EXACT_LENGTHS] as usize + (class - EXACT_LENGTHS) * self.long_depth;
        first..first + self.long_depth
    }

    pub const fn bytes(&self) -> usize {
        self.bytes
    }
}

const _: () = assert!(WIDTH == 1 << SHIFT);

/// The slots of a shard.
const fn slots_of(stack_unit: usize, classes: usize, long_depth: usize) -> usize {
    stacks::WEIGHTS * stack_unit - EXACT_LENGTHS + (classes - EXACT_LENGTHS) * long_depth
}

pub const MOST_SLOTS: usize = slots_of(MOST_STACK_UNIT, stacks::MOST_CLASSES, MOST_LONG_DEPTH);
