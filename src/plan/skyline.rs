//! Greedy plans built from the bottom up: each valley takes the first item that fits in it.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::meter::{Halt, WorkMeter};
use super::problem::Problem;

/// Packs one problem again and again, in any order of preference. No step looks at an item's
/// neighbours, so the cost does not grow with the number of items that are live together.
pub(super) struct Skyline {
    /// For each item, its leaf in the tree of [`Waiting`] items.
    leaves: Vec<u32>,
}

impl Skyline {
    pub fn new(problem: &Problem, meter: &mut WorkMeter<'_>) -> Result<Self, Halt> {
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
        meter: &mut WorkMeter<'_>,
    ) -> Result<Vec<u64>, Halt> {
        meter.spend_on_sort(order.len())?;
        let mut offsets: Vec<_> = problem.items.iter().map(|item| item.pin.unwrap_or(0)).collect();
        let mut waiting = Waiting::new(problem, order, &self.leaves);
        let whole = Ledge { span: 0..problem.loads.len() as u32, height: problem.top_of_pins() };
        let mut ledges = Ledges { left: Vec::new(), right: vec![whole] };
        while !waiting.is_empty() {
            let Ledge { span, height } = ledges.take_valley();
            let (rank, visited) = waiting.first_within(&span);
            meter.spend(100 + 6 * visited)?;
            let Some(rank) = rank else {
                ledges.put(span, ledges.rim());
                continue;
            };
            let index = order[rank as usize] as usize;
            let item = &problem.items[index];
            offsets[index] = item.align(height);
            waiting.remove(self.leaves[index] as usize);
            ledges.put(item.end..span.end, height);
            ledges.put(item.start..item.end, offsets[index] + item.size);
            ledges.put(span.start..item.start, height);
        }
        Ok(offsets)
    }
}

/// The top of what is placed, on either side of a cursor, nearest last.
///
/// Valleys do not affect each other, so the cursor stays at the leftmost, which keeps its data in
/// the cache.
struct Ledges {
    /// Each is lower than the one before.
    left: Vec<Ledge>,
    right: Vec<Ledge>,
}

/// A run of sections of one height.
struct Ledge {
    span: Range<u32>,
    height: u64,
}

impl Ledges {
    /// Removes the leftmost ledge that is lower than both its neighbours.
    fn take_valley(&mut self) -> Ledge {
        let mut valley = self.left.pop().or_else(|| self.right.pop()).expect("ledges cover time");
        while let Some(next) = self.right.pop_if(|next| next.height <= valley.height) {
            if next.height == valley.height {
                valley.span.end = next.span.end;
            } else {
                self.left.push(core::mem::replace(&mut valley, next));
            }
        }
        valley
    }

    /// Fills the gap that a valley left, from right to left.
    fn put(&mut self, span: Range<u32>, height: u64) {
        if !span.is_empty() {
            self.right.push(Ledge { span, height });
        }
    }

    /// The lower of the heights beside the gap.
    fn rim(&self) -> u64 {
        let heights = self.left.last().into_iter().chain(self.right.last()).map(|side| side.height);
        heights.min().expect("every item fits in a valley that spans all time")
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
