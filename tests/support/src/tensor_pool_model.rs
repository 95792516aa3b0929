//! `TensorPool` against a list of idle sizes.

use tensorheap::{PooledBuffer, TensorPool, TensorPoolConfig, TensorPoolSnapshot};

use crate::audited::Audited;

/// The buckets of a pool whose limit is 80 KiB.
const BUCKETS: [usize; 13] =
    [256, 512, 1024, 2048, 4096, 8192, 16_384, 32_768, 40_960, 49_152, 57_344, 65_536, 81_920];

#[derive(Clone, Debug)]
pub enum Op {
    Acquire(usize),
    Release(usize),
    Prune(usize),
}

/// Acquired, released, allocs, reuses and bytes pooled.
pub fn figures(stats: TensorPoolSnapshot) -> [u64; 5] {
    let TensorPoolSnapshot { total_acquired, total_released, total_allocs, total_reuses, .. } =
        stats;
    [total_acquired, total_released, total_allocs, total_reuses, stats.total_bytes_pooled]
}

pub fn check(max_per_bucket: usize, max_idle_bytes: usize, ops: Vec<Op>) {
    let (backing, max_size_bytes) = (Audited::default(), 80 << 10);
    let config = TensorPoolConfig { max_per_bucket, max_idle_bytes, max_size_bytes, alignment: 64 };
    let pool = TensorPool::new_in(config, &backing);
    let mut held: Vec<(PooledBuffer, u8)> = Vec::new();
    let (mut idle, mut allocs, mut reuses, mut released) = ([0; BUCKETS.len()], 0, 0, 0);
    let bytes_in =
        |idle: &[usize]| idle.iter().zip(BUCKETS).map(|(n, size)| n * size).sum::<usize>();
    let bucket_of = |bytes| BUCKETS.iter().position(|&size| bytes <= size);

    for (op, fill) in ops.into_iter().zip(0_u8..) {
        match op {
            Op::Acquire(bytes) => {
                let mut buffer = pool.acquire(bytes).unwrap();
                assert_eq!(buffer.capacity(), bucket_of(bytes).map_or(bytes, |at| BUCKETS[at]));
                buffer.resize(bytes, fill).unwrap();
                held.push((buffer, fill));
                match bucket_of(bytes).filter(|&at| idle[at] > 0) {
                    Some(at) => (idle[at], reuses) = (idle[at] - 1, reuses + 1),
                    None => allocs += 1,
                }
            }
            Op::Release(_) if held.is_empty() => {}
            Op::Release(pick) => {
                let (buffer, fill) = held.swap_remove(pick % held.len());
                assert!(buffer.iter().all(|&byte| byte == fill));
                if let Some(at) = bucket_of(buffer.capacity())
                    && idle[at] < max_per_bucket
                    && bytes_in(&idle) + BUCKETS[at] <= max_idle_bytes
                {
                    idle[at] += 1;
                }
                released += 1;
            }
            Op::Prune(keep) => {
                pool.prune(keep);
                idle = idle.map(|count| count.min(keep));
            }
        }
        assert_eq!(std::array::from_fn(|bucket| pool.pool_depth(bucket)), idle);
        let expected = [allocs + reuses, released, allocs, reuses, bytes_in(&idle) as u64];
        assert_eq!(figures(pool.stats()), expected);
        let out: usize = held.iter().map(|(buffer, _)| buffer.capacity()).sum();
        assert_eq!(backing.live_bytes(), out + bytes_in(&idle));
    }
}
