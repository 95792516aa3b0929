//! A *shard* is one caller's stacks, spare runs and cursors, so that cores seldom write to the same
//! word. Any shard is correct for any caller.
//!
//! Unless the options name the cores, a hash of the caller's stack address picks a *lane*, and the
//! lane names a shard. All start in shard 0, and a caller that loses a race moves its lane on.

use core::num::NonZero;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use super::cursors::Cursors;
use super::long::SpareRuns;
use super::shape::{FIRST_SHARD, Shape};
use super::stacks::{self, Ceiling, Stack};
use super::{Head, Place};
use crate::heap::HeapOptions;
use crate::heap::options::without_unwinding;
use crate::sync::{self, Hint, LongHint, Slot, Word};
use crate::tuning::heap::{LANE_BITS, MOST_SHARDS};
use crate::util::cold_path;

const CLASSES_PER_BIT: usize = stacks::MOST_CLASSES.div_ceil(usize::BITS as usize);

#[repr(C)]
pub struct Lanes {
    /// How often a lane has moved on. Move `n` goes to shard `n`, wrapping around.
    moves: Word,
    /// Blocks may reach to here without a second look for a lower place.
    pub allowance: Word,
    pub ceiling: Ceiling,
    /// The offset of each lane's shard from the first.
    offsets: [Slot; 1 << LANE_BITS],
}

/// What every shard has, whatever the region's size.
#[repr(C)]
pub struct Front {
    spare_runs: SpareRuns,
    /// A bit for each [`CLASSES_PER_BIT`] classes, which is set before one of their stacks has room.
    opened: Word,
    cursors: Cursors<LongHint>,
    frontier: LongHint,
    rover: LongHint,
    pause: LongHint,
    searched: LongHint,
    misses: LongHint,
}

/// The shards of a large region.
#[derive(Clone, Copy)]
pub struct Shards<'a, P> {
    place: P,
    shape: &'a Shape,
}

impl<'a, P: Place<'a>> Shards<'a, P> {
    /// `shape` is that of `place`.
    #[inline(always)]
    pub(super) fn new(place: P, shape: &'a Shape) -> Self {
        Self { place, shape }
    }

    /// # Safety
    /// Nobody else is using the tables.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        let offsets = core::array::from_fn(|_| Slot::zero());
        let [moves, allowance] = [0; 2].map(Word::new);
        let lanes = Lanes { moves, allowance, ceiling: Ceiling::new(), offsets };
        // SAFETY: the caller lends the tables, where the shape has these parts.
        unsafe {
            self.place.tables().add(1).cast().write(lanes);
            (0..self.shape.shards)
                .for_each(|index| self.at(index * self.shape.shard_bytes).make_atomics());
        }
    }

    #[inline(always)]
    pub fn lanes(self) -> &'a Lanes {
        // SAFETY: the lanes follow the head.
        unsafe { self.place.tables().add(1).cast().as_ref() }
    }

    /// The shard at an offset from [`Self::own_offset`].
    #[inline(always)]
    pub fn at(self, offset: usize) -> Shard<'a> {
        // SAFETY: each offset is a multiple of a shard's bytes, for one that the shape has.
        let first = unsafe { self.place.tables().byte_add(FIRST_SHARD + offset) };
        Shard { first, shape: self.shape }
    }

    #[inline(always)]
    fn lane(self) -> &'a Slot {
        &self.lanes().offsets[sync::stack_hash(LANE_BITS) % (1 << LANE_BITS)]
    }

    /// Where the caller's shard lies, from the first.
    #[inline(always)]
    pub fn own_offset(self) -> usize {
        match P::Options::CORES {
            1 if MOST_SHARDS == 1 => 0,
            // A branch is predicted, whereas all that follows would have to wait for the lane.
            1 if self.lanes().moves.load(SeqCst) == 0 => 0,
            1 => {
                cold_path();
                self.lane().load(SeqCst) as usize
            }
            cores => without_unwinding(P::Options::core_index) % cores * self.shape.shard_bytes,
        }
    }

    #[inline(always)]
    pub fn own(self) -> Shard<'a> {
        self.at(self.own_offset())
    }

    /// Moves the caller to the next shard, after it has lost a race in its own.
    #[cold]
    pub fn next_shard(self) {
        if P::Options::CORES == 1 && MOST_SHARDS > 1 && self.shape.shards > 1 {
            // First, so that a drain knows of every shard that is in use.
            let moves = self.lanes().moves.fetch_add(1, SeqCst).wrapping_add(1);
            self.lane().store((moves % self.shape.shards * self.shape.shard_bytes) as u32, SeqCst);
        }
    }

    /// How many shards have been used.
    #[inline(always)]
    pub fn count(self) -> usize {
        match P::Options::CORES {
            1 if MOST_SHARDS == 1 => 1,
            1 => self.lanes().moves.load(SeqCst).saturating_add(1).min(self.shape.shards),
            cores => cores,
        }
    }

    #[inline]
    pub fn in_use(self) -> impl Iterator<Item = Shard<'a>> + Clone {
        (0..self.count()).map(move |index| self.at(index * self.shape.shard_bytes))
    }

    pub fn are_in_range(self) -> bool {
        let names_a_shard = |lane: &Slot| {
            let offset = lane.load(SeqCst) as usize;
            (0..self.shape.shards).any(|index| index * self.shape.shard_bytes == offset)
        };
        self.lanes().offsets.iter().all(names_a_shard)
    }
}

#[derive(Clone, Copy)]
pub struct Shard<'a> {
    first: NonNull<Head>,
    shape: &'a Shape,
}

impl PartialEq for Shard<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.first == other.first
    }
}

impl<'a> Shard<'a> {
    /// # Safety
    /// Nobody else is using the shard.
    #[cfg(tensorheap_loom)]
    unsafe fn make_atomics(self) {
        let front = Front {
            spare_runs: SpareRuns::new(),
            opened: Word::new(0),
            cursors: Cursors::new(),
            frontier: Hint::zero(),
            rover: Hint::zero(),
            pause: Hint::zero(),
            searched: Hint::zero(),
            misses: Hint::zero(),
        };
        // SAFETY: the caller lends the shard.
        unsafe {
            self.first.cast().write(front);
            let stacks = (0..self.classes()).filter_map(|class| self.stack(stacks::len_of(class)));
            stacks.for_each(|stack| stack.make_atomics());
        }
    }

    #[inline(always)]
    fn front(self) -> &'a Front {
        // SAFETY: a shard begins with it.
        unsafe { self.first.cast().as_ref() }
    }

    #[inline(always)]
    pub fn spare_runs(self) -> &'a SpareRuns {
        &self.front().spare_runs
    }

    /// The word in which a short request last found new room. The other lengths try it too.
    #[inline(always)]
    pub fn frontier(self) -> &'a LongHint {
        &self.front().frontier
    }

    /// How many more times the spare runs are left unfilled.
    #[inline(always)]
    pub fn pause(self) -> &'a LongHint {
        &self.front().pause
    }

    /// The granules that searches have found since the allowance was last reviewed.
    #[inline(always)]
    pub fn searched(self) -> &'a LongHint {
        &self.front().searched
    }

    /// Its short requests that have missed since it last set the ceiling.
    #[inline(always)]
    pub fn misses(self) -> &'a LongHint {
        &self.front().misses
    }

    /// See [`Search::rover`](super::long::Search::rover).
    #[inline(always)]
    pub fn rover(self) -> &'a LongHint {
        &self.front().rover
    }

    #[inline(always)]
    pub fn cursors(self) -> &'a Cursors<LongHint> {
        &self.front().cursors
    }

    #[inline(always)]
    fn classes(self) -> usize {
        stacks::class_of(self.shape.longest_stacked) + 1
    }

    /// The stack for blocks of `len` granules, if they have one.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline)]
    pub fn stack(self, len: usize) -> Option<Stack<'a>> {
        let (Self { first, shape }, below) = (self, len.wrapping_sub(1));
        // SAFETY: the shard has this shape, which has a class for each length up to its longest.
        unsafe {
            if below < stacks::EXACT_LENGTHS {
                return Some(Stack::exact(first, shape, len));
            }
            (below < shape.longest_stacked)
                .then(|| Stack::rounded(first, shape, stacks::class_of(len)))
        }
    }

    /// Gives the stack for blocks of `len` granules more room.
    #[inline(always)]
    pub fn deepen(self, len: usize) {
        if let Some(stack) = self.stack(len) {
            // First, so that a drain knows of every stack that is in use.
            self.front().opened.fetch_or(1 << (stacks::class_of(len) / CLASSES_PER_BIT), SeqCst);
            stack.deepen();
        }
    }

    /// About how many granules its stacks hold.
    #[inline]
    pub fn stacked(self) -> usize {
        self.stacks().map(|(len, stack)| len * stack.height()).sum()
    }

    /// Each stack that may have been used, with the length of its blocks, longest first.
    #[inline]
    pub fn stacks(self) -> impl Iterator<Item = (usize, Stack<'a>)> + Clone {
        let (opened, mut class) = (self.front().opened.load(SeqCst), self.classes());
        core::iter::from_fn(move || {
            class = class.checked_sub(1)?;
            let bit = class / CLASSES_PER_BIT;
            let unused = NonZero::new(opened << (usize::BITS as usize - 1 - bit))?.leading_zeros();
            class = class.min((bit + 1 - unused as usize) * CLASSES_PER_BIT - 1);
            let len = stacks::len_of(class);
            Some((len, self.stack(len)?))
        })
    }
}

// A lane holds the offset of any shard, and a zone's owner is one too.
const _: () = assert!(MOST_SHARDS <= 512 && LongHint::MOST >= 512 << 20);
