//! The pooling policy, its trackers, and its hold on a pool.

mod pooling;
mod steering;
mod tracking;

use proptest::test_runner::{Config, RngSeed};

/// Property tests are seeded, and leave no files.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
