//! The configuration of a [`TensorBlockPool`](super::TensorBlockPool), and the memory that it needs.

use core::alloc::Layout;

use super::entry::Entry;
use crate::pool::{PoolError, backing, table};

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
