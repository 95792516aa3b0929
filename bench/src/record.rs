//! Records the allocation calls of real code as it runs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem;
use std::sync::Mutex;

use crate::client::layout;
use crate::trace::{Builder, Trace};

enum Call {
    Alloc(usize, Layout),
    Realloc(usize, usize, Layout),
    Free(usize),
}

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// The trace of `program`. The binary's global allocator must be a [`Recorder`].
pub fn record(name: &'static str, program: impl FnOnce()) -> Trace {
    RECORDING.set(true);
    program();
    RECORDING.set(false);

    let calls = mem::take(&mut *CALLS.lock().unwrap());
    assert!(!calls.is_empty(), "nothing was recorded for {name}");
    let mut builder = Builder::default();
    for call in calls {
        match call {
            Call::Alloc(block, layout) => builder.alloc(block, layout),
            Call::Realloc(old, block, layout) => builder.realloc(old, block, layout),
            Call::Free(block) => builder.free(block),
        }
    }
    builder.finish(name)
}

fn note(call: Call) {
    // Switched off meanwhile, since the log allocates too.
    if RECORDING.replace(false) {
        CALLS.lock().unwrap().push(call);
        RECORDING.set(true);
    }
}

/// The system allocator, with a log.
pub struct Recorder;

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for Recorder {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc(layout) };
        note(Call::Alloc(block.addr(), layout));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(Call::Free(block.addr()));
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, old: *mut u8, old_layout: Layout, size: usize) -> *mut u8 {
        let block = unsafe { System.realloc(old, old_layout, size) };
        note(Call::Realloc(old.addr(), block.addr(), layout(size, old_layout.align())));
        block
    }
}
