//! `set_core_index` is a setting of the whole program, so its tests have one to themselves.

use std::alloc::Layout;
use std::cell::Cell;

use tensorheap::{Heap, HeapOptions, Pool, TensorPool, TensorPoolConfig};

thread_local!(static CORE: Cell<usize> = const { Cell::new(0) });

fn on_core<R>(core: usize, call: impl FnOnce() -> R) -> R {
    tensorheap::set_core_index(|| CORE.get());
    CORE.set(core);
    call()
}

#[test]
fn each_core_gets_back_the_heap_block_that_it_freed() {
    struct Dual;
    impl HeapOptions for Dual {
        const CORES: usize = 2;
    }
    let (heap, layout) = (Heap::<4096, Dual>::new(), Layout::new::<u64>());
    let allocate = |core| on_core(core, || heap.allocate(layout).unwrap());
    let blocks = [0, 1].map(allocate);
    for core in [0, 1] {
        // SAFETY: the block is live with this layout.
        on_core(core, || unsafe { heap.deallocate(blocks[core], layout) });
    }
    assert_eq!([0, 1].map(allocate), blocks);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn each_core_gets_back_the_pool_block_that_it_freed() {
    static POOL: Pool<u64, 2048> = Pool::new();
    let address = |block: &u64| (&raw const *block).addr();
    let allocate = |core| on_core(core, || POOL.alloc(0).unwrap());
    let blocks = [0, 1].map(allocate);
    let addresses = blocks.each_ref().map(|block| address(block));
    blocks.into_iter().zip(0..).for_each(|(block, core)| on_core(core, || drop(block)));
    assert_eq!([0, 1].map(allocate).map(|block| address(&block)), addresses);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn each_core_starts_in_a_part_of_the_pool_of_its_own() {
    static POOL: Pool<u8, 2048> = Pool::new();
    let first = [0, 1, 2, 7].map(|core| on_core(core, || POOL.alloc(0).unwrap()));
    let addresses = first.each_ref().map(|block| (&raw const **block).addr());
    assert_eq!(addresses.map(|address| address - addresses[0]), [0, 256, 512, 1792]);
}

#[test]
fn on_one_core_min_free_of_a_large_pool_is_within_a_word() {
    static POOL: Pool<u8, 4096> = Pool::new();
    for count in [500, 1000, 1, 1000] {
        on_core(0, || drop(Vec::from_iter((0..count).map(|_| POOL.alloc(0).unwrap()))));
    }
    assert_eq!(POOL.min_free(), 4096 - 1024);
}

/// <https://github.com/hawkw/sharded-slab/issues/62>: cores 0 and `usize::MAX`, and those between.
#[test]
fn bug_07_any_core_reaches_every_block() {
    static POOL: Pool<u64, 2048> = Pool::new();
    let cache = TensorPool::new(TensorPoolConfig::DEFAULT);
    let cores = || (0..20).chain([usize::MAX]);
    let held =
        Vec::from_iter(cores().map(|_| (POOL.alloc(0).unwrap(), cache.acquire(64).unwrap())));
    held.into_iter().zip(cores()).for_each(|(blocks, core)| on_core(core, || drop(blocks)));
    on_core(usize::MAX, || {
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| POOL.alloc(0).ok())).len(), 2048);
        cache.prune(0);
        assert_eq!(cache.stats().total_bytes_pooled, 0);
    });
}
