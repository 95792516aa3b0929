//! A general [`Heap`] in which nobody waits, with its options, regions and reports.

// The files here are the public type. Under it lie three layers, and each knows only those below:
// `debug` records blocks, `memory` picks a region, and `region` finds room in one.
// `docs/architecture.md` says why they are correct.

mod adding;
mod allocator;
mod annex;
mod blocks;
mod debug;
mod error;
#[cfg(any(feature = "std", target_arch = "wasm32"))]
mod hosts;
mod memory;
mod only;
mod options;
mod region;
mod regions;
mod stats;

use core::alloc::Layout;
use core::fmt;
use core::ptr::{self, NonNull};

pub use debug::{Checked, Damage, DamageKind, HeapCounters, HeapExtent};
pub use error::{AllocError, CheckError, FreeError, HeapFault, RegionError};
#[cfg(feature = "std")]
pub use hosts::GrowFromSystem;
#[cfg(target_arch = "wasm32")]
pub use hosts::GrowWasmMemory;
pub use memory::{Grant, Kinds};
pub use only::Only;
pub use options::{DefaultHeapOptions, HeapOptions};
pub use regions::HeapRegion;
pub use stats::HeapStats;

use crate::sync::const_unless_loom;
use memory::{Effort, Memory, Scope};

/// A heap of `N` bytes, bookkeeping included, for blocks of any size and alignment. An interrupt
/// handler or another core can use it at any moment.
///
/// ```
/// use tensorheap::Heap;
///
/// #[global_allocator]
/// static HEAP: Heap<{ 256 * 1024 }> = Heap::new();
///
/// fn main() {
///     let before = HEAP.stats().used;
///     let samples = vec![0_i16; 800];
///     assert_eq!(HEAP.stats().used - before, 2 * samples.len());
/// }
/// ```
///
/// A new heap is all zeroes, so a `static` one costs no flash. `N` defaults to 0, for a heap whose
/// memory [arrives later](#adding-regions). `O` holds the [options](HeapOptions).
///
/// A block takes its size rounded up to a granule (16 bytes by default), and to its alignment as
/// far as 64 bytes. It has no header. In a region of over 256 KiB, a block of 1 to 64 KiB may take
/// up to a 32nd more, so that blocks of nearly one length can stand in for each other.
///
/// # Progress and cost
///
/// No call takes a lock, masks interrupts or waits for another, and none panics. On a core without
/// compare-and-swap, portable-atomic masks interrupts for single steps, which is not lock-free.
///
/// | Call | Progress | Usual cost | Worst cost |
/// |---|---|---|---|
/// | [`allocate`](Self::allocate), `alloc` | lock-free | one read-modify-write | a search of every region, when it would otherwise fail |
/// | [`allocate_wait_free`](Self::allocate_wait_free) | wait-free | the same | [`WAIT_FREE_STEPS`](Self::WAIT_FREE_STEPS) for each region |
/// | [`deallocate`](Self::deallocate), `dealloc` | wait-free | one read-modify-write | [`FREE_STEPS`](Self::FREE_STEPS), once it has found the region |
/// | [`reallocate`](Self::reallocate), `realloc` | lock-free | as one or both of them | as `allocate` |
///
/// A lock-free call tries again after every race that it loses. A search is linear in a region of
/// up to 256 KiB. In a larger one it is logarithmic, unless it would otherwise fail. `docs/heap.md`
/// has the formulas. With [`HeapOptions::GIVES_BACK`], a free that returns memory or finds its
/// region emptying is only lock-free.
///
/// # Failure with memory free
///
/// A request fails only if, at some moment during it, no aligned run of its rounded size was free
/// and out of other calls' hands. A call that is stopped halfway has these in its hands:
///
/// - its own block, or both blocks of a reallocation;
/// - in a region of over 256 KiB, at most an eighth of that region besides;
/// - any memory that it is fetching from [`HeapOptions::grow`], or giving back.
///
/// If a run that fits keeps closing in one place and opening in another, the request follows it.
/// It stops after 16 such searches only if it is aligned beyond a granule, or if other requests are
/// failing at the same time.
pub struct Heap<const N: usize = 0, O: HeapOptions = DefaultHeapOptions> {
    memory: Memory<N, O>,
}

/// # Blocks
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// The most atomic steps (loads, stores and read-modify-writes) that
    /// [`allocate_wait_free`](Self::allocate_wait_free) takes in each region.
    ///
    /// It holds for the largest region, in the worst layout, with another call interfering at every
    /// step. A usual call takes fewer than ten.
    pub const WAIT_FREE_STEPS: usize = region::most_steps::<O>(Memory::<N, O>::MAY_BE_LARGE).1
        + if O::OWNERS > 0 { debug::OWNER_STEPS + Self::FREE_STEPS } else { 0 };

    /// The most atomic steps that freeing a block takes, once it has found the block's region.
    /// [Giving memory back](HeapOptions::GIVES_BACK) is not counted.
    pub const FREE_STEPS: usize = region::most_steps::<O>(Memory::<N, O>::MAY_BE_LARGE).0;

    const_unless_loom! {
        /// An empty heap.
        ///
        /// `N` must be 0 or large enough for one block, or the program does not build:
        ///
        /// ```compile_fail,E0080
        /// static HEAP: tensorheap::Heap<32> = tensorheap::Heap::new();
        /// ```
        #[inline(always)]
        pub const fn new() -> Self {
            // The bytes are written last, because the compiler copies them once more for each call
            // that they pass through. That would triple its work for a large static heap.
            // SAFETY: the memory is cleared at once.
            let mut heap = Self { memory: const { unsafe { Memory::uninit() } } };
            heap.memory.clear();
            heap
        }
    }

    /// Allocates an uninitialised block. An empty layout gets an aligned, dangling pointer.
    ///
    /// The block is valid until it is freed, or the heap moves or is dropped.
    ///
    /// ```
    /// use core::alloc::Layout;
    /// use tensorheap::{AllocError, Heap};
    ///
    /// static HEAP: Heap<4096> = Heap::new();
    ///
    /// let layout = Layout::new::<[u8; 3000]>();
    /// let block = HEAP.allocate(layout)?;
    /// assert_eq!(HEAP.allocate(layout), Err(AllocError::Full));
    /// assert_eq!(HEAP.allocate(Layout::new::<[u8; 5000]>()), Err(AllocError::TooLarge));
    /// // SAFETY: the block is live, and this is its layout.
    /// unsafe { HEAP.deallocate(block, layout) };
    /// # Ok::<(), AllocError>(())
    /// ```
    ///
    /// # Errors
    /// [`AllocError::NoMemory`], [`AllocError::OverLimit`], [`AllocError::TooLarge`] or
    /// [`AllocError::Full`].
    #[inline]
    pub fn allocate(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        if layout.size() == 0 {
            return Ok(dangling(layout));
        }
        // SAFETY: the layout is not empty.
        unsafe { self.take(layout) }.map_err(|cause| self.explain(layout, Kinds::NONE, cause))
    }

    /// Like [`allocate`](Self::allocate), for a block of zeroes. On 64 bits, a block of 64 KiB or
    /// more from memory that is [known to be zero](Grant::zeroed) takes no RAM until it is used.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate).
    #[inline]
    pub fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        if layout.size() == 0 {
            return Ok(dangling(layout));
        }
        // SAFETY: the layout is not empty.
        let block = self.take_zeroed(layout, || unsafe { self.take(layout) });
        block.map_err(|cause| self.explain(layout, Kinds::NONE, cause))
    }

    /// Like [`allocate`](Self::allocate), but gives up within
    /// [`WAIT_FREE_STEPS`](Self::WAIT_FREE_STEPS) atomic steps per region, whatever other calls do.
    ///
    /// It neither grows the heap nor calls [`HeapOptions::reclaim`], and it gives up after losing
    /// two races. In a region of over 256 KiB it reads only some of the shorter holes, and merges
    /// only some of the cached blocks. So it can fail with memory free.
    ///
    /// # Errors
    /// [`AllocError::NoMemory`], [`AllocError::OverLimit`], [`AllocError::TooLarge`] or
    /// [`AllocError::GaveUp`].
    #[inline]
    pub fn allocate_wait_free(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        self.allocate_within(layout, Scope { kinds: Kinds::NONE, effort: Effort::WaitFree })
    }

    #[inline]
    fn allocate_within(&self, layout: Layout, scope: Scope) -> Result<NonNull<u8>, AllocError> {
        if layout.size() == 0 {
            return Ok(dangling(layout));
        }
        self.take_within(layout, scope).map_err(|cause| self.explain(layout, scope.kinds, cause))
    }

    /// Frees a block, from any thread or interrupt.
    ///
    /// # Safety
    /// `block` is live in this heap with this `layout`, from any of its allocating calls, and is
    /// not used again.
    #[inline]
    pub unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        if layout.size() != 0 {
            // SAFETY: the caller gives up these granules.
            unsafe { self.give(block.as_ptr(), layout) };
        }
    }

    /// Gives a block a new layout, keeping as many of its bytes as both layouts have.
    ///
    /// A block grows into the free memory above it if it can, unless it is small and a cached block
    /// suits. Otherwise it moves, if need be into the free memory on both its sides together, and
    /// to another region last. It shrinks in place, unless it goes from 256 granules or more to a
    /// quarter or less and a lower place is free. It then moves there, so that it does not split the
    /// hole that it leaves.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate). The old block is then intact, and still live.
    ///
    /// # Safety
    /// `block` is live in this heap with layout `old`. On success only the result is.
    #[inline]
    pub unsafe fn reallocate(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<u8>, AllocError> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.reallocate_within(block, old, new, Kinds::NONE) }
    }

    /// # Safety
    /// As for [`Self::reallocate`].
    #[inline(always)]
    unsafe fn reallocate_within(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
        kinds: Kinds,
    ) -> Result<NonNull<u8>, AllocError> {
        if old.size() == 0 || new.size() == 0 {
            let empty_or_new = self.allocate_within(new, Scope { kinds, effort: Effort::Usual })?;
            // SAFETY: the caller gives the block up, and none of its bytes are kept.
            unsafe { self.deallocate(block, old) };
            return Ok(empty_or_new);
        }
        // SAFETY: the caller vouches for the block, and neither size is 0.
        unsafe { self.resize(block, old, new, kinds) }
            .map_err(|cause| self.explain(new, kinds, cause))
    }
}

/// The block for an empty layout.
fn dangling(layout: Layout) -> NonNull<u8> {
    NonNull::new(ptr::without_provenance_mut(layout.align())).unwrap_or(NonNull::dangling())
}

impl<const N: usize, O: HeapOptions> Default for Heap<N, O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize, O: HeapOptions> fmt::Debug for Heap<N, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Heap").field(&self.stats()).finish()
    }
}
