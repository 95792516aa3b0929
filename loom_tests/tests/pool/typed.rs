//! The free list, through `Pool`.

use std::iter::from_fn;
use std::ptr;

use tensorheap_loom::{Pool, PoolBox};

use crate::support::{Memory, model, race};

#[derive(Default)]
struct Rig<const N: usize> {
    pool: Box<Pool<u8, N>>,
    memory: Memory,
}

impl<const N: usize> Rig<N> {
    fn take(&self, reserve: usize) -> Option<PoolBox<'_, u8>> {
        let block =
            if reserve == 0 { self.pool.alloc(0) } else { self.pool.alloc_leaving(reserve, 0) };
        block.ok().inspect(|block| self.memory.write(&**block))
    }

    fn give(&self, block: PoolBox<'_, u8>) {
        self.memory.write(&*block);
    }

    /// Every block, by index.
    fn take_all(&self) -> Vec<PoolBox<'_, u8>> {
        let mut all: Vec<_> = from_fn(|| self.take(0)).take(N).collect();
        all.sort_by_key(|block| ptr::from_ref(&**block));
        all
    }

    /// Every block but the last two. Those fill the cache, where a reserve of 2 leaves them, so
    /// the others go through the tree.
    fn take_all_past_the_cache(&self) -> Vec<PoolBox<'_, u8>> {
        let mut all = self.take_all();
        all.truncate(N - 2);
        all
    }
}

#[test]
fn take_and_give_hand_a_blocks_contents_over() {
    fn check<const N: usize>(free: usize) {
        model(3, move || {
            let rig = Rig::<N>::default();
            let mut held = rig.take_all();
            held.truncate(N - free);
            let work =
                || (0..2).for_each(|_| rig.take(0).into_iter().for_each(|block| rig.give(block)));
            race(work, work);
            assert_eq!(rig.pool.free_count(), free);
        });
    }
    check::<2>(2);
    check::<8>(1);
    check::<16>(3);
    check::<19>(1);
    check::<19>(3);
}

/// One block is left, and three callers want it.
/// <https://github.com/ARMmbed/core-util/issues/104>
#[test]
fn bug_03_the_last_block_goes_to_exactly_one_taker() {
    for cached in [false, true] {
        model(3, move || {
            let rig = Rig::<2>::default();
            let _held = rig.take(0);
            if cached {
                drop(rig.take(0));
            }
            let (a, (b, c)) = race(|| rig.take(0), || race(|| rig.take(0), || rig.take(0)));
            let mut winners = Vec::from_iter([a, b, c].into_iter().flatten());
            assert!(winners.len() == 1 && rig.take(0).is_none());
            let address = ptr::from_ref(&*winners.remove(0));
            assert_eq!(ptr::from_ref(&*rig.take(0).unwrap()), address);
        });
    }
}

#[test]
fn a_give_races_a_take() {
    fn check<const N: usize>(reserve: usize) {
        model(3, move || {
            let rig = Rig::<N>::default();
            let mut held = rig.take_all();
            let first = Vec::from_iter(held.drain(..3));
            let give = || first.into_iter().for_each(|block| rig.give(block));
            let (_, taken) = race(give, || [rig.take(reserve), rig.take(reserve)]);
            assert_eq!(rig.pool.free_count() + taken.iter().flatten().count(), 3);
        });
    }
    check::<4>(0);
    check::<4>(1);
    check::<18>(0);
    check::<19>(0);
    check::<19>(2);
}

/// In a flat bitmap of three words, one thread finds no bit set and clears the hint, while another
/// frees a block and points the hint at it. Only one block has never been used.
#[test]
fn a_cleared_hint_hides_no_block() {
    model(3, || {
        let rig = Rig::<18>::default();
        let mut held = Vec::from_iter(from_fn(|| rig.take(1)));
        rig.give(held.pop().unwrap());
        held.extend(rig.take(0));
        let first = held.swap_remove(0);
        let free_then_take = || {
            rig.give(first);
            rig.take(0)
        };
        let (a, b) = race(|| rig.take(0), free_then_take);
        // The freed block was not free for the whole of the first call, which may miss it.
        assert!(b.is_some() && a.is_some() != rig.take(0).is_some());
    });
}

/// Two blocks are free in different words, and the hint names one of them.
#[test]
fn a_taker_that_loses_the_hinted_word_finds_another() {
    model(3, || {
        let rig = Rig::<18>::default();
        let mut held = rig.take_all();
        [17, 0].into_iter().for_each(|index| rig.give(held.swap_remove(index)));
        let (a, b) = race(|| rig.take(0), || rig.take(0));
        assert!(a.is_some() && b.is_some() && rig.take(0).is_none());
    });
}

#[test]
fn min_free_counts_blocks_that_two_threads_hold_at_once() {
    fn check<const N: usize>() {
        model(3, || {
            let rig = Rig::<N>::default();
            drop(rig.take(0));
            let _held = race(|| [rig.take(0), rig.take(0)], || rig.take(0));
            assert_eq!((rig.pool.free_count(), rig.pool.min_free()), (N - 3, N - 3));
        });
    }
    check::<4>();
    check::<18>();
}

/// This thread flags the last leaf while another frees a block in it and then searches.
#[test]
fn a_flag_never_hides_a_free_block() {
    fn check<const N: usize>() {
        model(3, || {
            let rig = Rig::<N>::default();
            let mut held = rig.take_all_past_the_cache();
            let last = held.pop().unwrap();
            let (flagger, giver) = race(
                || rig.take(2),
                || {
                    rig.give(last);
                    rig.take(2)
                },
            );
            assert!(flagger.is_some() != giver.is_some());
        });
    }
    check::<19>();
    check::<75>();
}

/// As above, but two blocks are freed, so one is there even if the flagger takes the other.
#[test]
fn a_flag_that_is_undone_hides_no_block() {
    model(3, || {
        let rig = Rig::<20>::default();
        let mut held = rig.take_all_past_the_cache();
        let last = held.split_off(16);
        let free_then_take = || {
            last.into_iter().for_each(|block| rig.give(block));
            rig.take(2)
        };
        assert!(race(|| rig.take(2), free_then_take).1.is_some());
    });
}

/// As above, but the search comes afterwards, so it trusts whatever flags are left.
#[test]
fn no_wrong_flag_outlasts_its_flagger() {
    model(3, || {
        let rig = Rig::<75>::default();
        let mut held = rig.take_all_past_the_cache();
        let last = held.pop().unwrap();
        let ((flagger, ()), ()) = race(|| race(|| rig.take(2), || rig.give(last)), || ());
        // The third thread is in the other shard, and has no cursor to lead it to the leaf.
        let ((), later) = race(|| (), || rig.take(2));
        assert!(flagger.is_some() != later.is_some());
    });
}

/// Two levels are flagged. One giver clears them while a second, in the same leaf, goes on to search.
#[test]
fn a_second_giver_is_not_hidden_by_the_firsts_flags() {
    model(3, || {
        let rig = Rig::<76>::default();
        let mut held = rig.take_all_past_the_cache();
        assert!(rig.take(2).is_none() && rig.take(2).is_none());
        let [first, second] = [held.pop().unwrap(), held.pop().unwrap()];
        let (_, taken) = race(
            || rig.give(first),
            || {
                rig.give(second);
                rig.take(2)
            },
        );
        assert!(taken.is_some());
    });
}

#[test]
fn a_raw_block_is_taken_back_once_with_its_contents() {
    take_a_raw_block_back::<1>();
    take_a_raw_block_back::<19>();
}

fn take_a_raw_block_back<const N: usize>() {
    model(3, || {
        let rig = Rig::<N>::default();
        let block = rig.take(0).unwrap();
        let address = ptr::from_ref(&*block).addr();
        let reclaim = || {
            // SAFETY: if the block is raw, it holds a `u8` and its giver has finished with it.
            let block = unsafe { rig.pool.from_raw(ptr::without_provenance_mut(address)) };
            block.map(|block| rig.give(block)).is_ok()
        };
        let lend = || {
            rig.memory.write(&*block);
            let _ = PoolBox::into_raw(block);
            reclaim()
        };
        let (first, second) = race(lend, reclaim);
        assert!(first != second);
    });
}
