//! The kernel's two heaps. Both start empty. The one for blocks extends in a [`window`], borrows
//! from the one for frames, and keeps a zone for DMA.

use core::alloc::Layout;
use core::ops::Range;
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use tensorheap::{AllocError, Grant, Heap, HeapOptions, Kinds, RegionError};

use crate::board::{self, FREE_RAM, HARTS};
use crate::{growth, parking, window};

pub const REGIONS: usize = 2 * HARTS;
pub const REGION_BYTES: usize = 32 * 1024;

pub const PAGE: usize = 4096;
const FRAMES_START: usize = FREE_RAM + (2 << 20);
pub const FRAMES_BYTES: usize = 32 << 20;

/// A block of this many bytes gets a grant of its own, unless the heap can extend a range for it.
pub const LONG_BLOCK: usize = 1 << 20;

pub const DMA: Kinds = Kinds::bit(0);
pub const DMA_ZONE: Range<usize> = FREE_RAM + (1 << 20)..FREE_RAM + (1 << 20) + 128 * 1024;

/// The bytes of the frames that the heap has now, and of those that each hart has returned.
pub static GRANTED: AtomicUsize = AtomicUsize::new(0);
pub static RETURNED: [AtomicUsize; HARTS] = [const { AtomicUsize::new(0) }; HARTS];

pub struct Kernel;

impl HeapOptions for Kernel {
    const CORES: usize = HARTS;
    const MAX_GROWTH: usize = LONG_BLOCK / 2;
    const GIVES_BACK: bool = true;

    fn core_index() -> usize {
        board::hart()
    }

    /// Frames serve until the window opens, and whenever it is full.
    fn grow(len: usize) -> Option<Grant> {
        growth::observe(|| window::take(len).or_else(|| grant_frames(len)))
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        if window::ADDRESSES.contains(&base.addr().get()) {
            // SAFETY: the heap has finished with these chunks.
            return unsafe { window::give_back(base.addr().get(), len) };
        }
        // SAFETY: grants of frames never join, so this is a whole one, which has this layout.
        unsafe { FRAMES.deallocate(base, Layout::from_size_align_unchecked(len, PAGE)) };
        GRANTED.fetch_sub(len, Relaxed);
        RETURNED[board::hart()].fetch_add(len, Relaxed);
    }

    fn on_allocate(_: NonNull<u8>, _: usize) {
        parking::note_block();
    }
}

/// Takes whole frames. The frame allocator never waits either, so a trap can do this.
fn grant_frames(len: usize) -> Option<Grant> {
    let layout = Layout::from_size_align(len, PAGE).ok()?.pad_to_align();
    let start = FRAMES.allocate(layout).ok()?;
    GRANTED.fetch_add(layout.size(), Relaxed);
    // SAFETY: the frames are the heap's until it gives them back.
    Some(unsafe { Grant::raw(start.as_ptr(), layout.size()) })
}

pub struct Paged;

impl HeapOptions for Paged {
    const GRANULE: usize = PAGE;
}

#[global_allocator]
pub static HEAP: Heap<0, Kernel> = Heap::new();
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

/// Gives the heap RAM that only requests for [`DMA`] can use. Its bookkeeping lies outside it.
///
/// # Safety
/// It is called once.
pub unsafe fn add_dma_zone() -> Result<(), RegionError> {
    let len = Heap::<0, Kernel>::bookkeeping_size(DMA_ZONE.len());
    // SAFETY: both are RAM that nothing else uses.
    let (zone, bookkeeping) = unsafe {
        (Grant::raw(DMA_ZONE.start as _, DMA_ZONE.len()), Grant::raw(DMA_ZONE.end as _, len))
    };
    HEAP.add_grant_with_bookkeeping(zone.kinds(DMA).reserved(), bookkeeping)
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
