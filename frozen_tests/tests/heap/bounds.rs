//! The documented numbers of atomic steps.

use tensorheap::{AllocError, DefaultHeapOptions, Heap, steps};

use crate::scene::{Call, PATIENCE, Scene};
use crate::support::{Block, KIB, MIB, Memory, layout};

#[test]
fn a_small_allocate_or_free_is_one_update() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    for size in [1, 64, 256] {
        drop(Block::new(&heap, layout(size, 8)));
        let (block, allocate) = steps::count(6, || Block::new(&heap, layout(size, 8)).unwrap());
        let ((), free) = steps::count(6, || drop(block));
        assert_eq!((allocate.updates, free.updates), (1, 1));
    }
}

#[test]
fn stats_only_reads() {
    for seed in 0..50 {
        Scene::with(2, 16 * KIB, seed, |scene| {
            let (_, count) = steps::count(1000, || scene.heap.stats());
            assert_eq!((count.updates, count.stores), (0, 0));
        });
    }
}

/// Runs `call` while, before every one of its steps, hints go wrong or other calls intervene.
/// Returns its steps.
fn harassed<'a>(scene: &Scene<'a>, call: Call<'a>, seed: u64) -> usize {
    let mut taken = 0;
    scene.heap.scramble_hints(|bound| scene.below(bound));
    let hook = |_| {
        taken += 1;
        match seed % 4 {
            0 => {}
            1 => scene.heap.scramble_hints(|bound| scene.below(bound)),
            2 => scene.run(scene.call()),
            _ => scene.heap.trim(),
        }
    };
    steps::with_hook(hook, || scene.run(call));
    taken
}

#[test]
fn wait_free_calls_keep_their_bounds_with_stale_hints_and_interference() {
    let mut most = (0, 0);
    for seed in 0..3000 {
        let regions = 1 + seed as usize / 4 % 2;
        Scene::with(regions, 24 * KIB, seed, |scene| {
            let allocate = harassed(scene, Call::AllocateWaitFree(scene.layout()), seed);
            assert!(allocate <= regions * <Heap>::WAIT_FREE_STEPS);
            let free = scene.block().map_or(0, |block| harassed(scene, Call::Free(block), seed));
            assert!(free <= <Heap>::FREE_STEPS + regions);
            most = (most.0.max(allocate / regions), most.1.max(free));
        });
    }
    assert!(most.0 > 45 && most.1 > 30, "the calls had it too easy: {most:?}");
}

#[test]
fn a_wait_free_request_gives_up_where_a_full_one_succeeds() {
    let heap = Heap::<{ 16 * KIB }>::new();
    let mut blocks = crate::support::fill(&heap, 1000);
    blocks.remove(4);
    heap.scramble_hints(|_| 0);
    assert_eq!(heap.allocate_wait_free(layout(1000, 8)), Err(AllocError::GaveUp));
    assert!(heap.allocate(layout(1000, 8)).is_ok());
}

#[test]
fn wrong_hints_cost_no_memory() {
    for seed in 0..500 {
        Scene::with(1, 24 * KIB, seed, |scene| {
            for _ in 0..20 {
                scene.heap.scramble_hints(|bound| scene.below(bound));
                scene.run(scene.call());
                scene.check_at_rest();
            }
        });
    }
}

/// Others take from the top just before each update of the request, up to a number of them.
#[test]
fn a_request_fails_with_memory_free_only_after_losing_many_races() {
    let request = |races: usize| {
        let (heap, mut won) = (Heap::<{ 256 * KIB }>::new(), 0);
        let win = |step| {
            if step == steps::Step::Update && won < races {
                won += 1;
                heap.allocate(layout(512, 16)).unwrap();
            }
        };
        steps::with_hook(win, || heap.allocate(layout(KIB, 16))).map(drop)
    };
    assert_eq!((request(80), request(400)), (Ok(()), Err(AllocError::Full)));
}

/// Others keep moving holes, none of which is long enough.
#[test]
fn an_impossible_request_ends_while_others_go_on() {
    let heap = Heap::<{ 8 * KIB }>::new();
    let _kept = Block::new(&heap, layout(4 * KIB, 16)).unwrap();
    let request = || heap.allocate(layout(6 * KIB, 16));
    let (_, alone) = steps::count(1000, request);
    // With nothing moving, one look is enough the next time too.
    assert!(steps::count(alone.steps, request).0.is_err());
    let mut taken = 0;
    let churn = |_| {
        taken += 1;
        assert!(taken <= 20 * alone.steps);
        drop(Block::new(&heap, layout(KIB, 16)));
    };
    assert_eq!(steps::with_hook(churn, request), Err(AllocError::Full));
    assert!(taken > 8 * alone.steps, "it did not look again");
}

/// The hole that fits is second in its list, behind one of the same class that is too short.
#[test]
fn a_full_heap_finds_a_close_fit_without_a_sweep() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let [fits, _fence, too_short] =
        [4400, 2000, 4200].map(|size| Block::new(&heap, layout(size, 8)).unwrap());
    let _rest = crate::support::fill(&heap, 2000);
    let start = fits.start;
    drop((fits, too_short));
    let (block, _) = steps::count(100, || Block::new(&heap, layout(4300, 8)).unwrap());
    assert_eq!(block.start, start);
}

/// A full request drains the caches after a long series of frees. That has no small bound.
#[test]
fn a_wait_free_request_leaves_the_drain_to_others() {
    let heap = Heap::<{ 256 * KIB }>::new();
    let blocks = crate::support::fill(&heap, 32);
    let (_kept, freed): (Vec<_>, Vec<_>) =
        blocks.into_iter().zip(0..).partition(|it| it.1 % 2 == 0);
    drop(freed);
    let request = layout(32, 8);
    steps::count(<Heap>::WAIT_FREE_STEPS, || heap.allocate_wait_free(request)).0.unwrap();
    let (_, drain) = steps::count(PATIENCE, || heap.allocate(request).unwrap());
    assert!(drain.steps > <Heap>::WAIT_FREE_STEPS, "there was nothing to drain");
}

#[test]
fn a_few_frees_that_overflow_the_cache_do_not_drain_it() {
    let heap = Heap::<{ 256 * KIB }>::new();
    drop([(); 40].map(|()| Block::new(&heap, layout(32, 8)).unwrap()));
    steps::count(60, || heap.allocate(layout(48, 8))).0.unwrap();
}

/// Each block is freed while the hole above it cannot be found, so none of them merge.
#[test]
fn a_wait_free_request_does_not_follow_a_long_chain() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let mut blocks = crate::support::fill(&heap, 4 * KIB);
    let _fence = blocks.pop();
    while let Some(block) = blocks.pop() {
        heap.scramble_hints(|_| 0);
        drop(block);
    }
    heap.trim();
    let request = layout(4 * KIB, 8);
    steps::count(<Heap>::WAIT_FREE_STEPS, || heap.allocate_wait_free(request)).0.unwrap();
    let (_, full) = steps::count(PATIENCE, || heap.allocate(request).unwrap());
    assert!(full.steps > <Heap>::WAIT_FREE_STEPS, "the chain was short");
}
