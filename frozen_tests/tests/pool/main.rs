//! The pools, with calls stopped before each of their atomic steps.
//!
//! The step limits here are those in the documentation of `tensorheap::pool`.

mod budget;
mod cache;
mod nest;
mod tensor;
mod typed;
mod waiting;
