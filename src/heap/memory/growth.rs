//! Fetching more memory when no region has room.

use core::num::NonZero;
use core::ops::ControlFlow::{self, Break, Continue};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use super::header::Added;
use super::taking::take_in;
use super::{Effort, Grant, Kinds, Memory, Request, Run, Scope, Sizing, WIDTH};
use crate::heap::HeapOptions;
use crate::heap::options::without_unwinding;
use crate::heap::region::{Place, Region};
use crate::tuning::heap::{
    FEW_REGIONS, PLANNED_BYTES, PLANNED_FACTOR, SLIGHT_SHARE, TIGHT_SHARE, UNCHECKED_SHARE,
};

/// The least that is worth asking for to extend a region, in bytes.
const LEAST_EXTENSION: usize = 4096;

/// A block or a refusal, or else the word to search again.
pub type Outcome = ControlFlow<Option<NonNull<u8>>>;

/// A request that a usual search has not met.
pub struct Need<'n> {
    pub request: Request,
    pub scope: Scope,
    pub extension: &'n mut Extension,
}

/// What a request knows about extending a region. It lasts from one attempt to the next.
#[derive(Default)]
pub struct Extension {
    /// For a reallocation: the address of its region's tables, and the block there.
    pub beside: Option<(NonZero<usize>, Run)>,
    /// Whether a grant that was meant to extend a region did not.
    has_failed: bool,
    /// Whether the heap has been trimmed to let the source meet this request.
    has_trimmed: bool,
}

impl Extension {
    /// The address of the tables of the region that a reallocation may stay in, or else 0.
    #[inline(always)]
    fn own(&self) -> usize {
        self.beside.map_or(0, |(tables, _)| tables.get())
    }
}

/// Asks for `wanted` bytes, and after each refusal for half, down to `least`.
#[inline]
pub(super) fn ask<O: HeapOptions>(wanted: usize, least: usize) -> Option<Grant> {
    let grow = |len| without_unwinding(|| O::grow(len));
    let halves = (0..usize::BITS).map(|halvings| wanted.min(isize::MAX as usize) >> halvings);
    let mut grant = halves.take_while(|&len| len > least).find_map(grow).or_else(|| grow(least))?;
    grant.traits.is_grown = true;
    Some(grant)
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// A usual search, then a last search, and then growth.
    #[inline(never)]
    pub(super) fn take_or_grow(
        &self,
        request: Request,
        scope: Scope,
        extension: &mut Extension,
    ) -> Outcome {
        let mut need = Need { request, scope, extension };
        let Some(place) = self.built_in() else { return self.take_added_or_grow(&mut need) };
        let built_in = Some(place).filter(|_| scope.kinds == Kinds::NONE);
        if let Some(block) = built_in.and_then(|place| take_in(place, request, scope.effort)) {
            return Break(Some(block));
        }
        match self.calls() {
            Some(calls) => (calls.take_or_grow)(self, &mut need),
            None if scope.effort == Effort::WaitFree => Break(None),
            None => match built_in.and_then(|place| Region::at(place).take_at_last(request)) {
                None => self.grow_or_refuse(&need),
                block => Break(block),
            },
        }
    }

    /// The same, after a usual search of the built-in region.
    #[inline(always)]
    pub(super) fn take_added_or_grow(&self, need: &mut Need) -> Outcome {
        match self.take_added(need.request, need.scope) {
            None if need.scope.effort == Effort::Usual => self.search_at_last_or_grow(need),
            block => Break(block),
        }
    }

    #[inline(always)]
    pub(super) fn search_at_last_or_grow(&self, need: &mut Need) -> Outcome {
        if let Some(grow_further) = self.growth() {
            return grow_further(self, need);
        }
        match self.search_at_last(need.request, need.scope, need.extension.own()) {
            None => self.grow_or_refuse(need),
            block => Break(block),
        }
    }

    /// A heap that never grows links nothing that follows its first call of `grow`.
    #[inline(always)]
    fn grow_or_refuse(&self, need: &Need) -> Outcome {
        // If there was no grant, a rival may have got the last of the memory.
        let has_grown = self.grow_first(need).unwrap_or_else(|| self.growth().is_some());
        if has_grown { Continue(()) } else { Break(None) }
    }

    /// Returns what [`Self::fetch`] does.
    #[inline(always)]
    fn grow_first(&self, need: &Need) -> Option<bool> {
        // The record of a block with its own grant needs a region first, of any size.
        let len = if Self::is_lone(need.request) { 1 } else { need.request.padded_len() };
        let least = Self::least_for(len).filter(|_| need.scope.kinds == Kinds::NONE)?;
        let grant = ask::<O>(O::MIN_GROWTH.min(O::MAX_GROWTH), least)?;
        self.name_growth();
        Some(self.add_grown(grant, least, need))
    }

    /// The bytes of a region that would hold `granules` if it were empty.
    #[inline(always)]
    fn least_for(granules: usize) -> Option<usize> {
        let least =
            (granules <= Sizing::<O>::MOST_GRANULES).then(|| Sizing::<O>::region_size(granules));
        least.filter(|&least| least <= isize::MAX as usize)
    }

    /// [`Self::search_at_last_or_grow`] in a heap that has grown before.
    pub(super) fn grow_further(&self, need: &mut Need) -> Outcome {
        let (request, scope, own) = (need.request, need.scope, need.extension.own());
        let at_last = || self.search_at_last(request, scope, own);
        let in_small = || O::SMALL_REGIONS_ONLY.then(|| self.take_in_each_small(request, scope))?;
        if let Some(block) = in_small() {
            return Break(Some(block));
        }
        let Some((shared, newest)) = self.shared().zip(self.last()) else {
            let has_grown = self.grow_first(need).unwrap_or_else(|| self.first().is_some());
            return if has_grown { Continue(()) } else { Break(at_last()) };
        };
        // Nothing says which kinds `grow` grants, except its last grant.
        let may_grow = scope.kinds == Kinds::NONE
            || newest.traits().is_grown && newest.traits().serves(scope.kinds);
        if scope.kinds == Kinds::NONE
            && let Some(block) = self.take_lone(request, 0)
        {
            return Break(Some(block));
        }
        let capacity = shared.capacity.load(SeqCst);
        let grows_first = self.grows_first(need, newest.number());
        if !grows_first && let Some(block) = at_last() {
            return Break(Some(block));
        }
        // However many run out together, their shares add up to less than twice the first.
        let turn = NonZero::<usize>::MIN.saturating_add(shared.growers.fetch_add(1, SeqCst));
        let share = shared.granules().saturating_mul(O::GRANULE) / turn / turn;
        // Another call may have added memory since this one searched. If that call is no longer
        // among the growers, its decrement has made that visible here.
        let has_changed = || shared.capacity.load(SeqCst) != capacity;
        let wanted = share.max(O::MIN_GROWTH).min(O::MAX_GROWTH);
        let outcome = if has_changed() {
            Some(true)
        } else if may_grow {
            self.fetch(need, wanted, newest)
        } else {
            None
        };
        shared.growers.fetch_sub(1, SeqCst);
        match outcome {
            Some(true) => in_small().map_or(Continue(()), |block| Break(Some(block))),
            // A rival may have got the last of the memory.
            None if has_changed() => Continue(()),
            // The source may lack just what the heap has kept, in regions that are too short.
            None if may_grow && Self::is_worth_a_trim(request) && !need.extension.has_trimmed => {
                need.extension.has_trimmed = true;
                self.trim_added();
                Continue(())
            }
            _ if grows_first || outcome.is_some() => {
                Break(self.search(request, scope).or_else(at_last))
            }
            _ => Break(None),
        }
    }

    fn is_worth_a_trim(request: Request) -> bool {
        Self::is_lone(request) && Self::least_for(request.padded_len()).is_some()
    }

    /// Whether a heap whose newest region has this `number` grows before it makes a last search.
    ///
    /// A last search is slow, but a usual one goes by hints, and releases only some cached blocks.
    /// So a heap that always grew first could grow for ever.
    fn grows_first(&self, need: &Need, number: usize) -> bool {
        if O::SMALL_REGIONS_ONLY {
            // Each region has just proved its refusal, so a last search costs little.
            return false;
        }
        if number >= FEW_REGIONS {
            // Last searches come ever more seldom, as each visits more regions.
            return !number.is_multiple_of((number / UNCHECKED_SHARE).next_power_of_two());
        }
        let serving = self.added().filter(|it| it.traits().serves(need.scope.kinds));
        let capacity: usize = serving.clone().map(Added::present).sum();
        need.request.padded_len() < capacity / SLIGHT_SHARE
            && serving.map(|it| it.region().unused()).sum::<usize>() < capacity / TIGHT_SHARE
    }

    /// Gets `wanted` bytes, or as many as can be had. Returns whether they bring the request nearer,
    /// or `None` if there were none.
    fn fetch(&self, need: &mut Need, wanted: usize, newest: Added<'_, O>) -> Option<bool> {
        let least = Self::least_for(need.request.padded_len());
        if let Some((short_by, room)) = Self::shortfall(newest, need) {
            let grant = ask::<O>(wanted.max(short_by).min(room), short_by.min(LEAST_EXTENSION))?;
            let has_joined = self.join(&grant) == Ok(true);
            need.extension.has_failed = !has_joined;
            return Some(has_joined || self.add_grown(grant, 0, need));
        }
        let (least, most) =
            (least?, const { Sizing::<O>::MOST_GRANULES.saturating_mul(O::GRANULE) });
        let grant = match self.revive(need.request.padded_len()) {
            Ok(()) => return Some(true),
            Err(Some(grant)) => grant,
            Err(None) => ask::<O>(if O::GIVES_BACK { wanted.min(most) } else { wanted }, least)?,
        };
        Some(self.add_grown(grant, least, need))
    }

    /// If extending `region` would meet the request: the bytes that it takes, and the most that fit.
    fn shortfall(region: Added<'_, O>, need: &Need) -> Option<(usize, usize)> {
        let (present, len) = (region.present(), region.header().blocks.len());
        if need.extension.has_failed
            || !region.is_open()
            || !region.traits().serves(need.scope.kinds)
        {
            return None;
        }
        let mut start = region.region().start_of_tail(present);
        if let Some((tables, old)) = need.extension.beside
            && (tables, old.end) == (region.tables().addr(), start)
        {
            start = region.region().around(old).start;
        }
        let request = region.region().rounding().of(need.request);
        let end = region.fit(Run { start, end: region.granules() }, request)?.end;
        let bytes =
            |granules: usize| (granules.min(region.granules()) * O::GRANULE).saturating_sub(len);
        Some((bytes(end.max(present + 1).next_multiple_of(WIDTH)), bytes(usize::MAX)))
            .filter(|it| it.0 > 0)
    }

    /// The granules to lay out for `grant`, if later grants may extend it, for a request of `len`.
    pub(super) fn plan(&self, grant: &Grant, len: usize) -> usize {
        let capacity = self.shared().map_or(0, |shared| shared.granules());
        let size =
            capacity.saturating_add(len).saturating_mul(O::GRANULE).saturating_add(grant.len);
        let ample = size.saturating_mul(PLANNED_FACTOR).max(PLANNED_BYTES);
        // A part that is not the last leaves most of the range to the last.
        let bytes = if grant.most <= ample { grant.most } else { ample.min(grant.most / 8) };
        let bytes = bytes
            .min(usize::MAX - grant.base.addr())
            .saturating_sub(O::GRANULE + align_of::<usize>());
        Sizing::<O>::granules_within(bytes).min(Sizing::<O>::MOST_GRANULES)
    }

    /// Adds a grant from `grow`. Returns whether it was usable, and has `least` bytes or can get them.
    #[inline(never)]
    fn add_grown(&self, mut grant: Grant, least: usize, need: &Need) -> bool {
        let serves = grant.traits.serves(need.scope.kinds);
        match self.join(&grant) {
            Ok(false) => {}
            has_joined => return has_joined.is_ok() && serves,
        }
        if grant.most > grant.len && !need.extension.has_failed {
            let planned = self.plan(&grant, need.request.padded_len());
            let front = Self::front_of(grant.base, planned);
            if self.gather(&mut grant, front + WIDTH * O::GRANULE) {
                let region = self.add_extendable(&grant, planned);
                return region.inspect(|region| region.borrow_with_tables(&grant)).is_ok()
                    && serves;
            }
        }
        self.add_borrowed(&grant) && grant.len >= least && serves
    }

    /// Makes `grant` at least `len` bytes long, with the grants that follow it.
    fn gather(&self, grant: &mut Grant, len: usize) -> bool {
        while grant.len < len {
            let missing = len - grant.len;
            let wanted = missing.saturating_add(O::MIN_GROWTH).min(O::MAX_GROWTH);
            let Some(next) = ask::<O>(wanted, missing.min(LEAST_EXTENSION)) else { return false };
            if next.base.addr() != grant.end()
                || next.len == 0
                || !grant.traits.goes_with::<O>(next.traits)
            {
                self.add_borrowed(&next);
                return false;
            }
            grant.len += next.len;
            grant.traits.is_zeroed &= next.traits.is_zeroed;
        }
        true
    }
}
