//! Where the tensor pools get their memory.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::Relaxed;

use super::PoolError;
use crate::sync::Pointer;
use crate::tuning::pools::MAPPED_SIZE;

/// An allocator behind a tensor pool: any [`GlobalAlloc`], or [`Global`]. Sealed.
pub trait Backing: Sealed {}

impl<A: Sealed + ?Sized> Backing for A {}

/// The program's global allocator, which the tensor pools' `new` uses (feature `alloc`).
///
/// It is not a [`GlobalAlloc`] itself, so a pool over it cannot be made the global allocator and
/// call itself for ever:
///
/// ```compile_fail,E0277
/// use tensorheap::{TensorPool, TensorPoolConfig};
///
/// #[global_allocator]
/// static LOOP: TensorPool = TensorPool::new(TensorPoolConfig::DEFAULT);
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Global;

pub trait Sealed {
    fn allocator(&self) -> &(impl GlobalAlloc + ?Sized);
}

impl<A: GlobalAlloc + ?Sized> Sealed for A {
    #[inline]
    fn allocator(&self) -> &(impl GlobalAlloc + ?Sized) {
        self
    }
}

impl Sealed for Global {
    #[inline]
    fn allocator(&self) -> &(impl GlobalAlloc + ?Sized) {
        &Registered
    }
}

/// Calls the `#[global_allocator]`.
struct Registered;

// SAFETY: each function has the contract of the method that calls it.
#[cfg(feature = "alloc")]
unsafe impl GlobalAlloc for Registered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { alloc::alloc::alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { alloc::alloc::alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { alloc::alloc::dealloc(memory, layout) }
    }
}

// Without `alloc`, `Global` is only the pools' default parameter: no pool over it can be made.
// SAFETY: it hands out nothing.
#[cfg(not(feature = "alloc"))]
unsafe impl GlobalAlloc for Registered {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

/// What new memory must hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fill {
    Anything,
    Zeroes,
}

/// The alignment that `malloc` and `calloc` give.
const MALLOC_ALIGN: usize = 2 * size_of::<usize>();

/// The layout that the backing allocator sees. Usually that is `layout` itself.
///
/// An operating system zeroes new pages when they are first touched, so a large `calloc` costs no
/// time and no RAM. But `calloc` takes no alignment, and for a larger one Rust's `System` writes the
/// zeroes itself. So a large block is asked for with `malloc`'s alignment and some padding, and is
/// aligned here. The word before the block says how much padding there is in front.
///
/// A free cannot know whether its block was zeroed, so this depends on the layout alone. Miri would
/// not let a pointer that came back from a `Box` reach that word.
pub(super) fn requested(layout: Layout) -> Layout {
    let is_worth_it = cfg!(all(any(unix, windows), not(miri)))
        && layout.size() >= MAPPED_SIZE
        && (MALLOC_ALIGN + 1..=layout.size() / 16).contains(&layout.align());
    let padded = || Layout::from_size_align(layout.size() + layout.align(), MALLOC_ALIGN).ok();
    is_worth_it.then(padded).flatten().unwrap_or(layout)
}

pub(super) fn allocate(
    backing: &(impl Backing + ?Sized),
    layout: Layout,
    fill: Fill,
) -> Result<NonNull<u8>, PoolError> {
    if layout.size() == 0 {
        return Err(PoolError::ZeroSize);
    }
    let request = requested(layout);
    // SAFETY: the size is not zero.
    let memory = unsafe {
        match fill {
            Fill::Anything => backing.allocator().alloc(request),
            Fill::Zeroes => backing.allocator().alloc_zeroed(request),
        }
    };
    let memory = NonNull::new(memory).ok_or(PoolError::OutOfMemory { bytes: layout.size() })?;
    if request == layout {
        return Ok(memory);
    }
    let padding = layout.align() - memory.addr().get() % layout.align();
    // SAFETY: the padding is at most the alignment, which `requested` added to the size. It is a
    // multiple of `MALLOC_ALIGN` and is not 0, so it has room for an aligned word.
    unsafe {
        let block = memory.add(padding);
        block.cast::<usize>().sub(1).write(padding);
        Ok(block)
    }
}

/// # Safety
/// `block` came from [`allocate`] with this allocator and layout, and is not used again.
pub(super) unsafe fn free(backing: &(impl Backing + ?Sized), block: *mut u8, layout: Layout) {
    let request = requested(layout);
    // SAFETY: this undoes what `allocate` did for this layout.
    unsafe {
        let padding = if request == layout { 0 } else { block.cast::<usize>().sub(1).read() };
        backing.allocator().dealloc(block.sub(padding), request);
    }
}

/// Frees the memory that `cell` points to, if any, and leaves it null.
///
/// # Safety
/// As for [`free`], and nobody else is using `cell`.
pub(super) unsafe fn free_in(
    backing: &(impl Backing + ?Sized),
    cell: &Pointer<u8>,
    layout: Layout,
) {
    let memory = cell.load(Relaxed);
    if !memory.is_null() {
        cell.store(ptr::null_mut(), Relaxed);
        // SAFETY: the caller makes the same promise.
        unsafe { free(backing, memory, layout) };
    }
}

/// The size of the allocator that `block` came from, if that can be known.
///
/// `GlobalAlloc` has no way to ask. But an allocator that hands out its own bytes, as a `Heap<N>` does,
/// is as large as its memory.
pub(super) fn known_size(backing: &(impl Backing + ?Sized), block: NonNull<u8>) -> Option<usize> {
    let offset = block.addr().get().wrapping_sub(ptr::from_ref(backing).addr());
    Some(size_of_val(backing)).filter(|&size| offset < size)
}

/// A layout, or an error that says which of the two numbers is at fault.
pub(super) const fn layout(size: usize, alignment: usize) -> Result<Layout, PoolError> {
    match Layout::from_size_align(size, alignment) {
        Ok(layout) => Ok(layout),
        Err(_) if alignment.is_power_of_two() => Err(PoolError::SizeOverflow),
        Err(_) => Err(PoolError::BadAlignment { alignment }),
    }
}
