//! Counts the instructions of `Pool` and of heapless's pool, with blocks of one word.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hint::black_box;

use heapless::pool::boxed::BoxBlock;
use semihosting::println;
use tensorheap::Pool;
use workload::Random;

use crate::clock::count;

const CALLS: u32 = 8192;

#[inline(never)]
fn counted_take<B>(take: impl Fn() -> Option<B>) -> Option<B> {
    take()
}

#[inline(never)]
fn counted_give<B>(block: B) {
    drop(block);
}

/// `batch` fills the pool and empties it. `random` takes or gives back a random one of its blocks.
fn measure<B>(name: &str, len: usize, take: impl Fn() -> Option<B> + Copy) {
    for load in ["batch", "random"] {
        let mut live: Vec<Option<B>> = (0..len).map(|_| None).collect();
        let (mut random, mut total, mut worst) = (Random::new(7), 0, 0);
        for call in 0..CALLS as usize {
            let slot = &mut live[if load == "batch" { call % len } else { random.below(len) }];
            let spent = match slot.take() {
                Some(block) => count(|| counted_give(block)).1,
                None => {
                    let (block, spent) = count(|| counted_take(take));
                    *slot = Some(black_box(block).expect("the pool has room"));
                    spent
                }
            };
            (total, worst) = (total + spent, worst.max(spent));
        }
        println!("mean/{name}/{len}/{load} {}", total / CALLS);
        println!("worst/{name}/{len}/{load} {worst}");
    }
}

macro_rules! compare {
    ($($len:literal),*) => {$({
        static OURS: Pool<u32, $len> = Pool::new();
        heapless::box_pool!(Theirs: u32);
        for _ in 0..$len {
            Theirs.manage(Box::leak(Box::new(BoxBlock::new())));
        }
        measure("pool", $len, || OURS.alloc(0).ok());
        measure("heapless_pool", $len, || Theirs.alloc(0).ok());
    })*};
}

pub fn compare() {
    compare!(32, 256, 1024);
}
