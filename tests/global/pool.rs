//! A whole program on a `TensorPool` in front of the system's allocator.

mod program;

use std::alloc::System;

use tensorheap::{TensorPool, TensorPoolConfig};

#[global_allocator]
static POOL: TensorPool<'_, System, 8, 2> =
    TensorPool::sized_in(TensorPoolConfig::DEFAULT, &System);

fn main() {
    program::run();
    assert!(POOL.stats().total_bytes_pooled > 0);
}
