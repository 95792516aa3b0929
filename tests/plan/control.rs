//! Budgets, capacities and the progress callback.

use std::ops::ControlFlow;

use tensorheap::plan::{self, Budget, Buffer, Outcome, Planner, Progress};
use test_support::plan_problems::{known_to_fit, scattered};

/// Too hard for the budgets here.
fn hard() -> Vec<Buffer> {
    known_to_fit(3000, 8, 0)
}

#[test]
fn a_budget_is_kept_and_repeats_exactly() {
    let planner = Planner::new().with_budget(Budget::new(50_000_000));
    let plan = planner.plan(&hard()).unwrap();
    assert_eq!(plan.outcome(), Outcome::OutOfBudget);
    assert!((50_000_000..51_000_000).contains(&plan.work()));
    assert_eq!(planner.plan(&hard()), Ok(plan));
}

#[test]
fn more_budget_is_never_worse() {
    let buffers = known_to_fit(300, 4, 0);
    let sizes = [0, 1_000_000, 10_000_000, 50_000_000]
        .map(|work| Planner::new().with_budget(Budget::new(work)).plan(&buffers).unwrap().size());
    assert!(sizes.is_sorted_by(|a, b| a >= b) && sizes[3] < sizes[0], "{sizes:?}");
}

#[test]
fn a_loose_capacity_ends_the_search_at_once() {
    let greedy = Planner::new().with_budget(Budget::GREEDY).plan(&hard()).unwrap();
    let plan = Planner::new().with_capacity(greedy.size()).plan(&hard()).unwrap();
    assert_eq!((plan.outcome(), plan.offsets()), (Outcome::Fits, greedy.offsets()));
    assert!(plan.work() <= greedy.work());
}

#[test]
fn an_impossible_capacity_ends_an_unlimited_search_with_a_plan() {
    let planner = Planner::new().with_capacity(10).with_budget(Budget::UNLIMITED);
    let plan = planner.plan(&hard()).unwrap();
    assert_eq!(plan.outcome(), Outcome::Impossible);
    assert_eq!(plan::check(&hard(), plan.offsets()), Ok(plan.size()));
    assert!(plan.work() < 2 * Budget::BRIEF.work());
}

#[test]
fn a_stop_at_any_call_gives_the_plan_that_was_reported() {
    let mut with_pin = hard();
    with_pin[0] = with_pin[0].pinned_at(500);
    for (buffers, last_call) in [hard(), with_pin].iter().flat_map(|b| (1..12).map(move |n| (b, n)))
    {
        let mut seen = Vec::<Progress>::new();
        let plan = Planner::new().plan_with_progress(buffers, |progress| {
            seen.push(*progress);
            if seen.len() < last_call { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        let plan = plan.unwrap();
        assert_eq!((plan.outcome(), seen.len()), (Outcome::Stopped, last_call));
        assert_eq!(plan::check(buffers, plan.offsets()), Ok(seen[last_call - 1].size));
        assert!(seen.is_sorted_by(|a, b| a.size >= b.size && a.work < b.work));
    }
}

#[test]
fn a_stop_before_the_first_plan_still_reuses_memory() {
    let buffers = scattered(10_000, 100, 0);
    let plan = Planner::new().plan_with_progress(&buffers, |_| ControlFlow::Break(())).unwrap();
    assert_eq!(plan::check(&buffers, plan.offsets()), Ok(plan.size()));
    assert!(plan.size() < 5 * plan.lower_bound());
}

#[test]
fn progress_is_reported_steadily() {
    let mut last = 0;
    let planner = Planner::new().with_budget(Budget::new(300_000_000));
    let plan = planner.plan_with_progress(&hard(), |progress| {
        assert!(progress.work - last < 2_000_000);
        last = progress.work;
        ControlFlow::Continue(())
    });
    assert!(plan.unwrap().work() - last < 2_000_000 && last > 200_000_000);
}

#[test]
fn the_baseline_can_be_stopped() {
    let buffers = scattered(1000, 100, 0);
    assert_eq!(plan::tflite_micro_size(&buffers, || ControlFlow::Break(())), Ok(None));
}
