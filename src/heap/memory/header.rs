//! The front of an added region's bookkeeping. Headers last as long as their heap, so no link
//! between them goes stale, and a stopped call may read one at any time.
//!
//! ```text
//! | shape, if it is large | loan, if the heap gives back | header | tables | annex |
//! ```

use core::marker::PhantomData;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::giving_back::Loan;
use super::grant::Traits;
use super::index::Span;
use super::list::Shared;
use super::sizing::Sizing;
use crate::heap::HeapOptions;
use crate::heap::region::{Head, Place, Region, Shape, WIDTH};
use crate::sync::{Pointer, Slot, Word};

#[repr(C)]
pub struct Header {
    /// Only the first region's is used.
    pub shared: Shared,
    /// The bytes of its bookkeeping.
    pub tables: Span,
    pub next: Link,
    /// Set only in a heap that gives memory back.
    pub previous: Link,
    /// How many regions were added before it. It is not set with `SMALL_REGIONS_ONLY`.
    pub number: Word,
    pub traits: Traits,
    /// Not 0 once memory has arrived that may not be zero.
    is_dirty: Slot,
    granules: usize,
    /// The bytes of its blocks. If the region can be extended, they are the part that it has so far,
    /// and only their length changes. If it can be given back whole, only their start changes.
    pub blocks: Span,
}

impl Header {
    /// Where the header lies in a region's bookkeeping.
    #[inline(always)]
    pub const fn offset<O: HeapOptions>(is_large: bool) -> usize {
        (if is_large { size_of::<Shape>() } else { 0 })
            + if O::GIVES_BACK { size_of::<Loan>() } else { 0 }
    }
}

/// A link to a region, or to none.
#[repr(transparent)]
pub struct Link(Pointer<Header>);

impl Link {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self(Pointer::null())
    }

    /// # Safety
    /// The link belongs to a heap with the options `O`.
    #[inline(always)]
    pub unsafe fn get<O>(&self) -> Option<Added<'_, O>> {
        // Acquires from `set` and `set_once`.
        NonNull::new(self.0.load(Acquire)).map(|header| Added(header, PhantomData, PhantomData))
    }

    #[inline(always)]
    pub fn set<O>(&self, region: Added<'_, O>) {
        // Releases the header to `get`.
        self.0.store(region.0.as_ptr(), Release);
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        !self.0.load(Relaxed).is_null()
    }

    /// Links `region`, or returns the header that is linked already.
    #[inline(always)]
    pub fn set_once<O>(&self, region: Added<'_, O>) -> Result<(), *mut Header> {
        // Releases the header to `get`, or acquires another as that does.
        self.0.compare_exchange(ptr::null_mut(), region.0.as_ptr(), Release, Acquire).map(drop)
    }
}

/// The place of an added region, in a heap with the options `O` that is borrowed for `'a`. The
/// pointer reaches all of its bookkeeping.
pub struct Added<'a, O>(NonNull<Header>, PhantomData<&'a Header>, PhantomData<fn(O) -> O>);

impl<O> Clone for Added<'_, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O> Copy for Added<'_, O> {}

impl<O> PartialEq for Added<'_, O> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Where a new region's parts lie.
pub struct Parts {
    /// Aligned for a header. The span for the bookkeeping may begin a little earlier.
    pub front: *mut u8,
    pub tables: (*mut u8, usize),
    pub blocks: (*mut u8, usize),
    pub granules: usize,
}

impl<'a, O: HeapOptions> Added<'a, O> {
    /// Writes the bookkeeping of an empty region. It is cleared unless `is_zero`.
    ///
    /// # Safety
    /// `parts.front` starts `Sizing::of_region` bytes for `parts.granules`, which are zero if
    /// `is_zero` says so. The blocks are aligned to a granule. All of it is the heap's for `'a`.
    #[inline(always)]
    pub unsafe fn write(parts: Parts, traits: Traits, is_zero: bool) -> Self {
        let Parts { front, granules, .. } = parts;
        let is_large = Sizing::<O>::is_large(granules);
        // SAFETY: the caller lends these bytes. Zeroes are an empty header, loan, table and annex.
        unsafe {
            if !is_zero {
                front.write_bytes(0, Sizing::<O>::of_region(granules));
            }
            if is_large {
                Shape::write(&mut *front.cast(), granules, O::CORES);
            }
            let header = front.add(Header::offset::<O>(is_large)).cast::<Header>();
            let region = Self(NonNull::new_unchecked(header), PhantomData, PhantomData);
            ((*header).traits, (*header).granules) = (traits, granules);
            #[cfg(tensorheap_loom)]
            region.make_atomics();
            region.header().tables.fill(parts.tables);
            region.header().blocks.fill(parts.blocks);
            region
        }
    }

    /// # Safety
    /// The region is new, and only its traits, granules and shape are written.
    #[cfg(tensorheap_loom)]
    unsafe fn make_atomics(self) {
        let ([next, previous], [tables, blocks]) =
            ([(); 2].map(|()| Link::new()), [(); 2].map(|()| Span::new()));
        let (shared, number, is_dirty) = (Shared::new(), Word::new(0), Slot::zero());
        // SAFETY: the caller lends the bookkeeping.
        unsafe {
            let Header { traits, granules, .. } = *self.as_ptr();
            self.0.write(Header {
                shared,
                tables,
                next,
                previous,
                number,
                traits,
                is_dirty,
                granules,
                blocks,
            });
            if O::GIVES_BACK {
                self.0.cast::<Loan>().sub(1).write(Loan::new());
            }
            super::site::make_atomics(self);
        }
    }

    /// # Safety
    /// `header` came from [`Self::as_ptr`], in this heap.
    #[inline(always)]
    pub unsafe fn from_ptr(header: *mut Header) -> Self {
        // SAFETY: such a pointer is not null.
        Self(unsafe { NonNull::new_unchecked(header) }, PhantomData, PhantomData)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut Header {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub fn header(self) -> &'a Header {
        // SAFETY: a header is complete before it is linked, lasts as long as its heap, and from then
        // on is changed only through its atomics.
        unsafe { self.0.as_ref() }
    }

    /// The region that one of this heap's links names.
    #[inline(always)]
    pub fn follow(self, link: impl FnOnce(&'a Header) -> &'a Link) -> Option<Self> {
        // SAFETY: a header's links lead to regions of the same heap.
        unsafe { link(self.header()).get() }
    }

    /// This region and all later ones.
    #[inline(always)]
    pub fn onwards(first: Option<Self>) -> impl Iterator<Item = Self> + Clone {
        core::iter::successors(first, |region| region.follow(|header| &header.next))
    }

    /// This region and all earlier ones, newest first, in a heap that gives memory back.
    #[inline(always)]
    pub fn backwards(self) -> impl Iterator<Item = Self> + Clone {
        core::iter::successors(Some(self), |region| region.follow(|header| &header.previous))
    }

    #[inline(always)]
    pub fn traits(self) -> Traits {
        self.header().traits
    }

    #[inline(always)]
    pub fn number(self) -> usize {
        self.header().number.load(Relaxed)
    }

    #[inline(always)]
    pub fn loan(self) -> Option<&'a Loan> {
        // SAFETY: with this option, `write` put one before the header.
        O::GIVES_BACK.then(|| unsafe { self.0.cast::<Loan>().sub(1).as_ref() })
    }

    #[inline(always)]
    pub fn region(self) -> Region<Self> {
        Region::at(self)
    }

    /// The granule that `pointer` is in, if it is this region's. Only its address is used.
    #[inline(always)]
    pub fn position(self, pointer: *const u8) -> Option<usize> {
        let start = self.blocks();
        let offset = pointer.addr().wrapping_sub(start.addr());
        let is_here = offset < self.header().blocks.len() && !(O::GIVES_BACK && start.is_null());
        is_here.then_some(offset / O::GRANULE)
    }

    /// The granules that `len` bytes of blocks give the region. The rest are withheld, in whole
    /// words of bits.
    #[inline]
    pub fn granules_in(self, len: usize) -> usize {
        let granules = len / O::GRANULE;
        if granules >= self.granules() { self.granules() } else { granules / WIDTH * WIDTH }
    }

    /// The granules that it has memory for now.
    #[inline]
    pub fn present(self) -> usize {
        if self.blocks().is_null() { 0 } else { self.granules_in(self.header().blocks.len()) }
    }

    /// Whether later grants can extend it.
    #[inline]
    pub fn is_open(self) -> bool {
        self.header().blocks.len() / O::GRANULE < self.granules()
    }

    /// Whether the granules above its peak are zero. The caller owns some, and so has acquired this
    /// from the call that freed them first.
    pub fn is_zeroed(self) -> bool {
        self.traits().is_zeroed && self.header().is_dirty.load(Relaxed) == 0
    }

    /// Notes what memory holds that is about to join the region.
    pub fn note_contents(self, traits: Traits) {
        if !traits.is_zeroed {
            self.header().is_dirty.store(1, Relaxed);
        }
    }
}

// SAFETY: `write` made the tables behind the header, and its caller vouched for them and for the
// blocks. Granules for which there is no memory are withheld, so no position among them is handed out.
unsafe impl<'a, O: HeapOptions> Place<'a> for Added<'a, O> {
    type Options = O;

    const HAS_CURSORS: bool = true;
    // A region that has no peak gets no tag as the current one, so no request goes to its cursors.
    const LEAST_PEAK: usize = 0;

    #[inline(always)]
    fn tables(self) -> NonNull<Head> {
        // SAFETY: the tables follow the header, in the same memory.
        unsafe { self.0.add(1).cast() }
    }

    #[inline(always)]
    fn granules(self) -> usize {
        self.header().granules
    }

    #[inline(always)]
    fn shape(self) -> Option<&'a Shape> {
        // SAFETY: a region of this size was written with its shape at the front.
        Sizing::<O>::is_large(self.granules())
            .then(|| unsafe { self.0.byte_sub(Header::offset::<O>(true)).cast().as_ref() })
    }

    #[inline(always)]
    fn is_grown(self) -> bool {
        self.traits().is_grown
    }

    #[inline(always)]
    fn blocks(self) -> *mut u8 {
        let span = &self.header().blocks;
        // SAFETY: `write` filled it before the region was linked, and only giving back moves it.
        if O::GIVES_BACK { span.start() } else { unsafe { span.fixed_start() } }
    }
}
