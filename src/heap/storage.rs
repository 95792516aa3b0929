//! The bytes of a [`Heap`](super::Heap): its root, and the region that is built into it.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::NonNull;

use super::HeapOptions;
use super::added::Regions;
use super::region::{Home, MAX_GRANULES, Shape, TierShape, Watch};
use super::sizing::Sizing;
use crate::sync::{Word, const_unless_loom};

/// The alignment of a heap.
const ALIGN: usize = 16;

/// What a heap keeps for all its regions.
#[repr(C)]
pub(super) struct Root {
    pub added: Regions,
    pub failures: Word,
    pub watch: Watch,
}

/// `N` bytes, or a root if that is more.
#[repr(C, align(16))]
// A model must repeat exactly, so an aligned request needs the same padding in every run.
#[cfg_attr(tensorheap_loom, repr(align(64)))]
union Bytes<const N: usize> {
    bytes: MaybeUninit<[u8; N]>,
    root: MaybeUninit<[u8; size_of::<Root>()]>,
}

/// A [`Root`], then the built-in region's tables and blocks. It holds no pointer into itself.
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
    /// The built-in region's shape. It has no granules if `N` is 0.
    const SHAPES: (Shape, Option<TierShape>) = {
        assert!(O::GRANULE.is_power_of_two(), "HeapOptions::GRANULE must be a power of two");
        // With more, the tables of the largest region would overflow a 32-bit size.
        assert!(O::CORES >= 1 && O::CORES <= 512, "HeapOptions::CORES must be from 1 to 512");
        // Blocks end at the last granule border, which can be this far from the end.
        let slack = O::GRANULE.saturating_sub(ALIGN) + N % ALIGN % O::GRANULE;
        let sizing = Sizing::built_in::<O>();
        let granules = sizing.granules_within(N.saturating_sub(size_of::<Root>() + slack));
        assert!(N == 0 || granules > 0, "Heap<N>: N is too small to hold a block");
        assert!(granules < MAX_GRANULES, "Heap<N>: N is too large; add the rest as a region");
        sizing.shapes(granules)
    };

    /// # Safety
    /// Nothing but [`Self::clear`] may be called first.
    pub const unsafe fn uninit() -> Self {
        // Reports bad options where the heap is made.
        let _ = Self::SHAPES;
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
        let root = Root { added: Regions::new(), failures: Word::new(0), watch: Watch::new() };
        // SAFETY: the storage is new, and has a root and then the region's tables at its front.
        unsafe {
            self.base().cast::<Root>().write(root);
            if let Some(home) = self.built_in() {
                crate::sync::clear_table(home.tables().as_ptr(), home.shape().words());
            }
        }
    }

    #[inline]
    fn base(&self) -> NonNull<u8> {
        NonNull::from(&self.0).cast()
    }

    pub fn addresses(&self) -> Range<usize> {
        self.base().addr().get()..self.base().addr().get() + size_of::<Self>()
    }

    #[inline]
    pub fn root(&self) -> &Root {
        // SAFETY: the bytes are aligned and begin with a root, which `clear` made valid.
        unsafe { self.base().cast().as_ref() }
    }

    /// The region inside the heap itself.
    #[inline]
    pub fn built_in(&self) -> Option<BuiltIn<'_, N, O>> {
        (N > 0).then_some(BuiltIn(self))
    }
}

/// The home of the region inside a heap whose `N` is not 0.
pub(super) struct BuiltIn<'a, const N: usize, O>(&'a Storage<N, O>);

impl<const N: usize, O> Clone for BuiltIn<'_, N, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, O> Copy for BuiltIn<'_, N, O> {}

// SAFETY: `SHAPES` leaves room in the `N` bytes for the tables behind the root, which `clear` made
// valid, and behind them for aligned blocks at any address of the heap.
unsafe impl<'a, const N: usize, O: HeapOptions> Home<'a> for BuiltIn<'a, N, O> {
    type Options = O;

    #[inline(always)] // A constant.
    fn shape(self) -> &'a Shape {
        &Storage::<N, O>::SHAPES.0
    }

    #[inline(always)] // A constant, which decides whether the code for large regions is linked.
    fn tier_shape(self) -> Option<&'a TierShape> {
        const { Storage::<N, O>::SHAPES.1.as_ref() }
    }

    #[inline(always)] // A constant offset.
    fn tables(self) -> NonNull<Word> {
        // SAFETY: the tables lie in the heap, behind its root.
        unsafe { self.0.base().add(size_of::<Root>()).cast() }
    }

    #[inline(always)] // A constant offset, unless granules are wider than the heap's alignment.
    fn blocks(self) -> NonNull<u8> {
        let misalignment = if O::GRANULE > ALIGN { self.0.base().addr().get() } else { 0 };
        let end = N - misalignment.wrapping_add(N) % O::GRANULE;
        // SAFETY: the blocks lie in the heap, and end at its last granule border.
        unsafe { self.0.base().add(end - self.shape().granules * O::GRANULE) }
    }

    #[inline(always)] // A constant offset.
    fn watch(self) -> &'a Watch {
        &self.0.root().watch
    }
}
