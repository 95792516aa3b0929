//! The heap through its public API. `frozen_tests` and `loom_tests` cover its races.

mod blocks;
mod model;
mod regions;
mod stats;
mod stress;
mod support;
