//! A [`Pool`]'s blocks by index and without boxes, for the pools that are built on it.

use core::ptr::NonNull;

use super::{FromRawError, Pool, PoolBox, PoolStorage};

impl<T, const N: usize, S: PoolStorage> Pool<T, N, S> {
    /// Takes a free block whose index is below `end`.
    pub(in crate::pool) fn take_index(&self, end: usize) -> Option<usize> {
        self.list.take_below(end).map(|ticket| self.list.index_of(&ticket))
    }

    /// Frees block `index`, or with `as_raw` does what [`PoolBox::into_raw`] does.
    ///
    /// # Safety
    /// The caller holds that block, and gives it up.
    pub(in crate::pool) unsafe fn give_up_index(&self, index: usize, as_raw: bool) {
        if let Some(ticket) = self.list.ticket(index) {
            if as_raw { ticket.into_raw() } else { ticket.give() }
        }
    }

    /// Takes back the raw block at `address`.
    pub(in crate::pool) fn reclaim_raw_index(&self, address: usize) -> Result<usize, FromRawError> {
        self.reclaim_raw(address).map(|ticket| self.list.index_of(&ticket))
    }

    /// Gives up a box for its value and its index, if it is this pool's. The block stays taken.
    pub(in crate::pool) fn detach<'a>(
        &self,
        boxed: PoolBox<'a, T>,
    ) -> Result<(NonNull<T>, usize), PoolBox<'a, T>> {
        if !self.list.owns(&PoolBox::block(&boxed).0) {
            return Err(boxed);
        }
        let (value, block) = PoolBox::into_parts(boxed);
        Ok((value, self.list.index_of(&block.into_ticket())))
    }
}
