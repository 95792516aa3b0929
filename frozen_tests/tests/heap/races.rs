//! Races that need several calls to stop at just the right steps, so that random ones miss them.

use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use stepped_support::heap::{KIB, Memory, SmallOnly, fill, layout, obtainable};
use stepped_support::heap_scene::{Block, HUGE, LARGE};
use tensorheap::{DefaultHeapOptions, Grant, Heap, HeapOptions, steps};

use crate::stops::{at_pairs, interrupt_sparsely, interrupt_twice};

/// The bytes that one word of a bitmap covers.
const WORD: usize = 16 * usize::BITS as usize;

fn take(heap: &Heap, size: usize) -> Block<'_> {
    Block::new(heap, layout(size, 1)).unwrap()
}

/// The top tier's last token reaches past the region. A claim holds it until it has freed the part
/// that lies outside, and meanwhile a search must not follow the tokens beyond it into the bits.
#[test]
fn a_search_stays_inside_its_tables_while_a_claim_holds_the_last_token() {
    for len in [LARGE, HUGE] {
        let memory = Memory::new(len);
        steps::at_each_step(|at| {
            let heap = memory.heap::<DefaultHeapOptions>();
            let whole = layout(heap.stats().capacity, 1);
            let others = || [16, 5 * KIB].map(|size| Block::wait_free(&heap, layout(size, 1)));
            let reached = interrupt_sparsely(at, || heap.allocate(whole), others).1;
            assert_eq!(heap.check_at_rest(), Ok(()));
            reached.is_some()
        });
    }
}

/// Two frees fill one word, whose tokens must then move up a tier, whichever comes last.
#[test]
fn neighbours_that_are_freed_together_merge() {
    let memory = Memory::new(LARGE);
    for sizes in [[WORD / 2; 2], [WORD / 2, WORD], [5 * KIB + 16, 7 * KIB]] {
        steps::at_each_step(|at| {
            let heap = memory.heap::<DefaultHeapOptions>();
            let [first, second] = sizes.map(|size| take(&heap, size));
            // A tight region keeps no spare runs, and a stack takes nothing until it has overflowed.
            let rest = layout(heap.stats().largest_free, 1);
            let rest = (heap.allocate(rest).unwrap(), rest);
            let reached = steps::interrupt(at, || drop(first), || drop(second)).1.is_some();
            assert_eq!(heap.check_at_rest(), Ok(()), "{sizes:?} at step {at}");
            // SAFETY: the block is live with this layout.
            unsafe { heap.deallocate(rest.0, rest.1) };
            assert!(heap.allocate(layout(heap.stats().capacity, 1)).is_ok());
            reached
        });
    }
}

/// A block goes into its stack while a request drains the stacks, fails and remembers that.
#[test]
fn a_remembered_refusal_hides_no_block_that_was_being_freed() {
    for (len, size) in [(16 * KIB, 48), (16 * KIB, 5 * KIB), (LARGE, 48), (LARGE, 5 * KIB)] {
        let memory = Memory::new(len);
        for is_free_stopped in [false, true] {
            steps::at_each_step(|at| {
                let heap = memory.heap::<DefaultHeapOptions>();
                drop(take(&heap, size));
                let block = take(&heap, size);
                heap.trim();
                heap.allocate(layout(heap.stats().largest_free, 1)).unwrap();
                let (free, request) = (|| drop(block), || heap.allocate(layout(size, 1)).is_ok());
                let (was_served, reached) = match is_free_stopped {
                    true => {
                        let was_served = steps::interrupt(at, free, request).1;
                        (was_served == Some(true), was_served.is_some())
                    }
                    false => {
                        let (was_served, reached) = steps::interrupt(at, request, free);
                        (was_served, reached.is_some())
                    }
                };
                assert!(was_served || request(), "{size} B in {len} B, at step {at}");
                reached
            });
        }
    }
}

/// A search passes a word, a free there finds its grade high enough, and the search then lowers it.
#[test]
fn a_grade_that_a_race_leaves_too_low_hides_no_hole() {
    const SIZE: usize = WORD / 4;
    let memory = Memory::new(LARGE);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let [_front, block, _between, crumb] =
            [64 * WORD, SIZE + 16, SIZE, 16].map(|it| take(&heap, it));
        heap.allocate(layout(heap.stats().largest_free, 1)).unwrap();
        // The free of a short block guesses the grade.
        drop(crumb);
        // An aligned request does not start at the cursor, which a free moves to its block.
        let request = || heap.allocate(layout(SIZE, 32)).is_ok();
        let (was_served, reached) = steps::interrupt(at, request, || drop(block));
        assert!(was_served || request(), "at step {at}");
        reached.is_some()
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
        assert_eq!(heap.check_at_rest(), Ok(()));
        reached.is_some()
    });
}

#[test]
fn a_long_run_is_found_before_its_free_has_ended() {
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
fn a_drain_that_stops_keeps_only_one_block_of_its_stack() {
    const SIZE: usize = 48;
    const CACHED: usize = 8;
    let memory = Memory::new(LARGE);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let (cached, _fences): (Vec<_>, Vec<_>) =
            (0..CACHED).map(|_| (take(&heap, SIZE), take(&heap, KIB))).unzip();
        heap.trim();
        heap.allocate(layout(heap.stats().largest_free, 1)).unwrap();
        drop(cached);
        let others = interrupt_sparsely(at, || heap.trim(), || obtainable(&heap)).1;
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
            at_pairs(if len == LARGE { 61 } else { 1 }, 7 * free_at, |stops| {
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

#[test]
fn a_reserved_region_serves_no_ordinary_request_at_any_step_of_its_adding() {
    steps::at_each_step(|at| {
        let (memory, reserve) = (Memory::new(4 * KIB), Memory::new(16 * KIB));
        let heap = memory.heap::<DefaultHeapOptions>();
        // SAFETY: the memory is this heap's alone, and outlives it.
        let add = || heap.add_grant(unsafe { Grant::raw(reserve.at(0), 16 * KIB) }.reserved());
        let request = || assert!(heap.allocate(layout(8 * KIB, 1)).is_err(), "step {at}");
        let (added, reached) = steps::interrupt(at, add, request);
        assert_eq!(added, Ok(()));
        request();
        reached.is_some()
    });
}

#[test]
fn the_refusal_of_an_aligned_request_does_not_hide_a_misaligned_hole() {
    for len in [16 * KIB, LARGE] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut blocks = fill(&heap, 16);
        blocks.sort_by_key(|block| block.start);
        let first = blocks.iter().position(|it| it.start.addr().get() % 256 == 16).unwrap();
        blocks.drain(first..first + 4);
        assert!(heap.allocate(layout(64, 256)).is_err());
        assert!(Block::new(&heap, layout(64, 16)).is_ok());
    }
}

/// The same once their stack can get no deeper, when short blocks go straight to the bits.
#[test]
fn short_neighbours_that_pass_a_full_stack_together_merge() {
    let memory = Memory::new(LARGE);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut blocks = Vec::from_iter((0..200).map(|_| take(&heap, WORD / 2)));
        blocks.sort_by_key(|block| block.start);
        let [first, second] = [(); 2].map(|()| blocks.pop().unwrap());
        let mut parity = 0..;
        blocks.retain(|_| parity.next().unwrap() % 2 == 0);
        let reached = steps::interrupt(at, || drop(first), || drop(second)).1;
        assert_eq!(heap.check_at_rest(), Ok(()), "step {at}");
        reached.is_some()
    });
}

/// The rival's cursor names the second word of the hole.
#[test]
fn a_short_claim_across_two_words_gives_back_its_front_if_it_loses_the_rest() {
    let (memory, eighth) = (Memory::new(LARGE), WORD / 8);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let whole = heap.stats().largest_free;
        let [low, hole, above, rest] = [5, 5, 2, 4].map(|eighths| take(&heap, eighths * eighth));
        let start = hole.start;
        drop(hole);
        heap.trim();
        let claim = || take(&heap, 5 * eighth);
        let (claimed, rival) = steps::interrupt(at, claim, || take(&heap, 2 * eighth));
        let reached = rival.is_some();
        assert!(reached || claimed.start == start);
        drop((low, above, rest, claimed, rival));
        heap.trim();
        assert_eq!((heap.stats().largest_free, heap.check_at_rest()), (whole, Ok(())), "step {at}");
        reached
    });
}

/// Two frees fill the region's last word, which has tokens past the end until one of them moves it up.
#[test]
fn a_short_claim_across_two_words_stays_inside_the_region() {
    const LEN: usize = LARGE + 64;
    let (memory, tables) = (Memory::new(LEN), Memory::new(64 * KIB));
    at_pairs(1, 0, |stops| {
        let heap = <Heap>::new();
        // SAFETY: both outlive the heap, and the heap of the step before is gone.
        unsafe { heap.add_raw_region_with_bookkeeping(memory.at(0), LEN, tables.at(0), 64 * KIB) }
            .unwrap();
        let _low = take(&heap, LARGE - WORD);
        // The first sets the cursor of the length that is asked for.
        let [_near, _fill, gap, first, second] =
            [160, WORD - 192, 32, 32, 32].map(|size| take(&heap, size));
        assert_eq!(second.addresses().end, memory.at(LEN).addr());
        drop(gap);
        let mut second = Some(second);
        let request = || assert!(heap.allocate(layout(160, 1)).is_err(), "{stops:?}");
        interrupt_twice(stops, || drop(first), || drop(second.take()), request).1
    });
}

/// The quick way misses a block that must lie so far above the peak.
#[test]
fn a_request_is_met_although_its_only_region_fills_once_there_is_a_second() {
    steps::at_each_step(|at| {
        let memories = [(); 2].map(|()| Memory::new(16 * KIB));
        let heap = memories[0].heap::<SmallOnly>();
        let first = heap.regions().next().unwrap().addresses();
        let short = || heap.allocate(layout(16, 1)).unwrap().addr().get();
        let add_and_fill = || {
            // SAFETY: the memory is this heap's alone, and outlives it.
            unsafe { heap.add_raw_region(memories[1].at(0), 16 * KIB) }.unwrap();
            while first.contains(&short()) {}
        };
        let request = || heap.allocate(layout(16, 4 * KIB));
        let (served, reached) = steps::interrupt(at, request, add_and_fill);
        assert!(served.is_ok(), "step {at}");
        reached.is_some()
    });
}
