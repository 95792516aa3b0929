//! Plans briefly with the options that were not given, to tell the user what they would save.

use super::model::Job;
use super::watcher::Watcher;
use crate::options::{Options, Overlaps};
use crate::planned::{Flag, Hint, Planned, Runtime};
use crate::target::Kernels;
use std::ops::ControlFlow;
use std::sync::Arc;
use tensorheap::plan::Budget;

/// The work for each part of the search for a split that is only reported.
const SPLIT_BUDGET: Budget = Budget::new(25 * Budget::BRIEF.work());

impl Job<'_, '_> {
    /// The splits come first, since they are right on any kernels.
    pub(super) fn hints(&self, planned: &Planned<'_>, watcher: &mut Watcher<'_>) -> Vec<Hint> {
        let options = self.options;
        let Some(runtime) =
            planned.runtime.as_ref().filter(|_| self.is_small && self.refusal.is_none())
        else {
            return Vec::new();
        };
        // ESP-NN takes the most scratch, so it already decides a plan that is for all libraries.
        let to_name = match options.kernels {
            Some(_) => vec![],
            None => vec![Some(Kernels::Reference), Some(Kernels::CmsisNn)],
        };
        let mut wanted = Vec::new();
        if self.is_editable() {
            wanted.extend(options.extra_work.is_none().then_some((Flag::Split, None)));
            wanted.extend(to_name.iter().map(|&kernels| (Flag::Split, kernels)));
        }
        if options.overlaps == Overlaps::Off && options.extra_work.is_none() {
            wanted.extend(options.kernels.map(|_| (Flag::Overlap, None)));
            wanted.extend(to_name.iter().map(|&kernels| (Flag::Overlap, kernels)));
        }
        let hints = wanted
            .into_iter()
            .map_while(|(flag, kernels)| self.hint(runtime, flag, kernels, watcher));
        hints.filter(|hint| hint.kernels.is_none() || hint.after < hint.before).collect()
    }

    /// `None` once the caller has asked to stop.
    fn hint(
        &self,
        runtime: &Runtime,
        flag: Flag,
        kernels: Option<Kernels>,
        watcher: &mut Watcher<'_>,
    ) -> Option<Hint> {
        watcher.goes_on().then_some(())?;
        let before = kernels.map_or(runtime.footprint().to_reserve(), |it| runtime.size_on(it));
        let mut options =
            Options { kernels: kernels.or(self.options.kernels), ..self.options.clone() };
        options.capacity = options.capacity.filter(|&capacity| before > capacity);
        options.folds = true;
        match flag {
            Flag::Split => {
                options.extra_work.get_or_insert(Options::DEFAULT_EXTRA_WORK);
                // Whether a split would fit is worth the whole search.
                if options.capacity.is_none() || kernels.is_some() {
                    options.budget = options.budget.min(SPLIT_BUDGET);
                }
            }
            Flag::Overlap => {
                options.overlaps = Overlaps::Guarded("".into());
                options.budget = options.budget.min(Budget::BRIEF);
            }
        }
        let mut ask = |_: &_| {
            if watcher.goes_on() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let inner = &mut Watcher::new(&mut ask);
        let job =
            Job::new(&options, self.input, Arc::clone(&self.original), self.unit, inner).ok()?;
        let planned = match flag {
            Flag::Split => job.plan_briefly_or_split(inner).ok()?.0,
            Flag::Overlap => job.plan(inner).ok()?,
        };
        (!inner.is_stopped).then(|| Hint {
            flag,
            kernels,
            before,
            after: planned.needed().min(before),
        })
    }
}
