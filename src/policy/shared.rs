//! [`SharedAccessTracker`]: a tracker that threads share without waiting.

use core::sync::atomic::Ordering::Relaxed;

use spin::mutex::SpinMutex;

use super::AccessPatternTracker;
use crate::sync::{Word, const_unless_loom, try_with_lock};

/// An [`AccessPatternTracker`] behind a lock that nobody waits for: a call that finds it held
/// gives up at once, so under contention the counts are a sample.
///
/// The first access to a shape calls the global allocator.
///
/// ```
/// use tensorheap::policy::SharedAccessTracker;
///
/// static SHAPES: SharedAccessTracker = SharedAccessTracker::new();
///
/// std::thread::spawn(|| SHAPES.record_access(&[64, 64])).join().unwrap();
/// assert_eq!(SHAPES.try_with(|tracker| tracker.get_frequency(&[64, 64])), Some(1));
/// ```
#[derive(Debug)]
pub struct SharedAccessTracker {
    tracker: SpinMutex<AccessPatternTracker>,
    skipped: Word,
}

impl SharedAccessTracker {
    const_unless_loom! {
        /// An empty tracker of the default capacity.
        pub const fn new() -> Self {
            Self::with_capacity(AccessPatternTracker::DEFAULT_CAPACITY)
        }
    }

    const_unless_loom! {
        /// An empty tracker that remembers at most `shapes` shapes.
        pub const fn with_capacity(shapes: usize) -> Self {
            let tracker = SpinMutex::new(AccessPatternTracker::with_capacity(shapes));
            Self { tracker, skipped: Word::new(0) }
        }
    }

    /// Counts one access to `shape`, unless another call has the tracker. Says whether it did.
    pub fn record_access(&self, shape: &[usize]) -> bool {
        let recorded = self.try_with(|tracker| tracker.record_access(shape)).is_some();
        if !recorded {
            self.skipped.fetch_add(1, Relaxed);
        }
        recorded
    }

    /// Lends the tracker to `use_it`, unless another call has it. Accesses meanwhile are skipped.
    pub fn try_with<R>(&self, use_it: impl FnOnce(&mut AccessPatternTracker) -> R) -> Option<R> {
        try_with_lock(&self.tracker, use_it)
    }

    /// How many accesses were skipped. It wraps.
    pub fn skipped(&self) -> usize {
        self.skipped.load(Relaxed)
    }

    /// The tracker itself.
    pub fn into_inner(self) -> AccessPatternTracker {
        self.tracker.into_inner()
    }
}

impl Default for SharedAccessTracker {
    fn default() -> Self {
        Self::new()
    }
}
