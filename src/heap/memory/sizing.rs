//! How memory divides into bookkeeping and blocks.

use core::marker::PhantomData;

use super::header::Header;
use crate::heap::region::{self, MAX_GRANULES, Shape};
use crate::heap::{HeapOptions, annex};
use crate::sync::Word;
use crate::tuning::heap::SMALL_REGION;

/// The sizes of the added regions of a heap with the options `O`.
pub struct Sizing<O>(PhantomData<O>);

impl<O: HeapOptions> Sizing<O> {
    /// The most granules in one region.
    pub const MOST_GRANULES: usize =
        if O::SMALL_REGIONS_ONLY { SMALL_REGION } else { MAX_GRANULES };

    const OF_LONGEST: usize = Self::of_region(Self::MOST_GRANULES);

    #[inline(always)] // So that with `SMALL_REGIONS_ONLY` the other branch is not linked.
    pub const fn is_large(granules: usize) -> bool {
        !O::SMALL_REGIONS_ONLY && region::is_large(granules)
    }

    /// The bytes of bookkeeping for one region.
    #[inline]
    pub const fn of_region(granules: usize) -> usize {
        let tables = match Self::is_large(granules) {
            true => Shape::bytes_for(granules, O::CORES),
            false => region::table_bytes(granules, None, true),
        };
        Header::offset::<O>(Self::is_large(granules))
            + size_of::<Header>()
            + tables
            + annex::words::<O>(granules) * size_of::<Word>()
    }

    /// The bytes of bookkeeping for `granules`, in as many regions as that takes. It saturates.
    #[inline]
    pub const fn bytes_for(granules: usize) -> usize {
        let (whole, rest) = (granules / Self::MOST_GRANULES, granules % Self::MOST_GRANULES);
        let of_rest = if rest > 0 { Self::of_region(rest) } else { 0 };
        Self::OF_LONGEST.saturating_mul(whole).saturating_add(of_rest)
    }

    /// The bytes of separate bookkeeping for `len` bytes of blocks, at any address.
    pub const fn bookkeeping_size(len: usize) -> usize {
        Self::bytes_for(len / O::GRANULE).saturating_add(align_of::<Header>() - 1)
    }

    /// The bytes that hold `granules` and their bookkeeping, at any address. It saturates.
    pub const fn region_size(granules: usize) -> usize {
        let blocks = granules.saturating_mul(O::GRANULE);
        Self::bookkeeping_size(blocks).saturating_add(blocks).saturating_add(O::GRANULE - 1)
    }

    /// The most granules that fit in `bytes` together with their bookkeeping. It may be 0.
    #[inline]
    pub const fn granules_within(bytes: usize) -> usize {
        most_within!(bytes, O::GRANULE, |granules| Self::bytes_for(granules))
    }
}

/// The most granules that fit in `$bytes` together with the `$tables` for them. A `const` function
/// cannot take a closure.
macro_rules! most_within {
    ($bytes:expr, $granule:expr, |$granules:ident| $tables:expr) => {{
        let (mut fits, mut limit) = (0, $bytes / $granule);
        while fits < limit {
            let $granules = limit - (limit - fits) / 2;
            if $tables <= $bytes - $granules * $granule {
                fits = $granules;
            } else {
                limit = $granules - 1;
            }
        }
        fits
    }};
}
pub(super) use most_within;
