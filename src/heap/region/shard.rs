//! A *shard* is one caller's stacks, spare runs and cursors, so that cores seldom write to the same
//! word. Any shard is correct for any caller.
//!
//! Unless the options name the cores, a hash of the caller's stack address picks a *lane*, and the
//! lane names a shard. All start in shard 0, and a caller that loses a race moves its lane on.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use super::bits::{Short, WIDTH};
use super::long::{Hints, SpareRuns};
use super::shape::{FIRST_SHARD, STACK_HEADS, Shape};
use super::stacks::{self, Stack};
use super::{Head, Place};
use crate::heap::HeapOptions;
use crate::heap::options::without_unwinding;
use crate::sync::{self, Hint, LongHint, Slot, Word};
use crate::tuning::heap::{LANE_BITS, MOST_SHARDS};

#[repr(C)]
pub struct Lanes {
    /// How often a lane has moved on. Move `n` goes to shard `n`, wrapping around.
    moves: Word,
    /// The peak may rise to here before the stacks are looked at again.
    pub allowance: Word,
    /// The offset of each lane's shard from the first.
    offsets: [Slot; 1 << LANE_BITS],
}

/// What every shard has, whatever the region's size.
#[repr(C)]
pub struct Front {
    spare_runs: SpareRuns,
    spare_words: LongHint,
    hints: Hints,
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
        let lanes = Lanes { moves: Word::new(0), allowance: Word::new(0), offsets };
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
            1 => self.lane().load(SeqCst) as usize,
            cores => without_unwinding(P::Options::core_index) % cores * self.shape.shard_bytes,
        }
    }

    #[inline(always)]
    pub fn own(self) -> Shard<'a> {
        self.at(self.own_offset())
    }

    /// Moves the caller to the next shard, after it has lost a race in its own.
    #[cold]
    pub fn move_on(self) {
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

    /// A number for `shard`, which is 0 for the first.
    #[inline(always)]
    pub fn number(self, shard: Shard<'a>) -> usize {
        shard.first.addr().get() - self.at(0).first.addr().get()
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

impl<'a> Shard<'a> {
    /// Entry `index` of the table at `offset`, which the shape must have.
    #[inline(always)]
    fn part<T>(self, offset: usize, index: usize) -> NonNull<T> {
        // SAFETY: each caller below keeps to the shape, so the result lies in the shard.
        unsafe { self.first.byte_add(offset).cast::<T>().add(index) }
    }

    /// # Safety
    /// Nobody else is using the shard.
    #[cfg(tensorheap_loom)]
    unsafe fn make_atomics(self) {
        let slots = self.shape.first_slot(0)..self.shape.first_slot(self.classes());
        // SAFETY: the caller lends the shard.
        unsafe {
            self.part(0, 0).write(Front {
                spare_runs: SpareRuns::new(),
                spare_words: Hint::zero(),
                hints: Hints::new(),
            });
            (0..self.classes())
                .for_each(|it| self.part(STACK_HEADS, it).write(stacks::StackHead::new()));
            (1..self.shape.top)
                .for_each(|it| self.part(self.shape.hints, it - 1).write(Hints::new()));
            slots.for_each(|it| self.part(0, it).write(Slot::zero()));
        }
    }

    #[inline(always)]
    fn front(self) -> &'a Front {
        // SAFETY: a shard begins with it.
        unsafe { self.part(0, 0).as_ref() }
    }

    #[inline(always)]
    pub fn spare_runs(self) -> &'a SpareRuns {
        &self.front().spare_runs
    }

    /// The word of tier 1 in which a short request looks for a word that is wholly free.
    #[inline(always)]
    pub fn spare_words(self) -> &'a LongHint {
        &self.front().spare_words
    }

    /// The cursors of a tier, unless it is the top one. Every large region has two tiers or more.
    #[inline(always)]
    pub fn hints(self, tier: usize) -> Option<&'a Hints> {
        match tier.checked_sub(1) {
            None => Some(&self.front().hints),
            // SAFETY: the shape has hints for each further tier below the top.
            Some(index) => (tier < self.shape.top)
                .then(|| unsafe { self.part(self.shape.hints, index).as_ref() }),
        }
    }

    #[inline(always)]
    fn classes(self) -> usize {
        stacks::class_of(self.shape.longest_stacked) + 1
    }

    #[inline(always)]
    fn stack_of(self, class: usize) -> Stack<'a> {
        let (first, end) = (self.shape.first_slot(class), self.shape.first_slot(class + 1));
        // SAFETY: each caller keeps below `classes`, for which the shape has heads and slots.
        unsafe {
            let head = self.part(STACK_HEADS, class).as_ref();
            Stack::new(head, self.part(0, first), end - first)
        }
    }

    /// The stack for blocks of `len` granules, if they have one.
    #[inline(always)]
    pub fn stack(self, len: usize) -> Option<Stack<'a>> {
        if len.wrapping_sub(1) < stacks::EXACT_LENGTHS {
            return Some(self.stack_of(len - 1));
        }
        (len.wrapping_sub(1) < self.shape.longest_stacked)
            .then(|| self.stack_of(stacks::class_of(len)))
    }

    #[inline(always)]
    pub fn short_stack(self, len: Short) -> Option<Stack<'a>> {
        if WIDTH <= stacks::EXACT_LENGTHS {
            Some(self.stack_of(len.len() - 1))
        } else {
            self.stack(len.len())
        }
    }

    /// Each stack with the length of its blocks, shortest first.
    #[inline]
    pub fn stacks(self) -> impl DoubleEndedIterator<Item = (usize, Stack<'a>)> + Clone {
        (0..self.classes()).map(move |class| (stacks::len_of(class), self.stack_of(class)))
    }
}

// A lane holds the offset of any shard, and a zone's owner is one too.
const _: () = assert!(MOST_SHARDS <= 512 && LongHint::MOST >= 512 << 16);
