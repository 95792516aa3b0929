//! What a [`TensorBlockPool`](super::TensorBlockPool) knows about one block.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::MemoryBlock;
use super::owner::{OwnerCell, ShortName};
use crate::pool::BlockStatus;
use crate::pool::state::{Phase, State, StateWord};
use crate::sync::{Pointer, Word};

pub(super) struct Entry {
    pub(super) state: StateWord,
    /// The block, or null while the entry is vacant. `state` orders its accesses.
    pub(super) memory: Pointer<u8>,
    /// The block before this one in the pool's order, as its index plus one, or 0.
    pub(super) previous: Word,
    /// The generation, shifted left by one, above the lowest bit of the epoch in which it was stored.
    ///
    /// A deallocation changes only `state`, in one step. A reader that finds this word an epoch
    /// behind, in the phase `Deallocated`, adds one itself. The block's next taker stores the sum.
    generation: Word,
    /// Means something only while the block is allocated or reserved.
    owner: OwnerCell,
}

impl Entry {
    pub(super) fn vacant(state: State) -> Self {
        Self {
            state: StateWord::new(state),
            memory: Pointer::null(),
            previous: Word::new(0),
            generation: Word::new(0),
            owner: OwnerCell::new(),
        }
    }

    /// Gives the block, whose index the caller took, to `owner`. The last store publishes the rest.
    #[inline]
    pub(super) fn assign(&self, owner: ShortName<'_>, to: impl Fn(State) -> State) -> State {
        let state = self.state.load();
        self.set_generation(state, self.generation(state));
        self.owner.store(owner);
        self.state.publish(to(state));
        to(state)
    }

    /// A consistent copy, unless the entry is vacant.
    pub(super) fn copy(&self, index: usize, size: usize) -> Option<MemoryBlock> {
        self.state.read(|state| {
            let status = state.status()?;
            let owner = if status == BlockStatus::Free { None } else { self.owner.load() };
            let generation = self.generation(state) as u64;
            Some(MemoryBlock { id: state.id(index), size, status, owner, generation })
        })
    }

    #[inline]
    pub(super) fn set_generation(&self, state: State, generation: usize) {
        // Release: pairs with `generation`, for `StateWord::read`.
        self.generation.store(generation << 1 | state.epoch() as usize & 1, Release);
    }

    #[inline]
    fn generation(&self, state: State) -> usize {
        // Acquire: pairs with `set_generation`.
        let stored = self.generation.load(Acquire);
        let behind = (stored ^ state.epoch() as usize) & 1 != 0;
        (stored >> 1) + usize::from(behind && state.phase() == Phase::Deallocated)
    }
}
