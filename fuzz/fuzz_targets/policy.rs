//! The pooling policy, its trackers and its hold on a pool, against their documented rules.
#![no_main]

use std::cell::Cell;
use std::collections::BTreeMap;

use tensorheap::policy::{AccessPatternTracker, PoolingPolicy, PoolingRecommender};
use tensorheap::{TensorPool, TensorPoolConfig};
use tensorheap_fuzz::Choices;
use test_support::audited::Audited;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    choices.pick(&[tracking, steering])(choices);
});

fn ratio(choices: &Choices) -> f64 {
    if choices.one_in(8) {
        f64::from_bits(choices.wild(1))
    } else {
        choices.below(21) as f64 / 20.0
    }
}

fn policy(choices: &Choices) -> PoolingPolicy {
    let policy = PoolingPolicy {
        min_size_bytes: choices.wild(2048) as usize,
        max_size_bytes: choices.wild(8192) as usize,
        min_frequency: choices.wild(4) as usize,
        memory_pressure_threshold: ratio(choices),
        adaptive: choices.one_in(2),
    };
    let pressed = policy.with_memory_pressure(ratio(choices));
    let is_ordered = |policy: &PoolingPolicy| policy.min_size_bytes <= policy.max_size_bytes;
    assert!(is_ordered(&pressed) || !is_ordered(&policy));
    policy
}

fn tracking(choices: &Choices) {
    let (policy, element) = (policy(choices), choices.wild(9) as usize);
    let capacity = choices.below(32);
    let (mut tracker, mut exact) = (AccessPatternTracker::with_capacity(capacity), BTreeMap::new());
    let shapes = choices.rest(200, || choices.some(3, || choices.wild(4) as usize));
    for shape in &shapes {
        tracker.record_access(shape);
        *exact.entry(shape).or_insert(0) += 1;
        assert!(tracker.num_unique_shapes() <= capacity);
    }
    let (mut recommended, mut hits) = (0, 0);
    for (shape, &count) in &exact {
        let known = tracker.get_frequency(shape);
        assert!(known == count || (known < count && exact.len() > capacity));
        let bytes = shape.iter().fold(element as u128, |size, &n| size.saturating_mul(n as u128));
        let fits = (policy.min_size_bytes as u128..=policy.max_size_bytes as u128).contains(&bytes);
        assert_eq!(policy.should_pool(shape, element), fits, "{shape:?} of {element} bytes");
        if fits && known >= policy.min_frequency.max(1) {
            (recommended, hits) = (recommended + 1, hits + known - 1);
        }
    }
    let report = PoolingRecommender::with_tracker(policy, tracker).generate_report(element);
    assert_eq!(
        (report.total_accesses, report.recommended_shapes.len()),
        (shapes.len(), recommended)
    );
    assert_eq!(report.potential_hit_rate, hits as f64 / shapes.len().max(1) as f64);
    assert!(report.top_10_shapes.is_sorted_by(|a, b| a.1 >= b.1));
    assert_eq!(report.to_string().lines().count(), 6 + report.top_10_shapes.len());
}

/// One bucket of a steered pool.
#[derive(Clone, Copy)]
struct Bucket {
    idle: usize,
    limit: usize,
    /// Requests since the last update, and since the bucket was last out of use.
    recent: usize,
    count: usize,
    quiet_updates: usize,
}

fn steering(choices: &Choices) {
    const DEPTH: usize = 3;
    const BUCKETS: usize = 5;
    let size = |bucket: usize| 256 << bucket;
    let config = TensorPoolConfig {
        max_per_bucket: DEPTH,
        max_size_bytes: size(BUCKETS - 1),
        ..TensorPoolConfig::DEFAULT
    };
    let (backing, available) = (Audited::default(), Cell::new(1.0));
    let pool = TensorPool::new_in(config, &backing);
    let mut steering = policy(choices).attach(&pool, || available.get());
    let mut model =
        [Bucket { idle: 0, limit: DEPTH, recent: 0, count: 0, quiet_updates: 0 }; BUCKETS];
    let mut held = Vec::new();
    while !choices.is_empty() {
        match choices.below(16) {
            0..6 => {
                let at = choices.below(BUCKETS);
                held.push(pool.acquire(size(at)).unwrap());
                model[at].idle = model[at].idle.saturating_sub(1);
                model[at].recent += 1;
            }
            6..12 if held.is_empty() => {}
            6..12 => {
                let bucket = &mut model[held.swap_remove(choices.below(held.len())).bucket()];
                bucket.idle = bucket.limit.min(bucket.idle + 1);
            }
            12 => steering.set_policy(policy(choices)),
            _ => {
                available.set(ratio(choices));
                let base = steering.policy();
                let is_short = available.get() < base.memory_pressure_threshold;
                let base = PoolingPolicy { adaptive: base.adaptive || is_short, ..base.clone() };
                let (policy, mut freed) = (base.with_memory_pressure(available.get()), 0);
                let update = steering.update();
                for (at, bucket) in model.iter_mut().enumerate() {
                    let recent = std::mem::take(&mut bucket.recent);
                    bucket.quiet_updates = if recent > 0 { 0 } else { bucket.quiet_updates + 1 };
                    bucket.count =
                        if bucket.quiet_updates >= 8 { 0 } else { bucket.count + recent };
                    let (requests, most) =
                        if is_short { (recent, 1) } else { (bucket.count, DEPTH) };
                    let least = size(at) / 2 + 1;
                    let fits =
                        least.max(policy.min_size_bytes) <= size(at).min(policy.max_size_bytes);
                    let limit = if fits && requests >= policy.min_frequency { most } else { 0 };
                    // A limit that falls is only an upper bound.
                    let kept = pool.pool_depth(at);
                    assert!(kept <= limit && (kept == bucket.idle || limit < bucket.limit));
                    freed += (bucket.idle - kept) * size(at);
                    (bucket.idle, bucket.limit) = (kept, limit);
                }
                assert_eq!(update.freed_bytes, freed);
            }
        }
        assert_eq!(std::array::from_fn(|at| pool.pool_depth(at)), model.map(|bucket| bucket.idle));
    }
}
