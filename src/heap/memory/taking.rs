//! Taking a block: from the first region in the order of preference that has room.
//!
//! A request tries these in turn, and most end at the first:
//!
//! 1. one update in the current region, and then a short search there;
//! 2. a usual search of each region that has not refused its length already;
//! 3. a last search of all regions together;
//! 4. growth, which comes before the last search in a grown heap that is nearly full.
//!
//! With `SMALL_REGIONS_ONLY`, step 2 is only a short search of the first such region.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::built_in::BuiltIn;
use super::growth::{Extension, Need};
use super::header::Added;
use super::list::{Current, Shared};
use super::site::{AnyRegion, with_region};
use super::{Effort, Kinds, Memory, Miss, Request, Scope, Short, WIDTH};
use crate::heap::HeapOptions;
use crate::heap::region::{Large, Place, Region, Sweep, until_sure};
use crate::sync::fenced;
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{NEWEST_REGIONS, SMALL_REGION};

type Block = NonNull<u8>;

/// The shortest zeroed block, in bytes, for which it pays to find out what is zero already.
const FRESH_FROM: usize = 64 << 10;

/// Where a first try has ended.
pub struct Trail<'a, O>(Current<'a, O>, Miss);

impl<O> Clone for Trail<'_, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O> Copy for Trail<'_, O> {}

/// Tries one update in `region`.
#[inline(always)]
fn first_try<'a, P: Place<'a>>(region: Region<P>, len: Short) -> Result<Block, Miss> {
    match region {
        Region::Small(small) => small.take_at_cursor(len),
        Region::Large(large) => Ok(region.place().address(large.pop(len).ok_or(Miss::AT_START)?)),
    }
}

/// Goes on after [`first_try`].
#[inline(always)]
fn second_try<'a, P: Place<'a>>(region: Region<P>, len: Short, miss: Miss) -> Option<Block> {
    match region {
        Region::Small(small) => small.take_near(miss, len),
        Region::Large(large) => large.take_near(len),
    }
}

/// Goes on after [`first_try`] in a large region, in one update.
#[inline(always)]
fn cursor_try<'a, P: Place<'a>>(region: Region<P>, len: Short) -> Option<Block> {
    match region {
        Region::Small(_) => None,
        Region::Large(large) => large.take_at_cursor(len),
    }
}

/// The quick way for a block that is long or aligned.
#[inline(always)]
fn other_try<'a, P: Place<'a>>(region: Region<P>, request: Request) -> Option<Block> {
    match region {
        Region::Small(small) if request.align_mask == 0 => small.take_long(request.len),
        Region::Small(small) => small.take_first(request, Sweep::Quick),
        Region::Large(large) => Some(region.place().address(large.take_cached(request)?)),
    }
}

/// The quick ways for any block in one region.
#[inline]
pub(super) fn take_quickly_in<'a, P: Place<'a>>(
    region: Region<P>,
    request: Request,
) -> Option<Block> {
    match (region, Short::new(request.len).filter(|_| request.align_mask == 0)) {
        (Region::Small(small), Some(len)) => small.take_short(len),
        (Region::Large(large), Some(len)) => match large.pop(len) {
            Some(start) => Some(region.place().address(start)),
            None => large.take_at_cursor(len).or_else(|| large.take_near(len)),
        },
        (_, None) => other_try(region, request),
    }
}

/// A usual search of one region.
#[inline(never)]
pub(super) fn take_in<'a, P: Place<'a>>(
    place: P,
    request: Request,
    effort: Effort,
) -> Option<Block> {
    Region::at(place).take(request, effort)
}

/// Whether a search from `region` on is in vain. One small region has the whole truth in its own watch.
#[inline(always)]
fn is_last_and_full<O: HeapOptions>(region: Added<'_, O>, request: Request) -> bool {
    if region.shape().is_some() || !region.region().rules_out(request.len) {
        return false;
    }
    // The link is read second: if it is not set, the region was the last when it was full.
    fenced::acquire();
    !region.header().next.is_set()
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Calls one of the functions on the region that every ordinary request tries first, if there
    /// is one. `current` is not used if the heap has a built-in region.
    #[inline(always)]
    fn in_first_region<'a, R>(
        &'a self,
        current: Current<'a, O>,
        built_in: impl FnOnce(Region<BuiltIn<'a, N, O>>) -> R,
        added: impl Fn(Region<Added<'a, O>>) -> R,
    ) -> Option<R> {
        if let Some(place) = self.built_in() {
            return Some(built_in(Region::at(place)));
        }
        // The usual kind comes first: microcontrollers have small regions.
        if MULTI_CORE && let Some(large) = current.large() {
            return Some(added(Region::Large(large)));
        }
        current.small().map(|small| added(Region::Small(small)))
    }

    #[inline(always)]
    fn current_if_first(&self) -> Current<'_, O> {
        if N == 0 { self.current() } else { Current::NONE }
    }

    /// Takes a short block at any position, in one update.
    #[inline(always)]
    pub fn take_at_once(&self, len: Short) -> Result<Block, Trail<'_, O>> {
        let current = self.current_if_first();
        let taken = self.in_first_region(
            current,
            #[inline(always)]
            |it| first_try(it, len),
            #[inline(always)]
            |region| match region {
                // Its registers would cost the usual hit a stack frame.
                Region::Small(_) if MULTI_CORE => Err(Miss::AT_START),
                _ => first_try(region, len),
            },
        );
        taken.unwrap_or(Err(Miss::AT_START)).map_err(|miss| Trail(current, miss))
    }

    /// Goes on after [`Self::take_at_once`] for the same length, in one more update.
    #[inline(always)]
    pub fn take_next<'a>(&'a self, len: Short, Trail(current, _): Trail<'a, O>) -> Option<Block> {
        self.in_first_region(
            current,
            #[inline(always)]
            |it| cursor_try(it, len),
            #[inline(always)]
            // The next try ends the wait for a region that was being emptied.
            |it| if it.place().is_awaited() { None } else { cursor_try(it, len) },
        )?
    }

    /// Goes on after [`Self::take_next`], in the same region.
    #[inline(always)]
    pub fn take_near<'a>(
        &'a self,
        len: Short,
        Trail(current, miss): Trail<'a, O>,
    ) -> Option<Block> {
        self.in_first_region(
            current,
            #[inline(always)]
            |it| second_try(it, len, miss),
            #[inline(always)]
            |region| {
                self.stop_awaiting(region.place());
                match region {
                    Region::Small(small) if MULTI_CORE => small
                        .take_at_cursor(len)
                        .map_or_else(|miss| small.take_near(miss, len), Some),
                    Region::Large(large) if region.place().traits().is_grown => {
                        self.pop_newest(len).or_else(|| large.take_near(len))
                    }
                    _ => second_try(region, len, miss),
                }
            },
        )?
    }

    /// The quick way for a block that is long or aligned.
    #[inline(always)]
    pub fn take_other(&self, request: Request) -> Option<Block> {
        let block = self.in_first_region(
            self.current_if_first(),
            #[inline(always)]
            |it| other_try(it, request),
            #[inline(always)]
            |it| other_try(it, request),
        )??;
        self.if_aligned(block, request)
    }

    /// Takes a block in any way that `scope` allows. If a usual request fails, there was a moment at
    /// which no run that fits was free and out of other calls' hands.
    #[inline(always)]
    pub fn take(&self, request: Request, scope: Scope) -> Option<Block> {
        let mut extension = Extension::default();
        loop {
            if let core::ops::ControlFlow::Break(block) =
                self.take_or_grow(request, scope, &mut extension)
            {
                return block;
            }
        }
    }

    /// A usual search of the regions in `scope`.
    #[inline]
    pub(super) fn search(&self, request: Request, scope: Scope) -> Option<Block> {
        let built_in = self.built_in().filter(|_| scope.kinds == Kinds::NONE);
        let block = built_in.and_then(|place| take_in(place, request, scope.effort));
        block.or_else(|| (self.calls()?.take)(self, request, scope))
    }

    /// A last search of the regions in `scope`, and of the one whose tables are at `own`.
    #[inline]
    pub(super) fn search_at_last(
        &self,
        request: Request,
        scope: Scope,
        own: usize,
    ) -> Option<Block> {
        if !Self::MAY_BE_LARGE && request.len > SMALL_REGION {
            return None;
        }
        let built_in = self.built_in().filter(|_| scope.kinds == Kinds::NONE);
        let first = match built_in {
            Some(place) => AnyRegion::BuiltIn(place),
            None => AnyRegion::Added(self.next_serving(None, scope.kinds, own)?),
        };
        if matches!(first, AnyRegion::Added(only) if N == 0 && is_last_and_full(only, request)) {
            return None;
        }
        self.search_from(first, request, scope.kinds, own)
    }

    #[cold]
    fn search_from<'a>(
        &'a self,
        first: AnyRegion<'a, N, O>,
        request: Request,
        kinds: Kinds,
        own: usize,
    ) -> Option<Block> {
        let block = until_sure(
            first,
            #[inline(always)]
            |any| {
                let before = if let AnyRegion::Added(region) = any { Some(region) } else { None };
                self.next_serving(before, kinds, own).map(AnyRegion::Added)
            },
            |any| with_region!(any, |region| region.view(request)),
            |any, request, posted| with_region!(any, |it| it.take_anywhere(request, posted)),
        )?;
        if !O::SMALL_REGIONS_ONLY
            && let Some((region, _)) = self.added_at(block.as_ptr())
        {
            // Usual searches have been passing it over.
            self.hear_of_room(region);
        }
        self.if_aligned(block, request).or_else(|| self.search_from(first, request, kinds, own))
    }

    /// A region that was given back can come again at another address, while a stopped request has
    /// its eye on a position that was aligned before.
    #[inline(always)]
    pub(super) fn if_aligned(&self, block: Block, request: Request) -> Option<Block> {
        if O::GIVES_BACK && (block.addr().get() / O::GRANULE) & request.align_mask != 0 {
            // SAFETY: this call has just taken the block.
            unsafe { self.give(block.as_ptr(), request.len) };
            return None;
        }
        Some(block)
    }

    #[inline]
    pub(super) fn take_from(
        &self,
        region: Added<'_, O>,
        request: Request,
        effort: Effort,
    ) -> Option<Block> {
        self.stop_awaiting(region);
        let quickly =
            if effort == Effort::Usual { take_quickly_in(region.region(), request) } else { None };
        self.if_aligned(quickly.or_else(|| take_in(region, request, effort))?, request)
    }

    /// A usual search of the added regions in `scope`.
    pub(super) fn take_added(&self, request: Request, scope: Scope) -> Option<Block> {
        if O::SMALL_REGIONS_ONLY {
            return self.take_in_small(request, scope);
        }
        let (first, effort) = (self.first()?, scope.effort);
        if !MULTI_CORE && is_last_and_full(first, request) {
            return None;
        }
        if scope.kinds != Kinds::NONE {
            let mut regions = self.added().filter(|it| it.traits().serves(scope.kinds));
            return regions.find_map(|region| self.take_from(region, request, effort));
        }
        let (shared, current) = (&first.header().shared, self.current().any());
        let tried = current.filter(|_| request.len >= shared.current_from.load(Relaxed));
        let in_current = tried.and_then(|current| {
            if NEWEST_REGIONS == 0 || !current.traits().is_grown {
                // Only a large region has caches, which may hold what it has refused.
                let is_full =
                    current.shape().is_none() && current.region().has_refused(request.len);
                return if is_full { None } else { self.take_from(current, request, effort) };
            }
            let has_room = !current.region().has_refused(request.len);
            let cached = if has_room { self.take_cached(request) } else { None };
            cached
                .or_else(|| self.take_from(current, request, effort))
                .or_else(|| self.take_in_turn(shared, current, request, effort))
        });
        in_current.or_else(|| self.take_in_order(first, tried, request, effort))
    }

    /// The same with [`HeapOptions::SMALL_REGIONS_ONLY`]. A usual request only tries the quick ways in
    /// the first region that may have room. The last search does the rest, as it too goes in order.
    #[inline(always)]
    fn take_in_small(&self, request: Request, Scope { kinds, effort }: Scope) -> Option<Block> {
        // Whether every ordinary request would pass the regions so far.
        let (mut before, mut is_for_all) = (None, kinds == Kinds::NONE);
        loop {
            let region = self.next_serving(before, kinds, 0)?;
            before = Some(region);
            if region.region().rules_out(request.len) {
                // Only a region without a single free granule is full for all.
                is_for_all &= request.len == 1;
                continue;
            }
            let block = match effort {
                // A miss here ends the search.
                Effort::Usual => Some(take_quickly_in(region.region(), request)?),
                Effort::WaitFree => take_in(region, request, effort),
            };
            if let Some(block) = block.and_then(|block| self.if_aligned(block, request)) {
                if is_for_all {
                    self.set_small_current(region);
                }
                return Some(block);
            }
            is_for_all = false;
        }
    }

    /// Goes on after [`Self::take_in_small`] in a heap that has grown, where a last search would post
    /// on many regions. Those that came from `grow` have no order, so requests stay in the one with room.
    pub(super) fn take_in_each_small(&self, request: Request, scope: Scope) -> Option<Block> {
        self.added().filter(|it| it.traits().serves(scope.kinds)).find_map(|region| {
            let block = self.take_from(region, request, Effort::Usual)?;
            if region.traits().is_grown && !region.traits().is_reserved {
                self.set_small_current(region);
            }
            Some(block)
        })
    }

    /// Regions that came from `grow` have no order, and blocks are freed to the caches of them all.
    #[inline(always)]
    fn take_cached(&self, request: Request) -> Option<Block> {
        let take = |it: Large<Added<'_, O>>| Some(it.place().address(it.take_cached(request)?));
        self.if_aligned(self.newest_grown()?.into_iter().find_map(take)?, request)
    }

    /// Goes on to the next of the newest regions. Frees have had longest to make room in that one.
    #[inline(never)]
    fn take_in_turn(
        &self,
        shared: &Shared,
        current: Added<'_, O>,
        request: Request,
        effort: Effort,
    ) -> Option<Block> {
        let (listed, mut before) = (self.newest_grown()?.map(Large::place).into_iter(), None);
        let newest = listed.filter(move |&it| before.replace(it) != Some(it));
        let older = newest.clone().filter(|it| it.number() < current.number());
        older.chain(newest.filter(|it| it.number() > current.number())).find_map(|region| {
            let block = self.take_from(region, request, effort)?;
            if request.len <= WIDTH {
                self.set_current(shared, region, shared.current_from.load(Relaxed));
            }
            Some(block)
        })
    }

    /// Searches the ordinary regions, of which the caller may have just `tried` one in vain.
    #[inline(always)]
    fn take_in_order(
        &self,
        first: Added<'_, O>,
        tried: Option<Added<'_, O>>,
        request: Request,
        effort: Effort,
    ) -> Option<Block> {
        let preferred = first.follow(|it| &it.shared.preferred);
        let has_order = !preferred.is_some_and(|it| it.traits().is_grown);
        // Where order matters, an aligned request looks even where only a longer hole is ruled out.
        let len = if has_order { request.len } else { request.padded_len() };
        let shared = &first.header().shared;
        let start =
            first.follow(|_| &shared.resume).filter(|_| len >= shared.resume_from.load(Relaxed));
        // Whether every region so far will say when it has room again.
        let mut will_tell = true;
        for region in Added::onwards(start.or(Some(first))).filter(|it| !it.traits().is_reserved) {
            if request.len > region.granules() || region.region().has_refused(len) {
                continue;
            }
            let block =
                if Some(region) == tried { None } else { self.take_from(region, request, effort) };
            if block.is_some() {
                if will_tell {
                    self.move_on(shared, region, len, has_order && Some(region) != preferred);
                }
                return block;
            }
            if effort == Effort::Usual {
                region.region().note_refusal(request.padded_len());
            }
            will_tell &= !has_order || region.region().has_refused(len);
        }
        None
    }

    /// Remembers that no region before `region` has room for `len` granules.
    #[inline(always)]
    fn move_on(&self, shared: &Shared, region: Added<'_, O>, len: usize, follows_others: bool) {
        shared.resume.set(region);
        shared.resume_from.store(len, Relaxed);
        // A long request does not take the short ones with it, where they have a region of their own.
        if len <= WIDTH || !follows_others {
            self.set_current(shared, region, if follows_others { len } else { 0 });
        }
    }

    /// Takes a long block of memory that was never used, if the first region has some and knows it
    /// to be zero. Returns it with the bytes at its front that may not be zero.
    #[inline(always)]
    pub fn take_fresh(&self, request: Request) -> Option<(Block, usize)> {
        if !Self::MAY_BE_LARGE || !MULTI_CORE || request.len < FRESH_FROM / O::GRANULE {
            return None;
        }
        self.take_fresh_slowly(request)
    }

    #[inline(never)]
    fn take_fresh_slowly(&self, request: Request) -> Option<(Block, usize)> {
        fn fresh<'a, P: Place<'a>>(place: P, request: Request) -> Option<(Block, usize)> {
            let (start, peak) = Large::at(place)?.take_with_peak(request, Effort::Usual)?;
            Some((place.address(start), peak.saturating_sub(start) * P::Options::GRANULE))
        }
        if let Some(found) = self.built_in().and_then(|place| fresh(place, request)) {
            return Some(found);
        }
        let mut extension = Extension::default();
        // A region that the user added and that is not zero keeps its place in the order.
        let is_in_the_way = |it: Added<'_, O>| {
            !it.traits().is_grown
                && !it.traits().is_zeroed
                && !it.region().has_refused(request.len)
                && request.len <= it.granules()
        };
        loop {
            for region in self.added().filter(|it| !it.traits().is_reserved) {
                if is_in_the_way(region) {
                    return None;
                }
                self.stop_awaiting(region);
                if let Some((block, used)) = fresh(region, request) {
                    let block = self.if_aligned(block, request)?;
                    return Some((block, if region.is_zeroed() { used } else { usize::MAX }));
                }
            }
            if let core::ops::ControlFlow::Break(block) = self.search_at_last_or_grow(&mut Need {
                request,
                scope: Scope::USUAL,
                extension: &mut extension,
            }) {
                let block = block?;
                return Some((block, if self.is_fresh_lone(block) { 0 } else { usize::MAX }));
            }
        }
    }
}
