//! A heap's regions one by one, for callers that care where a block lies.

use core::alloc::Layout;
use core::fmt;
use core::ops::Range;
use core::ptr::NonNull;

use super::added::Added;
use super::allocate::could_hold;
use super::region::{Effort, Home};
use super::storage::BuiltIn;
use super::{AllocError, DefaultHeapOptions, Heap, HeapOptions, HeapStats, dangling};

/// One region of a [`Heap`], from [`Heap::regions`] or [`Heap::region_of`].
pub struct HeapRegion<'a, const N: usize = 0, O: HeapOptions = DefaultHeapOptions> {
    heap: &'a Heap<N, O>,
    pub(super) home: EitherHome<'a, N, O>,
}

pub(super) enum EitherHome<'a, const N: usize, O> {
    BuiltIn(BuiltIn<'a, N, O>),
    Added(Added<'a, O>),
}

/// Evaluates `$body` with `$home` bound to the [`Home`] of a [`HeapRegion`].
macro_rules! with_home {
    ($region:expr, |$home:ident| $body:expr) => {
        match $region.home {
            $crate::heap::regions::EitherHome::BuiltIn($home) => $body,
            $crate::heap::regions::EitherHome::Added($home) => $body,
        }
    };
}
pub(super) use with_home;

// SAFETY: it is a shared reference to a heap, which is `Sync`, and to a header that belongs to it.
unsafe impl<const N: usize, O: HeapOptions> Send for HeapRegion<'_, N, O> {}

// SAFETY: likewise.
unsafe impl<const N: usize, O: HeapOptions> Sync for HeapRegion<'_, N, O> {}

impl<const N: usize, O> Clone for EitherHome<'_, N, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, O> Copy for EitherHome<'_, N, O> {}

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
    /// were added, earliest first.
    pub fn regions(&self) -> impl Iterator<Item = HeapRegion<'_, N, O>> {
        let built_in = self.storage.built_in().map(EitherHome::BuiltIn);
        let homes = built_in.into_iter().chain(self.added().map(EitherHome::Added));
        homes.map(|home| HeapRegion { heap: self, home })
    }

    /// The region whose blocks include the address of `pointer`. Wait-free.
    #[inline]
    pub fn region_of(&self, pointer: *const u8) -> Option<HeapRegion<'_, N, O>> {
        let home = match self.storage.built_in().filter(|home| home.position(pointer).is_some()) {
            Some(home) => EitherHome::BuiltIn(home),
            None => EitherHome::Added(self.added_at(pointer)?.0),
        };
        Some(HeapRegion { heap: self, home })
    }

    /// Whether `pointer` points into this heap's memory for blocks, be it live or free. Wait-free.
    pub fn contains(&self, pointer: *const u8) -> bool {
        self.region_of(pointer).is_some()
    }
}

impl<const N: usize, O: HeapOptions> HeapRegion<'_, N, O> {
    /// The addresses that its blocks can have.
    pub fn addresses(&self) -> Range<usize> {
        let (start, granules) =
            with_home!(self, |home| (home.blocks().addr().get(), home.granules()));
        start..start + granules * O::GRANULE
    }

    /// Like [`Heap::allocate`], but only in this region, and without growing the heap.
    ///
    /// Free the block through the heap. A reallocation may move it to any region.
    ///
    /// # Errors
    /// [`AllocError::TooLarge`] or [`AllocError::Full`], for this region alone.
    pub fn allocate(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        if layout.size() == 0 {
            return Ok(dangling(layout));
        }
        let (heap, request) = (self.heap, Heap::<N, O>::request(layout));
        with_home!(self, |home| {
            let cached = if request.align_mask == 0 {
                heap.take_quickly_in::<false>(home, request.len)
            } else {
                None
            };
            // A report may come from another region, so it proves nothing.
            let thoroughly = || {
                heap.until_sure(request, false, || heap.search_in(home, request, Effort::Thorough))
            };
            let block =
                cached.or_else(|| heap.search_in(home, request, Effort::Usual)).or_else(thoroughly);
            let cause =
                if could_hold(home, request) { AllocError::Full } else { AllocError::TooLarge };
            block.or_else(|| heap.refuse(layout)).ok_or(cause)
        })
    }

    /// Like [`Heap::stats`], for this region's memory. Its `peak` is how far up it has been filled.
    /// Refusals are counted only for the whole heap.
    pub fn stats(&self) -> HeapStats {
        let mut stats = HeapStats::default();
        with_home!(self, |home| stats.add(home));
        stats
    }
}
