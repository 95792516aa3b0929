//! Tracked blocks, hooks, counters and the check. The model makes bad frees at random.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::RefCell;
use std::ptr::NonNull;

use tensorheap::{DefaultHeapOptions, FreeError, Heap, HeapFault, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, layout, taken};

#[derive(Debug, PartialEq)]
enum Event {
    Allocated(usize),
    Freed(usize),
    Failed(usize),
    BadFree(FreeError),
}

thread_local!(static EVENTS: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) });

struct Watched;

impl HeapOptions for Watched {
    const TRACK_BLOCKS: bool = true;
    const COUNTERS: bool = true;

    fn on_allocate(_: NonNull<u8>, size: usize) {
        EVENTS.with_borrow_mut(|events| events.push(Event::Allocated(size)));
    }

    fn on_free(_: NonNull<u8>, size: usize) {
        EVENTS.with_borrow_mut(|events| events.push(Event::Freed(size)));
    }

    fn on_failure(layout: Layout) {
        EVENTS.with_borrow_mut(|events| events.push(Event::Failed(layout.size())));
    }

    fn on_bad_free(_: *mut u8, error: FreeError) {
        EVENTS.with_borrow_mut(|events| events.push(Event::BadFree(error)));
    }
}

#[test]
fn the_hooks_hear_of_every_call() {
    use Event::*;

    let (heap, other) = (Heap::<{ 4 * KIB }, Watched>::new(), Heap::<KIB>::new());
    let (small, large) = (layout(20, 4), layout(1000, 4));
    // SAFETY: the heap tracks its blocks, and nothing is allocated between the two last frees.
    unsafe {
        let block = heap.realloc(heap.alloc(small), small, 1000);
        assert!(heap.realloc(block, large, 5000).is_null());
        heap.dealloc(other.alloc(small), small);
        heap.dealloc(block.add(16), small);
        heap.dealloc(block, small);
        heap.dealloc(block, large);
        heap.dealloc(block, large);
    }
    let bad = [FreeError::Foreign, FreeError::Inner, FreeError::WrongSize].map(BadFree);
    let mut expected = vec![Allocated(32), Freed(32), Allocated(1008), Failed(5000)];
    expected.extend(bad.into_iter().chain([Freed(1008), BadFree(FreeError::NotLive)]));
    assert_eq!(EVENTS.take(), expected);
    let stats = heap.stats();
    assert_eq!((stats.used, stats.bad_frees, stats.largest_refused), (0, 4, Some(5000)));
    assert_eq!(other.stats().largest_refused, None);
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_block_of_any_length_at_any_place_knows_its_size() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<Watched>();
    for before in [1, 15, 31, 32, 250, 511] {
        let padding = Block::new(&heap, layout(16 * before, 1)).unwrap();
        for granules in (1..70).chain(250..262).chain(505..550).chain([1024, 5000]) {
            let blocks = [(); 2].map(|()| heap.allocate(layout(16 * granules, 1)).unwrap());
            let size = taken::<Watched>(layout(16 * granules, 1), heap.stats().capacity);
            for block in blocks {
                assert_eq!(heap.block_size(block), Some(size));
                // SAFETY: the block is live, and is given up.
                assert_eq!(unsafe { heap.free(block) }, Ok(()));
                assert_eq!(heap.block_size(block), None);
            }
        }
        assert_eq!((heap.stats().used, heap.check_at_rest()), (padding.addresses().len(), Ok(())));
    }
}

#[test]
fn the_peak_can_be_reset() {
    let heap = Heap::<{ 4 * KIB }, Watched>::new();
    let _kept = Block::new(&heap, layout(96, 1));
    drop(Block::new(&heap, layout(2000, 1)));
    assert_eq!(heap.counters().most_used, 2096);
    let peak = heap.stats().peak;
    heap.reset_peak();
    assert_eq!((heap.stats().most_used, heap.stats().peak), (Some(96), peak));
    drop(Block::new(&heap, layout(16, 1)));
    let counters = heap.counters();
    assert_eq!((counters.most_used, counters.allocations, counters.frees), (112, 3, 2));
}

/// These frees break their contract, but reach only the heap's tables, and no block is used after.
#[test]
fn the_check_names_a_double_free_in_a_heap_that_does_not_track() {
    for (len, trims) in [(64 * KIB, false), (64 * KIB, true), (MIB, false), (MIB, true)] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let block = heap.allocate(layout(16, 1)).unwrap();
        // SAFETY: see above.
        unsafe {
            heap.deallocate(block, layout(16, 1));
            assert_eq!(heap.check_at_rest(), Ok(()));
            if trims {
                heap.trim();
            }
            heap.deallocate(block, layout(16, 1));
        }
        let error = heap.check().unwrap_err();
        assert_eq!((error.fault, error.address), (HeapFault::FreeTwice, block.addr().get()));
        assert!(error.to_string().ends_with("was freed twice"));
    }
}

#[test]
fn a_free_to_the_wrong_heap_leaves_its_totals_alone() {
    struct Exact;

    impl HeapOptions for Exact {
        const COUNTERS: bool = true;
    }

    let (heap, other) = (Heap::<{ 4 * KIB }, Exact>::new(), Heap::<KIB>::new());
    // SAFETY: a heap ignores a block that is in none of its regions.
    unsafe { heap.dealloc(other.alloc(layout(16, 1)), layout(16, 1)) };
    assert_eq!(
        (heap.stats().used, heap.stats().most_used, heap.check_at_rest()),
        (0, Some(0), Ok(()))
    );
}

/// Flips each bit of the tables in turn. No fault may escape that changes what is free.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn the_check_finds_tables_that_were_written_over() {
    let len = 8 * KIB;
    let needed = Heap::<0, Watched>::bookkeeping_size(len);
    let (memory, tables, heap) = (Memory::new(len), Memory::new(needed), Heap::<0, Watched>::new());
    // SAFETY: both ranges are this heap's alone, and outlive it.
    unsafe { heap.add_raw_region_with_bookkeeping(memory.at(0), len, tables.at(0), needed) }
        .unwrap();
    let mut blocks =
        Vec::from_iter((1..20).map(|it| Block::new(&heap, layout(it * 24, 8)).unwrap()));
    blocks.retain(|block| block.layout.size() % 72 != 0);
    let (before, mut faults) = (heap.stats(), Vec::new());
    // The header comes first, and holds pointers.
    for bit in 8 * 32 * size_of::<usize>()..8 * (needed - size_of::<usize>()) {
        // SAFETY: the byte is in the tables, whose values are all checked before they are used.
        let flip = || unsafe { *tables.at(bit / 8) ^= 1 << (bit % 8) };
        flip();
        let fault = heap.check_at_rest().err().map(|error| error.fault);
        assert!(fault.is_some() || heap.stats().free == before.free, "bit {bit}");
        faults.extend(fault);
        flip();
    }
    for fault in
        [HeapFault::FreeAndLive, HeapFault::Lost, HeapFault::OutOfRange, HeapFault::Miscounted]
    {
        assert!(faults.contains(&fault), "{fault:?}");
    }
}
