//! [`TensorMemoryPool`]: slots in four size classes, with ids and idle times.

mod entry;
mod types;

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use self::entry::{Entry, Use};
pub use self::types::{MemoryPoolStats, PoolSlot, SizeClass, SizeClasses};
use super::backing::{self, Backing, Fill, Global};
use super::lease::Lender;
use super::state::{Phase, index_of};
use super::table::Table;
use super::wide_counter::WideCounter;
use super::{BlockGuard, Lease, PoolError};

/// Up to `max_slots` buffers in four size classes, which are made on demand, reused by class and
/// evicted when they have been idle for long enough.
///
/// The caller says what time it is, in *ticks*: any count that rises, such as a frame number.
///
/// ```
/// use std::alloc::System;
/// use tensorheap::TensorMemoryPool;
///
/// let pool = TensorMemoryPool::new_in(8, &System)?;
/// let mut bytes = pool.lease(3000, 2)?;
/// bytes.fill(7);
/// drop(bytes);
/// assert_eq!(pool.stats().total_allocated_bytes, 4096);
///
/// // At tick 12 the slot has been idle for 10.
/// pool.evict_idle(12, 10);
/// assert_eq!(pool.stats().total_allocated_bytes, 0);
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
///
/// # Ids
/// Prefer a [`Lease`]. An id stops working when its slot is freed, and is checked as a
/// [`TensorBlockPool`](super::TensorBlockPool#ids)'s is.
///
/// # Progress and cost
/// Every call is lock-free or wait-free. Reusing and freeing a slot take six atomic updates
/// between them. Making and evicting one call the backing allocator and have its progress
/// guarantee. A caller that is stopped for good keeps at most one slot from the others.
///
/// The pool's table is allocated up front: about 52 bytes a slot, or 34 on a 32-bit target.
/// Dropping the pool returns every byte.
///
/// # Failure
/// [`allocate`](Self::allocate) says only `None`. [`try_allocate`](Self::try_allocate) names the
/// cause: a request above the largest class, a full pool, or a backing allocator that has no room
/// even after the pool has freed its idle slots.
pub struct TensorMemoryPool<'a, A: Backing + ?Sized = Global> {
    table: Table<'a, A, Entry, { SizeClass::ALL.len() }>,
    classes: SizeClasses,
    allocations: WideCounter,
    deallocations: WideCounter,
}

#[cfg(feature = "alloc")]
impl TensorMemoryPool<'static> {
    /// [`new_in`](Self::new_in) over the global allocator.
    ///
    /// # Errors
    /// As for [`with_classes_in`](Self::with_classes_in).
    pub fn new(max_slots: usize) -> Result<Self, PoolError> {
        Self::new_in(max_slots, &Global)
    }

    /// [`with_classes_in`](Self::with_classes_in) over the global allocator.
    ///
    /// # Errors
    /// As for [`with_classes_in`](Self::with_classes_in).
    pub fn with_classes(max_slots: usize, classes: SizeClasses) -> Result<Self, PoolError> {
        Self::with_classes_in(max_slots, classes, &Global)
    }
}

impl<'a, A: Backing + ?Sized> TensorMemoryPool<'a, A> {
    /// An empty pool over `backing`, with the default classes. They share the cap of `max_slots`.
    ///
    /// # Errors
    /// As for [`with_classes_in`](Self::with_classes_in).
    pub fn new_in(max_slots: usize, backing: &'a A) -> Result<Self, PoolError> {
        Self::with_classes_in(max_slots, SizeClasses::DEFAULT, backing)
    }

    /// An empty pool over `backing`, with classes of your own sizes.
    ///
    /// # Errors
    /// `TooManyBlocks`, `SizeOverflow` or `OutOfMemory` if the table cannot be made.
    pub fn with_classes_in(
        max_slots: usize,
        classes: SizeClasses,
        backing: &'a A,
    ) -> Result<Self, PoolError> {
        let table = Table::new(max_slots, backing, Entry::vacant)?;
        Ok(Self {
            table,
            classes,
            allocations: WideCounter::new(),
            deallocations: WideCounter::new(),
        })
    }

    /// As [`try_allocate`](Self::try_allocate), but returns the slot's bytes in an owner that makes the
    /// slot idle when it is dropped. Lock-free.
    ///
    /// # Errors
    /// As for [`try_allocate`](Self::try_allocate).
    #[inline]
    pub fn lease(&self, requested_bytes: u64, tick: u64) -> Result<Lease<'_>, PoolError> {
        let (id, entry) = self.allocate_as(requested_bytes, tick, true)?;
        // SAFETY: this call made the state of that id `Guarded`.
        Ok(unsafe { Lease::new(self, id, self.guard(entry)) })
    }

    /// Puts a slot that is already in use under a lease. Wait-free.
    ///
    /// # Errors
    /// As for [`try_deallocate`](Self::try_deallocate).
    pub fn adopt(&self, slot_id: u64) -> Result<Lease<'_>, PoolError> {
        // SAFETY: it is that id's guard.
        self.access(slot_id).map(|guard| unsafe { Lease::new(self, slot_id, guard) })
    }

    /// [`try_allocate`](Self::try_allocate), without the cause of a failure.
    #[inline]
    #[must_use = "the slot stays in use until its id is deallocated"]
    pub fn allocate(&self, requested_bytes: u64, tick: u64) -> Option<u64> {
        self.try_allocate(requested_bytes, tick).ok()
    }

    /// Takes a slot for `requested_bytes`, which may be 0, and returns its id. Lock-free.
    ///
    /// It reuses an idle slot of the same class, or else makes one. At the cap it replaces an idle
    /// slot of another class, the largest first. While the allocator has no room, it frees one
    /// idle slot after another and tries again.
    ///
    /// The slot stays in use until its id is deallocated, so an early return in between leaks it.
    /// [`lease`](Self::lease) avoids that.
    ///
    /// # Errors
    /// `TooLarge` above the largest class, `OutOfMemory`, or `Full` if at some moment during the
    /// call other callers had every slot. That includes slots that they were freeing or evicting.
    #[inline]
    pub fn try_allocate(&self, requested_bytes: u64, tick: u64) -> Result<u64, PoolError> {
        self.allocate_as(requested_bytes, tick, false).map(|(id, _)| id)
    }

    /// [`try_deallocate`](Self::try_deallocate), saying only whether it worked.
    #[inline]
    #[must_use = "a slot that was not freed stays in use"]
    pub fn deallocate(&self, slot_id: u64, tick: u64) -> bool {
        self.try_deallocate(slot_id, tick).is_ok()
    }

    /// Makes a slot idle as of `tick`, or of its allocation if that is later. Wait-free.
    ///
    /// # Errors
    /// `UnknownId`, `StaleId` if it was freed already or is another pool's, `WrongStatus` if it is not in use, and
    /// `Busy` while it has a guard.
    #[inline]
    pub fn try_deallocate(&self, slot_id: u64, tick: u64) -> Result<(), PoolError> {
        let entry = self.table.entry(slot_id)?;
        entry.state.change_allocated(slot_id, |state| state.with(Phase::Releasing))?;
        self.release(index_of(slot_id), entry, tick);
        Ok(())
    }

    /// The bytes of a slot in use: as many as were asked for. Wait-free.
    ///
    /// # Errors
    /// As for [`try_deallocate`](Self::try_deallocate).
    #[inline]
    pub fn access(&self, slot_id: u64) -> Result<BlockGuard<'_>, PoolError> {
        let entry = self.table.entry(slot_id)?;
        entry.state.change_allocated(slot_id, |state| state.with(Phase::Guarded))?;
        // SAFETY: this call made the state `Guarded`.
        Ok(unsafe { self.guard(entry) })
    }

    /// Returns to the backing allocator every slot that, at `tick`, has been idle for at least
    /// `idle_ticks`. With `idle_ticks` at 0, that is every idle slot.
    ///
    /// If another call wants a slot meanwhile, either that call gets it or it is evicted. It reads the
    /// whole table, and is lock-free if the allocator is.
    pub fn evict_idle(&self, tick: u64, idle_ticks: u64) {
        let is_old = |last_used: u64| tick.saturating_sub(last_used) >= idle_ticks;
        for (index, entry) in self.table.entries().iter().enumerate() {
            let class = match entry.copy(index, &self.classes) {
                Some(slot) if !slot.in_use && is_old(slot.last_used_tick) => slot.size_class,
                _ => continue,
            };
            if !self.table.take_at(class as usize, index) {
                continue;
            }
            // It may have been used and freed again since the copy.
            if is_old(entry.freed.load().tick) {
                // SAFETY: it came from that class's free list.
                unsafe { self.vacate(entry, class) };
                self.table.give_vacant(index);
            } else {
                self.table.give_free(class as usize, index);
            }
        }
    }

    /// Frees every idle slot, and says whether there was one. Lock-free if the allocator is.
    ///
    /// An allocator may call it when it runs short, even from inside a request of this pool's.
    pub fn reclaim(&self) -> bool {
        // The limit ends the loop even if other callers keep freeing slots.
        (0..self.max_slots()).take_while(|_| self.evict_largest()).count() > 0
    }

    /// A consistent copy of what the pool knows about a slot, by the id's index alone. Lock-free.
    pub fn get_slot(&self, slot_id: u64) -> Option<PoolSlot> {
        self.table.entry(slot_id).ok()?.copy(index_of(slot_id), &self.classes)
    }

    /// A copy of each slot, idle or in use, by rising index. Lock-free; it reads the whole table.
    pub fn slots(&self) -> impl Iterator<Item = PoolSlot> {
        let entries = self.table.entries().iter().enumerate();
        entries.filter_map(|(index, entry)| entry.copy(index, &self.classes))
    }

    /// Those of [`slots`](Self::slots) that are of `class`.
    pub fn slots_for_class(&self, class: SizeClass) -> impl Iterator<Item = PoolSlot> {
        self.slots().filter(move |slot| slot.size_class == class)
    }

    /// Sums over [`slots`](Self::slots). They are exact when no other call is running.
    pub fn stats(&self) -> MemoryPoolStats {
        let mut stats = MemoryPoolStats::default();
        for slot in self.slots() {
            let size = self.classes.bucket_size(slot.size_class);
            stats.total_slots += 1;
            stats.total_allocated_bytes += size;
            if slot.in_use {
                stats.in_use_slots += 1;
                stats.wasted_bytes += size.saturating_sub(slot.allocated_bytes);
            } else {
                stats.free_slots += 1;
            }
        }
        stats
    }

    /// The cap on slots of all classes together.
    pub fn max_slots(&self) -> usize {
        self.table.entries().len()
    }

    /// The pool's class sizes.
    pub fn classes(&self) -> &SizeClasses {
        &self.classes
    }

    /// How many allocations have succeeded. Lock-free.
    pub fn total_allocations(&self) -> u64 {
        self.allocations.get()
    }

    /// How many deallocations have succeeded. Lock-free.
    pub fn total_deallocations(&self) -> u64 {
        self.deallocations.get()
    }

    #[inline]
    fn class_of(&self, request: Use) -> SizeClass {
        self.classes.classify(request.bytes as u64)
    }

    /// Takes a slot, publishes it, and returns its id.
    #[inline(always)]
    fn allocate_as(
        &self,
        requested_bytes: u64,
        tick: u64,
        is_leased: bool,
    ) -> Result<(u64, &Entry), PoolError> {
        let class = self.classes.classify(requested_bytes);
        let limit = self.classes.bucket_size(class);
        if requested_bytes > limit {
            return Err(PoolError::TooLarge { bytes: requested_bytes, limit });
        }
        let (index, entry) = match self.table.take_free(class as usize) {
            Some(found) => found,
            None => self.make_slot(class)?,
        };
        let state = entry.state.load();
        let last_used = if state.phase() == Phase::Vacant { 0 } else { entry.freed.load().tick };
        entry.taken.store(Use { bytes: requested_bytes as usize, tick: tick.max(last_used) });
        self.allocations.increment();
        let state = state.allocated(is_leased);
        entry.state.publish(state);
        Ok((state.id(index), entry))
    }

    /// Makes a slot idle. The caller made its state `Releasing` or `Guarded`, and has finished with it.
    #[inline]
    fn release(&self, index: usize, entry: &Entry, tick: u64) {
        let taken = entry.taken.load();
        entry.freed.store(Use { tick: tick.max(taken.tick), ..taken });
        entry.state.publish(entry.state.load().next(Phase::Free));
        self.deallocations.increment();
        self.table.give_free(self.class_of(taken) as usize, index);
    }

    /// # Safety
    /// The caller made the entry's state `Guarded`.
    #[inline]
    unsafe fn guard<'p>(&'p self, entry: &'p Entry) -> BlockGuard<'p> {
        let (memory, len) = (entry.memory.load(Relaxed), entry.taken.bytes());
        // SAFETY: an allocated entry has memory of its request's class, which began as zeroes.
        // Only guards touch it, and it is freed only by a caller that took it from a free list.
        unsafe { BlockGuard::new(&entry.state, memory, len) }
    }

    /// Takes an entry and gives it memory of `class`. The caller publishes it.
    #[cold]
    fn make_slot(&self, class: SizeClass) -> Result<(usize, &Entry), PoolError> {
        let vacant = || Some((self.table.take_vacant()?, None));
        let idle = |old| Some((self.table.take_free(old as usize)?, Some(old)));
        let other_classes = || SizeClass::ALL.into_iter().rev().filter(|&other| other != class);
        let search = || idle(class).or_else(vacant).or_else(|| other_classes().find_map(idle));
        let ((index, entry), old) = (self.table.search_until_settled(search))
            .ok_or(PoolError::Full { capacity: self.max_slots() })?;
        if old == Some(class) {
            return Ok((index, entry));
        }
        if let Some(old) = old {
            // SAFETY: it came from that class's free list.
            unsafe { self.vacate(entry, old) };
        }
        let (layout, mut evictions) = (self.classes.layout(class), 0..self.max_slots());
        let memory = loop {
            let memory = backing::allocate(self.table.backing, layout, Fill::Zeroes);
            if memory.is_ok() || evictions.next().is_none() || !self.evict_largest() {
                break memory.inspect_err(|_| self.table.give_vacant(index))?;
            }
        };
        entry.memory.store(memory.as_ptr(), Relaxed);
        Ok((index, entry))
    }

    /// Frees an idle slot of the largest class that has one, and says whether there was one.
    fn evict_largest(&self) -> bool {
        let idle = |class| Some((self.table.take_free(class as usize)?, class));
        let Some(((index, entry), class)) = SizeClass::ALL.into_iter().rev().find_map(idle) else {
            return false;
        };
        // SAFETY: it came from that class's free list.
        unsafe { self.vacate(entry, class) };
        self.table.give_vacant(index);
        true
    }

    /// Frees an entry's memory.
    ///
    /// # Safety
    /// The caller took the entry from the free list of `class`.
    unsafe fn vacate(&self, entry: &Entry, class: SizeClass) {
        entry.state.publish(entry.state.load().next(Phase::Vacant));
        // SAFETY: the memory has that class's layout, and a free slot has no guard.
        unsafe { backing::free_in(self.table.backing, &entry.memory, self.classes.layout(class)) };
    }
}

impl<A: Backing + ?Sized> Lender for TensorMemoryPool<'_, A> {
    #[inline]
    unsafe fn end_lease(&self, index: usize, tick: u64) {
        if let Some(entry) = self.table.entries().get(index) {
            self.release(index, entry, tick);
        }
    }
}

impl<A: Backing + ?Sized> Drop for TensorMemoryPool<'_, A> {
    fn drop(&mut self) {
        for entry in self.table.entries() {
            let layout = self.classes.layout(self.class_of(entry.taken.load()));
            // SAFETY: a slot's memory is of its latest request's class. No guard outlives the pool.
            unsafe { backing::free_in(self.table.backing, &entry.memory, layout) };
        }
    }
}

impl<A: Backing + ?Sized> fmt::Debug for TensorMemoryPool<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorMemoryPool")
            .field("max_slots", &self.max_slots())
            .field("classes", &self.classes)
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
