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
        // SAFETY: the caller gives the block up.
        let outcome = unsafe {
            match built_in {
                Some((home, position)) => self.free_in(home, block, position, len),
                None => {
                    self.calls().map_or(Err(FreeError::Foreign), |it| (it.free)(self, block, len))
                }
            }
        };
        outcome.inspect_err(|&error| self.report_bad_free(block, error))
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
        // SAFETY: the caller gives the block up.
        unsafe {
            match current.and_then(|home| Some((home, home.position(block)?))) {
                Some((home, position)) => self.free_in_added(home, block, position, len),
                None => self.free_elsewhere(block, len),
            }
        }
    }

    /// # Safety
    /// As for [`Self::give_checked`].
    #[inline(never)]
    unsafe fn free_elsewhere(&self, block: *mut u8, len: Option<usize>) -> Result<(), FreeError> {
        let (home, position) = self.added_at(block).ok_or(FreeError::Foreign)?;
        // SAFETY: the caller gives the block up.
        unsafe { self.free_in_added(home, block, position, len) }
    }

    /// # Safety
    /// As for [`Self::free_in`].
    #[inline(always)] // With every call in its last place, a cache hit needs no stack frame.
    unsafe fn free_in_added(
        &self,
        home: Added<'_, O>,
        block: *mut u8,
        position: usize,
        len: Option<usize>,
    ) -> Result<(), FreeError> {
        let block = Self::take_title(home, block, position, len)?;
        self.retire(home, block);
        match with_region!(home, |region| region.push(block)) {
            Pushed::Kept => self.storage.root().added.note_free(home.region),
            pushed => self.finish_free(home.region, block, pushed),
        }
        Ok(())
    }

    #[inline(never)]
    fn finish_free(&self, region: Linked<'_>, block: Run, pushed: Pushed) {
        with_region!(self.home(region), |region| region.finish_free(block, pushed));
        self.storage.root().added.note_free(region);
    }

    /// # Safety
    /// As for [`Self::give_checked`], and `block` is in granule `position` of `home`.
    #[inline]
    unsafe fn free_in<'a>(
        &self,
        home: impl Home<'a>,
        block: *mut u8,
        position: usize,
        len: Option<usize>,
    ) -> Result<(), FreeError> {
        let block = Self::take_title(home, block, position, len)?;
        self.retire(home, block);
        with_region!(home, |region| region.free(block));
        Ok(())
    }

    /// The granules of the block at `pointer`. If the heap tracks its blocks, this checks that one
    /// starts there, and makes sure that no other call can free it.
    #[inline]
    pub(super) fn take_title<'a>(
        home: impl Home<'a>,
        pointer: *mut u8,
        position: usize,
        len: Option<usize>,
    ) -> Result<Run, FreeError> {
        if !O::TRACK_BLOCKS {
            return len.map(|len| Run::at(position, len)).ok_or(FreeError::WrongSize);
        }
        if !pointer.addr().is_multiple_of(O::GRANULE) {
            return Err(home.marks().explain(position));
        }
        home.marks().take(position, len)
    }

    /// Counts and reports the end of a block, whose granules are still the caller's.
    #[inline]
    pub(super) fn retire<'a>(&self, home: impl Home<'a>, block: Run) {
        without_unwinding(|| O::on_free(home.address(block.start), block.len() * O::GRANULE));
        if let Some(totals) = self.totals() {
            totals.freed(block.len());
        }
    }

    #[inline]
    pub(super) fn report_bad_free(&self, pointer: *mut u8, error: FreeError) {
        if O::TRACK_BLOCKS {
            if let Some(totals) = self.totals() {
                totals.refused_free();
            }
            without_unwinding(|| O::on_bad_free(pointer, error));
        }
    }
}
