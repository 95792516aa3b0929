//! What the pools are asked to do.

use std::hint::black_box;

use bench::client::note_failure;
use bench::timing::{Round, Schedule, Worker, on_threads};
use test_support::rng::Rng;

use crate::pools::Held;
use crate::{CAPACITY, Item};

const STEP: usize = 1000;

#[derive(Clone, Copy)]
pub enum Workload {
    /// Takes an item and gives it back at once.
    Pair,
    /// Takes 1000 items, then gives them back, oldest first.
    Batch,
    /// With 99% of the pool held, gives back eight items at random and takes eight.
    Scattered,
}

impl Workload {
    pub fn time<H>(self, schedule: Schedule, take: &(impl Fn(Item) -> Option<H> + Sync)) -> Round {
        let take = |tag| take(Item::new(tag)).or_else(failed);
        match self {
            Self::Pair => schedule.time(|_| pair(take)),
            Self::Batch => schedule.time(|_| batch(take)),
            Self::Scattered => schedule.time(|thread| scattered(take, thread, schedule.threads)),
        }
    }
}

fn failed<H>() -> Option<H> {
    note_failure();
    None
}

fn pair<H>(take: impl Fn(usize) -> Option<H>) -> impl Worker {
    move || {
        for tag in 0..STEP {
            black_box(&take(tag));
        }
        2 * STEP
    }
}

fn batch<H>(take: impl Fn(usize) -> Option<H>) -> impl Worker {
    let mut held = Vec::with_capacity(STEP);
    move || {
        held.extend((0..STEP).map(&take));
        black_box(&mut held).clear();
        2 * STEP
    }
}

fn scattered<H>(take: impl Fn(usize) -> Option<H>, thread: usize, threads: usize) -> impl Worker {
    const BURST: usize = 8;
    let mut held: Vec<_> = (0..CAPACITY * 99 / 100 / threads).map(&take).collect();

    // Each burst names different handles.
    let mut rng = Rng::new(thread as u64);
    let mut script: Vec<u16> = Vec::new();
    while script.len() < 64 * STEP {
        let victim = rng.below(held.len()) as u16;
        if !script[script.len() / BURST * BURST..].contains(&victim) {
            script.push(victim);
        }
    }

    let mut position = 0;
    move || {
        for burst in script[position..][..STEP].chunks_exact(BURST) {
            burst.iter().for_each(|&victim| held[usize::from(victim)] = None);
            burst.iter().for_each(|&victim| held[usize::from(victim)] = take(victim.into()));
        }
        position = (position + STEP) % script.len();
        2 * STEP
    }
}

/// Panics unless the pool holds its whole capacity and keeps items apart, on one thread and on four.
pub fn verify<H: Held>(name: &str, take: &(impl Fn(Item) -> Option<H> + Sync)) {
    for (threads, share) in [(1, CAPACITY), (4, CAPACITY / 5), (1, CAPACITY)] {
        on_threads(threads, |thread| {
            let mut tags = (thread..).step_by(threads).map(Item::new);
            let mut fresh = || {
                let item = tags.next().expect("an endless range");
                (take(item).unwrap_or_else(|| panic!("{name}: full too early")), item)
            };
            let release = |(handle, item): (H, Item)| {
                assert_eq!(handle.item(), item, "{name}: an item was overwritten");
            };
            let mut rng = Rng::new(thread as u64);
            let mut held: Vec<_> = (0..share).map(|_| fresh()).collect();
            for _ in 0..100_000 {
                release(held.swap_remove(rng.below(share)));
                held.push(fresh());
            }
            held.into_iter().for_each(release);
        });
    }
}
