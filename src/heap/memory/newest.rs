//! The newest large regions that came from `grow`. They hold most of a heap that doubles, and have no
//! order of preference, so their stacks serve as one.
//!
//! Which of them has a block cannot be predicted. So a call looks at all, and picks with no branch.

use core::hint::select_unpredictable;
use core::ptr::NonNull;

use super::header::{Added, Link};
use super::{Memory, Short};
use crate::heap::HeapOptions;
use crate::heap::region::{Large, Place};
use crate::tuning::heap::NEWEST_REGIONS;

/// Links to large regions, newest first. Either none is set or all are, so the oldest may have several.
pub struct Newest([Link; NEWEST_REGIONS]);

#[cfg(tensorheap_loom)]
impl Newest {
    pub fn new() -> Self {
        Self(core::array::from_fn(|_| Link::new()))
    }
}

impl<'a, O: HeapOptions> Added<'a, O> {
    /// The regions that it lists, or else that a large region shortly before it does.
    #[inline(always)]
    fn listed(self) -> impl Iterator<Item = Large<Self>> + Clone {
        // SAFETY: the links are this heap's, and `list_newest` sets them only to large regions.
        let get = |link: &'a Link| unsafe { Some(Large::known(link.get()?)) };
        self.backwards()
            .take(NEWEST_REGIONS)
            .find_map(Self::newest)
            .map_or(&[][..], |it| &it.0)
            .iter()
            .map_while(get)
    }

    /// Lists itself, if it is of the right kind, and then those of the region `before` it.
    #[inline(always)]
    pub(super) fn list_newest(self, before: Option<Self>) {
        let Some(Newest(links)) = self.newest() else { return };
        let own = (self.traits().is_grown && !self.traits().is_reserved).then_some(self);
        let others = before.into_iter().flat_map(Self::listed).map(Large::place);
        links.iter().zip(own.into_iter().chain(others).cycle()).for_each(|(link, it)| link.set(it));
    }
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    #[inline(always)]
    pub(super) fn newest_grown(&self) -> Option<impl Iterator<Item = Large<Added<'_, O>>> + Clone> {
        Some(self.first().filter(|_| NEWEST_REGIONS > 0)?.follow(|it| &it.shared.last)?.listed())
    }

    /// One of them that `suits`, or else any.
    #[inline(always)]
    fn pick_newest<'a>(
        &'a self,
        suits: impl Fn(Large<Added<'a, O>>) -> bool,
    ) -> Option<Large<Added<'a, O>>> {
        self.newest_grown()?.reduce(|best, other| select_unpredictable(suits(other), other, best))
    }

    /// The one that `pointer` is in, and its granule there.
    #[inline(always)]
    pub(super) fn in_newest(&self, pointer: *const u8) -> Option<(Large<Added<'_, O>>, usize)> {
        let large = self.pick_newest(|it| it.place().header().blocks.may_hold(pointer))?;
        Some((large, large.place().position(pointer)?))
    }

    /// Takes a short block from one of their stacks.
    #[inline(always)]
    pub(super) fn pop_newest(&self, len: Short) -> Option<NonNull<u8>> {
        let large = self.pick_newest(|it| it.has_stacked(len))?;
        Some(large.place().address(large.pop(len).ok()?))
    }
}
