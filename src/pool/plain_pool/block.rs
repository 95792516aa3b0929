//! [`PlainBlock`]: a box's way back to a [`Pool`](super::Pool).

use core::mem::ManuallyDrop;
use core::ptr;

use crate::free_list::Ticket;
use crate::pool::boxed::BoxedBlock;

/// Gives its ticket back when dropped.
#[expect(missing_debug_implementations, reason = "users cannot name it")]
pub struct PlainBlock<'a>(pub(super) Ticket<'a>);

impl<'a> PlainBlock<'a> {
    /// Leaves the block taken.
    pub(super) fn into_ticket(self) -> Ticket<'a> {
        // SAFETY: `self` is not dropped, so this is the only ticket.
        unsafe { ptr::read(&ManuallyDrop::new(self).0) }
    }
}

impl BoxedBlock for PlainBlock<'_> {
    #[inline]
    fn into_raw(self) {
        self.into_ticket().into_raw();
    }
}

impl Drop for PlainBlock<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        unsafe { ptr::read(&self.0) }.give();
    }
}
