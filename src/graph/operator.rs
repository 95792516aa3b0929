//! An operator and its operands.

use crate::arena::TensorId;
use alloc::string::String;
use alloc::vec::Vec;

/// A node of a [`Graph`](super::Graph): a name and the tensors that it touches.
///
/// Each call appends. At run time, [`StepViews`](crate::arena::StepViews) gives the operands of
/// each kind by the positions that they have here.
#[derive(Clone, Debug)]
#[must_use = "an operator does nothing until it is given to `Graph::operator`"]
pub struct Operator {
    pub(super) name: String,
    pub(super) inputs: Vec<TensorId>,
    pub(super) outputs: Vec<TensorId>,
    pub(super) pairs: Vec<(TensorId, TensorId)>,
    /// As `(input, output, distance)`.
    pub(super) overlaps: Vec<(TensorId, TensorId, usize)>,
    pub(super) scratch: Vec<TensorId>,
}

impl Operator {
    /// An operator that touches nothing yet.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            name,
            inputs: Vec::new(),
            outputs: Vec::new(),
            pairs: Vec::new(),
            overlaps: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Adds tensors that it reads.
    pub fn reads(mut self, tensors: impl IntoIterator<Item = TensorId>) -> Self {
        self.inputs.extend(tensors);
        self
    }

    /// Adds tensors that it writes.
    pub fn writes(mut self, tensors: impl IntoIterator<Item = TensorId>) -> Self {
        self.outputs.extend(tensors);
        self
    }

    /// Adds a pair with the same element type and size, which its kernel sees as one view.
    ///
    /// `result` takes over the bytes of `source` if nothing needs those afterwards. Otherwise it
    /// gets its own, and the arena copies `source` there before the step.
    pub fn in_place(mut self, source: TensorId, result: TensorId) -> Self {
        self.pairs.push((source, result));
        self
    }

    /// Adds an input and an output that may share bytes, if the input starts at least `distance`
    /// bytes above the output. [`Overlap`](crate::plan::Overlap) explains the distance.
    ///
    /// The two are kept apart if anything needs `input` afterwards. Either way the kernel reaches
    /// them through [`StepViews::overlapping`](crate::arena::StepViews::overlapping), so do not
    /// list them in [`reads`](Self::reads) and [`writes`](Self::writes) as well.
    pub fn overlapping(mut self, input: TensorId, output: TensorId, distance: usize) -> Self {
        self.overlaps.push((input, output, distance));
        self
    }

    /// Adds state that it reads and changes. This counts as an in-place pair.
    pub fn updates(self, state: TensorId) -> Self {
        self.in_place(state, state)
    }

    /// Adds a tensor that it needs only while it runs, and that no other operator touches.
    pub fn scratch(mut self, tensor: TensorId) -> Self {
        self.scratch.push(tensor);
        self
    }

    /// The tensors that it reads and does not change.
    pub(super) fn read(&self) -> impl Iterator<Item = TensorId> {
        self.inputs.iter().copied().chain(self.overlaps.iter().map(|&(input, ..)| input))
    }

    /// The tensors whose earlier value it needs.
    pub(super) fn needed(&self) -> impl Iterator<Item = TensorId> {
        self.read().chain(self.pairs.iter().map(|&(source, _)| source))
    }

    /// The tensors that it gives a value.
    pub(super) fn results(&self) -> impl Iterator<Item = TensorId> {
        let paired = self.pairs.iter().map(|&(_, result)| result);
        let overlapping = self.overlaps.iter().map(|&(_, output, _)| output);
        self.outputs.iter().copied().chain(paired).chain(overlapping)
    }

    /// Every mention of a tensor.
    pub(super) fn operands(&self) -> impl Iterator<Item = TensorId> {
        self.needed().chain(self.results()).chain(self.scratch.iter().copied())
    }
}
