//! A heap in a random but repeatable state, and random calls on it.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};

use tensorheap::{DefaultHeapOptions, Heap, steps};

use crate::heap::{self, KIB, Memory, Rng, SmallOnly, layout, rounded};

pub type Block<'a> = heap::Block<'a, 0, DefaultHeapOptions>;

/// Far more steps than any call on these heaps takes, unless it waits for a stopped one.
pub const PATIENCE: usize = 200_000;

/// The longest small region.
pub const SMALL: usize = 256 * KIB;

/// Regions of two tiers, and of three.
pub const LARGE: usize = 300 * KIB;
pub const HUGE: usize = 4400 * KIB;

/// The bytes of a block's granules, unless a large region rounds them up. It takes no atomic step.
pub fn bytes(layout: Layout) -> usize {
    rounded(layout).next_multiple_of(16)
}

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
        let padded = |new: &Layout| bytes(*new) + new.align().max(16) - 16;
        match self {
            Self::Allocate(new) | Self::AllocateWaitFree(new) => padded(new),
            Self::Reallocate(block, new) => bytes(block.layout) + padded(new),
            Self::Free(block) => bytes(block.layout),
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
    /// The bytes that are those calls' own.
    in_hands: Cell<usize>,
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
            in_hands: Cell::new(0),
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

    pub fn is_large(&self) -> bool {
        self.region > SMALL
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
        let (request, free) = match self.is_large() {
            true => (<Heap>::WAIT_FREE_STEPS, <Heap>::FREE_STEPS),
            false => (Heap::<0, SmallOnly>::WAIT_FREE_STEPS, Heap::<0, SmallOnly>::FREE_STEPS),
        };
        match call {
            Call::AllocateWaitFree(_) => regions * request,
            Call::Free(_) => free + regions,
            _ => PATIENCE,
        }
    }

    /// Makes `call`. If that leaves the heap at rest, it checks the tables.
    pub fn run(&self, call: Call<'a>) {
        let own = call.own();
        self.running.set(self.running.get() + 1);
        self.in_hands.set(self.in_hands.get() + own);
        self.make(call);
        self.in_hands.set(self.in_hands.get() - own);
        self.running.set(self.running.get() - 1);
        if self.running.get() == 0 {
            assert_eq!(steps::with_hook(|_| (), || self.heap.check_at_rest()), Ok(()));
        }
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

    /// The longest run in sight can be had, apart from what stopped calls have in their hands. A
    /// free has its block until it has told of it, and so may split that run.
    pub fn check_largest_free_is_served(&self) {
        let (in_sight, calls) = (self.heap.stats().largest_free, self.running.get());
        let held = self.in_hands.get() + if self.is_large() { calls * self.region / 8 } else { 0 };
        // Each call has two blocks at most.
        let part = layout(in_sight.saturating_sub(held) / (2 * calls + 1) / 16 * 16, 16);
        let (block, _) = steps::count(PATIENCE, || Block::new(self.heap, part));
        assert!(block.is_ok(), "refused {part:?} with a run of {in_sight} B in sight");
    }

    pub fn check_at_rest(&self) {
        let mut ranges: Vec<_> = self.live.borrow().iter().map(Block::addresses).collect();
        ranges.sort_by_key(|range| range.start);
        assert!(ranges.is_sorted_by(|a, b| a.end <= b.start), "blocks overlap");
        assert_eq!(
            (self.heap.stats().used, self.heap.check_at_rest()),
            (self.live_bytes(), Ok(()))
        );
        self.check_largest_free_is_served();
    }
}
