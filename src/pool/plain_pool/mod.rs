//! [`Pool`]: `N` blocks of one type.

mod block;
mod by_index;
mod error;
mod pool_ref;
mod storage;

use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::panic::RefUnwindSafe;
use core::ptr::NonNull;

pub(super) use self::block::PlainBlock;
pub use self::error::{FromRawError, Full};
pub use self::pool_ref::PoolRef;
pub use self::storage::{External, Inline, PoolStorage};
use super::PoolBox;
use crate::free_list::{FreeList, Ticket};
use crate::sync::{const_unless_loom, constant};

/// `N` blocks that each hold a `T`, shared by threads, cores and interrupt handlers.
///
/// A new pool is all zeroes, so a `static` one lands in `.bss` and needs no set-up call.
///
/// ```
/// use tensorheap::Pool;
///
/// static PACKETS: Pool<[u8; 64], 2> = Pool::new();
///
/// let mut first = PACKETS.alloc([0; 64]).unwrap();
/// first[0] = 7;
/// let second = PACKETS.alloc([1; 64]).unwrap();
///
/// // A full pool hands the value back.
/// assert_eq!(PACKETS.alloc([2; 64]).unwrap_err().into_inner(), [2; 64]);
///
/// // A block returns when its box is dropped, wherever that happens.
/// std::thread::spawn(move || drop(second)).join().unwrap();
/// assert_eq!(PACKETS.free_count(), 1);
/// ```
///
/// # Progress
/// Allocating is lock-free: it repeats a step only after another call or an interrupt came between. Freeing
/// is wait-free. A caller that is stopped for good keeps at most its own block from the others.
///
/// # Cost
/// Allocating and freeing usually take one atomic update each. The pool picks its free list by `N`,
/// and the program links only the kind that it uses:
///
/// - A *small* pool has up to 1,024 blocks, or 511 on a 64-bit target. It keeps one bit for each
///   block. At worst, an allocation reads each word of that bitmap twice.
/// - A *large* pool adds summaries above the bits, and caches of the blocks that were freed last.
///   A call that misses the cache walks a tree, which has three levels at 32,768 blocks on a 32-bit
///   target. While another caller is stopped in the middle of updating the summaries, an allocation
///   may read every word of the bitmap.
///
/// The bookkeeping is one byte for each block plus six words. It lies apart from the blocks, and
/// the pool never reads or writes a free block.
///
/// # Failure
/// An allocation fails only if no block stayed free from the start of the call to its end.
#[repr(C)]
pub struct Pool<T, const N: usize, S: PoolStorage = Inline> {
    list: FreeList<N>,
    blocks: S::Blocks<T, N>,
    /// Makes the pool invariant in `T`, because values go in through `&self`.
    values: PhantomData<fn(T) -> T>,
}

// SAFETY: only the holder of a block's ticket touches the block. The pool never lends a `&T`, but a
// value can pass to another thread through `into_raw` and `from_raw`.
unsafe impl<T: Send, const N: usize, S: PoolStorage> Sync for Pool<T, N, S> {}
// SAFETY: as above.
unsafe impl<T: Send, const N: usize, S: PoolStorage> Send for Pool<T, N, S> {}

// A panic leaves nothing half done: the pool runs no user code while it changes its table.
impl<T, const N: usize, S: PoolStorage> RefUnwindSafe for Pool<T, N, S> {}

impl<T, const N: usize> Pool<T, N> {
    const_unless_loom! {
        /// A pool that holds its own blocks, all free.
        pub const fn new() -> Self {
            let () = Self::VALID;
            // The compiler copies a constant value once more for each call that it passes through.
            Self {
                list: constant!(FreeList::new()),
                blocks: constant!(storage::InlineBlocks::new()),
                values: PhantomData,
            }
        }
    }
}

impl<'s, T, const N: usize> Pool<T, N, External<'s>> {
    const_unless_loom! {
        /// A pool whose blocks are `storage`: a DMA section, say, or RAM where atomics do not work.
        ///
        /// The bookkeeping stays in the `Pool` itself.
        ///
        /// ```
        /// use core::mem::MaybeUninit;
        /// use tensorheap::Pool;
        ///
        /// let mut storage = [MaybeUninit::<u32>::uninit(); 4];
        /// let range = storage.as_ptr_range();
        /// let pool = Pool::with_storage(&mut storage);
        /// let block = pool.alloc(7).unwrap();
        /// assert!(range.contains(&(&raw const *block).cast()));
        /// ```
        pub const fn with_storage(storage: &'s mut [MaybeUninit<T>; N]) -> Self {
            // SAFETY: the borrow gives the pool these blocks for `'s`.
            unsafe { Self::with_raw_storage(storage) }
        }
    }

    const_unless_loom! {
        /// As [`with_storage`](Self::with_storage), for a `static` or a fixed address.
        ///
        /// ```
        /// use core::mem::MaybeUninit;
        /// use tensorheap::{External, Pool};
        ///
        /// type Frame = [u8; 1536];
        ///
        /// // In firmware, add `#[unsafe(link_section = ".dma")]`.
        /// static mut DMA: [MaybeUninit<Frame>; 8] = [MaybeUninit::uninit(); 8];
        /// // SAFETY: nothing else names `DMA`.
        /// static FRAMES: Pool<Frame, 8, External> = unsafe { Pool::with_raw_storage(&raw mut DMA) };
        ///
        /// assert!(FRAMES.alloc_uninit().is_ok());
        /// ```
        ///
        /// # Safety
        /// `storage` is aligned and not null. For `'s` it is valid for reads and writes, and is
        /// used only through this pool.
        pub const unsafe fn with_raw_storage(storage: *mut [MaybeUninit<T>; N]) -> Self {
            let () = Self::VALID;
            // SAFETY: the caller says that it is not null.
            let blocks = unsafe { NonNull::new_unchecked(storage) };
            Self { list: FreeList::new(), blocks, values: PhantomData }
        }
    }
}

impl<T, const N: usize, S: PoolStorage> Pool<T, N, S> {
    /// The distance between blocks. Zero-sized ones get distinct addresses too, for `from_raw`.
    const STRIDE: usize = if size_of::<T>() == 0 { align_of::<T>() } else { size_of::<T>() };

    const VALID: () = {
        assert!(N < usize::MAX / Self::STRIDE, "a pool's N blocks must fit the address space");
    };

    /// Moves `value` into a free block.
    ///
    /// # Errors
    /// [`Full`], with the value, if no block is free.
    #[inline]
    pub fn alloc(&self, value: T) -> Result<PoolBox<'_, T>, Full<T>> {
        match self.alloc_uninit() {
            Ok(block) => Ok(PoolBox::write(block, value)),
            Err(_) => Err(Full(value)),
        }
    }

    /// Takes a free block to fill in place, so that a large value never passes through the stack.
    ///
    /// ```
    /// use tensorheap::{Pool, PoolBox};
    ///
    /// static FRAMES: Pool<[u8; 1 << 20], 2> = Pool::new();
    ///
    /// let fill = || {
    ///     let mut frame = FRAMES.alloc_uninit().unwrap();
    ///     // SAFETY: the block is valid for one array, and the write initialises all of it.
    ///     unsafe {
    ///         frame.as_mut_ptr().write_bytes(0x55, 1);
    ///         PoolBox::assume_init(frame)
    ///     }
    /// };
    /// // The frame is 16 times the stack, and this works without optimisation too.
    /// let thread = std::thread::Builder::new().stack_size(64 << 10).spawn(fill).unwrap();
    /// assert_eq!(thread.join().unwrap()[1000], 0x55);
    /// ```
    ///
    /// # Errors
    /// [`Full`] if no block is free.
    // With plain `inline`, `alloc` keeps a needless test for null: two instructions in thirty.
    #[inline(always)]
    pub fn alloc_uninit(&self) -> Result<PoolBox<'_, MaybeUninit<T>>, Full<()>> {
        self.list.take().map(|ticket| self.boxed(ticket)).ok_or(Full(()))
    }

    /// As [`alloc`](Self::alloc), but never takes one of the last `reserve` blocks.
    ///
    /// Let a receive path call this, and a flood cannot take the blocks that transmit needs. The
    /// reserve is the blocks with the highest indices, so other calls need not keep a count for it.
    ///
    /// ```
    /// use tensorheap::Pool;
    ///
    /// let pool: Pool<&str, 3> = Pool::new();
    /// let flood: Vec<_> = core::iter::from_fn(|| pool.alloc_leaving(1, "received").ok()).collect();
    /// assert_eq!(flood.len(), 2);
    /// assert!(pool.alloc("to transmit").is_ok());
    /// ```
    ///
    /// # Errors
    /// [`Full`], with the value, if none of the first `N - reserve` blocks is free.
    #[inline]
    pub fn alloc_leaving(&self, reserve: usize, value: T) -> Result<PoolBox<'_, T>, Full<T>> {
        match self.alloc_uninit_leaving(reserve) {
            Ok(block) => Ok(PoolBox::write(block, value)),
            Err(_) => Err(Full(value)),
        }
    }

    /// [`alloc_uninit`](Self::alloc_uninit) with the reserve of [`alloc_leaving`](Self::alloc_leaving).
    ///
    /// # Errors
    /// [`Full`] if none of the first `N - reserve` blocks is free.
    #[inline]
    pub fn alloc_uninit_leaving(
        &self,
        reserve: usize,
    ) -> Result<PoolBox<'_, MaybeUninit<T>>, Full<()>> {
        let ticket = self.list.take_below(N.saturating_sub(reserve));
        ticket.map(|ticket| self.boxed(ticket)).ok_or(Full(()))
    }

    /// Takes back the block that [`PoolBox::into_raw`] gave out. Wait-free: one atomic update.
    ///
    /// ```
    /// use tensorheap::{FromRawError, Pool, PoolBox};
    ///
    /// let pool: Pool<u32, 4> = Pool::new();
    /// let raw = PoolBox::into_raw(pool.alloc(7).unwrap());
    /// // SAFETY: the block holds a `u32`, and nothing writes through `raw`.
    /// unsafe {
    ///     assert_eq!(*pool.from_raw(raw).unwrap(), 7);
    ///     assert_eq!(pool.from_raw(raw).unwrap_err(), FromRawError::NotRaw);
    /// }
    /// ```
    ///
    /// # Errors
    /// Any other pointer is refused, in release builds too, and nothing changes.
    ///
    /// # Safety
    /// If `pointer` names a block that is out through `into_raw`, then the block holds a valid `T`
    /// that this thread may own, and whoever had the pointer has finished with it.
    pub unsafe fn from_raw(&self, pointer: *mut T) -> Result<PoolBox<'_, T>, FromRawError> {
        // SAFETY: the caller vouches for the value, and has finished with the pointer.
        unsafe { self.from_raw_uninit(pointer.cast()).map(|block| PoolBox::assume_init(block)) }
    }

    /// As [`from_raw`](Self::from_raw), for a block that may not have been filled: one that a DMA
    /// ring hands back unused, say. Dropping the box frees the block and drops no value.
    ///
    /// # Errors
    /// As for [`from_raw`](Self::from_raw).
    ///
    /// # Safety
    /// If `pointer` names a block that is out through `into_raw`, then whoever had the pointer has
    /// finished with it.
    pub unsafe fn from_raw_uninit(
        &self,
        pointer: *mut MaybeUninit<T>,
    ) -> Result<PoolBox<'_, MaybeUninit<T>>, FromRawError> {
        // The box's pointer is made from the pool's own, so the provenance of `pointer` does not matter.
        self.reclaim_raw(pointer.addr()).map(|ticket| self.boxed(ticket))
    }

    /// The number of blocks, `N`.
    pub const fn capacity(&self) -> usize {
        N
    }

    /// How many blocks are free. It is exact when no other call is running.
    ///
    /// Wait-free. It reads the whole bitmap, so that other calls need not keep a count.
    pub fn free_count(&self) -> usize {
        self.list.free_count()
    }

    /// The fewest blocks that have been free at once since the pool was made. Wait-free.
    ///
    /// Run the application under its worst load and read this, to see how far `N` could shrink.
    /// Keeping the figure costs the usual calls nothing.
    ///
    /// ```
    /// let pool: tensorheap::Pool<u32, 8> = tensorheap::Pool::new();
    /// drop([pool.alloc(1), pool.alloc(2), pool.alloc(3)]);
    /// drop(pool.alloc(4));
    /// assert_eq!((pool.free_count(), pool.min_free()), (8, 5));
    /// ```
    ///
    /// It may be too low but is never too high. It can be too low in two cases:
    ///
    /// - A block that is freed during an allocation may count as still in use.
    /// - A [large pool](Self#cost) rounds its use up to a multiple of `usize::BITS` blocks. On a
    ///   64-bit target it also adds up the peaks of different threads, as if they had coincided.
    ///   Without [`set_core_index`](crate::set_core_index), a thread whose stack is sometimes much
    ///   deeper counts as several.
    pub fn min_free(&self) -> usize {
        self.list.min_free()
    }

    #[inline]
    fn first(&self) -> NonNull<T> {
        if size_of::<T>() == 0 { NonNull::dangling() } else { S::first(&self.blocks) }
    }

    fn reclaim_raw(&self, address: usize) -> Result<Ticket<'_>, FromRawError> {
        let offset = address.wrapping_sub(self.first().addr().get());
        if offset / Self::STRIDE >= N {
            return Err(FromRawError::Foreign);
        }
        if !offset.is_multiple_of(Self::STRIDE) {
            return Err(FromRawError::InsideBlock);
        }
        self.list.reclaim_raw(offset / Self::STRIDE).ok_or(FromRawError::NotRaw)
    }

    /// # Safety
    /// `index` is below `N`.
    #[inline]
    pub(super) unsafe fn block(&self, index: usize) -> NonNull<T> {
        // SAFETY: the block is in the storage or, by `VALID`, is zero-sized at an address that has
        // not wrapped.
        unsafe {
            match size_of::<T>() {
                0 => NonNull::new_unchecked(
                    self.first().as_ptr().wrapping_byte_add(index * Self::STRIDE),
                ),
                _ => self.first().add(index),
            }
        }
    }

    #[inline]
    fn boxed<'a>(&'a self, ticket: Ticket<'a>) -> PoolBox<'a, MaybeUninit<T>> {
        // SAFETY: the ticket's index is below `N`, and the ticket makes that block the box's alone.
        unsafe { PoolBox::new(self.block(self.list.index_of(&ticket)).cast(), PlainBlock(ticket)) }
    }
}

impl<T, const N: usize> Default for Pool<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize, S: PoolStorage> fmt::Debug for Pool<T, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("capacity", &N).field("free", &self.free_count()).finish()
    }
}
