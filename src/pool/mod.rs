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
//!
//! On Unix and Windows, the tensor pools ask for blocks of 128 KiB or more in a way that lets `calloc`
//! supply new pages, which take no RAM until they are touched.
//!
//! # Steps
//!
//! A *step* is one atomic load, store or update. These are the most that a call takes while no other
//! runs, even if others have been stopped halfway. A wait-free call has a limit whatever the others do,
//! and a lock-free one repeats steps only when another has got ahead. On a core with no
//! compare-and-swap, such as the Cortex-M0, steps mask interrupts instead, and nothing is lock-free.
//!
//! | Call | Progress | Usual updates | Most steps |
//! |---|---|--:|---|
//! | `Pool`: `alloc` and its variants | lock-free | 1 | *take* |
//! | `Pool`: dropping a box | wait-free | 1 | *give* |
//! | `Pool`: `into_raw` and `from_raw` together | wait-free | 2 | 4 |
//! | `AsyncPool`: dropping a box of a small pool | wait-free | 2 | 35 + 6 `WAITERS`, counting added room |
//! | `PoolArc`: cloning, or dropping any handle but the last | wait-free | 1 | 1 |
//! | `TensorBlockPool`: `allocate` | lock-free | 2 | 3 *take* + 30 |
//! | `TensorBlockPool`: `deallocate` | wait-free | 4 | *give* + 9 |
//! | `TensorBlockPool`: `reserve` | wait-free | 2 | *cached* + 30 |
//! | `TensorBlockPool`: `allocate_reserved`, `release_reservation` | lock-free | 3 or 4 | 30 |
//! | `TensorBlockPool`: `get_block`, `block_stats` | lock-free | 0 | 12 |
//! | `TensorMemoryPool`: `allocate` | lock-free | 2 | 7 *take* + 30 |
//! | `TensorMemoryPool`: `deallocate` | wait-free | 4 | *give* + 16 |
//! | `TensorMemoryPool`: `evict_idle` | lock-free | | *cached* + 30, for each slot |
//! | `TensorMemoryPool`: `slots`, `stats` | lock-free | 0 | 5 for each slot |
//! | Both of those: `access`, and dropping the guard | wait-free | 1 | 7 |
//! | `TensorPool`: `acquire`, when a buffer is idle | wait-free | 3 | 3 `max_per_bucket` + 10 |
//! | `TensorPool`: releasing a buffer | lock-free | 3 | 2 `max_per_bucket` + 3 *shards* + 12 |
//! | `TensorPool`: `stats` | lock-free | 0 | about 3 for each class in each shard |
//!
//! | Free list | *take* | *give* |
//! |---|---|---|
//! | A `Pool` of up to `usize::BITS` blocks | 4 | 2 |
//! | Any other small `Pool` | 14 + 2 *words* | 2 |
//! | A large `Pool`, and the pools with ids | 14 + 20 *levels* + *cached* | 7 + 2 *levels* |
//!
//! - *words* is `N / usize::BITS`, rounded up.
//! - *levels* is the height of the tree over the bitmap: on a 32-bit target, 1 up to 32 blocks,
//!   2 up to 1,024 and 3 up to 32,768.
//! - *cached* is 1 on a 32-bit target and below 256 blocks. Otherwise it is 14 for each 256 blocks,
//!   up to 210.
//! - *shards* is 1 on a 32-bit target and 15 on a 64-bit one. [`set_core_index`](crate::set_core_index)
//!   picks a thread's shard; without it, the stack's address does.
//!
//! While another call is stopped in the middle of updating a tree, a *take* may read every word of the
//! bitmap. It also spends 10 steps on each full word that the tree has not noted yet.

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
