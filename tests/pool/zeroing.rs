//! Large zeroed blocks reach the backing allocator in a form that it can zero lazily.
#![cfg(all(any(unix, windows), not(miri)))]

use std::alloc::{GlobalAlloc, Layout};

use tensorheap::{PoolConfig, TensorBlockPool, TensorMemoryPool, TensorPool, TensorPoolConfig};
use test_support::audited::Audited;

const MIB: usize = 1 << 20;

/// `System` calls `calloc` only up to this alignment.
const CALLOC_ALIGN: usize = 2 * size_of::<usize>();

fn check(backing: &Audited, bytes: &mut [u8]) {
    assert_eq!(backing.last(), (MIB + 64, CALLOC_ALIGN));
    assert!(bytes.as_ptr().addr().is_multiple_of(64) && bytes.iter().all(|&byte| byte == 0));
    bytes.fill(0xff);
}

#[test]
fn each_tensor_pool_aligns_a_large_block_itself() {
    let backing = Audited::default();
    let cache = TensorPool::new_in(TensorPoolConfig::DEFAULT, &backing);
    check(&backing, &mut cache.acquire_zeroed(&[MIB]).unwrap());
    check(
        &backing,
        &mut TensorMemoryPool::new_in(1, &backing).unwrap().lease(MIB as u64, 0).unwrap(),
    );

    let config =
        PoolConfig { initial_blocks: 1, block_size: MIB, max_blocks: 1, allow_growth: false };
    let before = backing.live_bytes();
    let blocks = TensorBlockPool::new_in(config, &backing).unwrap();
    check(&backing, &mut blocks.lease("").unwrap());
    assert!(backing.live_bytes() - before <= config.bytes_needed(64).unwrap());
}

#[test]
fn realloc_moves_a_padded_block_that_has_no_class() {
    let backing = Audited::default();
    let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &backing);
    let layout = |size| Layout::from_size_align(size, 256).unwrap();
    // SAFETY: each call passes the block's current layout, and the first byte is always in it.
    unsafe {
        let (mut block, mut size) = (pool.alloc(layout(1000)), 1000);
        block.write(7);
        for new_size in [MIB, 2 * MIB, 1000] {
            (block, size) = (pool.realloc(block, layout(size), new_size), new_size);
            assert_eq!((block.read(), block.addr() % 256), (7, 0));
        }
        pool.dealloc(block, layout(size));
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn an_untouched_zeroed_tensor_takes_no_more_ram_than_a_zeroed_vec() {
    /// Looks far from the ends, which may share a huge page with something that was written.
    fn is_resident(bytes: &[u8]) -> bool {
        let middle = bytes[bytes.len() / 2..].as_ptr().map_addr(|address| address & !(MIB - 1));
        let mut pages = [0xff; 256];
        // SAFETY: the range is mapped and starts at a page, and has at most 256 pages.
        assert_eq!(unsafe { libc::mincore(middle.cast_mut().cast(), MIB, pages.as_mut_ptr()) }, 0);
        pages[0] & 1 == 1
    }
    let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &std::alloc::System);
    let tensor = pool.acquire_zeroed::<u8>(&[100 * MIB]).unwrap();
    // glibc's `calloc` leaves the pages alone, but ThreadSanitizer's writes them.
    assert!(!is_resident(&tensor) || is_resident(&vec![0; 100 * MIB]));
}
