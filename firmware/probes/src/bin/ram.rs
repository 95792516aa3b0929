//! Prints the RAM that each heap and pool takes beyond what it has for blocks.

#![no_std]
#![no_main]

use heapless::pool::boxed::{BoxBlock, BoxPoolImpl};
use probes::heaps::{Contestant, Llff, Memory, Talc, Tlsf};
use probes::workload::{BLOCKS, Element};
use semihosting::println;
use tensorheap::{Heap, Pool};

macro_rules! report {
    ($name:literal, $heap:ident) => {
        println!("{} {} {}", $name, report!($heap<4096>), report!($heap<65536>))
    };
    ($heap:ty) => {{
        static HEAP: $heap = <$heap>::NEW;
        let memory = cortex_m::singleton!(: Memory<{ <$heap>::LENT }> = Memory::UNINIT).unwrap();
        HEAP.init(&mut memory.0);
        size_of::<$heap>() + <$heap>::LENT - HEAP.capacity()
    }};
}

#[cortex_m_rt::entry]
fn main() -> ! {
    report!("heap", Heap);
    report!("tlsf", Tlsf);
    report!("llff", Llff);
    report!("talc", Talc);

    const N: usize = BLOCKS + 1;
    let blocks = size_of::<[Element; N]>();
    println!("pool {}", size_of::<Pool<Element, N>>() - blocks);
    let heapless = size_of::<BoxPoolImpl<Element>>() + size_of::<[BoxBlock<Element>; N]>();
    println!("heapless_pool {}", heapless - blocks);
    semihosting::process::exit(0)
}

probes::exit_on_panic!();
