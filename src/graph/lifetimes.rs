//! From an order of operators to the blocks of memory that they need.

use super::builder::Kind;
use super::tensors::Tensors;
use super::{Graph, Operator};
use crate::arena::{Memory, TensorId};
use crate::plan::{Buffer, Overlap};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

/// The bytes of one whole tensor, and of those that take them over in place.
#[derive(Debug)]
pub(super) struct Block {
    pub(super) owner: TensorId,
    pub(super) steps: Range<usize>,
    pub(super) size: usize,
    alignment: usize,
    /// The memory that it must be in.
    pub(super) memory: Option<Memory>,
    /// The bytes that operators read and write in it during one run.
    pub(super) traffic: u64,
}

impl Block {
    pub(super) fn buffer(&self) -> Buffer {
        let lifetime = self.steps.start as u64..self.steps.end as u64;
        Buffer::new(lifetime, self.size as u64).with_alignment(self.alignment as u64)
    }
}

#[derive(Debug)]
pub(super) struct Lifetimes {
    pub(super) blocks: Vec<Block>,
    /// For each whole tensor that takes space: its block and its offset there.
    pub(super) homes: Vec<Option<(usize, usize)>>,
    /// For each whole tensor, the steps in which it is needed.
    pub(super) steps: Vec<Range<usize>>,
    /// The blocks that may share bytes, in the order of the steps in which they do.
    pub(super) overlaps: Vec<Overlap>,
}

/// A test of whether exactly one operand of `operator` lies in a whole tensor that it touches.
fn mentioned_once(operator: &Operator, tensors: &Tensors) -> impl Fn(TensorId) -> bool + use<> {
    let mut mentions: Vec<_> = operator.operands().map(|id| tensors[id].whole).collect();
    mentions.sort_unstable();
    move |id| mentions.get(mentions.partition_point(|&other| other < id) + 1) != Some(&id)
}

/// The overlapping pairs of `operator` that can share bytes, provided that it is the last to touch
/// the input and the first to touch the output.
pub(super) fn overlappable_pairs(
    operator: &Operator,
    tensors: &Tensors,
) -> Vec<(TensorId, TensorId, usize)> {
    if operator.overlaps.is_empty() {
        return Vec::new();
    }
    let is_mentioned_once = mentioned_once(operator, tensors);
    let can_overlap = |&(input, output, _): &(TensorId, TensorId, usize)| {
        let (from, to) = (&tensors[tensors[input].whole], &tensors[tensors[output].whole]);
        from.kind != Kind::State
            && !from.lasts
            && is_mentioned_once(from.whole)
            && to.kind == Kind::Computed
            && is_mentioned_once(to.whole)
    };
    operator.overlaps.iter().copied().filter(can_overlap).collect()
}

/// The whole tensors `(source, result)` of those in-place pairs of `operator` that can share bytes,
/// provided that it is the last to touch the source. Each comes with the offset within the source.
pub(super) fn shareable_pairs(
    operator: &Operator,
    tensors: &Tensors,
) -> Vec<(TensorId, TensorId, usize)> {
    if operator.pairs.is_empty() {
        return Vec::new();
    }
    let is_mentioned_once = mentioned_once(operator, tensors);
    let shareable = |&(source, result): &(TensorId, TensorId)| {
        let (from, to) = (&tensors[tensors[source].whole], &tensors[tensors[result].whole]);
        let offset = tensors[source].bytes.start;
        (from.kind != Kind::State
            && !from.lasts
            && is_mentioned_once(from.whole)
            && to.kind == Kind::Computed
            && !to.bytes.is_empty()
            && to.bytes == tensors[result].bytes
            && offset.is_multiple_of(to.alignment))
        .then_some((from.whole, to.whole, offset))
    };
    operator.pairs.iter().filter_map(shareable).collect()
}

impl Lifetimes {
    /// `order` lists the indices of the operators, each after those that it depends on.
    pub(super) fn new(graph: &Graph, tensors: &Tensors, order: &[usize]) -> Self {
        let steps = needed_steps(graph, tensors, order);
        let mut this = Self {
            blocks: Vec::new(),
            homes: vec![None; tensors.len()],
            steps,
            overlaps: Vec::new(),
        };
        for id in tensors.in_arena().filter(|&id| tensors[id].kind != Kind::Computed) {
            this.block_of(tensors, id);
        }
        for (step, &index) in order.iter().enumerate() {
            let operator = &graph.operators[index];
            for (source, result, offset) in shareable_pairs(operator, tensors) {
                if this.steps[source.index()].end == step + 1 {
                    this.share(tensors, source, result, offset);
                }
            }
            for id in operator.operands().filter(|&id| tensors[id].kind != Kind::Constant) {
                let block = this.block_of(tensors, tensors[id].whole);
                block.traffic = block.traffic.saturating_add(tensors[id].bytes.len() as u64);
            }
        }
        // An empty output needs no writer.
        for id in tensors.in_arena().filter(|&id| tensors[id].lasts) {
            this.block_of(tensors, id);
        }
        for (step, &index) in order.iter().enumerate() {
            for pair in overlappable_pairs(&graph.operators[index], tensors) {
                this.overlaps.extend(this.overlap(tensors, step, pair));
            }
        }
        this
    }

    /// The overlap of the blocks of a pair, if `step` is the last of one and the first of the other.
    fn overlap(
        &self,
        tensors: &Tensors,
        step: usize,
        (input, output, distance): (TensorId, TensorId, usize),
    ) -> Option<Overlap> {
        let locate = |id: TensorId| {
            let (block, start) = self.homes[tensors[id].whole.index()]?;
            Some((block, (start + tensors[id].bytes.start) as u64))
        };
        let ((input, input_start), (output, output_start)) = (locate(input)?, locate(output)?);
        let distance = output_start.saturating_add(distance as u64).saturating_sub(input_start);
        (self.blocks[input].steps.end == step + 1 && self.blocks[output].steps.start == step)
            .then_some(Overlap::new(input, output, distance))
    }

    /// The most bytes that are live in one step, if every overlap is used in full.
    pub(super) fn peak(&self) -> u64 {
        let steps = self.blocks.iter().map(|block| block.steps.end).max().unwrap_or(0);
        let mut changes = vec![0_i64; steps + 1];
        let mut add = |steps: Range<usize>, bytes: i64| {
            changes[steps.start] += bytes;
            changes[steps.end] -= bytes;
        };
        self.blocks.iter().for_each(|block| add(block.steps.clone(), block.size as i64));
        for overlap in &self.overlaps {
            let (input, output) = (&self.blocks[overlap.input], &self.blocks[overlap.output]);
            let shared =
                (output.size as u64).saturating_sub(overlap.distance).min(input.size as u64);
            add(output.steps.start..input.steps.end, -(shared as i64));
        }
        let (mut live, mut peak) = (0, 0);
        for change in changes {
            live += change;
            peak = peak.max(live);
        }
        peak as u64
    }

    /// The block of the whole tensor `id`: a new one, if it has none yet.
    fn block_of(&mut self, tensors: &Tensors, id: TensorId) -> &mut Block {
        let (block, _) = *self.homes[id.index()].get_or_insert_with(|| {
            self.blocks.push(Block {
                owner: id,
                steps: self.steps[id.index()].clone(),
                size: tensors[id].footprint(),
                alignment: tensors[id].alignment,
                memory: tensors[id].memory,
                traffic: 0,
            });
            (self.blocks.len() - 1, 0)
        });
        &mut self.blocks[block]
    }

    /// Puts `result` at `offset` within `source`, unless its memory or alignment forbids that.
    fn share(&mut self, tensors: &Tensors, source: TensorId, result: TensorId, offset: usize) {
        let Some((index, start)) = self.homes[source.index()] else { return };
        let (block, tensor, offset) = (&mut self.blocks[index], &tensors[result], start + offset);
        let memories_differ = block.memory.zip(tensor.memory).is_some_and(|(a, b)| a != b);
        // An empty view of the result can be touched before the result is written.
        let has_block = self.homes[result.index()].is_some();
        if memories_differ || has_block || offset % tensor.alignment != 0 {
            return;
        }
        block.steps.end = block.steps.end.max(self.steps[result.index()].end);
        block.size = block.size.max(offset + tensor.footprint());
        block.alignment = block.alignment.max(tensor.alignment);
        block.memory = block.memory.or(tensor.memory);
        self.homes[result.index()] = Some((index, offset));
    }
}

/// For each whole tensor, the steps from its first use to its last. A run has at least one step.
fn needed_steps(graph: &Graph, tensors: &Tensors, order: &[usize]) -> Vec<Range<usize>> {
    let mut steps = vec![0..0; tensors.len()];
    let mut touch = |id: TensorId, step: usize| {
        let span = &mut steps[tensors[id].whole.index()];
        let start = if span.end == 0 { step } else { span.start };
        *span = start..step + 1;
    };
    for id in tensors.in_arena().filter(|&id| tensors[id].kind != Kind::Computed) {
        touch(id, 0);
    }
    for (step, &index) in order.iter().enumerate() {
        graph.operators[index].operands().for_each(|id| touch(id, step));
    }
    for id in tensors.in_arena().filter(|&id| tensors[id].lasts || tensors[id].kind == Kind::State)
    {
        touch(id, order.len().saturating_sub(1));
    }
    steps
}
