//! `TensorMemoryPool`.

use tensorheap::SizeClass::{Huge, Large, Medium, Small};
use tensorheap::pool::MemoryPoolStats;
use tensorheap::{
    BlockStatus, Heap, PoolError, PoolSlot, SizeClass, SizeClasses, TensorMemoryPool,
};
use test_support::audited::Audited;
use test_support::index;

/// Both pools hand out id 0. Each takes the other's for its own, and still guards the bytes.
#[test]
fn an_id_from_another_pool_reaches_only_this_pools_bytes() {
    let [small, large] = [(); 2].map(|()| TensorMemoryPool::new(2).unwrap());
    let own = small.allocate(1, 0).unwrap();
    let [twin, stranger] = [(); 2].map(|()| large.allocate(60_000, 0).unwrap());
    assert_eq!(small.access(stranger).unwrap_err(), PoolError::UnknownId { id: stranger });
    let guard = small.access(twin).unwrap();
    assert_eq!(guard.len(), 1);
    assert_eq!(small.access(own).unwrap_err(), PoolError::Busy { id: own });
    assert_eq!(small.try_deallocate(twin, 0), Err(PoolError::Busy { id: twin }));
}

#[test]
fn sizes_fall_in_the_four_default_classes() {
    for (bytes, class, size) in [
        (0, Small, 4096),
        (4096, Small, 4096),
        (4097, Medium, 65_536),
        (65_536, Medium, 65_536),
        (65_537, Large, 1_048_576),
        (1_048_576, Large, 1_048_576),
        (1_048_577, Huge, 16_777_216),
        (16_777_216, Huge, 16_777_216),
    ] {
        assert_eq!((SizeClass::classify(bytes), class.bucket_size()), (class, size));
        let pool = TensorMemoryPool::new(1).unwrap();
        let id = pool.allocate(bytes, 0).unwrap();
        assert_eq!(pool.access(id).unwrap().len() as u64, bytes);
        assert_eq!(
            (pool.stats().total_allocated_bytes, pool.stats().wasted_bytes),
            (size, size - bytes)
        );
    }
    assert!([Small, Medium, Large, Huge].is_sorted());
}

#[test]
fn a_request_above_the_largest_class_is_huge_and_is_refused() {
    let pool = TensorMemoryPool::new(1).unwrap();
    for bytes in [16_777_217, 1 << 40, u64::MAX] {
        assert_eq!((SizeClass::classify(bytes), pool.allocate(bytes, 0)), (Huge, None));
        assert_eq!(pool.try_allocate(bytes, 0), Err(PoolError::TooLarge { bytes, limit: 1 << 24 }));
    }
    assert_eq!((pool.stats(), pool.total_allocations()), (MemoryPoolStats::default(), 0));
}

#[test]
fn bad_classes_and_caps_name_their_fault() {
    assert_eq!(SizeClasses::new([0, 2, 3, 4], 8), Err(PoolError::ZeroSize));
    assert_eq!(SizeClasses::new([1, 3, 3, 4], 8), Err(PoolError::ClassesNotRising));
    assert_eq!(SizeClasses::new([1, 2, 3, 4], 3), Err(PoolError::BadAlignment { alignment: 3 }));
    assert_eq!(SizeClasses::new([1, 2, 3, usize::MAX], 8), Err(PoolError::SizeOverflow));
    let count = usize::MAX;
    assert_eq!(TensorMemoryPool::new(count).unwrap_err(), PoolError::TooManyBlocks { count });
}

#[test]
fn a_cap_of_zero_refuses_everything() {
    let pool = TensorMemoryPool::new(0).unwrap();
    assert_eq!(pool.try_allocate(0, 0), Err(PoolError::Full { capacity: 0 }));
    assert_eq!((pool.deallocate(0, 0), pool.stats().utilization()), (false, 0.0));
}

#[test]
fn a_slot_is_real_memory_that_its_class_reuses() {
    let backing = Audited::default();
    let pool = TensorMemoryPool::new_in(4, &backing).unwrap();
    assert_eq!([100, 5000].map(|bytes| pool.allocate(bytes, 3)), [Some(0), Some(1)]);
    let address = pool.access(0).unwrap().as_ptr();
    assert_eq!((&*pool.access(0).unwrap(), address.addr() % 64), (&[0; 100][..], 0));
    assert!(pool.deallocate(0, 7));
    let (slot_id, size_class) = (pool.get_slot(0).unwrap().slot_id, Small);
    assert!(slot_id != 0 && index(slot_id) == 0);
    let idle =
        PoolSlot { slot_id, size_class, allocated_bytes: 100, in_use: false, last_used_tick: 7 };
    assert_eq!(Vec::from_iter(pool.slots_for_class(Small)), [idle]);
    assert_eq!(pool.stats().utilization(), 0.5);

    let calls = backing.calls();
    assert_eq!(pool.allocate(4096, 8), Some(slot_id));
    assert_eq!((pool.access(slot_id).unwrap().as_ptr(), backing.calls()), (address, calls));
}

#[test]
fn a_stale_or_guarded_id_frees_nothing() {
    let pool = TensorMemoryPool::new(1).unwrap();
    let id = pool.allocate(1, 0).unwrap();
    let guard = pool.access(id).unwrap();
    assert_eq!(pool.try_deallocate(id, 1), Err(PoolError::Busy { id }));
    drop(guard);
    assert_eq!([pool.deallocate(id, 1), pool.deallocate(id, 2)], [true, false]);
    pool.evict_idle(0, 0);
    assert_eq!(pool.try_deallocate(id, 3), Err(PoolError::UnknownId { id }));
    pool.allocate(1, 3).unwrap();
    let status = BlockStatus::Allocated;
    assert_eq!(pool.try_deallocate(id, 4), Err(PoolError::StaleId { id, status }));
    assert_eq!((pool.total_allocations(), pool.total_deallocations()), (2, 1));
}

#[test]
fn at_the_cap_an_idle_slot_changes_class_without_needing_room_for_both() {
    let backing = Audited::default();
    let pool = TensorMemoryPool::new_in(1, &backing).unwrap();
    let table = backing.live_bytes();
    assert!(pool.deallocate(pool.allocate(10, 0).unwrap(), 0));

    backing.set_budget(table + 65_536);
    let id = pool.allocate(5000, 1).unwrap();
    assert_eq!(
        (pool.get_slot(id).unwrap().size_class, backing.live_bytes() - table),
        (Medium, 65_536)
    );
    assert_eq!(pool.try_allocate(10, 1), Err(PoolError::Full { capacity: 1 }));
}

#[test]
fn a_request_frees_as_many_idle_slots_as_it_needs_before_it_fails() {
    let backing = Audited::default();
    let pool = TensorMemoryPool::new_in(64, &backing).unwrap();
    backing.set_budget(backing.live_bytes() + 21 * 4096);
    let held = pool.lease(1, 0).unwrap();
    drop(Vec::from_iter((0..20).map(|_| pool.lease(4000, 0).unwrap())));

    let medium = pool.lease(60_000, 1).unwrap();
    assert_eq!(pool.stats().free_slots, 20 - 16);
    assert_eq!(pool.try_allocate(60_000, 1), Err(PoolError::OutOfMemory { bytes: 65_536 }));
    assert_eq!((pool.stats().total_slots, held.len(), medium.len()), (2, 1, 60_000));
    drop((held, medium));
    assert_eq!([pool.reclaim(), pool.reclaim()], [true, false]);
    assert_eq!(backing.live_blocks(), 1);
}

#[test]
fn eviction_takes_idle_slots_from_exactly_their_age() {
    let backing = Audited::default();
    let pool = TensorMemoryPool::new_in(3, &backing).unwrap();
    let [old, young, _held] = [0; 3].map(|tick| pool.allocate(1, tick).unwrap());
    assert!(pool.deallocate(old, 10) && pool.deallocate(young, u64::MAX));
    let left = |tick, idle_ticks| {
        pool.evict_idle(tick, idle_ticks);
        assert_eq!(backing.live_blocks(), 1 + pool.slots().count());
        pool.slots().map(|slot| index(slot.slot_id)).collect::<Vec<_>>()
    };
    assert_eq!(left(14, 5), [0, 1, 2]);
    assert_eq!(left(15, 5), [1, 2]);
    assert_eq!(left(0, 0), [2]);
}

#[test]
fn a_slots_tick_never_goes_back() {
    let pool = TensorMemoryPool::new(1).unwrap();
    let tick = 5 << 32 | 9;
    assert!(pool.deallocate(pool.allocate(1, tick).unwrap(), 3));
    let id = pool.allocate(1, 4).unwrap();
    assert_eq!(pool.get_slot(id).unwrap().last_used_tick, tick);
}

#[test]
fn small_classes_fit_a_microcontrollers_heap() {
    static HEAP: Heap<{ 64 << 10 }> = Heap::new();
    let classes = SizeClasses::new([64, 512, 2048, 8192], 8).unwrap();
    let pool = TensorMemoryPool::with_classes_in(16, classes, &HEAP).unwrap();
    for bytes in [64, 65, 513, 2049].repeat(4) {
        pool.access(pool.try_allocate(bytes, 0).unwrap()).unwrap().fill(1);
    }
    assert_eq!(pool.stats().total_allocated_bytes, 4 * (64 + 512 + 2048 + 8192));
    drop(pool);
    assert_eq!(HEAP.stats().used, 0);
}
