//! `AsyncPool`: who gets a block, and when.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tensorheap::pool::{AsyncBox, AsyncPool, FromRawError, WaitError, Waiter};
use test_support::task::{Task, settle};

#[test]
fn a_new_pool_is_all_zeroes_and_as_large_as_its_page_says() {
    static POOL: AsyncPool<(), 32, 3> = AsyncPool::new();
    let words = size_of_val(&POOL) / size_of::<usize>();
    assert_eq!(words, size_of::<tensorheap::Pool<(), 32>>() / size_of::<usize>() + 32 + 3 * 5 + 26);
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
    let [first, second] = [(); 2].map(|()| Task::waiting(pool.alloc(0)));
    assert!(!second.cancel_and_see_if_waker_is_kept());
    assert!(!first.cancel_and_see_if_waker_is_kept());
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
}

#[test]
fn a_reserve_of_the_whole_pool_is_an_error() {
    let pool = AsyncPool::<u32, 4>::new();
    for reserve in [4, 5, usize::MAX] {
        let error = block_on(pool.alloc_leaving(reserve, 7)).unwrap_err();
        assert_eq!((error, error.into_inner()), (WaitError::ReserveTooLarge(7), 7));
    }
    assert_eq!(*block_on(pool.alloc_leaving(3, 7)).unwrap(), 7);
}

/// Every other task has wakers that never match.
#[test]
fn a_crowd_is_served_in_order_with_one_wake_each() {
    let (pool, count) = (AsyncPool::<usize, 1, 2>::new(), if cfg!(miri) { 8 } else { 1000 });
    let mut held = pool.try_alloc(0).unwrap();
    let mut tasks = Vec::from_iter((0..count).map(|value| {
        let task = Task::waiting(pool.alloc(value));
        if value % 2 == 0 { task } else { task.with_fresh_wakers() }
    }));
    assert!(tasks.iter_mut().all(|task| task.poll().is_none()));
    for value in 0..count {
        assert!(!tasks.iter().any(Task::is_woken));
        drop(held);
        held = tasks.remove(0).poll_if_woken().unwrap();
        assert_eq!(*held, value);
    }
    assert_eq!(pool.waiter_count(), 0);
}

#[test]
fn futures_that_are_never_polled_again_hold_up_no_wake() {
    let pool = AsyncPool::<u8, 3, 1>::new();
    let [_bulk, reserved @ ..] = [(); 3].map(|()| pool.try_alloc(0).unwrap());
    let set_aside = |reserve| Task::waiting(pool.alloc_leaving(reserve, 0));
    let _before = ([2; 8].map(set_aside), set_aside(0));
    let mut reply = Task::waiting(pool.alloc(0));
    let _after = [0; 2].map(set_aside);
    drop(reserved);
    assert!(reply.poll_if_woken().is_some());
}

thread_local! {
    static IS_OUT_OF_MEMORY: Cell<bool> = const { Cell::new(false) };
}

/// Refuses the requests of a thread that has set [`IS_OUT_OF_MEMORY`].
struct Refusing;

#[global_allocator]
static ALLOCATOR: Refusing = Refusing;

// SAFETY: the memory is the system allocator's.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        if IS_OUT_OF_MEMORY.get() { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) };
    }
}

/// The Embassy image checks the limit of a build without `alloc`.
#[test]
fn a_task_for_which_there_is_no_room_learns_of_it_at_once() {
    let pool = AsyncPool::<u8, 1, 2>::new();
    let _held = pool.try_alloc(0).unwrap();
    let mut tasks = Vec::from_iter((0..2 + 4).map(|_| Task::waiting(pool.alloc(0))));
    let without_memory = || {
        IS_OUT_OF_MEMORY.set(true);
        let polled = pin!(pool.alloc(7)).poll(&mut Context::from_waker(Waker::noop()));
        IS_OUT_OF_MEMORY.set(false);
        polled.map_ok(drop)
    };
    assert_eq!(without_memory(), Poll::Ready(Err(WaitError::TooManyWaiters(7))));
    assert_eq!(pool.waiter_count(), 6);
    tasks.remove(3);
    assert_eq!(without_memory(), Poll::Pending);
}

/// Runs a function when it is woken.
struct OnWake<F>(F);

impl<F: Fn() + Send + Sync + 'static> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn wait_with(waiter: &mut Waiter<u8>, waker: &Arc<impl Wake + Send + Sync + 'static>) {
    assert!(waiter.poll_alloc(&mut Context::from_waker(&waker.clone().into())).is_pending());
}

#[test]
fn wakes_that_drop_their_tasks_do_not_nest() {
    static POOL: AsyncPool<u8, 1> = AsyncPool::new();
    static DEPTH: AtomicUsize = AtomicUsize::new(0);
    let held = POOL.try_alloc(0).unwrap();
    for _ in 0..if cfg!(miri) { 3 } else { 200 } {
        let task = Arc::new(Mutex::new(Some(POOL.alloc_uninit())));
        let cancelled = task.clone();
        let shut_down = Arc::new(OnWake(move || {
            assert_eq!(DEPTH.fetch_add(1, Relaxed), 0);
            *cancelled.lock().unwrap() = None;
            DEPTH.fetch_sub(1, Relaxed);
        }));
        wait_with(task.lock().unwrap().as_mut().unwrap(), &shut_down);
    }
    let mut healthy = Task::waiting(POOL.alloc(7));
    drop(held);
    assert_eq!((healthy.poll_if_woken().as_deref(), POOL.waiter_count()), (Some(&7), 0));
}

#[test]
fn a_wake_that_panics_loses_no_block_and_no_seat() {
    static POOL: AsyncPool<u8, 1, 1> = AsyncPool::new();
    static TASK: Mutex<Option<Waiter<u8>>> = Mutex::new(None);
    for cancels_first in [false, true].repeat(6) {
        let shut_down = Arc::new(OnWake(move || {
            TASK.lock().unwrap().take_if(|_| cancels_first);
            resume_unwind(Box::new(()))
        }));
        let held = POOL.try_alloc(0).unwrap();
        wait_with(TASK.lock().unwrap().insert(POOL.alloc_uninit()), &shut_down);
        let mut healthy = Task::waiting(POOL.alloc(0));
        assert!(catch_unwind(AssertUnwindSafe(|| drop(held))).is_err());
        TASK.lock().unwrap().take();
        assert!(healthy.poll_if_woken().is_some());
        assert!(cancels_first || Arc::strong_count(&shut_down) == 1);
    }
}

#[test]
fn a_stored_waiter_keeps_its_turn_between_polls_and_serves_again() {
    let (pool, context) = (AsyncPool::<u8, 1>::new(), &mut Context::from_waker(Waker::noop()));
    let mut waiter = pool.alloc_uninit();
    for _ in 0..3 {
        let held = waiter.poll_alloc(context);
        assert!(matches!(held, Poll::Ready(Ok(_))) && pool.waiter_count() == 0);
        assert!(waiter.poll_alloc(context).is_pending());
        let later = Task::waiting(pool.alloc(0));
        assert!(waiter.poll_alloc(context).is_pending());
        drop(held);
        assert!(!later.is_woken());
    }
    let mut next = Task::waiting(pool.alloc(0));
    waiter.cancel();
    assert!(next.poll_if_woken().is_some());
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
        let greedy = async |served: &AtomicUsize| -> Result<(), WaitError> {
            loop {
                let _block = pool.alloc(()).await?;
                served.fetch_add(1, Relaxed);
                yield_once().await;
            }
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
        assert!(served.iter().all(|it| it.load(Relaxed) >= 99), "{served:?}");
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
                    let block =
                        AsyncBox::share(block_on(pool.alloc_leaving(tag % 2, [tag; 4])).unwrap());
                    thread::yield_now();
                    assert_eq!(*block.clone(), [tag; 4]);
                }
            });
        }
    });
    assert_eq!((pool.free_count(), pool.waiter_count()), (2, 0));
}
