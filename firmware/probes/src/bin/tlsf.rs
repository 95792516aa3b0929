//! The workload on embedded-alloc's TLSF heap.

#![no_std]
#![no_main]

probes::heap_image!(probes::heaps::Tlsf<{ probes::heaps::BYTES }>);
