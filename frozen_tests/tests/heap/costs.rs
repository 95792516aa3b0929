//! Only a last search for a short block is linear in a large region, and a refusal is cheap. Each
//! test counts the steps of a call in a heap that has thousands of holes.

use stepped_support::heap::{KIB, MIB, Memory, Rng, fill, layout};
use stepped_support::heap_scene::Block;
use tensorheap::{DefaultHeapOptions, Heap, steps};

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

/// The only hole is far above every cursor. A short one has its tokens in the lowest tier.
#[test]
fn a_last_search_reads_each_word_once_and_only_in_the_tiers_that_can_hold_its_block() {
    const WIDTH: usize = usize::BITS as usize;
    for (size, words) in [(400, LEN / 16 / WIDTH), (4096, LEN / 16 / WIDTH / WIDTH)] {
        when_full(size, |heap, mut blocks| {
            drop(blocks.swap_remove(0));
            heap.trim();
            heap.allocate(layout(size, 1)).unwrap();
            drop(blocks.pop());
            heap.trim();
            let (block, count) = steps::count(usize::MAX, || heap.allocate(layout(size, 1)));
            assert!(block.is_ok() && count.steps <= words + words / 16 + 3 * FEW, "{count:?}");
        });
    }
}

#[test]
fn a_repeated_refusal_makes_no_last_search() {
    for len in [256 * KIB, MIB] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut blocks = fill(&heap, 64);
        blocks.sort_by_key(|block| block.start);
        free_every_second(&mut blocks);
        for size in [len / 2, 8 * KIB, 256] {
            let request = || assert!(heap.allocate(layout(size, 1)).is_err());
            request();
            let count = steps::count(usize::MAX, request).1;
            assert!(count.steps <= 100, "{size} B in {len}: {count:?}");
        }
    }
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
        steps::count(120, || drop(block));
        full.push(steps::count(300, || Block::new(&heap, layout(64, 8))).0.unwrap());
    }
    steps
}

#[test]
fn regions_that_are_full_cost_little() {
    // Each call also reads its region's address, which takes no atomic step.
    const PLAIN_READS: usize = 2;
    for size in [64, 16 * usize::BITS as usize - 24] {
        let [alone, among_many] = [1, 100].map(|regions| pair_among(regions, size) + PLAIN_READS);
        assert!(among_many <= 2 * alone, "{size} B: {among_many} steps against {alone}");
    }
}

/// Holes merge when the cache lets go of the blocks between them, while the heap is being emptied.
#[test]
fn holes_that_merge_as_the_stacks_let_go_are_found_in_few_steps() {
    let memory = Memory::new(LEN);
    let heap = memory.heap::<DefaultHeapOptions>();
    let take = |size| Block::new(&heap, layout(size, 1)).unwrap();
    let (holes, dividers): (Vec<_>, Vec<_>) = (0..900).map(|_| (take(1008), take(16))).unzip();
    let bulk = Vec::from_iter((0..2000).map(|_| take(8 * KIB)));
    drop(holes);
    heap.trim();
    drop(take(KIB));
    drop((dividers, bulk));
    let (block, count) = steps::count(usize::MAX, || heap.allocate(layout(1008, 1)));
    assert!(block.is_ok() && count.steps <= FEW, "{count:?}");
}

/// The holes lie all over the region, where no cursor leads, and none of them is long.
#[test]
fn churn_in_a_region_that_is_nearly_full_takes_few_steps() {
    const TURNS: usize = 30_000;
    for (len, percent, longest) in [(2 * MIB, 88, 256), (8 * MIB, 88, 1000), (8 * MIB, 82, 4 * KIB)]
    {
        let memory = Memory::new(len);
        let (heap, mut rng) = (memory.heap::<DefaultHeapOptions>(), Rng(1));
        let take = |rng: &mut Rng| Block::new(&heap, layout(1 + rng.below(longest), 8)).unwrap();
        let count = len / 100 * percent / (longest / 2 + 8);
        let mut live = Vec::from_iter((0..count).map(|_| take(&mut rng)));
        let mut churn = || {
            for _ in 0..TURNS {
                drop(live.swap_remove(rng.below(count)));
                live.push(take(&mut rng));
            }
        };
        churn();
        let steps = steps::count(usize::MAX, churn).1.steps / TURNS;
        assert!(steps <= FEW / 4, "up to {longest} B: {steps} steps for a free and a request");
    }
}

/// The stacks overflow, and each short free then leaves a grade that promises more than its hole has.
#[test]
fn a_request_passes_many_grades_that_are_too_high_without_a_drain() {
    when_full(256, |heap, mut blocks| {
        let last = blocks.split_off(blocks.len() - 16);
        free_every_second(&mut blocks);
        drop(last);
        let (block, count) = steps::count(usize::MAX, || heap.allocate(layout(1600, 1)));
        assert!(block.is_ok() && count.updates < 10, "{count:?}");
        assert!(count.steps < LEN / 16 / usize::BITS as usize / 2, "{count:?}");
    });
}
