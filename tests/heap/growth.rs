//! A heap that fetches memory when it runs out.

use std::cell::{Cell, RefCell};

use tensorheap::{AllocError, Grant, GrowFromSystem, Heap, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, Rng, layout};

/// How the source answers.
#[derive(Clone, Copy)]
enum Source {
    UpTo(usize),
    Always(usize),
    Repeating,
}

thread_local! {
    static SOURCE: Cell<Source> = const { Cell::new(Source::UpTo(usize::MAX)) };
    static ASKED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    static GRANTED: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

struct Growing;

impl HeapOptions for Growing {
    fn grow(len: usize) -> Option<Grant> {
        ASKED.with_borrow_mut(|asked| asked.push(len));
        GRANTED.with_borrow_mut(|granted| {
            match SOURCE.get() {
                Source::UpTo(most) if len > most => return None,
                Source::UpTo(_) => granted.push(Memory::new(len)),
                Source::Always(len) => granted.push(Memory::new(len)),
                Source::Repeating => {}
            }
            let memory = granted.last()?;
            let (base, len) = (memory.at(0).cast(), memory.addresses().len());
            // SAFETY: the memory outlives the test's heap, which refuses a range that it has.
            Some(Grant::new(unsafe { std::slice::from_raw_parts_mut(base, len) }))
        })
    }
}

fn held() -> usize {
    GRANTED.with_borrow(|granted| granted.iter().map(|memory| memory.addresses().len()).sum())
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_growing_buffer_holds_a_small_multiple_of_itself() {
    let heap = Heap::<0, Growing>::new();
    let (mut block, mut size) = (heap.allocate(layout(64 * KIB, 1)).unwrap(), 64 * KIB);
    while size < 16 * MIB {
        // SAFETY: the block is live with this size.
        block =
            unsafe { heap.reallocate(block, layout(size, 1), layout(size + 64 * KIB, 1)) }.unwrap();
        size += 64 * KIB;
        assert!(held() <= 5 * size, "{} for {size}", held());
    }
    assert!(heap.regions().count() <= 11 && heap.stats().failures == 0);
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn small_blocks_make_few_regions() {
    let heap = Heap::<{ 4 * KIB }, Growing>::new();
    (0..100_000).for_each(|_| _ = heap.allocate(layout(80, 8)).unwrap());
    assert!(heap.regions().count() <= 10 && held() <= 17_000_000, "{}", held());
    assert_eq!((heap.stats().failures, heap.check_at_rest()), (0, Ok(())));
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_heap_of_small_regions_grows_only_when_none_has_room() {
    struct Firmware;

    impl HeapOptions for Firmware {
        const SMALL_REGIONS_ONLY: bool = true;

        fn grow(len: usize) -> Option<Grant> {
            if held() < 16 * MIB { Growing::grow(len) } else { None }
        }
    }

    SOURCE.set(Source::Always(8 * MIB));
    let heap = Heap::<0, Firmware>::new();
    // These are tiny beside the heap, and the quick way misses them: it stops just above the peak.
    (0..200).for_each(|_| _ = heap.allocate(layout(16, 4 * KIB)).unwrap());
    assert_eq!(held(), 8 * MIB);
    (0..40).for_each(|_| _ = heap.allocate(layout(200 * KIB, 1)).unwrap());
    assert_eq!(held(), 16 * MIB);
}

#[test]
fn it_asks_for_the_least_that_would_do_before_it_gives_up() {
    let (heap, request) = (Heap::<0, Growing>::new(), layout(1000, 256));
    SOURCE.set(Source::UpTo(0));
    assert!(heap.allocate(request).is_err());
    let asked = ASKED.take();
    let least = *asked.last().unwrap();
    assert!(asked.is_sorted_by(|a, b| a > b) && asked.len() < 10 && least < 2000, "{asked:?}");

    SOURCE.set(Source::UpTo(least));
    let _blocks = [(); 3].map(|()| Block::new(&heap, request).unwrap());
    assert_eq!((heap.regions().count(), heap.stats().failures), (3, 1));
}

#[test]
fn neither_a_wait_free_nor_a_hopeless_request_asks() {
    let heap = Heap::<KIB, Growing>::new();
    let _block = Block::new(&heap, layout(600, 1)).unwrap();
    assert_eq!(heap.allocate_wait_free(layout(600, 1)), Err(AllocError::GaveUp));
    assert_eq!(heap.allocate(layout(isize::MAX as usize, 1)), Err(AllocError::TooLarge));
    assert_eq!(ASKED.take(), []);
}

#[test]
#[cfg_attr(miri, ignore = "grants the same bytes twice")]
fn a_bad_grant_is_a_failure_that_loses_nothing() {
    let heap = Heap::<0, Growing>::new();
    let _first = Block::new(&heap, layout(50 * KIB, 1)).unwrap();
    let capacity = heap.stats().capacity;
    for source in [Source::Repeating, Source::Always(8), Source::Always(4 * KIB)] {
        SOURCE.set(source);
        ASKED.take();
        assert_eq!(heap.allocate(layout(50 * KIB, 1)), Err(AllocError::Full));
        assert_eq!(
            (ASKED.take().len(), heap.stats().used, heap.check_at_rest()),
            (1, 50 * KIB, Ok(()))
        );
    }
    assert!(heap.stats().capacity > capacity + 3 * KIB, "the short grant was not kept");
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn threads_that_run_out_together_do_not_multiply_the_heap() {
    static HEAP: Heap<0, GrowFromSystem> = Heap::new();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| (0..2000).for_each(|_| _ = HEAP.allocate(layout(KIB, 8)).unwrap()));
        }
    });
    let stats = HEAP.stats();
    assert!(stats.capacity <= 4 * stats.used && stats.failures == 0, "{stats:?}");
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))]
fn zeroed_memory_is_added_and_used_without_touching_the_rest() {
    const LEN: usize = 16 << 30;
    const PAGE: usize = 4096;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let (heap, mut resident) = (<Heap>::new(), vec![0_u8; LEN / PAGE]);
    // SAFETY: the mapping is new, so it is zero, and it is unmapped when the heap is done with it.
    unsafe {
        let base =
            libc::mmap(std::ptr::null_mut(), LEN, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(base, libc::MAP_FAILED);
        libc::madvise(base, LEN, libc::MADV_NOHUGEPAGE);
        heap.add_grant(Grant::zeroed(base.cast(), LEN)).unwrap();
        drop([64, 5000].map(|size| Block::new(&heap, layout(size, 8)).unwrap()));
        assert!(heap.stats().capacity > LEN / 100 * 97);
        heap.allocate(layout(4 << 30, 8)).unwrap();
        assert_eq!(libc::mincore(base, LEN, resident.as_mut_ptr()), 0);
        libc::munmap(base, LEN);
    }
    let touched = resident.iter().filter(|&&page| page & 1 != 0).count() * PAGE;
    assert!(touched < 4 * MIB, "{touched} bytes");
}

#[test]
#[cfg(target_pointer_width = "64")]
#[cfg_attr(miri, ignore = "slow")]
fn a_request_takes_a_stacked_block_from_any_of_the_newest_regions() {
    SOURCE.set(Source::Always(MIB));
    let heap = Heap::<0, Growing>::new();
    let take = || Block::new(&heap, layout(400, 8)).unwrap();
    let mut blocks = Vec::from_iter((0..9000).map(|_| take()));
    assert_eq!(heap.regions().count(), 4);
    for index in [6000, 3000, 0] {
        // The first free only opens the stack, and leaves a hole.
        let [hole, stacked] = [index + 2, index].map(|index| blocks.remove(index));
        let start = stacked.addresses().start;
        drop((hole, stacked));
        // The word at the cursor of the current region comes first, and holds at most two.
        let taken = [(); 3].map(|()| take());
        assert!(taken.iter().any(|block| block.addresses().start == start), "block {index}");
        blocks.extend(taken);
    }
}

/// Runs `round` again and again in a heap that grows by a MiB at a time, and returns how many MiB it
/// has after the first and after the last.
fn mibs_over_rounds(rounds: u64, round: impl Fn(&Heap<0, Growing>, &mut Rng)) -> [usize; 2] {
    SOURCE.set(Source::Always(MIB));
    let heap = Heap::new();
    let run = |seed| {
        round(&heap, &mut Rng(seed));
        held() / MIB
    };
    let mibs = [run(0), (1..rounds).map(run).last().unwrap()];
    drop(heap);
    GRANTED.take();
    mibs
}

fn take_and_free(heap: &Heap<0, Growing>, sizes: impl Iterator<Item = usize>) {
    let take = |size| (heap.allocate(layout(size, 8)).unwrap(), layout(size, 8));
    for (block, layout) in Vec::from_iter(sizes.map(take)) {
        // SAFETY: the block is live with this layout.
        unsafe { heap.deallocate(block, layout) };
    }
}

/// Each region has refused a request, and must be heard of again although its frees go to caches.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn an_emptied_heap_of_many_regions_is_used_again() {
    let [first, last] =
        mibs_over_rounds(8, |heap, _| take_and_free(heap, (0..1000).map(|_| 100_000)));
    assert_eq!(last, first);
    // There are so many sizes that each block finds room on a stack.
    for count in [1000, 10_000] {
        let [first, last] = mibs_over_rounds(40, |heap, rng| {
            take_and_free(heap, (0..count).map(|_| KIB + rng.below(14 * KIB)))
        });
        assert!(last <= 2 * first + 2, "from {first} MiB to {last}");
    }
}

/// A request for one length does not look in the stacks of the others, which may hold much of the heap.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_heap_uses_its_cached_blocks_before_it_grows() {
    for stacked in [250 * KIB, 500 * KIB, 750 * KIB, 1000 * KIB, 1500 * KIB] {
        SOURCE.set(Source::Always(2 * MIB));
        let (heap, mut rng) = (Heap::<0, Growing>::new(), Rng(1));
        let sizes = Vec::from_iter((0..stacked / (5 * KIB)).map(|_| KIB + rng.below(8 * KIB)));
        // In a region that has been full once, nothing but a miss cuts the stacks back.
        take_and_free(&heap, (0..2000).map(|_| 1000));
        // The stacks deepen a little in each round.
        (0..4).for_each(|_| take_and_free(&heap, sizes.iter().copied()));
        let (capacity, mut used) = (heap.stats().capacity, 0);
        while held() == 2 * MIB {
            heap.allocate(layout(1000, 8)).unwrap();
            used += 1000;
        }
        assert!(used > capacity / 10 * 7, "it grew with {used} B of {capacity} in use");
        drop(heap);
        GRANTED.take();
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_full_heap_that_cannot_grow_further_refuses_and_serves_for_ever() {
    SOURCE.set(Source::Always(MIB));
    let heap = Heap::<0, Growing>::new();
    let take = || Block::new(&heap, layout(512, 8));
    let mut blocks = vec![take().unwrap()];
    SOURCE.set(Source::UpTo(0));
    blocks.extend(std::iter::from_fn(|| take().ok()));
    for round in 0..2000 {
        drop(blocks.swap_remove(round % blocks.len()));
        blocks.push(take().unwrap());
        assert!(take().is_err());
    }
}
