//! [`PoolingRecommender`]: which of the recorded shapes a policy would pool.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::tracker::name;
use super::{AccessPatternTracker, PoolingPolicy};
use crate::util::share;

/// Records allocations by shape, and says which shapes a policy would pool.
///
/// Its memory is bounded as an [`AccessPatternTracker`]'s is.
///
/// ```
/// use tensorheap::policy::PoolingRecommender;
///
/// let mut recommender = PoolingRecommender::new();
/// for shape in [[64, 64], [64, 64], [64, 64], [2, 2]] {
///     recommender.record_allocation(&shape);
/// }
/// let report = recommender.generate_report(4);
/// assert_eq!(report.recommended_shapes, ["64x64"]);
/// assert_eq!(report.potential_hit_rate, 0.5);
/// println!("{report}");
/// ```
#[derive(Clone, Debug, Default)]
pub struct PoolingRecommender {
    policy: PoolingPolicy,
    tracker: AccessPatternTracker,
}

impl PoolingRecommender {
    /// A recommender with the default policy.
    pub const fn new() -> Self {
        Self::with_policy(PoolingPolicy::new())
    }

    /// A recommender with `policy`.
    pub const fn with_policy(policy: PoolingPolicy) -> Self {
        Self::with_tracker(policy, AccessPatternTracker::new())
    }

    /// A recommender that goes on from the counts in `tracker`, and has its capacity.
    pub const fn with_tracker(policy: PoolingPolicy, tracker: AccessPatternTracker) -> Self {
        Self { policy, tracker }
    }

    /// Counts one allocation of `shape`.
    pub fn record_allocation(&mut self, shape: &[usize]) {
        self.tracker.record_access(shape);
    }

    /// Forgets the allocations and keeps the policy.
    pub fn clear(&mut self) {
        self.tracker.clear();
    }

    /// The shapes that pass the policy's tests of size and frequency, the commonest first.
    pub fn recommend_shapes(&self, elem_size: usize) -> Vec<String> {
        self.recommended(elem_size).map(|(shape, _)| name(shape)).collect()
    }

    /// A summary, for elements of `elem_size` bytes.
    pub fn generate_report(&self, elem_size: usize) -> PoolingReport {
        let recommended_shapes = self.recommend_shapes(elem_size);
        let hits = self.recommended(elem_size).map(|(_, count)| count - 1);
        let total_accesses = self.tracker.total_accesses();
        PoolingReport {
            total_shapes_accessed: self.tracker.num_unique_shapes(),
            total_accesses,
            recommended_shapes_count: recommended_shapes.len(),
            recommended_shapes,
            top_10_shapes: self.tracker.top_shapes(10),
            policy: self.policy.clone(),
            potential_hit_rate: share(hits.fold(0, usize::saturating_add), total_accesses),
        }
    }

    fn recommended(&self, elem_size: usize) -> impl Iterator<Item = (&[usize], usize)> {
        self.tracker.ranked().into_iter().filter(move |&(shape, count)| {
            self.policy.should_pool_with_frequency(shape, elem_size, count)
        })
    }
}

/// What a [`PoolingRecommender`] found. `Display` writes it as a few lines of text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PoolingReport {
    /// How many different shapes were allocated.
    pub total_shapes_accessed: usize,
    /// How many allocations there were.
    pub total_accesses: usize,
    /// The length of `recommended_shapes`.
    pub recommended_shapes_count: usize,
    /// The shapes that the policy would pool, the commonest first.
    pub recommended_shapes: Vec<String>,
    /// The ten commonest shapes and their counts, recommended or not.
    pub top_10_shapes: Vec<(String, usize)>,
    /// The policy that judged them.
    pub policy: PoolingPolicy,
    /// The share of allocations that a pool could at best have served: those of recommended shapes,
    /// less the first of each.
    pub potential_hit_rate: f64,
}

impl PoolingReport {
    /// Writes the report to standard output (feature `std`).
    #[cfg(feature = "std")]
    pub fn print(&self) {
        std::println!("{self}");
    }
}

impl fmt::Display for PoolingReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Accesses: {}", self.total_accesses)?;
        writeln!(f, "Shapes: {}", self.total_shapes_accessed)?;
        writeln!(f, "Recommended: {}", self.recommended_shapes_count)?;
        writeln!(f, "Potential hit rate: {:.1}%", 100.0 * self.potential_hit_rate)?;
        writeln!(f, "Commonest shapes (✓ recommended):")?;
        for (shape, count) in &self.top_10_shapes {
            let tick = if self.recommended_shapes.contains(shape) { '✓' } else { ' ' };
            writeln!(f, "  {tick} {}: {count}", if shape.is_empty() { "scalar" } else { shape })?;
        }
        let PoolingPolicy { min_size_bytes: min, max_size_bytes: max, min_frequency, .. } =
            self.policy;
        write!(f, "Policy: {min} to {max} bytes, at least {min_frequency} accesses")
    }
}
