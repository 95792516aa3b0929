//! `AsyncPool` against a set of free indices and a queue of tasks.

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::ptr;

use tensorheap::{AsyncBox, AsyncPool, AsyncPoolRef, Pool, PoolArc};

use crate::task::Task;

/// A pool with fewer `WAITERS` has to add seats.
pub const MAX_TASKS: usize = 12;

/// The numbers are reserves, or pick a task or a handle.
#[derive(Clone, Debug)]
pub enum Op {
    Spawn(usize),
    TryAlloc(usize),
    Poll(usize),
    PollWithNewWaker(usize),
    Cancel(usize),
    Clone(usize),
    Drop(usize),
    /// Polls woken tasks until all of them sleep.
    Settle,
}

struct Waiter<'a> {
    task: Task<'a, AsyncBox<'a, u8>>,
    end: usize,
    /// The block that the pool must have handed to it.
    granted: Option<usize>,
}

struct Model<'a> {
    pool: AsyncPoolRef<'a, u8>,
    base: usize,
    /// The blocks that have no handle and no task.
    free: BTreeSet<usize>,
    /// In the order of arrival.
    waiters: Vec<Waiter<'a>>,
    handles: Vec<PoolArc<'a, u8>>,
}

impl<'a> Model<'a> {
    fn index_of(&self, block: &u8) -> usize {
        ptr::from_ref(block).addr() - self.base
    }

    fn keep(&mut self, block: AsyncBox<'a, u8>, end: usize, granted: Option<usize>) {
        let index = self.index_of(&block);
        assert!(index < end && granted.map_or_else(|| self.free.remove(&index), |it| it == index));
        self.handles.push(AsyncBox::share(block));
    }

    fn release(&mut self, index: usize) {
        let wants = |waiter: &&mut Waiter| waiter.granted.is_none() && index < waiter.end;
        match self.waiters.iter_mut().find(wants) {
            Some(oldest) => {
                assert!(oldest.task.is_woken());
                oldest.granted = Some(index);
            }
            None => assert!(self.free.insert(index)),
        }
    }

    fn poll(&mut self, at: usize, with_new_waker: bool) {
        let Waiter { task, end, granted } = &mut self.waiters[at];
        let (end, granted) = (*end, *granted);
        match if with_new_waker { task.poll_with_new_waker() } else { task.poll() } {
            Some(block) => {
                self.waiters.remove(at);
                self.keep(block, end, granted);
            }
            None => assert!(granted.is_none() && !self.has_free_below(end)),
        }
    }

    fn has_free_below(&self, end: usize) -> bool {
        self.free.first().is_some_and(|&index| index < end)
    }

    fn settle(&mut self) {
        for polls in 0.. {
            let Some(at) = self.waiters.iter().position(|it| it.task.is_woken()) else { break };
            assert!(polls < MAX_TASKS, "the tasks keep waking each other");
            self.poll(at, false);
        }
        assert!(!self.waiters.iter().any(|it| self.has_free_below(it.end)), "a wake was lost");
        assert_eq!(self.pool.free_count(), self.free.len());
    }

    fn apply(&mut self, op: &Op) {
        let (blocks, tasks, handles) =
            (self.pool.capacity(), self.waiters.len(), self.handles.len());
        match *op {
            Op::Spawn(reserve) if tasks < MAX_TASKS => {
                let reserve = reserve % blocks;
                let task = Task::new(self.pool.alloc_leaving(reserve, 0));
                self.waiters.push(Waiter { task, end: blocks - reserve, granted: None });
                self.poll(tasks, false);
            }
            Op::TryAlloc(reserve) => {
                let end = blocks.saturating_sub(reserve);
                match self.pool.try_alloc_leaving(reserve, 0) {
                    Ok(block) => self.keep(block, end, None),
                    Err(_) => assert!(!self.has_free_below(end)),
                }
            }
            Op::Poll(pick) if tasks > 0 => self.poll(pick % tasks, false),
            Op::PollWithNewWaker(pick) if tasks > 0 => self.poll(pick % tasks, true),
            Op::Cancel(pick) if tasks > 0 => {
                let granted = self.waiters.remove(pick % tasks).granted;
                granted.into_iter().for_each(|index| self.release(index));
            }
            Op::Clone(pick) if handles > 0 => {
                self.handles.push(self.handles[pick % handles].clone())
            }
            Op::Drop(pick) if handles > 0 => {
                let handle = self.handles.swap_remove(pick % handles);
                let index = self.index_of(&handle);
                let others = self.handles.iter().filter(|it| self.index_of(it) == index).count();
                assert_eq!(PoolArc::handle_count(&handle), others + 1);
                drop(handle);
                if others == 0 {
                    self.release(index);
                }
            }
            Op::Settle => self.settle(),
            _ => {}
        }
        assert_eq!(self.pool.waiter_count(), self.waiters.len());
        assert!(self.waiters.iter().all(|it| it.task.is_woken() == it.granted.is_some()));
    }
}

pub fn check<const N: usize, const WAITERS: usize>(ops: &[Op]) {
    let mut storage = [MaybeUninit::<u8>::uninit(); N];
    let base = storage.as_ptr().addr();
    let pool = AsyncPool::<u8, N, WAITERS, _>::from_pool(Pool::with_storage(&mut storage));
    let (free, waiters, handles) = ((0..N).collect(), Vec::new(), Vec::new());
    let mut model = Model { pool: pool.to_ref(), base, free, waiters, handles };
    (4..N).for_each(|_| model.apply(&Op::TryAlloc(0)));
    ops.iter().for_each(|op| model.apply(op));

    // Once the handles go, every task gets its block and every block comes back.
    model.settle();
    while !model.handles.is_empty() {
        model.apply(&Op::Drop(0));
        model.settle();
    }
    assert_eq!((model.waiters.len(), pool.free_count()), (0, N));
}
