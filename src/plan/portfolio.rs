//! Decides which method works next, and keeps the best plan.

use alloc::vec::Vec;

use super::first_fit::{first_fit, tflite_micro_order};
use super::meter::{Halt, Meter};
use super::problem::Problem;
use super::{Budget, Progress};

pub(super) struct Portfolio<'a> {
    problem: &'a Problem,
    capacity: Option<u64>,
    meter: Meter<'a>,
    best: Vec<u64>,
}

impl<'a> Portfolio<'a> {
    /// Starts with every item above the one before, so that there is a plan from the outset.
    pub fn new(problem: &'a Problem, capacity: Option<u64>, mut meter: Meter<'a>) -> Self {
        let pin_tops = problem.items.iter().filter_map(|item| Some(item.pin? + item.size));
        let mut top = pin_tops.max().unwrap_or(0);
        let stacked = problem.items.iter().map(|item| {
            item.pin.unwrap_or_else(|| {
                top = item.align(top) + item.size;
                top - item.size
            })
        });
        let best: Vec<_> = stacked.collect();
        meter.progress.peak = problem.peak(&best);
        meter.progress.lower_bound =
            problem.loads.iter().copied().fold(problem.least_peak, u64::max);
        Self { problem, capacity, meter, best }
    }

    pub fn run(&mut self, budget: Budget) -> Result<(), Halt> {
        let _ = (budget, self.capacity);
        self.best = first_fit(self.problem, &tflite_micro_order(self.problem), &mut self.meter)?;
        self.meter.progress.peak = self.problem.peak(&self.best);
        Ok(())
    }

    pub fn finish(self) -> (Vec<u64>, Progress) {
        (self.best, self.meter.progress)
    }
}
