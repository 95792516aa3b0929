//! The planner and its checker, against naive models.

mod naive;
mod properties;
