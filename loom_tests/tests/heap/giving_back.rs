//! A heap that gives memory back, over a source whose grants lie apart or extend one range.
//!
//! Every block must lie in memory that the heap has at that moment, and its last owner must happen
//! before the memory goes back. A dropped heap must have returned everything.

use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, Ordering};
use tensorheap_loom::{Grant, Heap, HeapOptions, without_stale_reads};

use Call::*;

const GRANULE: usize = 16;
const SOURCE_BYTES: usize = 8192;

#[repr(align(64))]
struct Memory([u8; SOURCE_BYTES]);

#[derive(Clone, Copy, Debug)]
enum Grants {
    /// Each has at least so many bytes. After the first two, they are aligned differently.
    Apart(usize),
    /// Each starts where the last ended, and can be extended to so many bytes.
    Joined(usize),
}

struct Source {
    grants: Grants,
    count: usize,
    end: usize,
    /// Whether the heap has each byte.
    lent: Vec<bool>,
    /// Whether each granule that has been used is in a live block, by its offset.
    owned: BTreeMap<usize, UnsafeCell<bool>>,
    /// Orders the source's calls, as any real one does.
    order: Rc<AtomicUsize>,
}

// loom runs all its threads on this one.
thread_local! {
    static MEMORY: *mut u8 = Box::leak(Box::new(Memory([0; _]))).0.as_mut_ptr();
    static SOURCE: RefCell<Option<Source>> = const { RefCell::new(None) };
}

fn source<R>(use_it: impl FnOnce(&mut Source) -> R) -> R {
    SOURCE.with_borrow_mut(|source| use_it(source.as_mut().unwrap()))
}

/// loom may switch threads here, so the source is not borrowed meanwhile.
fn take_turn() {
    source(|source| source.order.clone()).fetch_add(1, Ordering::AcqRel);
}

fn offset(pointer: NonNull<u8>) -> usize {
    pointer.addr().get() - MEMORY.with(|memory| memory.addr())
}

struct Lending;

impl HeapOptions for Lending {
    const GRANULE: usize = GRANULE;
    const GIVES_BACK: bool = true;

    fn grow(len: usize) -> Option<Grant> {
        take_turn();
        source(|source| {
            let (start, len, most) = match source.grants {
                Grants::Apart(least) => {
                    let skew = if source.count < 2 { 0 } else { GRANULE };
                    (source.end.next_multiple_of(64) + skew, len.max(least), 0)
                }
                Grants::Joined(most) => (source.end, len, most),
            };
            source.lent.get_mut(start..start + len)?.fill(true);
            (source.count, source.end) = (source.count + 1, start + len);
            // SAFETY: all grants are parts of one allocation, and no byte is lent twice at once.
            Some(unsafe { Grant::raw(MEMORY.with(|it| it.add(start)), len).extendable_to(most) })
        })
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        let range = offset(base)..offset(base) + len;
        source(|source| {
            for (_, cell) in source.owned.range(range.clone()) {
                // SAFETY: loom checks that no other access is concurrent.
                cell.with_mut(|owned| assert!(!unsafe { *owned }, "a live block is given back"));
            }
            assert!(!source.lent[range.clone()].contains(&false), "it is not the heap's");
            source.lent[range.clone()].fill(false);
        });
        take_turn();
        source(|source| {
            if matches!(source.grants, Grants::Joined(_)) && source.end == range.end {
                source.end = range.start;
            }
        });
    }
}

/// Sizes are in granules. In this profile a block of four or more may get a grant of its own.
#[derive(Clone, Copy, Debug)]
enum Call {
    Allocate(usize),
    /// Two granules, aligned to their size.
    Aligned,
    /// Frees the thread's newest block.
    Free,
    Trim,
}

type Block = (NonNull<u8>, Layout);

/// Checks that the block is the heap's, and changes hands in an order that loom can see.
fn mark((start, layout): Block, owned: bool) -> Block {
    assert!(start.addr().get().is_multiple_of(layout.align()), "a block is misaligned");
    let range = offset(start)..offset(start) + layout.size();
    source(|source| {
        assert!(!source.lent[range.clone()].contains(&false), "a block has been given back");
        for granule in range.step_by(GRANULE) {
            // SAFETY: loom checks that no other access is concurrent.
            let replace = |was| unsafe { ptr::replace(was, owned) };
            assert_ne!(source.owned.entry(granule).or_default().with_mut(replace), owned);
        }
    });
    (start, layout)
}

/// Returns the blocks that are live afterwards. The source has plenty, so no request may fail.
fn run(heap: &Heap<0, Lending>, calls: &[Call], mut live: Vec<Block>) -> Vec<Block> {
    let allocate = |len, align| {
        let layout = Layout::from_size_align(len * GRANULE, align).unwrap();
        mark((heap.allocate(layout).unwrap(), layout), true)
    };
    for &call in calls {
        match call {
            Allocate(len) => live.push(allocate(len, 1)),
            Aligned => live.push(allocate(2, 2 * GRANULE)),
            Free => {
                let (start, layout) = mark(live.pop().unwrap(), false);
                // SAFETY: the block is live with this layout.
                unsafe { heap.deallocate(start, layout) };
            }
            Trim => heap.trim(),
        }
    }
    live
}

/// Makes the `first` calls, and then explores two threads. The second inherits the first blocks.
fn model(preemptions: usize, grants: Grants, first: &'static [Call], threads: [&[Call]; 2]) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 100_000);
    println!("{grants:?}, {preemptions} preemptions: {first:?}, {threads:?}");
    let threads = threads.map(<[Call]>::to_vec);
    builder.check(move || {
        let (lent, order) = (vec![false; SOURCE_BYTES], Rc::default());
        SOURCE.set(Some(Source { grants, count: 0, end: 0, lent, owned: BTreeMap::new(), order }));
        // Each thread updates `started` first, for the reason that `World` gives.
        let (heap, started) = (Rc::new(Heap::new()), Rc::new(AtomicUsize::new(0)));
        let work = |calls: &Vec<Call>, live| {
            let (heap, started, calls) = (heap.clone(), started.clone(), calls.clone());
            move || {
                started.fetch_add(1, Ordering::Relaxed);
                run(&heap, &calls, live)
            }
        };
        let other = loom::thread::spawn(work(&threads[1], run(&heap, first, Vec::new())));
        let mut live = work(&threads[0], Vec::new())();
        live.extend(other.join().unwrap());

        loom::stop_exploring();
        let used = live.iter().map(|block| block.1.size()).sum();
        assert_eq!((heap.stats().used, heap.check_at_rest()), (used, Ok(())));
        run(&heap, &vec![Free; live.len()], live);
        drop(Rc::into_inner(heap).unwrap());
        assert!(!SOURCE.take().unwrap().lent.contains(&true), "the heap has kept memory");
    });
}

/// Sources whose first grant makes a small region, and a large one.
const APART: [Grants; 2] = [Grants::Apart(0), Grants::Apart(640)];
const JOINED: [Grants; 2] = [Grants::Joined(1024), Grants::Joined(2048)];

#[test]
fn a_request_against_giving_back_its_region() {
    for grants in APART {
        without_stale_reads(|| model(2, grants, &[Allocate(1), Free], [&[Allocate(1)], &[Trim]]));
        model(1, grants, &[Allocate(3)], [&[Allocate(3)], &[Free, Trim]]);
        model(1, grants, &[Allocate(1)], [&[Trim], &[Free, Trim]]);
    }
}

/// The region's tables get new blocks, at an address that is aligned differently.
#[test]
fn a_request_against_a_region_that_goes_and_comes_again() {
    const AGAIN: &[Call] = &[Allocate(1), Free, Trim];
    for grants in APART {
        without_stale_reads(|| {
            model(1, grants, &[Allocate(1), Free], [&[Aligned], &[Trim, Allocate(1), Free]]);
            model(1, grants, AGAIN, [&[Allocate(1)], AGAIN]);
        });
    }
}

#[test]
fn blocks_with_grants_of_their_own_share_a_record() {
    const FULL: &[Call] = &[Allocate(1), Allocate(40)];
    model(2, APART[0], FULL, [&[Allocate(40)], &[Free]]);
    model(1, APART[0], FULL, [&[Allocate(40), Free], &[Allocate(40), Free]]);
}

#[test]
fn a_request_against_extending_its_region() {
    for grants in JOINED {
        for other in [Allocate(1), Allocate(12), Free] {
            without_stale_reads(|| model(1, grants, &[Allocate(6)], [&[Allocate(12)], &[other]]));
        }
    }
}

#[test]
fn extending_a_region_against_giving_back_its_end() {
    const EXTENDED: &[Call] = &[Allocate(6), Allocate(8), Free];
    for grants in JOINED {
        for request in [Allocate(8), Allocate(16)] {
            model(1, grants, EXTENDED, [&[request], &[Trim]]);
        }
        without_stale_reads(|| model(2, grants, EXTENDED, [&[Trim], &[Allocate(16)]]));
    }
}
