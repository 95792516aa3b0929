//! `Lease`, and ids that go to the wrong pool.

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

/// The pools are used in step, so their ids would be the same if they counted from the same start.
#[test]
fn an_id_from_another_pool_is_refused() -> Result<(), PoolError> {
    let config = PoolConfig { initial_blocks: 1, block_size: 8, ..PoolConfig::default() };
    let pools = [(); 8]
        .map(|()| (TensorBlockPool::new(config).unwrap(), TensorMemoryPool::new(1).unwrap()));
    for round in 0..4 {
        // Only a lease gives a first id that is not the bare index.
        let ids = pools.each_ref().map(|(blocks, slots)| match round {
            0 => (blocks.lease("").unwrap().into_id(), slots.lease(1, 0).unwrap().into_id()),
            _ => (blocks.allocate("").unwrap(), slots.allocate(1, 0).unwrap()),
        });
        for ((blocks, slots), own) in pools.iter().zip(ids) {
            for (id, slot) in ids.into_iter().filter(|&other| other != own) {
                let refusal = Err(PoolError::StaleId { id, status: BlockStatus::Allocated });
                assert_eq!(
                    [
                        blocks.deallocate(id),
                        blocks.access(id).map(drop),
                        blocks.adopt(id).map(drop)
                    ],
                    [refusal; 3]
                );
                assert!(!slots.deallocate(slot, 0) && blocks.deallocate(slot).is_err());
            }
            assert_eq!(ids.iter().filter(|&&other| other == own).count(), 1);
            blocks.deallocate(own.0)?;
            slots.try_deallocate(own.1, 0)?;
        }
    }
    Ok(())
}
