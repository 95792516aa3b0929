//! `TensorPool`.

use std::cell::RefCell;

use stepped_support::audited::Audited;
use tensorheap_stepped::policy::PoolingPolicy;
use tensorheap_stepped::steps::{at_each_step, interrupt};
use tensorheap_stepped::{PooledBuffer, TensorPool, TensorPoolConfig};

use crate::nest::{explore, within};

const CLASSES: usize = 5;
const DEPTH: usize = 3;
const CAP: usize = 512;
const SHARDS: usize = if usize::BITS == 64 { 15 } else { 1 };

const ACQUIRE_STEPS: usize = 3 * DEPTH + 10;
const RELEASE_STEPS: usize = 2 * DEPTH + 3 * SHARDS + 12;
const SNAPSHOT_STEPS: usize = 3 * SHARDS * (CLASSES + 3) + 1;

type Cache<'a> = TensorPool<'a, Audited, CLASSES, DEPTH>;

fn cache(backing: &Audited) -> Cache<'_> {
    Cache::sized_in(TensorPoolConfig { max_idle_bytes: CAP, ..TensorPoolConfig::DEFAULT }, backing)
}

fn check_snapshot(pool: &Cache) {
    let stats = pool.stats();
    assert_eq!(stats.total_acquired, stats.total_allocs + stats.total_reuses);
    assert!(stats.total_released <= stats.total_acquired && stats.total_bytes_pooled <= CAP as u64);
}

/// The statistics are read inside stopped calls, which are nested three deep.
/// <https://github.com/rust-embedded/embedded-alloc/issues/119>
#[test]
fn bug_24_nested_calls_and_snapshots_finish() {
    explore([1, 2], |script| {
        let backing = Audited::default();
        let pool = cache(&backing);
        let held = RefCell::new(Vec::<PooledBuffer>::new());
        let acquire = || {
            let buffer = pool.acquire(1).unwrap();
            assert!(held.borrow().iter().all(|other| other.as_ptr() != buffer.as_ptr()));
            held.borrow_mut().push(buffer);
        };
        let release = || {
            let buffer = held.borrow_mut().pop();
            drop(buffer);
        };
        (0..4).for_each(|_| acquire());
        release();

        let played = script.play(&[&acquire, &release, &|| pool.prune(0)], &|| {
            within(SNAPSHOT_STEPS, || check_snapshot(&pool));
            assert!(within(DEPTH, || pool.pool_depth(0)) * 256 <= CAP);
            let idle = pool.pool_depth(0);
            let calls = backing.calls();
            (0..idle).for_each(|_| within(ACQUIRE_STEPS, acquire));
            assert_eq!(backing.calls(), calls, "a miss, with a buffer idle");
            within(ACQUIRE_STEPS, acquire);
            (0..2).for_each(|_| within(RELEASE_STEPS, release));
            within(CLASSES * DEPTH * ACQUIRE_STEPS, || pool.prune(1));
        });
        let (stats, held) = (pool.stats(), held.borrow().len());
        assert_eq!(stats.total_acquired - stats.total_released, held as u64);
        assert_eq!(stats.total_bytes_pooled as usize + 256 * held, backing.live_bytes());
        played
    });
}

#[test]
fn a_snapshot_or_an_update_may_itself_be_stopped() {
    at_each_step(|at| {
        let backing = Audited::default();
        let pool = cache(&backing);
        let mut steering = PoolingPolicy::default().attach(&pool, || 0.4);
        let cycle = || {
            let buffer = within(ACQUIRE_STEPS, || pool.acquire(1).unwrap());
            within(RELEASE_STEPS, || drop(buffer));
        };
        cycle();
        let ((), handled) = interrupt(
            at,
            || {
                check_snapshot(&pool);
                steering.update();
            },
            || [cycle(), cycle()],
        );
        steering.update();
        assert_eq!(backing.live_bytes(), 0);
        handled.is_some()
    });
}

#[test]
fn a_release_that_loses_the_last_slot_takes_back_its_charge() {
    at_each_step(|at| {
        let backing = Audited::default();
        let config = TensorPoolConfig { max_per_bucket: 1, ..TensorPoolConfig::DEFAULT };
        let pool = Cache::sized_in(config, &backing);
        let [first, second] = [(); 2].map(|()| pool.acquire(1).unwrap());
        let ((), handled) = interrupt(at, || drop(first), || drop(second));
        assert_eq!((pool.stats().total_bytes_pooled, backing.live_bytes()), (256, 256));
        handled.is_some()
    });
}
