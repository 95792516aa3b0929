//! The heap through its public API. `frozen_tests` and `loom_tests` cover its races.

mod blocks;
#[cfg(all(unix, not(miri)))]
mod giving_back;
mod growth;
#[path = "../support/heap_model.rs"]
mod heap_model;
#[cfg(all(unix, not(miri)))]
#[path = "../support/heap_source.rs"]
mod heap_source;
mod kinds;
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
