//! Time-boxed rounds on several threads, with the contestants interleaved.

use std::sync::{Barrier, Once, OnceLock};
use std::time::{Duration, Instant};
use std::{mem, thread};

use crate::client::take_failures;
use crate::report::Cell;

static BUSY: Once = Once::new();

/// One thread's part of a workload. Building and dropping it are not timed.
pub trait Worker {
    /// Does some microseconds of work and returns the number of operations.
    fn step(&mut self) -> usize;
}

impl<F: FnMut() -> usize> Worker for F {
    fn step(&mut self) -> usize {
        self()
    }
}

/// How one row of a table is measured.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub threads: usize,
    rounds: usize,
    length: Duration,
}

impl Schedule {
    /// More threads get longer rounds, to span many time slices.
    pub fn new(threads: usize) -> Self {
        let (rounds, millis) = match threads {
            1 => (45, 4),
            2 => (15, 20),
            _ => (5, 70),
        };
        Self { threads, rounds, length: Duration::from_millis(millis) }
    }

    /// One cell per contestant, from calling `round` on each in turn, repeatedly.
    pub fn compare<C>(self, contestants: &[C], mut round: impl FnMut(&C) -> Round) -> Vec<Cell> {
        let mut results = vec![(Vec::new(), 0); contestants.len()];
        for _ in 0..self.rounds {
            for (contestant, (rounds, failures)) in contestants.iter().zip(&mut results) {
                rounds.push(round(contestant));
                *failures += take_failures();
            }
        }
        let shares = results.iter().map(|(rounds, _)| best_share(rounds));
        if median(shares.collect()) < 0.8 {
            BUSY.call_once(|| {
                eprintln!("warning: other work took the cores; figures are unreliable")
            });
        }
        let cells = results.iter().map(|(rounds, failures)| match failures {
            0 => Cell::Value(self.summarise(rounds)),
            _ => Cell::Failed(*failures),
        });
        cells.collect()
    }

    /// Noise only slows a lone thread, so its best round counts. Several threads look fastest when
    /// they fail to overlap, so there it is the median of the least disturbed rounds.
    fn summarise(self, rounds: &[Round]) -> f64 {
        if self.threads == 1 {
            return rounds.iter().map(|round| round.nanos).fold(f64::INFINITY, f64::min);
        }
        let least = 0.9 * best_share(rounds);
        median(
            rounds.iter().filter(|round| round.share >= least).map(|round| round.nanos).collect(),
        )
    }

    /// Runs one round.
    pub fn time<W: Worker>(self, worker: impl Fn(usize) -> W + Sync) -> Round {
        let barrier = Barrier::new(self.threads);
        let start = OnceLock::new();
        let results = on_threads(self.threads, |thread| {
            let mut worker = worker(thread);
            worker.step();
            barrier.wait();
            let (start, cpu) = (*start.get_or_init(Instant::now), thread_cpu_time());
            let (mut operations, mut elapsed) = (0, Duration::ZERO);
            while elapsed < self.length {
                operations += worker.step();
                elapsed = start.elapsed();
            }
            let cpu = thread_cpu_time() - cpu;
            barrier.wait();
            (operations, elapsed, cpu)
        });
        let operations: usize = results.iter().map(|result| result.0).sum();
        let elapsed = results.iter().map(|result| result.1).max().unwrap_or_default();
        let cpu: Duration = results.iter().map(|result| result.2).sum();
        let cores = thread::available_parallelism().map_or(1, usize::from).min(self.threads);
        Round {
            nanos: elapsed.as_nanos() as f64 / operations as f64,
            share: cpu.div_duration_f64(elapsed) / cores as f64,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Round {
    /// Wall-clock time divided by the operations of all threads together.
    nanos: f64,
    /// The part of their cores' time that the threads really had.
    share: f64,
}

fn best_share(rounds: &[Round]) -> f64 {
    rounds.iter().map(|round| round.share).fold(0.0, f64::max)
}

pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Runs `work` on new threads, spread over the cores, and gathers the results.
pub fn on_threads<R: Send>(threads: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let work = |thread| {
        if threads > 1 {
            pin(thread);
        }
        work(thread)
    };
    thread::scope(|scope| {
        let handles: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}

/// Ties this thread to one of the allowed cores: left alone, short-lived threads often share one.
fn pin(thread: usize) {
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: all zeroes is the empty set, and the calls get its true size.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        if libc::sched_getaffinity(0, size, &mut set) != 0 {
            return;
        }
        let allowed: Vec<_> = (0..size * 8).filter(|&core| libc::CPU_ISSET(core, &set)).collect();
        libc::CPU_ZERO(&mut set);
        libc::CPU_SET(allowed[thread % allowed.len()], &mut set);
        libc::sched_setaffinity(0, size, &set);
    }
}
