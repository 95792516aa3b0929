//! [`Seat`]: one waiting task's entry in the table.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::task::Waker;

use crate::sync::{TryCell, Word, const_unless_loom};

/// What a seat holds. Its task takes it from `Vacant` through `Changing` to `Wants`, and from any
/// later state through `Changing` back to `Vacant`. A free takes it from `Wants` to `Granted`, and
/// on to `Woken`.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Vacant,
    /// A task is arriving or leaving.
    Changing,
    /// The task waits for any block up to this index. The limit is part of the state, so one
    /// compare-and-swap both checks it and grants the block, whichever task has the seat by then.
    Wants(usize),
    /// The block with this index is the task's.
    Granted(usize),
    /// As `Granted`, and the task has been woken.
    Woken(usize),
}

impl State {
    /// An index has at most 30 bits, which leaves two for the tag.
    const TAG_BITS: u32 = 2;

    fn encode(self) -> usize {
        let (number, tag) = match self {
            Self::Vacant => (0, 0),
            Self::Changing => (1, 0),
            Self::Wants(last) => (last, 1),
            Self::Granted(index) => (index, 2),
            Self::Woken(index) => (index, 3),
        };
        number << Self::TAG_BITS | tag
    }

    fn decode(word: usize) -> Self {
        match (word >> Self::TAG_BITS, word % (1 << Self::TAG_BITS)) {
            (0, 0) => Self::Vacant,
            (_, 0) => Self::Changing,
            (last, 1) => Self::Wants(last),
            (index, 2) => Self::Granted(index),
            (index, _) => Self::Woken(index),
        }
    }

    fn block(self) -> Option<usize> {
        match self {
            Self::Granted(index) | Self::Woken(index) => Some(index),
            _ => None,
        }
    }
}

pub(super) struct Seat {
    state: Word,
    /// The task's number in the order of arrival. It decides only who is served first.
    arrival: Word,
    /// A free wakes it by reference, so one that is stopped halfway hides it from nobody.
    waker: TryCell<Option<Waker>>,
}

/// What the seat's task does.
impl Seat {
    const_unless_loom! {
        pub(super) const fn vacant() -> Self {
            Self { state: Word::new(0), arrival: Word::new(0), waker: TryCell::new(None) }
        }
    }

    /// Takes the seat for a task that wants a block up to index `last`. It fails if the seat is
    /// taken, or if a free is still waking the task that had it before.
    pub(super) fn try_sit(&self, arrival: usize, last: usize, waker: &Waker) -> bool {
        let (vacant, changing) = (State::Vacant.encode(), State::Changing.encode());
        // Acquire: pairs with the release in `leave`, so the last task has finished with the waker.
        // Loom cannot check this: its update of the waker's cell always sees the latest write.
        if self.state.compare_exchange(vacant, changing, Acquire, Relaxed).is_err() {
            return false;
        }
        self.arrival.store(arrival, Relaxed);
        let is_seated = self.set_waker(Some(waker.clone()));
        let state = if is_seated { State::Wants(last) } else { State::Vacant };
        // Release: pairs with the acquire in `state`, so a free sees the arrival and the waker.
        self.state.store(state.encode(), Release);
        is_seated
    }

    /// Makes sure that the seat wakes `waker`. It fails if a free is waking another one just now.
    pub(super) fn try_update_waker(&self, waker: &Waker) -> bool {
        let is_same = |held: &Option<Waker>| held.as_ref().is_some_and(|it| it.will_wake(waker));
        self.waker.try_read(is_same) == Some(true) || self.set_waker(Some(waker.clone()))
    }

    pub(super) fn has_block(&self) -> bool {
        self.state().block().is_some()
    }

    /// Gives up the seat. Returns the block that was granted to it, which is now the caller's.
    pub(super) fn leave(&self) -> Option<usize> {
        // Acquire: pairs with the release in `try_grant`, and so acquires the block.
        let before = State::decode(self.state.swap(State::Changing.encode(), Acquire));
        // If a free is using the waker, the seat's next task or the pool's own drop removes it.
        self.set_waker(None);
        // Release: pairs with the acquire in `try_sit`. Loom cannot check this: see there.
        self.state.store(State::Vacant.encode(), Release);
        before.block()
    }

    fn set_waker(&self, mut waker: Option<Waker>) -> bool {
        // The old waker is dropped after the cell is open again.
        self.waker.try_write(|held| core::mem::swap(held, &mut waker)).is_some()
    }

    fn state(&self) -> State {
        // Acquire: pairs with the release in `try_sit`, so a free does not read an earlier waker.
        // Loom cannot check this: its update of the waker's cell always sees the latest write.
        State::decode(self.state.load(Acquire))
    }
}

/// What a free does.
impl Seat {
    /// The task's request, if it could use block `index`.
    pub(super) fn request_for(&self, index: usize) -> Option<Request<'_>> {
        match self.state() {
            State::Wants(last) if index <= last => {
                Some(Request { seat: self, last, arrival: self.arrival.load(Relaxed) })
            }
            _ => None,
        }
    }

    /// Whether the task has a block and may not know it yet.
    pub(super) fn is_owed_a_wake(&self) -> bool {
        matches!(self.state(), State::Granted(_))
    }

    /// Wakes the task. If it is changing its waker just now, it looks for a block afterwards.
    pub(super) fn wake(&self) {
        // While this reads the waker no other task can sit down, so the state stays this task's.
        self.waker.try_read(|waker| {
            let before = self.state();
            waker.iter().for_each(Waker::wake_by_ref);
            if let State::Granted(index) = before {
                let woken = State::Woken(index).encode();
                // It fails only if the task has left, or another free has woken it too.
                let _ = self.state.compare_exchange(before.encode(), woken, Relaxed, Relaxed);
            }
        });
    }
}

/// A task that was waiting a moment ago.
pub(super) struct Request<'a> {
    seat: &'a Seat,
    last: usize,
    pub(super) arrival: usize,
}

impl Request<'_> {
    /// Gives the task block `index`, unless it has left or got another. The caller then wakes it.
    pub(super) fn try_grant(self, index: usize) -> bool {
        let (wants, granted) = (State::Wants(self.last).encode(), State::Granted(index).encode());
        // Release: pairs with the acquire in `Seat::leave`.
        self.seat.state.compare_exchange(wants, granted, Release, Relaxed).is_ok()
    }
}
