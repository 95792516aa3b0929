//! The workload on a `Heap` that can grow. It is only linked, as a control.

#![no_std]
#![no_main]

use tensorheap::{Grant, Heap, HeapOptions};

struct Growing;

impl HeapOptions for Growing {
    const SMALL_REGIONS_ONLY: bool = true;

    fn grow(_: usize) -> Option<Grant> {
        core::hint::black_box(None)
    }
}

probes::heap_image!(Heap<0, Growing>);
