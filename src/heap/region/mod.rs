//! One range of memory: take a block, give it back, extend it in place, and walk the free runs.
//! Positions and lengths here are in granules.
//!
//! **Every free granule is named by exactly one token. One atomic step takes a token, and whoever
//! takes it owns the memory.** A token's value says in full which granules it names, so a
//! compare-and-swap that finds the value it expected is right, whatever happened in between.
//! Everything else is a hint, which can find memory but has no way to hand it out.
//!
//! | Kind | Tokens | Hints |
//! |---|---|---|
//! | [`Small`] | [`bits`] | [`cursors`] |
//! | [`Large`] | tiers of such bits ([`long`]), with [`stacks`] and spare runs in front | cursors, and grades for longer searches |

mod bits;
mod cursors;
mod either;
mod large;
mod long;
mod place;
mod shape;
mod shard;
mod small;
mod stacks;
mod watch;

pub(super) use bits::{Short, WIDTH};
pub(super) use cursors::Miss;
pub(super) use either::Region;
pub(super) use large::{Large, Snag};
pub(super) use place::{Head, Place};
pub(super) use shape::Shape;
pub(super) use small::{Small, Sweep};
pub(super) use watch::until_sure;

use super::HeapOptions;
use crate::tuning::heap::SMALL_REGION;

/// The most granules in one region: 64 GiB by default, or 2 GiB on 32-bit targets. A slot of 32
/// bits holds any position.
pub(super) const MAX_GRANULES: usize =
    if usize::BITS == 64 { u32::MAX as usize + 1 - (1 << 24) } else { (1 << 27) - 1 };

/// The races that a wait-free request may lose.
const WAIT_FREE_LOSSES: usize = 2;

/// The granules `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub start: usize,
    pub end: usize,
}

impl Run {
    pub const ALL: Self = Self { start: 0, end: usize::MAX };

    #[inline(always)]
    pub fn at(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }
}

/// The block that a caller wants.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// At least 1.
    pub len: usize,
    /// Its alignment in granules, less one.
    pub align_mask: usize,
}

impl Request {
    /// A run this long holds the block wherever it starts.
    #[inline(always)]
    pub fn padded_len(self) -> usize {
        self.len.saturating_add(self.align_mask)
    }
}

/// Which lengths a region rounds up: those that have a stack take the length of its class.
#[derive(Clone, Copy)]
pub(super) struct Rounding(usize);

impl Rounding {
    pub const NONE: Self = Self(0);
    pub const MOST: Self = Self(crate::tuning::heap::LONGEST_STACKED);

    #[inline]
    pub fn up(self, len: usize) -> usize {
        if len > stacks::EXACT_LENGTHS && len <= self.0 { stacks::round(len) } else { len }
    }

    #[inline(always)]
    pub fn of(self, request: Request) -> Request {
        Request { len: self.up(request.len), ..request }
    }

    /// The longest block that a free run of `len` holds.
    pub fn down(self, len: usize) -> usize {
        if len <= self.0 { stacks::round_down(len) } else { len }
    }
}

/// How hard a search tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// It gives up after a few lost races.
    WaitFree,
    /// It tries again after every lost race.
    Usual,
}

/// What a free has done beyond freeing its block. The usual one does neither.
#[derive(Clone, Copy, Default)]
pub(super) struct Freed {
    /// A request that the region has refused might now be met.
    pub has_room: bool,
    /// So many granules of a large region have become free in whole words of bits.
    pub in_bulk: usize,
}

impl Freed {
    #[inline(always)]
    pub fn room(has_room: bool) -> Self {
        Self { has_room, in_bulk: 0 }
    }
}

/// The bytes of a region's tables, which never fall as its granules rise.
#[inline(always)]
pub(super) const fn table_bytes(
    granules: usize,
    shape: Option<&Shape>,
    has_cursors: bool,
) -> usize {
    match shape {
        Some(shape) => shape.bytes(),
        None => small::table_bytes(granules, has_cursors),
    }
}

/// Whether a region of `granules` is a large one.
#[inline(always)]
pub(super) const fn is_large(granules: usize) -> bool {
    granules > SMALL_REGION
}

/// The most atomic steps of a free, and of a wait-free request, in a region with the options `O`.
pub(super) const fn most_steps<O: HeapOptions>(may_be_large: bool) -> (usize, usize) {
    if !may_be_large {
        return (small::FREE_STEPS, small::WAIT_FREE_STEPS);
    }
    let (free, wait_free) = (large::FREE_STEPS, large::wait_free_steps(O::CORES));
    (crate::util::max(free, small::FREE_STEPS), crate::util::max(wait_free, small::WAIT_FREE_STEPS))
}

/// States that something cannot happen. Test builds assert it; others go on, as an allocator must
/// not panic.
#[inline(always)]
#[track_caller]
pub(super) fn never(happened: bool, what: &str) {
    if cfg!(any(tensorheap_steps, tensorheap_loom)) {
        assert!(!happened, "{what}");
    }
}
