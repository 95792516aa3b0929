//! The four pools, through their public interface.

mod audited;
mod block;
mod block_model;
mod cache;
mod cache_model;
mod front_end;
mod originals;
mod slot;
mod slot_model;
mod stress;
mod typed;
mod typed_model;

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
