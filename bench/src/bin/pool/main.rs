//! Time per operation for pools of 64-byte items.

mod pools;
mod workloads;

use std::process::ExitCode;

use bench::report::{Better, Class, Column, Report};
use bench::timing::{Round, Schedule};

use pools::Held;
use workloads::Workload;

const CAPACITY: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item([u64; 8]);

impl Item {
    fn new(tag: usize) -> Self {
        Self([tag as u64; 8])
    }
}

struct Contestant {
    column: Column,
    round: Box<dyn Fn(Workload, Schedule) -> Round>,
}

impl Contestant {
    /// Checks the pool behind `take`, whose handles give their item back when dropped.
    fn new<H: Held>(
        name: &'static str,
        class: Class,
        take: impl Fn(Item) -> Option<H> + Sync + 'static,
    ) -> Self {
        workloads::verify(name, &take);
        let round = Box::new(move |workload: Workload, schedule| workload.time(schedule, &take));
        Self { column: Column::new(name, class), round }
    }
}

fn main() -> ExitCode {
    let contestants = [
        Contestant::new("tensorheap", Class::Ours, pools::ours()),
        Contestant::new("heapless", Class::Peer, pools::heapless()),
        Contestant::new("ArrayQueue", Class::Peer, pools::array_queue()),
        Contestant::new("spin_list", Class::Peer, pools::spin_list()),
        Contestant::new("sharded-slab", Class::Hosted, pools::sharded_slab()),
    ];

    let columns = contestants.iter().map(|contestant| contestant.column).collect();
    let mut report = Report::new("ns per operation", Better::Lower, columns);
    for (name, workload) in
        [("pair", Workload::Pair), ("batch", Workload::Batch), ("scattered", Workload::Scattered)]
    {
        for threads in [1, 2, 8] {
            let schedule = Schedule::new(threads);
            let cells =
                schedule.compare(&contestants, |contestant| (contestant.round)(workload, schedule));
            report.push(format!("{name}/{threads}"), cells);
        }
    }
    report.finish()
}
