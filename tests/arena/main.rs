//! Hand-written plans, right and wrong.

mod shadow;
mod views;
mod wrong_plans;

use tensorheap::arena::ElementType::U8;
use tensorheap::arena::{Memory, OperatorId, Step, Tensor, TensorId};

const A: TensorId = TensorId::new(0);
const B: TensorId = TensorId::new(1);
const C: TensorId = TensorId::new(2);
const D: TensorId = TensorId::new(3);

const STEP: Step<'static> = Step::new(OperatorId::new(0), "step");

/// Eight bytes at `offset`.
const fn bytes(name: &'static str, offset: usize) -> Tensor<'static> {
    Tensor::new(name, U8, &[8]).at(Memory::Main, offset)
}
