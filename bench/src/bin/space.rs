//! How much of a region holds the caller's bytes.

use std::alloc::GlobalAlloc;
use std::process::ExitCode;

use bench::audit::Audit;
use bench::client::layout;
use bench::contestants::{self, Contestant, columns};
use bench::fit::fit;
use bench::record::Recorder;
use bench::region::{KIB, MIB, Region};
use bench::report::{Better, Cell, Report};
use bench::{check, programs};
use test_support::rng::Rng;

#[global_allocator]
static RECORDER: Recorder = Recorder;

/// Name, region size and the number of seeds to average.
const FILLS: [(&str, usize, u64); 4] =
    [("16KiB", 16 * KIB, 200), ("64KiB", 64 * KIB, 100), ("1MiB", MIB, 50), ("64MiB", 64 * MIB, 3)];

fn main() -> ExitCode {
    let traces = programs::traces();
    let contestants = contestants::RIVALS;
    let mut region = Region::new(256 * MIB);
    check::verify(&contestants, &mut region);

    let mut report =
        Report::new("% of the region in use", Better::Higher, columns(&contestants)).with_digits(3);
    for (name, len, seeds) in FILLS {
        let cells = contestants.iter().map(|contestant| {
            let bytes: usize =
                (0..seeds).map(|seed| fill(contestant, &mut region, len, seed)).sum();
            Cell::Value(100.0 * bytes as f64 / seeds as f64 / len as f64)
        });
        report.push(format!("fill/{name}"), cells.collect());
    }
    for (name, replays) in [("fit", 1), ("tenth", 10)] {
        for trace in &traces {
            let cells = contestants.iter().map(|it| fit(it, trace, replays, &mut region));
            report.push(format!("{name}/{}", trace.name), cells.collect());
        }
    }
    report.finish()
}

/// The bytes live at the first failure, with three allocations to every two random frees.
fn fill(contestant: &Contestant, region: &mut Region, len: usize, seed: u64) -> usize {
    let Some(heap) = contestant.build(region, len) else {
        return 0;
    };
    let heap = Audit::new(contestant.column.name, heap);
    let largest = (len / 64).min(64 * KIB);
    let mut rng = Rng::new(seed);
    let mut live = Vec::new();
    loop {
        if rng.below(5) < 2 && !live.is_empty() {
            let (block, layout) = live.swap_remove(rng.below(live.len()));
            // SAFETY: the block is live with this layout.
            unsafe { heap.dealloc(block, layout) };
            continue;
        }
        let layout = layout(rng.log_uniform(8..=largest), 8);
        // SAFETY: the size is not zero.
        let block = unsafe { heap.alloc(layout) };
        if block.is_null() {
            return live.iter().map(|(_, layout)| layout.size()).sum();
        }
        live.push((block, layout));
    }
}
