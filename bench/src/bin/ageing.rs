//! The largest block that a heap can still serve after threads have used it for a long time.

use std::alloc::Layout;
use std::process::ExitCode;
use std::{ptr, thread};

use bench::check;
use bench::client::{Client, layout, take_failures};
use bench::contestants::{RIVALS, columns};
use bench::region::{KIB, MIB, Region};
use bench::report::{Better, Cell, Report};
use test_support::rng::Rng;

const HEAP: usize = 16 * MIB;

/// So many blocks of 16 B to 8 KiB fill about two thirds of the heap.
const LIVE: usize = 8192;

/// The blocks that all threads together replace in one run.
const TURNS: usize = 10_000_000;

/// The largest block changes from one moment to the next, so each figure is a median of runs.
const RUNS: u64 = 5;

fn main() -> ExitCode {
    let mut region = Region::new(256 * MIB);
    check::verify(&RIVALS, &mut region);

    let mut report = Report::new("largest block in KiB", Better::Higher, columns(&RIVALS));
    for threads in [1, 2, 8] {
        let cells = RIVALS.iter().map(|contestant| {
            let run = |seed| {
                let heap = contestant.build(&mut region, HEAP).expect("a heap");
                let client = Client::new(heap.allocator);
                thread::scope(|scope| {
                    for thread in 0..threads {
                        let rng = Rng::new(seed * threads as u64 + thread as u64);
                        scope.spawn(move || age(client, rng, LIVE / threads, TURNS / threads));
                    }
                });
                (take_failures(), largest_block(client))
            };
            let (failures, mut largest): (Vec<u64>, Vec<usize>) = (0..RUNS).map(run).unzip();
            largest.sort_unstable();
            match failures.iter().sum() {
                0 => Cell::Value((largest[largest.len() / 2] / KIB) as f64),
                failures => Cell::Failed(failures),
            }
        });
        report.push(format!("16MiB/{threads}"), cells.collect());
    }
    report.finish()
}

/// Replaces blocks at random, a few all the time and most seldom, and leaves the last ones live.
fn age(client: Client, mut rng: Rng, live: usize, turns: usize) {
    let mut blocks = vec![(ptr::null_mut(), Layout::new::<u8>()); live];
    for _ in 0..turns {
        let (block, size) = &mut blocks[rng.log_uniform(1..=live) - 1];
        // SAFETY: a slot holds null or a live block with its layout, and no size is zero.
        unsafe {
            client.free(*block, *size);
            *size = layout(rng.log_uniform(16..=8 * KIB), 8);
            *block = client.alloc(*size);
        }
    }
}

fn largest_block(client: Client) -> usize {
    let (mut served, mut refused) = (0, HEAP);
    while served + KIB < refused {
        let request = layout(served.midpoint(refused), 8);
        // SAFETY: the size is not zero, and the block is freed with its layout.
        let block = unsafe { client.alloc(request) };
        if block.is_null() {
            refused = request.size();
        } else {
            served = request.size();
        }
        // SAFETY: as above.
        unsafe { client.free(block, request) };
    }
    // Some of these requests were meant to fail.
    take_failures();
    served
}
