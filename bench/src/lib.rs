//! The harness that the benchmarks in `bin/` share.

pub mod audit;
pub mod check;
pub mod client;
pub mod contestants;
pub mod fit;
pub mod lifetimes;
pub mod programs;
pub mod record;
pub mod region;
pub mod report;
pub mod tensors;
pub mod timing;
pub mod trace;
pub mod workloads;
