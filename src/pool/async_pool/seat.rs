//! [`Seat`]: one waiting task's entry in the table.
//!
//! ```text
//!        task       task        free          free has woken it        task leaves
//! Vacant ----> Busy ----> Wants ----> Granted -----------------> Woken -----------> Vacant
//!                                        |    task leaves first                free
//!                                        +------------------> Busy or Declined ----> Vacant
//! ```
//!
//! A task may also leave from `Wants`. Once a free has granted a block, the later of the two to
//! finish vacates the seat. So a task that is cancelled by its own wake leaves the block to the
//! free, which offers it to the next task in a loop: wakes do not nest.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::task::Waker;

use crate::free_list::MAX_LEN;
use crate::sync::{TryCell, Word, const_unless_loom};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Vacant,
    /// A task is storing its waker. Or it has left with its block, and the free has not finished.
    Busy,
    /// The task waits for any block up to this index. The limit is part of the state, so one
    /// compare-and-swap both checks it and grants the block, whichever task has the seat by then.
    Wants(usize),
    /// The block with this index is the task's, and the free that gave it is waking the task.
    Granted(usize),
    /// As `Granted`, and that free has finished.
    Woken(usize),
    /// The task has left without the block, which is the free's again.
    Declined,
}

const _: () = assert!(MAX_LEN - 1 <= usize::MAX >> State::TAG_BITS, "an index fits beside a tag");

impl State {
    const TAG_BITS: u32 = 2;

    #[inline]
    fn encode(self) -> usize {
        let (number, tag) = match self {
            Self::Vacant => (0, 0),
            Self::Busy => (1, 0),
            Self::Declined => (2, 0),
            Self::Wants(last) => (last, 1),
            Self::Granted(index) => (index, 2),
            Self::Woken(index) => (index, 3),
        };
        number << Self::TAG_BITS | tag
    }

    #[inline]
    fn decode(word: usize) -> Self {
        match (word >> Self::TAG_BITS, word % (1 << Self::TAG_BITS)) {
            (0, 0) => Self::Vacant,
            (1, 0) => Self::Busy,
            (_, 0) => Self::Declined,
            (last, 1) => Self::Wants(last),
            (index, 2) => Self::Granted(index),
            (index, _) => Self::Woken(index),
        }
    }
}

/// What a task is waiting for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// Any block up to this index will do.
    pub(super) last: usize,
    /// The task's number in the order of arrival. It decides only who is served first.
    pub(super) arrival: usize,
}

pub(super) struct Seat {
    state: Word,
    arrival: Word,
    /// A free wakes it by reference, so one that is stopped halfway hides it from nobody.
    waker: TryCell<Option<Waker>>,
}

/// What the seat's task does. It swaps wakers with the seat and drops the old one later, so that no
/// executor's code runs while the seat is half changed.
impl Seat {
    const_unless_loom! {
        pub(super) const fn vacant() -> Self {
            Self { state: Word::new(0), arrival: Word::new(0), waker: TryCell::new(None) }
        }
    }

    /// Takes the seat. It fails if the seat is taken, or if a free is still waking its last task.
    pub(super) fn try_sit(&self, request: Request, waker: &mut Option<Waker>) -> bool {
        let (vacant, busy) = (State::Vacant.encode(), State::Busy.encode());
        // Acquire: pairs with the release that vacated the seat, so its waker is no longer in use.
        // Loom cannot check this: its update of the waker's cell always sees the latest write.
        if self.state.compare_exchange(vacant, busy, Acquire, Relaxed).is_err() {
            return false;
        }
        self.arrival.store(request.arrival, Relaxed);
        let is_seated = self.try_swap_waker(waker);
        let state = if is_seated { State::Wants(request.last) } else { State::Vacant };
        // Release: pairs with the acquire in `state`, so a free sees the arrival and the waker.
        self.state.store(state.encode(), Release);
        is_seated
    }

    pub(super) fn will_wake(&self, waker: &Waker) -> bool {
        let is_same = |held: &Option<Waker>| held.as_ref().is_some_and(|it| it.will_wake(waker));
        self.waker.try_read(is_same) == Some(true)
    }

    /// It fails if a free is using the seat's waker just now.
    pub(super) fn try_swap_waker(&self, waker: &mut Option<Waker>) -> bool {
        self.waker.try_write(|held| core::mem::swap(held, waker)).is_some()
    }

    pub(super) fn has_block(&self) -> bool {
        matches!(self.state(), State::Granted(_) | State::Woken(_))
    }

    /// Gives up the seat. Returns a block that is now the caller's, and the waker.
    ///
    /// If a free is using the waker, the seat's next task or the pool's own drop removes it.
    pub(super) fn leave(&self, wants_block: bool) -> (Option<usize>, Option<Waker>) {
        let waker = self.waker.try_write(Option::take).flatten();
        let next = |word| match State::decode(word) {
            State::Granted(_) if wants_block => Some(State::Busy.encode()),
            State::Granted(_) => Some(State::Declined.encode()),
            _ => Some(State::Vacant.encode()),
        };
        // Acquires the block from `offer`, and releases the seat to `try_sit`.
        // Loom cannot check this: for the release, see there.
        let (Ok(before) | Err(before)) = self.state.fetch_update(AcqRel, Relaxed, next);
        let block = match State::decode(before) {
            State::Granted(index) if wants_block => Some(index),
            State::Woken(index) => Some(index),
            _ => None,
        };
        (block, waker)
    }

    #[inline]
    fn state(&self) -> State {
        // Acquire: pairs with the release in `try_sit`, so a free does not read an earlier waker.
        // Loom cannot check this: its update of the waker's cell always sees the latest write.
        State::decode(self.state.load(Acquire))
    }
}

/// What a free does.
impl Seat {
    /// The task's request, if it could use block `index`.
    ///
    /// If the task has been given a block, this wakes it: that free may have been stopped before it could.
    #[inline]
    pub(super) fn request_for(&self, index: usize) -> Option<Request> {
        match self.state() {
            State::Wants(last) if index <= last => {
                Some(Request { last, arrival: self.arrival.load(Relaxed) })
            }
            State::Granted(_) => {
                self.wake();
                None
            }
            _ => None,
        }
    }

    /// Gives the task block `index` and wakes it, unless it has left or got another block.
    ///
    /// `is_accepted` says whether the block is the task's. It is set even if the wake panics.
    pub(super) fn offer(&self, request: Request, index: usize, is_accepted: &mut bool) {
        let (wants, granted) =
            (State::Wants(request.last).encode(), State::Granted(index).encode());
        // Release: pairs with the acquire in `leave`.
        if self.state.compare_exchange(wants, granted, Release, Relaxed).is_ok() {
            let _ends_afterwards = Offer { seat: self, index, is_accepted };
            self.wake();
        }
    }

    /// Wakes the task. If it is changing its waker just now, it looks for a block afterwards.
    pub(super) fn wake(&self) {
        self.waker.try_read(|waker| waker.iter().for_each(Waker::wake_by_ref));
    }
}

/// A free's hold on a seat that it has made `Granted`.
struct Offer<'a> {
    seat: &'a Seat,
    index: usize,
    is_accepted: &'a mut bool,
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        let (granted, woken) = (State::Granted(self.index), State::Woken(self.index));
        let state = &self.seat.state;
        // Release, both: they pair with the acquire in `try_sit`. Loom cannot check this: see there.
        let ended = state.compare_exchange(granted.encode(), woken.encode(), Release, Relaxed);
        if ended.is_err() {
            state.swap(State::Vacant.encode(), Release);
        }
        *self.is_accepted = ended != Err(State::Declined.encode());
    }
}
