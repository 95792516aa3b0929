//! Allocating: the cache, then a search, then the last search, then growth.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::added::Linked;
use super::counters::Totals;
use super::options::without_unwinding;
use super::region::{Effort, Home, News, Region, Request, Run, with_region};
use super::{AllocError, Heap, HeapOptions};
use crate::tuning::heap::{DOUBTS, GOES_ON};

const CACHE_LINE: usize = 64;

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Granules for a block of `layout`, which is not empty.
    ///
    /// Sizes are rounded up to their alignment, as far as a cache line: otherwise a row of aligned
    /// blocks would have a useless hole behind each.
    #[inline]
    pub(super) fn granules(layout: Layout) -> usize {
        (layout.size().wrapping_sub(1) | ((layout.align() - 1) % CACHE_LINE)) / O::GRANULE + 1
    }

    #[inline]
    pub(super) fn request(layout: Layout) -> Request {
        Request { len: Self::granules(layout), align_mask: (layout.align() - 1) / O::GRANULE }
    }

    /// Takes a block for `layout`, which is not empty, or counts a failure.
    #[inline]
    pub(super) fn take(&self, layout: Layout, effort: Effort) -> Option<NonNull<u8>> {
        if layout.align() <= O::GRANULE
            && let Some(block) =
                self.take_quickly::<GOES_ON>(layout.size().wrapping_sub(1) / O::GRANULE + 1)
        {
            return Some(block);
        }
        self.take_slowly(layout, effort)
    }

    /// Takes a block without a search, from the region that comes first: out of its cache, or if
    /// `OR_NEXT` then behind its last block.
    #[inline(always)] // As a call it adds a dozen instructions to a cache hit on x86-64.
    pub(super) fn take_quickly<const OR_NEXT: bool>(&self, len: usize) -> Option<NonNull<u8>> {
        match self.storage.built_in() {
            Some(home) => self.take_quickly_in::<OR_NEXT>(home, len),
            None => self.take_quickly_in::<OR_NEXT>(
                self.home(self.storage.root().added.current_for(len)?),
                len,
            ),
        }
    }

    #[inline(always)] // Likewise.
    pub(super) fn take_quickly_in<'a, const OR_NEXT: bool>(
        &self,
        home: impl Home<'a>,
        len: usize,
    ) -> Option<NonNull<u8>> {
        let position = with_region!(home, |region| {
            region.pop(len).or_else(|| if OR_NEXT { region.take_next(len) } else { None })
        })?;
        Some(self.hand_out(home, Run::at(position, len)))
    }

    #[inline(never)]
    fn take_slowly(&self, layout: Layout, effort: Effort) -> Option<NonNull<u8>> {
        self.search_regions(Self::request(layout), effort)
            .or_else(|| self.take_or_refuse(layout, effort))
    }

    /// What follows a search that found nothing.
    #[cold]
    #[inline(never)]
    fn take_or_refuse(&self, layout: Layout, effort: Effort) -> Option<NonNull<u8>> {
        let found = if effort == Effort::WaitFree {
            None
        } else {
            self.take_at_last(Self::request(layout))
        };
        found.or_else(|| self.refuse(layout))
    }

    /// Empties the caches and searches everywhere, and then grows the heap. If this fails, there
    /// was a moment at which no run that fits was free and out of other calls' hands.
    #[cold]
    #[inline(never)]
    pub(super) fn take_at_last(&self, request: Request) -> Option<NonNull<u8>> {
        // A report gives only a length, so it does not prove that an aligned block would fit.
        self.until_sure(request, request.align_mask == 0, || self.search(request, Effort::Thorough))
            .or_else(|| self.grow(request))
    }

    /// [`Self::search_regions`] as a call, for the rarer callers.
    #[inline(never)]
    pub(super) fn search(&self, request: Request, effort: Effort) -> Option<NonNull<u8>> {
        self.search_regions(request, effort)
    }

    /// Searches the regions, earliest first.
    #[inline]
    fn search_regions(&self, request: Request, effort: Effort) -> Option<NonNull<u8>> {
        let built_in =
            self.storage.built_in().and_then(|home| self.search_in(home, request, effort));
        built_in.or_else(|| (self.calls()?.search)(self, request, effort))
    }

    #[inline]
    pub(super) fn search_added(&self, request: Request, effort: Effort) -> Option<NonNull<u8>> {
        // Mostly the current region has room, and the fast path has tried its cache.
        let current = if N == 0 && effort != Effort::Thorough {
            self.storage.root().added.current_for(request.padded_len())
        } else {
            None
        };
        current
            .and_then(|region| self.search_in(self.home(region), request, effort))
            .or_else(|| self.search_all_added(request, effort, current))
    }

    /// Searches the added regions, of which the caller has just `tried` one in vain.
    #[inline(never)]
    fn search_all_added(
        &self,
        request: Request,
        effort: Effort,
        mut tried: Option<Linked<'_>>,
    ) -> Option<NonNull<u8>> {
        let added = &self.storage.root().added;
        let mut attempt = |region| {
            if tried.take() == Some(region) {
                return None;
            }
            let home = self.home(region);
            // The fast path has tried only the current region's cache.
            let is_untried = request.align_mask == 0
                && (N > 0 || added.current_for(request.len) != Some(region));
            let cached =
                if is_untried { self.take_quickly_in::<false>(home, request.len) } else { None };
            cached.or_else(|| self.search_in(home, request, effort))
        };
        if effort == Effort::Thorough {
            return added
                .in_order()
                .find_map(|region| attempt(region).inspect(|_| added.note_free(region)));
        }
        added.find(request.padded_len(), effort == Effort::Usual, attempt)
    }

    #[inline]
    pub(super) fn search_in<'a>(
        &self,
        home: impl Home<'a>,
        request: Request,
        effort: Effort,
    ) -> Option<NonNull<u8>> {
        if request.len > home.granules() {
            return None;
        }
        let position = with_region!(home, |region| {
            if effort == Effort::Thorough {
                region.drain();
            }
            region.search(request, effort)
        })?;
        Some(self.hand_out(home, Run::at(position, request.len)))
    }

    /// Repeats `search` until it succeeds, or no run for `request` was freed while it ran.
    #[inline]
    pub(super) fn until_sure(
        &self,
        request: Request,
        reports_are_proof: bool,
        search: impl Fn() -> Option<NonNull<u8>>,
    ) -> Option<NonNull<u8>> {
        let (watch, mut doubts) = (&self.storage.root().watch, 0);
        loop {
            let notice = watch.post(request.len);
            let found = search();
            let news = watch.withdraw(notice, request.len);
            doubts += usize::from(news != News::Fit || !reports_are_proof);
            if found.is_some() || news == News::Nothing || doubts > DOUBTS {
                return found;
            }
        }
    }

    /// Makes a live block of granules that the caller has taken.
    #[inline]
    pub(super) fn hand_out<'a>(&self, home: impl Home<'a>, block: Run) -> NonNull<u8> {
        let address =
            if O::TRACK_BLOCKS { home.marks().set(block) } else { home.address(block.start) };
        if let Some(totals) = self.totals_of_blocks() {
            totals.allocated(block.len());
        }
        without_unwinding(|| O::on_allocate(address, block.len() * O::GRANULE));
        address
    }

    /// The totals, if they count blocks. Finding them can take an atomic step, even if they do not.
    #[inline]
    pub(super) fn totals_of_blocks(&self) -> Option<Totals<'_, O>> {
        if O::EXACT_PEAK || O::COUNTERS { self.totals() } else { None }
    }

    /// Counts a failure.
    #[inline]
    pub(super) fn refuse(&self, layout: Layout) -> Option<NonNull<u8>> {
        self.storage.root().failures.fetch_add(1, Relaxed);
        if let Some(totals) = self.totals() {
            totals.refused(layout.size());
        }
        without_unwinding(|| O::on_failure(layout));
        None
    }

    /// Names the cause of a failure: `cause`, unless the block could never fit.
    #[cold]
    pub(super) fn explain(&self, layout: Layout, cause: AllocError) -> AllocError {
        let request = Self::request(layout);
        let is_possible = cause == AllocError::BadBlock
            || self.storage.built_in().is_some_and(|home| could_hold(home, request))
            || self.added().any(|home| could_hold(home, request));
        if is_possible { cause } else { AllocError::TooLarge }
    }
}

/// Whether the region would hold the block if it were empty.
pub(super) fn could_hold<'a>(home: impl Home<'a>, request: Request) -> bool {
    home.fit(Run::at(0, home.granules()), request).is_some()
}
