//! Threads that share a heap and free each other's blocks, all filled with patterns.

use std::sync::Mutex;
use std::thread;

use tensorheap::{DefaultHeapOptions, Heap, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, Rng};

const THREADS: u64 = 4;
const CALLS: usize = if cfg!(miri) { 60 } else { 60_000 };

/// Random calls on `slots` shared blocks of up to `most` bytes, while `meanwhile` runs.
fn churn<O: HeapOptions>(heap: &Heap<0, O>, slots: usize, most: usize, meanwhile: impl FnOnce()) {
    let slots: Vec<Mutex<Option<Block<'_, 0, O>>>> = (0..slots).map(|_| Mutex::new(None)).collect();
    let work = |mut rng: Rng| {
        for _ in 0..CALLS {
            // No lock is held during a call, so the heap alone orders its blocks' contents.
            let slot = &slots[rng.below(slots.len())];
            let held = slot.lock().unwrap().take();
            let block = match held {
                None => Block::new(heap, rng.layout(most)).ok(),
                Some(mut block) if rng.below(3) == 0 => {
                    let _ = block.resize(rng.layout(most));
                    Some(block)
                }
                Some(_) => None,
            };
            let displaced = std::mem::replace(&mut *slot.lock().unwrap(), block);
            drop(displaced);
        }
    };
    thread::scope(|scope| {
        for seed in 0..THREADS {
            scope.spawn(move || work(Rng(seed)));
        }
        meanwhile();
    });
}

fn assert_whole<O: HeapOptions>(heap: &Heap<0, O>, largest: usize) {
    assert_eq!(heap.check_at_rest(), Ok(()));
    heap.trim();
    assert_eq!((heap.stats().used, heap.stats().largest_free), (0, largest));
}

#[test]
fn a_heap_near_exhaustion_loses_nothing() {
    for len in [32 * KIB, 320 * KIB] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let capacity = heap.stats().free;
        churn(&heap, 128, len / 8, || {
            for _ in 0..CALLS / 100 {
                let stats = heap.stats();
                assert_eq!(stats.used + stats.free, capacity);
                heap.trim();
            }
        });
        assert!(cfg!(miri) || heap.stats().failures > 0);
        assert_whole(&heap, capacity);
    }
}

/// Each thread holds at most one block, so one is always free, though it is seldom the same one.
#[test]
fn a_heap_with_a_block_for_each_thread_refuses_none() {
    for size in [16, 96, 1000] {
        let memory = Memory::new(32 * KIB);
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut others = test_support::heap::fill(&heap, size);
        others.sort_by_key(|block| block.start);
        // A request may also hold a cached block for a moment, while it merges it.
        (0..2 * THREADS as usize).for_each(|index| drop(others.remove(index)));
        thread::scope(|scope| {
            for _ in 0..THREADS {
                let request = test_support::heap::layout(size, 1);
                let heap = &heap;
                scope.spawn(move || {
                    (0..CALLS).for_each(|_| drop(Block::new(heap, request).unwrap()))
                });
            }
        });
    }
}

#[test]
fn a_roomy_heap_never_fails() {
    struct Metered;
    impl HeapOptions for Metered {
        const COUNTERS: bool = true;
    }
    let memory = Memory::new(MIB);
    let heap = memory.heap::<Metered>();
    let capacity = heap.stats().free;
    churn(&heap, 56, 4 * KIB, || ());
    assert_eq!(heap.stats().failures, 0);
    assert!(heap.counters().most_used <= capacity / 4);
    assert_whole(&heap, capacity);
}

#[test]
fn regions_arrive_while_others_allocate() {
    const REGIONS: usize = 24;
    let memory = Memory::new(REGIONS * 8 * KIB);
    let heap: Heap = Heap::new();
    let add = |parity| {
        for region in (parity..REGIONS).step_by(2) {
            // SAFETY: the parts are disjoint, and outlive the heap.
            unsafe { heap.add_raw_region(memory.at(region * 8 * KIB), 8 * KIB) }.unwrap();
            thread::yield_now();
        }
    };
    churn(&heap, 256, 2 * KIB, || {
        thread::scope(|scope| {
            scope.spawn(|| add(1));
            add(0);
        });
    });
    assert_whole(&heap, heap.stats().free / REGIONS);
}
