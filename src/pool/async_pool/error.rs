//! Why a task cannot wait.

use core::error::Error;
use core::fmt;

/// Why a task cannot wait for a block of an [`AsyncPool`](super::AsyncPool). Holds the value that was
/// to go in the block.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitError<T = ()> {
    /// No block is free, and `WAITERS` tasks are waiting already. With the feature `alloc`, the global
    /// allocator has no room for more.
    TooManyWaiters(T),
    /// The reserve is the whole pool, so no block would ever do.
    ReserveTooLarge(T),
}

impl WaitError {
    pub(super) fn with<T>(self, value: T) -> WaitError<T> {
        match self {
            Self::TooManyWaiters(()) => WaitError::TooManyWaiters(value),
            Self::ReserveTooLarge(()) => WaitError::ReserveTooLarge(value),
        }
    }
}

impl<T> WaitError<T> {
    /// The value that was to go in the pool.
    pub fn into_inner(self) -> T {
        let (Self::TooManyWaiters(value) | Self::ReserveTooLarge(value)) = self;
        value
    }

    /// Without the value, so that `unwrap` and `?` work for every `T`.
    fn name(&self) -> &'static str {
        match self {
            Self::TooManyWaiters(_) => "TooManyWaiters(..)",
            Self::ReserveTooLarge(_) => "ReserveTooLarge(..)",
        }
    }
}

impl<T> fmt::Debug for WaitError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for WaitError<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}", self.name());
    }
}

impl<T> fmt::Display for WaitError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooManyWaiters(_) => {
                "the pool has no room for another waiting task: raise WAITERS"
            }
            Self::ReserveTooLarge(_) => "the reserve leaves no block to wait for",
        })
    }
}

impl<T> Error for WaitError<T> {}
