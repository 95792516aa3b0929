//! Input at the edges, and input that is wrong.

use tensorheap::plan::{self, Buffer, Error, Outcome, Planner, Violation};
use test_support::naive_plan;

const BYTE: Buffer = Buffer::new(0..1, 1);

#[test]
fn nothing_needs_no_arena() {
    let plan = Planner::new().with_capacity(0).plan(&[]).unwrap();
    assert_eq!((plan.size(), plan.outcome()), (0, Outcome::Optimal));
}

#[test]
fn empty_buffers_collide_with_nothing_but_lie_in_the_arena() {
    let buffers = [Buffer::new(0..4, 8), Buffer::new(2..2, 20), Buffer::new(0..4, 0).pinned_at(30)];
    let plan = Planner::new().plan(&buffers).unwrap();
    assert_eq!((plan.offsets(), plan.size()), (&[0, 0, 30][..], 30));
}

#[test]
fn sizes_and_times_use_all_64_bits() {
    let unit = u64::MAX / 17;
    let rows = [(0..2, 3), (1..3, 2), (2..4, 2), (3..u64::MAX, 3), (5..u64::MAX, 1)];
    let buffers = rows.map(|(lifetime, units)| Buffer::new(lifetime, units * unit));
    let plan = Planner::new().with_capacity(u64::MAX).plan(&buffers).unwrap();
    assert_eq!(naive_plan::verified_size(&buffers, plan.offsets()), plan.size());
    assert_eq!(Planner::new().plan(&buffers).unwrap().size(), 5 * unit);

    let buffers = [BYTE.with_alignment(1 << 63), BYTE.with_alignment(1 << 62), BYTE];
    let plan = Planner::new().with_budget(plan::Budget::BRIEF).plan(&buffers).unwrap();
    assert_eq!(naive_plan::verified_size(&buffers, plan.offsets()), (1 << 62) + 1);
}

#[test]
fn bad_buffers_are_named() {
    let (start, end) = (3, 2);
    for (bad, error) in [
        (Buffer::new(start..end, 1), Error::ReversedLifetime { buffer: 2 }),
        (BYTE.with_alignment(0), Error::ZeroAlignment { buffer: 2 }),
        (BYTE.with_alignment(3).pinned_at(4), Error::MisalignedPin { buffer: 2 }),
        (Buffer::new(0..1, 8).pinned_at(0), Error::PinsOverlap { first: 1, second: 2 }),
        (Buffer::new(0..1, u64::MAX), Error::Overflow { buffer: 2 }),
        (BYTE.pinned_at(u64::MAX), Error::Overflow { buffer: 2 }),
        (BYTE.with_alignment(u64::MAX), Error::Overflow { buffer: 2 }),
    ] {
        assert_eq!(Planner::new().plan(&[BYTE, BYTE.pinned_at(7), bad]), Err(error));
    }
    let too_much = plan::max_load(&[BYTE, Buffer::new(0..1, u64::MAX)]);
    assert_eq!(too_much, Err(Error::Overflow { buffer: 1 }));
}

#[test]
fn the_checker_names_each_kind_of_fault() {
    let buffers = [BYTE.with_alignment(3), BYTE.pinned_at(1)];
    for (offsets, violation) in [
        (&[0][..], Violation::WrongLength { buffers: 2, offsets: 1 }),
        (&[2, 1], Violation::Misaligned { buffer: 0 }),
        (&[0, 2], Violation::PinMoved { buffer: 1 }),
        (&[u64::MAX, 1], Violation::Overflow { buffer: 0 }),
    ] {
        assert_eq!(plan::check(&buffers, offsets), Err(violation));
    }
    let unaligned = plan::check(&[BYTE.with_alignment(0)], &[0]);
    assert_eq!(unaligned, Err(Violation::Input(Error::ZeroAlignment { buffer: 0 })));
}
