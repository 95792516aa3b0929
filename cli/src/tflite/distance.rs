//! How far below its input each kernel's output must start, for the two to overlap.
//!
//! An operator is listed here only if the loops of its kernel have been read, in every path that
//! the library may take. No library promises its loop order, so read them again before you move
//! [`RUNTIME_VERSION`](super::RUNTIME_VERSION).

use super::contents::{FLOAT32, INT8, INT16, Node, product};
use super::op::Op;
use super::window::{Axis, Geometry};
use crate::target::{Kernels, Libraries};

/// With Helium, a depthwise convolution finishes this many channels of the whole image before it
/// reads the next ones.
pub(super) const HELIUM_CHANNEL_BLOCK: u64 = 124;

/// The tensors that the operator's output may overlap, each with its distance in bytes.
pub(super) fn distances(node: Node<'_>, libraries: Libraries) -> Vec<(usize, u64)> {
    let inputs = &node.operator.inputs;
    let on_all = |position| {
        libraries
            .iter()
            .try_fold(0, |most, kernels| Some(distance(node, position, kernels)?.max(most)))
    };
    let at = |position| Some((inputs.get(position).copied()??, on_all(position)?));
    let mut found: Vec<_> = (0..2).filter_map(at).collect();
    // A tensor that is also the filter, say, is read again and again.
    let allowed = found.clone();
    found.retain(|&(tensor, _)| {
        let mentions = inputs.iter().filter(|&&input| input == Some(tensor)).count();
        mentions == allowed.iter().filter(|&&(other, _)| other == tensor).count()
    });
    found.dedup();
    found
}

fn distance(node: Node<'_>, position: usize, kernels: Kernels) -> Option<u64> {
    let (input, output) = (node.input(position)?, node.output(0)?);
    let (is_cmsis, is_int8) = (kernels == Kernels::CmsisNn, input.type_code == INT8);
    let is_usual =
        [FLOAT32, INT16, INT8].contains(&input.type_code) && input.type_code == output.type_code;
    if node.operator.outputs.len() != 1 || input.elements == 0 || output.elements == 0 {
        return None;
    }
    match node.op()? {
        // ESP-NN has its own kernels for these, in assembly that takes many pixels at a time.
        Op::ADD
        | Op::MUL
        | Op::CONV_2D
        | Op::DEPTHWISE_CONV_2D
        | Op::AVERAGE_POOL_2D
        | Op::MAX_POOL_2D
            if kernels == Kernels::EspNn && is_int8 =>
        {
            None
        }
        // These go element by element, from the first on, even if the other input is broadcast.
        Op::ADD | Op::MUL if is_cmsis && !is_int8 => None,
        Op::ADD | Op::MUL | Op::SUB => (is_usual && input.elements == output.elements).then_some(0),
        _ if position > 0 => None,
        Op::RELU | Op::RELU6 | Op::LEAKY_RELU | Op::HARD_SWISH | Op::LOGISTIC | Op::TANH => {
            (is_usual && input.elements == output.elements).then_some(0)
        }
        // A C++ compiler may assume that pointers to two types never alias, unless one is a byte.
        Op::QUANTIZE | Op::DEQUANTIZE => {
            let has_bytes = input.element()?.0 == 1 || output.element()?.0 == 1;
            (has_bytes && input.elements == output.elements)
                .then(|| output.bytes().saturating_sub(input.bytes()))
        }
        // Padding moves each element up by at most the bytes added. CMSIS-NN copies whole rows
        // with `memcpy`, so a row must not overlap its own copy either.
        Op::PAD | Op::PADV2 if is_usual => {
            let ([_, _, width, channels], _) = (input.dimensions()?, output.dimensions::<4>()?);
            let row = if is_cmsis { product([width, channels, input.element()?.0]) } else { 0 };
            let only_grows = input.shape.iter().zip(&output.shape).all(|(from, to)| from <= to);
            only_grows.then(|| (output.bytes() - input.bytes()).saturating_add(row))
        }
        Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::AVERAGE_POOL_2D | Op::MAX_POOL_2D if is_usual => {
            let geometry = Geometry::of(node)?;
            let is_by_pixel = !is_cmsis || is_int8 && cmsis_goes_by_pixel(node, geometry);
            (is_by_pixel && output.dimensions()? == geometry.output_shape())
                .then(|| sliding_distance(geometry, input.element().map_or(0, |(size, _)| size)))?
        }
        _ => None,
    }
}

/// Whether every path of CMSIS-NN writes the output pixels in order, and each only after it has
/// read that pixel's window for the last time. All the reference kernels do.
fn cmsis_goes_by_pixel(node: Node<'_>, geometry: Geometry) -> bool {
    // A 1x1 convolution has the output channels as its outer loop. One over a single row has a
    // path of its own.
    let has_own_path =
        geometry.taps() == 1 || geometry.rows.input == 1 && geometry.rows.filter == 1;
    let has_int8_filter = node.input(1).is_some_and(|filter| filter.type_code == INT8);
    match node.op() {
        Some(Op::CONV_2D) => has_int8_filter && !has_own_path && !geometry.is_grouped,
        // Helium turns a depthwise convolution of one channel into an ordinary one.
        Some(Op::DEPTHWISE_CONV_2D) if geometry.input_channels == 1 => {
            has_int8_filter && !has_own_path
        }
        Some(Op::DEPTHWISE_CONV_2D) => {
            has_int8_filter && geometry.input_channels <= HELIUM_CHANNEL_BLOCK
        }
        Some(Op::AVERAGE_POOL_2D) => true,
        // The library's header forbids overlap for max pooling.
        _ => false,
    }
}

/// The most, over all output pixels, of the end of the pixel less the lowest input byte that it
/// reads. That is a sum of one term for each direction, so each is maximised by itself.
pub(super) fn sliding_distance(geometry: Geometry, element: u64) -> Option<u64> {
    let Geometry { batches, rows, columns, .. } = geometry;
    let times =
        |bytes: i128, count: u64| bytes.checked_mul(count.into()).filter(|&it| it < 1 << 62);
    let pixel =
        [geometry.output_channels, geometry.input_channels].map(|it| i128::from(it * element));
    let row = [times(pixel[0], columns.output)?, times(pixel[1], columns.input)?];
    let image = [times(row[0], rows.output)?, times(row[1], rows.input)?];
    let batch_lead = (image[0] - image[1]).max(0) * i128::from(batches - 1);
    (pixel[0] + greatest_lead(columns, pixel) + greatest_lead(rows, row) + batch_lead)
        .try_into()
        .ok()
}

/// How far the writes get ahead of the reads along `axis`, on which one pixel further is `written`
/// bytes in the output and `read` bytes in the input.
fn greatest_lead(axis: Axis, [written, read]: [i128; 2]) -> i128 {
    let lead = |output: u64| {
        let input = (output * axis.stride).saturating_sub(axis.padding);
        i128::from(output) * written - i128::from(input) * read
    };
    // The lead is linear on either side of the place where the window leaves the padding.
    let (bend, last) = (axis.padding / axis.stride, axis.output - 1);
    lead(bend.min(last)).max(lead((bend + 1).min(last))).max(lead(last))
}
