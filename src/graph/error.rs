//! What can be wrong with a graph, and why a manager refuses one.

use crate::arena::TensorId;
use crate::plan::Violation;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

/// A mistake in a [`Graph`](super::Graph). Tensors and operators are given by name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum GraphError {
    /// The id is not from this graph, or it is the base of a view and not declared before it.
    UnknownTensor(TensorId),
    /// An alignment is not a power of two. It is that of `tensor`, or else of the graph.
    #[non_exhaustive]
    BadAlignment { alignment: usize, tensor: Option<String> },
    /// The size of `tensor`, or the total up to it, is more than this target can address.
    #[non_exhaustive]
    Overflow { tensor: String },
    /// The view `tensor` reaches outside `base`, or starts at an offset that breaks its alignment.
    #[non_exhaustive]
    BadView { tensor: String, base: String },
    /// `operator` writes `tensor`, which is an input or a constant.
    #[non_exhaustive]
    ReadOnly { tensor: String, operator: String },
    /// The constant `tensor` is an output or the source of a pair, which must be in the arena.
    #[non_exhaustive]
    NotInArena { tensor: String },
    /// `first` and `second` both write bytes of `tensor`.
    #[non_exhaustive]
    WrittenTwice { tensor: String, first: String, second: String },
    /// Some of `tensor` is never written, though `reader` reads it or, if none, it is an output.
    #[non_exhaustive]
    NeverWritten { tensor: String, reader: Option<String> },
    /// `tensor` is written in so many parts, and read so often, that the graph passes its limit of
    /// ten million extra dependencies. One read of a tensor with `n` writers adds `n - 1`.
    #[non_exhaustive]
    TooManyParts { tensor: String },
    /// `reader` reads `tensor`, but comes before `writer`.
    #[non_exhaustive]
    ReadBeforeWritten { tensor: String, reader: String, writer: String },
    /// `operator` needs `tensor`, which depends on the operator's own results.
    #[non_exhaustive]
    Cycle { tensor: String, operator: String },
    /// `operator` pairs `source` with `result`, which has another element type or size.
    #[non_exhaustive]
    UnequalPair { source: String, result: String, operator: String },
    /// `tensor` is scratch of `operator`, but is also state, read or an output.
    #[non_exhaustive]
    SharedScratch { tensor: String, operator: String },
    /// `operator` changes the state `tensor` and has the same bytes as another operand too.
    #[non_exhaustive]
    StateConflict { tensor: String, operator: String },
    /// The tensors kept in fast memory take `needed` bytes; `tensor` is one that lies too high.
    #[non_exhaustive]
    FastMemoryFull { tensor: String, needed: u64, capacity: usize },
    /// The offsets given to [`Schedule::place`](super::Schedule::place) are not a valid plan.
    BadOffsets(Violation),
}

impl fmt::Display for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownTensor(id) => write!(f, "tensor {} is not in this graph", id.index()),
            Self::BadAlignment { alignment, tensor } => {
                write!(f, "the alignment {alignment} ")?;
                if let Some(tensor) = tensor {
                    write!(f, "of tensor {tensor:?} ")?;
                }
                f.write_str("is not a power of two")
            }
            Self::Overflow { tensor } => write!(f, "the size overflows at tensor {tensor:?}"),
            Self::BadView { tensor, base } => {
                write!(f, "view {tensor:?} is misaligned or does not lie within {base:?}")
            }
            Self::ReadOnly { tensor, operator } => {
                write!(f, "operator {operator:?} writes {tensor:?}, an input or a constant")
            }
            Self::NotInArena { tensor } => {
                write!(f, "the constant {tensor:?} cannot be an output or an in-place source")
            }
            Self::WrittenTwice { tensor, first, second } => {
                write!(f, "tensor {tensor:?} is written twice: by {first:?} and by {second:?}")
            }
            Self::NeverWritten { tensor, reader: Some(reader) } => {
                write!(f, "operator {reader:?} reads {tensor:?}, which is never fully written")
            }
            Self::NeverWritten { tensor, reader: None } => {
                write!(f, "the output {tensor:?} is never fully written")
            }
            Self::TooManyParts { tensor } => {
                write!(f, "tensor {tensor:?} is read too often for the parts that it has")
            }
            Self::ReadBeforeWritten { tensor, reader, writer } => {
                write!(f, "operator {reader:?} reads {tensor:?} before {writer:?} writes it")
            }
            Self::Cycle { tensor, operator } => {
                write!(f, "operator {operator:?} is on a cycle through tensor {tensor:?}")
            }
            Self::UnequalPair { source, result, operator } => {
                write!(f, "operator {operator:?} turns {source:?} into {result:?} in place, ")?;
                f.write_str("but they differ in type or size")
            }
            Self::SharedScratch { tensor, operator } => {
                write!(f, "tensor {tensor:?} is scratch of {operator:?}, but its value is kept")
            }
            Self::StateConflict { tensor, operator } => {
                write!(f, "operator {operator:?} changes the state {tensor:?} and has it as ")?;
                f.write_str("another operand too; list it once, as an update")
            }
            Self::FastMemoryFull { tensor, needed, capacity } => {
                write!(f, "{tensor:?} and the other tensors kept in fast memory need {needed} ")?;
                write!(f, "bytes, but it has {capacity}")
            }
            Self::BadOffsets(violation) => write!(f, "the offsets are not a plan: {violation}"),
        }
    }
}

impl core::error::Error for GraphError {}

// Deriving would need `defmt?/alloc`, which puts defmt in the lock file of every user of `alloc`.
#[cfg(feature = "defmt")]
impl defmt::Format for GraphError {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::Display2Format(self).format(f);
    }
}

/// Why an [`AdaptiveMemoryManager`](super::AdaptiveMemoryManager) gave no layout. Its usage is
/// unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AllocationError {
    /// The graph is wrong.
    Graph(GraphError),
    /// The best plan that the strategy found is larger than what is left of the limit.
    #[non_exhaustive]
    OverLimit {
        /// The size of that plan: with this much left, the same call succeeds.
        needed: usize,
        /// What was left of the limit.
        available: usize,
        /// The tensors that are live at the busiest step, with their sizes, largest first.
        live_at_peak: Vec<(String, usize)>,
    },
    /// The global allocator has no block for the arena.
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the arena.
        needed: usize,
    },
}

impl From<GraphError> for AllocationError {
    fn from(error: GraphError) -> Self {
        Self::Graph(error)
    }
}

impl fmt::Display for AllocationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMED: usize = 8;
        match self {
            Self::Graph(error) => error.fmt(f),
            Self::OverLimit { needed, available, live_at_peak } => {
                write!(f, "the graph needs {needed} bytes, but {available} are left of the limit")?;
                let mut separator = "; live at the peak:";
                for (name, size) in live_at_peak.iter().take(MOST_NAMED) {
                    write!(f, "{separator} {name:?} ({size} bytes)")?;
                    separator = ",";
                }
                match live_at_peak.len().saturating_sub(MOST_NAMED) {
                    0 => Ok(()),
                    more => write!(f, " and {more} more"),
                }
            }
            Self::OutOfMemory { needed } => {
                write!(f, "the global allocator has no block of {needed} bytes for the arena")
            }
        }
    }
}

impl core::error::Error for AllocationError {}

#[cfg(feature = "defmt")]
impl defmt::Format for AllocationError {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::Display2Format(self).format(f);
    }
}
