//! How large a region's tables are: a function of its number of granules alone.

use super::{Control, Leaf, WIDTH, cache, lists};
use crate::sync::{Hint, Word};

/// The most granules in one region: a position must fit a cache entry, and a leaf a list link.
pub(in crate::heap) const MAX_GRANULES: usize =
    min(usize::MAX >> cache::COUNT_BITS, lists::MAX_LEAVES.saturating_mul(WIDTH));

/// The dimensions of a region's tables. None of them falls as `granules` rises.
#[derive(Clone, Copy, Debug)]
pub(in crate::heap) struct Shape {
    pub granules: usize,
    /// Blocks of `1..=cached` granules go through the cache.
    pub cached: usize,
    /// Words in each stack of the cache: its height, then its entries.
    pub stride: usize,
    /// Words in the whole cache.
    pub stack_words: usize,
    /// The most granules that a miss in the cache takes at once.
    pub refill: usize,
    /// Each doubling of a hole's length has `1 << precision` classes.
    pub precision: u32,
    /// The class that takes all longer holes too.
    pub last_class: usize,
    /// The most granules of its neighbours that a call may take in order to merge with them.
    pub transit: usize,
}

impl Shape {
    /// The shape for `granules`, at most [`MAX_GRANULES`], with a cache for each of `cores`.
    pub const fn new(granules: usize, cores: usize) -> Self {
        // Each grows with the region, and more slowly once it is large enough to be of use.
        let cached = clamp(granules / 4096, clamp(granules.saturating_sub(128) / 48, 1, 16), 64);
        // From 1 KiB at the default granule, up to a page in a region of 256 MiB.
        let cached = clamp(granules / 64_000, cached, 256);
        let depth = min(min(granules / 1024, 4 + granules / 4096), 64 + granules / 8192);
        let stride = 2 + (granules >= 512) as usize + min(depth, 4096);
        let refill = clamp(min(granules / 512, 16 + granules / 4096), 1, 256);
        let precision = match granules {
            0..900 => 0,
            900..3000 => 1,
            3000..12_000 => 2,
            _ => 3,
        };
        // A call may hold one cache entry as well, and an eighth of the region in all. Below 1024
        // granules that would stop most merges.
        let eighth = clamp(granules, 960, usize::MAX) / 8;
        Self {
            granules,
            cached,
            stride,
            stack_words: cores * cached * stride,
            refill,
            precision,
            last_class: min(lists::class_of(granules, precision), 1 + granules / 50),
            transit: eighth - clamp(refill, cached, usize::MAX),
        }
    }

    pub const fn leaves(&self) -> usize {
        self.granules.div_ceil(WIDTH)
    }

    pub const fn mask_words(&self) -> usize {
        self.last_class / lists::MASK_BITS + 1
    }

    pub const fn links(&self) -> usize {
        self.last_class + 1 + 2 * self.leaves()
    }

    /// The words in all the tables but the links, which follow them.
    pub const fn words(&self) -> usize {
        let records = size_of::<Control>() + self.leaves() * size_of::<Leaf>();
        records / size_of::<Word>() + self.mask_words() + self.stack_words
    }

    /// The bytes that [`Region::new`](super::Region::new) divides up: a whole number of words.
    pub const fn table_bytes(&self) -> usize {
        let links = self.links() * size_of::<Hint>();
        self.words() * size_of::<Word>() + links.next_multiple_of(size_of::<Word>())
    }
}

/// What memory of any length spends on bookkeeping, as regions of at most [`MAX_GRANULES`].
#[derive(Clone, Copy)]
pub(in crate::heap) struct Overhead {
    pub cores: usize,
    /// The bytes in front of each region's tables.
    pub header: usize,
}

impl Overhead {
    /// The bytes of headers and tables for `granules`. It saturates.
    pub const fn bytes_for(self, granules: usize) -> usize {
        let whole = self.of_region(MAX_GRANULES).saturating_mul(granules / MAX_GRANULES);
        whole.saturating_add(self.of_region(granules % MAX_GRANULES))
    }

    /// The most granules that fit in `bytes` together with their bookkeeping. It may be 0.
    pub const fn granules_within(self, bytes: usize, granule: usize) -> usize {
        let (mut fits, mut limit) = (0, bytes / granule);
        while fits < limit {
            let middle = limit - (limit - fits) / 2;
            if self.bytes_for(middle) <= bytes - middle * granule {
                fits = middle;
            } else {
                limit = middle - 1;
            }
        }
        fits
    }

    const fn of_region(self, granules: usize) -> usize {
        if granules == 0 { 0 } else { self.header + Shape::new(granules, self.cores).table_bytes() }
    }
}

const fn min(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

const fn clamp(value: usize, low: usize, high: usize) -> usize {
    if value < low { low } else { min(value, high) }
}
