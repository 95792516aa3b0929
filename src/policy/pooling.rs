//! [`PoolingPolicy`] and its presets.

use crate::util::shape_product;

/// The default policy's `min_size_bytes`.
pub const DEFAULT_MIN_POOL_SIZE_BYTES: usize = 4 << 10;
/// The default policy's `max_size_bytes`.
pub const DEFAULT_MAX_POOL_SIZE_BYTES: usize = 64 << 20;
/// The default policy's `min_frequency`.
pub const DEFAULT_MIN_ACCESS_FREQUENCY: usize = 2;

/// With more than this share of memory available, an adaptive policy relaxes.
const PLENTY: f64 = 0.5;

/// Which buffers are worth keeping for reuse.
///
/// | Preset | Sizes | `min_frequency` | Threshold | Adaptive |
/// |---|---|--:|--:|---|
/// | [`new`](Self::new) | 4 KiB to 64 MiB | 2 | 0.2 | yes |
/// | [`conservative`](Self::conservative) | 16 KiB to 32 MiB | 5 | 0.3 | no |
/// | [`aggressive`](Self::aggressive) | 1 KiB to 128 MiB | 1 | 0.1 | yes |
/// | [`memory_constrained`](Self::memory_constrained) | 8 KiB to 16 MiB | 3 | 0.4 | no |
///
/// It is a plain value: no call fails, allocates or waits.
///
/// ```
/// use tensorheap::policy::PoolingPolicy;
///
/// let policy = PoolingPolicy::default();
/// assert!(policy.should_pool(&[32, 32], 4));
/// // With a tenth of memory left, 4 KiB is no longer worth keeping.
/// assert!(!policy.with_memory_pressure(0.1).should_pool(&[32, 32], 4));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PoolingPolicy {
    /// The smallest buffer to keep, in bytes.
    pub min_size_bytes: usize,
    /// The largest buffer to keep, in bytes.
    pub max_size_bytes: usize,
    /// How often a buffer must have been asked for.
    pub min_frequency: usize,
    /// Memory is short when less than this share of it, from 0 to 1, is available.
    pub memory_pressure_threshold: f64,
    /// Whether [`with_memory_pressure`](Self::with_memory_pressure) changes the limits. An
    /// [attached](Self::attach) policy tightens below its threshold either way.
    pub adaptive: bool,
}

impl PoolingPolicy {
    /// The default policy.
    pub const fn new() -> Self {
        Self {
            min_size_bytes: DEFAULT_MIN_POOL_SIZE_BYTES,
            max_size_bytes: DEFAULT_MAX_POOL_SIZE_BYTES,
            min_frequency: DEFAULT_MIN_ACCESS_FREQUENCY,
            memory_pressure_threshold: 0.2,
            adaptive: true,
        }
    }

    /// Keeps only large buffers that are asked for often.
    pub const fn conservative() -> Self {
        Self {
            min_size_bytes: 16 << 10,
            max_size_bytes: 32 << 20,
            min_frequency: 5,
            memory_pressure_threshold: 0.3,
            adaptive: false,
        }
    }

    /// Keeps most buffers.
    pub const fn aggressive() -> Self {
        Self {
            min_size_bytes: 1 << 10,
            max_size_bytes: 128 << 20,
            min_frequency: 1,
            memory_pressure_threshold: 0.1,
            adaptive: true,
        }
    }

    /// Keeps little memory idle.
    pub const fn memory_constrained() -> Self {
        Self {
            min_size_bytes: 8 << 10,
            max_size_bytes: 16 << 20,
            min_frequency: 3,
            memory_pressure_threshold: 0.4,
            adaptive: false,
        }
    }

    /// Whether a tensor of `shape`, with `elem_size` bytes to an element, is within the size limits.
    ///
    /// An empty shape is one element. A size that overflows is not within any limits.
    pub fn should_pool(&self, shape: &[usize], elem_size: usize) -> bool {
        shape_product(shape, elem_size)
            .is_some_and(|bytes| (self.min_size_bytes..=self.max_size_bytes).contains(&bytes))
    }

    /// [`should_pool`](Self::should_pool), for a shape that has been asked for `frequency` times.
    pub fn should_pool_with_frequency(
        &self,
        shape: &[usize],
        elem_size: usize,
        frequency: usize,
    ) -> bool {
        frequency >= self.min_frequency && self.should_pool(shape, elem_size)
    }

    /// This policy as it should be when `available_memory_ratio` of memory, from 0 to 1, is free.
    ///
    /// | If the policy is adaptive, and the ratio is | Minimum size | Maximum size | Frequency |
    /// |---|---|---|---|
    /// | below the threshold | doubles | halves | rises by 2 |
    /// | else above 0.5 | falls by 1 KiB | doubles | stays |
    ///
    /// Any other case, NaN too, changes nothing. Chained calls compound, but the numbers saturate,
    /// and the two sizes stop where they meet.
    #[must_use]
    pub fn with_memory_pressure(&self, available_memory_ratio: f64) -> Self {
        if self.adaptive { self.under_pressure(available_memory_ratio) } else { self.clone() }
    }

    /// The policy that a pool follows at this ratio. It tightens whether or not it is adaptive.
    pub(super) fn under_pressure(&self, available_memory_ratio: f64) -> Self {
        let (min, max, mut new) = (self.min_size_bytes, self.max_size_bytes, self.clone());
        if self.is_short(available_memory_ratio) {
            new.min_size_bytes = min.saturating_mul(2).min(max);
            new.max_size_bytes = (max / 2).max(new.min_size_bytes);
            new.min_frequency = self.min_frequency.saturating_add(2);
        } else if self.adaptive && available_memory_ratio > PLENTY {
            new.min_size_bytes = min.saturating_sub(1 << 10);
            new.max_size_bytes = max.saturating_mul(2);
        }
        new
    }

    pub(super) fn is_short(&self, available_memory_ratio: f64) -> bool {
        available_memory_ratio < self.memory_pressure_threshold
    }
}

impl Default for PoolingPolicy {
    fn default() -> Self {
        Self::new()
    }
}
