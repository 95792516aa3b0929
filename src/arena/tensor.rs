//! One tensor of a plan.

use super::ElementType;
use core::fmt;

/// A tensor's index in its graph and in every plan of that graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TensorId(usize);

impl TensorId {
    /// The id of the tensor at `index`.
    pub const fn new(index: usize) -> Self {
        Self(index)
    }

    /// The tensor's index.
    pub const fn index(self) -> usize {
        self.0
    }
}

/// One of the memories that an arena spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Memory {
    /// The only memory of most plans, and the large, slow one of the others.
    Main,
    /// A small, fast memory, such as tightly coupled RAM.
    Fast,
}

impl Memory {
    pub(crate) const ALL: [Self; 2] = [Self::Main, Self::Fast];
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Main => "main",
            Self::Fast => "fast",
        })
    }
}

/// A tensor in a [`Plan`](super::Plan): its type, its shape and where it lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tensor<'p> {
    name: &'p str,
    shape: &'p [usize],
    element: ElementType,
    /// `usize::MAX` if the shape overflows, which no placed tensor of a checked plan does.
    size: usize,
    /// `None` for a tensor that takes no arena space.
    pub(super) memory: Option<Memory>,
    pub(super) offset: usize,
    alignment: usize,
    base: Option<TensorId>,
    input: bool,
    output: bool,
    state: bool,
}

impl<'p> Tensor<'p> {
    /// A tensor that takes no arena space, as a constant does, until it is placed with [`at`](Self::at).
    pub const fn new(name: &'p str, element: ElementType, shape: &'p [usize]) -> Self {
        let size = match element.size_of(shape) {
            Some(size) => size,
            None => usize::MAX,
        };
        Self {
            name,
            shape,
            element,
            size,
            memory: None,
            offset: 0,
            alignment: element.size(),
            base: None,
            input: false,
            output: false,
            state: false,
        }
    }

    /// Places it `offset` bytes into `memory`.
    #[must_use]
    pub const fn at(self, memory: Memory, offset: usize) -> Self {
        Self { memory: Some(memory), offset, ..self }
    }

    /// Aligns its address to `alignment`, a power of two, if that is more than its elements need.
    #[must_use]
    pub const fn with_alignment(self, alignment: usize) -> Self {
        let enough = alignment.is_power_of_two() && alignment < self.element.size();
        Self { alignment: if enough { self.element.size() } else { alignment }, ..self }
    }

    /// Says that it names bytes of `base`, which is not a view itself.
    #[must_use]
    pub const fn view_of(self, base: TensorId) -> Self {
        Self { base: Some(base), ..self }
    }

    /// Says that the caller fills it before each run.
    #[must_use]
    pub const fn input(self) -> Self {
        Self { input: true, ..self }
    }

    /// Says that the caller reads it after each run.
    #[must_use]
    pub const fn output(self) -> Self {
        Self { output: true, ..self }
    }

    /// Says that it starts as zeroes and keeps its value between runs.
    #[must_use]
    pub const fn state(self) -> Self {
        Self { state: true, ..self }
    }

    /// Its name.
    pub const fn name(&self) -> &'p str {
        self.name
    }

    /// The type of its elements.
    pub const fn element(&self) -> ElementType {
        self.element
    }

    /// Its dimensions. A scalar has none.
    pub const fn shape(&self) -> &'p [usize] {
        self.shape
    }

    /// Its size in bytes.
    pub const fn size(&self) -> usize {
        self.size
    }

    /// Its memory and its offset there, if it takes arena space.
    pub const fn place(&self) -> Option<(Memory, usize)> {
        match self.memory {
            Some(memory) => Some((memory, self.offset)),
            None => None,
        }
    }

    /// What its address is a multiple of.
    pub const fn alignment(&self) -> usize {
        self.alignment
    }

    /// The tensor that it is a view of.
    pub const fn base(&self) -> Option<TensorId> {
        self.base
    }

    /// Whether the caller fills it before each run.
    pub const fn is_input(&self) -> bool {
        self.input
    }

    /// Whether the caller reads it after each run.
    pub const fn is_output(&self) -> bool {
        self.output
    }

    /// Whether it keeps its value between runs.
    pub const fn is_state(&self) -> bool {
        self.state
    }

    /// The same tensor with another name and shape.
    #[cfg(feature = "alloc")]
    pub(crate) const fn named(self, name: &'p str, shape: &'p [usize]) -> Self {
        Self { name, shape, size: Self::new(name, self.element, shape).size, ..self }
    }

    pub(super) const fn end(&self) -> usize {
        self.offset.saturating_add(self.size)
    }

    pub(super) const fn shares_memory(&self, other: &Self) -> bool {
        matches!((self.memory, other.memory), (Some(a), Some(b)) if a as u8 == b as u8)
    }

    pub(super) const fn starts_with(&self, other: &Self) -> bool {
        self.shares_memory(other) && self.offset == other.offset
    }

    /// Whether the two have a byte in common.
    pub(super) const fn overlaps(&self, other: &Self) -> bool {
        self.offset < other.end()
            && other.offset < self.end()
            && self.size != 0
            && other.size != 0
            && self.shares_memory(other)
    }
}
