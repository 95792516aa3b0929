//! What a heap can do when it knows its blocks: sizes, frees without one, and a walk.

use core::ptr::NonNull;

use super::Title;
use super::guards::Guards;
use super::marks::Marks;
use super::owners::owners_in;
use crate::heap::memory::{Run, Short, Site};
use crate::heap::{FreeError, Heap, HeapOptions};

/// A live block or a free run, from [`Heap::walk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HeapExtent {
    /// Where it starts.
    pub address: usize,
    /// Its bytes: a whole number of granules, with its guard if it has one.
    pub size: usize,
    /// Whether it is a live block.
    pub is_live: bool,
    /// Who asked for it. It is 0 for a free run, and without [`HeapOptions::OWNERS`].
    pub owner: usize,
}

/// # Tracked blocks
///
/// These need [`HeapOptions::TRACK_BLOCKS`], or the program does not build.
///
/// With that option every free is checked, in release builds too. A bad one changes nothing, is
/// counted in [`HeapStats::bad_frees`](crate::HeapStats::bad_frees), and is reported to
/// [`HeapOptions::on_bad_free`]. Of two calls that race to free one block, exactly one succeeds.
/// No check can catch a stale pointer to a block that has been handed out again: to the heap, that
/// is a valid free.
///
/// ```
/// use core::alloc::Layout;
/// use tensorheap::{FreeError, Heap, HeapOptions};
///
/// struct Tracked;
///
/// impl HeapOptions for Tracked {
///     const TRACK_BLOCKS: bool = true;
/// }
///
/// static HEAP: Heap<4096, Tracked> = Heap::new();
///
/// let block = HEAP.allocate(Layout::new::<[u8; 100]>())?;
/// assert_eq!(HEAP.block_size(block), Some(112));
/// // SAFETY: the block is not used again, and nothing is allocated in between.
/// unsafe {
///     HEAP.free(block)?;
///     assert_eq!(HEAP.free(block), Err(FreeError::NotLive));
/// }
/// # Ok::<(), Box<dyn core::error::Error>>(())
/// ```
///
/// ```compile_fail,E0080
/// tensorheap::Heap::<4096>::new().block_size(core::ptr::NonNull::dangling());
/// ```
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    pub(super) const NEEDS_TRACKING: () =
        assert!(O::TRACK_BLOCKS, "this needs HeapOptions::TRACK_BLOCKS");

    /// The bytes of the live block that starts at `block`, all of which its owner may use. It is
    /// `None` for any other pointer.
    ///
    /// Wait-free: it reads at most 18 words once it has found the region. With
    /// [`HeapOptions::GUARD_BLOCKS`] it gives the size that was asked for, in time linear in that.
    #[inline]
    pub fn block_size(&self, block: NonNull<u8>) -> Option<usize> {
        let () = Self::NEEDS_TRACKING;
        self.size_of_live(block.as_ptr())
    }

    #[inline(always)]
    pub(super) fn size_of_live(&self, pointer: *const u8) -> Option<usize> {
        let measure = |(site, position): (Site<'_>, usize)| {
            let len = site.lone_len.unwrap_or(Marks::of::<O>(site).len_at(position)?);
            match O::GUARD_BLOCKS {
                true => Guards::<O>::of(site).size(Run::at(position, len)),
                false => Some(len * O::GRANULE),
            }
        };
        measure(self.locate(pointer)?).filter(|_| pointer.addr().is_multiple_of(O::GRANULE))
    }

    /// Frees a block without being told its size. Wait-free, like [`Self::deallocate`].
    ///
    /// A block of no bytes is not in the heap, so this refuses it as foreign.
    ///
    /// # Errors
    /// If no live block starts at `block`. Naming the cause can take time linear in the region.
    ///
    /// # Safety
    /// If a live block starts there, it is the caller's, and is not used again.
    #[inline]
    pub unsafe fn free(&self, block: NonNull<u8>) -> Result<(), FreeError> {
        let () = Self::NEEDS_TRACKING;
        if Self::IS_WATCHED {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.give_watched(block.as_ptr(), None) };
        }
        if block.addr().get().is_multiple_of(O::GRANULE)
            && let Some((site, position)) = self.memory.usual_site(block.as_ptr())
            && let Some(len) = Marks::of::<O>(site).take_in_word(position)
        {
            self.retire(Title { block: block.as_ptr(), len });
            // SAFETY: a live block was there, which one word of marks shows to be short, and the
            // caller gives it up.
            unsafe { self.memory.give_short(block.as_ptr(), Short::new(len).unwrap_unchecked()) };
            return Ok(());
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.free_slowly(block) }
    }

    /// Apart, so that the usual free needs few registers.
    ///
    /// # Safety
    /// As for [`Self::free`].
    #[inline(never)]
    unsafe fn free_slowly(&self, block: NonNull<u8>) -> Result<(), FreeError> {
        let len = self.end(block.as_ptr(), None)?;
        // SAFETY: a live block was there, and the caller gives it up.
        unsafe { self.memory.give(block.as_ptr(), len) };
        Ok(())
    }

    /// Every live block and every free run between them: region by region, and by address in each.
    ///
    /// It only reads the heap's tables, so it is safe at any time, and wait-free. It is exact while
    /// no other call is in progress. Otherwise it may miss a block, or show one that has gone.
    pub fn walk(&self) -> impl Iterator<Item = HeapExtent> {
        let () = Self::NEEDS_TRACKING;
        let in_regions = (self.memory.regions())
            .flat_map(|region| extents::<O>(region.site(), region.present(), region.peak()));
        in_regions.chain(self.memory.lone_sites().filter_map(lone_extent::<O>))
    }
}

/// The extents that make up the first `present` granules of a region. No block starts past `peak`.
pub(super) fn extents<O: HeapOptions>(
    site: Site<'_>,
    present: usize,
    peak: usize,
) -> impl Iterator<Item = HeapExtent> {
    let mut position = 0;
    core::iter::from_fn(move || {
        let start = Some(position).filter(|&start| start < present)?;
        let block = Marks::of::<O>(site).next_block(Run { start, end: peak });
        let is_live = block.is_some_and(|block| block.start == start);
        let end = block.map_or(present, |block| if is_live { block.end } else { block.start });
        position = end.min(present);
        Some(HeapExtent {
            address: site.blocks.addr() + start * O::GRANULE,
            size: (position - start) * O::GRANULE,
            is_live,
            owner: if is_live { owners_in::<O>(site).get(start) } else { 0 },
        })
    })
}

/// The block that has `site` to itself.
pub(super) fn lone_extent<O: HeapOptions>(site: Site<'_>) -> Option<HeapExtent> {
    let (size, owner) =
        (site.lone_len.filter(|&len| len > 0)? * O::GRANULE, owners_in::<O>(site).get(0));
    Some(HeapExtent { address: site.blocks.addr(), size, is_live: true, owner })
}
