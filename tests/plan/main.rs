//! The planner and its checker, against naive models and on problems with known answers.

mod control;
#[path = "../support/plan_problems.rs"]
mod generate;
mod hard;
mod input;
#[path = "../support/naive_plan.rs"]
mod naive;
mod overlaps;
mod properties;
#[allow(dead_code)]
#[path = "../support/rng.rs"]
mod rng;
