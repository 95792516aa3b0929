//! How to plan, and the entry points that do.

use crate::error::{Error, ErrorKind, Result};
use crate::input::Input;
use crate::planned::{Planned, Verdict};
use crate::target::{Kernels, Libraries, Targets, WordSize};
use crate::write::OutputFormat;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use tensorheap::plan::{Budget, Progress};

/// Whether a model's operators may write over their inputs, where the library's loops allow it.
///
/// Such a model computes wrong results on another library.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlaps {
    /// They may not, so the model is right on every library.
    #[default]
    Off,
    /// The model does not load until a test of its overlaps has passed on the target's kernels.
    /// [`Planned::write`] writes that test, a C++ header, to this path.
    Guarded(PathBuf),
    /// Nothing stops the model from running on the wrong library.
    Unguarded,
}

/// How to plan an [`Input`]. The [crate's page](crate) has examples.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) capacity: Option<u64>,
    pub(crate) alignment: Option<u64>,
    pub(crate) budget: Budget,
    pub(crate) kernels: Option<Kernels>,
    pub(crate) word_size: WordSize,
    pub(crate) rewrites_subgraphs: bool,
    pub(crate) overlaps: Overlaps,
    /// The budget of a split, if one is wanted.
    pub(crate) extra_work: Option<f64>,
    pub(crate) folds: bool,
    /// Whether a model's plan is for the user's own kernels, and not for TFLite Micro.
    pub(crate) has_own_kernels: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Options {
    /// The usual budget for [`with_split`](Self::with_split), in percent.
    pub const DEFAULT_EXTRA_WORK: f64 = 10.0;

    /// Minimises within [`Budget::DEFAULT`], which gives the same plan on every machine.
    pub fn new() -> Self {
        Self {
            capacity: None,
            alignment: None,
            budget: Budget::DEFAULT,
            kernels: None,
            word_size: WordSize::default(),
            rewrites_subgraphs: false,
            overlaps: Overlaps::Off,
            extra_work: None,
            folds: true,
            has_own_kernels: false,
        }
    }

    /// Stops at the first plan that fits in `bytes` of main memory. For a model that is the
    /// runtime's whole arena.
    #[must_use]
    pub fn with_capacity(self, bytes: u64) -> Self {
        Self { capacity: Some(bytes), ..self }
    }

    /// Makes every offset and size a multiple of `bytes`. Without this, a model has 16, a graph
    /// its own alignment, and a CSV file 1.
    #[must_use]
    pub fn with_alignment(self, bytes: u64) -> Self {
        Self { alignment: Some(bytes), ..self }
    }

    /// Sets how much work the search may do.
    #[must_use]
    pub fn with_budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Names the library that a model's sizes are for. Without this they hold for all of them.
    #[must_use]
    pub fn with_kernels(self, kernels: Kernels) -> Self {
        Self { kernels: Some(kernels), ..self }
    }

    /// Lets a model's heavy layers run in strips, for at most `percent` more multiply-adds. With a
    /// capacity, the split is the cheapest that fits.
    #[must_use]
    pub fn with_split(self, percent: f64) -> Self {
        Self { extra_work: Some(percent), ..self }
    }

    /// Sets whether a model's operators may write over their inputs, and run in another order.
    #[must_use]
    pub fn with_overlaps(self, overlaps: Overlaps) -> Self {
        Self { overlaps, ..self }
    }

    /// Says what the plan of a model will be written as. Offsets without a rewritten model are for
    /// the operators as they are, so no pad is folded. Generated code alone is for your own kernels,
    /// so the capacity then counts only the activations.
    #[must_use]
    pub fn for_outputs(self, formats: &[OutputFormat]) -> Self {
        use OutputFormat::{C, CArray, Csv, Json, Rust, Tflite};
        let has = |wanted: [OutputFormat; 2]| formats.iter().any(|format| wanted.contains(format));
        let (has_model, has_code) = (has([Tflite, CArray]), has([Rust, C]));
        let folds = !has_code && (has_model || !has([Csv, Json]) || self.extra_work.is_some());
        Self { folds, has_own_kernels: has_code && !has_model, ..self }
    }

    pub(crate) fn targets(&self) -> Targets {
        Targets { builds: Libraries(self.kernels).builds(), word: self.word_size }
    }

    /// Sets the word size that [`Planned::tensor_arena_size`] is for. The default is 32 bits.
    #[must_use]
    pub fn with_word_size(self, word_size: WordSize) -> Self {
        Self { word_size, ..self }
    }

    /// Sets whether a model may be rewritten although a subgraph that it runs has activations. The
    /// Arduino library, Chirale's and Edge Impulse's SDK misplace those, so the default is to refuse.
    #[must_use]
    pub fn with_subgraph_rewriting(self, rewrites_subgraphs: bool) -> Self {
        Self { rewrites_subgraphs, ..self }
    }

    /// For a build script: plans the file `input` and writes `output` in Cargo's `OUT_DIR`, in the
    /// format of its extension. A guard goes there too. Cargo is told of warnings, and to rerun when `input` changes.
    ///
    /// # Errors
    /// If a step fails, or if no plan fits the capacity. Then the message says how many bytes are
    /// needed and what is live at the peak.
    pub fn build(&self, input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<()> {
        let path = input.as_ref();
        let directory = std::env::var_os("OUT_DIR")
            .ok_or_else(|| Error::io("OUT_DIR is not set: this is not a build script"))?;
        println!("cargo::rerun-if-changed={}", path.display());
        let input = Input::open(path)?;
        let outputs = [Path::new(&directory).join(output)];
        let mut options = self.clone().for_outputs(&[OutputFormat::from_path(&outputs[0])?]);
        if let Overlaps::Guarded(guard) = &mut options.overlaps {
            *guard = Path::new(&directory).join(&guard);
        }
        options.check_output(&input, &outputs[0])?;
        let planned = options.plan(&input).map_err(|error| error.in_file(path))?;
        for warning in planned.warnings().iter().chain(&planned.output_warnings(&outputs)) {
            println!("cargo::warning={}: {warning}", path.display());
        }
        match self.capacity.filter(|_| planned.verdict() != Verdict::Fits) {
            Some(capacity) => {
                Err(Error::new(ErrorKind::DoesNotFit, planned.shortfall(capacity)).in_file(path))
            }
            None => planned.write(&outputs),
        }
    }

    /// Plans `input`. The plan is valid whatever its [`Verdict`](crate::Verdict).
    ///
    /// # Errors
    /// If the graph is wrong, if pinned buffers overlap, or if a size overflows.
    pub fn plan<'i>(&self, input: &'i Input) -> Result<Planned<'i>> {
        self.plan_with_progress(input, |_| ControlFlow::Continue(()))
    }

    /// Like [`plan`](Self::plan), but calls `progress` about every millisecond of the search, and
    /// returns the best plan so far as soon as that breaks. The first call comes once there is a
    /// greedy plan, so the result is never worse than that.
    ///
    /// # Errors
    /// As for [`plan`](Self::plan).
    pub fn plan_with_progress<'i>(
        &self,
        input: &'i Input,
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Planned<'i>> {
        self.plan_source(input, &mut progress)
    }
}
