//! Graphs, their plans, and the manager.

mod errors;
mod lifetimes;
mod manager;
mod order;
mod overlaps;
mod shadow;
mod tiers;

use proptest::test_runner::{Config, RngSeed};
use std::ops::Range;
use tensorheap::arena::ElementType::U8;
use tensorheap::arena::{Memory, Plan, TensorId};
use tensorheap::graph::{Graph, GraphPlan, Operator};

fn config(cases: u32) -> Config {
    let cases = if cfg!(miri) { 3 } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Appends an operator that reads `inputs` and writes `size` new bytes, both named `name`.
fn apply(graph: &mut Graph, name: &str, inputs: &[TensorId], size: usize) -> TensorId {
    let output = graph.tensor(name, U8, &[size]);
    graph.operator(Operator::new(name).reads(inputs.iter().copied()).writes([output]));
    output
}

/// The plan of `graph`, once it has passed the arena's own check.
fn checked_plan(graph: &Graph) -> GraphPlan {
    let plan = graph.plan().unwrap();
    Plan::new(plan.arena_plan().tensors(), plan.arena_plan().steps());
    plan
}

fn arena_size(graph: &Graph) -> usize {
    checked_plan(graph).arena_plan().size(Memory::Main)
}

fn bytes_of(plan: &GraphPlan, id: TensorId) -> Range<usize> {
    let tensor = plan.arena_plan().tensors()[id.index()];
    let (_, offset) = tensor.place().unwrap();
    offset..offset + tensor.size()
}
