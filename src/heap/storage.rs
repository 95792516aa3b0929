//! The bytes of a [`Heap`], and the chain of regions that starts in them.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Acquire;

use super::HeapOptions;
use super::region::{MAX_GRANULES, Overhead, Region, Shape};
use crate::sync::{Pointer, Word, const_unless_loom};

/// The alignment of a heap.
const ALIGN: usize = 16;

/// What a heap keeps for all its regions.
#[repr(C)]
pub(super) struct Root {
    pub added: Pointer<Added>,
    pub failures: Word,
}

/// Granules in live blocks, now and at most.
#[repr(C)]
pub(super) struct Meter {
    pub used: Word,
    pub peak: Word,
}

/// A region with its place in memory and in the heap's chain.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub region: Region<'a>,
    /// The address of position 0.
    pub blocks: NonNull<u8>,
    pub next: &'a Pointer<Added>,
}

/// The header of an added region, in front of its tables. Regions are never unlinked.
pub(super) struct Added {
    pub site: Site<'static>,
    pub next: Pointer<Added>,
    /// The addresses that the caller gave for blocks, and for bookkeeping.
    pub given: [Range<usize>; 2],
}

impl Added {
    #[inline(always)]
    pub fn behind(link: &Pointer<Self>) -> Option<&Self> {
        // Acquires from the append in `Heap::install`.
        let added = link.load(Acquire);
        // SAFETY: a header is complete before it is linked, and outlives the heap that links it.
        unsafe { added.as_ref() }
    }
}

/// `N` bytes, or a root and a meter if that is more.
#[repr(C, align(16))]
// A model must repeat exactly, so an aligned request needs the same padding in every run.
#[cfg_attr(tensorheap_loom, repr(align(64)))]
union Bytes<const N: usize> {
    bytes: MaybeUninit<[u8; N]>,
    least: MaybeUninit<[usize; 4]>,
}

/// A [`Root`], a [`Meter`] if the options ask for one, then the built-in region's tables and
/// blocks. It holds no pointer into itself.
#[repr(transparent)]
pub(super) struct Storage<const N: usize, O>(UnsafeCell<MaybeUninit<Bytes<N>>>, Invariant<O>);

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
unsafe impl<const N: usize, O> Sync for Storage<N, O> {}

// A panic in the options' code is no worse than a stopped call, which the heap survives.
impl<const N: usize, O> core::panic::RefUnwindSafe for Storage<N, O> {}

impl<const N: usize, O: HeapOptions> Storage<N, O> {
    const TABLES: usize = size_of::<Root>() + if O::EXACT_PEAK { size_of::<Meter>() } else { 0 };

    /// The built-in region's shape. It has no granules if `N` is 0.
    const SHAPE: Shape = {
        assert!(O::GRANULE.is_power_of_two(), "HeapOptions::GRANULE must be a power of two");
        // With more, the tables of the largest region would overflow a 32-bit size.
        assert!(O::CORES >= 1 && O::CORES <= 512, "HeapOptions::CORES must be from 1 to 512");
        // Blocks end at the last granule border, which can be this far from the end.
        let slack = O::GRANULE.saturating_sub(ALIGN) + N % ALIGN % O::GRANULE;
        let overhead = Overhead { cores: O::CORES, header: 0 };
        let granules = overhead.granules_within(N.saturating_sub(Self::TABLES + slack), O::GRANULE);
        assert!(N == 0 || granules > 0, "Heap<N>: N is too small to hold a block");
        assert!(granules < MAX_GRANULES, "Heap<N>: N is too large; add the rest as a region");
        Shape::new(granules, O::CORES)
    };

    const_unless_loom! {
        #[inline(always)]
        pub const fn new() -> Self {
            // Reports bad options where the heap is made.
            let _ = Self::SHAPE;
            let storage = Self(UnsafeCell::new(MaybeUninit::zeroed()), PhantomData);
            #[cfg(tensorheap_loom)]
            storage.prepare();
            storage
        }
    }

    /// Makes loom's atomics in the zeroed bytes.
    #[cfg(tensorheap_loom)]
    fn prepare(&self) {
        let tables = if N > 0 { Self::SHAPE.words() } else { 0 };
        let words = Self::TABLES / size_of::<Word>() - 1 + tables;
        // SAFETY: the storage is new, and has a pointer and then this many words at its front.
        unsafe {
            self.base().cast::<Pointer<Added>>().write(Pointer::null());
            crate::sync::clear_table(self.base().cast::<Word>().add(1), words);
        }
    }

    #[inline(always)]
    fn base(&self) -> *mut u8 {
        self.0.get().cast()
    }

    pub fn addresses(&self) -> Range<usize> {
        self.base().addr()..self.base().addr() + size_of::<Self>()
    }

    #[inline(always)]
    pub fn root(&self) -> &Root {
        // SAFETY: the bytes are aligned and begin with a root, which `new` made valid.
        unsafe { &*self.base().cast() }
    }

    #[inline(always)]
    pub fn meter(&self) -> Option<&Meter> {
        // SAFETY: with this option a meter follows the root, and `new` made it valid.
        O::EXACT_PEAK.then(|| unsafe { &*self.base().add(size_of::<Root>()).cast() })
    }

    /// The region inside the heap itself.
    #[inline(always)]
    pub fn built_in(&self) -> Option<Site<'_>> {
        if N == 0 {
            return None;
        }
        let excess = if O::GRANULE > ALIGN { self.base().addr() } else { 0 }.wrapping_add(N);
        let blocks = N - excess % O::GRANULE - Self::SHAPE.granules * O::GRANULE;
        // SAFETY: `SHAPE` leaves room in the `N` bytes for the tables, which `new` made valid,
        // and behind them for the blocks at any address of the heap.
        unsafe {
            let (tables, blocks) = (self.base().add(Self::TABLES), self.base().add(blocks));
            Some(Site {
                region: Region::new(tables, Self::SHAPE, blocks.addr() / O::GRANULE),
                blocks: NonNull::new_unchecked(blocks),
                next: &self.root().added,
            })
        }
    }

    /// The region that is tried first.
    #[inline(always)]
    pub fn first(&self) -> Option<Site<'_>> {
        if N > 0 { self.built_in() } else { Some(Added::behind(&self.root().added)?.site) }
    }

    /// Calls `visit` with each region in turn, until it returns something.
    #[inline(always)]
    pub fn find<R>(&self, mut visit: impl FnMut(&Site<'_>) -> Option<R>) -> Option<R> {
        let built_in = self.built_in();
        let mut site = match &built_in {
            Some(site) => site,
            None => &Added::behind(&self.root().added)?.site,
        };
        loop {
            if let found @ Some(_) = visit(site) {
                return found;
            }
            site = &Added::behind(site.next)?.site;
        }
    }
}
