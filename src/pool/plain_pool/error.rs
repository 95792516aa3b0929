//! The ways in which a [`Pool`](super::Pool) refuses.

use core::error::Error;
use core::fmt;

/// The pool had no block to give. Holds the value that was to go in it.
///
/// It is non-exhaustive, so match `Err(full)` and call [`into_inner`](Self::into_inner): the
/// pattern `Full(value)` does not compile.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Full<T>(pub T);

impl<T> Full<T> {
    /// The value that was to go in the pool.
    pub fn into_inner(self) -> T {
        self.0
    }
}

// Without the value, so that `unwrap` and `?` work for every `T`.
impl<T> fmt::Debug for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Full(..)")
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for Full<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Full(..)");
    }
}

impl<T> fmt::Display for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the pool has no free block")
    }
}

impl<T> Error for Full<T> {}

/// Why [`Pool::from_raw`](super::Pool::from_raw) refused a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum FromRawError {
    /// It points outside this pool's blocks.
    Foreign,
    /// It points into a block, but not at its start.
    InsideBlock,
    /// The block is free or has a box: the pointer was taken back already, or never given out.
    NotRaw,
}

impl fmt::Display for FromRawError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Foreign => "the pointer is not from this pool",
            Self::InsideBlock => "the pointer is not at the start of a block",
            Self::NotRaw => "the block is not out as a raw pointer: it is free or has a box",
        })
    }
}

impl Error for FromRawError {}
