//! The regions that were added to a heap. They are only ever added, so no link goes stale.
//!
//! Each has a header in front of its tables, and the headers are linked in two ways: by address,
//! for a free ([`by_address`]), and in the order of their arrival, for a request ([`by_age`]).

mod by_address;
mod by_age;

use core::marker::PhantomData;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use super::HeapOptions;
use super::region::{Home, Shape, TierShape, Watch};
use crate::sync::{Pointer, Word};
use crate::tuning::heap::SMALL_REGION;

/// What is known of memory that is being added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Unknown,
    Zeroes,
}

/// The front of an added region's bookkeeping. The tables follow it, and the [`TierShape`] of a
/// large region lies just before it.
#[repr(C)]
pub(super) struct Header {
    blocks: NonNull<u8>,
    shape: Shape,
    by_age: by_age::Links,
    by_address: by_address::Links,
    /// The addresses that the caller gave for blocks, and for bookkeeping.
    pub given: [Range<usize>; 2],
    /// The [`Calls`](super::calls::Calls) of a heap that has a built-in region too.
    pub calls: NonNull<()>,
    /// Only the first region's is used.
    pub growth: Growth,
}

/// The state of a heap that has grown.
pub(super) struct Growth {
    /// The function that grows it further, or null.
    pub further: Pointer<()>,
    /// The calls that are in that function now.
    pub callers: Word,
}

impl Header {
    /// The bytes in front of a region's tables.
    pub const fn size(is_large: bool) -> usize {
        size_of::<Self>() + if is_large { size_of::<TierShape>() } else { 0 }
    }
}

/// A link to a region, or to none.
#[repr(transparent)]
struct Link(Pointer<Header>);

impl Link {
    fn new() -> Self {
        Self(Pointer::null())
    }

    #[inline]
    fn get(&self) -> Option<Linked<'_>> {
        // Acquires from `set` and `replace`.
        NonNull::new(self.0.load(SeqCst)).map(|header| Linked(header, PhantomData))
    }

    #[inline]
    fn set(&self, region: Option<Linked<'_>>) {
        // Releases the header to `get`.
        self.0.store(Linked::as_ptr(region), SeqCst);
    }

    /// Links `new` in place of `old`, unless another call has changed the link.
    fn replace(&self, old: Option<Linked<'_>>, new: Linked<'_>) -> bool {
        // Releases the header to `get`.
        self.0.compare_exchange(Linked::as_ptr(old), new.0.as_ptr(), Release, Acquire).is_ok()
    }
}

/// A region of a heap that is borrowed for `'a`. The pointer reaches all of its bookkeeping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Linked<'a>(NonNull<Header>, PhantomData<&'a Header>);

impl<'a> Linked<'a> {
    #[inline]
    pub fn header(self) -> &'a Header {
        // SAFETY: a header is complete before it is linked, outlives its heap, and from then on is
        // changed only through its atomics.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn as_ptr(region: Option<Self>) -> *mut Header {
        region.map_or(ptr::null_mut(), |region| region.0.as_ptr())
    }
}

/// A region whose bookkeeping is written, and that no heap has linked yet.
pub(super) struct NewRegion(NonNull<Header>);

impl NewRegion {
    /// Writes the bookkeeping of a region at `front`.
    ///
    /// # Safety
    /// `front` is aligned for a header, and starts enough bytes for one and for the tables of
    /// `shapes`. They hold what `contents` says. `blocks` is aligned to a granule. All of it belongs
    /// for good to the heap that links the region, whose options made `shapes`.
    #[inline]
    pub unsafe fn write(
        front: *mut u8,
        contents: Contents,
        (shape, tiers): (Shape, Option<TierShape>),
        blocks: NonNull<u8>,
        given: [Range<usize>; 2],
        calls: NonNull<()>,
    ) -> Self {
        let (by_age, by_address) = (by_age::Links::new(), by_address::Links::new());
        let growth = Growth { further: Pointer::null(), callers: Word::new(0) };
        let fields = Header { blocks, shape, by_age, by_address, given, calls, growth };
        // SAFETY: the caller lends these bytes, and each part is a whole number of words.
        unsafe {
            let header = front.add(Header::size(tiers.is_some())).cast::<Header>().sub(1);
            if let Some(tiers) = tiers {
                front.cast::<TierShape>().write(tiers);
            }
            header.write(fields);
            if contents == Contents::Unknown || cfg!(tensorheap_loom) {
                crate::sync::clear_table(header.add(1).cast(), shape.words());
            }
            Self(NonNull::new_unchecked(header))
        }
    }
}

/// A heap's added regions. Zeroed memory is a heap with none.
#[repr(C)]
pub(super) struct Regions {
    first: Link,
    /// The region that requests try first. It is a hint: see [`by_age`].
    current: Link,
}

impl Regions {
    #[cfg(tensorheap_loom)]
    pub fn new() -> Self {
        Self { first: Link::new(), current: Link::new() }
    }

    #[inline]
    pub fn first(&self) -> Option<Linked<'_>> {
        self.first.get()
    }

    pub fn link(&self, NewRegion(header): NewRegion) {
        let region = Linked(header, PhantomData);
        if self.first.replace(None, region) {
            self.current.replace(None, region);
        } else if let Some(first) = self.first() {
            // A free must be able to find the region before any request can.
            by_address::insert(first, region, self.in_order().count());
            by_age::append(first, region);
        }
    }
}

/// The home of an added region.
pub(super) struct Added<'a, O> {
    pub region: Linked<'a>,
    watch: &'a Watch,
    options: PhantomData<fn(O) -> O>,
}

impl<'a, O> Added<'a, O> {
    /// # Safety
    /// `region` was added to a heap with the options `O`.
    #[inline]
    pub unsafe fn new(region: Linked<'a>, watch: &'a Watch) -> Self {
        Self { region, watch, options: PhantomData }
    }
}

impl<O> Clone for Added<'_, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O> Copy for Added<'_, O> {}

// SAFETY: `NewRegion::write` made the tables behind the header, and its caller vouched for them and
// for the blocks.
unsafe impl<'a, O: HeapOptions> Home<'a> for Added<'a, O> {
    type Options = O;

    #[inline]
    fn shape(self) -> &'a Shape {
        &self.region.header().shape
    }

    #[inline]
    fn tier_shape(self) -> Option<&'a TierShape> {
        let is_large = !O::SMALL_REGIONS_ONLY && self.granules() > SMALL_REGION;
        // SAFETY: a region of this size was written with the rest of its shape before its header.
        is_large.then(|| unsafe { self.region.0.cast::<TierShape>().sub(1).as_ref() })
    }

    #[inline]
    fn tables(self) -> NonNull<Word> {
        // SAFETY: the tables follow the header, in the same memory.
        unsafe { self.region.0.add(1).cast() }
    }

    #[inline]
    fn blocks(self) -> NonNull<u8> {
        self.region.header().blocks
    }

    #[inline]
    fn watch(self) -> &'a Watch {
        self.watch
    }
}
