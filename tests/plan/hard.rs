//! Problems that a greedy plan does not solve.

use std::ops::ControlFlow;

use tensorheap::plan::{self, Budget, Buffer, Outcome, Planner};
use test_support::naive_plan;
use test_support::plan_problems::{ARENA, known_to_fit, reverse_time, scattered};

#[test]
fn problems_that_are_known_to_fit_do() {
    for count in [50, 100, 200, 400] {
        for seed in 0..10 {
            let mut buffers = known_to_fit(count, 1, seed);
            for _ in ["forwards", "backwards"] {
                let plan = Planner::new().with_capacity(ARENA).plan(&buffers).unwrap();
                let size = naive_plan::verified_size(&buffers, plan.offsets());
                assert!(size <= ARENA, "{count} buffers, seed {seed}: {size}");
                reverse_time(&mut buffers);
            }
        }
    }
}

#[test]
fn independent_parts_are_each_minimised() {
    let mut buffers = Vec::new();
    for part in 0..20 {
        buffers.extend(known_to_fit(50, 2, part).iter().map(|buffer| {
            let lifetime = buffer.lifetime();
            Buffer::new(lifetime.start + 100 * part..lifetime.end + 100 * part, buffer.size())
        }));
    }
    let plan = Planner::new().plan(&buffers).unwrap();
    assert_eq!(plan.outcome(), Outcome::Optimal);
    let load = plan::max_load(&buffers).unwrap().bytes;
    assert_eq!(naive_plan::verified_size(&buffers, plan.offsets()), load);
}

/// At no time are more than 4 bytes live, but no plan fits in 4.
#[test]
fn a_capacity_at_the_load_can_be_proved_impossible() {
    let rows =
        [(0..1, 2), (0..2, 2), (1..3, 1), (1..4, 1), (2..3, 1), (2..4, 1), (3..5, 2), (4..5, 2)];
    let buffers = rows.map(|(lifetime, size)| Buffer::new(lifetime, size));
    assert_eq!((plan::max_load(&buffers).unwrap().bytes, naive_plan::least_size(&buffers)), (4, 5));
    let plan = Planner::new().with_capacity(4).plan(&buffers).unwrap();
    assert_eq!((plan.outcome(), plan.size(), plan.is_optimal()), (Outcome::Impossible, 5, true));

    // The same obstacle, in the middle of a long problem that is otherwise easy.
    let mut long = Vec::from_iter((0..1000).map(|t| Buffer::new(t..t + 3, 1 + t * t % 7)));
    long.extend(buffers.map(|buffer| {
        Buffer::new(500 + buffer.lifetime().start..500 + buffer.lifetime().end, 100 * buffer.size())
    }));
    let plan = Planner::new().with_capacity(499).plan(&long).unwrap();
    assert_eq!(plan.outcome(), Outcome::Impossible);
    assert!(plan::max_load(&long).unwrap().bytes < 499);
}

#[test]
fn an_alignment_that_only_some_share_counts_towards_the_lower_bound() {
    let mut buffers = Vec::from_iter((0..2000).map(|t| Buffer::new(t..t + 3, 1 + t * t % 23)));
    buffers.extend((1..=6).map(|n| Buffer::new(1000 + n..1010, 64 * n + n).with_alignment(64)));
    let plan = Planner::new().plan(&buffers).unwrap();
    assert_eq!(plan.outcome(), Outcome::Optimal);
    assert!(plan.size() > plan::max_load(&buffers).unwrap().bytes);
    assert_eq!(plan::check(&buffers, plan.offsets()), Ok(plan.size()));
}

#[test]
fn a_common_alignment_counts_towards_the_lower_bound() {
    let buffers =
        Vec::from_iter((1..=60).map(|n| Buffer::new(0..1, 16 * n + n % 7 + 1).with_alignment(16)));
    let plan = Planner::new().with_budget(Budget::BRIEF).plan(&buffers).unwrap();
    let padded: u64 = buffers.iter().map(|buffer| buffer.size().next_multiple_of(16)).sum();
    assert_eq!((plan.outcome(), plan.size()), (Outcome::Optimal, padded - 15));
}

#[test]
fn the_first_plan_uses_the_space_beneath_a_pin() {
    let buffers = [Buffer::new(0..9, 8).pinned_at(1000), Buffer::new(0..9, 900)];
    let plan = Planner::new().with_budget(Budget::GREEDY).plan(&buffers).unwrap();
    assert_eq!(plan.offsets(), [1000, 0]);
}

#[test]
fn a_large_problem_ends_no_higher_than_the_baseline() {
    let buffers = scattered(20_000, 5_000, 0);
    let plan = Planner::new().with_budget(Budget::new(400_000_000)).plan(&buffers).unwrap();
    assert_eq!(plan::check(&buffers, plan.offsets()), Ok(plan.size()));
    let baseline = plan::tflite_micro_size(&buffers, || ControlFlow::Continue(()));
    assert!(plan.size() <= baseline.unwrap().unwrap());
}

#[test]
fn the_work_of_a_first_plan_is_far_from_quadratic() {
    let work = |count| {
        let planner = Planner::new().with_budget(Budget::GREEDY);
        planner.plan(&scattered(count, count, 0)).unwrap().work()
    };
    assert!(work(64_000) < 32 * work(4_000));
}
