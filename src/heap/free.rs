//! Freeing: from a pointer to its region, and into the cache or the bitmap.

use super::added::{Added, Linked};
use super::options::without_unwinding;
use super::region::{Home, Pushed, Region, Run, with_region};
use super::{FreeError, Heap, HeapOptions};

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Frees `len` granules at `block`.
    ///
    /// # Safety
    /// As for [`Self::give_checked`].
    #[inline]
    pub(super) unsafe fn give(&self, block: *mut u8, len: usize) {
        // SAFETY: the caller's promise is the same. A refusal has been reported and counted.
        let _ = unsafe { self.give_checked(block, Some(len)) };
    }

    /// Frees the block at `block`, whose length must be given unless the heap tracks it.
    ///
    /// # Safety
    /// If a live block starts there, the caller owns it and does not use it again. Unless the heap
    /// tracks its blocks, one does, and it has `len` granules.
    #[inline]
    pub(super) unsafe fn give_checked(
        &self,
        block: *mut u8,
        len: Option<usize>,
    ) -> Result<(), FreeError> {
        let built_in = self.storage.built_in().and_then(|home| Some((home, home.position(block)?)));
        let Some((home, position)) = built_in else {
            return match self.calls() {
                // SAFETY: the caller gives the block up.
                Some(calls) => unsafe { (calls.free)(self, block, len) },
                None => Err(self.report_bad_free(block, FreeError::Foreign)),
            };
        };
        let Some(run) = Self::take_title_quickly(home, block, position, len) else {
            // SAFETY: the caller gives the block up.
            return unsafe { self.free_slowly(home, block, position, len) };
        };
        self.free_in(home, run);
        Ok(())
    }

    /// # Safety
    /// As for [`Self::give_checked`].
    #[inline]
    pub(super) unsafe fn free_added(
        &self,
        block: *mut u8,
        len: Option<usize>,
    ) -> Result<(), FreeError> {
        let current = self.storage.root().added.current().map(|region| self.home(region));
        let quickly =
            |home: Added<'_, O>| Self::take_title_quickly(home, block, home.position(block)?, len);
        let Some((home, run)) = current.and_then(|home| Some((home, quickly(home)?))) else {
            // SAFETY: the caller gives the block up.
            return unsafe { self.free_elsewhere(block, len) };
        };
        self.free_in_added(home, run);
        Ok(())
    }

    /// # Safety
    /// As for [`Self::give_checked`].
    #[inline(never)]
    unsafe fn free_elsewhere(&self, block: *mut u8, len: Option<usize>) -> Result<(), FreeError> {
        let (home, position) =
            self.added_at(block).ok_or_else(|| self.report_bad_free(block, FreeError::Foreign))?;
        self.free_in_added(home, self.take_title(home, block, position, len)?);
        Ok(())
    }

    /// # Safety
    /// As for [`Self::give_checked`], and `block` is in granule `position` of `home`.
    #[inline(never)]
    unsafe fn free_slowly<'a>(
        &self,
        home: impl Home<'a>,
        block: *mut u8,
        position: usize,
        len: Option<usize>,
    ) -> Result<(), FreeError> {
        self.free_in(home, self.take_title(home, block, position, len)?);
        Ok(())
    }

    /// Frees a block whose title the caller has.
    #[inline]
    fn free_in<'a>(&self, home: impl Home<'a>, block: Run) {
        self.retire(home, block);
        with_region!(home, |region| region.free(block));
    }

    #[inline(always)] // With every call in its last place, a cache hit needs no stack frame.
    fn free_in_added(&self, home: Added<'_, O>, block: Run) {
        self.retire(home, block);
        match with_region!(home, |region| region.push(block)) {
            Pushed::Kept => self.storage.root().added.note_free(home.region),
            Pushed::Refused => self.finish_refused(home.region, block),
            Pushed::Unseen { cache, slot } => self.finish_unseen(home.region, block, cache, slot),
        }
    }

    /// The usual case has a function of its own, as its arguments then fit in four registers.
    #[inline(never)]
    fn finish_refused(&self, region: Linked<'_>, block: Run) {
        with_region!(self.home(region), |region| region.finish_free(block, Pushed::Refused));
        self.storage.root().added.note_free(region);
    }

    #[cold]
    #[inline(never)]
    fn finish_unseen(&self, region: Linked<'_>, block: Run, cache: u16, slot: u32) {
        let pushed = Pushed::Unseen { cache, slot };
        with_region!(self.home(region), |region| region.finish_free(block, pushed));
        self.storage.root().added.note_free(region);
    }

    /// [`Self::take_title`], if that takes at most one update and finds nothing wrong.
    #[inline]
    fn take_title_quickly<'a>(
        home: impl Home<'a>,
        pointer: *mut u8,
        position: usize,
        len: Option<usize>,
    ) -> Option<Run> {
        match (O::TRACK_BLOCKS, pointer.addr().is_multiple_of(O::GRANULE)) {
            (false, _) => Some(Run::at(position, len?)),
            (true, true) => home.marks().take_quickly(position, len),
            (true, false) => None,
        }
    }

    /// The granules of the block at `pointer`. If the heap tracks its blocks, this checks that one
    /// starts there, and makes sure that no other call can free it. An error has been reported.
    #[inline]
    pub(super) fn take_title<'a>(
        &self,
        home: impl Home<'a>,
        pointer: *mut u8,
        position: usize,
        len: Option<usize>,
    ) -> Result<Run, FreeError> {
        if let Some(block) = Self::take_title_quickly(home, pointer, position, len) {
            return Ok(block);
        }
        let title = match (O::TRACK_BLOCKS, pointer.addr().is_multiple_of(O::GRANULE)) {
            (false, _) => Err(FreeError::WrongSize),
            (true, true) => home.marks().take(position, len),
            (true, false) => Err(home.marks().explain(position)),
        };
        title.map_err(|error| self.report_bad_free(pointer, error))
    }

    /// Counts and reports the end of a block, whose granules are still the caller's.
    #[inline]
    pub(super) fn retire<'a>(&self, home: impl Home<'a>, block: Run) {
        without_unwinding(|| O::on_free(home.address(block.start), block.len() * O::GRANULE));
        if let Some(totals) = self.totals_of_blocks() {
            totals.freed(block.len());
        }
    }

    /// Counts and reports `error`, and returns it.
    #[inline]
    pub(super) fn report_bad_free(&self, pointer: *mut u8, error: FreeError) -> FreeError {
        if O::TRACK_BLOCKS {
            if let Some(totals) = self.totals() {
                totals.refused_free();
            }
            without_unwinding(|| O::on_bad_free(pointer, error));
        }
        error
    }
}
