//! The planner and its checker, against naive answers and brute force.
#![no_main]

use std::ops::ControlFlow;

use tensorheap::plan::{self, Budget, Buffer, Error, Outcome, Planner};
use tensorheap_fuzz::Choices;
use test_support::naive_plan;

/// Up to this many buffers, every order is tried.
const FEW: usize = 6;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    let (budget, stop) = (Budget::new(choices.scaled(1 << 18) as u64), choices.one_in(16));
    let slack = choices.below(8) as u64;
    let buffers = &buffers(choices);
    let progress = |_: &_| if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let found = match Planner::new().with_budget(budget).plan_with_progress(buffers, progress) {
        Ok(found) => found,
        Err(error) => return assert!(is_at_fault(buffers, error), "{error}: {buffers:?}"),
    };
    assert_eq!(naive_plan::verified_size(buffers, found.offsets()), found.size());
    assert_eq!(plan::check(buffers, found.offsets()), Ok(found.size()));
    assert!(found.lower_bound() <= found.size());
    assert!(stop || plan::max_load(buffers).unwrap().bytes <= found.lower_bound());

    // No plan, however it was found, is below a bound.
    let capacity = found.size().saturating_sub(slack);
    let fitted = Planner::new().with_budget(budget).with_capacity(capacity).plan(buffers).unwrap();
    assert_eq!(naive_plan::verified_size(buffers, fitted.offsets()), fitted.size());
    let least = match buffers.len() {
        ..=FEW => naive_plan::least_size(buffers),
        len => naive_plan::first_fit_size(buffers, &Vec::from_iter(0..len)),
    };
    let least = least.min(found.size()).min(fitted.size());
    assert!(found.lower_bound().max(fitted.lower_bound()) <= least, "{buffers:?}");
    assert!(fitted.outcome() != Outcome::Impossible || capacity < least, "{buffers:?}");
    let greedy = plan::tflite_micro_size(buffers, || ControlFlow::Continue(())).unwrap();
    assert!(greedy >= Some(found.lower_bound()));
});

fn buffers(choices: &Choices) -> Vec<Buffer> {
    let (most, horizon) = choices.pick(&[(FEW, 6), (FEW, 6), (16, 10), (60, 40)]);
    let (largest, common) = (choices.pick(&[4, 10, 256]), choices.pick(&[1, 1, 2, 3, 16]));
    let [wild, aligned, pinned] = [8, 2, 3].map(|count| choices.one_in(count));
    let number = |usual| if wild { choices.wild(usual) } else { choices.below(usual) as u64 };
    choices.rest(most, || {
        let start = number(horizon);
        let buffer = Buffer::new(start..start.wrapping_add(number(horizon)), number(largest));
        let alignment = if aligned { number(8).wrapping_add(1) } else { common };
        let buffer = buffer.with_alignment(alignment);
        if pinned && choices.one_in(4) {
            buffer.pinned_at(number(2 * largest).wrapping_mul(alignment))
        } else {
            buffer
        }
    })
}

/// Whether the buffers have the fault that `error` names.
fn is_at_fault(buffers: &[Buffer], error: Error) -> bool {
    let pinned = |index: usize| (&buffers[index], buffers[index].pin().unwrap());
    match error {
        Error::ReversedLifetime { buffer } => {
            buffers[buffer].lifetime().start > buffers[buffer].lifetime().end
        }
        Error::ZeroAlignment { buffer } => buffers[buffer].alignment() == 0,
        Error::MisalignedPin { buffer } => pinned(buffer).1 % buffers[buffer].alignment() != 0,
        Error::PinsOverlap { first, second } => naive_plan::collide(pinned(first), pinned(second)),
        Error::Overflow { .. } => {
            let parts =
                buffers.iter().flat_map(|b| [b.size(), b.alignment(), b.pin().unwrap_or(0)]);
            parts.map(u128::from).sum::<u128>() > u64::MAX.into()
        }
        _ => false,
    }
}
