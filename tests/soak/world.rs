//! The allocators, and a table of blocks that any thread or handler may free.
//!
//! [`Table::act`] is safe in a signal handler: it never waits, and never calls the system allocator.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tensorheap::{
    DefaultHeapOptions, Heap, Pool, PoolBox, PoolConfig, PooledBuffer, SizeClasses,
    TensorBlockPool, TensorMemoryPool, TensorPool, TensorPoolConfig,
};
use test_support::heap::{self, Memory, Rng};

use crate::owners::Owners;

type Block<'a> = heap::Block<'a, 0, DefaultHeapOptions>;
type Packet = [u8; PACKET];

const PACKET: usize = 24;
const PACKETS: usize = 70;
const BLOCKS: PoolConfig =
    PoolConfig { initial_blocks: 4, block_size: 128, max_blocks: 40, allow_growth: true };
const SLOTS: usize = 24;
const SLOT_SIZES: [usize; 4] = [64, 128, 256, 512];
const IDLE_BYTES: usize = 8192;

#[derive(Clone, Copy)]
pub struct Load {
    pub largest_request: usize,
    /// The most blocks that are out at once.
    pub slots: usize,
    /// The most bytes of the heap to use, with all that the pools may keep.
    pub budget: Option<usize>,
}

pub struct Pools<'a> {
    typed: Pool<Packet, PACKETS>,
    blocks: TensorBlockPool<'a, Heap>,
    slots: TensorMemoryPool<'a, Heap>,
    cache: TensorPool<'a, Heap>,
}

impl<'a> Pools<'a> {
    pub fn new(heap: &'a Heap, max_size_bytes: usize) -> Self {
        let classes = SizeClasses::new(SLOT_SIZES, 16).unwrap();
        let cache = TensorPoolConfig {
            max_per_bucket: 4,
            max_idle_bytes: IDLE_BYTES,
            max_size_bytes,
            alignment: 64,
        };
        Self {
            typed: Pool::new(),
            blocks: TensorBlockPool::new_in(BLOCKS, heap).unwrap(),
            slots: TensorMemoryPool::with_classes_in(SLOTS, classes, heap).unwrap(),
            cache: TensorPool::new_in(cache, heap),
        }
    }

    /// Checks that every block has come back.
    pub fn check_idle(&self) {
        let all = Vec::from_iter(std::iter::from_fn(|| self.typed.alloc_uninit().ok()));
        assert_eq!(all.len(), PACKETS);
        let blocks = self.blocks.block_stats();
        assert_eq!(blocks.free_blocks, blocks.total_blocks);
        assert_eq!(blocks.total_allocations, blocks.total_deallocations);
        assert_eq!(self.slots.stats().in_use_slots, 0);
        assert_eq!(self.slots.total_allocations(), self.slots.total_deallocations());
        assert_eq!(self.cache.stats().total_acquired, self.cache.stats().total_released);
    }
}

/// A block, and the byte that it is filled with.
enum Held<'a> {
    Heap(Block<'a>),
    Typed(PoolBox<'a, Packet>, u8),
    Block(u64, u8),
    Slot(u64, u8),
    Buffer(PooledBuffer<'a>, u8),
}

pub struct Table<'a> {
    heap: &'a Heap,
    pools: &'a Pools<'a>,
    load: Load,
    owners: Owners,
    /// Only ever tried, so nobody waits.
    slots: Vec<Mutex<Option<Held<'a>>>>,
    /// What is left of the budget.
    credit: AtomicUsize,
    pub pool_refusals: AtomicUsize,
}

fn addresses(start: *const u8, len: usize) -> Range<usize> {
    start.addr()..start.addr() + len
}

impl<'a> Table<'a> {
    pub fn new(memory: &Memory, heap: &'a Heap, pools: &'a Pools<'a>, load: Load) -> Self {
        let growth = BLOCKS.max_blocks * BLOCKS.block_size + SLOTS * SLOT_SIZES[3] + IDLE_BYTES;
        let credit = load.budget.map_or(usize::MAX, |bytes| bytes - heap.stats().used - growth);
        Self {
            heap,
            pools,
            load,
            owners: Owners::new(memory.addresses()),
            slots: (0..load.slots).map(|_| Mutex::new(None)).collect(),
            credit: AtomicUsize::new(credit),
            pool_refusals: AtomicUsize::new(0),
        }
    }

    /// Fills, resizes or frees one slot, or now and then tidies up.
    pub fn act(&self, rng: &mut Rng) {
        match rng.below(2000) {
            // A heap with room must serve every request without help.
            0 if self.load.budget.is_none() => return self.heap.trim(),
            1 => return self.pools.slots.evict_idle(0, 0),
            2 => return self.pools.cache.prune(1),
            3 => return assert!(self.pools.cache.stats().total_bytes_pooled <= IDLE_BYTES as u64),
            _ => {}
        }
        let Ok(mut slot) = self.slots[rng.below(self.slots.len())].try_lock() else { return };
        match slot.take() {
            None => *slot = self.allocate(rng),
            Some(Held::Heap(block)) if rng.below(3) == 0 => *slot = Some(self.resize(block, rng)),
            Some(held) => self.free(held),
        }
    }

    pub fn clear(&self) {
        let held = self.slots.iter().filter_map(|slot| slot.lock().unwrap().take());
        held.for_each(|held| self.free(held));
    }

    fn taken(&self, layout: std::alloc::Layout) -> usize {
        let capacity = self.heap.regions().map(|region| region.addresses().len()).sum();
        heap::taken::<tensorheap::DefaultHeapOptions>(layout, capacity)
    }

    fn spend(&self, bytes: usize) -> bool {
        self.credit.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }

    fn refund(&self, bytes: usize) {
        self.credit.fetch_add(bytes, Relaxed);
    }

    fn allocate(&self, rng: &mut Rng) -> Option<Held<'a>> {
        let (Pools { typed, blocks, slots, cache }, tag) = (self.pools, rng.below(256) as u8);
        let (layout, kind) = (rng.layout(self.load.largest_request), rng.below(16));
        let fill = |bytes: &mut [u8]| {
            self.owners.take(addresses(bytes.as_ptr(), bytes.len()));
            bytes.fill(tag);
        };
        let held = match kind {
            0 | 1 => typed.alloc([tag; PACKET]).ok().map(|packet| Held::Typed(packet, tag)),
            2 => blocks.allocate("soak").ok().map(|id| {
                fill(&mut blocks.access(id).unwrap());
                Held::Block(id, tag)
            }),
            3 => slots.allocate(1 + rng.below(SLOT_SIZES[3]) as u64, 0).map(|id| {
                fill(&mut slots.access(id).unwrap());
                Held::Slot(id, tag)
            }),
            4 | 5 => {
                let most = layout.size().next_power_of_two().max(256);
                self.spend(most).then_some(())?;
                let buffer = cache.acquire(layout.size()).inspect_err(|_| self.refund(most));
                buffer.ok().map(|mut buffer| {
                    self.refund(most - buffer.capacity());
                    buffer.resize(buffer.capacity(), 0).unwrap();
                    fill(&mut buffer);
                    Held::Buffer(buffer, tag)
                })
            }
            _ => {
                let bytes = self.taken(layout);
                self.spend(bytes).then_some(())?;
                // A wait-free request may give up however much room there is.
                let block = match kind {
                    6 if self.load.budget.is_none() => Block::wait_free(self.heap, layout),
                    _ => Block::new(self.heap, layout),
                };
                let block = block.inspect_err(|_| self.refund(bytes)).ok()?;
                self.owners.take(block.addresses());
                Some(Held::Heap(block))
            }
        };
        if held.is_none() {
            self.pool_refusals.fetch_add(1, Relaxed);
        }
        held
    }

    fn resize(&self, mut block: Block<'a>, rng: &mut Rng) -> Held<'a> {
        let new = rng.layout(self.load.largest_request);
        let (before, after) = (block.addresses().len(), self.taken(new));
        if self.spend(after) {
            self.owners.give(block.addresses());
            self.refund(if block.resize(new).is_ok() { before } else { after });
            self.owners.take(block.addresses());
        }
        Held::Heap(block)
    }

    fn free(&self, held: Held<'a>) {
        let Pools { blocks, slots, .. } = self.pools;
        let check = |bytes: &[u8], tag| {
            assert!(bytes.iter().fold(true, |intact, &byte| intact & (byte == tag)), "overwritten");
            self.owners.give(addresses(bytes.as_ptr(), bytes.len()));
        };
        match held {
            Held::Heap(block) => {
                let granules = block.addresses();
                self.owners.give(granules.clone());
                drop(block);
                self.refund(granules.len());
            }
            Held::Typed(packet, tag) => assert_eq!(*packet, [tag; PACKET]),
            Held::Block(id, tag) => {
                check(&blocks.access(id).unwrap(), tag);
                blocks.deallocate(id).unwrap();
            }
            Held::Slot(id, tag) => {
                check(&slots.access(id).unwrap(), tag);
                assert!(slots.deallocate(id, 0));
            }
            Held::Buffer(buffer, tag) => {
                let capacity = buffer.capacity();
                check(&buffer, tag);
                drop(buffer);
                self.refund(capacity);
            }
        }
    }
}
