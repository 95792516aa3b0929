//! The correctness pass that every heap must survive before it is measured.

use std::alloc::Layout;
use std::slice;
use std::sync::Mutex;

use test_support::rng::Rng;

use crate::audit::assert_placed;
use crate::client::layout;
use crate::contestants::{Contestant, Instance};
use crate::region::{KIB, Region};
use crate::timing::on_threads;

const SLOTS: usize = 512;

/// Panics, naming the contestant, at the first fault.
pub fn verify(contestants: &[Contestant], region: &mut Region) {
    for contestant in contestants {
        let name = contestant.column.name;
        for (threads, steps, largest) in
            [(1, 6_000, 128 * KIB), (4, 4_000, 32 * KIB), (4, 40_000, 256)]
        {
            let heap = contestant.build_in_all(region);
            let failures = Checker::new(name, heap).run(threads, steps, largest);
            assert!(failures == 0, "{name}: {failures} allocations failed in a nearly empty heap");
        }
        // Too small a region: calls may fail here, but must do no damage.
        if let Some(heap) = contestant.build(region, 128 * KIB) {
            Checker::new(name, heap).run(2, 10_000, 8 * KIB);
        }
    }
}

/// A live block, filled with the pattern of its tag.
struct Block {
    start: *mut u8,
    layout: Layout,
    tag: u8,
}

// SAFETY: a block is the only owner of its bytes.
unsafe impl Send for Block {}

fn pattern(tag: u8, index: usize) -> u8 {
    tag ^ (index as u8).wrapping_add((index >> 8) as u8)
}

/// Random calls on slots that all threads share, so blocks are often freed by another thread.
struct Checker<'a> {
    name: &'static str,
    heap: Instance<'a>,
    slots: Vec<Mutex<Option<Block>>>,
}

impl<'a> Checker<'a> {
    fn new(name: &'static str, heap: Instance<'a>) -> Self {
        Self { name, heap, slots: (0..SLOTS).map(|_| Mutex::new(None)).collect() }
    }

    /// Returns the number of failed calls.
    fn run(&self, threads: usize, steps: usize, largest: usize) -> usize {
        let failures = on_threads(threads, |thread| {
            let mut rng = Rng::new(thread as u64);
            (0..steps).filter(|_| !self.step(&mut rng, largest)).count()
        });
        for block in self.slots.iter().filter_map(|slot| slot.lock().unwrap().take()) {
            self.free(block);
        }
        failures.iter().sum()
    }

    /// One alloc, realloc or free. False if the heap refused it.
    fn step(&self, rng: &mut Rng, largest: usize) -> bool {
        let mut slot = self.slots[rng.below(SLOTS)].lock().unwrap();
        let size = rng.log_uniform(1..=largest);
        let (start, align) = match slot.take() {
            None => {
                let widest = if rng.one_in(8) { 12 } else { 4 };
                let align = 1 << rng.uniform(0..=widest);
                // SAFETY: the size is not zero.
                (unsafe { self.heap.allocator.alloc(layout(size, align)) }, align)
            }
            Some(old) if rng.one_in(3) => {
                self.assert_intact(old.start, old.layout.size(), old.tag, "was overwritten");
                // SAFETY: the block is live with this layout.
                let start = unsafe { self.heap.allocator.realloc(old.start, old.layout, size) };
                if start.is_null() {
                    *slot = Some(old);
                    return false;
                }
                let kept = size.min(old.layout.size());
                self.assert_intact(start, kept, old.tag, "lost its contents in realloc");
                (start, old.layout.align())
            }
            Some(old) => {
                self.free(old);
                return true;
            }
        };
        *slot =
            (!start.is_null()).then(|| self.fill(start, layout(size, align), rng.below(256) as u8));
        slot.is_some()
    }

    fn fill(&self, start: *mut u8, layout: Layout, tag: u8) -> Block {
        assert_placed(self.name, &self.heap, start, layout);
        for index in 0..layout.size() {
            // SAFETY: within the block just allocated.
            unsafe { start.add(index).write(pattern(tag, index)) };
        }
        Block { start, layout, tag }
    }

    fn assert_intact(&self, start: *mut u8, len: usize, tag: u8, fault: &str) {
        // SAFETY: these bytes are live and were filled.
        let bytes = unsafe { slice::from_raw_parts(start, len) };
        let damage = bytes
            .iter()
            .enumerate()
            .fold(0, |sum, (index, byte)| sum | (byte ^ pattern(tag, index)));
        assert!(damage == 0, "{}: the block at {start:p} {fault}", self.name);
    }

    fn free(&self, block: Block) {
        self.assert_intact(block.start, block.layout.size(), block.tag, "was overwritten");
        // SAFETY: the block is live with this layout.
        unsafe { self.heap.allocator.dealloc(block.start, block.layout) }
    }
}
