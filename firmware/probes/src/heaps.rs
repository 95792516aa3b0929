//! The heaps that are compared.

use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use embedded_alloc::TlsfHeap;
use talc::TalcLock;
use talc::source::Manual;
use tensorheap::{DefaultHeapOptions, Heap, HeapOptions};

use crate::workload::{self, Subject};

/// The size of the heaps that are traced.
pub const BYTES: usize = 64 * 1024;

#[repr(align(16))]
pub struct Memory<const N: usize>(pub [MaybeUninit<u8>; N]);

impl<const N: usize> Memory<N> {
    pub const UNINIT: Self = Self([MaybeUninit::uninit(); N]);
}

pub trait Contestant: GlobalAlloc {
    const NEW: Self;
    /// The bytes that it needs from outside itself.
    const LENT: usize = 0;

    fn init(&self, _memory: &'static mut [MaybeUninit<u8>]) {}
}

impl<const N: usize, O: HeapOptions> Contestant for Heap<N, O> {
    const NEW: Self = Self::new();
}

/// Refuses everything, in a way that the compiler cannot see through.
pub struct Null;

// SAFETY: it hands out nothing.
unsafe impl GlobalAlloc for Null {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        black_box(ptr::null_mut())
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        black_box(block);
    }
}

impl Contestant for Null {
    const NEW: Self = Self;
}

/// A heap that is lent `N` bytes.
pub struct Lent<H, const N: usize>(H);

pub type Added<const N: usize, O = DefaultHeapOptions> = Lent<Heap<0, O>, N>;
pub type Tlsf<const N: usize> = Lent<TlsfHeap, N>;
pub type Talc<const N: usize> = Lent<TalcLock<Masking, Manual>, N>;

// SAFETY: each method calls the one with the same contract.
unsafe impl<H: GlobalAlloc, const N: usize> GlobalAlloc for Lent<H, N> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.alloc(layout) }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.realloc(block, layout, size) }
    }
}

/// The options of a heap whose added regions are all small.
pub struct SmallRegions;

impl HeapOptions for SmallRegions {
    const SMALL_REGIONS_ONLY: bool = true;
}

impl<const N: usize, O: HeapOptions> Contestant for Added<N, O> {
    const NEW: Self = Self(Heap::new());
    const LENT: usize = N;

    fn init(&self, memory: &'static mut [MaybeUninit<u8>]) {
        assert!(self.0.add_region(memory).is_ok());
    }
}

impl<const N: usize> Contestant for Tlsf<N> {
    const NEW: Self = Self(TlsfHeap::empty());
    const LENT: usize = N;

    fn init(&self, memory: &'static mut [MaybeUninit<u8>]) {
        // SAFETY: the memory is the heap's for good.
        unsafe { self.0.init(memory.as_mut_ptr() as usize, memory.len()) }
    }
}

impl<const N: usize> Contestant for Talc<N> {
    const NEW: Self = Self(TalcLock::new(Manual));
    const LENT: usize = N;

    fn init(&self, memory: &'static mut [MaybeUninit<u8>]) {
        // SAFETY: the memory is the heap's for good.
        unsafe { self.0.lock().claim(memory.as_mut_ptr().cast(), memory.len()) }.unwrap();
    }
}

/// The cheapest lock that lets interrupt handlers use talc: it masks them.
pub struct Masking(core::cell::Cell<u32>);

// SAFETY: on one core, the cell is used only while interrupts are masked.
unsafe impl Sync for Masking {}

// SAFETY: on one core nothing else runs until `unlock`, and the probes never lock twice.
unsafe impl lock_api::RawMutex for Masking {
    const INIT: Self = Self(core::cell::Cell::new(0));
    type GuardMarker = lock_api::GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        let mask = cortex_m::register::primask::read_raw();
        cortex_m::interrupt::disable();
        self.0.set(mask);
    }

    fn try_lock(&self) -> bool {
        self.lock();
        true
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        // SAFETY: it restores what `lock` found.
        unsafe { cortex_m::register::primask::write_raw(self.0.get()) };
    }
}

/// Names a heap in a `static`, so that its address is a constant, as a global allocator's is.
pub trait Static {
    fn heap() -> &'static (impl GlobalAlloc + 'static);
}

struct Blocks<S>(S);

impl<S: Static> Subject for Blocks<S> {
    type Block = NonNull<u8>;

    #[inline(always)]
    fn allocate(layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the workload has no empty layouts.
        NonNull::new(unsafe { S::heap().alloc(layout) })
    }

    #[inline(always)]
    unsafe fn free(block: NonNull<u8>, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { S::heap().dealloc(block.as_ptr(), layout) }
    }
}

pub fn run<S: Static>() -> ! {
    // A program with a `Vec` links these too, so they count towards flash.
    if black_box(false) {
        let layout = black_box(Layout::new::<u32>());
        // SAFETY: this never runs.
        black_box(unsafe {
            S::heap().realloc(S::heap().alloc_zeroed(layout), layout, black_box(8))
        });
    }
    workload::run::<Blocks<S>>()
}
