//! A heap's compile-time options.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::{Damage, FreeError, Grant};

/// Options for a [`Heap`](crate::Heap), chosen at compile time. Every item has a default, and an
/// option that you do not name costs nothing.
///
/// The heap calls the functions here from inside an allocate or free, in whatever thread or handler
/// that runs. They must not wait for anything that the interrupted code may hold. If one panics,
/// the program aborts.
///
/// ```
/// use tensorheap::{Heap, HeapOptions};
///
/// /// No two blocks share a cache line, and the heap keeps totals.
/// struct Dma;
///
/// impl HeapOptions for Dma {
///     const GRANULE: usize = 32;
///     const COUNTERS: bool = true;
/// }
///
/// static BUFFERS: Heap<{ 16 * 1024 }, Dma> = Heap::new();
///
/// let block = BUFFERS.allocate(core::alloc::Layout::new::<[u8; 19]>())?;
/// assert_eq!(block.addr().get() % 32, 0);
/// assert_eq!(BUFFERS.counters().used, 32);
/// # Ok::<(), tensorheap::AllocError>(())
/// ```
pub trait HeapOptions {
    /// The unit of allocation in bytes: a power of two, 16 by default.
    ///
    /// Every block starts at a multiple of it and is rounded up to one, and no bookkeeping shares
    /// a granule with a block. Use a cache line for DMA, or a page for a frame allocator.
    const GRANULE: usize = 16;

    /// How many sets of caches each large region has: from 1, the default, to 512.
    ///
    /// By default a large region finds out by itself which callers contend, and on 64 bits keeps up
    /// to eight of them apart. Name the cores if there are more, if their stacks lie within 16 KiB
    /// of each other, or on a 32-bit target. A small region has no caches.
    ///
    /// More than 1 is a build error in portable-atomic's single-core mode.
    const CORES: usize = 1;

    /// Whether the heap records where each live block begins and ends, in two bits a granule.
    ///
    /// It then checks every free, and offers [`Heap::free`](crate::Heap::free),
    /// [`Heap::block_size`](crate::Heap::block_size), [`Heap::walk`](crate::Heap::walk) and
    /// [`Heap::dump`](crate::Heap::dump). Each allocate and free takes one more atomic
    /// read-modify-write. Guards and owners need it, and switch it on.
    const TRACK_BLOCKS: bool = Self::GUARD_BLOCKS || Self::OWNERS > 0;

    /// Whether the heap catches writes past a block's end and after its free, for
    /// [`Self::on_damage`].
    ///
    /// It puts at least 8 bytes of `0xFD` right behind the size that was asked for, and looks at them
    /// in a free, a reallocation and [`Heap::check`](crate::Heap::check). It fills a freed block with
    /// the same, and looks at that when the memory is next handed out or checked. A call's time is
    /// then linear in its block, beyond the heap's bounds on steps.
    ///
    /// A region that was added with separate bookkeeping is never written, and so is not guarded.
    const GUARD_BLOCKS: bool = false;

    /// How many owners there are, such as tasks, drivers or phases. By default there are none.
    ///
    /// Each block then records the [`Self::owner`] that asked for it, and stays that owner's whoever
    /// reallocates or frees it. See [`Heap::used_by`](crate::Heap::used_by).
    const OWNERS: usize = 0;

    /// The owner on whose behalf the caller allocates. A number from [`Self::OWNERS`] up counts as
    /// the last owner. It must not allocate.
    #[inline]
    fn owner() -> usize {
        0
    }

    /// The most bytes that `owner` may have, as [`Heap::used_by`](crate::Heap::used_by) counts them.
    /// By default there is no limit. It must not allocate.
    ///
    /// A request past it is refused with [`AllocError::OverLimit`](crate::AllocError::OverLimit),
    /// however many calls race. The limit may change: an owner above it can still free and shrink.
    #[inline]
    fn limit(owner: usize) -> usize {
        let _ = owner;
        usize::MAX
    }

    /// Whether the heap keeps running totals, for [`Heap::counters`](crate::Heap::counters) and
    /// [`HeapStats::most_used`](crate::HeapStats::most_used).
    ///
    /// It costs each call two more atomic read-modify-writes, and three at a new maximum.
    const COUNTERS: bool = false;

    /// Whether to leave out the code for large regions, to save flash.
    ///
    /// A `Heap<N>` of up to 256 KiB leaves it out anyway, unless the program adds regions to it.
    /// Set this if it does, and they are small too. Memory of over 16,384 granules (256 KiB by
    /// default) is then added in pieces of that size, and no block can be longer than a piece.
    const SMALL_REGIONS_ONLY: bool = false;

    /// The index of the calling core, which is taken modulo [`Self::CORES`].
    ///
    /// By default it is what [`set_core_index`](crate::set_core_index) says, as for the pools.
    /// Defining it here saves an indirect call.
    ///
    /// A wrong or changing index costs only speed: any caller can reach every block. The heap
    /// calls this in every allocate and free, so it must not allocate.
    #[inline]
    fn core_index() -> usize {
        crate::sync::core_index()
    }

    /// The least that the heap asks [`Self::grow`] for at first, in bytes: 64 KiB by default.
    const MIN_GROWTH: usize = crate::tuning::heap::FIRST_GROWTH;

    /// The most that the heap asks [`Self::grow`] for, in bytes, unless one request needs more.
    const MAX_GROWTH: usize = usize::MAX;

    /// Whether the heap returns memory that came from [`Self::grow`], through [`Self::give_back`].
    ///
    /// A block of 1 MiB or more for which no region has room then gets a grant of its own, which
    /// goes back when the block is freed. Up to 16 MiB, later blocks of that size come from regions.
    ///
    /// An empty region goes back at [`Heap::trim`](crate::Heap::trim), which the heap also calls
    /// before it refuses such a block. In a heap of over 4 MiB, a large one goes back too when the
    /// heap's use falls to a new low, or by over half and over 32 MiB. Its bookkeeping, 1 to 2% of it,
    /// stays for the next region. A heap that is dropped returns everything, and reads the headers of
    /// the regions that you added.
    ///
    /// A free is then lock-free, not wait-free.
    const GIVES_BACK: bool = false;

    /// Fetches at least `len` bytes for the heap, when no region has room for a request.
    ///
    /// The heap first asks for as much as it already has, between [`Self::MIN_GROWTH`] and
    /// [`Self::MAX_GROWTH`]. After each `None` it asks for half, down to the least that would serve
    /// the request. With [`Self::GIVES_BACK`] it also asks for short grants, to hold its tables.
    ///
    /// Several cores and handlers can be in here at once. It must not allocate from the same heap.
    /// A wait-free request never calls it.
    ///
    /// ```
    /// use core::mem::MaybeUninit;
    /// use tensorheap::{Grant, Heap, HeapOptions};
    ///
    /// struct Growing;
    ///
    /// impl HeapOptions for Growing {
    ///     fn grow(len: usize) -> Option<Grant> {
    ///         // A kernel would map frames here.
    ///         Some(Grant::new(vec![MaybeUninit::uninit(); len].leak()))
    ///     }
    /// }
    ///
    /// static HEAP: Heap<0, Growing> = Heap::new();
    /// HEAP.allocate(core::alloc::Layout::new::<[u8; 100_000]>())?;
    /// # Ok::<(), tensorheap::AllocError>(())
    /// ```
    #[inline]
    fn grow(len: usize) -> Option<Grant> {
        let _ = len;
        None
    }

    /// Takes back `len` bytes at `base`, if [`Self::GIVES_BACK`] is set. A free may call it.
    ///
    /// # Safety
    /// The bytes came from [`Self::grow`], and the heap never touches them again. They are one whole
    /// grant, except where grants have [joined](Grant::extendable_to): they are then that whole
    /// range, or its end from an address that is a multiple of 64 KiB.
    #[inline]
    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        let _ = (base, len);
    }

    /// Changes a grant that holds one long block to at least `new_len` bytes, without copying it,
    /// as `mremap` does. By default it refuses, and the heap copies the block to a new grant.
    ///
    /// # Safety
    /// The `len` bytes at `base` are one whole grant from [`Self::grow`]. The function may return
    /// `None` only if it has left them alone. Otherwise they are no longer the heap's, and the
    /// result must begin with their contents, at the same address modulo 4,096.
    #[inline]
    unsafe fn resize_grant(base: NonNull<u8>, len: usize, new_len: usize) -> Option<Grant> {
        let _ = (base, len, new_len);
        None
    }

    /// The last resort before a request for `layout` is refused. Free what you can spare, such as
    /// the contents of a cache, and return whether there was anything. The heap then tries again,
    /// and asks again if that was not enough.
    ///
    /// It may free to this heap, but must not allocate from it. A wait-free request never calls it.
    #[inline]
    fn reclaim(layout: Layout) -> bool {
        let _ = layout;
        false
    }

    /// Hears of each new block, and the bytes that it takes. A reallocation is reported as a free
    /// and an allocation.
    #[inline]
    fn on_allocate(block: NonNull<u8>, size: usize) {
        let _ = (block, size);
    }

    /// Hears of each block that is about to be freed, before anybody else can get its memory.
    #[inline]
    fn on_free(block: NonNull<u8>, size: usize) {
        let _ = (block, size);
    }

    /// Hears of each request that is refused.
    #[inline]
    fn on_failure(layout: Layout) {
        let _ = layout;
    }

    /// Hears of each free or reallocation that [`Self::TRACK_BLOCKS`] refuses.
    #[inline]
    fn on_bad_free(pointer: *mut u8, error: FreeError) {
        let _ = (pointer, error);
    }

    /// Hears of each write that [`Self::GUARD_BLOCKS`] catches. The call that found it then goes on.
    #[inline]
    fn on_damage(damage: Damage) {
        let _ = damage;
    }
}

/// Calls a function of the user's. An allocator must not unwind, so a panic in it aborts here.
#[inline(always)] // Nothing is left of it where the function is empty or cannot panic.
pub(super) fn without_unwinding<R>(function: impl FnOnce() -> R) -> R {
    #[inline(always)]
    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn call<R, F: FnOnce() -> R>(function: F) -> R {
        function()
    }
    call(function)
}

/// The options of a [`Heap`](crate::Heap) that names none.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DefaultHeapOptions;

impl HeapOptions for DefaultHeapOptions {}
