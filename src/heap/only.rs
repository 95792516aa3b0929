//! A heap seen as only its memory of some kinds.

use core::alloc::Layout;
use core::fmt;
use core::ptr::NonNull;

use super::memory::{Effort, Scope};
use super::{AllocError, DefaultHeapOptions, Heap, HeapOptions, Kinds};

/// An allocator over the regions of a [`Heap`] that have some [`Kinds`], from [`Heap::only`].
///
/// Its blocks are the heap's, so either can free them. Its reallocations stay in such regions. It
/// implements `GlobalAlloc`, and with the feature `allocator-api2` also `Allocator`.
pub struct Only<'a, const N: usize = 0, O: HeapOptions = DefaultHeapOptions> {
    pub(super) heap: &'a Heap<N, O>,
    pub(super) kinds: Kinds,
}

/// # Kinds of memory
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// The regions that have all of `kinds`, as an allocator. It searches them in the order in which
    /// they were added, and grows the heap only if the newest region came from `grow` with them.
    ///
    /// ```
    /// use core::{alloc::Layout, mem::MaybeUninit};
    /// use tensorheap::{Grant, Heap, Kinds};
    ///
    /// const DMA: Kinds = Kinds::bit(0);
    /// static HEAP: Heap<4096> = Heap::new();
    ///
    /// let bytes = Grant::new(vec![MaybeUninit::uninit(); 8192].leak());
    /// // The tables are atomics, which may not work in DMA RAM.
    /// let tables = vec![MaybeUninit::uninit(); <Heap>::bookkeeping_size(8192)].leak();
    /// HEAP.add_grant_with_bookkeeping(bytes.kinds(DMA).reserved(), Grant::new(tables))?;
    ///
    /// // Ordinary requests cannot use up a reserved region.
    /// while HEAP.allocate(Layout::new::<[u8; 64]>()).is_ok() {}
    /// HEAP.only(DMA).allocate(Layout::new::<[u8; 1536]>())?;
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub const fn only(&self, kinds: Kinds) -> Only<'_, N, O> {
        Only { heap: self, kinds }
    }
}

impl<const N: usize, O: HeapOptions> Only<'_, N, O> {
    /// Like [`Heap::allocate`].
    ///
    /// # Errors
    /// As there, for these regions alone.
    pub fn allocate(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        self.heap.allocate_within(layout, Scope { kinds: self.kinds, effort: Effort::Usual })
    }

    /// Like [`Heap::allocate_wait_free`].
    ///
    /// # Errors
    /// As there, for these regions alone.
    pub fn allocate_wait_free(&self, layout: Layout) -> Result<NonNull<u8>, AllocError> {
        self.heap.allocate_within(layout, Scope { kinds: self.kinds, effort: Effort::WaitFree })
    }

    /// The same as [`Heap::deallocate`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.heap.deallocate(block, layout) };
    }

    /// Like [`Heap::reallocate`]. The result lies in these regions, wherever the block did before.
    ///
    /// # Errors
    /// As there, for these regions alone.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn reallocate(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<u8>, AllocError> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.heap.reallocate_within(block, old, new, self.kinds) }
    }
}

impl<const N: usize, O: HeapOptions> Clone for Only<'_, N, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, O: HeapOptions> Copy for Only<'_, N, O> {}

impl<const N: usize, O: HeapOptions> fmt::Debug for Only<'_, N, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Only").field(&self.kinds).finish()
    }
}
