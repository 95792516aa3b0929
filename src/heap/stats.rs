//! A heap's statistics.

use core::fmt;

use super::memory::Usage;
use super::{Heap, HeapOptions};

/// A heap's figures, from [`Heap::stats`]. Sizes are in bytes.
///
/// They are as described while no other call is in progress, and estimates otherwise. `used` and
/// `free` always add up to `capacity`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapStats {
    /// In live blocks, each rounded up to a granule.
    pub used: usize,
    /// In no live block.
    pub free: usize,
    /// A request of this size succeeds, if it is aligned to a granule or less. After
    /// [`Heap::trim`], no larger one would.
    pub largest_free: usize,
    /// How far up each region has ever been filled, holes included. Size a heap from this.
    pub peak: usize,
    /// The most that was `used`, since the start or since [`Heap::reset_peak`]. It is `None` unless
    /// the heap has [`HeapOptions::COUNTERS`] and a region.
    pub most_used: Option<usize>,
    /// How many requests were refused. It wraps around at `usize::MAX`.
    pub failures: usize,
    /// The room for blocks: the heap's memory, less its bookkeeping.
    pub capacity: usize,
    /// The size of the largest request that was refused, or 0. It is `None` unless the heap has
    /// [`HeapOptions::COUNTERS`] and a region.
    pub largest_refused: Option<usize>,
    /// How many frees and reallocations [`HeapOptions::TRACK_BLOCKS`] refused.
    pub bad_frees: usize,
    /// How often [`HeapOptions::on_damage`] was called.
    pub damage_reports: usize,
}

impl HeapStats {
    pub(super) fn of<O: HeapOptions>(usage: Usage) -> Self {
        let [capacity, free, largest_free, peak] =
            [usage.capacity, usage.free, usage.largest, usage.peak]
                .map(|len| len.saturating_mul(O::GRANULE));
        Self { used: capacity - free, free, largest_free, peak, capacity, ..Self::default() }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for HeapStats {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "HeapStats {{ used: {}, free: {}, largest_free: {}, peak: {}, most_used: {}, \
             failures: {}, capacity: {}, largest_refused: {}, bad_frees: {}, damage_reports: {} }}",
            self.used,
            self.free,
            self.largest_free,
            self.peak,
            self.most_used,
            self.failures,
            self.capacity,
            self.largest_refused,
            self.bad_frees,
            self.damage_reports,
        );
    }
}

impl fmt::Display for HeapStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { used, free, largest_free, peak, failures, .. } = self;
        write!(f, "{used} B used (peak {peak}), {free} B free (largest {largest_free}), ")?;
        write!(f, "{failures} failures")
    }
}

/// # Statistics
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Counts the heap's memory.
    ///
    /// Wait-free, in time linear in the bookkeeping. It only reads, so it cannot make another call
    /// fail. For totals in constant time, see [`Self::counters`].
    pub fn stats(&self) -> HeapStats {
        let mut stats = HeapStats::of::<O>(self.memory.usage());
        if let Some(totals) = self.totals() {
            (stats.most_used, stats.damage_reports) = (totals.most_used(), totals.damage_reports());
            (stats.largest_refused, stats.bad_frees) =
                (totals.largest_refused(), totals.bad_frees());
        }
        stats.failures = self.memory.failures();
        stats
    }

    /// Merges the blocks that the caches hold with their neighbours. With
    /// [`HeapOptions::GIVES_BACK`], it then returns what the regions can spare.
    ///
    /// A request never needs this: it merges before it fails. Call it to make
    /// [`HeapStats::largest_free`] exact.
    ///
    /// Lock-free, in time linear in the caches.
    pub fn trim(&self) {
        self.memory.trim();
    }
}
