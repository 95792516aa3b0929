//! What a heap can do when it knows its blocks: sizes, frees without one, and a walk.

use core::ptr::NonNull;

use super::marks::Marks;
use crate::heap::memory::{AnyRegion, Run, Site};
use crate::heap::{FreeError, Heap, HeapOptions};

/// A live block or a free run, from [`Heap::walk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HeapExtent {
    /// Where it starts.
    pub address: usize,
    /// Its bytes: a whole number of granules.
    pub size: usize,
    /// Whether it is a live block.
    pub is_live: bool,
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
    const NEEDS_TRACKING: () = assert!(O::TRACK_BLOCKS, "this needs HeapOptions::TRACK_BLOCKS");

    /// The bytes of the live block that starts at `block`, all of which its owner may use. It is
    /// `None` for any other pointer.
    ///
    /// Wait-free: it reads at most 18 words once it has found the region.
    #[inline]
    pub fn block_size(&self, block: NonNull<u8>) -> Option<usize> {
        let () = Self::NEEDS_TRACKING;
        let measure = |site: Site<'_>, position| {
            Marks::of::<O>(site).len_at(position).map(|len| site.lone_len.unwrap_or(len))
        };
        let len = self
            .at_site(block.as_ptr(), measure)?
            .filter(|_| block.addr().get().is_multiple_of(O::GRANULE))?;
        Some(len * O::GRANULE)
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
        let in_regions = self.memory.regions().flat_map(|region| {
            let mut position = 0;
            core::iter::from_fn(move || next_extent(region, &mut position))
        });
        let lone = |site: Site<'_>| {
            Some(HeapExtent {
                address: site.blocks.addr(),
                size: site.lone_len? * O::GRANULE,
                is_live: true,
            })
        };
        in_regions.chain(self.memory.lone_sites().filter_map(lone))
    }
}

/// The extent that starts at `position`, which this moves to its end.
fn next_extent<const N: usize, O: HeapOptions>(
    region: AnyRegion<'_, N, O>,
    position: &mut usize,
) -> Option<HeapExtent> {
    let (site, present) = (region.site(), region.present());
    let start = Some(*position).filter(|&start| start < present)?;
    let block = Marks::of::<O>(site).next_block(Run { start, end: region.peak() });
    let is_live = block.is_some_and(|block| block.start == start);
    let end = block.map_or(usize::MAX, |block| if is_live { block.end } else { block.start });
    *position = end.min(present);
    let (address, size) =
        (site.blocks.addr() + start * O::GRANULE, (*position - start) * O::GRANULE);
    Some(HeapExtent { address, size, is_live })
}
