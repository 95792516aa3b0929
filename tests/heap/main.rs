//! The heap through its public API. `frozen_tests` and `loom_tests` cover its races.

mod blocks;
#[cfg(all(unix, not(miri)))]
mod giving_back;
mod growth;
mod kinds;
mod model;
mod regions;
mod released;
mod sizing;
mod space;
mod stats;
mod stress;
mod tracking;
