//! A checked graph, in its final order, as buffers for the planner.

use super::builder::Kind;
use super::lifetimes::{Block, Lifetimes};
use super::search::search;
use super::tensors::Tensors;
use super::{Graph, GraphError, GraphPlan, dependencies, reorder, tiers};
use crate::arena::{Memory, OperatorId, Tensor, TensorId};
use crate::plan::{self, Buffer, Overlap, Placement, Planner};
use alloc::string::String;
use alloc::vec::Vec;

/// Where a tensor lies among the buffers of a [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The memory.
    pub memory: Memory,
    /// The index in [`Schedule::buffers`] for that memory.
    pub buffer: usize,
    /// The offset within that buffer.
    pub offset: usize,
}

/// A [`Graph`] in which everything is decided except the offsets in main memory. Use it to run
/// the [`Planner`] yourself, with a capacity, a budget or a progress callback.
///
/// ```
/// use tensorheap::arena::{ElementType::U8, Memory};
/// use tensorheap::graph::Graph;
/// use tensorheap::plan::{Outcome, Planner};
///
/// let mut graph = Graph::new();
/// graph.input("frame", U8, &[96, 96]);
///
/// let schedule = graph.schedule()?;
/// let found = Planner::new().with_capacity(16 * 1024).plan(schedule.buffers(Memory::Main))?;
/// assert_eq!(found.outcome(), Outcome::Optimal);
/// assert_eq!(schedule.place(found.offsets())?.size(Memory::Main), 9216);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Schedule<'g> {
    graph: &'g Graph,
    tensors: Tensors,
    order: Vec<OperatorId>,
    lifetimes: Lifetimes,
    /// For each block, its memory and its index among that memory's `buffers` and `owners`.
    slots: Vec<(Memory, usize)>,
    buffers: [Vec<Buffer>; Memory::ALL.len()],
    owners: [Vec<TensorId>; Memory::ALL.len()],
    overlaps: Vec<Overlap>,
}

impl Graph {
    /// Plans the smallest arena that [`Planner::new`] finds. [`schedule`](Self::schedule) leaves
    /// the search to you.
    ///
    /// # Errors
    /// The first mistake in the graph.
    pub fn plan(&self) -> Result<GraphPlan, GraphError> {
        let schedule = self.schedule()?;
        schedule.place(schedule.search(&Planner::new())?.offsets())
    }

    /// Checks the graph, orders its operators and works out the buffers that it needs.
    ///
    /// # Errors
    /// The first mistake in the graph.
    pub fn schedule(&self) -> Result<Schedule<'_>, GraphError> {
        Schedule::new(self)
    }
}

impl<'g> Schedule<'g> {
    fn new(graph: &'g Graph) -> Result<Self, GraphError> {
        let tensors = Tensors::resolve(graph)?;
        let edges = dependencies::edges(graph, &tensors)?;
        let mut order: Vec<_> = (0..graph.operators.len()).collect();
        let mut lifetimes = Lifetimes::new(graph, &tensors, &order);
        if graph.reorder
            && let Some(other_order) = reorder::better_order(graph, &tensors, &edges)
        {
            // The search only estimates what pairs save, so the real blocks decide.
            let other = Lifetimes::new(graph, &tensors, &other_order);
            if other.peak() < lifetimes.peak() {
                (order, lifetimes) = (other_order, other);
            }
        }

        let (mut buffers, mut owners) = <([Vec<_>; 2], [Vec<_>; 2])>::default();
        let mut slots = Vec::with_capacity(lifetimes.blocks.len());
        for (block, fast) in
            lifetimes.blocks.iter().zip(tiers::fast_offsets(graph, &lifetimes.blocks)?)
        {
            let (memory, buffer) = match fast {
                Some(offset) => (Memory::Fast, block.buffer().pinned_at(offset)),
                None => (Memory::Main, block.buffer()),
            };
            slots.push((memory, buffers[memory as usize].len()));
            buffers[memory as usize].push(buffer);
            owners[memory as usize].push(block.owner);
        }
        let in_main = |block: usize| (slots[block].0 == Memory::Main).then_some(slots[block].1);
        let between_buffers = |overlap: &Overlap| {
            Some(Overlap::new(in_main(overlap.input)?, in_main(overlap.output)?, overlap.distance))
        };
        let overlaps = lifetimes.overlaps.iter().filter_map(between_buffers).collect();
        let order = order.into_iter().map(OperatorId::new).collect();
        Ok(Self { graph, tensors, order, lifetimes, slots, buffers, owners, overlaps })
    }

    /// The operators in the order in which they run. A buffer's lifetime counts in these steps.
    pub fn order(&self) -> &[OperatorId] {
        &self.order
    }

    /// The buffers of `memory`. Tensors that share bytes have one buffer between them. Those of
    /// [`Memory::Fast`] are pinned already.
    pub fn buffers(&self, memory: Memory) -> &[Buffer] {
        &self.buffers[memory as usize]
    }

    /// For each of those buffers, the first tensor that has it.
    pub fn owners(&self, memory: Memory) -> &[TensorId] {
        &self.owners[memory as usize]
    }

    /// The buffers of [`Memory::Main`] that may share bytes, for [`Planner::plan_overlapping`].
    /// They come from [`Operator::overlapping`](super::Operator::overlapping).
    pub fn overlaps(&self) -> &[Overlap] {
        &self.overlaps
    }

    /// Where `tensor` lies, if it takes arena space.
    pub fn location(&self, tensor: TensorId) -> Option<Location> {
        let tensor = (tensor.index() < self.tensors.len()).then(|| &self.tensors[tensor])?;
        let (block, start) = self.lifetimes.homes[tensor.whole.index()]?;
        let (memory, buffer) = self.slots[block];
        Some(Location { memory, buffer, offset: start + tensor.bytes.start })
    }

    /// Completes the plan with an offset for each buffer of [`Memory::Main`].
    ///
    /// # Errors
    /// If the offsets are not valid for those buffers, or pass what this target can address.
    pub fn place(&self, offsets: &[u64]) -> Result<GraphPlan, GraphError> {
        plan::check_overlapping(self.buffers(Memory::Main), &self.overlaps, offsets)
            .map_err(GraphError::BadOffsets)?;
        let tensors = self.tensors.ids().map(|id| self.placed_tensor(id, offsets));
        let source = (self.graph.tensors.clone(), self.graph.operators.clone());
        GraphPlan::assemble(source, tensors, self.order.iter().copied())
    }

    /// A tensor at its final offset, still without its name and shape.
    fn placed_tensor(&self, id: TensorId, offsets: &[u64]) -> Tensor<'static> {
        let (declared, resolved) = (&self.graph.tensors[id.index()], &self.tensors[id]);
        let tensor = Tensor::new("", declared.element, &[]);
        let Some(Location { memory, buffer, offset }) = self.location(id) else { return tensor };
        let start = self.buffers(memory)[buffer].pin().unwrap_or_else(|| offsets[buffer]);
        let offset = usize::try_from(start + offset as u64).unwrap_or(usize::MAX);
        let tensor = tensor.at(memory, offset).with_alignment(resolved.alignment);
        let tensor = if resolved.is_output { tensor.output() } else { tensor };
        match declared.kind {
            Kind::Input => tensor.input(),
            Kind::State => tensor.state(),
            Kind::View { .. } => tensor.view_of(resolved.whole),
            Kind::Computed | Kind::Constant => tensor,
        }
    }

    /// Plans main memory.
    pub(super) fn search(&self, planner: &Planner) -> Result<Placement, GraphError> {
        let name = |buffer: usize| self.graph.name(self.owners(Memory::Main)[buffer]);
        search(planner, self.buffers(Memory::Main), &self.overlaps, name)
    }

    /// The names and sizes of the tensors that are live at the busiest step, largest first.
    pub(super) fn live_at_peak(&self) -> Vec<(String, usize)> {
        let buffers: Vec<_> = self.lifetimes.blocks.iter().map(Block::buffer).collect();
        let step = plan::max_load(&buffers).map_or(0, |load| load.time as usize);
        let live =
            self.tensors.in_arena().filter(|id| self.lifetimes.steps[id.index()].contains(&step));
        let mut live: Vec<_> =
            live.map(|id| (self.graph.name(id), self.tensors[id].bytes.len())).collect();
        live.sort_by_key(|&(_, size)| core::cmp::Reverse(size));
        live
    }
}
