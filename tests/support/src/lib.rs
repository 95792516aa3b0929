//! Shadow models and helpers that the tests, the fuzzer and the benchmarks share.
//!
//! A module that names the library's types must see the same build of it as its user. So
//! `frozen_tests/support` compiles this source again, as `stepped_support`, with the feature `steps`.

pub mod audited;
pub mod rng;
pub mod shadow;
pub mod task;

#[cfg(any(feature = "library", feature = "steps"))]
pub mod heap;
#[cfg(feature = "library")]
pub mod heap_model;
#[cfg(feature = "steps")]
pub mod heap_scene;
#[cfg(all(feature = "library", unix, not(miri)))]
pub mod heap_source;

#[cfg(feature = "library")]
pub mod async_pool_model;
#[cfg(feature = "library")]
pub mod block_pool_model;
#[cfg(feature = "library")]
pub mod memory_pool_model;
#[cfg(feature = "library")]
pub mod pool_model;
#[cfg(feature = "library")]
pub mod tensor_pool_model;

#[cfg(feature = "graphs")]
pub mod graph_model;
#[cfg(feature = "library")]
pub mod naive_plan;
#[cfg(feature = "library")]
pub mod plan_problems;
#[cfg(feature = "tflite")]
pub mod tflite;

/// The index in a block's or a slot's id.
pub fn index(id: u64) -> u64 {
    id & 0xffff_ffff
}
