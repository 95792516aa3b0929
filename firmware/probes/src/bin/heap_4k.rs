//! The workload on a small `Heap`, for its flash alone.

#![no_std]
#![no_main]

probes::heap_image!(tensorheap::Heap<4096>);
