//! Allocating, freeing and resizing.

use std::alloc::{GlobalAlloc, Layout};

use tensorheap::{AllocError, DefaultHeapOptions, Heap, HeapOptions};
use test_support::heap::{Block, KIB, MIB, Memory, Rng, fill, layout};

/// <https://github.com/mattconte/tlsf/issues/22>: sizes and alignments at the edge of `Layout`.
#[test]
fn bug_13_size_arithmetic_does_not_wrap() {
    let heap = Heap::<{ 16 * KIB }>::new();
    let mut block = Block::new(&heap, layout(24, 8)).unwrap();
    let most = isize::MAX as usize;
    let extremes = [layout(most, 1), layout(most - 4095, 4096), layout(1, most / 2 + 1)];
    // A heap on the stack could straddle that alignment.
    for huge in extremes.into_iter().filter(|it| it.size() > 1 || usize::BITS > 32) {
        assert_eq!(heap.allocate(huge), Err(AllocError::TooLarge));
        assert_eq!(heap.allocate_wait_free(huge), Err(AllocError::TooLarge));
        assert_eq!(block.resize(huge), Err(AllocError::TooLarge));
    }
    assert_eq!(heap.stats().used, 32);
    assert_eq!(<Heap>::region_size(usize::MAX), usize::MAX);
}

/// <https://github.com/microsoft/litebox/issues/1222>: `try_reserve` of 32 MiB in 64 KiB.
#[test]
fn bug_14_an_oversized_request_is_an_error() {
    let heap = Heap::<{ 64 * KIB }>::new();
    let mut bytes = allocator_api2::vec::Vec::<u8, _>::new_in(&heap);
    assert!(bytes.try_reserve(32 * MIB).is_err());
    assert!(bytes.try_reserve(8).is_ok());
    assert_eq!(heap.stats().failures, 1);
}

/// <https://github.com/mattconte/tlsf/issues/36>: growing past a live neighbour.
#[test]
fn bug_17_a_move_keeps_the_alignment_and_copies_only_the_block() {
    let memory = Memory::new(16 * KIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let old = layout(24, 128);
    let _neighbours;
    // SAFETY: each block is used within its size, and the heap is dropped with them.
    let moved = unsafe {
        let block = heap.alloc(old);
        block.write_bytes(1, 32);
        _neighbours = Block::new(&heap, layout(512, 16)).unwrap();
        let moved = heap.realloc(block, old, 1000);
        assert!(moved != block && moved.addr().is_multiple_of(128));
        std::slice::from_raw_parts(moved, 1000)
    };
    assert_eq!(moved[..24], [1; 24]);
    assert_eq!(moved[24..], [Memory::DIRT; 976]);
}

/// <https://github.com/rust-lang/rust/issues/32993>: growing in a full heap.
#[test]
fn bug_17_a_failed_realloc_leaves_the_block_intact() {
    let heap = Heap::<{ 4 * KIB }>::new();
    let mut block = Block::new(&heap, layout(24, 128)).unwrap();
    let _rest = fill(&heap, 16);
    let before = heap.stats();
    // SAFETY: the block is live with this layout.
    assert!(unsafe { heap.realloc(block.start.as_ptr(), block.layout, 1000) }.is_null());
    assert_eq!(block.resize(layout(1000, 128)), Err(AllocError::Full));
    assert_eq!((heap.stats().used, heap.stats().failures), (before.used, before.failures + 2));
}

/// <https://github.com/twitter/twemcache/issues/27>: small blocks, freed, serve a large request.
#[test]
fn bug_21_size_classes_keep_no_memory() {
    let heap = Heap::<{ 64 * KIB }>::new();
    let capacity = heap.stats().free;
    assert_eq!(fill(&heap, 16).len(), capacity / 16);
    assert!(Block::new(&heap, layout(32 * KIB, 16)).is_ok());
    assert!(Block::new(&heap, layout(capacity, 16)).is_ok());
}

/// <https://github.com/thesofproject/sof/pull/9676>: a device overwrites whole cache lines.
#[test]
fn bug_26_a_block_has_its_cache_lines_to_itself() {
    struct Dma;
    impl HeapOptions for Dma {
        const GRANULE: usize = 32;
    }
    let heap = Heap::<{ 4 * KIB }, Dma>::new();
    let capacity = heap.stats().free;
    let first = Block::new(&heap, layout(19, 1)).unwrap();
    let middle = heap.allocate(layout(19, 1)).unwrap();
    let last = Block::new(&heap, layout(19, 1)).unwrap();
    assert!(middle.addr().get().is_multiple_of(32));
    // SAFETY: the block owns its whole granule, and is live with this layout.
    unsafe {
        middle.write_bytes(0xff, 32);
        heap.deallocate(middle, layout(19, 1));
    }
    drop((first, last));
    assert_eq!(fill(&heap, 19).len(), capacity / 32);
}

/// <https://github.com/jfrimmel/emballoc/issues/30>: one non-zero byte would put it in flash.
#[test]
fn bug_28_a_new_heap_is_all_zeroes() {
    static HEAP: Heap<{ 64 * KIB }> = Heap::new();
    assert_eq!(size_of_val(&HEAP), 64 * KIB);
    // SAFETY: nothing else uses this heap, and `new` initialises every byte.
    let bytes = unsafe { std::slice::from_raw_parts((&raw const HEAP).cast::<u8>(), 64 * KIB) };
    assert!(bytes.iter().all(|&byte| byte == 0));
}

/// <https://github.com/yvt/rlsf/issues/20>: a free must not use the caller's narrowed pointer for
/// more than its address. Only Miri sees that.
#[test]
fn bug_30_a_box_dropped_by_value_can_be_reused() {
    let heap = Heap::<{ 4 * KIB }>::new();
    let first = allocator_api2::boxed::Box::new_in(1_u8, &heap);
    let address = (&raw const *first).addr();
    drop(first);
    let second = allocator_api2::boxed::Box::new_in([2_u8; 16], &heap);
    assert_eq!(((&raw const *second).addr(), *second), (address, [2; 16]));
}

/// The same for a block that grows where it is, within its granules and past them. Under Miri, a
/// result that was made from the narrowed pointer could not reach the new bytes.
#[test]
fn bug_30_a_block_that_grows_in_place_gets_a_pointer_to_all_of_it() {
    let heap = Heap::<{ 4 * KIB }>::new();
    let (mut block, mut size) = (heap.allocate(layout(100, 1)).unwrap(), 100);
    for larger in [110, 1000] {
        // SAFETY: the block is live with `size` bytes, and then with `larger`.
        unsafe {
            block.write_bytes(1, size);
            let narrowed = std::slice::from_raw_parts_mut(block.as_ptr(), size);
            let narrowed = std::ptr::NonNull::from(narrowed).cast();
            let grown = heap.reallocate(narrowed, layout(size, 1), layout(larger, 1)).unwrap();
            assert_eq!(grown, block);
            grown.write_bytes(2, larger);
            (block, size) = (grown, larger);
        }
    }
}

#[test]
fn a_large_block_grows_and_shrinks_in_place() {
    let heap = Heap::<{ 64 * KIB }>::new();
    let mut block = Block::new(&heap, layout(4 * KIB, 16)).unwrap();
    let start = block.start;
    block.resize(layout(20 * KIB, 16)).unwrap();
    let _fence = Block::new(&heap, layout(KIB, 16)).unwrap();
    for size in [100, 3 * KIB, 20 * KIB] {
        block.resize(layout(size, 16)).unwrap();
        assert_eq!((block.start, heap.stats().used), (start, size.next_multiple_of(16) + KIB));
    }
}

#[test]
fn empty_layouts_take_no_memory() {
    let heap: Heap = Heap::new();
    let mut empty = Block::new(&heap, layout(0, 256)).unwrap();
    assert_eq!(empty.resize(layout(1, 1)), Err(AllocError::NoMemory));

    let heap = Heap::<{ 4 * KIB }>::new();
    let mut block = Block::new(&heap, Layout::new::<()>()).unwrap();
    block.resize(layout(40, 64)).unwrap();
    assert_eq!(heap.stats().used, 64);
    block.resize(layout(0, 128)).unwrap();
    assert_eq!(heap.stats().used, 0);
}

#[test]
fn the_allocator_trait_zeroes_what_it_grows() {
    use allocator_api2::alloc::Allocator;

    let memory = Memory::new(16 * KIB);
    let heap = &memory.heap::<DefaultHeapOptions>();
    let (small, large) = (layout(10, 1), layout(2000, 256));
    // SAFETY: the block is live with each layout in turn, and zeroed in full.
    unsafe {
        let block = heap.allocate_zeroed(small).unwrap().cast();
        let grown = heap.grow_zeroed(block, small, large).unwrap();
        assert!(grown.addr().get().is_multiple_of(256));
        assert_eq!(grown.as_ref(), [0; 2000]);
        Allocator::deallocate(
            &heap,
            heap.shrink(grown.cast(), large, small).unwrap().cast(),
            small,
        );
    }
    assert_eq!(heap.stats().used, 0);
}

#[test]
fn a_moved_heap_stays_in_its_own_bytes() {
    struct Lines;
    impl HeapOptions for Lines {
        const GRANULE: usize = 128;
    }
    #[repr(C, align(128))]
    struct Shifted<const BY: usize>([u8; BY], Heap<5001, Lines>);

    fn use_up(heap: &Heap<5001, Lines>) -> usize {
        let bytes = (&raw const *heap).addr()..(&raw const *heap).addr() + 5001;
        let blocks = fill(heap, 128);
        for block in blocks.iter().map(Block::addresses) {
            assert!(bytes.start < block.start && block.end <= bytes.end);
            assert!(block.start.is_multiple_of(128));
        }
        blocks.len()
    }
    let first = Shifted([], Heap::new());
    let count = use_up(&first.1);
    let second = Shifted([0; 112], first.1);
    assert_eq!(use_up(&second.1), count);
    assert_eq!(use_up(&Shifted([0; 16], second.1).1), count);
}

#[test]
fn a_heap_that_was_emptied_starts_again_from_compact_memory() {
    let memory = Memory::new(256 * KIB);
    let heap = memory.heap::<DefaultHeapOptions>();
    let capacity = heap.stats().free;
    let (mut blocks, mut rng) = (fill(&heap, 48), Rng(3));
    while !blocks.is_empty() {
        blocks.swap_remove(rng.below(blocks.len()));
    }
    let _survivors = [(); 8].map(|()| Block::new(&heap, layout(48, 8)).unwrap());
    assert!(Block::new(&heap, layout(capacity - KIB, 16)).is_ok());
}
