//! [`Wait`]: one task's wait for a block, whatever the type of its value.

use core::sync::atomic::Ordering::Relaxed;
use core::task::{Poll, Waker};

use super::WaitError;
use super::any_pool::AnyAsyncPool;
use super::seat::{Request, Seat};
use super::table::Row;
use crate::pool::shared_pool::Block;

pub(super) struct Wait<'a> {
    pool: &'a dyn AnyAsyncPool,
    /// The task wants a block whose index is below this.
    end: usize,
    /// The task's number in the order of arrival, while it is counted as waiting.
    arrival: Option<usize>,
    place: Option<(&'a Row, &'a Seat)>,
}

// SAFETY: any thread may call the pool's methods, which never touch a block, and the rest is atomics
// and wakers. The futures that turn a block into a value hold an `AsyncPoolRef`, which asks for more.
unsafe impl Send for Wait<'_> {}
// SAFETY: it has no methods that take `&self`.
unsafe impl Sync for Wait<'_> {}

type Found<'a> = Result<Option<Block<'a>>, WaitError>;

impl<'a> Wait<'a> {
    #[inline]
    pub(super) fn new(pool: &'a dyn AnyAsyncPool, reserve: usize) -> Self {
        Self { pool, end: pool.capacity().saturating_sub(reserve), arrival: None, place: None }
    }

    /// After it is ready, the next poll starts a new wait.
    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Result<Block<'a>, WaitError>> {
        let Some(outcome) = self.find(waker).transpose() else { return Poll::Pending };
        self.finish();
        Poll::Ready(outcome)
    }

    /// Ends the wait. A block that was handed over and not collected goes on to the next task.
    #[inline]
    pub(super) fn finish(&mut self) {
        if self.arrival.take().is_some() {
            let unwanted = self.leave(false);
            self.pool.waiters().depart();
            drop(unwanted);
        }
    }

    fn find(&mut self, waker: &Waker) -> Found<'a> {
        let last = self.end.checked_sub(1).ok_or(WaitError::ReserveTooLarge(()))?;
        if let Some(block) = self.look() {
            return Ok(Some(block));
        }
        // The second look finds a block that was freed before the task could be seen.
        Ok(self.register(last, waker)?.or_else(|| self.look()))
    }

    /// Takes the block that was handed to this task, or else one from the free list.
    fn look(&mut self) -> Option<Block<'a>> {
        match self.place {
            Some((_, seat)) if seat.has_block() => self.leave(true).0,
            _ => self.pool.take(self.end),
        }
    }

    /// Makes sure that a free will wake `waker`. It may come upon a block on the way.
    fn register(&mut self, last: usize, waker: &Waker) -> Found<'a> {
        let seat = self.place.map(|(_, seat)| seat);
        if seat.is_some_and(|seat| seat.will_wake(waker)) {
            return Ok(None);
        }
        let (waiters, mut waker) = (self.pool.waiters(), Some(waker.clone()));
        if !seat.is_some_and(|seat| seat.try_swap_waker(&mut waker)) {
            // If the task has a seat, a free is using its waker and may be stopped there. So it moves.
            if let (Some(block), _) = self.leave(true) {
                return Ok(Some(block));
            }
            self.arrival = self.arrival.or_else(|| waiters.arrive());
            let sit = |arrival| waiters.table.sit(Request { last, arrival }, &mut waker);
            self.place = Some(self.arrival.and_then(sit).ok_or(WaitError::TooManyWaiters(()))?);
        }
        waiters.synchronize();
        Ok(None)
    }

    /// Gives up the task's seat, if it has one. Returns the block and the waker that were there.
    fn leave(&mut self, wants_block: bool) -> (Option<Block<'a>>, Option<Waker>) {
        let Some((row, seat)) = self.place.take() else { return (None, None) };
        row.tasks.fetch_sub(1, Relaxed);
        let (index, waker) = seat.leave(wants_block);
        // SAFETY: a free gave up that block to the seat, and the seat gives it out once.
        (index.map(|index| unsafe { Block::new(self.pool, index) }), waker)
    }
}

impl Drop for Wait<'_> {
    #[inline]
    fn drop(&mut self) {
        self.finish();
    }
}
