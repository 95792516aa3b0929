//! Models of the pools. Each states its bound on preemptions.
//!
//! Bitmap words have 8 bits here. A `Pool` of up to 18 blocks is a flat bitmap. A larger one is a
//! tree with two shards, whose caches hold two blocks each, and above 64 blocks it has three levels.
//! Threads take the shards in turn.

#[path = "../../../tests/support/audited.rs"]
mod audited;
mod block;
mod cache;
mod slot;
mod support;
#[path = "../../../tests/support/task.rs"]
mod task;
mod typed;
mod waiting;
