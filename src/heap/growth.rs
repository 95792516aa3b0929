//! Fetching more memory when no region has room.

use core::mem::{self, MaybeUninit};
use core::num::NonZero;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::added::{Contents, Growth};
use super::options::without_unwinding;
use super::region::{Effort, Home, Request};
use super::{Heap, HeapOptions};
use crate::tuning::heap::FIRST_GROWTH;

/// Memory that is given to a heap for good: see [`HeapOptions::grow`] and [`Heap::add_grant`].
#[derive(Debug)]
#[must_use = "the memory is lost unless a heap gets the grant"]
pub struct Grant {
    pub(super) base: *mut u8,
    pub(super) len: usize,
    pub(super) contents: Contents,
}

// SAFETY: a grant is the only owner of its bytes, like the slice that it can be made from.
unsafe impl Send for Grant {}

// SAFETY: a shared grant gives no access to its bytes.
unsafe impl Sync for Grant {}

impl Grant {
    /// Grants `bytes`, whatever they hold.
    pub fn new(bytes: &'static mut [MaybeUninit<u8>]) -> Self {
        Self { base: bytes.as_mut_ptr().cast(), len: bytes.len(), contents: Contents::Unknown }
    }

    /// Grants `len` bytes at `base` that are known to be zero, such as freshly mapped pages. The
    /// heap need not clear its tables in them.
    ///
    /// # Safety
    /// The bytes are all zero and valid for reads and writes. Nothing else uses them for as long as
    /// the heap that gets them, or a block in them, is used.
    pub unsafe fn zeroed(base: *mut u8, len: usize) -> Self {
        Self { base, len, contents: Contents::Zeroes }
    }
}

/// Options for a heap that grows with memory from the operating system's allocator.
///
/// ```
/// #[global_allocator]
/// static HEAP: tensorheap::Heap<0, tensorheap::GrowFromSystem> = tensorheap::Heap::new();
///
/// fn main() {
///     let samples = vec![1_u8; 5 << 20];
///     assert!(HEAP.stats().capacity >= samples.len());
/// }
/// ```
///
/// The heap never gives memory back. While it grows, a request takes the system allocator's locks,
/// so a signal handler should use [`Heap::allocate_wait_free`]. Options of your own can call
/// `GrowFromSystem::grow` from theirs.
#[cfg(feature = "std")]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GrowFromSystem;

#[cfg(feature = "std")]
impl HeapOptions for GrowFromSystem {
    fn grow(len: usize) -> Option<Grant> {
        use core::alloc::{GlobalAlloc, Layout};

        let layout = Layout::array::<u8>(len.max(1)).ok()?;
        // SAFETY: the layout is not empty.
        let base = NonNull::new(unsafe { std::alloc::System.alloc_zeroed(layout) })?;
        // SAFETY: the bytes are new and zeroed, and are never freed.
        Some(unsafe { Grant::zeroed(base.as_ptr(), len) })
    }
}

/// Options for a heap that grows a WebAssembly module's memory, with `memory.grow`.
///
/// ```ignore
/// #[global_allocator]
/// static HEAP: tensorheap::Heap<0, tensorheap::GrowWasmMemory> = tensorheap::Heap::new();
/// ```
///
/// Options of your own can call `GrowWasmMemory::grow` from theirs.
#[cfg(target_arch = "wasm32")]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GrowWasmMemory;

#[cfg(target_arch = "wasm32")]
impl HeapOptions for GrowWasmMemory {
    fn grow(len: usize) -> Option<Grant> {
        const PAGE: usize = 64 * 1024;

        let len = len.checked_next_multiple_of(PAGE)?;
        // A refusal is `usize::MAX`, which overflows here.
        let start = core::arch::wasm32::memory_grow::<0>(len / PAGE).checked_mul(PAGE)?;
        // The heap takes no range that reaches the very end of the address space.
        let len = len.min(usize::MAX - start);
        // SAFETY: new pages are zero, and belong to whoever asked for them.
        Some(unsafe { Grant::zeroed(crate::provenance::outside_memory(start), len) })
    }
}

/// The type of [`Heap::grow_further`].
type GrowFurther<H> = fn(&H, &Growth, Request) -> Option<NonNull<u8>>;

impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// Fetches memory for `request`, and takes the block from it.
    ///
    /// Nothing tells whether the options have a `grow` of their own, except calling it. So the first
    /// growth asks before it does anything else, and only then names the code for later ones. A heap
    /// that never grows links none of that.
    #[inline]
    pub(super) fn grow(&self, request: Request) -> Option<NonNull<u8>> {
        let growth = || Some(&self.storage.root().added.first()?.header().growth);
        let has_grown = || growth().is_some_and(|growth| !growth.further.load(Relaxed).is_null());
        if !has_grown() && self.fetch(request, FIRST_GROWTH).is_some() {
            let further: GrowFurther<Self> = Self::grow_further;
            growth()?.further.store(further as *mut (), Relaxed);
        }
        // Even if that failed, a rival may have got the last of the memory.
        let further = NonNull::new(growth()?.further.load(Relaxed))?;
        // SAFETY: only the store above writes this pointer, in a heap of this type.
        let further = unsafe { mem::transmute::<*mut (), GrowFurther<Self>>(further.as_ptr()) };
        further(self, growth()?, request)
    }

    /// Grows the heap in proportion to its size, until `request` is met or no more memory comes.
    fn grow_further(&self, growth: &Growth, request: Request) -> Option<NonNull<u8>> {
        loop {
            let rivals = growth.callers.fetch_add(1, SeqCst);
            let capacity: usize = self.added().map(|home| home.granules() * O::GRANULE).sum();
            // Another call may have added a region since this one searched. If that call is no
            // longer among the rivals, its decrement has made the region visible here.
            let found = self.search(request, Effort::Usual);
            // However many run out together, their shares add up to less than twice the first.
            let turn = NonZero::<usize>::MIN.saturating_add(rivals);
            let share = (capacity / turn / turn).max(FIRST_GROWTH);
            let has_grown = found.is_none() && self.fetch(request, share).is_some();
            growth.callers.fetch_sub(1, SeqCst);
            if !has_grown {
                // A rival may have got the last of the memory.
                return found.or_else(|| self.search(request, Effort::Usual));
            }
        }
    }

    /// Adds a region that would hold the block if it were empty: of `wanted` bytes, or of as many
    /// as can be had.
    #[inline]
    fn fetch(&self, request: Request, wanted: usize) -> Option<()> {
        let granules =
            Some(request.padded_len()).filter(|&it| it <= Self::SIZING.most_granules())?;
        let least = Self::region_size(granules.checked_mul(O::GRANULE)?);
        let mut halves =
            (0..usize::BITS).map(|halvings| wanted.min(isize::MAX as usize) >> halvings);
        let ask = |len| without_unwinding(|| O::grow(len));
        let grant = halves
            .find_map(|len| if len > least { ask(len) } else { None })
            .or_else(|| ask(least))?;
        let is_enough = grant.len >= least;
        self.add_grant(grant).ok().filter(|()| is_enough)
    }
}
