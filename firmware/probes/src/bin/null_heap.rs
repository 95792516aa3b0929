//! The image that a heap's flash is measured against.

#![no_std]
#![no_main]

probes::heap_image!(probes::heaps::Null);
