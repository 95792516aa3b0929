//! The workload on a `Heap<0>` with one added region and `SMALL_REGIONS_ONLY`.

#![no_std]
#![no_main]

use probes::heaps::{Added, BYTES, SmallRegions};

probes::heap_image!(Added<BYTES, SmallRegions>);
