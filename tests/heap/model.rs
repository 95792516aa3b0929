//! Random calls, held to the shadow model.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tensorheap::DefaultHeapOptions;
use test_support::heap::{KIB, MIB, SmallOnly};
use test_support::heap_model::{Call, Lines, Request, Tracked, Wandering, run};

fn call() -> impl Strategy<Value = Call> {
    let share = prop_oneof![4 => Just(0), 3 => 0..32_usize, 2 => 0..512_usize, 1 => 0..5000_usize];
    let align = prop_oneof![4 => 0..5_u32, 1 => 0..13_u32];
    let request = (share, 1..200_usize, align).prop_map(|(a, b, c)| Request(a, b, c));
    prop_oneof![
        20 => request.clone().prop_map(Call::Allocate),
        4 => request.clone().prop_map(Call::AllocateWaitFree),
        8 => (any::<usize>(), request).prop_map(|(index, new)| Call::Reallocate(index, new)),
        20 => any::<usize>().prop_map(Call::Free),
        1 => Just(Call::AllocateLargest),
        1 => Just(Call::Trim),
        3 => (0..1000_usize, 0..100_000_usize).prop_map(|(a, b)| Call::BadFree(a, b)),
    ]
}

fn regions(most: usize) -> impl Strategy<Value = Vec<(usize, usize)>> {
    let len = (0..most, 0..8_u32).prop_map(|(len, halvings)| len >> halvings);
    prop::collection::vec((0..64_usize, len), 1..4)
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    prop::collection::vec(call(), 0..if cfg!(miri) { 40 } else { 400 })
}

proptest! {
    #![proptest_config(Config {
        cases: if cfg!(miri) { 2 } else { 120 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn default_options_match_the_model(regions in regions(2 * MIB), calls in calls()) {
        run::<DefaultHeapOptions>(&regions, &calls);
    }

    #[test]
    fn cache_lines_and_an_exact_peak_match_the_model(regions in regions(3 * MIB), calls in calls()) {
        run::<Lines>(&regions, &calls);
    }

    #[test]
    fn a_changing_core_index_matches_the_model(regions in regions(4 * MIB), calls in calls()) {
        run::<Wandering>(&regions, &calls);
    }

    #[test]
    fn tracked_blocks_and_bad_frees_match_the_model(regions in regions(512 * KIB), calls in calls()) {
        run::<Tracked>(&regions, &calls);
    }

    #[test]
    fn small_regions_only_match_the_model(regions in regions(200 * KIB), calls in calls()) {
        run::<SmallOnly>(&regions, &calls);
    }

    #[test]
    fn many_regions_match_the_model(
        regions in prop::collection::vec((0..64_usize, 0..3 * KIB), 5..40),
        calls in calls(),
    ) {
        run::<DefaultHeapOptions>(&regions, &calls);
    }
}
