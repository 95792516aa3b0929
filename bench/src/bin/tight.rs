//! Time per operation on one thread in heaps that are small, tight, cluttered, aged or grown.

use std::process::ExitCode;

use bench::client::{Client, layout};
use bench::contestants::{GROWN, RIVALS, RLSF, TALC, columns};
use bench::record::Recorder;
use bench::region::{KIB, MIB, Region};
use bench::report::{Better, Report};
use bench::timing::{Round, Schedule};
use bench::trace::Replay;
use bench::workloads::{self, Churn, Script};
use bench::{check, programs};
use test_support::rng::Rng;

#[global_allocator]
static RECORDER: Recorder = Recorder;

fn main() -> ExitCode {
    let traces = programs::traces();
    let mut region = Region::new(256 * MIB);
    check::verify(&RIVALS, &mut region);

    let schedule = Schedule::new(1);
    let mut report = Report::new("ns per operation", Better::Lower, columns(&RIVALS));
    let mut measure = |name: String, len: usize, round: &dyn Fn(Client) -> Round| {
        let cells = schedule.compare(&RIVALS, |contestant| {
            round(Client::new(contestant.build(&mut region, len).expect("a heap").allocator))
        });
        report.push(name, cells);
    };

    for trace in &traces {
        measure(format!("twice-peak/{}", trace.name), 2 * trace.peak, &|client| {
            schedule.time(|_| Replay::new(client, trace))
        });
    }
    measure("twice-peak/batch".into(), 128_000, &|client| {
        schedule.time(|_| workloads::batch(client))
    });
    for len in [4 * KIB, 16 * KIB, 64 * KIB] {
        // Blocks of 8 to 256 B in about a quarter of the heap: the peers fail in more of 4 KiB.
        let script = Script::new(0, len / 4 / 132 - 2, |rng| (rng.uniform(8..=256), 8));
        measure(format!("churn/{}KiB", len / KIB), len, &|client| {
            schedule.time(|_| Churn::new(client, &script))
        });
    }
    for trace in traces.iter().filter(|trace| trace.name.starts_with("tensors")) {
        measure(format!("scattered/{}", trace.name), 256 * MIB, &|client| {
            scatter(client, trace.peak / 10);
            schedule.time(|_| Replay::new(client, trace))
        });
    }
    for trace in &traces {
        measure(format!("tenth-replay/{}", trace.name), 4 * trace.peak, &|client| {
            schedule.time(|_| {
                let mut replay = Replay::new(client, trace);
                // The schedule plays it once more before it starts the clock.
                (0..8).for_each(|_| _ = replay.play());
                replay
            })
        });
    }
    for trace in &traces {
        let cells = schedule.compare(&[GROWN, TALC, RLSF], |contestant| {
            let client = Client::new(contestant.build_in_all(&mut region).allocator);
            // SAFETY: the size is not zero.
            (0..8 * KIB).for_each(|_| _ = unsafe { client.alloc(layout(KIB, 8)) });
            schedule.time(|_| Replay::new(client, trace))
        });
        report.push(format!("grown/{}", trace.name), cells);
    }
    report.finish()
}

/// Leaves 40 blocks allocated for good, with holes of up to `widest` bytes between them.
fn scatter(client: Client, widest: usize) {
    let mut rng = Rng::new(0);
    let hole = |_| {
        let hole = layout(rng.uniform(widest / 16..=widest), 16);
        // SAFETY: neither size is zero.
        unsafe { (client.alloc(hole), hole, client.alloc(layout(2 * KIB, 16))) }
    };
    for (block, layout, _) in (0..40).map(hole).collect::<Vec<_>>() {
        // SAFETY: the block is null, or live with this layout.
        unsafe { client.free(block, layout) };
    }
}
