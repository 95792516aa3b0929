//! One range of memory: take a block, give it back, extend it in place, and walk the free runs.
//! Positions and lengths here are in granules.
//!
//! **Every free granule is named by exactly one token. One atomic step takes a token, and whoever
//! takes it owns the memory.** A token's value says in full which granules it names, so a
//! compare-and-swap that finds the value it expected is right, whatever happened in between.
//! Everything else is a hint, which can find memory but has no way to hand it out.
//!
//! | Kind | Tokens | Hints |
//! |---|---|---|
//! | [`Small`] | [`bits`] | [`cursors`] |
//! | [`Large`] | tiers of such bits ([`long`]), with [`stacks`] in front | cursors, and grades for longer searches |

mod bits;
mod cursors;
mod large;
mod long;
mod shape;
mod shard;
mod small;
mod stacks;
mod watch;

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

pub(super) use bits::{Short, WIDTH};
pub(super) use cursors::Miss;
pub(super) use large::{Large, Snag};
pub(super) use shape::Shape;
pub(super) use small::Small;
pub(super) use watch::until_sure;
use watch::{State, Watch};

use super::{HeapFault, HeapOptions};
use crate::sync::Word;
use crate::tuning::heap::SMALL_REGION;

/// The most granules in one region: 64 GiB by default, or 2 GiB on 32-bit targets. A slot of 32
/// bits holds any position.
pub(super) const MAX_GRANULES: usize =
    if usize::BITS == 64 { u32::MAX as usize + 1 - (1 << 24) } else { (1 << 27) - 1 };

/// The races that a wait-free request may lose.
const WAIT_FREE_LOSSES: usize = 2;

/// The granules `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub start: usize,
    pub end: usize,
}

impl Run {
    pub const ALL: Self = Self { start: 0, end: usize::MAX };

    #[inline(always)]
    pub fn at(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    #[inline(always)]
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
    #[inline(always)]
    pub fn padded_len(self) -> usize {
        self.len.saturating_add(self.align_mask)
    }
}

/// Which lengths a region rounds up: those that have a stack take the length of its class.
#[derive(Clone, Copy)]
pub(super) struct Rounding(usize);

impl Rounding {
    pub const NONE: Self = Self(0);
    pub const MOST: Self = Self(crate::tuning::heap::LONGEST_STACKED);

    #[inline(always)]
    pub fn up(self, len: usize) -> usize {
        if len > stacks::EXACT_LENGTHS && len <= self.0 { stacks::round(len) } else { len }
    }

    #[inline(always)]
    pub fn of(self, request: Request) -> Request {
        Request { len: self.up(request.len), ..request }
    }

    /// The longest block that a free run of `len` holds.
    pub fn down(self, len: usize) -> usize {
        if len <= self.0 { stacks::round_down(len) } else { len }
    }
}

/// How hard a search tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// It gives up after a few lost races.
    WaitFree,
    /// It tries again after every lost race.
    Usual,
}

/// The front of every region's tables.
#[repr(C)]
pub(super) struct Head {
    watch: Watch,
    /// No block has ever reached past this position, which is the end of a word of bits.
    peak: Word,
    /// One more than the position of a block that was freed twice, or 0.
    freed_twice: Word,
}

impl Head {
    /// Returns the peak before.
    #[inline(always)]
    fn raise_peak(&self, end: usize) -> usize {
        let peak = self.peak.peek();
        if end <= peak {
            return peak;
        }
        self.raise_peak_now(end)
    }

    #[cold]
    #[inline(never)]
    fn raise_peak_now(&self, end: usize) -> usize {
        self.peak.fetch_max(((end - 1) | (WIDTH - 1)) + 1, Relaxed)
    }

    #[inline(always)]
    fn note_double_free(&self, position: usize) {
        self.freed_twice.store(position + 1, Relaxed);
    }
}

/// Where a region lies. The regions' code is generic over this, so that the dimensions of a
/// `Heap<N>` are constants in it, and any region travels in one register.
///
/// # Safety
/// `tables` starts [`table_bytes`] for these granules and options, which began as zeroes,
/// last for `'a`, and are used only through this region. `shape`
/// is the one for them. `blocks` is aligned to a granule, and its granules do not wrap around.
pub(super) unsafe trait Place<'a>: Copy {
    type Options: HeapOptions;

    /// Whether the region has cursors, if it is a small one.
    const HAS_CURSORS: bool;

    /// What the peak is before it has been raised. It is a word's granules if a request may begin
    /// with [`Small::take_at_cursor`] in a new region.
    const LEAST_PEAK: usize;

    fn tables(self) -> NonNull<Head>;

    fn granules(self) -> usize;

    /// The layout of the tables, if the region is a large one.
    fn shape(self) -> Option<&'a Shape>;

    /// Whether it came from `grow`, which is asked for more when the region is full.
    #[inline(always)]
    fn is_grown(self) -> bool {
        false
    }

    /// The address of position 0.
    fn blocks(self) -> *mut u8;

    #[inline(always)]
    fn head(self) -> &'a Head {
        // SAFETY: the trait's contract lends the tables, which begin with a head.
        unsafe { self.tables().as_ref() }
    }

    /// The address of a position that the caller owns.
    #[inline(always)]
    fn address(self, position: usize) -> NonNull<u8> {
        let address = self.blocks().wrapping_add(position * Self::Options::GRANULE);
        // SAFETY: the position lies within the region, which does not wrap around.
        unsafe {
            core::hint::assert_unchecked(!address.is_null());
            NonNull::new_unchecked(address)
        }
    }

    /// The first position from `position` up at which a block is aligned for `request`.
    #[inline(always)]
    fn align(self, position: usize, request: Request) -> usize {
        let granule = self.blocks().addr() / Self::Options::GRANULE;
        position + (granule.wrapping_add(position).wrapping_neg() & request.align_mask)
    }

    /// Where `request` would lie in `hole`, if it fits.
    #[inline]
    fn fit(self, hole: Run, request: Request) -> Option<Run> {
        let start = self.align(hole.start, request);
        (hole.end.checked_sub(start)? >= request.len).then(|| Run::at(start, request.len))
    }
}

/// What a free has done beyond freeing its block. The usual one does neither.
#[derive(Clone, Copy, Default)]
pub(super) struct Freed {
    /// A request that the region has refused might now be met.
    pub has_room: bool,
    /// So many granules of a large region have become free in whole words of bits.
    pub in_bulk: usize,
}

impl Freed {
    #[inline(always)]
    pub fn room(has_room: bool) -> Self {
        Self { has_room, in_bulk: 0 }
    }
}

/// The bytes of a region's tables, which never fall as its granules rise.
#[inline(always)]
pub(super) const fn table_bytes(
    granules: usize,
    shape: Option<&Shape>,
    has_cursors: bool,
) -> usize {
    match shape {
        Some(shape) => shape.bytes(),
        None => small::table_bytes(granules, has_cursors),
    }
}

/// Whether a region of `granules` is a large one.
#[inline(always)]
pub(super) const fn is_large(granules: usize) -> bool {
    granules > SMALL_REGION
}

/// The most atomic steps of a free, and of a wait-free request, in a region with the options `O`.
pub(super) const fn most_steps<O: HeapOptions>(may_be_large: bool) -> (usize, usize) {
    if !may_be_large {
        return (small::FREE_STEPS, small::WAIT_FREE_STEPS);
    }
    let (free, wait_free) = (large::FREE_STEPS, large::wait_free_steps(O::CORES));
    (crate::util::max(free, small::FREE_STEPS), crate::util::max(wait_free, small::WAIT_FREE_STEPS))
}

/// A region of either kind. Whoever passes it granules to be freed must own them.
#[derive(Clone, Copy)]
pub(super) enum Region<P> {
    Small(Small<P>),
    Large(Large<P>),
}

impl<'a, P: Place<'a>> Region<P> {
    #[inline(always)]
    pub fn at(place: P) -> Self {
        Large::at(place).map_or(Self::Small(Small(place)), Self::Large)
    }

    /// # Safety
    /// The region at `place` is a small one.
    #[inline(always)]
    pub unsafe fn small(place: P) -> Small<P> {
        Small(place)
    }

    #[inline(always)]
    pub fn place(self) -> P {
        match self {
            Self::Small(Small(place)) => place,
            Self::Large(large) => large.place(),
        }
    }

    /// Makes loom's atomics in the tables of an empty region.
    ///
    /// # Safety
    /// Nobody else is using them.
    #[cfg(tensorheap_loom)]
    pub unsafe fn make_atomics(self) {
        let head = Head { watch: Watch::new(), peak: Word::new(0), freed_twice: Word::new(0) };
        // SAFETY: the caller lends the tables, which begin with a head.
        unsafe {
            self.place().tables().write(head);
            match self {
                Self::Small(small) => small.make_atomics(),
                Self::Large(large) => large.make_atomics(),
            }
        }
    }

    #[inline(always)]
    pub fn rounding(self) -> Rounding {
        match self {
            Self::Small(_) => Rounding::NONE,
            Self::Large(large) => large.rounding(),
        }
    }

    /// Takes a block. A usual search fails in a small region only if it has no room. In a large
    /// one it may also miss a hole, which a last search would find.
    #[inline(always)]
    pub fn take(self, request: Request, effort: Effort) -> Option<usize> {
        match (self, effort) {
            (Self::Large(large), _) => large.take(request, effort),
            (Self::Small(_), Effort::Usual) => Self::take_or_prove(self.place(), request),
            (Self::Small(small), _) => small.take_anywhere(&request, WAIT_FREE_LOSSES),
        }
    }

    /// What [`until_sure`] needs to know of the region.
    #[inline(always)]
    pub fn view(self, request: Request) -> (&'a Watch, Request) {
        (&self.place().head().watch, self.rounding().of(request))
    }

    /// The search for [`until_sure`].
    #[inline(always)]
    pub fn take_anywhere(self, request: Request, posted: State) -> Option<usize> {
        match self {
            Self::Small(_) if posted.rules_out(request.len) => None,
            Self::Small(small) => small.take_anywhere(&request, usize::MAX),
            Self::Large(large) => large.take_anywhere(request, posted),
        }
    }

    /// Takes a block after a usual search has failed, unless the region surely has no room.
    #[inline(always)]
    pub fn take_at_last(self, request: Request) -> Option<usize> {
        match self {
            Self::Small(_) => None,
            Self::Large(_) => Self::take_or_prove(self.place(), request),
        }
    }

    /// Takes a block, unless at some moment the region at `place` had no run for it.
    #[inline]
    fn take_or_prove(place: P, request: Request) -> Option<usize> {
        let region = Self::at(place);
        #[cfg(all(tensorheap_loom, not(tensorheap_fences)))]
        if let Self::Small(small) = region
            && let Some(start) = small.take_in_first_word(request)
        {
            return Some(start);
        }
        let (watch, request) = region.view(request);
        let is_sure = match region {
            Self::Small(_) => request.len > SMALL_REGION || watch.state().rules_out(request.len),
            Self::Large(_) => watch.state().refuses(request.len),
        };
        if is_sure || request.len > place.granules() {
            return None;
        }
        until_sure(
            ((), |()| None),
            |()| (watch, request),
            |(), request, posted| region.take_anywhere(request, posted),
        )
    }

    /// Frees the block that was asked for with `len`. Wait-free.
    #[inline(always)]
    pub fn give(self, start: usize, len: usize) -> Freed {
        match self {
            Self::Small(small) => Freed::room(small.give(start, len)),
            Self::Large(large) => large.give(start, len),
        }
    }

    /// Frees exactly `run`, which may be empty, and merges it with its neighbours. Wait-free.
    #[inline(always)]
    pub fn release(self, run: Run) -> Freed {
        match self {
            Self::Small(small) => Freed::room(small.release(run)),
            Self::Large(large) if !run.is_empty() => large.release(run),
            Self::Large(_) => Freed::default(),
        }
    }

    /// Takes `run` for a block, if all of it is in the region, free and not cached. It lies just
    /// above the caller's.
    #[inline(always)]
    pub fn claim_above(self, run: Run) -> bool {
        match self {
            Self::Small(small) => small.claim(run.start, run.len()),
            Self::Large(large) => large.frees_above(run) && large.claim(run).is_some(),
        }
    }

    /// The same for a run in the region that the caller has seen free.
    #[inline(always)]
    pub fn claim(self, run: Run) -> bool {
        match self {
            Self::Small(small) => small.claim(run.start, run.len()),
            Self::Large(large) => large.claim(run).is_some(),
        }
    }

    /// Takes `run` out of use, if all of it is free and not cached. This does not raise the peak.
    pub fn withhold(self, run: Run) -> bool {
        match self {
            Self::Small(small) => small.withhold(run),
            Self::Large(large) => large.withhold(run),
        }
    }

    /// The caller's `run`, with the free granules on both sides of it. Cached blocks end them.
    #[inline(always)]
    pub fn around(self, run: Run) -> Run {
        match self {
            Self::Small(small) => small.around(run),
            Self::Large(large) => large.tiers().around(run),
        }
    }

    /// Merges every cached block with its neighbours. Lock-free.
    #[inline(always)]
    pub fn drain(self) {
        if let Self::Large(large) = self {
            large.drain();
        }
    }

    /// Whether a search for `len` has failed, and no free has made such a run since. One load.
    #[inline(always)]
    pub fn has_refused(self, len: usize) -> bool {
        self.place().head().watch.state().has_refused(len)
    }

    /// Makes [`Self::has_refused`] true if it can, so that a free says when that ends.
    #[inline(always)]
    pub fn note_refusal(self, len: usize) {
        self.place().head().watch.note_refusal(len);
    }

    /// Empties and closes the caches until [`Self::stop_listening`]. Meanwhile a free that makes a
    /// run of `len` says that there is room.
    pub fn listen_for(self, len: usize) {
        self.place().head().watch.post(len);
        self.drain();
    }

    pub fn stop_listening(self) {
        self.place().head().watch.withdraw();
    }

    /// No block has ever reached past this position.
    #[inline]
    pub fn peak(self) -> usize {
        self.place().head().peak.peek().max(P::LEAST_PEAK).min(self.place().granules())
    }

    /// The first free run that starts `within`, where no run crosses its start. Cached blocks are in
    /// no run.
    #[inline(always)]
    pub fn next_run(self, within: Run) -> Option<Run> {
        match self {
            Self::Small(small) => small.next_run(within.start),
            Self::Large(large) => large.tiers().next_run(within),
        }
    }

    /// Where the free granules below `end` begin. Those from `end` on are withheld, or do not exist.
    pub fn start_of_tail(self, end: usize) -> usize {
        let last_token = match self {
            Self::Large(large) if end > 0 => large.tiers().token_at(end - 1).ok(),
            _ => None,
        };
        self.around(last_token.map_or(Run::at(end, 0), |token| Run { end, ..token })).start
    }

    /// The granules of each entry in the caches.
    pub fn cached(self) -> impl Iterator<Item = Run> + Clone {
        let mut cached = match self {
            Self::Small(_) => None,
            Self::Large(large) => Some(large.cached()),
        };
        // `flatten` would hold three such iterators, and a task's stack is small.
        core::iter::from_fn(move || cached.as_mut()?.next())
    }

    /// Whether the granule at `position` has a token in the bits.
    pub fn is_free(self, position: usize) -> bool {
        match self {
            Self::Small(small) => small.is_free(position),
            Self::Large(large) => large.tiers().token_at(position).is_ok(),
        }
    }

    /// Checks what holds at every moment, however many calls are stopped: no free has found its
    /// block free already, and the tables name only places in the region.
    pub fn check(self) -> Result<(), (HeapFault, usize)> {
        let (head, granules) = (self.place().head(), self.place().granules());
        let freed_twice = head.freed_twice.load(Relaxed);
        let is_in_range = match self {
            Self::Small(small) => small.is_in_range(),
            Self::Large(large) => large.is_in_range(),
        };
        match freed_twice.checked_sub(1) {
            Some(position) if position < granules => Err((HeapFault::FreeTwice, position)),
            None if is_in_range && head.peak.peek() <= granules.next_multiple_of(WIDTH) => Ok(()),
            _ => Err((HeapFault::OutOfRange, 0)),
        }
    }

    /// Checks what holds only while no call is in progress: each token is in the tier that it should be.
    pub fn check_at_rest(self) -> Result<(), (HeapFault, usize)> {
        match self {
            Self::Small(_) => Ok(()),
            Self::Large(large) => large.tiers().check(self.peak()),
        }
    }
}

/// States that something cannot happen. Test builds assert it; others go on, as an allocator must
/// not panic.
#[inline(always)]
#[track_caller]
pub(super) fn never(happened: bool, what: &str) {
    if cfg!(any(tensorheap_steps, tensorheap_loom)) {
        assert!(!happened, "{what}");
    }
}
