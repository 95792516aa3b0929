//! Where each table of a large region lies. Offsets are in bytes.
//!
//! ```text
//! | head | lanes | shard 0 | shard 1 ... | owners of the zones | grades | tier 0 | tier 1 ...
//!
//! a shard:  | spare runs | cursors and other hints | stack heads | slots |
//! ```

use core::mem::MaybeUninit;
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
    stack_unit: usize,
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
        let mut shape = Self::outline(granules, cores);
        shape.place_slots();
        shape
    }

    /// Makes that shape at `place`, with no copy of it on the stack.
    #[inline(always)]
    pub fn write(place: &mut MaybeUninit<Self>, granules: usize, cores: usize) {
        place.write(Self::outline(granules, cores)).place_slots();
    }

    #[inline(always)]
    const fn place_slots(&mut self) {
        let mut index = 0;
        while index < EXACT_LENGTHS {
            let depth = stacks::weight(EXACT_LENGTHS - 1 - index) * self.stack_unit - 1;
            (self.firsts[index + 1], index) = (self.firsts[index] + depth as u32, index + 1);
        }
    }

    /// The bytes of such a region's tables.
    pub const fn bytes_for(granules: usize, cores: usize) -> usize {
        Self::outline(granules, cores).bytes
    }

    /// The shape, except for where each stack's slots begin.
    #[inline(always)] // So that `bytes_for` needs no room for one.
    const fn outline(granules: usize, cores: usize) -> Self {
        // With `WIDTH` there is always a tier 1, which the quick ways use without a test.
        let top = min(((granules / TOP_TIER_BITS) | WIDTH).ilog2() as usize / SHIFT, MAX_TIERS - 1);
        let longest = min(granules / LONGEST_STACKED_SHARE, LONGEST_STACKED);
        let longest_stacked = stacks::round_down(max(longest, EXACT_LENGTHS));
        let classes = stacks::class_of(longest_stacked) + 1;
        let doublings = (granules / GRANULES_PER_SHARD) | 1;
        let shards = if cores > 1 { cores } else { min(1 << doublings.ilog2(), MOST_SHARDS) };
        let stack_unit = min(max(granules / GRANULES_PER_STACK_UNIT / shards, 1), MOST_STACK_UNIT);

        let slots = STACK_HEADS + classes * size_of::<StackHead>();
        let mut firsts = [0; EXACT_LENGTHS + 1];
        firsts[0] = (slots / size_of::<Slot>()) as u32;
        let long_depth = min(2 * stack_unit - 1, MOST_LONG_DEPTH);
        let end = slots + slots_of(stack_unit, classes, long_depth) * size_of::<Slot>();
        let shard_bytes = end.next_multiple_of(size_of::<Word>()) + APART;

        let owners = FIRST_SHARD + shards * shard_bytes;
        let zones = if shards > 1 { granules / ZONE + 1 } else { 0 };
        let mut bytes = owners + zones * size_of::<LongHint>();
        let (mut first_groups, mut nodes, mut tier) = ([0; MAX_TIERS], 0, 0);
        // Each loop has a fixed count, which lets the compiler drop it where its result is not used.
        while tier < MAX_TIERS {
            first_groups[tier] = nodes;
            nodes += if tier <= top { (granules >> group_shift(tier)) + 2 } else { 0 };
            tier += 1;
        }
        let (mut levels, mut height, mut level) = ([0; MAX_LEVELS], 0, 0);
        while level < MAX_LEVELS {
            nodes = if nodes > 1 { nodes.div_ceil(GRADE_FAN_OUT) } else { 0 };
            levels[level] = bytes;
            bytes += nodes * GRADE_FAN_OUT * size_of::<Grade>();
            (height, level) = (height + (nodes > 0) as usize, level + 1);
        }
        bytes = bytes.next_multiple_of(size_of::<Word>());
        let (mut tiers, mut tier) = ([0; MAX_TIERS], 0);
        while tier < MAX_TIERS {
            tiers[tier] = bytes;
            let words = Bitmap::words_for(Self::bits_of(granules, tier));
            bytes += if tier <= top { words * size_of::<Word>() } else { 0 };
            tier += 1;
        }
        Self {
            longest_stacked,
            firsts,
            stack_unit,
            long_depth,
            shard_bytes,
            shards,
            owners,
            zones,
            top,
            tiers,
            first_groups,
            levels,
            height,
            bytes,
        }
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
