//! Churn in heaps from 1 MiB to 1 GiB that are 90% full.
//!
//! `scale MIB CALLS` makes that many calls on our heap alone and prints nothing, for counting
//! instructions: run it under callgrind with two values of `CALLS`, and divide the difference.

use std::env;
use std::process::ExitCode;

use bench::client::{Client, take_failures};
use bench::contestants::{OURS, RIVALS, columns};
use bench::region::{MIB, Region};
use bench::report::{Better, Report};
use bench::timing::{Schedule, Worker};
use bench::workloads::{Churn, Script};

/// Blocks of two sizes, in 90% of `len` bytes.
fn script(len: usize) -> Script {
    Script::new(0, len / 10 * 9 / 6528, |rng| (rng.pick(&[4352, 8704]), 8))
}

fn main() -> ExitCode {
    let numbers: Vec<usize> = env::args().filter_map(|argument| argument.parse().ok()).collect();
    if let [mib, calls] = numbers[..] {
        let (mut region, script) = (Region::new(mib * MIB), script(mib * MIB));
        let mut churn = Churn::new(Client::new(OURS.build_in_all(&mut region).allocator), &script);
        let mut made = 0;
        while made < calls {
            made += churn.step();
        }
        eprintln!("{} allocations failed", take_failures());
        return ExitCode::SUCCESS;
    }

    let mut region = Region::new(1024 * MIB);
    let mut report = Report::new("ns per operation", Better::Lower, columns(&RIVALS));
    let schedule = Schedule::new(1);
    for mib in [1, 8, 64, 1024] {
        let script = script(mib * MIB);
        let cells = schedule.compare(&RIVALS, |contestant| {
            let heap = contestant.build(&mut region, mib * MIB).expect("a heap");
            let round = schedule.time(|_| Churn::new(Client::new(heap.allocator), &script));
            // So near the limit every heap fails now and then, and that is part of its cost.
            take_failures();
            round
        });
        report.push(format!("{mib}MiB"), cells);
    }
    report.finish()
}
