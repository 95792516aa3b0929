//! A heap's statistics.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use super::{Heap, HeapOptions};

/// A heap's figures, from [`Heap::stats`]. Sizes are in bytes.
///
/// They are as described while no other call is in progress, and estimates otherwise. `used` and
/// `free` always add up to the heap's capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HeapStats {
    /// In live blocks, each rounded up to a granule.
    pub used: usize,
    /// In no live block.
    pub free: usize,
    /// A request of this size succeeds, if it is aligned to a granule or less. After
    /// [`Heap::trim`], no larger one would.
    pub largest_free: usize,
    /// At least the most that was ever `used`: how far up each region has been filled, holes
    /// included. With [`HeapOptions::EXACT_PEAK`], exactly that most.
    pub peak: usize,
    /// How many requests were refused. It wraps around at `usize::MAX`.
    pub failures: usize,
}

impl fmt::Display for HeapStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { used, free, largest_free, peak, failures } = self;
        write!(f, "{used} B used (peak {peak}), {free} B free (largest {largest_free}), ")?;
        write!(f, "{failures} failures")
    }
}

/// # Statistics
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Counts the heap's memory.
    ///
    /// Wait-free, in time linear in the bookkeeping. It only reads, so it cannot make another call
    /// fail.
    pub fn stats(&self) -> HeapStats {
        let mut stats = HeapStats::default();
        self.storage.find::<()>(|site| {
            let census = site.region.census();
            stats.used += (site.region.shape.granules - census.free) * O::GRANULE;
            stats.free += census.free * O::GRANULE;
            stats.largest_free = stats.largest_free.max(census.largest_free * O::GRANULE);
            stats.peak += census.high_water * O::GRANULE;
            None
        });
        if let Some(meter) = self.storage.meter() {
            stats.peak = meter.peak.load(Relaxed) * O::GRANULE;
        }
        stats.failures = self.storage.root().failures.load(Relaxed);
        stats
    }

    /// Merges the small blocks that the caches hold with their neighbours.
    ///
    /// A request does this itself before it fails. Call it to make [`HeapStats::largest_free`]
    /// exact, or between two phases of a program, so that the second starts from compact memory.
    ///
    /// Wait-free, in time linear in the bookkeeping.
    pub fn trim(&self) {
        self.storage.find::<()>(|site| {
            site.region.trim();
            None
        });
    }
}

#[cfg(tensorheap_steps)]
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Makes every hint wrong, with numbers from `below(bound)`. Only test builds have this.
    pub fn scramble_hints(&self, mut below: impl FnMut(usize) -> usize) {
        self.storage.find::<()>(|site| {
            site.region.scramble_hints(&mut below);
            None
        });
    }
}
