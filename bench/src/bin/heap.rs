//! Time per operation on synthetic workloads.

use std::process::ExitCode;

use bench::check;
use bench::client::Client;
use bench::contestants::{self, columns};
use bench::region::{MIB, Region};
use bench::report::{Better, Report};
use bench::timing::{Round, Schedule};
use bench::workloads::{self, Churn, HandOff, Script};

fn main() -> ExitCode {
    let contestants = contestants::timed();
    let mut region = Region::new(256 * MIB);
    check::verify(&contestants, &mut region);

    let mut report = Report::new("ns per operation", Better::Lower, columns(&contestants));
    let mut measure = |name: &str, counts: &[usize], round: &dyn Fn(Schedule, Client) -> Round| {
        for &threads in counts {
            let schedule = Schedule::new(threads);
            let cells = schedule.compare(&contestants, |contestant| {
                round(schedule, Client::new(contestant.build_in_all(&mut region).allocator))
            });
            report.push(format!("{name}/{threads}"), cells);
        }
    };

    measure("pair", &[1, 2, 8], &|schedule, client| schedule.time(|_| workloads::pair(client)));
    measure("batch", &[1, 2, 8], &|schedule, client| schedule.time(|_| workloads::batch(client)));
    for (name, script) in [("small", Script::small as fn(_) -> _), ("mixed", Script::mixed)] {
        let scripts: Vec<_> = (0..8).map(script).collect();
        measure(name, &[1, 2, 8], &|schedule, client| {
            schedule.time(|thread| Churn::new(client, &scripts[thread]))
        });
    }
    measure("handoff", &[2, 8], &hand_off);
    report.finish()
}

/// Even threads allocate, and each one's odd neighbour frees.
fn hand_off(schedule: Schedule, client: Client) -> Round {
    let rings: Vec<_> = (0..schedule.threads / 2).map(|_| HandOff::new(client)).collect();
    schedule.time(|thread| {
        let ring = &rings[thread / 2];
        // SAFETY: each ring has one even thread and one odd one.
        move || unsafe { if thread % 2 == 0 { ring.produce() } else { ring.consume() } }
    })
}
