//! The options of an operator, as far as they affect memory.

use super::op::Op;
use super::table::Table;
use crate::error::Result;

// The codes of the tables of options.
pub(super) const CONV: u8 = 1;
pub(super) const DEPTHWISE_CONV: u8 = 2;
const POOL: u8 = 5;
const SVDF: u8 = 6;
pub(super) const CONCATENATION: u8 = 10;
const SPACE_TO_DEPTH: u8 = 19;
pub(super) const GATHER: u8 = 23;
pub(super) const STRIDED_SLICE: u8 = 32;
const TRANSPOSE_CONV: u8 = 49;
const IF: u8 = 92;
const WHILE: u8 = 93;
const DEPTH_TO_SPACE: u8 = 94;
const BATCH_MATMUL: u8 = 101;
const CALL_ONCE: u8 = 103;
const VAR_HANDLE: u8 = 111;

pub(super) enum Attributes {
    None,
    Window(Window),
    /// The one number that matters: a block size, SVDF's rank, a delay or a framer's step.
    Number(i32),
    Gather {
        axis: i32,
        batch_dimensions: i32,
    },
    Concatenation {
        axis: i32,
        has_activation: bool,
    },
    /// Whether a strided slice has no masks, and so takes just what its operands say.
    Slice {
        is_plain: bool,
    },
    /// Whether each side of a matrix product is given transposed.
    Transposed([bool; 2]),
    /// The subgraphs that it runs.
    Calls(Box<[usize]>),
    /// The name of a resource variable.
    Resource(Box<str>),
}

/// How a filter slides over an image. Each pair has the height first.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// Whether the image is padded so that the filter is centred on every stride.
    pub(super) is_padded: bool,
    pub(super) stride: [i32; 2],
    pub(super) dilation: [i32; 2],
    /// For a pool. A convolution has the size of its filter tensor.
    pub(super) size: [i32; 2],
}

impl Attributes {
    /// `code` says which kind of table `options` is.
    pub(super) fn read(code: u8, options: Table<'_>) -> Result<Self> {
        // A table has the width first.
        let pair = |width: u16, default| -> Result<_> {
            Ok([options.integer(width + 1, default)?, options.integer(width, default)?])
        };
        let window = |dilation, size| -> Result<_> {
            let (is_padded, stride) = (options.scalar(0)? == [0], pair(1, 0)?);
            Ok(Self::Window(Window { is_padded, stride, dilation, size }))
        };
        Ok(match code {
            CONV => window(pair(4, 1)?, [0; 2])?,
            DEPTHWISE_CONV => window(pair(5, 1)?, [0; 2])?,
            TRANSPOSE_CONV => window([1; 2], [0; 2])?,
            POOL => window([1; 2], pair(3, 0)?)?,
            SVDF | SPACE_TO_DEPTH | DEPTH_TO_SPACE => Self::Number(options.integer(0, 0)?),
            GATHER => Self::Gather {
                axis: options.integer(0, 0)?,
                batch_dimensions: options.integer(1, 0)?,
            },
            CONCATENATION => Self::Concatenation {
                axis: options.integer(0, 0)?,
                has_activation: options.scalar(1)? != [0],
            },
            STRIDED_SLICE => Self::Slice { is_plain: options.field_from(0)?.is_none() },
            BATCH_MATMUL => {
                Self::Transposed([options.scalar(0)? != [0], options.scalar(1)? != [0]])
            }
            IF | WHILE => Self::Calls([options.index(0)?, options.index(1)?].into()),
            CALL_ONCE => Self::Calls([options.index(0)?].into()),
            VAR_HANDLE => Self::Resource(options.string(1)?.into()),
            _ => Self::None,
        })
    }

    /// `options` is a FlexBuffer map, whose values the signal kernels find by position.
    pub(super) fn read_custom(op: Option<Op>, options: &[u8]) -> Self {
        let position = match op {
            Some(Op::SignalDelay) => 0,
            Some(Op::SignalFramer) => 1,
            _ => return Self::None,
        };
        flexbuffer_integer(options, position).map_or(Self::None, Self::Number)
    }

    pub(super) fn calls(&self) -> &[usize] {
        if let Self::Calls(subgraphs) = self { subgraphs } else { &[] }
    }

    /// The [`Number`](Self::Number), if it is positive.
    pub(super) fn number(&self) -> Option<u64> {
        if let Self::Number(number @ 1..) = *self { Some(number as u64) } else { None }
    }
}

/// The unsigned value at `position` in the map at the root of a FlexBuffer.
fn flexbuffer_integer(bytes: &[u8], position: usize) -> Option<i32> {
    let read = |at: usize, width: usize| {
        let digits = bytes.get(at..)?.get(..width).filter(|_| width <= 8)?;
        Some(digits.iter().rfold(0, |value, &digit| value << 8 | u64::from(digit)))
    };
    // The buffer ends with the distance back to the root, the root's type and that distance's width.
    let &[.., root_type, distance_width] = bytes else { return None };
    let at = bytes.len().checked_sub(2 + usize::from(distance_width))?;
    let root = at.checked_sub(read(at, distance_width.into())?.try_into().ok()?)?;
    let width = 1 << (root_type & 3);
    read(root + position * width, width)?.try_into().ok()
}
