//! Models of the pools. Each states its bound on preemptions.
//!
//! Bitmap words have 8 bits here. A `Pool` of up to 18 blocks is a flat bitmap. A larger one is a
//! tree with two shards, whose caches hold two blocks each, and above 64 blocks it has three levels.
//! Threads take the shards in turn.

mod block;
mod cache;
mod slot;
mod support;
mod typed;
mod waiting;
