//! What sizes and alignments alone say about the peak.

use alloc::collections::BinaryHeap;

use super::problem::{Item, Problem};

/// The greatest load, counting the padding that the items' common alignment forces on all but the
/// topmost of a section.
pub(super) fn lower_bound(problem: &Problem) -> u64 {
    let alignment = common_alignment(&problem.items);
    let mut changes = alloc::vec![0u64; problem.loads.len() + 1];
    let mut paddings = BinaryHeap::new();
    let mut items = problem.items.iter().peekable();
    let (mut padding, mut bound) = (0, problem.least_peak);
    for (section, load) in problem.loads.iter().enumerate() {
        padding -= changes[section];
        while let Some(item) = items.next_if(|item| item.span().start == section) {
            let own = item.size.next_multiple_of(alignment) - item.size;
            if own > 0 {
                padding += own;
                changes[item.span().end] += own;
                paddings.push((own, item.span().end));
            }
        }
        while paddings.peek().is_some_and(|&(_, end)| end <= section) {
            paddings.pop();
        }
        bound = bound.max(load + padding - paddings.peek().map_or(0, |&(most, _)| most));
    }
    bound
}

/// The greatest number that divides every offset.
pub(super) fn common_alignment(items: &[Item]) -> u64 {
    items.iter().map(|item| item.alignment).fold(0, gcd).max(1)
}

/// A number that divides the peak of every plan in which no item can move down.
pub(super) fn granule(items: &[Item]) -> u64 {
    let granule = items.iter().flat_map(|item| [item.size, item.pin.unwrap_or(0)]).fold(0, gcd);
    let alignments = items.iter().map(|item| item.alignment).filter(|&alignment| alignment > 1);
    if alignments.clone().all(|alignment| granule % alignment == 0) {
        granule
    } else {
        alignments.fold(granule, gcd)
    }
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}
