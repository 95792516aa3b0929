//! Fetching more memory when no region has room.

use core::mem;
use core::num::NonZero;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::added::Growth;
use super::options::without_unwinding;
use super::region::{Effort, Home, Request};
use super::{Heap, HeapOptions};
use crate::tuning::heap::FIRST_GROWTH;

/// The type of [`Heap::grow_further`].
type GrowFurther<H> = fn(&H, &Growth, Request) -> Option<NonNull<u8>>;

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Fetches memory for `request`, and takes the block from it.
    ///
    /// Nothing tells whether the options have a `grow` of their own, except calling it. So the first
    /// growth asks before it does anything else, and only then names the code for later ones. A heap
    /// that never grows links none of that.
    #[inline]
    pub(super) fn grow(&self, request: Request) -> Option<NonNull<u8>> {
        let growth = || Some(&self.storage.root().added.first()?.header().growth);
        let has_grown = || growth().is_some_and(|growth| !growth.further.load(Relaxed).is_null());
        if !has_grown() && self.fetch(request, FIRST_GROWTH).is_some() {
            let further: GrowFurther<Self> = Self::grow_further;
            growth()?.further.store(further as *mut (), Relaxed);
        }
        // Even if that failed, a rival may have got the last of the memory.
        let further = NonNull::new(growth()?.further.load(Relaxed))?;
        // SAFETY: only the store above writes this pointer, in a heap of this type.
        let further = unsafe { mem::transmute::<*mut (), GrowFurther<Self>>(further.as_ptr()) };
        further(self, growth()?, request)
    }

    /// Grows the heap in proportion to its size, until `request` is met or no more memory comes.
    fn grow_further(&self, growth: &Growth, request: Request) -> Option<NonNull<u8>> {
        loop {
            let rivals = growth.callers.fetch_add(1, SeqCst);
            let capacity: usize = self.added().map(|home| home.granules() * O::GRANULE).sum();
            // Another call may have added a region since this one searched. If that call is no
            // longer among the rivals, its decrement has made the region visible here.
            let found = self.search(request, Effort::Usual);
            // However many run out together, their shares add up to less than twice the first.
            let turn = NonZero::<usize>::MIN.saturating_add(rivals);
            let share = (capacity / turn / turn).max(FIRST_GROWTH);
            let has_grown = found.is_none() && self.fetch(request, share).is_some();
            growth.callers.fetch_sub(1, SeqCst);
            if !has_grown {
                // A rival may have got the last of the memory.
                return found.or_else(|| self.search(request, Effort::Usual));
            }
        }
    }

    /// Adds a region that would hold the block if it were empty: of `wanted` bytes, or of as many
    /// as can be had.
    #[inline]
    fn fetch(&self, request: Request, wanted: usize) -> Option<()> {
        let granules =
            Some(request.padded_len()).filter(|&it| it <= Self::SIZING.most_granules())?;
        let least = Self::region_size(granules.checked_mul(O::GRANULE)?);
        let mut halves =
            (0..usize::BITS).map(|halvings| wanted.min(isize::MAX as usize) >> halvings);
        let ask = |len| without_unwinding(|| O::grow(len));
        let grant = halves
            .find_map(|len| if len > least { ask(len) } else { None })
            .or_else(|| ask(least))?;
        let is_enough = grant.len >= least;
        self.add_grant(grant).ok().filter(|()| is_enough)
    }
}
