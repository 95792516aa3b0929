//! Under `tensorheap_loom`, the library neither hides a user's race nor reports one of its own.

use std::alloc::Layout;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicBool;
use loom::thread;
use tensorheap::{Heap, Pool, PoolConfig, TensorBlockPool};

struct Mailbox {
    letter: UnsafeCell<u32>,
    ready: AtomicBool,
}

// SAFETY: `ready` guards `letter`, if the model's orderings are right.
unsafe impl Sync for Mailbox {}

/// Passes a letter between threads. Each calls `use_memory` between the letter and the flag, where
/// a fence would make up for a relaxed flag. They share no allocator, so nothing else orders them.
fn pass_a_letter(store: Ordering, load: Ordering, use_memory: fn()) {
    loom::model(move || {
        let sent = Arc::new(Mailbox { letter: UnsafeCell::new(0), ready: AtomicBool::new(false) });
        let received = sent.clone();
        let sender = thread::spawn(move || {
            sent.letter.with_mut(|letter| unsafe { *letter = 7 });
            use_memory();
            sent.ready.store(true, store);
        });
        if received.ready.load(load) {
            use_memory();
            assert_eq!(received.letter.with(|letter| unsafe { *letter }), 7);
        }
        sender.join().unwrap();
    });
}

/// Drops more boxes than a large pool keeps at hand, so that one goes back to its bitmap.
fn drop_boxes() {
    let pool = Box::new(Pool::<(), 512>::new());
    drop([(); 16].map(|value| pool.alloc(value).unwrap()));
}

/// Frees a block that is not the heap's last.
fn free_a_block() {
    let (heap, layout) = (Heap::<1024>::new(), Layout::new::<[u8; 300]>());
    let [first, _] = [(); 2].map(|()| heap.allocate(layout).unwrap());
    // SAFETY: the block is live with this layout.
    unsafe { heap.deallocate(first, layout) };
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_relaxed_flag_fails_beside_a_pool() {
    pass_a_letter(Relaxed, Relaxed, drop_boxes);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_relaxed_flag_fails_beside_a_heap() {
    pass_a_letter(Relaxed, Relaxed, free_a_block);
}

#[test]
fn a_release_and_an_acquire_pass() {
    pass_a_letter(Release, Acquire, drop_boxes);
    pass_a_letter(Release, Acquire, free_a_block);
}

/// One thread marks a word of the bitmap as full while another frees a block in it. If either read
/// a stale value, as loom lets a `SeqCst` load do, the mark would hide the block from then on.
#[test]
fn a_pool_loses_no_block_without_fences() {
    // Enough for a tree. The last few fill its cache, so that the others go through the bitmap.
    const BLOCKS: usize = 1088;
    const CACHED: usize = 14;
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.max_branches = 20_000;
    model.check(|| {
        let pool: &'static Pool<(), BLOCKS> = Box::leak(Box::new(Pool::new()));
        let mut held = Vec::from_iter((0..BLOCKS).map(|_| pool.alloc(()).unwrap()));
        held.truncate(BLOCKS - CACHED);
        let take = || pool.alloc_leaving(CACHED, ());
        // Now the search stands at the word of block 100, which is full but not yet marked.
        drop(held.remove(100));
        held.push(take().unwrap());
        let freed = Vec::from_iter(held.drain(100..102));
        let giver = thread::spawn(move || drop(freed));
        held.extend([take(), take()].into_iter().flatten());
        giver.join().unwrap();
        held.extend(std::iter::from_fn(|| pool.alloc(()).ok()));
        assert_eq!(held.len(), BLOCKS);
        std::mem::forget(held);
    });
}

#[test]
fn a_tensor_pool_grows_from_a_heap() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        let heap: &'static Heap<1024> = Box::leak(Box::default());
        let config =
            PoolConfig { initial_blocks: 1, block_size: 64, max_blocks: 2, allow_growth: true };
        let pool = Arc::new(TensorBlockPool::new_in(config, heap).unwrap());
        let shared = pool.clone();
        let other = thread::spawn(move || shared.allocate("receive").unwrap());
        assert_ne!(pool.allocate("send").unwrap(), other.join().unwrap());
    });
}
