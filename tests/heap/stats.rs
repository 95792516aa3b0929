//! Statistics at their extremes. The model checks their values after every call.

use tensorheap::{DefaultHeapOptions, Heap, HeapOptions, HeapStats};
use test_support::heap::{Block, KIB, MIB, Memory, fill, layout};

/// <https://github.com/FreeRTOS/FreeRTOS-Kernel/issues/534>: with no memory, empty and full.
#[test]
fn bug_24_statistics_hold_at_the_extremes() {
    let none: Heap = Heap::new();
    none.trim();
    assert_eq!(none.stats(), HeapStats::default());
    assert_eq!(none.stats().to_string(), "0 B used (peak 0), 0 B free (largest 0), 0 failures");

    let heap = Heap::<{ 4 * KIB }>::new();
    let empty = heap.stats();
    assert_eq!((empty.used, empty.largest_free), (0, empty.free));
    // With cursors, which it has on 32 bits, a `Heap<N>` counts its first word of bits from the start.
    assert_eq!(empty.peak, if usize::BITS == 64 { 0 } else { 32 * 16 });

    let _blocks = fill(&heap, 16);
    let full = heap.stats();
    assert_eq!(
        (full.used, full.peak, full.free, full.largest_free),
        (empty.free, empty.free, 0, 0)
    );
    assert_eq!(format!("{heap:?}"), format!("Heap({full:?})"));
}

/// <https://github.com/esp-rs/esp-hal/pull/4783>: more than 2^32 bytes in all.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn bug_25_no_lifetime_total_overflows() {
    struct Exact;
    impl HeapOptions for Exact {
        const GRANULE: usize = 1;
        const COUNTERS: bool = true;
    }
    let memory = Memory::new(Heap::<0, Exact>::region_size(MIB));
    let heap = memory.heap::<Exact>();
    for _ in 0..4097 {
        // SAFETY: the block is live with this layout.
        unsafe { heap.deallocate(heap.allocate(layout(MIB, 1)).unwrap(), layout(MIB, 1)) };
    }
    assert_eq!((heap.stats().used, heap.stats().most_used), (0, Some(MIB)));
}

#[test]
fn trim_merges_what_stats_leaves_in_the_cache() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let capacity = heap.stats().free;
    // The first free only opens the stack.
    (0..2).for_each(|_| drop(Block::new(&heap, layout(16, 1))));
    assert!(heap.stats().largest_free < capacity);
    assert_eq!(heap.stats().free, capacity);
    heap.trim();
    assert_eq!(heap.stats().largest_free, capacity);
}

#[test]
fn a_small_heap_spends_little_on_bookkeeping() {
    let bookkeeping = 4 * KIB - Heap::<{ 4 * KIB }>::new().stats().free;
    assert!(bookkeeping <= 128, "{bookkeeping}");
}

#[test]
fn the_counters_have_words_of_their_own_in_a_built_in_region() {
    struct Exact;

    impl HeapOptions for Exact {
        const COUNTERS: bool = true;
    }

    let heap = Heap::<{ 4 * KIB }, Exact>::new();
    let capacity = heap.stats().free;
    drop(fill(&heap, 16));
    let stats = heap.stats();
    assert_eq!((stats.used, stats.free, stats.peak, stats.failures), (0, capacity, capacity, 1));
    assert_eq!(stats.most_used, Some(capacity));
}

/// Blocks end at a granule border, so a block more would lie on the tables.
#[test]
fn odd_bytes_at_the_end_of_a_heap_add_no_capacity() {
    macro_rules! check {
        ($($len:literal),*) => {$(
            assert_eq!(Heap::<{ $len + 15 }>::new().stats(), Heap::<$len>::new().stats());
        )*};
    }
    check!(512, 1024, 2048, 3072, 4096, 8192);
}

#[test]
fn an_error_says_what_went_wrong() {
    use tensorheap::{AllocError, RegionError};

    assert_ne!(AllocError::Full.to_string(), AllocError::TooLarge.to_string());
    assert_ne!(RegionError::Null.to_string(), RegionError::TooSmall.to_string());
}
