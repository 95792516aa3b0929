//! One step of a plan.

use super::TensorId;

/// An operator's index in its graph. It stays the same when a plan reorders the operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OperatorId(usize);

impl OperatorId {
    /// The id of the operator at `index`.
    pub const fn new(index: usize) -> Self {
        Self(index)
    }

    /// The operator's index.
    pub const fn index(self) -> usize {
        self.0
    }
}

/// A step in a [`Plan`](super::Plan): an operator and the tensors that it touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'p> {
    operator: OperatorId,
    name: &'p str,
    inputs: &'p [TensorId],
    outputs: &'p [TensorId],
    pairs: &'p [(TensorId, TensorId)],
    overlaps: &'p [(TensorId, TensorId, usize)],
    scratch: &'p [TensorId],
}

impl<'p> Step<'p> {
    /// A step that touches nothing yet.
    pub const fn new(operator: OperatorId, name: &'p str) -> Self {
        Self { operator, name, inputs: &[], outputs: &[], pairs: &[], overlaps: &[], scratch: &[] }
    }

    /// Sets the tensors that it reads.
    #[must_use]
    pub const fn reads(self, inputs: &'p [TensorId]) -> Self {
        Self { inputs, ..self }
    }

    /// Sets the tensors that it writes.
    #[must_use]
    pub const fn writes(self, outputs: &'p [TensorId]) -> Self {
        Self { outputs, ..self }
    }

    /// Sets the `(source, result)` pairs that it works on through one view each.
    ///
    /// The two have the same type and size. If they lie apart, the arena copies the source to the
    /// result first. A state tensor that is updated is paired with itself.
    #[must_use]
    pub const fn in_place(self, pairs: &'p [(TensorId, TensorId)]) -> Self {
        Self { pairs, ..self }
    }

    /// Sets the `(input, output, distance)` pairs whose output it may write over its input.
    ///
    /// The two lie apart, or else the input starts at least `distance` bytes above the output. The
    /// kernel reaches them through an [`OverlappingViews`](super::OverlappingViews), so they are
    /// not listed in [`reads`](Self::reads) and [`writes`](Self::writes).
    #[must_use]
    pub const fn overlapping(self, overlaps: &'p [(TensorId, TensorId, usize)]) -> Self {
        Self { overlaps, ..self }
    }

    /// Sets the tensors that it needs only while it runs.
    #[must_use]
    pub const fn scratch(self, scratch: &'p [TensorId]) -> Self {
        Self { scratch, ..self }
    }

    /// The operator that it runs.
    pub const fn operator(&self) -> OperatorId {
        self.operator
    }

    /// The operator's name.
    pub const fn name(&self) -> &'p str {
        self.name
    }

    /// The tensors that it reads, constants included.
    pub const fn inputs(&self) -> &'p [TensorId] {
        self.inputs
    }

    /// The tensors that it writes.
    pub const fn outputs(&self) -> &'p [TensorId] {
        self.outputs
    }

    /// Its in-place pairs, as `(source, result)`.
    pub const fn in_place_pairs(&self) -> &'p [(TensorId, TensorId)] {
        self.pairs
    }

    /// Its overlapping pairs, as `(input, output, distance)`.
    pub const fn overlapping_pairs(&self) -> &'p [(TensorId, TensorId, usize)] {
        self.overlaps
    }

    /// Its scratch tensors.
    pub const fn scratch_tensors(&self) -> &'p [TensorId] {
        self.scratch
    }

    /// The `index`th tensor that it changes: outputs, in-place results, the outputs of overlapping
    /// pairs, and then scratch.
    pub(super) const fn changed(&self, index: usize) -> Option<TensorId> {
        let (outputs, paired, results) =
            (self.outputs.len(), self.first_overlapping(), self.results());
        if index < outputs {
            Some(self.outputs[index])
        } else if index < paired {
            Some(self.pairs[index - outputs].1)
        } else if index < results {
            Some(self.overlaps[index - paired].1)
        } else if index - results < self.scratch.len() {
            Some(self.scratch[index - results])
        } else {
            None
        }
    }

    /// Where the outputs of overlapping pairs begin among the tensors that it changes.
    pub(super) const fn first_overlapping(&self) -> usize {
        self.outputs.len() + self.pairs.len()
    }

    /// How many of the tensors that it changes keep a value afterwards.
    pub(super) const fn results(&self) -> usize {
        self.first_overlapping() + self.overlaps.len()
    }
}
