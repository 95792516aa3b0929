//! What sizes and alignments alone say about the arena size.

use alloc::collections::BinaryHeap;
use alloc::vec;

use super::problem::{Item, Problem};

/// How many different alignments the lower bound looks at, since each costs a pass.
const MAX_ALIGNMENTS: usize = 8;

/// An arena size below which there is no plan. It is at least the greatest load.
pub(super) fn lower_bound(problem: &Problem) -> u64 {
    let mut alignments = vec![common_alignment(&problem.items)];
    for item in &problem.items {
        if alignments.len() < MAX_ALIGNMENTS && !alignments.contains(&item.alignment) {
            alignments.push(item.alignment);
        }
    }
    let loads = alignments.into_iter().map(|alignment| padded_load(problem, alignment));
    loads.fold(problem.least_arena_size, u64::max)
}

/// The greatest load of the items that start at a multiple of `alignment`. All but the topmost of
/// a section are padded up to the next multiple.
fn padded_load(problem: &Problem, alignment: u64) -> u64 {
    let mut ending = vec![0; problem.loads.len() + 1];
    let mut paddings = BinaryHeap::new();
    let mut items = problem.items.iter().filter(|item| item.alignment % alignment == 0).peekable();
    let (mut load, mut greatest) = (0, 0);
    for section in 0..problem.loads.len() {
        load -= ending[section];
        while let Some(item) = items.next_if(|item| item.span().start == section) {
            let padded = item.size.next_multiple_of(alignment);
            load += padded;
            ending[item.span().end] += padded;
            paddings.extend((padded > item.size).then_some((padded - item.size, item.span().end)));
        }
        while paddings.peek().is_some_and(|&(_, end)| end <= section) {
            paddings.pop();
        }
        greatest = greatest.max(load - paddings.peek().map_or(0, |&(most, _)| most));
    }
    greatest
}

/// The greatest number that divides every offset.
pub(super) fn common_alignment(items: &[Item]) -> u64 {
    items.iter().map(|item| item.alignment).fold(0, gcd).max(1)
}

/// A number that divides the arena size of every plan in which no item can move down.
pub(super) fn granule(items: &[Item]) -> u64 {
    let granule = items.iter().flat_map(|item| [item.size, item.pin.unwrap_or(0)]).fold(0, gcd);
    let alignments = items.iter().map(|item| item.alignment).filter(|&alignment| alignment > 1);
    if alignments.clone().all(|alignment| granule % alignment == 0) {
        granule
    } else {
        alignments.fold(granule, gcd)
    }
}

pub(super) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}
