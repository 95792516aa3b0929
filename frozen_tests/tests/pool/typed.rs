//! `Pool`, and so the free list.

use std::cell::RefCell;
use std::iter::from_fn;
use std::ptr;

use stepped_support::shadow::Shadow;
use tensorheap_stepped::steps::{self, at_each_step, interrupt};
use tensorheap_stepped::{Pool, PoolBox};

use crate::nest::{Limits, explore, within};

type Block<'a> = PoolBox<'a, u8>;

fn address(block: &Block) -> usize {
    ptr::from_ref(&**block).addr()
}

/// Every free block, by index.
fn drain<const N: usize>(pool: &Pool<u8, N>) -> Vec<Block<'_>> {
    let mut all: Vec<_> = from_fn(|| pool.alloc(0).ok()).take(N).collect();
    all.sort_by_key(address);
    all
}

/// How many blocks fill the cache of a large pool. Only 64-bit targets have per-shard caches.
const CACHE: usize = if usize::BITS == 64 { 14 } else { 1 };

/// The pool is full but for its last `reserve` blocks, of which the last `unused` have never been
/// taken. In a large pool they fill the cache, so other blocks go through the tree.
fn nested_calls<const N: usize>(reserve: usize, unused: usize, thinning: [usize; 2]) {
    let limits = Limits::of_pool(N);
    explore(thinning, |script| {
        let (pool, shadow) = (Pool::<u8, N>::new(), Shadow::default());
        let mut all = Vec::from_iter((unused..N).map(|_| pool.alloc(0).unwrap()));
        all.sort_by_key(address);
        (N - unused..N).for_each(|index| shadow.give(index, || ()));
        let base = address(&all[0]);
        let give = |block: Block| shadow.give(address(&block) - base, || drop(block));
        all.drain(N - reserve..).for_each(give);
        let (held, taken) = (RefCell::new(all), RefCell::new(Vec::new()));

        let take = |reserve: usize| {
            let alloc =
                || if reserve == 0 { pool.alloc(0) } else { pool.alloc_leaving(reserve, 0) };
            let indexed = || alloc().ok().map(|block| (address(&block) - base, block));
            shadow.take(|index| index < N - reserve, indexed)
        };
        let keep = |block: Option<_>| taken.borrow_mut().extend(block);
        let pick = |first: bool| {
            let mut held = held.borrow_mut();
            if first && !held.is_empty() { Some(held.remove(0)) } else { held.pop() }
        };
        let through_raw = |block| {
            // SAFETY: it came from `into_raw`.
            unsafe { pool.from_raw(PoolBox::into_raw(block)) }.unwrap()
        };
        let played = script.play(
            &[
                &|| keep(take(0)),
                &|| keep(take(reserve)),
                &|| pick(true).into_iter().for_each(give),
                &|| pick(false).map(through_raw).into_iter().for_each(give),
            ],
            &|| {
                let most = limits.take + limits.sweep;
                let block = within(4, || pick(false).map(through_raw));
                block.into_iter().for_each(|block| within(limits.give, || give(block)));
                let mut got = Vec::from_iter(from_fn(|| within(most, || take(reserve))));
                got.extend(within(most, || take(0)));
                got.into_iter().rev().for_each(|block| within(limits.give, || give(block)));
            },
        );
        let free =
            within(N.div_ceil(usize::BITS as usize) + limits.cache + 1, || pool.free_count());
        assert_eq!(free + held.borrow().len() + taken.borrow().len(), N);
        assert_eq!(drain(&pool).len(), free);
        played
    });
}

/// Allocations and frees interrupt each other three deep. All return, with distinct blocks.
/// <https://github.com/embed-rs/stm32f7-discovery/issues/40>
#[test]
fn bug_01_an_interrupt_never_waits_for_the_call_that_it_stopped() {
    nested_calls::<5>(1, 0, [1, 1]);
    nested_calls::<5>(2, 2, [1, 1]);
}

#[test]
fn nested_calls_across_words_find_every_free_block() {
    nested_calls::<70>(1, 0, [1, 1]);
    nested_calls::<130>(3, 2, [1, 3]);
}

#[test]
fn nested_calls_across_levels_and_shards_find_every_free_block() {
    let thinning = if usize::BITS == 64 { [7, 67] } else { [3, 29] };
    nested_calls::<4120>(CACHE, 0, thinning);
}

/// A searcher is stopped twice: a block is freed at the first stop, and wanted at the second.
#[test]
fn a_flagger_stopped_with_a_wrong_flag_hides_nothing() {
    at_each_step(|first| {
        let mut reached = false;
        for second in first.. {
            let pool = Pool::<u8, { 1090 + CACHE }>::new();
            let mut held = drain(&pool);
            held.truncate(1090);
            // Leads the cursor to the last leaf, which is then full and not flagged.
            held.pop();
            held.push(pool.alloc_leaving(CACHE, 0).unwrap());
            let (mut step, mut kept, mut wanted) = (0, None, None);
            let hook = |_| {
                if step == first {
                    // Leads the cursor away from the last leaf, then frees two blocks there.
                    held.remove(0);
                    kept = pool.alloc_leaving(CACHE, 0).ok();
                    held.truncate(held.len() - 2);
                    reached = true;
                }
                if step == second {
                    wanted = Some(pool.alloc_leaving(CACHE, 0));
                }
                step += 1;
            };
            let _flagger = steps::with_hook(hook, || pool.alloc_leaving(CACHE, 0));
            match wanted {
                Some(wanted) => assert!(wanted.is_ok(), "stopped at {first} and {second}"),
                None => break,
            }
        }
        reached
    });
}

/// The pool has one free block at every moment, and a handler moves it against the scan.
#[test]
fn a_scan_finds_a_free_block_that_moves_behind_it() {
    at_each_step(|at| {
        let pool = Pool::<u8, 200>::new();
        let mut held = drain(&pool);
        let (first, last) = (held.remove(0), held.pop());
        // The hint is left on the word before the last, so a scan reaches the first word second.
        let hinted = held.swap_remove(160);
        drop((first, hinted));
        held.push(pool.alloc(0).unwrap());
        let handler = || {
            // A block that the stopped call has taken already cannot move.
            let moved = pool.alloc(0).ok();
            drop(last);
            moved
        };
        let (taken, moved) = interrupt(at, || pool.alloc(0), handler);
        assert!(taken.is_ok(), "stopped at {at}");
        moved.is_some()
    });
}

/// A handler frees blocks while a call that found none is about to take an unused one.
#[test]
fn a_race_lowers_min_free_by_one_block_at_most() {
    at_each_step(|at| {
        let pool = Pool::<u8, 200>::new();
        let mut held = Vec::from_iter((0..100).map(|_| pool.alloc(0).unwrap()));
        drop(held.pop());
        held.push(pool.alloc(0).unwrap());
        let (_taken, freed) = interrupt(at, || pool.alloc(0), || held.truncate(50));
        held.extend(from_fn(|| pool.alloc(0).ok()).take(99_usize.saturating_sub(held.len())));
        assert!(pool.min_free() >= 99, "stopped at {at}");
        freed.is_some()
    });
}

/// A take is stopped; the handler takes two of the three blocks and returns the first.
/// <https://github.com/rust-embedded/heapless/issues/180>
#[test]
fn bug_02_a_resumed_take_never_gets_a_block_that_is_held() {
    for used_before in [false, true] {
        at_each_step(|at| {
            let pool = Pool::<u8, 3>::new();
            if used_before {
                drop(drain(&pool));
            }
            let handler = || {
                let [first, second] = [1, 2].map(|value| pool.alloc(value).unwrap());
                drop(first);
                second
            };
            let (resumed, held) = interrupt(at, || pool.alloc(0).unwrap(), handler);
            held.inspect(|held| assert_eq!((*resumed, **held, pool.free_count()), (0, 2, 1)))
                .is_some()
        });
    }
}

/// Of four blocks, one take or free is stopped for good while 1,000 pairs go through.
/// <https://github.com/rust-embedded/heapless/issues/583>
#[test]
fn bug_04_a_stopped_caller_blocks_nobody() {
    at_each_step(|at| {
        let pool = Pool::<u8, 4>::new();
        let pairs = || {
            (0..1000).for_each(|_| drop(within(Limits::of_pool(4).take, || pool.alloc(0)).unwrap()))
        };
        interrupt(at, || drop([pool.alloc(0).unwrap(), pool.alloc(0).unwrap()]), pairs).1.is_some()
    });
}

/// A free in a full pool of two is stopped while the handler allocates.
/// <https://github.com/ARM-software/CMSIS_5/issues/342>
#[test]
fn bug_06_the_count_agrees_with_the_blocks() {
    at_each_step(|at| {
        let pool = Pool::<u8, 2>::new();
        let both = drain(&pool);
        let ((), taken) = interrupt(at, || drop(both), || drain(&pool));
        assert_eq!(pool.free_count() + taken.as_ref().map_or(0, Vec::len), 2);
        let reached = taken.map(drop).is_some();
        assert_eq!(drain(&pool).len(), 2);
        reached
    });
}

#[test]
fn no_call_costs_more_than_its_limit_in_a_large_and_nearly_full_pool() {
    const N: usize = 300_000;
    static POOL: Pool<u8, N> = Pool::new();
    let limits = Limits::of_pool(N);
    let take = || within(limits.take, || POOL.alloc(0).ok());
    let mut held: Vec<_> = from_fn(take).collect();
    assert_eq!(held.len(), N);
    for round in 1..500 {
        for victim in 0..round % 50 {
            let block = held.swap_remove((round * 7919 + victim * 10_007) % held.len());
            within(limits.give, || drop(block));
        }
        held.extend(from_fn(take));
        assert_eq!(held.len(), N);
    }
}

#[test]
fn a_pair_is_two_updates() {
    fn updates<const N: usize>() -> usize {
        let pool = Pool::<u8, N>::new();
        let pair = || steps::count(usize::MAX, || drop(pool.alloc(0))).1.updates;
        [(); 2].map(|()| pair())[1]
    }
    assert_eq!([updates::<8>(), updates::<8000>()], [2, 2]);
}

/// A shard follows the address of the stack, so calls from one function to this one share a shard.
#[inline(never)]
fn take<const N: usize>(pool: &Pool<u8, N>) -> (Block<'_>, steps::Count) {
    steps::count(usize::MAX, || pool.alloc(0).unwrap())
}

/// Without the caches and the cursors every call would still be right, but would walk the tree.
#[test]
fn the_last_blocks_freed_and_the_next_fresh_one_are_a_few_steps_away() {
    fn check<const N: usize>() {
        let (pool, mut held, mut walks) = (Pool::<u8, N>::new(), Vec::new(), 0);
        for _ in 0..N / 2 {
            let (block, count) = take(&pool);
            walks += usize::from(count.steps > 5);
            held.push(block);
        }
        // One walk for each word. The shard may start inside a word, and wrap at the short last one.
        assert!(walks <= 3 + N / 2 / usize::BITS as usize, "{walks} of {N} walked the tree");

        let mut freed = Vec::new();
        for number in 0..CACHE {
            let block = held.swap_remove(number * 7);
            freed.push(address(&block));
            within(3, || drop(block));
        }
        while let Some(latest) = freed.pop() {
            let (block, count) = take(&pool);
            assert!(address(&block) == latest && count.steps <= 3, "{count:?}");
            held.push(block);
        }
    }
    check::<1100>();
    check::<8000>();
}
