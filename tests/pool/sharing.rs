//! `PoolArc`, `SharedPool` and `PoolRef`.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::rc::Rc;

use tensorheap::{AsyncBox, AsyncPool, FromRawError, Pool, PoolArc, PoolBox, PoolRef, SharedPool};
use test_support::task::Task;

#[test]
fn the_last_of_many_handles_drops_the_value_and_frees_the_block() {
    let (pool, value) = (SharedPool::<Rc<()>, 1>::new(), Rc::new(()));
    let boxed = pool.alloc(value.clone()).unwrap();
    let address = ptr::from_ref(&*boxed);
    let mut handles = vec![pool.share(boxed).unwrap(); if cfg!(miri) { 300 } else { 70_000 }];
    assert_eq!(PoolArc::handle_count(&handles[0]), handles.len());
    assert!(PoolArc::get_mut(&mut handles[0]).is_none());
    handles.truncate(1);
    assert!(ptr::eq(PoolArc::get_mut(&mut handles[0]).unwrap(), address));
    assert_eq!((Rc::strong_count(&value), pool.free_count()), (2, 0));
    drop(handles);
    assert_eq!((Rc::strong_count(&value), pool.free_count()), (1, 1));
}

#[test]
fn only_the_last_handle_gets_the_value() {
    let pool = SharedPool::<String, 2000>::new();
    let first = pool.alloc_shared("shared".into()).unwrap();
    assert_eq!([first.clone(), first].map(PoolArc::into_inner), [None, Some("shared".into())]);
    assert_eq!(pool.free_count(), 2000);
}

/// The values take no room, so their addresses are the same in both pools.
#[test]
fn a_box_from_another_pool_is_handed_back() {
    let [pool, other] = [SharedPool::<(), 1>::new(), SharedPool::new()];
    let boxed = pool.share(other.alloc(()).unwrap()).unwrap_err();
    drop(other.share(boxed).unwrap());
    assert_eq!((pool.free_count(), other.free_count()), (1, 1));
}

#[test]
fn a_block_reaches_a_waiting_task_even_if_its_value_panics() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }
    let pool = AsyncPool::<Bomb, 1>::new();
    let drops: [fn(AsyncBox<Bomb>); 2] = [|it| drop(it), |it| drop(AsyncBox::share(it).clone())];
    for drop_it in drops {
        let boxed = pool.try_alloc(Bomb).unwrap();
        let mut task = Task::waiting(pool.alloc_uninit());
        assert!(catch_unwind(AssertUnwindSafe(|| drop_it(boxed))).is_err());
        assert!(task.poll_if_woken().is_some());
    }
}

#[test]
fn one_function_serves_pools_of_any_size() {
    fn exercise(pool: PoolRef<u32>) {
        let flood = Vec::from_iter(std::iter::from_fn(|| pool.alloc_leaving(1, 7).ok()));
        let raw = PoolBox::into_raw(pool.alloc(8).unwrap());
        assert_eq!((flood.len() + 1, pool.alloc(9).unwrap_err().0), (pool.capacity(), 9));
        // SAFETY: it came from `into_raw`, and is refused after that.
        let reclaim = || unsafe { pool.from_raw(raw) }.map(PoolBox::into_inner);
        assert_eq!([reclaim(), reclaim()], [Ok(8), Err(FromRawError::NotRaw)]);
        assert_eq!((pool.free_count(), pool.min_free()), (1, 0));
    }
    exercise(Pool::<u32, 3>::new().to_ref());
    exercise(Pool::<u32, 1100>::new().to_ref());
    exercise(SharedPool::<u32, 70>::new().to_ref());
}
