//! No call that succeeds is linear in the heap, and a refusal is cheap. Each test counts the steps
//! of a call in a heap that has tens of thousands of holes or stale grades.

use tensorheap::{DefaultHeapOptions, Heap, steps};

use crate::scene::Block;
use crate::support::{KIB, MIB, Memory, Rng, fill, layout};

const LEN: usize = 24 * MIB;

/// Fewer steps than the heap has words, by a factor of fifty.
const FEW: usize = 500;

/// Runs `test` on a heap that is full of blocks of `size` bytes, in the order of their addresses.
fn when_full(size: usize, test: impl for<'a> FnOnce(&'a Heap, Vec<Block<'a>>)) {
    let memory = Memory::new(LEN);
    let heap = memory.heap::<DefaultHeapOptions>();
    let mut blocks = fill(&heap, size);
    let _rest = fill(&heap, 16);
    blocks.sort_by_key(|block| block.start);
    test(&heap, blocks);
}

fn free_every_second(blocks: &mut Vec<Block<'_>>) {
    let mut parity = 0..;
    blocks.retain(|_| parity.next().unwrap() % 2 == 0);
}

#[test]
fn a_block_grows_in_place_among_holes_that_are_too_short() {
    when_full(320, |heap, mut blocks| {
        free_every_second(&mut blocks);
        heap.trim();
        for block in blocks.iter_mut().take(20) {
            steps::count(FEW, || block.resize(layout(640, 1))).0.unwrap();
        }
    });
}

#[test]
fn aligned_requests_do_not_pass_the_same_misaligned_holes_again() {
    when_full(6000, |heap, mut blocks| {
        free_every_second(&mut blocks);
        for _ in 0..600 {
            steps::count(3 * FEW, || heap.allocate(layout(4096, 4096))).0.unwrap();
        }
    });
}

#[test]
fn a_refusal_reads_few_words_and_leaves_nothing_for_others_to_repair() {
    when_full(12 * KIB, |heap, mut blocks| {
        free_every_second(&mut blocks);
        for size in [12 * KIB + 16, 64 * KIB, LEN / 2] {
            assert!(steps::count(FEW, || heap.allocate(layout(size, 8))).0.is_err());
            steps::count(FEW, || Block::new(heap, layout(12 * KIB, 8)).unwrap());
        }
    });
}

#[test]
fn blocks_that_are_replaced_from_the_top_down_leave_no_trail_of_stale_grades() {
    for (size, smaller) in [(400, 400), (2000, 1900), (5000, 1200)] {
        when_full(size, |heap, mut blocks| {
            let (last, mut replaced) = (blocks.pop(), Vec::new());
            // The caches would hide the frees from the grades.
            while let Some(block) = blocks.pop() {
                drop(block);
                heap.trim();
                replaced.push(Block::new(heap, layout(smaller.max(size * 3 / 5), 1)).unwrap());
                replaced.extend(blocks.pop());
            }
            drop(last);
            heap.trim();
            steps::count(FEW, || heap.allocate(layout(size, 1))).0.unwrap();
        });
    }
}

#[test]
fn holes_that_merged_and_were_taken_whole_leave_no_trail_either() {
    when_full(400, |heap, mut blocks| {
        let mut upper = blocks.split_off(blocks.len() - 10);
        let size = blocks.len() * 400;
        free_every_second(&mut blocks);
        drop(blocks);
        heap.trim();
        heap.allocate(layout(size, 1)).unwrap();
        drop(upper.remove(5));
        heap.trim();
        steps::count(FEW, || heap.allocate(layout(400, 1))).0.unwrap();
    });
}

#[test]
fn no_call_that_succeeds_drains_a_large_cache() {
    let memory = Memory::new(LEN);
    let (heap, mut rng) = (memory.heap::<DefaultHeapOptions>(), Rng(1));
    for round in 1..6 {
        let request = layout(16 * round, 8);
        let allocate = |_| steps::count(20 * FEW, || Block::new(&heap, request)).0.unwrap();
        let mut blocks = Vec::from_iter((0..20_000 * round).map(allocate));
        while !blocks.is_empty() {
            let block = blocks.swap_remove(rng.below(blocks.len()));
            steps::count(FEW, || drop(block));
        }
    }
    assert!(steps::count(usize::MAX, || heap.trim()).1.steps > 0);
}

/// Returns the steps of an allocation and its free, with `regions` of which all but the last are
/// full.
fn pair_among(regions: usize, size: usize) -> usize {
    const REGION: usize = 8 * KIB;
    let (memory, heap, mut full) = (Memory::new(regions * REGION), <Heap>::new(), Vec::new());
    for index in 0..regions {
        full.extend(fill(&heap, 64));
        // SAFETY: the parts are disjoint, and outlive the heap.
        unsafe { heap.add_raw_region(memory.at(index * REGION), REGION) }.unwrap();
    }
    let pair = || drop(Block::new(&heap, layout(size, 8)).unwrap());
    (0..3).for_each(|_| pair());
    let steps = steps::count(FEW, pair).1.steps;
    // A free finds any region, and a request then finds the room there, in few steps.
    for index in (0..full.len()).step_by(997).rev() {
        let block = full.swap_remove(index);
        steps::count(80, || drop(block));
        full.push(steps::count(300, || Block::new(&heap, layout(64, 8))).0.unwrap());
    }
    steps
}

#[test]
fn regions_that_are_full_cost_little() {
    for size in [64, 1000] {
        let (alone, among_many) = (pair_among(1, size), pair_among(100, size));
        assert!(among_many <= 2 * alone, "{size} B: {among_many} steps against {alone}");
    }
}

/// Holes merge when the cache lets go of the blocks between them, while the heap is being emptied.
#[test]
fn blocks_that_the_cache_lets_go_leave_no_trail_of_stale_grades() {
    let memory = Memory::new(LEN);
    let heap = memory.heap::<DefaultHeapOptions>();
    // A wait-free request takes no batch, so the blocks alternate.
    let take = |size| Block::wait_free(&heap, layout(size, 1)).unwrap();
    let (holes, dividers): (Vec<_>, Vec<_>) = (0..900).map(|_| (take(1008), take(16))).unzip();
    let bulk = Vec::from_iter((0..2000).map(|_| take(8 * KIB)));
    drop(holes);
    heap.trim();
    drop(take(KIB));
    drop((dividers, bulk));
    let (block, count) = steps::count(usize::MAX, || heap.allocate(layout(1008, 1)));
    assert!(block.is_ok() && count.steps <= FEW, "{count:?}");
}
