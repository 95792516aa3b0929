//! Code that was written for the original types still compiles: their fields and their traits.

use std::panic::UnwindSafe;
use tensorheap::policy::PoolingPolicy;
use tensorheap::{
    Heap, PoolSlot, SizeClass, TensorBlockPool, TensorMemoryPool, TensorPool, TensorPoolStats,
};

#[test]
fn a_slot_can_be_written_out_cloned_and_printed() {
    let written = PoolSlot {
        slot_id: 0,
        size_class: SizeClass::Medium,
        allocated_bytes: 5000,
        in_use: true,
        last_used_tick: 7,
    };
    let pool = TensorMemoryPool::new(1).unwrap();
    let slot = pool.get_slot(pool.allocate(5000, 7).unwrap()).unwrap();
    assert_eq!(Clone::clone(&slot), written);
    assert!(format!("{slot:?}").contains("size_class: Medium, allocated_bytes: 5000"));
}

#[test]
fn a_policy_can_be_written_out_cloned_and_printed() {
    let written = PoolingPolicy {
        min_size_bytes: 4096,
        max_size_bytes: 64 << 20,
        min_frequency: 2,
        memory_pressure_threshold: 0.2,
        adaptive: true,
    };
    let mut policy = PoolingPolicy::aggressive();
    Clone::clone_from(&mut policy, &PoolingPolicy::default());
    assert_eq!(policy, written);
    assert!(format!("{policy:?}").contains("min_frequency: 2"));
}

const _: () = {
    const fn portable<T: Send + Sync + UnwindSafe>() {}
    portable::<PoolSlot>();
    portable::<TensorPoolStats<'_>>();
    portable::<TensorBlockPool<'_>>();
    portable::<TensorMemoryPool<'_>>();
    portable::<TensorPool<'_>>();
    portable::<TensorPool<'_, Heap<4096>>>();
};
