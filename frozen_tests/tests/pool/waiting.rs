//! `AsyncPool` and `PoolArc`.

use std::cell::RefCell;
use std::collections::VecDeque;

use stepped_support::task::{Task, settle};
use tensorheap_stepped::steps::{self, at_each_step, interrupt};
use tensorheap_stepped::{AsyncBox, AsyncPool};

use crate::nest::{explore, within};

/// The documented limit for a free, in a small pool with this many `WAITERS` and no added seats.
fn free_limit(waiters: usize) -> usize {
    35 + 6 * waiters
}

/// A task is stopped while it registers, changes its waker or is cancelled.
/// The free finishes, and once the task has resumed, the block is not lost.
#[test]
fn a_free_never_waits_for_a_stopped_task() {
    type Waiter<'a> = Option<Task<'a, AsyncBox<'a, u8>>>;
    let calls: [fn(&mut Waiter); 4] = [
        |task| drop(task.take_if(|task| task.poll().is_some())),
        |task| drop(task.take_if(|task| task.poll_with_new_waker().is_some())),
        |task| *task = None,
        |task| {
            *task = task
                .take()
                .map(Task::with_fresh_wakers)
                .and_then(|mut it| it.poll().is_none().then_some(it))
        },
    ];
    for (call, others) in (0..4).flat_map(|call| [(call, 0), (call, 1), (call, 2)]) {
        at_each_step(|at| {
            let pool = AsyncPool::<u8, 1, 1>::new();
            let held = pool.try_alloc(0).unwrap();
            let mut tasks = Vec::from_iter((0..others).map(|_| Task::waiting(pool.alloc(0))));
            let mut task = Some(if call == 0 { Task::new } else { Task::waiting }(pool.alloc(0)));
            let free = || within(free_limit(1), || drop(held));
            let reached = interrupt(at, || calls[call](&mut task), free).1.is_some();
            tasks.extend(task);
            while !settle(&mut tasks).is_empty() {}
            assert_eq!((tasks.len(), pool.free_count()), (0, 1), "stopped at {at}");
            reached
        });
    }
}

/// The task that the block is meant for is cancelled, or collects it and waits again.
#[test]
fn a_task_leaves_at_each_step_of_a_free() {
    for collects in [false, true] {
        at_each_step(|at| {
            let pool = AsyncPool::<u8, 1, 1>::new();
            let held = pool.try_alloc(0).unwrap();
            let mut tasks = Vec::from_iter((0..3).map(|_| Task::waiting(pool.alloc(0))));
            let leave = || {
                let mut first = tasks.remove(0);
                let block = collects.then(|| first.poll());
                drop(first);
                let mut again = Task::new(pool.alloc(0));
                assert!(again.poll().is_none());
                tasks.push(again);
                block
            };
            let reached = interrupt(at, || drop(held), leave).1.is_some();
            assert_eq!(tasks.iter().filter(|task| task.is_woken()).count(), 1);
            while !settle(&mut tasks).is_empty() {}
            assert_eq!((tasks.len(), pool.free_count()), (0, 1), "stopped at {at}");
            reached
        });
    }
}

/// One free is stopped, and another has to serve a task behind a future that is never polled again.
#[test]
fn a_task_with_fresh_wakers_is_woken_behind_one_that_is_never_polled() {
    at_each_step(|at| {
        let pool = AsyncPool::<u8, 3, 1>::new();
        let [stopped, a, b] = [0, 1, 2].map(|value| pool.try_alloc(value).unwrap());
        let _set_aside = Task::waiting(pool.alloc(0));
        let serve = || {
            let mut task = Task::waiting(pool.alloc(0)).with_fresh_wakers();
            assert!(task.poll().is_none() && !task.is_woken());
            drop((a, b));
            assert!(task.poll_if_woken().is_some(), "stopped at {at}");
        };
        interrupt(at, || drop(stopped), serve).1.is_some()
    });
}

/// A task arrives during a free, which then lists its block and wakes the task. Meanwhile a handler
/// takes the block, and the task is polled with another waker, which its seat cannot hold just then.
#[test]
fn a_task_changes_its_waker_while_a_free_uses_the_old_one() {
    at_each_step(|arrives_at| {
        let mut has_arrived = false;
        for changes_at in arrives_at + 1..arrives_at + free_limit(1) {
            let pool = AsyncPool::<u8, 1, 1>::new();
            let held = pool.try_alloc(0).unwrap();
            let (mut task, mut stolen, mut served, mut step) =
                (Task::new(pool.alloc(0)), None, None, 0..);
            let hook = |_| match step.next().unwrap() {
                at if at == arrives_at => (served, has_arrived) = (task.poll(), true),
                at if at == changes_at && served.is_none() => {
                    stolen = pool.try_alloc(0).ok();
                    served = task.poll_with_new_waker();
                }
                _ => {}
            };
            steps::with_hook(hook, || drop(held));
            drop(stolen);
            assert!(!has_arrived || served.or_else(|| task.poll_if_woken()).is_some());
            assert_eq!(pool.waiter_count(), 0);
        }
        has_arrived
    });
}

/// The free is stopped for good, perhaps between handing over its block and waking the task.
#[test]
fn a_stopped_free_holds_up_no_task() {
    fn check<const WAITERS: usize>() {
        at_each_step(|at| {
            let pool = AsyncPool::<u8, 2, WAITERS>::new();
            let [stopped, other] = [0, 1].map(|value| pool.try_alloc(value).unwrap());
            let mut tasks = Vec::from_iter((0..4).map(|_| Task::waiting(pool.alloc(0))));
            let serve_all = || {
                drop(other);
                assert!(tasks[0].is_woken(), "stopped at {at}");
                while !settle(&mut tasks).is_empty() {}
                assert!(tasks.is_empty(), "stopped at {at}");
            };
            let reached = interrupt(at, || drop(stopped), serve_all).1.is_some();
            tasks.clear();
            assert_eq!(pool.free_count(), 2);
            reached
        });
    }
    check::<1>();
    check::<4>();
}

/// An interrupt executor runs on top of the stopped call. If its task kept waking itself, the
/// stopped call would never resume.
#[test]
fn a_task_can_sleep_whatever_call_it_interrupted() {
    for stop_a_free in [false, true] {
        at_each_step(|at| {
            let pool = AsyncPool::<u8, 1, 1>::new();
            let mut held = pool.try_alloc(0).ok();
            let (_first, _second) = (Task::waiting(pool.alloc(0)), Task::waiting(pool.alloc(0)));
            let mut other = Task::new(pool.alloc(0));
            let call = || if stop_a_free { held = None } else { drop(other.poll()) };
            let handler = || settle(&mut vec![Task::waiting(pool.alloc(0))]).len();
            interrupt(at, call, handler).1.inspect(|&served| assert_eq!(served, 0)).is_some()
        });
    }
}

/// Frees, polls and cancellations interrupt each other three deep, and no block or wake is lost.
#[test]
fn nested_calls_lose_no_block_and_no_wake() {
    explore([1, 11], |script| {
        let pool = AsyncPool::<u8, 3, 1>::new();
        let held = RefCell::new(Vec::from_iter((0..3).map(|_| pool.try_alloc(0).unwrap())));
        let tasks = RefCell::new(VecDeque::from_iter((0..2).map(|_| Task::waiting(pool.alloc(0)))));
        let pop = || held.borrow_mut().pop();
        let oldest = || tasks.borrow_mut().pop_front();
        let poll = |mut task| match Task::poll(&mut task) {
            Some(block) => held.borrow_mut().push(block),
            None => tasks.borrow_mut().push_back(task),
        };
        let played = script.play(
            &[
                &|| drop(pop()),
                &|| poll(Task::new(pool.alloc(0))),
                &|| oldest().into_iter().for_each(poll),
                &|| drop(oldest()),
            ],
            &|| within(free_limit(1), || drop(pop())),
        );
        let mut tasks = Vec::from(tasks.take());
        let served = settle(&mut tasks);
        assert!(tasks.is_empty() || pool.free_count() == 0, "a wake was lost");
        assert_eq!(served.len() + held.borrow().len() + pool.free_count(), 3);
        drop((served, held.take()));
        while !settle(&mut tasks).is_empty() {}
        assert_eq!((tasks.len(), pool.waiter_count(), pool.free_count()), (0, 0, 3));
        played
    });
}

#[test]
fn the_last_two_drops_free_a_shared_block_once() {
    at_each_step(|at| {
        let pool = AsyncPool::<u8, 1>::new();
        let first = AsyncBox::share(pool.try_alloc(0).unwrap());
        let second = within(1, || first.clone());
        let drop_and_take = || {
            within(1 + free_limit(16), || drop(second));
            pool.try_alloc(0).ok()
        };
        let ((), taken) = interrupt(at, || drop(first), drop_and_take);
        assert_eq!(pool.free_count() + taken.iter().flatten().count(), 1);
        taken.is_some()
    });
}

#[test]
fn with_nobody_waiting_a_pair_is_three_updates() {
    let pool = AsyncPool::<u8, 8>::new();
    let pair = || steps::count(usize::MAX, || drop(Task::new(pool.alloc(0)).poll())).1.updates;
    assert_eq!([pair(), pair()], [3, 3]);
}
