//! What a policy may read and set in a [`TensorPool`].

use super::{Class, TensorPool};
use crate::pool::Backing;

/// A pool, whatever its allocator and size.
pub(crate) trait Control: Sync {
    /// How many classes the pool has.
    fn classes(&self) -> usize;

    /// How often `class` has been asked for, modulo a word.
    fn requests(&self, class: Class) -> usize;

    /// Lets `class` keep `limit` idle buffers, or the configured number if that is less. Frees
    /// those that it may no longer keep, and returns their bytes.
    fn set_limit(&self, class: Class, limit: usize) -> usize;
}

impl<A: Backing + Sync + ?Sized, const CLASSES: usize, const DEPTH: usize> Control
    for TensorPool<'_, A, CLASSES, DEPTH>
{
    fn classes(&self) -> usize {
        self.rounding.classes
    }

    fn requests(&self, class: Class) -> usize {
        self.accounting.requests(class)
    }

    fn set_limit(&self, class: Class, limit: usize) -> usize {
        self.idle().set_limit(class, limit);
        self.trim(class, limit)
    }
}
