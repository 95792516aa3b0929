//! `PoolingPolicy` by itself.

use proptest::prelude::*;
use tensorheap::policy::{
    DEFAULT_MAX_POOL_SIZE_BYTES, DEFAULT_MIN_ACCESS_FREQUENCY, DEFAULT_MIN_POOL_SIZE_BYTES,
    PoolingPolicy,
};

const DEFAULT: PoolingPolicy = PoolingPolicy::new();
const CONSERVATIVE: PoolingPolicy = PoolingPolicy::conservative();
const AGGRESSIVE: PoolingPolicy = PoolingPolicy::aggressive();
const CONSTRAINED: PoolingPolicy = PoolingPolicy::memory_constrained();

fn limits(policy: &PoolingPolicy) -> (usize, usize, usize) {
    (policy.min_size_bytes, policy.max_size_bytes, policy.min_frequency)
}

fn temper(policy: &PoolingPolicy) -> (f64, bool) {
    (policy.memory_pressure_threshold, policy.adaptive)
}

#[test]
fn the_presets_have_their_values() {
    for (policy, expected) in [
        (DEFAULT, ((4096, 67_108_864, 2), (0.2, true))),
        (CONSERVATIVE, ((16_384, 33_554_432, 5), (0.3, false))),
        (AGGRESSIVE, ((1024, 134_217_728, 1), (0.1, true))),
        (CONSTRAINED, ((8192, 16_777_216, 3), (0.4, false))),
    ] {
        assert_eq!((limits(&policy), temper(&policy)), expected);
    }
    assert_eq!(
        limits(&PoolingPolicy::default()),
        (DEFAULT_MIN_POOL_SIZE_BYTES, DEFAULT_MAX_POOL_SIZE_BYTES, DEFAULT_MIN_ACCESS_FREQUENCY)
    );
}

#[test]
fn both_size_limits_are_inclusive() {
    for (policy, shape, elem_size, expected) in [
        (DEFAULT, &[4095][..], 1, false),
        (DEFAULT, &[32, 32], 4, true),
        (DEFAULT, &[4096, 4096], 4, true),
        (DEFAULT, &[67_108_865], 1, false),
        (DEFAULT, &[], 4096, true),
        (DEFAULT, &[1000, 0], 8, false),
        (DEFAULT, &[5000], 0, false),
        (CONSERVATIVE, &[16_383], 1, false),
        (CONSERVATIVE, &[2048], 8, true),
        (AGGRESSIVE, &[256], 4, true),
        (AGGRESSIVE, &[134_217_729], 1, false),
        (CONSTRAINED, &[16_777_216], 1, true),
    ] {
        assert_eq!(policy.should_pool(shape, elem_size), expected, "{shape:?} of {elem_size}");
    }
}

/// Each product would wrap to 4,096.
/// <https://github.com/mattconte/tlsf/issues/22>
#[test]
fn bug_13_a_size_that_overflows_is_not_pooled() {
    assert!(!DEFAULT.should_pool(&[(1 << (usize::BITS - 3)) + 512], 8));
    assert!(!DEFAULT.should_pool(&[(1 << (usize::BITS - 1)) + 2048, 2], 1));
    let everything = PoolingPolicy { min_size_bytes: 0, max_size_bytes: usize::MAX, ..DEFAULT };
    assert!(!everything.should_pool(&[usize::MAX, 2], 1));
    assert!(everything.should_pool(&[usize::MAX, 2, 0], 1));
}

#[test]
fn frequency_is_a_second_test() {
    for (policy, len, frequency, expected) in [
        (DEFAULT, 1000, 1, false),
        (DEFAULT, 1000, 2, true),
        (DEFAULT, 10, 100, false),
        (CONSERVATIVE, 5000, 4, false),
        (AGGRESSIVE, 200, 1, true),
    ] {
        assert_eq!(policy.should_pool_with_frequency(&[len], 8, frequency), expected);
    }
}

#[test]
fn pressure_tightens_and_plenty_relaxes() {
    for (base, ratios, expected) in [
        (DEFAULT, &[0.19][..], (8192, 33_554_432, 4)),
        (DEFAULT, &[0.2], (4096, 67_108_864, 2)),
        (DEFAULT, &[0.5], (4096, 67_108_864, 2)),
        (DEFAULT, &[0.51], (3072, 134_217_728, 2)),
        (DEFAULT, &[f64::NAN], (4096, 67_108_864, 2)),
        (DEFAULT, &[-1.0], (8192, 33_554_432, 4)),
        (DEFAULT, &[0.1, 0.1], (16_384, 16_777_216, 6)),
        (DEFAULT, &[0.1, 0.9], (7168, 67_108_864, 4)),
        (AGGRESSIVE, &[0.05], (2048, 67_108_864, 3)),
        (AGGRESSIVE, &[0.9], (0, 268_435_456, 1)),
        (CONSERVATIVE, &[0.0], (16_384, 33_554_432, 5)),
        (CONSTRAINED, &[1.0], (8192, 16_777_216, 3)),
        (DEFAULT, &[0.1; 100], (524_288, 524_288, 202)),
        (DEFAULT, &[0.9; 100], (0, usize::MAX, 2)),
    ] {
        let policy =
            ratios.iter().fold(base.clone(), |policy, &ratio| policy.with_memory_pressure(ratio));
        assert_eq!((limits(&policy), temper(&policy)), (expected, temper(&base)), "{ratios:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_chain_of_adjustments_puts_min_above_max(
        (a, b, shift) in (any::<usize>(), any::<usize>(), 0..usize::BITS),
        min_frequency in prop_oneof![Just(usize::MAX), 0..9_usize],
        ratios in prop::collection::vec(-0.5..1.0_f64, 0..100),
    ) {
        let (min_size_bytes, max_size_bytes) = (a.min(b) >> shift, a.max(b));
        let mut policy = PoolingPolicy { min_size_bytes, max_size_bytes, min_frequency, ..DEFAULT };
        for ratio in ratios {
            policy = policy.with_memory_pressure(ratio);
            assert!(policy.min_size_bytes <= policy.max_size_bytes);
            assert!(policy.min_frequency >= min_frequency);
        }
    }
}
