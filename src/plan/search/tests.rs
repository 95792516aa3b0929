//! The search by itself. Through the planner, a greedy plan would hide a branch that is cut wrongly.

use core::ops::ControlFlow;

use super::*;
use crate::plan::bound::lower_bound;
use crate::plan::random::Luby;
use crate::plan::{Buffer, Progress, check};

/// Tries every offset of every buffer.
fn fits(buffers: &[Buffer], offsets: &mut Vec<u64>, capacity: u64) -> bool {
    let Some(next) = buffers.get(offsets.len()) else {
        return true;
    };
    (0..capacity).filter(|offset| offset % next.alignment == 0).any(|offset| {
        let is_clear = buffers.iter().zip(&*offsets).all(|(other, &at)| {
            other.end.min(next.end) <= other.start.max(next.start)
                || (at + other.size).min(offset + next.size) <= at.max(offset)
        });
        is_clear && offset + next.size <= capacity && next.pin.unwrap_or(offset) == offset && {
            offsets.push(offset);
            let fits = fits(buffers, offsets, capacity);
            offsets.pop();
            fits
        }
    })
}

/// Runs the search to its end, and checks the plan if there is one.
fn finds_a_plan(buffers: &[Buffer], problem: &Problem, capacity: u64, rng: &mut Rng) -> bool {
    let mut go_on = |_: &Progress| ControlFlow::Continue(());
    let (mut search, mut meter) = (Search::new(problem), WorkMeter::new(&mut go_on));
    let mut lengths = Luby::default();
    loop {
        match search.attempt(capacity, 100 * lengths.advance(), rng, &mut meter).unwrap() {
            Verdict::Found(offsets) => {
                let arena_size = check(buffers, &problem.offsets_of(buffers, &offsets));
                assert!(arena_size.unwrap() <= capacity, "{buffers:?}");
                return true;
            }
            Verdict::Exhausted => return false,
            Verdict::GaveUp => {}
        }
    }
}

#[test]
fn it_finds_a_plan_exactly_when_there_is_one() {
    let mut rng = Rng::default();
    let mut refuted = 0;
    for _ in 0..3000 {
        let alignments = rng.pick(&[[1, 1, 1], [1, 2, 3], [2, 2, 2], [2, 2, 4]]);
        let pin_odds = rng.pick(&[5, u64::MAX]);
        let buffers = Vec::from_iter((0..4 + rng.below(5)).map(|_| {
            let (start, alignment) = (rng.below(7), rng.pick(&alignments));
            let buffer = Buffer::new(start..start + 1 + rng.below(3), 1 + rng.below(3));
            let pin = (rng.below(pin_odds) == 0).then(|| rng.below(4) * alignment);
            Buffer { alignment, pin, ..buffer }
        }));
        let Ok(problem) = Problem::new(&buffers) else { continue };
        let mut capacity = lower_bound(&problem);
        while !finds_a_plan(&buffers, &problem, capacity, &mut rng) {
            (capacity, refuted) = (capacity + 1, refuted + 1);
        }
        assert!(!fits(&buffers, &mut Vec::new(), capacity - 1), "{buffers:?}");
    }
    assert!(refuted > 300, "only {refuted} capacities took a search to refute");
}

/// These are long enough for a failure to jump back over unrelated decisions.
#[test]
fn it_recovers_a_plan_that_is_known_to_exist() {
    let mut rng = Rng::default();
    for _ in 0..3000 {
        let (mut buffers, mut floors) = (Vec::new(), [0; 20]);
        let capacity = 8 + rng.below(8);
        let (alignments, pin_odds) = rng.pick(&[([1, 1], u64::MAX), ([1, 2], 10), ([2, 2], 50)]);
        for _ in 0..300 {
            let start = rng.below(20);
            let end = (start + 1 + rng.below(5)).min(20);
            let floors = &mut floors[start as usize..end as usize];
            let (size, alignment) = (1 + rng.below(5), rng.pick(&alignments));
            let offset = floors.iter().copied().fold(0, u64::max).next_multiple_of(alignment);
            if offset + size <= capacity && floors.iter().all(|floor| offset - floor < 2) {
                floors.fill(offset + size);
                let pin = (rng.below(pin_odds) == 0).then_some(offset);
                buffers.push(Buffer { start, end, size, alignment, pin });
            }
        }
        let problem = Problem::new(&buffers).unwrap();
        assert!(finds_a_plan(&buffers, &problem, capacity, &mut rng), "{buffers:?}");
    }
}
