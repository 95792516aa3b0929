//! The scratch that ESP-NN asks for, as of its commit d45b843. On the ESP32-S3 it can be larger than
//! the tensors, since a kernel may keep a padded copy of its whole input.

use super::contents::{INT8, Node};
use super::op::Op;
use super::window::{Axis, Geometry};
use crate::target::Build;

/// The bytes in a vector register.
const VECTOR: u64 = 16;
/// The S3's depthwise kernels copy a few rows at a time once a whole copy would pass these.
const S3_PADDED_INPUT: u64 = 40 << 10;
const S3_WIDENED_INPUT: u64 = 48 << 10;
/// The P4's convolution works in tiles that fit its data cache.
const P4_CACHE: u64 = 32 << 10;

/// The bytes that the library asks for beyond what the reference kernel does.
pub(super) fn scratch(node: Node<'_>, geometry: Option<Geometry>, build: Build) -> Option<u64> {
    let is_int8 = node.input(0).is_some_and(|input| input.type_code == INT8);
    let geometry = || geometry.filter(is_within_limits);
    Some(match (node.op()?, build) {
        _ if !is_int8 => 0,
        (Op::CONV_2D, Build::EspS3) => s3_convolution(geometry()?),
        (Op::CONV_2D, Build::EspP4) => p4_convolution(geometry()?),
        (Op::DEPTHWISE_CONV_2D, Build::EspS3) => s3_depthwise(geometry()?),
        (Op::SOFTMAX, _) if node.output(0)?.type_code == INT8 => {
            4 * u64::try_from(*node.input(0)?.shape.get(1)?).ok()?
        }
        _ => 0,
    })
}

/// The library keeps these in 16 bits. Within that, none of the sums below overflows.
fn is_within_limits(geometry: &Geometry) -> bool {
    let axes = [geometry.rows, geometry.columns];
    let pixels = axes.iter().flat_map(|axis| [axis.input, axis.stride, axis.padding]);
    let mut all =
        pixels.chain([geometry.taps(), geometry.input_channels, geometry.output_channels]);
    all.all(|count| count <= u16::MAX.into())
}

fn pixels(geometry: Geometry, side: impl Fn(Axis) -> u64) -> u64 {
    side(geometry.rows) * side(geometry.columns)
}

fn has_leading_padding(geometry: Geometry) -> bool {
    geometry.rows.padding + geometry.columns.padding > 0
}

/// The image with its leading padding on both sides.
fn padded(axis: Axis) -> u64 {
    axis.input + 2 * axis.padding
}

/// What the library takes to be the padding after the image.
fn overhang(axis: Axis) -> u64 {
    (axis.output * axis.stride + axis.filter - 1).saturating_sub(axis.input)
}

fn is_pointwise(geometry: Geometry) -> bool {
    geometry.taps() == 1 && geometry.rows.stride == 1 && geometry.columns.stride == 1
}

/// The filter and perhaps the input with their channels padded to eights, and eight pixels widened.
fn pointwise(geometry: Geometry) -> u64 {
    let (pixels, depth) = (pixels(geometry, |axis| axis.input), geometry.input_channels);
    let copied = if depth % 8 == 0 { 0 } else { pixels };
    let widened = if pixels < 8 { 0 } else { 2 * 8 };
    (geometry.output_channels + copied + widened) * depth.next_multiple_of(8)
}

/// The filter with its channels padded to whole vectors.
fn vector_filter(geometry: Geometry) -> u64 {
    geometry.taps() * geometry.input_channels.next_multiple_of(VECTOR) * geometry.output_channels
}

fn s3_convolution(geometry: Geometry) -> u64 {
    const MARGIN: u64 = 64;
    let Geometry { rows, columns, input_channels: depth, output_channels: units, .. } = geometry;
    let (filter_row, window, sums) = (columns.filter * depth, geometry.taps() * depth, 4 * units);
    if is_pointwise(geometry) {
        return MARGIN + pointwise(geometry);
    }
    if filter_row < VECTOR && window >= VECTOR {
        return MARGIN + sums + (units + 1) * window.next_multiple_of(VECTOR) + 2 * VECTOR;
    }
    let before = if has_leading_padding(geometry) { pixels(geometry, padded) } else { 0 };
    let has_overhang = overhang(rows) + overhang(columns) > 0;
    let after = if has_overhang { pixels(geometry, |axis| axis.input + overhang(axis)) } else { 0 };
    let filter_rows = filter_row.next_multiple_of(VECTOR) * rows.filter * units;
    MARGIN + sums + vector_filter(geometry) + filter_rows + (before + after) * depth
}

fn p4_convolution(geometry: Geometry) -> u64 {
    const MARGIN: u64 = 32;
    let Geometry { rows, columns, input_channels: depth, output_channels: units, .. } = geometry;
    let (window, sums) = (geometry.taps() * depth, 4 * units);
    let (is_padded, whole_input) =
        (has_leading_padding(geometry), pixels(geometry, padded) * depth);
    let small_filter = geometry.taps() * VECTOR * units;
    MARGIN
        + match () {
            () if is_pointwise(geometry) && depth < VECTOR => sums + (units + 2) * VECTOR,
            () if is_pointwise(geometry) => pointwise(geometry),
            () if !is_padded && columns.filter * depth >= VECTOR => sums + vector_filter(geometry),
            () if window >= VECTOR => sums + window,
            () if !is_padded => sums + small_filter + pixels(geometry, |axis| axis.input) * VECTOR,
            () if whole_input + sums <= P4_CACHE => sums + small_filter + whole_input,
            () => {
                let row = padded(columns) * VECTOR;
                let spare = P4_CACHE.saturating_sub(sums + small_filter + rows.filter * row);
                let further = (spare / (rows.stride * row)).min(rows.output - 1);
                sums + small_filter + (further * rows.stride + rows.filter + 2 * rows.padding) * row
            }
        }
}

fn s3_depthwise(geometry: Geometry) -> u64 {
    let Geometry { rows, columns, input_channels: depth, output_channels, .. } = geometry;
    let (inputs, outputs) = (pixels(geometry, |it| it.input), pixels(geometry, |it| it.output));
    let filter = geometry.taps() * output_channels;
    let widened = |input: u64| 2 * (filter + input) + 2 * VECTOR;
    let is_3x3 = rows.filter == 3 && columns.filter == 3;
    match (output_channels / depth, depth % 8) {
        (1, 0) if is_3x3 && depth % VECTOR == 0 => {
            let is_padded = has_leading_padding(geometry);
            let side = |axis| if is_padded { padded(axis) } else { axis.input + overhang(axis) };
            let copied = match pixels(geometry, side) {
                pixels if pixels == inputs => 0,
                pixels if pixels * depth <= S3_PADDED_INPUT => pixels,
                _ => side(columns) * rows.filter,
            };
            filter + copied * depth + VECTOR
        }
        (1, 0) if is_3x3 && depth > 8 => {
            let copied = pixels(geometry, |axis| padded(axis) + overhang(axis));
            (geometry.taps() + copied + outputs) * depth.next_multiple_of(VECTOR) + 4 * VECTOR
        }
        (1, 0) if is_3x3 || 2 * (filter + inputs * depth) <= S3_WIDENED_INPUT => {
            widened(inputs * depth)
        }
        (1, 0) => widened(columns.input * rows.filter * depth),
        // The filter and the input widened, the output, and three words for each channel.
        (1, _) if depth > 3 => {
            let depth = depth.next_multiple_of(8);
            let output = (outputs * depth).next_multiple_of(VECTOR);
            (2 * (geometry.taps() + inputs) + 3 * 4) * depth + output + VECTOR
        }
        (multiplier, _) if multiplier % 4 == 0 => widened(inputs * depth),
        _ => 2 * VECTOR,
    }
}
