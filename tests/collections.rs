//! Other crates' collections in a `Heap`, through both versions of allocator-api2.

use std::hash::RandomState;

use hashbrown::HashMap;
use tensorheap::Heap;

#[test]
fn a_hash_map_grows_in_a_heap_and_gives_its_memory_back() {
    let heap = Heap::<{ 64 * 1024 }>::new();
    let mut squares = HashMap::with_hasher_in(RandomState::new(), &heap);
    for n in 0..500_u64 {
        squares.insert(n, n * n);
    }
    assert!((0..500).all(|n| squares[&n] == n * n));
    assert!(heap.stats().used >= 500 * size_of::<(u64, u64)>());

    assert!(squares.try_reserve(100_000).is_err());
    drop(squares);
    assert_eq!(heap.stats().used, 0);
}

#[test]
fn both_versions_share_one_heap() {
    let heap = Heap::<4096>::new();
    let mut old = allocator_api2_02::vec::Vec::new_in(&heap);
    let mut new = allocator_api2::vec::Vec::new_in(&heap);
    for byte in 0..=255_u8 {
        old.push(byte);
        new.push(byte);
    }
    assert_eq!(*old, *new);
    assert_eq!(heap.stats().used, 512);
}
