//! Runs the examples in the README and the manual as doctests.

#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(feature = "c", target_os = "linux"))]
#[doc = include_str!("../docs/c.md")]
struct C;

#[doc = include_str!("../docs/debugging.md")]
struct Debugging;

// Its `link_section` is an ELF section's name.
#[cfg(target_os = "linux")]
#[doc = include_str!("../docs/firmware.md")]
struct Firmware;

#[doc = include_str!("../docs/graphs.md")]
struct Graphs;

#[doc = include_str!("../docs/heap.md")]
struct Heap;

#[doc = include_str!("../docs/planner.md")]
struct Planner;

#[doc = include_str!("../docs/pools.md")]
struct Pools;
