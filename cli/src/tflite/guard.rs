//! The trials that show at start-up whether a plan's overlaps suit the target's kernels.
//!
//! A trial is two models of one operator, on the weights of the real one. The *whole* has the real
//! shapes and offsets, so it takes the kernel's real path. The *part* has fewer rows and no overlap,
//! and is run over the same input piece by piece. `write/guard.h` compares what they give.

use super::contents::{Node, Tensor};
use super::footprint::{rounded, scratch_room};
use super::op::Op;
use super::persistent::added_operator;
use super::window::{Axis, Geometry};
use super::{Footprint, Model, Timeline};
use crate::target::{Libraries, Target, WordSize};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub(crate) struct Guard {
    pub(super) trials: Vec<Trial>,
    /// A hash of what they try.
    digest: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Trial {
    /// Its index in the main subgraph.
    pub(super) operator: usize,
    /// Each tensor once, the output first.
    pub(super) operands: Vec<Operand>,
    pub(super) crop: Crop,
}

#[derive(Clone, Debug)]
pub(super) struct Operand {
    pub(super) tensor: usize,
    pub(super) offset: Option<u64>,
    /// Its shape in the part, if that is another.
    pub(super) part_shape: Option<Vec<i32>>,
}

/// How the part slides over the whole. Rows count along the outermost axis that has several.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crop {
    rows: u64,
    part_rows: u64,
    stride: u64,
    output_rows: u64,
    /// The output rows of the part that its own edges do not spoil.
    first_good: u64,
    end_good: u64,
}

impl Crop {
    /// For an operator that is not cut.
    const NONE: Self =
        Self { rows: 1, part_rows: 1, stride: 1, output_rows: 1, first_good: 0, end_good: 1 };

    pub(super) fn words(self) -> [u32; 6] {
        [self.rows, self.part_rows, self.stride, self.output_rows, self.first_good, self.end_good]
            .map(|count| count as u32)
    }
}

impl Guard {
    /// Of the table in the options of the guard's operator.
    pub(super) const VERSION: u32 = 1;

    /// The name of its operator. One that passed for another model does not let this one load.
    pub(super) fn name(&self) -> String {
        format!("{}_{:016x}", Op::tensorheap_guard.row().name, self.digest)
    }

    pub(crate) fn trial_count(&self) -> usize {
        self.trials.len()
    }
}

impl Model {
    /// The operators of the main subgraph whose output has bytes in common with an input.
    pub(crate) fn overlapped_operators(
        &self,
        timeline: &Timeline,
        offsets: &[Option<u64>],
        libraries: Libraries,
    ) -> Vec<usize> {
        let bytes = |entry: usize| {
            let start = offsets[timeline.tensors[entry]]?;
            Some(start..start.saturating_add(timeline.entries[entry].size))
        };
        let overlaps = timeline.overlaps(&self.contents, libraries).into_iter();
        let used = overlaps.filter_map(|overlap| {
            let (input, output) = (bytes(overlap.input)?, bytes(overlap.output)?);
            let step = timeline.entries[overlap.output].lifetime.start;
            let runs = &timeline.runs[0];
            let run =
                runs.partition_point(|run| run.steps.as_ref().is_some_and(|it| it.start < step));
            (input.start < output.end && output.start < input.end).then(|| runs[run].operator)
        });
        let mut operators: Vec<_> = used.collect();
        operators.dedup();
        operators
    }

    /// The guard for these `operators` under the plan `offsets`. Its trials run in the model's
    /// arena, so `footprints` grow by what they need, and by the guard's operator if it is new.
    pub(crate) fn guard(
        &self,
        operators: &[usize],
        offsets: &[Option<u64>],
        word: WordSize,
        footprints: &mut [Footprint],
    ) -> Guard {
        let mut distinct = BTreeMap::new();
        for &operator in operators {
            distinct.entry(signature(self.contents.node(0, operator), offsets)).or_insert(operator);
        }
        let mut trial = |&operator: &usize| {
            let node = self.contents.node(0, operator);
            let need = |part: &Part, build| part.bytes(node, Target { build, word });
            let mut part = Part::whole(node, offsets);
            while footprints.iter().any(|it| need(&part, it.build) > it.head)
                && let Some(smaller) = self.shortened(node, &part)
            {
                part = smaller;
            }
            footprints.iter_mut().for_each(|it| it.loading = it.loading.max(need(&part, it.build)));
            Trial { operator, operands: part.operands, crop: part.crop }
        };
        let trials = distinct.values().map(&mut trial).collect();
        let added = if self.is_guarded() { 0 } else { added_operator(Op::tensorheap_guard, word) };
        footprints.iter_mut().for_each(|it| it.persistent = it.persistent.saturating_add(added));
        // FNV-1a, a word at a time.
        let mix = |hash: u64, &word: &u64| (hash ^ word).wrapping_mul(0x100_0000_01b3);
        Guard { trials, digest: distinct.keys().flatten().fold(0xcbf2_9ce4_8422_2325, mix) }
    }

    /// A part with about a quarter fewer rows, if there is one.
    fn shortened(&self, node: Node<'_>, part: &Part) -> Option<Part> {
        let (output, paddings) = (node.output(0)?, self.paddings(node));
        let is_elementwise = part.geometry.is_none() && !matches!(node.op()?, Op::PAD | Op::PADV2);
        let input = if is_elementwise { output } else { node.input(0)? };
        let axis =
            input.shape.iter().zip(&output.shape).position(|(&from, &to)| from.max(to) > 1)?;
        let (rows, output_rows) = (input.shape[axis] as u64, output.shape[axis] as u64);
        let mut geometry = part.geometry;
        let window: Option<&mut Axis> = match (&mut geometry, axis) {
            (None, _) | (_, 0) => None,
            (Some(geometry), 1) => Some(&mut geometry.rows),
            (Some(geometry), 2) => Some(&mut geometry.columns),
            _ => return None,
        };
        // The part has to be padded as the whole is, so it is shorter by whole strides.
        let stride = window.as_ref().map_or(1, |window| window.stride);
        let before = if part.crop.rows == rows { part.crop.part_rows } else { rows };
        let part_rows = before.checked_sub(before.div_ceil(4).next_multiple_of(stride))?;
        let (made, first_good, end_good) = match window {
            _ if part_rows == 0 => return None,
            Some(window) => {
                *window = window.over(part_rows)?;
                let last_good = (part_rows + window.padding).checked_sub(window.reach())? / stride;
                (window.output, window.padding.div_ceil(stride), last_good + 1)
            }
            None if is_elementwise || part.geometry.is_some() => (part_rows, 0, part_rows),
            None => {
                let [before, after] = paddings?[axis];
                (before + part_rows + after, before, before + part_rows)
            }
        };

        let mut operands = part.operands.clone();
        let inner = output.shape.len() - axis;
        let sliding = if is_elementwise { operands.len() } else { 2 };
        for (index, operand) in operands.iter_mut().enumerate().take(sliding) {
            let tensor = &node.model.tensors[operand.tensor];
            // An operand that is broadcast along the axis stays whole.
            let Some(own) = tensor.shape.len().checked_sub(inner) else { continue };
            let (old, new) = if index == 0 { (output_rows, made) } else { (rows, part_rows) };
            if tensor.shape[own] != 1 {
                operand.offset.filter(|_| tensor.shape[own] as u64 == old)?;
                let shape = operand.part_shape.insert(tensor.shape.clone());
                shape[own] = new as i32;
            }
        }
        let crop = Crop { rows, part_rows, stride, output_rows, first_good, end_good };
        (first_good < end_good).then_some(Part { operands, crop, geometry })
    }
}

/// A trial's second model.
struct Part {
    operands: Vec<Operand>,
    crop: Crop,
    geometry: Option<Geometry>,
}

impl Part {
    fn whole(node: Node<'_>, offsets: &[Option<u64>]) -> Self {
        let mut operands: Vec<Operand> = Vec::new();
        for &tensor in node.operator.outputs.iter().chain(node.operator.inputs.iter().flatten()) {
            if operands.iter().all(|operand| operand.tensor != tensor) {
                operands.push(Operand { tensor, offset: offsets[tensor], part_shape: None });
            }
        }
        Self { operands, crop: Crop::NONE, geometry: Geometry::of(node) }
    }

    /// The head that it needs.
    fn bytes(&self, node: Node<'_>, target: Target) -> u64 {
        let size = |operand: &Operand| {
            let tensor = &node.model.tensors[operand.tensor];
            let shape = operand.part_shape.as_ref().unwrap_or(&tensor.shape);
            let element = tensor.bytes() / tensor.elements.max(1);
            rounded(shape.iter().fold(element, |bytes, &size| bytes.saturating_mul(size as u64)))
        };
        let placed = self.operands.iter().filter(|operand| operand.offset.is_some());
        placed.map(size).fold(scratch_room(node, self.geometry, target), u64::saturating_add)
    }
}

/// All that decides which path a kernel takes, and whether it is right. Equal operators share a trial.
fn signature(node: Node<'_>, offsets: &[Option<u64>]) -> Vec<u64> {
    let described = |tensor: &Tensor| {
        let head = [tensor.type_code.into(), tensor.shape.len() as u64];
        Vec::from_iter(head.into_iter().chain(tensor.shape.iter().map(|&size| size as u64)))
    };
    let mut words = vec![node.op().map_or(0, |op| op.row().code as u64)];
    words.extend(node.outputs().chain(node.inputs()).flat_map(described));
    let axes = Geometry::of(node).into_iter().flat_map(|it| [it.rows, it.columns]);
    words.extend(axes.flat_map(|axis| [axis.filter, axis.stride, axis.dilation, axis.padding]));
    let output = offsets[node.operator.outputs[0]].unwrap_or(0);
    let inputs = node.operator.inputs.iter().flatten().filter_map(|&input| offsets[input]);
    words.extend(inputs.map(|input| input.wrapping_sub(output)));
    words
}
