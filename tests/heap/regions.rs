//! Adding regions, and the functions that size them.

use std::mem::MaybeUninit;
use std::ptr;

use tensorheap::{AllocError, DefaultHeapOptions, Grant, Heap, HeapOptions, RegionError};
use test_support::heap::{Block, KIB, Memory, SmallOnly, fill, layout};

/// <https://rustsec.org/advisories/RUSTSEC-2022-0063.html>: tiny regions at odd addresses.
#[test]
fn bug_12_a_tiny_or_odd_region_is_refused_or_works() {
    let (least, mut accepted) = (<Heap>::region_size(1), 0);
    for len in (0..=64).chain(least - 64..=least + 64).step_by(if cfg!(miri) { 37 } else { 1 }) {
        for offset in 64..80 {
            let (memory, heap) = (Memory::new(KIB), <Heap>::new());
            // SAFETY: the memory is this heap's alone, and outlives it.
            match unsafe { heap.add_raw_region(memory.at(offset), len) } {
                Ok(()) => accepted += usize::from(!fill(&heap, 16).is_empty()),
                Err(error) => {
                    assert!(error == RegionError::TooSmall && len < least);
                    assert!(memory.is_untouched(0..KIB));
                }
            }
            assert!(memory.is_untouched(0..offset) && memory.is_untouched(offset + len..KIB));
        }
    }
    assert!(accepted >= 16);
}

/// <https://github.com/esp-rs/esp-hal/pull/6018>: two touching regions, and a heap that touches them.
#[test]
fn bug_22_touching_regions_keep_their_own_blocks() {
    let (memory, tables) = (Memory::new(12 * KIB), Memory::new(6 * KIB));
    let (heap, other) = (<Heap>::new(), <Heap>::new());
    for (index, heap) in [&heap, &heap, &other].into_iter().enumerate() {
        let (blocks, tables) = (memory.at(index * 4 * KIB), tables.at(index * 2 * KIB));
        // SAFETY: the parts are disjoint, and outlive the heaps.
        unsafe { heap.add_raw_region_with_bookkeeping(blocks, 4 * KIB, tables, 2 * KIB) }.unwrap();
    }
    for size in [16, 4 * KIB] {
        let blocks = (fill(&heap, size), fill(&other, size));
        assert_eq!((heap.stats().used, other.stats().used), (8 * KIB, 4 * KIB));
        drop(blocks);
        assert_eq!((heap.stats().used, other.stats().used), (0, 0));
    }
    assert_eq!(heap.allocate(layout(6 * KIB, 1)), Err(AllocError::TooLarge));
}

#[test]
fn a_bad_range_is_refused_by_name() {
    let (memory, spare) = (Memory::new(16 * KIB), Memory::new(16 * KIB));
    let heap = Heap::<KIB>::new();
    let last_page = ptr::without_provenance_mut(usize::MAX - 4095);
    // SAFETY: every range that is accepted is this heap's alone, and outlives it.
    unsafe {
        let add = |base, len| heap.add_raw_region(base, len);
        let add_apart = |base, len, tables, tables_len| {
            heap.add_raw_region_with_bookkeeping(base, len, tables, tables_len)
        };
        assert_eq!(add(ptr::null_mut(), 4 * KIB), Err(RegionError::Null));
        assert_eq!(add(last_page, 8 * KIB), Err(RegionError::WrapsAround));
        assert_eq!(add(memory.at(0), usize::MAX / 2 + 1), Err(RegionError::WrapsAround));
        assert_eq!(add((&raw const heap).cast_mut().cast(), KIB), Err(RegionError::Overlaps));

        add_apart(memory.at(4 * KIB), 4 * KIB, memory.at(12 * KIB), 2 * KIB).unwrap();
        let (before, _blocks) = (heap.stats().free, fill(&heap, 16));
        for (start, len) in [(0, 4 * KIB + 1), (8 * KIB - 1, KIB), (0, 16 * KIB), (13 * KIB, KIB)] {
            let taken = memory.at(start);
            assert_eq!(add(taken, len), Err(RegionError::Overlaps));
            assert_eq!(add_apart(spare.at(0), KIB, taken, len), Err(RegionError::Overlaps));
        }
        assert_eq!(add_apart(spare.at(0), 4 * KIB, spare.at(KIB), KIB), Err(RegionError::Overlaps));
        assert_eq!(add_apart(spare.at(1), 16, spare.at(KIB), KIB), Err(RegionError::TooSmall));
        let short = add_apart(spare.at(0), 8 * KIB, spare.at(8 * KIB), 100);
        let Err(RegionError::BookkeepingTooSmall { needed, .. }) = short else {
            panic!("{short:?}")
        };
        assert_eq!(needed, <Heap>::bookkeeping_size(8 * KIB));
        assert!(spare.is_untouched(0..16 * KIB));
        assert_eq!(heap.stats().used, before);
    }
}

#[test]
fn slices_become_regions_without_unsafe() {
    static HEAP: Heap = Heap::new();
    let bytes = |len| vec![MaybeUninit::uninit(); len].leak();
    assert_eq!(HEAP.add_region(&mut []), Err(RegionError::TooSmall));
    HEAP.add_region(bytes(<Heap>::region_size(KIB))).unwrap();
    let tables = bytes(<Heap>::bookkeeping_size(4 * KIB));
    HEAP.add_region_with_bookkeeping(bytes(4 * KIB), tables).unwrap();
    let _blocks = [3 * KIB, KIB].map(|size| Block::new(&HEAP, layout(size, 1)).unwrap());
}

#[test]
fn a_region_may_touch_the_heap_on_either_side() {
    #[repr(C)]
    struct Between([u8; KIB], Heap<KIB>, [u8; KIB]);

    let Between(below, heap, above) = &mut Between([0; KIB], Heap::new(), [0; KIB]);
    for bytes in [below, above] {
        // SAFETY: the bytes are this heap's alone, and last as long as it does.
        unsafe { heap.add_raw_region(bytes.as_mut_ptr(), KIB) }.unwrap();
    }
    assert_eq!(fill(heap, 600).len(), 3);
}

struct Frames;

impl HeapOptions for Frames {
    const GRANULE: usize = 4 * KIB;
    const CORES: usize = 2;
}

/// On a 32-bit target, these options need more bookkeeping than a `usize` can count.
#[test]
fn bug_13_the_size_of_the_bookkeeping_does_not_wrap() {
    struct Extreme;

    impl HeapOptions for Extreme {
        const GRANULE: usize = 1;
        const CORES: usize = 512;
    }

    let (memory, heap) = (Memory::new(4 * KIB), Heap::<0, Extreme>::new());
    let len = 1 << 30;
    // At least one of these ranges has neither the heap nor the bookkeeping in it.
    let errors = [1, 2, 3].map(|part| {
        let base = std::ptr::without_provenance_mut(part * len - 1);
        // SAFETY: the call fails, so it touches neither range.
        unsafe { heap.add_raw_region_with_bookkeeping(base, len, memory.at(1), KIB) }.unwrap_err()
    });
    let is_named =
        |it| matches!(it, RegionError::BookkeepingTooSmall { needed, .. } if needed > len / 8);
    assert!(errors.into_iter().any(is_named));
}

#[test]
fn the_sizing_functions_name_enough_and_little_more() {
    fn check<O: HeapOptions>(capacity: usize, offset: usize) {
        let len = Heap::<0, O>::region_size(capacity);
        let (memory, heap) = (Memory::new(offset + len), Heap::<0, O>::new());
        // SAFETY: the memory is this heap's alone, and outlives it.
        unsafe { heap.add_raw_region(memory.at(offset), len) }.unwrap();
        let free = heap.stats().largest_free;
        assert!((capacity..capacity + 3 * O::GRANULE).contains(&free), "{free} for {capacity}");

        let (len, heap) = (Heap::<0, O>::bookkeeping_size(free), Heap::<0, O>::new());
        let (blocks, tables) = (Memory::new(free), Memory::new(offset + len + 64));
        // SAFETY: likewise.
        unsafe { heap.add_raw_region_with_bookkeeping(blocks.at(0), free, tables.at(offset), len) }
            .unwrap();
        assert_eq!(fill(&heap, O::GRANULE).len(), free / O::GRANULE);
        assert!(tables.is_untouched(offset + len..offset + len + 64));
    }
    let sizes = (0..if cfg!(miri) { 25 } else { 60 }).map(|step| 1.25_f64.powi(step) as usize);
    for (capacity, offset) in sizes.zip((0..24).cycle()) {
        check::<DefaultHeapOptions>(capacity, offset);
        check::<Frames>(capacity, offset);
    }

    static EXACT: Heap<{ <Heap>::region_size(10_000) }> = Heap::new();
    assert!(Block::new(&EXACT, layout(10_000, 16)).is_ok());
}

/// Tests on addresses that would fault if the heap touched them.
#[cfg(all(unix, not(miri)))]
mod inaccessible {
    use super::*;
    use test_support::heap::{MIB, Rng};

    /// Runs `test` on a heap of `len` bytes that allow no access, with its bookkeeping elsewhere.
    fn with_heap<O: HeapOptions>(len: usize, test: impl FnOnce(&Heap<0, O>)) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let needed = Heap::<0, O>::bookkeeping_size(len);
        let (tables, heap) = (Memory::new(needed), Heap::new());
        // SAFETY: the mapping is new, and is unmapped when the heap is done with it.
        unsafe {
            let base = libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(base, libc::MAP_FAILED);
            heap.add_raw_region_with_bookkeeping(base.cast(), len, tables.at(0), needed).unwrap();
            test(&heap);
            libc::munmap(base, len);
        }
    }

    /// Allocates `sizes`, checks that the blocks are disjoint, and frees them in a random order.
    fn cycle<O: HeapOptions>(heap: &Heap<0, O>, sizes: impl Iterator<Item = usize>) {
        let used = heap.stats().used;
        let mut blocks: Vec<_> =
            sizes.filter_map(|size| Some((heap.allocate(layout(size, 1)).ok()?, size))).collect();
        blocks.sort_unstable();
        assert!(!blocks.is_empty());
        assert!(blocks.is_sorted_by(|a, b| a.0.addr().get() + a.1 <= b.0.addr().get()));
        let mut rng = Rng(1);
        while !blocks.is_empty() {
            let (block, size) = blocks.swap_remove(rng.below(blocks.len()));
            // SAFETY: the block is live with this layout.
            unsafe { heap.deallocate(block, layout(size, 1)) };
        }
        heap.trim();
        assert_eq!(heap.stats().used, used);
    }

    /// <https://github.com/esp-rs/esp-hal/issues/2027>: atomics fail in external RAM.
    #[test]
    fn bug_27_a_region_with_separate_bookkeeping_is_never_touched() {
        let mut rng = Rng(2);
        let sizes: Vec<_> = (0..500).map(|_| rng.layout(32 * KIB).size()).collect();
        with_heap::<DefaultHeapOptions>(MIB, |heap| cycle(heap, sizes.iter().copied()));
        with_heap::<Frames>(MIB, |heap| cycle(heap, sizes.iter().copied()));
    }

    /// <https://github.com/SFBdragon/talc/pull/49>: lengths and positions on both sides of each
    /// power of two, where a packed field would run out.
    #[test]
    fn bug_18_bookkeeping_does_not_alias_at_large_sizes() {
        with_heap::<DefaultHeapOptions>(160 * MIB, |heap| {
            for size in (4..=26).flat_map(|bits| [-16, 0, 64].map(|off| (1 << bits) + off)) {
                let size = usize::try_from(size).unwrap().max(1);
                cycle(heap, [size, 16, size, 16, 48, 16 * MIB + 64, 16].into_iter());
            }
            assert_eq!(heap.stats().largest_free, 160 * MIB);
        });
    }

    /// With granules of one byte, a region reaches its limit near 4 GiB, or 128 MiB on 32 bits.
    #[test]
    fn bug_18_a_region_past_the_limit_is_divided() {
        struct Bytes;
        impl HeapOptions for Bytes {
            const GRANULE: usize = 1;
        }
        let piece =
            if usize::BITS == 64 { u32::MAX as usize - (1 << 24) + 1 } else { (1 << 27) - 1 };
        let tables = Heap::<0, Bytes>::bookkeeping_size(piece + MIB);
        assert!(tables < piece, "{tables} bytes of bookkeeping");
        with_heap::<Bytes>(piece + MIB, |heap| {
            assert_eq!((heap.stats().free, heap.stats().largest_free), (piece + MIB, piece));
            // Small blocks at the highest positions, and the longest span.
            cycle(heap, [piece - 9, 3, 3, 3, 3, MIB / 2].into_iter());
            assert!(heap.allocate(layout(piece, 1)).is_ok());
        });
    }
}

/// A heap of `count` regions of `len` bytes, added in a scrambled order of addresses.
fn with_regions<O: HeapOptions>(count: usize, len: usize, test: impl FnOnce(&Heap<0, O>)) {
    let (memory, heap) = (Memory::new(count * len), Heap::new());
    for index in 0..count {
        // SAFETY: 37 shares no factor with the counts, so the parts are disjoint.
        unsafe { heap.add_raw_region(memory.at((index * 37 + 5) % count * len), len) }.unwrap();
    }
    test(&heap);
}

fn check_order<O: HeapOptions>(size: usize) {
    with_regions::<O>(50, 2 * KIB, |heap| {
        let number = |block: &Block<'_, 0, _>| {
            heap.regions().position(|it| it.addresses().contains(&block.addresses().start))
        };
        let (mut blocks, mut rng) = (fill(heap, size), test_support::heap::Rng(1));
        assert!(blocks.iter().map(number).is_sorted());
        for _ in 0..300 {
            let freed = (0..1 + rng.below(4)).map(|_| blocks.swap_remove(rng.below(blocks.len())));
            let mut expected = Vec::from_iter(freed.map(|block| number(&block)));
            expected.sort_unstable();
            for region in expected {
                blocks.push(Block::new(heap, layout(size, 1)).unwrap());
                assert_eq!(number(blocks.last().unwrap()), region);
            }
        }
    });
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_request_goes_to_the_earliest_region_with_room() {
    check_order::<DefaultHeapOptions>(400);
    // Blocks of one granule leave no hole, so every request moves on to the next region.
    [16, 400, 1200].into_iter().for_each(check_order::<SmallOnly>);
}

#[test]
fn a_grant_joins_a_small_region_that_is_not_the_newest() {
    let (range, other, heap) =
        (Memory::new(16 * KIB), Memory::new(KIB), Heap::<0, SmallOnly>::new());
    // SAFETY: the three parts are disjoint, and outlive the heap.
    unsafe {
        heap.add_grant(Grant::raw(range.at(0), 8 * KIB).extendable_to(16 * KIB)).unwrap();
        heap.add_raw_region(other.at(0), KIB).unwrap();
        heap.add_grant(Grant::raw(range.at(8 * KIB), 8 * KIB)).unwrap();
    }
    assert!(heap.regions().count() == 2 && heap.allocate(layout(12 * KIB, 1)).is_ok());
}

#[test]
fn a_driver_can_choose_its_region() {
    with_regions(3, 2 * KIB, |heap: &Heap| {
        let region = heap.regions().nth(1).unwrap();
        let block = region.allocate(layout(KIB, 64)).unwrap();
        assert_eq!(heap.region_of(block.as_ptr()).unwrap().addresses(), region.addresses());
        assert_eq!(region.allocate(layout(KIB, 1)), Err(AllocError::Full));
        assert_eq!(region.allocate(layout(2 * KIB, 1)), Err(AllocError::TooLarge));
        assert_eq!(Vec::from_iter(heap.regions().map(|it| it.stats().used)), [0, KIB, 0]);

        let std::ops::Range { start, end } = region.addresses();
        let contains = |address| heap.contains(ptr::without_provenance(address));
        assert_eq!([start - 1, start, end - 1, end].map(contains), [false, true, true, false]);
        // SAFETY: the block is live with this layout.
        unsafe { heap.deallocate(block, layout(KIB, 64)) };
        assert_eq!((heap.stats().used, heap.stats().failures), (0, 2));
    });
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn a_heap_without_the_code_for_large_regions_adds_small_ones() {
    let memory = Memory::new(Heap::<0, SmallOnly>::region_size(600 * KIB));
    let heap = memory.heap::<SmallOnly>();
    let sizes = Vec::from_iter(heap.regions().map(|region| region.addresses().len() / KIB));
    assert_eq!(sizes, [256, 256, 88]);
    assert_eq!(heap.allocate(layout(257 * KIB, 1)), Err(AllocError::TooLarge));
    assert_eq!((fill(&heap, 8 * KIB).len(), heap.check_at_rest()), (75, Ok(())));
}

#[test]
fn a_built_in_region_comes_before_added_ones() {
    let (memory, heap) = (Memory::new(400 * KIB), Heap::<{ 2 * KIB }>::new());
    // SAFETY: the memory is this heap's alone, and outlives it.
    unsafe { heap.add_raw_region(memory.at(0), 400 * KIB) }.unwrap();
    let is_added = |block: &Block<'_, _, _>| memory.addresses().contains(&block.addresses().start);
    let [mut first, second] = [(); 2].map(|()| Block::new(&heap, layout(1500, 8)).unwrap());
    assert!(!is_added(&first) && is_added(&second));
    first.resize(layout(9000, 8)).unwrap();
    first.resize(layout(20_000, 8)).unwrap();
    assert!(is_added(&first) && !is_added(&Block::new(&heap, layout(1500, 8)).unwrap()));
    drop((first, second));
    assert_eq!(test_support::heap::obtainable(&heap), heap.stats().capacity);
    assert_eq!(heap.check_at_rest(), Ok(()));
}
