//! The recipe of "Sizing a heap" in `docs/firmware.md` gives a heap that refuses nothing.
//!
//! A stopped call is played by blocks that hold as much as such a call can. `frozen_tests` checks
//! that a real one holds no more.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::ptr::NonNull;

use tensorheap::{AllocError, DefaultHeapOptions, Heap};
use test_support::heap::{KIB, MIB, Memory, Rng, layout};

const STEPS: usize = 1000;
/// How many runs the peak is read from. Their seeds are not used again.
const TRIALS: u64 = 3;

/// What a program does with its blocks.
#[derive(Clone, Copy, Debug)]
enum Habit {
    /// It replaces random blocks, most of them short.
    Churn,
    /// Short and full frames leave a queue nearly in order.
    Packets,
    /// It fills up and frees nearly everything, again and again.
    Phases,
    /// Its buffers double until they are thrown away.
    Buffers,
}

const HABITS: [Habit; 4] = [Habit::Churn, Habit::Packets, Habit::Phases, Habit::Buffers];

#[derive(Clone, Copy, Debug)]
struct Program {
    habit: Habit,
    blocks: usize,
    largest: usize,
}

/// What an RTOS does to other tasks while they are inside the heap.
#[derive(Clone, Copy, Debug, Default)]
struct Stopped {
    /// These go on after a while, and are then stopped in another call.
    preempted: usize,
    /// These never go on.
    deleted: usize,
}

/// Blocks that are never touched, and are freed on drop.
struct Held<'a>(&'a Heap, NonNull<u8>, Layout);

impl<'a> Held<'a> {
    fn new(heap: &'a Heap, size: usize) -> Result<Self, AllocError> {
        Ok(Self(heap, heap.allocate(layout(size, 4))?, layout(size, 4)))
    }

    fn resize(&mut self, size: usize) -> Result<(), AllocError> {
        // SAFETY: the block is live with this layout.
        self.1 = unsafe { self.0.reallocate(self.1, self.2, layout(size, 4)) }?;
        self.2 = layout(size, 4);
        Ok(())
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: the block is live with this layout.
        unsafe { self.0.deallocate(self.1, self.2) };
    }
}

impl Program {
    fn step<'a>(
        self,
        heap: &'a Heap,
        live: &mut VecDeque<Held<'a>>,
        rng: &mut Rng,
    ) -> Result<(), AllocError> {
        let Self { habit, blocks, largest } = self;
        let longest = if rng.below(4) == 0 { largest } else { largest / 8 };
        let (mut size, is_full) = (1 + rng.below(longest), live.len() == blocks);
        match habit {
            Habit::Churn if is_full => drop(live.swap_remove_back(rng.below(blocks))),
            Habit::Packets => {
                size = if longest == largest { largest } else { size };
                if is_full {
                    live.remove(rng.below(4));
                }
            }
            Habit::Phases if is_full => live.retain(|_| rng.below(8) == 0),
            Habit::Buffers if is_full => {
                let index = rng.below(blocks);
                match 2 * live[index].2.size() {
                    doubled if doubled <= largest => return live[index].resize(doubled),
                    _ => drop(live.swap_remove_back(index)),
                }
            }
            _ => {}
        }
        live.push_back(Held::new(heap, size)?);
        Ok(())
    }

    /// Runs in a heap of `len` bytes, and returns its peak.
    fn run(self, len: usize, stopped: Stopped, seed: u64) -> Result<usize, AllocError> {
        let (memory, mut rng) = (Memory::new(len), Rng(seed));
        let heap = memory.heap::<DefaultHeapOptions>();
        let mut live = VecDeque::new();
        let mut tasks = Vec::from_iter((0..stopped.preempted + stopped.deleted).map(|_| vec![]));
        for _ in 0..STEPS {
            self.step(&heap, &mut live, &mut rng)?;
            let task = rng.below(50);
            if let Some(held) = tasks.get_mut(task)
                && (task < stopped.preempted || held.is_empty())
            {
                held.clear();
                for size in [self.largest; 2] {
                    held.push(Held::new(&heap, size)?);
                }
            }
        }
        Ok(heap.stats().peak)
    }

    /// The first step of the recipe: the highest peak of a few runs in a roomy heap.
    fn peak(self) -> usize {
        let roomy = (2 * self.blocks * self.largest).min(4 * MIB);
        let run = |seed| self.run(roomy, Stopped::default(), seed).unwrap();
        (0..TRIALS).map(run).max().unwrap()
    }

    /// How many of `runs` fresh runs meet a refusal, in a heap with `room` for blocks.
    fn failures(self, room: usize, stopped: Stopped, runs: u64) -> usize {
        let fails = |&seed: &u64| self.run(<Heap>::region_size(room), stopped, seed).is_err();
        (TRIALS..TRIALS + runs).filter(fails).count()
    }

    /// The rest of the recipe.
    fn room(self, peak: usize, stopped: Stopped) -> usize {
        peak + peak / 2 + (stopped.preempted + stopped.deleted) * 2 * self.largest
    }
}

/// Programs that need from about 4 KiB to about 100 KiB.
fn programs() -> impl Iterator<Item = Program> {
    let sizes = [(40, 256), (24, 1536), (200, 512), (100, 2 * KIB)];
    let of_habit = move |habit| sizes.map(|(blocks, largest)| Program { habit, blocks, largest });
    HABITS.into_iter().flat_map(of_habit)
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn the_recipe_covers_runs_that_it_did_not_measure() {
    for program in programs() {
        let room = program.room(program.peak(), Stopped::default());
        assert_eq!(program.failures(room, Stopped::default(), 40), 0, "{program:?}");
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn the_recipe_covers_tasks_that_are_preempted_or_deleted_inside_a_call() {
    for program in programs() {
        let peak = program.peak();
        for (preempted, deleted) in [(1, 0), (6, 0), (2, 4)] {
            let stopped = Stopped { preempted, deleted };
            let failures = program.failures(program.room(peak, stopped), stopped, 12);
            assert_eq!(failures, 0, "{program:?}, {stopped:?}");
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "slow")]
fn the_recipe_needs_both_its_margin_and_its_room_for_stopped_calls() {
    let (calm, busy) = (Stopped::default(), Stopped { preempted: 2, deleted: 4 });
    assert!(programs().any(|it| it.failures(it.peak(), calm, 12) > 0));
    assert!(programs().any(|it| it.failures(it.room(it.peak(), calm), busy, 12) > 0));
}
