//! Leaves room for kernel scratch.
//!
//! A plan cannot list scratch, and its size depends on the target's kernels. The runtime puts it
//! around the planned tensors, so a plan that scatters those can need more in all than no plan.
//! If a step's tensors lie together at the bottom, scratch of any size goes right above them, and
//! no plan could do better at that step.

use super::Model;
use crate::entry::{Entry, buffer};
use std::collections::BTreeMap;
use tensorheap::plan::{Budget, Planner};

impl Model {
    /// Offsets within `size` that keep the tensors of every step with scratch together at the
    /// bottom, if a brief search finds any. Sizes are multiples of `unit`.
    pub(crate) fn offsets_with_room(&self, size: u64, unit: u64) -> Option<Vec<u64>> {
        let rounded = |entry: &Entry| entry.rounded(unit).ok();
        let mut buffers: Vec<_> = self.entries.iter().map(rounded).collect::<Option<_>>()?;
        let mut changes = BTreeMap::<i64, i128>::new();
        for (entry, buffer) in self.entries.iter().zip(&buffers) {
            *changes.entry(entry.lifetime.start).or_default() += i128::from(buffer.size());
            *changes.entry(entry.lifetime.end).or_default() -= i128::from(buffer.size());
        }
        let (mut changes, mut live) = (changes.into_iter().peekable(), 0);
        for &step in &self.scratch_steps {
            while let Some((_, change)) = changes.next_if(|&(time, _)| time <= step) {
                live += change;
            }
            // A pinned buffer stands for the scratch, and takes all the space above the tensors.
            let live = u64::try_from(live).ok()?;
            buffers.push(buffer(&(step..step + 1), size.checked_sub(live)?).pinned_at(live));
        }
        let found =
            Planner::new().with_capacity(size).with_budget(Budget::BRIEF).plan(&buffers).ok()?;
        (found.size() <= size).then(|| found.offsets()[..self.entries.len()].to_vec())
    }
}
