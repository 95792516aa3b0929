//! What holds for every input.

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensorheap::plan::{self, Budget, Buffer, Outcome, Planner, Violation};
use test_support::naive_plan;

/// Buffers with every feature, the empty ones included. Pins that would collide are left off.
pub fn buffers(
    count: Range<usize>,
    horizon: u64,
    largest: u64,
) -> impl Strategy<Value = Vec<Buffer>> {
    let alignment = prop::sample::select(&[1, 1, 1, 1, 2, 3, 4][..]);
    let pin = prop::option::weighted(0.1, 0..2 * largest);
    let rows = vec((0..horizon, 0..=horizon / 2, 0..=largest, alignment, pin), count);
    (rows, any::<[bool; 2]>(), prop::sample::select(&[1, 1, 3, 4][..])).prop_map(
        |(rows, [aligned, pinned], common)| {
            let mut buffers = Vec::<Buffer>::new();
            for (start, length, size, alignment, pin) in rows {
                let alignment = if aligned { alignment } else { common };
                let buffer = Buffer::new(start..start + length, size).with_alignment(alignment);
                let pin = pin.map(|pin| pin / alignment * alignment).filter(|&pin| {
                    let mut others = buffers.iter().filter_map(|other| Some((other, other.pin()?)));
                    pinned && !others.any(|other| naive_plan::collide(other, (&buffer, pin)))
                });
                buffers.push(pin.map_or(buffer, |pin| buffer.pinned_at(pin)));
            }
            buffers
        },
    )
}

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn every_plan_is_valid(buffers in buffers(0..120, 60, 200), work in 0..3_000_000u64) {
        let plan = Planner::new().with_budget(Budget::new(work)).plan(&buffers).unwrap();
        prop_assert_eq!(naive_plan::verified_size(&buffers, plan.offsets()), plan.size());
        prop_assert_eq!(plan::check(&buffers, plan.offsets()), Ok(plan.size()));
        prop_assert!(plan::max_load(&buffers).unwrap().bytes <= plan.lower_bound());
        prop_assert!(plan.lower_bound() <= plan.size());
    }

    #[test]
    fn the_size_and_the_verdicts_equal_brute_force(buffers in buffers(0..8, 6, 9)) {
        let least = naive_plan::least_size(&buffers);
        let plan = Planner::new().plan(&buffers).unwrap();
        prop_assert_eq!(naive_plan::verified_size(&buffers, plan.offsets()), least);
        prop_assert_eq!((plan.lower_bound(), plan.outcome()), (least, Outcome::Optimal));
        for capacity in least.saturating_sub(2)..least + 2 {
            let plan = Planner::new().with_capacity(capacity).plan(&buffers).unwrap();
            prop_assert_eq!(plan.outcome() == Outcome::Impossible, capacity < least);
            prop_assert_eq!(plan.size() <= capacity, capacity >= least);
            prop_assert_eq!(naive_plan::verified_size(&buffers, plan.offsets()), plan.size());
        }
    }

    #[test]
    fn the_baseline_is_first_fit_by_size_with_later_rows_first(buffers in buffers(0..80, 60, 9)) {
        let mut order: Vec<_> = (0..buffers.len()).collect();
        order.sort_by_key(|&index| Reverse((buffers[index].size(), index)));
        let size = plan::tflite_micro_size(&buffers, || ControlFlow::Continue(()));
        prop_assert_eq!(size, Ok(Some(naive_plan::first_fit_size(&buffers, &order))));
    }

    #[test]
    fn the_load_is_that_of_the_first_busiest_time(buffers in buffers(0..30, 12, 5)) {
        let buffers = &buffers;
        let live = |t| (0..buffers.len()).filter(move |&i| buffers[i].is_live_at(t));
        let bytes = |t| live(t).map(|i| buffers[i].size()).sum::<u64>();
        let time = (0..20).min_by_key(|&t| Reverse(bytes(t))).unwrap();
        let load = plan::max_load(buffers).unwrap();
        prop_assert_eq!((load.bytes, load.time), (bytes(time), time));
        prop_assert!(live(time).filter(|&i| buffers[i].size() > 0).eq(load.live));
    }

    #[test]
    fn the_checker_names_the_earliest_overlap(
        rows in vec((0..12u64, 0..5u64, 0..6u64, 0..40u64), 0..20),
    ) {
        let (buffers, offsets): (Vec<_>, Vec<_>) =
            rows.iter().map(|&(t, len, size, at)| (Buffer::new(t..t + len, size), at)).unzip();
        let collide = |a: usize, b: usize| {
            naive_plan::collide((&buffers[a], offsets[a]), (&buffers[b], offsets[b]))
        };
        let begins = |a: usize, b: usize| rows[a].0.max(rows[b].0);
        let pairs = (0..rows.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let earliest = pairs.filter(|&(a, b)| collide(a, b)).map(|(a, b)| begins(a, b)).min();
        match plan::check(&buffers, &offsets) {
            Ok(size) => prop_assert_eq!(size, naive_plan::verified_size(&buffers, &offsets)),
            Err(Violation::Overlap { first, second, time, offset }) => {
                prop_assert!(first < second && collide(first, second));
                prop_assert_eq!((Some(time), time), (earliest, begins(first, second)));
                prop_assert_eq!(offset, offsets[first].max(offsets[second]));
            }
            Err(other) => panic!("{other}"),
        }
    }
}
