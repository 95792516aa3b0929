//! The operators that only copy a run of bytes, so that one side can lie inside the other.
//!
//! Each byte is then copied onto itself. No library that we model has its own kernel for these, and
//! the reference kernels copy with `memcpy` or a plain loop, and touch nothing else.

use super::attributes::Attributes;
use super::contents::{Node, Tensor};
use super::op::Op;
use super::{Model, Timeline};
use crate::sharing::View;

impl Model {
    /// The entries that hold the same values as a part of another. The pieces of concatenations
    /// come first: a tensor that is both a cut and a piece saves more as a piece.
    pub(crate) fn views(&self, timeline: &Timeline) -> Vec<View> {
        let nodes = || timeline.nodes(&self.contents).take(timeline.runs[0].len()).map(|it| it.0);
        let pieces = nodes().filter_map(pieces).flatten();
        self.between_entries(timeline, pieces.chain(nodes().filter_map(|node| self.cut(node))))
    }

    /// The views that are the whole of their source, with another shape.
    pub(crate) fn reshapes(&self, timeline: &Timeline) -> Vec<View> {
        let nodes = timeline.nodes(&self.contents).take(timeline.runs[0].len()).map(|it| it.0);
        let reshapes = nodes.filter(|&node| is_reshape(node)).filter_map(|node| self.cut(node));
        self.between_entries(timeline, reshapes)
    }

    /// Renumbers views of tensors. It drops those whose values could change.
    fn between_entries(&self, timeline: &Timeline, views: impl Iterator<Item = View>) -> Vec<View> {
        let writes = self.contents.writes();
        let entry = |tensor: usize| timeline.entry_of(tensor).filter(|_| writes[tensor] == 1);
        let renumber = |view: View| {
            let (part, whole) = (entry(view.part)?, entry(view.whole)?);
            let end = view.offset.checked_add(timeline.entries[part].size)?;
            (end <= timeline.entries[whole].size).then_some(View { part, whole, ..view })
        };
        views.filter_map(renumber).collect()
    }

    /// The operator's output, if it is one run of the bytes of its input.
    fn cut(&self, node: Node<'_>) -> Option<View> {
        let (input, output) = (node.input(0)?, node.output(0)?);
        let offset = match (node.op()?, &node.operator.attributes) {
            _ if input.type_code != output.type_code => None,
            _ if is_reshape(node) => (input.elements == output.elements).then_some(0),
            (Op::GATHER, &Attributes::Gather { axis, batch_dimensions: 0 }) => {
                let indices = self.integers(node.input(1)?, output.elements)?;
                let is_run = indices.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
                offset_along(input, axis, *indices.first().filter(|_| is_run)?)
            }
            (Op::STRIDED_SLICE, Attributes::Slice { is_plain: true }) => {
                let operand = |position| self.integers(node.input(position)?, 4);
                let [1, height, width, depth] = input.shape[..] else { return None };
                let begin = operand(1)?;
                let (top, rows) = (*begin.get(1)?, *output.shape.get(1)?);
                let is_rows = begin == [0, top, 0, 0]
                    && operand(2)? == [1, top.checked_add(rows)?.min(height), width, depth]
                    && operand(3)? == [1; 4]
                    && output.shape == [1, rows, width, depth];
                offset_along(input, 1, top).filter(|_| is_rows)
            }
            _ => None,
        }?;
        Some(View { part: node.operator.outputs[0], whole: node.operator.inputs[0]?, offset })
    }
}

fn is_reshape(node: Node<'_>) -> bool {
    matches!(node.op(), Some(Op::RESHAPE | Op::SQUEEZE | Op::EXPAND_DIMS))
}

/// The inputs of a concatenation, if each is one run of the bytes of its output.
fn pieces(node: Node<'_>) -> Option<Vec<View>> {
    let (Op::CONCATENATION, &Attributes::Concatenation { axis, has_activation: false }) =
        (node.op()?, &node.operator.attributes)
    else {
        return None;
    };
    let (output, mut offset) = (node.output(0)?, 0_u64);
    offset_along(output, axis, 0)?;
    let piece = |&input: &Option<usize>| {
        let (part, tensor) = (input?, &node.model.tensors[input?]);
        let view = View { part, whole: node.operator.outputs[0], offset };
        offset = offset.checked_add(tensor.bytes())?;
        let is_copied =
            tensor.type_code == output.type_code && tensor.quantisation == output.quantisation;
        is_copied.then_some(view)
    };
    node.operator.inputs.iter().map(piece).collect()
}

/// Where `index` along `axis` starts, if the tensor has only ones before that axis.
fn offset_along(tensor: &Tensor, axis: i32, index: i32) -> Option<u64> {
    let axis = if axis < 0 { axis + tensor.shape.len() as i32 } else { axis };
    let (outer, rest) = tensor.shape.split_at_checked(axis.try_into().ok()?)?;
    let step = tensor.bytes().checked_div((*rest.first()?).try_into().ok()?)?;
    step.checked_mul(index.try_into().ok()?).filter(|_| outer.iter().all(|&size| size == 1))
}
