//! Calls on the heap and the pools, interrupted at any of their atomic steps, three deep.
#![no_main]

extern crate tensorheap_stepped as tensorheap;

use std::cell::{Cell, RefCell};
use std::iter::from_fn;
use std::mem::MaybeUninit;

use stepped_support::audited::Audited;
use stepped_support::heap::{KIB, layout};
use stepped_support::heap_scene::{Call, PATIENCE, Scene};
use stepped_support::shadow::Shadow;
use tensorheap::{
    Pool, PoolConfig, SizeClasses, TensorBlockPool, TensorMemoryPool, TensorPool, TensorPoolConfig,
    steps,
};
use tensorheap_fuzz::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    let targets =
        [heap, heap, heap, heap, typed::<3>, typed::<130>, typed::<520>, blocks, slots, buffers];
    choices.pick(&targets)(choices);
});

/// Runs `call` until the input ends. The input says where further calls interrupt it.
fn interleave(choices: &Choices, call: &dyn Fn()) {
    fn nest(choices: &Choices, depth: usize, call: &dyn Fn()) {
        let gap = || (depth > 0 && choices.one_in(2)).then(|| choices.scaled(256));
        let (mut next, mut step) = (gap(), 0);
        let hook = |_| {
            if next == Some(step) {
                (0..=choices.below(4)).for_each(|_| nest(choices, depth - 1, call));
                next = gap().map(|gap| step + 1 + gap);
            }
            step += 1;
            assert!(step < PATIENCE, "a call waited for a stopped one");
        };
        steps::with_hook(hook, call);
    }
    while !choices.is_empty() {
        nest(choices, 3, call);
    }
}

/// What no call in progress has.
struct Held<T>(RefCell<Vec<T>>);

impl<T> Held<T> {
    fn new() -> Self {
        Self(RefCell::default())
    }

    fn put(&self, thing: Option<T>) {
        self.0.borrow_mut().extend(thing);
    }

    fn take(&self, choices: &Choices) -> Option<T> {
        let len = self.len();
        (len > 0).then(|| self.0.borrow_mut().swap_remove(choices.below(len)))
    }

    fn len(&self) -> usize {
        self.0.borrow().len()
    }
}

fn heap(choices: &Choices) {
    let (regions, len) = (1 + choices.below(2), choices.pick(&[2, 8, 40, 300, 300]) * KIB);
    Scene::with(regions, len, choices.below(256) as u64, |scene| {
        let new = || layout(1 + choices.scaled(len / 2), 1 << choices.scaled(10));
        let block = || {
            let mut live = scene.live.borrow_mut();
            let index = choices.below(live.len().max(1));
            (!live.is_empty()).then(|| live.swap_remove(index))
        };
        interleave(choices, &|| {
            let call = match choices.below(32) {
                0..12 => block().map(Call::Free),
                12..22 => Some(Call::Allocate(new())),
                22..24 => Some(Call::AllocateWaitFree(new())),
                24..29 => block().map(|block| Call::Reallocate(block, new())),
                29 => Some(Call::Trim),
                30 => Some(Call::Stats),
                _ => return steps::with_hook(|_| (), || scene.check_largest_free_is_served()),
            };
            call.into_iter().for_each(|call| scene.run(call));
        });
    });
}

fn typed<const N: usize>(choices: &Choices) {
    let mut storage = [MaybeUninit::<u8>::uninit(); N];
    let base = storage.as_ptr().addr();
    let (pool, shadow, held) = (Pool::with_storage(&mut storage), Shadow::default(), Held::new());
    (0..N).for_each(|index| shadow.give(index, || ()));
    let take = |reserve| {
        let take = || {
            let block = if reserve == 0 { pool.alloc(0) } else { pool.alloc_leaving(reserve, 0) };
            let block = block.ok()?;
            let index = std::ptr::from_ref::<u8>(&block).addr() - base;
            Some((index, (index, block)))
        };
        shadow.take(|index| index + reserve < N, take)
    };
    (0..N - choices.scaled(N + 1)).for_each(|_| held.put(take(0)));
    interleave(choices, &|| match choices.below(8) {
        0..3 => held.put(take(0)),
        3 => held.put(take(choices.scaled(N))),
        _ => held.take(choices).into_iter().for_each(|(at, block)| shadow.give(at, || drop(block))),
    });
    assert_eq!(pool.free_count() + held.len(), N);
    assert_eq!(Vec::from_iter(from_fn(|| take(0))).len() + held.len(), N);
}

fn blocks(choices: &Choices) {
    let initial_blocks = 1 + choices.scaled(70);
    let max_blocks = initial_blocks + choices.below(4);
    let config = PoolConfig { initial_blocks, block_size: 8, max_blocks, allow_growth: true };
    let (backing, shadow) = (Audited::default(), Shadow::default());
    let pool = TensorBlockPool::new_in(config, &backing).unwrap();
    (0..max_blocks).for_each(|index| shadow.give(index, || ()));
    let (held, reserved, index) = (Held::new(), Held::new(), |id: u64| id as u32 as usize);
    let mark = |&id: &u64| pool.access(id).unwrap().copy_from_slice(&id.to_le_bytes());
    let allocate = || {
        let take = || pool.allocate("owner").ok().map(|id| (index(id), id));
        shadow.take(|_| true, take).inspect(mark)
    };
    (0..initial_blocks - choices.scaled(initial_blocks + 1)).for_each(|_| held.put(allocate()));
    interleave(choices, &|| match choices.below(12) {
        0..4 => held.put(allocate()),
        4..8 => held.take(choices).into_iter().for_each(|id| {
            assert_eq!(*pool.access(id).unwrap(), id.to_le_bytes());
            shadow.give(index(id), || pool.deallocate(id).unwrap());
            assert!(pool.deallocate(id).is_err(), "a stale id freed a block");
        }),
        8 => {
            let at = choices.below(initial_blocks);
            let reserve = || pool.reserve(at as u64, "owner").ok().map(|()| (at, at as u64));
            reserved.put(shadow.take(|index| index == at, reserve));
        }
        9 => reserved.take(choices).into_iter().for_each(|id| {
            shadow.give(index(id), || pool.release_reservation(id).unwrap());
        }),
        10 => {
            let id = reserved.take(choices).map(|id| pool.allocate_reserved(id).unwrap());
            held.put(id.inspect(mark));
        }
        _ => {
            let block = pool.get_block(choices.below(initial_blocks) as u64).unwrap();
            let is_taken = block.status != tensorheap::BlockStatus::Free;
            assert_eq!(block.owner.as_deref(), is_taken.then_some("owner"));
        }
    });
    let stats = pool.block_stats();
    assert_eq!((stats.allocated_blocks, stats.reserved_blocks), (held.len(), reserved.len()));
    assert_eq!(from_fn(allocate).count() + held.len() + reserved.len(), max_blocks);
}

fn slots(choices: &Choices) {
    let (backing, classes) = (Audited::default(), SizeClasses::new([8, 16, 32, 64], 8).unwrap());
    let (max_slots, held) = (1 + choices.scaled(70), Held::new());
    let pool = TensorMemoryPool::with_classes_in(max_slots, classes, &backing).unwrap();
    let allocate = |bytes| {
        let id = pool.allocate(bytes, 0)?;
        pool.access(id).unwrap()[..8].copy_from_slice(&id.to_le_bytes());
        Some((id, bytes))
    };
    let free = |(id, bytes): (u64, u64)| {
        let guard = pool.access(id).unwrap();
        assert_eq!((&guard[..8], guard.len()), (&id.to_le_bytes()[..], bytes as usize));
        drop(guard);
        assert!(pool.deallocate(id, choices.below(4) as u64) && !pool.deallocate(id, 0));
    };
    interleave(choices, &|| match choices.below(10) {
        0..4 => held.put(allocate(8 << choices.below(4))),
        4..8 => held.take(choices).into_iter().for_each(free),
        8 => pool.evict_idle(3, choices.below(4) as u64),
        _ => assert!(pool.slots().count() <= max_slots),
    });
    assert_eq!(pool.stats().in_use_slots, held.len());
    held.0.borrow_mut().extend(from_fn(|| allocate(8)));
    assert_eq!(held.len(), max_slots);
    from_fn(|| held.take(choices)).for_each(free);
    pool.evict_idle(3, 0);
    assert_eq!(backing.live_blocks(), 1, "only the table is left");
}

fn buffers(choices: &Choices) {
    let (max_per_bucket, max_idle_bytes) = (choices.below(5), 256 * choices.below(12));
    let config =
        TensorPoolConfig { max_per_bucket, max_idle_bytes, max_size_bytes: 512, alignment: 8 };
    let backing = Audited::with_budget(256 * (1 + choices.below(64)));
    let (pool, held, tags) = (TensorPool::new_in(config, &backing), Held::new(), Cell::new(0_u8));
    let acquire = || {
        let mut buffer = pool.acquire(256 << choices.below(3)).ok()?;
        let tag = tags.replace(tags.get().wrapping_add(1));
        buffer.resize(8, tag).unwrap();
        Some((buffer, tag))
    };
    let release = |(buffer, tag): (tensorheap::PooledBuffer, u8)| assert_eq!(*buffer, [tag; 8]);
    interleave(choices, &|| match choices.below(10) {
        0..4 => held.put(acquire()),
        4..8 => held.take(choices).into_iter().for_each(release),
        8 => pool.prune(choices.below(3)),
        _ => {
            let stats = pool.stats();
            assert_eq!(stats.total_acquired, stats.total_allocs + stats.total_reuses);
            assert!(stats.total_released <= stats.total_acquired);
            assert!(stats.total_bytes_pooled <= max_idle_bytes as u64);
        }
    });
    from_fn(|| held.take(choices)).for_each(release);
    let stats = pool.stats();
    assert_eq!(stats.total_released, stats.total_acquired);
    assert_eq!(stats.total_bytes_pooled, backing.live_bytes() as u64);
    assert!((0..2).all(|bucket| pool.pool_depth(bucket) <= max_per_bucket));
}
