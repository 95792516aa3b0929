//! `AsyncPool`: who gets a block, and when.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tensorheap::{AsyncBox, AsyncPool, FromRawError};

use crate::task::{Task, settle};

#[test]
fn a_new_pool_is_all_zeroes_and_as_large_as_its_page_says() {
    static POOL: AsyncPool<(), 32, 3> = AsyncPool::new();
    let words = size_of_val(&POOL) / size_of::<usize>();
    assert_eq!(words, size_of::<tensorheap::Pool<(), 32>>() / size_of::<usize>() + 32 + 3 * 5 + 22);
    // SAFETY: nothing else uses the pool. Its empty wakers have bytes that are never written, which
    // a static has as zeroes.
    #[cfg(not(miri))]
    unsafe {
        let first = (&raw const POOL).cast::<usize>();
        assert!((0..words).all(|word| first.add(word).read_volatile() == 0));
    }
    assert_eq!(size_of::<Option<AsyncBox<u8>>>(), 4 * size_of::<usize>());
}

#[test]
fn blocks_go_to_tasks_in_the_order_of_arrival_and_not_to_a_handler() {
    let pool = AsyncPool::<u32, 1>::new();
    let mut held = pool.try_alloc(0).unwrap();
    let mut tasks = Vec::from_iter((1..=8).map(|value| Task::waiting(pool.alloc(value))));
    for value in 1..=8 {
        drop(held);
        assert_eq!(tasks.iter().filter(|task| task.is_woken()).count(), 1);
        assert!(pool.try_alloc(0).is_err());
        held = settle(&mut tasks).remove(0);
        assert_eq!(*held, value);
    }
}

#[test]
fn a_cancelled_future_passes_on_its_block_and_drops_its_value() {
    let (pool, value) = (AsyncPool::<Arc<()>, 1>::new(), Arc::new(()));
    let held = pool.try_alloc(value.clone()).unwrap();
    let [first, mut second] = [(); 2].map(|()| Task::waiting(pool.alloc(value.clone())));
    drop(held);
    assert!(first.is_woken() && !second.is_woken());
    drop(first);
    drop(second.poll_if_woken().unwrap());
    assert_eq!((pool.free_count(), pool.waiter_count(), Arc::strong_count(&value)), (1, 0, 1));
}

#[test]
fn the_pool_keeps_no_waker_of_a_task_that_has_gone() {
    let pool = AsyncPool::<u8, 1, 1>::new();
    let _held = pool.try_alloc(0).unwrap();
    let [seated, unseated] = [(); 2].map(|()| Task::waiting(pool.alloc(0)));
    assert!(!unseated.cancel_and_see_if_waker_is_kept());
    assert!(!seated.cancel_and_see_if_waker_is_kept());
}

/// Receivers fill the table, and a sender must still get a block of the reserve.
#[test]
fn waiting_honours_the_reserve() {
    let pool = AsyncPool::<&str, 2, 2>::new();
    let (received, sent) = (pool.try_alloc_leaving(1, "").unwrap(), pool.try_alloc("").unwrap());
    let mut tasks = Vec::from_iter((0..5).map(|_| Task::waiting(pool.alloc_leaving(1, "receive"))));
    tasks.push(Task::waiting(pool.alloc("send")));
    drop(sent);
    assert_eq!(Vec::from_iter(settle(&mut tasks).iter().map(|block| **block)), ["send"]);
    assert_eq!((settle(&mut tasks).len(), pool.free_count()), (0, 1));
    drop(received);
    assert_eq!(*settle(&mut tasks)[0], "receive");
    assert!(Task::new(pool.alloc_leaving(2, "never")).poll().is_none());
}

/// A task that kept waking itself would starve the lower-priority tasks that hold the blocks.
#[test]
fn tasks_beyond_the_table_sleep_and_all_get_their_blocks() {
    let (pool, count) = (AsyncPool::<usize, 1, 2>::new(), if cfg!(miri) { 5 } else { 100 });
    let mut held = vec![pool.try_alloc(0).unwrap()];
    let mut tasks = Vec::from_iter((0..count).map(|value| Task::waiting(pool.alloc(value))));
    assert!(!tasks.iter().any(Task::is_woken));
    for _ in 0..count {
        held.clear();
        held = settle(&mut tasks);
        assert_eq!(held.len(), 1);
    }
    assert_eq!((tasks.len(), pool.waiter_count()), (0, 0));
}

/// Each task asks again as soon as it has freed its block, and in each round the executor runs
/// the woken tasks in the same order.
#[test]
#[cfg_attr(miri, ignore = "slow")]
fn no_task_starves_behind_greedy_ones() {
    const TASKS: usize = 12;
    for favours_the_first in [true, false] {
        let (pool, served) =
            (&AsyncPool::<(), 1, 2>::new(), [const { AtomicUsize::new(0) }; TASKS]);
        let greedy = async |served: &AtomicUsize| loop {
            let _block = pool.alloc(()).await;
            served.fetch_add(1, Relaxed);
            yield_once().await;
        };
        let mut tasks = Vec::from_iter(served.iter().map(|it| Task::waiting(greedy(it))));
        let total = || served.iter().map(|it| it.load(Relaxed)).sum::<usize>();
        while total() < 100 * TASKS {
            let mut woken = Vec::from_iter(tasks.iter_mut().filter(|task| task.is_woken()));
            assert!(!woken.is_empty(), "a wake was lost");
            if !favours_the_first {
                woken.reverse();
            }
            woken.into_iter().for_each(|task| _ = task.poll());
        }
        assert!(served.iter().all(|it| it.load(Relaxed) >= 40), "{served:?}");
    }
}

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[test]
fn a_raw_block_comes_back_once_and_then_wakes_a_task() {
    let pool = AsyncPool::<u32, 1>::new();
    let raw = AsyncBox::into_raw(pool.try_alloc(7).unwrap());
    let mut task = Task::waiting(pool.alloc_uninit());
    // SAFETY: it came from `into_raw`, and is refused after that.
    let reclaim = || unsafe { pool.from_raw(raw) }.map(AsyncBox::into_inner);
    assert_eq!([reclaim(), reclaim()], [Ok(7), Err(FromRawError::NotRaw)]);
    assert_eq!(*AsyncBox::write(task.poll_if_woken().unwrap(), 8), 8);
}

#[test]
fn a_future_holds_its_value_once() {
    let pool = AsyncPool::<[u8; 1000], 1>::new();
    assert!(size_of_val(&pool.alloc([0; 1000])) < 1200);
    assert!(size_of_val(&pool.alloc_uninit()) < 200);
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread, AtomicUsize);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.1.fetch_add(1, Relaxed);
            self.0.unpark();
        }
    }
    let unpark = Arc::new(Unpark(thread::current(), AtomicUsize::new(0)));
    let (waker, mut future) = (Waker::from(unpark.clone()), pin!(future));
    loop {
        let wakes = unpark.1.load(Relaxed);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let deadline = Instant::now() + Duration::from_secs(60);
        while unpark.1.load(Relaxed) == wakes {
            assert!(Instant::now() < deadline, "a wake was lost");
            thread::park_timeout(Duration::from_secs(1));
        }
    }
}

#[test]
fn threads_wait_cancel_and_share_under_overload() {
    let (pool, rounds) = (&AsyncPool::<[usize; 4], 2, 2>::new(), if cfg!(miri) { 3 } else { 3000 });
    thread::scope(|scope| {
        for tag in 0..6 {
            scope.spawn(move || {
                for _ in 0..rounds {
                    drop(Task::new(pool.alloc([tag; 4])).poll());
                    let block = AsyncBox::share(block_on(pool.alloc_leaving(tag % 2, [tag; 4])));
                    thread::yield_now();
                    assert_eq!(*block.clone(), [tag; 4]);
                }
            });
        }
    });
    assert_eq!((pool.free_count(), pool.waiter_count()), (2, 0));
}
