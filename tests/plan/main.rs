//! The planner and its checker, against naive models and on problems with known answers.

mod control;
mod hard;
mod input;
mod overlaps;
mod properties;
