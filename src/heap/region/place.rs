//! Where a region lies, and what every region's tables begin with.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::watch::Watch;
use super::{Request, Run, Shape, WIDTH};
use crate::heap::HeapOptions;
use crate::sync::Word;

/// The front of every region's tables.
#[repr(C)]
pub struct Head {
    pub(super) watch: Watch,
    /// No block has ever reached past this position, which is the end of a word of bits.
    pub(super) peak: Word,
    /// One more than the position of a block that was freed twice, or 0.
    pub(super) freed_twice: Word,
}

impl Head {
    #[cfg(tensorheap_loom)]
    pub(super) fn new() -> Self {
        Self { watch: Watch::new(), peak: Word::new(0), freed_twice: Word::new(0) }
    }

    /// Returns the peak before.
    #[inline(always)]
    pub(super) fn raise_peak(&self, end: usize) -> usize {
        let peak = self.peak.peek();
        if end <= peak {
            return peak;
        }
        self.raise_peak_now(end)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn raise_peak_now(&self, end: usize) -> usize {
        self.peak.fetch_max(((end - 1) | (WIDTH - 1)) + 1, Relaxed)
    }

    #[inline(always)]
    pub(super) fn note_double_free(&self, position: usize) {
        self.freed_twice.store(position + 1, Relaxed);
    }
}

/// Where a region lies. The regions' code is generic over this, so that the dimensions of a
/// `Heap<N>` are constants in it, and any region travels in one register.
///
/// # Safety
/// `tables` starts [`table_bytes`](super::table_bytes) for these granules and options, which began as zeroes,
/// last for `'a`, and are used only through this region. `shape`
/// is the one for them. `blocks` is aligned to a granule, and its granules do not wrap around.
pub(in crate::heap) unsafe trait Place<'a>: Copy {
    type Options: HeapOptions;

    /// Whether the region has cursors, if it is a small one.
    const HAS_CURSORS: bool;

    /// What the peak is before it has been raised. It is a word's granules if a request may begin
    /// with [`take_at_cursor`](super::Small::take_at_cursor) in a new region.
    const LEAST_PEAK: usize;

    fn tables(self) -> NonNull<Head>;

    fn granules(self) -> usize;

    /// The layout of the tables, if the region is a large one.
    fn shape(self) -> Option<&'a Shape>;

    /// Whether it came from `grow`, which is asked for more when the region is full.
    #[inline(always)]
    fn is_grown(self) -> bool {
        false
    }

    /// The address of position 0.
    fn blocks(self) -> *mut u8;

    #[inline(always)]
    fn head(self) -> &'a Head {
        // SAFETY: the trait's contract lends the tables, which begin with a head.
        unsafe { self.tables().as_ref() }
    }

    /// The address of a position that the caller owns.
    #[inline(always)]
    fn address(self, position: usize) -> NonNull<u8> {
        let address = self.blocks().wrapping_add(position * Self::Options::GRANULE);
        // SAFETY: the position lies within the region, which does not wrap around.
        unsafe {
            core::hint::assert_unchecked(!address.is_null());
            NonNull::new_unchecked(address)
        }
    }

    /// The first position from `position` up at which a block is aligned for `request`.
    #[inline(always)]
    fn align(self, position: usize, request: Request) -> usize {
        let granule = self.blocks().addr() / Self::Options::GRANULE;
        position + (granule.wrapping_add(position).wrapping_neg() & request.align_mask)
    }

    /// Where `request` would lie in `hole`, if it fits.
    #[inline]
    fn fit(self, hole: Run, request: Request) -> Option<Run> {
        let start = self.align(hole.start, request);
        (hole.end.checked_sub(start)? >= request.len).then(|| Run::at(start, request.len))
    }
}
