//! The documented numbers of atomic steps, and what races can and cannot do to a request.

use stepped_support::heap::{Block, KIB, MIB, Memory, Rng, SmallOnly, fill, layout};
use stepped_support::heap_scene::{Call, HUGE, LARGE, SMALL, Scene};
use tensorheap::steps::{self, Step};
use tensorheap::{AllocError, DefaultHeapOptions, Heap};

use crate::placement::{CORE, ThreeCores};

#[test]
fn a_small_allocate_or_free_is_one_update() {
    // While a program holds little of a large region, only its shortest blocks have stacks.
    for (len, held, sizes) in
        [(16 * KIB, 0, [1, 64, 96]), (MIB, 0, [1, 64, 128]), (4 * MIB, MIB, [1, 256, KIB / 2])]
    {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        heap.allocate(layout(held, 1)).unwrap();
        for size in sizes {
            // The first free opens the stack.
            (0..2).for_each(|_| drop(Block::new(&heap, layout(size, 8))));
            // On 32 bits only a small region is tried at once, and a large one is looked up first.
            let lookup = if usize::BITS == 32 && len >= MIB { 6 } else { 0 };
            let (block, allocate) =
                steps::count(6 + lookup, || Block::new(&heap, layout(size, 8)).unwrap());
            let ((), free) = steps::count(9 + lookup, || drop(block));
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

/// Every second granule is free, so each word has as many runs as it can.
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

/// On 32 bits, `FREE_STEPS` is a small region's bound, which is higher.
const LARGE_FREE_STEPS: usize = if usize::BITS == 64 { 322 } else { 312 };

/// A bound that is far above every real call tells its user little.
#[track_caller]
fn assert_near(taken: usize, bound: usize, factor: usize) {
    assert!(taken <= bound && bound <= factor * taken, "{taken} steps, of {bound}");
}

/// A request for a whole small region loses each of its claims at the far end, and rolls it back.
#[test]
fn the_worst_wait_free_request_in_a_small_region_is_near_its_bound() {
    let memory = Memory::new(SMALL);
    let heap = memory.heap::<SmallOnly>();
    let capacity = heap.stats().capacity;
    let (mut taken, mut claimed, mut rival) = (0, 0, None);
    let hook = |step| {
        taken += 1;
        claimed += usize::from(step == Step::Update);
        if step == Step::Store {
            (claimed, rival) = (0, None);
        } else if claimed == capacity / 16 / usize::BITS as usize - 2 && rival.is_none() {
            rival = Block::new(&heap, layout(16, 1)).ok();
        }
    };
    let outcome = steps::with_hook(hook, || heap.allocate_wait_free(layout(capacity, 1)));
    assert_eq!(outcome, Err(AllocError::GaveUp));
    assert_near(taken, Heap::<0, SmallOnly>::WAIT_FREE_STEPS, 3);
    assert_eq!((heap.stats().used, heap.check_at_rest()), (0, Ok(())));
}

/// The block is all of the longest small region, to which the free must also send requests back.
#[test]
fn the_worst_free_in_a_small_region_is_near_its_bound() {
    /// Finding a region that is not the current one takes at least so many steps.
    const LOOKUP: usize = 5;
    let memory = Memory::new(SMALL + 16 * KIB);
    let heap = memory.heap::<SmallOnly>();
    let whole = Block::new(&heap, layout(SMALL, 1)).unwrap();
    let _elsewhere = fill(&heap, 16);
    let (_, count) = steps::count(usize::MAX, || drop(whole));
    assert_near(count.steps - LOOKUP, Heap::<0, SmallOnly>::FREE_STEPS, 3);
}

/// A region of two tiers has the most words in its top tier just before it would get a third.
#[test]
fn the_worst_free_in_a_large_region_is_near_its_bound() {
    let memory = Memory::new(16 * 64 * (usize::BITS as usize).pow(2));
    let heap = memory.heap::<DefaultHeapOptions>();
    let (_front, capacity) = (Block::new(&heap, layout(16, 1)), heap.stats().capacity);
    let block = Block::new(&heap, layout(capacity - 32, 1)).unwrap();
    let _back = fill(&heap, 16);
    assert_near(steps::count(usize::MAX, || drop(block)).1.steps, LARGE_FREE_STEPS, 4);
}

/// A long request finds no room, and releases the full stacks of every core. The bound is far
/// above that, as it lets each of those blocks be the one that completes the region.
#[test]
fn a_wait_free_request_that_empties_every_stack_keeps_its_bound() {
    let memory = Memory::new(80 * MIB);
    let heap = memory.heap::<ThreeCores>();
    // No stack is deeper than this.
    let depth =
        |len: usize| if len == 1 { 16_384 } else { (8192 / len.next_power_of_two()).max(256) };
    let sizes = || (1..=64).flat_map(|len| std::iter::repeat_n(16 * len, depth(len)));
    let take = |size| Block::new(&heap, layout(size, 1)).unwrap();
    let blocks = [(); 3].map(|()| Vec::from_iter(sizes().map(take)));
    for (core, blocks) in blocks.into_iter().enumerate() {
        CORE.set(Some(core));
        drop(blocks);
    }
    let whole = layout(heap.stats().capacity, 1);
    let (block, count) = steps::count(usize::MAX, || heap.allocate_wait_free(whole));
    assert!(block.is_ok(), "an emptied region was not whole");
    assert_near(
        count.steps,
        Heap::<0, ThreeCores>::WAIT_FREE_STEPS,
        if usize::BITS == 64 { 20 } else { 30 },
    );
}

/// The figures in `docs/heap.md`.
#[test]
fn the_manual_has_the_bounds_of_a_large_region() {
    let (search, release, most_cached) =
        if usize::BITS == 64 { (434_000, 286, 47_040) } else { (269_000, 284, 4736) };
    let formula = search + release * 3 * most_cached;
    assert!((formula - 1000..=formula).contains(&Heap::<0, ThreeCores>::WAIT_FREE_STEPS));
    assert_eq!(<Heap>::FREE_STEPS, LARGE_FREE_STEPS.max(Heap::<0, SmallOnly>::FREE_STEPS));
}

/// The formulas in `docs/heap.md`. With no race to lose, `allocate` is linear too.
#[test]
fn every_call_on_a_small_region_at_rest_keeps_to_its_formula() {
    const BITS: usize = usize::BITS as usize;
    for (len, seed) in [4 * KIB, 16 * KIB, 64 * KIB]
        .into_iter()
        .flat_map(|len| (0..6).map(move |seed| (len, seed)))
    {
        let (memory, mut rng) = (Memory::new(len), Rng(seed));
        let heap = memory.heap::<DefaultHeapOptions>();
        let words = heap.stats().capacity / 16 / BITS + 1;
        let mut live = if seed == 0 { fill(&heap, 16) } else { Vec::new() };
        let mut parity = 0..;
        live.retain(|_| parity.next().unwrap() % 2 == 0);
        for _ in 0..1500 {
            let request = rng.layout(len >> (seed % 6));
            let (block, _) = match rng.below(4) {
                0 => steps::count(6 * words + 56 + BITS, || Block::wait_free(&heap, request)),
                _ => steps::count(16 * words + 200, || Block::new(&heap, request)),
            };
            live.extend(block);
            if rng.below(5) < 2 && !live.is_empty() {
                let block = live.swap_remove(rng.below(live.len()));
                steps::count(words + 24, || drop(block));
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
            if step == Step::Update && won < 200 {
                won += 1;
                heap.allocate(layout(1100, 16)).unwrap();
            }
        };
        assert!(steps::with_hook(win, || heap.allocate(layout(1200, align))).is_ok());
        assert_eq!(won, 200);

        // In a small region, longer rivals would fill word after word ahead of one search.
        let rival = layout(if len > SMALL { 1100 } else { 112 }, 16);
        let always = |step| _ = (step == Step::Update).then(|| heap.allocate(rival));
        assert_eq!(
            steps::with_hook(always, || heap.allocate_wait_free(layout(1200, 16))),
            Err(AllocError::GaveUp)
        );
        assert!(heap.allocate(layout(1200, 16)).is_ok(), "it went on until the heap was full");
    }
}

/// Others keep making runs, none of which is long enough, and some of them fail too. A request that
/// fails writes the watch, and so wins a race. It does that only so often, as `allocate` is lock-free.
#[test]
fn an_impossible_request_ends_while_others_go_on() {
    /// The steps that the others' blocks and grades may add to one search.
    const CLUTTER: usize = if usize::BITS == 64 { 300 } else { 450 };
    let lens = [8 * KIB, 16 * KIB, LARGE];
    for (len, others_fail) in lens.into_iter().flat_map(|len| [(len, false), (len, true)]) {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let _kept = Block::new(&heap, layout(len / 2, 16)).unwrap();
        let request = || heap.allocate(layout(len / 4 * 3, 16));
        let (_, alone) = steps::count(1000, request);
        let (mut taken, mut updates) = (0, 0);
        let churn = |step| {
            taken += 1;
            updates += usize::from(step == Step::Update);
            if others_fail && step == Step::Update && updates > 20 {
                return;
            }
            assert!(
                taken <= if others_fail { 20 } else { 1 } * (alone.steps + CLUTTER),
                "{len}, {others_fail}: {taken} steps, against {alone:?}"
            );
            drop([32, len / 8].map(|size| Block::new(&heap, layout(size, 16))));
            if others_fail {
                assert!(heap.allocate(layout(len / 2, 16)).is_err());
            }
        };
        assert_eq!(steps::with_hook(churn, request), Err(AllocError::Full));
    }
}
