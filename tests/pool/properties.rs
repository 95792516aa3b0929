//! The shadow models of `tests/support/`, driven by seeded random operations.

mod pool {
    use proptest::prelude::*;

    use test_support::pool_model::{Op, check};

    fn op() -> impl Strategy<Value = Op> {
        let count = || prop_oneof![3 => 1..4_usize, 2 => 1..200_usize, 1 => 1..6000_usize];
        prop_oneof![
            3 => count().prop_map(|count| Op::Take { count, reserve: 0 }),
            1 => (count(), 0..300_usize).prop_map(|(count, reserve)| Op::Take { count, reserve }),
            3 => (count(), 1..1000_usize).prop_map(|(count, stride)| Op::Drop { count, stride }),
            1 => any::<usize>().prop_map(Op::ThroughRaw),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_pool_is_a_set_of_free_blocks(ops in prop::collection::vec(op(), 1..60)) {
            check::<5>(&ops);
            check::<32>(&ops);
            check::<200>(&ops);
            check::<511>(&ops);
            check::<700>(&ops);
            #[cfg(not(miri))]
            check::<4300>(&ops);
        }
    }
}

mod block_pool {
    use proptest::prelude::*;

    use test_support::block_pool_model::{Op, check};

    fn op() -> impl Strategy<Value = Op> {
        let (pick, name) = (|| 0..12_usize, || prop::sample::select(vec!["", "a", "twelve bytes"]));
        prop_oneof![
            6 => name().prop_map(|name| Op::Allocate(name.into())),
            8 => pick().prop_map(Op::Deallocate),
            3 => (pick(), name()).prop_map(|(pick, name)| Op::Reserve(pick, name.into())),
            2 => pick().prop_map(Op::Release),
            2 => pick().prop_map(Op::Claim),
            1 => Just(Op::Defragment),
            1 => Just(Op::Shrink),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_block_pool_is_a_list_of_blocks(
            initial_blocks in 0..6_usize,
            room in 0..6_usize,
            allow_growth: bool,
            ops in prop::collection::vec(op(), 0..120),
        ) {
            check(initial_blocks, room, allow_growth, ops);
        }
    }
}

mod memory_pool {
    use proptest::prelude::*;

    use test_support::memory_pool_model::{Op, check};

    fn op() -> impl Strategy<Value = Op> {
        prop_oneof![
            4 => (0..70_u64).prop_map(Op::Allocate),
            5 => (0..8_usize).prop_map(Op::Deallocate),
            1 => (0..20_u64).prop_map(Op::Evict),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_memory_pool_is_a_map_of_slots(
            max_slots in 0..8_usize,
            ops in prop::collection::vec((op(), 0..6_u64), 0..120),
        ) {
            check(max_slots, ops);
        }
    }
}

mod tensor_pool {
    use proptest::prelude::*;

    use test_support::tensor_pool_model::{Op, check};

    fn op() -> impl Strategy<Value = Op> {
        prop_oneof![
            6 => (0..1100_usize).prop_map(Op::Acquire),
            2 => (0..100_000_usize).prop_map(Op::Acquire),
            8 => any::<usize>().prop_map(Op::Release),
            1 => (0..3_usize).prop_map(Op::Prune),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_tensor_pool_is_a_count_of_idle_buffers_for_each_bucket(
            max_per_bucket in 0..6_usize,
            max_idle_bytes in prop_oneof![0..4000_usize, 0..200_000_usize],
            ops in prop::collection::vec(op(), 0..150),
        ) {
            check(max_per_bucket, max_idle_bytes, ops);
        }
    }
}

mod async_pool {
    use proptest::prelude::*;

    use test_support::async_pool_model::{MAX_TASKS, Op, check};

    fn op() -> impl Strategy<Value = Op> {
        let (pick, reserve) = (|| 0..24_usize, || prop_oneof![2 => Just(0), 1 => 0..4_usize]);
        prop_oneof![
            6 => reserve().prop_map(Op::Spawn),
            1 => reserve().prop_map(Op::TryAlloc),
            3 => pick().prop_map(Op::Poll),
            1 => pick().prop_map(Op::PollWithNewWaker),
            2 => pick().prop_map(Op::Cancel),
            1 => pick().prop_map(Op::Clone),
            4 => pick().prop_map(Op::Drop),
            1 => Just(Op::Settle),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn an_async_pool_is_a_set_of_free_blocks_and_a_queue(ops in prop::collection::vec(op(), 1..120)) {
            check::<3, MAX_TASKS>(&ops);
            check::<3, 1>(&ops);
            check::<70, 3>(&ops);
        }
    }
}
