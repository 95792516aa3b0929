//! The kernel's two heaps. Both start empty, and the one for blocks grows from the one for frames.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use tensorheap::{AllocError, Grant, Heap, HeapOptions, RegionError};

use crate::board::{self, FREE_RAM, HARTS};
use crate::{growth, parking};

pub const REGIONS: usize = 2 * HARTS;
pub const REGION_BYTES: usize = 32 * 1024;

pub const PAGE: usize = 4096;
const FRAMES_START: usize = FREE_RAM + (2 << 20);
pub const FRAMES_BYTES: usize = 32 << 20;

/// The bytes of the frames that the heap has been given.
pub static GRANTED: AtomicUsize = AtomicUsize::new(0);

/// Gives each hart its own cache of small blocks, and the heap frames when it is full.
pub struct PerHart;

impl HeapOptions for PerHart {
    const CORES: usize = HARTS;

    fn core_index() -> usize {
        board::hart()
    }

    fn grow(len: usize) -> Option<Grant> {
        growth::observe(|| grant_frames(len))
    }

    fn on_allocate(_: NonNull<u8>, _: usize) {
        parking::note_block();
    }
}

/// Takes whole frames for good. The frame allocator never waits either, so a trap can do this.
fn grant_frames(len: usize) -> Option<Grant> {
    let layout = Layout::from_size_align(len, PAGE).ok()?.pad_to_align();
    let start = FRAMES.allocate(layout).ok()?;
    GRANTED.fetch_add(layout.size(), Relaxed);
    // SAFETY: the frames are this call's, and are never freed.
    Some(Grant::new(unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), layout.size()) }))
}

pub struct Paged;

impl HeapOptions for Paged {
    const GRANULE: usize = PAGE;
}

#[global_allocator]
pub static HEAP: Heap<0, PerHart> = Heap::new();
pub static FRAMES: Heap<0, Paged> = Heap::new();

/// Gives the heap one of its regions. As in a real memory map, they have odd bounds and gaps.
///
/// # Safety
/// `index` is below [`REGIONS`], and no other call has it.
pub unsafe fn add_region(index: usize) -> Result<(), RegionError> {
    let start = FREE_RAM + index * (2 * REGION_BYTES + 1);
    // SAFETY: this is RAM that nothing else uses.
    unsafe { HEAP.add_raw_region(start as *mut u8, REGION_BYTES) }
}

/// Gives the frame allocator its RAM. The bookkeeping lies elsewhere, so every frame is usable.
///
/// # Safety
/// It is called once.
pub unsafe fn add_frames() -> Result<(), RegionError> {
    let len = Heap::<0, Paged>::bookkeeping_size(FRAMES_BYTES);
    let (frames, bookkeeping) = (FRAMES_START as *mut u8, (FRAMES_START - len) as *mut u8);
    // SAFETY: both are RAM that nothing else uses.
    unsafe { FRAMES.add_raw_region_with_bookkeeping(frames, FRAMES_BYTES, bookkeeping, len) }
}

/// Adjacent frames, which are freed on drop.
pub struct Frames {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns the frames, and any hart may free them.
unsafe impl Send for Frames {}

impl Frames {
    /// `count` frames, aligned to their size rounded up to a power of two.
    pub fn allocate(count: usize) -> Result<Self, AllocError> {
        let layout = Layout::from_size_align(count * PAGE, count.next_power_of_two() * PAGE);
        let layout = layout.or(Err(AllocError::TooLarge))?;
        let start = FRAMES.allocate(layout)?;
        assert!(start.addr().get().is_multiple_of(layout.align()));
        Ok(Self { start, layout })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: it owns the frames, and RAM outside the image always holds some value.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.layout.size()) }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        // SAFETY: the frames were allocated with this layout.
        unsafe { FRAMES.deallocate(self.start, self.layout) };
    }
}
