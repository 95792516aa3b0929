//! [`Steering`]: a policy applied to a pool.

use alloc::vec::Vec;
use core::fmt;

use super::PoolingPolicy;
use crate::pool::Backing;
use crate::pool::tensor_pool::{Class, Control};
use crate::util::share;
use crate::{Heap, HeapOptions, TensorPool};

/// After this many updates in a row without a request, a class's count of requests goes back to 0.
const QUIET_UPDATES: u8 = 8;

/// A measure of how much memory is left: a [`&Heap`](Heap), or a function that returns the ratio.
pub trait MemoryPressure {
    /// The share of memory that is free, from 0 to 1. NaN leaves a policy as it is.
    fn available_memory_ratio(&mut self) -> f64;
}

impl<F: FnMut() -> f64> MemoryPressure for F {
    fn available_memory_ratio(&mut self) -> f64 {
        self()
    }
}

/// From [`Heap::stats`]. A pool's idle buffers count as used.
impl<const N: usize, O: HeapOptions> MemoryPressure for &Heap<N, O> {
    fn available_memory_ratio(&mut self) -> f64 {
        let stats = self.stats();
        share(stats.free, stats.used + stats.free)
    }
}

impl PoolingPolicy {
    /// A handle that applies this policy to `pool` each time that its
    /// [`update`](Steering::update) is called. Before the first update, nothing changes.
    pub fn attach<'p, A, P, const CLASSES: usize, const DEPTH: usize>(
        &self,
        pool: &'p TensorPool<'_, A, CLASSES, DEPTH>,
        pressure: P,
    ) -> Steering<'p, P>
    where
        A: Backing + Sync + ?Sized,
        P: MemoryPressure,
    {
        let demand = alloc::vec![Demand::default(); pool.classes()];
        Steering { pool, base: self.clone(), pressure, demand }
    }
}

/// A [`PoolingPolicy`] attached to a [`TensorPool`]. Call [`update`](Self::update) after each
/// inference.
///
/// The pool never calls the policy: it only reads the limits that an update wrote. Those decide
/// what is kept, never how a request is rounded, so they may change while buffers are out. Dropping
/// the handle lifts them. If a pool has two handles, each update overwrites the other's limits.
///
/// ```
/// use std::cell::Cell;
/// use tensorheap::TensorPool;
/// use tensorheap::policy::PoolingPolicy;
///
/// let (pool, free) = (TensorPool::default(), Cell::new(0.4));
/// let mut steering = PoolingPolicy::default().attach(&pool, || free.get());
///
/// drop([pool.acquire(65_536)?, pool.acquire(65_536)?]);
/// assert_eq!(steering.update().freed_bytes, 0);
///
/// free.set(0.1);
/// assert_eq!(steering.update().freed_bytes, 2 * 65_536);
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
pub struct Steering<'p, P> {
    pool: &'p dyn Control,
    base: PoolingPolicy,
    pressure: P,
    /// By class.
    demand: Vec<Demand>,
}

/// What one [`Steering::update`] saw and did.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct SteeringUpdate {
    /// The share of memory that was free before it.
    pub available_memory_ratio: f64,
    /// The base policy under that pressure.
    pub policy: PoolingPolicy,
    /// The bytes of idle buffers that it gave back.
    pub freed_bytes: usize,
}

impl<P: MemoryPressure> Steering<'_, P> {
    /// Reads the pressure and the pool's request counts, sets what each class may keep, and frees
    /// what it may not.
    ///
    /// The policy in force is the base one [with that pressure](PoolingPolicy::with_memory_pressure),
    /// so updates do not compound. A class keeps buffers if it serves some size within the policy's
    /// limits and has had `min_frequency` requests. Its count starts again after eight updates in a
    /// row without one.
    ///
    /// While memory is short, even a policy that is not adaptive tightens. Only the requests since the
    /// last update then count, and a class keeps one buffer at most. A threshold of 0 turns that off.
    ///
    /// Other calls on the pool may run meanwhile, and never wait for it. It allocates nothing.
    pub fn update(&mut self) -> SteeringUpdate {
        let available_memory_ratio = self.pressure.available_memory_ratio();
        let policy = self.base.under_pressure(available_memory_ratio);
        let is_short = self.base.is_short(available_memory_ratio);
        let (mut freed_bytes, mut smallest) = (0, 0);
        for (class, demand) in (0..).map(Class).zip(&mut self.demand) {
            let recent = demand.observe(self.pool.requests(class));
            let (frequency, limit) =
                if is_short { (recent, 1) } else { (demand.count, usize::MAX) };
            let fits =
                smallest.max(policy.min_size_bytes) <= class.size().min(policy.max_size_bytes);
            let qualifies = fits && frequency >= policy.min_frequency;
            freed_bytes += self.pool.set_limit(class, if qualifies { limit } else { 0 });
            smallest = class.size() + 1;
        }
        SteeringUpdate { available_memory_ratio, policy, freed_bytes }
    }
}

impl<P> Steering<'_, P> {
    /// The base policy.
    pub fn policy(&self) -> &PoolingPolicy {
        &self.base
    }

    /// Replaces the base policy, from the next update on. The request counts are kept.
    pub fn set_policy(&mut self, policy: PoolingPolicy) {
        self.base = policy;
    }
}

impl<P> Drop for Steering<'_, P> {
    fn drop(&mut self) {
        for class in 0..self.demand.len() {
            self.pool.set_limit(Class(class), usize::MAX);
        }
    }
}

impl<P> fmt::Debug for Steering<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steering").field("policy", &self.base).finish_non_exhaustive()
    }
}

/// The requests for one class.
#[derive(Clone, Default)]
struct Demand {
    /// The pool's wrapping count at the last update.
    seen: usize,
    /// Requests since the count was last reset.
    count: usize,
    /// Updates since its last request, up to `QUIET_UPDATES`.
    quiet: u8,
}

impl Demand {
    /// Records the pool's count of requests, and returns how many are new since the last update.
    fn observe(&mut self, requests: usize) -> usize {
        let recent = requests.wrapping_sub(self.seen);
        self.seen = requests;
        self.quiet = if recent == 0 { (self.quiet + 1).min(QUIET_UPDATES) } else { 0 };
        self.count =
            if self.quiet == QUIET_UPDATES { 0 } else { self.count.saturating_add(recent) };
        recent
    }
}
