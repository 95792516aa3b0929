//! Models of the pools. Each states its bound on preemptions.
//!
//! Bitmap words have 8 bits here. A list of 8 or more has a cache of two slots, one of 16 or more
//! has two shards, and one of more than 64 has three levels. Threads take the shards in turn.

#[path = "../../../tests/support/audited.rs"]
mod audited;
mod block;
mod cache;
mod slot;
mod support;
mod typed;
