//! A backing allocator that keeps accounts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

/// Hands out dirty memory up to a budget. When dropped, it checks that every block came back once,
/// with the layout that it went out with.
#[derive(Default)]
pub struct Audited(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    live: BTreeMap<usize, Layout>,
    bytes: usize,
    budget: Option<usize>,
    last: Option<Layout>,
    calls: usize,
    bad_frees: usize,
}

impl Audited {
    pub fn with_budget(bytes: usize) -> Self {
        let audited = Self::default();
        audited.set_budget(bytes);
        audited
    }

    pub fn set_budget(&self, bytes: usize) {
        self.accounts().budget = Some(bytes);
    }

    pub fn live_bytes(&self) -> usize {
        self.accounts().bytes
    }

    pub fn live_blocks(&self) -> usize {
        self.accounts().live.len()
    }

    /// How many allocations have been asked for.
    pub fn calls(&self) -> usize {
        self.accounts().calls
    }

    /// The size and alignment last asked for.
    pub fn last(&self) -> (usize, usize) {
        let layout = self.accounts().last.expect("an allocation");
        (layout.size(), layout.align())
    }

    fn accounts(&self) -> MutexGuard<'_, Accounts> {
        self.0.lock().unwrap()
    }
}

// SAFETY: the memory is the system allocator's.
unsafe impl GlobalAlloc for Audited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut accounts = self.accounts();
        accounts.calls += 1;
        accounts.last = Some(layout);
        if accounts.bytes.saturating_add(layout.size()) > accounts.budget.unwrap_or(1 << 30) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's contract is the same.
        let memory = unsafe { System.alloc(layout) };
        if !memory.is_null() {
            // SAFETY: these bytes are within the new block.
            unsafe { memory.write_bytes(0xdb, layout.size().min(1 << 16)) };
            accounts.live.insert(memory.addr(), layout);
            accounts.bytes += layout.size();
        }
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        let mut accounts = self.accounts();
        if accounts.live.remove(&memory.addr()) == Some(layout) {
            accounts.bytes -= layout.size();
            // SAFETY: it is live, with this layout.
            unsafe { System.dealloc(memory, layout) };
        } else {
            accounts.bad_frees += 1;
        }
    }
}

impl Drop for Audited {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let accounts = self.accounts();
            assert_eq!(accounts.bad_frees, 0, "freed twice, or with another layout");
            assert_eq!(accounts.bytes, 0, "bytes were leaked");
        }
    }
}
