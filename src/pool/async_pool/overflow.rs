//! [`Overflow`]: any number of tasks that wait without a seat, in a fixed amount of memory.
//!
//! A task stores its waker in a cell, and keeps the waker that was there before in its own future.
//! So the wakers form a chain, though no future points to another. An *alert* wakes the task in the
//! cell. When that task is polled or dropped, it wakes the one that it displaced, and so on:
//!
//! ```text
//! cell: C      C's future: B      B's future: A      A's future: nothing
//! ```
//!
//! Alerts are counted, and a task passes a wake on and stores its waker again only if the count has
//! moved. Each task therefore runs once for each alert, and then sleeps. A task that kept waking
//! itself instead would starve the lower-priority tasks that hold the blocks.
//!
//! The chain's order is not fair, so seats go by *cohorts*. A task joins the current cohort.
//! That cohort closes when the one before it has left, and only then may its tasks take seats.

use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;

use crate::sync::{TryCell, Word, array_of, const_unless_loom};
use crate::tuning::pools::OVERFLOW_CELLS;

pub(super) struct Overflow {
    /// How many alerts there have been. It wraps.
    alerts: Word,
    /// The cohort that new tasks join.
    cohort: Word,
    /// How many tasks are in the even cohort, and in the odd one.
    members: [Word; 2],
    /// The heads of the chains. A task uses the first cell that no other caller is in.
    cells: [TryCell<Option<Sleeper>>; OVERFLOW_CELLS],
}

struct Sleeper {
    waker: Waker,
    /// The count of alerts when it was stored.
    alerts: usize,
}

impl Overflow {
    const_unless_loom! {
        pub(super) const fn new() -> Self {
            Self {
                alerts: Word::new(0),
                cohort: Word::new(0),
                members: array_of![Word::new(0); 2],
                cells: array_of![TryCell::new(None); OVERFLOW_CELLS],
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.iter().all(|members| members.load(Relaxed) == 0)
    }

    pub(super) fn join(&self) -> Member<'_> {
        let cohort = self.cohort.load(Relaxed);
        self.members_of(cohort).fetch_add(1, Relaxed);
        Member { overflow: self, cohort, stored: None, displaced: None }
    }

    /// Starts a wake through every task, if there are any. Wait-free.
    pub(super) fn alert(&self) {
        if !self.is_empty() {
            self.alert_anyway();
        }
    }

    fn alert_anyway(&self) {
        // Relaxed is enough. `Waiters::synchronize` orders the block or seat that the alert is for,
        // and the cells order the count.
        self.alerts.fetch_add(1, Relaxed);
        for cell in &self.cells {
            // A task that is writing the cell just now reads the count again afterwards.
            cell.try_read(|head| head.iter().for_each(|head| head.waker.wake_by_ref()));
        }
    }

    fn alerts(&self) -> usize {
        self.alerts.load(Relaxed)
    }

    fn members_of(&self, cohort: usize) -> &Word {
        &self.members[cohort % 2]
    }
}

/// A task's part of the [`Overflow`].
pub(super) struct Member<'a> {
    overflow: &'a Overflow,
    cohort: usize,
    /// A copy of what this task last put in a cell.
    stored: Option<Sleeper>,
    /// The next task in the chain. It was stored at the same count of alerts as this one.
    displaced: Option<Waker>,
}

impl Member<'_> {
    /// Makes sure that the next alert wakes `waker`, and passes on the last alert if it has not yet.
    pub(super) fn listen(&mut self, waker: &Waker) {
        let overflow = self.overflow;
        match &self.stored {
            // The wrong waker is somewhere in the chain, and an alert makes every task store anew.
            Some(stored) if !stored.waker.will_wake(waker) => overflow.alert_anyway(),
            Some(stored) if stored.alerts == overflow.alerts() => return,
            _ => {}
        }
        self.stored = None;
        self.displaced.take().into_iter().for_each(Waker::wake);

        let mut copy = Some(waker.clone());
        let mut store = |head: &mut Option<Sleeper>| {
            // Read inside the cell, so that the displaced task's count is never the later one.
            let alerts = overflow.alerts();
            (alerts, core::mem::replace(head, copy.take().map(|waker| Sleeper { waker, alerts })))
        };
        let stored = overflow.cells.iter().find_map(|cell| cell.try_write(&mut store));
        let Some((alerts, displaced)) = stored else {
            // Other callers are in the middle of using every cell. Try again at the next poll.
            return waker.wake_by_ref();
        };
        self.stored = Some(Sleeper { waker: waker.clone(), alerts });
        match displaced {
            Some(sleeper) if sleeper.alerts == alerts => self.displaced = Some(sleeper.waker),
            // It may have missed an alert, which found this task writing the cell.
            Some(sleeper) => sleeper.waker.wake(),
            None => {}
        }
        if overflow.alerts() != alerts {
            waker.wake_by_ref();
        }
    }

    /// Whether it is this task's turn to take a seat: no task of an earlier cohort is left.
    pub(super) fn may_sit(&self) -> bool {
        let (overflow, next) = (self.overflow, self.cohort.wrapping_add(1));
        if overflow.cohort.load(Relaxed) != self.cohort {
            return true;
        }
        let is_oldest = overflow.members_of(next).load(Relaxed) == 0;
        if is_oldest {
            // It fails only if another task of this cohort has just closed it.
            let _ = overflow.cohort.compare_exchange(self.cohort, next, Relaxed, Relaxed);
        }
        is_oldest
    }
}

impl Drop for Member<'_> {
    /// Leaving breaks the chain, so it sends an alert, after which the other tasks form a new one.
    fn drop(&mut self) {
        let overflow = self.overflow;
        overflow.members_of(self.cohort).fetch_sub(1, Relaxed);
        // The last task clears the cells, so that the pool keeps no finished task alive.
        let was_last = overflow.is_empty();
        let take = |cell: &TryCell<_>| if was_last { cell.try_write(Option::take)? } else { None };
        let heads: [Option<Sleeper>; OVERFLOW_CELLS] = overflow.cells.each_ref().map(take);
        // A task may have joined meanwhile, and its waker may be among those.
        if !overflow.is_empty() {
            overflow.alert_anyway();
            let heads = heads.into_iter().flatten().map(|head| head.waker);
            heads.chain(self.displaced.take()).for_each(Waker::wake);
        }
    }
}
