//! The constants that trade speed against RAM and flash, with the reason for each.
//!
//! None of them affects correctness. Most have a value for each of three profiles:
//!
//! | Profile | Builds | What matters there |
//! |---|---|---|
//! | small | 32-bit targets, which are mostly microcontrollers | flash, RAM and instruction counts |
//! | multi-core | 64-bit targets | that cores seldom write to the same cache line |
//! | model | our loom models (`cfg(tensorheap_narrow)`) | that a few blocks reach every path |

/// Whether the build has the multi-core code. Models have it if their host does.
pub(crate) const MULTI_CORE: bool = usize::BITS == 64;

/// Picks this build's value, from those of the small, multi-core and model profiles.
const fn by_profile(small: usize, multi_core: usize, model: usize) -> usize {
    match (cfg!(tensorheap_narrow), MULTI_CORE) {
        (true, _) => model,
        (false, true) => multi_core,
        (false, false) => small,
    }
}

/// The pools and their free lists.
pub(crate) mod pools {
    use super::{MULTI_CORE, by_profile};

    /// The largest `Pool` that uses a flat bitmap. A larger one uses a tree with caches.
    ///
    /// Small: reading all 32 words of the bitmap costs about as much as a walk through the tree.
    /// Multi-core: from 512 blocks on there is room for two caches, which keep cores apart.
    /// Model: three words of eight bits, the last of them partly used.
    pub(crate) const MAX_FLAT_BLOCKS: usize = by_profile(1024, 511, 18);

    /// A tree gets one per-shard cache for each this many blocks, so that the caches take at most
    /// half a byte for each block. The small profile has no shards.
    pub(crate) const BLOCKS_PER_CACHE: usize = by_profile(usize::MAX, 256, 8);

    /// The size of a per-shard cache in words, of which two are its header.
    ///
    /// Multi-core: two cache lines, which many processors fetch as a pair. Model: room for two
    /// blocks, so that a third overflows.
    pub(crate) const CACHE_WORDS: usize = by_profile(16, 16, 4);

    /// Whether to read a cache's cell before trying to change it. On a large core a wasted atomic
    /// update costs as much as ten loads. On a microcontroller it costs about as much as one.
    pub(crate) const READ_BEFORE_UPDATE: bool = MULTI_CORE;

    /// The seats of an `AsyncPool` beyond its `WAITERS`: one for each free that may be in the middle of
    /// a wake. That is at most one for each core and level of interrupt. Model: none, so that two
    /// tasks reach the added seats.
    pub(crate) const SPARE_SEATS: usize = by_profile(4, 4, 0);

    /// How many seats an `AsyncPool` takes from the global allocator at a time. A free passes over
    /// that many at once if they are vacant.
    pub(crate) const ADDED_SEATS: usize = by_profile(64, 64, 1);

    /// From this size on, an operating system's allocator maps new pages, which are zero already.
    /// It is glibc's default threshold. See `pool::backing`.
    pub(crate) const MAPPED_SIZE: usize = 128 << 10;

    /// How many idle buffers a `TensorPool`'s default table has room for in each class.
    ///
    /// Small: the default `max_per_bucket`. Multi-core: two for each shard. This is part of the
    /// public type, so it cannot change.
    pub(crate) const DEFAULT_DEPTH: usize = if MULTI_CORE { 32 } else { 16 };

    /// The tensor pools' default alignment: a cache line, and enough for the widest SIMD loads.
    pub(crate) const DEFAULT_ALIGN: usize = 64;

    /// By default, a `TensorPool` keeps idle at most one part in so many of a heap whose size it knows.
    pub(crate) const IDLE_SHARE: usize = 4;

    // The relations to a module's own constants are stated in that module.
    const _: () = {
        let has_caches = BLOCKS_PER_CACHE > 0 && BLOCKS_PER_CACHE - 1 <= MAX_FLAT_BLOCKS;
        assert!(has_caches || !MULTI_CORE, "a tree's ticket names a cache, so each tree has one");
        assert!(CACHE_WORDS > 2, "a cache has a cell after its header");
        assert!(DEFAULT_ALIGN.is_power_of_two(), "`SizeClasses::DEFAULT` does not check it");
        assert!(IDLE_SHARE > 0);
        assert!(ADDED_SEATS > 0, "a task adds seats until it has one");
    };
}

/// The heap.
pub(crate) mod heap {
    use super::by_profile;

    /// The most granules in a small region: 256 KiB by default. On a Cortex-M3 a region of that
    /// size runs whole programs in half the instructions on a plain bitmap. Beyond it, scanning the
    /// grades and setting a bit for each granule of a long block cost more and more.
    pub(crate) const SMALL_REGION: usize = by_profile(16 * 1024, 16 * 1024, 32);

    /// Whether a small region first tries right behind its last block. That saves a tenth of a
    /// Cortex-M3's instructions. On x86-64 its registers cost every cache hit a stack frame.
    pub(crate) const GOES_ON: bool = by_profile(1, 0, 1) != 0;

    /// The fewest bits in the top tier of a large region. A stopped call can keep four of them from
    /// others, so this keeps what it holds to a 16th of the region.
    pub(crate) const TOP_TIER_BITS: usize = by_profile(64, 64, 2);

    /// The children of a node in a tree of grades. Eight words are one cache line on 64 bits.
    pub(crate) const FAN_OUT: usize = by_profile(8, 8, 2);

    /// In a tier of at most this many words, grades that are too high wait for a search to lower
    /// them. There are too few to make that search slow.
    pub(crate) const LAZY_WORDS: usize = by_profile(64, 64, 4);

    /// How often a failing request searches again after a report that may have been for another
    /// request. Without a limit, requests that fail together could keep each other going.
    pub(crate) const DOUBTS: usize = by_profile(16, 16, 2);

    /// The most shards of a large region whose options name only one core. It has them if they take
    /// at most one part in `SHARDS_SHARE` of the cache's table. The stacks are still shared: picking
    /// them too by the stack's address made every hit a third slower, and each stack less deep.
    pub(crate) const DEFAULT_SHARDS: usize = by_profile(1, 8, 1);
    pub(crate) const SHARDS_SHARE: usize = 8;

    /// Past this many words for each core, deeper stacks gain nothing and only make a drain longer.
    pub(crate) const MOST_CACHE_WORDS: usize = 256 * 1024;

    /// The stacks of a large region hold at most one part in so many of it.
    pub(crate) const BUDGET_SHARE: usize = 8;

    /// Before a request takes memory that was never used, the stacks' limits come down, if they
    /// exceed `GROWTH_FLOOR` granules and one part in `GROWTH_SHARE` of the high-water mark. More
    /// room would raise the peak. Without the floor, a program with few blocks would cache none.
    pub(crate) const GROWTH_SHARE: usize = 4;
    pub(crate) const GROWTH_FLOOR: usize = by_profile(128, 128, 0);

    /// Frees in a row empty the caches only if they come to one part in so many of the region. If
    /// less was ever used, the rest of the region is whole anyway.
    pub(crate) const EMPTYING_SHARE: usize = 32;

    /// A shard counts such frees by itself until they come to one part in so many of the region.
    /// Threads that empty a heap together then add up, and seldom write to the same word.
    pub(crate) const UNSHARED_FREES_SHARE: usize = 8 * EMPTYING_SHARE;

    /// The most blocks by which a stack's limit rises at once. Below that it doubles.
    pub(crate) const LIMIT_STEP: usize = 64;

    /// When the budget has run out, one overflow in so many lowers some limits.
    pub(crate) const OVERFLOWS_PER_TURN: usize = 256;

    /// A miss takes up to `BATCH_GRANULES` for the cache, and at most one part in `BATCH_SHARE` of
    /// the high-water mark, so that a small program's peak stays low.
    pub(crate) const BATCH_GRANULES: usize = 512;
    pub(crate) const BATCH_SHARE: usize = 64;

    /// The spare runs of a shard: those of long blocks, which a call looks through, and those that
    /// gather short ones, which it picks by length. The small profile has no room in a word for one.
    pub(crate) const LONG_RUNS: usize = by_profile(0, 8, 2 * super::MULTI_CORE as usize);
    pub(crate) const GATHERING_RUNS: usize = by_profile(0, 16, super::MULTI_CORE as usize);

    /// A spare run is at most one part in so many of its region, which with [`TOP_TIER_BITS`] keeps
    /// what a stopped call holds to an eighth.
    pub(crate) const SPARE_SHARE: usize = 16;

    /// Long blocks become spare runs only until so many eighths of the region have been used. They
    /// do not merge with the holes beside them, which would spoil a tight fit. Model: few, so
    /// that most models free to the bitmaps.
    pub(crate) const ROOMY_EIGHTHS: usize = by_profile(6, 6, 2);

    /// Whether every region has a cache that takes every block it has room for, as models need.
    pub(crate) const ALWAYS_CACHE: bool = cfg!(tensorheap_narrow);

    /// A block of at least `SHRINK_FROM` granules that shrinks by at least `SHRINK_FACTOR` tries to
    /// move down. A smaller hole is not worth the copy.
    pub(crate) const SHRINK_FROM: usize = by_profile(256, 256, 8);
    pub(crate) const SHRINK_FACTOR: usize = 4;

    /// The least that a growing heap asks for at first, in bytes: a WebAssembly page.
    pub(crate) const FIRST_GROWTH: usize = by_profile(64 << 10, 64 << 10, 1);
}
