//! Resizing a block: where it is if possible, then in its own region, and only then elsewhere.

use core::mem::MaybeUninit;
use core::ops::ControlFlow;
use core::ptr::NonNull;

use super::growth::Need;
use super::taking::{take_in, take_quickly_in};
use super::{Effort, Kinds, Memory, Request, Run, Scope, Short, WIDTH};
use crate::heap::HeapOptions;
use crate::heap::region::{Freed, Place, Region};
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::{SHRINK_FACTOR, SHRINK_FROM};

type Block = NonNull<u8>;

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

impl Resize {
    #[inline(always)]
    fn scope(&self) -> Scope {
        Scope { kinds: self.kinds, effort: Effort::Usual }
    }
}

/// Where a block goes.
#[derive(Clone, Copy)]
enum Target {
    /// To this position, at or below the old one. The caller owns the granules of both.
    Around(usize),
    /// To this new block.
    Elsewhere(Block),
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// The quick way to do what [`Self::resize`] does, for an unaligned block that grows within its
    /// region, and has `size` bytes. If it returns `None`, nothing has changed.
    ///
    /// # Safety
    /// As for that function.
    #[inline(always)]
    pub unsafe fn grow_block(
        &self,
        block: Block,
        (old_len, size): (usize, usize),
        len: usize,
        on_move: impl Fn(Block),
    ) -> Option<Block> {
        // SAFETY: the caller vouches for the block.
        unsafe {
            if N > 0 {
                let (place, start) = self.built_in_block(block.as_ptr())?;
                return grow_in(Region::at(place), start, (old_len, size), len, on_move, |_| ());
            }
            let elsewhere =
                || self.added_at(block.as_ptr()).map(|(place, start)| (place.region(), start));
            let (region, start) =
                if MULTI_CORE { elsewhere() } else { self.in_current(block.as_ptr()) }?;
            grow_in(region, start, (old_len, size), len, on_move, |freed| {
                self.hear(region.place(), freed)
            })
        }
    }

    /// Changes a block's length and alignment, keeping its contents. If that succeeds, `on_move`
    /// hears of the new block before anybody else can get the old one's memory.
    ///
    /// # Safety
    /// The caller owns the block that `resize` describes. On success it owns only the result.
    #[inline(never)]
    pub unsafe fn resize(&self, resize: &Resize, on_move: &impl Fn(Block)) -> Option<Block> {
        // SAFETY: the caller vouches for the block.
        unsafe {
            match self.built_in_block(resize.block.as_ptr()) {
                Some((place, start)) => self.resize_in(
                    Region::at(place),
                    start,
                    resize.kinds == Kinds::NONE,
                    resize,
                    on_move,
                    |_| (),
                ),
                None if N == 0 => self.resize_added(resize, on_move),
                None => (self.calls()?.resize)(self, resize, on_move),
            }
        }
    }

    /// # Safety
    /// As for [`Self::resize`].
    #[inline(always)]
    pub(super) unsafe fn resize_added(
        &self,
        resize: &Resize,
        on_move: impl Fn(Block),
    ) -> Option<Block> {
        // SAFETY: the caller vouches for the block.
        unsafe {
            let Some((place, start)) = self.added_at(resize.block.as_ptr()) else {
                return self.resize_lone(resize, &on_move);
            };
            let may_stay = place.traits().kinds.contains(resize.kinds);
            self.resize_in(place.region(), start, may_stay, resize, on_move, |freed| {
                self.hear(place, freed)
            })
        }
    }

    /// # Safety
    /// As for [`Self::resize`], and the block is at `start` in `region`.
    #[inline(always)]
    unsafe fn resize_in<'a, P: Place<'a>>(
        &self,
        region: Region<P>,
        start: usize,
        may_stay: bool,
        resize: &Resize,
        on_move: impl Fn(Block),
        hear: impl FnOnce(Freed),
    ) -> Option<Block> {
        let (place, rounding) = (region.place(), region.rounding());
        let old = Run::at(start, rounding.up(resize.old_len));
        let request = Request { len: rounding.up(resize.request.len), ..resize.request };
        let mut need = Need::new(resize.request, resize.scope());
        need.beside = may_stay.then(|| (place.tables().addr().get(), old));
        // A large block that becomes a small one would stay in the middle of the hole that it leaves.
        let is_splinter = old.len() >= SHRINK_FROM && request.len <= old.len() / SHRINK_FACTOR;
        let mut target = if may_stay && (is_splinter || is_straying(region, old, request.len)) {
            take_below(place, start, request)
        } else {
            None
        };
        let mut is_first = true;
        while target.is_none() {
            if may_stay {
                target = extend(region, old, request);
                if target.is_none() && is_first {
                    target = self.take_beside(region, old, resize);
                    is_first = false;
                }
            }
            if target.is_none()
                && let ControlFlow::Break(block) = self.take_or_grow(&mut need)
            {
                target = Some(Target::Elsewhere(block?));
            }
        }
        // SAFETY: the caller owns the old block, and this call the target.
        Some(unsafe { finish(region, old, (request.len, resize.kept), target?, on_move, hear) })
    }

    /// Tries the block's own region, before the others and before growth.
    #[inline(always)]
    fn take_beside<'a, P: Place<'a>>(
        &self,
        region: Region<P>,
        old: Run,
        resize: &Resize,
    ) -> Option<Target> {
        let (place, request) = (region.place(), resize.request);
        let own = take_in(place, request, Effort::Usual);
        let (None, Region::Large(_)) = (own, region) else { return own.map(Target::Elsewhere) };
        // The usual search of a large region can miss a hole. One that was chosen is worth the last.
        let last = || Some(place.address(region.take_at_last(request)?));
        let moved = if self.was_chosen(resize.block) {
            last()
        } else {
            self.search(request, resize.scope())
        };
        moved.map(Target::Elsewhere).or_else(|| {
            // A cached block may be all that is in the way.
            region.drain();
            extend(region, old, Request { len: region.rounding().up(request.len), ..request })
        })
    }

    /// Whether `block` is in a region that the user added, beside others.
    fn was_chosen(&self, block: Block) -> bool {
        self.added_at(block.as_ptr()).is_some_and(|(place, _)| {
            !place.traits().is_grown && self.all_regions().nth(1).is_some()
        })
    }
}

/// # Safety
/// As for [`Memory::grow_block`], and the block is at `start` in `region`.
#[inline(always)]
unsafe fn grow_in<'a, P: Place<'a>>(
    region: Region<P>,
    start: usize,
    (old_len, size): (usize, usize),
    len: usize,
    on_move: impl Fn(Block),
    hear: impl FnOnce(Freed),
) -> Option<Block> {
    let (place, rounding) = (region.place(), region.rounding());
    let (old, request) =
        (Run::at(start, rounding.up(old_len)), Request { len: rounding.up(len), align_mask: 0 });
    // The caller's pointer may reach only the old size, so all others come from the region's.
    let source = place.address(start);
    let stay = || Some(source).inspect(|&block| on_move(block));
    if request.len <= old.len() {
        return if request.len == old.len() { stay() } else { None };
    }
    let cached = match region {
        Region::Large(large) => {
            Short::new(len).and_then(|len| Some(place.address(large.pop(len).ok()?)))
        }
        Region::Small(_) => None,
    };
    let moved = match cached {
        Some(block) => block,
        None if is_straying(region, old, request.len) => return None,
        None if region.claim_above(Run { start: old.end, end: start + request.len }) => {
            return stay();
        }
        // A long block in a large region grows downwards before it moves away.
        None if len > WIDTH && matches!(region, Region::Large(_)) => return None,
        None => take_quickly_in(region, request)?,
    };
    // SAFETY: the caller owns the old block, and this call the new one, which is longer.
    unsafe {
        copy::<P::Options>(
            source,
            moved,
            if BY_PIECES { old_len * P::Options::GRANULE } else { size },
        )
    };
    on_move(moved);
    hear(match (region, Short::new(old_len)) {
        (Region::Small(small), Some(len)) => Freed::room(small.give_short(start, len)),
        _ => region.give(start, old_len),
    });
    Some(moved)
}

/// Moves a block from `old` to the `len` granules at `target`, with its first `kept` bytes, and
/// frees what is left.
///
/// # Safety
/// The caller owns both.
#[inline(always)]
unsafe fn finish<'a, P: Place<'a>>(
    region: Region<P>,
    old: Run,
    (len, kept): (usize, usize),
    target: Target,
    on_move: impl Fn(Block),
    hear: impl FnOnce(Freed),
) -> Block {
    let (block, spare) = match target {
        Target::Around(start) => {
            (region.place().address(start), Run { start: old.start.max(start + len), ..old })
        }
        Target::Elsewhere(block) => (block, old),
    };
    let source = region.place().address(old.start);
    if block != source {
        // SAFETY: the caller owns both, and if they overlap the new one is lower.
        unsafe { copy::<P::Options>(source, block, kept) };
    }
    on_move(block);
    hear(region.release(spare));
    block
}

/// Whether `old` is a buffer that grows quickly, high in a large region. It may be there only
/// because a cached block was, and would come to split the longest hole.
#[inline(always)]
fn is_straying<'a, P: Place<'a>>(region: Region<P>, old: Run, len: usize) -> bool {
    matches!(region, Region::Large(_))
        && len >= SHRINK_FROM.max(old.len() + old.len() / 2)
        && old.start > region.place().granules() / 2
}

/// A new block below `position`.
#[inline(always)]
fn take_below<'a, P: Place<'a>>(place: P, position: usize, request: Request) -> Option<Target> {
    let block = take_in(place, request, Effort::Usual)?;
    let start = (block.addr().get() - place.blocks().addr()) / P::Options::GRANULE;
    if start > position {
        Region::at(place).release(Run::at(start, request.len));
    }
    (start < position).then_some(Target::Elsewhere(block))
}

/// Takes the free granules above `old` that `request` needs, or else those below it too.
#[inline]
fn extend<'a, P: Place<'a>>(region: Region<P>, old: Run, request: Request) -> Option<Target> {
    let place = region.place();
    loop {
        let is_enough = request.len <= old.len() && place.align(old.start, request) == old.start;
        let around = if is_enough { old } else { region.around(old) };
        let in_place = place.fit(Run { start: old.start, ..around }, request);
        let new =
            in_place.filter(|new| new.start == old.start).or_else(|| place.fit(around, request))?;
        if new.start > old.start {
            return None;
        }
        let (low, high) =
            (Run { end: new.end.min(old.start), ..new }, Run { start: old.end, ..new });
        if low.is_empty() || region.claim(low) {
            if high.is_empty() || region.claim(high) {
                return Some(Target::Around(new.start));
            }
            region.release(low);
        }
    }
}

/// Copies `size` bytes, which are at least one, to a block that is apart or lower. With guards
/// `on_move` does that instead, as it must first look at what is there.
///
/// # Safety
/// The caller owns the granules that hold them, at each address.
#[inline(always)]
pub(super) unsafe fn copy<O: HeapOptions>(from: Block, to: Block, size: usize) {
    type Piece = MaybeUninit<u128>;

    if O::GUARD_BLOCKS {
        return;
    }
    // SAFETY: the caller owns both ranges, which are whole and aligned pieces where it copies
    // pieces. Going upwards, it reads each before it is overwritten.
    unsafe {
        if !BY_PIECES || O::GRANULE < size_of::<Piece>() {
            return to.copy_from(from, size);
        }
        let (from, to) = (from.cast::<Piece>(), to.cast::<Piece>());
        to.write(from.read());
        (1..size.div_ceil(size_of::<Piece>())).for_each(|it| to.add(it).write(from.add(it).read()));
    }
}
