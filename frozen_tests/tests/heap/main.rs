//! The heap, with calls stopped before each of their atomic steps.

extern crate tensorheap_stepped as tensorheap;

mod bounds;
mod bugs;
mod costs;
mod giving_back;
mod growth;
mod interleavings;
mod placement;
mod races;
#[cfg(target_pointer_width = "64")]
mod spares;
mod stops;
