//! The description of a graph, as its user gives it.

use super::Operator;
use crate::arena::{ElementType, Memory, OperatorId, TensorId};
use alloc::string::String;
use alloc::vec::Vec;

/// Where a tensor's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Computed,
    Input,
    Constant,
    State,
    View { base: TensorId, offset: usize },
}

#[derive(Clone, Debug)]
pub(super) struct Declared {
    pub(super) name: String,
    pub(super) element: ElementType,
    pub(super) shape: Vec<usize>,
    pub(super) kind: Kind,
}

/// What can be said of a tensor after it is declared.
#[derive(Clone, Copy, Debug)]
pub(super) enum Attribute {
    Output,
    Alignment(usize),
    Memory(Memory),
}

/// Tensors, and the operators that read and write them, in the order in which they run.
///
/// Building cannot fail: mistakes are reported, by name, when the graph is planned. Ids count from
/// 0 in the order of the calls. A tensor that nothing touches takes no space.
///
/// ```
/// use tensorheap::arena::{ElementType::I8, Memory};
/// use tensorheap::graph::{Graph, Operator};
///
/// let mut graph = Graph::new();
/// let image = graph.input("image", I8, &[32, 32]);
/// let weights = graph.constant("weights", I8, &[16, 1024]);
/// let flat = graph.view("flat", I8, &[1024], image, 0);
/// let scores = graph.tensor("scores", I8, &[16]);
/// graph.operator(Operator::new("dense").reads([flat, weights]).writes([scores]));
/// graph.output(scores);
///
/// assert_eq!(graph.plan()?.size(Memory::Main), 1024 + 16);
/// # Ok::<(), tensorheap::graph::GraphError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    pub(super) tensors: Vec<Declared>,
    pub(super) attributes: Vec<(TensorId, Attribute)>,
    pub(super) operators: Vec<Operator>,
    pub(super) alignment: usize,
    pub(super) reorder: bool,
    pub(super) fast_capacity: usize,
}

impl Graph {
    /// An empty graph, with an alignment of 16, a fixed order and no fast memory.
    pub const fn new() -> Self {
        Self {
            tensors: Vec::new(),
            attributes: Vec::new(),
            operators: Vec::new(),
            alignment: 16,
            reorder: false,
            fast_capacity: 0,
        }
    }

    /// Declares a tensor that an operator writes, or uses as scratch.
    pub fn tensor(
        &mut self,
        name: impl Into<String>,
        element: ElementType,
        shape: &[usize],
    ) -> TensorId {
        self.declare(name.into(), element, shape, Kind::Computed)
    }

    /// Declares a tensor that the caller fills before each run. Its bytes are reused once it has
    /// been read for the last time, unless it is an [`output`](Self::output) too.
    pub fn input(
        &mut self,
        name: impl Into<String>,
        element: ElementType,
        shape: &[usize],
    ) -> TensorId {
        self.declare(name.into(), element, shape, Kind::Input)
    }

    /// Declares a tensor that lives outside the arena, such as weights in flash.
    pub fn constant(
        &mut self,
        name: impl Into<String>,
        element: ElementType,
        shape: &[usize],
    ) -> TensorId {
        self.declare(name.into(), element, shape, Kind::Constant)
    }

    /// Declares a tensor that starts as zeroes and keeps its value between runs. Any number of
    /// operators may write it, and those that touch it keep their order around each write.
    pub fn state(
        &mut self,
        name: impl Into<String>,
        element: ElementType,
        shape: &[usize],
    ) -> TensorId {
        self.declare(name.into(), element, shape, Kind::State)
    }

    /// Declares another name for the bytes of `base` from `offset` on: a reshape or a slice.
    ///
    /// `base` lives as long as any view of it is needed. Operators may write separate views of one
    /// tensor, which concatenates them without a copy.
    pub fn view(
        &mut self,
        name: impl Into<String>,
        element: ElementType,
        shape: &[usize],
        base: TensorId,
        offset: usize,
    ) -> TensorId {
        self.declare(name.into(), element, shape, Kind::View { base, offset })
    }

    fn declare(
        &mut self,
        name: String,
        element: ElementType,
        shape: &[usize],
        kind: Kind,
    ) -> TensorId {
        self.tensors.push(Declared { name, element, shape: shape.into(), kind });
        TensorId::new(self.tensors.len() - 1)
    }

    /// Appends an operator. It must come after those that write what it reads.
    pub fn operator(&mut self, operator: Operator) -> OperatorId {
        self.operators.push(operator);
        OperatorId::new(self.operators.len() - 1)
    }

    /// Keeps `tensor` until the end of the run, for the caller to read.
    pub fn output(&mut self, tensor: TensorId) {
        self.attributes.push((tensor, Attribute::Output));
    }

    /// Aligns one tensor to at least `alignment`, a power of two.
    pub fn align(&mut self, tensor: TensorId, alignment: usize) {
        self.attributes.push((tensor, Attribute::Alignment(alignment)));
    }

    /// Keeps `tensor` in `memory`, as a DMA engine may require. For a view, that holds for all of
    /// its base. The last call counts.
    pub fn keep_in(&mut self, tensor: TensorId, memory: Memory) {
        self.attributes.push((tensor, Attribute::Memory(memory)));
    }

    /// Sets the least alignment of every tensor but views: a power of two. A tensor is always
    /// aligned for its elements, and its size is rounded up to its alignment.
    pub fn set_alignment(&mut self, alignment: usize) {
        self.alignment = alignment;
    }

    /// Sets whether independent operators may run in another order, if that lowers the peak.
    pub fn set_reordering(&mut self, reorder: bool) {
        self.reorder = reorder;
    }

    /// Gives the graph `capacity` bytes of [`Memory::Fast`]. The tensors with the most reads and
    /// writes for each step of their lives go there first. The rest go to [`Memory::Main`].
    pub fn set_fast_memory(&mut self, capacity: usize) {
        self.fast_capacity = capacity;
    }

    pub(super) fn name(&self, tensor: TensorId) -> String {
        self.tensors[tensor.index()].name.clone()
    }
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}
