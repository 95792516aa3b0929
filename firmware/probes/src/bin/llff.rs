//! The workload on embedded-alloc's linked-list heap.

#![no_std]
#![no_main]

probes::heap_image!(probes::heaps::Llff<{ probes::heaps::BYTES }>);
