//! A block from the heap or from any pool, with a pattern in it.

use alloc::vec::Vec;
use core::alloc::GlobalAlloc;

use tensorheap::{PoolBox, PooledBuffer};

use super::{Level, Packet, Pools};
use crate::{Pattern, Random};

/// The names of the places that a block can come from.
pub const SOURCES: [&str; 5] =
    ["Heap", "Pool", "TensorBlockPool", "TensorMemoryPool", "TensorPool"];

enum Block {
    Heap(Vec<u8>),
    Packet(PoolBox<'static, Packet>),
    Numbered(u64),
    Slot(u64),
    Buffer(PooledBuffer<'static>),
}

pub struct Parcel {
    pub sender: Level,
    /// An index into [`SOURCES`].
    pub source: usize,
    pattern: Pattern,
    block: Block,
}

impl Parcel {
    /// A block from a random source, unless that source is full.
    pub fn pack<A: GlobalAlloc + Sync>(
        pools: &Pools<A>,
        sender: Level,
        random: &mut Random,
    ) -> Option<Self> {
        let pattern = Pattern(random.bits());
        let len = if random.below(16) == 0 { 1 + random.below(256) } else { 1 + random.below(40) };
        // The heap gets half of the requests.
        let source = random.below(8).saturating_sub(3);
        let block = match source {
            0 => {
                // A handler must be able to cope with a refusal, so it does not use `vec!`.
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(len).ok()?;
                bytes.extend(pattern.bytes().take(len));
                Block::Heap(bytes)
            }
            1 => {
                let mut packet = pools.packets.alloc(Packet::default()).ok()?;
                pattern.fill(&mut *packet);
                Block::Packet(packet)
            }
            2 => {
                let id = pools.blocks.allocate("soak").ok()?;
                pattern.fill(&mut pools.blocks.access(id).unwrap());
                Block::Numbered(id)
            }
            3 => {
                let id = pools.slots.allocate(len as u64, 0)?;
                pattern.fill(&mut pools.slots.access(id).unwrap());
                Block::Slot(id)
            }
            _ => {
                let mut buffer = pools.cache.acquire(len).ok()?;
                buffer.resize(len, 0).unwrap();
                pattern.fill(&mut buffer);
                Block::Buffer(buffer)
            }
        };
        Some(Self { sender, source, pattern, block })
    }

    /// Checks the pattern and frees the block.
    pub fn unpack<A: GlobalAlloc>(self, pools: &Pools<A>) {
        match self.block {
            Block::Heap(bytes) => self.pattern.check(&bytes),
            Block::Packet(packet) => self.pattern.check(&*packet),
            Block::Numbered(id) => {
                self.pattern.check(&pools.blocks.access(id).unwrap());
                pools.blocks.deallocate(id).unwrap();
            }
            Block::Slot(id) => {
                self.pattern.check(&pools.slots.access(id).unwrap());
                pools.slots.try_deallocate(id, 0).unwrap();
            }
            Block::Buffer(buffer) => self.pattern.check(&buffer),
        }
    }
}
