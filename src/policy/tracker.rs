//! [`AccessPatternTracker`]: how often each shape is asked for.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::cmp::Reverse;

use crate::util::share;

/// Counts accesses by shape, in bounded memory.
///
/// Counts are exact while there are no more shapes than its capacity. When a new shape finds it
/// full, it forgets the rarer half; a count is then a lower bound, and the total is still exact.
/// Recording a shape that it knows allocates nothing, and takes logarithmic time.
///
/// Results name a shape by its dimensions joined with `x`, as in `10x100`.
///
/// ```
/// use tensorheap::policy::AccessPatternTracker;
///
/// let mut tracker = AccessPatternTracker::new();
/// for shape in [[10, 100], [100, 10], [10, 100]] {
///     tracker.record_access(&shape);
/// }
/// assert_eq!(tracker.top_shapes(1), [("10x100".to_string(), 2)]);
/// ```
#[derive(Clone, Debug)]
pub struct AccessPatternTracker {
    counts: BTreeMap<Box<[usize]>, usize>,
    total: usize,
    capacity: usize,
}

impl AccessPatternTracker {
    /// How many shapes [`new`](Self::new) has room for.
    pub const DEFAULT_CAPACITY: usize = 1024;
    /// A shape with more dimensions than this counts only towards the total.
    pub const MAX_RANK: usize = 64;

    /// An empty tracker of the default capacity.
    pub const fn new() -> Self {
        Self::with_capacity(Self::DEFAULT_CAPACITY)
    }

    /// An empty tracker that remembers at most `shapes` shapes. It allocates as they arrive.
    pub const fn with_capacity(shapes: usize) -> Self {
        Self { counts: BTreeMap::new(), total: 0, capacity: shapes }
    }

    /// Counts one access to `shape`. Counts saturate.
    pub fn record_access(&mut self, shape: &[usize]) {
        self.total = self.total.saturating_add(1);
        if let Some(count) = self.counts.get_mut(shape) {
            *count = count.saturating_add(1);
        } else if shape.len() <= Self::MAX_RANK && self.capacity > 0 {
            if self.counts.len() >= self.capacity {
                self.forget_rarer_half();
            }
            self.counts.insert(shape.into(), 1);
        }
    }

    /// How often `shape` has been accessed.
    pub fn get_frequency(&self, shape: &[usize]) -> usize {
        self.counts.get(shape).copied().unwrap_or(0)
    }

    /// How many shapes it knows.
    pub fn num_unique_shapes(&self) -> usize {
        self.counts.len()
    }

    /// How many accesses have been recorded.
    pub fn total_accesses(&self) -> usize {
        self.total
    }

    /// The `n` commonest shapes and their counts. Ties are in the order of their dimensions.
    pub fn top_shapes(&self, n: usize) -> Vec<(String, usize)> {
        self.ranked().into_iter().take(n).map(|(shape, count)| (name(shape), count)).collect()
    }

    /// Each shape's share of all accesses.
    pub fn access_distribution(&self) -> BTreeMap<String, f64> {
        self.counts.iter().map(|(shape, &count)| (name(shape), share(count, self.total))).collect()
    }

    /// Forgets everything.
    pub fn clear(&mut self) {
        *self = Self::with_capacity(self.capacity);
    }

    /// Every shape and its count, in the order of `top_shapes`.
    pub(super) fn ranked(&self) -> Vec<(&[usize], usize)> {
        let mut all: Vec<_> = self.counts.iter().map(|(shape, &count)| (&**shape, count)).collect();
        all.sort_unstable_by_key(|&(shape, count)| (Reverse(count), shape));
        all
    }

    /// Forgetting half at once spreads the cost of the sort over many accesses.
    fn forget_rarer_half(&mut self) {
        let mut all: Vec<_> = core::mem::take(&mut self.counts).into_iter().collect();
        all.sort_by_key(|&(_, count)| Reverse(count));
        all.truncate(all.len() / 2);
        self.counts = all.into_iter().collect();
    }
}

impl Default for AccessPatternTracker {
    fn default() -> Self {
        Self::new()
    }
}

/// The dimensions joined with `x`.
pub(super) fn name(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}
