//! `TensorPool`, its counters and its steering.

use std::sync::atomic::Ordering::Relaxed;

use tensorheap_loom::policy::PoolingPolicy;
use tensorheap_loom::{PooledBuffer, TensorPool, TensorPoolConfig};

use crate::support::{Memory, model, race};

/// It has the first bucket, with two slots.
type Cache<'a> = TensorPool<'a, Memory, 5, 2>;

fn with_pool(bound: usize, max_idle_bytes: usize, body: fn(&Cache, &Memory)) {
    model(bound, move || {
        let memory = Memory::default();
        let config = TensorPoolConfig { max_idle_bytes, ..TensorPoolConfig::DEFAULT };
        let pool = Box::new(Cache::sized_in(config, &memory));
        body(&pool, &memory);
        let (stats, idle) = (pool.stats(), memory.audited.live_bytes());
        assert_eq!(
            (stats.total_released, stats.total_bytes_pooled),
            (stats.total_acquired, idle as u64)
        );
        assert!(idle == 256 * pool.pool_depth(0) && idle <= max_idle_bytes);
    });
}

fn acquire<'a>(pool: &'a Cache, memory: &Memory) -> PooledBuffer<'a> {
    pool.acquire(1).inspect(|buffer| memory.write(&**buffer)).unwrap()
}

#[test]
fn acquire_and_release_hand_a_buffers_contents_over() {
    with_pool(3, 512, |pool, memory| {
        let work = || drop(acquire(pool, memory));
        race(work, || (work(), work()));
    });
}

#[test]
fn racing_releases_keep_within_the_cap_and_fill_it() {
    for cap in [256, 512] {
        with_pool(2, cap, |pool, memory| {
            drop(acquire(pool, memory));
            let [a, b, c] = [(); 3].map(|()| acquire(pool, memory));
            race(|| drop(a), || race(|| drop(b), || drop(c)));
            assert!(pool.pool_depth(0) > 0);
        });
    }
}

#[test]
fn prune_races_release_and_acquire() {
    with_pool(3, 512, |pool, memory| {
        let [idle, held] = [(); 2].map(|()| acquire(pool, memory));
        drop(idle);
        let work = || {
            memory.write(&*held);
            drop(held);
            drop(acquire(pool, memory));
        };
        race(|| pool.prune(0), work);
    });
}

#[test]
fn a_buffer_released_during_an_update_is_gone_by_the_next() {
    with_pool(3, 512, |pool, memory| {
        let mut steering = PoolingPolicy::default().attach(pool, || 0.4);
        let held = acquire(pool, memory);
        race(|| steering.update(), || drop(held));
        steering.update();
        assert_eq!(pool.pool_depth(0), 0);
    });
}

/// A buffer is acquired in one shard and released in the other.
#[test]
fn a_snapshot_never_shows_more_releases_than_acquisitions() {
    with_pool(2, 512, |pool, memory| {
        let work = || {
            let buffer = acquire(pool, memory);
            race(|| (), || drop(buffer));
            drop(acquire(pool, memory));
        };
        let (stats, ()) = race(|| pool.stats(), work);
        assert_eq!(stats.total_acquired, stats.total_allocs + stats.total_reuses);
        assert!(stats.total_released <= stats.total_acquired && stats.total_bytes_pooled <= 512);
    });
}

/// A counter's low word has 8 bits here, and wraps while it is read.
/// <https://github.com/esp-rs/esp-hal/pull/4783>
#[test]
fn bug_25_a_counter_reads_true_while_its_low_word_wraps() {
    fn check<const BEFORE: u64>() {
        with_pool(2, 0, |pool, _| {
            // Requests above the classes touch nothing but the counters.
            let cycle = || drop(pool.acquire(257));
            (0..BEFORE).for_each(|_| cycle());
            let read = || pool.counters().total_released.load(Relaxed);
            let (_, seen) = race(|| (cycle(), cycle()), read);
            assert!((BEFORE..=BEFORE + 2).contains(&seen), "{seen}");
            assert_eq!(read(), BEFORE + 2);
        });
    }
    check::<127>();
    check::<255>();
}
