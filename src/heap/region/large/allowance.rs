//! Keeping the top of a large region free.
//!
//! Cached blocks cannot merge, so left alone they would push other blocks upwards and cut up the
//! longest hole. A usual request that finds no place below the region's *allowance* therefore cuts
//! the caches back and searches again, and only then raises it.
//!
//! The stacks fill whatever room they get. So the allowance rises only while they hold less than
//! their *quota*, a share of what lies above it, and it falls when they hold more.

use core::iter;
use core::sync::atomic::Ordering::Relaxed;

use super::super::bits::WIDTH;
use super::super::long::Search;
use super::super::shard::Shard;
use super::super::{Place, Request, Run};
use super::Large;
use crate::sync::Hint;
use crate::tuning::heap::{
    ALLOWANCE_STEP, CACHED_SHARE, DECISIVE_SHARE, LET_GO, QUOTA_SHARE, QUOTA_STEP, REVIEWS,
    SMALL_PEAK, TIGHT_SHARE,
};

/// The granules that the stacks may hold, and about how many they do.
#[derive(Clone, Copy)]
struct Quota<'a> {
    limit: usize,
    stacked: usize,
    fullest: Shard<'a>,
}

impl<'a, P: Place<'a>> Large<P> {
    #[inline(always)]
    pub(super) fn allowance(self) -> usize {
        self.shards().lanes().allowance.load(Relaxed)
    }

    /// Whether blocks that reach `position` leave little of the region. A grown one is never tight:
    /// the heap has other regions, or can get them.
    #[inline(always)]
    pub(super) fn is_tight_at(self, position: usize) -> bool {
        position > self.0.granules() - self.0.granules() / TIGHT_SHARE && !self.0.is_grown()
    }

    /// Whether the place that a search has `found` calls for [`Self::look_lower`].
    #[inline(always)]
    pub(super) fn is_too_high(self, request: Request, found: Option<Run>) -> bool {
        let limit = match request.len > self.shape().longest_stacked {
            true => self.0.head().peak.peek().min(self.0.granules() / DECISIVE_SHARE),
            false => self.allowance(),
        };
        found.is_none_or(|block| block.end > limit)
    }

    /// Measures the stacks. Nothing limits them while the allowance is low, or in a grown region.
    #[inline(never)]
    fn quota(self) -> Option<Quota<'a>> {
        let (granules, allowance) = (self.0.granules(), self.allowance());
        if allowance <= granules / DECISIVE_SHARE || self.0.is_grown() {
            return None;
        }
        let (limit, mut stacked) = (granules.saturating_sub(allowance) / QUOTA_SHARE, 0);
        let each = self.shards().in_use().map(|shard| (shard.stacked(), shard));
        let (_, fullest) = each.inspect(|it| stacked += it.0).max_by_key(|it| it.0)?;
        Some(Quota { limit, stacked, fullest })
    }

    /// Counts a search for `len` granules, and now and then lowers an allowance that is too high.
    #[inline(always)]
    pub(super) fn review_allowance(self, shard: Shard<'a>, len: usize) {
        let searched = shard.searched().get() + len;
        let is_due = searched >= self.0.granules() / REVIEWS;
        shard.searched().set(if is_due { 0 } else { searched });
        if is_due && let Some(Quota { limit, stacked, .. }) = self.quota() {
            let lower = self.allowance().saturating_sub(stacked.saturating_sub(limit) / QUOTA_STEP);
            self.shards().lanes().allowance.store(lower, Relaxed);
        }
    }

    /// Cuts the caches back, and returns the best place that `search` then finds.
    #[inline(never)]
    pub(super) fn look_lower(
        self,
        shard: Shard<'a>,
        search: &Search<'a, P>,
        found: Option<Run>,
    ) -> Option<Run> {
        let end = found.map_or(usize::MAX, |it| it.end);
        let has_stack = search.request.len <= self.shape().longest_stacked;
        let quota = has_stack.then(|| self.quota()).flatten();
        let over_quota = quota.filter(|it| it.stacked > it.limit);
        let is_over_quota = over_quota.is_some();
        let is_short_of_room = self.is_tight_at(end) || end <= SMALL_PEAK;
        // Where a very long block lies decides what else fits, so the caches must make way for it.
        let is_decisive = !has_stack && end > self.0.granules() / DECISIVE_SHARE;
        let kept = match is_short_of_room || is_over_quota || is_decisive {
            true => 0,
            false => end.min(self.0.head().peak.peek()) / CACHED_SHARE,
        };
        let asks_all = is_short_of_room || found.is_none();
        // While the ceiling is low, few stacked short blocks lie in its way.
        let spared = if is_decisive && !asks_all && self.has_low_ceiling() { WIDTH } else { 0 };
        let mut budget = LET_GO;
        // The emptier a shard is, the sooner it fills again, so the quota falls on the fullest.
        let first = over_quota.map_or(shard, |it| it.fullest);
        let others = self.shards().in_use().filter(|&other| asks_all && other != first);
        for shard in iter::once(first).chain(others) {
            let excess = if kept == 0 { usize::MAX } else { shard.stacked().saturating_sub(kept) };
            self.let_go(shard, &mut budget, excess, spared);
        }
        let found = if budget < LET_GO { search.lowest() } else { found };
        // Without a quota, the caches must have been cut back in full first.
        if has_stack && !is_over_quota && (budget > 0 || quota.is_some()) {
            // It rises even if there was a lower place, so that a program that needs deep stacks
            // comes to have them.
            let end = found.map_or(0, |block| block.end);
            let base = end.max(self.allowance()).min(self.0.granules());
            let unused = quota.map_or(usize::MAX, |it| it.limit - it.stacked);
            let step = (base / ALLOWANCE_STEP).min(unused / QUOTA_STEP);
            self.shards().lanes().allowance.store(base + step, Relaxed);
        }
        found
    }
}
