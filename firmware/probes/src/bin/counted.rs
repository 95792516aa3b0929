//! The workload on a `Heap` with the options `Counted`.

#![no_std]
#![no_main]

probes::heap_image!(tensorheap::Heap<{ probes::heaps::BYTES }, probes::options::Counted>);
