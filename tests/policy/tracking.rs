//! The trackers and the recommender.
//!
//! This binary's global allocator counts each thread's calls, to show that tracking makes none.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::thread;

use proptest::prelude::*;
use tensorheap::policy::{
    AccessPatternTracker, PoolingPolicy, PoolingRecommender, SharedAccessTracker,
};

struct Counting;

thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it passes each call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) };
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn named(pairs: &[(&str, usize)]) -> Vec<(String, usize)> {
    pairs.iter().map(|&(name, count)| (name.into(), count)).collect()
}

#[test]
fn shapes_are_counted_apart_and_ranked_in_a_fixed_order() {
    let mut tracker = AccessPatternTracker::default();
    assert!(tracker.access_distribution().is_empty());
    for shape in [&[100, 10][..], &[10, 100], &[], &[1000], &[1000]] {
        tracker.record_access(shape);
    }
    assert_eq!([tracker.get_frequency(&[1000]), tracker.get_frequency(&[7])], [2, 0]);
    assert_eq!((tracker.num_unique_shapes(), tracker.total_accesses()), (4, 5));
    assert_eq!(tracker.top_shapes(9), named(&[("1000", 2), ("", 1), ("10x100", 1), ("100x10", 1)]));
    assert_eq!(tracker.top_shapes(1).len(), 1);
    assert_eq!(tracker.clone().access_distribution()["1000"], 0.4);
    tracker.clear();
    assert_eq!((tracker.num_unique_shapes(), tracker.total_accesses()), (0, 0));
}

#[test]
fn recording_a_known_shape_allocates_nothing() {
    let mut tracker = AccessPatternTracker::new();
    tracker.record_access(&[3, 224, 224]);
    let before = CALLS.get();
    (0..100).for_each(|_| tracker.record_access(&[3, 224, 224]));
    assert_eq!((tracker.get_frequency(&[3, 224, 224]), CALLS.get()), (101, before));
}

#[test]
fn a_flood_of_shapes_stays_bounded_and_a_late_favourite_is_found() {
    let mut tracker = AccessPatternTracker::new();
    for step in 0..100_000 {
        tracker.record_access(&[step]);
        if step >= 50_000 && step % 10 == 0 {
            tracker.record_access(&[8, 8]);
        }
        assert!(tracker.num_unique_shapes() <= AccessPatternTracker::DEFAULT_CAPACITY);
    }
    assert_eq!(tracker.top_shapes(1), named(&[("8x8", 5000)]));
    let vast = [1; AccessPatternTracker::MAX_RANK + 1];
    tracker.record_access(&vast);
    assert_eq!((tracker.get_frequency(&vast), tracker.total_accesses()), (0, 105_001));
}

#[test]
fn the_hit_rate_leaves_out_each_shapes_first_miss() {
    let mut recommender = PoolingRecommender::default();
    assert_eq!(recommender.generate_report(4).potential_hit_rate, 0.0);
    (0..2).for_each(|_| recommender.record_allocation(&[1024]));
    assert_eq!(recommender.generate_report(4).potential_hit_rate, 0.5);
    assert!(recommender.recommend_shapes(1).is_empty());
}

#[test]
fn a_report_has_the_totals_the_top_ten_and_the_policy() {
    let policy = PoolingPolicy::memory_constrained();
    let mut recommender = PoolingRecommender::with_policy(policy.clone());
    for (shape, count) in [(&[64, 64][..], 4), (&[], 3), (&[99, 99], 2)] {
        (0..count).for_each(|_| recommender.record_allocation(shape));
    }
    let expected = "\
Accesses: 9
Shapes: 3
Recommended: 1
Potential hit rate: 33.3%
Commonest shapes (✓ recommended):
  ✓ 64x64: 4
    scalar: 3
    99x99: 2
Policy: 8192 to 16777216 bytes, at least 3 accesses";
    assert_eq!(recommender.generate_report(4).to_string(), expected);

    (1..=20).for_each(|len| recommender.record_allocation(&[len]));
    assert_eq!(recommender.generate_report(4).top_10_shapes.len(), 10);
    recommender.clear();
    let report = recommender.generate_report(4);
    assert_eq!((report.total_accesses, report.policy), (0, policy));
}

#[test]
fn a_shared_tracker_skips_a_sample_rather_than_wait() {
    let shared = SharedAccessTracker::new();
    let inside = shared.try_with(|_| (shared.record_access(&[1]), shared.try_with(|_| ())));
    assert_eq!((inside, shared.skipped()), (Some((false, None)), 1));

    let record = || (0..10_000).filter(|_| shared.record_access(&[2])).count();
    let recorded: usize = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(record)).map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(recorded + shared.skipped(), 40_001);
    assert_eq!(shared.into_inner().get_frequency(&[2]), recorded);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn counts_are_exact_within_the_capacity_and_never_too_high(
        capacity in 0..20_usize,
        shapes in prop::collection::vec(prop::collection::vec(0..3_usize, 0..3), 0..100),
    ) {
        let (mut tracker, mut exact) = (AccessPatternTracker::with_capacity(capacity), BTreeMap::new());
        for shape in &shapes {
            tracker.record_access(shape);
            *exact.entry(shape).or_insert(0) += 1;
            assert!(tracker.num_unique_shapes() <= capacity);
        }
        assert_eq!(tracker.total_accesses(), shapes.len());
        for (shape, &count) in &exact {
            let least = if exact.len() <= capacity { count } else { 0 };
            assert!((least..=count).contains(&tracker.get_frequency(shape)));
        }
    }
}
