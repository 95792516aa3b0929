//! Memory for regions, and blocks that check their own contents.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr::NonNull;

use tensorheap::{AllocError, Heap, HeapOptions};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Options whose bounds on steps are those of a small region.
pub struct SmallOnly;

impl HeapOptions for SmallOnly {
    const SMALL_REGIONS_ONLY: bool = true;
}

pub fn layout(size: usize, align: usize) -> Layout {
    Layout::from_size_align(size, align).unwrap()
}

/// A size as the heap rounds it, apart from the granule.
pub fn rounded(layout: Layout) -> usize {
    layout.size().next_multiple_of(layout.align().min(64))
}

/// The bytes that a block of `layout` takes in a region of `capacity` bytes. A large region rounds
/// blocks of middling length up to one of 32 lengths for each doubling.
pub fn taken<O: HeapOptions>(layout: Layout, capacity: usize) -> usize {
    let (len, granules) = (rounded(layout).div_ceil(O::GRANULE), capacity / O::GRANULE);
    let class = len.next_multiple_of((len.next_power_of_two() / 64).max(1));
    let is_rounded = granules > 16 * KIB && class <= (granules / 64).min(4 * KIB);
    O::GRANULE * if is_rounded { class } else { len }
}

/// Page-aligned bytes that are not zero.
pub struct Memory {
    base: *mut u8,
    len: usize,
}

// SAFETY: it only hands out pointers.
unsafe impl Sync for Memory {}

impl Memory {
    pub const DIRT: u8 = 0xa5;

    pub fn new(len: usize) -> Self {
        // SAFETY: the size is not zero.
        let base = unsafe { std::alloc::alloc(layout(len, 4 * KIB)) };
        assert!(!base.is_null());
        // SAFETY: these are the bytes just allocated.
        unsafe { base.write_bytes(Self::DIRT, len) };
        Self { base, len }
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        assert!(offset <= self.len);
        self.base.wrapping_add(offset)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.base.addr()..self.base.addr() + self.len
    }

    pub fn is_untouched(&self, range: Range<usize>) -> bool {
        // SAFETY: `at` checks the range, and every byte is initialised.
        range.into_iter().all(|offset| unsafe { self.at(offset).read() } == Self::DIRT)
    }

    /// A heap with all of this memory as its one region. It must be dropped first.
    pub fn heap<O: HeapOptions>(&self) -> Heap<0, O> {
        let heap = Heap::new();
        // SAFETY: the tests give each memory to one heap at a time.
        unsafe { heap.add_raw_region(self.base, self.len) }.unwrap();
        heap
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` with this layout.
        unsafe { std::alloc::dealloc(self.base, layout(self.len, 4 * KIB)) };
    }
}

/// A live block, filled with its tag. It checks the tag and frees itself when dropped.
pub struct Block<'a, const N: usize, O: HeapOptions> {
    heap: &'a Heap<N, O>,
    pub start: NonNull<u8>,
    pub layout: Layout,
    tag: u8,
}

// SAFETY: a block is the only owner of its bytes.
unsafe impl<const N: usize, O: HeapOptions> Send for Block<'_, N, O> {}

impl<'a, const N: usize, O: HeapOptions> Block<'a, N, O> {
    pub fn new(heap: &'a Heap<N, O>, layout: Layout) -> Result<Self, AllocError> {
        Ok(Self::adopt(heap, heap.allocate(layout)?, layout))
    }

    pub fn wait_free(heap: &'a Heap<N, O>, layout: Layout) -> Result<Self, AllocError> {
        Ok(Self::adopt(heap, heap.allocate_wait_free(layout)?, layout))
    }

    pub fn zeroed(heap: &'a Heap<N, O>, layout: Layout) -> Result<Self, AllocError> {
        let start = heap.allocate_zeroed(layout)?;
        std::mem::ManuallyDrop::new(Self { heap, start, layout, tag: 0 }).check(layout.size());
        Ok(Self::adopt(heap, start, layout))
    }

    fn adopt(heap: &'a Heap<N, O>, start: NonNull<u8>, layout: Layout) -> Self {
        let tag = ((start.addr().get() ^ layout.size()) % 251) as u8;
        let mut block = Self { heap, start, layout, tag };
        block.fill();
        block
    }

    fn fill(&mut self) {
        assert_eq!(self.start.addr().get() % self.layout.align(), 0, "a misaligned block");
        // SAFETY: the block is live.
        unsafe { self.start.write_bytes(self.tag, self.layout.size()) };
    }

    fn check(&self, len: usize) {
        // SAFETY: the block is live, and this many of its bytes were filled.
        let bytes = unsafe { std::slice::from_raw_parts(self.start.as_ptr(), len) };
        // Every byte equals the next. One comparison of slices is quick in any build.
        let is_intact = len == 0 || bytes[0] == self.tag && bytes[1..] == bytes[..len - 1];
        assert!(is_intact || std::thread::panicking(), "a live block was overwritten");
    }

    pub fn resize(&mut self, new: Layout) -> Result<(), AllocError> {
        self.check(self.layout.size());
        // SAFETY: the block is live with this layout.
        self.start = unsafe { self.heap.reallocate(self.start, self.layout, new) }?;
        self.check(self.layout.size().min(new.size()));
        self.layout = new;
        self.fill();
        Ok(())
    }

    /// Gives up the block without freeing it.
    pub fn into_raw(self) -> NonNull<u8> {
        self.check(self.layout.size());
        std::mem::ManuallyDrop::new(self).start
    }

    /// The addresses of its granules.
    pub fn addresses(&self) -> Range<usize> {
        let start = self.start.addr().get();
        let region = self.heap.region_of(self.start.as_ptr());
        start..start + taken::<O>(self.layout, region.map_or(0, |it| it.addresses().len()))
    }
}

impl<const N: usize, O: HeapOptions> Drop for Block<'_, N, O> {
    fn drop(&mut self) {
        self.check(self.layout.size());
        // SAFETY: the block is live with this layout.
        unsafe { self.heap.deallocate(self.start, self.layout) };
    }
}

/// Takes blocks of `size` bytes until the heap refuses.
pub fn fill<const N: usize, O: HeapOptions>(
    heap: &Heap<N, O>,
    size: usize,
) -> Vec<Block<'_, N, O>> {
    std::iter::from_fn(|| Block::new(heap, layout(size, 1)).ok()).collect()
}

/// Takes all that the heap will give, in few calls and without touching it, and frees it again.
/// Returns the bytes.
pub fn obtainable<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> usize {
    let mut taken = Vec::new();
    for shift in (O::GRANULE.ilog2()..=heap.stats().capacity.ilog2()).rev() {
        let request = layout(1 << shift, 1);
        taken.extend(std::iter::from_fn(|| Some((heap.allocate(request).ok()?, request))));
    }
    for &(block, layout) in &taken {
        // SAFETY: the block is live with this layout.
        unsafe { heap.deallocate(block, layout) };
    }
    taken.iter().map(|(_, layout)| layout.size()).sum()
}

/// The largest request that succeeds.
pub fn largest<const N: usize, O: HeapOptions>(heap: &Heap<N, O>) -> usize {
    heap.trim();
    heap.stats().largest_free
}

/// Seeded choices.
pub struct Rng(pub u64);

impl Rng {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }

    /// A size in `low..high`, both powers of two, with every doubling as likely.
    pub fn size(&mut self, low: usize, high: usize) -> usize {
        let base = low << self.below((high / low).ilog2() as usize);
        base + self.below(base)
    }

    /// A size of up to `most` with every doubling as likely, and now and then a wide alignment.
    pub fn layout(&mut self, most: usize) -> Layout {
        let scale = self.below(most.ilog2() as usize - 2);
        let align = if self.below(8) == 0 { 1 << self.below(9) } else { 8 };
        layout(1 + self.below(most >> scale), align)
    }
}
