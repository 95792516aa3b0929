//! The pools, with calls stopped before each of their atomic steps.
//!
//! The step limits here are those in the documentation of `tensorheap::pool`.

#[path = "../../../tests/support/audited.rs"]
mod audited;
mod budget;
mod cache;
mod nest;
#[path = "../../../tests/support/shadow.rs"]
mod shadow;
#[path = "../../../tests/support/task.rs"]
mod task;
mod tensor;
mod typed;
mod waiting;
