//! Plans a model for the runtime that will run it.
//!
//! A *variant* is the model as it is, or after passes that change its operators. Each variant gets
//! its best plan, and the one with the smallest whole arena wins. A plan that needs more than the
//! original model on any build of the libraries that it is for is dropped.

use super::watcher::Watcher;
use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::options::{Options, Overlaps};
use crate::planned::{Changes, Planned, Runtime, Verdict};
use crate::read::Source;
use crate::sharing;
use crate::target::{Build, Libraries, Target, Targets};
use crate::tflite::{
    Draft, Embedded, Footprint, Guard, Model, OLD_RUNTIMES, RUNTIME_ALIGNMENT, Rewrite, Timeline,
    largest,
};
use std::ops::Range;
use std::sync::Arc;
use tensorheap::plan::Budget;

/// Up to this many tensors and operators, a greedy plan takes no time worth stopping.
/// Larger models do without passes, and without the extra plans that cannot be stopped.
const MAX_SMALL: usize = 10_000;

/// The work for each search beside the main one. They cannot be stopped, so they are short.
pub(super) const SIDE_BUDGET: Budget = Budget::new(2 * Budget::BRIEF.work());

/// The warning for a kernel whose scratch we cannot size, and what to do about it.
pub(super) const IN_THE_WAY: &str = "this plan could get in the way of kernel scratch";
pub(super) const MEASURE: &str = "measure a .tflite output in the runtime";

/// What holds for every variant of one model.
pub(super) struct Job<'a, 'i> {
    pub(super) options: &'a Options,
    pub(super) input: &'i Input,
    pub(super) original: Arc<Model>,
    pub(super) targets: Targets,
    pub(super) unit: u64,
    pub(super) is_small: bool,
    embedded: Option<Embedded>,
    pub(super) refusal: Option<Error>,
    /// What the original needs on each target, as it is and without its embedded plan.
    pub(super) before: Vec<Footprint>,
    unplanned: Vec<Footprint>,
}

#[derive(Clone)]
pub(super) struct Variant {
    pub(super) model: Arc<Model>,
    /// What makes it from the original.
    pub(super) draft: Option<Draft>,
    pub(super) changes: Changes,
}

/// Offsets for a variant's tensors, and what the runtime makes of them.
pub(super) struct Candidate {
    pub(super) offsets: Vec<Option<u64>>,
    /// One for each target.
    pub(super) footprints: Vec<Footprint>,
    is_overlapped: bool,
    guard: Option<Guard>,
}

impl Options {
    pub(super) fn plan_model<'i>(
        &self,
        input: &'i Input,
        model: &Arc<Model>,
        watcher: &mut Watcher<'_>,
    ) -> Result<Planned<'i>> {
        let (original, unit) = (model.portable()?, self.alignment.unwrap_or(RUNTIME_ALIGNMENT));
        if self.has_own_kernels {
            let planned =
                self.search(input, original.timeline.entries.clone(), Vec::new(), unit, watcher)?;
            return Ok(Planned { model: Some(original), ..planned });
        }
        original.check_loadable()?;
        let job = Job::new(self, input, original, unit, watcher)?;
        let mut planned = job.plan(watcher)?;
        let hints = job.hints(&planned, watcher);
        if let Some(runtime) = &mut planned.runtime {
            runtime.hints = hints;
        }
        if let Some(callee) = job.original.planned_callee()
            && job.refusal.is_none()
            && !self.rewrites_subgraphs
        {
            planned.warnings.push(format!(
                "nothing runs {callee}, but {OLD_RUNTIMES} misplace its activations, and may need a larger arena"
            ));
        }
        Ok(planned)
    }
}

impl<'a, 'i> Job<'a, 'i> {
    pub(super) fn new(
        options: &'a Options,
        input: &'i Input,
        original: Arc<Model>,
        unit: u64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Self> {
        let (targets, embedded) = (options.targets(), original.embedded()?);
        let mut footprints =
            |offsets| original.footprints(&original.timeline, offsets, targets, watcher.replay());
        let before = footprints(original.contents.embedded.as_deref());
        Ok(Self {
            options,
            input,
            targets,
            unit,
            is_small: original.contents.tensors.len() + original.operator_count() <= MAX_SMALL,
            refusal: original.check_rewritable(embedded.as_ref(), options.rewrites_subgraphs).err(),
            unplanned: if embedded.is_some() { footprints(None) } else { before.clone() },
            before,
            embedded,
            original,
        })
    }

    /// The libraries whose kernels may write over their inputs.
    pub(super) fn overlaps(&self) -> Option<Libraries> {
        (self.options.overlaps != Overlaps::Off && self.refusal.is_none())
            .then_some(Libraries(self.options.kernels))
    }

    pub(super) fn is_editable(&self) -> bool {
        self.is_small && self.refusal.is_none() && self.original.is_editable()
    }

    /// The original with its pads folded, if that changes anything.
    fn folded(&self) -> Option<Variant> {
        let (draft, folded) =
            (self.options.folds && self.is_editable()).then(|| self.original.folded())??;
        let model = Arc::new(draft.model(&self.original).ok()?);
        Some(Variant { model, draft: Some(draft), changes: Changes { folded, split: None } })
    }

    fn as_it_is(&self) -> Variant {
        Variant { model: Arc::clone(&self.original), draft: None, changes: Changes::default() }
    }

    pub(super) fn plan(&self, watcher: &mut Watcher<'_>) -> Result<Planned<'i>> {
        if self.options.extra_work.is_none() || !self.is_editable() {
            return self.plan_unsplit(self.options.budget, watcher);
        }
        match self.plan_briefly_or_split(watcher)? {
            (planned, true) => Ok(planned),
            (brief, false) => {
                Ok(self.better(brief, self.plan_unsplit(self.options.budget, watcher)?))
            }
        }
    }

    fn plan_unsplit(&self, budget: Budget, watcher: &mut Watcher<'_>) -> Result<Planned<'i>> {
        let folded =
            self.folded().map(|it| self.plan_variant(&it, budget, watcher)).transpose()?.flatten();
        let budget = if folded.is_some() { budget.min(SIDE_BUDGET) } else { budget };
        let plain = self.plan_variant(&self.as_it_is(), budget, watcher)?;
        Ok(folded
            .into_iter()
            .chain(plain)
            .reduce(|a, b| self.better(a, b))
            .expect("the original does no harm"))
    }

    /// A split, or a brief plan without one if that fits or is as small. The flag says whether a
    /// longer search without a split would be a waste.
    pub(super) fn plan_briefly_or_split(
        &self,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Planned<'i>, bool)> {
        let brief = self.plan_unsplit(self.options.budget.min(SIDE_BUDGET), watcher)?;
        if self.options.capacity.is_some() && brief.verdict == Verdict::Fits {
            return Ok((brief, true));
        }
        let source = self.folded().unwrap_or_else(|| self.as_it_is());
        Ok(self.split(&source, &brief, watcher).map_or((brief, false), |split| (split, true)))
    }

    pub(super) fn candidate(
        &self,
        model: &Model,
        timeline: &Timeline,
        offsets: Vec<Option<u64>>,
        watcher: &mut Watcher<'_>,
    ) -> Candidate {
        let mut footprints =
            model.footprints(timeline, Some(&offsets), self.targets, watcher.replay());
        let overlapped =
            self.overlaps().map(|it| model.overlapped_operators(timeline, &offsets, it));
        let overlapped = overlapped.filter(|operators| !operators.is_empty());
        let guard = (overlapped.as_ref())
            .filter(|_| matches!(self.options.overlaps, Overlaps::Guarded(_)))
            .map(|operators| model.guard(operators, &offsets, self.targets.word, &mut footprints));
        Candidate { offsets, footprints, is_overlapped: overlapped.is_some(), guard }
    }

    pub(super) fn unknown_scratch(&self, model: &Model, timeline: &Timeline) -> Vec<Range<i64>> {
        model.unknown_scratch(timeline, Target { build: Build::Reference, word: self.targets.word })
    }

    /// Whether some target needs more with `candidate` than with the original.
    pub(super) fn does_harm(&self, candidate: &Candidate) -> bool {
        let grows = |(after, before): (&Footprint, &Footprint)| {
            after.in_use() > before.in_use() || after.to_reserve() > before.to_reserve()
        };
        // An alignment that the user asks for may cost memory.
        self.unit <= RUNTIME_ALIGNMENT && candidate.footprints.iter().zip(&self.before).any(grows)
    }

    pub(super) fn fits(&self, footprints: &[Footprint]) -> bool {
        self.options.capacity.is_none_or(|capacity| largest(footprints).to_reserve() <= capacity)
    }

    /// Lower is better: to fit, then the sizes of the libraries together, then those of all builds.
    pub(super) fn rank(&self, footprints: &[Footprint]) -> (bool, u64, u64) {
        let libraries = footprints.chunk_by(|a, b| a.build.kernels() == b.build.kernels());
        let sizes = libraries.map(|builds| largest(builds).to_reserve());
        let in_use = footprints.iter().map(|footprint| footprint.in_use());
        (
            !self.fits(footprints),
            sizes.fold(0, u64::saturating_add),
            in_use.fold(0, u64::saturating_add),
        )
    }

    /// The plan with the better rank, or `first`.
    fn better(&self, first: Planned<'i>, second: Planned<'i>) -> Planned<'i> {
        std::cmp::min_by_key(first, second, |it| {
            it.runtime.as_ref().map(|it| self.rank(&it.footprints))
        })
    }

    /// Adds what the runtime makes of `variant` under the `chosen` plan. Without one, the original
    /// stays as it is.
    pub(super) fn finish(
        &self,
        mut planned: Planned<'i>,
        variant: &Variant,
        timeline: Timeline,
        chosen: Option<Candidate>,
    ) -> Planned<'i> {
        let (rewrite, footprints) = match chosen.filter(|_| self.refusal.is_none()) {
            Some(Candidate { offsets, footprints, is_overlapped, guard }) => {
                let order = timeline.new_order();
                let needs_draft = order.is_some() || guard.is_some();
                let draft = variant
                    .draft
                    .clone()
                    .or_else(|| needs_draft.then(|| Draft::of(&self.original)));
                let overlapped_for = self.overlaps().filter(|_| is_overlapped);
                (
                    Rewrite { draft, order, offsets: Some(offsets), overlapped_for, guard },
                    footprints,
                )
            }
            None => {
                let unplanned = vec![None; self.original.contents.tensors.len()];
                let offsets = self.original.contents.embedded.clone().or(Some(unplanned));
                (Rewrite { offsets, ..Rewrite::default() }, self.before.clone())
            }
        };
        planned.capacity = self.options.capacity;
        planned.verdict = match self.options.capacity {
            Some(capacity) if !self.fits(&footprints) => {
                let is_proved = self.refusal.is_some()
                    || self.least_arena(&planned, &variant.model, &timeline, &footprints)
                        > capacity;
                if is_proved { Verdict::Impossible } else { Verdict::NotFound }
            }
            _ => Verdict::Fits,
        };
        let build = largest(&footprints).build;
        let greedy = self.unplanned.iter().find(|it| it.build == build && !it.is_rough);
        planned.greedy_size = greedy.map(|footprint| footprint.head);
        planned.model = Some(Arc::clone(&variant.model));
        planned.runtime = Some(Runtime {
            footprints,
            before: self.before.clone(),
            options: self.options.clone(),
            original: Arc::clone(&self.original),
            is_restored: !matches!(&self.input.source, Source::Model(it) if Arc::ptr_eq(it, &self.original)),
            timeline,
            embedded: self.embedded.clone(),
            rewrite,
            changes: variant.changes.clone(),
            hints: Vec::new(),
            refusal: self.refusal.clone(),
        });
        planned
    }

    /// A whole arena below which these operators have no plan.
    fn least_arena(
        &self,
        planned: &Planned<'_>,
        model: &Model,
        timeline: &Timeline,
        footprints: &[Footprint],
    ) -> u64 {
        let least = |(builds, footprint): (_, &Footprint)| {
            let rooms = model.scratch_rooms(timeline, Targets { builds, ..self.targets });
            let (spans, _) = sharing::spans(&with_rooms(&planned.entries, rooms), self.unit);
            let load =
                planned.sharing.loads(&spans).into_iter().fold(planned.lower_bound, u64::max);
            Footprint { head: load, ..*footprint }.to_reserve()
        };
        self.targets.builds.chunks(1).zip(footprints).map(least).max().unwrap_or(0)
    }
}

/// The entries, and then one for each room for scratch.
pub(super) fn with_rooms(entries: &[Entry], rooms: Vec<(Range<i64>, u64)>) -> Vec<Entry> {
    let rooms = rooms.into_iter().map(|(steps, size)| Entry::new("", steps, size));
    entries.iter().cloned().chain(rooms).collect()
}
