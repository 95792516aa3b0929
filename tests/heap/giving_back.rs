//! A heap that extends its range and returns memory, over a source that notices any later touch.

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tensorheap::{Grant, Heap, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Rng, layout};
use test_support::heap_source::{Borrowing, Call, PAGE, Source, Terms, run};

const APART: Terms = Terms { is_extendable: false, is_zeroed: true };
const JOINED: Terms = Terms { is_extendable: true, is_zeroed: true };

/// Holds `bytes` in blocks of many sizes, and frees them.
fn burst(heap: &Heap<0, Borrowing>, bytes: usize, rng: &mut Rng) {
    let (mut live, mut total) = (Vec::new(), 0);
    while total < bytes {
        let request = layout(rng.size(16, 128 * KIB), 8);
        live.push((heap.allocate(request).unwrap(), request));
        total += request.size();
    }
    // SAFETY: each block is live with its layout.
    live.into_iter().for_each(|(block, layout)| unsafe { heap.deallocate(block, layout) });
}

#[test]
fn twenty_bursts_leave_no_more_than_one() {
    for terms in [APART, JOINED] {
        Source::open(256 * MIB, terms);
        let heap = Heap::new();
        let kept = Vec::from_iter((0..20).map(|_| {
            burst(&heap, 50 * MIB, &mut Rng(1));
            heap.trim();
            Source::held()
        }));
        assert!(kept[0] <= 5 * MIB && kept.iter().all(|&it| it <= kept[0]), "{terms:?}: {kept:?}");
    }
}

#[test]
fn most_of_a_burst_goes_back_without_a_trim() {
    for terms in [APART, JOINED] {
        Source::open(256 * MIB, terms);
        let heap = Heap::new();
        burst(&heap, 50 * MIB, &mut Rng(2));
        assert!(Source::held() <= 50 * MIB / 4, "{terms:?}: {}", Source::held());
    }
}

#[test]
fn every_burst_goes_back_without_a_trim() {
    for terms in [APART, JOINED] {
        Source::open(256 * MIB, terms);
        let heap = Heap::new();
        for seed in 0..20 {
            burst(&heap, 50 * MIB, &mut Rng(seed));
            assert!(Source::held() <= 50 * MIB / 4, "{terms:?}, {seed}: {}", Source::held());
        }
    }
}

thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });

/// [`Borrowing`], with a count of the calls to the source.
struct Counting;

impl HeapOptions for Counting {
    const GIVES_BACK: bool = true;

    fn grow(len: usize) -> Option<Grant> {
        CALLS.set(CALLS.get() + 1);
        <Borrowing>::grow(len)
    }

    unsafe fn give_back(base: NonNull<u8>, len: usize) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the contract is the same.
        unsafe { <Borrowing>::give_back(base, len) };
    }
}

/// Replaces random ones of `count` blocks, and frees them all. Returns the calls to the source once
/// the heap has had time to settle.
fn churn(heap: &Heap<0, Counting>, count: usize, [least, most]: [usize; 2]) -> usize {
    const SETTLING: usize = 2000;
    const STEPS: usize = 10_000;
    let take = |rng: &mut Rng| {
        let request = layout(rng.size(least, most), 8);
        (heap.allocate(request).unwrap(), request)
    };
    // SAFETY: each block is live with its layout, and is freed once.
    let free = |(block, layout): (_, Layout)| unsafe { heap.deallocate(block, layout) };
    let mut rng = Rng(3);
    let mut live = Vec::from_iter((0..count).map(|_| take(&mut rng)));
    let [_, calls] = [SETTLING, STEPS].map(|steps| {
        for _ in 0..steps {
            free(live.swap_remove(rng.below(count)));
            live.push(take(&mut rng));
        }
        CALLS.take()
    });
    live.into_iter().for_each(free);
    calls
}

#[test]
fn steady_churn_seldom_calls_the_source() {
    const LONG: [usize; 2] = [64 * KIB, MIB];
    const LONE: [usize; 2] = [MIB, 8 * MIB];
    let churns =
        [(10, LONG), (40, LONG), (200, LONG), (300, [16, MIB]), (1, LONE), (4, LONE), (60, LONE)];
    let calls = [APART, JOINED].map(|terms| {
        churns.map(|(count, sizes)| {
            Source::open(1024 * MIB, terms);
            let heap = Heap::new();
            let calls = churn(&heap, count, sizes);
            heap.trim();
            assert!(heap.stats().capacity <= MIB, "{terms:?}, {count}: {:?}", heap.stats());
            calls
        })
    });
    assert!(calls.as_flattened().iter().all(|&it| it <= 20), "{calls:?}");
}

#[test]
fn memory_goes_back_when_a_long_churn_ends() {
    for terms in [APART, JOINED] {
        Source::open(256 * MIB, terms);
        let heap = Heap::new();
        churn(&heap, 200, [64 * KIB, MIB]);
        assert!(Source::held() <= 50 * MIB / 4, "{terms:?}: {}", Source::held());
    }
}

#[test]
fn what_is_kept_for_a_swing_goes_back_before_a_refusal() {
    Source::open(64 * MIB, APART);
    let heap = Heap::new();
    churn(&heap, 1, [8 * MIB, 16 * MIB]);
    assert!(Source::held() > 16 * MIB);
    assert!(heap.allocate(layout(64 * MIB, 8)).is_err());
    assert!(Source::held() <= 5 * MIB, "{}", Source::held());
}

#[test]
fn short_blocks_that_are_freed_in_order_go_back_and_the_peak_stays() {
    Source::open(256 * MIB, APART);
    let heap = Heap::<0, Borrowing>::new();
    let blocks = Vec::from_iter((0..500_000).map(|_| heap.allocate(layout(100, 4)).unwrap()));
    let peak = heap.stats().peak;
    // SAFETY: each block is live with this layout.
    blocks.into_iter().for_each(|block| unsafe { heap.deallocate(block, layout(100, 4)) });
    assert!(Source::held() <= 50 * MIB / 4, "{}", Source::held());
    heap.trim();
    assert_eq!(heap.stats().peak, peak);
}

#[test]
fn a_long_block_goes_back_when_it_is_freed() {
    Source::open(64 * MIB, APART);
    let heap = Heap::<0, Borrowing>::new();
    let block = Block::new(&heap, layout(3 * MIB, 8)).unwrap();
    let with_block = Source::held();
    drop(block);
    assert!(with_block < 4 * MIB && Source::held() <= with_block - 3 * MIB);
}

#[test]
fn a_length_that_recurs_is_kept_unless_it_is_too_long_or_there_was_a_trim() {
    fn goes_back<const CAP: usize>(size: usize, trims: bool) -> [bool; 3] {
        Source::open(64 * MIB, APART);
        let heap = Heap::<0, Borrowing<CAP>>::new();
        [(); 3].map(|()| {
            let block = heap.allocate(layout(size, 8)).unwrap();
            // SAFETY: the block is live with this layout.
            unsafe { heap.deallocate(block, layout(size, 8)) };
            let has_gone = Source::held() < size;
            trims.then(|| heap.trim());
            has_gone
        })
    }
    assert_eq!(goes_back::<{ usize::MAX }>(3 * MIB, false), [true, false, false]);
    assert_eq!(goes_back::<{ usize::MAX }>(3 * MIB, true), [true; 3]);
    assert_eq!(goes_back::<{ usize::MAX }>(17 * MIB, false), [true; 3]);
    assert_eq!(goes_back::<MIB>(3 * MIB, false), [true; 3]);
}

#[test]
fn a_lone_buffer_reaches_most_of_a_range_that_extends() {
    Source::open(16 * MIB, JOINED);
    let heap = Heap::<0, Borrowing>::new();
    let (mut block, mut size) = (heap.allocate(layout(PAGE, 8)).unwrap(), PAGE);
    // SAFETY: the block is live with this size.
    while let Ok(grown) = unsafe { heap.reallocate(block, layout(size, 8), layout(size + PAGE, 8)) }
    {
        (block, size) = (grown, size + PAGE);
    }
    assert!(size >= 15 * MIB, "{size}");
}

#[test]
fn the_cap_on_growth_does_not_cap_a_request() {
    const CAP: usize = 256 * KIB;
    Source::open(64 * MIB, APART);
    let heap = Heap::<0, Borrowing<CAP>>::new();
    (0..4000).for_each(|_| _ = heap.allocate(layout(KIB, 8)).unwrap());
    assert_eq!(Source::with(|source| source.asked.iter().copied().max()), Some(CAP));
    for size in [2 * CAP, 8 * MIB] {
        assert!(heap.allocate(layout(size, 8)).is_ok());
    }
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn fresh_zeroes_are_not_touched() {
    const LEN: usize = 32 * MIB;
    for terms in [APART, JOINED] {
        Source::open(2 * LEN, terms);
        let heap = Heap::<0, Borrowing>::new();
        let block = heap.allocate_zeroed(layout(LEN, 4 * KIB)).unwrap();
        let mut resident = vec![0_u8; LEN / (4 * KIB)];
        // SAFETY: the block is mapped, and the list has a byte for each of its pages.
        assert_eq!(unsafe { libc::mincore(block.as_ptr().cast(), LEN, resident.as_mut_ptr()) }, 0);
        let touched = resident.iter().filter(|&&page| page & 1 != 0).count();
        assert!(touched <= resident.len() / 8, "{terms:?}: {touched} pages");
    }
}

fn call() -> impl Strategy<Value = Call> {
    let size = prop_oneof![4 => 1..2 * KIB, 4 => 1..200 * KIB, 1 => 1..3 * MIB];
    prop_oneof![
        12 => (size.clone(), prop_oneof![0..5_u32, 0..14_u32]).prop_map(|(a, b)| Call::Allocate(a, b)),
        4 => size.clone().prop_map(Call::AllocateZeroed),
        6 => (any::<usize>(), size).prop_map(|(a, b)| Call::Reallocate(a, b)),
        10 => any::<usize>().prop_map(Call::Free),
        1 => Just(Call::FreeAll),
        3 => Just(Call::Trim),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 80,
        max_shrink_iters: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn random_calls_never_touch_what_went_back(
        pages in 16..512_usize,
        (is_extendable, is_zeroed) in any::<(bool, bool)>(),
        calls in prop::collection::vec(call(), 0..150),
    ) {
        run(pages * PAGE, Terms { is_extendable, is_zeroed }, &calls);
    }
}
