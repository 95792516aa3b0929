//! What can be wrong with buffers, and with a plan for them.

use core::fmt;

/// The most buffers in one problem, which lets the planner keep its indices in `u32`s.
pub(super) const MAX_BUFFERS: usize = 1 << 30;

/// Why a set of buffers cannot be planned. Buffers are named by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// A lifetime ends before it starts.
    ReversedLifetime {
        /// The buffer at fault.
        buffer: usize,
    },
    /// An alignment is zero.
    ZeroAlignment {
        /// The buffer at fault.
        buffer: usize,
    },
    /// A pinned offset is not a multiple of the buffer's alignment.
    MisalignedPin {
        /// The buffer at fault.
        buffer: usize,
    },
    /// Two pinned buffers share bytes while both are live.
    PinsOverlap {
        /// The lower of the two indices.
        first: usize,
        /// The higher of the two indices.
        second: usize,
    },
    /// The buffers, laid end to end with their padding above the highest pin, pass 2^64 - 1 bytes.
    Overflow {
        /// The buffer at which the total overflowed.
        buffer: usize,
    },
    /// There are more than [`Planner::MAX_BUFFERS`](super::Planner::MAX_BUFFERS) buffers.
    TooManyBuffers,
    /// An [`Overlap`](super::Overlap) names one buffer twice, or one that does not exist.
    #[non_exhaustive]
    BadOverlap {
        /// Its index in the list of overlaps.
        overlap: usize,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ReversedLifetime { buffer } => write!(f, "buffer {buffer} ends before it starts"),
            Self::ZeroAlignment { buffer } => write!(f, "buffer {buffer} has an alignment of zero"),
            Self::MisalignedPin { buffer } => {
                write!(f, "buffer {buffer} is pinned at an offset that breaks its alignment")
            }
            Self::PinsOverlap { first, second } => {
                write!(f, "buffers {first} and {second} are pinned to shared bytes while both live")
            }
            Self::Overflow { buffer } => {
                write!(f, "the total size overflows 64 bits at buffer {buffer}")
            }
            Self::BadOverlap { overlap } => {
                write!(f, "overlap {overlap} does not name two different buffers")
            }
            Self::TooManyBuffers => {
                write!(f, "there are more than {MAX_BUFFERS} buffers")
            }
        }
    }
}

impl core::error::Error for Error {}

/// Why [`check`](super::check()) rejects a plan. Buffers are named by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Violation {
    /// The buffers themselves are at fault, whatever the offsets.
    Input(Error),
    /// There is not exactly one offset for each buffer.
    WrongLength {
        /// The number of buffers.
        buffers: usize,
        /// The number of offsets.
        offsets: usize,
    },
    /// An offset is not a multiple of the buffer's alignment.
    Misaligned {
        /// The buffer at fault.
        buffer: usize,
    },
    /// A pinned buffer is not at its pin.
    PinMoved {
        /// The buffer at fault.
        buffer: usize,
    },
    /// An offset plus the buffer's size overflows 64 bits.
    Overflow {
        /// The buffer at fault.
        buffer: usize,
    },
    /// Two buffers share bytes while both are live. No overlap begins earlier.
    Overlap {
        /// The lower of the two indices.
        first: usize,
        /// The higher of the two indices.
        second: usize,
        /// The first time at which both are live.
        time: u64,
        /// The first byte that they share.
        offset: u64,
    },
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Input(error) => error.fmt(f),
            Self::WrongLength { buffers, offsets } => {
                write!(f, "there are {offsets} offsets for {buffers} buffers")
            }
            Self::Misaligned { buffer } => write!(f, "buffer {buffer} is misaligned"),
            Self::PinMoved { buffer } => write!(f, "buffer {buffer} is not at its pinned offset"),
            Self::Overflow { buffer } => write!(f, "the end of buffer {buffer} overflows 64 bits"),
            Self::Overlap { first, second, time, offset } => {
                write!(f, "buffers {first} and {second} both hold byte {offset} at time {time}")
            }
        }
    }
}

impl core::error::Error for Violation {}

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self::Input(error)
    }
}
