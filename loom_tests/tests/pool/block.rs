//! `TensorBlockPool`.

use tensorheap_loom::{BlockStatus, PoolConfig, PoolError, TensorBlockPool};

use crate::support::{Memory, model, race};

type BlockPool<'a> = TensorBlockPool<'a, Memory>;

fn with_pool(
    bound: usize,
    initial_blocks: usize,
    max_blocks: usize,
    body: fn(&mut BlockPool, &Memory),
) {
    model(bound, move || {
        let memory = Memory::default();
        let config = PoolConfig { initial_blocks, block_size: 1, max_blocks, allow_growth: true };
        body(&mut TensorBlockPool::new_in(config, &memory).unwrap(), &memory);
    });
}

fn write(pool: &BlockPool, memory: &Memory, id: u64) -> Result<(), PoolError> {
    pool.access(id).map(|bytes| memory.write(&*bytes))
}

#[test]
fn growth_stops_at_the_limit_and_every_block_is_in_the_order() {
    with_pool(2, 0, 2, |pool, memory| {
        let allocate = || pool.allocate("").inspect(|&id| write(pool, memory, id).unwrap()).ok();
        let (a, (b, c)) = race(allocate, || race(allocate, allocate));
        let mut ids = Vec::from_iter([a, b, c].into_iter().flatten());
        ids.sort();
        assert_eq!((&ids[..], pool.block_stats().peak_allocated), (&[0, 1][..], 2));
        ids.iter().for_each(|&id| pool.deallocate(id).unwrap());
        assert_eq!(pool.shrink_to_fit(), 2);
    });
}

#[test]
fn a_new_block_passes_from_its_maker_to_the_next_holder() {
    with_pool(3, 0, 1, |pool, memory| {
        let work = || {
            let id = pool.allocate("").ok()?;
            write(pool, memory, id).unwrap();
            pool.deallocate(id).ok()
        };
        let (a, b) = race(work, work);
        let (stats, done) = (pool.block_stats(), a.iter().chain(&b).count() as u64);
        assert!(done > 0);
        assert_eq!(
            (stats.total_allocations, stats.peak_allocated, stats.free_blocks),
            (done, 1, 1)
        );
    });
}

#[test]
fn a_block_is_never_freed_under_its_guard() {
    with_pool(4, 1, 1, |pool, memory| {
        let id = pool.allocate("").unwrap();
        let reuse = || {
            pool.deallocate(id)?;
            write(pool, memory, pool.allocate("").unwrap())
        };
        match race(|| write(pool, memory, id), reuse) {
            (Ok(()), Ok(()) | Err(PoolError::Busy { .. })) => {}
            (Err(PoolError::StaleId { .. }), Ok(())) => {}
            other => panic!("{other:?}"),
        }
    });
}

#[test]
fn guards_exclude_each_other_and_one_of_two_frees_wins() {
    with_pool(3, 1, 1, |pool, memory| {
        let id = pool.allocate("").unwrap();
        let (a, b) = race(|| write(pool, memory, id), || write(pool, memory, id));
        assert!(a.is_ok() || b.is_ok());
        let (a, b) = race(|| pool.deallocate(id), || pool.deallocate(id));
        assert!(a.is_ok() != b.is_ok());
        assert_eq!(pool.free_count(), 1);
    });
}

#[test]
fn reserve_and_allocate_never_share_a_block() {
    with_pool(3, 1, 1, |pool, _| {
        for _ in 0..2 {
            // The block is in the tree in the first round, and in the stash in the second.
            let id = match race(|| pool.allocate("a"), || pool.reserve(0, "r")) {
                (Ok(id), Err(_)) => id,
                (Err(_), Ok(())) => pool.allocate_reserved(0).unwrap(),
                other => panic!("{other:?}"),
            };
            pool.deallocate(id).unwrap();
        }
    });
}

#[test]
fn a_reservation_is_claimed_or_released_but_not_both() {
    with_pool(3, 1, 1, |pool, _| {
        pool.reserve(0, "r").unwrap();
        let (claimed, released) =
            race(|| pool.allocate_reserved(0), || pool.release_reservation(0));
        assert!(claimed.is_ok() != released.is_ok());
        let stats = pool.block_stats();
        assert_eq!((stats.reserved_blocks, stats.free_blocks), (0, usize::from(released.is_ok())));
    });
}

#[test]
fn a_copy_is_of_one_moment() {
    const FIRST: &str = "first owner";
    const SECOND: &str = "the second";
    with_pool(2, 1, 1, |pool, _| {
        let id = pool.allocate(FIRST).unwrap();
        let change = || {
            pool.deallocate(id).unwrap();
            pool.reserve(0, SECOND).unwrap();
            pool.release_reservation(0).unwrap();
        };
        let (block, ()) = race(|| pool.get_block(0).unwrap(), change);
        let last = pool.get_block(0).unwrap().id >> 32;
        let moments = [
            (0, BlockStatus::Allocated, Some(FIRST), 0),
            (last - 1, BlockStatus::Free, None, 1),
            (last - 1, BlockStatus::Reserved, Some(SECOND), 1),
            (last, BlockStatus::Free, None, 1),
        ];
        let seen = (block.id >> 32, block.status, block.owner.as_deref(), block.generation);
        assert!(moments.contains(&seen), "{seen:?}");
    });
}

/// One thread swaps its block for another while a second allocates, so two is the most at once.
#[test]
fn the_peak_is_never_above_what_was_held() {
    with_pool(2, 3, 3, |pool, _| {
        let id = pool.allocate("").unwrap();
        let swap = || pool.deallocate(id).and_then(|()| pool.allocate("")).unwrap();
        race(swap, || pool.allocate("").unwrap());
        assert_eq!(pool.block_stats().peak_allocated, 2);
    });
}

#[test]
fn a_reservation_is_counted_before_it_can_be_deallocated() {
    with_pool(3, 1, 1, |pool, _| {
        pool.reserve(0, "r").unwrap();
        let free_then_count = || (pool.deallocate(0).is_ok(), pool.block_stats());
        let (claimed, (freed, stats)) = race(|| pool.allocate_reserved(0), free_then_count);
        assert!(claimed.is_ok() && stats.total_deallocations <= stats.total_allocations);
        assert_eq!((pool.free_count(), pool.block_stats().peak_allocated), (usize::from(freed), 1));
    });
}

/// The block comes back through the tree, since the other one fills the stash.
#[test]
fn a_block_that_is_reserved_by_index_comes_with_its_entry() {
    with_pool(3, 2, 2, |pool, memory| {
        let [first, second] = [(); 2].map(|()| pool.allocate("").unwrap());
        pool.deallocate(second).unwrap();
        let free = || write(pool, memory, first).and_then(|()| pool.deallocate(first)).unwrap();
        let reserve = || {
            if pool.reserve(first, "r").is_ok() {
                write(pool, memory, pool.allocate_reserved(first).unwrap()).unwrap();
            }
        };
        race(free, reserve);
    });
}
