//! A heap's compile-time options.

/// Options for a [`Heap`](crate::Heap), chosen at compile time. Every item has a default.
///
/// ```
/// use tensorheap::{Heap, HeapOptions};
///
/// /// No two blocks share a cache line, and the peak is exact.
/// struct Dma;
///
/// impl HeapOptions for Dma {
///     const GRANULE: usize = 32;
///     const EXACT_PEAK: bool = true;
/// }
///
/// static BUFFERS: Heap<{ 16 * 1024 }, Dma> = Heap::new();
///
/// let block = BUFFERS.allocate(core::alloc::Layout::new::<[u8; 19]>())?;
/// assert_eq!(block.addr().get() % 32, 0);
/// assert_eq!(BUFFERS.stats().peak, 32);
/// # Ok::<(), tensorheap::AllocError>(())
/// ```
pub trait HeapOptions {
    /// The unit of allocation in bytes: a power of two, 16 by default.
    ///
    /// Every block starts at a multiple of it and is rounded up to one, and no bookkeeping shares
    /// a granule with a block. Use a cache line for DMA, or a page for a frame allocator.
    const GRANULE: usize = 16;

    /// Whether [`HeapStats::peak`](crate::HeapStats::peak) is exact, and not an upper bound.
    ///
    /// It costs every call one more atomic read-modify-write, and two at a new peak.
    const EXACT_PEAK: bool = false;

    /// How many caches of small blocks each region has: from 1, the default, to 512.
    ///
    /// With one for each core, cores that allocate small blocks do not contend.
    const CORES: usize = 1;

    /// The index of the calling core, which is taken modulo [`Self::CORES`].
    ///
    /// By default it is what [`set_core_index`](crate::set_core_index) says, as for the pools.
    /// Defining it here saves an indirect call.
    ///
    /// A wrong or changing index costs only speed: any caller can reach every block. The heap
    /// calls this in every allocate and free, so it must not allocate, wait or panic.
    #[inline]
    fn core_index() -> usize {
        crate::sync::core_index()
    }
}

/// The options of a [`Heap`](crate::Heap) that names none.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DefaultHeapOptions;

impl HeapOptions for DefaultHeapOptions {}
