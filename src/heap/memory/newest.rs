//! The newest large regions that came from `grow`. They hold most of a heap that doubles, and have no
//! order of preference, so their stacks serve as one.
//!
//! Which of them has a block cannot be predicted. So a call looks at all, and picks with no branch.

use core::hint::select_unpredictable;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::header::{Added, Link};
use super::{Memory, Short};
use crate::heap::HeapOptions;
use crate::heap::region::{Large, Place};
use crate::tuning::heap::{NEWEST_REGIONS, PLENTY_STACKED};

/// Links to large regions, newest first. If the first is set, all are: with fewer regions than links,
/// the oldest is repeated. They are hints: calls that add regions together may drop one.
pub struct Newest([Link; NEWEST_REGIONS]);

#[cfg(tensorheap_loom)]
impl Newest {
    pub fn new() -> Self {
        Self(core::array::from_fn(|_| Link::new()))
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// Lists a region that frees can find, if it is large, grown and not reserved.
    #[inline(always)]
    pub(super) fn list_newest(&self, region: Added<'_, O>) {
        let Newest(links) = &self.root().newest;
        if region.shape().is_some() && region.is_grown() && !region.traits().is_reserved {
            for (index, link) in links.iter().enumerate().rev() {
                // SAFETY: the links are this heap's.
                let newer = links[..index].last().and_then(|link| unsafe { link.get() });
                link.set(newer.unwrap_or(region));
            }
        }
    }

    #[inline(always)]
    pub(super) fn newest_grown(&self) -> Option<[Large<Added<'_, O>>; NEWEST_REGIONS]> {
        let Newest(links) = &self.root().newest;
        // SAFETY: the links are this heap's. `list_newest` sets them only to large regions, and the
        // first one last, so whoever has acquired that finds the others set.
        unsafe {
            let first = links.first().filter(|_| !O::SMALL_REGIONS_ONLY)?.get()?;
            let get = |index: usize| {
                if index == 0 { first } else { links[index].get().unwrap_unchecked() }
            };
            Some(core::array::from_fn(|index| Large::known(get(index))))
        }
    }

    /// One of them that `suits`, or else any.
    #[inline(always)]
    fn pick_newest<'a>(
        &'a self,
        suits: impl Fn(Large<Added<'a, O>>) -> bool,
    ) -> Option<Large<Added<'a, O>>> {
        let pick = |best, other| select_unpredictable(suits(other), other, best);
        self.newest_grown()?.into_iter().reduce(pick)
    }

    /// The one that `pointer` is in, and its granule there.
    #[inline(always)]
    pub(super) fn in_newest(&self, pointer: *const u8) -> Option<(Large<Added<'_, O>>, usize)> {
        let large = self.pick_newest(|it| it.place().header().blocks.may_hold(pointer))?;
        Some((large, large.place().position(pointer)?))
    }

    /// Takes a short block from one of their stacks. If that has plenty more, its region becomes the
    /// current one. Requests then hit there for a while, as frees stock the others.
    #[inline(always)]
    pub(super) fn pop_newest(&self, len: Short) -> Option<NonNull<u8>> {
        let large = self.pick_newest(|it| it.height(len) > 0)?;
        // With several shards, every core would have to fetch the current region again.
        if large.height(len) > PLENTY_STACKED && !large.is_contended() {
            let shared = self.shared()?;
            self.set_current(shared, large.place(), shared.current_from.load(Relaxed));
        }
        Some(large.place().address(large.pop(len)?))
    }
}
