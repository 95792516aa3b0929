//! `TensorMemoryPool`.

use tensorheap_loom::{SizeClasses, TensorMemoryPool};

use crate::support::{Memory, model, race};

type SlotPool<'a> = TensorMemoryPool<'a, Memory>;

/// A pool whose first slot is idle: 1 byte, last used at tick 1.
fn with_pool(bound: usize, max_slots: usize, body: fn(&SlotPool, &Memory)) {
    model(bound, move || {
        let (memory, classes) = (Memory::default(), SizeClasses::new([2, 4, 6, 8], 1).unwrap());
        let pool = TensorMemoryPool::with_classes_in(max_slots, classes, &memory).unwrap();
        assert!(cycle(&pool, &memory, 1, 1));
        body(&pool, &memory);
        assert_eq!(memory.audited.live_blocks(), 1 + pool.stats().total_slots);
    });
}

/// Allocates, writes and frees a slot, if there is one.
fn cycle(pool: &SlotPool, memory: &Memory, bytes: u64, tick: u64) -> bool {
    let Some(id) = pool.allocate(bytes, tick) else { return false };
    memory.write(&*pool.access(id).unwrap());
    assert!(pool.deallocate(id, tick));
    true
}

#[test]
fn a_slot_goes_to_an_allocation_or_to_eviction_but_not_both() {
    with_pool(3, 1, |pool, memory| {
        race(|| pool.evict_idle(9, 0), || cycle(pool, memory, 1, 2));
        assert!(cycle(pool, memory, 1, 3));
    });
}

#[test]
fn eviction_spares_a_slot_that_was_used_again_meanwhile() {
    with_pool(3, 2, |pool, memory| {
        let ((), done) = race(|| pool.evict_idle(10, 5), || cycle(pool, memory, 1, 10));
        assert!(done && pool.slots().any(|slot| slot.last_used_tick == 10));
        let calls = memory.audited.calls();
        assert!(cycle(pool, memory, 1, 11) && memory.audited.calls() == calls);
    });
}

#[test]
fn a_slot_changes_class_beside_an_evictor_or_another_taker() {
    with_pool(3, 1, |pool, memory| {
        race(|| pool.evict_idle(9, 0), || cycle(pool, memory, 3, 2));
        assert!(cycle(pool, memory, 8, 3));
    });
    with_pool(3, 1, |pool, memory| {
        let (a, b) = race(|| cycle(pool, memory, 3, 2), || cycle(pool, memory, 1, 2));
        assert!((a || b) && cycle(pool, memory, 8, 3));
    });
}

/// Each thread holds at most one of two slots, so neither may be refused.
#[test]
fn a_slot_that_changes_class_during_a_search_is_found() {
    with_pool(2, 2, |pool, memory| {
        let held = pool.lease(8, 1).unwrap();
        let free_then_take = || {
            drop(held);
            pool.lease(1, 2).unwrap()
        };
        assert!(race(|| cycle(pool, memory, 3, 2), free_then_take).0);
    });
}

#[test]
fn a_slot_is_never_freed_or_evicted_under_its_guard() {
    with_pool(3, 1, |pool, memory| {
        let id = pool.allocate(1, 2).unwrap();
        let free = || {
            let freed = pool.deallocate(id, 2);
            pool.evict_idle(2, 0);
            freed
        };
        let (written, freed) = race(|| pool.access(id).map(|bytes| memory.write(&*bytes)), free);
        assert!(written.is_ok() || freed);
    });
}

#[test]
fn a_copy_is_of_one_moment() {
    with_pool(2, 1, |pool, _| {
        let change = || {
            assert!(pool.deallocate(pool.allocate(2, 5).unwrap(), 6));
            pool.allocate(1, 7).unwrap();
        };
        let (slot, ()) = race(|| pool.get_slot(0).unwrap(), change);
        let seen = (slot.slot_id >> 32, slot.in_use, slot.allocated_bytes, slot.last_used_tick);
        let last = pool.get_slot(0).unwrap().slot_id >> 32;
        let moments = [
            (last - 1, false, 1, 1),
            (last - 1, true, 2, 5),
            (last, false, 2, 6),
            (last, true, 1, 7),
        ];
        assert!(moments.contains(&seen), "{seen:?}");
    });
}
