//! What a [`TensorMemoryPool`](super::TensorMemoryPool) knows about one slot.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{PoolSlot, SizeClasses};
use crate::pool::BlockStatus;
use crate::pool::state::{State, StateWord};
use crate::sync::{Pointer, Word};

/// A slot's latest request, which also decides its class, and the tick of its latest use.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) bytes: usize,
    pub(super) tick: u64,
}

/// A [`Use`] that may be read while it is written. The entry's state says whether a read is good.
pub(super) struct UseCell {
    bytes: Word,
    /// Least significant first.
    tick: [Word; (u64::BITS / usize::BITS) as usize],
}

impl UseCell {
    fn new() -> Self {
        Self { bytes: Word::new(0), tick: core::array::from_fn(|_| Word::new(0)) }
    }

    #[inline]
    pub(super) fn store(&self, value: Use) {
        // Release, all of them: pairs with `load`, for `StateWord::read`.
        self.bytes.store(value.bytes, Release);
        for (part, word) in (0..).zip(&self.tick) {
            word.store((value.tick >> (part * usize::BITS)) as usize, Release);
        }
    }

    /// The request alone, for the slot's holder.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub(super) fn load(&self) -> Use {
        // Acquire, all of them: pairs with `store`.
        let parts = (0..).zip(&self.tick);
        let tick = parts.map(|(part, word)| (word.load(Acquire) as u64) << (part * usize::BITS));
        Use { bytes: self.bytes.load(Acquire), tick: tick.sum() }
    }
}

pub(super) struct Entry {
    pub(super) state: StateWord,
    /// The slot's memory, or null while the entry is vacant. `state` orders its accesses.
    pub(super) memory: Pointer<u8>,
    /// Valid while the slot is allocated. It is written only before that, so a reader sees no change.
    pub(super) taken: UseCell,
    /// Valid while the slot is free. It is written only while the slot is being released.
    pub(super) freed: UseCell,
}

impl Entry {
    pub(super) fn vacant(state: State) -> Self {
        let (taken, freed) = (UseCell::new(), UseCell::new());
        Self { state: StateWord::new(state), memory: Pointer::null(), taken, freed }
    }

    /// A consistent copy, unless the entry is vacant.
    pub(super) fn copy(&self, index: usize, classes: &SizeClasses) -> Option<PoolSlot> {
        self.state.read(|state| {
            let in_use = state.status()? != BlockStatus::Free;
            let Use { bytes, tick } = if in_use { &self.taken } else { &self.freed }.load();
            Some(PoolSlot {
                slot_id: state.id(index),
                size_class: classes.classify(bytes as u64),
                allocated_bytes: bytes as u64,
                in_use,
                last_used_tick: tick,
            })
        })
    }
}
