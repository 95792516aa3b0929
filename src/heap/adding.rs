//! The calls that give a heap more memory.

use core::mem::MaybeUninit;

use super::memory::Sizing;
use super::{Grant, Heap, HeapOptions, RegionError};

/// # Adding regions
///
/// A heap takes any number of regions, at any address and of any length, also while other callers
/// allocate. A request prefers the regions that were added first. Regions that you add are never
/// removed, and no block spans two, unless their grants [join](Grant::extendable_to). Memory of over
/// 64 GiB (2 GiB on 32-bit targets; both scale with the granule) is divided into regions of that size.
///
/// Adding a region is lock-free. It takes time linear in its bookkeeping, and logarithmic in the
/// number of regions (linear with [`HeapOptions::SMALL_REGIONS_ONLY`]).
impl<const N: usize, O: HeapOptions> Heap<N, O> {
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
    /// If the range starts at null, wraps around, overlaps memory that the heap already uses, or is
    /// too small. The bytes are then not touched.
    ///
    /// # Safety
    /// Unless this fails, the bytes are valid for reads and writes, and nothing else uses them for
    /// as long as the heap or a block in them is used. A call that is adding them at the same time
    /// counts as a use.
    pub unsafe fn add_raw_region(&self, base: *mut u8, len: usize) -> Result<(), RegionError> {
        // SAFETY: the caller gives the bytes away.
        self.memory.add_whole(&unsafe { Grant::raw(base, len) }).map(drop)
    }

    /// Adds the memory of a [`Grant`], as the heap does with those from [`HeapOptions::grow`].
    ///
    /// This is the way to add memory of [some kind](Grant::kinds), or that is
    /// [known to be zero](Grant::zeroed). In the latter the heap writes only a header for each
    /// region, so gigabytes are added at once. It never gives back a grant that you add.
    ///
    /// # Errors
    /// As for [`Self::add_raw_region`].
    pub fn add_grant(&self, grant: Grant) -> Result<(), RegionError> {
        self.memory.add_grant(grant)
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
    /// already uses, or is too small. Neither is then touched.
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
        // SAFETY: the caller gives both ranges away.
        let (blocks, tables) =
            unsafe { (Grant::raw(base, len), Grant::raw(bookkeeping, bookkeeping_len)) };
        self.add_grant_with_bookkeeping(blocks, tables)
    }

    /// Like [`Self::add_region_with_bookkeeping`], for memory of some kind or that is known to be
    /// zero. No later grant joins it.
    ///
    /// # Errors
    /// As for [`Self::add_raw_region_with_bookkeeping`].
    pub fn add_grant_with_bookkeeping(
        &self,
        grant: Grant,
        bookkeeping: Grant,
    ) -> Result<(), RegionError> {
        self.memory.add_apart(&grant, &bookkeeping).map(drop)
    }

    /// The bytes of separate bookkeeping that a region of `len` bytes needs, at any address.
    ///
    /// It depends on the options, so name the heap's type: `<Heap>::bookkeeping_size(len)`.
    pub const fn bookkeeping_size(len: usize) -> usize {
        Sizing::<O>::bookkeeping_size(len)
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
        Sizing::<O>::region_size(if capacity == 0 { 1 } else { capacity.div_ceil(O::GRANULE) })
    }
}
