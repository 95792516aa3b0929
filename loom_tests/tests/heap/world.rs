//! A heap whose blocks are loom cells.

use std::alloc::Layout;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensorheap_loom::{Heap, HeapOptions};

struct Bytes;

impl HeapOptions for Bytes {
    const GRANULE: usize = 1;
}

/// The alignment of the first region, so that padding is the same in every run.
const BASE: usize = 64;
/// The length of each region that a model adds.
const ADDED: usize = 16;

/// A call. Sizes are in granules, and blocks are named by their index in the model's first state.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Allocate(usize),
    /// A request that must be met, as a run for it is free and in nobody's hands at all times.
    Need(usize),
    Aligned(usize, usize),
    WaitFree(usize),
    /// Takes a block from the first region by name, and frees it again.
    Borrow(usize),
    Free(usize),
    Resize(usize, usize),
    AddRegion(usize),
    Trim,
    Stats,
}

impl Call {
    pub fn block(self) -> Option<usize> {
        match self {
            Self::Free(block) | Self::Resize(block, _) => Some(block),
            _ => None,
        }
    }
}

type Block = (NonNull<u8>, Layout);

struct World {
    heap: Heap<0, Bytes>,
    len: usize,
    /// Real memory, which only a reallocation that moves ever copies.
    memory: *mut u8,
    /// Whether each granule is in a live block.
    owned: Vec<UnsafeCell<bool>>,
    bookkeeping: [(*mut u8, usize); 3],
    /// Each thread updates this first, so that loom lets each go first. Otherwise it overlooks a
    /// load that races a later load-then-update. It orders nothing else.
    started: AtomicUsize,
}

impl World {
    fn add(&self, which: usize, offset: usize, len: usize) {
        let (blocks, (tables, tables_len)) =
            (self.memory.wrapping_add(offset), self.bookkeeping[which]);
        // SAFETY: each part of the memory and each bookkeeping is added once, and outlives the heap.
        unsafe { self.heap.add_raw_region_with_bookkeeping(blocks, len, tables, tables_len) }
            .unwrap();
    }

    /// Checks that the block's granules change hands, in an order that loom can see.
    fn mark(&self, (start, layout): Block, owned: bool) -> Block {
        let offset = start.addr().get() - self.memory.addr();
        for cell in &self.owned[offset..][..layout.size()] {
            // SAFETY: loom checks that no other access is concurrent.
            cell.with_mut(|was| assert_ne!(unsafe { ptr::replace(was, owned) }, owned));
        }
        (start, layout)
    }

    fn allocate(&self, size: usize, align: usize) -> Option<Block> {
        let layout = Layout::from_size_align(size, align).unwrap().pad_to_align();
        Some(self.mark((self.heap.allocate(layout).ok()?, layout), true))
    }

    fn free(&self, block: Block) {
        self.mark(block, false);
        // SAFETY: the block is live with this layout.
        unsafe { self.heap.deallocate(block.0, block.1) };
    }

    /// The longest run in the first region that no live block has any of.
    fn longest_hole(&self) -> usize {
        // SAFETY: loom checks that no other access is concurrent.
        let is_owned = |cell: &UnsafeCell<bool>| cell.with(|owned| unsafe { *owned });
        self.owned[..self.len].split(is_owned).map(<[_]>::len).max().unwrap()
    }

    /// Returns the block that the call leaves live, if any.
    fn run(&self, call: Call, blocks: &[Block]) -> Option<Block> {
        let bytes = |size| Layout::from_size_align(size, 1).unwrap();
        match call {
            Call::Allocate(size) => return self.allocate(size, 1),
            Call::Need(size) => return Some(self.allocate(size, 1).expect("a run was free")),
            Call::Aligned(size, align) => return self.allocate(size, align),
            Call::WaitFree(size) => {
                let start = self.heap.allocate_wait_free(bytes(size)).ok()?;
                return Some(self.mark((start, bytes(size)), true));
            }
            Call::Borrow(size) => {
                let start = self.heap.regions().next()?.allocate(bytes(size)).ok()?;
                self.free(self.mark((start, bytes(size)), true));
            }
            Call::Free(block) => self.free(blocks[block]),
            Call::Resize(block, size) => {
                let (start, old) = self.mark(blocks[block], false);
                // SAFETY: the block is live with this layout.
                let moved = unsafe { self.heap.reallocate(start, old, bytes(size)) };
                return Some(self.mark(moved.map_or((start, old), |it| (it, bytes(size))), true));
            }
            Call::AddRegion(which) => self.add(1 + which, self.len + which * ADDED, ADDED),
            Call::Trim => self.heap.trim(),
            Call::Stats => {
                let stats = self.heap.stats();
                assert!(
                    stats.used + stats.free >= self.len && stats.largest_free <= self.len + ADDED
                );
            }
        }
        None
    }
}

/// Explores `threads` in a region of `len` granules that starts as `blocks`: lengths, live or
/// freed. Afterwards the tables must be consistent and the figures exact. A request must get the
/// longest hole, whatever was refused before, and the region must come back whole.
pub fn model(len: usize, blocks: &'static [(usize, bool)], threads: &[&[Call]]) {
    bounded_model(if threads.len() > 2 { 2 } else { 3 }, len, blocks, threads);
}

pub fn bounded_model(
    preemptions: usize,
    len: usize,
    blocks: &'static [(usize, bool)],
    threads: &[&[Call]],
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 100_000;
    let threads: Vec<Vec<Call>> = threads.iter().map(|calls| calls.to_vec()).collect();
    println!("{len} granules, {preemptions} preemptions: {threads:?}");
    builder.check(move || {
        let total = len + 2 * ADDED;
        // The index goes by addresses, so all parts lie in the same order in every run.
        let tables = Heap::<0, Bytes>::bookkeeping_size(total).next_multiple_of(BASE);
        let mut memory = vec![0_u8; BASE + 3 * tables + total];
        let skip = memory.as_ptr().addr().wrapping_neg() % BASE;
        let base = memory[skip..].as_mut_ptr();
        // loom runs its threads on this one, and an `Rc` gives it nothing more to explore.
        let world = Rc::new(World {
            heap: Heap::new(),
            len,
            memory: base.wrapping_add(3 * tables),
            owned: (0..total).map(|_| UnsafeCell::new(false)).collect(),
            bookkeeping: [0, 1, 2].map(|which| (base.wrapping_add(which * tables), tables)),
            started: AtomicUsize::new(0),
        });
        world.add(0, 0, len);
        let first: Vec<_> = blocks.iter().map(|it| world.allocate(it.0, 1).unwrap()).collect();
        assert!(
            first
                .is_sorted_by(|low, high| low.0.addr().get() + low.1.size() == high.0.addr().get()),
            "the first blocks lie side by side"
        );
        first.iter().zip(blocks).filter(|it| !it.1.1).for_each(|it| world.free(*it.0));

        let work = |calls: &Vec<Call>| {
            let (world, calls, first) = (world.clone(), calls.clone(), first.clone());
            move || {
                world.started.fetch_add(1, Relaxed);
                calls.iter().filter_map(|&call| world.run(call, &first)).collect::<Vec<_>>()
            }
        };
        let others: Vec<_> = threads[1..].iter().map(|it| loom::thread::spawn(work(it))).collect();
        let mut live = work(&threads[0])();
        live.extend(others.into_iter().flat_map(|thread| thread.join().unwrap()));

        let untouched = |index| threads.iter().flatten().all(|call| call.block() != Some(index));
        live.extend(
            (0..blocks.len()).filter(|&it| blocks[it].1 && untouched(it)).map(|it| first[it]),
        );
        loom::stop_exploring();
        assert_eq!(world.heap.check_at_rest(), Ok(()));
        let stats = world.heap.stats();
        let added = threads.iter().flatten().filter(|it| matches!(it, Call::AddRegion(_))).count();
        assert_eq!(stats.used, live.iter().map(|block| block.1.size()).sum());
        assert_eq!(stats.used + stats.free, len + added * ADDED);
        if let longest @ 1.. = world.longest_hole() {
            live.extend(world.run(Call::Need(longest), &[]));
        }
        live.into_iter().for_each(|block| world.free(block));
        assert!(world.allocate(len, 1).is_some());
    });
}
