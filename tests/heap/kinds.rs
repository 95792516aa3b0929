//! Kinds of memory, and the last resort before a refusal.

use std::alloc::Layout;
use std::cell::RefCell;
use std::ptr::NonNull;

use tensorheap::{AllocError, DefaultHeapOptions, Grant, Heap, HeapOptions, Kinds};
use test_support::heap::{Block, KIB, Memory, SmallOnly, fill, layout};

const DMA: Kinds = Kinds::bit(0);
const FAST: Kinds = Kinds::bit(1);

fn grant(memory: &Memory) -> Grant {
    // SAFETY: the tests give each memory to one heap, which is dropped first.
    unsafe { Grant::raw(memory.at(0), memory.addresses().len()) }
}

fn holds(memory: &Memory, block: NonNull<u8>) -> bool {
    memory.addresses().contains(&block.addr().get())
}

#[test]
fn a_reserved_region_survives_an_exhausted_heap() {
    exhaust_beside_a_reserved_region::<DefaultHeapOptions>();
    exhaust_beside_a_reserved_region::<SmallOnly>();
}

fn exhaust_beside_a_reserved_region<O: HeapOptions>() {
    let (zone, plain, heap) = (Memory::new(8 * KIB), Memory::new(8 * KIB), Heap::<0, O>::new());
    heap.add_grant(grant(&zone).kinds(DMA).reserved()).unwrap();
    assert_eq!(heap.allocate(layout(16, 1)), Err(AllocError::NoMemory));
    heap.add_grant(grant(&plain)).unwrap();
    let blocks = fill(&heap, 256);
    assert!(!blocks.is_empty() && blocks.iter().all(|block| holds(&plain, block.start)));

    let request = layout(3 * KIB, 32);
    assert!(holds(&zone, heap.only(DMA).allocate(request).unwrap()));
    assert!(holds(&zone, heap.only(DMA).allocate_wait_free(request).unwrap()));
    assert_eq!(heap.only(DMA).allocate(request), Err(AllocError::Full));
    assert_eq!(heap.only(FAST).allocate(request), Err(AllocError::NoMemory));
    // A free in the reserved region must not draw ordinary requests to it.
    let block = heap.only(DMA).allocate(layout(256, 1)).unwrap();
    // SAFETY: the block is live with this layout.
    unsafe { heap.deallocate(block, layout(256, 1)) };
    assert_eq!(heap.allocate(layout(256, 1)), Err(AllocError::Full));
}

#[test]
fn a_reallocation_stays_in_its_kind_or_fails() {
    let (plain, zone, heap) = (Memory::new(32 * KIB), Memory::new(8 * KIB), <Heap>::new());
    heap.add_grant(grant(&plain)).unwrap();
    heap.add_grant(grant(&zone).kinds(DMA)).unwrap();
    let [small, medium, large] = [64, 2 * KIB, 9 * KIB].map(|size| layout(size, 8));
    // SAFETY: each block is live with the layout that it last got.
    unsafe {
        let block = heap.only(DMA).reallocate(heap.allocate(small).unwrap(), small, small).unwrap();
        assert!(holds(&zone, block));
        heap.only(DMA).allocate(small).unwrap();
        // An ordinary reallocation prefers the block's own region to an earlier one.
        let block = heap.reallocate(block, small, medium).unwrap();
        assert!(holds(&zone, block));
        assert_eq!(heap.only(DMA).reallocate(block, medium, large), Err(AllocError::TooLarge));
        assert!(holds(&plain, heap.reallocate(block, medium, large).unwrap()));
    }
}

#[test]
fn reclaim_is_asked_until_the_request_fits_or_nothing_is_left() {
    struct Caching;

    impl HeapOptions for Caching {
        fn reclaim(_: Layout) -> bool {
            CACHE.with_borrow_mut(Vec::pop).is_some()
        }
    }

    static HEAP: Heap<{ 8 * KIB }, Caching> = Heap::new();
    thread_local!(static CACHE: RefCell<Vec<Block<'static, { 8 * KIB }, Caching>>> = const { RefCell::new(vec![]) });

    CACHE.set(fill(&HEAP, KIB));
    let (cached, failures) = (CACHE.with_borrow(Vec::len), HEAP.stats().failures);
    assert_eq!(HEAP.allocate_wait_free(layout(3 * KIB, 1)), Err(AllocError::GaveUp));
    assert_eq!(CACHE.with_borrow(Vec::len), cached);

    let _block = Block::new(&HEAP, layout(3 * KIB, 1)).unwrap();
    assert_eq!((CACHE.with_borrow(Vec::len), HEAP.stats().failures), (cached - 3, failures + 1));
    assert_eq!(HEAP.allocate(layout(6 * KIB, 1)), Err(AllocError::Full));
    assert_eq!(CACHE.with_borrow(Vec::len), 0);
}
