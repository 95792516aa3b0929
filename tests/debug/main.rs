//! Guards, owners and limits, and the check beside other calls.

mod busy;
mod guards;
mod owners;

use std::cell::{Cell, RefCell};

use tensorheap::{Damage, HeapOptions};
use test_support::heap;

thread_local! {
    static OWNER: Cell<usize> = const { Cell::new(0) };
    static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
    static DAMAGE: RefCell<Vec<Damage>> = const { RefCell::new(Vec::new()) };
}

const OWNERS: usize = 5;

/// Every owner but 0 has the calling thread's `LIMIT`.
struct Watched<const GUARDS: bool = true, const GRANULE: usize = 16>;

impl<const GUARDS: bool, const GRANULE: usize> HeapOptions for Watched<GUARDS, GRANULE> {
    const GRANULE: usize = GRANULE;
    const GUARD_BLOCKS: bool = GUARDS;
    const OWNERS: usize = OWNERS;
    const COUNTERS: bool = true;

    fn owner() -> usize {
        OWNER.get()
    }

    fn limit(owner: usize) -> usize {
        if owner == 0 { usize::MAX } else { LIMIT.get() }
    }

    fn on_damage(damage: Damage) {
        DAMAGE.with_borrow_mut(|all| all.push(damage));
    }
}

/// A guarded heap whose memory comes and goes. What it gets is not zero, and what it gives back is
/// written over.
struct Borrowing;

impl HeapOptions for Borrowing {
    const GUARD_BLOCKS: bool = true;
    const OWNERS: usize = OWNERS;
    const GIVES_BACK: bool = true;

    fn grow(len: usize) -> Option<tensorheap::Grant> {
        // SAFETY: the heap never asks for nothing, and the bytes are its own until it returns them.
        unsafe {
            let base = std::alloc::alloc(heap::layout(len, 16));
            base.write_bytes(0x11, len);
            Some(tensorheap::Grant::raw(base, len))
        }
    }

    unsafe fn give_back(base: std::ptr::NonNull<u8>, len: usize) {
        // SAFETY: it is a whole grant from `grow`.
        unsafe {
            base.write_bytes(0x22, len);
            std::alloc::dealloc(base.as_ptr(), heap::layout(len, 16));
        }
    }

    fn owner() -> usize {
        OWNER.get()
    }

    fn on_damage(damage: Damage) {
        <Watched>::on_damage(damage);
    }
}
