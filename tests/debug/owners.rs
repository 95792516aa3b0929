//! Each owner's total follows its blocks, and never passes its limit.

use std::alloc::GlobalAlloc;
use std::thread;

use tensorheap::{AllocError, Heap, HeapOptions, Kinds};
use test_support::heap::{Block, KIB, MIB, Memory, Rng, layout};

use crate::{LIMIT, OWNER, OWNERS, Watched};

fn follow_a_model<O: HeapOptions>(len: usize) {
    let (memory, mut rng, limit) = (Memory::new(len), Rng(len as u64), len / 16);
    let (heap, mut live) = (memory.heap::<O>(), Vec::<(usize, Block<'_, 0, O>)>::new());
    LIMIT.set(limit);
    let mut refusals = 0;
    for _ in 0..if cfg!(miri) { 60 } else { 3000 } {
        OWNER.set(rng.below(OWNERS));
        let (index, new) = (rng.below(live.len()), rng.layout(limit / 2));
        let (owner, outcome) = match rng.below(3) {
            0 if live.len() > 30 => {
                live.swap_remove(index);
                (0, Ok(()))
            }
            1 if !live.is_empty() => (live[index].0, live[index].1.resize(new)),
            _ => (OWNER.get(), Block::new(&heap, new).map(|it| live.push((OWNER.get(), it)))),
        };
        if outcome == Err(AllocError::OverLimit) {
            assert!(owner != 0 && heap.used_by(owner) + new.size() * 5 / 4 + 96 > limit);
            refusals += 1;
        }
        live.sort_by_key(|(_, block)| block.start);
        let walked = Vec::from_iter(heap.walk().filter(|extent| extent.is_live));
        let model = live.iter().map(|(owner, block)| (block.start.addr().get(), *owner));
        assert!(walked.iter().map(|it| (it.address, it.owner)).eq(model));
        for owner in 0..OWNERS {
            let used = walked.iter().filter(|it| it.owner == owner).map(|it| it.size).sum();
            assert!(heap.used_by(owner) == used && (owner == 0 || used <= limit));
        }
    }
    assert!(refusals > 0 || cfg!(miri));
    assert_eq!((heap.check_at_rest(), heap.stats().damage_reports), (Ok(()), 0));
}

#[test]
fn totals_and_the_walk_follow_a_model() {
    for len in [16 * KIB, 2 * MIB].into_iter().take(if cfg!(miri) { 1 } else { 2 }) {
        follow_a_model::<Watched<false>>(len);
        follow_a_model::<Watched<true>>(len);
    }
}

#[test]
fn every_way_to_allocate_keeps_to_the_limit() {
    let heap = Heap::<{ 16 * KIB }, Watched<false>>::new();
    // A number past the last owner is the last.
    OWNER.set(99);
    LIMIT.set(1600);
    let mut block = Block::new(&heap, layout(1000, 8)).unwrap();
    let (more, region) = (layout(600, 8), heap.regions().next().unwrap());
    let outcomes = [
        heap.allocate(more),
        heap.allocate_zeroed(more),
        heap.allocate_wait_free(more),
        heap.only(Kinds::NONE).allocate(more),
        region.allocate(more),
    ];
    assert_eq!(outcomes, [Err(AllocError::OverLimit); 5]);
    // SAFETY: the layout is not empty.
    assert!(unsafe { heap.alloc(more).is_null() && heap.alloc_zeroed(more).is_null() });
    assert_eq!(block.resize(layout(1601, 8)), Err(AllocError::OverLimit));
    assert_eq!((heap.stats().failures, heap.used_by(OWNERS - 1), heap.used_by(99)), (8, 1008, 0));

    block.resize(layout(1600, 8)).unwrap();
    LIMIT.set(0);
    block.resize(layout(500, 8)).unwrap();
    OWNER.set(0);
    assert_eq!((heap.used_by(OWNERS - 1), heap.allocate(more).is_ok()), (512, true));
}

#[test]
fn racing_threads_fill_a_limit_exactly() {
    const BLOCKS: usize = if cfg!(miri) { 6 } else { 200 };
    let memory = Memory::new(64 * KIB);
    let heap = memory.heap::<Watched<false>>();
    let take_all = || {
        OWNER.set(1);
        LIMIT.set(BLOCKS * 32);
        test_support::heap::fill(&heap, 32)
    };
    for _ in 0..if cfg!(miri) { 1 } else { 100 } {
        let taken = thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(take_all)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(taken.iter().map(Vec::len).sum::<usize>(), BLOCKS);
    }
    assert_eq!((heap.used_by(1), heap.check_at_rest()), (0, Ok(())));
}

#[test]
fn a_dump_lists_runs_of_blocks_and_the_holes() {
    let heap = Heap::<KIB, Watched<false>>::new();
    let mut blocks = Vec::from_iter([(0, 100), (1, 48), (1, 48), (1, 48), (1, 64), (2, 16)].map(
        |(owner, size)| {
            OWNER.set(owner);
            Block::new(&heap, layout(size, 1)).unwrap()
        },
    ));
    blocks.remove(4);
    let (mut text, all) = (String::new(), heap.regions().next().unwrap().addresses());
    heap.dump(&mut text).unwrap();
    let (start, len, rest) = (all.start, all.len(), all.len() - 336);
    let expected = format!(
        "tensorheap:0 dump v1;\ntensorheap:1 region {start:#x} {len};\n\
         tensorheap:2 112@0 48@1*3 -64 16@2 -{rest};\ntensorheap:3 end;\n"
    );
    assert_eq!(text, expected);
}
