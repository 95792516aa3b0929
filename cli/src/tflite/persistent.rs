//! What the runtime keeps in the arena for as long as the model is loaded: the arena's *tail*.
//!
//! This follows the allocations of `micro_allocator.cc`, `micro_interpreter.cc` and each kernel's
//! `Init` and `Prepare`. Every one is rounded up as if the worst padding came before it. Where a
//! build option makes a struct larger, the larger size is used. So the sum errs upwards.

use super::RUNTIME_ALIGNMENT;
use super::attributes::Attributes;
use super::contents::{Contents, INT8, INT16, Node, Tensor, product};
use super::op::Op;
use super::scratch::{LSTM_CELL_STATE, fft_length, weight_sums};
use crate::target::{Kernels, Target, WordSize};
use std::collections::{HashMap, HashSet};

// The sizes of the runtime's structs, on 32 and on 64 bits.
/// The recording allocators, which are the larger ones, the planner and the options' allocator.
const ALLOCATORS: [u64; 2] = [136 + 52 + 44 + 8, 272 + 104 + 72 + 16];
const SUBGRAPH: [u64; 2] = [12, 24];
const EVAL_TENSOR: [u64; 2] = [12, 24];
const NODE: [u64; 2] = [32, 64];
const TENSOR: [u64; 2] = [40, 64];
const QUANTISATION: [u64; 2] = [12, 24];
const RESOURCE_TABLE: u64 = 16;
const RESOURCE: [u64; 2] = [20, 40];
/// `CompressionTensorData` and `LookupTableData`.
const COMPRESSED_TENSOR: [u64; 2] = [16, 32];
/// The largest of the decoders' states.
const DECODER: [u64; 2] = [40, 80];
const MATMUL_QUANTISATION: u64 = 28;
/// Of the signal library's ring buffers, without their samples.
const RING: [u64; 2] = [24, 40];
/// Of KISS FFT's two structs, without their twiddle factors.
const FFT_STATE: [u64; 2] = [276, 288];

/// One of the two tables of a 16-bit softmax.
const SOFTMAX_TABLE: u64 = 513 * 2;
/// The most that a kernel's struct grows in CMSIS-NN, and what an LSTM's does.
const CMSIS_DATA: [u64; 2] = [24, 32];
const CMSIS_LSTM_DATA: [u64; 2] = [224, 352];

/// Adds up allocations.
#[derive(Default)]
struct Tail(u64);

impl Tail {
    /// Adds `count` buffers of the kind that kernels get, which is aligned like a tensor.
    fn buffers(&mut self, count: u64, size: u64) {
        self.0 = self.0.saturating_add(product([
            count,
            size.div_ceil(RUNTIME_ALIGNMENT),
            RUNTIME_ALIGNMENT,
        ]));
    }

    fn buffer(&mut self, size: u64) {
        self.buffers(1, size);
    }

    /// Adds one of the structs that the runtime packs at the alignment of a word.
    fn packed(&mut self, size: u64, word: WordSize) {
        self.0 = self.0.saturating_add(size.next_multiple_of(word.bytes()));
    }

    /// Pads a run of packed structs, for the buffers that follow.
    fn align(&mut self) {
        self.0 =
            self.0.saturating_add(RUNTIME_ALIGNMENT - 1) / RUNTIME_ALIGNMENT * RUNTIME_ALIGNMENT;
    }
}

/// The bytes of a `TfLiteTensor` with its quantisation, which has a zero point for each scale.
pub(super) fn described_tensor(tensor: &Tensor, word: WordSize) -> u64 {
    let zero_points = (4 + 4 * tensor.scales).next_multiple_of(word.bytes());
    word.pick(TENSOR) + if tensor.scales > 0 { word.pick(QUANTISATION) + zero_points } else { 0 }
}

/// The tail of a model whose kernels make `scratch_requests`, under the embedded plan `offsets`.
pub(super) fn persistent(
    model: &Contents,
    offsets: Option<&[Option<u64>]>,
    scratch_requests: u64,
    target: Target,
) -> u64 {
    let (word, mut tail) = (target.word, Tail::default());
    tail.buffer(word.pick(ALLOCATORS));
    resources(model, word, &mut tail);

    for subgraph in &model.subgraphs {
        let tensors = &model.tensors[subgraph.tensors.clone()];
        let (count, operators) = (tensors.len() as u64, subgraph.operators.len() as u64);
        tail.packed(
            word.pick(SUBGRAPH) + count * word.pick(EVAL_TENSOR) + operators * word.pick(NODE),
            word,
        );
        let compressed = tensors.iter().filter(|tensor| tensor.is_compressed).count() as u64;
        if compressed > 0 {
            tail.packed(compressed * word.pick(COMPRESSED_TENSOR) + count * word.bytes(), word);
        }
    }
    for op in model.nodes().filter_map(Node::op) {
        tail.packed(op.row().options, word);
    }
    tail.align();
    for node in model.nodes() {
        // A kernel with operands that it cannot use fails before it allocates any more.
        _ = kernel(node, target, &mut tail);
    }
    tail.buffer(scratch_requests * word.bytes());

    for subgraph in &model.subgraphs {
        for (local, index) in subgraph.tensors.clone().enumerate() {
            // The runtime looks up a variable of any subgraph by its index within that subgraph.
            let is_placed =
                offsets.is_some_and(|offsets| offsets[local].and(offsets[index]).is_some());
            if model.tensors[index].is_variable && !is_placed {
                tail.buffer(model.tensors[index].bytes());
            }
        }
    }
    for list in [&model.subgraphs[0].inputs, &model.subgraphs[0].outputs] {
        tail.buffer(list.len() as u64 * word.bytes());
        list.iter()
            .for_each(|&index| tail.packed(described_tensor(&model.tensors[index], word), word));
        tail.align();
    }
    tail.0
}

/// What one more operator of this kind adds to the tail, with an output and nothing for its operands.
pub(super) fn added_operator(op: Op, word: WordSize) -> u64 {
    let mut tail = Tail(word.pick(NODE));
    tail.packed(op.row().options, word);
    tail.buffer(word.pick(op.row().data));
    match op {
        Op::tensorheap_guard => tail.0,
        // A list of rows, and a copy of the output's shape.
        Op::GATHER => tail.0 + 2 * word.pick(EVAL_TENSOR) + 2 * RUNTIME_ALIGNMENT,
        Op::STRIDED_SLICE => tail.0 + 3 * word.pick(EVAL_TENSOR),
        _ => tail.0 + word.pick(EVAL_TENSOR),
    }
}

/// What a copy of the operator adds to the tail, with its output.
pub(super) fn copied_operator(node: Node<'_>, target: Target) -> u64 {
    let word = target.word;
    let mut tail = Tail(word.pick(NODE) + word.pick(EVAL_TENSOR));
    tail.packed(node.op().map_or(0, |op| op.row().options), word);
    _ = kernel(node, target, &mut tail);
    tail.0
}

/// The name of the resource variable that each handle stands for, by the handle's tensor.
pub(super) fn resource_names(model: &Contents) -> HashMap<usize, &str> {
    let named = model.nodes().filter_map(|node| match &node.operator.attributes {
        Attributes::Resource(name) => Some((*node.operator.outputs.first()?, &**name)),
        _ => None,
    });
    named.collect()
}

/// The table of resource variables, and the value of each, which its first assignment allocates.
fn resources(model: &Contents, word: WordSize, tail: &mut Tail) {
    let names = resource_names(model);
    if names.is_empty() {
        return;
    }
    tail.buffer(RESOURCE_TABLE);
    tail.buffer(names.values().collect::<HashSet<_>>().len() as u64 * word.pick(RESOURCE));
    let mut assigned = HashSet::new();
    for node in model.nodes().filter(|node| node.op() == Some(Op::ASSIGN_VARIABLE)) {
        if let [Some(handle), Some(value), ..] = node.operator.inputs[..]
            && names.get(&handle).is_some_and(|name| assigned.insert(name))
        {
            tail.buffer(model.tensors[value].bytes());
        }
    }
}

fn kernel(node: Node<'_>, target: Target, tail: &mut Tail) -> Option<()> {
    let (op, word, is_cmsis) =
        (node.op()?, target.word, target.build.kernels() == Kernels::CmsisNn);
    let is_esp = target.build.kernels() == Kernels::EspNn;
    let growth = match op {
        Op::UNIDIRECTIONAL_SEQUENCE_LSTM if is_cmsis => word.pick(CMSIS_LSTM_DATA),
        Op::FULLY_CONNECTED | Op::BATCH_MATMUL if is_cmsis => word.pick(CMSIS_DATA),
        Op::CONV_2D
        | Op::DEPTHWISE_CONV_2D
        | Op::TRANSPOSE_CONV
        | Op::AVERAGE_POOL_2D
        | Op::MAX_POOL_2D
        | Op::SOFTMAX
        | Op::SVDF
            if is_cmsis =>
        {
            2 * word.bytes()
        }
        // The index of its scratch.
        Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::SOFTMAX if is_esp => word.bytes(),
        _ => 0,
    };
    tail.buffer(word.pick(op.row().data) + growth);

    let own_shape = |tensor: &Tensor| 4 + 4 * tensor.shape.len() as u64;
    match op {
        // A multiplier and a shift for each channel.
        Op::CONV_2D | Op::TRANSPOSE_CONV => {
            tail.buffers(2, 4 * node.input(1)?.dimension_from_end(3)?)
        }
        Op::DEPTHWISE_CONV_2D => tail.buffers(2, 4 * node.input(1)?.dimension_from_end(0)?),
        Op::FULLY_CONNECTED => {
            let scales = node.input(1)?.scales;
            tail.buffers(if scales > 1 { 2 } else { 0 }, 4 * scales);
            tail.buffer(weight_sums(node, target.build)?);
        }
        Op::SVDF => tail.buffer(weight_sums(node, target.build)?),
        // A sum of up to 64 bits for each unit, for the two weight matrices of each of four gates.
        Op::UNIDIRECTIONAL_SEQUENCE_LSTM if is_cmsis => {
            let sum = if node.input(0)?.type_code == INT8 { 4 } else { 8 };
            tail.buffers(8, sum * node.input(LSTM_CELL_STATE)?.dimension_from_end(0)?);
        }
        Op::SOFTMAX if node.input(0)?.type_code == INT16 => tail.buffers(2, SOFTMAX_TABLE),
        Op::BATCH_MATMUL => {
            tail.buffer(own_shape(node.output(0)?));
            tail.buffer(MATMUL_QUANTISATION);
            let [left, right] = match node.operator.attributes {
                Attributes::Transposed(sides) => sides,
                _ => [false; 2],
            };
            // The kernel wants the left side as it is and the right side transposed.
            for (position, _) in
                [left, !right].into_iter().enumerate().filter(|&(_, is_copied)| is_copied)
            {
                let side = node.input(position)?;
                [word.pick(EVAL_TENSOR), own_shape(side), side.bytes()]
                    .into_iter()
                    .for_each(|size| tail.buffer(size));
            }
        }
        // These copy the shape of their output, to change it. RESHAPE does so only for a -1.
        Op::DEPTH_TO_SPACE
        | Op::SPACE_TO_DEPTH
        | Op::GATHER
        | Op::GATHER_ND
        | Op::L2_POOL_2D
        | Op::EMBEDDING_LOOKUP => tail.buffer(own_shape(node.output(0)?)),
        Op::RESHAPE if node.output(0)?.is_resized => tail.buffer(own_shape(node.output(0)?)),
        Op::TFLM_DECODE => {
            tail.buffer(node.operator.outputs.len() as u64 * word.bytes());
            for output in node.outputs() {
                tail.buffer(word.pick(DECODER));
                tail.buffer(if output.scales > 1 { output.scales } else { 0 });
            }
        }
        _ => signal_kernel(node, word, tail)?,
    }
    Some(())
}

fn signal_kernel(node: Node<'_>, word: WordSize, tail: &mut Tail) -> Option<()> {
    let (input, output) = (node.input(0)?, node.output(0)?);
    let frame = input.dimension_from_end(0)?;
    let channels = input.elements.checked_div(frame)?;
    // A ring holds each of its 16-bit samples twice.
    let ring = |samples: u64| product([samples, 4]).saturating_add(word.pick(RING));
    let mut rings = |samples: u64| {
        tail.buffers(2, product([channels, word.bytes()]));
        tail.buffers(channels, ring(samples));
    };
    match node.op()? {
        Op::SignalDelay => rings(frame + node.operator.attributes.number().unwrap_or(0)),
        Op::SignalFramer => {
            rings(
                output.dimension_from_end(0)?.next_multiple_of(node.operator.attributes.number()?),
            );
        }
        Op::SignalStacker => tail.buffer(ring(output.elements)),
        Op::SignalFilterBank => tail.buffer(product([output.elements.saturating_add(1), 8])),
        Op::SignalFilterBankSpectralSubtraction => tail.buffer(product([input.elements, 4])),
        Op::SignalOverlapAdd => {
            let channels = channels.checked_div(input.dimension_from_end(1)?)?;
            tail.buffer(product([channels, word.bytes()]));
            tail.buffers(channels, frame * input.element()?.0);
        }
        // Two and a half complex numbers for each pair of samples.
        Op::SignalRfft | Op::SignalIrfft => {
            tail.buffer(word.pick(FFT_STATE) + fft_length(node)? * 5 / 2 * input.element()?.0);
        }
        _ => {}
    }
    Some(())
}
