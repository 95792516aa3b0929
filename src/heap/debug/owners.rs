//! Who asked for each block, and how much each owner may have.

use core::sync::atomic::Ordering::Relaxed;

use super::fields::Fields;
use crate::heap::memory::{Effort, Site};
use crate::heap::options::without_unwinding;
use crate::heap::{AllocError, Heap, HeapOptions, annex};
use crate::sync::Word;

/// The races for its owner's total that a wait-free request may lose.
const WAIT_FREE_LOSSES: usize = 2;

/// The most atomic steps that owners add to a wait-free request, in all regions together.
pub const WAIT_FREE_STEPS: usize = WAIT_FREE_LOSSES + 8;

/// The owner of each granule. It holds for a live block's first, and for all that guards have filled.
#[inline(always)]
pub fn owners_in<O: HeapOptions>(site: Site<'_>) -> Fields<'_> {
    let words = site.annex.get(annex::owners_offset::<O>(site.granules)..);
    Fields::new(words.filter(|_| O::OWNERS > 0), const { annex::owner_bits::<O>() })
}

/// An owner, and the granules that it may have.
#[derive(Clone, Copy)]
pub struct Account {
    pub owner: usize,
    limit: Option<usize>,
}

impl Account {
    #[inline(always)]
    pub fn of<O: HeapOptions>(owner: usize) -> Self {
        let limit = if O::OWNERS > 0 { without_unwinding(|| O::limit(owner)) } else { usize::MAX };
        Self { owner, limit: (limit != usize::MAX).then_some(limit / O::GRANULE) }
    }

    #[inline(always)]
    pub fn of_caller<O: HeapOptions>() -> Self {
        let last = O::OWNERS.checked_sub(1);
        Self::of::<O>(last.map_or(0, |last| without_unwinding(O::owner).min(last)))
    }

    #[inline(always)]
    fn allows(self, used: usize, more: usize) -> bool {
        self.limit.is_none_or(|limit| more <= limit.saturating_sub(used))
    }
}

/// # Owners
impl<const N: usize, O: HeapOptions> Heap<N, O> {
    /// The bytes of the live blocks that `owner` asked for, as [`Self::walk`] gives their sizes.
    /// It is 0 for a number that is no owner's. It needs [`HeapOptions::OWNERS`], or the program
    /// does not build.
    ///
    /// Wait-free, and in constant time.
    ///
    /// ```
    /// use core::alloc::Layout;
    /// use tensorheap::{AllocError, Heap, HeapOptions};
    ///
    /// struct Limited;
    ///
    /// impl HeapOptions for Limited {
    ///     const OWNERS: usize = 2;
    ///
    ///     fn owner() -> usize {
    ///         1 // The current task's number.
    ///     }
    ///
    ///     fn limit(owner: usize) -> usize {
    ///         [usize::MAX, 1024][owner]
    ///     }
    /// }
    ///
    /// static HEAP: Heap<4096, Limited> = Heap::new();
    ///
    /// let layout = Layout::new::<[u8; 600]>();
    /// HEAP.allocate(layout)?;
    /// assert_eq!(HEAP.allocate(layout), Err(AllocError::OverLimit));
    /// assert_eq!((HEAP.used_by(0), HEAP.used_by(1)), (0, 608));
    /// # Ok::<(), AllocError>(())
    /// ```
    ///
    /// ```compile_fail,E0080
    /// tensorheap::Heap::<4096>::new().used_by(0);
    /// ```
    #[inline]
    pub fn used_by(&self, owner: usize) -> usize {
        const { assert!(O::OWNERS > 0, "Heap::used_by needs HeapOptions::OWNERS") };
        self.granules_of(owner).wrapping_mul(O::GRANULE)
    }

    #[inline(always)]
    fn total_of(&self, owner: usize) -> Option<&Word> {
        if O::OWNERS > 0 { self.totals()?.owners().get(owner) } else { None }
    }

    #[inline(always)]
    pub(super) fn granules_of(&self, owner: usize) -> usize {
        self.total_of(owner).map_or(0, |total| total.load(Relaxed))
    }

    /// Whether `account` has room for `len` more granules now.
    #[inline(always)]
    pub(super) fn may_have(&self, account: Account, len: usize) -> bool {
        account.limit.is_none() || account.allows(self.granules_of(account.owner), len)
    }

    /// Adds `len` granules to the owner's total, in the same step that compares it with the limit.
    #[inline(always)]
    pub(super) fn charge(
        &self,
        account: Account,
        len: usize,
        effort: Effort,
    ) -> Result<(), AllocError> {
        let Some(total) = self.total_of(account.owner).filter(|_| len > 0) else { return Ok(()) };
        if account.limit.is_none() {
            total.fetch_add(len, Relaxed);
            return Ok(());
        }
        let (mut used, mut losses) = (total.load(Relaxed), 0);
        while account.allows(used, len) {
            let Err(now) = total.compare_exchange(used, used + len, Relaxed, Relaxed) else {
                return Ok(());
            };
            (used, losses) = (now, losses + usize::from(effort == Effort::WaitFree));
            if losses == WAIT_FREE_LOSSES {
                return Err(AllocError::GaveUp);
            }
        }
        Err(AllocError::OverLimit)
    }

    #[inline(always)]
    pub(super) fn credit(&self, owner: usize, len: usize) {
        self.total_of(owner).filter(|_| len != 0).map(|total| total.fetch_sub(len, Relaxed));
    }
}
