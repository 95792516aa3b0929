//! What the layer above may know of the regions: where a block lies, and each region's annex.

use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::built_in::BuiltIn;
use super::header::Added;
use super::taking::take_in;
use super::{Effort, Kinds, Memory, Request, Run};
use crate::heap::region::{self, Place, Region, Rounding};
use crate::heap::{HeapFault, HeapOptions, annex};
use crate::sync::{self, Word};

/// The memory that a block lies in: a region, or a grant of the block's own.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The words that [`annex::words`] asks for `granules`.
    pub annex: &'a [Word],
    /// The address of position 0.
    pub blocks: *mut u8,
    /// The positions that the annex has room for. A block with its own grant has only position 0.
    pub granules: usize,
    /// The length of the block, if it has its own grant.
    pub lone_len: Option<usize>,
    /// Whether the heap may write to the blocks. It is known only with guards.
    pub may_touch: bool,
    rounding: Rounding,
}

impl<'a> Site<'a> {
    #[inline(always)]
    pub(super) fn of<P: Place<'a>>(place: P) -> Self {
        Self::of_region(Region::at(place))
    }

    #[inline(always)]
    fn of_region<P: Place<'a>>(region: Region<P>) -> Self {
        let (place, rounding) = (region.place(), region.rounding());
        let granules = place.granules();
        // SAFETY: every place has an annex of this length behind its tables.
        let annex = unsafe { sync::table(annex_of(region), annex::words::<P::Options>(granules)) };
        Self { annex, blocks: place.blocks(), granules, lone_len: None, may_touch: true, rounding }
    }

    #[inline(always)]
    fn of_added<O: HeapOptions>(region: Region<Added<'a, O>>) -> Self {
        let may_touch = O::GUARD_BLOCKS && !region.place().traits().is_untouched;
        Self { may_touch, ..Self::of_region(region) }
    }

    /// The granules that a block takes here, if it was asked for with `len`.
    #[inline(always)]
    pub fn round(&self, len: usize) -> usize {
        self.rounding.up(len)
    }
}

#[inline(always)]
fn annex_of<'a, P: Place<'a>>(region: Region<P>) -> *mut Word {
    let place = region.place();
    let shape = if matches!(region, Region::Large(_)) { place.shape() } else { None };
    let offset = region::table_bytes(place.granules(), shape, P::HAS_CURSORS);
    place.tables().as_ptr().wrapping_byte_add(offset).cast()
}

/// Makes loom's atomics in the tables and the annex of an empty region.
///
/// # Safety
/// Nobody else is using them.
#[cfg(tensorheap_loom)]
pub(super) unsafe fn make_atomics<'a, P: Place<'a>>(place: P) {
    // SAFETY: the caller lends both.
    unsafe {
        Region::at(place).make_atomics();
        sync::clear_table(
            annex_of(Region::at(place)),
            annex::words::<P::Options>(place.granules()),
        );
    }
}

/// One of a heap's regions.
pub enum AnyRegion<'a, const N: usize, O: HeapOptions> {
    BuiltIn(BuiltIn<'a, N, O>),
    Added(Added<'a, O>),
}

impl<const N: usize, O: HeapOptions> Clone for AnyRegion<'_, N, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, O: HeapOptions> Copy for AnyRegion<'_, N, O> {}

/// Evaluates `$body` with `$region` bound to the [`Region`] of an [`AnyRegion`].
macro_rules! with_region {
    ($any:expr, |$region:ident| $body:expr) => {
        match $any {
            AnyRegion::Added(place) => {
                let $region = Region::at(place);
                $body
            }
            AnyRegion::BuiltIn(place) if const { N > 0 } => {
                let $region = Region::at(place);
                $body
            }
            // SAFETY: only `Memory::built_in` makes such a place, and not if `N` is 0.
            AnyRegion::BuiltIn(_) => unsafe { core::hint::unreachable_unchecked() },
        }
    };
}
pub(super) use with_region;

impl<'a, const N: usize, O: HeapOptions> AnyRegion<'a, N, O> {
    #[inline(always)]
    pub fn site(self) -> Site<'a> {
        match self {
            Self::Added(place) => Site::of_added(place.region()),
            Self::BuiltIn(_) => with_region!(self, |region| Site::of(region.place())),
        }
    }

    /// The granules that it has memory for.
    #[inline(always)]
    pub fn present(self) -> usize {
        match self {
            Self::BuiltIn(place) => place.granules(),
            Self::Added(place) => place.present(),
        }
    }

    pub fn addresses(self) -> Range<usize> {
        let start = with_region!(self, |region| region.place().blocks().addr());
        start..start + self.present() * O::GRANULE
    }

    pub fn kinds(self) -> Kinds {
        match self {
            Self::BuiltIn(_) => Kinds::NONE,
            Self::Added(place) => place.traits().kinds,
        }
    }

    /// Whether a request for `kinds` may use it.
    #[inline(always)]
    pub fn serves(self, kinds: Kinds) -> bool {
        match self {
            Self::BuiltIn(_) => kinds == Kinds::NONE,
            Self::Added(place) => place.traits().serves(kinds),
        }
    }

    /// Whether it would hold the block if it were empty.
    pub fn could_hold(self, request: Request) -> bool {
        with_region!(self, |region| region
            .place()
            .fit(Run::at(0, self.present()), request)
            .is_some())
    }

    /// No block has ever reached past this position.
    pub fn peak(self) -> usize {
        with_region!(self, |region| region.peak()).min(self.present())
    }

    /// The first free run from `position` on, where no run crosses it. Cached blocks are in none.
    pub fn next_run(self, position: usize) -> Option<Run> {
        with_region!(self, |region| region.next_run(Run { start: position, end: self.present() }))
    }

    /// The granules of each entry in its caches. They are free too.
    pub fn cached(self) -> impl Iterator<Item = Run> + Clone {
        let (mut built_in, mut added) = match self {
            Self::BuiltIn(place) => (Some(Region::at(place).cached()), None),
            Self::Added(place) => (None, Some(Region::at(place).cached())),
        };
        core::iter::from_fn(move || match &mut built_in {
            Some(cached) => cached.next(),
            None => added.as_mut()?.next(),
        })
    }

    /// Whether the granule at `position`, which is in the region, is in a free run.
    pub fn is_free(self, position: usize) -> bool {
        with_region!(self, |region| region.is_free(position))
    }

    /// Merges every cached block with its neighbours. Lock-free.
    pub fn drain(self) {
        with_region!(self, |region| region.drain());
    }

    /// Checks what holds at every moment, however many calls are stopped.
    pub fn check(self) -> Result<(), (HeapFault, usize)> {
        with_region!(self, |region| region.check())
    }

    /// Checks what holds only while no call is in progress.
    pub fn check_at_rest(self) -> Result<(), (HeapFault, usize)> {
        with_region!(self, |region| region.check_at_rest())
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Every region in the order of preference, with those whose memory has gone back.
    #[inline(always)]
    pub(super) fn all_regions(&self) -> impl Iterator<Item = AnyRegion<'_, N, O>> + Clone {
        self.built_in()
            .map(AnyRegion::BuiltIn)
            .into_iter()
            .chain(self.added().map(AnyRegion::Added))
    }

    /// The regions that have memory, in the order of preference.
    #[inline(always)]
    pub fn regions(&self) -> impl Iterator<Item = AnyRegion<'_, N, O>> + Clone {
        self.all_regions().filter(|region| !O::GIVES_BACK || region.present() > 0)
    }

    /// The region that `pointer` is in. Wait-free.
    #[inline]
    pub fn region_of(&self, pointer: *const u8) -> Option<AnyRegion<'_, N, O>> {
        let built_in = self.built_in_at(pointer).map(|(place, _)| AnyRegion::BuiltIn(place));
        built_in.or_else(|| Some(AnyRegion::Added(self.added_at(pointer)?.0)))
    }

    /// Takes a block from `region` alone, unless at some moment it had no room.
    pub fn take_only_in(
        &self,
        region: AnyRegion<'_, N, O>,
        request: Request,
    ) -> Option<NonNull<u8>> {
        loop {
            let block = with_region!(region, |it| {
                take_in(it.place(), request, Effort::Usual).or_else(|| it.take_at_last(request))
            });
            if let Some(block) = self.if_aligned(block?, request) {
                return Some(block);
            }
        }
    }

    /// Calls `look` while this call owns `run`, if all of that is free and not cached.
    pub fn hold<R>(
        &self,
        region: AnyRegion<'_, N, O>,
        run: Run,
        look: impl FnOnce() -> R,
    ) -> Option<R> {
        let seen = with_region!(region, |it| it.withhold(run)).then(look)?;
        let freed = with_region!(region, |it| it.release(run));
        if let (AnyRegion::Added(place), true) = (region, freed.has_room) {
            self.hear_of_room(place);
        }
        Some(seen)
    }

    /// The most granules that a block takes in any region, if it was asked for with `len`.
    pub fn most_rounded(len: usize) -> usize {
        if Self::MAY_BE_LARGE { Rounding::MOST.up(len) } else { len }
    }

    /// The sites of the blocks that have their own grants.
    pub fn lone_sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.records().map(Self::lone_site).filter(|site| !site.blocks.is_null())
    }

    fn lone_site(lone: super::lone::Lone<'_>) -> Site<'_> {
        // SAFETY: a record has an annex for one granule.
        let annex = unsafe { sync::table(lone.annex().as_ptr(), annex::words::<O>(1)) };
        Site {
            annex,
            blocks: lone.block(),
            granules: 1,
            lone_len: Some(lone.len()),
            may_touch: true,
            rounding: Rounding::NONE,
        }
    }

    /// The site of the region that requests try first, if `pointer` is in it, and the granule there.
    #[inline(always)]
    pub fn usual_site(&self, pointer: *const u8) -> Option<(Site<'_>, usize)> {
        if N > 0 {
            return self.built_in_at(pointer).map(|(place, position)| (Site::of(place), position));
        }
        let (region, position) = self.in_current(pointer)?;
        Some((Site::of_added(region), position))
    }

    /// The site of any other region that `pointer` is in, or of the lone block that starts there.
    /// Wait-free.
    #[inline(always)]
    pub fn other_site(&self, pointer: *const u8) -> Option<Site<'_>> {
        if N == 0 { self.added_site(pointer) } else { (self.calls()?.site)(self, pointer) }
    }

    #[inline(always)]
    pub(super) fn added_site(&self, pointer: *const u8) -> Option<Site<'_>> {
        match self.added_at(pointer) {
            Some((place, _)) => Some(Site::of_added(place.region())),
            None => self.lone_at(pointer).map(Self::lone_site),
        }
    }

    /// The annex of the first region, which lasts as long as the heap.
    #[inline(always)]
    pub fn first_annex(&self) -> Option<&[Word]> {
        match self.built_in() {
            Some(place) => Some(Site::of(place).annex),
            None => Some(Site::of(self.first()?).annex),
        }
    }

    /// The granules of all memory for blocks, in constant time.
    pub fn capacity(&self) -> usize {
        self.built_in().map_or(0, Place::granules)
            + self.shared().map_or(0, |shared| shared.granules())
            + self.lones().map_or(0, |lones| lones.granules.load(Relaxed))
    }

    #[inline]
    pub fn count_failure(&self) {
        self.root().failures.fetch_add(1, Relaxed);
    }

    pub fn failures(&self) -> usize {
        self.root().failures.load(Relaxed)
    }
}
