//! The four pools, and the parts that the three tensor pools share.

mod backing;
mod block_pool;
pub(crate) mod cache;
mod error;
mod guard;
mod memory_pool;
mod plain_pool;
mod state;
mod table;
mod wide_counter;

pub use self::backing::{Backing, Global};
pub use self::block_pool::{BlockPoolStats, MemoryBlock, OwnerName, PoolConfig, TensorBlockPool};
#[cfg(feature = "bytemuck")]
pub use self::cache::TypedBuffer;
pub use self::cache::{
    Counter, NUM_BUCKETS, PooledBuffer, TensorPool, TensorPoolConfig, TensorPoolSnapshot,
    TensorPoolStats, bucket_for,
};
pub use self::error::PoolError;
pub use self::guard::BlockGuard;
pub use self::memory_pool::{MemoryPoolStats, PoolSlot, SizeClass, SizeClasses, TensorMemoryPool};
pub use self::plain_pool::{External, FromRawError, Full, Inline, Pool, PoolBox, PoolStorage};
pub use self::state::BlockStatus;
