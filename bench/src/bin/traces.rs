//! Time per operation when replaying real programs.

use std::process::ExitCode;

use bench::client::Client;
use bench::contestants::{self, columns};
use bench::record::Recorder;
use bench::region::{MIB, Region};
use bench::report::{Better, Report};
use bench::timing::Schedule;
use bench::trace::Replay;
use bench::{check, programs};

#[global_allocator]
static RECORDER: Recorder = Recorder;

fn main() -> ExitCode {
    let traces = programs::traces();
    let contestants = contestants::timed();
    let mut region = Region::new(256 * MIB);
    check::verify(&contestants, &mut region);

    let mut report = Report::new("ns per operation", Better::Lower, columns(&contestants));
    for trace in &traces {
        for threads in [1, 2] {
            let schedule = Schedule::new(threads);
            let cells = schedule.compare(&contestants, |contestant| {
                let client = Client::new(contestant.build_in_all(&mut region).allocator);
                schedule.time(|_| Replay::new(client, trace))
            });
            report.push(format!("{}/{threads}", trace.name), cells);
        }
    }
    report.finish()
}
