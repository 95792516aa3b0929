//! How hard a manager searches.

use crate::plan::Budget;

/// How hard an [`AdaptiveMemoryManager`](super::AdaptiveMemoryManager) searches for a small arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AllocationStrategy {
    /// Searches for the least memory, within [`Budget::DEFAULT`].
    Conservative,
    /// Searches briefly, within [`Budget::BRIEF`].
    Balanced,
    /// Takes the first greedy plan, which is the fastest.
    Aggressive,
    /// Takes the first of `Aggressive`, `Balanced` and `Conservative` that fits what is left of
    /// the limit.
    Adaptive,
}

impl AllocationStrategy {
    /// The searches to try, in turn.
    pub(super) fn attempts(self) -> &'static [(Self, Budget)] {
        const ALL: &[(AllocationStrategy, Budget)] = &[
            (AllocationStrategy::Aggressive, Budget::GREEDY),
            (AllocationStrategy::Balanced, Budget::BRIEF),
            (AllocationStrategy::Conservative, Budget::DEFAULT),
        ];
        match self {
            Self::Aggressive => &ALL[..1],
            Self::Balanced => &ALL[1..2],
            Self::Conservative => &ALL[2..],
            Self::Adaptive => ALL,
        }
    }
}
