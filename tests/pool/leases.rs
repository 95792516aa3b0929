//! `BlockLease` and `SlotLease`.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use tensorheap::{BlockStatus, PoolConfig, PoolError, TensorBlockPool, TensorMemoryPool};

#[test]
fn a_block_lease_guards_its_block_and_frees_it_on_any_thread() -> Result<(), PoolError> {
    let pool = TensorBlockPool::new(PoolConfig { initial_blocks: 1, ..PoolConfig::default() })?;
    let mut lease = pool.lease("conv1")?;
    lease.fill(1);
    let id = lease.id();
    assert_eq!(pool.get_block(id).unwrap().owner.unwrap(), "conv1");
    assert_eq!(pool.deallocate(id), Err(PoolError::Busy { id }));
    assert_eq!(pool.adopt(id).unwrap_err(), PoolError::Busy { id });

    assert_eq!(lease.into_id(), id);
    assert_eq!(*pool.access(id)?, [1; 4096]);
    let lease = pool.adopt(id)?;
    thread::scope(|scope| drop(scope.spawn(|| drop(lease))));

    assert_eq!(pool.deallocate(id), Err(PoolError::StaleId { id, status: BlockStatus::Free }));
    let (stats, block) = (pool.block_stats(), pool.get_block(id).unwrap());
    assert_eq!((stats.total_allocations, stats.total_deallocations, stats.free_blocks), (1, 1, 1));
    assert_eq!((block.generation, block.owner), (1, None));
    Ok(())
}

#[test]
fn a_slot_lease_guards_its_slot_and_frees_it_at_its_tick() -> Result<(), PoolError> {
    let pool = TensorMemoryPool::new(1)?;
    let lease = pool.lease(10, 5)?;
    let id = lease.id();
    assert_eq!((lease.len(), pool.try_deallocate(id, 5)), (10, Err(PoolError::Busy { id })));
    drop(pool.adopt(lease.into_id())?);
    assert_eq!(pool.get_slot(id).map(|slot| (slot.in_use, slot.last_used_tick)), Some((false, 5)));

    pool.lease(5000, 6)?.set_tick(9);
    assert_eq!(pool.get_slot(id).map(|slot| (slot.in_use, slot.last_used_tick)), Some((false, 9)));
    assert_eq!((pool.total_allocations(), pool.total_deallocations()), (2, 2));
    Ok(())
}

#[test]
fn a_panic_frees_what_was_leased() -> Result<(), PoolError> {
    let (blocks, slots) = (TensorBlockPool::new(PoolConfig::default())?, TensorMemoryPool::new(1)?);
    let leases = (blocks.lease("")?, slots.lease(1, 0)?);
    let panic = move || {
        let _held = leases;
        resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(panic)).is_err());
    assert_eq!((blocks.allocated_count(), slots.stats().in_use_slots), (0, 0));
    Ok(())
}
