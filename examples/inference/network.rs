//! A residual network with fixed, untrained weights, and two ways to run it.

use crate::kernels::{self, Convolution};
use tensorheap::arena::ElementType::{F32, U8};
use tensorheap::arena::{Arena, ArenaError, TensorId};
use tensorheap::graph::{Graph, Operator};

pub const SIDE: usize = 32;
pub const CLASSES: usize = 4;
pub type Frame = [u8; SIDE * SIDE];

enum Kernel {
    Normalise,
    Convolve(Convolution, Vec<f32>),
    Relu,
    /// Adds the result of an earlier layer.
    Add(usize),
    Average,
    Dense(Vec<f32>),
}

/// An operator, which reads the result of the one before it.
struct Layer {
    kernel: Kernel,
    result: TensorId,
    side: usize,
    channels: usize,
}

pub struct Network {
    pub graph: Graph,
    frame: TensorId,
    /// In the order of the graph's operators.
    layers: Vec<Layer>,
}

/// Describing the network.
impl Network {
    pub fn new() -> Self {
        let mut graph = Graph::new();
        let frame = graph.input("frame", U8, &[SIDE, SIDE]);
        let mut network = Self { graph, frame, layers: Vec::new() };
        network.push("normalise", Kernel::Normalise, SIDE, 1);
        for (filters, stride) in [(8, 1), (16, 2)] {
            network.convolve(filters, stride);
            network.in_place("relu", Kernel::Relu);
            let shortcut = network.layers.len() - 1;
            network.convolve(filters, 1);
            network.in_place("relu", Kernel::Relu);
            network.convolve(filters, 1);
            network.in_place("add", Kernel::Add(shortcut));
            network.in_place("relu", Kernel::Relu);
        }
        let channels = network.last().channels;
        network.push("average", Kernel::Average, 1, channels);
        network.push("dense", Kernel::Dense(network.weights(CLASSES, channels)), 1, CLASSES);
        network.graph.output(network.last().result);
        network
    }

    fn last(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    /// Noise that keeps values at about the same scale from layer to layer.
    fn weights(&self, outputs: usize, inputs: usize) -> Vec<f32> {
        let mut state = self.layers.len() as u32;
        let mut next = || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            state as i32 as f32 / i32::MAX as f32 * (6.0 / inputs as f32).sqrt()
        };
        (0..outputs * inputs).map(|_| next()).collect()
    }

    fn convolve(&mut self, filters: usize, stride: usize) {
        let &Layer { side, channels, .. } = self.last();
        let convolution = Convolution { side, channels, stride };
        let weights = self.weights(filters, convolution.patch_len());
        self.push("conv", Kernel::Convolve(convolution, weights), side / stride, filters);
    }

    fn in_place(&mut self, name: &str, kernel: Kernel) {
        self.push(name, kernel, self.last().side, self.last().channels);
    }

    fn push(&mut self, name: &str, kernel: Kernel, side: usize, channels: usize) {
        let name = format!("{name}{}", self.layers.len());
        let previous = self.layers.last().map_or(self.frame, |layer| layer.result);
        let result = self.graph.tensor(&name, F32, &[side, side, channels]);
        let operator = Operator::new(&name);
        let operator = match kernel {
            Kernel::Relu => operator.in_place(previous, result),
            Kernel::Add(layer) => {
                operator.in_place(previous, result).reads([self.layers[layer].result])
            }
            Kernel::Convolve(convolution, _) => {
                let patch = self.graph.tensor(name + ".patch", F32, &[convolution.patch_len()]);
                operator.reads([previous]).writes([result]).scratch(patch)
            }
            _ => operator.reads([previous]).writes([result]),
        };
        self.graph.operator(operator);
        self.layers.push(Layer { kernel, result, side, channels });
    }
}

/// Running it.
impl Network {
    pub fn run_in(
        &self,
        arena: &mut Arena<'_>,
        frame: &Frame,
    ) -> Result<[f32; CLASSES], ArenaError> {
        arena.input(self.frame)?.copy_from_slice(frame);
        arena.run(|mut step| {
            match &self.layers[step.operator().index()].kernel {
                Kernel::Normalise => kernels::normalise(step.input(0)?, step.output(0)?),
                Kernel::Convolve(convolution, weights) => {
                    convolution.run(step.input(0)?, weights, step.scratch(0)?, step.output(0)?);
                }
                Kernel::Relu => kernels::relu(step.in_place(0)?),
                Kernel::Add(_) => kernels::add(step.in_place(0)?, step.input(0)?),
                Kernel::Average => kernels::average(step.input(0)?, step.output(0)?),
                Kernel::Dense(weights) => kernels::dense(step.input(0)?, weights, step.output(0)?),
            }
            Ok(())
        })?;
        let scores = arena.output(self.last().result)?;
        Ok(std::array::from_fn(|class| scores[class]))
    }

    /// The scores, and the bytes in all the buffers.
    pub fn run_with_a_buffer_for_each_tensor(&self, frame: &Frame) -> ([f32; CLASSES], usize) {
        let mut results = Vec::<Vec<f32>>::new();
        let mut size = frame.len();
        for Layer { kernel, side, channels, .. } in &self.layers {
            let input = results.last().map_or(&[][..], Vec::as_slice);
            let mut output = match kernel {
                Kernel::Relu | Kernel::Add(_) => input.to_vec(),
                _ => vec![0.0; side * side * channels],
            };
            match kernel {
                Kernel::Normalise => kernels::normalise(frame, &mut output),
                Kernel::Convolve(convolution, weights) => {
                    let mut patch = vec![0.0; convolution.patch_len()];
                    convolution.run(input, weights, &mut patch, &mut output);
                    size += size_of_val(patch.as_slice());
                }
                Kernel::Relu => kernels::relu(&mut output),
                Kernel::Add(layer) => kernels::add(&mut output, &results[*layer]),
                Kernel::Average => kernels::average(input, &mut output),
                Kernel::Dense(weights) => kernels::dense(input, weights, &mut output),
            }
            size += size_of_val(output.as_slice());
            results.push(output);
        }
        (std::array::from_fn(|class| results[results.len() - 1][class]), size)
    }
}
