//! Where blocks go. The cursors, stacks and shards cannot make the heap unsafe, so only these tests
//! notice when they stop doing their job.

use std::cell::Cell;

use stepped_support::heap::{self, KIB, MIB, Memory, Rng, fill, layout};
use stepped_support::heap_scene::{Block, HUGE, LARGE};
use tensorheap::{DefaultHeapOptions, Heap, HeapOptions, steps};

use crate::stops::interrupt_sparsely;

/// The bytes of a word of granules.
const WORD: usize = 16 * usize::BITS as usize;

/// `size`, rounded down to one that no region rounds up.
fn exact(size: usize) -> usize {
    let spread = size.ilog2().saturating_sub(5).max(4);
    size >> spread << spread
}

/// Asks for each gap between `live`, longest first. No more gaps are as long than were asked for.
fn check_every_hole_is_served(heap: &Heap, live: &mut [Block<'_>]) {
    live.sort_by_key(|block| block.start);
    let region = heap.regions().next().unwrap().addresses();
    let ends = [region.start].into_iter().chain(live.iter().map(|it| it.addresses().end));
    let starts = live.iter().map(|it| it.addresses().start).chain([region.end]);
    let mut holes = Vec::from_iter(starts.zip(ends).map(|(start, end)| start - end));
    holes.retain(|&size| size > 0);
    holes.sort_unstable();
    let take = |&size| {
        let request = layout(exact(size), 16);
        (heap.allocate(request).expect("a hole was overlooked"), request)
    };
    for (block, request) in Vec::from_iter(holes.iter().rev().map(take)) {
        // SAFETY: the block is live with this layout.
        unsafe { heap.deallocate(block, request) };
    }
}

/// Each call is interrupted by another.
#[test]
fn races_hide_no_hole() {
    for (len, sizes) in [(200 * KIB, 16..3000), (LARGE, 16..4000), (HUGE, 1030..80_000)] {
        let (memory, mut rng) = (Memory::new(len), Rng(1));
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut live: Vec<Block<'_>> = Vec::new();
        for round in 0..1500 {
            let mut size = || exact(sizes.start + (rng.below(sizes.len()) >> rng.below(4)));
            let [first, second] = [(); 2].map(|()| layout(size(), 16));
            let mut old =
                || (rng.below(48) < live.len()).then(|| live.remove(rng.below(live.len())));
            let (outer, inner) = ([old(), old()], old());
            let replace = |new| Block::new(&heap, new).unwrap();
            let (outer, inner) = steps::interrupt(
                rng.below(40),
                || (drop(outer), replace(first)),
                || (drop(inner), replace(second)),
            );
            live.extend([outer].into_iter().chain(inner).map(|((), block)| block));
            if round % 8 == 0 {
                assert_eq!(heap.check_at_rest(), Ok(()));
                check_every_hole_is_served(&heap, &mut live);
            }
        }
    }
}

#[test]
fn in_a_small_region_a_free_brings_the_cursor_of_its_length_back() {
    let memory = Memory::new(64 * KIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let mut blocks = Vec::from_iter((0..1000).map(|_| Block::new(&heap, layout(32, 8)).unwrap()));
    for index in [700, 500, 100] {
        let start = blocks.remove(index).start;
        assert_eq!(steps::count(8, || heap.allocate(layout(32, 8))).0, Ok(start));
    }
}

#[test]
fn a_large_region_serves_a_series_from_its_cursor_and_keeps_a_series_of_frees() {
    for is_first in [true, false] {
        let (memory, heap) = (Memory::new(4 * MIB + 4 * KIB), <Heap>::new());
        let mut earlier = Vec::new();
        // SAFETY: the parts are disjoint, and outlive the heap.
        unsafe {
            if !is_first {
                heap.add_raw_region(memory.at(4 * MIB), 4 * KIB).unwrap();
                earlier = fill(&heap, 32);
            }
            heap.add_raw_region(memory.at(0), 4 * MIB).unwrap();
        }
        let _others = Block::new(&heap, layout(256 * KIB, 8)).unwrap();
        let take = || steps::count(1000, || Block::new(&heap, layout(32, 8)).unwrap());
        let (blocks, counts): (Vec<_>, Vec<_>) = (0..128).map(|_| take()).unzip();
        assert_eq!(blocks[127].addresses().start - blocks[0].addresses().start, 127 * 32);
        let opened = counts.iter().filter(|count| count.updates > 1).count();
        assert!((1..=10).contains(&opened), "{opened} requests took several updates");

        // The stack deepens as it overflows.
        drop(blocks);
        let blocks = Vec::from_iter((0..12).map(|_| take().0));
        let freed = Vec::from_iter(blocks.iter().map(|block| block.start));
        for block in blocks {
            assert_eq!(steps::count(if is_first { 9 } else { 40 }, || drop(block)).1.updates, 1);
        }
        let again = Vec::from_iter((0..12).map(|_| take()));
        for ((block, count), start) in again.iter().zip(freed.into_iter().rev()) {
            assert_eq!((block.start, count.updates), (start, 1));
        }
        drop(earlier);
    }
}

thread_local!(pub static CORE: Cell<Option<usize>> = const { Cell::new(None) });

/// The caller is on [`CORE`], or else where the default options would say.
pub struct ThreeCores;

impl HeapOptions for ThreeCores {
    const CORES: usize = 3;

    fn core_index() -> usize {
        CORE.get().unwrap_or_else(DefaultHeapOptions::core_index)
    }
}

/// The address of the block that the caller's stack then holds. The first free opens the stack.
fn cycle(heap: &Heap<0, ThreeCores>) -> usize {
    [(); 2].map(|()| heap::Block::new(heap, layout(32, 8)).unwrap().addresses().start)[1]
}

#[test]
fn each_core_gets_back_the_block_that_it_freed() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<ThreeCores>();
    let on_core = |core| {
        CORE.set(Some(core));
        cycle(&heap)
    };
    let first = [0, 1, 2].map(on_core);
    assert!(first[0] != first[1] && first[1] != first[2] && first[2] != first[0]);
    assert_eq!([3, 4, 5].map(on_core), first);
}

/// Without an index, the address of the caller's stack picks the shard, on 32-bit targets too.
#[test]
fn cores_without_an_index_use_several_shards() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<ThreeCores>();
    let (turn, finished) = (std::sync::Mutex::new(Vec::new()), std::sync::Barrier::new(24));
    std::thread::scope(|scope| {
        for _ in 0..24 {
            scope.spawn(|| {
                turn.lock().unwrap().push(cycle(&heap));
                // Threads that are alive together have different stacks.
                finished.wait();
            });
        }
    });
    let mut starts = turn.into_inner().unwrap();
    starts.sort_unstable();
    starts.dedup();
    assert!((2..=3).contains(&starts.len()), "{starts:?}");
}

/// One unlucky moment raises the reach. If it stayed there, blocks would spread up to it.
#[test]
#[cfg(target_pointer_width = "64")]
fn a_small_region_that_is_two_thirds_full_keeps_a_long_hole_as_it_ages() {
    const SAMPLES: usize = 10;
    let (memory, mut rng) = (Memory::new(256 * KIB), Rng(5));
    let heap = memory.heap::<DefaultHeapOptions>();
    let take = |rng: &mut Rng| {
        let request = layout(rng.size(16, KIB), 8);
        (heap.allocate(request).unwrap(), request)
    };
    let mut blocks = Vec::from_iter((0..680).map(|_| take(&mut rng)));
    let sample = |_| {
        for _ in 0..20_000 {
            // Some blocks are replaced often, and most seldom.
            let index = rng.size(1, 1024) % blocks.len();
            // SAFETY: the block is live with this layout, and its place is filled at once.
            unsafe { heap.deallocate(blocks[index].0, blocks[index].1) };
            blocks[index] = take(&mut rng);
        }
        heap.stats().largest_free
    };
    let mean = (0..SAMPLES).map(sample).sum::<usize>() / SAMPLES;
    assert!(mean >= 30 * KIB, "{mean} B, with {}", heap.stats());
}

#[test]
fn short_blocks_that_lay_high_in_a_tight_region_do_not_come_back_there() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let short = || Block::new(&heap, layout(48, 1)).unwrap();
    let burst = Block::new(&heap, layout(exact(LARGE / 5 * 4), 1)).unwrap();
    let start = burst.start;
    drop(([(); 8].map(|()| short()), burst));
    assert_eq!(short().start, start);
}

#[test]
fn a_huge_block_leaves_short_blocks_that_lie_low_on_their_stack() {
    let memory = Memory::new(4 * MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
    let _first = block(MIB);
    let stacked_last = [(); 4].map(|()| [48; 8].map(block)[7].start)[3];
    let _second = block(MIB);
    assert_eq!(block(48).start, stacked_last);
}

#[test]
fn short_blocks_that_lie_high_are_stacked_again_once_huge_ones_stop() {
    let memory = Memory::new(4 * MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
    let _buffer = block(2 * MIB);
    // A stack gives back the block that was freed last, and the bits the lowest.
    let is_stacked = || {
        let freed_last = [(); 4].map(|()| [48; 8].map(block)[7].start)[3];
        block(48).start == freed_last
    };
    assert!(!is_stacked());
    (0..200).for_each(|_| drop([WORD; 64].map(block)));
    assert!(is_stacked());
}

#[test]
fn a_request_fills_a_hole_that_spans_two_words_before_it_cuts_a_long_one() {
    let memory = Memory::new(4 * MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
    let [_front, _below, hole, _above] = [40 * WORD, WORD / 4, 3 * WORD / 2, 8 * WORD].map(block);
    let start = hole.start;
    drop(hole);
    heap.trim();
    assert_eq!(block(3 * WORD / 2 - 32).start, start);
}

/// Only the write of the height itself can be late. The next push then passes the blocks.
#[test]
fn a_request_that_is_interrupted_seldom_hides_what_others_have_stacked() {
    let (memory, mut hidden) = (Memory::new(4 * MIB), 0);
    steps::at_each_step(|at| {
        let heap = memory.heap::<DefaultHeapOptions>();
        let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
        let _front = block(100 * KIB);
        (0..4).for_each(|_| drop([48; 16].map(block)));
        let others = [48; 8].map(block);
        let freed_last = others[7].start;
        let (taken, reached) = steps::interrupt(at, || block(48), || drop(others));
        hidden +=
            usize::from(reached.is_some() && ![taken.start, block(48).start].contains(&freed_last));
        reached.is_some()
    });
    assert!(hidden <= 1, "at {hidden} steps");
}

#[test]
fn a_cursor_that_was_left_high_does_not_split_a_long_hole() {
    let memory = Memory::new(LARGE);
    let heap = memory.heap::<DefaultHeapOptions>();
    let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
    let burst = block(exact(LARGE / 3));
    let start = burst.start;
    // A free only ever lowers the cursor to its own block.
    drop((block(48), burst));
    heap.trim();
    assert_eq!(block(48).start, start);
}

/// The stacks for such blocks have room for more than the whole region.
#[test]
fn stacked_blocks_leave_much_of_the_free_memory_in_one_hole() {
    for (len, longest, slots) in [(MIB, 8 * KIB, 400), (5 * MIB, 64 * KIB, 160)] {
        for was_once_full in [false, true] {
            let (memory, mut rng, mut percents) = (Memory::new(len), Rng(3), Vec::new());
            let heap = memory.heap::<DefaultHeapOptions>();
            if was_once_full {
                drop(fill(&heap, 2 * KIB));
            }
            let mut slots = Vec::from_iter((0..slots).map(|_| None));
            for _ in 0..8 {
                for _ in 0..25_000 {
                    let index = rng.below(slots.len());
                    slots[index] = None;
                    slots[index] =
                        Some(Block::new(&heap, layout(rng.size(16, longest), 8)).unwrap());
                }
                let stats = heap.stats();
                percents.push(100 * stats.largest_free / (stats.capacity - stats.used));
            }
            assert!(percents.iter().sum::<usize>() >= 45 * percents.len(), "{len}: {percents:?}");
        }
    }
}

#[test]
fn a_hole_that_opens_just_below_a_claim_is_the_next_to_be_used() {
    let memory = Memory::new(HUGE);
    for size in [512, 4 * KIB, 16 * KIB] {
        steps::at_each_step(|at| {
            let heap = memory.heap::<DefaultHeapOptions>();
            let block = |size| Block::new(&heap, layout(size, 1)).unwrap();
            let (_front, below) = (block(2 * KIB), block(size));
            let start = below.start;
            let (claimed, reached) = interrupt_sparsely(at, || block(40 * KIB), || drop(below));
            let next = block(size - 16);
            assert!(start == claimed.start || start == next.start, "{size} B, step {at}");
            reached.is_some()
        });
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn what_an_idle_core_has_stacked_does_not_push_the_others_upwards() {
    let memory = Memory::new(16 * MIB);
    let heap = memory.heap::<ThreeCores>();
    let block = |size| heap::Block::new(&heap, layout(size, 8)).unwrap();
    CORE.set(Some(0));
    for _ in 0..4 {
        drop(Vec::from_iter((8..64).flat_map(|kib| [kib * KIB; 4]).map(block)));
    }
    let peak = heap.stats().peak;
    CORE.set(Some(1));
    let _blocks = [30 * KIB; 128].map(block);
    assert!(heap.stats().peak <= peak + peak / 8, "from {peak} to {}", heap.stats());
}
