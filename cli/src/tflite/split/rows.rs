//! The operators that work row by row, and which rows each needs for which.

use crate::tflite::Model;
use crate::tflite::attributes::Attributes;
use crate::tflite::contents::{FLOAT32, INT8, INT16, Node, Tensor, product};
use crate::tflite::op::Op;
use crate::tflite::window::{Axis, Geometry};

/// Some rows of an image: the first, and one past the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rows {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Rows {
    pub(super) fn count(self) -> u64 {
        self.end - self.start
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// How an operator's output rows depend on its input rows.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Same,
    Window(Geometry),
    /// What a `PAD` adds on each axis.
    Padding([[u64; 2]; 4]),
}

pub(super) struct RowOperator {
    pub(super) reach: Reach,
    /// The inputs that are cut into rows. The rest are weights, or are broadcast over the rows.
    pub(super) cut: Vec<usize>,
    pub(super) output: usize,
    input_height: u64,
}

/// The height of an image that can be cut and joined: one batch, of a type that both kernels take.
pub(super) fn height(tensor: &Tensor) -> Option<u64> {
    let [1, height, ..] = tensor.dimensions::<4>()? else { return None };
    let has_kernels = match tensor.type_code {
        FLOAT32 | INT8 => true,
        INT16 => tensor.quantisation.1 == 0,
        _ => false,
    };
    let is_plain =
        tensor.is_activation() && tensor.scales <= 1 && tensor.bytes() <= i32::MAX as u64;
    (has_kernels && is_plain).then_some(height)
}

impl RowOperator {
    pub(super) fn of(model: &Model, node: Node<'_>) -> Option<Self> {
        let ([output], []) = (&node.operator.outputs[..], &node.operator.intermediates[..]) else {
            return None;
        };
        let output_height = height(node.output(0)?).filter(|&height| height > 1)?;
        let reach = match (node.op()?, &node.operator.attributes) {
            (Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::AVERAGE_POOL_2D | Op::MAX_POOL_2D, _) => {
                let (geometry, stored) = (Geometry::of(node)?, node.output(0)?.dimensions()?);
                (stored == geometry.output_shape()).then_some(Reach::Window(geometry))?
            }
            (Op::PAD | Op::PADV2, _) => Reach::Padding(model.paddings(node)?),
            (Op::CONCATENATION, Attributes::Concatenation { axis: 2 | 3 | -1 | -2, .. }) => {
                Reach::Same
            }
            (op, _) => is_pointwise(op).then_some(Reach::Same)?,
        };
        let is_same = matches!(reach, Reach::Same);
        let input_height = if is_same { output_height } else { height(node.input(0)?)? };
        let mut cut = Vec::new();
        for (position, &input) in node.operator.inputs.iter().enumerate() {
            let Some((input, tensor)) = input.zip(node.input(position)) else { continue };
            let is_whole = match is_same {
                true => tensor.dimension_from_end(2).is_none_or(|rows| rows == 1),
                false => position > 0,
            };
            if is_whole {
                (!cut.contains(&input) && !tensor.is_variable).then_some(())?;
            } else {
                cut.push((height(tensor)? == input_height).then_some(input)?);
            }
        }
        (!cut.is_empty()).then_some(Self { reach, cut, output: *output, input_height })
    }

    /// The input rows to run it on for the output rows `needed`, and the rows that it then makes.
    /// Those of the latter that are not needed may be wrong.
    pub(super) fn run_for(&self, needed: Rows) -> (Rows, Rows) {
        match self.reach {
            Reach::Same => (needed, needed),
            Reach::Window(geometry) => window_rows(geometry, needed),
            Reach::Padding([_, [top, _], ..]) => {
                let start = needed.start.saturating_sub(top).min(self.input_height - 1);
                let end = needed.end.saturating_sub(top).clamp(1, self.input_height);
                (Rows { start, end }, needed.hull(Rows { start: start + top, end: end + top }))
            }
        }
    }

    /// Its window over `rows` rows of input.
    pub(super) fn geometry(&self, rows: u64) -> Option<Geometry> {
        let Reach::Window(geometry) = self.reach else { return None };
        Some(Geometry { rows: geometry.rows.over(rows)?, ..geometry })
    }
}

fn is_pointwise(op: Op) -> bool {
    matches!(
        op,
        Op::ADD
            | Op::SUB
            | Op::MUL
            | Op::MAXIMUM
            | Op::MINIMUM
            | Op::RELU
            | Op::RELU6
            | Op::LEAKY_RELU
            | Op::PRELU
            | Op::HARD_SWISH
            | Op::LOGISTIC
            | Op::TANH
            | Op::QUANTIZE
            | Op::DEQUANTIZE
    )
}

/// A strip keeps the operator's padding, and the rows which that spoils at a cut are dropped later.
///
/// The strip starts on a stride and is as high as the whole image, modulo the stride, so that it is
/// padded exactly as the whole is. The ESP32-S3's convolution depends on that.
fn window_rows(geometry: Geometry, needed: Rows) -> (Rows, Rows) {
    let axis @ Axis { input: height, stride, padding, .. } = geometry.rows;
    let first_read = (needed.start * stride).saturating_sub(padding);
    let end_read = ((needed.end - 1) * stride + axis.reach() - padding).min(height);
    let phase = if axis.is_padded { (height - end_read) % stride } else { 0 };
    let mut read = Rows { start: first_read - first_read % stride, end: end_read + phase };
    // CMSIS-NN has another kernel for a wide filter over a single row, which takes fewer paddings.
    if read.count() == 1 && axis.filter == 1 && geometry.columns.filter > 1 {
        read = match read.start.checked_sub(stride) {
            Some(start) => Rows { start, ..read },
            None => Rows { end: height.min(read.end + stride), ..read },
        };
    }
    let made = axis.over(read.count()).expect("the strip holds a whole window").output;
    (read, Rows { start: read.start / stride, end: read.start / stride + made })
}

/// The multiply-adds of a whole operator.
pub(super) fn multiply_adds(node: Node<'_>) -> Option<u64> {
    let (weights, outputs) = (node.input(1)?, node.output(0)?.elements);
    let each = |channel_axis: usize| {
        weights.elements.checked_div(weights.dimension_from_end(channel_axis)?)
    };
    Some(match node.op()? {
        Op::CONV_2D => product([outputs, each(3)?]),
        Op::DEPTHWISE_CONV_2D => product([outputs, each(0)?]),
        Op::FULLY_CONNECTED => product([outputs, each(1)?]),
        _ => 0,
    })
}
