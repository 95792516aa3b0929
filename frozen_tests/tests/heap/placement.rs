//! Where blocks go. The grades and the caches cannot make the heap unsafe, so only these tests
//! notice when they stop doing their job.

use std::cell::Cell;
use std::ops::Range;

use tensorheap::{DefaultHeapOptions, Heap, HeapOptions, steps};

use crate::scene::{Block, HUGE, LARGE};
use crate::support::{self, KIB, MIB, Memory, Rng, fill, layout};

/// The gaps below and between `blocks`, which are in address order from `base` on.
fn holes(base: usize, blocks: &[Block<'_>]) -> Vec<Range<usize>> {
    let ends = std::iter::once(base).chain(blocks.iter().map(|block| block.addresses().end));
    ends.zip(blocks).map(|(end, block)| end..block.addresses().start).collect()
}

/// Each call is interrupted by another. Afterwards, a request must still use a hole if one fits,
/// and take it from its start.
#[test]
fn races_hide_no_hole() {
    for (len, sizes) in [(200 * KIB, 260..3000), (LARGE, 260..4000), (HUGE, 1030..60_000)] {
        let (memory, mut rng) = (Memory::new(len), Rng(1));
        let heap = memory.heap::<DefaultHeapOptions>();
        let base = heap.regions().next().unwrap().addresses().start;
        let mut live: Vec<Block<'_>> = Vec::new();
        for _ in 0..1500 {
            let mut size = || sizes.start + (rng.below(sizes.len()) >> rng.below(4));
            let [first, second, third] = [(); 3].map(|()| layout(size(), 16));
            let mut old =
                || (rng.below(48) < live.len()).then(|| live.remove(rng.below(live.len())));
            let (outer, inner) = ([old(), old()], old());
            let replace = |new| Block::new(&heap, new).unwrap();
            let (outer, inner) = steps::interrupt(
                rng.below(80),
                || (drop(outer), replace(first)),
                || (drop(inner), replace(second)),
            );
            live.extend([outer].into_iter().chain(inner).map(|((), block)| block));
            live.sort_by_key(|block| block.start);
            // A small region goes on behind its last block until something is released.
            drop(Block::new(&heap, layout(len / 8, 16)));
            heap.trim();

            let (holes, block) = (holes(base, &live), replace(third));
            let (start, size) = (block.addresses().start, block.addresses().len());
            let mut fitting =
                holes.iter().filter(|hole| hole.len() >= size).map(|hole| hole.start).peekable();
            match fitting.peek() {
                Some(_) => assert!(fitting.any(|hole| hole == start), "a hole was overlooked"),
                None => assert_eq!(start, live.last().map_or(base, |block| block.addresses().end)),
            }
        }
    }
}

/// Most of a series of small requests, and of their frees, take one update.
#[test]
fn the_cache_of_a_large_region_refills_in_batches_and_keeps_a_series_of_frees() {
    for is_first in [true, false] {
        let (memory, heap) = (Memory::new(4 * MIB + 4 * KIB), <Heap>::new());
        let mut earlier = Vec::new();
        // SAFETY: the parts are disjoint, and outlive the heap.
        unsafe {
            if !is_first {
                heap.add_raw_region(memory.at(4 * MIB), 4 * KIB).unwrap();
                earlier = fill(&heap, 32);
            }
            heap.add_raw_region(memory.at(0), 4 * MIB).unwrap();
        }
        let _others = Block::new(&heap, layout(256 * KIB, 8)).unwrap();
        let take = || steps::count(300, || Block::new(&heap, layout(32, 8)).unwrap());
        let (mut blocks, counts): (Vec<_>, Vec<_>) = (0..128).map(|_| take()).unzip();
        assert_eq!(blocks[127].addresses().start - blocks[0].addresses().start, 127 * 32);
        let refills = counts.iter().filter(|count| count.updates > 1).count();
        assert!((1..=10).contains(&refills), "{refills} refills");

        let freed: Vec<_> = blocks.iter().step_by(4).take(12).map(|block| block.start).collect();
        for start in &freed {
            let block = blocks.remove(blocks.iter().position(|it| it.start == *start).unwrap());
            assert_eq!(steps::count(9, || drop(block)).1.updates, 1);
        }
        for start in freed.into_iter().rev() {
            let (block, count) = take();
            assert_eq!((block.start, count.updates), (start, 1));
            blocks.push(block);
        }
        drop(earlier);
    }
}

#[test]
fn each_core_gets_back_the_block_that_it_freed() {
    thread_local!(static CORE: Cell<usize> = const { Cell::new(0) });
    struct ThreeCores;

    impl HeapOptions for ThreeCores {
        const CORES: usize = 3;

        fn core_index() -> usize {
            CORE.get()
        }
    }

    let heap = Heap::<{ 64 * KIB }, ThreeCores>::new();
    let on_core = |core| {
        CORE.set(core);
        support::Block::new(&heap, layout(32, 8)).unwrap()
    };
    let first = [0, 1, 2].map(|core| on_core(core).start);
    assert!(first[0] != first[1] && first[1] != first[2] && first[2] != first[0]);
    assert_eq!([3, 4, 5].map(|core| on_core(core).start), first);
}

/// Without an index, the address of the caller's stack picks the cache, on 32-bit targets too.
#[test]
fn two_cores_without_an_index_use_both_caches() {
    struct TwoCores;

    impl HeapOptions for TwoCores {
        const CORES: usize = 2;
    }

    let heap = Heap::<{ 64 * KIB }, TwoCores>::new();
    let (turn, finished) = (std::sync::Mutex::new(Vec::new()), std::sync::Barrier::new(24));
    std::thread::scope(|scope| {
        for _ in 0..24 {
            scope.spawn(|| {
                turn.lock()
                    .unwrap()
                    .push(support::Block::new(&heap, layout(32, 8)).unwrap().addresses().start);
                // Threads that are alive together have different stacks.
                finished.wait();
            });
        }
    });
    let mut starts = turn.into_inner().unwrap();
    starts.sort_unstable();
    starts.dedup();
    assert_eq!(starts.len(), 2);
}
