//! `TensorPool` as a `GlobalAlloc`. The examples in its documentation install it.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::VecDeque;
use std::slice;

use proptest::prelude::*;
use tensorheap::{Heap, TensorPool, TensorPoolConfig};
use test_support::audited::Audited;

const DEFAULT: TensorPoolConfig = TensorPoolConfig::DEFAULT;

fn layout(size: usize, alignment: usize) -> Layout {
    Layout::from_size_align(size, alignment).unwrap()
}

#[test]
fn the_backing_layout_depends_only_on_the_request() {
    let backing = Audited::default();
    let pool = TensorPool::new_in(TensorPoolConfig { max_size_bytes: 4096, ..DEFAULT }, &backing);
    for (request, expected) in [
        ((1, 1), (16, 16)),
        ((24, 8), (32, 16)),
        ((128, 16), (128, 16)),
        ((24, 32), (24, 32)),
        ((129, 1), (256, 64)),
        ((3000, 64), (4096, 64)),
        ((3000, 128), (3000, 128)),
        ((4097, 2), (4097, 2)),
    ] {
        let request = layout(request.0, request.1);
        // SAFETY: the size is not zero, and the block is freed with its layout.
        unsafe { pool.dealloc(pool.alloc(request), request) };
        assert_eq!(backing.last(), expected);
    }
}

#[test]
fn realloc_within_a_class_stays_in_place() {
    let backing = Audited::default();
    let pool = TensorPool::new_in(DEFAULT, &backing);
    // SAFETY: each call passes the block's current layout.
    unsafe {
        let block = pool.alloc(layout(600, 8));
        assert_eq!(pool.realloc(block, layout(600, 8), 1024), block);
        assert_eq!(pool.realloc(block, layout(1024, 8), 513), block);
        pool.dealloc(block, layout(513, 8));
    }
    assert_eq!((backing.calls(), pool.pool_depth(2)), (1, 1));
}

/// 32 MiB is asked of a 64 KiB heap, and then 8 bytes.
/// <https://github.com/microsoft/litebox/issues/1222>
#[test]
fn bug_14_an_oversized_request_fails_and_the_next_succeeds() {
    let heap = Heap::<{ 64 << 10 }>::new();
    let pool = TensorPool::new_in(DEFAULT, &heap);
    assert!(pool.acquire(32 << 20).is_err());
    // SAFETY: the sizes are not zero, and the block is freed with its layout.
    unsafe {
        assert!(pool.alloc(layout(32 << 20, 1)).is_null());
        assert!(pool.alloc(layout(isize::MAX as usize, 1)).is_null());
        let small = pool.alloc(layout(8, 8));
        assert!(!small.is_null());
        pool.dealloc(small, layout(8, 8));
    }
}

/// 24 bytes grow to 1,000 past a live neighbour, first on a full heap.
/// <https://github.com/mattconte/tlsf/issues/36>
#[test]
fn bug_17_realloc_keeps_alignment_and_copies_only_the_old_size() {
    for alignment in [8, 64, 128] {
        let (backing, old) = (Audited::with_budget(200), layout(24, alignment));
        let pool = TensorPool::new_in(DEFAULT, &backing);
        // SAFETY: each call passes the block's current layout, and `Audited` initialises its bytes.
        unsafe {
            let [block, neighbour] = [pool.alloc(old), pool.alloc(old)];
            block.write_bytes(1, 24);
            neighbour.write_bytes(2, 24);
            assert!(pool.realloc(block, old, 1000).is_null());
            backing.set_budget(2000);
            let grown = pool.realloc(block, old, 1000);
            assert_eq!(grown.addr() % alignment, 0);
            assert_eq!(slice::from_raw_parts(grown, 1000), [&[1; 24][..], &[0xdb; 976]].concat());
            assert_eq!(slice::from_raw_parts(neighbour, 24), [2; 24]);
            pool.dealloc(grown, layout(1000, alignment));
            pool.dealloc(neighbour, old);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn every_layout_is_honoured(
        alignment in prop::sample::select(vec![0, 1, 8, 64, 256]),
        ops in prop::collection::vec((0..4_u8, 1..10_000_usize, 0..9_u32, 0..10_u32), 0..100),
    ) {
        let backing = Audited::default();
        let pool = TensorPool::new_in(TensorPoolConfig { max_size_bytes: 4096, alignment, ..DEFAULT }, &backing);
        let mut live = VecDeque::<(*mut u8, Layout, u8)>::new();
        for ((kind, size, scale, alignment), fill) in ops.into_iter().zip(1_u8..) {
            let mut new = layout((size >> scale).max(1), 1 << alignment);
            // SAFETY: each call passes a block's current layout, and only written bytes are read.
            unsafe {
                let holds = |block: *mut u8, len, fill| slice::from_raw_parts(block, len).iter().all(|&byte| byte == fill);
                let block = match (kind, (kind >= 2).then(|| live.pop_front()).flatten()) {
                    (2, Some((block, old, fill))) => {
                        new = layout(new.size(), old.align());
                        let moved = pool.realloc(block, old, new.size());
                        assert!(holds(moved, old.size().min(new.size()), fill));
                        moved
                    }
                    (_, Some((block, old, fill))) => {
                        assert!(holds(block, old.size(), fill));
                        pool.dealloc(block, old);
                        continue;
                    }
                    (0, _) => pool.alloc(new),
                    _ => {
                        let block = pool.alloc_zeroed(new);
                        assert!(holds(block, new.size(), 0));
                        block
                    }
                };
                assert_eq!(block.addr() % new.align(), 0);
                block.write_bytes(fill, new.size());
                live.push_back((block, new, fill));
            }
        }
        // SAFETY: they are live, with these layouts.
        live.into_iter().for_each(|(block, layout, _)| unsafe { pool.dealloc(block, layout) });
    }
}
