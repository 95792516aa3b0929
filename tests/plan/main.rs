//! The planner and its checker, against naive models and on problems with known answers.

mod control;
#[path = "../../bench/src/bin/plan/generate.rs"]
mod generate;
mod hard;
mod input;
mod naive;
mod properties;
#[allow(dead_code)]
#[path = "../../bench/src/rng.rs"]
mod rng;
