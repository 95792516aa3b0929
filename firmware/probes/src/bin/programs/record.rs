//! The global allocator, which writes down a program's calls.

use alloc::vec;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::cell::{Cell, RefCell};
use core::mem;

use embedded_alloc::TlsfHeap;

/// Gives block `id` this size. A size of 0 frees it.
#[derive(Clone, Copy)]
pub struct Call {
    pub id: usize,
    pub align: usize,
    pub size: usize,
}

pub struct Recording {
    pub calls: Vec<Call>,
    /// Every id is below this.
    pub ids: usize,
    /// The most bytes that were live at once.
    pub peak: usize,
}

const MAX_CALLS: usize = 40_000;
const MAX_IDS: usize = 4096;

/// The bytes in front of each block, which hold its [`Tag`]. No block may need more alignment.
const HEADER: usize = 64;

/// A block's id, if it was allocated during a recording.
type Tag = Option<usize>;

struct Recorder {
    heap: TlsfHeap,
    is_on: Cell<bool>,
    calls: RefCell<Vec<Call>>,
    spare_ids: RefCell<Vec<usize>>,
}

// SAFETY: there is one core and no interrupt.
unsafe impl Sync for Recorder {}

#[global_allocator]
static RECORDER: Recorder = Recorder {
    heap: TlsfHeap::empty(),
    is_on: Cell::new(false),
    calls: RefCell::new(Vec::new()),
    spare_ids: RefCell::new(Vec::new()),
};

impl Recorder {
    fn note(&self, tag: Tag, layout: Layout, size: usize) {
        if let Some(id) = tag {
            let mut calls = self.calls.borrow_mut();
            assert!(calls.len() < MAX_CALLS, "the program makes too many calls");
            calls.push(Call { id, align: layout.align(), size });
        }
    }
}

fn with_header(layout: Layout) -> Layout {
    assert!(layout.align() <= HEADER);
    Layout::from_size_align(layout.size() + HEADER, HEADER).unwrap()
}

// SAFETY: each block is the back of a larger one from `heap`, which starts with its tag.
unsafe impl GlobalAlloc for Recorder {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let new_id = || self.spare_ids.borrow_mut().pop().expect("too many blocks are live");
        let tag = self.is_on.get().then(new_id);
        self.note(tag, layout, layout.size());
        // SAFETY: as above.
        unsafe {
            let front = self.heap.alloc(with_header(layout));
            assert!(!front.is_null());
            front.cast::<Tag>().write(tag);
            front.add(HEADER)
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            let tag = block.sub(HEADER).cast::<Tag>().read();
            self.note(tag, layout, 0);
            self.spare_ids.borrow_mut().extend(tag);
            self.heap.dealloc(block.sub(HEADER), with_header(layout));
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            self.note(block.sub(HEADER).cast::<Tag>().read(), layout, size);
            let front = self.heap.realloc(block.sub(HEADER), with_header(layout), size + HEADER);
            assert!(!front.is_null());
            front.add(HEADER)
        }
    }
}

/// Call this before anything allocates. A second call panics.
pub fn init() {
    let heap = &RECORDER.heap;
    // SAFETY: the macro's memory is the heap's alone.
    unsafe {
        embedded_alloc::init!(heap, 2 << 20);
    }
}

/// Runs a program, which must free all that it allocates.
pub fn record(program: impl FnOnce()) -> Recording {
    drop(RECORDER.calls.replace(Vec::with_capacity(MAX_CALLS)));
    drop(RECORDER.spare_ids.replace((0..MAX_IDS).rev().collect()));
    RECORDER.is_on.set(true);
    program();
    RECORDER.is_on.set(false);

    let calls = RECORDER.calls.take();
    let ids = calls.iter().map(|call| call.id + 1).max().unwrap_or(0);
    let (mut sizes, mut live, mut peak) = (vec![0; ids], 0, 0);
    for call in &calls {
        live = live + call.size - mem::replace(&mut sizes[call.id], call.size);
        peak = peak.max(live);
    }
    assert_eq!(live, 0, "the program leaks");
    Recording { calls, ids, peak }
}
