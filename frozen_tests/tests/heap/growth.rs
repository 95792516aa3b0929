//! Growth that is interrupted by more growth, or by a free.

use std::cell::RefCell;

use stepped_support::heap::{Block, KIB, Memory, layout};
use stepped_support::heap_scene::PATIENCE;
use tensorheap::{Grant, Heap, HeapOptions, steps};

use crate::stops::interrupt_sparsely;

thread_local!(static GRANTED: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) });

struct Growing;

impl HeapOptions for Growing {
    fn grow(len: usize) -> Option<Grant> {
        let memory = Memory::new(len);
        // SAFETY: the memory is new, and is kept until the heap has gone.
        let bytes = unsafe { std::slice::from_raw_parts_mut(memory.at(0).cast(), len) };
        GRANTED.with_borrow_mut(|granted| granted.push(memory));
        Some(Grant::new(bytes))
    }
}

type Growth<'a> = Block<'a, 0, Growing>;

const BLOCK: usize = 20 * KIB;

/// Runs `test` on a heap that has grown `times` and has no room for another block.
fn when_full<R>(
    times: usize,
    test: impl for<'a> FnOnce(&'a Heap<0, Growing>, Vec<Growth<'a>>) -> R,
) -> R {
    let (heap, mut blocks) = (Heap::new(), Vec::new());
    while heap.regions().count() < times || heap.stats().largest_free >= BLOCK {
        blocks.push(Block::new(&heap, layout(BLOCK, 1)).unwrap());
    }
    let result = test(&heap, blocks);
    assert_eq!((heap.stats().used, heap.stats().failures, heap.check_at_rest()), (0, 0, Ok(())));
    GRANTED.take();
    result
}

/// Allocates, with the same happening at step `at` of the call, `depth` deep. Returns whether that
/// step was reached.
fn nest<'a>(
    heap: &'a Heap<0, Growing>,
    at: usize,
    depth: usize,
    blocks: &RefCell<Vec<Growth<'a>>>,
) -> bool {
    let call = || Block::new(heap, layout(BLOCK, 1)).unwrap();
    let (block, reached) = match depth {
        0 => (steps::count(PATIENCE, call).0, None),
        _ => interrupt_sparsely(at, call, || nest(heap, at, depth - 1, blocks)),
    };
    blocks.borrow_mut().push(block);
    reached.is_some()
}

#[test]
fn calls_that_run_out_together_neither_wait_nor_multiply_the_heap() {
    const DEPTH: usize = 12;
    for times in [0, 1, 6] {
        steps::at_each_step(|at| {
            when_full(times, |heap, blocks| {
                let before = heap.stats().capacity;
                let reached = nest(heap, at, DEPTH, &RefCell::new(blocks));
                // Each may fetch the least that a heap ever asks for.
                let most = 3 * before + (DEPTH + 1) * 64 * KIB;
                assert!(
                    heap.stats().capacity <= most,
                    "step {at}: {before} to {}",
                    heap.stats().capacity
                );
                reached
            })
        });
    }
}

#[test]
fn a_free_and_a_growth_interrupt_each_other() {
    for is_free_stopped in [false, true] {
        steps::at_each_step(|at| {
            when_full(2, |heap, mut blocks| {
                let block = blocks.swap_remove(1);
                let free = || drop(block);
                let grow = || [(); 2].map(|()| Block::new(heap, layout(BLOCK, 1)).unwrap());
                match is_free_stopped {
                    true => steps::interrupt(at, free, grow).1.is_some(),
                    false => steps::interrupt(at, grow, free).1.is_some(),
                }
            })
        });
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_grown_region_that_is_full_still_takes_a_long_block_back_in_one_step() {
    let heap = Heap::<0, Growing>::new();
    let request = layout(2048 * KIB, 1);
    drop(Block::new(&heap, request).unwrap());
    let stats = heap.stats();
    assert!(stats.peak > stats.capacity / 8 * 7, "{stats}");
    let pair = || drop(Block::new(&heap, request).unwrap());
    assert_eq!(steps::count(PATIENCE, pair).1.updates, 2);
    drop(heap);
    GRANTED.take();
}

struct GrowingSlowly;

impl HeapOptions for GrowingSlowly {
    const MAX_GROWTH: usize = 64 * KIB;

    fn grow(len: usize) -> Option<Grant> {
        Growing::grow(len)
    }
}

/// The request may leave a hint that the region is full, just after the free has made room.
#[test]
fn a_stale_hint_does_not_make_a_heap_grow_while_much_of_it_is_free() {
    steps::at_each_step(|at| {
        let heap = Heap::<0, GrowingSlowly>::new();
        let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
        drop(block(5000 * KIB));
        let (long, mut blocks) = (block(2000 * KIB), vec![block(2900 * KIB)]);
        while heap.stats().largest_free >= 2 * KIB {
            blocks.push(block(2 * KIB));
        }
        let most = heap.stats().capacity + GrowingSlowly::MAX_GROWTH;
        let (first, reached) = interrupt_sparsely(at, || block(2 * KIB), || drop(long));
        blocks.extend([2 * KIB; 200].map(block));
        assert!(heap.stats().capacity <= most, "step {at}: {}", heap.stats());
        drop((blocks, first));
        drop(heap);
        GRANTED.take();
        reached.is_some()
    });
}

#[test]
fn requests_do_not_go_back_to_each_hole_in_small_regions_that_came_from_growth() {
    struct Firmware;

    impl HeapOptions for Firmware {
        const SMALL_REGIONS_ONLY: bool = true;

        fn grow(len: usize) -> Option<Grant> {
            Growing::grow(len)
        }
    }

    let heap = Heap::<0, Firmware>::new();
    let block = || Block::new(&heap, layout(256, 1)).unwrap();
    let mut blocks = Vec::from_iter((0..2300).map(|_| block()));
    for index in (0..1000).step_by(10) {
        let hole = blocks.swap_remove(index).start;
        let new = block();
        assert_ne!(new.start, hole);
        blocks.push(new);
    }
    drop(blocks);
    drop(heap);
    GRANTED.take();
}
