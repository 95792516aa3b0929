//! Plans a variant whose tensors are whole.
//!
//! The smallest plan of the activations is not always the best, because the runtime adds scratch
//! around it. So several plans are made, and the runtime's allocator is replayed on each.

use super::model::{Candidate, IN_THE_WAY, Job, MEASURE, SIDE_BUDGET, Variant};
use super::scratch_room::Problem;
use super::watcher::Watcher;
use crate::entry::Entry;
use crate::error::Result;
use crate::options::Options;
use crate::planned::Planned;
use crate::sharing::{Sharing, roots};
use crate::target::Targets;
use crate::tflite::{Model, Timeline, largest};
use std::ops::Range;
use tensorheap::plan::{self, Budget, Overlap};

/// The operators in one order, and what has been worked out for it.
struct Arrangement {
    timeline: Timeline,
    /// Its views are reshapes.
    sharing: Sharing,
    /// The timeline's entries and overlaps, once each reshape is one buffer with its source.
    entries: Vec<Entry>,
    overlaps: Vec<Overlap>,
    /// For each entry, the one that stands for it.
    roots: Vec<usize>,
    /// Offsets for the entries that leave holes for scratch.
    roomy_plans: Vec<Vec<u64>>,
}

impl Arrangement {
    fn new(timeline: Timeline, sharing: Sharing) -> Self {
        let mut entries = timeline.entries.clone();
        let roots: Vec<_> =
            roots(entries.len(), &sharing.views).into_iter().map(|it| it.0).collect();
        // For each root, how many of its entries die with it.
        let mut last = vec![0; entries.len()];
        for (index, &root) in roots.iter().enumerate().filter(|&(index, &root)| index != root) {
            let steps = std::mem::take(&mut entries[index].lifetime);
            let own = &mut entries[root].lifetime;
            *own = own.start.min(steps.start)..own.end.max(steps.end);
        }
        let dies_last = |index: usize| {
            timeline.entries[index].lifetime.end == entries[roots[index]].lifetime.end
        };
        (0..roots.len())
            .filter(|&index| dies_last(index))
            .for_each(|index| last[roots[index]] += 1);
        let overlaps = (sharing.overlaps.iter())
            .filter(|it| dies_last(it.input) && last[roots[it.input]] == 1)
            .map(|it| Overlap::new(roots[it.input], it.output, it.distance))
            .collect();
        Self { timeline, sharing, entries, overlaps, roots, roomy_plans: Vec::new() }
    }

    fn problem(&self, unit: u64) -> Problem<'_> {
        Problem { entries: &self.entries, overlaps: &self.overlaps, unit }
    }

    /// Offsets for the timeline's entries, from offsets for the merged ones.
    fn expanded(&self, offsets: &[u64]) -> Vec<u64> {
        self.roots.iter().map(|&root| offsets[root]).collect()
    }

    /// The size of a plan, if it is valid in multiples of `unit`.
    fn checked_size(&self, offsets: &[u64], unit: u64) -> Option<u64> {
        let buffers: Vec<_> =
            self.entries.iter().map(|entry| entry.rounded(unit).ok()).collect::<Option<_>>()?;
        plan::check_overlapping(&buffers, &self.overlaps, offsets).ok()
    }
}

/// A plan that may be embedded.
struct Choice {
    candidate: Candidate,
    /// For the timeline's entries.
    offsets: Vec<u64>,
    size: u64,
    /// Whether it could get in the way of scratch whose size we do not know.
    is_risky: bool,
}

impl<'i> Job<'_, 'i> {
    /// `None` if the variant is not the original, and has no plan that does no harm.
    pub(super) fn plan_variant(
        &self,
        variant: &Variant,
        budget: Budget,
        watcher: &mut Watcher<'_>,
    ) -> Result<Option<Planned<'i>>> {
        let arrangement = self.arrange(&variant.model);
        // Only without scratch does the size of the activations say whether the whole arena fits.
        let has_scratch = self.before.iter().any(|footprint| footprint.has_scratch);
        let is_plain = !has_scratch && self.overlaps().is_none();
        let capacity = self.options.capacity.filter(|_| is_plain);
        let capacity = capacity.map(|bytes| bytes.saturating_sub(largest(&self.before).persistent));
        let options = Options { capacity, budget, ..self.options.clone() };
        let (entries, overlaps) = (arrangement.entries.clone(), arrangement.overlaps.clone());
        let mut planned = options.search(self.input, entries, overlaps, self.unit, watcher)?;
        let smallest: Vec<_> = planned.entries.iter().filter_map(|entry| entry.offset).collect();

        let is_changed = variant.draft.is_some();
        let choice = match self.refusal {
            Some(_) => None,
            None => self.choose(variant, &arrangement, &smallest, planned.size, watcher),
        };
        let advice = match &choice {
            None if is_changed => return Ok(None),
            None if self.refusal.is_some() => None,
            None => {
                Some("a .tflite output leaves the offsets to the runtime, or to its embedded plan")
            }
            Some(choice) => choice.is_risky.then_some(MEASURE),
        };
        let warning = |advice| format!("{IN_THE_WAY}, so {advice}");
        planned.warnings.extend(advice.map(warning));

        // A table of offsets need not leave room for scratch, unless it is for a library.
        let is_for_library = self.options.kernels.is_some() || self.overlaps().is_some();
        let offsets = match choice.as_ref().filter(|it| it.size <= planned.size || is_for_library) {
            Some(choice) => {
                planned.size = choice.size;
                choice.offsets.clone()
            }
            None => arrangement.expanded(&smallest),
        };
        let Arrangement { timeline, sharing, .. } = arrangement;
        planned.set_entries(&timeline.entries, &offsets, sharing);
        Ok(Some(self.finish(planned, variant, timeline, choice.map(|it| it.candidate))))
    }

    /// Picks the order of the operators.
    fn arrange(&self, model: &Model) -> Arrangement {
        let is_thorough = self.is_small && self.refusal.is_none();
        let libraries = self.overlaps();
        let reordered =
            libraries.filter(|_| is_thorough).and_then(|it| model.reordered(it, self.targets));
        let has_choice = reordered.is_some();
        let arrangements = [model.timeline.clone()].into_iter().chain(reordered).map(|timeline| {
            let sharing = libraries.map(|libraries| Sharing {
                overlaps: timeline.overlaps(&model.contents, libraries),
                views: model.reshapes(&timeline),
            });
            let mut arrangement = Arrangement::new(timeline, sharing.unwrap_or_default());
            // Room for all the builds, or for only the few that need the least.
            let first = Targets { builds: &self.targets.builds[..1], ..self.targets };
            let sets = [self.targets, self.targets.light_and_heavy()[0], first];
            let sets = sets.into_iter().filter(|_| is_thorough);
            let mut rooms: Vec<_> =
                sets.map(|it| model.scratch_rooms(&arrangement.timeline, it)).collect();
            rooms.dedup();
            // Without scratch, the main search does the same job better.
            rooms.retain(|rooms| has_choice || !rooms.is_empty());
            let (problem, budget) =
                (arrangement.problem(self.unit), self.options.budget.min(SIDE_BUDGET));
            let (roomy_plans, sizes): (_, Vec<_>) =
                rooms.iter().filter_map(|rooms| problem.with_holes(rooms, budget)).unzip();
            arrangement.roomy_plans = roomy_plans;
            (sizes.first().copied(), arrangement)
        });
        arrangements.min_by_key(|(size, _)| *size).expect("the file's order is always there").1
    }

    /// The plan to embed, or `None` if the model is better left as it is. The main search has found
    /// the offsets `smallest`, which need `size` bytes.
    fn choose(
        &self,
        variant: &Variant,
        arrangement: &Arrangement,
        smallest: &[u64],
        size: u64,
        watcher: &mut Watcher<'_>,
    ) -> Option<Choice> {
        let (model, timeline) = (&*variant.model, &arrangement.timeline);
        // The embedded plan and the lowered ones do no harm at a step whose scratch we cannot size.
        let unknown = self.unknown_scratch(model, timeline);
        let embedded = model.contents.embedded.as_ref().filter(|_| timeline.new_order().is_none());
        let embedded =
            embedded.and_then(|offsets| timeline.tensors.iter().map(|&it| offsets[it]).collect());
        let cautious =
            embedded.into_iter().chain(self.lowered_plans(model, arrangement, &unknown, size));
        let others = [smallest.to_vec()].into_iter().chain(arrangement.roomy_plans.iter().cloned());

        let plans =
            cautious.map(|it| (it, false)).chain(others.map(|it| (it, !unknown.is_empty())));
        let choices = plans.filter_map(|(offsets, is_risky): (Vec<u64>, bool)| {
            let (size, offsets) =
                (arrangement.checked_size(&offsets, self.unit)?, arrangement.expanded(&offsets));
            let candidate =
                self.candidate(model, timeline, model.tensor_offsets(&offsets), watcher);
            let is_needed = self.fits(&candidate.footprints) && !self.fits(&self.before);
            (!self.does_harm(&candidate) && (!is_risky || is_needed)).then_some(Choice {
                candidate,
                offsets,
                size,
                is_risky,
            })
        });
        choices.min_by_key(
            |Choice { candidate: Candidate { footprints, .. }, size, is_risky, .. }| {
                (!self.fits(footprints), *is_risky, self.rank(footprints), *size)
            },
        )
    }

    /// Plans within `size` that keep the tensors low wherever a kernel takes scratch. The first has
    /// them at the very bottom. The second keeps them just low enough for each build to need no
    /// more than the original.
    fn lowered_plans(
        &self,
        model: &Model,
        arrangement: &Arrangement,
        unknown: &[Range<i64>],
        size: u64,
    ) -> Vec<Vec<u64>> {
        let rooms =
            |builds| model.scratch_rooms(&arrangement.timeline, Targets { builds, ..self.targets });
        let at_unknown: Vec<_> = unknown.iter().map(|steps| (steps.start, 0)).collect();
        let (mut lowest, mut low_enough) = (at_unknown.clone(), at_unknown);
        lowest.extend(rooms(self.targets.builds).iter().map(|(steps, _)| (steps.start, 0)));
        for (build, before) in self.targets.builds.chunks(1).zip(&self.before) {
            let ceiling =
                |(steps, room): (Range<i64>, u64)| (steps.start, before.head.saturating_sub(room));
            low_enough.extend(rooms(build).into_iter().map(ceiling));
        }
        let problem = arrangement.problem(self.unit);
        let ceilings = [lowest, low_enough].into_iter().filter(|ceilings| !ceilings.is_empty());
        ceilings.filter_map(|ceilings| problem.under(ceilings, size)).collect()
    }
}
