//! The workload on heapless's pool.

#![no_std]
#![no_main]

use core::alloc::Layout;

use heapless::pool::boxed::{Box, BoxBlock};
use probes::workload::{self, BLOCKS, Element, Subject};

heapless::box_pool!(Pool: Element);

struct Blocks;

impl Subject for Blocks {
    type Block = Box<Pool>;

    #[inline(always)]
    fn allocate(_: Layout) -> Option<Self::Block> {
        Pool.alloc(0).ok()
    }

    #[inline(always)]
    unsafe fn free(block: Self::Block, _: Layout) {
        drop(block);
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY: [BoxBlock<Element>; BLOCKS + 1] = [const { BoxBlock::new() }; BLOCKS + 1];

    MEMORY.iter_mut().for_each(|block| Pool.manage(block));
    workload::run::<Blocks>()
}

probes::runtime!();
