//! The workload on `Pool`.

#![no_std]
#![no_main]

use core::alloc::Layout;

use probes::workload::{self, BLOCKS, Element, Subject};
use tensorheap::{Pool, PoolBox};

static POOL: Pool<Element, { BLOCKS + 1 }> = Pool::new();

struct Blocks;

impl Subject for Blocks {
    type Block = PoolBox<'static, Element>;

    #[inline(always)]
    fn allocate(_: Layout) -> Option<Self::Block> {
        POOL.alloc(0).ok()
    }

    #[inline(always)]
    unsafe fn free(block: Self::Block, _: Layout) {
        drop(block);
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    workload::run::<Blocks>()
}

probes::runtime!();
