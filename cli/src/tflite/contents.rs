//! What we read of a model. Tensors are numbered through all subgraphs, as in an embedded plan.

use super::attributes::Attributes;
use super::kind::Kind;
use super::op::Op;
use crate::error::quoted;
use crate::target::Libraries;
use std::ops::Range;
use tensorheap::arena::ElementType;

// The codes of element types in a model.
pub(super) const FLOAT32: u8 = 0;
pub(super) const FLOAT16: u8 = 1;
pub(super) const INT32: u8 = 2;
pub(super) const UINT8: u8 = 3;
pub(super) const INT16: u8 = 7;
pub(super) const INT8: u8 = 9;
pub(super) const INT4: u8 = 17;

pub(crate) struct Contents {
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) kinds: Vec<Kind>,
    /// The first is the one that the application runs. There is at least one.
    pub(crate) subgraphs: Vec<Subgraph>,
    /// The embedded plan: each tensor's offset, or `None` where the runtime chooses.
    pub(crate) embedded: Option<Vec<Option<u64>>>,
    /// The libraries that the embedded plan says that its overlaps are for.
    pub(crate) overlapped_for: Option<Libraries>,
    /// Data that the model keeps outside its flatbuffer, if there is any.
    pub(super) outside: Option<String>,
    /// Whether something that we do not rewrite may refer to operators by their position.
    pub(super) has_fixed_order: bool,
}

pub(crate) struct Tensor {
    pub(crate) name: String,
    pub(crate) shape: Vec<i32>,
    /// The product of `shape`, or `u64::MAX` if that overflows. A negative dimension counts as 0.
    pub(super) elements: u64,
    pub(super) type_code: u8,
    /// How many quantisation scales it has.
    pub(super) scales: u64,
    /// The bits of its first scale, and its first zero point.
    pub(super) quantisation: (u32, i64),
    /// Where its values are in the file.
    pub(super) data: Range<usize>,
    pub(super) is_constant: bool,
    pub(super) is_compressed: bool,
    pub(crate) is_variable: bool,
    /// Whether it is the handle of a resource variable, which its kernel keeps out of the arena.
    pub(crate) is_handle: bool,
    pub(super) is_dynamic: bool,
    /// Whether a kernel gives it another shape than the stored one.
    pub(super) is_resized: bool,
}

pub(crate) struct Subgraph {
    pub(super) name: String,
    pub(super) tensors: Range<usize>,
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
    pub(crate) operators: Vec<Operator>,
}

pub(crate) struct Operator {
    /// `None` is an optional input that is left out.
    pub(crate) inputs: Vec<Option<usize>>,
    pub(crate) outputs: Vec<usize>,
    pub(crate) intermediates: Vec<usize>,
    pub(super) attributes: Attributes,
    /// An index into [`Contents::kinds`].
    pub(crate) kind: usize,
}

/// An operator, with the model that its indices point into.
#[derive(Clone, Copy)]
pub(super) struct Node<'m> {
    pub(super) model: &'m Contents,
    pub(super) operator: &'m Operator,
}

impl Contents {
    /// The operators of all subgraphs.
    pub(super) fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let operators = self.subgraphs.iter().flat_map(|subgraph| &subgraph.operators);
        operators.map(|operator| Node { model: self, operator })
    }

    pub(super) fn node(&self, subgraph: usize, index: usize) -> Node<'_> {
        Node { model: self, operator: &self.subgraphs[subgraph].operators[index] }
    }

    /// For each tensor, how often something writes it: an operator, or the caller of a subgraph.
    pub(super) fn writes(&self) -> Vec<usize> {
        let mut writes = vec![0; self.tensors.len()];
        let operators = self.nodes().map(|node| node.operator);
        let outputs = operators.flat_map(|it| it.outputs.iter().chain(&it.intermediates));
        let inputs = self.subgraphs.iter().flat_map(|subgraph| &subgraph.inputs);
        outputs.chain(inputs).for_each(|&tensor| writes[tensor] += 1);
        writes
    }

    pub(super) fn mention_tensor(&self, index: usize) -> String {
        format!("tensor {index} ({})", quoted(&self.tensors[index].name))
    }

    pub(super) fn mention_subgraph(&self, index: usize) -> String {
        format!("subgraph {index} ({})", quoted(&self.subgraphs[index].name))
    }
}

impl<'m> Node<'m> {
    pub(super) fn kind(self) -> &'m Kind {
        &self.model.kinds[self.operator.kind]
    }

    pub(super) fn op(self) -> Option<Op> {
        self.kind().op
    }

    pub(super) fn input(self, position: usize) -> Option<&'m Tensor> {
        Some(&self.model.tensors[(*self.operator.inputs.get(position)?)?])
    }

    pub(super) fn output(self, position: usize) -> Option<&'m Tensor> {
        Some(&self.model.tensors[*self.operator.outputs.get(position)?])
    }

    pub(super) fn inputs(self) -> impl Iterator<Item = &'m Tensor> {
        self.operator.inputs.iter().flatten().map(|&index| &self.model.tensors[index])
    }

    pub(super) fn outputs(self) -> impl Iterator<Item = &'m Tensor> {
        self.operator.outputs.iter().map(|&index| &self.model.tensors[index])
    }
}

/// The product of `factors`, or `u64::MAX` if that overflows.
pub(super) fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

impl Tensor {
    pub(super) fn set_shape(&mut self, shape: Vec<i32>) {
        self.elements = product(shape.iter().map(|&dimension| dimension.max(0) as u64));
        self.shape = shape;
    }

    /// Its dimensions, if it has exactly `N` and all are positive.
    pub(super) fn dimensions<const N: usize>(&self) -> Option<[u64; N]> {
        let shape = <[i32; N]>::try_from(&self.shape[..]).ok()?;
        shape.iter().all(|&size| size > 0).then(|| shape.map(|size| size as u64))
    }

    /// The dimension that is `back` places before its last.
    pub(super) fn dimension_from_end(&self, back: usize) -> Option<u64> {
        u64::try_from(*self.shape.iter().nth_back(back)?).ok()
    }

    /// Its size, or `u64::MAX` if that overflows.
    pub(super) fn bytes(&self) -> u64 {
        product([self.elements, self.element().map_or(1, |(size, _)| size)])
    }

    /// Whether the runtime's planner gives it a place. A variable needs an embedded plan for that.
    pub(super) fn is_activation(&self) -> bool {
        !(self.is_constant || self.is_variable || self.is_handle)
    }

    /// The bytes in an element and our name for its type, if it has a fixed size.
    ///
    /// Types narrower than a byte count as a byte each, which is never too little.
    pub(crate) fn element(&self) -> Option<(u64, Option<ElementType>)> {
        let known = |element: ElementType| Some((element.size() as u64, Some(element)));
        match self.type_code {
            0 => known(ElementType::F32),
            1 => known(ElementType::F16),
            2 => known(ElementType::I32),
            3 => known(ElementType::U8),
            4 => known(ElementType::I64),
            6 => known(ElementType::Bool),
            7 => known(ElementType::I16),
            9 => known(ElementType::I8),
            10 => known(ElementType::F64),
            12 => known(ElementType::U64),
            15 => known(ElementType::U32),
            16 => known(ElementType::U16),
            18 => known(ElementType::Bf16),
            8 => Some((8, None)),            // complex64
            11 => Some((16, None)),          // complex128
            13 => Some((4, None)),           // the handle of a resource
            17 | 19..=22 => Some((1, None)), // int4, int2, uint4 and the 8-bit floats
            _ => None,
        }
    }
}
