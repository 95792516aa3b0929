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
use super::scratch::{scratch, scratch_over};
use super::timeline::Timeline;
use super::window::Geometry;
use super::{Model, RUNTIME_ALIGNMENT};
use crate::entry::{Entry, buffer};
use crate::target::{Build, Target, Targets};
use std::collections::HashMap;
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
    pub(crate) build: Build,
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

    /// The arena in which the model both loads and runs.
    pub(crate) fn to_reserve(self) -> u64 {
        self.head.max(self.loading).saturating_add(self.persistent)
    }
}

/// The footprint that needs the most.
pub(crate) fn largest<'f>(footprints: impl IntoIterator<Item = &'f Footprint>) -> Footprint {
    let largest = footprints.into_iter().max_by_key(|footprint| footprint.to_reserve());
    *largest.expect("a library has a build")
}

pub(super) fn rounded(size: u64) -> u64 {
    size.checked_next_multiple_of(RUNTIME_ALIGNMENT).unwrap_or(u64::MAX)
}

/// The room that holds all the scratch of an operator, over an image of this `geometry`.
pub(super) fn scratch_room(node: Node<'_>, geometry: Option<Geometry>, target: Target) -> u64 {
    scratch_over(node, geometry, target).into_iter().flatten().map(rounded).sum()
}

/// The room for an operator's scratch on whichever of `targets` needs the most.
pub(super) fn most_scratch(node: Node<'_>, targets: Targets) -> u64 {
    targets.most(|target| scratch_room(node, Geometry::of(node), target))
}

impl Model {
    /// The steps in which a kernel takes scratch, each with its [`most_scratch`].
    pub(crate) fn scratch_rooms(
        &self,
        timeline: &Timeline,
        targets: Targets,
    ) -> Vec<(Range<i64>, u64)> {
        let rooms = timeline
            .nodes(&self.contents)
            .map(|(node, steps)| (steps, most_scratch(node, targets)));
        rooms.filter(|&(_, size)| size > 0).collect()
    }

    /// The steps in which a kernel may take scratch of a size that we do not know.
    pub(crate) fn unknown_scratch(&self, timeline: &Timeline, target: Target) -> Vec<Range<i64>> {
        let unknown =
            timeline.nodes(&self.contents).filter(|&(node, _)| scratch(node, target).is_none());
        unknown.map(|(_, steps)| steps).collect()
    }

    /// The arena on each of `targets`, under the embedded plan `offsets` or under none.
    /// `keep_going` can cut it short.
    pub(crate) fn footprints(
        &self,
        timeline: &Timeline,
        offsets: Option<&[Option<u64>]>,
        targets: Targets,
        mut keep_going: impl FnMut() -> ControlFlow<()>,
    ) -> Vec<Footprint> {
        let (model, word) = (&self.contents, targets.word);
        // A kernel's `Prepare` describes each of its operands up to twice. Planning comes later.
        let operands = |node: Node<'_>| {
            node.inputs()
                .chain(node.outputs())
                .map(|tensor| 2 * described_tensor(tensor, word))
                .sum()
        };
        let preparing = model.nodes().map(operands).max().unwrap_or(0);
        let mut entries = self.placed_entries(timeline, offsets);
        let activations = entries.len();
        // Builds that ask for the same scratch have the same head.
        let mut heads = HashMap::new();
        let footprint = |target: Target| {
            let asked = timeline.nodes(model).flat_map(|(node, steps)| {
                scratch(node, target).into_iter().flatten().map(move |size| (steps.clone(), size))
            });
            let asked: Vec<_> = asked.collect();
            entries.truncate(activations);
            entries.extend(asked.iter().map(|(steps, size)| Entry::new("", steps.clone(), *size)));
            let requests = asked.len() as u64;
            let (head, is_rough) =
                *heads.entry(asked).or_insert_with(|| head(&entries, &mut keep_going));
            let planning = model.subgraphs.len() as u64 * word.bytes()
                + (model.tensors.len() as u64 + requests) * word.pick(ALLOCATION_INFO)
                + entries.len() as u64 * PLANNER_RECORD;
            let loading = rounded((requests + SPARE_REQUESTS) * word.pick(SCRATCH_REQUEST))
                + rounded(planning.max(preparing));
            Footprint {
                build: target.build,
                head,
                is_rough,
                has_scratch: requests > 0,
                persistent: persistent(model, offsets, requests, target),
                loading,
            }
        };
        targets.iter().map(footprint).collect()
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
