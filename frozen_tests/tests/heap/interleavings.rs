//! What a stopped call holds, and what others can do meanwhile.

use stepped_support::heap::{KIB, Memory, SmallOnly, fill, layout, obtainable};
use stepped_support::heap_scene::{Block, Call, HUGE, LARGE, PATIENCE, SMALL, Scene, bytes};
use tensorheap::{DefaultHeapOptions, FreeError, Grant, Heap, HeapOptions, Kinds, steps};

use crate::stops::interrupt_sparsely;

/// A call that is about to be made.
struct Stopped {
    /// The bytes that were in use before it, and those that it asks for.
    accounted: usize,
    /// The longest run without its block, unless it is a reallocation.
    longest: Option<usize>,
}

impl Stopped {
    fn new(scene: &Scene<'_>, call: &Call<'_>) -> Self {
        let stats = scene.heap.stats();
        let (old, longest) = match call {
            Call::Free(block) => (bytes(block.layout), Some(stats.largest_free)),
            Call::Reallocate(block, _) => (bytes(block.layout), None),
            _ => (0, Some(usize::MAX)),
        };
        Self { accounted: stats.used + call.own() - old, longest }
    }
}

/// Stops the call that `seed` picks before each of its steps in turn, and runs `handler` there.
fn stop_everywhere(regions: usize, len: usize, seed: u64, handler: impl Fn(&Scene<'_>, Stopped)) {
    steps::at_each_step(|at| {
        Scene::with(regions, len, seed, |scene| {
            let call = scene.call();
            let stopped = Stopped::new(scene, &call);
            interrupt(len, at, || scene.run(call), || handler(scene, stopped)).1.is_some()
        })
    });
}

/// Stops a call in a region of `len` bytes.
fn interrupt<R>(
    len: usize,
    at: usize,
    call: impl FnOnce() -> R,
    handler: impl FnOnce(),
) -> (R, Option<()>) {
    if len > SMALL {
        interrupt_sparsely(at, call, handler)
    } else {
        steps::interrupt(at, call, handler)
    }
}

#[test]
fn in_a_small_region_a_stopped_call_holds_only_its_own_block() {
    for (len, seeds) in [(16 * KIB, 0..1500), (100 * KIB, 0..150)] {
        for seed in seeds {
            Scene::with(1, len, seed, |scene| {
                // `stats` only reads, so one run can be measured at all of its steps.
                for _ in 0..8 {
                    let call = scene.call();
                    let accounted = scene.live_bytes() + call.own();
                    let measure = |_| {
                        let held = scene.heap.stats().used.saturating_sub(accounted);
                        assert_eq!(held, 0, "with seed {seed} in {len} bytes");
                    };
                    steps::with_hook(measure, || scene.run(call));
                }
            });
        }
    }
}

#[test]
fn in_a_small_region_others_get_everything_that_a_stopped_call_does_not_hold() {
    for seed in 0..150 {
        stop_everywhere(1 + seed as usize % 2, 8 * KIB, seed, |scene, stopped| {
            scene.check_largest_free_is_served();
            let longest = scene.heap.stats().largest_free.min(stopped.longest.unwrap_or(0));
            assert!(Block::new(scene.heap, layout(longest, 16)).is_ok(), "seed {seed}");
            let (others, _) = steps::count(PATIENCE, || obtainable(scene.heap));
            assert!(others + stopped.accounted >= scene.capacity, "seed {seed}");
        });
    }
}

#[test]
fn in_a_large_region_others_get_all_but_an_eighth() {
    let most = std::cell::Cell::new(0);
    for (len, seed) in (0..40).map(|seed| (LARGE, seed)).chain((0..4).map(|seed| (HUGE, seed))) {
        stop_everywhere(1, len, seed, |scene, stopped| {
            scene.check_largest_free_is_served();
            let others = scene.capacity.saturating_sub(stopped.accounted);
            let held = others.saturating_sub(obtainable(scene.heap));
            assert!(held <= scene.capacity / 8, "a call held {held} of {len} bytes");
            most.set(most.get().max(held));
        });
    }
    assert!(most.get() > 0, "no call held anything");
}

/// Runs random calls, each interrupted at a random step by more of the same, `depth` deep.
fn nest(scene: &Scene<'_>, depth: usize) {
    for _ in 0..1 + scene.below(3) {
        let (call, at) = (scene.call(), scene.below(1 << scene.below(8)));
        let (mut seen, limit) = (0, scene.step_limit(&call));
        let hook = |_| {
            if seen == at && depth > 1 {
                nest(scene, depth - 1);
            }
            seen += 1;
            assert!(seen <= limit, "a call took more than {limit} steps inside stopped ones");
        };
        steps::with_hook(hook, || scene.run(call));
    }
}

#[test]
fn interrupts_nest_three_deep_at_every_step() {
    for seed in 0..400 {
        let len = [2 * KIB, 8 * KIB, 40 * KIB, 8 * KIB, LARGE][seed as usize % 5];
        stop_everywhere(1 + seed as usize % 2, len, seed, |scene, _| nest(scene, 3));
    }
}

/// A hole changes when a neighbour is freed, when the stacks are drained, and when they fill.
#[test]
fn a_request_finds_a_hole_that_moves_during_its_search() {
    for (len, seed) in (0..40).map(|seed| (8 * KIB, seed)).chain((0..12).map(|seed| (LARGE, seed)))
    {
        let largest = Scene::with(1, len, seed, |scene| stepped_support::heap::largest(scene.heap));
        for disturbance in (0..3).filter(|_| largest > 0) {
            steps::at_each_step(|at| {
                Scene::with(1, len, seed, |scene| {
                    let disturb = || match disturbance {
                        0 => (0..3).filter_map(|_| scene.block()).for_each(drop),
                        1 => scene.heap.trim(),
                        _ => drop([16, 32, 16].map(|size| Block::new(scene.heap, layout(size, 1)))),
                    };
                    let request = || Block::new(scene.heap, layout(largest, 16)).is_ok();
                    let (served, reached) = interrupt(len, at, request, disturb);
                    assert!(served, "seed {seed}, disturbance {disturbance}, step {at}");
                    reached.is_some()
                })
            });
        }
    }
}

/// One run fits at every moment. Whenever the request comes near it, it opens somewhere else and
/// closes there, up to a number of times. One of its places is the end of the region.
#[test]
fn a_request_finds_a_hole_that_hops_ahead_of_it() {
    // No length here is rounded up.
    for (len, size) in
        [(16 * KIB, 32), (16 * KIB, 1024), (LARGE, 32), (LARGE, 2 * KIB), (LARGE, 40 * KIB)]
    {
        for (period, hops) in (1..60).map(|period| (period, 40 * period)) {
            let memory = Memory::new(len);
            let heap = memory.heap::<DefaultHeapOptions>();
            let take = |size| Block::new(&heap, layout(size, 1)).unwrap();
            let capacity = heap.stats().capacity;
            // Each of the two anchors grows over the hole behind it, and shrinks off it.
            let anchor = size + KIB;
            let [mut low, _middle, mut high] =
                [anchor + size, capacity - 2 * (anchor + size), anchor].map(take);
            let (mut step, mut is_low_open) = (0, false);
            let hop = |_| {
                step += 1;
                if step % period == 0 && step <= hops {
                    let (opening, closing) =
                        if is_low_open { (&mut high, &mut low) } else { (&mut low, &mut high) };
                    // Either fails once the request has taken a hole.
                    let _ = opening.resize(layout(anchor, 1));
                    let _ = closing.resize(layout(anchor + size, 1));
                    is_low_open = !is_low_open;
                }
            };
            let served = steps::with_hook(hop, || heap.allocate(layout(size, 1)));
            assert!(served.is_ok(), "{size} B in {len}, hopping every {period} steps");
        }
    }
}

/// The hole begins in the later region. At one step it opens in the earlier one, and closes there.
fn hop_between_regions<O: HeapOptions>(size: usize, align: usize) {
    steps::at_each_step(|at| {
        let (memories, heap) = ([(); 2].map(|()| Memory::new(4 * KIB)), Heap::<0, O>::new());
        let [mut low, mut high] = memories.each_ref().map(|memory| {
            // SAFETY: the memory is this heap's alone, and outlives it.
            unsafe { heap.add_raw_region(memory.at(0), 4 * KIB) }.unwrap();
            let capacity = heap.regions().last().unwrap().addresses().len();
            stepped_support::heap::Block::new(&heap, layout(capacity, 1)).unwrap()
        });
        let whole = high.layout;
        let shorter = layout(whole.size() - size, 1);
        high.resize(shorter).unwrap();
        let hop = || {
            low.resize(shorter).unwrap();
            // It fails once the request has taken a hole.
            let _ = high.resize(whole);
        };
        let (served, reached) = interrupt(SMALL, at, || heap.allocate(layout(size, align)), hop);
        assert!(served.is_ok(), "{size} B, step {at}");
        reached.is_some()
    });
}

#[test]
fn a_request_finds_a_hole_that_hops_to_a_region_behind_it() {
    for (size, align) in [(16, 1), (64, 64), (2 * KIB, 1)] {
        hop_between_regions::<DefaultHeapOptions>(size, align);
        hop_between_regions::<SmallOnly>(size, align);
    }
}

/// A block in a heap's only region, which is reserved, must move to a hole that hops behind its search.
fn hop_in_a_reserved_region<O: HeapOptions>(len: usize) {
    const DMA: Kinds = Kinds::bit(0);
    let memory = Memory::new(len);
    for size in [32, 2 * KIB] {
        steps::at_each_step(|at| {
            let heap = Heap::<0, O>::new();
            // SAFETY: the memory is this heap's alone, and outlives it.
            heap.add_grant(unsafe { Grant::raw(memory.at(0), len) }.kinds(DMA).reserved()).unwrap();
            let (short, long) = (KIB, KIB + size);
            let rest = heap.stats().capacity - 16 - 2 * long;
            let take = |size| heap.only(DMA).allocate(layout(size, 1)).unwrap();
            let [block, low, _middle, high] = [16, long, rest, short].map(take);
            // SAFETY: each block is live with the size that it was taken with.
            let resize =
                |it, old, new| unsafe { heap.reallocate(it, layout(old, 1), layout(new, 1)) };
            let hop = || {
                resize(low, long, short).unwrap();
                // It fails once the block has taken a hole.
                let _ = resize(high, short, long);
            };
            let (moved, reached) = interrupt(len, at, || resize(block, 16, size), hop);
            assert!(moved.is_ok(), "{size} B in {len}, step {at}");
            reached.is_some()
        });
    }
}

#[test]
fn a_reallocation_finds_a_hole_that_hops_in_its_reserved_region() {
    hop_in_a_reserved_region::<DefaultHeapOptions>(16 * KIB);
    hop_in_a_reserved_region::<SmallOnly>(16 * KIB);
    hop_in_a_reserved_region::<DefaultHeapOptions>(LARGE);
}

/// The handler takes granules from the far end of the run that a request, or a block that grows,
/// is taking word by word.
#[test]
fn a_claim_that_loses_part_of_its_run_gives_back_the_rest() {
    for (len, grows) in [(64 * KIB, false), (64 * KIB, true), (HUGE, false), (HUGE, true)] {
        steps::at_each_step(|at| {
            let memory = Memory::new(len);
            let heap = memory.heap::<DefaultHeapOptions>();
            let unit = len / 64 / 16 * 16 + 16;
            let allocate = |units| Block::new(&heap, layout(units * unit, 16)).unwrap();
            let [mut first, hole, mut last, _fence] = [1, 14, 1, 1].map(allocate);
            let _rest = fill(&heap, 2 * unit);
            drop(hole);
            let claim = || match grows {
                true => first.resize(layout(13 * unit, 16)).map(|()| None),
                false => Block::new(&heap, layout(12 * unit, 16)).map(Some),
            };
            let take =
                || Block::new(&heap, layout(2 * unit, 4096 * unit.next_power_of_two() / 1024));
            let (claimed, taken) = steps::interrupt(at, claim, take);
            let reached = taken.is_some();
            assert!(claimed.is_ok() || taken.as_ref().is_some_and(Result::is_ok));
            assert_eq!(heap.check_at_rest(), Ok(()));
            drop((claimed, taken));
            first.resize(layout(unit, 16)).unwrap();
            last.resize(layout(15 * unit, 16)).unwrap();
            reached
        });
    }
}

#[test]
fn of_two_frees_of_one_block_exactly_one_wins() {
    struct Tracked;

    impl HeapOptions for Tracked {
        const TRACK_BLOCKS: bool = true;
    }

    for size in [16, 1000, 20 * KIB] {
        steps::at_each_step(|at| {
            let heap = Heap::<{ 32 * KIB }, Tracked>::new();
            let block = heap.allocate(layout(size, 1)).unwrap();
            // SAFETY: the heap tracks its blocks, and nothing is allocated in between.
            let free = || unsafe { heap.free(block) };
            let (first, second) = steps::interrupt(at, free, free);
            let mut outcomes = [first, second.unwrap_or_else(free)];
            outcomes.sort_by_key(Result::is_err);
            assert_eq!(outcomes, [Ok(()), Err(FreeError::NotLive)]);
            assert_eq!((heap.stats().used, heap.check_at_rest()), (0, Ok(())));
            second.is_some()
        });
    }
}

#[test]
fn a_region_is_added_whole_or_not_yet() {
    steps::at_each_step(|at| {
        let (memory, heap) = (Memory::new(8 * KIB), <tensorheap::Heap>::new());
        let add = |half: usize| {
            // SAFETY: the halves are disjoint, and outlive the heap.
            unsafe { heap.add_raw_region(memory.at(half * 4 * KIB), 4 * KIB) }.unwrap()
        };
        let handler = || {
            steps::count(100, || add(1));
            Block::new(&heap, layout(3 * KIB, 16)).unwrap()
        };
        let ((), first) = steps::interrupt(at, || add(0), handler);
        assert!(Block::new(&heap, layout(3 * KIB, 16)).is_ok());
        first.is_some()
    });
}
