//! Plans graphs and allocates their arenas, under one limit.

use super::{AllocationError, Graph, GraphMemoryLayout, layout};
use crate::plan::{Budget, Planner};
use crate::sync::{Word, const_unless_loom};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How hard an [`AdaptiveMemoryManager`] searches for a small arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AllocationStrategy {
    /// Searches for the least memory, within [`Budget::DEFAULT`].
    Conservative,
    /// Searches briefly, within [`Budget::BRIEF`].
    Balanced,
    /// Takes the first greedy plan, which is the fastest.
    Aggressive,
    /// Takes the first of `Aggressive`, `Balanced` and `Conservative` that fits what is left of
    /// the limit.
    Adaptive,
}

impl AllocationStrategy {
    /// The searches to try, in turn.
    fn attempts(self) -> &'static [(Self, Budget)] {
        const ALL: &[(AllocationStrategy, Budget)] = &[
            (AllocationStrategy::Aggressive, Budget::GREEDY),
            (AllocationStrategy::Balanced, Budget::BRIEF),
            (AllocationStrategy::Conservative, Budget::DEFAULT),
        ];
        match self {
            Self::Aggressive => &ALL[..1],
            Self::Balanced => &ALL[1..2],
            Self::Conservative => &ALL[2..],
            Self::Adaptive => ALL,
        }
    }
}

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
            Self { strategy, limit: None, usage: Usage(Word::new(0)) }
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
            let needed = layout::total_size(&plan);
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
        self.usage.0.load(Relaxed)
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

/// The bytes charged to a manager. They are charged before an arena is allocated and refunded after
/// it is freed, so the arenas never hold more.
#[derive(Debug)]
pub(super) struct Usage(Word);

impl Usage {
    /// Adds `bytes` if the sum stays within `limit`, or else returns what is left.
    fn charge(&self, bytes: usize, limit: usize) -> Result<(), usize> {
        let mut used = self.0.load(Relaxed);
        loop {
            let left = limit.saturating_sub(used);
            if bytes > left {
                return Err(left);
            }
            // Acquire: pairs with `refund`, so the arena that made room is freed before ours is made.
            match self.0.compare_exchange(used, used + bytes, Acquire, Relaxed) {
                Ok(_) => return Ok(()),
                Err(now) => used = now,
            }
        }
    }

    pub(super) fn refund(&self, bytes: usize) {
        // Release: pairs with `charge`.
        self.0.fetch_sub(bytes, Release);
    }
}
