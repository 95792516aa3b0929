//! Plans a model for the runtime that will run it.
//!
//! The smallest plan of the activations is not always the best, because the runtime adds scratch
//! around it. So several plans are made, the runtime's allocator is replayed on each, and the one
//! with the smallest whole arena wins. A plan that needs more than the original model is dropped.

use super::scratch_room::Problem;
use super::watcher::Watcher;
use crate::entry::Entry;
use crate::error::Result;
use crate::input::Input;
use crate::options::Options;
use crate::planned::{Planned, Runtime, Verdict};
use crate::target::{Build, Kernels, Target};
use crate::tflite::{Footprint, Model, RUNTIME_ALIGNMENT, Rewrite, Timeline};
use std::ops::{ControlFlow, Range};
use tensorheap::plan::{self, Budget, Overlap};

/// Up to this many tensors and operators, a greedy plan takes no time worth stopping.
/// Larger models do without the extra plans that cannot be stopped.
const MAX_SMALL: usize = 10_000;

/// The work for each search beside the main one. They cannot be stopped, so they are short.
const SIDE_BUDGET: Budget = Budget::new(2 * Budget::BRIEF.work());

/// The operators in one order, and what has been worked out for it.
struct Arrangement {
    timeline: Timeline,
    overlaps: Vec<Overlap>,
    /// Offsets for the entries that leave holes for scratch.
    roomy_plans: Vec<Vec<u64>>,
}

/// Offsets for the entries, and what the runtime makes of them.
struct Candidate {
    offsets: Vec<u64>,
    /// Of the activations alone.
    size: u64,
    /// One for each build that is compared.
    footprints: Vec<Footprint>,
}

struct ModelPlanner<'a> {
    options: &'a Options,
    model: &'a Model,
    unit: u64,
    /// The builds that the figures are for come first, and there are `reported` of them. A plan
    /// should do the rest no harm, and it gets a warning if it does.
    builds: &'static [Build],
    reported: usize,
}

impl Options {
    pub(super) fn plan_model<'i>(
        &self,
        input: &'i Input,
        model: &Model,
        watcher: &mut Watcher<'_>,
    ) -> Result<Planned<'i>> {
        let is_small = model.contents.tensors.len() + model.operator_count() <= MAX_SMALL;
        let own = self.kernels.unwrap_or(Kernels::Reference).builds();
        let builds = if self.kernels.is_none() && is_small { Build::ALL } else { own };
        let unit = self.alignment.unwrap_or(RUNTIME_ALIGNMENT);
        let planner = ModelPlanner { options: self, model, unit, builds, reported: own.len() };

        let mut planned = planner.plan(input, is_small, watcher)?;
        if self.kernels.is_none() && is_small {
            planner.add_savings(&mut planned, watcher);
        }
        Ok(planned)
    }
}

impl ModelPlanner<'_> {
    fn plan<'i>(
        &self,
        input: &'i Input,
        is_small: bool,
        watcher: &mut Watcher<'_>,
    ) -> Result<Planned<'i>> {
        let (options, model) = (self.options, self.model);
        let embedded = model.embedded()?;
        let kept = embedded.as_ref().filter(|plan| model.must_keep(plan, options.kernels));
        let arrangement = self.arrange(is_small && kept.is_none());
        let Arrangement { timeline, overlaps, .. } = &arrangement;
        let mut planned = options.search(
            input,
            timeline.entries.clone(),
            overlaps.clone(),
            self.unit,
            watcher,
        )?;

        // A plan of ours for another library is no choice, and no yardstick either.
        let is_foreign = kept.is_none()
            && embedded.as_ref().is_some_and(|plan| {
                plan.overlap.is_some()
                    && (plan.fault.is_some() || model.contents.kernels != options.kernels)
            });
        let original = model.contents.embedded.as_deref().filter(|_| !is_foreign);
        let kept_kernels = kept.and(model.contents.kernels);
        let builds = kept_kernels.map_or(self.builds, Kernels::builds);
        let before = self.footprints(builds, &model.timeline, original, watcher);
        let unplanned = if original.is_some() {
            self.footprints(builds, &model.timeline, None, watcher)
        } else {
            before.clone()
        };
        let reported = kept_kernels.map_or(self.reported, |_| builds.len());
        planned.greedy_size =
            Some(largest(&unplanned[..reported])).filter(|it| !it.is_rough).map(|it| it.head);

        let offsets = original.map_or_else(|| vec![None; model.contents.tensors.len()], Vec::from);
        let mut rewrite = Rewrite { offsets, order: None, kernels: options.kernels };
        let mut footprint = largest(&before[..reported]);
        if let Some(kept) = kept {
            // That plan stays in the model, so it is the one that has to fit.
            let fits = options.capacity.is_none_or(|capacity| kept.size <= capacity);
            planned.verdict = if fits { Verdict::Fits } else { Verdict::Impossible };
        } else if let Some(best) =
            self.choose(&arrangement, original, &before, &mut planned, watcher)
        {
            (rewrite.offsets, rewrite.order) =
                (model.tensor_offsets(&best.offsets), timeline.new_order());
            footprint = largest(&best.footprints[..reported]);
            if best.size <= planned.size || options.kernels.is_some() {
                planned
                    .entries
                    .iter_mut()
                    .zip(best.offsets)
                    .for_each(|(entry, at)| entry.offset = Some(at));
                (planned.size, planned.verdict) =
                    (best.size, options.verdict(best.size, planned.lower_bound));
            }
        }

        let before = largest(&before[..reported]);
        let refusal = model
            .check_rewritable(embedded.as_ref(), options.kernels, options.rewrites_subgraphs)
            .err();
        let runtime = Runtime {
            footprint: if refusal.is_some() { before } else { footprint },
            before,
            word: options.word_size,
            kernels: kept_kernels.or(options.kernels),
            is_kept: kept.is_some(),
            savings: Vec::new(),
            timeline: arrangement.timeline,
            embedded,
            rewrite,
            refusal,
        };
        planned.warnings.extend(runtime.footprint.capacity_warning(options.capacity));
        if let Some(callee) = model
            .planned_callee()
            .filter(|_| runtime.refusal.is_none() && !options.rewrites_subgraphs)
        {
            planned.warnings.push(format!("{callee} has activations, so a rewritten model needs TFLite Micro from March 2023 or later"));
        }
        planned.runtime = Some(runtime);
        Ok(planned)
    }

    /// Picks the order of the operators. `is_thorough` allows the searches beside the main one.
    fn arrange(&self, is_thorough: bool) -> Arrangement {
        let (model, kernels, word) = (self.model, self.options.kernels, self.options.word_size);
        let reordered =
            kernels.filter(|_| is_thorough).and_then(|kernels| model.reordered(kernels, word));
        let has_choice = reordered.is_some();
        let arrangements = [model.timeline.clone()].into_iter().chain(reordered).map(|timeline| {
            let overlaps = kernels
                .map(|kernels| timeline.overlaps(&model.contents, kernels))
                .unwrap_or_default();
            let problem =
                Problem { entries: &timeline.entries, overlaps: &overlaps, unit: self.unit };
            let mut rooms = vec![
                model.scratch_room(&timeline, &self.builds[..self.reported], word),
                model.scratch_room(&timeline, self.builds, word),
            ];
            rooms.dedup();
            // Without scratch, the main search does the same job better.
            rooms.retain(|rooms| is_thorough && (has_choice || !rooms.is_empty()));
            let budget = self.options.budget.min(SIDE_BUDGET);
            let (roomy_plans, sizes): (_, Vec<_>) =
                rooms.iter().filter_map(|rooms| problem.with_holes(rooms, budget)).unzip();
            (sizes.first().copied(), Arrangement { timeline, overlaps, roomy_plans })
        });
        arrangements.min_by_key(|(size, _)| *size).expect("the file's order is always there").1
    }

    fn footprints(
        &self,
        builds: &[Build],
        timeline: &Timeline,
        offsets: Option<&[Option<u64>]>,
        watcher: &mut Watcher<'_>,
    ) -> Vec<Footprint> {
        let word = self.options.word_size;
        let footprint = |&build| {
            self.model.footprint(timeline, offsets, Target { build, word }, watcher.replay())
        };
        builds.iter().map(footprint).collect()
    }

    /// The plan to embed, or `None` if the model is better left as it is. `planned` holds the
    /// result of the main search, and takes the warnings.
    fn choose(
        &self,
        arrangement: &Arrangement,
        original: Option<&[Option<u64>]>,
        before: &[Footprint],
        planned: &mut Planned<'_>,
        watcher: &mut Watcher<'_>,
    ) -> Option<Candidate> {
        let (model, word) = (self.model, self.options.word_size);
        let Arrangement { timeline, overlaps, roomy_plans } = arrangement;
        let mut candidate = |offsets: Vec<u64>| {
            let size = checked_size(&timeline.entries, overlaps, &offsets, self.unit)?;
            let footprints = self.footprints(
                self.builds,
                timeline,
                Some(&model.tensor_offsets(&offsets)),
                watcher,
            );
            Some(Candidate { offsets, size, footprints })
        };

        // The embedded plan and the lowered ones do no harm at a step whose scratch we cannot size.
        let unknown = model.unknown_scratch(timeline, Target { build: Build::Reference, word });
        let lowered = self.lowered_plans(arrangement, &unknown, before, planned.size);
        let embedded = original.filter(|_| timeline.new_order().is_none());
        let embedded = embedded
            .and_then(|offsets| timeline.tensors.iter().map(|&tensor| offsets[tensor]).collect());
        let mut candidates: Vec<_> =
            embedded.into_iter().chain(lowered).filter_map(&mut candidate).collect();

        let cautious = candidates.len();
        let smallest = planned.entries.iter().filter_map(|entry| entry.offset).collect();
        candidates.extend(
            [smallest].into_iter().chain(roomy_plans.iter().cloned()).filter_map(candidate),
        );

        let (own, others) = before.split_at(self.reported);
        let fits = |size| self.options.capacity.is_none_or(|capacity| size <= capacity);
        let ranked = candidates.into_iter().enumerate().filter_map(|(index, candidate)| {
            let (own_after, others_after) = candidate.footprints.split_at(self.reported);
            let in_use = largest(own_after).in_use();
            // An alignment that the user asks for may cost memory.
            let is_exempt = self.unit > RUNTIME_ALIGNMENT;
            let harm_to_others = if is_exempt { 0 } else { harm(others_after, others) };
            let is_worth_it = harm_to_others == 0 || in_use < largest(own).in_use();
            let is_risky = index >= cautious && !unknown.is_empty();
            let is_needed = fits(candidate.size) && !fits(largest(own).head);
            let is_allowed =
                (is_exempt || harm(own_after, own) == 0) && is_worth_it && (!is_risky || is_needed);
            let rank = (!fits(candidate.size), is_risky, in_use, harm_to_others, candidate.size);
            is_allowed.then_some((rank, candidate))
        });
        let best = ranked.min_by_key(|(rank, _)| *rank);
        let advice = match best {
            None => Some(
                "a .tflite output leaves the offsets to the runtime, or to its embedded plan"
                    .into(),
            ),
            Some(((_, true, ..), _)) => Some("measure a .tflite output in the runtime".into()),
            Some(((.., harm @ 1.., _), _)) => Some(format!(
                "with CMSIS-NN it may need {harm} bytes more than the original; for that library, give --kernels cmsis-nn"
            )),
            Some(_) => None,
        };
        planned.warnings.extend(advice.map(|advice: String| {
            format!("this plan could get in the way of kernel scratch, so {advice}")
        }));
        best.map(|(_, candidate)| candidate)
    }

    /// Plans within `size` that keep the tensors low wherever a kernel takes scratch. The first has
    /// them at the very bottom. The second keeps them just low enough for each build to need no
    /// more than `before`.
    fn lowered_plans(
        &self,
        arrangement: &Arrangement,
        unknown: &[Range<i64>],
        before: &[Footprint],
        size: u64,
    ) -> Vec<Vec<u64>> {
        let Arrangement { timeline, overlaps, .. } = arrangement;
        let rooms = |builds| self.model.scratch_room(timeline, builds, self.options.word_size);
        let mut lowest: Vec<_> = unknown.iter().map(|steps| (steps.start, 0)).collect();
        let mut low_enough = lowest.clone();
        lowest
            .extend(rooms(&self.builds[..self.reported]).iter().map(|(steps, _)| (steps.start, 0)));
        for (build, before) in self.builds.chunks(1).zip(before) {
            let ceiling =
                |(steps, room): (Range<i64>, u64)| (steps.start, before.head.saturating_sub(room));
            low_enough.extend(rooms(build).into_iter().map(ceiling));
        }
        let problem = Problem { entries: &timeline.entries, overlaps, unit: self.unit };
        let ceilings = [lowest, low_enough].into_iter().filter(|ceilings| !ceilings.is_empty());
        ceilings.filter_map(|ceilings| problem.under(ceilings, size)).collect()
    }

    /// Plans briefly for each library, to tell the user what naming it would save.
    fn add_savings(&self, planned: &mut Planned<'_>, watcher: &mut Watcher<'_>) {
        let Some(runtime) = planned.runtime.as_mut().filter(|it| it.refusal.is_none()) else {
            return;
        };
        let budget = self.options.budget.min(Budget::BRIEF);
        for kernels in Kernels::ALL {
            if !watcher.goes_on() {
                return;
            }
            let options =
                Options { kernels: Some(kernels), capacity: None, budget, ..self.options.clone() };
            let mut go_on = |_: &_| ControlFlow::Continue(());
            let trial =
                options.plan_model(planned.input, self.model, &mut Watcher::new(&mut go_on));
            let Some(trial) = trial.ok().and_then(|trial| trial.runtime) else { continue };
            let without = self.footprints(
                kernels.builds(),
                &self.model.timeline,
                Some(&runtime.rewrite.offsets),
                watcher,
            );
            let arena = trial.footprint.to_reserve();
            runtime.savings.push((
                kernels,
                arena,
                largest(&without).to_reserve().saturating_sub(arena),
            ));
        }
    }
}

/// The most that a build needs `after` beyond what it needed `before`.
fn harm(after: &[Footprint], before: &[Footprint]) -> u64 {
    let growth = after
        .iter()
        .zip(before)
        .map(|(after, before)| after.in_use().saturating_sub(before.in_use()));
    growth.max().unwrap_or(0)
}

fn largest(footprints: &[Footprint]) -> Footprint {
    *footprints
        .iter()
        .max_by_key(|footprint| footprint.to_reserve())
        .expect("a library has a build")
}

/// The size of a plan, if it is valid in multiples of `unit`.
fn checked_size(
    entries: &[Entry],
    overlaps: &[Overlap],
    offsets: &[u64],
    unit: u64,
) -> Option<u64> {
    let buffers: Vec<_> =
        entries.iter().map(|entry| entry.rounded(unit).ok()).collect::<Option<_>>()?;
    plan::check_overlapping(&buffers, overlaps, offsets).ok()
}
