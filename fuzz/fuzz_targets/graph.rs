//! Right graphs against a run with a buffer for each tensor. Any graph, and any hand-written plan,
//! is either refused or lends only views that are disjoint and inside its arena.
#![no_main]

use std::ops::Range;

use tensorheap::arena::ElementType::{self, F32, I16, U8, U64};
use tensorheap::arena::{Arena, Memory, OperatorId, Plan, Step, Tensor, TensorId};
use tensorheap::graph::{Graph, Operator};
use tensorheap::plan::{Budget, Planner};
use tensorheap_fuzz::Choices;
use test_support::graph_model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    choices.pick(&[right_graph, any_graph, any_plan])(choices);
});

fn right_graph(choices: &Choices) {
    let (alignment, fast) = (choices.pick(&[1, 4, 16]), choices.scaled(256));
    let reorder = choices.one_in(2);
    let action =
        || (choices.below(10) as u8, [(); 3].map(|()| choices.below(256)), choices.below(40));
    graph_model::check(choices.rest(32, action), alignment, fast, reorder).unwrap();
}

fn element(choices: &Choices) -> ElementType {
    choices.pick(&[U8, U8, I16, F32, U64])
}

fn shape(choices: &Choices) -> Vec<usize> {
    choices.some(2, || choices.wild(5) as usize)
}

fn alignment(choices: &Choices) -> usize {
    if choices.one_in(16) { choices.wild(20) as usize } else { 1 << choices.below(7) }
}

/// One of `count` tensors, or now and then one that does not exist.
fn id(choices: &Choices, count: usize) -> TensorId {
    TensorId::new(choices.wild(count.max(1)) as usize)
}

fn any_graph(choices: &Choices) {
    let (mut graph, mut count) = (Graph::new(), 0);
    graph.set_alignment(alignment(choices));
    graph.set_fast_memory(choices.wild(128) as usize);
    graph.set_reordering(choices.one_in(2));
    let nudge = choices.one_in(4).then(|| (choices.below(8), choices.wild(64)));
    choices.rest(40, || {
        let known = count;
        let old = || id(choices, known);
        let mut new = |graph: &mut Graph, kind| {
            let (element, shape) = (element(choices), &shape(choices));
            count += 1;
            match kind {
                0 => graph.input("input", element, shape),
                1 => graph.constant("constant", element, shape),
                2 => graph.state("state", element, shape),
                3 => graph.view("view", element, shape, old(), choices.wild(9) as usize),
                _ => graph.tensor("tensor", element, shape),
            }
        };
        match choices.below(12) {
            kind @ 0..5 => drop(new(&mut graph, kind)),
            5 => graph.output(old()),
            6 => graph.align(old(), alignment(choices)),
            7 => graph.keep_in(old(), choices.pick(&[Memory::Main, Memory::Fast])),
            _ => {
                let mut operator = Operator::new("operator").reads(choices.some(3, old));
                for _ in 0..choices.below(4) {
                    let result = if choices.one_in(3) { old() } else { new(&mut graph, 4) };
                    operator = match choices.below(4) {
                        0 | 1 => operator.writes([result]),
                        2 => operator.in_place(old(), result),
                        _ => operator.scratch(result),
                    };
                }
                graph.operator(operator);
            }
        }
    });

    let schedule = match graph.schedule() {
        Ok(schedule) => schedule,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let planner = Planner::new().with_budget(Budget::GREEDY);
    // Planning and placing can fail only where the sizes overflow.
    let buffers = schedule.buffers(Memory::Main);
    let is_small = buffers.iter().all(|buffer| buffer.size().max(buffer.alignment()) < 1 << 20);
    let Ok(found) = planner.plan(buffers) else { return assert!(!is_small) };
    let mut offsets = found.into_offsets();
    if let Some((at, offset)) = nudge.filter(|&(at, _)| at < offsets.len()) {
        offsets[at] = offset;
    }
    match schedule.place(&offsets) {
        Ok(plan) => run(Plan::new(plan.arena_plan().tensors(), plan.arena_plan().steps())),
        Err(error) => assert!(!is_small || nudge.is_some(), "{error}"),
    }
}

fn any_plan(choices: &Choices) {
    let shapes = choices.some(6, || shape(choices));
    let id = || id(choices, shapes.len());
    let tensors = Vec::from_iter(shapes.iter().map(|shape| {
        let element = element(choices);
        let offset = (choices.wild(16) as usize).wrapping_mul(element.size());
        let tensor = Tensor::new("tensor", element, shape);
        let tensor = match choices.below(8) {
            0..6 => tensor.at(Memory::Main, offset),
            6 => tensor.at(Memory::Fast, offset / 2),
            _ => tensor,
        };
        choices.some(2, || choices.below(6)).iter().fold(tensor, |tensor, role| match role {
            0 | 1 => tensor.input(),
            2 => tensor.output(),
            3 => tensor.state(),
            4 => tensor.view_of(id()),
            _ => tensor.with_alignment(alignment(choices)),
        })
    }));
    let operands = choices.rest(5, || {
        ([2, 2, 1].map(|most| choices.some(most, id)), choices.some(2, || (id(), id())))
    });
    let steps = Vec::from_iter(operands.iter().map(|([reads, writes, scratch], pairs)| {
        let step = Step::new(OperatorId::new(0), "step");
        step.reads(reads).writes(writes).in_place(pairs).scratch(scratch)
    }));
    match Plan::try_new(&tensors, &steps) {
        Ok(plan) => run(plan),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

/// Takes every view of every step, in an arena that may be too small.
fn run(plan: Plan<'_>) {
    let needed = [Memory::Main, Memory::Fast].map(|at| plan.size(at) + (plan.alignment(at) - 1));
    let [mut main, mut fast] = needed.map(|size| vec![0; size.min(1 << 12)]);
    let memories = [addresses(&main), addresses(&fast)];
    let Ok(mut arena) = Arena::with_fast_memory(plan, &mut main, &mut fast) else {
        return assert!(needed.iter().any(|&size| size > 1 << 12));
    };
    for (index, step) in plan.steps().iter().enumerate() {
        let mut views = arena.step(index).unwrap();
        let inputs = (0..step.inputs().len()).filter_map(|at| views.input::<u8>(at).ok());
        let mut lent: Vec<_> = inputs.map(addresses).collect();
        let mut exclusive = Vec::new();
        exclusive.extend((0..step.outputs().len()).map(|at| views.output::<u8>(at)));
        exclusive.extend((0..step.in_place_pairs().len()).map(|at| views.in_place(at)));
        exclusive.extend((0..step.scratch_tensors().len()).map(|at| views.scratch(at)));
        for view in exclusive.into_iter().map(Result::unwrap) {
            let new = addresses(view);
            assert!(lent.iter().all(|old| old.start.max(new.start) >= old.end.min(new.end)));
            lent.push(new);
            view.fill(1);
        }
        for view in lent.iter().filter(|view| !view.is_empty()) {
            assert!(memories.iter().any(|all| all.start <= view.start && view.end <= all.end));
        }
    }
}
