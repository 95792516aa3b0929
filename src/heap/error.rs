//! Why the heap refuses a request or a region.

use core::error::Error;
use core::fmt;

/// Why a [`Heap`](crate::Heap) refused a request. Nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum AllocError {
    /// No region could hold the block at its alignment, even if it were empty.
    TooLarge,
    /// No region has a free run for the block now.
    Full,
    /// [`Heap::allocate_wait_free`](crate::Heap::allocate_wait_free) used up its steps. A full
    /// search might succeed.
    GaveUp,
}

impl fmt::Display for AllocError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "the block is too large for any region of this heap",
            Self::Full => "the heap has no free run that is long enough for the block",
            Self::GaveUp => "a wait-free search of the heap found no room within its steps",
        })
    }
}

impl Error for AllocError {}

/// Why a [`Heap`](crate::Heap) refused a region. Nothing was written to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum RegionError {
    /// It starts at address 0. If there really is RAM there, start one byte later.
    Null,
    /// It reaches the end of the address space, or is longer than `isize::MAX` bytes.
    WrapsAround,
    /// It has no room for a single block.
    TooSmall,
    /// The separate space for its bookkeeping is too short.
    #[non_exhaustive]
    BookkeepingTooSmall {
        /// A length in bytes that is enough at any address.
        needed: usize,
    },
    /// It overlaps its own bookkeeping, a region or bookkeeping that was added before, or the heap.
    Overlaps,
}

impl fmt::Display for RegionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("the region starts at address 0"),
            Self::WrapsAround => f.write_str("the region wraps around the address space"),
            Self::TooSmall => f.write_str("the region is too small to hold a block"),
            Self::BookkeepingTooSmall { needed } => {
                write!(f, "the region needs {needed} bytes for its bookkeeping")
            }
            Self::Overlaps => f.write_str("the region overlaps memory that the heap already uses"),
        }
    }
}

impl Error for RegionError {}
