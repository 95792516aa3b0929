//! The workload on a `Heap` with the options `Tracked`.

#![no_std]
#![no_main]

probes::heap_image!(tensorheap::Heap<{ probes::heaps::BYTES }, probes::options::Tracked>);
