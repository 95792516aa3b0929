//! [`Wait`]: one task's wait for a block, from its first poll to its end or its cancellation.

use core::task::{Poll, Waker};

use super::any_pool::{AnyAsyncPool, AsyncBlock};
use super::overflow::Member;
use super::seat::Seat;

pub(super) struct Wait<'a> {
    pool: &'a dyn AnyAsyncPool,
    /// The task wants a block whose index is below this.
    end: usize,
    /// The task's number in the order of arrival, while it is counted as waiting.
    arrival: Option<usize>,
    place: Place<'a>,
}

enum Place<'a> {
    Nowhere,
    Seated(&'a Seat),
    Overflow(Member<'a>),
}

// SAFETY: any thread may call the pool's methods, which never touch a block, and the rest is atomics
// and wakers. The futures that turn a block into a value hold an `AsyncPoolRef`, which asks for more.
unsafe impl Send for Wait<'_> {}
// SAFETY: it has no methods that take `&self`.
unsafe impl Sync for Wait<'_> {}

impl<'a> Wait<'a> {
    pub(super) fn new(pool: &'a dyn AnyAsyncPool, reserve: usize) -> Self {
        let end = pool.capacity().saturating_sub(reserve);
        Self { pool, end, arrival: None, place: Place::Nowhere }
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<AsyncBlock<'a>> {
        // If the reserve is the whole pool, no block will ever do.
        let Some(last) = self.end.checked_sub(1) else { return Poll::Pending };
        // The second look finds a block that was freed before the task could be seen.
        let block = self.look().or_else(|| self.register(last, waker)).or_else(|| self.look());
        let Some(block) = block else { return Poll::Pending };
        self.finish();
        Poll::Ready(block)
    }

    /// Takes the block that was handed to this task, or else one from the free list.
    fn look(&mut self) -> Option<AsyncBlock<'a>> {
        match self.place {
            Place::Seated(seat) if seat.has_block() => self.leave(),
            _ => self.pool.take(self.end),
        }
    }

    /// Makes sure that a free will wake `waker`. It may come upon a block on the way.
    fn register(&mut self, last: usize, waker: &Waker) -> Option<AsyncBlock<'a>> {
        let waiters = self.pool.waiters();
        let arrival = *self.arrival.get_or_insert_with(|| waiters.arrive());
        let sit = || waiters.seats.iter().find(|seat| seat.try_sit(arrival, last, waker));

        let may_sit = match self.place {
            Place::Seated(seat) if seat.try_update_waker(waker) => return None,
            // A free is using the old waker and may be stopped there, so move to another seat.
            Place::Seated(_) => match self.leave() {
                Some(block) => return Some(block),
                None => true,
            },
            // A new task does not pass those that are waiting for a seat.
            Place::Nowhere => waiters.overflow.is_empty(),
            Place::Overflow(_) => false,
        };
        if let Place::Nowhere = self.place {
            self.place = match may_sit.then(sit).flatten() {
                Some(seat) => Place::Seated(seat),
                None => Place::Overflow(waiters.overflow.join()),
            };
        }
        if let Place::Overflow(member) = &mut self.place {
            member.listen(waker);
            // As with blocks: either this finds the seat, or the task that left it finds this one.
            waiters.synchronize();
            if let Some(seat) = member.may_sit().then(sit).flatten() {
                self.place = Place::Seated(seat);
            }
        }
        waiters.synchronize();
        None
    }

    /// Gives up the task's place. Returns the block that was handed to it there, if any.
    fn leave(&mut self) -> Option<AsyncBlock<'a>> {
        let Place::Seated(seat) = core::mem::replace(&mut self.place, Place::Nowhere) else {
            return None;
        };
        // SAFETY: a free gave up that block to the seat, and the seat gives it out once.
        let block = seat.leave().map(|index| unsafe { AsyncBlock::new(self.pool, index) });
        let waiters = self.pool.waiters();
        waiters.synchronize();
        waiters.overflow.alert();
        block
    }

    /// Ends the wait. A block that was handed over and not collected goes on to the next task.
    fn finish(&mut self) {
        if self.arrival.take().is_some() {
            let unwanted = self.leave();
            self.pool.waiters().depart();
            drop(unwanted);
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.finish();
    }
}
