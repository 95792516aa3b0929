//! An arena plan that owns its data.

use super::builder::Declared;
use super::{GraphError, Operator};
use crate::arena::{Fault, Memory, OperatorId, Plan, Step, Tensor};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

/// The finished plan of a [`Graph`](super::Graph), which it no longer borrows.
///
/// ```
/// use tensorheap::arena::{Arena, ElementType::U8};
/// use tensorheap::graph::Graph;
///
/// let mut graph = Graph::new();
/// let frame = graph.input("frame", U8, &[8, 8]);
/// let plan = graph.plan()?;
///
/// let mut bytes = [0; 100];
/// let mut arena = Arena::new(plan.arena_plan(), &mut bytes)?;
/// assert_eq!(arena.input::<u8>(frame)?.len(), 64);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct GraphPlan {
    // Each field borrows from the heap blocks of those below it, which never change or move. The
    // `'static`s stand for the life of this value, and are shortened before they leave it.
    // The plan is boxed because references held inline must stay valid for the whole of any call
    // that takes this value, and `drop` is such a call.
    plan: Box<Plan<'static>>,
    _tables: (Vec<Tensor<'static>>, Vec<Step<'static>>),
    source: (Vec<Declared>, Vec<Operator>),
}

impl GraphPlan {
    /// Gives each of `tensors` its name and shape from `source`, and makes a step of each operator.
    pub(super) fn assemble(
        source: (Vec<Declared>, Vec<Operator>),
        tensors: impl Iterator<Item = Tensor<'static>>,
        order: impl Iterator<Item = OperatorId>,
    ) -> Result<Self, GraphError> {
        // SAFETY: `source` is kept, unchanged, for as long as anything made from these.
        let (declared, operators) = unsafe { (detach(&source.0), detach(&source.1)) };
        let tensors = tensors
            .zip(declared)
            .map(|(tensor, declared)| tensor.named(&declared.name, &declared.shape));
        let steps = order.map(|id| {
            let Operator { name, inputs, outputs, pairs, overlaps, scratch } =
                &operators[id.index()];
            let step = Step::new(id, name).reads(inputs).writes(outputs);
            step.in_place(pairs).overlapping(overlaps).scratch(scratch)
        });
        let tables: (Vec<_>, Vec<_>) = (tensors.collect(), steps.collect());

        // SAFETY: `tables` is kept, unchanged, for as long as the plan.
        let (tensors, steps) = unsafe { (detach(&tables.0), detach(&tables.1)) };
        match Plan::without_flow_check(tensors, steps) {
            Ok(plan) => Ok(Self { plan: Box::new(plan), _tables: tables, source }),
            Err(error) => {
                debug_assert_eq!(error.fault, Fault::TooLarge, "the schedule rules out the rest");
                // Name the tensor that crosses the limit, not a small one that lies above it.
                let lowest = (tensors.iter())
                    .filter_map(|tensor| Some((tensor.place()?.1, tensor)))
                    .filter(|(offset, tensor)| {
                        offset.saturating_add(tensor.size()) > isize::MAX as usize
                    })
                    .min_by_key(|&(offset, _)| offset)
                    .map_or(&tensors[error.tensor.index()], |(_, tensor)| tensor);
                Err(GraphError::Overflow { tensor: lowest.name().into() })
            }
        }
    }

    /// The plan, for an [`Arena`](crate::arena::Arena). It has the sizes, offsets and steps.
    pub fn arena_plan(&self) -> Plan<'_> {
        *self.plan
    }

    /// The bytes that it needs in `memory`.
    pub fn size(&self, memory: Memory) -> usize {
        self.plan.size(memory)
    }

    /// The bytes that it needs in all memories.
    pub(super) fn total_size(&self) -> usize {
        Memory::ALL.into_iter().map(|memory| self.size(memory)).fold(0, usize::saturating_add)
    }
}

impl Clone for GraphPlan {
    fn clone(&self) -> Self {
        // `assemble` replaces the names and shapes, so the copy borrows nothing from `self`.
        let (tensors, steps) = (self.plan.tensors().iter().copied(), self.plan.steps().iter());
        Self::assemble(self.source.clone(), tensors, steps.map(Step::operator))
            .expect("the same plan passed the same check")
    }
}

/// # Safety
/// The result is not used after the items are changed, moved or dropped.
unsafe fn detach<T>(items: &[T]) -> &'static [T] {
    // SAFETY: the caller keeps the items alive and unchanged.
    unsafe { &*core::ptr::from_ref(items) }
}

impl fmt::Debug for GraphPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}
