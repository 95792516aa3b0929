//! Eight threads and their signal handlers on one heap and four pools: nothing is lost, nothing is
//! refused while there is plenty of room, and the heap does not crumble with age.
//!
//! Each test runs for `SOAK_SECONDS`, or for one second. `.ci/stages/soak` gives it ten minutes.
#![cfg(all(target_os = "linux", not(miri)))]

mod ageing;
mod crowd;
mod owners;
mod signals;
mod world;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tensorheap::{DefaultHeapOptions, HeapStats};
use test_support::heap::{Block, KIB, MIB, Memory, layout};

use crate::world::{Load, Pools, Table};

fn duration() -> Duration {
    let seconds = std::env::var("SOAK_SECONDS").map_or(Ok(1), |text| text.parse());
    Duration::from_secs(seconds.expect("SOAK_SECONDS is a whole number"))
}

/// Runs `load` on a heap of `len` bytes, and checks that all of it comes back in one piece.
/// Returns the heap's statistics at the end of the run, with the blocks still out.
fn soak(len: usize, load: Load) -> HeapStats {
    let memory = Memory::new(len);
    let heap = memory.heap::<DefaultHeapOptions>();
    let largest = heap.stats().largest_free;

    let pools = Pools::new(&heap, load.largest_request);
    let table = Table::new(&memory, &heap, &pools, load);
    let tally = crowd::run(0, Instant::now() + duration(), &|rng| table.act(rng));
    let stats = heap.stats();
    println!("{tally:?}; heap: {stats}");
    println!("refusals by the pools: {}", table.pool_refusals.load(Relaxed));
    assert_eq!(heap.check_at_rest(), Ok(()));

    table.clear();
    drop(table);
    pools.check_idle();
    drop(pools);
    assert_eq!(heap.stats().used, 0, "bytes were leaked");
    drop(Block::new(&heap, layout(largest, 16)).expect("the whole heap in one block"));
    heap.trim();
    assert_eq!((heap.stats().largest_free, heap.check_at_rest()), (largest, Ok(())));
    stats
}

/// The longest region that is a plain bitmap, and regions of two and of three tiers.
const SMALL: usize = 256 * KIB;
const LARGE: usize = MIB;
const HUGE: usize = 5 * MIB;

fn loses_nothing_near_exhaustion(len: usize) {
    let stats = soak(len, Load { largest_request: len / 16, slots: 1024, budget: None });
    assert!(stats.failures > 0, "the heap never ran out");
}

#[test]
fn a_small_region_near_exhaustion_loses_nothing() {
    loses_nothing_near_exhaustion(SMALL);
}

#[test]
fn a_large_region_near_exhaustion_loses_nothing() {
    loses_nothing_near_exhaustion(LARGE);
}

/// With more `slots`, small blocks would use up the budget and leave none for the largest.
fn never_refuses_a_32nd_when_a_quarter_full(len: usize, slots: usize) {
    let stats = soak(len, Load { largest_request: len / 32, slots, budget: Some(len / 4) });
    assert_eq!(stats.failures, 0);
    assert!(stats.used <= len / 4 && stats.peak >= len / 6, "the load was not as meant: {stats}");
}

#[test]
fn a_small_region_that_is_a_quarter_full_never_refuses() {
    never_refuses_a_32nd_when_a_quarter_full(SMALL, 128);
}

#[test]
fn a_large_region_that_is_a_quarter_full_never_refuses() {
    never_refuses_a_32nd_when_a_quarter_full(LARGE, 256);
}

#[test]
fn a_huge_region_that_is_a_quarter_full_never_refuses() {
    never_refuses_a_32nd_when_a_quarter_full(HUGE, 288);
}

#[test]
fn a_small_region_ages_like_a_locked_heap() {
    ageing::compare(SMALL, KIB, duration());
}

#[test]
fn a_huge_region_ages_like_a_locked_heap() {
    ageing::compare(HUGE, 8 * KIB, duration());
}
