//! Each debugging option by itself, for its cost.

use tensorheap::HeapOptions;

pub struct Tracked;

impl HeapOptions for Tracked {
    const TRACK_BLOCKS: bool = true;
}

pub struct Counted;

impl HeapOptions for Counted {
    const COUNTERS: bool = true;
}

pub struct Owned;

impl HeapOptions for Owned {
    const OWNERS: usize = 8;

    fn owner() -> usize {
        core::hint::black_box(1)
    }

    fn limit(_: usize) -> usize {
        1 << 20
    }
}

pub struct Guarded;

impl HeapOptions for Guarded {
    const GUARD_BLOCKS: bool = true;
}
