//! A heap's statistics.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use super::region::{Home, Region, with_region};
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
    /// At least the most that was ever `used`: how far up each region has been filled, holes
    /// included. With [`HeapOptions::EXACT_PEAK`], exactly that most.
    pub peak: usize,
    /// How many requests were refused. It wraps around at `usize::MAX`.
    pub failures: usize,
    /// The room for blocks: the heap's memory, less its bookkeeping.
    pub capacity: usize,
    /// The size of the largest request that was refused, or 0. It is `None` unless the heap has
    /// [`HeapOptions::COUNTERS`] and a region.
    pub largest_refused: Option<usize>,
    /// How many frees and reallocations [`HeapOptions::TRACK_BLOCKS`] refused.
    pub bad_frees: usize,
}

impl HeapStats {
    /// Adds the memory of one region.
    pub(super) fn add<'a, H: Home<'a>>(&mut self, home: H) {
        let (mut free, mut largest) = (0, 0);
        with_region!(home, |region| {
            for run in region.runs() {
                (free, largest) = (free + run.len(), run.len().max(largest));
            }
            free = region.cached().fold(free, |free, run| free.saturating_add(run.len()));
        });
        // A block that moves during the count can be met twice.
        let (free, bytes) = (free.min(home.granules()), |len| len * H::Options::GRANULE);
        self.capacity += bytes(home.granules());
        self.used += bytes(home.granules() - free);
        self.free += bytes(free);
        self.largest_free = self.largest_free.max(bytes(largest));
        self.peak += bytes(home.high_water());
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for HeapStats {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(
            f,
            "HeapStats {{ used: {}, free: {}, largest_free: {}, peak: {}, failures: {}, capacity: {}, \
             largest_refused: {}, bad_frees: {} }}",
            self.used,
            self.free,
            self.largest_free,
            self.peak,
            self.failures,
            self.capacity,
            self.largest_refused,
            self.bad_frees,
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
        let mut stats = HeapStats::default();
        if let Some(home) = self.storage.built_in() {
            stats.add(home);
        }
        if let Some(calls) = self.calls() {
            (calls.count)(self, &mut stats);
        }
        if let Some(totals) = self.totals() {
            stats.peak = totals.peak().unwrap_or(stats.peak);
            (stats.largest_refused, stats.bad_frees) =
                (totals.largest_refused(), totals.bad_frees());
        }
        stats.failures = self.storage.root().failures.load(Relaxed);
        stats
    }

    pub(super) fn count_added(&self, stats: &mut HeapStats) {
        self.added().for_each(|home| stats.add(home));
    }

    /// Merges the blocks that the caches hold with their neighbours.
    ///
    /// The heap never needs this: a request does it before it fails. Call it to make
    /// [`HeapStats::largest_free`] exact.
    ///
    /// Wait-free, in time linear in the caches.
    pub fn trim(&self) {
        if let Some(home) = self.storage.built_in() {
            with_region!(home, |region| region.drain());
        }
        if let Some(calls) = self.calls() {
            (calls.trim)(self);
        }
    }

    pub(super) fn trim_added(&self) {
        for home in self.added() {
            with_region!(home, |region| region.drain());
            self.storage.root().added.note_free(home.region);
        }
    }
}
