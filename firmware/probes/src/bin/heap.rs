//! The workload on `Heap`.

#![no_std]
#![no_main]

probes::heap_image!(tensorheap::Heap<{ probes::heaps::BYTES }>);
