//! Which blocks are certainly free, so that a false "empty" is caught.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Shadow {
    held: RefCell<BTreeSet<usize>>,
    /// The blocks whose free has returned, and when.
    free: RefCell<BTreeMap<usize, usize>>,
    clock: Cell<usize>,
    /// Calls under way that may have a block which they have not reported yet.
    takers: Cell<usize>,
}

impl Shadow {
    /// Runs `take`, which gives an index. If it fails, then every block that it could have used and
    /// that was free throughout must be in the hands of a stopped call.
    pub fn take<T>(
        &self,
        usable: impl Fn(usize) -> bool,
        take: impl FnOnce() -> Option<(usize, T)>,
    ) -> Option<T> {
        let start = self.clock.get();
        let Some((index, thing)) = self.as_taker(take) else {
            let free = self.free.borrow();
            let missed = free.iter().filter(|&(&index, &since)| usable(index) && since <= start);
            assert!(missed.count() <= self.takers.get(), "a false empty, with {free:?} free");
            return None;
        };
        assert!(usable(index) && self.held.borrow_mut().insert(index), "block {index} is not free");
        self.free.borrow_mut().remove(&index);
        self.clock.set(self.clock.get() + 1);
        Some(thing)
    }

    /// Runs a call that may hold one free block for a while.
    pub fn as_taker<R>(&self, call: impl FnOnce() -> R) -> R {
        self.takers.set(self.takers.get() + 1);
        let result = call();
        self.takers.set(self.takers.get() - 1);
        result
    }

    /// Runs `give`, which frees block `index`.
    pub fn give(&self, index: usize, give: impl FnOnce()) {
        self.held.borrow_mut().remove(&index);
        give();
        // An interrupt may have taken it again already.
        if !self.held.borrow().contains(&index) {
            self.clock.set(self.clock.get() + 1);
            self.free.borrow_mut().insert(index, self.clock.get());
        }
    }
}
