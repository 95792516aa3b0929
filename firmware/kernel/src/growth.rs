//! Makes the heap grow at the worst moment: when every hart, and a timer trap, has run out at once.
//!
//! In each round the harts hoard blocks until the heap asks each of them for memory. There they
//! stay until all have arrived and their traps have allocated. A real kernel would not wait in
//! `grow`; this one does so that the calls overlap in every run, however the host schedules them.

use alloc::boxed::Box;
use alloc::vec;
use core::hint::black_box;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use semihosting::println;
use workload::{Pattern, Random};

use crate::board::{self, HARTS, meet};
use crate::memory::{DMA_ZONE, HEAP, REGION_BYTES, REGIONS};
use crate::traffic;

const ROUNDS: usize = 3;
/// The blocks that each hart trades before a round. They leave much of the heap in its stacks.
const TRADES: usize = 10_000;
/// Larger than any hole that a full heap has.
const TRAP_BLOCK: usize = 32 * 1024;
/// The least that the heap asks for, however many run out together.
const LEAST_GROWTH: usize = 64 * 1024;

/// Whether each hart is to wait in its next call of `grow`.
static HOARDING: [AtomicBool; HARTS] = [const { AtomicBool::new(false) }; HARTS];
/// Whether each hart's next trap is to allocate a large block.
static TRAP_IS_DUE: [AtomicBool; HARTS] = [const { AtomicBool::new(false) }; HARTS];

/// The calls of `grow` that are in progress, now and at most.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static MOST_CALLS: AtomicUsize = AtomicUsize::new(0);
/// The heap's capacity while every hart waited in `grow`.
static OUTGROWN: AtomicUsize = AtomicUsize::new(0);

struct Hoard {
    pattern: Pattern,
    bytes: [u8; 1000],
    older: Option<Box<Hoard>>,
}

/// Runs the rounds, which every hart must, and frees what it hoarded.
pub fn run(hart: usize, random: &mut Random) {
    // Earlier calls, when there were no frames, do not count.
    MOST_CALLS.store(0, SeqCst);
    let mut hoard = None;
    for _ in 0..ROUNDS {
        (0..TRADES).for_each(|_| _ = traffic::trade(random));
        let capacity = HEAP.stats().capacity;
        meet();
        HOARDING[hart].store(true, SeqCst);
        while HOARDING[hart].load(SeqCst) {
            let pattern = Pattern(random.bits());
            let mut block = Box::new(Hoard { pattern, bytes: [0; 1000], older: hoard });
            pattern.fill(&mut block.bytes);
            hoard = Some(block);
        }
        meet();
        if hart == 0 {
            assert_grown_from(capacity);
        }
        meet();
    }
    assert!(MOST_CALLS.load(SeqCst) > HARTS, "no trap grew the heap while every hart did");
    while let Some(block) = hoard {
        block.pattern.check(&block.bytes);
        hoard = block.older;
    }
}

/// Runs `fetch`, which gets the memory for one call of `grow`.
pub fn observe<R>(fetch: impl FnOnce() -> R) -> R {
    let hart = board::hart();
    MOST_CALLS.fetch_max(CALLS.fetch_add(1, SeqCst) + 1, SeqCst);
    if !board::is_in_trap() && HOARDING[hart].swap(false, SeqCst) {
        meet();
        if hart == 0 {
            OUTGROWN.store(HEAP.stats().capacity, SeqCst);
        }
        TRAP_IS_DUE[hart].store(true, SeqCst);
        board::wait_until(|| !TRAP_IS_DUE[hart].load(SeqCst));
        meet();
    }
    let grant = fetch();
    CALLS.fetch_sub(1, SeqCst);
    grant
}

/// For every timer trap.
pub fn trap(hart: usize) {
    if TRAP_IS_DUE[hart].swap(false, SeqCst) {
        black_box(vec![1_u8; TRAP_BLOCK]);
    }
}

/// Checks the growth of a round that began with this `capacity`.
fn assert_grown_from(capacity: usize) {
    let (stats, calls) = (HEAP.stats(), MOST_CALLS.load(SeqCst));
    println!("{} B used of {} B, after up to {calls} growths at once", stats.used, stats.capacity);
    assert!(stats.capacity > REGIONS * REGION_BYTES);
    assert!(stats.used > (capacity - DMA_ZONE.len()) / 3 * 2, "it grew with much of it free");
    // Had each hart doubled it, it would now be five times as large.
    assert!(stats.capacity <= 3 * OUTGROWN.load(SeqCst) + 2 * HARTS * LEAST_GROWTH);
}
