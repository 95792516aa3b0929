//! A plan together with the arena that it runs in.

use super::usage::Usage;
use super::{AllocationError, AllocationStrategy, GraphPlan};
use crate::arena::{Arena, ArenaError, Memory, Plan};
use crate::sync::Word;
use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// A graph's plan and the arena that it runs in, from an
/// [`AdaptiveMemoryManager`](super::AdaptiveMemoryManager). The [module's page](super) has an example.
///
/// The arena and its share of the limit go back once: on deallocation, or else on drop. Both
/// memories of a graph come from the global allocator; to put one elsewhere, give a [`GraphPlan`]
/// to [`Arena::with_fast_memory`].
///
/// It cannot be freed under a view:
///
/// ```compile_fail,E0502
/// # use tensorheap::{arena::*, graph::*};
/// # fn run(manager: &AdaptiveMemoryManager, mut layout: GraphMemoryLayout<'_>) -> Result<(), ArenaError> {
/// let mut arena = layout.arena()?;
/// manager.deallocate_graph_memory(&layout);
/// arena.reset_state();
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct GraphMemoryLayout<'m> {
    plan: GraphPlan,
    strategy: AllocationStrategy,
    usage: &'m Usage,
    /// One for each memory. They are allocated for as long as `freed` is 0.
    allocations: [Allocation; Memory::ALL.len()],
    freed: Word,
}

// SAFETY: it owns its allocations as a `Box` would.
unsafe impl Send for GraphMemoryLayout<'_> {}
// SAFETY: through `&self` the allocations can only be freed, and `freed` lets one caller do that.
unsafe impl Sync for GraphMemoryLayout<'_> {}

impl<'m> GraphMemoryLayout<'m> {
    /// Allocates the arena of a plan that has been charged to `usage`. On failure it is refunded.
    pub(super) fn allocate(
        plan: GraphPlan,
        strategy: AllocationStrategy,
        usage: &'m Usage,
    ) -> Result<Self, AllocationError> {
        let allocations = [Allocation::EMPTY; 2];
        let mut layout = Self { plan, strategy, usage, allocations, freed: Word::new(0) };
        for memory in Memory::ALL {
            let allocation =
                Allocation::allocate(layout.plan().size(memory), layout.plan().alignment(memory));
            layout.allocations[memory as usize] =
                allocation.ok_or(AllocationError::OutOfMemory { needed: layout.total_size() })?;
        }
        Ok(layout)
    }

    /// The arena, to run the graph in. State lasts from one call to the next.
    ///
    /// # Errors
    /// [`ArenaError::Deallocated`] after deallocation.
    pub fn arena(&mut self) -> Result<Arena<'_>, ArenaError> {
        if self.is_deallocated() {
            return Err(ArenaError::Deallocated);
        }
        // SAFETY: the allocations are allocated and initialised, and `&mut self` keeps them so.
        let [main, fast] = self.allocations.map(|allocation| unsafe { &mut *allocation.bytes() });
        Arena::keeping_state(self.plan(), main, fast)
    }

    /// The plan, with each tensor's offset.
    pub fn plan(&self) -> Plan<'_> {
        self.plan.arena_plan()
    }

    /// The size of the arena, which is what it counts against the limit until it is freed.
    pub fn total_size(&self) -> usize {
        self.plan.total_size()
    }

    /// The strategy that made the plan. For an `Adaptive` manager, this is the one that it chose.
    pub fn strategy(&self) -> AllocationStrategy {
        self.strategy
    }

    /// Whether its arena has been freed.
    pub fn is_deallocated(&self) -> bool {
        self.freed.load(Relaxed) != 0
    }

    pub(super) fn free(&self) {
        // Relaxed: the arena is used only through `&mut self`, which orders those uses before this.
        if self.freed.swap(1, Relaxed) == 0 {
            for allocation in self.allocations {
                // SAFETY: only one call ever sees 0, and no view is live while `self` is shared.
                unsafe { allocation.free() };
            }
            self.usage.refund(self.total_size());
        }
    }
}

impl Drop for GraphMemoryLayout<'_> {
    fn drop(&mut self) {
        self.free();
    }
}

/// A block from the global allocator, or nothing if its size is 0.
#[derive(Clone, Copy, Debug)]
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

impl Allocation {
    const EMPTY: Self = Self { start: NonNull::dangling(), layout: Layout::new::<()>() };

    fn allocate(size: usize, alignment: usize) -> Option<Self> {
        if size == 0 {
            return Some(Self::EMPTY);
        }
        let layout = Layout::from_size_align(size, alignment).ok()?;
        // SAFETY: the size is not 0.
        NonNull::new(unsafe { alloc_zeroed(layout) }).map(|start| Self { start, layout })
    }

    fn bytes(self) -> *mut [u8] {
        core::ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.layout.size())
    }

    /// # Safety
    /// It has not been freed before, and its bytes are not used again.
    unsafe fn free(self) {
        if self.layout.size() != 0 {
            // SAFETY: `allocate` got this block with this layout, and the caller gives it up.
            unsafe { dealloc(self.start.as_ptr(), self.layout) };
        }
    }
}
