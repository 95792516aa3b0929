//! Threads that all do the same thing, as do the signal handlers that interrupt them.

use std::cell::Cell;
use std::thread;
use std::time::Instant;

use crate::signals;
use test_support::heap::Rng;

const THREADS: u64 = 8;
const TURNS_BETWEEN_CLOCK_READS: u64 = 100;
const TURNS_IN_A_HANDLER: u64 = 8;

/// One turn of work. It must be safe in a signal handler.
type Turn<'a> = &'a (dyn Fn(&mut Rng) + Sync);

#[derive(Debug, Default)]
pub struct Tally {
    /// In threads and handlers.
    pub turns: u64,
    /// Handlers that ran, by how many others they interrupted.
    handlers: [u64; signals::DEPTH],
}

/// Takes turns on every thread until `end`.
pub fn run(seed: u64, end: Instant, turn: Turn<'_>) -> Tally {
    thread::scope(|scope| {
        let spawn = |index| scope.spawn(move || work(seed * THREADS + index, end, turn));
        let mut total = Tally::default();
        for thread in Vec::from_iter((0..THREADS).map(spawn)) {
            let Tally { turns, handlers } = thread.join().unwrap();
            total.turns += turns;
            total.handlers.iter_mut().zip(handlers).for_each(|(total, more)| *total += more);
        }
        total
    })
}

fn work(seed: u64, end: Instant, turn: Turn<'_>) -> Tally {
    let (mut rng, mut turns) = (Rng(seed), 0);
    let handlers = [const { Cell::new(0) }; signals::DEPTH];
    let handler = |depth: usize| {
        handlers[depth].set(handlers[depth].get() + 1);
        let mut rng = Rng(handlers[depth].get() << 16 | seed << 2 | depth as u64);
        rng.below(1);
        (0..TURNS_IN_A_HANDLER).for_each(|_| turn(&mut rng));
    };
    signals::while_interrupted(&handler, || {
        // However little the thread gets to run, it does not stop before its first signal.
        while Instant::now() < end || handlers[0].get() == 0 {
            (0..TURNS_BETWEEN_CLOCK_READS).for_each(|_| turn(&mut rng));
            turns += TURNS_BETWEEN_CLOCK_READS;
        }
    });
    let handlers = handlers.map(Cell::into_inner);
    Tally { turns: turns + TURNS_IN_A_HANDLER * handlers.iter().sum::<u64>(), handlers }
}
