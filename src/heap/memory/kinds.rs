//! Kinds of memory.

use core::ops::BitOr;

/// A set of up to 32 kinds of memory, whose meanings are yours: RAM that DMA can reach, fast RAM.
///
/// A [`Grant`](crate::Grant) says which kinds it is, and [`Heap::only`](crate::Heap::only) asks for them.
///
/// ```
/// use tensorheap::Kinds;
///
/// const DMA: Kinds = Kinds::bit(0);
/// const FAST: Kinds = Kinds::bit(1);
/// assert!((DMA | FAST).contains(DMA));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Kinds(u32);

impl Kinds {
    /// No kind in particular: what ordinary requests ask for.
    pub const NONE: Self = Self(0);

    /// Kind number `index`.
    ///
    /// # Panics
    /// If `index` is 32 or more. In a constant, that stops the build.
    pub const fn bit(index: u32) -> Self {
        assert!(index < u32::BITS, "Kinds::bit: there are 32 kinds");
        Self(1 << index)
    }

    /// The kinds whose bits are set in `bits`.
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// A bit for each kind.
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The kinds of both sets, as `|` gives them outside constants.
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether it has every kind of `other`.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}
