//! The pools, with their boxes, buffers, errors and statistics.
//!
//! | Pool | Holds | Gives you |
//! |---|---|---|
//! | [`Pool`] | `N` values of one type | a [`PoolBox`] |
//! | [`SharedPool`] | the same, with a count of owners | a [`PoolBox`] or a [`PoolArc`] |
//! | [`AsyncPool`] | the same, and tasks that wait for a block | an [`AsyncBox`] or a [`PoolArc`] |
//! | [`TensorBlockPool`] | bytes, in blocks of one size | a [`Lease`] or an id |
//! | [`TensorMemoryPool`] | bytes, in slots of four sizes | a [`Lease`] or an id |
//! | [`TensorPool`] | idle buffers of any size | a [`PooledBuffer`], or a plain allocation |
//!
//! Each of the first three is built on the one before. The last three, the *tensor pools*, get their
//! memory from a [`Backing`] allocator. `docs/pools.md` helps to choose.

mod async_pool;
mod backing;
mod block_pool;
mod boxed;
mod error;
mod forward;
mod guard;
mod lease;
mod memory_pool;
mod plain_pool;
mod reference;
mod shared_pool;
mod state;
mod table;
pub(crate) mod tensor_pool;
mod wide_counter;

pub use self::async_pool::{Alloc, AsyncPool, AsyncPoolRef, WaitError, Waiter};
pub use self::backing::{Backing, Global};
pub use self::block_pool::{BlockPoolStats, MemoryBlock, OwnerName, PoolConfig, TensorBlockPool};
pub use self::boxed::{AsyncBox, PoolBox};
pub use self::error::PoolError;
pub use self::guard::BlockGuard;
pub use self::lease::Lease;
pub use self::memory_pool::{MemoryPoolStats, PoolSlot, SizeClass, SizeClasses, TensorMemoryPool};
pub use self::plain_pool::{External, FromRawError, Full, Inline, Pool, PoolRef, PoolStorage};
pub use self::shared_pool::{PoolArc, SharedPool};
pub use self::state::BlockStatus;
#[cfg(feature = "bytemuck")]
pub use self::tensor_pool::TypedBuffer;
pub use self::tensor_pool::{
    Counter, NUM_BUCKETS, PooledBuffer, TensorPool, TensorPoolConfig, TensorPoolSnapshot,
    TensorPoolStats, bucket_for,
};
