//! Plans graphs and allocates their arenas, under one limit.

use super::usage::Usage;
use super::{AllocationError, AllocationStrategy, Graph, GraphMemoryLayout};
use crate::plan::Planner;
use crate::sync::const_unless_loom;

/// Plans graphs and allocates their arenas from the global allocator, under one limit.
///
/// The limit counts arena bytes, and holds exactly however many threads allocate: a request is
/// charged in one compare-and-swap, and refused only if it does not fit at that moment. That step
/// is lock-free, and giving bytes back is wait-free. Planning and the arena itself inherit the
/// progress of the global allocator.
///
/// ```
/// use tensorheap::arena::ElementType::U8;
/// use tensorheap::graph::{AdaptiveMemoryManager, AllocationStrategy, Graph};
///
/// let mut graph = Graph::new();
/// graph.input("frame", U8, &[640]);
///
/// let manager = AdaptiveMemoryManager::new(AllocationStrategy::Adaptive).with_memory_limit(1000);
/// let layout = manager.allocate_graph_memory(&graph)?;
/// assert_eq!(
///     manager.allocate_graph_memory(&graph).unwrap_err().to_string(),
///     "the graph needs 640 bytes, but 360 are left of the limit; live at the peak: \"frame\" (640 bytes)",
/// );
/// manager.deallocate_graph_memory(&layout);
/// assert_eq!(manager.memory_usage(), 0);
/// # Ok::<(), tensorheap::graph::AllocationError>(())
/// ```
#[derive(Debug)]
pub struct AdaptiveMemoryManager {
    strategy: AllocationStrategy,
    limit: Option<usize>,
    usage: Usage,
}

impl AdaptiveMemoryManager {
    const_unless_loom! {
        /// A manager with no limit.
        pub const fn new(strategy: AllocationStrategy) -> Self {
            Self { strategy, limit: None, usage: Usage::new() }
        }
    }

    /// Sets the most bytes that its layouts may hold together. An exact fit is allowed.
    #[must_use]
    pub const fn with_memory_limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Plans `graph` and allocates a zeroed arena for it.
    ///
    /// # Errors
    /// If the graph is wrong, if its plan does not fit what is left of the limit, or if the global
    /// allocator has no block for the arena.
    pub fn allocate_graph_memory(
        &self,
        graph: &Graph,
    ) -> Result<GraphMemoryLayout<'_>, AllocationError> {
        let schedule = graph.schedule()?;
        let (mut least, mut available) = (usize::MAX, 0);
        for &(strategy, budget) in self.strategy.attempts() {
            let found = schedule.search(&Planner::new().with_budget(budget))?;
            let plan = schedule.place(found.offsets())?;
            let needed = plan.total_size();
            match self.usage.charge(needed, self.limit.unwrap_or(usize::MAX)) {
                Ok(()) => return GraphMemoryLayout::allocate(plan, strategy, &self.usage),
                Err(left) => (least, available) = (least.min(needed), left),
            }
            if found.is_optimal() {
                break;
            }
        }
        let live_at_peak = schedule.live_at_peak();
        Err(AllocationError::OverLimit { needed: least, available, live_at_peak })
    }

    /// Frees the arena of `layout` now, instead of when the layout is dropped.
    ///
    /// The bytes go back once, and to the manager that made the layout, whichever is asked.
    /// No view can be live, since views borrow the layout exclusively.
    pub fn deallocate_graph_memory(&self, layout: &GraphMemoryLayout<'_>) {
        layout.free();
    }

    /// The bytes that its layouts hold now.
    pub fn memory_usage(&self) -> usize {
        self.usage.bytes()
    }

    /// Its limit, if it has one.
    pub const fn memory_limit(&self) -> Option<usize> {
        self.limit
    }

    /// The strategy that it was made with. [`GraphMemoryLayout::strategy`] has the one used.
    pub const fn strategy(&self) -> AllocationStrategy {
        self.strategy
    }
}
