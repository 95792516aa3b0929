//! Every planted write is reported, with its block, owner, offset and kind.

use std::ptr::NonNull;

use tensorheap::DamageKind::{self, Overflow, WriteAfterFree};
use tensorheap::{AllocError, Checked, FreeError, Heap, HeapFault, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, Rng, fill, layout};

use crate::{Borrowing, DAMAGE, OWNER, OWNERS, Watched};

type Report = (usize, usize, usize, DamageKind);

fn reports() -> Vec<Report> {
    Vec::from_iter(DAMAGE.take().iter().map(|it| (it.block, it.owner, it.offset, it.kind)))
}

/// Changes one byte of the heap's pattern, by way of a pointer that reaches the whole region.
fn plant(memory: &Memory, block: NonNull<u8>, offset: usize, rng: &mut Rng) {
    let at = memory.at(block.addr().get() - memory.addresses().start + offset);
    // SAFETY: the byte is in the test's memory, and nobody else is using it.
    unsafe { *at ^= 1 + rng.below(255) as u8 };
}

/// Allocates, resizes and frees at random, and now and then plants a write.
fn plant_at_random<O: HeapOptions>(len: usize, seed: u64) {
    let (memory, rng) = (Memory::new(len), &mut Rng(seed));
    let (heap, mut live) = (memory.heap::<O>(), Vec::new());
    for _ in 0..if cfg!(miri) { 3 } else { 40 } {
        for _ in 0..20 {
            OWNER.set(rng.below(OWNERS));
            match rng.below(4) {
                0 if !live.is_empty() => drop(live.swap_remove(rng.below(live.len()))),
                1 if !live.is_empty() => {
                    let index = rng.below(live.len());
                    _ = Block::resize(&mut live[index], rng.layout(len / 32));
                }
                _ if live.len() < 40 => live.extend(Block::new(&heap, rng.layout(len / 32))),
                _ => {}
            }
        }
        assert_eq!((heap.check(), reports()), (Ok(Checked::All), vec![]), "seed {seed}");

        let Ok(mut block) = Block::new(&heap, rng.layout(len / 32)) else { continue };
        let (start, size, is_late) = (block.start, block.layout.size(), rng.below(2) == 0);
        let (offset, kind, fault) = match is_late {
            true => (rng.below(size + 8), WriteAfterFree, HeapFault::WriteAfterFree),
            false => (size + rng.below(8), Overflow, HeapFault::Overflow),
        };
        let expected = vec![(start.addr().get(), OWNER.get(), offset, kind)];
        let check = || {
            let error = heap.check().unwrap_err();
            assert_eq!((error.fault, error.address), (fault, start.addr().get() + offset));
            assert_eq!(reports(), expected, "seed {seed}");
        };
        OWNER.set(0);
        if is_late {
            drop(block);
            plant(&memory, start, offset, rng);
            (rng.below(2) == 0).then(check);
            // Take all of the heap, in blocks of every size.
            let sizes = (0..len.ilog2()).rev().map(|shift| 1 << shift);
            let all = Vec::from_iter(sizes.map(|size| fill(&heap, size)));
            let found = reports();
            let hit = start.addr().get() + offset;
            let is_taken = |it: tensorheap::HeapExtent| {
                it.is_live && (it.address..it.address + it.size).contains(&hit)
            };
            if !heap.walk().any(is_taken) {
                // Where granules are tiny, a hole can be too short for any block with its guard.
                assert!(O::GRANULE <= 8 && heap.check().is_err());
                return drop(reports());
            }
            // The block's front may have been handed out first.
            assert!(
                matches!(found[..], [(block, owner, offset, WriteAfterFree)]
                if (block + offset, owner) == (hit, expected[0].1)),
                "seed {seed}: {found:x?}"
            );
            drop(all);
        } else {
            plant(&memory, start, offset, rng);
            (rng.below(2) == 0).then(check);
            if rng.below(2) == 0 && block.resize(rng.layout(len / 32)).is_err() {
                assert_eq!(reports(), expected);
            }
            drop(block);
            assert_eq!(reports(), expected, "seed {seed}");
        }
    }
    drop(live);
    assert_eq!((heap.check_at_rest(), heap.stats().used, reports()), (Ok(()), 0, vec![]));
}

#[test]
fn every_planted_write_is_reported() {
    for seed in 0..if cfg!(miri) { 1 } else { 12 } {
        plant_at_random::<Watched>(8 * KIB, seed);
        if !cfg!(miri) {
            plant_at_random::<Watched>(200 * KIB, seed);
            plant_at_random::<Watched>(MIB, seed);
            plant_at_random::<Watched<true, 4>>(128 * KIB, seed);
            plant_at_random::<Watched<true, 256>>(128 * KIB, seed);
        }
    }
}

#[test]
fn a_block_that_grows_into_freed_memory_reports_a_late_write_there() {
    for is_above in [false, true] {
        let memory = Memory::new(4 * KIB);
        let heap = memory.heap::<Watched>();
        let mut blocks = fill(&heap, 500);
        let freed = blocks.remove(if is_above { 2 } else { 0 }).start;
        plant(&memory, freed, 3, &mut Rng(0));
        blocks[usize::from(is_above)].resize(layout(900, 1)).unwrap();
        assert_eq!(reports(), [(freed.addr().get(), 0, 3, WriteAfterFree)]);
        assert_eq!((heap.check(), heap.stats().damage_reports), (Ok(Checked::All), 1));
    }
}

#[test]
fn a_guarded_block_has_exactly_its_size() {
    let heap = Heap::<{ 4 * KIB }, Watched>::new();
    let block = heap.allocate(layout(20, 64)).unwrap();
    assert_eq!(heap.block_size(block), Some(20));
    // SAFETY: the heap refuses the wrong size, and the block is not used after its free.
    unsafe {
        assert_eq!(heap.reallocate(block, layout(21, 64), layout(9, 1)), Err(AllocError::BadBlock));
        // As C's `realloc` does, which does not know the alignment.
        let block = heap.reallocate(block, layout(20, 1), layout(33, 8)).unwrap();
        assert_eq!([heap.free(block), heap.free(block)], [Ok(()), Err(FreeError::NotLive)]);
        let zeroed = heap.allocate_zeroed(layout(100, 1)).unwrap();
        assert_eq!(*zeroed.cast::<[u8; 100]>().as_ref(), [0; 100]);
    }
    assert_eq!((heap.check(), heap.stats().bad_frees, reports()), (Ok(Checked::All), 2, vec![]));
}

#[test]
fn a_region_with_separate_bookkeeping_is_never_written() {
    let (len, heap) = (8 * KIB, Heap::<0, Watched>::new());
    let needed = Heap::<0, Watched>::bookkeeping_size(len);
    let (memory, tables) = (Memory::new(len), Memory::new(needed));
    // SAFETY: both ranges are this heap's alone, and each block is freed once.
    unsafe {
        heap.add_raw_region_with_bookkeeping(memory.at(0), len, tables.at(0), needed).unwrap();
        for size in [1, 100, 5000, 24] {
            let block = heap.allocate(layout(size, 8)).unwrap();
            assert_eq!((heap.block_size(block), heap.check()), (Some(size), Ok(Checked::All)));
            heap.deallocate(block, layout(size, 8));
        }
    }
    assert_eq!((heap.check(), reports()), (Ok(Checked::All), vec![]));
    assert!(memory.is_untouched(0..len));
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn memory_that_went_back_and_came_again_is_not_blamed() {
    let heap = Heap::<0, Borrowing>::new();
    for _ in 0..3 {
        drop(Vec::from_iter((0..300).map(|it| Block::new(&heap, layout(it * 20 + 1, 8)).unwrap())));
        let before = heap.stats().capacity;
        heap.trim();
        assert!(heap.stats().capacity < before / 2);
        assert_eq!((heap.check(), reports()), (Ok(Checked::All), vec![]));
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_block_with_its_own_grant_is_guarded() {
    let heap = Heap::<0, Borrowing>::new();
    OWNER.set(2);
    let mut block = Block::new(&heap, layout(100, 1)).unwrap();
    for size in [3 * MIB, 3 * MIB - 5, 9 * MIB + 1, 200, 10 * MIB] {
        block.resize(layout(size, 1)).unwrap();
        assert_eq!((heap.check(), heap.block_size(block.start)), (Ok(Checked::All), Some(size)));
    }
    assert!(heap.region_of(block.start.as_ptr()).is_none());
    assert_eq!(heap.used_by(2), 10 * MIB + 16);
    // SAFETY: the byte is in the guard.
    unsafe { block.start.add(10 * MIB).write(0) };
    let expected = (block.start.addr().get(), 2, 10 * MIB, Overflow);
    assert_eq!(heap.check().unwrap_err().fault, HeapFault::Overflow);
    drop(block);
    assert_eq!((reports(), heap.used_by(2)), (vec![expected; 2], 0));
}
