//! The heaps under test, each built inside a region and reached through `GlobalAlloc`.

use std::alloc::{GlobalAlloc, Layout};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{self, NonNull};

use spinning_top::{RawSpinlock, Spinlock};
use talc::sync::lock_api_05::TalcLock;

use crate::region::{KIB, Region};
use crate::report::{Class, Column};

pub type Allocator<'a> = &'a (dyn GlobalAlloc + Sync);

/// An empty heap, ready for use.
#[derive(Clone)]
pub struct Instance<'a> {
    pub allocator: Allocator<'a>,
    /// The addresses it may hand out.
    pub bounds: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Contestant {
    pub column: Column,
    /// The caller lends `len` bytes at `base` for as long as it uses the result.
    build: unsafe fn(base: *mut u8, len: usize) -> Option<Instance<'static>>,
}

impl Contestant {
    /// A fresh heap in the first `len` bytes of `region`, or `None` if it cannot live in so few.
    pub fn build<'a>(&self, region: &'a mut Region, len: usize) -> Option<Instance<'a>> {
        assert!(len <= region.size());
        // SAFETY: the result keeps the region borrowed.
        unsafe { (self.build)(region.base(), len) }
    }

    /// A fresh heap in the whole of `region`.
    pub fn build_in_all<'a>(&self, region: &'a mut Region) -> Instance<'a> {
        let (name, len) = (self.column.name, region.size());
        self.build(region, len).unwrap_or_else(|| panic!("{name} refused a region of {len} bytes"))
    }
}

pub fn columns(contestants: &[Contestant]) -> Vec<Column> {
    contestants.iter().map(|contestant| contestant.column).collect()
}

/// The contestants that are timed.
pub fn timed() -> Vec<Contestant> {
    vec![OURS, TALC, RLSF, BUDDY, MIMALLOC, SYSTEM]
}

/// The contestants that are both fast and frugal, and so can work in a tight region.
pub const RIVALS: [Contestant; 3] = [OURS, TALC, RLSF];

/// Moves `heap` to the front of the region, so that its size counts, and lets `claim` give it the rest.
///
/// # Safety
/// `base` is page-aligned, and its `len` bytes are the heap's own for as long as the result is used.
unsafe fn place<A: GlobalAlloc + Sync + 'static>(
    base: *mut u8,
    len: usize,
    heap: A,
    claim: impl FnOnce(&'static A, *mut u8, usize) -> bool,
) -> Option<Instance<'static>> {
    const CACHE_LINE: usize = 64;
    let front = size_of::<A>().next_multiple_of(CACHE_LINE);
    let rest = len.checked_sub(front).filter(|&rest| rest >= CACHE_LINE)?;
    // SAFETY: the front of the region is large and aligned enough for an `A`.
    let (heap, start) = unsafe {
        base.cast::<A>().write(heap);
        (&*base.cast::<A>(), base.add(front))
    };
    claim(heap, start, rest)
        .then(|| Instance { allocator: heap, bounds: start.addr()..start.addr() + rest })
}

pub const OURS: Contestant = Contestant {
    column: Column::new("tensorheap", Class::Ours),
    // SAFETY (here and in the peers below): the contract of `build` covers `place` and the claim.
    build: |base, len| unsafe {
        let heap: tensorheap::Heap = tensorheap::Heap::new();
        place(base, len, heap, |heap, start, len| heap.add_raw_region(start, len).is_ok())
    },
};

/// The part of the region that a growing heap has not asked for yet.
static UNUSED: Spinlock<&mut [MaybeUninit<u8>]> = Spinlock::new(&mut []);

/// Each grant becomes a region of its own.
struct Growing;

impl tensorheap::HeapOptions for Growing {
    fn grow(len: usize) -> Option<tensorheap::Grant> {
        UNUSED.lock().split_off_mut(..len).map(tensorheap::Grant::new)
    }
}

/// Ours, starting with no memory. Only one can be in use at a time.
pub const GROWN: Contestant = Contestant {
    column: OURS.column,
    build: |base, len| unsafe {
        place(base, len, tensorheap::Heap::<0, Growing>::new(), |_, start, len| {
            *UNUSED.lock() = std::slice::from_raw_parts_mut(start.cast(), len);
            true
        })
    },
};

pub const TALC: Contestant = Contestant {
    column: Column::new("talc", Class::Peer),
    build: |base, len| unsafe {
        let heap = TalcLock::<RawSpinlock, _, talc::DefaultBinning>::new(talc::source::Manual);
        place(base, len, heap, |heap, start, len| heap.lock().claim(start, len).is_some())
    },
};

pub const RLSF: Contestant = Contestant {
    column: Column::new("rlsf", Class::Peer),
    // The list table is sized to the region, as its users do: the widest one alone takes 32 KiB.
    build: |base, len| unsafe {
        if len <= 128 * KIB {
            place(base, len, Rlsf::<12, 8>::new(), |heap, start, len| heap.claim(start, len))
        } else {
            place(base, len, Rlsf::<24, 16>::new(), |heap, start, len| heap.claim(start, len))
        }
    },
};

pub const BUDDY: Contestant = Contestant {
    column: Column::new("buddy", Class::Peer),
    build: |base, len| unsafe {
        let heap = buddy_system_allocator::LockedHeap::<32>::new();
        place(base, len, heap, |heap, start, len| {
            heap.lock().init(start.expose_provenance(), len);
            true
        })
    },
};

pub const MIMALLOC: Contestant = Contestant {
    column: Column::new("mimalloc", Class::Hosted),
    build: |_, _| Some(Instance { allocator: &mimalloc::MiMalloc, bounds: 0..usize::MAX }),
};

pub const SYSTEM: Contestant = Contestant {
    column: Column::new("system", Class::Hosted),
    build: |_, _| Some(Instance { allocator: &std::alloc::System, bounds: 0..usize::MAX }),
};

/// rlsf behind a spin lock, with its in-place `realloc`.
struct Rlsf<const FIRST: usize, const SECOND: usize>(
    Spinlock<rlsf::Tlsf<'static, u32, u32, FIRST, SECOND>>,
);

impl<const FIRST: usize, const SECOND: usize> Rlsf<FIRST, SECOND> {
    fn new() -> Self {
        Self(Spinlock::new(rlsf::Tlsf::new()))
    }

    unsafe fn claim(&self, start: *mut u8, len: usize) -> bool {
        NonNull::new(ptr::slice_from_raw_parts_mut(start, len))
            // SAFETY: the caller gives these bytes away.
            .and_then(|bytes| unsafe { self.0.lock().insert_free_block_ptr(bytes) })
            .is_some()
    }
}

// SAFETY: each method passes its caller's guarantees on to rlsf, under the lock.
unsafe impl<const FIRST: usize, const SECOND: usize> GlobalAlloc for Rlsf<FIRST, SECOND> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.lock().allocate(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.lock().deallocate(NonNull::new_unchecked(block), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let moved = unsafe {
            let layout = Layout::from_size_align_unchecked(size, layout.align());
            self.0.lock().reallocate(NonNull::new_unchecked(block), layout)
        };
        moved.map_or(ptr::null_mut(), NonNull::as_ptr)
    }
}
