//! The geometry of a convolution or a pool.

use super::attributes::{Attributes, Window};
use super::contents::Node;
use super::op::Op;

/// One direction of an image, in pixels.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) input: u64,
    pub(super) output: u64,
    pub(super) filter: u64,
    pub(super) stride: u64,
    pub(super) dilation: u64,
    /// How far before the image the first window starts.
    pub(super) padding: u64,
}

impl Axis {
    fn new(window: Window, axis: usize, input: u64, filter: u64) -> Option<Self> {
        let positive = |value: i32| (value > 0).then_some(value as u64);
        let (stride, dilation) = (positive(window.stride[axis])?, positive(window.dilation[axis])?);
        let reach = filter.checked_sub(1)? * dilation + 1;
        let output = if window.is_padded {
            input.div_ceil(stride)
        } else {
            input.checked_sub(reach)? / stride + 1
        };
        let padding = ((output - 1) * stride + reach).saturating_sub(input) / 2;
        Some(Self { input, output, filter, stride, dilation, padding })
    }
}

/// What the kernel works out from an operator's input and options.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub(super) batches: u64,
    pub(super) rows: Axis,
    pub(super) columns: Axis,
    pub(super) input_channels: u64,
    pub(super) output_channels: u64,
    /// Whether a convolution splits its channels into groups.
    pub(super) is_grouped: bool,
}

impl Geometry {
    pub(super) fn of(node: Node<'_>) -> Option<Self> {
        let Attributes::Window(window) = node.operator.attributes else { return None };
        let [batches, height, width, input_channels] = node.input(0)?.dimensions()?;
        let (filter, output_channels, is_grouped) = match node.op()? {
            Op::CONV_2D => {
                let [channels, height, width, depth] = node.input(1)?.dimensions()?;
                ([height, width], channels, depth != input_channels)
            }
            Op::DEPTHWISE_CONV_2D => {
                let [_, height, width, channels] = node.input(1)?.dimensions()?;
                ([height, width], channels, false)
            }
            _ => (window.size.map(|size| size.max(0) as u64), input_channels, false),
        };
        let rows = Axis::new(window, 0, height, filter[0])?;
        let columns = Axis::new(window, 1, width, filter[1])?;
        Some(Self { batches, rows, columns, input_channels, output_channels, is_grouped })
    }

    pub(super) fn output_shape(self) -> [u64; 4] {
        [self.batches, self.rows.output, self.columns.output, self.output_channels]
    }

    /// The pixels in the filter.
    pub(super) fn taps(self) -> u64 {
        self.rows.filter * self.columns.filter
    }

    pub(super) fn is_dilated(self) -> bool {
        self.rows.dilation > 1 || self.columns.dilation > 1
    }

    /// Whether CMSIS-NN runs this depthwise convolution in its optimised kernels.
    pub(super) fn is_plain_depthwise(self) -> bool {
        self.input_channels == self.output_channels && self.batches == 1 && !self.is_dilated()
    }
}
