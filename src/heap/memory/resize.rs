//! Resizing a block: where it is if possible, then in its own region, and only then elsewhere.

use core::mem::MaybeUninit;
use core::ops::ControlFlow;
use core::ptr::NonNull;

use super::growth::Extension;
use super::taking::{take_in, take_quickly_in};
use super::{Effort, Kinds, Memory, Request, Run, Scope, Short, WIDTH};
use crate::heap::HeapOptions;
use crate::heap::region::{Freed, Place, Region, Sweep};
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{CHEAP_COPY, SHRINK_FACTOR, SHRINK_FROM, STRAYING_FROM};
use crate::util::{apart, cold_path};

type Block = NonNull<u8>;

/// A new block, and the position at which the part of the old one that it does not cover begins.
type Room = (Block, usize);

/// On a microcontroller `memmove` is slow to start, and longer than much of the heap's code.
const BY_PIECES: bool = cfg!(target_os = "none") && !MULTI_CORE;

/// A block of `old_len` granules, and what it should become.
#[derive(Clone, Copy)]
pub struct Resize {
    pub block: Block,
    pub old_len: usize,
    /// The bytes whose contents stay.
    pub kept: usize,
    pub request: Request,
    pub kinds: Kinds,
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Changes a block's length and alignment, keeping its contents. If that succeeds, `on_move`
    /// hears of the new block before anybody else can get the old one's memory.
    ///
    /// # Safety
    /// The caller owns the block that `resize` describes. On success it owns only the result.
    #[inline(always)]
    pub unsafe fn resize(&self, resize: Resize, on_move: impl Fn(Block)) -> Option<Block> {
        let may_stay = resize.kinds == Kinds::NONE;
        // SAFETY: the caller vouches for the block.
        unsafe {
            match self.built_in_block(resize.block.as_ptr()) {
                Some((place, start)) => {
                    self.resize_in(Region::at(place), start, resize, may_stay, on_move, |_| ())
                }
                None if N == 0 => self.resize_added(resize, on_move),
                None => {
                    cold_path();
                    (self.calls()?.resize)(self, &{ resize }, &{ on_move })
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::resize`].
    #[inline(always)]
    pub(super) unsafe fn resize_added(
        &self,
        resize: Resize,
        on_move: impl Fn(Block),
    ) -> Option<Block> {
        // SAFETY: the caller vouches for the block.
        unsafe {
            let Some((place, start)) = self.added_at(resize.block.as_ptr()) else {
                return self.resize_lone(&{ resize }, &{ on_move });
            };
            let may_stay = place.traits().kinds.contains(resize.kinds);
            let hear = move |freed| self.hear(place, freed);
            self.resize_in(place.region(), start, resize, may_stay, on_move, hear)
        }
    }

    /// # Safety
    /// As for [`Self::resize`], and the block is at `start` in `region`.
    #[inline(always)]
    unsafe fn resize_in<'a, P: Place<'a>>(
        &self,
        region: Region<P>,
        start: usize,
        resize: Resize,
        may_stay: bool,
        on_move: impl Fn(Block),
        hear: impl FnOnce(Freed),
    ) -> Option<Block> {
        let (place, Resize { request, kinds, .. }) = (region.place(), resize);
        let old = Run::at(start, region.rounding().up(resize.old_len));
        // The caller's pointer may reach only the old size, so all others come from the region's.
        let (source, len) = (place.address(start), region.rounding().up(request.len));
        let quick = match may_stay && request.align_mask == 0 {
            // Microcontrollers have small regions, and too few registers for both kinds at once.
            true if !MULTI_CORE && matches!(region, Region::Large(_)) => {
                apart(move || grow_quickly(region, old, len))
            }
            true => grow_quickly(region, old, len),
            false => Quick::Failed,
        };
        let (block, uncovered) = match quick {
            Quick::InPlace => return Some(source).inspect(|&block| on_move(block)),
            Quick::Elsewhere(block) => (block, old.start),
            Quick::Failed => {
                cold_path();
                self.find_room(place, old, request, (kinds, may_stay))?
            }
        };
        if block != source {
            // SAFETY: this call owns both, and if they overlap the new one is lower.
            unsafe { copy::<O>(source, block, &resize) };
        }
        on_move(block);
        let rest = Run { start: uncovered, ..old };
        hear(match (region, quick) {
            _ if rest.is_empty() => Freed::default(),
            (Region::Large(_), Quick::Failed) if rest != old || old.len() > CHEAP_COPY => {
                region.release(rest)
            }
            _ => region.give(rest.start, rest.len()),
        });
        Some(block)
    }

    /// Takes a place for the block `old`, which may include some or all of it.
    #[inline(never)]
    fn find_room<'a, P: Place<'a>>(
        &self,
        place: P,
        old: Run,
        request: Request,
        (kinds, may_stay): (Kinds, bool),
    ) -> Option<Room> {
        let (region, scope) = (Region::at(place), Scope { kinds, effort: Effort::Usual });
        let len = region.rounding().up(request.len);
        // A large block that becomes a small one would stay in the middle of the hole that it leaves.
        let is_splinter = old.len() >= SHRINK_FROM && len <= old.len() / SHRINK_FACTOR;
        if may_stay
            && (is_splinter || is_straying(region, old, len))
            && let Some(block) = take_below(place, old.start, Request { len, ..request })
        {
            return Some((block, old.start));
        }
        let mut extension = Extension::default();
        extension.beside = may_stay.then(|| (place.tables().addr(), old));
        loop {
            let nearby = || {
                extend(region, old, request)
                    .or_else(|| self.take_beside(region, old, request, scope))
            };
            if may_stay && let Some(room) = nearby() {
                return Some(room);
            }
            if let ControlFlow::Break(block) = self.take_or_grow(request, scope, &mut extension) {
                return Some((block?, old.start));
            }
        }
    }

    /// Tries the block's own region, before the others and before growth.
    #[inline(always)]
    fn take_beside<'a, P: Place<'a>>(
        &self,
        region: Region<P>,
        old: Run,
        request: Request,
        scope: Scope,
    ) -> Option<Room> {
        let (place, elsewhere) = (region.place(), |block| (block, old.start));
        let own = take_own(place, request);
        let (None, Region::Large(_)) = (own, region) else { return own.map(elsewhere) };
        // The usual search of a large region can miss a hole. One that was chosen is worth the last.
        let moved = match self.was_chosen(place.address(old.start)) {
            true => region.take_at_last(request),
            false => self.search(request, scope),
        };
        moved.map(elsewhere).or_else(|| {
            // A cached block may be all that is in the way.
            region.drain();
            extend(region, old, request)
        })
    }

    /// Whether `block` is in a region that the user added, beside others.
    fn was_chosen(&self, block: Block) -> bool {
        self.added_at(block.as_ptr()).is_some_and(|(place, _)| {
            !place.traits().is_grown && self.all_regions().nth(1).is_some()
        })
    }
}

/// How a block has grown in a few steps.
#[derive(Clone, Copy)]
enum Quick {
    InPlace,
    /// The caller owns this block too, and has yet to move there.
    Elsewhere(Block),
    Failed,
}

/// Tries to grow the block `old` to `len` granules within its region.
#[inline(always)]
fn grow_quickly<'a, P: Place<'a>>(region: Region<P>, old: Run, len: usize) -> Quick {
    if len <= old.len() {
        return if len == old.len() { Quick::InPlace } else { Quick::Failed };
    }
    let request = Request { len, align_mask: 0 };
    let cached = match region {
        Region::Large(large) => match Short::new(len) {
            Some(len) => large.pop(len),
            None => (len <= CHEAP_COPY).then(|| large.take_cached(request)).flatten(),
        },
        Region::Small(_) => None,
    };
    let moved = match cached {
        Some(start) => Some(region.place().address(start)),
        None if is_straying(region, old, len) => None,
        None if region.claim_above(Run { start: old.end, end: old.start + len }) => {
            return Quick::InPlace;
        }
        // A long block in a large region grows downwards before it moves away.
        None if len > WIDTH && matches!(region, Region::Large(_)) => None,
        None => take_quickly_in(region, request),
    };
    moved.map_or(Quick::Failed, Quick::Elsewhere)
}

/// Whether `old` is a buffer that grows quickly, high in a large region. It may be there only
/// because a cached block was, and would come to split the longest hole.
#[inline(always)]
fn is_straying<'a, P: Place<'a>>(region: Region<P>, old: Run, len: usize) -> bool {
    matches!(region, Region::Large(_))
        && len >= STRAYING_FROM.max(old.len() + old.len() / 2)
        && old.start > region.place().granules() / 2
}

/// A usual search of a block's own region. With `SMALL_REGIONS_ONLY` it proves no refusal, as a last
/// search follows.
#[inline(always)]
fn take_own<'a, P: Place<'a>>(place: P, request: Request) -> Option<Block> {
    match Region::at(place) {
        Region::Small(small) if P::Options::SMALL_REGIONS_ONLY => {
            small.take_first(request, Sweep::Last)
        }
        _ => take_in(place, request, Effort::Usual),
    }
}

/// A new block below `position`.
#[inline(always)]
fn take_below<'a, P: Place<'a>>(place: P, position: usize, request: Request) -> Option<Block> {
    let block = take_own(place, request)?;
    let start = (block.addr().get() - place.blocks().addr()) / P::Options::GRANULE;
    if start < position {
        return Some(block);
    }
    Region::at(place).release(Run::at(start, request.len));
    None
}

/// Takes the free granules above `old` that `request` needs, or else those below it too.
#[inline]
fn extend<'a, P: Place<'a>>(region: Region<P>, old: Run, request: Request) -> Option<Room> {
    let (place, len) = (region.place(), region.rounding().up(request.len));
    let is_aligned = place.align(old.start, request) == old.start;
    loop {
        let around = if is_aligned && len <= old.len() { old } else { region.around(old) };
        let is_in_place = is_aligned && len <= around.end - old.start;
        let start = if is_in_place { old.start } else { place.align(around.start, request) };
        if start > old.start || len > around.end - start {
            return None;
        }
        let new = Run::at(start, len);
        let (low, high) =
            (Run { end: new.end.min(old.start), ..new }, Run { start: old.end, ..new });
        if low.is_empty() || region.claim(low) {
            if high.is_empty() || region.claim(high) {
                return Some((place.address(start), new.end.max(old.start)));
            }
            region.release(low);
        }
    }
}

/// Copies what `resize` keeps, to a block that is apart or lower. With guards
/// `on_move` does that instead, as it must first look at what is there.
///
/// # Safety
/// The caller owns the old block at `from`, and the new one at `to`.
#[inline(always)]
pub(super) unsafe fn copy<O: HeapOptions>(from: Block, to: Block, resize: &Resize) {
    type Piece = MaybeUninit<u128>;

    if O::GUARD_BLOCKS {
        return;
    }
    // SAFETY: the caller owns both ranges, which are whole and aligned pieces where it copies
    // pieces. Going upwards, it reads each before it is overwritten.
    unsafe {
        if !BY_PIECES || O::GRANULE < size_of::<Piece>() {
            return to.copy_from(from, resize.kept);
        }
        let (mut from, mut to) = (from.cast::<Piece>(), to.cast::<Piece>());
        let end = from.byte_add(resize.old_len.min(resize.request.len) * O::GRANULE);
        // No block is empty.
        loop {
            to.write(from.read());
            (from, to) = (from.add(1), to.add(1));
            if from >= end {
                break;
            }
        }
    }
}
