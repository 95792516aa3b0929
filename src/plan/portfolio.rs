//! Keeps the best plan, and always works on the part of it that is highest.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::ops::{ControlFlow, Range};

use super::bound::lower_bound;
use super::first_fit::paced_first_fit;
use super::meter::{Halt, WorkMeter};
use super::problem::{Problem, top_of};
use super::random::Rng;
use super::reorder::Preference;
use super::skyline::Skyline;
use super::slots::rough_plan;
use super::solver::{Finding, Solver};
use super::{Budget, Progress};

/// How many parts keep what their solvers have learnt while others are worked on.
const KEPT_SOLVERS: usize = 8;

pub(super) type Callback<'c> = &'c mut dyn FnMut(&Progress) -> ControlFlow<()>;

/// The best plan when planning ended.
pub(super) struct Found {
    /// For each item.
    pub offsets: Vec<u64>,
    pub progress: Progress,
    /// Why planning ended early, if it did.
    pub halt: Option<Halt>,
}

pub(super) fn plan(
    problem: &Problem,
    capacity: Option<u64>,
    budget: Budget,
    callback: Callback<'_>,
) -> Found {
    let mut portfolio = Portfolio::new(problem, capacity, WorkMeter::new(callback));
    let halt = portfolio.run(budget).err();
    Found { offsets: portfolio.best, progress: portfolio.meter.progress, halt }
}

/// The size that is good enough: the capacity, or else the lower bound. Once the capacity is proved
/// to be out of reach, this forgets it and cuts the budget short.
pub(super) fn goal(capacity: &mut Option<u64>, meter: &mut WorkMeter<'_>) -> u64 {
    let lower_bound = meter.progress.lower_bound;
    if capacity.take_if(|capacity| *capacity < lower_bound).is_some() {
        meter.limit = meter.limit.min(meter.work() + Budget::BRIEF.work());
    }
    capacity.unwrap_or(lower_bound)
}

struct Portfolio<'a> {
    problem: &'a Problem,
    capacity: Option<u64>,
    meter: WorkMeter<'a>,
    best: Vec<u64>,
}

/// Items that no other item meets in time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    arena_size: u64,
    start: usize,
    end: usize,
}

impl<'a> Portfolio<'a> {
    fn new(problem: &'a Problem, capacity: Option<u64>, mut meter: WorkMeter<'a>) -> Self {
        let best = rough_plan(problem);
        meter.progress.size = problem.arena_size(&best);
        meter.progress.lower_bound = lower_bound(problem);
        Self { problem, capacity, meter, best }
    }

    /// Improves the plan until it fits the capacity or is proved optimal.
    fn run(&mut self, budget: Budget) -> Result<(), Halt> {
        self.plan_greedily()?;
        self.meter.limit = budget.work();

        let Self { problem, best, .. } = self;
        let part = |range: Range<usize>| Part {
            arena_size: top_of(&problem.items[range.clone()], &best[range.clone()]),
            start: range.start,
            end: range.end,
        };
        let mut parts: BinaryHeap<_> = problem.parts().map(part).collect();
        // By the start of their part, the most recently used last.
        let mut solvers = Vec::<(usize, Solver)>::new();
        let mut rng = Rng::default();
        while let Some(mut part) = parts.pop() {
            self.meter.progress.size = part.arena_size.max(self.problem.least_arena_size);
            if part.arena_size <= self.goal() {
                break;
            }
            self.meter.spend(1)?;
            let mut solver = match solvers.iter().position(|(start, _)| *start == part.start) {
                Some(kept) => solvers.remove(kept).1,
                None => Solver::new(
                    self.problem.part(part.start..part.end),
                    part.arena_size,
                    &mut self.meter,
                )?,
            };
            self.improve(&mut part, &mut solver, &mut rng)?;
            if solvers.len() == KEPT_SOLVERS {
                solvers.remove(0);
            }
            solvers.push((part.start, solver));
            parts.push(part);
        }
        Ok(())
    }

    fn plan_greedily(&mut self) -> Result<(), Halt> {
        let problem = self.problem;
        let skyline = Skyline::new(problem, &mut self.meter)?;
        self.meter.spend_on_sort(problem.items.len())?;
        let order = Preference::Area.order(problem);
        let offsets = skyline.pack(problem, &order, &mut self.meter)?;
        self.offer(offsets);
        if problem.has_pins() {
            // A skyline cannot reach the space beneath the pins.
            match paced_first_fit(problem, &order, &mut self.meter) {
                Ok(offsets) => self.offer(offsets),
                Err(Halt::OutOfBudget) => {}
                Err(halt) => return Err(halt),
            }
        }
        Ok(())
    }

    fn offer(&mut self, offsets: Vec<u64>) {
        let arena_size = self.problem.arena_size(&offsets);
        if arena_size <= self.meter.progress.size {
            (self.best, self.meter.progress.size) = (offsets, arena_size);
        }
    }

    fn goal(&mut self) -> u64 {
        goal(&mut self.capacity, &mut self.meter)
    }

    /// Works until the part has a lower plan, or the lower bound rises.
    fn improve(&mut self, part: &mut Part, solver: &mut Solver, rng: &mut Rng) -> Result<(), Halt> {
        loop {
            match solver.step(self.goal(), part.arena_size, rng, &mut self.meter)? {
                Finding::Plan(offsets) => {
                    let arena_size = top_of(&self.problem.items[part.start..part.end], &offsets);
                    if arena_size < part.arena_size {
                        self.best[part.start..part.end].copy_from_slice(&offsets);
                        part.arena_size = arena_size;
                        return Ok(());
                    }
                }
                Finding::LowerBound(bound) => {
                    let known = &mut self.meter.progress.lower_bound;
                    *known = bound.max(*known);
                    return Ok(());
                }
                Finding::Nothing => {}
            }
        }
    }
}
