//! Idle memory gives way to the heap's other users.

use std::alloc::Layout;

use tensorheap::{Heap, TensorPool, TensorPoolConfig};

const KIB: usize = 1 << 10;

type Ram = Heap<{ 256 * KIB }>;

/// Fills the pool's heap with buffers of `bytes`, releases them all, and returns the bytes that stay idle.
fn idle_after_a_burst(pool: &TensorPool<Ram>, bytes: usize) -> usize {
    drop(Vec::from_iter(std::iter::from_fn(|| pool.acquire(bytes).ok())));
    pool.stats().total_bytes_pooled as usize
}

#[test]
fn by_default_a_pool_keeps_a_quarter_of_its_heap() {
    static HEAP: Ram = Heap::new();
    let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &HEAP);
    for (bytes, kept) in [(8, 64), (32, 64), (40, 40), (96, 0), (16, 64)] {
        pool.reclaim();
        assert_eq!(idle_after_a_burst(&pool, bytes * KIB), kept * KIB, "buffers of {bytes} KiB");
    }
    assert!(HEAP.allocate(Layout::new::<[u8; 128 * KIB]>()).is_ok());
}

#[test]
fn a_limit_that_the_user_sets_is_taken_as_it_is() {
    static HEAP: Ram = Heap::new();
    for (max_idle_bytes, kept) in [(128 * KIB, 128), (usize::MAX, 224)] {
        let config = TensorPoolConfig { max_idle_bytes, ..TensorPoolConfig::DEFAULT };
        let pool = TensorPool::new_in(config, &HEAP);
        assert_eq!(idle_after_a_burst(&pool, 32 * KIB), kept * KIB);
        assert_eq!([pool.reclaim(), pool.reclaim()], [true, false]);
        assert_eq!(HEAP.stats().used, 0);
    }
}

/// A pool is large, but it does not hold the memory that it hands out.
#[test]
fn the_size_of_an_allocator_is_not_taken_for_that_of_its_memory() {
    let behind = TensorPool::new_in(TensorPoolConfig::DEFAULT, &std::alloc::System);
    let pool = TensorPool::new_in(TensorPoolConfig::DEFAULT, &behind);
    drop(pool.acquire(64 * KIB).unwrap());
    assert_eq!(pool.stats().total_bytes_pooled, 64 << 10);
}

mod reclaiming {
    use std::alloc::{GlobalAlloc, Layout};
    use std::sync::LazyLock;

    use tensorheap::{Heap, TensorMemoryPool, TensorPool, TensorPoolConfig};

    use super::{KIB, Ram};

    /// Asks both pools for their idle memory before it refuses a request.
    struct Reclaiming(Ram);

    static HEAP: Reclaiming = Reclaiming(Heap::new());
    static CACHE: TensorPool<Reclaiming> = TensorPool::new_in(TensorPoolConfig::DEFAULT, &HEAP);
    static SLOTS: LazyLock<TensorMemoryPool<Reclaiming>> =
        LazyLock::new(|| TensorMemoryPool::new_in(64, &HEAP).unwrap());

    // SAFETY: it passes each call on.
    unsafe impl GlobalAlloc for Reclaiming {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            loop {
                // SAFETY: as above.
                let block = unsafe { self.0.alloc(layout) };
                if !block.is_null() || !(CACHE.reclaim() || SLOTS.reclaim()) {
                    return block;
                }
            }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: as above.
            unsafe { self.0.dealloc(block, layout) };
        }
    }

    #[test]
    fn an_allocator_can_empty_a_pool_from_inside_that_pools_request() {
        let fill = || {
            drop([(); 30].map(|()| SLOTS.lease(4000, 0).unwrap()));
            drop([(); 3].map(|()| CACHE.acquire(16 * KIB).unwrap()));
        };
        let idle = || (SLOTS.stats().free_slots, CACHE.stats().total_bytes_pooled);
        fill();
        assert_eq!(idle(), (30, 48 << 10));
        let large = CACHE.acquire(192 * KIB).unwrap();
        assert_eq!(idle(), (0, 0));
        drop(large);

        fill();
        let _medium = [(); 3].map(|()| SLOTS.lease(60_000, 0).unwrap());
        assert_eq!(idle(), (0, 0));
    }
}
