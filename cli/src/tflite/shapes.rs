//! Gives each tensor the shape that it has at run time.
//!
//! Most kernels trust the shape that a model stores for their output. The ones here work it out
//! again in `Prepare`, and the runtime sizes the tensor by that. (`BATCH_MATMUL` does so too, but
//! fails if the size changes.)

use super::attributes::Attributes;
use super::contents::{Contents, Node, product};
use super::op::Op;
use super::window::Geometry;

/// No kernel takes more dimensions than this.
const MAX_RANK: usize = 8;

/// Resizes the outputs. The result is a reason why the sizes may still be wrong, if there is one.
pub(super) fn resize(model: &mut Contents) -> Option<String> {
    let mut doubt = None;
    let mut has_grown = vec![false; model.tensors.len()];
    for subgraph in 0..model.subgraphs.len() {
        for index in 0..model.subgraphs[subgraph].operators.len() {
            let node = model.node(subgraph, index);
            let Some(&output) = node.operator.outputs.first() else { continue };
            let cause = match output_shape(node) {
                Shape::Stored => doubt_stored_shapes(node, &has_grown),
                Shape::Unknown => Some("sets the size of its output, and we cannot work that out"),
                Shape::Computed(shape) => {
                    let tensor = &mut model.tensors[output];
                    let stored = tensor.elements;
                    tensor.is_resized = tensor.shape != shape;
                    tensor.set_shape(shape);
                    has_grown[output] = tensor.elements > stored && stored > 0;
                    None
                }
            };
            if let (Some(cause), None) = (cause, &doubt) {
                let kind = model.node(subgraph, index).kind();
                doubt = Some(format!("operator {index} ({kind}) of subgraph {subgraph} {cause}"));
            }
        }
    }
    doubt
}

/// Why a kernel might write more than the stored shapes of its outputs hold.
fn doubt_stored_shapes(node: Node<'_>, has_grown: &[bool]) -> Option<&'static str> {
    let written = node.outputs().map(|output| output.elements).fold(0, u64::saturating_add);
    let mut inputs = node.operator.inputs.iter().flatten();
    let is_open = node.outputs().any(|output| output.shape.is_empty() || output.is_dynamic);
    match node.op() {
        None if is_open => {
            Some("has a kernel that we do not know, and an output with no fixed shape")
        }
        Some(Op::TFLite_Detection_PostProcess) if node.output(0)?.dimensions::<3>().is_none() => {
            Some("has outputs with no stored shape, so it writes past their ends")
        }
        Some(Op::CIRCULAR_BUFFER) if !node.output(0)?.is_variable => {
            Some("keeps its state in an output that is not a variable")
        }
        // These loop over the stored shape of their output, whatever their input.
        Some(Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::AVERAGE_POOL_2D | Op::MAX_POOL_2D) => None,
        _ if inputs
            .any(|&input| has_grown[input] && node.model.tensors[input].elements > written) =>
        {
            Some("reads a tensor that is larger than the model says, so its output may be too")
        }
        _ => None,
    }
}

enum Shape {
    Stored,
    Computed(Vec<i32>),
    Unknown,
}

fn output_shape(node: Node<'_>) -> Shape {
    let rule = match node.op() {
        Some(Op::DEPTH_TO_SPACE) => depth_to_space,
        Some(Op::SPACE_TO_DEPTH) => space_to_depth,
        Some(Op::L2_POOL_2D) => l2_pool,
        Some(Op::GATHER) => gather,
        Some(Op::GATHER_ND) => gather_nd,
        Some(Op::EMBEDDING_LOOKUP) => embedding_lookup,
        Some(Op::RESHAPE) => reshape,
        _ => return Shape::Stored,
    };
    let is_usable =
        node.inputs().chain(node.outputs()).all(|tensor| tensor.shape.len() <= MAX_RANK);
    is_usable.then(|| rule(node)).flatten().map_or(Shape::Unknown, Shape::Computed)
}

fn narrowed(shape: [u64; 4]) -> Option<Vec<i32>> {
    shape.into_iter().map(|size| size.try_into().ok()).collect()
}

fn depth_to_space(node: Node<'_>) -> Option<Vec<i32>> {
    let ([batches, height, width, depth], block) =
        (node.input(0)?.dimensions()?, node.operator.attributes.number()?);
    narrowed([batches, height * block, width * block, depth / block / block])
}

fn space_to_depth(node: Node<'_>) -> Option<Vec<i32>> {
    let ([batches, height, width, depth], block) =
        (node.input(0)?.dimensions()?, node.operator.attributes.number()?);
    narrowed([batches, height / block, width / block, product([depth, block, block])])
}

fn l2_pool(node: Node<'_>) -> Option<Vec<i32>> {
    narrowed(Geometry::of(node)?.output_shape())
}

fn gather(node: Node<'_>) -> Option<Vec<i32>> {
    let (values, indices) = (&node.input(0)?.shape, &node.input(1)?.shape);
    let (axis, batch) = match node.operator.attributes {
        Attributes::Gather { axis, batch_dimensions } => (axis, batch_dimensions),
        _ => (0, 0),
    };
    let from_start =
        |at: i32, rank: usize| usize::try_from(if at < 0 { at + rank as i32 } else { at }).ok();
    let (axis, batch) = (from_start(axis, values.len())?, from_start(batch, indices.len())?);
    Some([values.get(..axis)?, indices.get(batch..)?, values.get(axis + 1..)?].concat())
}

fn gather_nd(node: Node<'_>) -> Option<Vec<i32>> {
    let (&depth, outer) = node.input(1)?.shape.split_last()?;
    Some([outer, node.input(0)?.shape.get(usize::try_from(depth).ok()?..)?].concat())
}

/// The kernel leaves alone any further dimensions that the stored shape has.
fn embedding_lookup(node: Node<'_>) -> Option<Vec<i32>> {
    let (lookups, table) = (&node.input(0)?.shape, &node.input(1)?.shape);
    Some([lookups.get(..1)?, table.get(1..)?, node.output(0)?.shape.get(table.len()..)?].concat())
}

/// A dimension of -1 takes what is left, and old models spell a scalar as `[0]`.
fn reshape(node: Node<'_>) -> Option<Vec<i32>> {
    let mut shape = node.output(0)?.shape.clone();
    if node.operator.inputs.len() == 1 && shape == [0] {
        return Some(Vec::new());
    }
    let known = product(shape.iter().filter(|&&size| size >= 0).map(|&size| size as u64));
    if let Some(open) = shape.iter_mut().find(|size| **size == -1) {
        *open = node.input(0)?.elements.checked_div(known)?.try_into().ok()?;
    }
    Some(shape)
}
