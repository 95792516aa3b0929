//! Greedy plans in many orders: a few fixed ones, then ones that favour whatever ended up too high.
//!
//! This is squeaky wheel optimisation. A step costs one greedy plan, so it serves problems that are
//! far too large to search.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::first_fit::{first_fit, tflite_micro_order};
use super::meter::{Halt, WorkMeter};
use super::problem::{Item, Problem, order_by};
use super::random::{Luby, Rng};
use super::skyline::Skyline;

/// Which items a greedy plan prefers.
#[derive(Clone, Copy)]
pub(super) enum Preference {
    /// Size times lifetime.
    Area,
    /// Live at the busiest time, then by area.
    BusiestArea,
    /// Live at the busiest time, then by lifetime.
    BusiestLifetime,
    EarlyStart,
    LateEnd,
    Lifetime,
    Size,
}

impl Preference {
    const ALL: [Self; 7] = [
        Self::Area,
        Self::BusiestArea,
        Self::EarlyStart,
        Self::BusiestLifetime,
        Self::LateEnd,
        Self::Lifetime,
        Self::Size,
    ];

    pub fn order(self, problem: &Problem) -> Vec<u32> {
        let busiest = match self {
            Self::BusiestArea | Self::BusiestLifetime => busiest_loads(problem),
            _ => Vec::new(),
        };
        order_by(problem.items.iter().enumerate().map(|(index, item)| {
            let length = u64::from(item.end - item.start);
            let area = item.size.saturating_mul(length);
            Reverse(match self {
                Self::Area => [area, length, 0],
                Self::BusiestArea => [busiest[index], area, length],
                Self::BusiestLifetime => [busiest[index], length, item.size],
                Self::EarlyStart => [u64::from(!item.start), length, item.size],
                Self::LateEnd => [u64::from(item.end), length, item.size],
                Self::Lifetime => [length, item.size, 0],
                Self::Size => [item.size, length, 0],
            })
        }))
    }
}

/// For each item, the greatest load among its sections.
fn busiest_loads(problem: &Problem) -> Vec<u64> {
    let mut busiest = vec![0; problem.items.len()];
    // From the current section on, the sections that are busier than all before them; nearest last.
    let mut records = Vec::<(usize, u64)>::new();
    let mut items = problem.items.iter().enumerate().rev().peekable();
    for (section, &load) in problem.loads.iter().enumerate().rev() {
        while records.pop_if(|record| record.1 <= load).is_some() {}
        records.push((section, load));
        while let Some((index, item)) = items.next_if(|(_, item)| item.span().start == section) {
            busiest[index] = records[records.partition_point(|r| r.0 >= item.span().end)].1;
        }
    }
    busiest
}

pub(super) struct Reorder {
    skyline: Skyline,
    has_pins: bool,
    steps: usize,
    lengths: Luby,
    walk: Walk,
    /// The lowest arena size so far, and the order that gave it.
    best: (u64, Vec<u32>),
}

/// A run of steps, each of which changes the order of the one before.
#[derive(Default)]
struct Walk {
    steps_left: u64,
    /// Items with smaller keys go first.
    keys: Vec<u64>,
    /// An item counts as too high if it reaches more than this many tenths of the way from the
    /// goal to the top of the plan.
    tolerance: u64,
    /// Whether the items beneath one that is too high share the blame.
    blames_neighbours: bool,
}

impl Reorder {
    /// The steps that try a fixed order.
    pub const FIXED_STEPS: usize = Preference::ALL.len() + 1;

    pub fn new(problem: &Problem, meter: &mut WorkMeter<'_>) -> Result<Self, Halt> {
        Ok(Self {
            skyline: Skyline::new(problem, meter)?,
            has_pins: problem.has_pins(),
            steps: 0,
            lengths: Luby::default(),
            walk: Walk::default(),
            best: (u64::MAX, Vec::new()),
        })
    }

    /// Makes one more plan.
    pub fn step(
        &mut self,
        problem: &Problem,
        goal: u64,
        rng: &mut Rng,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Vec<u64>, Halt> {
        meter.spend_on_sort(problem.items.len())?;
        self.steps += 1;
        if let Some(preference) = Preference::ALL.get(self.steps - 1) {
            return self.pack(problem, preference.order(problem), meter);
        }
        if self.steps == Self::FIXED_STEPS {
            return first_fit(problem, &tflite_micro_order(problem), meter);
        }
        if self.walk.steps_left == 0 {
            self.start_walk(problem, rng);
            meter.spend_on_sort(problem.items.len())?;
        }
        self.walk.steps_left -= 1;
        let offsets = self.pack(problem, order_by(self.walk.keys.iter()), meter)?;
        self.walk.blame(problem, &offsets, goal, rng);
        Ok(offsets)
    }

    fn start_walk(&mut self, problem: &Problem, rng: &mut Rng) {
        let fresh = rng.pick(&[true, false]).then(|| rng.pick(&Preference::ALL).order(problem));
        let mut keys = vec![0; problem.items.len()];
        for (rank, &item) in (1..).zip(fresh.as_ref().unwrap_or(&self.best.1)) {
            keys[item as usize] = rank << 32;
        }
        self.walk = Walk {
            steps_left: 6 * self.lengths.advance(),
            keys,
            tolerance: rng.pick(&[0, 0, 5, 9]),
            blames_neighbours: rng.below(3) == 0,
        };
    }

    fn pack(
        &mut self,
        problem: &Problem,
        order: Vec<u32>,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Vec<u64>, Halt> {
        // A skyline cannot reach the space beneath a pin.
        let offsets = if self.has_pins {
            first_fit(problem, &order, meter)?
        } else {
            self.skyline.pack(problem, &order, meter)?
        };
        let arena_size = problem.arena_size(&offsets);
        if arena_size <= self.best.0 {
            self.best = (arena_size, order);
        }
        Ok(offsets)
    }
}

impl Walk {
    /// Moves the items that are too high towards the front.
    fn blame(&mut self, problem: &Problem, offsets: &[u64], goal: u64, rng: &mut Rng) {
        let limit = goal + problem.arena_size(offsets).saturating_sub(goal) / 10 * self.tolerance;
        let too_high = |&(item, offset): &(&Item, &u64)| offset + item.size > limit;
        let placed = problem.items.iter().zip(offsets);
        if !self.blames_neighbours {
            for (key, _) in self.keys.iter_mut().zip(placed).filter(|(_, item)| too_high(item)) {
                *key = rng.below(*key);
            }
            return;
        }
        // For each section, the first from there on in which some item is too high.
        let mut next_high = Vec::with_capacity(problem.loads.len());
        for (item, _) in placed.filter(too_high) {
            next_high.extend((next_high.len() as u32..item.end).map(|at| at.max(item.start)));
        }
        for (key, item) in self.keys.iter_mut().zip(&problem.items) {
            if next_high.get(item.span().start).is_some_and(|&high| high < item.end) {
                *key /= 2;
            }
        }
    }
}
