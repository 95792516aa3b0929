//! The workload on a `Heap<0>` with one added region.

#![no_std]
#![no_main]

probes::heap_image!(probes::heaps::Added<{ probes::heaps::BYTES }>);
