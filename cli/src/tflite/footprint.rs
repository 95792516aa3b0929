//! The whole arena that the runtime needs for a model.
//!
//! ```text
//! | head: activations and kernel scratch |      free      | tail: persistent data |
//! ```
//!
//! A plan cannot list scratch. The runtime fits it around the plan by its greedy rule, so we replay
//! that rule. While it loads the model it also borrows the head, for its own planner's tables.

use super::contents::Node;
use super::persistent::{described_tensor, persistent};
use super::scratch::scratch;
use super::timeline::Timeline;
use super::{Model, RUNTIME_ALIGNMENT};
use crate::entry::{Entry, buffer};
use crate::target::{Build, Target, WordSize};
use std::ops::{ControlFlow, Range};
use tensorheap::plan;

// The sizes of the structs that the runtime needs while it loads a model, on 32 and on 64 bits.
const SCRATCH_REQUEST: [u64; 2] = [12, 16];
const ALLOCATION_INFO: [u64; 2] = [24, 32];
/// What the greedy planner keeps for each buffer.
const PLANNER_RECORD: u64 = 40;
/// The runtime always has room for this many more requests for scratch.
const SPARE_REQUESTS: u64 = 12;

/// The parts of an arena, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub(crate) head: u64,
    /// Whether `head` is only an upper bound, because the replay took too long.
    pub(crate) is_rough: bool,
    pub(crate) has_scratch: bool,
    pub(crate) persistent: u64,
    /// What loading borrows in place of the head.
    pub(crate) loading: u64,
}

impl Footprint {
    /// What the runtime reports as used, once the model is loaded.
    pub(crate) fn in_use(self) -> u64 {
        self.head.saturating_add(self.persistent)
    }

    /// A warning, if the whole arena is over a `capacity` that was compared only with activations.
    pub(crate) fn capacity_warning(self, capacity: Option<u64>) -> Option<String> {
        let arena = self.to_reserve();
        capacity.filter(|&capacity| arena > capacity).map(|capacity| {
            format!("the whole arena does not fit: the runtime needs about {arena} bytes, and the capacity of {capacity} is compared only with the activations")
        })
    }

    /// The arena in which the model both loads and runs.
    pub(crate) fn to_reserve(self) -> u64 {
        self.head.max(self.loading).saturating_add(self.persistent)
    }
}

fn rounded(size: u64) -> u64 {
    size.checked_next_multiple_of(RUNTIME_ALIGNMENT).unwrap_or(u64::MAX)
}

/// The room that holds all the scratch of an operator, in whichever of `builds` needs the most.
pub(super) fn most_scratch(node: Node<'_>, builds: &[Build], word: WordSize) -> u64 {
    let total =
        |&build| scratch(node, Target { build, word }).into_iter().flatten().map(rounded).sum();
    builds.iter().map(total).max().unwrap_or(0)
}

impl Model {
    /// The steps in which a kernel of one of `builds` takes scratch, each with its [`most_scratch`].
    pub(crate) fn scratch_room(
        &self,
        timeline: &Timeline,
        builds: &[Build],
        word: WordSize,
    ) -> Vec<(Range<i64>, u64)> {
        let rooms = timeline
            .nodes(&self.contents)
            .map(|(node, steps)| (steps, most_scratch(node, builds, word)));
        rooms.filter(|&(_, size)| size > 0).collect()
    }

    /// The steps in which a kernel may take scratch of a size that we do not know.
    pub(crate) fn unknown_scratch(&self, timeline: &Timeline, target: Target) -> Vec<Range<i64>> {
        let unknown =
            timeline.nodes(&self.contents).filter(|&(node, _)| scratch(node, target).is_none());
        unknown.map(|(_, steps)| steps).collect()
    }

    /// The arena under the embedded plan `offsets`, or under none. `keep_going` can cut it short.
    pub(crate) fn footprint(
        &self,
        timeline: &Timeline,
        offsets: Option<&[Option<u64>]>,
        target: Target,
        keep_going: impl FnMut() -> ControlFlow<()>,
    ) -> Footprint {
        let (model, word) = (&self.contents, target.word);
        let mut entries = self.placed_entries(timeline, offsets);
        let activations = entries.len();
        for (node, steps) in timeline.nodes(model) {
            let sizes = scratch(node, target).into_iter().flatten();
            entries.extend(sizes.map(|size| Entry::new("", steps.clone(), size)));
        }
        let requests = (entries.len() - activations) as u64;
        let (head, is_rough) = head(&entries, keep_going);

        // A kernel's `Prepare` describes each of its operands up to twice. Planning comes later.
        let operands = |node: Node<'_>| {
            node.inputs()
                .chain(node.outputs())
                .map(|tensor| 2 * described_tensor(tensor, word))
                .sum()
        };
        let preparing = model.nodes().map(operands).max().unwrap_or(0);
        let planning = model.subgraphs.len() as u64 * word.bytes()
            + (model.tensors.len() as u64 + requests) * word.pick(ALLOCATION_INFO)
            + entries.len() as u64 * PLANNER_RECORD;
        let loading = rounded((requests + SPARE_REQUESTS) * word.pick(SCRATCH_REQUEST))
            + rounded(planning.max(preparing));
        Footprint {
            head,
            is_rough,
            has_scratch: requests > 0,
            persistent: persistent(model, offsets, requests, target),
            loading,
        }
    }
}

/// The size once the runtime has placed the entries that have no offset, and whether that is only
/// an upper bound.
pub(super) fn head(entries: &[Entry], keep_going: impl FnMut() -> ControlFlow<()>) -> (u64, bool) {
    let end = |entry: &Entry, offset: u64| offset.saturating_add(rounded(entry.size));
    let placed =
        entries.iter().filter_map(|entry| Some(end(entry, entry.offset?))).max().unwrap_or(0);
    let mut unplaced = entries.iter().filter(|entry| entry.offset.is_none()).peekable();
    if unplaced.peek().is_none() {
        return (placed, false);
    }
    let buffers = entries.iter().map(|entry| {
        let buffer = buffer(&entry.lifetime, rounded(entry.size));
        entry.offset.map_or(buffer, |offset| buffer.pinned_at(offset))
    });
    match plan::tflite_micro_offsets(&buffers.collect::<Vec<_>>(), keep_going) {
        Ok(Some(offsets)) => (
            entries
                .iter()
                .zip(offsets)
                .map(|(entry, offset)| end(entry, offset))
                .max()
                .unwrap_or(0),
            false,
        ),
        _ => (unplaced.fold(placed, |top, entry| end(entry, top)), true),
    }
}
