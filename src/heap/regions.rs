//! A heap's regions one by one, for callers that care where a block lies.

use core::alloc::Layout;
use core::fmt;
use core::ops::Range;
use core::ptr::NonNull;

use super::memory::{AnyRegion, Effort};
use super::{AllocError, DefaultHeapOptions, Heap, HeapOptions, HeapStats, Kinds, dangling};

/// One region of a [`Heap`], from [`Heap::regions`] or [`Heap::region_of`].
pub struct HeapRegion<'a, const N: usize = 0, O: HeapOptions = DefaultHeapOptions> {
    heap: &'a Heap<N, O>,
    region: AnyRegion<'a, N, O>,
}

// SAFETY: it is a shared reference to a heap, which is `Sync`, and to a header that belongs to it.
unsafe impl<const N: usize, O: HeapOptions> Send for HeapRegion<'_, N, O> {}

// SAFETY: likewise.
unsafe impl<const N: usize, O: HeapOptions> Sync for HeapRegion<'_, N, O> {}

impl<const N: usize, O: HeapOptions> Clone for HeapRegion<'_, N, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, O: HeapOptions> Copy for HeapRegion<'_, N, O> {}

impl<const N: usize, O: HeapOptions> fmt::Debug for HeapRegion<'_, N, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeapRegion({:#x?})", self.addresses())
    }
}

/// # Choosing a region
///
/// ```
/// use core::{alloc::Layout, mem::MaybeUninit};
/// use tensorheap::Heap;
///
/// static HEAP: Heap<4096> = Heap::new();
/// let dma_ram = vec![MaybeUninit::uninit(); 8192].leak();
/// let in_dma_ram = dma_ram[8000..].as_ptr().cast();
/// HEAP.add_region(dma_ram)?;
///
/// let dma = HEAP.region_of(in_dma_ram).unwrap();
/// let buffer = dma.allocate(Layout::new::<[u8; 512]>())?;
/// assert!(dma.addresses().contains(&buffer.addr().get()));
/// assert_eq!(dma.stats().used, 512);
/// # Ok::<(), Box<dyn core::error::Error>>(())
/// ```
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// The regions in the order in which requests prefer them: the built-in one, then those that
    /// were added, earliest first. Among those that came from `grow`, requests keep no order.
    pub fn regions(&self) -> impl Iterator<Item = HeapRegion<'_, N, O>> {
        self.memory.regions().map(|region| HeapRegion { heap: self, region })
    }

    /// The region whose blocks include the address of `pointer`. A block that has
    /// [its own grant](HeapOptions::GIVES_BACK) is in none. Wait-free.
    #[inline]
    pub fn region_of(&self, pointer: *const u8) -> Option<HeapRegion<'_, N, O>> {
        Some(HeapRegion { heap: self, region: self.memory.region_of(pointer)? })
    }

    /// Whether `pointer` points into this heap's memory for blocks, be it live or free. Wait-free.
    pub fn contains(&self, pointer: *const u8) -> bool {
        let offset = |start: *mut u8| pointer.addr().wrapping_sub(start.addr()) / O::GRANULE;
        self.region_of(pointer).is_some()
            || self.memory.lone_sites().any(|site| Some(offset(site.blocks)) < site.lone_len)
    }
}

impl<const N: usize, O: HeapOptions> HeapRegion<'_, N, O> {
    /// The addresses that its blocks can have.
    pub fn addresses(&self) -> Range<usize> {
        self.region.addresses()
    }

    /// The kinds of memory that its grant named.
    pub fn kinds(&self) -> Kinds {
        self.region.kinds()
    }

    /// Like [`Heap::allocate`], but only in this region, and without growing the heap.
    ///
    /// Free the block through the heap. A reallocation moves it to another region only if
    /// this one has no room; one through [`Heap::only`] never leaves its kinds.
    ///
    /// # Errors
    /// [`AllocError::TooLarge`] or [`AllocError::Full`], for this region alone.
    pub fn allocate(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        if layout.size() == 0 {
            return Ok(dangling(layout));
        }
        let (heap, request) = (self.heap, Heap::<N, O>::request(layout));
        let attempt = || heap.memory.take_only_in(self.region, request);
        let block = heap.admit((layout, request.len), Effort::Usual, || {
            heap.or_refuse(layout, Effort::Usual, attempt)
        });
        block.map_err(|cause| match cause {
            AllocError::Full if !self.region.could_hold(request) => AllocError::TooLarge,
            cause => cause,
        })
    }

    /// Like [`Heap::stats`], for this region's memory. Its `peak` is how far up it has been filled.
    /// Refusals are counted only for the whole heap.
    pub fn stats(&self) -> HeapStats {
        HeapStats::of::<O>(self.region.usage())
    }
}
