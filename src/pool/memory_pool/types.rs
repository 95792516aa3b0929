//! The plain values that go in and out of a [`TensorMemoryPool`](super::TensorMemoryPool).

use core::alloc::Layout;

use crate::pool::{PoolError, backing};
use crate::tuning::pools::DEFAULT_ALIGN;
use crate::util::share;

/// One of the four sizes of slot.
///
/// Its own methods use the default sizes, which are given here. [`SizeClasses`] sets others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum SizeClass {
    /// Up to 4 KiB.
    Small,
    /// Up to 64 KiB.
    Medium,
    /// Up to 1 MiB.
    Large,
    /// Up to 16 MiB.
    Huge,
}

impl SizeClass {
    pub(super) const ALL: [Self; 4] = [Self::Small, Self::Medium, Self::Large, Self::Huge];

    /// The smallest class that holds `bytes`. It is `Huge` if none does; a pool refuses that request.
    pub const fn classify(bytes: u64) -> Self {
        SizeClasses::DEFAULT.classify(bytes)
    }

    /// The bytes in a slot of this class.
    pub const fn bucket_size(&self) -> u64 {
        SizeClasses::DEFAULT.bucket_size(*self)
    }
}

/// The sizes and the alignment of a pool's four classes.
///
/// ```
/// use tensorheap::pool::{SizeClass, SizeClasses, TensorMemoryPool};
///
/// // For a microcontroller with 64 KiB.
/// let classes = SizeClasses::new([64, 256, 1024, 4096], 8)?;
/// assert_eq!(classes.classify(300), SizeClass::Large);
///
/// let pool = TensorMemoryPool::with_classes(12, classes)?;
/// pool.try_allocate(300, 0)?;
/// assert_eq!(pool.stats().wasted_bytes, 1024 - 300);
/// # Ok::<(), tensorheap::PoolError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeClasses {
    /// Rising from above zero. The last makes a valid `Layout` with `alignment`.
    sizes: [usize; 4],
    alignment: usize,
}

impl SizeClasses {
    /// 4 KiB, 64 KiB, 1 MiB and 16 MiB, aligned to 64 bytes.
    pub const DEFAULT: Self =
        Self { sizes: [1 << 12, 1 << 16, 1 << 20, 1 << 24], alignment: DEFAULT_ALIGN };

    /// Classes of these sizes in bytes, smallest first. Slots are aligned and padded to `alignment`.
    ///
    /// # Errors
    /// `ZeroSize`, `ClassesNotRising`, `BadAlignment` or `SizeOverflow`.
    pub const fn new(sizes: [usize; 4], alignment: usize) -> Result<Self, PoolError> {
        let [small, medium, large, huge] = sizes;
        if small == 0 {
            return Err(PoolError::ZeroSize);
        }
        if small >= medium || medium >= large || large >= huge {
            return Err(PoolError::ClassesNotRising);
        }
        match backing::layout(huge, alignment) {
            Ok(_) => Ok(Self { sizes, alignment }),
            Err(error) => Err(error),
        }
    }

    /// The smallest class that holds `bytes`, or `Huge` if none does.
    #[inline]
    pub const fn classify(&self, bytes: u64) -> SizeClass {
        match self.sizes {
            [small, ..] if bytes <= small as u64 => SizeClass::Small,
            [_, medium, ..] if bytes <= medium as u64 => SizeClass::Medium,
            [.., large, _] if bytes <= large as u64 => SizeClass::Large,
            _ => SizeClass::Huge,
        }
    }

    /// The bytes in a slot of `class`.
    #[inline]
    pub const fn bucket_size(&self, class: SizeClass) -> u64 {
        self.sizes[class as usize] as u64
    }

    pub(super) fn layout(&self, class: SizeClass) -> Layout {
        // SAFETY: `new` checked the alignment with the largest size.
        unsafe { Layout::from_size_align_unchecked(self.sizes[class as usize], self.alignment) }
            .pad_to_align()
    }
}

impl Default for SizeClasses {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// A copy of what the pool knew about one slot at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PoolSlot {
    /// The slot's current id: `epoch << 32 | index`.
    pub slot_id: u64,
    /// Its class.
    pub size_class: SizeClass,
    /// The bytes that its latest holder asked for, which are at most the class's size.
    pub allocated_bytes: u64,
    /// Whether it is allocated.
    pub in_use: bool,
    /// The latest tick at which it was allocated or freed. It never goes back.
    pub last_used_tick: u64,
}

/// The counts of a [`TensorMemoryPool`](super::TensorMemoryPool).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct MemoryPoolStats {
    /// Slots that have memory.
    pub total_slots: usize,
    /// Slots that are allocated.
    pub in_use_slots: usize,
    /// Slots that are idle.
    pub free_slots: usize,
    /// The class sizes of all slots, idle ones too.
    pub total_allocated_bytes: u64,
    /// Class size less bytes asked for, over the slots in use.
    pub wasted_bytes: u64,
}

impl MemoryPoolStats {
    /// Slots in use over all slots, or 0 if there are none.
    pub fn utilization(&self) -> f64 {
        share(self.in_use_slots, self.total_slots)
    }
}
