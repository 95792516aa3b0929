//! What per-core caches gain: two threads replay each program.

use std::process::ExitCode;

use bench::client::Client;
use bench::contestants::{Contestant, MIMALLOC, OURS, PER_CORE, columns};
use bench::record::Recorder;
use bench::region::{MIB, Region};
use bench::report::{Better, Class, Column, Report};
use bench::timing::Schedule;
use bench::trace::Replay;
use bench::{check, programs};

#[global_allocator]
static RECORDER: Recorder = Recorder;

fn main() -> ExitCode {
    let traces = programs::traces();
    let mut default: Contestant = OURS;
    default.column = Column::new("default options", Class::Peer);
    let contestants = [PER_CORE, default, MIMALLOC];
    let mut region = Region::new(256 * MIB);
    check::verify(&contestants, &mut region);

    let mut report = Report::new("ns per operation", Better::Lower, columns(&contestants));
    let schedule = Schedule::new(2).repeated(2);
    for trace in &traces {
        let cells = schedule.compare(&contestants, |contestant| {
            let client = Client::new(contestant.build_in_all(&mut region).allocator);
            schedule.time(|_| Replay::new(client, trace))
        });
        report.push(format!("{}/2", trace.name), cells);
    }
    report.finish()
}
