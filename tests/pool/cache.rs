//! `TensorPool` as a cache of buffers.

use std::sync::atomic::Ordering::Relaxed;

use tensorheap::pool::{NUM_BUCKETS, bucket_for};
use tensorheap::{PoolError, TensorPool, TensorPoolConfig, TensorPoolStats};
use test_support::audited::Audited;
use test_support::tensor_pool_model::figures;

const DEFAULT: TensorPoolConfig = TensorPoolConfig::DEFAULT;

#[test]
fn sizes_fall_in_buckets_that_hold_them() {
    let pool = TensorPool::default();
    for (bytes, bucket, capacity) in [
        (0, 0, 256),
        (256, 0, 256),
        (257, 1, 512),
        (1000, 2, 1024),
        (4096, 4, 4096),
        (4097, 5, 8192),
        (16_384, 6, 16_384),
        (16_385, 7, 32_768),
        (32_768, 7, 32_768),
        (32_769, 8, 40_960),
        (33_554_432, 47, 33_554_432),
    ] {
        let buffer = pool.acquire(bytes).unwrap();
        assert_eq!([bucket_for(bytes), buffer.bucket()], [bucket; 2]);
        assert_eq!(
            (buffer.capacity(), buffer.len(), buffer.as_ptr().addr() % 64),
            (capacity, 0, 0)
        );
    }
    assert_eq!((NUM_BUCKETS, DEFAULT.max_per_bucket), (8, 16));
}

#[test]
#[cfg_attr(miri, ignore = "too large")]
fn large_buckets_round_by_at_most_a_quarter_up_to_the_limit() {
    let backing = Audited::default();
    let pool =
        TensorPool::new_in(TensorPoolConfig { max_idle_bytes: 128 << 20, ..DEFAULT }, &backing);
    let mut bytes = 32_769;
    for bucket in NUM_BUCKETS..=bucket_for(128 << 20) {
        let capacity = pool.acquire(bytes).unwrap().capacity();
        assert!((bytes..=bytes + bytes / 4).contains(&capacity));
        assert_eq!(
            (bucket_for(bytes), bucket_for(capacity), pool.pool_depth(bucket)),
            (bucket, bucket, 1)
        );
        pool.prune(0);
        bytes = capacity + 1;
    }
    assert_eq!(pool.acquire(bytes).unwrap().capacity(), (128 << 20) + 1);
    assert_eq!(backing.live_bytes(), 0);
}

#[test]
#[cfg_attr(miri, ignore = "Miri's stack addresses pick a new shard for each call")]
fn the_latest_buffer_is_reused_and_prune_keeps_the_oldest() {
    let pool = TensorPool::default();
    let buffers = [(); 4].map(|()| pool.acquire(256).unwrap());
    let addresses = buffers.each_ref().map(|buffer| buffer.as_ptr());
    buffers.into_iter().for_each(|buffer| pool.release(buffer));
    assert_eq!(pool.acquire(1).unwrap().as_ptr(), addresses[3]);
    pool.prune(1);
    assert_eq!((pool.pool_depth(0), pool.stats().total_bytes_pooled), (1, 256));
    assert_eq!((pool.acquire(1).unwrap().as_ptr(), pool.config()), (addresses[0], &DEFAULT));
}

#[test]
fn idle_buffers_are_capped_by_count_and_by_bytes() {
    for (max_per_bucket, max_idle_bytes, kept) in
        [(0, 9999, 0), (2, 9999, 2), (9, 3072, 3), (9, 1023, 0)]
    {
        let backing = Audited::default();
        let pool = TensorPool::new_in(
            TensorPoolConfig { max_per_bucket, max_idle_bytes, ..DEFAULT },
            &backing,
        );
        drop([(); 5].map(|()| pool.acquire(1024).unwrap()));
        assert_eq!((pool.pool_depth(2), backing.live_blocks()), (kept, kept));
        assert_eq!(figures(pool.stats()), [5, 5, 5, 0, 1024 * kept as u64]);
    }
}

#[test]
fn limits_beyond_the_table_are_lowered_and_reported() {
    let backing = Audited::default();
    let pool = TensorPool::<_, 6, 2>::sized_in(DEFAULT, &backing);
    assert_eq!(
        pool.config(),
        &TensorPoolConfig { max_per_bucket: 2, max_size_bytes: 512, ..DEFAULT }
    );
    drop([512, 512, 512, 513].map(|bytes| pool.acquire(bytes).unwrap()));
    assert_eq!(backing.live_bytes(), 1024);

    const VAST: TensorPoolConfig = TensorPoolConfig { max_size_bytes: usize::MAX, ..DEFAULT };
    let pool = TensorPool::<_, { VAST.classes() }, 1>::sized_in(VAST, &backing);
    let bytes = 1 << (usize::BITS - 2);
    assert_eq!(pool.acquire(bytes - 1).unwrap_err(), PoolError::OutOfMemory { bytes });
}

#[test]
fn the_default_table_has_its_documented_size() {
    let kib = size_of::<TensorPool>() as f64 / 1024.0;
    assert_eq!(kib.round(), if usize::BITS == 64 { 23.0 } else { 5.0 });
}

#[test]
fn reuse_lowers_the_bytes_pooled() {
    let pool = TensorPool::default();
    (0..1000).for_each(|_| drop(pool.acquire(1024)));
    assert_eq!(figures(pool.stats()), [1000, 1000, 1, 999, 1024]);
    let (_held, live) = (pool.acquire(1024), pool.counters());
    let counters = [
        live.total_acquired,
        live.total_released,
        live.total_allocs,
        live.total_reuses,
        live.total_bytes_pooled,
    ];
    assert_eq!(counters.map(|counter| counter.load(Relaxed)), [1001, 1000, 1, 1000, 0]);
    assert_eq!(figures(TensorPoolStats::default().snapshot()), [0; 5]);
}

#[test]
fn a_buffer_never_shows_the_last_holders_bytes() {
    let pool = TensorPool::default();
    pool.acquire(256).unwrap().resize(256, 0xee).unwrap();
    let mut buffer = pool.acquire(256).unwrap();
    assert!(buffer.is_empty() && buffer.as_mut_slice().is_empty());
    for (len, value) in [(3, 1), (1, 2), (2, 3)] {
        buffer.resize(len, value).unwrap();
    }
    let bytes = buffer.into_inner();
    assert_eq!((bytes.capacity(), bytes), (256, vec![1, 3]));
    assert_eq!(*pool.acquire_zeroed::<i8>(&[16, 16]).unwrap(), [0; 256]);
    assert_eq!(figures(pool.stats()), [3, 3, 1, 2, 256]);
}

#[test]
#[cfg_attr(miri, ignore = "too large")]
fn a_grown_buffer_moves_to_its_new_bucket_or_stays_as_it_was() {
    let backing = Audited::with_budget(2 << 20);
    let pool = TensorPool::new_in(DEFAULT, &backing);
    let mut buffer = pool.acquire(4).unwrap();
    buffer.extend_from_slice(b"kept").unwrap();
    assert_eq!(buffer.resize(4 << 20, 0), Err(PoolError::OutOfMemory { bytes: 4 << 20 }));
    assert_eq!(buffer.resize(usize::MAX, 0), Err(PoolError::SizeOverflow));
    assert_eq!(&*buffer, b"kept");
    buffer.resize(1 << 20, b'.').unwrap();
    assert_eq!((&buffer[..5], buffer.len()), (&b"kept."[..], 1 << 20));
    drop(buffer);
    assert_eq!([pool.pool_depth(0), pool.pool_depth(bucket_for(1 << 20))], [1, 1]);
    assert_eq!(pool.stats().total_bytes_pooled, 256 + (1 << 20));
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn growing_a_byte_at_a_time_past_the_classes_seldom_moves() {
    let backing = Audited::default();
    let pool = TensorPool::new_in(TensorPoolConfig { max_size_bytes: 256, ..DEFAULT }, &backing);
    let mut buffer = pool.acquire(0).unwrap();
    (0..100_000).for_each(|_| buffer.extend_from_slice(&[1]).unwrap());
    assert!(backing.calls() < 60, "{} moves", backing.calls());
}

#[test]
fn a_buffer_returns_to_its_own_pool() {
    let [own, other] = [TensorPool::default(), TensorPool::default()];
    other.release(own.acquire(1).unwrap());
    let buffer = own.acquire(1).unwrap();
    std::thread::scope(|scope| drop(scope.spawn(move || drop(buffer))));
    assert_eq!([figures(own.stats()), figures(other.stats())], [[2, 2, 1, 1, 256], [0; 5]]);
}

#[test]
fn a_bucket_out_of_range_is_empty() {
    let pool = TensorPool::default();
    drop(pool.acquire(1));
    assert_eq!(
        [0, 8, 56, bucket_for(usize::MAX), usize::MAX].map(|at| pool.pool_depth(at)),
        [1, 0, 0, 0, 0]
    );
}

#[test]
fn the_alignment_can_be_set_and_a_bad_one_is_an_error() {
    let aligned = |alignment| TensorPool::new(TensorPoolConfig { alignment, ..DEFAULT });
    assert_eq!(aligned(4096).acquire(1).unwrap().as_ptr().addr() % 4096, 0);
    for alignment in [0, 24] {
        assert_eq!(
            aligned(alignment).acquire(1).unwrap_err(),
            PoolError::BadAlignment { alignment }
        );
    }
}

#[test]
fn a_failing_allocator_costs_only_as_many_idle_buffers_as_it_takes() {
    let backing = Audited::with_budget(10_000);
    let pool = TensorPool::new_in(DEFAULT, &backing);
    drop([256, 4096, 4096].map(|bytes| pool.acquire(bytes).unwrap()));
    let _large = pool.acquire(8192).unwrap();
    assert_eq!([pool.pool_depth(0), pool.pool_depth(4)], [1, 0]);
    assert_eq!(pool.acquire(8192).unwrap_err(), PoolError::OutOfMemory { bytes: 8192 });
    assert_eq!(figures(pool.stats()), [4, 3, 4, 0, 0]);
}

#[test]
fn typed_buffers_have_their_shape_and_alignment() {
    #[derive(Clone, Copy)]
    #[repr(C, align(512))]
    struct Wide([u8; 512]);
    // SAFETY: it is 512 bytes with no padding.
    unsafe impl bytemuck::Zeroable for Wide {}
    // SAFETY: as above.
    unsafe impl bytemuck::Pod for Wide {}

    let backing = Audited::default();
    let pool = TensorPool::new_in(DEFAULT, &backing);
    let mut floats = pool.acquire_zeroed::<f32>(&[2, 3]).unwrap();
    assert_eq!(*floats, [0.0; 6]);
    floats[5] = 1.0;
    assert_eq!(floats.into_bytes()[20..], 1_f32.to_ne_bytes());
    assert_eq!(pool.acquire_zeroed::<f64>(&[]).unwrap().len(), 1);
    assert_eq!(pool.acquire_zeroed::<u8>(&[usize::MAX, 9, 0]).unwrap().len(), 0);
    assert_eq!(pool.acquire_zeroed::<()>(&[7]).unwrap().len(), 7);
    let wide = pool.acquire_zeroed::<Wide>(&[3]).unwrap();
    assert!(wide.as_ptr().is_aligned() && wide[2].0 == [0; 512]);
}

/// Requests of `isize::MAX` bytes, and shapes whose product wraps.
/// <https://github.com/mattconte/tlsf/issues/22>
#[test]
fn bug_13_sizes_that_overflow_fail_cleanly() {
    let backing = Audited::default();
    let pool = TensorPool::new_in(DEFAULT, &backing);
    for bytes in [isize::MAX as usize, usize::MAX] {
        assert_eq!(pool.acquire(bytes).unwrap_err(), PoolError::SizeOverflow);
    }
    let half = 1 << (usize::BITS / 2);
    assert_eq!(pool.acquire_zeroed::<u8>(&[half + 1, half]).unwrap_err(), PoolError::SizeOverflow);
    assert_eq!(
        pool.acquire_zeroed::<f32>(&[usize::MAX / 4 + 2]).unwrap_err(),
        PoolError::SizeOverflow
    );
    assert!(pool.acquire_zeroed::<u8>(&[65_537, 65_536]).is_err());
    assert_eq!(figures(pool.stats()), [0; 5]);
}

/// Every figure is read and formatted with no memory, when empty and when full.
/// <https://github.com/FreeRTOS/FreeRTOS-Kernel/issues/534>
#[test]
fn bug_24_statistics_work_at_the_extremes() {
    for budget in [0, 1024] {
        let backing = Audited::with_budget(budget);
        let pool = TensorPool::new_in(DEFAULT, &backing);
        assert!(format!("{pool:?} {:?}", pool.counters()).contains("total_acquired: 0"));
        let all: Vec<_> = std::iter::from_fn(|| pool.acquire(256).ok()).collect();
        assert!(
            format!("{:?}", pool.counters()).contains(&format!("total_allocs: {}", budget / 256))
        );
        drop(all);
        assert_eq!(pool.stats().total_bytes_pooled, budget as u64);
    }
}

/// 1 MiB is acquired and released 4,097 times, which is over 2³² bytes.
/// <https://github.com/esp-rs/esp-hal/pull/4783>
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn bug_25_counters_survive_4_gib_of_traffic() {
    let pool = TensorPool::default();
    (0..4097).for_each(|_| drop(pool.acquire(1 << 20)));
    assert_eq!(figures(pool.stats()), [4097, 4097, 1, 4096, 1 << 20]);
}
