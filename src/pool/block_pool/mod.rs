//! [`TensorBlockPool`]: equal blocks of bytes, with ids and owners.

mod compact;
mod config;
mod entry;
mod owner;
mod types;

use core::alloc::Layout;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

pub use self::config::PoolConfig;
use self::entry::Entry;
pub use self::owner::OwnerName;
use self::owner::ShortName;
pub use self::types::{BlockPoolStats, MemoryBlock};
use super::backing::{self, Backing, Fill, Global};
use super::lease::Lender;
use super::state::{Phase, State, index_of};
use super::table::Table;
use super::wide_counter::WideCounter;
use super::{BlockGuard, BlockStatus, Lease, PoolError};
use crate::sync::Word;
use crate::tuning::pools::DEFAULT_ALIGN;
use crate::util::share;

/// The table's one class of free blocks.
const BLOCKS: usize = 0;

/// Blocks of one size, chosen at run time, that are named by ids and tagged with their owners.
///
/// ```
/// use std::alloc::System;
/// use tensorheap::pool::{BlockStatus, PoolConfig, PoolError, TensorBlockPool};
///
/// let config = PoolConfig { initial_blocks: 2, block_size: 1024, ..PoolConfig::default() };
/// let pool = TensorBlockPool::new_in(config, &System)?;
///
/// let mut block = pool.lease("conv1")?;
/// block.fill(1);
/// let id = block.id();
/// assert_eq!(pool.get_block(id).unwrap().owner.as_deref(), Some("conv1"));
///
/// // Dropping the lease frees the block, and its id stops working.
/// drop(block);
/// assert_eq!(pool.deallocate(id), Err(PoolError::StaleId { id, status: BlockStatus::Free }));
/// # Ok::<(), PoolError>(())
/// ```
///
/// # Ids
/// Prefer a [`Lease`], which cannot be misused. An id is `epoch << 32 | index`. A block's epoch
/// advances whenever it becomes free, and each pool counts from its own start. So
/// [`deallocate`](Self::deallocate), [`access`](Self::access) and [`adopt`](Self::adopt) refuse an id
/// from an earlier allocation or from another pool. The other calls go by the index alone.
///
/// There are two exceptions. Unless it is leased, a block's first id is its bare index, which is the
/// same in every pool. And epochs can meet: one wraps after 2³² frees of its block (2²⁸ on a 32-bit
/// target), and those of `n` pools start about 2²⁷ / `n` frees apart. Such an id may name someone
/// else's block. That is memory-safe: a block has one guard at a time, and cannot be freed under it.
///
/// # Progress and cost
/// Every call through `&self` is lock-free or wait-free, and its cost does not depend on the size
/// of a block. Allocating and deallocating take six atomic updates between them. Growth calls the
/// backing allocator and has its progress guarantee. A caller that is stopped for good keeps at
/// most its own block from the others.
///
/// The pool's table is allocated up front, for as many blocks as it may grow to: 72 bytes each, or
/// 52 on a 32-bit target. [`PoolConfig::bytes_needed`] gives the whole sum. Dropping the pool
/// returns every byte.
///
/// # Failure
/// An allocation fails only if the owner's name is too long, or if at some moment during the call
/// other callers had every block and the pool could not grow. A refused call changes nothing.
pub struct TensorBlockPool<'a, A: Backing + ?Sized = Global> {
    table: Table<'a, A, Entry, 1>,
    config: PoolConfig,
    layout: Layout,
    /// The last block in the pool's order, as its index plus one, or 0. See `Entry::previous`.
    last: Word,
    total: Word,
    reserved: Word,
    peak: Word,
    /// An allocation is counted before the block is published, and a deallocation before the block
    /// goes back on the free list. So the difference never exceeds the number of blocks.
    allocations: WideCounter,
    deallocations: WideCounter,
}

#[cfg(feature = "alloc")]
impl TensorBlockPool<'static> {
    /// [`new_in`](Self::new_in) over the global allocator.
    ///
    /// # Errors
    /// As for [`with_alignment_in`](Self::with_alignment_in).
    pub fn new(config: PoolConfig) -> Result<Self, PoolError> {
        Self::new_in(config, &Global)
    }

    /// [`with_alignment_in`](Self::with_alignment_in) over the global allocator.
    ///
    /// # Errors
    /// As for [`with_alignment_in`](Self::with_alignment_in).
    pub fn with_alignment(config: PoolConfig, alignment: usize) -> Result<Self, PoolError> {
        Self::with_alignment_in(config, alignment, &Global)
    }
}

impl<'a, A: Backing + ?Sized> TensorBlockPool<'a, A> {
    /// A pool with `config.initial_blocks` free blocks from `backing`, aligned to 64 bytes.
    ///
    /// # Errors
    /// As for [`with_alignment_in`](Self::with_alignment_in).
    pub fn new_in(config: PoolConfig, backing: &'a A) -> Result<Self, PoolError> {
        Self::with_alignment_in(config, DEFAULT_ALIGN, backing)
    }

    /// A pool whose blocks are aligned and padded to `alignment` bytes.
    ///
    /// # Errors
    /// `InitialAboveMax`, `ZeroSize`, `BadAlignment`, `SizeOverflow` or `TooManyBlocks` for a bad
    /// configuration, and `OutOfMemory` if `backing` cannot supply the table and the first blocks.
    pub fn with_alignment_in(
        config: PoolConfig,
        alignment: usize,
        backing: &'a A,
    ) -> Result<Self, PoolError> {
        let pool = Self {
            layout: config.block_layout(alignment)?,
            table: Table::new(config.capacity(), backing, Entry::vacant)?,
            config,
            last: Word::new(0),
            total: Word::new(0),
            reserved: Word::new(0),
            peak: Word::new(0),
            allocations: WideCounter::new(),
            deallocations: WideCounter::new(),
        };
        for _ in 0..config.initial_blocks {
            let (index, entry) = pool.table.take_vacant().ok_or(pool.full())?;
            pool.grow(index, entry)?;
            entry.state.publish(entry.state.load().with(Phase::Free));
            pool.table.give_free_in_order(BLOCKS, index);
        }
        Ok(pool)
    }

    /// Gives a free block to `owner`, as bytes that go back to the pool when they are dropped. Lock-free.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate).
    #[inline]
    pub fn lease(&self, owner: &str) -> Result<Lease<'_>, PoolError> {
        let (id, entry) = self.allocate_as(owner, true)?;
        // SAFETY: this call made the state of that id `Guarded`.
        Ok(unsafe { Lease::new(self, id, self.guard(entry)) })
    }

    /// Puts a block that is already allocated under a lease: one from
    /// [`allocate_reserved`](Self::allocate_reserved), for example. Wait-free.
    ///
    /// # Errors
    /// As for [`deallocate`](Self::deallocate).
    pub fn adopt(&self, block_id: u64) -> Result<Lease<'_>, PoolError> {
        // SAFETY: it is that id's guard.
        self.access(block_id).map(|guard| unsafe { Lease::new(self, block_id, guard) })
    }

    /// Gives a free block to `owner` and returns its id. Lock-free.
    ///
    /// The block stays allocated until [`deallocate`](Self::deallocate) gets that id, so an early
    /// return in between leaks it. [`lease`](Self::lease) avoids that.
    ///
    /// With no block free, the pool makes one: up to `max_blocks` if growth is allowed, and else
    /// only to replace those that [`shrink_to_fit`](Self::shrink_to_fit) removed.
    ///
    /// # Errors
    /// `OwnerTooLong`, or `Full` or `OutOfMemory` if no block was free and none could be made.
    #[inline]
    pub fn allocate(&self, owner: &str) -> Result<u64, PoolError> {
        self.allocate_as(owner, false).map(|(id, _)| id)
    }

    /// Frees an allocated block, clears its owner and adds one to its generation. Wait-free.
    ///
    /// # Errors
    /// `UnknownId`, `StaleId` if it was freed already or is another pool's, `WrongStatus` if it is not allocated, and
    /// `Busy` while it has a guard.
    #[inline]
    pub fn deallocate(&self, block_id: u64) -> Result<(), PoolError> {
        self.table
            .entry(block_id)?
            .state
            .change_allocated(block_id, |state| state.next(Phase::Deallocated))?;
        self.finish_deallocation(index_of(block_id));
        Ok(())
    }

    /// The `block_size` bytes of an allocated block. Wait-free.
    ///
    /// # Errors
    /// As for [`deallocate`](Self::deallocate).
    #[inline]
    pub fn access(&self, block_id: u64) -> Result<BlockGuard<'_>, PoolError> {
        let entry = self.table.entry(block_id)?;
        entry.state.change_allocated(block_id, |state| state.with(Phase::Guarded))?;
        // SAFETY: this call made the state `Guarded`.
        Ok(unsafe { self.guard(entry) })
    }

    /// Sets a free block aside for `owner`. It never grows the pool. Wait-free.
    ///
    /// # Errors
    /// `OwnerTooLong`, `UnknownId`, `WrongStatus` if the block is not free, and `Busy` if another
    /// call is in the middle of taking or freeing it.
    pub fn reserve(&self, block_id: u64, owner: &str) -> Result<(), PoolError> {
        let (owner, entry) = (ShortName::new(owner)?, self.table.entry(block_id)?);
        if !self.table.take_at(BLOCKS, index_of(block_id)) {
            let state = entry.state.load();
            return Err(match state.status() {
                Some(BlockStatus::Free) => PoolError::Busy { id: block_id },
                _ => state.wrong_status(block_id),
            });
        }
        self.reserved.fetch_add(1, Relaxed);
        entry.assign(owner, |state| state.with(Phase::Reserved));
        Ok(())
    }

    /// Turns a reservation into an allocation with the same owner, and returns its id. Lock-free.
    ///
    /// The block is never free in between, so nobody else can get it.
    ///
    /// ```
    /// use tensorheap::{PoolConfig, TensorBlockPool};
    ///
    /// let pool = TensorBlockPool::new(PoolConfig::default())?;
    /// pool.reserve(3, "logits")?;
    /// let mut logits = pool.adopt(pool.allocate_reserved(3)?)?;
    /// logits[0] = 1;
    /// # Ok::<(), tensorheap::PoolError>(())
    /// ```
    ///
    /// # Errors
    /// `UnknownId`, or `WrongStatus` if the block is not reserved.
    pub fn allocate_reserved(&self, block_id: u64) -> Result<u64, PoolError> {
        // It stays `Guarded` until it is counted, so that its deallocation cannot be counted first.
        let state = self.end_reservation(block_id, |state| state.with(Phase::Guarded))?;
        self.count_allocation();
        self.table.entry(block_id)?.state.publish(state.with(Phase::Allocated));
        Ok(state.id(index_of(block_id)))
    }

    /// Makes a reserved block free again. Its generation stays as it is. Lock-free.
    ///
    /// # Errors
    /// `UnknownId`, or `WrongStatus` if the block is not reserved.
    pub fn release_reservation(&self, block_id: u64) -> Result<(), PoolError> {
        self.end_reservation(block_id, |state| state.next(Phase::Free))?;
        self.table.give_free(BLOCKS, index_of(block_id));
        Ok(())
    }

    /// A consistent copy of what the pool knows about a block, in any status. Lock-free.
    pub fn get_block(&self, block_id: u64) -> Option<MemoryBlock> {
        self.table.entry(block_id).ok()?.copy(index_of(block_id), self.config.block_size)
    }

    /// How many blocks are free. Reserved ones are not. Wait-free.
    pub fn free_count(&self) -> usize {
        self.block_counts().free_blocks
    }

    /// How many blocks are allocated. Reserved ones are not. Wait-free.
    pub fn allocated_count(&self) -> usize {
        self.block_counts().allocated_blocks
    }

    /// Allocated blocks over all blocks, or 0 if there are none. Wait-free.
    pub fn utilization(&self) -> f64 {
        let block_counts = self.block_counts();
        share(block_counts.allocated_blocks, block_counts.total_blocks)
    }

    /// All the pool's counts. Lock-free, and in constant time.
    pub fn block_stats(&self) -> BlockPoolStats {
        let block_counts = self.block_counts();
        BlockPoolStats {
            peak_allocated: self.peak.load(Relaxed).max(block_counts.allocated_blocks),
            total_deallocations: self.deallocations.get(),
            total_allocations: self.allocations.get(),
            utilization: share(block_counts.allocated_blocks, block_counts.total_blocks),
            ..block_counts
        }
    }

    /// The configuration that the pool was made with.
    pub fn config(&self) -> &PoolConfig {
        &self.config
    }

    /// The numbers of blocks, with the other fields left at zero.
    fn block_counts(&self) -> BlockPoolStats {
        let allocated_blocks = self.allocated_since(self.allocations.wrapping());
        let total_blocks = self.total.load(Relaxed).max(allocated_blocks);
        let reserved_blocks = self.reserved.load(Relaxed).min(total_blocks - allocated_blocks);
        let free_blocks = total_blocks - allocated_blocks - reserved_blocks;
        let rest = BlockPoolStats::default();
        BlockPoolStats { total_blocks, free_blocks, allocated_blocks, reserved_blocks, ..rest }
    }

    /// `allocations` less the deallocations so far. Calls that ran after `allocations` was read can
    /// make this too low, or even negative, which gives 0. It is never too high.
    #[inline]
    fn allocated_since(&self, allocations: usize) -> usize {
        let allocated = allocations.wrapping_sub(self.deallocations.wrapping());
        if allocated <= self.table.entries().len() { allocated } else { 0 }
    }

    #[inline]
    fn count_allocation(&self) {
        let allocated = self.allocated_since(self.allocations.increment());
        if allocated > self.peak.load(Relaxed) {
            self.peak.fetch_max(allocated, Relaxed);
        }
    }

    /// Takes a block for `owner`, publishes it, and returns its id.
    #[inline(always)]
    fn allocate_as(&self, owner: &str, is_leased: bool) -> Result<(u64, &Entry), PoolError> {
        let owner = ShortName::new(owner)?;
        let (index, entry) = match self.table.take_free(BLOCKS) {
            Some(found) => found,
            None => self.search_or_grow()?,
        };
        self.count_allocation();
        Ok((entry.assign(owner, |state| state.allocated(is_leased)).id(index), entry))
    }

    /// Counts and gives up block `index`, which the caller has made `Deallocated`.
    #[inline]
    fn finish_deallocation(&self, index: usize) {
        self.deallocations.increment();
        self.table.give_free(BLOCKS, index);
    }

    /// # Safety
    /// The caller made the entry's state `Guarded`.
    #[inline]
    unsafe fn guard<'p>(&'p self, entry: &'p Entry) -> BlockGuard<'p> {
        // SAFETY: an allocated entry has a block that began as zeroes. Only guards touch it, and
        // only calls that borrow the pool exclusively free it.
        unsafe { BlockGuard::new(&entry.state, entry.memory.load(Relaxed), self.config.block_size) }
    }

    /// Takes a free block, or else makes one. The caller publishes it.
    #[cold]
    fn search_or_grow(&self) -> Result<(usize, &Entry), PoolError> {
        let free = || self.table.take_free(BLOCKS);
        let grown = || {
            let (index, entry) = self.table.take_vacant()?;
            Some(self.grow(index, entry).map(|()| (index, entry)))
        };
        let found = self.table.search_until_settled(|| free().map(Ok).or_else(grown));
        // A block may have been freed while the allocator was failing.
        found
            .ok_or(self.full())?
            .or_else(|error| self.table.search_until_settled(free).ok_or(error))
    }

    fn full(&self) -> PoolError {
        PoolError::Full { capacity: self.table.entries().len() }
    }

    /// Gives a block to a vacant entry that the caller took, and puts it last in the pool's order.
    /// If there is no memory for it, the entry goes back.
    fn grow(&self, index: usize, entry: &Entry) -> Result<(), PoolError> {
        let memory = backing::allocate(self.table.backing, self.layout, Fill::Zeroes)
            .inspect_err(|_| self.table.give_vacant(index))?;
        entry.memory.store(memory.as_ptr(), Relaxed);
        // The order is read only through `&mut self`, when every such pair of steps is complete.
        entry.previous.store(self.last.swap(index + 1, Relaxed), Relaxed);
        self.total.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Moves a reserved block on to the state that `to` gives, and returns the old one.
    fn end_reservation(&self, id: u64, to: impl Fn(State) -> State) -> Result<State, PoolError> {
        let changed = self.table.entry(id)?.state.change_reserved(to);
        let state = changed.map_err(|state| state.wrong_status(id))?;
        self.reserved.fetch_sub(1, Relaxed);
        Ok(state)
    }
}

impl<A: Backing + ?Sized> Lender for TensorBlockPool<'_, A> {
    #[inline]
    unsafe fn end_lease(&self, index: usize, _tick: u64) {
        if let Some(entry) = self.table.entries().get(index) {
            entry.state.publish(entry.state.load().next(Phase::Deallocated));
            self.finish_deallocation(index);
        }
    }
}

impl<A: Backing + ?Sized> Drop for TensorBlockPool<'_, A> {
    fn drop(&mut self) {
        for entry in self.table.entries() {
            // SAFETY: `grow` made the blocks with this layout, and no guard outlives the pool.
            unsafe { backing::free_in(self.table.backing, &entry.memory, self.layout) };
        }
    }
}

impl<A: Backing + ?Sized> fmt::Debug for TensorBlockPool<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorBlockPool")
            .field("config", &self.config)
            .field("stats", &self.block_stats())
            .finish_non_exhaustive()
    }
}
