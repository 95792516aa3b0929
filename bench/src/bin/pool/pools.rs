//! The pools under test, each as a function from an item to a handle that frees it on drop.

use std::cell::UnsafeCell;
use std::ops::Deref;

use crossbeam_queue::ArrayQueue;
use heapless::pool::boxed::BoxBlock;
use sharded_slab::Slab;
use spinning_top::Spinlock;

use crate::{CAPACITY, Item};

pub trait Held {
    fn item(&self) -> Item;
}

impl<T: Deref<Target = Item>> Held for T {
    fn item(&self) -> Item {
        **self
    }
}

pub fn ours() -> impl Fn(Item) -> Option<tensorheap::PoolBox<'static, Item>> {
    static POOL: tensorheap::Pool<Item, CAPACITY> = tensorheap::Pool::new();
    |item| POOL.alloc(item).ok()
}

heapless::box_pool!(Boxes: Item);

/// A Treiber stack with a tagged pointer: on 64-bit targets, a 128-bit CAS from portable-atomic.
pub fn heapless() -> impl Fn(Item) -> Option<heapless::pool::boxed::Box<Boxes>> {
    for block in Vec::from_iter((0..CAPACITY).map(|_| BoxBlock::new())).leak() {
        Boxes.manage(block);
    }
    |item| Boxes.alloc(item).ok()
}

pub fn array_queue() -> impl Fn(Item) -> Option<Slot<ArrayQueue<u32>>> {
    indexed(ArrayQueue::new(CAPACITY))
}

pub fn spin_list() -> impl Fn(Item) -> Option<Slot<Spinlock<List>>> {
    indexed(Spinlock::new(List { head: List::END, next: [List::END; CAPACITY] }))
}

/// Grows on demand, with a shard per thread.
pub fn sharded_slab() -> impl Fn(Item) -> Option<SlabKey> {
    let slab: &Slab<Item> = Box::leak(Box::default());
    move |item| slab.insert(item).map(|key| SlabKey { slab, key })
}

pub struct SlabKey {
    slab: &'static Slab<Item>,
    key: usize,
}

impl Held for SlabKey {
    fn item(&self) -> Item {
        *self.slab.get(self.key).expect("a live key")
    }
}

impl Drop for SlabKey {
    fn drop(&mut self) {
        self.slab.remove(self.key);
    }
}

/// A set of free indices, which gives each one to a single taker at a time.
pub trait Indices: Sync + 'static {
    fn take(&self) -> Option<u32>;
    fn give(&self, index: u32);
}

impl Indices for ArrayQueue<u32> {
    fn take(&self) -> Option<u32> {
        self.pop()
    }

    fn give(&self, index: u32) {
        self.push(index).expect("room for every index");
    }
}

/// A last-in, first-out list, linked by index.
pub struct List {
    head: u32,
    next: [u32; CAPACITY],
}

impl List {
    const END: u32 = u32::MAX;
}

impl Indices for Spinlock<List> {
    fn take(&self) -> Option<u32> {
        let mut list = self.lock();
        let index = list.head;
        list.head = *list.next.get(index as usize)?;
        Some(index)
    }

    fn give(&self, index: u32) {
        let mut list = self.lock();
        list.next[index as usize] = list.head;
        list.head = index;
    }
}

/// Items beside a set of their free indices.
struct Indexed<I> {
    free: I,
    items: Vec<UnsafeCell<Item>>,
}

// SAFETY: only the holder of an index touches its item.
unsafe impl<I: Indices> Sync for Indexed<I> {}

fn indexed<I: Indices>(free: I) -> impl Fn(Item) -> Option<Slot<I>> {
    (0..CAPACITY as u32).for_each(|index| free.give(index));
    let items = (0..CAPACITY).map(|tag| UnsafeCell::new(Item::new(tag))).collect();
    let pool: &Indexed<I> = Box::leak(Box::new(Indexed { free, items }));
    move |item| {
        let index = pool.free.take()?;
        // SAFETY: this index was just taken.
        unsafe { pool.items[index as usize].get().write(item) };
        Some(Slot { pool, index })
    }
}

pub struct Slot<I: Indices> {
    pool: &'static Indexed<I>,
    index: u32,
}

impl<I: Indices> Held for Slot<I> {
    fn item(&self) -> Item {
        // SAFETY: a slot holds its index.
        unsafe { self.pool.items[self.index as usize].get().read() }
    }
}

impl<I: Indices> Drop for Slot<I> {
    fn drop(&mut self) {
        self.pool.free.give(self.index);
    }
}
