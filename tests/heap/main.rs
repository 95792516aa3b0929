//! The heap through its public API. `frozen_tests` and `loom_tests` cover its races.

mod blocks;
mod growth;
#[path = "../support/heap_model.rs"]
mod heap_model;
mod model;
mod regions;
mod released;
mod sizing;
mod space;
mod stats;
mod stress;
#[path = "../support/heap.rs"]
mod support;
mod tracking;
