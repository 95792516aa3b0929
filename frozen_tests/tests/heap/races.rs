//! Races that need several calls to stop at just the right steps, so that random ones miss them.

use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use tensorheap::{DefaultHeapOptions, Grant, Heap, HeapOptions, steps};

use crate::scene::{Block, LARGE};
use crate::support::{KIB, Memory, fill, layout, obtainable};

/// The bytes that one word of a bitmap covers.
const WORD: usize = 16 * usize::BITS as usize;

fn take(heap: &Heap, size: usize) -> Block<'_> {
    Block::new(heap, layout(size, 1)).unwrap()
}

/// Runs `call`, with `first` before one of its steps and `second` before the same or a later one.
/// Returns the call's result, and whether it reached the second step.
pub fn interrupt_twice<R>(
    (first_at, gap): (usize, usize),
    call: impl FnOnce() -> R,
    mut first: impl FnMut(),
    mut second: impl FnMut(),
) -> (R, bool) {
    let mut seen = 0;
    let hook = |_| {
        if seen == first_at {
            first();
        }
        if seen == first_at + gap {
            second();
        }
        seen += 1;
    };
    (steps::with_hook(hook, call), seen > first_at + gap)
}

/// Calls `scenario` with each pair of a step and a distance, for as long as it reaches them.
fn at_each_pair(mut scenario: impl FnMut((usize, usize)) -> bool) {
    steps::at_each_step(|at| (0..).take_while(|&gap| scenario((at, gap))).count() > 0);
}

/// A miss takes some blocks along for the cache. The cache is drained just before they arrive, and
/// one of them is taken just after.
#[test]
fn a_batch_that_misses_a_drain_is_not_stranded() {
    let memory = Memory::new(LARGE);
    at_each_pair(|stops| {
        let heap = memory.heap::<DefaultHeapOptions>();
        heap.allocate(layout(LARGE / 2, 1)).unwrap();
        // Each miss raises the limit of the stack, and so the size of the next batch.
        let (mut kept, mut taken) = (Vec::from([16; 5].map(|size| take(&heap, size))), None);
        let (block, reached) = interrupt_twice(
            stops,
            || take(&heap, 16),
            || heap.trim(),
            || taken = Some(take(&heap, 16)),
        );
        kept.extend(taken.into_iter().chain([block]));
        assert_eq!((heap.stats().used, heap.check()), (LARGE / 2 + 16 * kept.len(), Ok(())));
        reached && stops.1 < 8
    });
}

/// A handler takes what a long free has cleared so far, and a search passes over the rest.
#[test]
fn a_free_that_is_cut_in_two_leaves_both_parts_in_sight() {
    steps::at_each_step(|at| {
        let memory = Memory::new(16 * WORD);
        let heap = memory.heap::<DefaultHeapOptions>();
        let block = take(&heap, 5 * WORD + WORD / 2);
        let _rest = fill(&heap, 16);
        let handler = || [WORD, WORD].map(|size| Block::new(&heap, layout(size, 1)));
        let reached = steps::interrupt(at, || drop(block), handler).1;
        assert_eq!(heap.check(), Ok(()));
        reached.is_some()
    });
}

/// A search finds a grade too high and lowers it, while a free makes that grade right again.
#[test]
fn a_grade_is_not_lowered_past_a_run_that_has_just_grown() {
    const HALF: usize = 256;
    for len in [8 * KIB, LARGE] {
        let memory = Memory::new(len);
        steps::at_each_step(|at| {
            let heap = memory.heap::<DefaultHeapOptions>();
            let [_fence, whole] = [16, 2 * HALF].map(|size| take(&heap, size));
            heap.trim();
            heap.allocate(layout(heap.stats().largest_free, 1)).unwrap();
            drop(whole);
            let half = take(&heap, HALF);
            let request = || Block::wait_free(&heap, layout(2 * HALF, 1));
            let (_block, reached) = steps::interrupt(at, request, || drop(half));
            assert_eq!(heap.check(), Ok(()), "step {at} in {len} B");
            reached.is_some()
        });
    }
}

#[test]
fn a_long_run_is_found_before_its_free_has_listed_it() {
    let memory = Memory::new(LARGE);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let block = take(&heap, LARGE / 4);
        heap.allocate(layout(heap.stats().largest_free, 1)).unwrap();
        let handler = || {
            let in_sight = heap.stats().largest_free;
            assert!(in_sight < LARGE / 32 || heap.allocate(layout(in_sight, 1)).is_ok());
        };
        steps::interrupt(at, || drop(block), handler).1.is_some()
    });
}

#[test]
fn a_drain_that_stops_keeps_only_one_block_of_the_stack_that_it_has_closed() {
    const SIZE: usize = 48;
    const CACHED: usize = 8;
    let memory = Memory::new(LARGE);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let (cached, _fences): (Vec<_>, Vec<_>) =
            (0..CACHED).map(|_| (take(&heap, SIZE), take(&heap, KIB))).unzip();
        heap.trim();
        heap.allocate(layout(heap.stats().largest_free, 1)).unwrap();
        let _rest = fill(&heap, 16);
        drop(cached);
        let others = steps::interrupt(at, || heap.trim(), || obtainable(&heap)).1;
        others.inspect(|&bytes| assert!(bytes >= (CACHED - 1) * SIZE, "step {at}")).is_some()
    });
}

/// A block that grows over the hole behind it, or shrinks off it. Its bytes are never touched.
struct Anchor<'a> {
    heap: &'a Heap,
    start: NonNull<u8>,
    size: usize,
}

impl<'a> Anchor<'a> {
    fn new(heap: &'a Heap, size: usize) -> Self {
        Self { heap, start: heap.allocate(layout(size, 1)).unwrap(), size }
    }

    /// It stays as it is if another call has the granules.
    fn resize(&mut self, size: usize) {
        // SAFETY: the block is live with this layout.
        let outcome =
            unsafe { self.heap.reallocate(self.start, layout(self.size, 1), layout(size, 1)) };
        if let Ok(start) = outcome {
            (self.start, self.size) = (start, size);
        }
    }
}

/// A hole hops down twice, so that both searches of a request can miss it. The last one is freed
/// into the cache if it is short, and a handler takes a granule while it is being freed.
#[test]
fn a_hole_is_reported_even_if_it_is_cached_or_loses_its_front() {
    for (len, size) in [(16 * KIB, 32), (8 * KIB, 512), (LARGE, 32), (LARGE, 512)] {
        let (memory, hole) = (Memory::new(len), size + 16);
        steps::at_each_step(|free_at| {
            let mut was_interrupted = false;
            at_each_pair(|stops| {
                let heap = memory.heap::<DefaultHeapOptions>();
                let mut low = Some(take(&heap, hole));
                heap.trim();
                let [_fence, middle, mut high] =
                    [2 * KIB, KIB + hole, KIB].map(|size| Anchor::new(&heap, size));
                let full = high.size + heap.stats().largest_free;
                high.resize(full - hole);
                let middle = RefCell::new(middle);
                let first_hop = || {
                    middle.borrow_mut().resize(KIB);
                    high.resize(full);
                };
                let second_hop = || {
                    let nibble = || heap.allocate(layout(16, 1));
                    let nibbled = steps::interrupt(free_at, || drop(low.take()), nibble).1;
                    was_interrupted |= nibbled.is_some();
                    middle.borrow_mut().resize(KIB + hole);
                };
                let request = || heap.allocate(layout(size, 1));
                let (served, reached) = interrupt_twice(stops, request, first_hop, second_hop);
                assert!(served.is_ok(), "{size} B in {len} B, at {stops:?} and {free_at}");
                reached
            });
            was_interrupted
        });
    }
}

thread_local!(static SPARE: RefCell<Vec<*mut [MaybeUninit<u8>]>> = const { RefCell::new(Vec::new()) });

const GRANT: usize = 64 * KIB;

/// Grows with the memory in `SPARE`.
struct Rationed;

impl Rationed {
    fn supply(memory: &Memory) {
        let part = |offset| ptr::slice_from_raw_parts_mut(memory.at(offset).cast(), GRANT);
        SPARE.set((0..memory.addresses().len()).step_by(GRANT).map(part).collect());
    }
}

impl HeapOptions for Rationed {
    fn grow(len: usize) -> Option<Grant> {
        let bytes = SPARE.with_borrow_mut(|spare| spare.pop_if(|_| len <= GRANT))?;
        // SAFETY: each part is granted once, and the memory outlives the heap.
        Some(Grant::new(unsafe { &mut *bytes }))
    }
}

#[test]
fn growth_finds_its_region_behind_one_that_is_half_linked() {
    const REGION: usize = 2 * KIB;
    let (regions, spare) = (Memory::new(5 * REGION), Memory::new(4 * GRANT));
    for earlier in 1..5 {
        steps::at_each_step(|at| {
            Rationed::supply(&spare);
            let heap = Heap::<0, Rationed>::new();
            // SAFETY: the parts are disjoint, and outlive the heap.
            let add = |index| unsafe { heap.add_raw_region(regions.at(index * REGION), REGION) };
            (0..earlier).try_for_each(add).unwrap();
            let handler = || {
                let served = heap.allocate(layout(2 * REGION, 1)).is_ok();
                assert_eq!((served, SPARE.with_borrow(Vec::len)), (true, 3), "step {at}");
            };
            steps::interrupt(at, || add(earlier).unwrap(), handler).1.is_some()
        });
    }
}

#[test]
fn a_first_growth_that_gets_nothing_uses_what_its_rival_got() {
    static HEAP: Heap<0, Interrupted> = Heap::new();
    thread_local!(static IS_FIRST: Cell<bool> = const { Cell::new(true) });

    struct Interrupted;

    impl HeapOptions for Interrupted {
        fn grow(len: usize) -> Option<Grant> {
            if IS_FIRST.replace(false) {
                // As a handler would, or another core.
                HEAP.allocate(layout(KIB, 1)).ok()?;
            }
            Rationed::grow(len)
        }
    }

    let spare = Memory::new(GRANT);
    Rationed::supply(&spare);
    assert!(HEAP.allocate(layout(KIB, 1)).is_ok());
    assert_eq!(HEAP.stats().used, 2 * KIB);
}
