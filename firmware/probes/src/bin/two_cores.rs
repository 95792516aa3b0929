//! Prints how many caches of a heap with `CORES = 2` and no index function are used, when calls
//! come from stacks that lie 4 KiB apart.

#![no_std]
#![no_main]

use core::alloc::Layout;
use core::hint::black_box;
use core::ptr::NonNull;

use tensorheap::{Heap, HeapOptions};

struct DualCore;

impl HeapOptions for DualCore {
    const CORES: usize = 2;
}

/// Only a large region has caches.
static HEAP: Heap<{ 512 * 1024 }, DualCore> = Heap::new();

const STACKS: usize = 8;

/// Allocates and frees on each of `STACKS` stacks. A block stays in its cache, so the addresses tell
/// the caches apart.
#[inline(never)]
fn visit(blocks: &mut [Option<NonNull<u8>>]) {
    let Some((block, deeper)) = blocks.split_first_mut() else { return };
    let (gap, layout) = ([0_u8; 4096], Layout::new::<u32>());
    black_box(&gap);
    *block = allocate_and_free(layout);
    visit(deeper);
    black_box(&gap);
}

#[inline(never)]
fn allocate_and_free(layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the block is live with this layout.
    HEAP.allocate(layout).ok().inspect(|&block| unsafe { HEAP.deallocate(block, layout) })
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut blocks = [None; STACKS];
    visit(&mut blocks);
    let is_new =
        |&index: &usize| blocks[index].is_some() && !blocks[..index].contains(&blocks[index]);
    semihosting::println!("{}", (0..STACKS).filter(is_new).count());
    semihosting::process::exit(0)
}

probes::runtime!();
