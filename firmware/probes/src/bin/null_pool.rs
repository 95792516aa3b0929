//! The image that a pool's flash is measured against.

#![no_std]
#![no_main]

use core::alloc::Layout;
use core::hint::black_box;

use probes::workload::{self, Subject};

struct Blocks;

impl Subject for Blocks {
    type Block = &'static u8;

    #[inline(always)]
    fn allocate(_: Layout) -> Option<Self::Block> {
        black_box(None)
    }

    #[inline(always)]
    unsafe fn free(block: Self::Block, _: Layout) {
        black_box(block);
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    workload::run::<Blocks>()
}

probes::runtime!();
