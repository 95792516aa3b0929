//! Where each table of a large region lies. Offsets are in bytes.
//!
//! ```text
//! | head | lanes | shard 0 | shard 1 ... | owners of the zones | tier 0 | tier 1 ...
//!
//! a shard:  | spare runs | cursors of tier 0 | stack heads | cursors of higher tiers | slots |
//! ```

use super::bits::{Bitmap, WIDTH};
use super::long::{Hints, MAX_TIERS, SHIFT, ZONE};
use super::shard::{Front, Lanes};
use super::stacks::{self, EXACT_LENGTHS, StackHead};
use super::{Head, MAX_GRANULES};
use crate::sync::{LongHint, Slot, Word};
use crate::tuning::heap::{
    APART, GRANULES_PER_SHARD, GRANULES_PER_STACK_UNIT, LONGEST_STACKED, LONGEST_STACKED_SHARE,
    MOST_SHARDS, MOST_STACK_UNIT, TOP_TIER_BITS,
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
    firsts: [u16; EXACT_LENGTHS + 1],
    /// The depth of those others.
    long_depth: usize,
    /// Where a shard's cursors for the higher tiers begin.
    pub(super) hints: usize,
    pub(super) shard_bytes: usize,
    pub(super) shards: usize,
    pub(super) owners: usize,
    /// The index of the highest tier.
    pub(super) top: usize,
    pub(super) tiers: [usize; MAX_TIERS],
    bytes: usize,
}

impl Shape {
    /// The shape of a large region of at most [`MAX_GRANULES`], with at most 512 `cores`.
    pub const fn new(granules: usize, cores: usize) -> Self {
        let mut top = 1;
        while top + 1 < MAX_TIERS && granules >> (SHIFT * (top + 1)) >= TOP_TIER_BITS {
            top += 1;
        }
        let longest = min(granules / LONGEST_STACKED_SHARE, LONGEST_STACKED);
        let longest_stacked = stacks::round_down(max(longest, EXACT_LENGTHS));
        let classes = stacks::class_of(longest_stacked) + 1;
        let stack_unit = min(granules / GRANULES_PER_STACK_UNIT / cores + 1, MOST_STACK_UNIT);

        let hints = STACK_HEADS + classes * size_of::<StackHead>();
        let slots = (hints + (top - 1) * size_of::<Hints>()).next_multiple_of(size_of::<Slot>());
        let (mut firsts, mut first, mut class) =
            ([0; EXACT_LENGTHS + 1], slots / size_of::<Slot>(), 0);
        while class <= EXACT_LENGTHS {
            firsts[class] = first as u16;
            first += stacks::weight(class) * stack_unit;
            class += 1;
        }
        let long_depth = stack_unit;
        let end = (firsts[EXACT_LENGTHS] as usize + (classes - EXACT_LENGTHS) * long_depth)
            * size_of::<Slot>();
        let shard_bytes = end.next_multiple_of(size_of::<Word>()) + APART;
        let doublings = (granules / GRANULES_PER_SHARD) | 1;
        let shards = if cores > 1 { cores } else { min(1 << doublings.ilog2(), MOST_SHARDS) };

        let owners = FIRST_SHARD + shards * shard_bytes;
        let zones = if shards > 1 { granules / ZONE + 1 } else { 0 };
        let mut bytes =
            (owners + zones * size_of::<LongHint>()).next_multiple_of(size_of::<Word>());
        let (mut tiers, mut tier) = ([0; MAX_TIERS], 0);
        while tier <= top && tier < MAX_TIERS {
            tiers[tier] = bytes;
            bytes += Bitmap::words_for(Self::bits_of(granules, tier)) * size_of::<Word>();
            tier += 1;
        }
        Self {
            longest_stacked,
            firsts,
            long_depth,
            hints,
            shard_bytes,
            shards,
            owners,
            top,
            tiers,
            bytes,
        }
    }

    /// The bits of `tier`. The last may name granules past the region's end, and the tier below has
    /// a word for each.
    #[inline(always)]
    pub(super) const fn bits_of(granules: usize, tier: usize) -> usize {
        (granules >> (SHIFT * tier)) + (tier > 0) as usize
    }

    /// Where the slots of `class` begin in a shard, counted in slots. They end where the next's begin.
    #[inline(always)]
    pub(super) fn first_slot(&self, class: usize) -> usize {
        match self.firsts.get(class) {
            Some(&first) => first as usize,
            None => self.firsts[EXACT_LENGTHS] as usize + (class - EXACT_LENGTHS) * self.long_depth,
        }
    }

    pub const fn bytes(&self) -> usize {
        self.bytes
    }
}

const _: () = assert!(WIDTH == 1 << SHIFT);

/// The most slots that a shard has.
pub const MOST_SLOTS: usize = {
    let (mut slots, mut class) = (0, 0);
    while class < stacks::MOST_CLASSES {
        (slots, class) = (slots + stacks::weight(class) * MOST_STACK_UNIT, class + 1);
    }
    slots
};

const _: () = assert!(MOST_SLOTS + (1 << 14) <= u16::MAX as usize, "a slot's number has 16 bits");
