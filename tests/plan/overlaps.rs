//! Buffers that may share bytes, against a search of every offset.

use proptest::collection::vec;
use proptest::prelude::*;
use tensorheap::plan::{self, Budget, Buffer, Error, Outcome, Overlap, Planner, Violation};
use test_support::naive_plan::collide;

use crate::properties::{buffers, config};

fn problems() -> impl Strategy<Value = (Vec<Buffer>, Vec<Overlap>)> {
    (buffers(2..6, 4, 5), vec((0..60_usize, 0..60_usize, 0..4_u64), 1..8)).prop_map(
        |(buffers, pairs)| {
            let count = buffers.len();
            let overlap = |(input, step, distance): (usize, usize, u64)| {
                Overlap::new(input % count, (input + 1 + step % (count - 1)) % count, distance)
            };
            let overlaps = pairs.into_iter().map(overlap).collect();
            (buffers, overlaps)
        },
    )
}

/// Whether the last of `offsets` is allowed beside those before it.
fn last_is_allowed(buffers: &[Buffer], overlaps: &[Overlap], offsets: &[u64]) -> bool {
    let may_lie_below = |output: usize, input: usize| {
        let stated = overlaps.iter().filter(|it| (it.input, it.output) == (input, output));
        stated.map(|it| it.distance).max().is_some_and(|it| offsets[input] >= offsets[output] + it)
    };
    let last = offsets.len() - 1;
    let (buffer, offset) = (&buffers[last], offsets[last]);
    offset % buffer.alignment() == 0
        && buffer.pin().is_none_or(|pin| pin == offset)
        && (0..last).all(|other| {
            !collide((&buffers[other], offsets[other]), (buffer, offset))
                || may_lie_below(other, last)
                || may_lie_below(last, other)
        })
}

fn is_valid(buffers: &[Buffer], overlaps: &[Overlap], offsets: &[u64]) -> bool {
    (1..=offsets.len()).all(|len| last_is_allowed(buffers, overlaps, &offsets[..len]))
}

fn fits(buffers: &[Buffer], overlaps: &[Overlap], offsets: &mut Vec<u64>, size: u64) -> bool {
    let Some(next) = buffers.get(offsets.len()) else { return true };
    (0..(size + 1).saturating_sub(next.size())).any(|offset| {
        offsets.push(offset);
        let fits =
            last_is_allowed(buffers, overlaps, offsets) && fits(buffers, overlaps, offsets, size);
        offsets.pop();
        fits
    })
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn small_problems_get_the_least_size_and_a_proof((buffers, overlaps) in problems()) {
        let plan = Planner::new().plan_overlapping(&buffers, &overlaps)?;
        prop_assert!(is_valid(&buffers, &overlaps, plan.offsets()));
        prop_assert_eq!(plan::check_overlapping(&buffers, &overlaps, plan.offsets()), Ok(plan.size()));
        prop_assert_eq!(plan.outcome(), Outcome::Optimal);
        if let Some(less) = plan.size().checked_sub(1) {
            prop_assert!(!fits(&buffers, &overlaps, &mut Vec::new(), less));
            let planner = Planner::new().with_capacity(less);
            prop_assert_eq!(planner.plan_overlapping(&buffers, &overlaps)?.outcome(), Outcome::Impossible);
        }

        let pinned: Vec<_> = buffers.iter().zip(plan.offsets()).map(|(it, &at)| it.pinned_at(at)).collect();
        prop_assert_eq!(Planner::new().plan_overlapping(&pinned, &overlaps)?.size(), plan.size());
    }

    #[test]
    fn check_agrees_with_comparing_every_pair((buffers, overlaps) in problems(), picks in vec(0..6_u64, 5)) {
        let offset = |(buffer, pick): (&Buffer, u64)| buffer.pin().unwrap_or(pick * buffer.alignment());
        let offsets: Vec<_> = buffers.iter().zip(picks).map(offset).collect();
        let checked = plan::check_overlapping(&buffers, &overlaps, &offsets);
        prop_assert_eq!(checked.is_ok(), is_valid(&buffers, &overlaps, &offsets));
    }
}

#[test]
fn a_long_chain_slides_down_until_it_is_cheaper_to_jump_back() {
    // Two small buffers in every ten let the chain start again from the top.
    let size = |index: u64| if index % 10 < 8 { 1000 } else { 10 };
    let buffers: Vec<_> =
        (0..300).map(|index| Buffer::new(index..index + 2, size(index))).collect();
    let overlaps: Vec<_> = (1..300).map(|index| Overlap::new(index - 1, index, 50)).collect();
    let plan =
        Planner::new().with_budget(Budget::DEFAULT).plan_overlapping(&buffers, &overlaps).unwrap();
    assert_eq!((plan.size(), plan.outcome()), (1000 + 7 * 50, Outcome::Optimal));
}

#[test]
fn a_distance_that_is_too_short_or_a_bad_index_is_named() {
    let buffers = [Buffer::new(0..2, 8), Buffer::new(1..3, 8)];
    let overlaps = [Overlap::new(0, 1, 4)];
    let violation = |offset| Err(Violation::Overlap { first: 0, second: 1, time: 1, offset });
    assert_eq!(plan::check_overlapping(&buffers, &overlaps, &[3, 0]), violation(3));
    assert_eq!(plan::check_overlapping(&buffers, &overlaps, &[0, 4]), violation(4));
    let pinned = [buffers[0].pinned_at(3), buffers[1].pinned_at(0)];
    let error = Planner::new().plan_overlapping(&pinned, &overlaps);
    assert_eq!(error, Err(Error::PinsOverlap { first: 0, second: 1 }));
    for bad in [Overlap::new(1, 1, 0), Overlap::new(0, 2, 0)] {
        let error = Planner::new().plan_overlapping(&buffers, &[overlaps[0], bad]);
        assert!(matches!(error, Err(Error::BadOverlap { overlap: 1, .. })));
    }
}
