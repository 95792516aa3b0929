//! Hints cannot make the heap wrong, so only these tests notice when they stop doing their job.

use std::cell::Cell;
use std::ops::Range;

use tensorheap::{DefaultHeapOptions, Heap, HeapOptions, steps};

use crate::support::{Block, KIB, MIB, Memory, Rng, fill, layout};

/// The gaps below and between `blocks`, which are in address order from `base` on.
fn holes(base: usize, blocks: &[Block<'_, 0, DefaultHeapOptions>]) -> Vec<Range<usize>> {
    let ends = std::iter::once(base).chain(blocks.iter().map(|block| block.addresses().end));
    ends.zip(blocks).map(|(end, block)| end..block.addresses().start).collect()
}

/// The blocks are too large for the cache, and all their holes short enough to merge. A wait-free
/// request cannot sweep, so it finds only what is listed.
#[test]
fn without_races_every_hole_is_merged_and_listed_by_its_length() {
    for (len, sizes) in [(MIB, 260..1600), (MIB, 260..4000), (16 * MIB, 1030..40_000)] {
        let (memory, mut rng) = (Memory::new(len), Rng(1));
        let heap = memory.heap::<DefaultHeapOptions>();
        let base = Block::new(&heap, layout(sizes.end, 16)).unwrap().addresses().start;
        let (mut live, mut allocating, mut freeing) = (Vec::new(), (0, 0), (0, 0));
        for _ in 0..2000 {
            if rng.below(64) < live.len() {
                let block = live.remove(rng.below(live.len()));
                let ((), count) = steps::count(<Heap>::FREE_STEPS, || drop(block));
                freeing = (freeing.0 + count.steps, freeing.1 + 1);
                continue;
            }
            let size = sizes.start + (rng.below(sizes.len()) >> rng.below(4));
            let request = || Block::wait_free(&heap, layout(size, 16)).unwrap();
            let (block, count) = steps::count(<Heap>::WAIT_FREE_STEPS, request);
            allocating = (allocating.0 + count.steps, allocating.1 + 1);

            let (holes, start) = (holes(base, &live), block.addresses().start);
            let chosen = holes.iter().find(|hole| hole.contains(&start));
            let top = live.last().map_or(base, |block| block.addresses().end);
            assert_eq!(start, chosen.map_or(top, |hole| hole.start), "a hole was not merged");
            // A hole that is a class longer fits for sure. A leaf is listed by its longest hole,
            // so only one of a leaf's length or more is sure to be listed by its own.
            let ample = holes.iter().map(Range::len).filter(|&hole| hole > size + size / 4);
            assert!(chosen.is_some() || ample.clone().count() == 0, "a hole was overlooked");
            if let Some(shortest) = ample.filter(|&hole| hole >= KIB).min() {
                assert!(chosen.unwrap().len() <= shortest + shortest / 4, "a poor fit");
            }
            live.insert(live.partition_point(|it| it.addresses().start < start), block);
        }
        let (allocating, freeing) = (allocating.0 / allocating.1, freeing.0 / freeing.1);
        assert!(allocating <= 25 && freeing <= 29, "{allocating} and {freeing} steps on average");
    }
}

/// In each region, most of a series of small requests and all of their frees take one update.
#[test]
fn the_cache_refills_in_batches_and_keeps_a_series_of_frees() {
    for is_first in [true, false] {
        let (memory, heap) = (Memory::new(MIB + 4 * KIB), <Heap>::new());
        let mut earlier = Vec::new();
        // SAFETY: the parts are disjoint, and outlive the heap.
        unsafe {
            if !is_first {
                heap.add_raw_region(memory.at(MIB), 4 * KIB).unwrap();
                earlier = fill(&heap, 32);
            }
            heap.add_raw_region(memory.at(0), MIB).unwrap();
        }
        let take = || steps::count(100, || Block::new(&heap, layout(32, 8)).unwrap());
        let (mut blocks, counts): (Vec<_>, Vec<_>) = (0..64).map(|_| take()).unzip();
        assert_eq!(blocks[63].addresses().start - blocks[0].addresses().start, 63 * 32);
        let refills = counts.iter().filter(|count| count.updates > 1).count();
        assert!((1..=8).contains(&refills), "{refills} refills");

        let freed: Vec<_> = blocks.iter().step_by(4).take(12).map(|block| block.start).collect();
        for start in &freed {
            let block = blocks.remove(blocks.iter().position(|it| it.start == *start).unwrap());
            assert_eq!(steps::count(8, || drop(block)).1.updates, 1);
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
        Block::new(&heap, layout(32, 8)).unwrap()
    };
    let first = [0, 1, 2].map(|core| on_core(core).start);
    assert!(first[0] != first[1] && first[1] != first[2] && first[2] != first[0]);
    assert_eq!([3, 4, 5].map(|core| on_core(core).start), first);
}

/// Whatever the hints were, a wait-free request finds each hole after `trim`.
#[test]
fn trim_repairs_the_hints() {
    for seed in 0..20 {
        let (heap, mut rng) = (Heap::<{ 64 * KIB }>::new(), Rng(seed));
        let mut blocks = fill(&heap, [400, 3000][seed as usize % 2]);
        let (size, before) = (blocks[0].layout.size(), blocks.len());
        let _rest = fill(&heap, 16);
        (0..before).step_by(4).rev().for_each(|index| drop(blocks.remove(index)));
        heap.scramble_hints(|bound| rng.below(bound));
        heap.trim();
        for _ in blocks.len()..before {
            blocks.push(Block::wait_free(&heap, layout(size, 1)).unwrap());
        }
    }
}

/// The block above a hole that is too long to move is freed by itself, and the two make a chain.
#[test]
fn a_request_takes_a_chain_from_its_start_without_a_sweep() {
    let heap = Heap::<{ 256 * KIB }>::new();
    let [low, high, _fence] =
        [40 * KIB, 8 * KIB, KIB].map(|size| Block::new(&heap, layout(size, 16)).unwrap());
    let start = low.start;
    drop((low, high));
    let (block, _) = steps::count(60, || Block::new(&heap, layout(44 * KIB, 16)).unwrap());
    assert_eq!(block.start, start);
}

/// The short run comes first in the leaf, and the request cannot sweep.
#[test]
fn every_run_in_a_leaf_is_listed_and_tried() {
    let heap = Heap::<{ 64 * KIB }>::new();
    let mut blocks = fill(&heap, 16);
    blocks.sort_by_key(|block| block.start);
    let start = blocks[5].start;
    blocks.drain(5..25);
    blocks.drain(1..3);
    heap.trim();
    assert_eq!(Block::wait_free(&heap, layout(20 * 16, 16)).unwrap().start, start);
}

/// In an empty heap every hint is wrong. Requests get past them, and clear them on the way.
#[test]
fn wrong_hints_do_not_hide_the_top_and_do_not_last() {
    for seed in 0..20 {
        let (heap, mut rng) = (Heap::<{ 256 * KIB }>::new(), Rng(seed));
        heap.scramble_hints(|bound| rng.below(bound));
        let request = || heap.allocate_wait_free(layout(KIB, 16)).unwrap();
        let counts = [(); 100].map(|()| steps::count(<Heap>::WAIT_FREE_STEPS, request).1.steps);
        assert!(counts[99] <= 8, "{counts:?}");
    }
}
