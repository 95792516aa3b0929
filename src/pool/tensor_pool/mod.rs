//! [`TensorPool`]: a cache of buffers in front of another allocator.

mod accounting;
mod buffer;
mod class;
#[cfg(feature = "alloc")]
mod control;
mod global_alloc;
mod idle;
mod stats;
#[cfg(feature = "bytemuck")]
mod typed_buffer;

use core::alloc::Layout;
use core::fmt;
use core::ptr::NonNull;

use self::accounting::Accounting;
use self::buffer::Home;
pub use self::buffer::PooledBuffer;
pub(crate) use self::class::Class;
use self::class::Rounding;
pub use self::class::{NUM_BUCKETS, TensorPoolConfig, bucket_for};
#[cfg(feature = "alloc")]
pub(crate) use self::control::Control;
use self::idle::{IdleBuffers, IdleTable};
pub use self::stats::{Counter, TensorPoolSnapshot, TensorPoolStats};
#[cfg(feature = "bytemuck")]
pub use self::typed_buffer::TypedBuffer;
use super::PoolError;
use super::backing::{self, Backing, Fill, Global};
use crate::sync::{self, const_unless_loom, constant};
use crate::tuning::pools::{DEFAULT_DEPTH, IDLE_SHARE};
use crate::util::min;

const DEFAULT_CLASSES: usize = TensorPoolConfig::DEFAULT.classes();

const _: () = assert!(
    TensorPoolConfig::DEFAULT.max_per_bucket <= DEFAULT_DEPTH,
    "the default table has room for the default configuration"
);

/// A cache of buffers in front of another allocator, for code that asks for the same sizes again
/// and again.
///
/// A request is rounded up to a [bucket](bucket_for). A buffer that comes back is kept in its
/// bucket, within the limits of the [`TensorPoolConfig`], and serves the next request.
///
/// ```
/// use std::alloc::System;
/// use tensorheap::{TensorPool, TensorPoolConfig};
///
/// static POOL: TensorPool<System> = TensorPool::new_in(TensorPoolConfig::DEFAULT, &System);
///
/// for _inference in 0..10 {
///     let mut activations = POOL.acquire(50_000)?;
///     activations.resize(50_000, 0)?;
/// }
/// assert_eq!((POOL.stats().total_allocs, POOL.stats().total_reuses), (1, 9));
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
///
/// # As the global allocator
/// Over a `GlobalAlloc`, the pool is one too. Small requests then have classes of their own (16,
/// 32, 64 and 128 bytes, aligned to 16), and `realloc` within a class stays in place. A request
/// that is larger or more aligned than the classes is not rounded, and is never kept.
///
/// In front of a [`Heap`](crate::Heap), with a table that fits the configuration:
///
/// ```
/// use tensorheap::{Heap, TensorPool, TensorPoolConfig};
///
/// const CONFIG: TensorPoolConfig =
///     TensorPoolConfig { max_per_bucket: 4, max_size_bytes: 4096, ..TensorPoolConfig::DEFAULT };
/// type Ram = Heap<{ 1 << 20 }>;
///
/// static HEAP: Ram = Heap::new();
/// #[global_allocator]
/// static CACHED: TensorPool<Ram, { CONFIG.classes() }, 4> = TensorPool::sized_in(CONFIG, &HEAP);
///
/// fn main() {
///     let lines = (0..1000).map(|number| format!("{number:>300}"));
///     let kept: Vec<_> = lines.filter(|line| line.ends_with("00")).collect();
///     assert!(kept.len() == 9 && CACHED.stats().total_reuses >= 990);
/// }
/// ```
///
/// In front of a heap with a spin lock, which most calls then do not take:
///
/// ```
/// use linked_list_allocator::LockedHeap;
/// use tensorheap::{TensorPool, TensorPoolConfig};
/// # use std::alloc::{GlobalAlloc, Layout};
///
/// /// Gives the heap its memory at the first request.
/// struct Port(LockedHeap);
/// # static mut RAM: [u8; 1 << 20] = [0; 1 << 20];
/// # unsafe impl GlobalAlloc for Port {
/// #     unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
/// #         let mut heap = self.0.lock();
/// #         if heap.size() == 0 {
/// #             unsafe { heap.init((&raw mut RAM).cast(), 1 << 20) };
/// #         }
/// #         heap.allocate_first_fit(layout).map_or(std::ptr::null_mut(), |block| block.as_ptr())
/// #     }
/// #     unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
/// #         unsafe { self.0.dealloc(block, layout) }
/// #     }
/// # }
///
/// static PORT: Port = Port(LockedHeap::empty());
/// #[global_allocator]
/// static CACHED: TensorPool<Port> = TensorPool::new_in(TensorPoolConfig::DEFAULT, &PORT);
///
/// fn main() {
///     let fill = |len| std::hint::black_box(vec![1_u8; len]).len();
///     let work = move || (0..1000).map(fill).sum::<usize>();
///     let threads = [(); 4].map(|()| std::thread::spawn(work));
///     assert_eq!(threads.map(|thread| thread.join().unwrap()), [499_500; 4]);
///     assert!(CACHED.stats().total_reuses > 3500);
/// }
/// ```
///
/// # Progress and cost
/// Taking an idle buffer is wait-free, and keeping a released one is lock-free. Each takes three
/// atomic updates and reads at most one bucket. The pool calls the backing allocator when it has no
/// idle buffer, when it cannot keep a released one, and to prune. Those calls have that allocator's
/// progress guarantee: over a locked one, they are not safe in an interrupt handler.
///
/// The pool holds its own table, with room for `CLASSES` classes of `DEPTH` buffers. The defaults
/// reach 128 MiB, with a depth of 32 on 64-bit targets (23 KiB in all) and 16 on 32-bit ones
/// (5 KiB). [`sized_in`](Self::sized_in) makes a smaller or a larger one.
///
/// # Failure
/// A request fails only if the backing allocator does, even after the pool has freed its idle
/// buffers. Dropping the pool frees them too.
pub struct TensorPool<
    'a,
    A: Backing + ?Sized = Global,
    const CLASSES: usize = DEFAULT_CLASSES,
    const DEPTH: usize = DEFAULT_DEPTH,
> {
    backing: &'a A,
    config: TensorPoolConfig,
    rounding: Rounding,
    /// Each buffer here came from `backing` with its class's layout, and is charged to `accounting`.
    idle: IdleTable<CLASSES, DEPTH>,
    accounting: Accounting<CLASSES>,
}

#[cfg(feature = "alloc")]
impl TensorPool<'static> {
    const_unless_loom! {
        /// [`new_in`](Self::new_in) over the global allocator.
        pub const fn new(config: TensorPoolConfig) -> Self {
            Self::new_in(config, &Global)
        }
    }
}

#[cfg(feature = "alloc")]
impl Default for TensorPool<'static> {
    fn default() -> Self {
        Self::new(TensorPoolConfig::DEFAULT)
    }
}

impl<'a, A: Backing + ?Sized> TensorPool<'a, A> {
    const_unless_loom! {
        /// An empty pool over `backing`, with a table of the default size.
        ///
        /// Limits that the table has no room for are lowered: see [`config`](Self::config).
        ///
        /// A pool that is a local variable takes only its own size of stack, even in a debug build:
        ///
        /// ```
        /// use tensorheap::{TensorPool, TensorPoolConfig};
        ///
        /// let thread = std::thread::Builder::new().stack_size(48 << 10).spawn(|| {
        ///     let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &std::alloc::System);
        ///     assert!(pool.acquire(1000).is_ok());
        /// });
        /// thread.unwrap().join().unwrap();
        /// ```
        pub const fn new_in(config: TensorPoolConfig, backing: &'a A) -> Self {
            Self::sized_in(config, backing)
        }
    }
}

impl<'a, A: Backing + ?Sized, const CLASSES: usize, const DEPTH: usize>
    TensorPool<'a, A, CLASSES, DEPTH>
{
    const_unless_loom! {
        /// As [`new_in`](TensorPool::new_in), with a table of the size that the type names.
        ///
        /// ```
        /// use std::alloc::System;
        /// use tensorheap::{TensorPool, TensorPoolConfig};
        ///
        /// const CONFIG: TensorPoolConfig =
        ///     TensorPoolConfig { max_per_bucket: 2, max_size_bytes: 4096, ..TensorPoolConfig::DEFAULT };
        /// static POOL: TensorPool<System, { CONFIG.classes() }, { CONFIG.max_per_bucket }> =
        ///     TensorPool::sized_in(CONFIG, &System);
        ///
        /// assert_eq!(POOL.config(), &CONFIG);
        /// ```
        pub const fn sized_in(mut config: TensorPoolConfig, backing: &'a A) -> Self {
            const { assert!(CLASSES > 0, "a TensorPool's CLASSES is at least 1") };
            let rounding = Rounding::new(&config, CLASSES);
            if config.classes() > CLASSES {
                config.max_size_bytes = Class(CLASSES - 1).size();
            }
            config.max_per_bucket = min(config.max_per_bucket, DEPTH);
            Self {
                backing,
                config,
                rounding,
                idle: constant!(IdleTable::new()),
                accounting: constant!(Accounting::new()),
            }
        }
    }

    /// An empty buffer with room for at least `min_bytes`: an idle one, or else a new one.
    ///
    /// # Errors
    /// `SizeOverflow`, `OutOfMemory`, or `BadAlignment` if the configured one is not a power of two.
    #[inline]
    pub fn acquire(&self, min_bytes: usize) -> Result<PooledBuffer<'_>, PoolError>
    where
        A: Sync,
    {
        self.lend(min_bytes, 1, Fill::Anything)
    }

    /// Returns `buffer` to the pool that it came from, as dropping it does.
    #[inline]
    pub fn release(&self, buffer: PooledBuffer<'_>) {
        drop(buffer);
    }

    /// How many idle buffers `bucket` holds: 0 if the pool has no such bucket. Wait-free.
    pub fn pool_depth(&self, bucket: usize) -> usize {
        self.idle().count(Class(bucket.saturating_add(Class::FIRST_BUCKET.0)))
    }

    /// Frees idle buffers, normally the latest first, until no class has more than `max_per_bucket`.
    ///
    /// The configuration stays as it is. Buffers that are released meanwhile may be kept.
    pub fn prune(&self, max_per_bucket: usize) {
        for class in 0..self.rounding.classes {
            self.trim(Class(class), max_per_bucket);
        }
    }

    /// Frees every idle buffer, and says whether there was one. It has the allocator's progress.
    ///
    /// An allocator may call it when it runs short, even from inside a request of this pool's.
    pub fn reclaim(&self) -> bool {
        (0..self.rounding.classes)
            .fold(false, |freed, class| freed | (self.trim(Class(class), 0) > 0))
    }

    /// A consistent copy of the counters. Lock-free.
    pub fn stats(&self) -> TensorPoolSnapshot {
        self.counters().snapshot()
    }

    /// The live counters.
    pub fn counters(&self) -> TensorPoolStats<'_> {
        TensorPoolStats::new(Some(&self.accounting))
    }

    /// The limits in force: those given, lowered to what `CLASSES` and `DEPTH` have room for.
    pub const fn config(&self) -> &TensorPoolConfig {
        &self.config
    }

    #[inline]
    fn idle(&self) -> IdleBuffers<'_, CLASSES> {
        self.idle.buffers(self.config.max_per_bucket)
    }

    // `lend`, `obtain`, `recycle` and `IdleBuffers::take` are always inlined. That saves about a
    // tenth of the instructions of a hit and its release.

    /// A buffer from a bucket. With `Fill::Zeroes` it holds `size` bytes, and otherwise none.
    #[inline(always)]
    fn lend(&self, size: usize, alignment: usize, fill: Fill) -> Result<PooledBuffer<'_>, PoolError>
    where
        A: Sync,
    {
        let request = backing::layout(size.max(Class::FIRST_BUCKET.size()), self.config.alignment)?;
        let request = request.align_to(alignment).map_err(|_| PoolError::SizeOverflow)?;
        let (memory, layout) = self.obtain(request, fill)?;
        let len = if fill == Fill::Zeroes { size } else { 0 };
        // SAFETY: `obtain` has just handed it out, filled as asked.
        Ok(unsafe { PooledBuffer::new(self, memory, layout, len) })
    }

    /// Memory for `request`, and its rounded layout. `fill` covers the bytes requested.
    #[inline(always)]
    fn obtain(&self, request: Layout, fill: Fill) -> Result<(NonNull<u8>, Layout), PoolError> {
        let ((class, layout), shard) = (self.rounding.round(request), sync::shard());
        if let Some(class) = class
            && let Some(memory) = self.idle().take(class, shard)
        {
            self.accounting.refund(shard, layout.size());
            self.accounting.count_reuse(shard, class);
            if fill == Fill::Zeroes {
                // SAFETY: the buffer is this caller's now, and no smaller than the request.
                unsafe { memory.write_bytes(0, request.size()) };
            }
            return Ok((memory, layout));
        }
        Ok((self.miss(class, layout, fill)?, layout))
    }

    #[inline(never)]
    fn miss(
        &self,
        class: Option<Class>,
        layout: Layout,
        fill: Fill,
    ) -> Result<NonNull<u8>, PoolError> {
        if let Some(class) = class {
            self.accounting.count_miss(class);
        }
        let memory = self.with_retries(|| backing::allocate(self.backing, layout, fill))?;
        self.accounting.count_alloc(sync::shard());
        Ok(memory)
    }

    /// Runs `attempt`. After each failure it frees one class's idle buffers, the largest first, and
    /// tries again.
    fn with_retries<T, E>(&self, attempt: impl Fn() -> Result<T, E>) -> Result<T, E> {
        let mut classes = (0..self.rounding.classes).rev();
        loop {
            let result = attempt();
            if result.is_ok() || !classes.any(|class| self.trim(Class(class), 0) > 0) {
                return result;
            }
        }
    }

    /// Keeps `memory` if the limits allow, and else frees it.
    ///
    /// # Safety
    /// `obtain` gave it out for `request`, or with that layout, and it is not used again.
    #[inline(always)]
    unsafe fn recycle(&self, memory: NonNull<u8>, request: Layout) {
        let ((class, layout), shard) = (self.rounding.round(request), sync::shard());
        self.accounting.count_release(shard);
        if let Some(class) = class {
            let mut vacancies = self.idle().vacancies(class, shard);
            if let Some(first) = vacancies.next()
                && self.accounting.charge(shard, layout.size(), || self.idle_cap(memory))
            {
                if first.fill(memory) || vacancies.any(|vacancy| vacancy.fill(memory)) {
                    return;
                }
                self.accounting.refund(shard, layout.size());
            }
        }
        // SAFETY: it was allocated with the rounded layout, and was not kept.
        unsafe { backing::free(self.backing, memory.as_ptr(), layout) };
    }

    /// The most idle bytes, now that `memory` has come back.
    fn idle_cap(&self, memory: NonNull<u8>) -> usize {
        let cap = self.config.max_idle_bytes;
        match backing::known_size(self.backing, memory) {
            Some(size) if cap == TensorPoolConfig::DEFAULT.max_idle_bytes => {
                cap.min(size / IDLE_SHARE)
            }
            _ => cap,
        }
    }

    /// Frees the idle buffers of `class` beyond `keep` or beyond its limit. Returns their bytes.
    fn trim(&self, class: Class, keep: usize) -> usize {
        let Some(layout) = self.rounding.layout(class) else { return 0 };
        let (shard, mut freed) = (sync::shard(), 0_usize);
        let mut free = |memory: NonNull<u8>| {
            self.accounting.refund(shard, layout.size());
            // SAFETY: it was idle in this class, and is this caller's now.
            unsafe { backing::free(self.backing, memory.as_ptr(), layout) };
            freed = freed.saturating_add(layout.size());
        };
        self.idle().take_withheld(class).for_each(&mut free);
        (keep..self.idle().count(class))
            .map_while(|_| self.idle().take(class, shard))
            .for_each(free);
        freed
    }
}

impl<A: Backing + Sync + ?Sized, const CLASSES: usize, const DEPTH: usize> Home
    for TensorPool<'_, A, CLASSES, DEPTH>
{
    fn acquire(&self, min_bytes: usize) -> Result<PooledBuffer<'_>, PoolError> {
        self.acquire(min_bytes)
    }

    #[inline]
    unsafe fn take_back(&self, memory: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller makes the same promise.
        unsafe { self.recycle(memory, layout) };
    }
}

impl<A: Backing + ?Sized, const CLASSES: usize, const DEPTH: usize> Drop
    for TensorPool<'_, A, CLASSES, DEPTH>
{
    fn drop(&mut self) {
        self.prune(0);
    }
}

impl<A: Backing + ?Sized, const CLASSES: usize, const DEPTH: usize> fmt::Debug
    for TensorPool<'_, A, CLASSES, DEPTH>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorPool")
            .field("config", &self.config)
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
