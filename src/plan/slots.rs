//! A rough plan in one pass, to have in hand if planning is stopped at once.

use alloc::collections::BinaryHeap;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::problem::Problem;

/// Gives each item a slot, above every pin, that has the size of the next power of two and that
/// later items of that class use again. If that overflows, each item goes above the one before.
pub(super) fn rough_plan(problem: &Problem) -> Vec<u64> {
    in_slots(problem).unwrap_or_else(|| stacked(problem))
}

fn in_slots(problem: &Problem) -> Option<Vec<u64>> {
    let mut top = problem.top_of_pins();
    // For each class, when each slot falls free and its offset.
    let mut classes = vec![BinaryHeap::<Reverse<(u32, u64)>>::new(); u64::BITS as usize];
    let offsets = problem.items.iter().map(|item| {
        item.pin.or_else(|| {
            let size = item.size.checked_add(item.alignment - 1)?.checked_next_power_of_two()?;
            let slots = &mut classes[size.ilog2() as usize];
            let slot = match slots.peek() {
                Some(&Reverse((free_at, _))) if free_at <= item.start => slots.pop()?.0.1,
                _ => {
                    top = top.checked_add(size)?;
                    top - size
                }
            };
            slots.push(Reverse((item.end, slot)));
            Some(item.align(slot))
        })
    });
    offsets.collect()
}

fn stacked(problem: &Problem) -> Vec<u64> {
    let mut top = problem.top_of_pins();
    let offsets = problem.items.iter().map(|item| {
        item.pin.unwrap_or_else(|| {
            top = item.align(top) + item.size;
            top - item.size
        })
    });
    offsets.collect()
}
