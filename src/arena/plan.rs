//! A checked plan.

use super::check::Checker;
use super::{InvalidPlan, Memory, Step, Storage, Tensor, TensorId, each};

/// Where each tensor lies and what each step touches, checked and ready for an
/// [`Arena`](super::Arena). The [module's page](super) has an example.
///
/// Making one checks three things. No step changes bytes that another of its operands uses, except
/// within an overlapping pair. Every value is written before it is read, and is not overwritten in
/// between. No other tensor shares bytes with state.
///
/// That takes time in proportion to the sum of the tensors' lifetimes, plus the square of each
/// step's operands. In a `const` it is done by the compiler, and none of it is in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan<'p> {
    // Memory safety rests on these two having passed the checks of placement and exclusion.
    tensors: &'p [Tensor<'p>],
    steps: &'p [Step<'p>],
    /// For each memory, the highest end and the largest alignment among its tensors.
    sizes: [usize; Memory::ALL.len()],
    alignments: [usize; Memory::ALL.len()],
}

impl<'p> Plan<'p> {
    /// Checks a plan. A [`TensorId`] is an index into `tensors`, and `steps` run in order.
    ///
    /// # Panics
    /// If the plan is wrong, with the names of the step and the tensors. In a `const` or a `static`
    /// that is a compile error.
    #[track_caller]
    pub const fn new(tensors: &'p [Tensor<'p>], steps: &'p [Step<'p>]) -> Self {
        match Self::try_new(tensors, steps) {
            Ok(plan) => plan,
            Err(error) => error.panic(tensors, steps),
        }
    }

    /// Like [`new`](Self::new), for a plan that arrives at run time.
    ///
    /// # Errors
    /// The first [`Fault`](super::Fault) found.
    pub const fn try_new(
        tensors: &'p [Tensor<'p>],
        steps: &'p [Step<'p>],
    ) -> Result<Self, InvalidPlan> {
        match (Checker { tensors, steps }).all() {
            Ok(()) => Ok(Self::measured(tensors, steps)),
            Err(error) => Err(error),
        }
    }

    /// Checks only what memory safety needs, for plans whose lifetimes were checked another way.
    #[cfg(feature = "alloc")]
    pub(crate) fn without_flow_check(
        tensors: &'p [Tensor<'p>],
        steps: &'p [Step<'p>],
    ) -> Result<Self, InvalidPlan> {
        let checker = Checker { tensors, steps };
        checker.placement()?;
        checker.exclusion_by_sorting()?;
        Ok(Self::measured(tensors, steps))
    }

    const fn measured(tensors: &'p [Tensor<'p>], steps: &'p [Step<'p>]) -> Self {
        let mut plan = Self { tensors, steps, sizes: [0; 2], alignments: [1; 2] };
        each!(tensor in tensors => {
            if let Some(memory) = tensor.memory {
                let end = tensor.end().next_multiple_of(tensor.alignment());
                if end > plan.sizes[memory as usize] {
                    plan.sizes[memory as usize] = end;
                }
                if tensor.alignment() > plan.alignments[memory as usize] {
                    plan.alignments[memory as usize] = tensor.alignment();
                }
            }
        });
        plan
    }

    /// The bytes that it needs in `memory`, from an address that has its
    /// [`alignment`](Self::alignment). Each tensor counts up to the next multiple of its own.
    pub const fn size(&self, memory: Memory) -> usize {
        self.sizes[memory as usize]
    }

    /// The largest alignment of a tensor in `memory`.
    pub const fn alignment(&self, memory: Memory) -> usize {
        self.alignments[memory as usize]
    }

    /// The `N` of a [`Storage<N>`] that holds `memory` wherever the linker puts it: the
    /// [`size`](Self::size), unless a tensor is aligned to more than 16 bytes.
    pub const fn storage_size(&self, memory: Memory) -> usize {
        self.size(memory) + self.alignment(memory).saturating_sub(align_of::<Storage<0>>())
    }

    /// Its tensors, by [`TensorId::index`].
    pub const fn tensors(&self) -> &'p [Tensor<'p>] {
        self.tensors
    }

    /// Its steps, in the order in which they run.
    pub const fn steps(&self) -> &'p [Step<'p>] {
        self.steps
    }

    /// The first tensor with this name.
    pub fn find(&self, name: &str) -> Option<TensorId> {
        self.tensors.iter().position(|tensor| tensor.name() == name).map(TensorId::new)
    }
}
