//! Random graphs against the shadow model.

use proptest::collection::vec;
use proptest::prelude::*;
use test_support::graph_model::check;

proptest! {
    #![proptest_config(crate::config(3000))]

    #[test]
    fn a_planned_run_equals_a_run_with_a_buffer_for_each_tensor(
        actions in vec((0..10_u8, any::<[usize; 3]>(), 0..40_usize), 0..24),
        alignment in prop_oneof![Just(1), Just(4), Just(16)],
        fast in prop_oneof![Just(0), 0..200_usize],
        reorder: bool,
    ) {
        check(actions, alignment, fast, reorder)?;
    }
}
