//! The search by itself, since the planner seldom keeps its plans for small problems.

use core::ops::ControlFlow;

use super::*;
use crate::plan::bound::lower_bound;
use crate::plan::random::Rng;
use crate::plan::{Buffer, Planner, Progress, check};

/// Buffers whose times all differ, so that the rule forbids no plan.
fn unrelated_buffers(rng: &mut Rng) -> Vec<Buffer> {
    let buffer = |index| {
        let start = 20 * rng.below(5) + index;
        let alignment = rng.pick(&[1, 1, 2, 3]);
        let pin = (rng.below(10) == 0).then(|| rng.below(8) * alignment);
        let end = start + 10 + 20 * rng.below(3);
        Buffer { start, end, size: 1 + rng.below(6), alignment, pin }
    };
    (0..9).map(buffer).collect()
}

fn search(problem: &Problem, capacity: u64) -> Verdict {
    let mut go_on = |_: &Progress| ControlFlow::Continue(());
    let mut meter = WorkMeter::new(&mut go_on);
    let mut grouping = Grouping::new(problem, &mut meter).unwrap();
    grouping.attempt(problem, capacity, u64::MAX, &mut meter).unwrap()
}

#[test]
fn where_nothing_is_tied_it_agrees_with_the_complete_search() {
    let mut rng = Rng::default();
    let mut refuted = 0;
    for _ in 0..300 {
        let buffers = unrelated_buffers(&mut rng);
        let Ok(problem) = Problem::new(&buffers) else { continue };
        let least = Planner::new().plan(&buffers).unwrap().size();
        // In the huge arena, only cycle detection ends a circle of literals.
        for capacity in [least, 1 << 60] {
            let Verdict::Found(offsets) = search(&problem, capacity) else { panic!("{buffers:?}") };
            assert!(check(&buffers, &problem.offsets_of(&buffers, &offsets)).unwrap() <= capacity);
        }
        if least > lower_bound(&problem) {
            assert!(matches!(search(&problem, least - 1), Verdict::Exhausted), "{buffers:?}");
            refuted += 1;
        }
    }
    assert!(refuted > 30, "only {refuted} capacities took a search to refute");
}
