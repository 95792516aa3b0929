//! A finished plan, and what is known about it.

use crate::entry::Entry;
use crate::error::Error;
use crate::input::Input;
use crate::read::Source;
use crate::target::{Kernels, WordSize};
use crate::tflite::{Embedded, Footprint, Model, Rewrite, Tensor, Timeline};
use tensorheap::graph::GraphPlan;
use tensorheap::plan::{Load, Overlap};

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
    /// The pairs of entries that may share bytes.
    pub(crate) overlaps: Vec<Overlap>,
    /// What their sizes were rounded up to.
    pub(crate) unit: u64,
    pub(crate) size: u64,
    pub(crate) fast_size: u64,
    pub(crate) lower_bound: u64,
    pub(crate) capacity: Option<u64>,
    pub(crate) verdict: Verdict,
    /// The size under TFLite Micro's rule, unless that took too long.
    pub(crate) greedy_size: Option<u64>,
    /// The busiest step of main memory, with indices into `entries`.
    pub(crate) peak: Load,
    pub(crate) graph: Option<GraphResult>,
    pub(crate) runtime: Option<Runtime>,
    pub(crate) warnings: Vec<String>,
}

/// What a model's plan means for TFLite Micro.
#[derive(Debug)]
pub(crate) struct Runtime {
    /// Of the rewritten model, or of the original if there is a `refusal`.
    pub(crate) footprint: Footprint,
    /// Of the original.
    pub(crate) before: Footprint,
    pub(crate) word: WordSize,
    pub(crate) kernels: Option<Kernels>,
    /// For each library that was not asked for: the arena that it would give, and what that saves.
    pub(crate) savings: Vec<(Kernels, u64, u64)>,
    /// The order that the entries' steps count in.
    pub(crate) timeline: Timeline,
    pub(crate) embedded: Option<Embedded>,
    /// Whether the embedded plan overlaps, and so is the one that runs.
    pub(crate) is_kept: bool,
    pub(crate) rewrite: Rewrite,
    /// Why the model cannot be rewritten.
    pub(crate) refusal: Option<Error>,
}

#[derive(Debug)]
pub(crate) struct GraphResult {
    pub(crate) plan: GraphPlan,
    /// For each tensor, the entry that it lies in.
    pub(crate) entries: Vec<Option<usize>>,
}

impl Planned<'_> {
    /// The bytes of main memory that it needs. For a model, these are the activations.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// For a model: the value for `kTensorArenaSize`, in which TFLite Micro loads and runs the
    /// rewritten model. If the model cannot be rewritten, this is for the original.
    ///
    /// It is an estimate from the runtime's source, which errs upwards.
    pub fn tensor_arena_size(&self) -> Option<u64> {
        Some(self.runtime.as_ref()?.footprint.to_reserve())
    }

    /// For a model: the part of [`tensor_arena_size`](Self::tensor_arena_size) that is in use once
    /// the model is loaded, as the runtime's `arena_used_bytes()` reports it.
    pub fn runtime_arena(&self) -> Option<u64> {
        Some(self.runtime.as_ref()?.footprint.in_use())
    }

    /// A size below which no plan exists.
    pub fn lower_bound(&self) -> u64 {
        self.lower_bound
    }

    /// Whether it is proved that no smaller plan exists.
    pub fn is_optimal(&self) -> bool {
        self.size == self.lower_bound
    }

    /// Whether it fits the capacity. For a model whose embedded plan overlaps on purpose, this is
    /// the verdict on that plan, since that is the one that runs.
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
        if let Source::Model(model) = &self.input.source { Some(model) } else { None }
    }

    /// The busiest step.
    pub(crate) fn peak_step(&self) -> i64 {
        if self.peak.live.is_empty() { 0 } else { crate::entry::signed_time(self.peak.time) }
    }
}
