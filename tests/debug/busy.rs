//! The check beside other calls: no false alarm, and real faults all the same.

use std::thread;

use tensorheap::{Checked, DefaultHeapOptions, Heap, HeapFault, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, Rng, layout};

use crate::{Borrowing, OWNER, Watched};

/// Four threads work, and check now and then, while a fifth does nothing but check.
fn stays_healthy<O: HeapOptions>(heap: &Heap<0, O>, most: usize) {
    let work = |owner| {
        OWNER.set(owner);
        let (mut rng, mut slots) = (Rng(owner as u64), [const { None }; 12]);
        for _ in 0..if cfg!(miri) { 15 } else { 10_000 } {
            let (index, new) = (rng.below(slots.len()), rng.layout(most));
            match (&mut slots[index], rng.below(400)) {
                (_, 0) => _ = heap.check().unwrap(),
                (_, 1) => heap.trim(),
                (slot @ None, _) => *slot = Block::new(heap, new).ok(),
                (Some(block), 2..100) => _ = block.resize(new),
                (slot, _) => *slot = None,
            }
        }
    };
    thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|owner| scope.spawn(move || work(owner)));
        while !threads.iter().all(|thread| thread.is_finished()) {
            heap.check().unwrap();
        }
    });
    let stats = heap.stats();
    assert_eq!((heap.check(), stats.used, stats.damage_reports), (Ok(Checked::All), 0, 0));
}

#[test]
fn a_correct_program_on_four_threads_gets_no_report() {
    stays_healthy(&Memory::new(4 * KIB).heap::<Watched>(), 256);
    if !cfg!(miri) {
        for len in [64 * KIB, MIB] {
            stays_healthy(&Memory::new(len).heap::<Watched>(), len / 64);
            stays_healthy(&Memory::new(len).heap::<Watched<false>>(), len / 64);
            stays_healthy(&Memory::new(len).heap::<DefaultHeapOptions>(), len / 64);
        }
        stays_healthy(&Heap::<0, Borrowing>::new(), 64 * KIB);
    }
}

/// These frees break their contract, but reach only the heap's tables, and no block is used after.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_double_free_is_an_error_in_a_heap_that_does_not_track() {
    let sizes = [16, 200, 1024, 5000, 70_000];
    for (len, size) in [128 * KIB, 4 * MIB].into_iter().flat_map(|len| sizes.map(|it| (len, it))) {
        for (trims, has_neighbours) in [(false, false), (false, true), (true, false), (true, true)]
        {
            let memory = Memory::new(len);
            let heap = memory.heap::<DefaultHeapOptions>();
            let neighbour = || has_neighbours.then(|| heap.allocate(layout(48, 1)).unwrap());
            let (_, block, _) = (neighbour(), heap.allocate(layout(size, 1)).unwrap(), neighbour());
            // SAFETY: see above.
            unsafe {
                heap.deallocate(block, layout(size, 1));
                trims.then(|| heap.trim());
                heap.deallocate(block, layout(size, 1));
            }
            let fault = heap.check().map_err(|error| error.fault);
            assert_eq!(fault, Err(HeapFault::FreeTwice), "{len} {size} {trims} {has_neighbours}");
        }
    }
}

/// Writes over each word of the tables in turn. Nothing that changes what is free may pass as whole.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn an_overwritten_table_is_an_error_or_a_doubt() {
    const WORD: usize = size_of::<usize>();
    struct Tracked;
    impl HeapOptions for Tracked {
        const TRACK_BLOCKS: bool = true;
    }
    let (len, needed) = (8 * KIB, Heap::<0, Tracked>::bookkeeping_size(8 * KIB));
    let (memory, mut errors) = (Memory::new(len), 0);
    // The header comes first, and holds pointers.
    for (word, value) in (32..needed / WORD).flat_map(|word| [(word, 0), (word, usize::MAX)]) {
        let (tables, heap) = (Memory::new(needed), Heap::<0, Tracked>::new());
        // SAFETY: both ranges are this heap's alone, and outlive it.
        unsafe { heap.add_raw_region_with_bookkeeping(memory.at(0), len, tables.at(0), needed) }
            .unwrap();
        let blocks = Vec::from_iter((0..60).map(|_| heap.allocate(layout(96, 8)).unwrap()));
        // SAFETY: the blocks are live. The word is in the tables, which only the check reads now.
        let free = unsafe {
            blocks.iter().step_by(3).for_each(|&block| heap.free(block).unwrap());
            let free = heap.stats().free;
            tables.at(word * WORD).cast::<usize>().write(value);
            free
        };
        let (more, outcome) = (heap.stats().free.cmp(&free), heap.check());
        // Live memory that would be handed out again is an error. Lost memory may be a call's.
        assert!(more.is_le() || outcome.is_err(), "word {word}");
        assert!(more.is_eq() || outcome != Ok(Checked::All), "word {word}");
        assert_eq!(outcome == Ok(Checked::All), heap.check_at_rest().is_ok());
        errors += usize::from(outcome.is_err());
    }
    assert!(errors > 15, "{errors}");
}
