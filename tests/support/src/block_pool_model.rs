//! `TensorBlockPool` against a list of blocks.

use tensorheap::BlockStatus::{self, Allocated, Free, Reserved};
use tensorheap::{PoolConfig, PoolError, TensorBlockPool};

use crate::audited::Audited;
use crate::index;

#[derive(Clone, Debug)]
pub enum Op {
    Allocate(String),
    /// These pick from every id that has been seen, so most are stale.
    Deallocate(usize),
    Reserve(usize, String),
    Release(usize),
    Claim(usize),
    Defragment,
    Shrink,
}

#[derive(Clone, Debug, PartialEq)]
struct Block {
    id: u64,
    status: BlockStatus,
    owner: Option<String>,
    generation: u64,
}

impl Block {
    fn new(id: u64) -> Self {
        Self { id, status: Free, owner: None, generation: 0 }
    }

    /// Call it after the pool has freed the block. Each pool picks the epoch that follows the first.
    fn free(&mut self, pool: &TensorBlockPool<Audited>) {
        let is_first = self.id == index(self.id);
        let id = if is_first { pool.get_block(self.id).unwrap().id } else { self.id + (1 << 32) };
        assert!(id > self.id);
        (self.id, self.status, self.owner) = (id, Free, None);
    }
}

#[derive(Default)]
struct Model {
    blocks: Vec<Block>,
    seen: Vec<u64>,
    issued: Vec<u64>,
    deallocations: u64,
    peak: usize,
}

impl Model {
    fn count(&self, status: BlockStatus) -> usize {
        self.blocks.iter().filter(|block| block.status == status).count()
    }

    fn pick(&self, pick: usize) -> u64 {
        self.seen.iter().rev().nth(pick).copied().unwrap_or(pick as u64)
    }

    fn find(&mut self, id: u64, status: BlockStatus) -> Option<&mut Block> {
        self.blocks.iter_mut().find(|block| index(block.id) == index(id) && block.status == status)
    }

    fn issue(&mut self, id: u64) {
        assert!(!self.issued.contains(&id), "id {id} was issued twice");
        self.issued.push(id);
        self.seen.push(id);
        self.peak = self.peak.max(self.count(Allocated));
    }

    fn apply(&mut self, pool: &mut TensorBlockPool<Audited>, capacity: usize, op: Op) {
        match op {
            Op::Allocate(owner) => match pool.allocate(&owner) {
                Ok(id) => {
                    if self.count(Free) == 0 {
                        self.blocks.push(Block::new(id));
                    }
                    let block = self.find(id, Free).expect("a free block");
                    (block.status, block.owner) = (Allocated, Some(owner));
                    assert_eq!(block.id, id);
                    pool.access(id).unwrap().copy_from_slice(&id.to_le_bytes());
                    self.issue(id);
                }
                Err(error) => {
                    assert_eq!(error, PoolError::Full { capacity });
                    assert_eq!((self.count(Free), self.blocks.len()), (0, capacity));
                }
            },
            Op::Deallocate(pick) => {
                let id = self.pick(pick);
                let block = self.find(id, Allocated).filter(|block| block.id == id);
                let bytes = pool.access(id).ok().map(|bytes| bytes.to_vec());
                assert_eq!(bytes, block.is_some().then(|| id.to_le_bytes().to_vec()));
                assert_eq!(pool.deallocate(id).is_ok(), block.is_some());
                if let Some(block) = block {
                    block.free(pool);
                    block.generation += 1;
                    self.deallocations += 1;
                }
            }
            Op::Reserve(pick, owner) => {
                let id = self.pick(pick);
                let block = self.find(id, Free);
                assert_eq!(pool.reserve(id, &owner).is_ok(), block.is_some());
                if let Some(block) = block {
                    (block.status, block.owner) = (Reserved, Some(owner));
                    self.seen.push(id);
                }
            }
            Op::Release(pick) => {
                let id = self.pick(pick);
                let released = pool.release_reservation(id).ok();
                assert_eq!(released, self.find(id, Reserved).map(|block| block.free(pool)));
            }
            Op::Claim(pick) => {
                let id = self.pick(pick);
                let claimed = self.find(id, Reserved).map(|block| {
                    block.status = Allocated;
                    block.id
                });
                assert_eq!(pool.allocate_reserved(id).ok(), claimed);
                if let Some(id) = claimed {
                    pool.access(id).unwrap().copy_from_slice(&id.to_le_bytes());
                    self.issue(id);
                }
            }
            Op::Defragment => {
                let before = self.blocks.clone();
                self.blocks.sort_by_key(|block| block.status == Free);
                let pairs = self.blocks.iter_mut().zip(before);
                let moved = pairs.filter(|(now, was)| now.status == Free && now.id != was.id);
                assert_eq!(
                    pool.defragment(),
                    moved.fold(0, |count, (block, _)| {
                        block.generation = 0;
                        count + 1
                    })
                );
            }
            Op::Shrink => {
                let removed = std::iter::from_fn(|| self.blocks.pop_if(|last| last.status == Free));
                assert_eq!(pool.shrink_to_fit(), removed.count());
            }
        }
    }

    fn compare(&self, pool: &TensorBlockPool<Audited>) {
        let actual = (0..12).filter_map(|id| pool.get_block(id)).map(|block| Block {
            id: block.id,
            status: block.status,
            owner: block.owner.map(|owner| owner.to_string()),
            generation: block.generation,
        });
        let mut expected = self.blocks.clone();
        expected.sort_by_key(|block| index(block.id));
        assert_eq!(actual.collect::<Vec<_>>(), expected);

        let stats = pool.block_stats();
        let counts = [Free, Allocated, Reserved].map(|status| self.count(status));
        assert_eq!([stats.free_blocks, stats.allocated_blocks, stats.reserved_blocks], counts);
        assert_eq!([pool.free_count(), pool.allocated_count()], counts[..2]);
        assert_eq!((stats.total_blocks, stats.peak_allocated), (expected.len(), self.peak));
        assert_eq!(stats.total_allocations, self.issued.len() as u64);
        assert_eq!(stats.total_deallocations, self.deallocations);
        assert_eq!(pool.utilization(), counts[1] as f64 / expected.len().max(1) as f64);
    }
}

pub fn check(initial_blocks: usize, room: usize, allow_growth: bool, ops: Vec<Op>) {
    let (backing, max_blocks) = (Audited::default(), initial_blocks + room);
    let config = PoolConfig { initial_blocks, block_size: 8, max_blocks, allow_growth };
    let mut pool = TensorBlockPool::new_in(config, &backing).unwrap();
    let blocks = (0..initial_blocks as u64).map(Block::new).collect();
    let mut model = Model { blocks, ..Model::default() };
    for op in ops {
        model.apply(&mut pool, if allow_growth { max_blocks } else { initial_blocks }, op);
        model.compare(&pool);
        assert_eq!(backing.live_blocks(), 1 + model.blocks.len());
    }
}
