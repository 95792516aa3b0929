//! A large region: stacks and spare runs, in front of tiers of bits.
//!
//! A request tries the caller's stack or spare runs, then the bits at its cursor as in a small
//! region, and then a search of the tiers. A free goes the same way. On 32 bits, where flash counts
//! for more, the middle step is only one try for a request and none for a free.

mod allowance;
mod ceiling;
mod freeing;
mod spare;
mod taking;

use core::ptr::NonNull;

pub use freeing::{FREE_STEPS, Snag};
pub use taking::wait_free_steps;

use super::long::{Grades, Tiers};
use super::shape::Shape;
use super::shard::{Shard, Shards};
use super::stacks::Stack;
use super::{Place, Rounding, Run};
use crate::sync::{Hint, LongHint};

/// Its place always has a [`Shape`].
#[derive(Clone, Copy)]
pub struct Large<P>(P);

impl<'a, P: Place<'a>> Large<P> {
    /// The region at `place`, if it is a large one.
    #[inline(always)]
    pub fn at(place: P) -> Option<Self> {
        place.shape().map(|_| Self(place))
    }

    /// # Safety
    /// The region at `place` is a large one.
    #[inline(always)]
    pub unsafe fn known(place: P) -> Self {
        Self(place)
    }

    #[inline(always)]
    pub fn place(self) -> P {
        self.0
    }

    #[inline(always)]
    fn shape(self) -> &'a Shape {
        // SAFETY: `at` or the caller of `known` found the shape, and a place's shape never changes.
        unsafe { self.0.shape().unwrap_unchecked() }
    }

    #[inline(always)]
    pub(super) fn tiers(self) -> Tiers<'a> {
        Tiers::new(self.0, self.shape())
    }

    #[inline(always)]
    fn grades(self) -> Grades<'a> {
        Grades::new(self.0, self.shape())
    }

    #[inline(always)]
    fn shards(self) -> Shards<'a, P> {
        Shards::new(self.0, self.shape())
    }

    /// The offset of the shard that owns each zone. It is empty if there is only one shard.
    #[inline(always)]
    fn owners(self) -> NonNull<[LongHint]> {
        // SAFETY: the shape has them there.
        let first = unsafe { self.0.tables().byte_add(self.shape().owners) };
        NonNull::slice_from_raw_parts(first.cast(), self.shape().zones)
    }

    /// # Safety
    /// Nobody else is using the tables.
    #[cfg(tensorheap_loom)]
    pub(super) unsafe fn make_atomics(self) {
        let owners = self.owners();
        // SAFETY: the caller lends the tables.
        unsafe {
            self.shards().make_atomics();
            self.tiers().make_atomics();
            self.grades().make_atomics();
            for zone in 0..owners.len() {
                owners.cast().add(zone).write(LongHint::zero());
            }
        }
    }

    #[inline(always)]
    pub(super) fn rounding(self) -> Rounding {
        Rounding(self.shape().longest_stacked)
    }

    /// Whether more than one shard is in use.
    #[inline(always)]
    pub fn is_contended(self) -> bool {
        self.shards().count() > 1
    }

    /// About how many granules are free in whole words of bits. It reads a 64th of the tables.
    pub fn free_in_bulk(self) -> usize {
        let spare_runs = self.shards().in_use().flat_map(|shard| shard.spare_runs().contents());
        self.tiers().count_coarse() + spare_runs.map(Run::len).sum::<usize>()
    }

    /// About how many granules its stacks hold. It reads one word of each.
    pub fn stacked(self) -> usize {
        self.shards().in_use().map(Shard::stacked).sum()
    }

    pub(super) fn cached(self) -> impl Iterator<Item = Run> + Clone {
        let blocks =
            |(len, stack): (usize, Stack<'a>)| stack.contents().map(move |it| Run::at(it, len));
        let in_shard =
            move |it: Shard<'a>| it.stacks().flat_map(blocks).chain(it.spare_runs().contents());
        self.shards().in_use().flat_map(in_shard)
    }

    /// Whether the tables name only places in the region.
    pub(super) fn is_in_range(self) -> bool {
        let is_in_range = |shard: Shard<'a>| {
            shard.cursors().are_within(self.tiers().bits(0))
                && self.grades().has_group(shard.rover().get())
                && shard.stacks().all(|it| it.1.is_in_range())
        };
        self.shards().are_in_range()
            && self.shards().in_use().all(is_in_range)
            && self.cached().all(|run| run.end <= self.0.granules())
    }
}
