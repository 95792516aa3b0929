//! Bursts of demand, after each of which the heap must give its memory back.

use alloc::vec::Vec;
use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use semihosting::println;
use tensorheap::HeapOptions;
use workload::{Pattern, Random};

use crate::board::meet;
use crate::memory::{DMA, DMA_ZONE, FRAMES, GRANTED, HEAP, Kernel, LONG_BLOCK, PAGE, RETURNED};
use crate::window;

/// Grows a buffer in steps, until it is longer than any one grant. The other harts must rest.
pub fn extend_one_range() {
    const STEP: usize = 32 * 1024;

    let (regions, mut buffer) = (HEAP.regions().count(), Vec::new());
    for step in 0..LONG_BLOCK / STEP - 1 {
        buffer.reserve_exact(STEP);
        buffer.resize(buffer.len() + STEP, step as u8);
    }
    assert!(buffer.chunks(STEP).zip(0..).all(|(bytes, step)| bytes.iter().all(|&it| it == step)));
    assert!(buffer.len() > Kernel::MAX_GROWTH);
    assert!(window::ADDRESSES.contains(&buffer.as_ptr().addr()));
    assert_eq!(HEAP.regions().count(), regions + 1, "the grants did not join");

    let (len, taken) = (buffer.len(), window::taken());
    drop(buffer);
    HEAP.trim();
    println!("a buffer of {len} B took {taken} B of the window, and left {} B", window::taken());
    assert!(taken < 2 * len && window::taken() < len / 2);
}

/// Frees long blocks, whose frames must go back at once. Every hart does this at the same time,
/// before the window opens.
pub fn return_frames(hart: usize, random: &mut Random) {
    for _ in 0..50 {
        let (len, pattern) = (LONG_BLOCK + 64 * random.below(16_384), Pattern(random.bits()));
        let mut block = Vec::<u8>::with_capacity(len);
        block.extend(pattern.bytes().take(PAGE));
        assert!(FRAMES.contains(block.as_ptr()));
        pattern.check(&block);
        let before = RETURNED[hart].load(SeqCst);
        drop(block);
        assert!(RETURNED[hart].load(SeqCst).wrapping_sub(before) >= len, "the frames stayed");
    }
}

/// Every hart takes all the memory that it can get, and then uses the DMA zone.
pub fn exhaust(hart: usize, random: &mut Random) {
    let mut hoard = Hoard(None);
    // What one hart's call had in its hands the first time is left for the second.
    for _ in 0..2 {
        [64 * 1024, PAGE, 256, size_of::<Link>()].into_iter().for_each(|len| hoard.fill(len));
        meet();
    }
    assert!(Vec::<u8>::new().try_reserve(PAGE).is_err(), "the heap is not exhausted");
    use_dma_zone(Pattern(random.bits()));
    let most = borrowed();
    meet();
    drop(hoard);
    meet();
    if hart == 0 {
        HEAP.trim();
        println!("the exhausted heap had borrowed {most} B, and kept {} B", borrowed());
        assert!(borrowed() < most / 8);
    }
    meet();
}

fn borrowed() -> usize {
    GRANTED.load(SeqCst) + window::taken()
}

fn use_dma_zone(pattern: Pattern) {
    let [short, long] = [1536, 2 * PAGE].map(|len| Layout::from_size_align(len, 64).unwrap());
    let dma = HEAP.only(DMA);
    let first = dma.allocate(short).unwrap();
    // SAFETY: each block is live, with the layout that is given, and RAM always holds some value.
    unsafe {
        pattern.fill(NonNull::slice_from_raw_parts(first, short.size()).as_mut());
        let second = dma.reallocate(first, short, long).unwrap();
        pattern.check(NonNull::slice_from_raw_parts(second, short.size()).as_ref());
        assert!([first, second].iter().all(|block| DMA_ZONE.contains(&block.addr().get())));
        dma.deallocate(second, long);
    }
}

/// Blocks in a list, which are freed on drop.
struct Hoard(Option<NonNull<Link>>);

/// The front of a hoarded block.
struct Link {
    layout: Layout,
    older: Option<NonNull<Link>>,
}

impl Hoard {
    /// Takes blocks of `len` bytes until one is refused.
    fn fill(&mut self, len: usize) {
        let layout = Layout::from_size_align(len, align_of::<Link>()).unwrap();
        while let Ok(block) = HEAP.allocate(layout) {
            assert!(!DMA_ZONE.contains(&block.addr().get()), "the zone was not reserved");
            // SAFETY: the block is new, and no length is less than a link's.
            unsafe { block.cast().write(Link { layout, older: self.0.replace(block.cast()) }) };
        }
    }
}

impl Drop for Hoard {
    fn drop(&mut self) {
        while let Some(block) = self.0 {
            // SAFETY: the block is live, and `fill` wrote its layout in it.
            unsafe {
                let Link { layout, older } = block.read();
                HEAP.deallocate(block.cast(), layout);
                self.0 = older;
            }
        }
    }
}
