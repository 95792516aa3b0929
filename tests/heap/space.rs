//! The heap stays compact: its cache lets go, and reallocation leaves no splinters.

use std::sync::{Barrier, Mutex};

use tensorheap::{DefaultHeapOptions, Heap, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, Rng, fill, largest, layout};
use test_support::heap_model::Wandering;

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn batches_of_changing_sizes_do_not_spread_over_a_roomy_heap() {
    let (memory, mut rng) = (Memory::new(64 * MIB), Rng(1));
    let heap = memory.heap::<DefaultHeapOptions>();
    let mut results = Vec::new();
    for _ in 0..200 {
        let row = layout(4 * (1 + rng.below(1024)), 4);
        let _rows = Vec::from_iter((0..500).map(|_| Block::new(&heap, row).unwrap()));
        results.push(Block::new(&heap, layout(5000, 8)).unwrap());
    }
    // At most 2 MiB of rows and 1 MiB of results were live at once.
    assert!(heap.stats().peak <= 6 * MIB, "{}", heap.stats());
}

/// Runs a program that replaces random blocks. Returns the most that was live, if nothing failed.
fn churn(heap: &Heap, seed: u64) -> Option<usize> {
    let mut rng = Rng(seed);
    let mut slots = Vec::from_iter((0..20 + rng.below(200)).map(|_| None::<Block<'_, 0, _>>));
    let (longest, mut live, mut most) = ([64, 256, 1500][seed as usize % 3], 0, 0);
    for _ in 0..5000 {
        let index = rng.below(slots.len());
        if let Some(block) = slots[index].take() {
            live -= block.addresses().len();
        } else {
            let block = Block::new(heap, layout(1 + rng.below(longest), 4)).ok()?;
            live += block.addresses().len();
            (slots[index], most) = (Some(block), most.max(live));
        }
    }
    Some(most)
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn the_peak_stays_near_what_was_live_and_sizes_a_heap() {
    for roomy in [256 * KIB, 16 * MIB] {
        let (memory, mut percentages) = (Memory::new(roomy), Vec::new());
        for seed in 0..60 {
            let heap = memory.heap();
            let most = churn(&heap, seed).unwrap();
            let peak = heap.stats().peak;
            percentages.push(100 * peak / most);
            let exact = Memory::new(<Heap>::region_size(peak + peak / 10));
            assert!(churn(&exact.heap(), seed).is_some(), "seed {seed}, measured in {roomy}");
        }
        percentages.sort_unstable();
        assert!(percentages[0] >= 100 && percentages[30] <= 150, "{percentages:?}");
    }
}

#[test]
fn a_lone_buffer_grows_over_the_whole_heap() {
    for len in [4 * KIB, 32 * KIB, 400 * KIB].into_iter().take(if cfg!(miri) { 1 } else { 3 }) {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        // These leave blocks in the cache, for the buffer to move into.
        drop([16, 32, 48, 64].map(|size| Block::new(&heap, layout(size, 1))));
        let mut block = Block::new(&heap, layout(16, 1)).unwrap();
        let step = |size: usize| 16 * (1 + size / 2048);
        let capacity = heap.stats().capacity;
        while block.layout.size() < capacity {
            let size = block.layout.size();
            block.resize(layout(capacity.min(size + step(size)), 1)).unwrap();
        }
    }
}

#[test]
fn a_block_grows_downwards_when_nothing_else_has_room() {
    for len in [16 * KIB, 400 * KIB] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut blocks = fill(&heap, len / 8);
        let start = blocks.remove(2).start;
        blocks[2].resize(layout(len / 4, 1)).unwrap();
        assert_eq!((blocks[2].start, heap.check_at_rest()), (start, Ok(())));
    }
}

#[test]
fn a_large_block_that_shrinks_to_a_small_one_leaves_a_whole_hole() {
    for len in [128 * KIB, 2 * MIB] {
        let memory = Memory::new(len);
        let heap = memory.heap::<DefaultHeapOptions>();
        let [gap, _fence, below, mut block] =
            [512, 512, len / 4, len / 2].map(|size| Block::new(&heap, layout(size, 1)).unwrap());
        drop(gap);
        heap.trim();
        block.resize(layout(200, 1)).unwrap();
        drop(below);
        assert_eq!(largest(&heap), heap.stats().capacity - 1024);
    }
}

/// Fills heaps of several sizes, and lets `threads` free a random share each, one after the other.
fn serves_nearly_all_once_emptied<O: HeapOptions>(threads: usize) {
    for (len, seed) in [8 * KIB, 64 * KIB, MIB, 16 * MIB]
        .into_iter()
        .flat_map(|len| [(len, 0), (len, 1), (len, 2)])
    {
        let (memory, mut rng) = (Memory::new(len), Rng(seed));
        let heap = memory.heap::<O>();
        let longest = [64, 1024, len / 8][seed as usize];
        let mut blocks = Vec::from_iter(std::iter::from_fn(|| {
            Block::new(&heap, layout(rng.size(16, longest), 8)).ok()
        }));
        let finished = Barrier::new(threads);
        let state = Mutex::new((blocks.len().div_ceil(threads), &mut blocks, rng));
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    {
                        let (share, blocks, rng) = &mut *state.lock().unwrap();
                        for _ in 0..blocks.len().min(*share) {
                            blocks.swap_remove(rng.below(blocks.len()));
                        }
                    }
                    // Threads that are alive together have different stacks.
                    finished.wait();
                });
            }
        });
        let request = layout(heap.stats().capacity / 10 * 9, 8);
        assert!(heap.allocate_wait_free(request).is_ok(), "{len}, {seed}: {}", heap.stats());
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn an_emptied_heap_serves_a_wait_free_request_for_nearly_all_of_itself() {
    serves_nearly_all_once_emptied::<DefaultHeapOptions>(1);
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_heap_that_many_threads_have_emptied_serves_such_a_request_too() {
    serves_nearly_all_once_emptied::<DefaultHeapOptions>(8);
    serves_nearly_all_once_emptied::<Wandering>(8);
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_heap_that_is_two_thirds_full_keeps_a_long_hole_as_it_ages() {
    fn check<O: HeapOptions>() {
        let (memory, mut rng) = (Memory::new(8 * MIB), Rng(5));
        let (heap, mut slots) = (memory.heap::<O>(), vec![None; 4096]);
        for _ in 0..500_000 {
            // Some blocks are replaced often, and most seldom.
            let (index, request) = (rng.size(1, slots.len()), layout(rng.size(16, 8 * KIB), 8));
            if let Some((block, layout)) =
                slots[index].replace((heap.allocate(request).unwrap(), request))
            {
                // SAFETY: the block is live with this layout.
                unsafe { heap.deallocate(block, layout) };
            }
        }
        assert!(largest(&heap) >= 400 * KIB, "{}", heap.stats());
    }
    struct TwoCores;

    impl HeapOptions for TwoCores {
        const CORES: usize = 2;

        fn core_index() -> usize {
            Wandering::core_index() / 1000
        }
    }

    check::<DefaultHeapOptions>();
    check::<TwoCores>();
}

#[test]
fn a_buffer_that_doubles_leaves_the_upper_half_of_a_large_region() {
    let memory = Memory::new(MIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let [low, _fence, mut buffer] =
        [600 * KIB, 2 * KIB, 4 * KIB].map(|size| Block::new(&heap, layout(size, 1)).unwrap());
    let hole = low.addresses();
    assert!(buffer.addresses().start > hole.end);
    drop(low);
    heap.trim();
    buffer.resize(layout(8 * KIB, 1)).unwrap();
    assert_eq!(buffer.addresses().start, hole.start);
}

/// The large region would round the new length up, past the end of the small one.
#[test]
fn a_block_that_moves_to_the_end_of_the_region_below_frees_all_of_its_old_place() {
    const BELOW: usize = 16 * 257;
    let (memory, tables, heap) = (Memory::new(MIB), Memory::new(64 * KIB), <Heap>::new());
    // SAFETY: the ranges are disjoint, and outlive the heap.
    let add = |start, len, at| unsafe {
        heap.add_raw_region_with_bookkeeping(memory.at(start), len, tables.at(at), 32 * KIB)
    };
    add(BELOW, MIB - BELOW, 0).unwrap();
    let mut block = Block::new(&heap, layout(2 * KIB, 1)).unwrap();
    let _rest = fill(&heap, 16);
    add(0, BELOW, 32 * KIB).unwrap();
    block.resize(layout(BELOW, 1)).unwrap();
    assert_eq!((block.addresses().start, heap.stats().free), (memory.at(0).addr(), 2 * KIB));
}
