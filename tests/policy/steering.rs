//! A policy attached to a pool.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use tensorheap::policy::PoolingPolicy;
use tensorheap::pool::{Backing, bucket_for};
use tensorheap::{Heap, TensorPool, TensorPoolConfig};
use test_support::audited::Audited;

const DEFAULT: TensorPoolConfig = TensorPoolConfig::DEFAULT;

/// Holds a buffer of each size at once, then releases them all.
fn infer<A: Backing + Sync>(pool: &TensorPool<A>, sizes: &[usize]) {
    drop(Vec::from_iter(sizes.iter().map(|&bytes| pool.acquire(bytes).unwrap())));
}

fn depths<A: Backing, const N: usize>(pool: &TensorPool<A>, sizes: [usize; N]) -> [usize; N] {
    sizes.map(|bytes| pool.pool_depth(bucket_for(bytes)))
}

#[test]
fn only_classes_that_serve_the_policys_sizes_are_kept() {
    let (pool, sizes) = (TensorPool::default(), [2048, 4096, 8192, 16_384, 16_385]);
    let policy = PoolingPolicy { min_size_bytes: 4096, max_size_bytes: 8193, ..Default::default() };
    let mut steering = policy.attach(&pool, || 0.4);
    infer(&pool, &sizes.repeat(2));
    assert_eq!(steering.update().freed_bytes, 2 * (2048 + 32_768));
    infer(&pool, &sizes.repeat(2));
    assert_eq!(depths(&pool, sizes), [0, 2, 2, 2, 0]);

    drop(steering);
    infer(&pool, &sizes);
    assert_eq!(depths(&pool, sizes), [1, 2, 2, 2, 1]);
}

#[test]
fn a_class_qualifies_by_its_requests_and_lapses_when_they_stop() {
    let pool = TensorPool::default();
    let mut steering = PoolingPolicy::conservative().attach(&pool, || 0.9);
    let mut round = |sizes: &[usize]| {
        infer(&pool, sizes);
        steering.update();
        depths(&pool, [20_000])[0]
    };
    assert_eq!([(); 7].map(|()| round(&[20_000])), [0, 0, 0, 0, 0, 1, 1]);
    assert_eq!([(); 9].map(|()| round(&[])), [1, 1, 1, 1, 1, 1, 1, 0, 0]);
    assert_eq!(round(&[20_000]), 0);
}

#[test]
fn every_preset_heeds_pressure() {
    type Policy = PoolingPolicy;
    let idle = |policy: &Policy, free: f64, requests: usize| {
        let pool = TensorPool::default();
        let mut steering = policy.attach(&pool, || free);
        for _ in 0..8 {
            infer(&pool, &vec![65_536; requests]);
            steering.update();
        }
        depths(&pool, [65_536])[0]
    };
    let sparing = [Policy::conservative(), Policy::memory_constrained()];
    for policy in sparing.iter().chain(&[Policy::new(), Policy::aggressive()]) {
        assert_eq!([idle(policy, 0.45, 8), idle(policy, 0.05, 8)], [8, 1], "{policy:?}");
    }
    for (policy, requests) in sparing.iter().flat_map(|it| (1..8).map(move |n| (it, n))) {
        assert!(idle(policy, 0.05, requests) <= idle(&Policy::new(), 0.05, requests));
        assert_eq!(&policy.with_memory_pressure(0.05), policy);
    }
    let heedless = Policy { memory_pressure_threshold: 0.0, ..Policy::conservative() };
    assert_eq!(idle(&heedless, 0.0, 8), 8);
}

#[test]
fn each_update_starts_from_the_base_policy() {
    let (pool, free, base) = (TensorPool::default(), Cell::new(0.1), PoolingPolicy::default());
    let mut steering = base.attach(&pool, || free.get());
    for ratio in [0.1, 0.1, 0.1, 0.9, 0.9, f64::NAN] {
        free.set(ratio);
        assert_eq!(steering.update().policy, base.with_memory_pressure(ratio));
    }
    assert_eq!(steering.policy(), &base);
}

#[test]
fn a_policy_may_change_between_an_allocation_and_its_free() {
    let backing = Audited::default();
    let pool = TensorPool::new_in(DEFAULT, &backing);
    let keeps = PoolingPolicy { min_frequency: 0, ..PoolingPolicy::aggressive() };
    let refuses = PoolingPolicy { min_frequency: usize::MAX, ..keeps.clone() };
    let mut steering = keeps.attach(&pool, || 0.4);
    let layout = Layout::from_size_align(5000, 8).unwrap();
    for (before, after, kept) in [(&keeps, &refuses, 0), (&refuses, &keeps, 8192)] {
        steering.set_policy(before.clone());
        steering.update();
        // SAFETY: the size is not zero.
        let block = unsafe { pool.alloc(layout) };
        assert_eq!(backing.last(), (8192, 64));
        steering.set_policy(after.clone());
        steering.update();
        // SAFETY: it has this layout. `Audited` checks the one that it is given.
        unsafe { pool.dealloc(block, layout) };
        assert_eq!(backing.live_bytes(), kept);
    }
}

#[test]
fn the_pool_gives_memory_back_while_a_second_user_fills_the_heap() {
    static HEAP: Heap<{ 1 << 20 }> = Heap::new();
    let (pool, sizes) = (TensorPool::new_in(DEFAULT, &HEAP), [4096, 16_384, 65_536]);
    let mut steering = PoolingPolicy::default().attach(&pool, &HEAP);
    let mut settle = || {
        for _ in 0..3 {
            infer(&pool, &[&[4096; 4][..], &[16_384; 4], &[65_536]].concat());
            steering.update();
        }
        depths(&pool, sizes)
    };
    assert_eq!(settle(), [4, 4, 1]);

    let layout = Layout::from_size_align(4096, 8).unwrap();
    let mut rival = Vec::new();
    while HEAP.stats().free > 40_000 {
        // SAFETY: the size is not zero.
        rival.push(unsafe { HEAP.alloc(layout) });
    }
    assert_eq!(settle(), [0, 1, 0]);

    // SAFETY: they came from the heap with this layout.
    rival.into_iter().for_each(|block| unsafe { HEAP.dealloc(block, layout) });
    assert_eq!(settle(), [4, 4, 1]);
}

#[test]
fn the_default_policy_hits_on_a_repeated_inference() {
    let pool = TensorPool::default();
    let mut steering = PoolingPolicy::default().attach(&pool, || 0.4);
    for _ in 0..100 {
        infer(&pool, &[4096, 9000, 70_000, 1 << 20, 3 << 20]);
        steering.update();
    }
    assert_eq!((pool.stats().total_reuses, pool.stats().total_acquired), (485, 500));
}
