//! Faults that other allocators have had.

use stepped_support::heap::{Block, KIB, MIB, Memory, layout};
use stepped_support::heap_scene::PATIENCE;
use tensorheap::{DefaultHeapOptions, Heap, steps};

/// <https://github.com/embed-rs/stm32f7-discovery/issues/40>: an interrupt waits for the code that
/// it interrupted. Every combination of steps, three deep.
#[test]
fn bug_01_an_interrupt_never_waits_for_what_it_interrupted() {
    type Small = Heap<{ 4 * KIB }>;

    /// Returns how many of the stops were reached.
    fn allocate(heap: &Small, stops: &[usize], held: &mut Vec<usize>) -> usize {
        let call = || Block::new(heap, layout(32, 8)).unwrap();
        let (block, reached) = match stops {
            [] => (steps::count(PATIENCE, call).0, None),
            [at, rest @ ..] => steps::interrupt(*at, call, || allocate(heap, rest, held)),
        };
        assert!(!held.contains(&block.addresses().start));
        // The innermost handler frees its block; the others keep theirs.
        if !stops.is_empty() {
            held.push(block.addresses().start);
            std::mem::forget(block);
        }
        reached.map_or(0, |deeper| deeper + 1)
    }
    let run = |stops: &[usize]| {
        let (heap, mut held) = (Small::new(), Vec::new());
        let reached = allocate(&heap, stops, &mut held);
        assert_eq!(heap.stats().used, 32 * held.len());
        reached == stops.len()
    };
    steps::at_each_step(|a| {
        run(&[a])
            && 0 < steps::at_each_step(|b| {
                run(&[a, b]) && 0 < steps::at_each_step(|c| run(&[a, b, c]))
            })
    });
}

/// <https://github.com/zephyrproject-rtos/zephyr/pull/11220>: a split hides the free memory.
#[test]
fn bug_05_a_split_hides_no_memory() {
    steps::at_each_step(|at| {
        let heap = Heap::<{ 4 * KIB }>::new();
        let allocate = |size| Block::new(&heap, layout(size, 8)).unwrap();
        steps::interrupt(at, || allocate(16), || [16, 256].map(allocate)).1.is_some()
    });
}

/// <https://github.com/rcore-os/buddy_system_allocator/pull/55>: even blocks first, then odd ones.
#[test]
fn bug_23_a_free_does_not_slow_with_fragmentation() {
    for count in [100, 10_000] {
        let memory = Memory::new(MIB);
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut blocks: Vec<_> =
            (0..count).map(|_| Block::new(&heap, layout(32, 8)).ok()).collect();
        for index in (0..count).step_by(2).chain((1..count).step_by(2)) {
            let block = blocks[index].take().unwrap();
            steps::count(<Heap>::FREE_STEPS, || drop(block));
        }
        assert_eq!(heap.stats().used, 0);
    }
}

/// <https://github.com/rust-embedded/embedded-alloc/issues/119>: statistics inside an allocation.
#[test]
fn bug_24_statistics_can_be_read_inside_a_stopped_call() {
    steps::at_each_step(|at| {
        let heap = Heap::<{ 4 * KIB }>::new();
        let capacity = heap.stats().free;
        let read = || {
            let (stats, _) = steps::count(PATIENCE, || heap.stats());
            assert_eq!(stats.used + stats.free, capacity);
            assert!(stats.to_string().contains("0 failures"));
        };
        steps::interrupt(at, || drop(Block::new(&heap, layout(100, 64))), read).1.is_some()
    });
}
