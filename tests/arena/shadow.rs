//! Random plans, most of them wrong, against a model that tracks who owns each byte.

use crate::STEP;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::ops::Range;
use tensorheap::arena::{Arena, ArenaError, ElementType, Memory, Plan, Tensor, TensorId};

const TENSORS: usize = 4;
const SIZE: usize = 24;

/// The tensors that a step reads, and those that it writes.
type Operands = (Vec<TensorId>, Vec<TensorId>);

/// Whether the steps are right, if tensor 0 is the input.
fn is_right(ranges: &[Range<usize>], steps: &[Operands]) -> bool {
    let mut owners = [None; SIZE];
    owners[ranges[0].clone()].fill(Some(TensorId::new(0)));
    steps.iter().all(|(reads, writes)| {
        let mut in_use = [false; SIZE];
        let bytes = |id: TensorId| ranges[id.index()].clone().map(move |byte| (id, byte));
        reads.iter().copied().flat_map(bytes).all(|(id, byte)| {
            in_use[byte] = true;
            owners[byte] == Some(id)
        }) && writes.iter().copied().flat_map(bytes).all(|(id, byte)| {
            owners[byte] = Some(id);
            !std::mem::replace(&mut in_use[byte], true)
        })
    })
}

fn ids() -> impl Strategy<Value = Vec<TensorId>> {
    vec((0..TENSORS).prop_map(TensorId::new), 0..3)
}

proptest! {
    #![proptest_config(Config {
        cases: if cfg!(miri) { 20 } else { 20_000 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn exactly_the_right_plans_are_accepted_and_they_keep_every_value(
        ranges in vec((0..SIZE - 4, 0..5_usize).prop_map(|(at, len)| at..at + len), TENSORS),
        operands in vec((ids(), ids()), 0..5),
    ) {
        let shapes: Vec<_> = ranges.iter().map(|range| [range.len()]).collect();
        let mut tensors: Vec<_> = (ranges.iter().zip(&shapes))
            .map(|(range, shape)| Tensor::new("", ElementType::U8, shape).at(Memory::Main, range.start))
            .collect();
        tensors[0] = tensors[0].input();
        let steps: Vec<_> = operands.iter().map(|(reads, writes)| STEP.reads(reads).writes(writes)).collect();
        let plan = Plan::try_new(&tensors, &steps);
        prop_assert_eq!(plan.is_ok(), is_right(&ranges, &operands), "{:?}", plan.err());

        if let Ok(plan) = plan {
            let mut memory = [0xff; SIZE];
            let mut arena = Arena::new(plan, &mut memory)?;
            arena.input::<u8>(TensorId::new(0))?.fill(0);
            arena.run(|mut views| {
                for (position, id) in views.step().outputs().iter().enumerate() {
                    views.output::<u8>(position)?.fill(id.index() as u8);
                }
                for (position, id) in views.step().inputs().iter().enumerate() {
                    assert!(views.input::<u8>(position)?.iter().all(|&byte| byte == id.index() as u8));
                }
                Ok::<_, ArenaError>(())
            })?;
        }
    }
}
