//! How much work the planner may do, and how much it has done.

/// How much work the planner may do.
///
/// Work is counted, not timed, so a budget gives the same plan on every run and every machine. A
/// unit is roughly a nanosecond on a desktop core. What a unit buys may change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Budget(u64);

impl Budget {
    /// One greedy plan and no search. Every budget allows this much.
    pub const GREEDY: Self = Self(0);
    /// Hundredths of a second on a desktop core: enough for most real networks.
    pub const BRIEF: Self = Self(20_000_000);
    /// About a second on a desktop core.
    pub const DEFAULT: Self = Self(1_000_000_000);
    /// Until the answer is proved, or the progress callback stops the search.
    pub const UNLIMITED: Self = Self(u64::MAX);

    /// A budget of `work` units.
    pub const fn new(work: u64) -> Self {
        Self(work)
    }

    /// The number of units.
    pub const fn work(self) -> u64 {
        self.0
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// How far planning has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Progress {
    /// The arena size of the best plan so far.
    pub size: u64,
    /// No plan is smaller than this.
    pub lower_bound: u64,
    /// The units of work done.
    pub work: u64,
}
