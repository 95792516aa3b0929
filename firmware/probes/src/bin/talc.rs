//! The workload on talc.

#![no_std]
#![no_main]

probes::heap_image!(probes::heaps::Talc<{ probes::heaps::BYTES }>);
