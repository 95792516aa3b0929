//! Running a model, and giving each block a cell so that loom checks who touches it.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, Ordering};

use test_support::audited::Audited;

pub fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 20_000;
    builder.check(body);
}

/// Runs `here` on this thread beside `there` on a new one.
pub fn race<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> (A, B) {
    // loom overlooks a load that races a later load-then-store, unless the writer also gets to go
    // first. A relaxed update on each side makes it try both orders, and orders nothing else.
    let start = AtomicUsize::new(0);
    let begin = || start.fetch_add(1, Ordering::Relaxed);
    let mut result = None;
    let task: Box<dyn FnOnce() + Send + '_> = Box::new(|| {
        begin();
        result = Some(there());
    });
    // SAFETY: only the lifetime changes. The thread is joined below, or the model is abandoned.
    let task: Box<dyn FnOnce() + Send> = unsafe { mem::transmute(task) };
    let thread = loom::thread::Builder::new().stack_size(1 << 15).spawn(task).unwrap();
    begin();
    let first = here();
    thread.join().unwrap();
    (first, result.unwrap())
}

/// The contents of blocks, by address. As an allocator, it writes a block when it makes or frees it.
#[derive(Default)]
pub struct Memory {
    cells: Mutex<BTreeMap<usize, Arc<Contents>>>,
    pub audited: Audited,
}

struct Contents(UnsafeCell<()>);

// SAFETY: the cell holds nothing, and loom reports a race on it.
unsafe impl Sync for Contents {}

impl Memory {
    /// Writes the block. loom fails the model unless every earlier write happened before this one.
    pub fn write<T: ?Sized>(&self, block: &T) {
        self.write_at(ptr::from_ref(block).addr());
    }

    fn write_at(&self, address: usize) {
        let fresh = || Arc::new(Contents(UnsafeCell::new(())));
        let cell = self.cells.lock().unwrap().entry(address).or_insert_with(fresh).clone();
        cell.0.with_mut(|_| ());
    }
}

// SAFETY: it passes each call on.
unsafe impl GlobalAlloc for Memory {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let block = unsafe { self.audited.alloc(layout) };
        if !block.is_null() {
            self.write_at(block.addr());
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !std::thread::panicking() {
            self.write_at(block.addr());
        }
        self.cells.lock().unwrap().remove(&block.addr());
        // SAFETY: as above.
        unsafe { self.audited.dealloc(block, layout) };
    }
}
