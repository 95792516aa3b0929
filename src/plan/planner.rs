//! The planner's options and results.

use alloc::vec::Vec;
use core::ops::ControlFlow;

use super::buffer::Permissions;
use super::error::MAX_BUFFERS;
use super::meter::Halt;
use super::portfolio::{self, Callback, Found};
use super::problem::{Problem, refuse_overlapping_pins};
use super::{Budget, Buffer, Error, Overlap, Progress, overlap};

/// Gives buffers their offsets: in the smallest arena, or in one of a given capacity.
///
/// Planning runs on the calling thread and allocates, so it is not for interrupt handlers. It takes
/// the time of one greedy plan, which grows little faster than the number of buffers, plus at most
/// the [`Budget`].
///
/// ```
/// use tensorheap::plan::{Budget, Buffer, Outcome, Planner};
///
/// let buffers = [Buffer::new(0..2, 600), Buffer::new(1..3, 500)];
/// let plan = Planner::new().with_capacity(1024).with_budget(Budget::BRIEF).plan(&buffers)?;
/// assert_eq!(plan.outcome(), Outcome::Impossible);
/// assert_eq!(plan.size(), 1100); // Still a valid plan, for a larger arena.
/// # Ok::<(), tensorheap::plan::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Planner {
    capacity: Option<u64>,
    budget: Budget,
}

impl Planner {
    /// The most buffers that one problem may have.
    pub const MAX_BUFFERS: usize = MAX_BUFFERS;

    /// A planner that minimises, within [`Budget::DEFAULT`].
    pub const fn new() -> Self {
        Self { capacity: None, budget: Budget::DEFAULT }
    }

    /// Stops at the first plan that fits in `bytes`, instead of minimising.
    ///
    /// Once that is proved impossible, the planner spends at most [`Budget::BRIEF`] more on the plan
    /// that it returns.
    #[must_use]
    pub const fn with_capacity(mut self, bytes: u64) -> Self {
        self.capacity = Some(bytes);
        self
    }

    /// Sets how much work the planner may do.
    #[must_use]
    pub const fn with_budget(mut self, budget: Budget) -> Self {
        self.budget = budget;
        self
    }

    /// Plans `buffers`. The plan is valid whatever its [`Outcome`].
    ///
    /// # Errors
    ///
    /// Only bad input, as listed in [`Error`]. Not fitting the capacity is an outcome.
    pub fn plan(&self, buffers: &[Buffer]) -> Result<Placement, Error> {
        self.plan_with_progress(buffers, |_| ControlFlow::Continue(()))
    }

    /// Like [`plan`](Self::plan), but calls `progress` about once in a million units of work, and
    /// returns the best plan so far as soon as that breaks.
    ///
    /// The longest wait for a call is a few sorts of the buffers. A stop before the first greedy
    /// plan is complete gives a valid but wasteful plan.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan).
    ///
    /// ```
    /// use std::ops::ControlFlow;
    /// use std::time::{Duration, Instant};
    /// use tensorheap::plan::{Budget, Buffer, Planner};
    ///
    /// let deadline = Instant::now() + Duration::from_secs(10);
    /// let planner = Planner::new().with_budget(Budget::UNLIMITED);
    /// let plan = planner.plan_with_progress(&[Buffer::new(0..1, 64)], |progress| {
    ///     println!("between {} and {} bytes", progress.lower_bound, progress.size);
    ///     if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    /// })?;
    /// assert_eq!(plan.size(), 64);
    /// # Ok::<(), tensorheap::plan::Error>(())
    /// ```
    pub fn plan_with_progress(
        &self,
        buffers: &[Buffer],
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Placement, Error> {
        self.run(buffers, &[], &mut progress)
    }

    /// Like [`plan`](Self::plan), but the pairs in `overlaps` may share bytes. [`Overlap`] has an
    /// example.
    ///
    /// The first plan has no overlaps, so [`Budget::GREEDY`] gains nothing from them. Nor does a
    /// problem in which over a million pairs of buffers are live together.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan), or if an overlap does not name two different buffers.
    pub fn plan_overlapping(
        &self,
        buffers: &[Buffer],
        overlaps: &[Overlap],
    ) -> Result<Placement, Error> {
        self.run(buffers, overlaps, &mut |_| ControlFlow::Continue(()))
    }

    /// [`plan_overlapping`](Self::plan_overlapping) with the callback of
    /// [`plan_with_progress`](Self::plan_with_progress).
    ///
    /// # Errors
    ///
    /// As for [`plan_overlapping`](Self::plan_overlapping).
    pub fn plan_overlapping_with_progress(
        &self,
        buffers: &[Buffer],
        overlaps: &[Overlap],
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Placement, Error> {
        self.run(buffers, overlaps, &mut progress)
    }

    fn run(
        &self,
        buffers: &[Buffer],
        overlaps: &[Overlap],
        progress: Callback<'_>,
    ) -> Result<Placement, Error> {
        let problem = Problem::with_any_pins(buffers)?;
        let permissions = Permissions::new(buffers, overlaps)?;
        refuse_overlapping_pins(buffers, &permissions)?;
        let Found { offsets, progress: Progress { size, lower_bound, work }, halt } =
            if overlaps.is_empty() {
                portfolio::plan(&problem, self.capacity, self.budget, progress)
            } else {
                overlap::plan(buffers, &problem, &permissions, self.capacity, self.budget, progress)
            };
        let outcome = match self.capacity {
            Some(capacity) if lower_bound > capacity => Outcome::Impossible,
            _ if size == lower_bound => Outcome::Optimal,
            Some(capacity) if size <= capacity => Outcome::Fits,
            _ if halt == Some(Halt::Stopped) => Outcome::Stopped,
            _ => Outcome::OutOfBudget,
        };
        Ok(Placement {
            offsets: problem.offsets_of(buffers, &offsets),
            size,
            lower_bound,
            outcome,
            work,
        })
    }
}

/// Why planning ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Outcome {
    /// No smaller plan exists, and this one fits the capacity if there is one.
    Optimal,
    /// The plan fits the capacity. A smaller one may exist.
    Fits,
    /// No plan fits the capacity. The one returned is valid, but larger.
    Impossible,
    /// The budget ran out before a plan fitted the capacity or, without one, was proved optimal.
    OutOfBudget,
    /// As `OutOfBudget`, but it was the progress callback that ended the search.
    Stopped,
}

/// What a [`Planner`] returns: an offset for every buffer, and what is proved about their size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    offsets: Vec<u64>,
    size: u64,
    lower_bound: u64,
    outcome: Outcome,
    work: u64,
}

impl Placement {
    /// The offsets, in the order of the buffers.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// Takes the offsets out of the plan.
    pub fn into_offsets(self) -> Vec<u64> {
        self.offsets
    }

    /// The arena size that the plan needs: the highest offset plus size.
    pub const fn size(&self) -> u64 {
        self.size
    }

    /// A size below which no plan exists: the [`max_load`](super::max_load), or more where more
    /// was proved.
    pub const fn lower_bound(&self) -> u64 {
        self.lower_bound
    }

    /// Whether no smaller plan exists. That can be so even if this one misses the capacity.
    pub const fn is_optimal(&self) -> bool {
        self.size == self.lower_bound
    }

    /// Why planning ended.
    pub const fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The units of work done, as a [`Budget`] counts them.
    pub const fn work(&self) -> u64 {
        self.work
    }
}
