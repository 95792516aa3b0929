//! The pools, through their public interface.

#[path = "../support/async_pool_model.rs"]
mod async_pool_model;
#[path = "../support/audited.rs"]
mod audited;
mod block;
#[path = "../support/block_pool_model.rs"]
mod block_pool_model;
mod cache;
mod front_end;
mod idle;
mod leases;
#[path = "../support/memory_pool_model.rs"]
mod memory_pool_model;
mod originals;
#[path = "../support/pool_model.rs"]
mod pool_model;
mod properties;
mod sharing;
mod slot;
mod stress;
#[path = "../support/task.rs"]
mod task;
#[path = "../support/tensor_pool_model.rs"]
mod tensor_pool_model;
mod typed;
mod waiting;
mod zeroing;

use proptest::test_runner::{Config, RngSeed};

/// Property tests are seeded, and leave no files.
fn seeded(cases: u32) -> Config {
    let cases = if cfg!(miri) { 2 } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The index in a block's or a slot's id.
fn index(id: u64) -> u64 {
    id & 0xffff_ffff
}
