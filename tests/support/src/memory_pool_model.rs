//! `TensorMemoryPool` against a map of slots.

use std::collections::BTreeMap;

use tensorheap::SizeClass::{Huge, Large, Medium, Small};
use tensorheap::{PoolSlot, SizeClass, SizeClasses, TensorMemoryPool};

use crate::audited::Audited;
use crate::index;

const CLASSES: [(SizeClass, u64); 4] = [(Small, 8), (Medium, 16), (Large, 32), (Huge, 64)];

#[derive(Clone, Debug)]
pub enum Op {
    Allocate(u64),
    Deallocate(usize),
    Evict(u64),
}

#[derive(Default)]
struct Model {
    slots: BTreeMap<u64, PoolSlot>,
    issued: Vec<u64>,
    deallocations: u64,
}

impl Model {
    fn allocate(&mut self, pool: &TensorMemoryPool<Audited>, bytes: u64, mut tick: u64) {
        let class = CLASSES.iter().find(|class| bytes <= class.1).map(|class| class.0);
        let idle = || self.slots.values().filter(|slot| !slot.in_use);
        let has_room = self.slots.len() < pool.max_slots();
        let id = pool.allocate(bytes, tick);
        assert_eq!(id.is_some(), class.is_some() && (has_room || idle().count() > 0));
        let (Some(slot_id), Some(size_class)) = (id, class) else { return };

        let old = self.slots.get(&index(slot_id));
        assert!(!self.issued.contains(&slot_id) && old.is_none_or(|old| !old.in_use));
        if idle().any(|slot| slot.size_class == size_class) {
            assert_eq!(old.map(|old| (old.slot_id, old.size_class)), Some((slot_id, size_class)));
            tick = tick.max(old.unwrap().last_used_tick);
        } else {
            assert_eq!(old.is_none(), has_room);
        }
        pool.access(slot_id).unwrap().fill(self.issued.len() as u8);
        self.issued.push(slot_id);
        let slot = PoolSlot {
            slot_id,
            size_class,
            allocated_bytes: bytes,
            in_use: true,
            last_used_tick: tick,
        };
        self.slots.insert(index(slot_id), slot);
    }

    fn deallocate(&mut self, pool: &TensorMemoryPool<Audited>, pick: usize, tick: u64) {
        let Some((fill, &id)) = self.issued.iter().enumerate().rev().nth(pick) else { return };
        let slot = self.slots.values_mut().find(|slot| slot.slot_id == id && slot.in_use);
        let expected = slot.as_ref().map(|slot| vec![fill as u8; slot.allocated_bytes as usize]);
        assert_eq!(pool.access(id).ok().map(|bytes| bytes.to_vec()), expected);
        assert_eq!(pool.deallocate(id, tick), slot.is_some());
        if let Some(slot) = slot {
            // Each pool picks the epoch that follows the first.
            let next =
                if id == index(id) { pool.get_slot(id).unwrap().slot_id } else { id + (1 << 32) };
            assert!(next > id);
            (slot.slot_id, slot.in_use) = (next, false);
            slot.last_used_tick = slot.last_used_tick.max(tick);
            self.deallocations += 1;
        }
    }

    fn compare(&self, pool: &TensorMemoryPool<Audited>) {
        let (mut bytes, mut wasted, mut in_use) = (0, 0, 0);
        for (class, size) in CLASSES {
            let slots = self.slots.values().filter(|slot| slot.size_class == class);
            assert!(pool.slots_for_class(class).eq(slots.clone().cloned()));
            for slot in slots {
                bytes += size;
                wasted += if slot.in_use { size - slot.allocated_bytes } else { 0 };
                in_use += usize::from(slot.in_use);
            }
        }
        let (stats, total) = (pool.stats(), self.slots.len());
        assert_eq!((stats.total_allocated_bytes, stats.wasted_bytes), (bytes, wasted));
        assert_eq!(
            [stats.total_slots, stats.in_use_slots, stats.free_slots],
            [total, in_use, total - in_use]
        );
        assert_eq!(pool.total_allocations(), self.issued.len() as u64);
        assert_eq!(pool.total_deallocations(), self.deallocations);
    }
}

pub fn check(max_slots: usize, ops: Vec<(Op, u64)>) {
    let (backing, mut model) = (Audited::default(), Model::default());
    let classes = SizeClasses::new(CLASSES.map(|class| class.1 as usize), 8).unwrap();
    let pool = TensorMemoryPool::with_classes_in(max_slots, classes, &backing).unwrap();
    // Time mostly runs forwards.
    for (tick, op) in ops.into_iter().zip(0..).map(|((op, jitter), step)| (step + jitter, op)) {
        match op {
            Op::Allocate(bytes) => model.allocate(&pool, bytes, tick),
            Op::Deallocate(pick) => model.deallocate(&pool, pick, tick),
            Op::Evict(age) => {
                pool.evict_idle(tick, age);
                model.slots.retain(|_, slot| {
                    slot.in_use || tick.saturating_sub(slot.last_used_tick) < age
                });
            }
        }
        model.compare(&pool);
        assert_eq!(backing.live_blocks(), 1 + model.slots.len());
    }
}
