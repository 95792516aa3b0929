//! Generated networks of small kernels, run with overlaps and with a buffer for each tensor.

use proptest::collection::vec;
use proptest::prelude::*;
use std::ops::Range;
use tensorheap::arena::ElementType::U8;
use tensorheap::arena::{Arena, ArenaError, Fault, Memory, Plan, TensorId};
use tensorheap::graph::{Graph, GraphPlan, Operator};

/// A convolution over a row of bytes, which also adds a byte of a second tensor.
#[derive(Clone, Debug)]
struct Layer {
    input: usize,
    second: Option<usize>,
    window: usize,
    stride: usize,
    /// How many output bytes each position of the window gives.
    channels: usize,
    /// Whether it then runs in place, which makes two tensors of one buffer.
    is_negated: bool,
}

impl Layer {
    fn output_len(&self, input_len: usize) -> usize {
        input_len.div_ceil(self.stride) * self.channels
    }

    /// The input bytes that output byte `at` is made from.
    fn reads(&self, at: usize, input_len: usize) -> Range<usize> {
        let centre = at / self.channels * self.stride;
        centre.saturating_sub(self.window / 2)..input_len.min(centre + self.window / 2 + 1)
    }

    /// The least distance at which no write reaches a byte that the next output byte reads.
    fn distance(&self, input_len: usize) -> usize {
        let lead = |at: usize| at.saturating_sub(self.reads(at, input_len).start);
        (0..self.output_len(input_len)).map(lead).max().unwrap_or(0)
    }

    fn value(&self, at: usize, input: &[u8], second: &[u8]) -> u8 {
        let first = second.get(at % second.len().max(1)).copied().unwrap_or(0) ^ at as u8;
        let window = &input[self.reads(at, input.len())];
        window.iter().fold(first, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte))
    }
}

const INPUT_LEN: usize = 40;

fn input_bytes() -> Vec<u8> {
    (0..INPUT_LEN as u8).map(|index| index.wrapping_mul(index) ^ 0x5a).collect()
}

fn run_apart(layers: &[Layer]) -> Vec<u8> {
    let mut values = vec![input_bytes()];
    for layer in layers {
        let (input, second) =
            (&values[layer.input], layer.second.map_or(&[][..], |it| &values[it]));
        let value = |at| layer.value(at, input, second) ^ if layer.is_negated { 0xff } else { 0 };
        values.push((0..layer.output_len(input.len())).map(value).collect());
    }
    values.pop().unwrap()
}

struct Network {
    plan: GraphPlan,
    /// For each operator, its layer, or `None` if it negates.
    kernels: Vec<Option<Layer>>,
    output: TensorId,
}

/// Plans `layers`, with every distance cut by `shortfall`.
fn network(layers: &[Layer], shortfall: usize, mut graph: Graph) -> Network {
    let mut tensors = vec![(graph.input("x", U8, &[INPUT_LEN]), INPUT_LEN)];
    let mut kernels = Vec::new();
    for layer in layers {
        let (input, input_len) = tensors[layer.input];
        let len = layer.output_len(input_len);
        let mut output = graph.tensor("y", U8, &[len]);
        let distance = layer.distance(input_len).saturating_sub(shortfall);
        let operator = Operator::new("conv").overlapping(input, output, distance);
        graph.operator(operator.reads(layer.second.map(|second| tensors[second].0)));
        kernels.push(Some(layer.clone()));
        if layer.is_negated {
            let negated = graph.tensor("not y", U8, &[len]);
            graph.operator(Operator::new("not").in_place(output, negated));
            kernels.push(None);
            output = negated;
        }
        tensors.push((output, len));
    }
    let output = tensors[layers.len()].0;
    graph.output(output);
    Network { plan: crate::checked_plan(&graph).clone(), kernels, output }
}

impl Network {
    fn run(&self) -> Result<Vec<u8>, ArenaError> {
        let [mut main, mut fast] =
            [Memory::Main, Memory::Fast].map(|memory| vec![0xaa; self.plan.size(memory) + 15]);
        let mut arena = Arena::with_fast_memory(self.plan.arena_plan(), &mut main, &mut fast)?;
        arena.input::<u8>(TensorId::new(0))?.copy_from_slice(&input_bytes());
        arena.run(|mut step| {
            let Some(layer) = &self.kernels[step.operator().index()] else {
                step.in_place::<u8>(0)?.iter_mut().for_each(|byte| *byte = !*byte);
                return Ok(());
            };
            let second = step.input::<u8>(0).unwrap_or(&[]);
            let mut views = step.overlapping::<u8, u8>(0)?;
            assert!(matches!(step.overlapping::<u8, u8>(0), Err(ArenaError::AlreadyLent(_))));
            for at in 0..views.output().len() {
                views.output()[at] = layer.value(at, views.input(), second);
            }
            Ok(())
        })?;
        arena.output::<u8>(self.output).map(Vec::from)
    }
}

fn unaligned() -> Graph {
    let mut graph = Graph::new();
    graph.set_alignment(1);
    graph
}

fn layers() -> impl Strategy<Value = Vec<Layer>> {
    let back = || prop_oneof![4 => Just(0_usize), 1 => 0..4_usize];
    let second = prop::option::weighted(0.3, 0..4_usize);
    let layer = (back(), second, 1..8_usize, 1..4_usize, 1..3_usize, prop::bool::weighted(0.2));
    vec(layer, 1..9).prop_map(|rows| {
        let rows = rows.into_iter().enumerate();
        rows.map(|(newest, (back, second, window, stride, channels, is_negated))| Layer {
            input: newest.saturating_sub(back),
            second: second.map(|back| newest.saturating_sub(back)),
            window,
            stride,
            channels,
            is_negated,
        })
        .collect()
    })
}

proptest! {
    #![proptest_config(crate::config(1000))]

    #[test]
    fn a_run_with_overlaps_equals_a_run_with_a_buffer_for_each_tensor(
        layers in layers(),
        alignment in prop_oneof![Just(1), Just(4)],
        fast in prop_oneof![3 => Just(0), 1 => 0..60_usize],
        reorder: bool,
    ) {
        let mut graph = Graph::new();
        graph.set_alignment(alignment);
        graph.set_fast_memory(fast);
        graph.set_reordering(reorder);
        prop_assert_eq!(network(&layers, 0, graph).run()?, run_apart(&layers));
    }
}

fn smoothing() -> [Layer; 1] {
    [Layer { input: 0, second: None, window: 5, stride: 1, channels: 1, is_negated: false }]
}

#[test]
fn the_overlap_is_used_and_one_byte_too_close_gives_other_bytes() {
    let right = network(&smoothing(), 0, unaligned());
    assert_eq!(right.plan.size(Memory::Main), INPUT_LEN + 2);
    assert_eq!(right.run().unwrap(), run_apart(&smoothing()));
    assert_ne!(network(&smoothing(), 1, unaligned()).run().unwrap(), run_apart(&smoothing()));
}

#[test]
fn the_arena_refuses_an_overlap_that_is_too_close_or_that_a_plain_view_could_see() {
    let network = network(&smoothing(), 0, unaligned());
    let (plan, [x, y]) = (network.plan.arena_plan(), [0, 1].map(TensorId::new));
    let (step, further, input, output) = (plan.steps()[0], [(x, y, 3)], [x], [y]);
    for step in [
        step.overlapping(&further),
        step.reads(&input),
        step.overlapping(&[]).reads(&input).writes(&output),
    ] {
        assert_eq!(Plan::try_new(plan.tensors(), &[step]).unwrap_err().fault, Fault::Overlap);
    }
}
