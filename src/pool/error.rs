//! The tensor pools' error.

use core::error::Error;
use core::fmt;

use super::BlockStatus;
use crate::free_list::MAX_LEN;

/// The longest name of an owner, in bytes.
pub(super) const MAX_OWNER_LEN: usize = 32;

/// Why a tensor pool refused a call. A refused call has changed nothing, except that a
/// [`TensorPool`](super::TensorPool) or a [`TensorMemoryPool`](super::TensorMemoryPool) frees its idle
/// memory before it reports `OutOfMemory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PoolError {
    /// The configuration's `initial_blocks` is above its `max_blocks`.
    InitialAboveMax {
        /// The configured `initial_blocks`.
        initial: usize,
        /// The configured `max_blocks`.
        max: usize,
    },
    /// The configuration asks for more than 2³⁰ blocks or slots.
    TooManyBlocks {
        /// How many it asks for.
        count: usize,
    },
    /// A block or class size is zero.
    ZeroSize,
    /// Each class size must be larger than the one before.
    ClassesNotRising,
    /// The alignment is not a power of two.
    BadAlignment {
        /// The alignment given.
        alignment: usize,
    },
    /// A size in bytes does not fit in an `isize`.
    SizeOverflow,
    /// The request is larger than the largest size class.
    TooLarge {
        /// The bytes asked for.
        bytes: u64,
        /// The size of the largest class.
        limit: u64,
    },
    /// The owner's name is longer than [`OwnerName::MAX_LEN`](super::OwnerName::MAX_LEN).
    OwnerTooLong {
        /// Its length in bytes.
        len: usize,
    },
    /// Every block or slot is taken, and the pool may not grow.
    Full {
        /// The most that the pool may hold.
        capacity: usize,
    },
    /// The backing allocator failed.
    OutOfMemory {
        /// The bytes that it was asked for.
        bytes: usize,
    },
    /// The pool has no block or slot with this id's index.
    UnknownId {
        /// The id given.
        id: u64,
    },
    /// The block has been freed since this id was issued, or another pool issued it.
    StaleId {
        /// The id given.
        id: u64,
        /// The block's status now.
        status: BlockStatus,
    },
    /// The block does not have the status that the call needs.
    WrongStatus {
        /// The id given.
        id: u64,
        /// The block's status now.
        status: BlockStatus,
    },
    /// A [`BlockGuard`](super::BlockGuard) has the block, or another call is taking or freeing it.
    Busy {
        /// The id given.
        id: u64,
    },
}

impl fmt::Display for PoolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::InitialAboveMax { initial, max } => {
                write!(f, "initial_blocks ({initial}) is above max_blocks ({max})")
            }
            Self::TooManyBlocks { count } => {
                write!(f, "{count} blocks are more than a pool's limit of {MAX_LEN}")
            }
            Self::ZeroSize => f.write_str("a block or class size is zero"),
            Self::ClassesNotRising => f.write_str("each class must be larger than the one before"),
            Self::BadAlignment { alignment } => {
                write!(f, "alignment {alignment} is not a power of two")
            }
            Self::SizeOverflow => f.write_str("the size in bytes overflows"),
            Self::TooLarge { bytes, limit } => {
                write!(f, "{bytes} bytes do not fit the largest size class, {limit} bytes")
            }
            Self::OwnerTooLong { len } => {
                write!(f, "the owner's name has {len} bytes; the limit is {MAX_OWNER_LEN}")
            }
            Self::Full { capacity } => {
                write!(f, "the pool is exhausted: all {capacity} blocks are taken")
            }
            Self::OutOfMemory { bytes } => {
                write!(f, "the backing allocator has no room for {bytes} bytes")
            }
            Self::UnknownId { id } => write!(f, "no block has id {id}"),
            Self::StaleId { id, status } => {
                write!(f, "id {id} is stale or another pool's: its block here is {status:?}")
            }
            Self::WrongStatus { id, status } => write!(f, "block {id} is {status:?}"),
            Self::Busy { id } => write!(f, "block {id} is held by a guard or by another call"),
        }
    }
}

impl Error for PoolError {}
