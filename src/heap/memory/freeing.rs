//! Freeing: from a pointer to its region.

use core::sync::atomic::Ordering::Relaxed;

use super::header::Added;
use super::{Memory, Short};
use crate::heap::HeapOptions;
use crate::heap::region::{Freed, Large, Place, Refused, Region};
use crate::tuning::MULTI_CORE;

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Frees the block that was asked for with `len` granules. Wait-free.
    ///
    /// # Safety
    /// The caller owns such a block at `block`, and does not use it again.
    #[inline(never)]
    pub unsafe fn give(&self, block: *mut u8, len: usize) {
        match self.built_in_block(block) {
            Some((place, position)) => _ = Region::at(place).give(position, len),
            // SAFETY: the caller gives the block up.
            None => _ = self.calls().inspect(|calls| unsafe { (calls.give)(self, block, len) }),
        }
    }

    /// The same for a short block, which is usually in the region that requests try first.
    ///
    /// # Safety
    /// As for [`Self::give`].
    #[inline(always)]
    pub unsafe fn give_short(&self, block: *mut u8, len: Short) {
        if let Some((place, position)) = self.built_in_block(block) {
            return match Region::at(place) {
                Region::Small(small) => _ = small.give_short(position, len),
                Region::Large(large) => give_to_large(large, position, len, |_| ()),
            };
        }
        match self.in_current(block) {
            // Requests come here first anyway, so they need not hear of room.
            Some((Region::Small(small), position)) => _ = small.give_short(position, len),
            Some((Region::Large(large), position)) => {
                self.give_to_added_large(large, position, len)
            }
            // SAFETY: the caller gives the block up.
            None => unsafe { self.give(block, len.len()) },
        }
    }

    /// The same for a block that is long or aligned.
    ///
    /// # Safety
    /// As for [`Self::give`].
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(always))]
    pub unsafe fn give_other(&self, block: *mut u8, len: usize) {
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
            None => unsafe { self.give(block, len) },
        }
    }

    /// The current region and the granule there of `block`, if that is where it lies, and the
    /// region is of the usual kind: microcontrollers have small ones.
    #[inline(always)]
    pub(super) fn in_current(&self, block: *const u8) -> Option<(Region<Added<'_, O>>, usize)> {
        let current = (N == 0).then(|| self.current())?;
        let region = match MULTI_CORE {
            true => Region::Large(current.large()?.1),
            false => Region::Small(current.small()?.1),
        };
        Some((region, region.place().position(block)?))
    }

    #[inline(always)]
    fn give_to_added_large<'a>(&'a self, large: Large<Added<'a, O>>, position: usize, len: Short) {
        give_to_large(large, position, len, move |(place, freed)| self.hear(place, freed));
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

    /// Requests go back to the region, if they have moved past it.
    #[cold]
    #[inline(never)]
    pub(super) fn hear_of_room(&self, region: Added<'_, O>) {
        let Some(first) = self.first().filter(|_| !region.traits().is_reserved) else { return };
        let (shared, is_later) =
            (&first.header().shared, |it: Added<'_, O>| it.number() > region.number());
        if first.follow(|it| &it.shared.resume).is_some_and(is_later) {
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

/// With every call in its last place, a hit needs no stack frame.
#[inline(always)]
fn give_to_large<'a, P: Place<'a>>(
    large: Large<P>,
    position: usize,
    len: Short,
    hear: impl FnOnce((P, Freed)),
) {
    #[inline(never)]
    fn slowly<'a, P: Place<'a>>(
        large: Large<P>,
        position: usize,
        len: Short,
        refused: Refused,
        hear: impl FnOnce((P, Freed)),
    ) {
        hear((large.place(), large.give_slowly(position, len.len(), refused)));
    }
    if let Err(refused) = large.push(position, len) {
        slowly(large, position, len, refused, hear);
    }
}
