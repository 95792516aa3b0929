//! The bytes of a [`Heap`](crate::Heap): its root, and the region that is built into it.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::NonNull;

use super::list::Root;
use super::sizing::most_within;
use crate::heap::region::{self, Head, MAX_GRANULES, Place, Shape, WIDTH};
use crate::heap::{HeapOptions, annex};
use crate::sync::{Word, const_unless_loom};
use crate::tuning::heap::WORDS_WITHOUT_CURSORS;

/// The alignment of a heap.
const ALIGN: usize = 16;

/// `N` bytes, or a root if that is more.
#[repr(C, align(16))]
// A model must repeat exactly, so an aligned request needs the same padding in every run.
#[cfg_attr(tensorheap_loom, repr(align(64)))]
union Bytes<const N: usize> {
    bytes: MaybeUninit<[u8; N]>,
    root: MaybeUninit<[u8; size_of::<Root>()]>,
}

/// All of a heap's memory: a [`Root`], which leads to the regions that were added, and then the
/// built-in region's tables and blocks. It holds no pointer into itself.
#[repr(transparent)]
pub struct Memory<const N: usize, O: HeapOptions>(UnsafeCell<MaybeUninit<Bytes<N>>>, Invariant<O>);

/// A subtype of `O` can have other options, which would lay other tables over the same bytes.
///
/// ```compile_fail,E0308
/// # use tensorheap::{Heap, HeapOptions};
/// struct Options<F>(F);
/// impl<F> HeapOptions for Options<F> {}
/// type Narrow = Heap<0, Options<fn(&'static ())>>;
/// fn convert(heap: &Narrow) -> &Heap<0, Options<fn(&())>> { heap }
/// ```
///
/// ```compile_fail,E0308
/// # use tensorheap::{Heap, HeapOptions};
/// struct Options<F>(F);
/// impl<F> HeapOptions for Options<F> {}
/// type Narrow = Heap<0, Options<fn(&'static ())>>;
/// fn convert(heap: &Heap<0, Options<fn(&())>>) -> &Narrow { heap }
/// ```
type Invariant<O> = PhantomData<fn(O) -> O>;

// SAFETY: the front is accessed only through atomics, and each block has one owner at a time.
unsafe impl<const N: usize, O: HeapOptions> Sync for Memory<N, O> {}

// A panic in the options' code is no worse than a stopped call, which the heap survives.
impl<const N: usize, O: HeapOptions> core::panic::RefUnwindSafe for Memory<N, O> {}

const fn has_cursors(granules: usize) -> bool {
    granules > WORDS_WITHOUT_CURSORS * WIDTH
}

impl<const N: usize, O: HeapOptions> Memory<N, O> {
    /// The granules of the built-in region, which are none if `N` is 0.
    const GRANULES: usize = {
        assert!(O::GRANULE.is_power_of_two(), "HeapOptions::GRANULE must be a power of two");
        // With more, the tables of the largest region would overflow a 32-bit size.
        assert!(O::CORES >= 1 && O::CORES <= 512, "HeapOptions::CORES must be from 1 to 512");
        assert!(
            O::CORES == 1 || !crate::sync::ONE_CORE_ONLY,
            "HeapOptions::CORES is above 1, but portable-atomic's `unsafe-assume-single-core` is \
             unsound on several cores: use its `critical-section`"
        );
        // Blocks end at the last granule border, which can be this far from the end.
        let slack = O::GRANULE.saturating_sub(ALIGN) + N % ALIGN % O::GRANULE;
        let room = N.saturating_sub(size_of::<Root>() + slack);
        assert!(
            room / O::GRANULE < MAX_GRANULES,
            "Heap<N>: N is too large; add the rest as a region"
        );
        let granules = most_within!(room, O::GRANULE, |granules| {
            region::table_bytes(granules, Self::shape(granules).as_ref(), has_cursors(granules))
                + annex::words::<O>(granules) * size_of::<Word>()
        });
        assert!(N == 0 || granules > 0, "Heap<N>: N is too small to hold a block");
        granules
    };

    const SHAPE: Option<Shape> = Self::shape(Self::GRANULES);

    const fn shape(granules: usize) -> Option<Shape> {
        if region::is_large(granules) { Some(Shape::new(granules, O::CORES)) } else { None }
    }

    /// Whether the heap can ever have a large region.
    pub const MAY_BE_LARGE: bool = !O::SMALL_REGIONS_ONLY || Self::SHAPE.is_some();

    /// # Safety
    /// Nothing but [`Self::clear`] may be called first, and it must not be dropped before that.
    pub const unsafe fn uninit() -> Self {
        // Reports bad options where the heap is made.
        let _ = Self::GRANULES;
        Self(UnsafeCell::new(MaybeUninit::uninit()), PhantomData)
    }

    const_unless_loom! {
        /// Makes this an empty heap.
        #[inline]
        pub const fn clear(&mut self) {
            // SAFETY: the bytes are borrowed exclusively, and may hold any value.
            unsafe { self.0.get().write_bytes(0, 1) };
            #[cfg(tensorheap_loom)]
            self.prepare();
        }
    }

    /// Makes loom's atomics in the zeroed bytes.
    #[cfg(tensorheap_loom)]
    fn prepare(&self) {
        // SAFETY: the memory is new, and has a root and then the region's tables at its front.
        unsafe {
            self.base().cast::<Root>().write(Root::new());
            if let Some(place) = self.built_in() {
                super::site::make_atomics(place);
            }
        }
    }

    #[inline(always)]
    fn base(&self) -> NonNull<u8> {
        NonNull::from(&self.0).cast()
    }

    #[inline(always)]
    pub(super) fn addresses(&self) -> Range<usize> {
        self.base().addr().get()..self.base().addr().get() + size_of::<Self>()
    }

    #[inline(always)]
    pub(super) fn root(&self) -> &Root {
        // SAFETY: the bytes are aligned and begin with a root, which `clear` made valid.
        unsafe { self.base().cast().as_ref() }
    }

    /// The region inside the heap itself.
    #[inline(always)]
    pub(super) fn built_in(&self) -> Option<BuiltIn<'_, N, O>> {
        (N > 0).then_some(BuiltIn(self))
    }

    /// The same with the granule there that `pointer` is in. Only its address is used.
    #[inline(always)]
    pub(super) fn built_in_at(&self, pointer: *const u8) -> Option<(BuiltIn<'_, N, O>, usize)> {
        let place = self.built_in()?;
        let offset = pointer.addr().wrapping_sub(place.blocks().addr());
        (offset < Self::GRANULES * O::GRANULE).then_some((place, offset / O::GRANULE))
    }

    /// The same for a pointer to a block of this heap's, which takes one instruction less.
    #[inline(always)]
    pub(super) fn built_in_block(&self, block: *const u8) -> Option<(BuiltIn<'_, N, O>, usize)> {
        let place = self.built_in()?;
        let is_inside = block.addr().wrapping_sub(self.base().addr().get()) < N;
        is_inside.then(|| (place, block.addr().wrapping_sub(place.blocks().addr()) / O::GRANULE))
    }
}

/// The place of the region inside a heap whose `N` is not 0.
pub struct BuiltIn<'a, const N: usize, O: HeapOptions>(pub(super) &'a Memory<N, O>);

impl<const N: usize, O: HeapOptions> Clone for BuiltIn<'_, N, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, O: HeapOptions> Copy for BuiltIn<'_, N, O> {}

// SAFETY: `GRANULES` leaves room in the `N` bytes for the tables behind the root, which `clear` made
// valid, and behind them for aligned blocks at any address of the heap.
unsafe impl<'a, const N: usize, O: HeapOptions> Place<'a> for BuiltIn<'a, N, O> {
    type Options = O;

    const HAS_CURSORS: bool = has_cursors(Memory::<N, O>::GRANULES);
    const LEAST_PEAK: usize =
        if Self::HAS_CURSORS && Memory::<N, O>::SHAPE.is_none() { WIDTH } else { 0 };

    #[inline(always)] // A constant offset.
    fn tables(self) -> NonNull<Head> {
        // SAFETY: the tables lie in the heap, behind its root.
        unsafe { self.0.base().add(size_of::<Root>()).cast() }
    }

    #[inline(always)] // A constant.
    fn granules(self) -> usize {
        Memory::<N, O>::GRANULES
    }

    #[inline(always)] // A constant, which decides whether the code for large regions is linked.
    fn shape(self) -> Option<&'a Shape> {
        const { Memory::<N, O>::SHAPE.as_ref() }
    }

    #[inline(always)] // A constant offset, unless granules are wider than the heap's alignment.
    fn blocks(self) -> *mut u8 {
        let misalignment = if O::GRANULE > ALIGN { self.0.base().addr().get() } else { 0 };
        let end = N - misalignment.wrapping_add(N) % O::GRANULE;
        // SAFETY: the blocks lie in the heap, and end at its last granule border.
        unsafe { self.0.base().add(end - self.granules() * O::GRANULE).as_ptr() }
    }
}
