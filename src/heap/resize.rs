//! Reallocating: where the block is if possible, and otherwise somewhere else.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::region::{Effort, Home, Region, Request, Run, with_region};
use super::{AllocError, FreeError, Heap, HeapOptions};
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{SHRINK_FACTOR, SHRINK_FROM};

/// The layouts before and after. Neither is empty.
#[derive(Clone, Copy)]
pub(super) struct Resize {
    old: Layout,
    new: Layout,
}

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Changes a block's size and alignment, keeping its contents, or counts a failure.
    ///
    /// # Safety
    /// `block` is live in this heap with layout `old`, unless the heap tracks its blocks and finds
    /// that it is not. Neither size is 0.
    #[inline]
    pub(super) unsafe fn resize(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<u8>, AllocError> {
        let sizes = Resize { old, new };
        let built_in =
            self.storage.built_in().and_then(|home| Some((home, home.position(block.as_ptr())?)));
        // SAFETY: the caller vouches for the block.
        unsafe {
            match built_in {
                Some((home, position)) => {
                    with_region!(home, |region| self.resize_in(region, block, position, sizes))
                }
                None => match self.calls() {
                    Some(calls) => (calls.resize)(self, block, sizes),
                    None => Err(self.foreign_block(block)),
                },
            }
        }
    }

    /// # Safety
    /// As for [`Self::resize`].
    #[inline]
    pub(super) unsafe fn resize_added(
        &self,
        block: NonNull<u8>,
        sizes: Resize,
    ) -> Result<NonNull<u8>, AllocError> {
        let (home, position) =
            self.added_at(block.as_ptr()).ok_or_else(|| self.foreign_block(block))?;
        // SAFETY: the caller vouches for the block.
        let resized =
            unsafe { with_region!(home, |region| self.resize_in(region, block, position, sizes)) };
        self.storage.root().added.note_free(home.region);
        resized
    }

    #[inline]
    fn foreign_block(&self, block: NonNull<u8>) -> AllocError {
        self.report_bad_free(block.as_ptr(), FreeError::Foreign);
        AllocError::BadBlock
    }

    /// # Safety
    /// As for [`Self::resize`], and `block` is in granule `position` of `region`.
    #[inline]
    unsafe fn resize_in<'a>(
        &self,
        region: impl Region<'a>,
        block: NonNull<u8>,
        position: usize,
        sizes: Resize,
    ) -> Result<NonNull<u8>, AllocError> {
        let (home, request) = (region.home(), Self::request(sizes.new));
        let old = self
            .take_title(home, block.as_ptr(), position, Some(Self::granules(sizes.old)))
            .or(Err(AllocError::BadBlock))?;
        // The caller's pointer may reach only the old size, so all others come from the region's.
        let (source, kept) = (home.address(old.start), sizes.old.size().min(sizes.new.size()));
        match self.find_new_place(region, old, request) {
            Some(Place::Around(new)) => {
                if new.start != old.start {
                    // SAFETY: the caller owns the granules of both, and both hold `kept` bytes.
                    unsafe { move_down(source, home.address(new.start), kept) };
                }
                self.retire(home, old);
                let resized = self.hand_out(home, new);
                let spare = Run { start: new.end.max(old.start), end: old.end };
                if !spare.is_empty() {
                    region.release(spare);
                }
                Ok(resized)
            }
            Some(Place::Elsewhere(moved)) => {
                // SAFETY: the blocks are distinct, and both hold `kept` bytes.
                unsafe { moved.copy_from_nonoverlapping(source, kept) };
                self.retire(home, old);
                region.free(old);
                Ok(moved)
            }
            None => {
                if O::TRACK_BLOCKS {
                    home.marks().set(old);
                }
                self.refuse(sizes.new).ok_or(AllocError::Full)
            }
        }
    }

    /// Takes the granules for a block that is at `old` now, trying the cheapest ways first.
    #[inline]
    fn find_new_place<'a>(
        &self,
        region: impl Region<'a>,
        old: Run,
        request: Request,
    ) -> Option<Place> {
        if request.len <= old.len() && region.home().align(old.start, request) == old.start {
            let is_splinter = old.len() >= SHRINK_FROM && request.len <= old.len() / SHRINK_FACTOR;
            let moved = if is_splinter { self.take_below(region, old, request) } else { None };
            return Some(
                moved.map_or(Place::Around(Run::at(old.start, request.len)), Place::Elsewhere),
            );
        }
        if request.align_mask == 0
            && let Some(cached) = self.take_quickly::<false>(request.len)
        {
            return Some(Place::Elsewhere(cached));
        }
        if let Some(new) = extend(region, old, request) {
            return Some(Place::Around(new));
        }
        if let Some(moved) = self.search(request, Effort::Usual) {
            return Some(Place::Elsewhere(moved));
        }
        // A cached block may be all that is in the way.
        region.drain();
        match extend(region, old, request) {
            Some(new) => Some(Place::Around(new)),
            None => self.take_at_last(request).map(Place::Elsewhere),
        }
    }

    /// A new block below `old`. What is left of a large block would otherwise stay in the middle of
    /// the hole that it leaves.
    #[inline]
    fn take_below<'a>(
        &self,
        region: impl Region<'a>,
        old: Run,
        request: Request,
    ) -> Option<NonNull<u8>> {
        let new = Run::at(region.search(request, Effort::Usual)?, request.len);
        if new.start < old.start {
            return Some(self.hand_out(region.home(), new));
        }
        region.release(new);
        None
    }
}

/// Where a block goes.
enum Place {
    /// To these granules, which start at or below the old ones. The caller owns both.
    Around(Run),
    /// To this new, live block.
    Elsewhere(NonNull<u8>),
}

/// Takes the free granules above `old` that `request` needs, or else those below it too.
#[inline(never)]
fn extend<'a>(region: impl Region<'a>, old: Run, request: Request) -> Option<Run> {
    let home = region.home();
    loop {
        let wanted_end = old.start.saturating_add(request.len);
        let above = Run { start: old.end, end: region.end_of_run(old.end, wanted_end) };
        let mut below = Run::at(old.start, 0);
        if above.end < wanted_end || home.align(old.start, request) != old.start {
            below.start = region.start_of_run(old.start);
        }
        let new = home.fit(Run { start: below.start, end: above.end }, request)?;
        if new.start > old.start {
            return None;
        }
        let (low, high) =
            (Run { end: new.end.min(old.start), ..new }, Run { start: old.end, ..new });
        if low.is_empty() || region.claim_beside(low, below).is_ok() {
            if high.is_empty() || region.claim_beside(high, above).is_ok() {
                return Some(new);
            }
            if !low.is_empty() {
                region.release(low);
            }
        }
    }
}

/// Copies `len` bytes to a lower address. On a microcontroller `memmove` would add half as much again
/// to the heap's code, so there it copies pieces that do not overlap.
///
/// # Safety
/// The caller owns `len` bytes at each address.
unsafe fn move_down(from: NonNull<u8>, to: NonNull<u8>, len: usize) {
    if MULTI_CORE {
        // SAFETY: the caller owns both ranges.
        return unsafe { to.copy_from(from, len) };
    }
    let (distance, mut done) = (from.addr().get() - to.addr().get(), 0);
    while done < len {
        let piece = distance.min(len - done);
        // SAFETY: both pieces are among the caller's bytes, and no longer than their distance.
        unsafe { to.add(done).copy_from_nonoverlapping(from.add(done), piece) };
        done += piece;
    }
}
