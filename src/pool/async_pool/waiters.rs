//! [`Waiters`]: the tasks that wait for a block, and how a freed block reaches them.
//!
//! A waiting task has a [`Seat`] in a table, or else is in the [`Overflow`]. A free hands its block
//! straight to the seated task that has waited longest, so no other caller can take it first. If no
//! seated task can use the block, it goes to the free list. That can cross with a task's arrival:
//!
//! ```text
//! task                              free
//! finds no block
//!                                   finds no task
//! takes a seat                      puts the block on the free list
//! `synchronize`                     `synchronize`
//! looks for a block again           looks for a task again, and wakes it
//! ```
//!
//! `synchronize` updates one word, so one of the two calls comes second and sees what the other did
//! before. Either the task finds the block, or the free finds the task.

use core::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::overflow::Overflow;
use super::seat::Seat;
use crate::sync::{Word, array_of, const_unless_loom};

pub(super) struct Waiters<Seats: ?Sized = [Seat]> {
    /// How many tasks are waiting, with a seat or without.
    count: Word,
    /// How many tasks have ever begun to wait. It wraps.
    arrivals: Word,
    pub(super) overflow: Overflow,
    pub(super) seats: Seats,
}

impl<const SEATS: usize> Waiters<[Seat; SEATS]> {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self { count: Word::new(0), arrivals: Word::new(0), overflow: Overflow::new(), seats: array_of![Seat::vacant(); SEATS] }
        }
    }
}

impl Waiters {
    /// Counts a task in, and returns its number in the order of arrival.
    pub(super) fn arrive(&self) -> usize {
        self.count.fetch_add(1, Relaxed);
        self.arrivals.fetch_add(1, Relaxed)
    }

    /// Counts a task out.
    pub(super) fn depart(&self) {
        self.count.fetch_sub(1, Relaxed);
    }

    pub(super) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Stands between a write and the second look that must not pass it. Returns [`Self::count`].
    pub(super) fn synchronize(&self) -> usize {
        // Pairs with itself: see the diagram above.
        self.count.fetch_add(0, AcqRel)
    }

    /// Hands block `index` to a seated task. If there is none, it calls `put_on_free_list`, and
    /// wakes the tasks that could use the block. Wait-free.
    #[inline]
    pub(super) fn free(&self, index: usize, put_on_free_list: impl FnOnce()) {
        if self.count() != 0 && self.hand_over(index) {
            return;
        }
        put_on_free_list();
        if self.synchronize() != 0 {
            self.announce(index);
        }
    }

    fn hand_over(&self, index: usize) -> bool {
        // Each failure means that a task has left its seat or been served.
        for _ in &self.seats {
            let now = self.arrivals.load(Relaxed);
            let requests = self.seats.iter().filter_map(|seat| seat.request_for(index));
            // Signed, so that a task which arrived after `now` is the youngest.
            let oldest = requests.max_by_key(|request| now.wrapping_sub(request.arrival) as isize);
            let Some(request) = oldest else { break };
            if request.try_grant(index) {
                // This also wakes a task that got its block from a free which was then stopped.
                self.seats.iter().filter(|seat| seat.is_owed_a_wake()).for_each(Seat::wake);
                return true;
            }
        }
        false
    }

    /// Wakes every task that could use block `index`, which is on the free list. One of them may be
    /// cancelled before it looks, so waking only one would not do.
    fn announce(&self, index: usize) {
        let should_wake = |seat: &&Seat| seat.request_for(index).is_some() || seat.is_owed_a_wake();
        self.seats.iter().filter(should_wake).for_each(Seat::wake);
        self.overflow.alert();
    }
}
