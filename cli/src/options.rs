//! How to plan, and the entry points that do.

use crate::error::{Error, ErrorKind, Result};
use crate::input::Input;
use crate::planned::Planned;
use crate::target::{Kernels, WordSize};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use tensorheap::plan::{Budget, Progress};

/// How to plan an [`Input`]. The [crate's page](crate) has examples.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) capacity: Option<u64>,
    pub(crate) alignment: Option<u64>,
    pub(crate) budget: Budget,
    pub(crate) kernels: Option<Kernels>,
    pub(crate) word_size: WordSize,
    pub(crate) rewrites_subgraphs: bool,
}

impl Options {
    /// Minimises within [`Budget::DEFAULT`], which gives the same plan on every machine.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops at the first plan that fits in `bytes` of main memory. For a model this counts the
    /// activations, and there is a warning if the runtime's whole arena does not fit.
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

    /// Plans a model for one kernel library. Operators may then write over their inputs and run in
    /// another order, so the rewritten model is wrong on any other library.
    #[must_use]
    pub fn with_kernels(self, kernels: Kernels) -> Self {
        Self { kernels: Some(kernels), ..self }
    }

    /// Sets the word size that [`Planned::tensor_arena_size`] is for. The default is 32 bits.
    #[must_use]
    pub fn with_word_size(self, word_size: WordSize) -> Self {
        Self { word_size, ..self }
    }

    /// Sets whether a model with `IF` or `WHILE` may be rewritten. The result needs TFLite Micro
    /// from March 2023 or later, so the default is to refuse.
    #[must_use]
    pub fn with_subgraph_rewriting(self, rewrites_subgraphs: bool) -> Self {
        Self { rewrites_subgraphs, ..self }
    }

    /// For a build script: plans the file `input` and writes `output` in Cargo's `OUT_DIR`, in the
    /// format of its extension. Cargo is told of warnings, and to rerun when `input` changes.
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
        let planned = self.plan(&input).map_err(|error| error.in_file(path))?;
        let outputs = [PathBuf::from(directory).join(output)];
        for warning in planned.warnings().iter().chain(&planned.output_warnings(&outputs)) {
            println!("cargo::warning={}: {warning}", path.display());
        }
        match self.capacity {
            // What is written is our own plan, even where the verdict is on an embedded one.
            Some(capacity) if planned.size() > capacity => {
                Err(Error::new(ErrorKind::DoesNotFit, planned.shortfall(capacity)).in_file(path))
            }
            _ => planned.write(&outputs),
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
