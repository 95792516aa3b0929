//! The spare runs of a large region. Only 64-bit targets have them.

use std::alloc::Layout;
use std::cell::RefCell;

use stepped_support::heap::{KIB, Memory, layout, obtainable};
use stepped_support::heap_scene::{Block, HUGE, LARGE, PATIENCE};
use tensorheap::{DefaultHeapOptions, Heap, steps};

use crate::stops::{at_pairs, interrupt_sparsely, interrupt_twice};

/// Longer than any block that has a stack, in a region of [`LARGE`] bytes.
const TENSOR: Layout = Layout::new::<[u8; 5 * KIB]>();

/// The spare runs of a shard.
const KEPT: usize = 4;

fn take(heap: &Heap, layout: Layout) -> Block<'_> {
    Block::new(heap, layout).unwrap()
}

/// The bytes that are free, but not part of the longest run.
fn apart(heap: &Heap) -> usize {
    let stats = heap.stats();
    stats.free - stats.largest_free
}

#[test]
fn long_blocks_join_and_leave_a_spare_run_in_one_step_each() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    for block in [(); 3].map(|()| take(&heap, TENSOR)) {
        assert_eq!(steps::count(32, || drop(block)).1.updates, 1);
    }
    assert_eq!(apart(&heap), 3 * TENSOR.size());

    let (block, allocate) = steps::count(32, || take(&heap, layout(2 * TENSOR.size(), 1)));
    assert_eq!((allocate.updates, apart(&heap)), (1, TENSOR.size()));
    drop(block);
    heap.trim();
    assert_eq!(apart(&heap), 0);
}

#[test]
fn the_largest_free_block_may_be_a_spare_run() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let size = LARGE / 32 * 15;
    let (long, _above) = (take(&heap, layout(size, 1)), take(&heap, layout(LARGE / 4, 1)));
    assert_eq!(steps::count(usize::MAX, || drop(long)).1.updates, 1, "it becomes a spare run");
    assert_eq!(heap.stats().largest_free, size);
}

#[test]
fn no_long_block_is_kept_once_most_of_the_region_has_been_used() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    drop(take(&heap, layout(LARGE / 5 * 4, 1)));
    drop(take(&heap, TENSOR));
    assert_eq!(apart(&heap), 0);
}

/// Leaves three holes of `parts` 64ths of the heap each in the tiers, and returns the blocks between.
fn holes_in_the_tiers(heap: &Heap, parts: [usize; 3]) -> (Layout, [Block<'_>; 3]) {
    let part = layout(heap.stats().capacity / 1024 * 16, 1);
    let pairs = parts.map(|parts| (take(heap, layout(parts * part.size(), 1)), take(heap, TENSOR)));
    let between = pairs.map(|(_hole, between)| between);
    heap.trim();
    (part, between)
}

#[test]
fn a_long_request_moves_the_holes_to_the_spare_runs_for_those_that_follow() {
    let memory = Memory::new(HUGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let (part, between) = holes_in_the_tiers(&heap, [4, 8, 12]);
    let _first = take(&heap, layout(2 * part.size(), 1));
    let next = [(10, 2), (6, 1), (2, 0)].map(|(parts, hole)| {
        let (block, steps) = steps::count(32, || take(&heap, layout(parts * part.size(), 1)));
        assert_eq!(steps.updates, 1);
        assert_eq!(between.partition_point(|it| it.start < block.start), hole);
        block
    });
    assert_eq!(heap.check_at_rest(), Ok(()));
    drop(next);
}

#[test]
fn others_get_all_but_an_eighth_while_a_call_fills_the_spare_runs() {
    let (memory, mut most) = (Memory::new(LARGE), 0);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let (part, _between) = holes_in_the_tiers(&heap, [3, 30, 8]);
        let (stats, own) = (heap.stats(), layout(3 * part.size(), 1));
        let others = interrupt_sparsely(at, || heap.allocate(own).unwrap(), || obtainable(&heap)).1;
        most = most.max(others.map_or(0, |it| (stats.free - own.size()).saturating_sub(it)));
        assert!(most <= stats.capacity / 8, "it held {most} B at step {at}");
        assert_eq!((heap.stats().free, heap.check_at_rest()), (stats.free - own.size(), Ok(())));
        others.is_some()
    });
    assert!(most > LARGE / 40, "it filled no spare run");
}

#[test]
fn more_holes_than_spare_runs_are_not_moved_there_again_and_again() {
    let memory = Memory::new(HUGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let hole = layout(HUGE / 16, 1);
    let pairs = [(); 2 * KEPT].map(|()| (take(&heap, hole), take(&heap, TENSOR)));
    let _between = pairs.map(|(_hole, between)| between);
    let miss = || {
        heap.trim();
        steps::count(usize::MAX, || take(&heap, hole)).1.updates
    };
    let (first, second) = (miss(), miss());
    assert!(4 * second < first, "{first} updates, and then {second}");
}

#[test]
fn a_block_grows_in_place_over_a_spare_run() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let [mut block, above, _fence] = [(); 3].map(|()| take(&heap, TENSOR));
    let start = block.start;
    drop(above);
    block.resize(layout(2 * TENSOR.size(), 1)).unwrap();
    assert_eq!(block.start, start);
}

#[test]
fn short_blocks_that_overflow_in_order_take_about_one_step_each() {
    const COUNT: usize = 20_000;
    let memory = Memory::new(HUGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let mut blocks = Vec::from_iter((0..COUNT).map(|_| take(&heap, layout(48, 1))));
    blocks.sort_by_key(|block| block.start);
    let updates = steps::count(usize::MAX, || drop(blocks)).1.updates;
    assert!(updates < 2 * COUNT, "{updates}");
    assert_eq!((heap.stats().used, heap.check_at_rest()), (0, Ok(())));
}

/// Each new block lies above all earlier ones, which must not make the heap let go of its cache.
#[test]
fn a_program_with_few_blocks_still_hits_the_cache() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let cycle = || [16, 48, 112].map(|size| drop(take(&heap, layout(size, 1))));
    (0..10).for_each(|_| _ = cycle());
    assert_eq!(steps::count(usize::MAX, cycle).1.updates, 2 * 3);
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Take,
    Free,
    /// Lets the spare runs go, by asking for memory that was never used.
    Grow,
    Trim,
}

/// Runs each call inside each, at every step. There are `kept` spare runs, with live blocks between.
fn race_each_pair(kept: usize) {
    const CALLS: [Call; 4] = [Call::Take, Call::Free, Call::Grow, Call::Trim];
    let memory = Memory::new(LARGE);
    for (outer, inner) in CALLS.into_iter().flat_map(|outer| CALLS.map(|inner| (outer, inner))) {
        steps::at_each_step(|at| {
            let heap = memory.heap::<DefaultHeapOptions>();
            let blocks = Vec::from_iter((0..2 * kept + 4).map(|_| take(&heap, TENSOR)));
            let (mut to_free, mut between) = (Vec::new(), Vec::new());
            for (index, block) in blocks.into_iter().enumerate() {
                match index {
                    // The first has no spare run beside it, and the second may have two.
                    0 | 3 => to_free.push(block),
                    _ if index % 2 == 0 && index <= 2 * kept => drop(block),
                    _ => between.push(block),
                }
            }
            let (spare, taken) = (RefCell::new(to_free), RefCell::new(between));
            let run = |call| {
                let block = match call {
                    Call::Take => take(&heap, TENSOR),
                    Call::Grow => take(&heap, layout((KEPT + 3) * TENSOR.size(), 1)),
                    Call::Free => return drop(spare.replace_with(|it| it.split_off(1))),
                    Call::Trim => return heap.trim(),
                };
                taken.borrow_mut().push(block);
            };
            let handler = || steps::count(PATIENCE, || run(inner));
            let reached = interrupt_sparsely(at, || run(outer), handler).1.is_some();

            let mut live = spare.take();
            live.extend(taken.take());
            live.sort_by_key(|block| block.start);
            let place = format!("{inner:?} at step {at} of {outer:?}");
            assert!(live.is_sorted_by(|a, b| a.addresses().end <= b.addresses().start), "{place}");
            let used = live.iter().map(|block| block.layout.size()).sum();
            assert_eq!((heap.stats().used, heap.check_at_rest()), (used, Ok(())), "{place}");
            drop(live);
            assert!(heap.allocate(layout(heap.stats().capacity, 1)).is_ok(), "{place}");
            reached
        });
    }
}

#[test]
fn calls_on_long_blocks_interrupt_each_other_at_every_step() {
    for kept in [0, 2, KEPT] {
        race_each_pair(kept);
    }
}

/// Two spare runs are more than half of the region. A free between them moves one to the other, and
/// a request or a trim releases both.
#[test]
fn others_get_all_but_an_eighth_while_a_call_moves_spare_runs() {
    for (len, call) in [LARGE, HUGE]
        .into_iter()
        .flat_map(|len| [Call::Free, Call::Grow, Call::Trim].map(|it| (len, it)))
    {
        let (memory, mut most) = (Memory::new(len), 0);
        steps::at_each_step(|at| {
            let heap = memory.heap::<DefaultHeapOptions>();
            let capacity = heap.stats().capacity;
            let [side, middle, longer] =
                [20, 2, 21].map(|parts| layout(capacity / 1024 * 16 * parts, 1));
            let [low, between, high] =
                [side, middle, side].map(|it| (heap.allocate(it).unwrap(), it));
            // SAFETY: each block is live with its layout, and is freed once.
            let free = |(block, layout)| unsafe { heap.deallocate(block, layout) };
            [low, high].into_iter().for_each(free);
            let own = middle.size() + if let Call::Grow = call { longer.size() } else { 0 };
            let run = || match call {
                Call::Free => free(between),
                Call::Take | Call::Grow => _ = heap.allocate(longer),
                Call::Trim => heap.trim(),
            };
            let others = interrupt_sparsely(at, run, || obtainable(&heap)).1;
            most = most.max(others.map_or(0, |others| (capacity - own).saturating_sub(others)));
            assert!(most <= capacity / 8, "{call:?} held {most} of {len} B at step {at}");
            others.is_some()
        });
        // What a request holds first is less than the block that it has yet to take.
        assert!(
            most > len / 32 || matches!(call, Call::Grow),
            "{call:?} moved no spare run in {len} B"
        );
    }
}

/// A request needs all of the first region, or the hole in the second. One of them is free at
/// every moment, but the first only with a block that goes back into the cache behind the drain.
#[test]
fn a_long_block_does_not_stay_cached_behind_a_failing_request() {
    let (low, high) = (Memory::new(LARGE), Memory::new(LARGE + 64 * KIB));
    let scenario = |stops| {
        let heap = low.heap::<DefaultHeapOptions>();
        let whole = heap.stats().capacity;
        // SAFETY: the memory is this heap's alone, and outlives it.
        unsafe { heap.add_raw_region(high.at(0), LARGE + 64 * KIB) }.unwrap();
        let second = layout(heap.stats().capacity - whole, 1);
        let plug = heap.allocate(second).unwrap();
        (0..2).for_each(|_| drop(take(&heap, TENSOR)));

        let block = RefCell::new(None);
        let open_the_second = || {
            // SAFETY: the block is live with this layout.
            unsafe { heap.deallocate(plug, second) };
            block.replace(Block::wait_free(&heap, TENSOR).ok());
        };
        let open_the_first = || {
            drop(block.take());
            // It fails if the request has that region already.
            let _ = heap.allocate_wait_free(second);
        };
        let request = || heap.allocate(layout(whole, 1));
        let (served, reached) = interrupt_twice(stops, request, open_the_second, open_the_first);
        assert!(served.is_ok(), "refused with hops at {stops:?}");
        reached
    };
    // The second hop may come anywhere in the second region's drain, so a sample of steps will do.
    at_pairs(64, 0, scenario);
}

#[test]
fn wait_free_calls_keep_their_bounds_with_the_cache_full_of_long_blocks() {
    let memory = Memory::new(HUGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let layouts = || (0..8).flat_map(|extra| [layout(60 * KIB + 2 * KIB * extra, 1); KEPT]);
    for _ in 0..3 {
        let request = |it| steps::count(<Heap>::WAIT_FREE_STEPS, || Block::wait_free(&heap, it)).0;
        let blocks = Vec::from_iter(layouts().map(|it| request(it).unwrap()));
        let mut most_cached = 0;
        for block in blocks {
            steps::count(<Heap>::FREE_STEPS, || drop(block));
            most_cached = most_cached.max(heap.stats().free - heap.stats().largest_free);
        }
        assert!(most_cached > 0);
        assert_eq!((heap.stats().used, heap.check_at_rest()), (0, Ok(())));
    }
}

/// The request needs the whole region, which is roomy, and so keeps the block in a spare run.
#[test]
fn a_remembered_refusal_hides_no_block_that_was_joining_a_spare_run() {
    let memory = Memory::new(LARGE);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let (whole, block) = (layout(heap.stats().capacity, 1), take(&heap, TENSOR));
        let request = || heap.allocate(whole).is_ok();
        let was_served = steps::interrupt(at, || drop(block), request).1;
        assert!(was_served == Some(true) || request(), "step {at}");
        was_served.is_some()
    });
}
