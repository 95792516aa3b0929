//! What a stopped call holds, and what others can do meanwhile.

use tensorheap::steps;

use crate::scene::{Block, Call, PATIENCE, Scene};
use crate::support::{KIB, layout};

/// Stops the call that `seed` picks before each of its steps in turn, and runs `handler` there
/// with the bytes that are the call's own.
fn stop_everywhere(regions: usize, len: usize, seed: u64, handler: impl Fn(&Scene<'_>, usize)) {
    steps::at_each_step(|at| {
        Scene::with(regions, len, seed, |scene| {
            let call = scene.call();
            let own = call.own();
            steps::interrupt(at, || scene.run(call), || handler(scene, own)).1.is_some()
        })
    });
}

#[test]
fn a_stopped_call_holds_at_most_an_eighth_of_the_region() {
    let mut most = 0;
    for (len, seeds) in [(16 * KIB, 0..3000), (100 * KIB, 0..300)] {
        for seed in seeds {
            Scene::with(1, len, seed, |scene| {
                // `stats` only reads, so one run can be measured at all of its steps.
                for _ in 0..8 {
                    let call = scene.call();
                    let accounted = scene.live_bytes() + call.own();
                    let measure = |_| {
                        let held = scene.heap.stats().used.saturating_sub(accounted);
                        assert!(held <= len / 8, "a call held {held} of {len} bytes");
                        most = most.max(100 * held / len);
                    };
                    steps::with_hook(measure, || scene.run(call));
                }
            });
        }
    }
    assert!(most >= 8, "no call came near the limit: {most}%");
}

#[test]
fn others_get_everything_that_a_stopped_call_does_not_hold() {
    for seed in 0..150 {
        stop_everywhere(1 + seed as usize % 2, 8 * KIB, seed, |scene, _| {
            scene.check_largest_free_is_served();
            let free = scene.heap.stats().free;
            let (all, _) = steps::count(PATIENCE, || crate::support::fill(scene.heap, 16));
            assert_eq!(16 * all.len(), free);
        });
    }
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
    for seed in 0..600 {
        let len = [2 * KIB, 8 * KIB, 40 * KIB][seed as usize % 3];
        stop_everywhere(1 + seed as usize % 2, len, seed, |scene, _| nest(scene, 3));
    }
}

/// A hole moves when a neighbour is freed, when the cache is drained, and when a miss refills it.
#[test]
fn a_request_finds_a_hole_that_moves_during_its_search() {
    for (len, seed) in
        (0..60).map(|seed| (8 * KIB, seed)).chain((0..12).map(|seed| (80 * KIB, seed)))
    {
        let largest = Scene::with(1, len, seed, |scene| {
            scene.heap.trim();
            scene.heap.stats().largest_free
        });
        for disturbance in (0..3).filter(|_| largest > 0) {
            steps::at_each_step(|at| {
                Scene::with(1, len, seed, |scene| {
                    let disturb = || match disturbance {
                        0 => (0..3).filter_map(|_| scene.block()).for_each(drop),
                        1 => scene.run(Call::Trim),
                        _ => drop([16, 32, 16].map(|size| Block::new(scene.heap, layout(size, 1)))),
                    };
                    let request = || Block::new(scene.heap, layout(largest, 16)).is_ok();
                    let (served, reached) = steps::interrupt(at, request, disturb);
                    // Only the request's own part of the hole can have been out of others' sight.
                    assert!(served, "seed {seed}, disturbance {disturbance}, step {at}");
                    reached.is_some()
                })
            });
        }
    }
}

/// A hole that is too long to move and the block freed above it make a chain. The handler takes the
/// second token while a request, or a block that grows, has the first.
#[test]
fn a_claim_that_loses_part_of_its_chain_gives_back_the_rest() {
    use crate::support::Block;

    for grows in [false, true] {
        steps::at_each_step(|at| {
            let heap = tensorheap::Heap::<{ 64 * KIB }>::new();
            let allocate = |size| Block::new(&heap, layout(size * KIB, 16)).unwrap();
            let [mut first, low, high, _fence] = [1, 10, 4, 1].map(allocate);
            drop((low, high));
            let claim = || match grows {
                true => first.resize(layout(13 * KIB, 16)).map(|()| None).unwrap(),
                false => Some(allocate(12)),
            };
            let (_claimed, taken) = steps::interrupt(at, claim, || allocate(3));
            assert_eq!(heap.stats().used, if taken.is_some() { 17 * KIB } else { 14 * KIB });
            taken.is_some()
        });
    }
}

#[test]
fn a_region_is_added_whole_or_not_yet() {
    use crate::support::Memory;

    steps::at_each_step(|at| {
        let (memory, heap) = (Memory::new(8 * KIB), <tensorheap::Heap>::new());
        let add = |half: usize| {
            // SAFETY: the halves are disjoint, and outlive the heap.
            unsafe { heap.add_raw_region(memory.at(half * 4 * KIB), 4 * KIB) }.unwrap()
        };
        let handler = || {
            steps::count(10, || add(1));
            Block::new(&heap, layout(3 * KIB, 16)).unwrap()
        };
        let ((), first) = steps::interrupt(at, || add(0), handler);
        assert!(Block::new(&heap, layout(3 * KIB, 16)).is_ok());
        first.is_some()
    });
}
