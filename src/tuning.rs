//! The constants that trade speed against RAM and flash, with the reason for each.
//!
//! None of them affects memory safety, but some set the bounds that the manual states. Most have a
//! value for each of three profiles:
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
    use super::{MULTI_CORE, by_profile};

    /// The most granules in a small region: 256 KiB by default. Beyond that, searching one bitmap
    /// and setting a bit for each granule of a long block cost more than a large region's tiers.
    pub(crate) const SMALL_REGION: usize = by_profile(16 * 1024, 16 * 1024, 32);

    /// A `Heap<N>` of at most this many words of bits has no cursors: it is soon searched whole.
    pub(crate) const WORDS_WITHOUT_CURSORS: usize = by_profile(4, 4, 0);

    /// The words that a small region searches before it posts a notice. A refusal reads these twice.
    pub(crate) const NEAR_WORDS: usize = by_profile(16, 16, 1);

    /// A small region's reach rises by one part in so many of itself, or of half of what is left above it,
    /// if that is less. A longer step is quicker, but raises the peak and cuts up the longest hole.
    pub(crate) const REACH_RISE: usize = 4;

    /// Above `NEAR_WORDS` it falls by one part in so many of itself. A longer step packs better, but more requests then
    /// search from the start.
    pub(crate) const REACH_FALL: usize = 64;

    /// A long block that reaches a small region's last part in so many sends its cursors back to the start.
    pub(crate) const HIGH_SHARE: usize = 4;

    /// The fewest bits in the top tier of a large region. A stopped call can keep four of them from
    /// others, so this keeps what it holds to a 16th of the region.
    pub(crate) const TOP_TIER_BITS: usize = by_profile(64, 64, 2);

    /// The words that a short request reads from its cursor on, before it asks the grades.
    pub(crate) const CURSOR_WORDS: usize = by_profile(32, 32, 2);

    /// So many words of tier 0 have one grade, and so many grades, a cache line, have one above them.
    pub(crate) const GROUP_WORDS: usize = by_profile(4, 4, 2);
    pub(crate) const GRADE_FAN_OUT: usize = by_profile(16, 16, 2);

    /// How many grades a search may follow before it settles for a longer hole. Most
    /// follow one on each level, and those that were too high are corrected for the next search.
    pub(crate) const USUAL_VISITS: usize = by_profile(256, 256, 4);
    pub(crate) const WAIT_FREE_VISITS: usize = by_profile(16, 16, 3);

    /// How often a failing request searches again when it cannot tell whether a run for it was
    /// freed. Without a limit, requests that fail together could keep each other going.
    pub(crate) const DOUBTS: usize = by_profile(16, 16, 2);

    /// Each length up to this has a stack of its own. Longer blocks are rounded up to one of half as
    /// many lengths for each doubling, which adds at most a 32nd.
    pub(crate) const EXACT_LENGTHS: usize = by_profile(64, 64, 2);

    /// The longest block that has a stack: in granules, and as one part in so many of the region.
    pub(crate) const LONGEST_STACKED: usize = by_profile(4096, 4096, 2);
    pub(crate) const LONGEST_STACKED_SHARE: usize = 64;

    /// A stack's depth is about its weight times a unit, which is 1 for each so many granules of the
    /// region, up to `MOST_STACK_UNIT`. The stacks then take about 1% of the region.
    pub(crate) const GRANULES_PER_STACK_UNIT: usize = by_profile(11 * 1024, 11 * 1024, 16);
    pub(crate) const MOST_STACK_UNIT: usize = by_profile(8, 128, 1);

    /// The greatest depth of a stack for rounded lengths, whose blocks are too long to keep many. It is odd.
    pub(crate) const MOST_LONG_DEPTH: usize = 9;

    /// The weights of the stacks for 1 granule, for 2, for up to 4, and so on. Programs free most blocks
    /// of the shortest lengths, and those pin the least memory.
    pub(crate) const STACK_WEIGHTS: [usize; 7] =
        [by_profile(128, 128, 4), by_profile(32, 32, 4), 16, 8, 4, 2, 2];

    /// A region whose options name one core has a shard for each so many granules, rounded down to a
    /// power of two and up to `MOST_SHARDS`. Callers find theirs through `1 << LANE_BITS` lanes.
    pub(crate) const GRANULES_PER_SHARD: usize = by_profile(1 << 17, 1 << 17, 64);
    pub(crate) const MOST_SHARDS: usize = by_profile(1, 8, 2);
    pub(crate) const LANE_BITS: u32 = by_profile(0, 6, 1) as u32;

    /// The bytes that two cores should not both write: a pair of cache lines.
    pub(crate) const APART: usize = by_profile(4, 128, 8);

    /// The spare runs of a shard. A word of 32 bits has no room for one.
    pub(crate) const SPARE_RUNS: usize = by_profile(0, 4, 2 * MULTI_CORE as usize);

    /// A spare run moves in pieces of one part in so many of the region, which with
    /// [`TOP_TIER_BITS`] keeps what a stopped call holds to an eighth.
    pub(crate) const PIECE_SHARE: usize = by_profile(16, 16, 4);

    /// Only blocks and holes of one part in so many of the peak, or more, cause the spare runs to be filled.
    pub(crate) const FILLING_SHARE: usize = 16;

    /// After there has been such a hole for every run, so many chances to fill them are passed up.
    pub(crate) const FILLING_PAUSE: usize = 256;

    /// A large region is *tight* where blocks reach into its last part in so many.
    pub(crate) const TIGHT_SHARE: usize = 4;

    /// A block of more than one part in so many of the region is *huge*.
    pub(crate) const HUGE_SHARE: usize = 32;

    /// It lowers the stacks' ceiling to the region's first part in so many, until so many short
    /// requests have missed. Typical programs miss fewer times between two huge blocks.
    pub(crate) const CEILING_SHARE: usize = 3;
    pub(crate) const CEILING_MISSES: usize = by_profile(4096, 4096, 2);

    /// A region's allowance rises by at most one part in so many of itself.
    pub(crate) const ALLOWANCE_STEP: usize = 16;

    /// The stacks' quota is one part in so many of what lies above it. With that, the longest hole
    /// stays at a half to three quarters of what it would be without them.
    pub(crate) const QUOTA_SHARE: usize = 3;

    /// The allowance moves by one part in so many of what the stacks hold below their quota, or above.
    pub(crate) const QUOTA_STEP: usize = 8;

    /// A shard reviews it so many times while its searches find as much memory as the region has.
    pub(crate) const REVIEWS: usize = 8;

    /// Before it rises, a shard's stacks are cut back to one part in so many of the peak. They keep
    /// nothing in a tight region or above their quota. For a block without a stack that reaches past the
    /// region's first part in `DECISIVE_SHARE`, they keep only short blocks under a low ceiling.
    pub(crate) const CACHED_SHARE: usize = 3;
    pub(crate) const DECISIVE_SHARE: usize = 4;

    /// The most blocks that one request releases for that.
    pub(crate) const LET_GO: usize = by_profile(128, 128, 2);

    /// Up to this peak, one thread stacks only a few blocks of up to `TINY_BLOCK` granules, and keeps none
    /// when the allowance rises. More would double a small program's peak, which is used to size a heap.
    pub(crate) const SMALL_PEAK: usize = by_profile(4096, 4096, 1);
    pub(crate) const TINY_BLOCK: usize = 8;

    /// A block that grows to at most so many granules moves to a cached one if it can, and leaves its
    /// old place cached. The copy costs less than a visit to the tiers.
    pub(crate) const CHEAP_COPY: usize = by_profile(32, 512, 8);

    /// A block of at least `SHRINK_FROM` granules that shrinks by at least `SHRINK_FACTOR` tries to
    /// move down. A smaller hole is not worth the copy.
    pub(crate) const SHRINK_FROM: usize = by_profile(256, 256, 8);
    pub(crate) const SHRINK_FACTOR: usize = 4;

    /// A block that grows by half to at least so many granules, in the upper half of a large region,
    /// tries to move down too.
    pub(crate) const STRAYING_FROM: usize = by_profile(256, 256, 8);

    /// The least that a growing heap asks for at first, in bytes: a WebAssembly page.
    pub(crate) const FIRST_GROWTH: usize = by_profile(64 << 10, 64 << 10, 1);

    /// A heap that doubles has most of its memory in this many of its newest regions, and uses their
    /// stacks as one. Small: such heaps grow one range instead, as in WebAssembly.
    pub(crate) const NEWEST_REGIONS: usize = by_profile(0, 4, 2);

    /// Requests move to one of those regions if it has more than so many blocks in the stack that they need.
    pub(crate) const PLENTY_STACKED: usize = 8;

    /// A heap that has grown to more regions than this grows again before it makes a last search,
    /// which visits them all. It still makes one each time their number has risen by about one part in
    /// `UNCHECKED_SHARE`.
    pub(crate) const FEW_REGIONS: usize = 64;
    pub(crate) const UNCHECKED_SHARE: usize = 16;

    /// A heap that is nearly full also grows first if a usual search misses a block of one part in so many
    /// of it. It would otherwise make a last search for request after request.
    pub(crate) const SLIGHT_SHARE: usize = 1024;

    /// A region that may be extended gets tables for this many bytes, or for so many times what the
    /// heap has, whichever is more. The tables take 1 to 2% of that at once.
    pub(crate) const PLANNED_BYTES: usize = 128 << 20;
    pub(crate) const PLANNED_FACTOR: usize = 32;

    /// In a heap that gives memory back, a block of this many bytes gets a grant of its own.
    pub(crate) const LONE_BYTES: usize = by_profile(1 << 20, 1 << 20, 64);

    /// Such a heap keeps this many bytes until it is trimmed, so that a program whose use swings
    /// within them does not call its source again and again.
    pub(crate) const KEPT_BYTES: usize = by_profile(4 << 20, 4 << 20, 16);

    /// Beyond that, regions go back when its use falls to a new low, by one part in so many of the heap.
    pub(crate) const FALL_SHARE: usize = 32;

    /// Use that has risen again may swing by half, or by this many bytes if that is more, before they
    /// go back. The heap measures its use `SWING_LOOKS` times while so much is freed.
    pub(crate) const SWING_BYTES: usize = by_profile(32 << 20, 32 << 20, 256);
    pub(crate) const SWING_LOOKS: usize = 4;

    /// Once a block of up to this many bytes has given its own grant back, none that long gets one.
    pub(crate) const RECURRING_BYTES: usize = SWING_BYTES / 2;
}
