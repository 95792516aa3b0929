//! What can be wrong with a plan, and with a request for a view.

use super::{ElementType, Memory, Step, Tensor, TensorId};
use core::fmt;

/// What is wrong with a tensor in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Fault {
    /// The plan has no tensor with this id.
    Unknown,
    /// Its size or its end is past `isize::MAX`.
    TooLarge,
    /// Its alignment is not a power of two, or does not divide its offset.
    Misaligned,
    /// It is changed, or is an input, an output or state, but has no place in the arena.
    NotPlaced,
    /// It is a view that is not within the other tensor, or the other is a view too, or it is
    /// marked as an input or as state, which only a whole tensor can be.
    BadView,
    /// It is paired in place with the other tensor, which has another type or size.
    UnequalPair,
    /// It shares bytes with the other tensor while both are in use.
    Overlap,
    /// It is needed after the other tensor has been written over it.
    Overwritten,
    /// It is needed before all of it has been written.
    Unwritten,
}

impl Fault {
    const fn text(self) -> &'static str {
        match self {
            Self::Unknown => " is not in the plan",
            Self::TooLarge => " is too large for this target",
            Self::Misaligned => " is not at a multiple of a power-of-two alignment",
            Self::NotPlaced => " needs a place in the arena",
            Self::BadView => " is not a plain view within ",
            Self::UnequalPair => " differs in type or size from its in-place partner ",
            Self::Overlap => " overlaps ",
            Self::Overwritten => " is needed after it was overwritten by ",
            Self::Unwritten => " is needed before it is written",
        }
    }
}

/// The first thing found wrong with a [`Plan`](super::Plan).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct InvalidPlan {
    /// What is wrong.
    pub fault: Fault,
    /// The tensor that it is wrong with.
    pub tensor: TensorId,
    /// The other tensor, if the fault involves two.
    pub other: Option<TensorId>,
    /// The index of the step where it shows, if it shows in one.
    pub step: Option<usize>,
}

impl InvalidPlan {
    /// Panics with the error in words and names. A `const` panic can format only one string.
    #[track_caller]
    pub(super) const fn panic(self, tensors: &[Tensor<'_>], steps: &[Step<'_>]) -> ! {
        let mut message = Message { bytes: [0; 256], len: 0 };
        message.push("invalid plan: ");
        if let Some(step) = self.step {
            message.push("in step `");
            message.push(steps[step].name());
            message.push("`, ");
        }
        message.push_tensor(tensors, self.tensor);
        message.push(self.fault.text());
        if let Some(other) = self.other {
            message.push_tensor(tensors, other);
        }
        match core::str::from_utf8(message.bytes.split_at(message.len).0) {
            Ok(text) => panic!("{}", text),
            Err(_) => panic!("invalid plan"),
        }
    }
}

struct Message {
    bytes: [u8; 256],
    len: usize,
}

impl Message {
    /// Appends `text` if all of it fits.
    const fn push(&mut self, text: &str) {
        if text.len() <= self.bytes.len() - self.len {
            super::each!(byte in text.as_bytes() => {
                self.bytes[self.len] = byte;
                self.len += 1;
            });
        }
    }

    const fn push_tensor(&mut self, tensors: &[Tensor<'_>], id: TensorId) {
        if id.index() < tensors.len() {
            self.push("`");
            self.push(tensors[id.index()].name());
            self.push("`");
        } else {
            self.push("a tensor id");
        }
    }
}

impl fmt::Display for InvalidPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = self.step {
            write!(f, "in step {step}, ")?;
        }
        write!(f, "tensor {}{}", self.tensor.index(), self.fault.text())?;
        self.other.map_or(Ok(()), |other| write!(f, "tensor {}", other.index()))
    }
}

impl core::error::Error for InvalidPlan {}

/// Why an [`Arena`](super::Arena) could not be made, or could not lend a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ArenaError {
    /// The bytes given for a memory are too few.
    #[non_exhaustive]
    TooSmall {
        /// Which memory.
        memory: Memory,
        /// The plan's size, plus the bytes skipped to align the start of what was given.
        needed: usize,
        /// The bytes given.
        given: usize,
    },
    /// The plan has no step with this index.
    NoSuchStep(usize),
    /// The step has no operand of the kind asked for at this position.
    NoSuchOperand(usize),
    /// The plan has no such tensor with the role asked for: input, output or state.
    WrongRole(TensorId),
    /// The tensor is a constant: the arena does not hold it.
    Constant(TensorId),
    /// The tensor has elements of this type, which the type asked for cannot view.
    WrongType(TensorId, ElementType),
    /// This exclusive view, or a later one of its kind, has been lent already in this step.
    AlreadyLent(TensorId),
    /// The layout that owned the bytes has been deallocated.
    Deallocated,
}

impl fmt::Display for ArenaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooSmall { memory, needed, given } => {
                write!(f, "the plan needs {needed} bytes of {memory} memory, but was given {given}")
            }
            Self::Deallocated => f.write_str("the layout has been deallocated"),
            Self::NoSuchStep(index) => write!(f, "the plan has no step {index}"),
            Self::NoSuchOperand(index) => write!(f, "the step has no operand {index} of that kind"),
            Self::WrongRole(id) => write!(f, "tensor {} does not have that role", id.index()),
            Self::Constant(id) => {
                write!(f, "tensor {} is a constant, not in the arena", id.index())
            }
            Self::WrongType(id, element) => write!(f, "tensor {} holds {element}", id.index()),
            Self::AlreadyLent(id) => {
                write!(f, "tensor {} or a later operand is lent already", id.index())
            }
        }
    }
}

impl core::error::Error for ArenaError {}
