//! The word that says who may touch a block or slot, and the ids that name it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::PoolError;
use crate::sync::Word;

/// What a block is being used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum BlockStatus {
    /// Ready to be allocated or reserved.
    Free,
    /// In use.
    Allocated,
    /// Set aside for an owner.
    Reserved,
}

/// The stages of an entry's life. Memory safety rests on these alone, never on the epoch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// It has no memory.
    Vacant,
    /// Free. Whoever takes its index from the free list may write the entry.
    Free,
    /// As `Free`, but it was deallocated, which adds one to a block's generation.
    Deallocated,
    Reserved,
    Allocated,
    /// Allocated, and a guard has its bytes.
    Guarded,
    /// A deallocation has it, and is still writing the entry.
    Releasing,
}

/// `epoch << 4 | is_first << 3 | phase`. The epoch advances each time the entry becomes free or vacant.
///
/// Each pool starts at its own epoch, so that it does not take another's ids. But the first ids are
/// specified as `0..n`, so while `is_first` is set the epoch reads as 0.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct State(usize);

impl State {
    const PHASE_MASK: usize = 0b111;
    const IS_FIRST: usize = 0b1000;
    const EPOCH_SHIFT: u32 = 4;

    /// The state of a new pool's entries.
    pub(super) fn first() -> Self {
        // Steps of the golden ratio keep any number of pools far apart.
        const STEP: usize = 0x9E37_79B9;
        #[cfg(not(tensorheap_loom))]
        let number = {
            static POOLS: Word = Word::new(0);
            POOLS.fetch_add(1, Relaxed)
        };
        // A model has no statics that hold atomics.
        #[cfg(tensorheap_loom)]
        let number = 0_usize;
        let start = number.wrapping_add(1).wrapping_mul(STEP) as u32 as usize;
        // It is even, as 0 is: a block's generation goes by the epoch's lowest bit.
        let epoch = start >> Self::EPOCH_SHIFT & !1;
        Self(epoch << Self::EPOCH_SHIFT | Self::IS_FIRST).with(Phase::Vacant)
    }

    #[inline]
    pub(super) fn phase(self) -> Phase {
        match self.0 & Self::PHASE_MASK {
            0 => Phase::Vacant,
            1 => Phase::Free,
            2 => Phase::Deallocated,
            3 => Phase::Reserved,
            4 => Phase::Allocated,
            5 => Phase::Guarded,
            _ => Phase::Releasing,
        }
    }

    /// `None` if the entry is vacant.
    pub(super) fn status(self) -> Option<BlockStatus> {
        match self.phase() {
            Phase::Vacant => None,
            Phase::Free | Phase::Deallocated => Some(BlockStatus::Free),
            Phase::Reserved => Some(BlockStatus::Reserved),
            Phase::Allocated | Phase::Guarded | Phase::Releasing => Some(BlockStatus::Allocated),
        }
    }

    #[inline]
    pub(super) fn epoch(self) -> u32 {
        if self.0 & Self::IS_FIRST != 0 { 0 } else { (self.0 >> Self::EPOCH_SHIFT) as u32 }
    }

    /// The id of entry `index` in this state.
    #[inline]
    pub(super) fn id(self, index: usize) -> u64 {
        u64::from(self.epoch()) << 32 | index as u64
    }

    /// `phase`, in the same epoch.
    #[inline]
    pub(super) fn with(self, phase: Phase) -> Self {
        Self(self.0 & !Self::PHASE_MASK | phase as usize)
    }

    /// `phase`, in the next epoch.
    #[inline]
    pub(super) fn next(self, phase: Phase) -> Self {
        Self(self.0.wrapping_add(1 << Self::EPOCH_SHIFT) & !Self::IS_FIRST).with(phase)
    }

    /// The state of a new allocation. A lease's id need not be one of `0..n`, so it never is.
    #[inline]
    pub(super) fn allocated(self, is_leased: bool) -> Self {
        match is_leased {
            true => Self(self.0 & !Self::IS_FIRST).with(Phase::Guarded),
            false => self.with(Phase::Allocated),
        }
    }

    /// The error for a call that names the entry by index and needs another status.
    pub(super) fn wrong_status(self, id: u64) -> PoolError {
        match self.status() {
            Some(status) => PoolError::WrongStatus { id, status },
            None => PoolError::UnknownId { id },
        }
    }

    /// The error for a call that needs the allocation `id`.
    #[cold]
    fn refusal(self, id: u64) -> PoolError {
        match self.status() {
            Some(status) if self.epoch() != epoch_of(id) => PoolError::StaleId { id, status },
            Some(BlockStatus::Allocated) => PoolError::Busy { id },
            _ => self.wrong_status(id),
        }
    }
}

#[inline]
pub(super) fn index_of(id: u64) -> usize {
    id as u32 as usize
}

#[inline]
fn epoch_of(id: u64) -> u32 {
    (id >> 32) as u32
}

/// An entry's [`State`]. Publishing releases the entry's fields and bytes to later loads and changes.
pub(super) struct StateWord(Word);

impl StateWord {
    pub(super) fn new(state: State) -> Self {
        Self(Word::new(state.0))
    }

    #[inline]
    pub(super) fn load(&self) -> State {
        // Acquire: pairs with `publish`.
        State(self.0.load(Acquire))
    }

    /// Sets a state that only the caller may change.
    #[inline]
    pub(super) fn publish(&self, state: State) {
        // Release: pairs with `load` and `replace`.
        self.0.store(state.0, Release);
    }

    #[inline]
    fn replace(&self, old: State, new: State) -> Result<(), State> {
        // Acquire: pairs with `publish`. The caller has written nothing, so it need not release.
        self.0.compare_exchange(old.0, new.0, Acquire, Relaxed).map(drop).map_err(State)
    }

    /// Moves a reservation on to the state that `to` gives. Returns the state that it found.
    pub(super) fn change_reserved(&self, to: impl Fn(State) -> State) -> Result<State, State> {
        let change = |word| (State(word).phase() == Phase::Reserved).then(|| to(State(word)).0);
        // Acquire: pairs with `publish`.
        self.0.fetch_update(Acquire, Relaxed, change).map(State).map_err(State)
    }

    /// Moves the allocation `id` on to the state that `to` gives. Wait-free.
    #[inline]
    pub(super) fn change_allocated(
        &self,
        id: u64,
        to: impl Fn(State) -> State,
    ) -> Result<(), PoolError> {
        let state = self.load();
        if state.phase() != Phase::Allocated || state.epoch() != epoch_of(id) {
            return Err(state.refusal(id));
        }
        self.replace(state, to(state)).map_err(|now| now.refusal(id))
    }

    /// Runs `copy` until the state is the same before and after it. Lock-free: a writer changes
    /// only fields that `copy` ignores in the current state, so a stopped writer holds nobody up.
    ///
    /// `copy` loads with `Acquire` what is stored with `Release`, so if it sees a field of a later
    /// state, the second look sees that the state has changed.
    pub(super) fn read<R>(&self, copy: impl Fn(State) -> R) -> R {
        let mut state = self.load();
        loop {
            let (result, now) = (copy(state), self.load());
            if now == state {
                return result;
            }
            state = now;
        }
    }
}
