//! When a large region uses its spare runs, and how holes move between them and the tiers.
//!
//! A request that the runs serve never looks at the tiers. So blocks lie as low as they should only
//! while the runs hold the lowest long holes. After a miss, a long request moves those there.

use super::super::bits::WIDTH;
use super::super::long::Kept;
use super::super::shard::Shard;
use super::super::{Freed, Place, Request, Run};
use super::Large;
use crate::sync::Hint;
use crate::tuning::heap::{DECISIVE_SHARE, FILLING_PAUSE, FILLING_SHARE, PIECE_SHARE, SPARE_RUNS};

impl<'a, P: Place<'a>> Large<P> {
    /// Spare runs do not merge with the holes beside them, which would spoil a tight fit.
    #[inline(always)]
    fn has_spare_runs(self) -> bool {
        SPARE_RUNS > 0
            && !self.is_tight_at(self.0.head().peak.peek())
            && !self.0.head().watch.state().closes_caches()
    }

    /// Frees a block that is too long for a stack.
    #[inline(always)]
    pub(super) fn give_long(self, shard: Shard<'a>, block: Run) -> Freed {
        if !self.has_spare_runs() {
            return self.release(block);
        }
        match shard.spare_runs().keep(block, self.0.granules()) {
            Kept::All if !self.0.head().watch.state().is_up() => {
                Freed { has_room: false, in_bulk: block.len() }
            }
            kept => Freed { has_room: self.finish_keeping(kept), in_bulk: block.len() },
        }
    }

    /// Returns whether a request that was refused might now be met.
    #[inline(never)]
    fn finish_keeping(self, kept: Kept) -> bool {
        // The run may be of any length now, and a drain for a new notice may have passed it.
        let watch = &self.0.head().watch;
        let has_room = watch.state().is_up() && watch.report(0, || self.0.granules());
        if let Kept::Raced(_) = kept {
            self.shards().next_shard();
        }
        has_room
            | matches!(kept, Kept::AllBut(run) | Kept::Raced(run) if self.release(run).has_room)
    }

    /// Cuts a block from the spare runs, in one update.
    #[inline(always)]
    pub(super) fn cut(self, shard: Shard<'a>, request: Request) -> Option<usize> {
        shard.spare_runs().take(request.len, |position| self.0.align(position, request) == position)
    }

    /// Cuts a block that is not short from the spare runs, if the tiers have only a high place for it.
    /// They would otherwise be emptied for it, and filled again for the next long block.
    #[inline(always)]
    pub(super) fn cut_instead(
        self,
        shard: Shard<'a>,
        request: Request,
        found: Option<Run>,
    ) -> Option<usize> {
        let is_high = found.is_none_or(|it| it.end > self.0.granules() / DECISIVE_SHARE);
        (request.len > WIDTH && is_high).then(|| self.cut(shard, request))?
    }

    /// Fills the spare runs after a search for a long block, before which the peak was `peak`. Blocks
    /// that are small beside the peak leave too many holes for that.
    #[inline(always)]
    pub(super) fn after_search(self, shard: Shard<'a>, len: usize, peak: usize) {
        if SPARE_RUNS > 0 && len > self.shape().longest_stacked && len >= peak / FILLING_SHARE {
            self.fill_spare_runs(shard, peak.min(self.0.granules()));
        }
    }

    /// Moves the first long holes that a search finds below `peak` to the spare runs. Several shards
    /// would take them from each other.
    #[inline(never)]
    fn fill_spare_runs(self, shard: Shard<'a>, peak: usize) {
        if let Some(left) = shard.pause().get().checked_sub(1) {
            return shard.pause().set(left);
        }
        let len = (self.shape().longest_stacked + 1).max(peak / FILLING_SHARE);
        let search = self.search(Request { len, align_mask: 0 });
        for _ in 0..SPARE_RUNS {
            let may_fill = self.has_spare_runs() && !self.is_contended();
            let found = may_fill.then(|| search.lowest()).flatten();
            let Some(Run { start, .. }) = found.filter(|it| it.end <= peak) else { return };
            let end = self.tiers().end_from(0, start, peak).min(peak);
            // Half pieces, as joining one to the runs may hold it and a whole piece more.
            let most = self.0.granules().div_ceil(2 * PIECE_SHARE);
            let pieces = (start..end).step_by(most).map(|it| Run::at(it, most.min(end - it)));
            for piece in pieces.take_while(|&it| self.has_spare_runs() && self.withhold(it)) {
                self.give_long(shard, piece);
            }
        }
        // Holes are so many that they would displace each other, and cause miss after miss.
        shard.pause().set(FILLING_PAUSE);
    }

    /// Moves a shard's spare runs to the tiers, and returns in how many pieces. Wait-free.
    #[inline(always)]
    pub(super) fn empty_spare_runs(self, shard: Shard<'a>) -> usize {
        let mut pieces = 0;
        shard.spare_runs().drain(self.0.granules(), PIECE_SHARE + 1, |run| {
            self.release(run);
            pieces += 1;
        });
        pieces
    }

    /// Empties the caller's spare runs if one is in `run`, which costs less than a copy of the block
    /// just below. Returns whether all of `run` is then in the tiers.
    #[inline(always)]
    pub(in super::super) fn clear_way_above(self, run: Run) -> bool {
        let shard = self.shards().own();
        if shard.spare_runs().contents().any(|it| it.start < run.end && run.start < it.end) {
            crate::util::apart(|| self.empty_spare_runs(shard));
        }
        self.tiers().is_free_above(run)
    }
}
