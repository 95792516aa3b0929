//! `TensorBlockPool`.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::iter::from_fn;

use tensorheap::BlockStatus::{Allocated, Free, Reserved};
use tensorheap::{BlockPoolStats, Heap, PoolConfig, PoolError, TensorBlockPool};
use test_support::audited::Audited;
use test_support::index;

fn config(initial_blocks: usize, max_blocks: usize) -> PoolConfig {
    PoolConfig { initial_blocks, max_blocks, block_size: 64, allow_growth: true }
}

fn pool(initial: usize, max: usize) -> TensorBlockPool<'static> {
    TensorBlockPool::new(config(initial, max)).unwrap()
}

/// Allocates every block, and returns the ids by index.
fn fill<A: tensorheap::pool::Backing>(pool: &TensorBlockPool<A>) -> Vec<u64> {
    let mut ids: Vec<_> = from_fn(|| pool.allocate("filler").ok()).collect();
    ids.sort_by_key(|&id| index(id));
    ids
}

#[test]
fn a_new_pool_has_its_initial_blocks_free() {
    let config = PoolConfig::default();
    let PoolConfig { initial_blocks, block_size, max_blocks, allow_growth } = config;
    assert_eq!((initial_blocks, block_size, max_blocks, allow_growth), (64, 4096, 1024, true));
    let pool = TensorBlockPool::new(config).unwrap();
    for id in 0..64 {
        let block = pool.get_block(id).unwrap();
        assert_eq!((block.id, block.size, block.status), (id, 4096, Free));
        assert_eq!((block.owner, block.generation), (None, 0));
    }
    assert_eq!(pool.get_block(64), None);
    let mut expected = BlockPoolStats::default();
    (expected.total_blocks, expected.free_blocks) = (64, 64);
    assert_eq!(pool.block_stats(), expected);
}

#[test]
fn a_bad_config_names_its_fault_and_takes_no_memory() {
    let backing = Audited::default();
    let sized = |block_size| PoolConfig { block_size, ..config(4, 4) };
    for (config, alignment, error) in [
        (config(4, 2), 64, PoolError::InitialAboveMax { initial: 4, max: 2 }),
        (sized(0), 64, PoolError::ZeroSize),
        (sized(usize::MAX), 64, PoolError::SizeOverflow),
        (sized(usize::MAX / 4), 64, PoolError::SizeOverflow),
        (sized(64), 48, PoolError::BadAlignment { alignment: 48 }),
        (sized(64), 0, PoolError::BadAlignment { alignment: 0 }),
        (config(0, usize::MAX), 64, PoolError::TooManyBlocks { count: usize::MAX }),
    ] {
        assert_eq!(
            TensorBlockPool::with_alignment_in(config, alignment, &backing).unwrap_err(),
            error
        );
        assert_eq!(config.bytes_needed(alignment), Err(error));
    }
    assert_eq!(backing.calls(), 0);
}

/// A pool of 65,537 blocks of 65,536 bytes wraps a 32-bit size.
/// <https://github.com/STMicroelectronics/STM32CubeF7/issues/133>
#[test]
fn bug_13_a_pool_too_large_for_memory_fails_cleanly() {
    let backing = Audited::with_budget(8 << 20);
    let config = PoolConfig { block_size: 65_536, ..config(65_537, 65_537) };
    let expected = match usize::BITS {
        32 => PoolError::SizeOverflow,
        _ => PoolError::OutOfMemory { bytes: 65_536 },
    };
    assert_eq!(TensorBlockPool::new_in(config, &backing).unwrap_err(), expected);
    assert_eq!(backing.live_bytes(), 0);
}

#[test]
fn the_pool_grows_to_its_limit_without_moving_a_block() {
    let pool = pool(1, 200);
    let first = pool.allocate("first").unwrap();
    let mut bytes = pool.access(first).unwrap();
    bytes.fill(9);
    assert_eq!(fill(&pool), Vec::from_iter(1..200));
    assert_eq!(pool.allocate("x"), Err(PoolError::Full { capacity: 200 }));
    assert_eq!(*bytes, [9; 64]);
    assert_eq!(pool.get_block(199).unwrap().generation, 0);
}

#[test]
fn failed_growth_changes_nothing() {
    let backing = Audited::default();
    let pool = TensorBlockPool::new_in(config(0, 1), &backing).unwrap();
    backing.set_budget(0);
    assert_eq!(pool.allocate("x"), Err(PoolError::OutOfMemory { bytes: 64 }));
    assert_eq!((pool.block_stats(), pool.utilization()), (BlockPoolStats::default(), 0.0));
    backing.set_budget(1 << 20);
    assert_eq!(pool.allocate("x"), Ok(0));
}

#[test]
fn blocks_are_aligned_zeroed_bytes_with_one_guard() {
    let backing = Audited::default();
    let config = PoolConfig { block_size: 100, ..config(1, 2) };
    let pool = TensorBlockPool::with_alignment_in(config, 256, &backing).unwrap();
    for id in fill(&pool) {
        let bytes = pool.access(id).unwrap();
        assert_eq!((&*bytes, bytes.as_ptr().addr() % 256), (&[0; 100][..], 0));
        assert_eq!(pool.access(id).unwrap_err(), PoolError::Busy { id });
        assert_eq!(pool.deallocate(id), Err(PoolError::Busy { id }));
        assert_eq!(pool.get_block(id).unwrap().status, Allocated);
    }
}

#[test]
fn a_forgotten_guard_keeps_its_block_until_the_pool_is_dropped() {
    let backing = Audited::default();
    let mut pool = TensorBlockPool::new_in(config(1, 1), &backing).unwrap();
    let id = pool.allocate("x").unwrap();
    std::mem::forget(pool.access(id).unwrap());
    assert_eq!((pool.defragment(), pool.shrink_to_fit()), (0, 0));
    assert_eq!(pool.deallocate(id), Err(PoolError::Busy { id }));
}

#[test]
fn an_owner_is_any_string_of_up_to_32_bytes() {
    let pool = pool(1, 1);
    let longest = "ünïcödé\0 and 0123456789abcde";
    assert_eq!(longest.len(), 32);
    for name in (0..=32).rev().filter_map(|len| longest.get(..len)) {
        let id = pool.allocate(name).unwrap();
        assert_eq!(pool.get_block(id).unwrap().owner.unwrap(), name);
        pool.deallocate(id).unwrap();
        assert_eq!(pool.get_block(id).unwrap().owner, None);
    }
    let (name, error) = ("x".repeat(33), PoolError::OwnerTooLong { len: 33 });
    assert_eq!((pool.allocate(&name), pool.reserve(0, &name)), (Err(error), Err(error)));
    assert_eq!(pool.free_count(), 1);
}

#[test]
fn a_stale_id_cannot_free_or_read_the_next_holders_block() {
    let mut pool = pool(1, 1);
    let id = pool.allocate("first").unwrap();
    pool.deallocate(id).unwrap();
    for shrink in [false, true] {
        if shrink {
            assert_eq!((pool.defragment(), pool.shrink_to_fit()), (0, 1));
            assert_eq!(pool.deallocate(id), Err(PoolError::UnknownId { id }));
        }
        let next = pool.allocate("second").unwrap();
        assert_eq!(pool.deallocate(id), Err(PoolError::StaleId { id, status: Allocated }));
        assert_eq!(pool.access(id).unwrap_err(), PoolError::StaleId { id, status: Allocated });
        pool.deallocate(next).unwrap();
    }
}

#[test]
fn errors_give_the_id_and_its_status() {
    let pool = pool(2, 4);
    pool.reserve(1, "kept").unwrap();
    assert_eq!(pool.deallocate(0), Err(PoolError::WrongStatus { id: 0, status: Free }));
    assert_eq!(pool.release_reservation(0), Err(PoolError::WrongStatus { id: 0, status: Free }));
    assert_eq!(pool.reserve(1, "x"), Err(PoolError::WrongStatus { id: 1, status: Reserved }));
    assert_eq!(pool.deallocate(1).unwrap_err().to_string(), "block 1 is Reserved");
    for id in [2, 4, u64::MAX] {
        let unknown = Err(PoolError::UnknownId { id });
        let results = [pool.deallocate(id), pool.reserve(id, "x"), pool.release_reservation(id)];
        assert_eq!(results, [unknown; 3]);
    }
}

#[test]
fn a_reservation_is_neither_free_nor_allocated_until_it_is_claimed() {
    let pool = pool(2, 2);
    pool.reserve(0, "weights").unwrap();
    assert_eq!(fill(&pool), [1]);
    let stats = pool.block_stats();
    assert_eq!((stats.free_blocks, stats.allocated_blocks, stats.reserved_blocks), (0, 1, 1));
    assert_eq!((stats.peak_allocated, stats.utilization), (1, 0.5));

    pool.release_reservation(0).unwrap();
    let block = pool.get_block(0).unwrap();
    assert_eq!((block.id > 0, index(block.id), block.generation, block.owner), (true, 0, 0, None));

    pool.reserve(0, "bias").unwrap();
    let id = pool.allocate_reserved(0).unwrap();
    let block = pool.get_block(id).unwrap();
    assert_eq!((block.status, block.owner.as_deref()), (Allocated, Some("bias")));
    assert_eq!((pool.block_stats().peak_allocated, pool.block_stats().total_allocations), (2, 2));
    pool.deallocate(id).unwrap();
    assert_eq!(pool.get_block(id).unwrap().generation, 1);
}

#[test]
fn defragment_counts_and_resets_only_the_blocks_that_move() {
    let backing = Audited::default();
    let mut pool = TensorBlockPool::new_in(config(4, 4), &backing).unwrap();
    let ids = fill(&pool);
    [0, 1, 3].iter().for_each(|&at| pool.deallocate(ids[at]).unwrap());
    let id = pool.get_block(0).unwrap().id;
    assert_eq!((pool.defragment(), pool.defragment()), (2, 0));
    assert_eq!([0, 1, 3].map(|id| pool.get_block(id).unwrap().generation), [0, 0, 1]);
    assert_eq!(pool.get_block(0).unwrap().id, id);

    let before = backing.live_bytes();
    assert_eq!(pool.shrink_to_fit(), 3);
    assert_eq!(before - backing.live_bytes(), 3 * 64);
    pool.deallocate(ids[2]).unwrap();
}

#[test]
fn without_growth_a_shrunk_pool_gets_its_capacity_back() {
    let mut pool =
        TensorBlockPool::new(PoolConfig { allow_growth: false, ..config(3, 9) }).unwrap();
    assert_eq!((pool.shrink_to_fit(), pool.block_stats().total_blocks), (3, 0));
    assert_eq!(fill(&pool).len(), 3);
    assert_eq!(pool.allocate("x"), Err(PoolError::Full { capacity: 3 }));
}

#[test]
fn a_pool_over_a_heap_returns_every_byte() {
    static HEAP: Heap<{ 64 << 10 }> = Heap::new();
    let pool = TensorBlockPool::new_in(config(4, 100), &HEAP).unwrap();
    assert_eq!(fill(&pool).len(), 100);
    assert!(HEAP.stats().used >= 6400);
    drop(pool);
    assert_eq!(HEAP.stats().used, 0);
}

/// Of four blocks, A and B are taken and A is freed twice.
/// <https://github.com/ARM-software/CMSIS_5/issues/807>
#[test]
fn bug_09_a_double_free_is_reported() {
    let pool = pool(4, 4);
    let [id, _] = ["a", "b"].map(|owner| pool.allocate(owner).unwrap());
    pool.deallocate(id).unwrap();
    assert_eq!(pool.deallocate(id), Err(PoolError::StaleId { id, status: Free }));
    assert_eq!((pool.allocated_count(), fill(&pool).len()), (1, 3));
}

/// Blocks of 1, 3, 258 and 4,095 bytes, aligned to 4, in exactly the bytes that `bytes_needed` names.
/// <https://github.com/asterinas/asterinas/issues/3911>
#[test]
fn bug_15_odd_sizes_fit_the_stated_storage() {
    /// The part of an arena that is not handed out yet.
    struct Bump(Cell<*mut u8>, usize);
    // SAFETY: it hands out aligned, disjoint parts of its arena.
    unsafe impl GlobalAlloc for Bump {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let start = self.0.get().map_addr(|at| at.next_multiple_of(layout.align()));
            self.0.set(start.wrapping_add(layout.size()));
            if self.0.get().addr() <= self.1 { start } else { std::ptr::null_mut() }
        }
        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
    for block_size in [1, 3, 258, 4095] {
        let config = PoolConfig { block_size, ..config(2, 5) };
        let needed = config.bytes_needed(4).unwrap();
        let mut arena = vec![0_u64; needed.div_ceil(8)];
        let start = arena.as_mut_ptr().cast::<u8>();
        let bump = Bump(Cell::new(start), start.addr() + needed);
        let pool = TensorBlockPool::with_alignment_in(config, 4, &bump).unwrap();
        let blocks: Vec<_> = fill(&pool).iter().map(|&id| pool.access(id).unwrap()).collect();
        assert_eq!((blocks.len(), bump.0.get().addr()), (5, bump.1));
        assert!(blocks.iter().all(|block| block.as_ptr().addr() % 4 == 0));
        assert!(blocks.windows(2).all(|pair| pair[0].as_ptr_range().end <= pair[1].as_ptr()));
    }
}

/// A 19-byte DMA buffer must have its 32-byte cache line to itself.
/// <https://github.com/thesofproject/sof/pull/10311>
#[test]
fn bug_26_a_block_is_padded_to_whole_lines() {
    let backing = Audited::default();
    let config = PoolConfig { block_size: 19, ..config(3, 3) };
    let _pool = TensorBlockPool::with_alignment_in(config, 32, &backing).unwrap();
    assert_eq!((backing.last(), backing.live_blocks()), ((32, 32), 1 + 3));
}

/// The free list has three levels, and none of its words may offer a block that was never made.
#[test]
fn a_pool_grows_across_many_bitmap_words() {
    let max_blocks = if cfg!(miri) { 200 } else { 5000 };
    let config = PoolConfig { initial_blocks: 70, block_size: 1, max_blocks, allow_growth: true };
    let pool = TensorBlockPool::new(config).unwrap();
    for made in 1..=max_blocks {
        let id = pool.allocate("").unwrap();
        assert_eq!(pool.free_count(), 70_usize.saturating_sub(made));
        assert_eq!(*pool.access(id).unwrap(), [0]);
    }
}
