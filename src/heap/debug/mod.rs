//! What the options can record of each block: its bounds, owner and guard, running totals, and the
//! user's hooks.
//!
//! A block's life passes through here: [`Heap::begin`] after it is taken, and [`Heap::end`] before it
//! is given back. With no such option, each of these is nothing. Guards and owners put more steps
//! around them, in [`watched`].

mod audit;
mod check;
mod counters;
mod dump;
mod fields;
mod guards;
mod marks;
mod owners;
mod pin;
mod tracking;
mod watched;

use core::alloc::Layout;
use core::ptr::NonNull;

pub use check::Checked;
pub use counters::HeapCounters;
pub(super) use guards::GUARD_BYTES;
pub use guards::{Damage, DamageKind};
use marks::Marks;
pub(super) use owners::WAIT_FREE_STEPS as OWNER_STEPS;
pub use tracking::HeapExtent;

use super::memory::{Run, Site};
use super::options::without_unwinding;
use super::{FreeError, Heap, HeapOptions};

/// The right to free a block.
#[derive(Clone, Copy)]
pub(super) struct Title {
    block: *mut u8,
    /// In granules.
    pub len: usize,
}

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Whether a call needs to know where its block lies.
    pub(super) const NEEDS_SITE: bool = O::TRACK_BLOCKS || O::COUNTERS;

    /// The site of `pointer`, and the granule there that it is in.
    #[inline(always)]
    fn locate(&self, pointer: *const u8) -> Option<(Site<'_>, usize)> {
        self.memory.usual_site(pointer).or_else(|| {
            let site = self.memory.other_site(pointer)?;
            let position = pointer.addr().checked_sub(site.blocks.addr())? / O::GRANULE;
            (position < site.granules).then_some((site, position))
        })
    }

    /// Makes a live block of one that was just taken with `len` granules.
    #[inline(always)]
    pub(super) fn begin(&self, block: NonNull<u8>, len: usize) {
        let len = self.record(block.as_ptr(), len);
        if let Some(totals) = self.totals_of_blocks() {
            totals.allocated(len);
        }
        without_unwinding(|| O::on_allocate(block, len * O::GRANULE));
    }

    /// Marks a block, if the heap tracks them. Returns its granules, as its region rounds them.
    #[inline(always)]
    fn record(&self, block: *mut u8, len: usize) -> usize {
        match Self::NEEDS_SITE.then(|| self.memory.usual_site(block)) {
            Some(Some((site, position))) => Self::record_at(site, position, len),
            Some(None) => self.record_elsewhere(block, len),
            None => len,
        }
    }

    /// Apart, so that the usual site is in registers or constants.
    #[cold]
    #[inline(never)]
    fn record_elsewhere(&self, block: *mut u8, len: usize) -> usize {
        self.locate(block).map_or(len, |(site, position)| Self::record_at(site, position, len))
    }

    #[inline(always)]
    fn record_at(site: Site<'_>, position: usize, len: usize) -> usize {
        let len = site.round(len);
        if O::TRACK_BLOCKS {
            Marks::of::<O>(site).set(Run::at(position, site.lone_len.map_or(len, |_| 1)));
        }
        len
    }

    /// Ends the life of the block at `pointer`, and returns its granules, which are still the
    /// caller's. Their number must be given unless the heap tracks its blocks.
    #[inline(always)]
    pub(super) fn end(&self, pointer: *mut u8, len: Option<usize>) -> Result<usize, FreeError> {
        let title = self.take_title(pointer, len)?;
        self.retire(title);
        Ok(title.len)
    }

    /// If the heap tracks its blocks, this checks that one starts at `pointer`, and makes sure that
    /// no other call can free it. An error has been reported.
    #[inline(always)]
    pub(super) fn take_title(
        &self,
        pointer: *mut u8,
        len: Option<usize>,
    ) -> Result<Title, FreeError> {
        match self.take_title_quickly(pointer, len) {
            Some(title) => Ok(title),
            // So that a heap without these options links none of their code.
            None if !Self::NEEDS_SITE => Err(FreeError::WrongSize),
            None => self.take_title_slowly(pointer, len).map(|len| Title { block: pointer, len }),
        }
    }

    /// The same for a block in the usual site, with which nothing is wrong. `None` changes nothing.
    #[inline(always)]
    pub(super) fn take_title_quickly(&self, pointer: *mut u8, len: Option<usize>) -> Option<Title> {
        if !Self::NEEDS_SITE {
            return Some(Title { block: pointer, len: len? });
        }
        let (site, position) = self.memory.usual_site(pointer)?;
        let len = len.map(|len| site.round(len));
        let len = match O::TRACK_BLOCKS {
            true if !pointer.addr().is_multiple_of(O::GRANULE) => None,
            true => Marks::of::<O>(site).take_quickly(position, len),
            false => len,
        };
        Some(Title { block: pointer, len: len? })
    }

    #[cold]
    #[inline(never)]
    fn take_title_slowly(&self, pointer: *mut u8, len: Option<usize>) -> Result<usize, FreeError> {
        let take = |(site, position): (Site<'_>, usize)| {
            let len = len.map(|len| site.round(len));
            let marks = Marks::of::<O>(site);
            match site.lone_len {
                _ if !O::TRACK_BLOCKS => len.ok_or(FreeError::WrongSize),
                _ if !pointer.addr().is_multiple_of(O::GRANULE) => Err(marks.explain(position)),
                None => marks.take(position, len).map(Run::len),
                Some(own) if len.is_some_and(|len| len != own) => Err(FreeError::WrongSize),
                Some(own) => marks.take(0, None).map(|_| own),
            }
        };
        let len = self.locate(pointer).map_or_else(|| Err(self.explain_stray(pointer)), take);
        len.map_err(|error| self.report_bad_free(pointer, error))
    }

    /// Why no block starts at a pointer that is in no region.
    #[inline(always)]
    fn explain_stray(&self, pointer: *const u8) -> FreeError {
        if O::GIVES_BACK && self.contains(pointer) { FreeError::Inner } else { FreeError::Foreign }
    }

    /// Gives a title up again, after a reallocation has failed.
    #[inline(always)]
    pub(super) fn restore(&self, title: Title) {
        if O::TRACK_BLOCKS {
            self.record(title.block, title.len);
        }
    }

    /// Ends the block of `title`, and begins the one of `len` granules that it has become.
    #[inline(always)]
    pub(super) fn hand_over(&self, title: Title, new: NonNull<u8>, len: usize) {
        if let Some(totals) = self.totals_of_blocks() {
            let len = self.locate(new.as_ptr()).map_or(len, |(site, _)| site.round(len));
            let (from, to) = (title.block.addr() / O::GRANULE, new.addr().get() / O::GRANULE);
            // A block that moves away needs room for both its copies.
            if to >= from + title.len || to + len <= from {
                totals.held_briefly(len);
            }
        }
        self.retire(title);
        self.begin(new, len);
    }

    /// Counts and reports the end of a block.
    #[inline(always)]
    pub(super) fn retire(&self, Title { block, len }: Title) {
        NonNull::new(block)
            .inspect(|&block| without_unwinding(|| O::on_free(block, len * O::GRANULE)));
        if let Some(totals) = self.totals_of_blocks() {
            totals.freed(len);
        }
    }

    #[inline(always)]
    pub(super) fn note_refusal(&self, layout: Layout) {
        if let Some(totals) = self.totals() {
            totals.refused(layout.size());
        }
        without_unwinding(|| O::on_failure(layout));
    }

    /// Counts and reports `error`, and returns it.
    #[inline]
    fn report_bad_free(&self, pointer: *mut u8, error: FreeError) -> FreeError {
        if O::TRACK_BLOCKS {
            if let Some(totals) = self.totals() {
                totals.refused_free();
            }
            without_unwinding(|| O::on_bad_free(pointer, error));
        }
        error
    }
}
