//! Chooses the blocks that go to fast memory, and their offsets there.

use super::lifetimes::Block;
use super::search::search;
use super::{Graph, GraphError};
use crate::arena::Memory;
use crate::plan::{Budget, Planner};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

/// For each block, its offset in fast memory if it goes there.
pub(super) fn fast_offsets(
    graph: &Graph,
    blocks: &[Block],
) -> Result<Vec<Option<u64>>, GraphError> {
    let capacity = graph.fast_capacity as u64;
    let fit = |chosen: &[usize], budget| {
        let buffers: Vec<_> = chosen.iter().map(|&index| blocks[index].buffer()).collect();
        let planner = Planner::new().with_capacity(capacity).with_budget(budget);
        search(&planner, &buffers, &[], |buffer| graph.name(blocks[chosen[buffer]].owner))
    };
    let fits = |index: usize, offset: u64| offset + blocks[index].size as u64 <= capacity;

    let mut chosen = choose(blocks, capacity);
    let required = chosen.partition_point(|&index| blocks[index].memory.is_some());
    loop {
        let is_last_try = chosen.len() == required;
        let plan = fit(&chosen, if is_last_try { Budget::DEFAULT } else { Budget::BRIEF })?;
        let placed = || chosen.iter().copied().zip(plan.offsets().iter().copied());
        match placed().take(required).find(|&(index, offset)| !fits(index, offset)) {
            // Whatever else sticks out goes to main memory.
            None => {
                let mut offsets = vec![None; blocks.len()];
                placed().for_each(|(index, offset)| {
                    offsets[index] = fits(index, offset).then_some(offset)
                });
                return Ok(offsets);
            }
            Some((index, _)) if is_last_try => {
                let (tensor, capacity) = (graph.name(blocks[index].owner), graph.fast_capacity);
                return Err(GraphError::FastMemoryFull { tensor, needed: plan.size(), capacity });
            }
            Some(_) => chosen.truncate(required + (chosen.len() - required) / 2),
        }
    }
}

/// Chooses the blocks that must be fast, and then others by their traffic for each byte and step
/// that they take up. A block is skipped if it would raise the live bytes above `capacity`.
fn choose(blocks: &[Block], capacity: u64) -> Vec<usize> {
    let mut chosen: Vec<_> =
        (0..blocks.len()).filter(|&index| blocks[index].memory == Some(Memory::Fast)).collect();
    if capacity == 0 {
        return chosen;
    }
    let mut load = LoadTree::new(blocks.iter().map(|block| block.steps.end).max().unwrap_or(0));
    for &index in &chosen {
        load.add(&blocks[index].steps, blocks[index].size as i64);
    }
    let mut free: Vec<_> = (0..blocks.len())
        .filter(|&index| blocks[index].memory.is_none() && blocks[index].size > 0)
        .collect();
    free.sort_by_cached_key(|&index| {
        let Block { traffic, size, ref steps, .. } = blocks[index];
        core::cmp::Reverse((
            (u128::from(traffic) << 32) / (size as u128 * steps.len() as u128),
            size,
        ))
    });
    for index in free {
        let Block { size, ref steps, .. } = blocks[index];
        load.add(steps, size as i64);
        if load.peak() <= capacity {
            chosen.push(index);
        } else {
            load.add(steps, -(size as i64));
        }
    }
    chosen
}

/// The live bytes over time, as a binary tree over the changes from step to step.
struct LoadTree {
    /// The sum of the changes under each node, and the highest running sum among them.
    nodes: Vec<(i64, i64)>,
}

impl LoadTree {
    fn new(steps: usize) -> Self {
        Self { nodes: vec![(0, 0); 2 * (steps + 1).next_power_of_two()] }
    }

    fn add(&mut self, steps: &Range<usize>, bytes: i64) {
        for (step, change) in [(steps.start, bytes), (steps.end, -bytes)] {
            let mut node = self.nodes.len() / 2 + step;
            let sum = self.nodes[node].0 + change;
            self.nodes[node] = (sum, sum);
            while node > 1 {
                node /= 2;
                let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
                self.nodes[node] = (left.0 + right.0, left.1.max(left.0 + right.1));
            }
        }
    }

    fn peak(&self) -> u64 {
        self.nodes[1].1 as u64
    }
}
