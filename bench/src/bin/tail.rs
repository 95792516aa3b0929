//! The slow calls: eight threads on the mixed workload, with every call timed.

use std::process::ExitCode;
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use bench::check;
use bench::client::{Client, take_failures};
use bench::contestants::{self, columns};
use bench::region::{MIB, Region};
use bench::report::{Better, Cell, Report};
use bench::timing::{median, on_threads, thread_cpu_time};
use bench::workloads::{Churn, Observer, Script};

const THREADS: usize = 8;
const ROUNDS: usize = 7;
const LENGTH: Duration = Duration::from_millis(300);
const FIGURES: [&str; 4] = ["p50", "p99", "p99.9", "worst-cpu"];

/// Within a stretch shorter than this, a thread is taken to have kept its core.
const GAP: Duration = Duration::from_micros(10);

fn main() -> ExitCode {
    let contestants = contestants::timed();
    let mut region = Region::new(256 * MIB);
    check::verify(&contestants, &mut region);
    let scripts: Vec<_> = (0..THREADS).map(Script::mixed).collect();

    let mut results = vec![(Vec::new(), 0); contestants.len()];
    for _ in 0..ROUNDS {
        for (contestant, (rounds, failures)) in contestants.iter().zip(&mut results) {
            rounds
                .push(round(Client::new(contestant.build_in_all(&mut region).allocator), &scripts));
            *failures += take_failures();
        }
    }

    let mut report = Report::new("ns in one call", Better::Lower, columns(&contestants));
    for (index, name) in FIGURES.iter().enumerate() {
        let cells = results.iter().map(|(rounds, failures)| match failures {
            0 => Cell::Value(median(rounds.iter().map(|figures| figures[index]).collect())),
            _ => Cell::Failed(*failures),
        });
        report.push(format!("{name}/{THREADS}"), cells.collect());
    }
    report.finish()
}

fn round(client: Client, scripts: &[Script]) -> [f64; FIGURES.len()] {
    let barrier = Barrier::new(THREADS);
    let start = OnceLock::new();
    let watches = on_threads(THREADS, |thread| {
        let mut churn = Churn::new(client, &scripts[thread]);
        let mut watch = Stopwatch::new();
        barrier.wait();
        let start = *start.get_or_init(Instant::now);
        while start.elapsed() < LENGTH {
            churn.observed_step(&mut watch);
        }
        barrier.wait();
        watch
    });

    let counts: Vec<u64> = (0..Stopwatch::BUCKETS)
        .map(|bucket| watches.iter().map(|watch| u64::from(watch.counts[bucket])).sum())
        .collect();
    let worst = watches.iter().map(|watch| watch.worst_cpu).max().unwrap_or_default();
    let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|fraction| percentile(&counts, fraction));
    [p50, p99, p999, worst.as_nanos() as f64]
}

fn percentile(counts: &[u64], fraction: f64) -> f64 {
    let rank = fraction * counts.iter().sum::<u64>() as f64;
    let mut seen = 0;
    let bucket = counts.iter().position(|count| {
        seen += count;
        seen as f64 >= rank
    });
    Stopwatch::nanos(bucket.expect("the rank is at most the total")) as f64
}

/// A histogram of wall-clock times, and the most CPU time that one call took.
///
/// Reading the CPU clock is a system call, and invites the scheduler to preempt there instead of
/// inside the heap. So it is read only after a gap; between gaps it keeps pace with the wall clock.
struct Stopwatch {
    counts: Vec<u32>,
    worst_cpu: Duration,
    /// Both clocks after the last gap.
    checkpoint: (Duration, Instant),
    last_end: Instant,
}

impl Stopwatch {
    /// Each doubling of the time is split into `1 << PRECISION` buckets.
    const PRECISION: u32 = 7;
    const BUCKETS: usize = 64 << Self::PRECISION;

    fn new() -> Self {
        let checkpoint = (thread_cpu_time(), Instant::now());
        Self {
            counts: vec![0; Self::BUCKETS],
            worst_cpu: Duration::ZERO,
            checkpoint,
            last_end: checkpoint.1,
        }
    }

    fn bucket(nanos: u64) -> usize {
        let shift = (nanos | 1).ilog2().saturating_sub(Self::PRECISION);
        (u64::from(shift << Self::PRECISION) + (nanos >> shift)) as usize
    }

    /// The least time that falls into `bucket`.
    fn nanos(bucket: usize) -> u64 {
        let shift = (bucket >> Self::PRECISION).saturating_sub(1);
        ((bucket - (shift << Self::PRECISION)) as u64) << shift
    }

    fn synchronise(&mut self) {
        self.checkpoint = (thread_cpu_time(), Instant::now());
        self.last_end = self.checkpoint.1;
    }
}

impl Observer for Stopwatch {
    #[inline]
    fn observe(&mut self, call: impl FnOnce()) {
        let mut start = Instant::now();
        if start - self.last_end > GAP {
            self.synchronise();
            start = self.last_end;
        }
        call();
        self.last_end = Instant::now();

        let wall = self.last_end - start;
        self.counts[Self::bucket(wall.as_nanos() as u64)] += 1;
        let mut cpu = wall;
        if wall > GAP {
            let cpu_at_start = self.checkpoint.0 + (start - self.checkpoint.1);
            self.synchronise();
            cpu = wall.min(self.checkpoint.0.saturating_sub(cpu_at_start));
        }
        self.worst_cpu = self.worst_cpu.max(cpu);
    }
}
