//! A wrapper that stops the run when a heap hands out a misplaced block.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::contestants::Instance;

pub struct Audit<'a> {
    name: &'static str,
    heap: Instance<'a>,
    /// The end of each live block, by its start.
    live: Mutex<BTreeMap<usize, usize>>,
}

/// Panics unless the block is aligned and within the heap's bounds.
pub fn assert_placed(name: &str, heap: &Instance, block: *mut u8, layout: Layout) {
    let start = block.addr();
    assert!(start.is_multiple_of(layout.align()), "{name}: {block:p} is misaligned for {layout:?}");
    assert!(
        heap.bounds.contains(&start) && layout.size() <= heap.bounds.end - start,
        "{name}: {block:p} with {layout:?} is outside the region"
    );
}

impl<'a> Audit<'a> {
    pub fn new(name: &'static str, heap: Instance<'a>) -> Self {
        Self { name, heap, live: Mutex::default() }
    }

    fn admit(&self, live: &mut BTreeMap<usize, usize>, block: *mut u8, layout: Layout) {
        assert_placed(self.name, &self.heap, block, layout);
        let (start, end) = (block.addr(), block.addr() + layout.size());
        let overlaps =
            live.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start);
        assert!(!overlaps, "{}: {block:p} with {layout:?} overlaps a live block", self.name);
        live.insert(start, end);
    }
}

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for Audit<'_> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut live = self.live.lock().unwrap();
        let block = unsafe { self.heap.allocator.alloc(layout) };
        if !block.is_null() {
            self.admit(&mut live, block, layout);
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.live.lock().unwrap().remove(&block.addr());
        unsafe { self.heap.allocator.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let mut live = self.live.lock().unwrap();
        let moved = unsafe { self.heap.allocator.realloc(block, layout, size) };
        if !moved.is_null() {
            live.remove(&block.addr());
            self.admit(&mut live, moved, crate::client::layout(size, layout.align()));
        }
        moved
    }
}
