//! The running totals that some options keep.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

use crate::heap::{Heap, HeapOptions, annex};
use crate::sync::Word;

/// A heap's running totals, from [`Heap::counters`]. Sizes are in bytes, and counts wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HeapCounters {
    /// The room for blocks in all regions.
    pub capacity: usize,
    /// In live blocks, each rounded up to a granule.
    pub used: usize,
    /// The most that was `used`, since the start or since [`Heap::reset_peak`].
    pub most_used: usize,
    /// How many blocks were allocated. A reallocation counts here, and as a free.
    pub allocations: usize,
    /// How many blocks were freed.
    pub frees: usize,
    /// How many requests were refused.
    pub failures: usize,
}

/// The words of [`HeapOptions::COUNTERS`].
#[derive(Clone, Copy)]
enum Total {
    /// Granules in live blocks, now and at most.
    Used,
    MostUsed,
    Allocations,
    Frees,
    /// In bytes.
    LargestRefused,
}

/// The totals of a heap with the options `O`. Behind the counters come the bad frees, the
/// damage, and the granules of each owner, as far as the options have them.
pub(in crate::heap) struct Totals<'a, O>(&'a [Word], PhantomData<O>);

impl<'a, O: HeapOptions> Totals<'a, O> {
    const KEPT: usize = {
        assert!(annex::COUNTER_WORDS == Total::LargestRefused as usize + 1);
        if O::COUNTERS { annex::COUNTER_WORDS } else { 0 }
    };

    const WORDS: usize = annex::total_words::<O>();

    #[inline]
    fn word(&self, total: Total) -> Option<&'a Word> {
        self.0.get(total as usize).filter(|_| (total as usize) < Self::KEPT)
    }

    #[inline]
    fn get(&self, total: Total) -> Option<usize> {
        self.word(total).map(|word| word.load(Relaxed))
    }

    #[inline]
    fn add(&self, total: Total, more: usize) -> Option<usize> {
        self.word(total).map(|word| word.fetch_add(more, Relaxed).wrapping_add(more))
    }

    #[inline]
    fn raise(&self, total: Total, value: usize) {
        if let Some(word) = self.word(total).filter(|word| word.load(Relaxed) < value) {
            word.fetch_max(value, Relaxed);
        }
    }

    #[inline]
    pub fn allocated(&self, len: usize) {
        if let Some(used) = self.add(Total::Used, len) {
            self.raise(Total::MostUsed, used);
        }
        self.add(Total::Allocations, 1);
    }

    #[inline]
    pub fn held_briefly(&self, len: usize) {
        if let Some(used) = self.get(Total::Used) {
            self.raise(Total::MostUsed, used.wrapping_add(len));
        }
    }

    #[inline]
    pub fn freed(&self, len: usize) {
        self.add(Total::Used, len.wrapping_neg());
        self.add(Total::Frees, 1);
    }

    pub fn refused(&self, size: usize) {
        self.raise(Total::LargestRefused, size);
    }

    pub fn refused_free(&self) {
        self.0.get(Self::KEPT).map(|count| count.fetch_add(1, Relaxed));
    }

    pub fn used(&self) -> Option<usize> {
        self.get(Total::Used).map(|used| used.wrapping_mul(O::GRANULE))
    }

    pub fn most_used(&self) -> Option<usize> {
        self.get(Total::MostUsed).map(|most| most.wrapping_mul(O::GRANULE))
    }

    pub fn largest_refused(&self) -> Option<usize> {
        self.get(Total::LargestRefused)
    }

    pub fn bad_frees(&self) -> usize {
        self.0.get(Self::KEPT).map_or(0, |count| count.load(Relaxed))
    }

    fn damage_word(&self) -> Option<&'a Word> {
        self.0.get(Self::KEPT + 1).filter(|_| O::GUARD_BLOCKS)
    }

    pub fn damaged(&self) {
        self.damage_word().map(|count| count.fetch_add(1, Relaxed));
    }

    pub fn damage_reports(&self) -> usize {
        self.damage_word().map_or(0, |count| count.load(Relaxed))
    }

    #[inline(always)]
    pub fn owners(&self) -> &'a [Word] {
        self.0.get(Self::WORDS - O::OWNERS..).unwrap_or_default()
    }
}

/// # Counters
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// The totals, if the options keep any. They lie in the first region, so that a heap without
    /// them has no room for them either.
    #[inline]
    pub(in crate::heap) fn totals(&self) -> Option<Totals<'_, O>> {
        if Totals::<O>::WORDS == 0 {
            return None;
        }
        Some(Totals(self.memory.first_annex()?.get(..Totals::<O>::WORDS)?, PhantomData))
    }

    /// The totals, if they count blocks. Finding them can take an atomic step, even if they do not.
    #[inline(always)]
    pub(super) fn totals_of_blocks(&self) -> Option<Totals<'_, O>> {
        if O::COUNTERS { self.totals() } else { None }
    }

    /// Reads the running totals: wait-free, and in constant time. It needs
    /// [`HeapOptions::COUNTERS`], or the program does not build.
    ///
    /// Each total is exact, but they are read one after another.
    ///
    /// ```
    /// use core::alloc::Layout;
    /// use tensorheap::{Heap, HeapOptions};
    ///
    /// struct Counted;
    ///
    /// impl HeapOptions for Counted {
    ///     const COUNTERS: bool = true;
    /// }
    ///
    /// static HEAP: Heap<4096, Counted> = Heap::new();
    ///
    /// HEAP.allocate(Layout::new::<[u8; 100]>())?;
    /// assert_eq!((HEAP.counters().used, HEAP.counters().allocations), (112, 1));
    /// # Ok::<(), tensorheap::AllocError>(())
    /// ```
    ///
    /// ```compile_fail,E0080
    /// tensorheap::Heap::<4096>::new().counters();
    /// ```
    #[inline]
    pub fn counters(&self) -> HeapCounters {
        const { assert!(O::COUNTERS, "Heap::counters needs HeapOptions::COUNTERS") };
        let totals = self.totals();
        let total = |total| totals.as_ref().and_then(|totals| totals.get(total)).unwrap_or(0);
        HeapCounters {
            capacity: self.memory.capacity() * O::GRANULE,
            used: total(Total::Used) * O::GRANULE,
            most_used: total(Total::MostUsed) * O::GRANULE,
            allocations: total(Total::Allocations),
            frees: total(Total::Frees),
            failures: self.memory.failures(),
        }
    }

    /// Sets [`HeapCounters::most_used`] to what is used now, to measure one phase of a program. It
    /// needs [`HeapOptions::COUNTERS`], or the program does not build.
    ///
    /// [`HeapStats::peak`](crate::HeapStats::peak) stays, as the heap must hold every phase.
    /// Wait-free, and in constant time.
    pub fn reset_peak(&self) {
        const { assert!(O::COUNTERS, "Heap::reset_peak needs HeapOptions::COUNTERS") };
        if let Some(totals) = self.totals() {
            // From 0, so that an allocation in between is not overwritten.
            totals.word(Total::MostUsed).inspect(|most| most.store(0, Relaxed));
            totals.raise(Total::MostUsed, totals.add(Total::Used, 0).unwrap_or(0));
        }
    }
}
