//! Giving a heap more memory: checking a range, and laying regions out in it.

use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;

use super::grant::Traits;
use super::header::{Added, Header, Parts};
use super::index::Editor;
use super::{Grant, Memory, Run, Sizing};
use crate::heap::region::Place;
use crate::heap::{HeapOptions, RegionError};

/// The addresses of `len` bytes at `base`.
#[inline(always)]
pub fn addresses(base: *mut u8, len: usize) -> Result<Range<usize>, RegionError> {
    if base.is_null() {
        return Err(RegionError::Null);
    }
    let end = base.addr().checked_add(len).filter(|_| len <= isize::MAX as usize);
    Ok(base.addr()..end.ok_or(RegionError::WrapsAround)?)
}

/// Bytes from `pointer` to the next multiple of `align`, which is a power of two.
#[inline(always)]
pub fn padding(pointer: *mut u8, align: usize) -> usize {
    pointer.addr().wrapping_neg() & (align - 1)
}

/// A source may round what it is asked for up to a page, of at most so many bytes.
const ROUNDING: usize = 64 << 10;

type Outcome<'a, O> = Result<Added<'a, O>, RegionError>;

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// The addresses of `len` bytes at `base`, if the heap has none of them yet.
    #[inline(always)]
    pub(super) fn vacant(
        &self,
        base: *mut u8,
        len: usize,
        editor: Option<Editor<'_>>,
    ) -> Result<Range<usize>, RegionError> {
        let range = addresses(base, len)?;
        if self.has_any_of(range.clone(), editor) { Err(RegionError::Overlaps) } else { Ok(range) }
    }

    /// Adds a grant of the user's. Lock-free.
    pub fn add_grant(&self, grant: Grant) -> Result<(), RegionError> {
        if self.join(&grant)? {
            return Ok(());
        }
        let is_extendable = grant.most > grant.len;
        let planned =
            if is_extendable { self.plan(&grant, 0).min(Self::plan_within(grant.len)) } else { 0 };
        self.add_extendable(&grant, planned).map(drop)
    }

    /// Adds `grant` as it is, with its bookkeeping at the front. Returns its first region.
    #[inline(always)]
    pub fn add_whole(&self, grant: &Grant) -> Outcome<'_, O> {
        let Grant { base, len, traits, .. } = *grant;
        self.edit(|editor| {
            let end = self.vacant(base, len, editor)?.end;
            // The blocks end at the last granule border, and take as much as leaves room for the rest.
            let skip = padding(base, align_of::<Header>());
            let room = len.saturating_sub(skip + end % O::GRANULE);
            let granules = Sizing::<O>::granules_within(room);
            let front = skip + room - granules * O::GRANULE;
            // SAFETY: the tables and the blocks are disjoint parts of the grant, and of the right sizes.
            unsafe {
                self.install(
                    (base, front),
                    base.wrapping_add(front),
                    granules,
                    traits,
                    traits.is_zeroed,
                    editor,
                )
            }
        })
    }

    /// Adds `blocks`, with their bookkeeping in `tables`. Returns their first region.
    pub fn add_apart(&self, blocks: &Grant, tables: &Grant) -> Outcome<'_, O> {
        self.edit(|editor| {
            let one = self.vacant(blocks.base, blocks.len, editor)?;
            let other = self.vacant(tables.base, tables.len, editor)?;
            if one.start < other.end && other.start < one.end {
                return Err(RegionError::Overlaps);
            }
            let skip = padding(blocks.base, O::GRANULE);
            let granules = blocks.len.saturating_sub(skip) / O::GRANULE;
            let front = padding(tables.base, align_of::<Header>());
            if granules > 0 && Sizing::<O>::bytes_for(granules).saturating_add(front) > tables.len {
                let needed = Sizing::<O>::bookkeeping_size(blocks.len);
                return Err(RegionError::BookkeepingTooSmall { needed });
            }
            let (first, is_zero) = (blocks.base.wrapping_add(skip), tables.traits.is_zeroed);
            // SAFETY: both parts are aligned, long enough, and within disjoint grants.
            unsafe {
                self.install(
                    (tables.base, tables.len),
                    first,
                    granules,
                    Traits {
                        is_untouched: O::GUARD_BLOCKS && !blocks.traits.is_grown,
                        ..blocks.traits
                    },
                    is_zero,
                    editor,
                )
            }
        })
    }

    /// Makes regions of the `granules` at `blocks`, and links them into the heap. Returns the first.
    ///
    /// # Safety
    /// `blocks` is aligned to a granule. Once aligned for a header, `tables` has `bytes_for(granules)`
    /// bytes, which are zero if `is_zero` says so. Both are the heap's alone from now on.
    #[inline(always)]
    unsafe fn install(
        &self,
        (mut tables, mut room): (*mut u8, usize),
        mut blocks: *mut u8,
        mut granules: usize,
        traits: Traits,
        is_zero: bool,
        editor: Option<Editor<'_>>,
    ) -> Outcome<'_, O> {
        let mut first = Err(RegionError::TooSmall);
        while granules > 0 {
            let (piece, skip) =
                (granules.min(Sizing::<O>::MOST_GRANULES), padding(tables, align_of::<Header>()));
            granules -= piece;
            let own = if granules == 0 {
                room
            } else {
                skip + const { Sizing::<O>::of_region(Sizing::<O>::MOST_GRANULES) }
            };
            let (front, len) = (tables.wrapping_add(skip), piece * O::GRANULE);
            let parts =
                Parts { front, tables: (tables, own), blocks: (blocks, len), granules: piece };
            // SAFETY: `bytes_for` counted this region's bookkeeping, which nobody can see yet.
            let region = unsafe { Added::write(parts, traits, is_zero) };
            self.link(region, piece, editor);
            first = first.or(Ok(region));
            (tables, room, blocks) =
                (tables.wrapping_add(own), room - own, blocks.wrapping_add(len));
        }
        first
    }

    /// The most granules whose bookkeeping leaves a quarter of `len` bytes for blocks.
    pub(super) fn plan_within(len: usize) -> usize {
        let fits = |granules: &usize| Sizing::<O>::of_region(*granules) <= len / 4 * 3;
        let mut halves = core::iter::successors(Some(Sizing::<O>::MOST_GRANULES), |it| {
            Some(it - it / 8 - 1).filter(|&it| it > 0)
        });
        halves.find(fits).unwrap_or(0)
    }

    /// Adds `grant` as the front of a region of `planned` granules, whose other granules are
    /// withheld until later grants bring them. If it is no shorter than that, it is added as it is.
    pub(super) fn add_extendable(&self, grant: &Grant, planned: usize) -> Outcome<'_, O> {
        let Grant { base, len, traits, .. } = *grant;
        let front = Self::front_of(base, planned);
        if planned == 0 || front >= len || (len - front) / O::GRANULE >= planned {
            return self.add_whole(grant);
        }
        self.edit(|editor| {
            self.vacant(base, len, editor)?;
            let (header, blocks) = (padding(base, align_of::<Header>()), base.wrapping_add(front));
            let parts = Parts {
                front: base.wrapping_add(header),
                tables: (base, front),
                blocks: (blocks, len - front),
                granules: planned,
            };
            // SAFETY: `front_of` leaves room for the bookkeeping, and aligns the blocks.
            let region = unsafe { Added::<O>::write(parts, traits, traits.is_zeroed) };
            // Nobody else can see the region yet, so this cannot fail.
            region.region().withhold(Run { start: region.present(), end: planned });
            self.link(region, region.present(), editor);
            Ok(region)
        })
    }

    /// The bytes at `base` that come before the blocks, in a region of `granules`.
    pub(super) fn front_of(base: *mut u8, granules: usize) -> usize {
        let tables = padding(base, align_of::<Header>()) + Sizing::<O>::of_region(granules);
        tables + padding(base.wrapping_add(tables), O::GRANULE)
    }

    /// Lets `grant` extend the region at whose end it starts. Returns whether there is one.
    pub(super) fn join(&self, grant: &Grant) -> Result<bool, RegionError> {
        let range = addresses(grant.base, grant.len)?;
        let before = self.find_quickly(grant.base.wrapping_sub(1)).map(|(region, _)| region);
        let suits = |it: &Added<'_, O>| it.is_open() && it.traits().goes_with::<O>(grant.traits);
        let Some(region) = before.filter(suits) else { return Ok(false) };
        let (old, planned) = (range.start - region.blocks().addr(), region.granules() * O::GRANULE);
        let new = old + grant.len;
        // What lies past the plan would be lost, which is worth it only for a source's rounding.
        if new.saturating_sub(planned) > (grant.len / 8).max(ROUNDING) {
            return Ok(false);
        }
        let has_joined = self.edit(|editor| {
            self.vacant(grant.base, grant.len, editor)?;
            Ok(region.header().blocks.resize(old, new))
        })?;
        if has_joined {
            region.note_contents(grant.traits);
            self.supply(
                region,
                Run { start: region.granules_in(old), end: region.granules_in(new) },
            );
        }
        Ok(has_joined)
    }

    /// Frees granules that were withheld, and that have memory now.
    pub(super) fn supply(&self, region: Added<'_, O>, run: Run) {
        region.region().release(run);
        self.hear_of_room(region);
        self.shared().inspect(|shared| _ = shared.capacity.fetch_add(run.len(), SeqCst));
    }
}
