//! One region's free memory. Positions and lengths here are in granules.
//!
//! **Every free granule is named by exactly one token. One atomic step takes a token, and whoever
//! takes it owns the memory.** A token is a bit of a bitmap or an entry of a [`stack`]. Its value
//! says in full which granules it names, so a compare-and-swap that finds the value it expected is
//! right, whatever happened in between.
//!
//! Everything else only helps to find tokens. The `grades` of each kind of region say where a long
//! enough run may be, and have no way to hand out memory.
//!
//! | Kind | Tokens | Index |
//! |---|---|---|
//! | [`Small`] | a bit for each granule | a row of grades |
//! | [`Large`] | tiers of bitmaps, each for longer pieces than the one below | a tree of grades |

mod bitmap;
mod bits;
mod marks;
mod shape;
mod stack;
mod table;
mod tiers;
mod watch;

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use marks::Marks;

pub(super) use bitmap::Small;
pub(super) use shape::{Rules, Shape};
pub(super) use table::Table;
pub(super) use tiers::{Large, TierShape};
pub(super) use watch::{News, Watch};

use super::HeapOptions;
use super::error::HeapFault;
use crate::sync::{self, Word};

/// The most granules in one region: 8 GiB by default, or 2 GiB on 32-bit targets.
pub(super) const MAX_GRANULES: usize =
    if usize::BITS == 64 { (1 << 29) - 8192 } else { (1 << 27) - 1 };

/// The granules `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub start: usize,
    pub end: usize,
}

impl Run {
    #[inline]
    pub fn at(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }
}

/// The block that a caller wants.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// At least 1.
    pub len: usize,
    /// Its alignment in granules, less one.
    pub align_mask: usize,
}

impl Request {
    /// A run this long holds the block wherever it starts.
    #[inline]
    pub fn padded_len(self) -> usize {
        self.len.saturating_add(self.align_mask)
    }
}

/// How hard a search tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// It gives up after a fixed number of misses and lost races.
    WaitFree,
    /// It tries again after every lost race, and believes the grades.
    Usual,
    /// It also looks where a stopped call may have left a grade too low.
    Thorough,
}

/// What became of a block that was offered to a cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pushed {
    Kept,
    /// It is still the caller's.
    Refused,
    /// It is in this slot of this cache, but must come out again. A drain may have passed the slot,
    /// and a failing request hears only of blocks that are released.
    Unseen {
        cache: u16,
        slot: u32,
    },
}

/// Another call changed a token first. Whatever had been taken is free again.
pub(super) struct LostRace;

/// Where a region lies: inside a `Heap<N>`, or in memory that was added.
///
/// The regions' code is generic over this, so that the shape of a `Heap<N>` is a constant in it.
///
/// # Safety
/// `tables` starts `shape().words()` words, which began as zeroes, last for `'a`, and are used only
/// by homes of this region. `blocks` is aligned to a granule, and its granules do not wrap around.
pub(super) unsafe trait Home<'a>: Copy {
    type Options: HeapOptions;

    fn shape(self) -> &'a Shape;

    /// The rest of the shape, if the region is large.
    fn tier_shape(self) -> Option<&'a TierShape>;

    fn tables(self) -> NonNull<Word>;

    /// The address of position 0.
    fn blocks(self) -> NonNull<u8>;

    /// The heap's watch, which all its regions share.
    fn watch(self) -> &'a Watch;

    #[inline(always)] // Leaves an offset, where a call would pass the whole shape.
    fn table(self, table: Table) -> &'a [Word] {
        let (offset, len) = self.shape().place_of(table);
        // SAFETY: a shape places each table within its words, which the trait's contract lends.
        unsafe { sync::table(self.tables().as_ptr().add(offset), len) }
    }

    /// A stack's `HEAD` words at `offset` in the cache's table, and `slots` more words behind them.
    ///
    /// # Safety
    /// They lie within that table. Checking it here would add a fifth to every cache hit.
    #[inline(always)] // It is most of a cache hit.
    unsafe fn stack_words<const HEAD: usize>(
        self,
        offset: usize,
        slots: usize,
    ) -> (&'a [Word; HEAD], &'a [Word]) {
        let (first, len) = self.shape().place_of(Table::Cache);
        never(offset + HEAD + slots > len, "a stack is outside the cache's table");
        // SAFETY: the caller keeps to the table, which the trait's contract lends.
        unsafe {
            let head = self.tables().add(first + offset);
            (head.cast().as_ref(), NonNull::slice_from_raw_parts(head.add(HEAD), slots).as_ref())
        }
    }

    #[inline]
    fn granules(self) -> usize {
        self.shape().granules
    }

    #[inline]
    fn address(self, position: usize) -> NonNull<u8> {
        let address = self.blocks().as_ptr().wrapping_add(position * Self::Options::GRANULE);
        // SAFETY: positions come from the tables, and lie within the region, which does not wrap.
        unsafe { NonNull::new_unchecked(address) }
    }

    /// The granule that `pointer` is in, if it is this region's. Only its address is used.
    #[inline]
    fn position(self, pointer: *const u8) -> Option<usize> {
        let offset = pointer.addr().wrapping_sub(self.blocks().addr().get());
        Some(offset / Self::Options::GRANULE).filter(|&position| position < self.granules())
    }

    /// The first position from `position` up at which a block is aligned for `request`.
    #[inline]
    fn align(self, position: usize, request: Request) -> usize {
        let granule = self.blocks().addr().get() / Self::Options::GRANULE;
        position + (granule.wrapping_add(position).wrapping_neg() & request.align_mask)
    }

    /// Where `request` would lie in `hole`, if it fits.
    #[inline]
    fn fit(self, hole: Run, request: Request) -> Option<Run> {
        let start = self.align(hole.start, request);
        (hole.end.checked_sub(start)? >= request.len).then(|| Run::at(start, request.len))
    }

    /// No block has ever reached past this position.
    #[inline]
    fn high_water(self) -> usize {
        self.table(Table::HighWater).first().map_or(0, |mark| mark.load(SeqCst))
    }

    #[inline]
    fn raise_high_water(self, end: usize) {
        if let Some(mark) = self.table(Table::HighWater).first()
            && (sync::IN_USERS_MODEL || mark.load(Relaxed) < end)
        {
            mark.fetch_max(end, SeqCst);
        }
    }

    /// The table of where blocks begin and end. It is empty unless the options track blocks.
    #[inline]
    fn marks(self) -> Marks<Self> {
        Marks(self)
    }
}

/// What both kinds of region do. Whoever passes a [`Run`] to be freed must own it.
pub(super) trait Region<'a>: Copy {
    type Home: Home<'a>;

    fn home(self) -> Self::Home;

    /// Takes a block of `len` granules from the caller's cache.
    fn pop(self, len: usize) -> Option<usize>;

    /// Takes a block of `len` granules in some other way that needs no search, if there is one.
    #[inline]
    fn take_next(self, _len: usize) -> Option<usize> {
        None
    }

    /// Tries to put a block in the caller's cache, in one step. Unless that is all there is to do,
    /// the caller must pass the result to [`Self::finish_free`].
    fn push(self, block: Run) -> Pushed;

    fn finish_free(self, block: Run, pushed: Pushed);

    /// Frees granules without the cache, so that they merge with their neighbours.
    fn release(self, run: Run);

    /// Releases every cached block.
    fn drain(self);

    /// Finds a run for `request` and takes it.
    fn search(self, request: Request, effort: Effort) -> Option<usize>;

    /// Takes granules that the caller has seen free.
    fn claim(self, run: Run) -> Result<(), LostRace>;

    /// Takes `run` out of `hole`, which lies next to a block of the caller's.
    fn claim_beside(self, run: Run, hole: Run) -> Result<(), LostRace>;

    /// Where the free granules below `position` begin. The granule at `position` is the caller's.
    fn start_of_run(self, position: usize) -> usize;

    /// Where the free granules from `position` up end, or any position past `enough` if they reach
    /// that far. The granule below `position` is the caller's.
    fn end_of_run(self, position: usize, enough: usize) -> usize;

    /// The first free run that starts at or above `position`, where no run crosses `position`.
    fn next_run(self, position: usize) -> Option<Run>;

    /// The granules of each cache entry.
    fn cached(self) -> impl Iterator<Item = Run> + Clone;

    /// Whether the granule at `position` has a token in the bitmap.
    fn is_free(self, position: usize) -> bool;

    /// Checks, at rest, what is particular to this kind of region. A fault comes with its position.
    fn check(self) -> Result<(), (HeapFault, usize)>;

    /// Frees a block: into the cache, if that takes it.
    #[inline]
    fn free(self, block: Run) {
        match self.push(block) {
            Pushed::Kept => {}
            pushed => self.finish_free(block, pushed),
        }
    }

    /// Every free run, lowest first. Cached blocks are not among them.
    fn runs(self) -> impl Iterator<Item = Run> {
        core::iter::successors(self.next_run(0), move |run| self.next_run(run.end))
    }
}

/// Evaluates `$body` with `$region` bound to the [`Small`] or [`Large`] region at `$home`.
macro_rules! with_region {
    ($home:expr, |$region:ident| $body:expr) => {{
        let home = $home;
        match $crate::heap::region::Large::at(home) {
            Some($region) => $body,
            None => {
                let $region = $crate::heap::region::Small::at(home);
                $body
            }
        }
    }};
}
pub(super) use with_region;

/// The index of the calling core.
#[inline(always)] // As a call it would be most of a cache hit.
fn core_index<O: HeapOptions>() -> usize {
    super::options::without_unwinding(O::core_index)
}

/// States that something cannot happen. Test builds assert it; others go on, as an allocator must
/// not panic.
#[inline]
#[track_caller]
fn never(happened: bool, what: &str) {
    if cfg!(any(tensorheap_steps, tensorheap_loom)) {
        assert!(!happened, "{what}");
    }
}

/// The word at `index`, which cannot be out of range.
#[inline]
#[track_caller]
fn word_at(table: &[Word], index: usize) -> Option<&Word> {
    never(index >= table.len(), "an index is outside its table");
    table.get(index)
}
