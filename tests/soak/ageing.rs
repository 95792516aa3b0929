//! How large a block a heap can still serve after long use, beside talc under the same load.
//!
//! A lock lets one call in at a time, and a signal handler cannot take it. So talc takes as many
//! turns as all our threads and handlers did, one after another.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use talc::TalcCell;
use tensorheap::DefaultHeapOptions;
use test_support::heap::{self, Memory, Rng, layout};

use crate::crowd;

const SMALLEST: usize = 16;

/// The largest block changes from one moment to the next, so it is measured this many times.
const ROUNDS: u32 = 8;

/// The time that is left for talc's turns, as a multiple of ours. It has one thread, and we have many.
const TALC_TIMES: u32 = 2;

/// A block's first byte.
struct Start(*mut u8);

// SAFETY: whoever holds it owns the block.
unsafe impl Send for Start {}

/// Blocks that are replaced at random: a few all the time, and most seldom.
struct Population<'a, A> {
    heap: &'a A,
    largest_request: usize,
    /// Only ever tried, so nobody waits.
    slots: Vec<Mutex<(Start, Layout)>>,
}

impl<'a, A: GlobalAlloc> Population<'a, A> {
    fn new(heap: &'a A, bytes: usize, largest_request: usize) -> Self {
        let doublings = (largest_request / SMALLEST).ilog2() as usize;
        let mean_size = (largest_request - SMALLEST) * 3 / 2 / doublings;
        let (mut population, mut rng) = (Self { heap, largest_request, slots: Vec::new() }, Rng(0));
        population.slots =
            (0..bytes / mean_size).map(|_| Mutex::new(population.allocate(&mut rng))).collect();
        population
    }

    fn allocate(&self, rng: &mut Rng) -> (Start, Layout) {
        let request = layout(rng.size(SMALLEST, self.largest_request), 8);
        // SAFETY: the layout is not empty.
        let start = unsafe { self.heap.alloc(request) };
        assert!(!start.is_null(), "{request:?} was refused");
        (Start(start), request)
    }

    fn turn(&self, rng: &mut Rng) {
        let index = rng.size(1, self.slots.len().next_power_of_two()) % self.slots.len();
        if let Ok(mut slot) = self.slots[index].try_lock() {
            // SAFETY: the block is live with this layout, and its slot is refilled at once.
            unsafe { self.heap.dealloc(slot.0.0, slot.1) };
            *slot = self.allocate(rng);
        }
    }
}

/// The largest request below `limit` that `heap` serves.
fn largest_served(heap: &impl GlobalAlloc, mut limit: usize) -> usize {
    let mut served = 0;
    while served + 1 < limit {
        let request = layout(served.midpoint(limit), 8);
        // SAFETY: the layout is not empty, and a block is freed with it.
        unsafe {
            let start = heap.alloc(request);
            if start.is_null() {
                limit = request.size();
            } else {
                served = request.size();
                heap.dealloc(start, request);
            }
        }
    }
    served
}

/// Keeps two heaps of `len` bytes two thirds full for about `duration`. Our largest block must
/// average at least half of talc's.
pub fn compare(len: usize, largest_request: usize, duration: Duration) {
    let (our_memory, their_memory) = (Memory::new(len), Memory::new(len));
    let (heap, talc) =
        (our_memory.heap::<DefaultHeapOptions>(), TalcCell::new(talc::source::Manual));
    // SAFETY: the memory is talc's alone, and outlives it.
    unsafe { talc.claim(their_memory.at(0), len) }.unwrap();
    let ours = Population::new(&heap, len * 2 / 3, largest_request);
    let theirs = Population::new(&talc, len * 2 / 3, largest_request);

    let (mut our_sum, mut their_sum, mut rng) = (0, 0, Rng(1));
    for round in 1..=ROUNDS {
        let end = Instant::now() + duration / ROUNDS / (1 + TALC_TIMES);
        let turns = crowd::run(round.into(), end, &|rng| ours.turn(rng)).turns;
        (0..turns).for_each(|_| theirs.turn(&mut rng));
        assert_eq!(heap.check_at_rest(), Ok(()));
        let (our_largest, their_largest) = (heap::largest(&heap), largest_served(&talc, len));
        let used = heap.stats().used;
        println!("{turns} turns, {used} B used: largest {our_largest} B, talc {their_largest} B");
        assert!((len / 2..len * 4 / 5).contains(&used), "the load was not as meant");
        (our_sum, their_sum) = (our_sum + our_largest, their_sum + their_largest);
    }
    assert!(2 * our_sum >= their_sum, "{our_sum} B against talc's {their_sum} B");
}
