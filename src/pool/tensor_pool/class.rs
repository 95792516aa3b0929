//! Size classes, and the configuration that decides which of them a pool has.

use core::alloc::Layout;

use crate::tuning::pools::DEFAULT_ALIGN;
use crate::util::min;

/// How many buckets double in size, from 256 bytes to 32 KiB. Later ones grow by quarters.
pub const NUM_BUCKETS: usize = 8;

/// The bucket whose buffers are the smallest that hold `size` bytes.
///
/// Bucket `k` below [`NUM_BUCKETS`] holds `256 << k` bytes. Then there are four buckets to each
/// doubling (40, 48, 56 and 64 KiB, and so on), so rounding adds less than a quarter.
///
/// ```
/// use tensorheap::pool::bucket_for;
///
/// assert_eq!([0, 256, 257, 32_768, 32_769].map(bucket_for), [0, 0, 1, 7, 8]);
/// ```
pub const fn bucket_for(size: usize) -> usize {
    Class::holding(size).0.saturating_sub(Class::FIRST_BUCKET.0)
}

/// A size class. The four smallest serve only `GlobalAlloc`; the rest are the buckets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Class(pub(crate) usize);

impl Class {
    const SMALLEST_SHIFT: u32 = 4;
    pub(super) const FIRST_BUCKET: Self = Self(4);
    const FIRST_QUARTER: usize = Self::FIRST_BUCKET.0 + NUM_BUCKETS;
    const LAST_DOUBLING_SHIFT: u32 = Self::SMALLEST_SHIFT + Self::FIRST_QUARTER as u32 - 1;
    /// No class is larger, so that every class has a valid `Layout`.
    const LARGEST_SIZE: usize = 1 << (usize::BITS - 2);

    /// The smallest class that holds `size` bytes.
    #[inline]
    const fn holding(size: usize) -> Self {
        let last = size.saturating_sub(1) | ((1 << Self::SMALLEST_SHIFT) - 1);
        let shift = usize::BITS - 1 - last.leading_zeros();
        if shift < Self::LAST_DOUBLING_SHIFT {
            return Self((shift + 1 - Self::SMALLEST_SHIFT) as usize);
        }
        let quarter = (last >> (shift - 2)) & 3;
        Self(Self::FIRST_QUARTER + (shift - Self::LAST_DOUBLING_SHIFT) as usize * 4 + quarter)
    }

    /// The bytes in a buffer of this class, which is one of a pool's.
    #[inline]
    pub(crate) const fn size(self) -> usize {
        match self.0.checked_sub(Self::FIRST_QUARTER) {
            None => 1 << (self.0 as u32 + Self::SMALLEST_SHIFT),
            Some(step) => (5 + step % 4) << (Self::LAST_DOUBLING_SHIFT - 2 + (step / 4) as u32),
        }
    }
}

/// The limits of a [`TensorPool`](super::TensorPool). Set some and take the rest from `DEFAULT`.
///
/// ```
/// use tensorheap::TensorPoolConfig;
///
/// const SMALL: TensorPoolConfig =
///     TensorPoolConfig { max_per_bucket: 2, max_idle_bytes: 8192, ..TensorPoolConfig::DEFAULT };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorPoolConfig {
    /// The most idle buffers in each bucket, up to the pool's `DEPTH`. The default is 16.
    pub max_per_bucket: usize,
    /// The pool has the classes up to the one that holds this many bytes. Larger requests go
    /// straight to the backing allocator, unrounded. The default is 128 MiB.
    pub max_size_bytes: usize,
    /// The most bytes in all idle buffers together. The default is 256 MiB, and stands for a quarter of
    /// the allocator if that is less and the allocator holds its own memory, as a `Heap<N>` does. Any
    /// other value is taken as it is.
    pub max_idle_bytes: usize,
    /// The alignment of buffers, a power of two. The default is 64.
    pub alignment: usize,
}

impl TensorPoolConfig {
    /// The defaults, for use in a `const` or `static`.
    pub const DEFAULT: Self = Self {
        max_per_bucket: 16,
        max_size_bytes: 128 << 20,
        max_idle_bytes: 256 << 20,
        alignment: DEFAULT_ALIGN,
    };

    /// How many size classes this needs: the `CLASSES` of a pool that is
    /// [sized to fit](super::TensorPool::sized_in).
    pub const fn classes(&self) -> usize {
        if Layout::from_size_align(Class::LARGEST_SIZE, self.alignment).is_err() {
            return 0;
        }
        Class::holding(min(self.max_size_bytes, Class::LARGEST_SIZE)).0 + 1
    }
}

impl Default for TensorPoolConfig {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Which requests a pool rounds, and to what. It never changes, so a buffer is freed as it was made.
#[derive(Clone, Copy)]
pub(super) struct Rounding {
    /// Each class below this makes a valid `Layout` with `alignment`.
    pub(super) classes: usize,
    alignment: usize,
}

impl Rounding {
    /// What the classes below the first bucket are aligned to, at most: as much as `malloc` gives.
    const SMALL_ALIGN: usize = 16;

    pub(super) const fn new(config: &TensorPoolConfig, most_classes: usize) -> Self {
        Self { classes: min(config.classes(), most_classes), alignment: config.alignment }
    }

    /// The class that serves `request`, if any, and the layout that the backing allocator sees.
    #[inline]
    pub(super) fn round(self, request: Layout) -> (Option<Class>, Layout) {
        let class = Class::holding(request.size());
        match self.layout(class) {
            Some(layout) if request.align() <= layout.align() => (Some(class), layout),
            _ => (None, request),
        }
    }

    /// The layout of `class`, if the pool has it.
    #[inline]
    pub(super) fn layout(self, class: Class) -> Option<Layout> {
        let is_small = class.0 < Class::FIRST_BUCKET.0;
        let alignment =
            if is_small { self.alignment.min(Self::SMALL_ALIGN) } else { self.alignment };
        // SAFETY: `TensorPoolConfig::classes` checked the alignment with the largest size.
        let layout = || unsafe { Layout::from_size_align_unchecked(class.size(), alignment) };
        (class.0 < self.classes).then(layout)
    }
}
