//! Greedy plans built from the bottom up: the lowest ledge takes the first item that fits on it.

use alloc::collections::BinaryHeap;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use super::meter::{Halt, Meter};
use super::problem::Problem;

/// Packs one problem again and again, in any order of preference. No step looks at an item's
/// neighbours, so the cost does not grow with the number of items that are live together.
pub(super) struct Skyline {
    /// For each item, its leaf in the tree of [`Waiting`] items.
    leaves: Vec<u32>,
}

impl Skyline {
    pub fn new(problem: &Problem, meter: &mut Meter<'_>) -> Result<Self, Halt> {
        let mut points: Vec<_> = problem.items.iter().map(|i| [i.start, i.end]).zip(0..).collect();
        let width = points.len().next_power_of_two();
        for depth in 0..width.ilog2() as usize {
            let half = width >> (depth + 1);
            for node in points.chunks_mut(2 * half).filter(|node| node.len() > half) {
                meter.spend(6 * node.len())?;
                node.select_nth_unstable_by_key(half, |&(span, item)| (span[depth % 2], item));
            }
        }
        let mut leaves = vec![0; points.len()];
        for (leaf, &(_, item)) in (width as u32..).zip(&points) {
            leaves[item as usize] = leaf;
        }
        Ok(Self { leaves })
    }

    /// Earlier items of `order` are preferred. All that are not pinned go above all that are.
    pub fn pack(
        &self,
        problem: &Problem,
        order: &[u32],
        meter: &mut Meter<'_>,
    ) -> Result<Vec<u64>, Halt> {
        meter.spend_on_sort(order.len())?;
        let mut offsets: Vec<_> = problem.items.iter().map(|item| item.pin.unwrap_or(0)).collect();
        let mut waiting = Waiting::new(problem, order, &self.leaves);
        let mut ledges = Ledges::new(problem.loads.len() as u32, problem.top_of_pins());
        while !waiting.is_empty() {
            let (ledge, height) = ledges.take_lowest();
            let (rank, visited) = waiting.first_within(&ledge);
            meter.spend(150 + 8 * visited)?;
            let Some(rank) = rank else {
                ledges.set(ledge.clone(), ledges.lower_neighbour(&ledge));
                continue;
            };
            let index = order[rank as usize] as usize;
            let item = &problem.items[index];
            offsets[index] = item.align(height);
            waiting.remove(self.leaves[index] as usize);
            ledges.set(ledge.start..item.start, height);
            ledges.set(item.start..item.end, offsets[index] + item.size);
            ledges.set(item.end..ledge.end, height);
        }
        Ok(offsets)
    }
}

/// The top of what is placed, as runs of sections of one height.
struct Ledges {
    /// Valid at the first and the last section of each ledge.
    ends: Vec<Ledge>,
    /// Heights and starts, of which some are stale.
    lowest: BinaryHeap<Reverse<(u64, u32)>>,
}

#[derive(Clone, Default)]
struct Ledge {
    span: Range<u32>,
    height: u64,
}

impl Ledges {
    fn new(sections: u32, height: u64) -> Self {
        let ends = vec![Ledge::default(); sections as usize];
        let mut ledges = Self { ends, lowest: BinaryHeap::new() };
        ledges.set(0..sections, height);
        ledges
    }

    fn set(&mut self, span: Range<u32>, height: u64) {
        if !span.is_empty() {
            self.lowest.push(Reverse((height, span.start)));
            for end in [span.start, span.end - 1] {
                self.ends[end as usize] = Ledge { span: span.clone(), height };
            }
        }
    }

    /// Removes the lowest ledge, with the neighbours that are level with it. The caller sets all of
    /// its sections again.
    fn take_lowest(&mut self) -> (Range<u32>, u64) {
        loop {
            let Reverse((height, start)) = self.lowest.pop().expect("ledges cover every section");
            // Level ledges leave the heap from left to right, so only those to the right can join.
            let mut end = start;
            while let Some(ledge) = self.ends.get_mut(end as usize)
                && (ledge.span.start, ledge.height) == (end, height)
                && !ledge.span.is_empty()
            {
                end = core::mem::take(ledge).span.end;
            }
            if end > start {
                return (start..end, height);
            }
        }
    }

    fn lower_neighbour(&self, span: &Range<u32>) -> u64 {
        let sides = [span.start.checked_sub(1), Some(span.end)].into_iter().flatten();
        let heights = sides.filter_map(|side| Some(self.ends.get(side as usize)?.height));
        heights.min().expect("every item fits on a ledge that spans all time")
    }
}

/// The items that are not placed yet, as a k-d tree over their starts and ends. The root is node 1.
struct Waiting(Vec<Node>);

/// Describes the waiting items below a node.
#[derive(Clone, Copy, PartialEq)]
struct Node {
    /// The least position in the order, and that item's span.
    rank: u32,
    start: u32,
    end: u32,
    latest_start: u32,
    earliest_end: u32,
}

impl Node {
    const EMPTY: Self =
        Self { rank: u32::MAX, start: 0, end: 0, latest_start: 0, earliest_end: u32::MAX };

    fn join(self, other: Self) -> Self {
        Self {
            latest_start: self.latest_start.max(other.latest_start),
            earliest_end: self.earliest_end.min(other.earliest_end),
            ..if self.rank < other.rank { self } else { other }
        }
    }
}

impl Waiting {
    fn new(problem: &Problem, order: &[u32], leaves: &[u32]) -> Self {
        let width = order.len().next_power_of_two();
        let mut nodes = vec![Node::EMPTY; 2 * width];
        for (rank, &index) in (0..).zip(order) {
            let item = &problem.items[index as usize];
            if item.pin.is_none() {
                let (start, end) = (item.start, item.end);
                nodes[leaves[index as usize] as usize] =
                    Node { rank, start, end, latest_start: start, earliest_end: end };
            }
        }
        for node in (1..width).rev() {
            nodes[node] = nodes[2 * node].join(nodes[2 * node + 1]);
        }
        Self(nodes)
    }

    fn is_empty(&self) -> bool {
        self.0[1] == Node::EMPTY
    }

    fn remove(&mut self, mut node: usize) {
        let mut new = Node::EMPTY;
        while node > 0 && self.0[node] != new {
            self.0[node] = new;
            new = new.join(self.0[node ^ 1]);
            node /= 2;
        }
    }

    /// The least rank among the items that lie within `span`, and the number of nodes visited.
    fn first_within(&self, span: &Range<u32>) -> (Option<u32>, usize) {
        let (mut first, mut visited) = (u32::MAX, 0);
        // One sibling waits for each level of the tree.
        let (mut stack, mut depth) = ([1u32; 33], 1);
        while depth > 0 {
            (depth, visited) = (depth - 1, visited + 1);
            let index = stack[depth];
            let node = &self.0[index as usize];
            if node.rank >= first || node.latest_start < span.start || node.earliest_end > span.end
            {
                continue;
            }
            if span.start <= node.start && node.end <= span.end {
                first = node.rank;
            } else {
                let better = 2 * index + u32::from(self.0[2 * index as usize].rank != node.rank);
                (stack[depth], stack[depth + 1]) = (better ^ 1, better);
                depth += 2;
            }
        }
        ((first != u32::MAX).then_some(first), visited)
    }
}
