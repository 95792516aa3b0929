//! Reordering and shrinking a [`TensorBlockPool`].
//!
//! The pool's order is a linked list, from `last` back through each entry's `previous`. Both calls have
//! the pool to themselves, so nothing here needs ordering.

use core::sync::atomic::Ordering::Relaxed;

use super::{BLOCKS, Entry, TensorBlockPool};
use crate::pool::BlockStatus;
use crate::pool::backing::{self, Backing};
use crate::pool::state::Phase;

impl<A: Backing + ?Sized> TensorBlockPool<'_, A> {
    /// Moves the free blocks to the end of the pool's order, where
    /// [`shrink_to_fit`](Self::shrink_to_fit) can remove them all. Returns how many moved.
    ///
    /// Blocks are in the order in which they were made until this changes it. Those that move get
    /// generation 0. No bytes move, and every id stays as valid or as stale as it was. It takes
    /// time in proportion to the number of blocks.
    ///
    /// ```
    /// use tensorheap::{PoolConfig, TensorBlockPool};
    ///
    /// let mut pool = TensorBlockPool::new(PoolConfig { initial_blocks: 4, ..Default::default() })?;
    /// pool.reserve(2, "weights")?;
    /// assert_eq!(pool.defragment(), 2); // Blocks 0 and 1; block 3 was last already.
    /// assert_eq!(pool.shrink_to_fit(), 3);
    /// # Ok::<(), tensorheap::PoolError>(())
    /// ```
    pub fn defragment(&mut self) -> usize {
        // Walking backwards, sort the blocks into a free list and a used one, then join the two.
        let (mut last_used, mut moved) = (0, 0);
        let (mut free_end, mut used_end) = (&self.last, None::<&Entry>);
        let mut link = self.last.load(Relaxed);
        while let Some(entry) = self.linked(link) {
            let state = entry.state.load();
            if state.status() == Some(BlockStatus::Free) {
                if used_end.is_some() {
                    entry.set_generation(state, 0);
                    moved += 1;
                }
                free_end.store(link, Relaxed);
                free_end = &entry.previous;
            } else if let Some(later) = used_end.replace(entry) {
                later.previous.store(link, Relaxed);
            } else {
                last_used = link;
            }
            link = entry.previous.load(Relaxed);
        }
        free_end.store(last_used, Relaxed);
        if let Some(first) = used_end {
            first.previous.store(0, Relaxed);
        }
        moved
    }

    /// Returns the free blocks at the end of the pool's order to the backing allocator, and says
    /// how many there were. After [`defragment`](Self::defragment), that is every free block.
    ///
    /// The pool makes them again when it needs them, whether or not it allows growth.
    pub fn shrink_to_fit(&mut self) -> usize {
        let (mut link, mut removed) = (self.last.load(Relaxed), 0);
        while let Some(entry) = self.linked(link)
            && self.table.take_at(BLOCKS, link - 1)
        {
            let vacant = entry.state.load().next(Phase::Vacant);
            entry.state.publish(vacant);
            entry.set_generation(vacant, 0);
            // SAFETY: `grow` made the block with this layout, and it was free.
            unsafe { backing::free_in(self.table.backing, &entry.memory, self.layout) };
            self.table.give_vacant(link - 1);
            (link, removed) = (entry.previous.load(Relaxed), removed + 1);
        }
        self.last.store(link, Relaxed);
        self.total.fetch_sub(removed, Relaxed);
        removed
    }

    fn linked(&self, link: usize) -> Option<&Entry> {
        self.table.entries().get(link.checked_sub(1)?)
    }
}
