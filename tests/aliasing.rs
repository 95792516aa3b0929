//! A short walk through each kind of `unsafe` code, alone and on two threads.
//!
//! These are for `.ci/stages/miri`, whose time grows with the size of every heap and pool that a
//! call borrows. So each is as small as still reaches the code.

use std::alloc::{GlobalAlloc, Layout, System};
use std::iter::from_fn;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use allocator_api2::{boxed::Box as BoxIn, vec::Vec as VecIn};
use tensorheap::arena::{ArenaError, ElementType::I16};
use tensorheap::graph::{AdaptiveMemoryManager, AllocationStrategy, Graph, Operator};
use tensorheap::{
    AsyncBox, AsyncPool, FreeError, Grant, Heap, HeapOptions, Pool, PoolBox, PoolConfig,
    SizeClasses, TensorBlockPool, TensorMemoryPool, TensorPool, TensorPoolConfig,
};

/// The smallest `Pool` that is a tree and not a flat bitmap.
const LARGE: usize = if usize::BITS == 64 { 512 } else { 1025 };

/// Runs `work` with 1 and with 2 at the same time.
fn on_two_threads(work: impl Fn(u8) + Sync) {
    thread::scope(|scope| {
        scope.spawn(|| work(1));
        work(2);
    });
}

/// Takes, grows, shrinks and frees blocks, through pointers that boxes and slices have narrowed.
fn churn<const N: usize, O: HeapOptions>(heap: &Heap<N, O>, tag: u8) {
    drop(BoxIn::new_in(tag, heap));
    let whole_granule = BoxIn::new_in([tag; 16], heap);
    let mut bytes = VecIn::new_in(heap);
    for len in [1, 40, 100] {
        bytes.resize(len, tag);
    }
    bytes.truncate(20);
    let bytes = bytes.into_boxed_slice();
    assert_eq!((*whole_granule, &*bytes), ([tag; 16], &[tag; 20][..]));
}

#[test]
fn a_heap_that_holds_its_blocks_moves_between_uses() {
    struct Exact;
    impl HeapOptions for Exact {
        const GRANULE: usize = 32;
        const COUNTERS: bool = true;
    }
    let heap = Heap::<512, Exact>::new();
    churn(&heap, 1);
    let moved = Box::new(heap);
    churn(&moved, 2);
    assert!(moved.allocate(Layout::array::<u8>(moved.stats().free).unwrap()).is_ok());
}

#[test]
fn two_threads_share_a_heap() {
    let heap = Heap::<1024>::new();
    on_two_threads(|tag| churn(&heap, tag));
    assert_eq!(heap.stats().used, 0);
}

#[test]
fn two_threads_add_regions_and_use_each_others() {
    static HEAP: Heap = Heap::new();
    let bytes = |len| vec![MaybeUninit::uninit(); len].leak();
    on_two_threads(|tag| {
        let added = match tag {
            1 => HEAP.add_region(&mut bytes(1024)[1..]),
            _ => HEAP.add_region_with_bookkeeping(bytes(700), bytes(<Heap>::bookkeeping_size(700))),
        };
        added.unwrap();
        churn(&HEAP, tag);
    });
    assert_eq!(HEAP.stats().used, 0);
}

/// With granules of one byte, a few pages make a large region.
struct Bytes;

impl HeapOptions for Bytes {
    const GRANULE: usize = 1;
}

/// Each thread also takes a block that spans tiers, and so splits and merges long tokens.
#[test]
fn two_threads_share_a_large_region() {
    static HEAP: Heap<0, Bytes> = Heap::new();
    let len = Heap::<0, Bytes>::region_size(17_000);
    HEAP.add_region(Box::leak(Box::new_uninit_slice(len))).unwrap();
    on_two_threads(|tag| {
        let mut long = VecIn::with_capacity_in(3000, &HEAP);
        long.push(tag);
        churn(&HEAP, tag);
        long.shrink_to_fit();
        assert_eq!(*long, [tag]);
    });
    assert_eq!(HEAP.stats().used, 0);
    assert!(HEAP.allocate(Layout::array::<u8>(17_000).unwrap()).is_ok());
}

/// The block's new place overlaps its old one, which a box had narrowed its pointer to.
#[test]
fn a_block_grows_by_sliding_down() {
    let heap = Heap::<512>::new();
    let below = BoxIn::new_in([0_u8; 48], &heap);
    let mut bytes = VecIn::with_capacity_in(heap.stats().largest_free, &heap);
    bytes.extend((0..=u8::MAX).cycle().take(bytes.capacity()));
    let (mut bytes, start) = (bytes.into_boxed_slice().into_vec(), below.as_ptr().addr());
    drop(below);
    bytes.reserve_exact(48);
    bytes.push(bytes.len() as u8);
    assert_eq!(bytes.as_ptr().addr(), start);
    assert!(bytes.iter().enumerate().all(|(index, &byte)| byte == index as u8));
}

#[test]
fn two_threads_free_tracked_blocks_without_their_sizes() {
    struct Tracked;
    impl HeapOptions for Tracked {
        const GRANULE: usize = 4;
        const TRACK_BLOCKS: bool = true;
        const COUNTERS: bool = true;
    }
    let heap = Heap::<1536, Tracked>::new();
    on_two_threads(|tag| {
        churn(&heap, tag);
        let block = heap.allocate(Layout::new::<[u8; 150]>()).unwrap();
        // SAFETY: the block is live, its owner may use all of it, and the heap checks each free.
        unsafe {
            block.write_bytes(tag, heap.block_size(block).unwrap());
            assert_eq!(heap.free(block.add(1)), Err(FreeError::Inner));
            heap.free(block).unwrap();
        }
    });
    assert!(heap.walk().all(|extent| !extent.is_live));
    assert_eq!((heap.counters().used, heap.check_at_rest()), (0, Ok(())));
}

#[test]
fn two_threads_grow_a_heap() {
    struct Growing;
    impl HeapOptions for Growing {
        fn grow(len: usize) -> Option<Grant> {
            let layout = Layout::array::<u8>(len).ok().filter(|_| len <= 2048)?;
            // SAFETY: the heap asks for at least a byte. The memory is new, and is never freed.
            Some(unsafe { Grant::zeroed(System.alloc_zeroed(layout), len) })
        }
    }
    static HEAP: Heap<0, Growing> = Heap::new();
    on_two_threads(|tag| {
        let blocks = [(); 2].map(|()| BoxIn::new_in([tag; 1000], &HEAP));
        assert!(blocks.iter().all(|block| block[999] == tag));
    });
    assert!(HEAP.regions().count() >= 2);
    assert_eq!((HEAP.stats().used, HEAP.check_at_rest()), (0, Ok(())));
}

/// Such a heap reaches its added regions through a table of functions, which must survive a move.
#[test]
fn a_heap_that_holds_its_blocks_spills_into_an_added_region() {
    let mut memory = [MaybeUninit::<u8>::uninit(); 1024];
    let heap = Heap::<128>::new();
    // SAFETY: the memory is not used again, and outlives the heap.
    unsafe { heap.add_raw_region(memory.as_mut_ptr().cast(), memory.len()) }.unwrap();
    let moved = Box::new(heap);
    churn(&moved, 1);
    moved.trim();
    assert!(moved.regions().all(|region| region.stats().peak > 0));
    assert_eq!((moved.stats().used, moved.check_at_rest()), (0, Ok(())));
}

#[test]
fn pool_boxes_unwind_and_pass_through_raw_pointers() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }
    let empty = Pool::<Bomb, 1>::new();
    assert!(catch_unwind(AssertUnwindSafe(|| drop(empty.alloc(Bomb)))).is_err());
    assert_eq!(empty.free_count(), 1);

    let mut storage = [const { MaybeUninit::<String>::uninit() }; 2];
    let pool = Pool::with_storage(&mut storage);
    let (raw, other) = (PoolBox::into_raw(pool.alloc("a".into()).unwrap()), pool.alloc("c".into()));
    // SAFETY: the pointer came from `into_raw`, and is not used again.
    let boxed = unsafe {
        (*raw).push('b');
        pool.from_raw(raw).unwrap()
    };
    assert_eq!(PoolBox::into_inner(boxed) + &other.unwrap(), "abc");
}

/// The blocks cross a word of a flat bitmap. In the tree, a block is then freed under a summary.
#[test]
fn a_pool_is_emptied_and_refilled() {
    fn check<const N: usize>() {
        let pool = Box::new(Pool::<(), N>::new());
        let mut all = Vec::from_iter(from_fn(|| pool.alloc(()).ok()));
        all.drain(..16);
        all.extend(from_fn(|| pool.alloc_leaving(0, ()).ok()));
        assert_eq!((all.len(), pool.min_free()), (N, 0));
    }
    check::<66>();
    check::<LARGE>();
}

#[test]
fn two_threads_share_a_pool() {
    fn check<const N: usize>() {
        let pool = Pool::<u8, N>::new();
        on_two_threads(|tag| {
            for _ in 0..3 {
                assert_eq!([(); 2].map(|()| pool.alloc(tag).unwrap()).map(|it| *it), [tag; 2]);
            }
        });
        assert_eq!(pool.free_count(), N);
    }
    check::<8>();
    check::<LARGE>();
}

/// Each thread has two futures at once, so one block is too few.
#[test]
fn two_threads_wait_for_a_block_and_share_it() {
    let pool = AsyncPool::<Box<u8>, 1, 1>::new();
    let shared = AsyncBox::share(pool.try_alloc(Box::new(0)).unwrap());
    let handles = std::sync::Mutex::new(vec![shared.clone(), shared]);
    on_two_threads(|tag| {
        let context = &mut Context::from_waker(Waker::noop());
        let (mut wanted, mut cancelled) = (pin!(pool.alloc(Box::new(tag))), pool.alloc_uninit());
        assert!(wanted.as_mut().poll(context).is_pending());
        assert!(pin!(&mut cancelled).poll(context).is_pending());
        let handle = handles.lock().unwrap().pop().unwrap();
        assert_eq!(**handle, 0);
        drop((handle, cancelled));
        loop {
            match wanted.as_mut().poll(context) {
                Poll::Ready(block) => break assert_eq!(*AsyncBox::into_inner(block.unwrap()), tag),
                Poll::Pending => thread::yield_now(),
            }
        }
    });
    assert_eq!(pool.free_count(), 1);
}

#[test]
fn two_threads_share_a_block_pool_that_then_shrinks() {
    let config = PoolConfig { initial_blocks: 1, block_size: 8, max_blocks: 4, allow_growth: true };
    let mut pool = TensorBlockPool::new_in(config, &System).unwrap();
    on_two_threads(|tag| {
        for _ in 0..3 {
            let id = pool.allocate("thread").unwrap();
            pool.access(id).unwrap().fill(tag);
            assert_eq!(*pool.access(id).unwrap(), [tag; 8]);
            assert!(pool.get_block(0).unwrap().owner.is_none_or(|owner| owner == "thread"));
            pool.deallocate(id).unwrap();
            pool.lease("thread").unwrap().fill(tag);
        }
    });
    std::mem::forget(pool.access(pool.allocate("forgotten").unwrap()));
    pool.defragment();
    pool.shrink_to_fit();
    assert_eq!(pool.block_stats().total_blocks, 1);
}

#[test]
fn two_threads_share_slots_and_evict_them() {
    let classes = SizeClasses::new([8, 16, 32, 64], 8).unwrap();
    let pool = TensorMemoryPool::with_classes_in(4, classes, &System).unwrap();
    on_two_threads(|tag| {
        for bytes in [8, 8, 20] {
            let id = pool.try_allocate(bytes, 0).unwrap();
            pool.access(id).unwrap().fill(tag);
            pool.try_deallocate(id, 0).unwrap();
            pool.lease(bytes, 0).unwrap().fill(tag);
        }
        pool.evict_idle(0, 0);
    });
    assert_eq!(pool.stats().in_use_slots, 0);
}

#[test]
fn two_threads_share_a_cache_of_buffers() {
    let pool = TensorPool::<System, 6, 1>::sized_in(TensorPoolConfig::DEFAULT, &System);
    on_two_threads(|tag| {
        let mut bytes = pool.acquire(1).unwrap();
        bytes.extend_from_slice(&[tag]).unwrap();
        bytes.resize(300, 0).unwrap();
        assert_eq!((bytes[0], &*pool.acquire_zeroed::<u32>(&[2]).unwrap()), (tag, &[0; 2][..]));

        // SAFETY: each block is used within its size, and freed with its layout.
        unsafe {
            let block = pool.alloc_zeroed(Layout::new::<u8>());
            let grown = pool.realloc(block, Layout::new::<u8>(), 20);
            assert_eq!(grown.replace(tag), 0);
            pool.dealloc(grown, Layout::new::<[u8; 20]>());
        }
    });
    assert_eq!(pool.stats().total_released, pool.stats().total_acquired);
}

/// The plan borrows from itself, and a step holds every kind of view at once.
#[test]
fn a_layout_moves_runs_and_is_freed() {
    let mut graph = Graph::new();
    let x = graph.input("x", I16, &[2]);
    let [y, z, patch] = ["y", "z", "patch"].map(|name| graph.tensor(name, I16, &[2]));
    graph.operator(Operator::new("all").reads([x]).in_place(x, y).writes([z]).scratch(patch));
    graph.output(z);
    let manager = AdaptiveMemoryManager::new(AllocationStrategy::Aggressive);
    let mut layout = Box::new(manager.allocate_graph_memory(&graph).unwrap());
    drop(graph);

    let mut arena = layout.arena().unwrap();
    arena.input::<i16>(x).unwrap().fill(3);
    let ran = arena.run(|mut step| {
        let (x, y) = (step.input::<i16>(0)?, step.in_place::<i16>(0)?);
        let (z, patch) = (step.output::<i16>(0)?, step.scratch::<i16>(0)?);
        (patch[0], y[0]) = (1, y[0] + 1);
        z.fill(x[0] + y[0] + patch[0]);
        Ok::<_, ArenaError>(())
    });
    assert_eq!((ran, arena.output::<i16>(z)), (Ok(()), Ok(&[8_i16; 2][..])));
    manager.deallocate_graph_memory(&layout);
    drop(*layout);
    assert_eq!(manager.memory_usage(), 0);
}
