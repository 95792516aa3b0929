//! The scratch that each kernel asks the runtime for. It lives only while the operator runs.

use super::attributes::Attributes;
use super::contents::{INT4, INT8, INT16, Node, product};
use super::distance::HELIUM_CHANNEL_BLOCK;
use super::esp_nn;
use super::op::Op;
use super::window::Geometry;
use crate::target::{Build, Kernels, Target};

/// The position of the cell state among an LSTM's inputs.
pub(super) const LSTM_CELL_STATE: usize = 19;

/// CMSIS-NN runs a transposed convolution with more input channels than this as an ordinary one.
const REVERSED_CONV_CHANNELS: u64 = 16;

/// The size of each request, or `None` if we do not know the kernel or cannot read its operands.
pub(super) fn scratch(node: Node<'_>, target: Target) -> Option<Vec<u64>> {
    scratch_over(node, Geometry::of(node), target)
}

/// The same, if the operator's window slid over an image of this `geometry`.
pub(super) fn scratch_over(
    node: Node<'_>,
    geometry: Option<Geometry>,
    target: Target,
) -> Option<Vec<u64>> {
    let mut sizes = match target.build.kernels() {
        Kernels::Reference => reference(node, target)?,
        Kernels::CmsisNn => cmsis_nn(node, geometry, target)?,
        Kernels::EspNn => {
            let own = Some(esp_nn::scratch(node, geometry, target.build)?).filter(|&size| size > 0);
            reference(node, target)?.into_iter().chain(own).collect()
        }
    };
    // A kernel unpacks each compressed operand before it runs.
    sizes.extend(node.inputs().filter(|input| input.is_compressed).map(|input| input.bytes()));
    sizes.iter().all(|&size| size <= i32::MAX as u64).then_some(sizes)
}

/// The bytes of `count` 32-bit values.
fn words(count: u64) -> u64 {
    count.saturating_mul(4)
}

fn reference(node: Node<'_>, target: Target) -> Option<Vec<u64>> {
    let rank = || Some(node.input(0)?.shape.len() as u64);
    Some(match node.op()? {
        Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::FULLY_CONNECTED => {
            let packed = node.input(1).filter(|filter| filter.type_code == INT4);
            packed.map(|filter| filter.elements).into_iter().collect()
        }
        op @ (Op::MEAN | Op::SUM | Op::REDUCE_MAX | Op::REDUCE_MIN | Op::REDUCE_ALL) => {
            let is_quantised = [INT8, INT16].contains(&node.input(0)?.type_code);
            let has_sums = is_quantised && matches!(op, Op::MEAN | Op::SUM);
            let sums = has_sums.then_some(node.output(0)?.elements);
            sums.into_iter().chain([rank()?, node.input(1)?.elements]).map(words).collect()
        }
        Op::SVDF => {
            let ([batches, _], [filters, _]) =
                (node.input(0)?.dimensions()?, node.input(1)?.dimensions()?);
            let units = filters / node.operator.attributes.number()?;
            let sums = (node.input(0)?.type_code == INT8).then_some(batches * units);
            [batches * filters].into_iter().chain(sums).map(words).collect()
        }
        Op::UNIDIRECTIONAL_SEQUENCE_LSTM => vec![node.input(LSTM_CELL_STATE)?.bytes(); 4],
        Op::TRANSPOSE_CONV => match (node.input(2)?.type_code, node.output(0)?.elements) {
            (INT8, outputs) => vec![words(outputs)],
            (INT16, outputs) => {
                let bias = node.input(3).filter(|bias| bias.type_code == INT16);
                let counts = [outputs].into_iter().chain(bias.map(|bias| bias.elements));
                counts.map(|count| product([count, 8])).collect()
            }
            _ => Vec::new(),
        },
        Op::MIRROR_PAD => vec![words(rank()?); 2],
        Op::ADD_N => vec![node.operator.inputs.len() as u64 * target.word.bytes()],
        Op::SignalRfft => vec![product([fft_length(node)?, node.input(0)?.element()?.0])],
        Op::TFLite_Detection_PostProcess => {
            // The shapes bound the two options that matter: the classes and the detections.
            let ([_, boxes, classes], [_, detections, _]) =
                (node.input(1)?.dimensions()?, node.output(0)?.dimensions()?);
            let per_box = [
                4,
                classes,
                1,
                1,
                detections,
                detections,
                1,
                detections,
                classes.max(detections),
                boxes.min(detections),
            ];
            [boxes].into_iter().chain(per_box.map(|count| words(count * boxes))).collect()
        }
        _ => Vec::new(),
    })
}

/// The length of a real Fourier transform, whose spectrum has two more values than that.
pub(super) fn fft_length(node: Node<'_>) -> Option<u64> {
    let spectrum = if node.op()? == Op::SignalRfft { node.output(0)? } else { node.input(0)? };
    spectrum.dimension_from_end(0)?.checked_sub(2)
}

fn cmsis_nn(node: Node<'_>, geometry: Option<Geometry>, target: Target) -> Option<Vec<u64>> {
    let (op, build) = (node.op()?, target.build);
    let input = node.input(if op == Op::TRANSPOSE_CONV { 2 } else { 0 });
    let type_code = input.map(|input| input.type_code);
    let mut sizes = match (op, type_code) {
        (Op::CONV_2D, Some(INT8)) => vec![convolution(geometry?, build)],
        (Op::CONV_2D, Some(INT16)) => {
            let geometry = geometry?;
            let window = product([geometry.taps(), geometry.input_channels]);
            let is_helium = build == Build::CmsisHelium;
            vec![if is_helium { product([window.div_ceil(8), 64]) } else { words(window) }]
        }
        (Op::DEPTHWISE_CONV_2D, Some(INT8)) => {
            vec![depthwise(geometry?, node.input(1)?.type_code == INT4, build)]
        }
        (Op::AVERAGE_POOL_2D, Some(INT8 | INT16)) if build == Build::CmsisDsp => {
            vec![words(input?.dimension_from_end(0)?)]
        }
        (Op::FULLY_CONNECTED, Some(INT8)) if node.input(1)?.type_code == INT4 => Vec::new(),
        (Op::FULLY_CONNECTED, Some(INT8)) => {
            let (filter, output) = (node.input(1)?, node.output(0)?);
            let (depth, units) = (filter.dimension_from_end(0)?, output.dimension_from_end(0)?);
            if output.shape.len() > 2 && depth % 4 == 0 {
                // It runs as a 1x1 convolution, which needs a multiplier and a shift for each unit.
                vec![if filter.scales > 1 { 0 } else { 8 * units }, pointwise(depth, build)]
            } else {
                vec![weight_sums(node, build)?]
            }
        }
        (Op::SVDF | Op::BATCH_MATMUL, Some(INT8)) => {
            [reference(node, target)?, vec![weight_sums(node, build)?]].concat()
        }
        (Op::TRANSPOSE_CONV, Some(INT8)) => transposed_convolution(node, build)?,
        _ => reference(node, target)?,
    };
    sizes.retain(|&size| size > 0);
    Some(sizes)
}

/// The bytes in which Helium keeps a sum for each row of weights. They are scratch in a build for
/// size and persistent in a build for speed, so we count them as both.
pub(super) fn weight_sums(node: Node<'_>, build: Build) -> Option<u64> {
    let rows = match node.op()? {
        _ if build != Build::CmsisHelium || node.input(0)?.type_code != INT8 => 0,
        Op::SVDF => node.input(1)?.dimension_from_end(1)?,
        _ => node.output(0)?.dimension_from_end(0)?,
    };
    Some(words(rows))
}

/// What a 1x1 convolution takes. Only Arm's own compiler gets a path that needs any.
fn pointwise(channels: u64, build: Build) -> u64 {
    if build == Build::CmsisDsp { words(channels) } else { 0 }
}

/// Room to gather the windows of several pixels: four in bytes, or two widened to 16 bits.
fn gathered_windows(window: u64, build: Build) -> u64 {
    match build {
        Build::CmsisHelium => product([window.div_ceil(16), 64]),
        _ => product([window.div_ceil(4), 16]),
    }
}

fn convolution(geometry: Geometry, build: Build) -> u64 {
    let Geometry { rows, columns, input_channels, .. } = geometry;
    if geometry.taps() == 1 && !geometry.is_dilated() && !geometry.is_grouped {
        return if rows.stride == 1 && columns.stride == 1 {
            pointwise(input_channels, build)
        } else {
            0
        };
    }
    // Helium's path for a single row needs less than this.
    gathered_windows(product([geometry.taps(), input_channels]), build)
}

fn depthwise(geometry: Geometry, is_int4: bool, build: Build) -> u64 {
    let Geometry { rows, columns, input_channels, output_channels, .. } = geometry;
    let is_3x3 = [rows, columns].iter().all(|axis| axis.filter == 3 && axis.padding <= 1);
    let widened_window = product([geometry.taps(), input_channels, 2]);
    match build {
        // The filter is transposed, for an ordinary convolution.
        Build::CmsisHelium if input_channels == 1 && output_channels > 1 && !is_int4 => {
            convolution(geometry, build).saturating_add(product([geometry.taps(), output_channels]))
        }
        _ if !geometry.is_plain_depthwise() => 0,
        Build::CmsisHelium => product([geometry.taps(), 4 * HELIUM_CHANNEL_BLOCK]),
        _ if is_int4 => widened_window,
        Build::CmsisDsp if !is_3x3 => widened_window,
        _ => 0,
    }
}

fn transposed_convolution(node: Node<'_>, build: Build) -> Option<Vec<u64>> {
    let Attributes::Window(window) = node.operator.attributes else { return None };
    let [row_stride, column_stride] = window.stride.map(|stride| stride.max(1) as u64);
    let (filter, [_, _, width, depth]) = (node.input(1)?, node.input(2)?.dimensions()?);
    let [channels, filter_height, filter_width, _] = filter.dimensions()?;
    if row_stride.max(column_stride) <= 2 && depth > REVERSED_CONV_CHANNELS {
        let window = product([filter_height, filter_width, depth]);
        return Some(vec![gathered_windows(window, build), filter.elements]);
    }
    let row = (width - 1) * column_stride + filter_width.max(row_stride);
    Some(vec![words(product([row, channels, filter_height.max(row_stride)]))])
}
