//! Folds a `PAD` into the convolutions that read it, where their own padding would be the same.
//!
//! Converters write such pairs for most models from Keras or PyTorch. The padded copy is as large as
//! its source, and both are live together.

use super::Model;
use super::contents::Node;
use super::draft::{Action, Draft};
use super::op::Op;
use super::window::{Axis, Geometry};

impl Model {
    /// A draft without the pads that can be folded, and how many those are, if there are any.
    pub(crate) fn folded(&self) -> Option<(Draft, usize)> {
        let (model, main) = (&self.contents, &self.contents.subgraphs[0]);
        let (writes, mut readers) = (model.writes(), vec![Vec::new(); model.tensors.len()]);
        for (index, operator) in main.operators.iter().enumerate() {
            operator.inputs.iter().flatten().for_each(|&tensor| readers[tensor].push(index));
        }
        main.outputs.iter().for_each(|&tensor| readers[tensor].clear());

        let (mut draft, mut is_folded) = (Draft::of(self), vec![false; main.operators.len()]);
        for (index, is_folded) in is_folded.iter_mut().enumerate() {
            let pad = model.node(0, index);
            let (Some(paddings), &[Some(source), _], &[padded]) =
                (self.paddings(pad), &pad.operator.inputs[..], &pad.operator.outputs[..])
            else {
                continue;
            };
            *is_folded = [writes[source], writes[padded]] == [1, 1]
                && model.tensors[source].is_activation()
                && !readers[padded].is_empty()
                && readers[padded]
                    .iter()
                    .all(|&reader| pads_alike(model.node(0, reader), pad, paddings));
            if *is_folded {
                for &reader in &readers[padded] {
                    draft.operators[reader].action = Action::Like { old: reader, pads: true };
                    draft.operators[reader].inputs[0] = Some(source);
                }
                draft.vacate(padded);
            }
        }
        let mut flags = is_folded.iter();
        draft.operators.retain(|_| flags.next() == Some(&false));
        let count = main.operators.len() - draft.operators.len();
        (count > 0).then_some((draft, count))
    }

    /// What a `PAD` of an image adds before and after each of its four axes.
    pub(super) fn paddings(&self, node: Node<'_>) -> Option<[[u64; 2]; 4]> {
        node.op().filter(|op| matches!(op, Op::PAD | Op::PADV2))?;
        let values = self.integers(node.input(1)?, 8)?.into_iter().map(|it| it.try_into().ok());
        let values = values.collect::<Option<Vec<u64>>>()?;
        let paddings: [[u64; 2]; 4] = values.as_chunks().0.try_into().ok()?;
        let (input, output) =
            (node.input(0)?.dimensions::<4>()?, node.output(0)?.dimensions::<4>()?);
        let is_as_stored =
            |axis: usize| input[axis] + paddings[axis][0] + paddings[axis][1] == output[axis];
        (0..4).all(is_as_stored).then_some(paddings)
    }
}

/// Whether `reader` is a convolution that gives the same result on the source of `pad`, if it pads
/// that itself.
fn pads_alike(reader: Node<'_>, pad: Node<'_>, paddings: [[u64; 2]; 4]) -> bool {
    let (Some(geometry), Some(source), Some(padded)) =
        (Geometry::of(reader), pad.input(0), pad.output(0))
    else {
        return false;
    };
    let own = |axis: Axis, [before, after]: [u64; 2]| {
        let own = Axis { is_padded: true, ..axis }.over(axis.input - before - after)?;
        (!axis.is_padded && own.padding == before && own.output == axis.output).then_some(own)
    };
    let uses = reader.operator.inputs.iter().map(|&input| input == Some(pad.operator.outputs[0]));
    let is_plain = matches!(reader.op(), Some(Op::CONV_2D | Op::DEPTHWISE_CONV_2D))
        && uses.enumerate().all(|(position, is_use)| is_use == (position == 0))
        && reader.operator.intermediates.is_empty()
        && reader.output(0).and_then(|output| output.dimensions()) == Some(geometry.output_shape())
        && [paddings[0], paddings[3]] == [[0; 2]; 2]
        && (source.type_code, source.quantisation) == (padded.type_code, padded.quantisation);
    let axes =
        is_plain.then(|| own(geometry.rows, paddings[1]).zip(own(geometry.columns, paddings[2])));
    // The ESP32-S3's kernels pad either all sides alike, or only the bottom and the right.
    axes.flatten().is_some_and(|(rows, columns)| {
        rows.padding + columns.padding == 0
            || [rows, columns].iter().all(|axis| axis.total_padding() == 2 * axis.padding)
    })
}
