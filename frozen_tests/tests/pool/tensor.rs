//! `TensorBlockPool` and `TensorMemoryPool`.

use std::cell::RefCell;
use std::iter::from_fn;

use stepped_support::audited::Audited;
use stepped_support::shadow::Shadow;
use tensorheap_stepped::steps::{at_each_step, interrupt, with_hook};
use tensorheap_stepped::{
    BlockStatus, PoolConfig, PoolError, SizeClasses, TensorBlockPool, TensorMemoryPool,
};

use crate::nest::{Limits, explore, within};

fn index(id: u64) -> usize {
    id as u32 as usize
}

/// Ids that calls share.
#[derive(Default)]
struct Ids(RefCell<Vec<u64>>);

impl Ids {
    fn push(&self, id: Option<u64>) {
        self.0.borrow_mut().extend(id);
    }

    fn pop(&self) -> Option<u64> {
        self.0.borrow_mut().pop()
    }

    fn len(&self) -> usize {
        self.0.borrow().len()
    }
}

#[test]
fn nested_block_pool_calls_finish_and_find_every_free_block() {
    const BLOCKS: usize = 6;
    let (take, give) = (Limits::of_tree(BLOCKS).take, Limits::of_tree(BLOCKS).give);
    explore([1, 3], |script| {
        let (backing, shadow) = (Audited::default(), Shadow::default());
        let config =
            PoolConfig { initial_blocks: 5, block_size: 1, max_blocks: BLOCKS, allow_growth: true };
        let pool = TensorBlockPool::new_in(config, &backing).unwrap();
        // A block that can still be made is as good as free.
        (0..BLOCKS).for_each(|index| shadow.give(index, || ()));

        let allocate =
            || shadow.take(|_| true, || pool.allocate("owner").ok().map(|id| (index(id), id)));
        let deallocate = |id| shadow.give(index(id), || pool.deallocate(id).unwrap());
        let reserve = |at: usize| {
            shadow.take(
                |index| index == at && index < 5,
                || pool.reserve(at as u64, "owner").ok().map(|()| (at, at as u64)),
            )
        };
        let release = |id| shadow.give(index(id), || pool.release_reservation(id).unwrap());
        let inspect = |id| {
            let block = pool.get_block(id).unwrap();
            assert_eq!(
                block.owner.as_deref(),
                (block.status != BlockStatus::Free).then_some("owner")
            );
        };
        let (held, reserved) = (Ids::default(), Ids::default());
        (0..2).for_each(|_| held.push(allocate()));
        (2..4).for_each(|at| reserved.push(reserve(at)));

        let played = script.play(
            &[
                &|| held.push(allocate()),
                &|| held.pop().into_iter().for_each(deallocate),
                &|| reserved.push(reserve(4)),
                &|| reserved.pop().into_iter().for_each(release),
                &|| held.push(reserved.pop().map(|id| pool.allocate_reserved(id).unwrap())),
                &|| held.push(held.pop().inspect(|&id| pool.access(id).unwrap().fill(1))),
                &|| inspect(1),
            ],
            &|| {
                (0..5).for_each(|id| within(12, || inspect(id)));
                let stats = within(12, || pool.block_stats());
                assert_eq!(
                    stats.free_blocks + stats.allocated_blocks + stats.reserved_blocks,
                    stats.total_blocks
                );
                if let Some(id) = within(30, || reserve(4)) {
                    held.push(within(30, || pool.allocate_reserved(id)).ok());
                }
                reserved.pop().into_iter().for_each(|id| within(give + 9, || release(id)));
                let got = Vec::from_iter(from_fn(|| within(3 * take + 30, allocate)));
                for id in got {
                    within(7, || pool.access(id).unwrap().fill(2));
                    within(give + 9, || deallocate(id));
                }
            },
        );
        let stats = pool.block_stats();
        assert_eq!((stats.allocated_blocks, stats.reserved_blocks), (held.len(), reserved.len()));
        assert!((held.len()..=BLOCKS).contains(&stats.peak_allocated));
        assert_eq!(from_fn(allocate).count() + held.len() + reserved.len(), BLOCKS);
        played
    });
}

#[test]
fn a_call_that_is_stopped_inside_a_block_makes_it_busy_and_no_worse() {
    let config =
        PoolConfig { initial_blocks: 1, block_size: 1, max_blocks: 1, allow_growth: false };
    at_each_step(|at| {
        let pool = TensorBlockPool::new(config).unwrap();
        let id = pool.allocate("").unwrap();
        let guard = || pool.access(id).map(drop);
        match interrupt(at, guard, || within(20, || pool.deallocate(id))) {
            (Ok(()), None) => return false,
            (Ok(()), Some(Err(PoolError::Busy { .. }))) => pool.deallocate(id).unwrap(),
            (Err(PoolError::StaleId { .. }), Some(Ok(()))) => {}
            other => panic!("{other:?}"),
        }
        assert_eq!(pool.free_count(), 1);
        true
    });
}

/// A slot is free at every moment: the handler frees one of a class that the search may have passed,
/// and then takes the one that the search has yet to reach.
#[test]
fn a_memory_pool_is_not_full_while_a_free_slot_moves_between_classes() {
    at_each_step(|at| {
        let pool = TensorMemoryPool::with_classes(2, SizeClasses::new([1, 2, 3, 4], 1).unwrap());
        let pool = pool.unwrap();
        let held = pool.lease(4, 0).unwrap();
        drop(pool.lease(1, 0));
        let handler = || {
            drop(held);
            pool.lease(1, 0).unwrap()
        };
        let (taken, moved) = interrupt(at, || pool.lease(2, 0), handler);
        assert!(taken.is_ok(), "stopped at {at}");
        moved.is_some()
    });
}

/// As above, between the free list's cache and its tree.
#[test]
fn a_block_pool_is_not_full_while_a_free_block_moves() {
    let config =
        PoolConfig { initial_blocks: 2, block_size: 1, max_blocks: 2, allow_growth: false };
    // Each handler takes the free block, and then frees the one that it had.
    at_each_step(|first| {
        let mut reached = false;
        for second in first..first + 40 {
            let pool = TensorBlockPool::new(config).unwrap();
            let (mut held, mut step) = (pool.lease("").ok(), 0);
            let hook = |_| {
                if step == first || step == second {
                    let next = pool.lease("").ok();
                    if next.is_some() {
                        held = next;
                    }
                    reached = true;
                }
                step += 1;
            };
            assert!(with_hook(hook, || pool.lease("")).is_ok(), "stopped at {first} and {second}");
        }
        reached
    });
}

#[test]
fn nested_memory_pool_calls_finish_and_find_every_idle_slot() {
    const SLOTS: usize = 4;
    let (take, give) = (Limits::of_tree(SLOTS).take, Limits::of_tree(SLOTS).give);
    explore([1, 17], |script| {
        let (backing, shadow) = (Audited::default(), Shadow::default());
        let classes = SizeClasses::new([1, 2, 3, 4], 1).unwrap();
        let pool = TensorMemoryPool::with_classes_in(SLOTS, classes, &backing).unwrap();
        (0..SLOTS).for_each(|index| shadow.give(index, || ()));

        // A request of `bytes` is always made at tick `bytes`, so a torn copy shows.
        let allocate =
            |bytes| shadow.take(|_| true, || pool.allocate(bytes, bytes).map(|id| (index(id), id)));
        let deallocate = |id| shadow.give(index(id), || assert!(pool.deallocate(id, 0)));
        let evict = || shadow.as_taker(|| pool.evict_idle(0, 0));
        let inspect =
            || assert!(pool.slots().all(|slot| slot.allocated_bytes == slot.last_used_tick));
        let held = Ids::default();
        [1, 2, 1, 3].into_iter().for_each(|bytes| held.push(allocate(bytes)));
        (0..2).for_each(|_| deallocate(held.pop().unwrap()));

        let played = script.play(
            &[
                &|| held.push(allocate(1)),
                &|| held.push(allocate(2)),
                &|| held.pop().into_iter().for_each(deallocate),
                &evict,
                &inspect,
            ],
            &|| {
                within(5 * SLOTS, inspect);
                let got = Vec::from_iter(from_fn(|| within(7 * take + 30, || allocate(3))));
                for id in got {
                    within(7, || pool.access(id).unwrap().fill(2));
                    within(give + 16, || deallocate(id));
                }
                within(30 * SLOTS, evict);
            },
        );
        let stats = pool.stats();
        assert_eq!(
            (stats.in_use_slots, backing.live_blocks()),
            (held.len(), 1 + stats.total_slots)
        );
        assert_eq!(from_fn(|| allocate(4)).count() + held.len(), SLOTS);
        played
    });
}
