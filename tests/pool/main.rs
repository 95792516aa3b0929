//! The pools, through their public interface.

mod block;
mod cache;
mod front_end;
mod idle;
mod leases;
mod originals;
mod properties;
mod sharing;
mod slot;
mod stress;
mod typed;
mod waiting;
mod zeroing;

use proptest::test_runner::{Config, RngSeed};

/// Property tests are seeded, and leave no files.
fn seeded(cases: u32) -> Config {
    let cases = if cfg!(miri) { 2 } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
