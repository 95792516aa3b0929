//! Why the heap refuses a request, a free or a region, and what its check can find.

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
    /// A heap that tracks its blocks was asked to reallocate something that is not one of them.
    /// [`HeapOptions::on_bad_free`](crate::HeapOptions::on_bad_free) hears why.
    BadBlock,
    /// The heap has no memory at all, or none of the kinds that were asked for. It needs a size, a
    /// region, or a [`grow`](crate::HeapOptions::grow) that grants some.
    NoMemory,
    /// The block would take its owner past its [`limit`](crate::HeapOptions::limit).
    OverLimit,
}

impl fmt::Display for AllocError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "the block is too large for any region of this heap",
            Self::Full => "the heap has no free run that is long enough for the block",
            Self::GaveUp => "a wait-free search of the heap found no room within its steps",
            Self::BadBlock => "the block to reallocate is not a live block of this size",
            Self::NoMemory => "the heap has been given no memory that could serve the request",
            Self::OverLimit => "the block would take its owner past its limit",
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

/// Why a [`Heap`](crate::Heap) that tracks its blocks refused a free. Nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum FreeError {
    /// The pointer is in none of this heap's regions.
    Foreign,
    /// The pointer is inside a live block, and not at its start.
    Inner,
    /// The memory there is free: the block was freed before, or never allocated.
    NotLive,
    /// The block is live, but the layout gives it another number of granules, or with guards
    /// another number of bytes.
    WrongSize,
}

impl fmt::Display for FreeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Foreign => "the pointer does not belong to this heap",
            Self::Inner => "the pointer is inside a block, and not at its start",
            Self::NotLive => "the block is already free",
            Self::WrongSize => "the block was allocated with another size",
        })
    }
}

impl Error for FreeError {}

/// What [`Heap::check`](crate::Heap::check) found wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum HeapFault {
    /// A granule is recorded as free in two places. A double free does that.
    FreeTwice,
    /// A granule is recorded as free, and as part of a live block.
    FreeAndLive,
    /// A granule is neither free nor part of a live block.
    Lost,
    /// A table names granules that no block can have reached.
    OutOfRange,
    /// Free memory is recorded where no search looks for it.
    HiddenRun,
    /// A running total differs from what the tables hold.
    Miscounted,
    /// A byte of the guard behind a live block has changed.
    Overflow,
    /// A byte of a freed block has changed.
    WriteAfterFree,
}

/// Damage to a heap, from [`Heap::check`](crate::Heap::check).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct CheckError {
    /// What is wrong.
    pub fault: HeapFault,
    /// The address of the granule or byte concerned. For [`HeapFault::Miscounted`] it is a
    /// region's first.
    pub address: usize,
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.fault {
            HeapFault::FreeTwice => "was freed twice",
            HeapFault::FreeAndLive => "is both free and in a live block",
            HeapFault::Lost => "is neither free nor in a live block",
            HeapFault::OutOfRange => "is in a table, though no block has reached it",
            HeapFault::HiddenRun => "is free, but hidden from searches",
            HeapFault::Miscounted => "begins a region whose totals are wrong",
            HeapFault::Overflow => "was written, though it is past the end of a block",
            HeapFault::WriteAfterFree => "was written after it was freed",
        };
        write!(f, "the heap's memory at {:#x} {what}", self.address)
    }
}

impl Error for CheckError {}
