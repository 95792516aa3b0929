//! Deciding which buffers are worth keeping, and making a [`TensorPool`](crate::TensorPool) follow.
//!
//! - A [`PoolingPolicy`] is the rule: which sizes, how often asked for, and how that changes when
//!   memory is short.
//! - [`PoolingPolicy::attach`] gives a [`Steering`] handle that applies it to a pool.
//! - [`AccessPatternTracker`] and [`SharedAccessTracker`] count requests by shape, and a
//!   [`PoolingRecommender`] says which of those shapes a policy would pool.
//!
//! ```
//! use tensorheap::policy::PoolingPolicy;
//! use tensorheap::{Heap, TensorPool, TensorPoolConfig};
//!
//! static HEAP: Heap<{ 1 << 20 }> = Heap::new();
//! let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &HEAP);
//! let mut steering = PoolingPolicy::default().attach(&pool, &HEAP);
//!
//! for _inference in 0..10 {
//!     for bytes in [300, 20_000, 20_000] {
//!         pool.acquire(bytes)?.resize(bytes, 0)?;
//!     }
//!     steering.update();
//! }
//! // The small buffer is under the policy's minimum, so only the large one is kept.
//! assert_eq!(pool.stats().total_bytes_pooled, 32_768);
//! # Ok::<(), tensorheap::PoolError>(())
//! ```

mod pooling;
mod recommender;
mod shared;
mod steering;
mod tracker;

pub use self::pooling::{
    DEFAULT_MAX_POOL_SIZE_BYTES, DEFAULT_MIN_ACCESS_FREQUENCY, DEFAULT_MIN_POOL_SIZE_BYTES,
    PoolingPolicy,
};
pub use self::recommender::{PoolingRecommender, PoolingReport};
pub use self::shared::SharedAccessTracker;
pub use self::steering::{MemoryPressure, Steering, SteeringUpdate};
pub use self::tracker::AccessPatternTracker;
