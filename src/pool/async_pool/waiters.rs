//! [`Waiters`]: the tasks that wait for a block, and how a freed block reaches them.
//!
//! Every waiting task has a [`Seat`] with its waker, so no wake passes through another task. A free
//! hands its block straight to the task that has waited longest, and no other caller can take it
//! first. If no task can use the block, it goes to the free list. That can cross with an arrival:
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

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::seat::{Request, Seat};
use super::table::{CAN_GROW, Table};
use crate::sync::{Word, const_unless_loom};

pub(super) struct Waiters<Seats: ?Sized = [Seat]> {
    /// How many tasks are waiting.
    count: Word,
    /// How many tasks have ever begun to wait. It wraps.
    arrivals: Word,
    pub(super) table: Table<Seats>,
}

impl<const SEATS: usize> Waiters<[Seat; SEATS]> {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self { count: Word::new(0), arrivals: Word::new(0), table: Table::new() }
        }
    }
}

impl Waiters {
    /// Counts a task in, unless too many wait already. Returns its number in the order of arrival.
    pub(super) fn arrive(&self) -> Option<usize> {
        let one_more =
            |count| (CAN_GROW || count < self.table.first.seats.len()).then(|| count + 1);
        // Acquire: pairs with `depart`, so the task sees the seats that others have left.
        // Loom cannot check this: its builds have `alloc`, where a task that misses a seat adds one.
        self.count.fetch_update(Acquire, Relaxed, one_more).ok()?;
        Some(self.arrivals.fetch_add(1, Relaxed))
    }

    /// Counts out a task that has left its seat.
    pub(super) fn depart(&self) {
        // Release: pairs with `arrive`. Loom cannot check this: see there.
        self.count.fetch_sub(1, Release);
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Stands between a write and the second look that must not pass it. Returns [`Self::count`].
    #[inline]
    pub(super) fn synchronize(&self) -> usize {
        // Pairs with itself: see the diagram above.
        self.count.fetch_add(0, AcqRel)
    }

    /// Hands block `index` to a task. If none takes it, this calls `put_on_free_list`. Wait-free.
    #[inline]
    pub(super) fn free(&self, index: usize, put_on_free_list: impl Fn()) {
        let list = || {
            put_on_free_list();
            if self.synchronize() != 0 {
                self.announce(index);
            }
        };
        if self.count() == 0 { list() } else { self.hand_over(index, list) }
    }

    #[inline(never)]
    fn hand_over(&self, index: usize, list: impl Fn()) {
        let mut block = Freed { list, is_accepted: false };
        // An offer fails only if its task has been cancelled or served by another free.
        for _ in 0..self.count() {
            let Some((seat, request)) = self.oldest_request_for(index) else { return };
            seat.offer(request, index, &mut block.is_accepted);
            if block.is_accepted {
                return;
            }
        }
    }

    fn oldest_request_for(&self, index: usize) -> Option<(&Seat, Request)> {
        let mut oldest: Option<(&Seat, Request)> = None;
        self.table.seats().for_each(|seat| {
            // Signed, because the numbers wrap.
            let is_before =
                |a: Request, b: Request| (a.arrival.wrapping_sub(b.arrival) as isize) < 0;
            if let Some(request) = seat.request_for(index)
                && oldest.is_none_or(|(_, other)| is_before(request, other))
            {
                oldest = Some((seat, request));
            }
        });
        oldest
    }

    /// Wakes every task that could use block `index`, which is on the free list. They arrived during
    /// this free. One of them may be cancelled before it looks, so waking only one would not do.
    #[cold]
    fn announce(&self, index: usize) {
        self.table.seats().filter(|seat| seat.request_for(index).is_some()).for_each(Seat::wake);
    }
}

/// A block that is listed when this is dropped, by a waker's panic too, unless a task has it.
struct Freed<F: Fn()> {
    list: F,
    is_accepted: bool,
}

impl<F: Fn()> Drop for Freed<F> {
    fn drop(&mut self) {
        if !self.is_accepted {
            (self.list)();
        }
    }
}
