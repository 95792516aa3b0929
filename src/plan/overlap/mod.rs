//! Plans in which an output may be written over an input that it is made from.
//!
//! The other methods all assume that buffers which are live together share no byte. So they supply
//! the first plan, and [`search`] then looks for smaller ones that use the overlaps.

mod search;

use alloc::vec;
use alloc::vec::Vec;
use core::ops::ControlFlow;

use self::search::OverlapSearch;
use super::bound::gcd;
use super::buffer::{Event, Permissions, events};
use super::first_fit::{paced_first_fit, tflite_micro_order};
use super::meter::{Halt, WorkMeter};
use super::portfolio::{self, Callback, Found};
use super::problem::{Problem, refuse_overlapping_pins};
use super::random::{Luby, Rng};
use super::search::Verdict;
use super::{Budget, Buffer, Progress};

/// The dead ends that the shortest attempt may meet.
const DEAD_END_LIMIT: u64 = 50;

pub(super) fn plan(
    buffers: &[Buffer],
    problem: &Problem,
    permissions: &Permissions,
    capacity: Option<u64>,
    budget: Budget,
    callback: Callback<'_>,
) -> Found {
    let lower_bound = least_load(buffers, permissions).max(problem.least_arena_size);

    let is_searched = OverlapSearch::can_hold(problem);
    let first_budget =
        if is_searched { Budget::new(budget.work() / 2).min(Budget::DEFAULT) } else { budget };
    let mut found = if refuse_overlapping_pins(buffers, &Permissions::default()).is_ok() {
        // What those methods prove does not hold once buffers may overlap.
        let mut callback = |progress: &Progress| callback(&Progress { lower_bound, ..*progress });
        portfolio::plan(problem, capacity, first_budget, &mut callback)
    } else {
        around_overlapping_pins(problem)
    };
    found.progress.lower_bound = lower_bound;

    if is_searched && found.halt != Some(Halt::Stopped) {
        let mut meter = WorkMeter::new(callback);
        (meter.progress, meter.limit) = (found.progress, budget.work());
        found.halt = improve(problem, permissions, capacity, &mut found.offsets, &mut meter).err();
        found.progress = meter.progress;
    }
    found
}

/// First fit is the one method that can place buffers around pins which share bytes.
fn around_overlapping_pins(problem: &Problem) -> Found {
    let mut go_on = |_: &Progress| ControlFlow::Continue(());
    let mut meter = WorkMeter::new(&mut go_on);

    let offsets = paced_first_fit(problem, &tflite_micro_order(problem), &mut meter)
        .unwrap_or_else(|_| super::slots::rough_plan(problem));
    let progress = Progress { size: problem.arena_size(&offsets), ..meter.progress };
    Found { offsets, progress, halt: None }
}

/// The most bytes that are live together, if every pair shares as many as it may.
fn least_load(buffers: &[Buffer], permissions: &Permissions) -> u64 {
    let mut is_live = vec![false; buffers.len()];
    let (mut load, mut greatest) = (0_i128, 0);
    for event in events(buffers) {
        let (Event::Start(index) | Event::End(index)) = event;
        let most_shared = |lower: usize, upper: usize| {
            let distance = permissions.distance(lower, upper).unwrap_or(u64::MAX);
            buffers[lower].size.saturating_sub(distance).min(buffers[upper].size)
        };
        let partners = permissions.partners(index).filter(|&other| is_live[other]);
        let shared = partners.map(|other| most_shared(index, other).max(most_shared(other, index)));
        let own = i128::from(buffers[index].size) - shared.map(i128::from).sum::<i128>();
        is_live[index] = matches!(event, Event::Start(_));
        load += if is_live[index] { own } else { -own };
        greatest = greatest.max(load);
    }
    greatest as u64
}

/// Lowers `best` until it fits the capacity or is proved optimal.
fn improve(
    problem: &Problem,
    permissions: &Permissions,
    mut capacity: Option<u64>,
    best: &mut Vec<u64>,
    meter: &mut WorkMeter<'_>,
) -> Result<(), Halt> {
    let mut search = OverlapSearch::new(problem, permissions, meter)?;
    // Every arena size is a multiple of this, since it is an aligned offset plus a size.
    let granule = problem.items.iter().flat_map(|item| [item.size, item.alignment]).fold(0, gcd);
    let granule = gcd(granule, problem.least_arena_size).max(1);
    meter.progress.lower_bound = meter.progress.lower_bound.next_multiple_of(granule);
    let (mut rng, mut lengths) = (Rng::default(), Luby::default());
    loop {
        let Progress { size, lower_bound, .. } = meter.progress;
        let goal = portfolio::goal(&mut capacity, meter);
        if size <= goal.max(lower_bound) {
            return Ok(());
        }
        let aim = match rng.below(4) {
            0 => goal,
            1 => size - 1,
            _ => goal + rng.below(size - goal),
        };
        let aim = aim - aim % granule;
        match search.attempt(aim, DEAD_END_LIMIT * lengths.advance(), &mut rng, meter)? {
            Verdict::Found(offsets) => {
                meter.progress.size = problem.arena_size(&offsets);
                *best = offsets;
            }
            Verdict::Exhausted => meter.progress.lower_bound = aim + granule,
            Verdict::GaveUp => {}
        }
    }
}
