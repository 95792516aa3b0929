//! Giving a heap more memory: checking a range, and laying regions out in it.

use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::NonNull;

use super::added::{Contents, Header, NewRegion};
use super::sizing::Sizing;
use super::{Grant, Heap, HeapOptions, RegionError};

const HEADER_ALIGN: usize = align_of::<Header>();

/// The addresses of `len` bytes at `base`.
fn addresses(base: *mut u8, len: usize) -> Result<Range<usize>, RegionError> {
    if base.is_null() {
        return Err(RegionError::Null);
    }
    let end = base.addr().checked_add(len).filter(|_| len <= isize::MAX as usize);
    Ok(base.addr()..end.ok_or(RegionError::WrapsAround)?)
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Bytes from `pointer` to the next multiple of `align`.
fn padding(pointer: *mut u8, align: usize) -> usize {
    pointer.addr().wrapping_neg() % align
}

/// # Adding regions
///
/// A heap takes any number of regions, at any address and of any length, also while other callers
/// allocate. A request prefers the regions that were added first. Regions are never removed, and no
/// block spans two, even if they touch. Memory of over 8 GiB (2 GiB on 32-bit targets; both scale
/// with the granule) is divided into regions of that size.
///
/// Adding a region is lock-free. It takes time linear in its bookkeeping, and in the number of
/// regions.
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    pub(super) const SIZING: Sizing = Sizing::added::<O>();

    /// Adds `bytes` to the heap, with their bookkeeping at the front.
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use tensorheap::Heap;
    ///
    /// static KERNEL: Heap = Heap::new();
    ///
    /// let bytes = vec![MaybeUninit::uninit(); <Heap>::region_size(64 * 1024)].leak();
    /// KERNEL.add_region(bytes)?;
    /// assert!(KERNEL.stats().largest_free >= 64 * 1024);
    /// # Ok::<(), tensorheap::RegionError>(())
    /// ```
    ///
    /// # Errors
    /// [`RegionError::TooSmall`] if the bookkeeping leaves no room for a block.
    pub fn add_region(&self, bytes: &'static mut [MaybeUninit<u8>]) -> Result<(), RegionError> {
        // SAFETY: the bytes are the heap's alone, for good.
        unsafe { self.add_raw_region(bytes.as_mut_ptr().cast(), bytes.len()) }
    }

    /// Adds `len` bytes at `base`, with their bookkeeping at the front.
    ///
    /// # Errors
    /// If the range starts at null, wraps around, overlaps memory that the heap already has, or is
    /// too small. The bytes are then not touched.
    ///
    /// # Safety
    /// Unless this fails, the bytes are valid for reads and writes, and nothing else uses them for
    /// as long as the heap or a block in them is used. A call that is adding them at the same time
    /// counts as a use.
    pub unsafe fn add_raw_region(&self, base: *mut u8, len: usize) -> Result<(), RegionError> {
        // SAFETY: the caller gives the bytes away.
        unsafe { self.add_whole(base, len, Contents::Unknown) }
    }

    /// Adds the memory of a [`Grant`], as the heap does with those from [`HeapOptions::grow`].
    ///
    /// This is the way to add memory that is [known to be zero](Grant::zeroed). The heap then writes
    /// only a header for each region, so gigabytes are added at once, and a page is first touched
    /// when a block needs it.
    ///
    /// # Errors
    /// As for [`Self::add_raw_region`].
    pub fn add_grant(&self, grant: Grant) -> Result<(), RegionError> {
        // SAFETY: whoever made the grant gave its bytes away, and vouched for its contents.
        unsafe { self.add_whole(grant.base, grant.len, grant.contents) }
    }

    /// Adds `bytes` to the heap, with their bookkeeping somewhere else.
    ///
    /// This is for RAM where atomics do not work. The heap never reads or writes `bytes`, except
    /// to do what a caller asks of a block: to zero it, or to copy it in a reallocation. An `Arc`
    /// in such RAM is as broken as ever, so give that RAM a heap of its own, not the global one.
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use tensorheap::Heap;
    ///
    /// static EXTERNAL: Heap = Heap::new();
    ///
    /// let psram = vec![MaybeUninit::uninit(); 1 << 20].leak();
    /// let sram = vec![MaybeUninit::uninit(); <Heap>::bookkeeping_size(1 << 20)].leak();
    /// EXTERNAL.add_region_with_bookkeeping(psram, sram)?;
    /// # Ok::<(), tensorheap::RegionError>(())
    /// ```
    ///
    /// # Errors
    /// If `bytes` hold no whole granule, or `bookkeeping` is too short for them.
    pub fn add_region_with_bookkeeping(
        &self,
        bytes: &'static mut [MaybeUninit<u8>],
        bookkeeping: &'static mut [MaybeUninit<u8>],
    ) -> Result<(), RegionError> {
        // SAFETY: both are the heap's alone, for good.
        unsafe {
            self.add_raw_region_with_bookkeeping(
                bytes.as_mut_ptr().cast(),
                bytes.len(),
                bookkeeping.as_mut_ptr().cast(),
                bookkeeping.len(),
            )
        }
    }

    /// The raw form of [`Self::add_region_with_bookkeeping`].
    ///
    /// # Errors
    /// If either range starts at null, wraps around, overlaps the other or memory that the heap
    /// already has, or is too small. Neither is then touched.
    ///
    /// # Safety
    /// As for [`Self::add_raw_region`], for both ranges. The blocks need to be accessible only if
    /// somebody reads, writes, zeroes or reallocates them, so they can be unmapped frames.
    pub unsafe fn add_raw_region_with_bookkeeping(
        &self,
        base: *mut u8,
        len: usize,
        bookkeeping: *mut u8,
        bookkeeping_len: usize,
    ) -> Result<(), RegionError> {
        let given = [self.vacant(base, len)?, self.vacant(bookkeeping, bookkeeping_len)?];
        if overlap(&given[0], &given[1]) {
            return Err(RegionError::Overlaps);
        }
        let (skip, front) = (padding(base, O::GRANULE), padding(bookkeeping, HEADER_ALIGN));
        let granules = len.saturating_sub(skip) / O::GRANULE;
        if granules == 0 {
            return Err(RegionError::TooSmall);
        }
        if Self::SIZING.bytes_for(granules).saturating_add(front) > bookkeeping_len {
            return Err(RegionError::BookkeepingTooSmall { needed: Self::bookkeeping_size(len) });
        }
        // SAFETY: both parts are aligned, and within the caller's disjoint ranges.
        unsafe {
            let (blocks, tables) = (base.wrapping_add(skip), bookkeeping.add(front));
            self.install(blocks, granules, tables, given, Contents::Unknown);
        }
        Ok(())
    }

    /// The bytes of separate bookkeeping that a region of `len` bytes needs, at any address.
    ///
    /// It depends on the options, so name the heap's type: `<Heap>::bookkeeping_size(len)`.
    pub const fn bookkeeping_size(len: usize) -> usize {
        Self::SIZING.bytes_for(len / O::GRANULE).saturating_add(HEADER_ALIGN - 1)
    }

    /// A length at which a region, with its bookkeeping at the front and at any address, has room
    /// for `capacity` bytes of blocks. It is also enough as the `N` of a `Heap<N>`.
    ///
    /// This allows for neither fragmentation nor the rounding of each block to a granule. It
    /// saturates at `usize::MAX`, which no region can be.
    ///
    /// It depends on the options, so name the heap's type, with angle brackets for the defaults:
    ///
    /// ```
    /// use tensorheap::Heap;
    ///
    /// static HEAP: Heap<{ <Heap>::region_size(8192) }> = Heap::new();
    /// assert!(HEAP.stats().largest_free >= 8192);
    /// ```
    pub const fn region_size(capacity: usize) -> usize {
        let granules = if capacity == 0 { 1 } else { capacity.div_ceil(O::GRANULE) };
        let blocks = granules.saturating_mul(O::GRANULE);
        Self::bookkeeping_size(blocks).saturating_add(blocks).saturating_add(O::GRANULE - 1)
    }

    /// The addresses of `len` bytes at `base`, if the heap has none of them yet.
    fn vacant(&self, base: *mut u8, len: usize) -> Result<Range<usize>, RegionError> {
        let range = addresses(base, len)?;
        let mut given =
            self.storage.root().added.in_order().flat_map(|region| &region.header().given);
        if overlap(&range, &self.storage.addresses()) || given.any(|it| overlap(&range, it)) {
            return Err(RegionError::Overlaps);
        }
        Ok(range)
    }

    /// Adds `len` bytes at `base`, with their bookkeeping at the front.
    ///
    /// # Safety
    /// As for [`Self::add_raw_region`], and the bytes hold what `contents` says.
    unsafe fn add_whole(
        &self,
        base: *mut u8,
        len: usize,
        contents: Contents,
    ) -> Result<(), RegionError> {
        let given = self.vacant(base, len)?;
        let front = padding(base, HEADER_ALIGN);
        // The blocks end at the last granule border, and take as much as leaves room for the rest.
        let room = len.saturating_sub(given.end % O::GRANULE);
        let granules = Self::SIZING.granules_within(room.saturating_sub(front));
        if granules == 0 {
            return Err(RegionError::TooSmall);
        }
        let blocks = base.wrapping_add(room - granules * O::GRANULE);
        // SAFETY: the tables and the blocks are aligned, disjoint parts of the caller's bytes.
        unsafe {
            self.install(blocks, granules, base.add(front), [given.clone(), given], contents)
        };
        Ok(())
    }

    /// Makes regions of the `granules` at `blocks`, and links them into the heap.
    ///
    /// # Safety
    /// `blocks` is aligned to a granule and is not null. `tables` is aligned for a header, and starts
    /// `SIZING.bytes_for(granules)` bytes that hold what `contents` says. Both are the heap's alone
    /// from now on.
    #[inline]
    unsafe fn install(
        &self,
        mut blocks: *mut u8,
        mut granules: usize,
        mut tables: *mut u8,
        given: [Range<usize>; 2],
        contents: Contents,
    ) {
        let calls = Self::calls_for_header();
        while granules > 0 {
            let piece = granules.min(Self::SIZING.most_granules());
            // SAFETY: `SIZING` counted this region's bookkeeping, which nobody can see yet.
            unsafe {
                let (shapes, first) = (Self::SIZING.shapes(piece), NonNull::new_unchecked(blocks));
                let region =
                    NewRegion::write(tables, contents, shapes, first, given.clone(), calls);
                self.storage.root().added.link(region);
                tables = tables.add(Self::SIZING.bytes_for(piece));
            }
            if let Some(counters) = self.totals() {
                counters.add_capacity(piece);
            }
            blocks = blocks.wrapping_add(piece * O::GRANULE);
            granules -= piece;
        }
    }
}
