//! A block's status, as users see it.

/// What a block is being used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum BlockStatus {
    /// Ready to be allocated or reserved.
    Free,
    /// In use.
    Allocated,
    /// Set aside for an owner.
    Reserved,
}
