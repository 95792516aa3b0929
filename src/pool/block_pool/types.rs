//! The plain values that go in and out of a [`TensorBlockPool`](super::TensorBlockPool).

use core::alloc::Layout;

use super::OwnerName;
use super::entry::Entry;
use crate::pool::{BlockStatus, PoolError, backing, table};

/// The size and limits of a [`TensorBlockPool`](super::TensorBlockPool).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolConfig {
    /// How many blocks are made up front. The default is 64.
    pub initial_blocks: usize,
    /// The bytes in each block, at least 1. The default is 4,096.
    pub block_size: usize,
    /// The most blocks that the pool may grow to. The default is 1,024.
    pub max_blocks: usize,
    /// Whether the pool may grow past `initial_blocks`. The default is `true`.
    pub allow_growth: bool,
}

/// [`PoolConfig`], under a name that says which pool it configures.
pub type BlockPoolConfig = PoolConfig;

impl Default for PoolConfig {
    fn default() -> Self {
        Self { initial_blocks: 64, block_size: 4096, max_blocks: 1024, allow_growth: true }
    }
}

impl PoolConfig {
    /// The bytes that a fully grown pool takes from its allocator, with blocks aligned to `alignment`.
    ///
    /// That is its table and its blocks, padded for that alignment. An allocator's own overhead is
    /// not included.
    ///
    /// # Errors
    /// Those of [`TensorBlockPool::with_alignment_in`](super::TensorBlockPool::with_alignment_in), apart
    /// from `OutOfMemory`.
    pub fn bytes_needed(&self, alignment: usize) -> Result<usize, PoolError> {
        let block = backing::requested(self.block_layout(alignment)?).size();
        let (table, _) = table::layout::<Entry>(self.capacity(), 1)?;
        (block.checked_mul(self.capacity()))
            .and_then(|blocks| {
                blocks.checked_add(table.size().checked_next_multiple_of(alignment)?)
            })
            .filter(|&total| isize::try_from(total).is_ok())
            .ok_or(PoolError::SizeOverflow)
    }

    /// The most blocks that the pool can have.
    pub(super) fn capacity(&self) -> usize {
        if self.allow_growth { self.max_blocks } else { self.initial_blocks }
    }

    /// Checks the configuration. A block is padded to `alignment`, so it shares no cache line of that size.
    pub(super) fn block_layout(&self, alignment: usize) -> Result<Layout, PoolError> {
        let (initial, max) = (self.initial_blocks, self.max_blocks);
        if initial > max {
            return Err(PoolError::InitialAboveMax { initial, max });
        }
        if self.block_size == 0 {
            return Err(PoolError::ZeroSize);
        }
        let block = backing::layout(self.block_size, alignment)?.pad_to_align();
        match block.size().checked_mul(initial).map(isize::try_from) {
            Some(Ok(_)) => Ok(block),
            _ => Err(PoolError::SizeOverflow),
        }
    }
}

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
