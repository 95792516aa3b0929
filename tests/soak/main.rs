//! Eight threads and their signal handlers on one heap and all four pools.
//!
//! Each test runs for `SOAK_SECONDS`, or for one second. `.ci/stages/soak` gives it ten minutes.
#![cfg(all(target_os = "linux", not(miri)))]

mod owners;
mod signals;
#[allow(dead_code)]
#[path = "../support/heap.rs"]
mod support;
mod world;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use tensorheap::{DefaultHeapOptions, HeapStats};

use crate::support::{Block, KIB, MIB, Memory, Rng, layout};
use crate::world::{Load, Pools, Table};

const THREADS: u64 = 8;

fn duration() -> Duration {
    let seconds = std::env::var("SOAK_SECONDS").map_or(Ok(1), |text| text.parse());
    Duration::from_secs(seconds.expect("SOAK_SECONDS is a whole number"))
}

/// What one thread did.
struct Tally {
    calls: u64,
    /// Handlers that ran, by how many others they interrupted.
    handlers: [u64; signals::DEPTH],
}

fn work(table: &Table<'_>, seed: u64, end: Instant) -> Tally {
    let (mut rng, mut calls) = (Rng(seed), 0);
    let handlers = [const { Cell::new(0) }; signals::DEPTH];
    let handler = |depth: usize| {
        handlers[depth].set(handlers[depth].get() + 1);
        let mut rng = Rng(handlers[depth].get() << 8 | seed << 2 | depth as u64);
        rng.below(1);
        (0..8).for_each(|_| table.act(&mut rng));
    };
    signals::while_interrupted(&handler, || {
        // However little the thread gets to run, it does not stop before its first signal.
        while Instant::now() < end || handlers[0].get() == 0 {
            (0..100).for_each(|_| table.act(&mut rng));
            calls += 100;
        }
    });
    Tally { calls, handlers: handlers.map(Cell::into_inner) }
}

/// Runs `load` on a heap of `len` bytes, and checks that all of it comes back in one piece.
/// Returns the heap's statistics at the end of the run, with the blocks still out.
fn soak(len: usize, load: Load) -> HeapStats {
    let memory = Memory::new(len);
    let heap = memory.heap::<DefaultHeapOptions>();
    let largest = heap.stats().largest_free;

    let pools = Pools::new(&heap, load.largest_request);
    let table = Table::new(&memory, &heap, &pools, load);
    let end = Instant::now() + duration();
    let tallies = thread::scope(|scope| {
        let table = &table;
        let threads =
            Vec::from_iter((0..THREADS).map(|i| scope.spawn(move || work(table, i, end))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    let stats = heap.stats();
    let calls: u64 = tallies.iter().map(|tally| tally.calls).sum();
    let handlers: [u64; signals::DEPTH] =
        std::array::from_fn(|depth| tallies.iter().map(|tally| tally.handlers[depth]).sum());
    println!("{calls} turns in threads, and {handlers:?} handlers by depth; heap: {stats}");
    println!("refusals by the pools: {}", table.pool_refusals.load(Relaxed));

    table.clear();
    drop(table);
    pools.check_idle();
    drop(pools);
    assert_eq!(heap.stats().used, 0, "bytes were leaked");
    drop(Block::new(&heap, layout(largest, 16)).expect("the whole heap in one block"));
    heap.trim();
    assert_eq!(heap.stats().largest_free, largest);
    stats
}

#[test]
fn near_exhaustion_no_blocks_overlap_and_nothing_is_lost() {
    let stats = soak(256 * KIB, Load { largest_request: 16 * KIB, slots: 1024, budget: None });
    assert!(stats.failures > 0, "the heap never ran out");
}

#[test]
fn a_heap_that_is_a_quarter_full_never_refuses_a_256th() {
    let stats = soak(MIB, Load { largest_request: MIB / 256, slots: 2048, budget: Some(MIB / 4) });
    assert_eq!(stats.failures, 0);
    assert!((MIB / 8..=MIB / 4).contains(&stats.used), "the load was not as meant: {stats}");
}
