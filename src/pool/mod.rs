//! The pools.
//!
//! Three of them hold values of one type, and each is built on the one before: [`Pool`],
//! [`SharedPool`] and [`AsyncPool`]. The three *tensor pools* hand out bytes from a backing
//! allocator. Of those, [`TensorBlockPool`] and [`TensorMemoryPool`] name their blocks by id, and
//! share `table`, `state` and `guard`. [`TensorPool`] is a cache, and has no free list.

mod async_pool;
mod backing;
mod block_pool;
mod error;
mod forward;
mod guard;
mod memory_pool;
mod plain_pool;
mod shared_pool;
mod state;
mod status;
mod table;
pub(crate) mod tensor_pool;
mod wide_counter;

pub use self::async_pool::{AsyncBox, AsyncPool, AsyncPoolRef};
pub use self::backing::{Backing, Global};
pub use self::block_pool::{
    BlockLease, BlockPoolConfig, BlockPoolStats, MemoryBlock, OwnerName, PoolConfig,
    TensorBlockPool,
};
pub use self::error::PoolError;
pub use self::guard::BlockGuard;
pub use self::memory_pool::{
    MemoryPoolStats, PoolSlot, SizeClass, SizeClasses, SlotLease, TensorMemoryPool,
};
pub use self::plain_pool::{
    External, FromRawError, Full, Inline, Pool, PoolBox, PoolRef, PoolStorage,
};
pub use self::shared_pool::{PoolArc, SharedPool};
pub use self::status::BlockStatus;
#[cfg(feature = "bytemuck")]
pub use self::tensor_pool::TypedBuffer;
pub use self::tensor_pool::{
    Counter, NUM_BUCKETS, PooledBuffer, TensorPool, TensorPoolConfig, TensorPoolSnapshot,
    TensorPoolStats, bucket_for,
};
