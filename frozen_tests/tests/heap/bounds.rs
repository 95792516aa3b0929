//! The documented numbers of atomic steps, and what races can and cannot do to a request.

use tensorheap::{AllocError, DefaultHeapOptions, Heap, steps};

use crate::scene::{Call, HUGE, LARGE, SMALL, Scene};
use crate::support::{Block, KIB, MIB, Memory, Rng, fill, layout};

#[test]
fn a_small_allocate_or_free_is_one_update() {
    for (len, sizes) in [(16 * KIB, [1, 64, 96]), (MIB, [1, 64, 256])] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        for size in sizes {
            drop(Block::new(&heap, layout(size, 8)));
            let (block, allocate) = steps::count(6, || Block::new(&heap, layout(size, 8)).unwrap());
            let ((), free) = steps::count(9, || drop(block));
            assert_eq!((allocate.updates, free.updates), (1, 1));
        }
    }
}

#[test]
fn stats_and_the_check_only_read() {
    for seed in 0..50 {
        Scene::with(2, [16 * KIB, LARGE][seed as usize % 2], seed, |scene| {
            let (_, count) = steps::count(20_000, || (scene.heap.stats(), scene.heap.check()));
            assert_eq!((count.updates, count.stores), (0, 0));
        });
    }
}

#[test]
fn wait_free_calls_keep_their_bounds_while_others_intervene_before_every_step() {
    let mut most = (0, 0);
    for seed in 0..900 {
        let len =
            if seed % 50 == 0 { HUGE } else { [24 * KIB, 250 * KIB, LARGE][seed as usize % 3] };
        Scene::with(1, len, seed, |scene| {
            let harassed = |call| {
                let (mut taken, limit) = (0, scene.step_limit(&call));
                let hook = |_| {
                    taken += 1;
                    assert!(taken <= limit, "a call took more than {limit} steps");
                    if seed % 4 == 0 { scene.heap.trim() } else { scene.run(scene.call()) }
                };
                steps::with_hook(hook, || scene.run(call));
                taken
            };
            most.0 = harassed(Call::AllocateWaitFree(scene.layout())).max(most.0);
            most.1 = scene.block().map_or(0, |block| harassed(Call::Free(block))).max(most.1);
        });
    }
    assert!(most.0 > 100 && most.1 > 50, "the calls had it too easy: {most:?}");
}

/// Every second granule is free, so each word has as many runs as it can, and no grade is right.
#[test]
fn wait_free_calls_keep_their_bounds_in_the_worst_layout() {
    for len in [256 * KIB, HUGE] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut blocks = fill(&heap, 16);
        blocks.sort_by_key(|block| block.start);
        let mut parity = 0..;
        blocks.retain(|_| parity.next().unwrap() % 2 == 0);
        for request in [layout(32, 1), layout(16, 4096), layout(len / 2, 1)] {
            let _ = steps::count(<Heap>::WAIT_FREE_STEPS, || Block::wait_free(&heap, request));
        }
        let mut rng = Rng(1);
        while !blocks.is_empty() {
            let block = blocks.swap_remove(rng.below(blocks.len()));
            steps::count(<Heap>::FREE_STEPS, || drop(block));
        }
        let whole = Block::new(&heap, layout(heap.stats().capacity, 1)).unwrap();
        steps::count(<Heap>::FREE_STEPS, || drop(whole));
    }
}

/// The formulas in `docs/heap.md`.
#[test]
fn every_call_on_a_small_region_at_rest_keeps_to_its_formula() {
    const BITS: usize = usize::BITS as usize;
    for (len, seed) in [4 * KIB, 16 * KIB, 64 * KIB]
        .into_iter()
        .flat_map(|len| (0..6).map(move |seed| (len, seed)))
    {
        let (memory, mut rng) = (Memory::new(len), Rng(seed));
        let heap = memory.heap::<DefaultHeapOptions>();
        let granules = heap.stats().capacity / 16;
        let words = |granules: usize| granules.div_ceil(BITS);
        let mut live = if seed == 0 { fill(&heap, 16) } else { Vec::new() };
        let mut parity = 0..;
        live.retain(|_| parity.next().unwrap() % 2 == 0);
        for _ in 0..1500 {
            let request = rng.layout(len >> (seed % 6));
            let block_words = words(request.size().div_ceil(16));
            let region = if request.align() > 16 { 4 * granules } else { 16 * words(granules) };
            let allocate = region + 3 * block_words + 2000.min(granules);
            let (block, _) = steps::count(allocate, || Block::new(&heap, request));
            live.extend(block);
            if rng.below(5) < 2 && !live.is_empty() {
                let block = live.swap_remove(rng.below(live.len()));
                steps::count(words(block.addresses().len() / 16) + 40, || drop(block));
            }
        }
        assert!(heap.stats().failures > 0);
    }
}

/// Others take from the very place that the request is heading for, before each of its updates.
#[test]
fn a_lost_race_is_always_tried_again() {
    for (len, align) in [(256 * KIB, 16), (256 * KIB, 32), (MIB, 16), (MIB, 32)] {
        let memory = Memory::new(len);
        let (heap, mut won) = (memory.heap::<DefaultHeapOptions>(), 0);
        let win = |step| {
            if step == steps::Step::Update && won < 200 {
                won += 1;
                heap.allocate(layout(1100, 16)).unwrap();
            }
        };
        assert!(steps::with_hook(win, || heap.allocate(layout(1200, align))).is_ok());
        assert_eq!(won, 200);

        // In a small region, longer rivals would fill word after word ahead of one search.
        let rival = layout(if len > SMALL { 1100 } else { 112 }, 16);
        let always = |step| _ = (step == steps::Step::Update).then(|| heap.allocate(rival));
        assert_eq!(
            steps::with_hook(always, || heap.allocate_wait_free(layout(1200, 16))),
            Err(AllocError::GaveUp)
        );
        assert!(heap.allocate(layout(1200, 16)).is_ok(), "it went on until the heap was full");
    }
}

/// Others keep making runs, none of which is long enough, and some of them fail too.
#[test]
fn an_impossible_request_ends_while_others_go_on() {
    for (len, others_fail) in [(8 * KIB, false), (8 * KIB, true), (LARGE, false), (LARGE, true)] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let _kept = Block::new(&heap, layout(len / 2, 16)).unwrap();
        let request = || heap.allocate(layout(len / 4 * 3, 16));
        let (_, alone) = steps::count(1000, request);
        let mut taken = 0;
        let churn = |_| {
            taken += 1;
            assert!(
                taken <= if others_fail { 20 } else { 1 } * (alone.steps + 200),
                "{len}, {others_fail}: {alone:?}"
            );
            drop([32, len / 8].map(|size| Block::new(&heap, layout(size, 16))));
            if others_fail {
                assert!(heap.allocate(layout(len / 2, 16)).is_err());
            }
        };
        assert_eq!(steps::with_hook(churn, request), Err(AllocError::Full));
    }
}
