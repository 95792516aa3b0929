//! A finished plan, and what is known about it.

use crate::entry::Entry;
use crate::error::Error;
use crate::input::Input;
use crate::options::Options;
use crate::sharing::{self, Sharing};
use crate::target::Kernels;
use crate::tflite::{Embedded, Footprint, Model, Rewrite, Split, Tensor, Timeline, largest};
use std::sync::Arc;
use tensorheap::graph::GraphPlan;

/// Whether a plan fits the capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It fits, or no capacity was given.
    Fits,
    /// It is proved that no plan fits.
    Impossible,
    /// The search ended before it found a plan that fits, or proved that there is none.
    NotFound,
}

/// A valid plan for an [`Input`]. It displays as the command's report.
#[derive(Debug)]
pub struct Planned<'i> {
    pub(crate) input: &'i Input,
    /// Each has its offset.
    pub(crate) entries: Vec<Entry>,
    /// How they may share bytes.
    pub(crate) sharing: Sharing,
    /// What their sizes were rounded up to.
    pub(crate) unit: u64,
    pub(crate) size: u64,
    pub(crate) fast_size: u64,
    pub(crate) lower_bound: u64,
    pub(crate) capacity: Option<u64>,
    pub(crate) verdict: Verdict,
    /// The size under TFLite Micro's rule, unless that took too long.
    pub(crate) greedy_size: Option<u64>,
    pub(crate) peak: Peak,
    pub(crate) graph: Option<GraphResult>,
    /// The model that the entries are of, after any passes.
    pub(crate) model: Option<Arc<Model>>,
    pub(crate) runtime: Option<Runtime>,
    pub(crate) warnings: Vec<String>,
}

/// The busiest step of main memory.
#[derive(Debug)]
pub(crate) struct Peak {
    pub(crate) step: i64,
    pub(crate) bytes: u64,
    /// The indices of the entries that are live then, in order.
    pub(crate) live: Vec<usize>,
}

/// What a model's plan means for TFLite Micro.
#[derive(Debug)]
pub(crate) struct Runtime {
    /// On each target: of the rewritten model, or of the original if there is a `refusal`.
    pub(crate) footprints: Vec<Footprint>,
    /// The same for the original.
    pub(crate) before: Vec<Footprint>,
    pub(crate) options: Options,
    /// The model that is rewritten: the input, without what an earlier rewrite did to it.
    pub(crate) original: Arc<Model>,
    /// Whether that is another model than the input.
    pub(crate) is_restored: bool,
    /// The order that the entries' steps count in.
    pub(crate) timeline: Timeline,
    pub(crate) embedded: Option<Embedded>,
    pub(crate) rewrite: Rewrite,
    pub(crate) changes: Changes,
    pub(crate) hints: Vec<Hint>,
    /// Why the model cannot be rewritten.
    pub(crate) refusal: Option<Error>,
}

/// What the passes have done to a model's operators.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    /// How many pads are folded.
    pub(crate) folded: usize,
    pub(crate) split: Option<Split>,
}

/// The whole arena before and after options that were not given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hint {
    pub(crate) flag: Flag,
    /// A library to name with it.
    pub(crate) kernels: Option<Kernels>,
    pub(crate) before: u64,
    pub(crate) after: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    Split,
    Overlap,
}

impl Runtime {
    /// Of the target that needs the most.
    pub(crate) fn footprint(&self) -> Footprint {
        largest(&self.footprints)
    }

    /// The arena that is enough for every build of one of the libraries.
    pub(crate) fn size_on(&self, kernels: Kernels) -> u64 {
        largest(self.footprints.iter().filter(|it| it.build.kernels() == kernels)).to_reserve()
    }

    /// The embedded plan, if it overlaps and so is the one that runs.
    pub(crate) fn kept_plan(&self) -> Option<&Embedded> {
        self.embedded.as_ref().filter(|plan| plan.overlap.is_some())
    }
}

#[derive(Debug)]
pub(crate) struct GraphResult {
    pub(crate) plan: GraphPlan,
    /// For each tensor, the entry that it lies in.
    pub(crate) entries: Vec<Option<usize>>,
}

impl<'i> Planned<'i> {
    /// A plan in which some entries lie inside others. Its bound holds for those views.
    pub(crate) fn of_views(
        input: &'i Input,
        entries: &[Entry],
        offsets: &[u64],
        sharing: Sharing,
        unit: u64,
    ) -> Self {
        let (entries, sharing) = placed(entries, offsets, sharing);
        let (spans, times) = sharing::spans(&entries, unit);
        let loads = sharing.loads(&spans).into_iter().zip(times);
        let (bytes, step) =
            loads.min_by_key(|&(load, _)| std::cmp::Reverse(load)).unwrap_or_default();
        let tops = spans.iter().zip(offsets).map(|(span, offset)| offset + span.size);
        Self {
            input,
            sharing,
            unit,
            size: tops.max().unwrap_or(0),
            fast_size: 0,
            lower_bound: bytes,
            capacity: None,
            verdict: Verdict::Fits,
            greedy_size: None,
            peak: Peak { step, bytes, live: live_at(&entries, step) },
            entries,
            graph: None,
            model: None,
            runtime: None,
            warnings: input.warnings.clone(),
        }
    }

    /// Replaces the entries, which are all in main memory. The peak stays at its step.
    pub(crate) fn set_entries(&mut self, entries: &[Entry], offsets: &[u64], sharing: Sharing) {
        (self.entries, self.sharing) = placed(entries, offsets, sharing);
        self.peak.live = live_at(entries, self.peak.step);
    }

    /// The bytes of main memory that it needs. For a model, these are the activations.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// For a model: the value for `kTensorArenaSize`, in which TFLite Micro loads and runs the
    /// rewritten model on the library that was named, or else on any. If the model cannot be
    /// rewritten, this is for the original.
    ///
    /// It is an estimate from the runtime's source, which errs upwards.
    pub fn tensor_arena_size(&self) -> Option<u64> {
        Some(self.runtime.as_ref()?.footprint().to_reserve())
    }

    /// What the capacity is compared with: a model's whole arena, or else the size.
    pub(crate) fn needed(&self) -> u64 {
        self.tensor_arena_size().unwrap_or(self.size)
    }

    /// A size below which no plan exists.
    pub fn lower_bound(&self) -> u64 {
        self.lower_bound
    }

    /// Whether it is proved that no smaller plan exists.
    pub fn is_optimal(&self) -> bool {
        self.size == self.lower_bound
    }

    /// Whether it fits the capacity. For a model, that is its whole arena.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What the user should know about the input.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The entries that are live at the busiest step, largest first, with their tensors in a model.
    pub(crate) fn live_at_peak(&self) -> Vec<(&Entry, Option<&Tensor>)> {
        let with_tensor = |&index: &usize| {
            (&self.entries[index], self.model().map(|model| model.tensor_of(index)))
        };
        let mut live: Vec<_> = self.peak.live.iter().map(with_tensor).collect();
        live.sort_by_key(|(entry, _)| std::cmp::Reverse(entry.size));
        live
    }

    pub(crate) fn model(&self) -> Option<&Model> {
        self.model.as_deref()
    }

    /// For a model: the order that the entries' steps count in.
    pub(crate) fn timeline(&self) -> Option<&Timeline> {
        Some(self.runtime.as_ref().map_or(&self.model()?.timeline, |runtime| &runtime.timeline))
    }
}

fn placed(entries: &[Entry], offsets: &[u64], mut sharing: Sharing) -> (Vec<Entry>, Sharing) {
    let placed = |(entry, &offset): (&Entry, _)| Entry { offset: Some(offset), ..entry.clone() };
    let entries: Vec<_> = entries.iter().zip(offsets).map(placed).collect();
    sharing.keep_views_in_use(&entries);
    (entries, sharing)
}

fn live_at(entries: &[Entry], step: i64) -> Vec<usize> {
    let is_live = |entry: &Entry| entry.size > 0 && entry.lifetime.contains(&step);
    (0..entries.len()).filter(|&index| is_live(&entries[index])).collect()
}
