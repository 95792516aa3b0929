//! A plan over real bytes.

use super::views::Bytes;
use super::{ArenaError, Element, Plan, StepViews, Tensor, TensorId};

/// A [`Plan`] over borrowed bytes. The [module's page](super) has an example.
///
/// Fill the inputs, [`run`](Self::run) the steps, read the outputs, and repeat. Tensors share
/// bytes: a run may overwrite the inputs, and filling the inputs may overwrite the last outputs.
///
/// No call allocates, uses an atomic or panics. A view takes constant time.
#[derive(Debug)]
pub struct Arena<'a> {
    bytes: Bytes<'a>,
}

impl<'a> Arena<'a> {
    /// Lays `plan` over `bytes`, and zeroes its state.
    ///
    /// `bytes` may start anywhere: up to [`Plan::alignment`] less one are skipped to align them.
    ///
    /// # Errors
    /// [`ArenaError::TooSmall`], with the size needed. A plan that uses fast memory needs
    /// [`with_fast_memory`](Self::with_fast_memory).
    pub fn new(plan: Plan<'a>, bytes: &'a mut [u8]) -> Result<Self, ArenaError> {
        Self::with_fast_memory(plan, bytes, &mut [])
    }

    /// Like [`new`](Self::new), for a plan that spans two memories.
    ///
    /// # Errors
    /// [`ArenaError::TooSmall`], with the memory and the size needed.
    pub fn with_fast_memory(
        plan: Plan<'a>,
        main: &'a mut [u8],
        fast: &'a mut [u8],
    ) -> Result<Self, ArenaError> {
        let mut arena = Self::keeping_state(plan, main, fast)?;
        arena.reset_state();
        Ok(arena)
    }

    /// An arena whose state is whatever the bytes hold.
    pub(crate) fn keeping_state(
        plan: Plan<'a>,
        main: &'a mut [u8],
        fast: &'a mut [u8],
    ) -> Result<Self, ArenaError> {
        Bytes::new(plan, main, fast).map(|bytes| Self { bytes })
    }

    /// The plan that it runs.
    pub fn plan(&self) -> Plan<'a> {
        self.bytes.plan
    }

    /// An input, to fill before a run.
    ///
    /// # Errors
    /// If `id` is not an input, or `T` cannot view it.
    pub fn input<T: Element>(&mut self, id: TensorId) -> Result<&mut [T], ArenaError> {
        self.require(id, Tensor::is_input)?;
        self.bytes.view_mut(id)
    }

    /// An output, to read after a run.
    ///
    /// # Errors
    /// If `id` is not an output, or `T` cannot view it.
    pub fn output<T: Element>(&self, id: TensorId) -> Result<&[T], ArenaError> {
        self.require(id, Tensor::is_output)?;
        self.bytes.view(id)
    }

    /// A state tensor, to read or set between runs.
    ///
    /// # Errors
    /// If `id` is not state, or `T` cannot view it.
    pub fn state<T: Element>(&mut self, id: TensorId) -> Result<&mut [T], ArenaError> {
        self.require(id, Tensor::is_state)?;
        self.bytes.view_mut(id)
    }

    /// Sets all state to zeroes.
    pub fn reset_state(&mut self) {
        for index in 0..self.plan().tensors().len() {
            if let Ok(state) = self.state::<u8>(TensorId::new(index)) {
                state.fill(0);
            }
        }
    }

    /// Calls `kernel` with the operands of each step in turn.
    ///
    /// # Errors
    /// The first error that `kernel` returns.
    pub fn run<E>(
        &mut self,
        mut kernel: impl FnMut(StepViews<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut index = 0;
        while let Ok(step) = self.step(index) {
            kernel(step)?;
            index += 1;
        }
        Ok(())
    }

    /// The operands of one step, for a caller that spreads a run over time.
    ///
    /// Steps taken out of order are safe, but see stale values.
    ///
    /// # Errors
    /// [`ArenaError::NoSuchStep`].
    pub fn step(&mut self, index: usize) -> Result<StepViews<'_>, ArenaError> {
        self.bytes.step(index)
    }

    fn require(&self, id: TensorId, role: fn(&Tensor<'a>) -> bool) -> Result<(), ArenaError> {
        let has_role = self.plan().tensors().get(id.index()).is_some_and(role);
        if has_role { Ok(()) } else { Err(ArenaError::WrongRole(id)) }
    }
}
