//! The heap against a list of live ranges, and odd regions against a list of accepted ones.
#![no_main]

use std::alloc::Layout;
use std::ops::Range;

use tensorheap::{AllocError, DefaultHeapOptions, Heap, HeapOptions};
use tensorheap_fuzz::Choices;
use test_support::heap::{self, Block, KIB, Memory, layout};
use test_support::heap_model::{self, Call, Checked, Lines, Request, Tracked, Wandering};
use test_support::heap_source;

/// A region of three tiers that caches long blocks too. It is slow to set up, so it comes seldom.
const HUGE: usize = 4400 * KIB;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    match choices.below(9) {
        0..2 => calls::<DefaultHeapOptions>(choices),
        2..4 => calls::<Tracked>(choices),
        4 => calls::<Lines>(choices),
        5 => calls::<Wandering>(choices),
        6 => odd_regions::<DefaultHeapOptions>(choices),
        7 => odd_regions::<Lines>(choices),
        _ => borrowing(choices),
    }
});

fn calls<O: Checked>(choices: &Choices) {
    let region = |_| (choices.below(64), choices.below(1024 * KIB) >> choices.below(12));
    let mut regions: Vec<_> = (0..choices.pick(&[1, 1, 2, 3])).map(region).collect();
    if choices.one_in(32) {
        regions[0].1 += HUGE;
    }
    let request = || {
        if choices.one_in(4) {
            // Long blocks, which split and join the spare runs.
            return Request(4 + choices.below(3), 1, choices.pick(&[0, 0, 0, 8]));
        }
        let share = if choices.one_in(2) { choices.scaled(5000) } else { 0 };
        Request(share, 1 + choices.below(256), choices.scaled(14) as u32)
    };
    let calls = choices.rest(300, || match choices.below(32) {
        0..12 => Call::Allocate(request()),
        12..14 => Call::AllocateWaitFree(request()),
        14..19 => Call::Reallocate(choices.below(256), request()),
        19..28 => Call::Free(choices.below(256)),
        28..30 => Call::BadFree(choices.below(256), choices.scaled(100_000)),
        30 => Call::AllocateLargest,
        _ => Call::Trim,
    });
    heap_model::run::<O>(&regions, &calls);
}

/// A heap that grows and gives back, over a source that notices any later touch.
fn borrowing(choices: &Choices) {
    use test_support::heap_source::Call;

    let terms =
        heap_source::Terms { is_extendable: choices.one_in(2), is_zeroed: !choices.one_in(4) };
    let len = (2 + choices.below(200)) * heap_source::PAGE;
    let size = || 1 + choices.scaled(2048 * KIB);
    let calls = choices.rest(60, || match choices.below(16) {
        0..5 => Call::Allocate(size(), choices.scaled(14) as u32),
        5..7 => Call::AllocateZeroed(size()),
        7..10 => Call::Reallocate(choices.below(256), size()),
        10..13 => Call::Free(choices.below(256)),
        13 => Call::FreeAll,
        _ => Call::Trim,
    });
    heap_source::run(len, terms, &calls);
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Offers ranges that may be tiny, misaligned or taken, with or without separate bookkeeping.
fn odd_regions<O: HeapOptions>(choices: &Choices) {
    const LEN: usize = 8 * KIB;
    let (memory, heap) = (Memory::new(LEN), Heap::<0, O>::new());
    let range = || {
        let start = choices.below(LEN);
        start..LEN.min(start + choices.scaled(LEN))
    };
    // The heap leaves out the part of a granule at either end of its blocks, and may take that later.
    let (mut offered, mut taken, mut for_blocks) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..choices.below(8) {
        let (blocks, tables) = (range(), choices.one_in(2).then(range));
        let (base, len, before) = (memory.at(blocks.start), blocks.len(), heap.stats());
        // SAFETY: the memory outlives the heap, which must refuse the parts that it has already.
        let added = unsafe {
            match &tables {
                Some(at) => {
                    heap.add_raw_region_with_bookkeeping(base, len, memory.at(at.start), at.len())
                }
                None => heap.add_raw_region(base, len),
            }
        };
        let is_clear_of = |others: &[Range<usize>]| {
            let is_clear = |range| !others.iter().any(|other| overlap(range, other));
            is_clear(&blocks) && tables.iter().all(|it| is_clear(it) && !overlap(it, &blocks))
        };
        let roomy = tables.as_ref().map_or(len >= Heap::<0, O>::region_size(1), |tables| {
            len >= 2 * O::GRANULE && tables.len() >= Heap::<0, O>::bookkeeping_size(len)
        });
        if let Err(error) = added {
            assert!(!(is_clear_of(&offered) && roomy), "{blocks:?} with {tables:?}: {error}");
            assert_eq!(heap.stats(), before);
        } else {
            assert!(is_clear_of(&taken) && heap.stats().free > before.free);
            let front = if tables.is_some() { base.align_offset(O::GRANULE) } else { 0 };
            let used = blocks.start + front..blocks.end - (base.addr() + len) % O::GRANULE;
            offered.extend(tables.clone().into_iter().chain([blocks]));
            taken.extend(tables.into_iter().chain([used.clone()]));
            for_blocks.push(used);
        }
    }

    let size = (choices.wild(256) as usize).saturating_add(LEN);
    if let Ok(huge) = Layout::from_size_align(size, 1 << choices.below(usize::BITS as usize)) {
        let cause = if taken.is_empty() { AllocError::NoMemory } else { AllocError::TooLarge };
        assert_eq!(heap.allocate(huge), Err(cause));
    }
    let capacity = heap.stats().free;
    let request = || layout(1 + choices.scaled(KIB), 1 << choices.scaled(30));
    let mut blocks = Vec::from_iter(
        choices.rest(20, request).into_iter().filter_map(|new| Block::new(&heap, new).ok()),
    );
    blocks.extend(heap::fill(&heap, 1));
    assert_eq!(blocks.iter().map(|block| block.addresses().len()).sum::<usize>(), capacity);
    for Range { start, end } in blocks.iter().map(Block::addresses) {
        let [start, end] = [start, end].map(|address| address - memory.addresses().start);
        assert!(for_blocks.iter().any(|region| region.start <= start && end <= region.end));
    }
    drop(blocks);
    assert_eq!(heap.check_at_rest(), Ok(()));
    assert_eq!(heap.stats().free, capacity);

    taken.push(LEN..LEN);
    taken.sort_by_key(|range| range.start);
    taken.iter().fold(0, |from, range| {
        assert!(memory.is_untouched(from..range.start), "it wrote outside its regions");
        range.end
    });
}
