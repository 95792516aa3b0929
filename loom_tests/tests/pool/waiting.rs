//! `AsyncPool` and `PoolArc`.
//!
//! A task is polled again only if it was woken, so a lost wake shows as a task without a block.

use loom::cell::UnsafeCell;
use tensorheap_loom::pool::{AsyncBox, AsyncPool, PoolArc, WaitError};
use test_support::task::{Task, settle};

use crate::support::{Memory, model, race};

type Block<'a> = AsyncBox<'a, u8>;

#[derive(Default)]
struct Rig<const N: usize, const WAITERS: usize> {
    pool: Box<AsyncPool<u8, N, WAITERS>>,
    memory: Memory,
}

impl<const N: usize, const WAITERS: usize> Rig<N, WAITERS> {
    fn take(&self) -> Block<'_> {
        self.pool.try_alloc(0).unwrap()
    }

    fn give(&self, block: Block<'_>) {
        self.memory.write(&*block);
    }

    fn task(&self, reserve: usize) -> Task<'_, Block<'_>> {
        let (pool, memory) = (self.pool.to_ref(), &self.memory);
        Task::new(async move {
            let block = pool.alloc_leaving(reserve, 0).await?;
            memory.write(&*block);
            Ok::<_, WaitError<u8>>(block)
        })
    }

    fn waiting_task(&self, reserve: usize) -> Task<'_, Block<'_>> {
        let mut task = self.task(reserve);
        assert!(task.poll().is_none());
        task
    }
}

#[test]
fn a_free_races_a_task_that_is_registering() {
    model(3, || {
        let rig = Rig::<1, 1>::default();
        let (held, mut task) = (rig.take(), rig.task(0));
        let (block, ()) = race(|| task.poll(), || rig.give(held));
        assert!(block.or_else(|| task.poll_if_woken()).is_some());
    });
}

/// The first task is never polled again, and cannot use the block, which is in the reserve.
#[test]
fn a_free_races_a_task_that_adds_a_seat() {
    model(3, || {
        let rig = Rig::<2, 1>::default();
        let (_first, reserved) = (rig.take(), rig.take());
        let (_seated, mut task) = (rig.waiting_task(1), rig.task(0));
        let (block, ()) = race(|| task.poll(), || rig.give(reserved));
        assert!(block.or_else(|| task.poll_if_woken()).is_some());
    });
}

#[test]
fn two_frees_race_for_two_waiting_tasks() {
    model(2, || {
        let rig = Rig::<2, 2>::default();
        let (a, b) = (rig.take(), rig.take());
        let mut tasks = vec![rig.waiting_task(0), rig.waiting_task(0)];
        race(|| rig.give(a), || rig.give(b));
        assert_eq!(settle(&mut tasks).len(), 2);
    });
}

/// With one seat, one of the tasks adds another.
#[test]
fn two_tasks_register_while_two_blocks_are_freed() {
    fn check<const WAITERS: usize>() {
        model(2, || {
            let rig = Rig::<2, WAITERS>::default();
            let (a, b) = (rig.take(), rig.take());
            let (mut first, mut second) = (rig.task(0), rig.task(0));
            let poll_and_free = || {
                let block = second.poll();
                [a, b].into_iter().for_each(|block| rig.give(block));
                block
            };
            let (x, y) = race(|| first.poll(), poll_and_free);
            let pending = [(first, &x), (second, &y)].into_iter().filter(|(_, got)| got.is_none());
            let mut pending = Vec::from_iter(pending.map(|(task, _)| task));
            let _blocks = settle(&mut pending);
            assert!(pending.is_empty());
        });
    }
    check::<2>();
    check::<1>();
}

#[test]
fn a_cancelled_task_takes_neither_the_block_nor_the_next_ones_wake() {
    fn check<const WAITERS: usize>() {
        model(3, || {
            let rig = Rig::<1, WAITERS>::default();
            let held = rig.take();
            let (cancelled, next) = (rig.waiting_task(0), rig.waiting_task(0));
            race(|| drop(cancelled), || rig.give(held));
            assert_eq!(settle(&mut vec![next]).len(), 1);
            assert_eq!((rig.pool.free_count(), rig.pool.waiter_count()), (1, 0));
        });
    }
    check::<2>();
    check::<1>();
}

/// The block has been handed to the cancelled task already.
#[test]
fn a_cancelled_task_passes_its_block_to_one_that_is_registering() {
    fn check<const WAITERS: usize>() {
        model(2, || {
            let rig = Rig::<1, WAITERS>::default();
            let held = rig.take();
            let (cancelled, mut next) = (rig.waiting_task(0), rig.task(0));
            rig.give(held);
            let (block, ()) = race(|| next.poll(), || drop(cancelled));
            assert!(block.is_some() || settle(&mut vec![next]).len() == 1);
        });
    }
    check::<2>();
    check::<1>();
}

#[test]
fn two_tasks_add_seats_at_once() {
    model(2, || {
        let rig = Rig::<1, 1>::default();
        let (held, first) = (rig.take(), rig.waiting_task(0));
        let (mut a, mut b) = (rig.task(0), rig.task(0));
        assert!(matches!(race(|| a.poll(), || b.poll()), (None, None)));
        rig.give(held);
        let mut tasks = vec![first, a, b];
        while !settle(&mut tasks).is_empty() {}
        assert!(tasks.is_empty());
    });
}

/// One block may go to the future that is set aside. The other must reach the task behind it.
#[test]
fn a_future_that_is_never_polled_again_holds_up_no_wake() {
    model(2, || {
        let rig = Rig::<2, 2>::default();
        let (a, b) = (rig.take(), rig.take());
        let (_set_aside, mut task) = (rig.waiting_task(0), rig.task(0));
        let (block, ()) = race(|| task.poll(), || [a, b].into_iter().for_each(|it| rig.give(it)));
        assert!(block.or_else(|| task.poll_if_woken()).is_some());
    });
}

/// The second poll may find the free using the first one's waker, and then moves to another seat.
#[test]
fn a_free_races_a_task_whose_wakers_never_match() {
    model(3, || {
        let rig = Rig::<1, 2>::default();
        let (held, mut task) = (rig.take(), rig.task(0).with_fresh_wakers());
        let (block, ()) = race(|| task.poll().or_else(|| task.poll()), || rig.give(held));
        assert!(block.or_else(|| task.poll_if_woken()).is_some());
        assert_eq!((rig.pool.free_count(), rig.pool.waiter_count()), (1, 0));
    });
}

#[test]
fn a_free_races_a_task_that_changes_its_waker() {
    model(3, || {
        let rig = Rig::<1, 1>::default();
        let (held, mut task) = (rig.take(), rig.waiting_task(0));
        let (block, ()) = race(|| task.poll_with_new_waker(), || rig.give(held));
        assert!(block.or_else(|| task.poll_if_woken()).is_some());
    });
}

/// The free may still be reading the first task's waker when the second wants the seat.
#[test]
fn a_seat_changes_hands_during_a_free() {
    model(3, || {
        let rig = Rig::<1, 1>::default();
        let (held, first, mut second) = (rig.take(), rig.waiting_task(0), rig.task(0));
        let replace = || {
            drop(first);
            second.poll()
        };
        let (block, ()) = race(replace, || rig.give(held));
        assert!(block.is_some() || settle(&mut vec![second]).len() == 1);
    });
}

/// A value that loom watches: any handle reads it, and dropping it writes it.
struct Watched(UnsafeCell<()>);

// SAFETY: the cell holds nothing, and loom reports a race on it.
unsafe impl Sync for Watched {}

impl Drop for Watched {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.with_mut(|_| ());
        }
    }
}

fn read_and_drop(handle: PoolArc<Watched>) {
    handle.0.with(|_| ());
}

#[test]
fn the_last_two_drops_of_a_shared_block_free_it_once_and_after_both_reads() {
    model(3, || {
        let pool = AsyncPool::<Watched, 1, 1>::new();
        let first = AsyncBox::share(pool.try_alloc(Watched(UnsafeCell::new(()))).unwrap());
        let (second, mut task) = (first.clone(), Task::waiting(pool.alloc_uninit()));
        race(|| read_and_drop(first), || read_and_drop(second));
        let block = task.poll_if_woken();
        assert!(block.is_some() && pool.free_count() == 0);
    });
}

#[test]
fn a_lone_handle_changes_the_value_after_the_others_have_read_it() {
    model(3, || {
        let pool = AsyncPool::<Watched, 1, 1>::new();
        let mut first = AsyncBox::share(pool.try_alloc(Watched(UnsafeCell::new(()))).unwrap());
        let second = first.clone();
        let write = || PoolArc::get_mut(&mut first).map(|value| value.0.with_mut(|_| ()));
        race(write, || read_and_drop(second));
        assert!(PoolArc::get_mut(&mut first).is_some());
    });
}
