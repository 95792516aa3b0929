//! `Pool` against a set of free indices.

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::{ptr, thread};

use tensorheap::{Pool, PoolBox};

#[derive(Clone, Debug)]
pub enum Op {
    /// Takes up to `count` blocks, outside a reserve of this many 256ths.
    Take {
        count: usize,
        reserve: usize,
    },
    Drop {
        count: usize,
        stride: usize,
    },
    ThroughRaw(usize),
}

pub fn check<const N: usize>(ops: &[Op]) {
    let mut storage = [MaybeUninit::<usize>::uninit(); N];
    let base = storage.as_ptr().addr();
    let index_of = |block: &usize| (ptr::from_ref(block).addr() - base) / size_of::<usize>();
    let pool = Pool::with_storage(&mut storage);
    let mut free: BTreeSet<usize> = (0..N).collect();
    let mut held: Vec<PoolBox<usize>> = Vec::new();

    let mut min_free = N;
    let is_flat = N <= if usize::BITS == 64 { 511 } else { 1024 };

    let mut apply = |op: &Op| {
        match *op {
            Op::Take { count, reserve } => {
                let reserve = reserve * N / 256;
                for _ in 0..count {
                    let taken =
                        if reserve == 0 { pool.alloc(0) } else { pool.alloc_leaving(reserve, 0) };
                    let Ok(mut block) = taken else {
                        assert_eq!(free.range(..N.saturating_sub(reserve)).next(), None);
                        break;
                    };
                    *block = index_of(&block);
                    assert!(free.remove(&block) && *block + reserve < N);
                    held.push(block);
                }
            }
            Op::Drop { count, stride } => {
                for step in 0..count.min(held.len()) {
                    let block = held.swap_remove(step * stride % held.len());
                    assert_eq!(*block, index_of(&block));
                    free.insert(*block);
                }
            }
            Op::ThroughRaw(_) if held.is_empty() => {}
            Op::ThroughRaw(pick) => {
                let raw = PoolBox::into_raw(held.swap_remove(pick % held.len()));
                // SAFETY: it came from `into_raw`.
                held.push(unsafe { pool.from_raw(raw) }.unwrap());
            }
        }
        assert_eq!(pool.free_count(), free.len());
        min_free = min_free.min(free.len());
        assert!(pool.min_free() == min_free || !is_flat && pool.min_free() < min_free);
    };
    // Threads with stacks of different sizes use different shards.
    for (turn, ops) in ops.chunks(10).enumerate() {
        let thread = thread::Builder::new().stack_size((256 + 48 * turn) << 10);
        thread::scope(|scope| drop(thread.spawn_scoped(scope, || ops.iter().for_each(&mut apply))));
    }
}
