//! Plans that leave room for kernel scratch.
//!
//! The runtime puts scratch into the lowest hole that a plan leaves at that step. So a plan that
//! scatters the tensors can need more in all than no plan does.

use crate::entry::{Entry, buffer};
use std::collections::BTreeMap;
use std::ops::Range;
use tensorheap::plan::{Budget, Buffer, Overlap, Planner};

pub(super) struct Problem<'a> {
    pub(super) entries: &'a [Entry],
    pub(super) overlaps: &'a [Overlap],
    /// What sizes and offsets are multiples of.
    pub(super) unit: u64,
}

impl Problem<'_> {
    fn buffers(&self) -> Option<Vec<Buffer>> {
        self.entries.iter().map(|entry| entry.rounded(self.unit).ok()).collect()
    }

    /// Offsets for the entries that leave a hole for each of `rooms`, and the size with the holes.
    pub(super) fn with_holes(
        &self,
        rooms: &[(Range<i64>, u64)],
        budget: Budget,
    ) -> Option<(Vec<u64>, u64)> {
        let mut buffers = self.buffers()?;
        buffers.extend(
            rooms.iter().map(|(steps, size)| buffer(steps, *size).with_alignment(self.unit)),
        );
        let found =
            Planner::new().with_budget(budget).plan_overlapping(&buffers, self.overlaps).ok()?;
        Some((found.offsets()[..self.entries.len()].to_vec(), found.size()))
    }

    /// Offsets within `size` that keep the tensors of some steps under a ceiling, if a brief search
    /// finds any. A ceiling that is too low, such as 0, keeps them together at the bottom. Scratch
    /// of any size then goes right above them.
    pub(super) fn under(&self, mut ceilings: Vec<(i64, u64)>, size: u64) -> Option<Vec<u64>> {
        let mut buffers = self.buffers()?;
        let mut changes = BTreeMap::<i64, i128>::new();
        for (entry, buffer) in self.entries.iter().zip(&buffers) {
            *changes.entry(entry.lifetime.start).or_default() += i128::from(buffer.size());
            *changes.entry(entry.lifetime.end).or_default() -= i128::from(buffer.size());
        }
        ceilings.sort_unstable();
        ceilings.dedup_by_key(|&mut (step, _)| step);
        let (mut changes, mut live) = (changes.into_iter().peekable(), 0);
        for (step, ceiling) in ceilings {
            while let Some((_, change)) = changes.next_if(|&(time, _)| time <= step) {
                live += change;
            }
            // A pinned buffer takes all the space above the ceiling.
            let ceiling = u64::try_from(live).ok()?.max(ceiling).min(size);
            buffers.push(buffer(&(step..step + 1), size - ceiling).pinned_at(ceiling));
        }
        let planner = Planner::new().with_capacity(size).with_budget(Budget::BRIEF);
        let found = planner.plan_overlapping(&buffers, self.overlaps).ok()?;
        (found.size() <= size).then(|| found.offsets()[..self.entries.len()].to_vec())
    }
}
