//! Time for an acquire plus its release in `TensorPool`, beside a mutex for each bucket and mimalloc.

use std::alloc::{GlobalAlloc, System};
use std::array;
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bench::client::layout;
use bench::report::{Better, Class, Column, Report};
use bench::timing::{Round, Schedule};
use mimalloc::MiMalloc;
use tensorheap::pool::{NUM_BUCKETS, bucket_for};
use tensorheap::{TensorPool, TensorPoolConfig};

const STEP: usize = 1000;

/// The usual design: a locked stack of vectors for each bucket, and five shared counters.
#[derive(Default)]
struct Locked {
    buckets: [Mutex<Vec<Vec<u8>>>; NUM_BUCKETS],
    acquired: AtomicU64,
    released: AtomicU64,
    allocs: AtomicU64,
    reuses: AtomicU64,
    bytes_pooled: AtomicU64,
}

impl Locked {
    fn acquire(&self, bytes: usize) -> Vec<u8> {
        let bucket = bucket_for(bytes);
        self.acquired.fetch_add(1, Relaxed);
        let idle = self.buckets[bucket].lock().unwrap().pop();
        if idle.is_some() { &self.reuses } else { &self.allocs }.fetch_add(1, Relaxed);
        idle.unwrap_or_else(|| Vec::with_capacity(256 << bucket))
    }

    fn release(&self, buffer: Vec<u8>) {
        let bytes = buffer.capacity();
        self.released.fetch_add(1, Relaxed);
        let mut idle = self.buckets[bucket_for(bytes)].lock().unwrap();
        if idle.len() < TensorPoolConfig::DEFAULT.max_per_bucket {
            idle.push(buffer);
            drop(idle);
            self.bytes_pooled.fetch_add(bytes as u64, Relaxed);
        }
    }
}

/// Each thread holds a buffer of each of `sizes` at once, and then releases them.
fn time<H, const N: usize>(
    schedule: Schedule,
    sizes: [usize; N],
    acquire: impl Fn(usize) -> H + Sync,
    release: impl Fn(H) + Sync,
) -> Round {
    schedule.time(|_| {
        || {
            for _ in 0..STEP / N {
                let held: [H; N] = array::from_fn(|at| acquire(black_box(sizes[at])));
                black_box(&held);
                held.into_iter().for_each(&release);
            }
            STEP / N * N
        }
    })
}

fn rows<const N: usize>(report: &mut Report, name: &str, sizes: [usize; N]) {
    for threads in [1, 2, 8] {
        let (ours, locked) =
            (TensorPool::new_in(TensorPoolConfig::DEFAULT, &System), Locked::default());
        let schedule = Schedule::new(threads);
        // SAFETY: no size is zero, and each block is freed with its layout.
        let alloc = |bytes| unsafe { (MiMalloc.alloc(layout(bytes, 64)), bytes) };
        // SAFETY: as above.
        let free = |(block, bytes)| unsafe { MiMalloc.dealloc(block, layout(bytes, 64)) };
        let rounds: [&dyn Fn() -> Round; 3] = [
            &|| {
                time(
                    schedule,
                    sizes,
                    |bytes| ours.acquire(bytes).unwrap(),
                    |held| ours.release(held),
                )
            },
            &|| time(schedule, sizes, |bytes| locked.acquire(bytes), |held| locked.release(held)),
            &|| time(schedule, sizes, alloc, free),
        ];
        report.push(format!("{name}/{threads}"), schedule.compare(&rounds, |round| round()));
    }
}

fn main() -> ExitCode {
    let columns = vec![
        Column::new("TensorPool", Class::Ours),
        Column::new("mutex per bucket", Class::Peer),
        Column::new("mimalloc", Class::Hosted),
    ];
    let mut report = Report::new("ns per acquire and release", Better::Lower, columns);
    rows(&mut report, "pair", [4096]);
    rows(&mut report, "layer", [300, 4096, 4096, 20_000]);
    report.finish()
}
