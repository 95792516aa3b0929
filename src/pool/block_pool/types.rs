//! The plain values that come out of a [`TensorBlockPool`](super::TensorBlockPool).

use super::OwnerName;
use crate::pool::BlockStatus;

/// A copy of what the pool knew about one block at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct MemoryBlock {
    /// The block's current id: `epoch << 32 | index`.
    pub id: u64,
    /// Its size in bytes.
    pub size: usize,
    /// What it is being used for.
    pub status: BlockStatus,
    /// Who has it, unless it is free.
    pub owner: Option<OwnerName>,
    /// How often it has been deallocated since it was made or moved by `defragment`. On a 32-bit
    /// target this wraps at 2³¹.
    pub generation: u64,
}

/// The counts of a [`TensorBlockPool`](super::TensorBlockPool).
///
/// They are exact when no other call is running. The three kinds of block always add up to the total.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct BlockPoolStats {
    /// Blocks that have memory.
    pub total_blocks: usize,
    /// Blocks that are free.
    pub free_blocks: usize,
    /// Blocks that are allocated.
    pub allocated_blocks: usize,
    /// Blocks that are reserved.
    pub reserved_blocks: usize,
    /// The most that were ever allocated at once.
    pub peak_allocated: usize,
    /// Allocations so far.
    pub total_allocations: u64,
    /// Deallocations so far.
    pub total_deallocations: u64,
    /// Allocated blocks over all blocks, or 0 if there are none.
    pub utilization: f64,
}
