//! Allocating, freeing and resizing blocks: from addresses and bytes to regions and granules.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::region::{Effort, Want};
use super::storage::Site;
use super::{AllocError, Heap, HeapOptions};

const CACHE_LINE: usize = 64;

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Granules for a block of `layout`, which is not empty.
    ///
    /// Sizes are rounded up to their alignment, as far as a cache line: otherwise a row of aligned
    /// blocks would have a useless hole behind each, and every call would spend time on one.
    #[inline(always)]
    pub(super) fn granules(layout: Layout) -> usize {
        (layout.size().wrapping_sub(1) | ((layout.align() - 1) % CACHE_LINE)) / O::GRANULE + 1
    }

    #[inline(always)]
    fn want(layout: Layout) -> Want {
        Want { len: Self::granules(layout), align_mask: (layout.align() - 1) / O::GRANULE }
    }

    #[inline(always)]
    fn core() -> usize {
        /// An allocator must not unwind, so a panic in the user's function aborts here.
        #[inline(always)]
        extern "C" fn index<O: HeapOptions>() -> usize {
            O::core_index()
        }
        if O::CORES > 1 { index::<O>() % O::CORES } else { 0 }
    }

    /// The address of `position`, which is in the region.
    #[inline(always)]
    fn address(site: &Site<'_>, position: usize) -> NonNull<u8> {
        // SAFETY: a region neither starts at null nor wraps around.
        unsafe { NonNull::new_unchecked(site.blocks.as_ptr().wrapping_add(position * O::GRANULE)) }
    }

    /// The position of `block`, if it is in the region. Only its address is used.
    #[inline(always)]
    fn position(site: &Site<'_>, block: *mut u8) -> Option<usize> {
        let position = block.addr().wrapping_sub(site.blocks.addr().get()) / O::GRANULE;
        (position < site.region.shape.granules).then_some(position)
    }

    #[inline(always)]
    fn count_taken(&self, len: usize) {
        if let Some(meter) = self.storage.meter() {
            let used = meter.used.fetch_add(len, Relaxed).wrapping_add(len);
            if meter.peak.load(Relaxed) < used {
                meter.peak.fetch_max(used, Relaxed);
            }
        }
    }

    #[inline(always)]
    fn count_given(&self, len: usize) {
        if let Some(meter) = self.storage.meter() {
            meter.used.fetch_sub(len, Relaxed);
        }
    }

    /// Names the cause of a failure: `cause`, unless the block could never fit.
    #[cold]
    pub(super) fn explain(&self, layout: Layout, cause: AllocError) -> AllocError {
        let possible =
            self.storage.find(|site| site.region.could_fit(Self::want(layout)).then_some(()));
        possible.map_or(AllocError::TooLarge, |()| cause)
    }

    /// Takes a block for `layout`, which is not empty, or counts a failure.
    #[inline]
    pub(super) fn take(&self, layout: Layout, effort: Effort) -> Option<NonNull<u8>> {
        let want = Want { len: layout.size().wrapping_sub(1) / O::GRANULE + 1, align_mask: 0 };
        if layout.align() <= O::GRANULE
            && let Some(site) = self.storage.first()
            && let Some(position) = site.region.pop(want, Self::core(), effort)
        {
            self.count_taken(want.len);
            return Some(Self::address(&site, position));
        }
        self.search(layout, effort)
    }

    /// Tries every region, and with full effort then sweeps every region.
    #[inline(never)]
    fn search(&self, layout: Layout, effort: Effort) -> Option<NonNull<u8>> {
        let (want, core) = (Self::want(layout), Self::core());
        let found = self.storage.find(|site| {
            let region = Some(&site.region).filter(|region| want.len <= region.shape.granules)?;
            Some(Self::address(site, region.allocate(want, core, effort)?))
        });
        found.or_else(|| self.last_resort(want, effort)).inspect(|_| self.count_taken(want.len))
    }

    #[cold]
    #[inline(never)]
    fn last_resort(&self, want: Want, effort: Effort) -> Option<NonNull<u8>> {
        let found = self.storage.find(|site| {
            let worthwhile = effort == Effort::Full && site.region.could_fit(want);
            Some(Self::address(site, worthwhile.then(|| site.region.scavenge(want))??))
        });
        if found.is_none() {
            self.storage.root().failures.fetch_add(1, Relaxed);
        }
        found
    }

    /// Frees `len` granules at `block`.
    ///
    /// # Safety
    /// The caller owns them, and does not use them again.
    #[inline]
    pub(super) unsafe fn give(&self, block: *mut u8, len: usize) {
        self.count_given(len);
        if let Some(site) = self.storage.first()
            && let Some(position) = Self::position(&site, block)
            && site.region.push(Self::core(), position, len, 1)
        {
            return;
        }
        // SAFETY: the granules are still the caller's.
        unsafe { self.give_slowly(block, len) };
    }

    /// # Safety
    /// As for [`Self::give`].
    #[inline(never)]
    unsafe fn give_slowly(&self, block: *mut u8, len: usize) {
        let mut first = true;
        self.storage.find(|site| {
            // The first region's cache has been tried.
            let tried = core::mem::take(&mut first);
            let position = Self::position(site, block)?;
            if tried || !site.region.push(Self::core(), position, len, 1) {
                site.region.overflow(position, len);
            }
            Some(())
        });
    }

    /// Makes `block` `new` granules long where it is, if the granules behind it are free.
    ///
    /// The result is made from the region's pointer: the caller's may reach only the old size.
    ///
    /// # Safety
    /// The caller owns `old` granules at `block`, and from then on uses only as many as it owns.
    #[inline(never)]
    unsafe fn resize_in_place(
        &self,
        block: *mut u8,
        old: usize,
        new: usize,
    ) -> Option<NonNull<u8>> {
        self.storage.find(|site| {
            let position = Self::position(site, block)?;
            if new <= old {
                self.count_given(old - new);
                site.region.release(position + new, position + old);
            } else if site.region.claim(position + old, position + new) {
                self.count_taken(new - old);
            } else {
                return Some(None);
            }
            Some(Some(Self::address(site, position)))
        })?
    }

    /// Changes a block's size and alignment, keeping its contents, or counts a failure.
    ///
    /// # Safety
    /// `block` is live in this heap with `old_layout`. Neither size is 0.
    #[inline(always)]
    pub(super) unsafe fn resize(
        &self,
        block: NonNull<u8>,
        old_layout: Layout,
        layout: Layout,
        may_stay: bool,
    ) -> Option<NonNull<u8>> {
        let (old, new) = (Self::granules(old_layout), Self::granules(layout));
        // SAFETY: the caller owns `old` granules, and `new` if this succeeds.
        let stays =
            || may_stay.then(|| unsafe { self.resize_in_place(block.as_ptr(), old, new) })?;
        // A small block is quicker to move, through the cache.
        let small =
            matches!(self.storage.first(), Some(site) if new <= site.region.shape.cached.min(64));
        if (new <= old || !small)
            && let stayed @ Some(_) = stays()
        {
            return stayed;
        }
        let Some(moved) = self.take(layout, Effort::Full) else {
            // The search has merged the caches, which may have freed the granules behind it.
            let stayed = stays();
            self.storage.root().failures.fetch_sub(usize::from(stayed.is_some()), Relaxed);
            return stayed;
        };
        // SAFETY: the blocks are distinct and both hold this many bytes. The old one is not used
        // again.
        unsafe {
            moved.copy_from_nonoverlapping(block, old_layout.size().min(layout.size()));
            self.give(block.as_ptr(), old);
        }
        Some(moved)
    }
}
