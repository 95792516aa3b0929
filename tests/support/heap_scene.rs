//! A heap in a random but repeatable state, and random calls on it.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};

use tensorheap::{DefaultHeapOptions, Heap, steps};

use crate::support::{self, KIB, Memory, Rng, layout, rounded};

pub type Block<'a> = support::Block<'a, 0, DefaultHeapOptions>;

/// Far more steps than any call on these heaps takes, unless it waits for a stopped one.
pub const PATIENCE: usize = 200_000;

/// The longest small region.
pub const SMALL: usize = 256 * KIB;

/// Regions of two tiers, and of three.
pub const LARGE: usize = 300 * KIB;
pub const HUGE: usize = 4400 * KIB;

/// A call, with the block that it has to itself.
pub enum Call<'a> {
    Allocate(Layout),
    AllocateWaitFree(Layout),
    Reallocate(Block<'a>, Layout),
    Free(Block<'a>),
    Trim,
    Stats,
}

impl Call<'_> {
    /// The most bytes that are the call's own: its blocks and their padding.
    pub fn own(&self) -> usize {
        let padded = |new: &Layout| rounded(*new).next_multiple_of(16) + new.align().max(16) - 16;
        match self {
            Self::Allocate(new) | Self::AllocateWaitFree(new) => padded(new),
            Self::Reallocate(block, new) => block.addresses().len() + padded(new),
            Self::Free(block) => block.addresses().len(),
            Self::Trim | Self::Stats => 0,
        }
    }
}

pub struct Scene<'a> {
    pub heap: &'a Heap,
    pub capacity: usize,
    /// The blocks that no call in progress has.
    pub live: RefCell<Vec<Block<'a>>>,
    pub rng: RefCell<Rng>,
    /// The capacity of each region.
    pub region: usize,
    /// The calls that have begun and not ended.
    running: Cell<usize>,
}

impl<'a> Scene<'a> {
    /// Runs `test` on `regions` of `len` bytes after `seed`'s calls. Then checks that the blocks
    /// are disjoint and intact, and that all memory comes back.
    pub fn with<R>(regions: usize, len: usize, seed: u64, test: impl FnOnce(&Scene<'_>) -> R) -> R {
        let (memory, heap) = (Memory::new(regions * len), Heap::new());
        for region in 0..regions {
            // SAFETY: the parts are disjoint, and outlive the heap.
            unsafe { heap.add_raw_region(memory.at(region * len), len) }.unwrap();
        }
        let (capacity, rng) = (heap.stats().free, RefCell::new(Rng(seed)));
        let region = capacity / regions;
        let scene = Scene {
            heap: &heap,
            capacity,
            live: RefCell::default(),
            rng,
            region,
            running: Cell::new(0),
        };
        let (allocations, calls) = (scene.below(50), scene.below(60));
        (0..allocations).for_each(|_| scene.run(Call::Allocate(scene.layout())));
        (0..calls).for_each(|_| scene.run(scene.call()));

        let result = test(&scene);

        scene.check_at_rest();
        scene.live.borrow_mut().clear();
        let whole: Vec<_> = (0..regions).map(|_| Block::new(&heap, layout(region, 16))).collect();
        assert!(whole.iter().all(Result::is_ok), "memory went missing with seed {seed}");
        result
    }

    pub fn below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().below(bound)
    }

    pub fn layout(&self) -> Layout {
        self.rng.borrow_mut().layout(self.region / 3)
    }

    pub fn block(&self) -> Option<Block<'a>> {
        let mut live = self.live.borrow_mut();
        let index = self.below(live.len());
        (!live.is_empty()).then(|| live.swap_remove(index))
    }

    pub fn call(&self) -> Call<'a> {
        let call = match self.below(32) {
            0 => Some(Call::Trim),
            1 => Some(Call::Stats),
            2..5 => Some(Call::AllocateWaitFree(self.layout())),
            5..10 => self.block().map(|block| Call::Reallocate(block, self.layout())),
            10..23 => self.block().map(Call::Free),
            _ => None,
        };
        call.unwrap_or_else(|| Call::Allocate(self.layout()))
    }

    /// The most steps that the docs allow `call`.
    pub fn step_limit(&self, call: &Call<'a>) -> usize {
        let regions = self.capacity / self.region;
        match call {
            Call::AllocateWaitFree(_) => regions * <Heap>::WAIT_FREE_STEPS,
            Call::Free(_) => <Heap>::FREE_STEPS + regions,
            _ => PATIENCE,
        }
    }

    /// Makes `call`. If that leaves the heap at rest, it checks the tables.
    pub fn run(&self, call: Call<'a>) {
        self.inside(|| self.make(call));
        if self.running.get() == 0 {
            assert_eq!(steps::with_hook(|_| (), || self.heap.check()), Ok(()));
        }
    }

    /// Runs `call`, during which the heap is not at rest.
    pub fn inside<R>(&self, call: impl FnOnce() -> R) -> R {
        self.running.set(self.running.get() + 1);
        let result = call();
        self.running.set(self.running.get() - 1);
        result
    }

    fn make(&self, call: Call<'a>) {
        let block = match call {
            Call::Allocate(new) => Block::new(self.heap, new).ok(),
            Call::AllocateWaitFree(new) => Block::wait_free(self.heap, new).ok(),
            Call::Reallocate(mut block, new) => {
                let _ = block.resize(new);
                Some(block)
            }
            Call::Free(_) => None,
            Call::Trim => return self.heap.trim(),
            Call::Stats => return assert!(self.heap.stats().free <= self.capacity),
        };
        self.live.borrow_mut().extend(block);
    }

    pub fn live_bytes(&self) -> usize {
        self.live.borrow().iter().map(|block| block.addresses().len()).sum()
    }

    /// Whatever is in sight can be had, however many calls are stopped. In a large region, a
    /// stopped call may not yet have listed a run of under a 32nd of it.
    pub fn check_largest_free_is_served(&self) {
        let largest = layout(self.heap.stats().largest_free, 16);
        let may_be_held =
            self.region > SMALL && self.running.get() > 0 && largest.size() < self.region / 32;
        let (block, _) = steps::count(PATIENCE, || Block::new(self.heap, largest));
        assert!(block.is_ok() || may_be_held, "refused {largest:?} with a run for it in sight");
    }

    pub fn check_at_rest(&self) {
        let mut ranges: Vec<_> = self.live.borrow().iter().map(Block::addresses).collect();
        ranges.sort_by_key(|range| range.start);
        assert!(ranges.is_sorted_by(|a, b| a.end <= b.start), "blocks overlap");
        assert_eq!((self.heap.stats().used, self.heap.check()), (self.live_bytes(), Ok(())));
        self.check_largest_free_is_served();
    }
}
