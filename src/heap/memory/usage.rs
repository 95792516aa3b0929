//! Counting the free memory, and tidying it.

use core::sync::atomic::Ordering::Relaxed;

use super::site::{AnyRegion, with_region};
use super::{Memory, Run};
use crate::heap::HeapOptions;
use crate::heap::region::{Place, Region};

/// In granules. It is exact while no call is in progress.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub capacity: usize,
    pub free: usize,
    /// The longest block that an ordinary request would get.
    pub largest: usize,
    pub peak: usize,
}

impl Usage {
    /// Adds a region that has `present` granules, and returns the longest block that it would give.
    fn add<'a, P: Place<'a>>(&mut self, region: Region<P>, present: usize) -> usize {
        let (mut free, mut longest, mut position) = (0, 0, 0);
        while let Some(run) = region.next_run(Run { start: position, end: present }) {
            (free, longest, position) = (free + run.len(), run.len().max(longest), run.end);
        }
        for run in region.cached() {
            (free, longest) = (free.saturating_add(run.len()), run.len().max(longest));
        }
        // A block that moves during the count can be met twice.
        self.free += free.min(present);
        self.capacity += present;
        // The peak is rounded up. It must not fall when memory goes back.
        let most = if P::Options::GIVES_BACK { region.place().granules() } else { present };
        self.peak += region.peak().min(most);
        region.rounding().down(longest)
    }
}

impl<const N: usize, O: HeapOptions> AnyRegion<'_, N, O> {
    pub fn usage(self) -> Usage {
        let mut usage = Usage::default();
        usage.largest = with_region!(self, |region| usage.add(region, self.present()));
        usage
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Wait-free, in time linear in the bookkeeping. It only reads.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        if let Some(place) = self.built_in() {
            usage.largest = usage.add(Region::at(place), place.granules());
        }
        self.calls().inspect(|calls| (calls.count)(self, &mut usage));
        usage
    }

    pub(super) fn count_added(&self, usage: &mut Usage) {
        for place in self.added() {
            let longest = usage.add(place.region(), place.present());
            usage.largest = usage.largest.max(if place.traits().is_reserved { 0 } else { longest });
        }
        if let Some(lones) = self.lones() {
            usage.capacity += lones.granules.load(Relaxed);
            usage.peak += lones.peak.load(Relaxed);
        }
    }

    /// Merges every cached block with its neighbours, and gives back what it can. Lock-free.
    pub fn trim(&self) {
        self.built_in().inspect(|&place| Region::at(place).drain());
        self.calls().inspect(|calls| (calls.trim)(self));
    }

    pub(super) fn trim_added(&self) {
        self.forget_swings();
        for place in self.added() {
            place.region().drain();
            self.stop_awaiting(place);
            self.hear_of_room(place);
            self.give_back_spare(place, 0);
        }
    }
}
