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
    /// Whether the image is padded so that the filter is centred on every stride.
    pub(super) is_padded: bool,
}

impl Axis {
    fn new(window: Window, axis: usize, input: u64, filter: u64) -> Option<Self> {
        let positive = |value: i32| (value > 0).then_some(value as u64);
        let (stride, dilation) = (positive(window.stride[axis])?, positive(window.dilation[axis])?);
        let (filter, is_padded) = ((filter > 0).then_some(filter)?, window.is_padded);
        Self { input, output: 0, filter, stride, dilation, padding: 0, is_padded }.over(input)
    }

    /// The same window over `input` pixels, which is at least 1.
    pub(super) fn over(self, input: u64) -> Option<Self> {
        let output = if self.is_padded {
            input.div_ceil(self.stride)
        } else {
            input.checked_sub(self.reach())? / self.stride + 1
        };
        let resized = Self { input, output, ..self };
        Some(Self { padding: resized.total_padding() / 2, ..resized })
    }

    /// The pixels from the window's first to its last.
    pub(super) fn reach(self) -> u64 {
        (self.filter - 1) * self.dilation + 1
    }

    /// How far the windows reach past the image, on both sides together.
    pub(super) fn total_padding(self) -> u64 {
        ((self.output - 1) * self.stride + self.reach()).saturating_sub(self.input)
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
