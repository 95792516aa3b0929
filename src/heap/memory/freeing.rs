//! Freeing: from a pointer to its region.

use core::sync::atomic::Ordering::Relaxed;

use super::header::Added;
use super::{Memory, Short};
use crate::heap::HeapOptions;
use crate::heap::region::{Freed, Large, Place, Region, Snag};
use crate::tuning::MULTI_CORE;
use crate::tuning::heap::NEWEST_REGIONS;

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Frees a block of an added region, or a lone one.
    ///
    /// # Safety
    /// As for [`Self::give`].
    #[inline(never)]
    unsafe fn give_elsewhere(&self, block: *mut u8, len: usize) {
        // SAFETY: the caller gives the block up.
        self.calls().inspect(|calls| unsafe { (calls.give)(self, block, len) });
    }

    /// [`Self::give`] for a short block, which is usually in the region that requests try first.
    ///
    /// # Safety
    /// As for [`Self::give`].
    #[inline(always)]
    pub unsafe fn give_short(&self, block: *mut u8, len: Short) {
        if let Some((place, position)) = self.built_in_block(block) {
            return match Region::at(place) {
                Region::Small(small) => _ = small.give(position, len.len()),
                Region::Large(large) => give_to_large(large, (position, len), |_, _| ()),
            };
        }
        match self.in_current(block) {
            // Requests come here first anyway, so they need not hear of room.
            Some((Region::Small(small), position)) => _ = small.give(position, len.len()),
            Some((Region::Large(large), position)) => {
                self.give_to_added_large(large, position, len)
            }
            // SAFETY: the caller gives the block up.
            None if N == 0 && NEWEST_REGIONS > 0 && self.current().large().is_some() => unsafe {
                self.give_to_newest(block, len)
            },
            // SAFETY: likewise.
            None => unsafe { self.give_elsewhere(block, len.len()) },
        }
    }

    /// # Safety
    /// As for [`Self::give`].
    #[inline(never)]
    unsafe fn give_to_newest(&self, block: *mut u8, len: Short) {
        match self.in_newest(block) {
            Some((large, position)) => self.give_to_added_large(large, position, len),
            // SAFETY: the caller gives the block up.
            None => unsafe { self.give_elsewhere(block, len.len()) },
        }
    }

    /// Frees the block that was asked for with `len` granules. Wait-free.
    ///
    /// # Safety
    /// The caller owns such a block at `block`, and does not use it again.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    pub unsafe fn give(&self, block: *mut u8, len: usize) {
        if let Some((place, position)) = self.built_in_block(block) {
            Region::at(place).give(position, len);
            return;
        }
        match self.in_current(block) {
            Some((Region::Small(small), position)) => _ = small.give(position, len),
            Some((Region::Large(large), position)) => {
                self.hear(large.place(), large.give(position, len))
            }
            // SAFETY: the caller gives the block up.
            None => unsafe { self.give_elsewhere(block, len) },
        }
    }

    /// The current region and the granule there of `block`, if that is where it lies, and the
    /// region is of the usual kind: microcontrollers have small ones.
    #[inline(always)]
    pub(super) fn in_current(&self, block: *const u8) -> Option<(Region<Added<'_, O>>, usize)> {
        let current = (N == 0).then(|| self.current())?;
        let region = match MULTI_CORE {
            true => Region::Large(current.large()?),
            false => Region::Small(current.small()?),
        };
        Some((region, region.place().position(block)?))
    }

    #[inline(always)]
    fn give_to_added_large<'a>(&'a self, large: Large<Added<'a, O>>, position: usize, len: Short) {
        give_to_large(large, (position, len), move |place, freed| self.hear(place, freed));
    }

    /// # Safety
    /// As for [`Self::give`].
    #[inline(always)]
    pub(super) unsafe fn give_added(&self, block: *mut u8, len: usize) {
        match self.added_at(block) {
            Some((place, position)) => self.hear(place, Region::at(place).give(position, len)),
            // SAFETY: the caller gives the block up.
            None => unsafe { self.give_lone(block) },
        }
    }

    /// Acts on what a free has done in `region`.
    #[inline(always)]
    pub(super) fn hear(&self, region: Added<'_, O>, freed: Freed) {
        if freed.has_room {
            self.hear_of_room(region);
        }
        if freed.in_bulk > 0 {
            self.count_freed(region, freed.in_bulk);
        }
    }

    /// Requests go back to the region, if they have moved past it and it is preferred.
    #[inline(always)]
    pub(super) fn hear_of_room(&self, region: Added<'_, O>) {
        if !O::SMALL_REGIONS_ONLY {
            self.go_back_to(region)
        } else if !region.traits().is_grown {
            self.forget_current()
        }
    }

    #[cold]
    #[inline(never)]
    fn go_back_to(&self, region: Added<'_, O>) {
        let Some(first) = self.first().filter(|_| !region.traits().is_reserved) else { return };
        let (shared, is_later) =
            (&first.header().shared, |it: Added<'_, O>| it.number() > region.number());
        if first.follow(|_| &shared.resume).is_some_and(is_later) {
            shared.resume.set(region);
        }
        if !region.traits().is_grown && self.current().any().is_some_and(is_later) {
            let is_preferred = first.follow(|it| &it.shared.preferred) == Some(region);
            let from = if is_preferred { 0 } else { shared.current_from.load(Relaxed) };
            self.set_current(shared, region, from);
        }
        self.give_back_if_awaited(region);
    }
}

/// Frees a short block. Each way ends in a call of the next, so the first two need no stack frame.
#[inline(always)]
fn give_to_large<'a, P: Place<'a>>(
    large: Large<P>,
    (position, len): (usize, Short),
    hear: impl FnOnce(P, Freed),
) {
    #[inline(never)]
    fn in_word<'a, P: Place<'a>>(
        large: Large<P>,
        offset: usize,
        (position, len): (usize, Short),
        hear: impl FnOnce(P, Freed),
    ) {
        if let Err(snag) = large.give_in_word(offset, position, len) {
            slowly(large, (position, len), hear, snag);
        }
    }
    #[inline(never)]
    fn slowly<'a, P: Place<'a>>(
        large: Large<P>,
        (position, len): (usize, Short),
        hear: impl FnOnce(P, Freed),
        snag: Snag<'a>,
    ) {
        hear(large.place(), large.give_slowly(position, len.len(), snag));
    }
    match large.push(position, len) {
        Ok(()) => {}
        Err(Snag::Full(offset)) if MULTI_CORE => in_word(large, offset, (position, len), hear),
        Err(snag) => slowly(large, (position, len), hear, snag),
    }
}
