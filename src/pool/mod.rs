//! The four pools, and the parts that the three tensor pools share.

mod backing;
mod block;
pub(crate) mod cache;
mod error;
mod guard;
mod slot;
mod state;
mod table;
mod tally;
mod typed;

pub use self::backing::{Backing, Global};
pub use self::block::{BlockPoolStats, MemoryBlock, OwnerName, PoolConfig, TensorBlockPool};
#[cfg(feature = "bytemuck")]
pub use self::cache::TypedBuffer;
pub use self::cache::{
    Counter, NUM_BUCKETS, PooledBuffer, TensorPool, TensorPoolConfig, TensorPoolSnapshot,
    TensorPoolStats, bucket_for,
};
pub use self::error::PoolError;
pub use self::guard::BlockGuard;
pub use self::slot::{MemoryPoolStats, PoolSlot, SizeClass, SizeClasses, TensorMemoryPool};
pub use self::state::BlockStatus;
pub use self::typed::{External, FromRawError, Full, Inline, Pool, PoolBox, PoolStorage};

/// The tensor pools' default alignment: a cache line, and enough for the widest SIMD loads.
const DEFAULT_ALIGN: usize = 64;

/// `part / whole`, or 0 if there is no whole.
pub(crate) fn share(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// `factor` times the dimensions of `shape`, unless that overflows. A zero anywhere makes it 0.
pub(crate) const fn shape_product(mut shape: &[usize], factor: usize) -> Option<usize> {
    let mut product = Some(factor);
    while let [dimension, rest @ ..] = shape {
        shape = rest;
        product = match (product, *dimension) {
            (_, 0) => Some(0),
            (Some(product), dimension) => product.checked_mul(dimension),
            (None, _) => None,
        };
    }
    product
}
