//! Typed views of arena bytes. All of the arena's pointer arithmetic is here.

use super::{ArenaError, Element, Memory, OperatorId, Plan, Step, Tensor, TensorId};
use core::marker::PhantomData;
use core::ptr::NonNull;

/// A plan with the bytes that it runs over, borrowed exclusively for `'a`.
///
/// Invariant: each of `starts` has the plan's alignment for its memory, and is followed by the
/// plan's size in initialised bytes.
#[derive(Debug)]
pub(super) struct Bytes<'a> {
    pub(super) plan: Plan<'a>,
    starts: [NonNull<u8>; Memory::ALL.len()],
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it stands for `&mut [u8]`s, which are `Send`.
unsafe impl Send for Bytes<'_> {}
// SAFETY: it stands for `&mut [u8]`s, which are `Sync`; no safe method writes through `&self`.
unsafe impl Sync for Bytes<'_> {}

impl<'a> Bytes<'a> {
    pub(super) fn new(
        plan: Plan<'a>,
        main: &'a mut [u8],
        fast: &'a mut [u8],
    ) -> Result<Self, ArenaError> {
        let start = |memory, bytes: &'a mut [u8]| {
            let (size, alignment) = (plan.size(memory), plan.alignment(memory));
            if size == 0 {
                // Only empty views will be made, and they need no more than an aligned address.
                let aligned = core::ptr::without_provenance_mut(alignment);
                return Ok(NonNull::new(aligned).unwrap_or(NonNull::dangling()));
            }
            let padding = bytes.as_ptr().addr().wrapping_neg() & (alignment - 1);
            let (needed, given) = (padding + size, bytes.len());
            let aligned = bytes.get_mut(padding..needed);
            aligned.map(|bytes| NonNull::from(bytes).cast()).ok_or(ArenaError::TooSmall {
                memory,
                needed,
                given,
            })
        };
        let starts = [start(Memory::Main, main)?, start(Memory::Fast, fast)?];
        Ok(Self { plan, starts, borrow: PhantomData })
    }

    /// Where `id` lies, as elements of `T`: aligned, in bounds and initialised.
    fn locate<T: Element>(&self, id: TensorId) -> Result<NonNull<[T]>, ArenaError> {
        let tensor = self.plan.tensors().get(id.index()).ok_or(ArenaError::WrongRole(id))?;
        let (memory, offset) = tensor.place().ok_or(ArenaError::Constant(id))?;
        if !T::views(tensor.element()) {
            return Err(ArenaError::WrongType(id, tensor.element()));
        }
        // SAFETY: the plan's size covers each of its tensors, and the invariant covers that size.
        let first = unsafe { self.starts[memory as usize].add(offset) };
        Ok(NonNull::slice_from_raw_parts(first.cast(), tensor.size() / size_of::<T>()))
    }

    pub(super) fn view<T: Element>(&self, id: TensorId) -> Result<&[T], ArenaError> {
        // SAFETY: `locate` gives a valid slice, and exclusive views borrow `self` mutably.
        self.locate(id).map(|slice| unsafe { slice.as_ref() })
    }

    pub(super) fn view_mut<T: Element>(&mut self, id: TensorId) -> Result<&mut [T], ArenaError> {
        // SAFETY: `locate` gives a valid slice, and every other view borrows `self`.
        self.locate(id).map(|mut slice| unsafe { slice.as_mut() })
    }

    /// Fills the results of the step's in-place pairs, and hands out its operands.
    pub(super) fn step(&mut self, index: usize) -> Result<StepViews<'_>, ArenaError> {
        let step = self.plan.steps().get(index).ok_or(ArenaError::NoSuchStep(index))?;
        for &(source, result) in step.in_place_pairs() {
            let (from, to) = (self.locate::<u8>(source)?, self.locate::<u8>(result)?);
            if from.addr() != to.addr() {
                // SAFETY: both are valid, a checked pair is equal in size, and no view is live.
                unsafe { to.cast::<u8>().copy_from(from.cast(), to.len()) };
            }
        }
        Ok(StepViews {
            bytes: self,
            step,
            index,
            next_output: 0,
            next_pair: 0,
            next_overlap: 0,
            next_scratch: 0,
        })
    }
}

/// The operands of one step: shared inputs, and exclusive outputs, pairs and scratch.
///
/// Operands are asked for by their position in the [`Step`]. The views outlive this value, so a
/// kernel can hold all of them at once. It can therefore ask for each exclusive view only once, and
/// in order: `output(0)` before `output(1)`. Outputs and scratch start with whatever bytes were
/// there before.
///
/// Every call takes constant time, uses no atomics and does not panic.
///
/// No view outlives its step:
///
/// ```compile_fail,E0499
/// # fn run(arena: &mut tensorheap::arena::Arena<'_>) -> Result<(), tensorheap::arena::ArenaError> {
/// let kept = arena.step(0)?.output::<u8>(0)?;
/// arena.step(1)?;
/// kept[0] = 1;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct StepViews<'s> {
    /// Borrowed exclusively for `'s`, though only a shared reference is kept.
    bytes: &'s Bytes<'s>,
    step: &'s Step<'s>,
    index: usize,
    // The first position of each kind that may still be lent.
    next_output: usize,
    next_pair: usize,
    next_overlap: usize,
    next_scratch: usize,
}

impl<'s> StepViews<'s> {
    /// The step's position in the plan.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The operator to run.
    pub fn operator(&self) -> OperatorId {
        self.step.operator()
    }

    /// The step, with its name and the ids of its operands.
    pub fn step(&self) -> &'s Step<'s> {
        self.step
    }

    /// The plan's entry for a tensor, with its shape and type.
    pub fn tensor(&self, id: TensorId) -> Option<&'s Tensor<'s>> {
        self.bytes.plan.tensors().get(id.index())
    }

    /// The input at `position`.
    ///
    /// # Errors
    /// If there is none, if it is a constant, or if `T` cannot view it.
    pub fn input<T: Element>(&self, position: usize) -> Result<&'s [T], ArenaError> {
        let id = self.step.inputs().get(position).ok_or(ArenaError::NoSuchOperand(position))?;
        // In a checked plan, nothing that this step lends exclusively overlaps an input.
        self.bytes.view(*id)
    }

    /// The output at `position`.
    ///
    /// # Errors
    /// If there is none, if `T` cannot view it, or if it or a later output has been lent.
    pub fn output<T: Element>(&mut self, position: usize) -> Result<&'s mut [T], ArenaError> {
        let id = self.step.outputs().get(position).copied();
        Self::lend(self.bytes, id, position, &mut self.next_output)
    }

    /// The in-place pair at `position`: it holds the source's value, and is to hold the result's.
    ///
    /// # Errors
    /// If there is none, if `T` cannot view it, or if it or a later pair has been lent.
    pub fn in_place<T: Element>(&mut self, position: usize) -> Result<&'s mut [T], ArenaError> {
        let id = self.step.in_place_pairs().get(position).map(|&(_, result)| result);
        Self::lend(self.bytes, id, position, &mut self.next_pair)
    }

    /// The overlapping pair at `position`, with an input of `I`s and an output of `O`s.
    ///
    /// # Errors
    /// If there is none, if a type cannot view its tensor, or if it or a later pair has been lent.
    pub fn overlapping<I: Element, O: Element>(
        &mut self,
        position: usize,
    ) -> Result<OverlappingViews<'s, I, O>, ArenaError> {
        let pair = self.step.overlapping_pairs().get(position);
        let &(input, output, _) = pair.ok_or(ArenaError::NoSuchOperand(position))?;
        if position < self.next_overlap {
            return Err(ArenaError::AlreadyLent(output));
        }
        let (input, output) = (self.bytes.locate(input)?, self.bytes.locate(output)?);
        self.next_overlap = position + 1;
        Ok(OverlappingViews { input, output, borrow: PhantomData })
    }

    /// The scratch tensor at `position`.
    ///
    /// # Errors
    /// If there is none, if `T` cannot view it, or if it or later scratch has been lent.
    pub fn scratch<T: Element>(&mut self, position: usize) -> Result<&'s mut [T], ArenaError> {
        let id = self.step.scratch_tensors().get(position).copied();
        Self::lend(self.bytes, id, position, &mut self.next_scratch)
    }

    /// Lends `id`, which stands at `position` in the list of changed tensors that `next` guards.
    fn lend<T: Element>(
        bytes: &Bytes<'s>,
        id: Option<TensorId>,
        position: usize,
        next: &mut usize,
    ) -> Result<&'s mut [T], ArenaError> {
        let id = id.ok_or(ArenaError::NoSuchOperand(position))?;
        if position < *next {
            return Err(ArenaError::AlreadyLent(id));
        }
        let mut slice = bytes.locate(id)?;
        *next = position + 1;
        // SAFETY: the arena is borrowed exclusively for `'s`. In a checked plan a changed tensor
        // overlaps no other view of its step, and `next` lets each position through once.
        Ok(unsafe { slice.as_mut() })
    }
}

/// An input and an output that may share bytes. It lends one of the two at a time.
///
/// The kernel reads what it needs for the next piece of the output, writes that piece, and goes on.
/// Writing may overwrite the input, but stays behind: byte `n` of the output lies at or below byte
/// `n - distance` of the input.
///
/// ```
/// # use tensorheap::arena::{ArenaError, StepViews};
/// /// Adds each sample to the next. A distance of 0 is enough for that.
/// fn add_neighbours(mut step: StepViews<'_>) -> Result<(), ArenaError> {
///     let mut views = step.overlapping::<i16, i16>(0)?;
///     for index in 0..views.output().len() {
///         let sum = views.input()[index] + views.input()[index + 1];
///         views.output()[index] = sum;
///     }
///     Ok(())
/// }
/// ```
///
/// The two views cannot be held together:
///
/// ```compile_fail,E0502
/// # fn run(mut views: tensorheap::arena::OverlappingViews<'_, u8, u8>) {
/// let input = views.input();
/// views.output().copy_from_slice(input);
/// # }
/// ```
#[derive(Debug)]
pub struct OverlappingViews<'s, I, O> {
    // Invariant: both are valid for `'s`. No other view of the step overlaps `output`, and no
    // exclusive one overlaps `input`: the plan's check proves that, and each pair is lent once.
    input: NonNull<[I]>,
    output: NonNull<[O]>,
    borrow: PhantomData<(&'s [I], &'s mut [O])>,
}

// SAFETY: it stands for a `&[I]` and a `&mut [O]` of plain numbers, which are `Send`.
unsafe impl<I: Element, O: Element> Send for OverlappingViews<'_, I, O> {}
// SAFETY: those are `Sync` too, and no method writes through `&self`.
unsafe impl<I: Element, O: Element> Sync for OverlappingViews<'_, I, O> {}

impl<I: Element, O: Element> OverlappingViews<'_, I, O> {
    /// The input. Its start may have been overwritten by what was written to the output.
    pub fn input(&self) -> &[I] {
        // SAFETY: by the invariant only `output` can change these bytes, and it borrows `self`
        // mutably. Any bytes that it has left are a valid `Element`.
        unsafe { self.input.as_ref() }
    }

    /// The output.
    pub fn output(&mut self) -> &mut [O] {
        // SAFETY: by the invariant only `input` can see these bytes, and it borrows `self`.
        unsafe { self.output.as_mut() }
    }
}
