//! The pools under real threads.

use std::iter::from_fn;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tensorheap::{
    Pool, PoolConfig, SizeClasses, TensorBlockPool, TensorMemoryPool, TensorPool, TensorPoolConfig,
};
use test_support::audited::Audited;

const THREADS: usize = 4;
const ROUNDS: usize = if cfg!(miri) { 20 } else { 50_000 };

/// Each thread keeps up to `share` things from `take`, and passes each to `give` with its tag.
/// Meanwhile one more thread calls `watch`.
fn churn<H>(
    share: usize,
    take: impl Fn(usize) -> H + Sync,
    give: impl Fn(H, usize) + Sync,
    watch: impl Fn() + Sync,
) {
    let work = |thread: usize| {
        let mut held = Vec::new();
        for round in 0..ROUNDS {
            if held.len() == share {
                for _ in 0..=round % share {
                    let (thing, tag) = held.swap_remove(round * 7919 % held.len());
                    give(thing, tag);
                }
            }
            let tag = round * THREADS + thread;
            held.push((take(tag), tag));
        }
        held.into_iter().for_each(|(thing, tag)| give(thing, tag));
    };
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                watch();
            }
        });
        let workers: Vec<_> = (0..THREADS).map(|at| scope.spawn(move || work(at))).collect();
        let passed = workers.into_iter().map(|worker| worker.join()).filter(Result::is_ok).count();
        done.store(true, Relaxed);
        assert_eq!(passed, THREADS);
    });
}

/// The name that goes with a tag. Its length and all its bytes depend on the tag.
fn name(tag: usize) -> String {
    char::from(b'a' + (tag % 26) as u8).to_string().repeat(1 + tag % 26)
}

#[test]
fn a_pool_keeps_values_apart() {
    fn check<const N: usize>() {
        let pool = Pool::<[usize; 4], N>::new();
        // A call may fail while others pass the last blocks around, but not for ever.
        let take = |tag| (0..1000).find_map(|_| pool.alloc([tag; 4]).ok()).expect("a block");
        churn(
            N / THREADS,
            take,
            |block, tag| assert_eq!(*block, [tag; 4]),
            || assert!(pool.free_count() <= N),
        );
        assert_eq!(Vec::from_iter(from_fn(|| pool.alloc_uninit().ok())).len(), N);
    }
    check::<8>();
    check::<200>();
    #[cfg(not(miri))]
    check::<4400>();
}

/// 200 threads share one pool, and afterwards one of them takes every block.
/// <https://github.com/hawkw/sharded-slab/issues/62>
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn bug_07_any_number_of_threads_can_reach_every_block() {
    let (pool, barrier) = (Pool::<usize, 4000>::new(), Barrier::new(200));
    let work = || {
        let held: Vec<_> = (0..20).map(|value| pool.alloc(value).unwrap()).collect();
        barrier.wait();
        drop(held);
    };
    thread::scope(|scope| (0..200).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(Vec::from_iter(from_fn(|| pool.alloc(0).ok())).len(), 4000);
}

#[test]
fn a_block_pool_grows_and_gives_whole_copies() {
    let backing = Audited::default();
    let config =
        PoolConfig { initial_blocks: 0, block_size: 16, max_blocks: 100, allow_growth: true };
    let mut pool = TensorBlockPool::new_in(config, &backing).unwrap();
    let take = |tag| {
        let id = pool.allocate(&name(tag)).unwrap();
        pool.access(id).unwrap().fill(tag as u8);
        id
    };
    let give = |id, tag| {
        assert_eq!(*pool.access(id).unwrap(), [tag as u8; 16]);
        pool.deallocate(id).unwrap();
    };
    let start = std::sync::OnceLock::new();
    churn(3, take, give, || {
        for block in (0..12).filter_map(|id| pool.get_block(id)) {
            // After a block's first id, its epoch is its generation plus the pool's own start.
            let offset = (block.id >> 32) - block.generation;
            assert_eq!(
                offset,
                if block.generation == 0 { 0 } else { *start.get_or_init(|| offset) }
            );
            assert!(block.owner.is_none_or(|owner| *owner == name(owner.len() - 1)));
        }
    });
    let stats = pool.block_stats();
    assert_eq!((stats.total_deallocations, stats.allocated_blocks), ((THREADS * ROUNDS) as u64, 0));
    assert!((3..=3 * THREADS).contains(&stats.peak_allocated));
    assert_eq!(pool.shrink_to_fit(), stats.total_blocks);
}

#[test]
fn a_memory_pool_is_evicted_while_it_is_used() {
    let (backing, classes) = (Audited::default(), SizeClasses::new([8, 16, 32, 64], 8).unwrap());
    let pool = TensorMemoryPool::with_classes_in(16, classes, &backing).unwrap();
    let take = |tag: usize| {
        let id = (0..1000).find_map(|_| pool.allocate(tag as u64 % 65, 0)).expect("a slot");
        pool.access(id).unwrap().fill(tag as u8);
        id
    };
    let give = |id, tag| {
        assert_eq!(*pool.access(id).unwrap(), vec![tag as u8; tag % 65]);
        assert!(pool.deallocate(id, 0));
    };
    churn(3, take, give, || pool.evict_idle(0, 0));
    pool.evict_idle(0, 0);
    assert_eq!((pool.total_allocations(), backing.live_blocks()), ((THREADS * ROUNDS) as u64, 1));
}

#[test]
fn a_tensor_pools_snapshots_are_consistent_under_load() {
    let backing = Audited::default();
    let config = TensorPoolConfig { max_per_bucket: 3, max_idle_bytes: 3000, ..Default::default() };
    let pool = TensorPool::new_in(config, &backing);
    let take = |tag| {
        let mut buffer = pool.acquire(tag % 1024).unwrap();
        buffer.resize(16, tag as u8).unwrap();
        buffer
    };
    churn(
        2,
        take,
        |buffer, tag| assert_eq!(*buffer, [tag as u8; 16]),
        || {
            let stats = pool.stats();
            assert_eq!(stats.total_acquired, stats.total_allocs + stats.total_reuses);
            assert!(
                stats.total_released <= stats.total_acquired && stats.total_bytes_pooled <= 3000
            );
            pool.prune(1);
        },
    );
    let (stats, calls) = (pool.stats(), (THREADS * ROUNDS) as u64);
    assert_eq!((stats.total_acquired, stats.total_released), (calls, calls));
    assert_eq!(stats.total_bytes_pooled, backing.live_bytes() as u64);
}
