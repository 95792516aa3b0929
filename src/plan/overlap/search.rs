//! A complete search that decides, pair by pair, which of two items lies lower.
//!
//! An item that lies above another starts at least a *gap* above it. The gap is the size of the
//! lower item, or the stated distance if the two may overlap. Each item has a range of offsets that
//! are still possible, and each decision narrows the ranges. The search ends when no two items
//! collide at the bottoms of their ranges. It turns first to the pairs that have failed most often.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;

use crate::plan::buffer::Permissions;
use crate::plan::meter::{Halt, WorkMeter};
use crate::plan::problem::{Item, Problem};
use crate::plan::random::Rng;
use crate::plan::search::Verdict;

/// The most pairs of items that are live together that this search will hold in memory.
const MAX_PAIRS: u64 = 1 << 20;

/// Two items that are live together.
struct Pair {
    items: [usize; 2],
    /// For each of the two, the gap if it is the lower one.
    gaps: [u64; 2],
    /// One more than the number of dead ends that it has been in.
    weight: u64,
    /// Which of the two is the lower, once that is decided.
    lower: Option<usize>,
}

/// The offsets that an item can still have.
#[derive(Clone, Copy, Default)]
struct Bounds {
    low: u64,
    high: u64,
    /// How many items with a gap were stacked to reach `low`, and to reach `high`. More than there
    /// are items means that the decisions form a circle.
    depths: [usize; 2],
}

/// A change to take back.
enum Change {
    Bounds(usize, Bounds),
    Order(usize),
}

struct Decision {
    pair: usize,
    /// The order that is still to be tried.
    untried: Option<usize>,
    trail_len: usize,
}

pub(super) struct OverlapSearch<'p> {
    items: &'p [Item],
    pairs: Vec<Pair>,
    /// For each item, the pairs that it is in.
    pairs_of: Vec<Vec<usize>>,
    bounds: Vec<Bounds>,
    trail: Vec<Change>,
    /// The items whose bounds have changed since their pairs were last looked at.
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
}

impl<'p> OverlapSearch<'p> {
    pub fn can_hold(problem: &Problem) -> bool {
        problem.pairs() <= MAX_PAIRS
    }

    pub fn new(
        problem: &'p Problem,
        permissions: &Permissions,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Self, Halt> {
        let items = &problem.items[..];
        let gap = |lower: usize, upper: usize| {
            let [output, input] = [lower, upper].map(|item| problem.origins[item] as usize);
            permissions.distance(output, input).unwrap_or(u64::MAX).min(items[lower].size)
        };
        let (mut pairs, mut pairs_of) = (Vec::new(), vec![Vec::new(); items.len()]);
        for first in 0..items.len() {
            for second in problem.later_neighbours(first) {
                meter.spend(60)?;
                pairs_of[first].push(pairs.len());
                pairs_of[second].push(pairs.len());
                let gaps = [gap(first, second), gap(second, first)];
                pairs.push(Pair { items: [first, second], gaps, weight: 1, lower: None });
            }
        }
        Ok(Self {
            items,
            pairs,
            pairs_of,
            bounds: vec![Bounds::default(); items.len()],
            trail: Vec::new(),
            queue: VecDeque::new(),
            is_queued: vec![false; items.len()],
        })
    }

    /// Searches afresh until it has met `dead_end_limit` dead ends. Each item by itself must fit
    /// in `capacity`.
    pub fn attempt(
        &mut self,
        capacity: u64,
        mut dead_end_limit: u64,
        rng: &mut Rng,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Verdict, Halt> {
        self.undo(0);
        for (index, item) in self.items.iter().enumerate() {
            let highest = align_down(capacity - item.size, item);
            let (low, high) = item.pin.map_or((0, highest), |pin| (pin, pin));
            self.narrow(index, Bounds { low, high, depths: [0; 2] });
        }
        let mut path = Vec::<Decision>::new();
        loop {
            if self.propagate(meter)? {
                meter.spend(50 + 4 * self.pairs.len())?;
                let Some((pair, lower)) = self.next_decision(rng) else {
                    return Ok(Verdict::Found(self.bounds.iter().map(|item| item.low).collect()));
                };
                path.push(Decision { pair, untried: Some(1 - lower), trail_len: self.trail.len() });
                self.decide(pair, lower);
                continue;
            }
            while path.pop_if(|decision| decision.untried.is_none()).is_some() {}
            let Some(Decision { pair, untried: untried @ Some(_), trail_len }) = path.last_mut()
            else {
                return Ok(Verdict::Exhausted);
            };
            if dead_end_limit == 0 {
                return Ok(Verdict::GaveUp);
            }
            dead_end_limit -= 1;
            self.undo(*trail_len);
            if let Some(lower) = untried.take() {
                self.decide(*pair, lower);
            }
        }
    }

    /// The room that is left if item `lower` of `pair` lies below the other, if it can.
    fn slack(&self, pair: &Pair, lower: usize) -> Option<u64> {
        let (below, above) = (self.bounds[pair.items[lower]], self.bounds[pair.items[1 - lower]]);
        above.high.checked_sub(below.low)?.checked_sub(pair.gaps[lower])
    }

    /// Of the pairs that collide at the bottoms of their ranges, the one with the least room for
    /// its weight, and the order to try first: mostly the one that leaves more room.
    fn next_decision(&self, rng: &mut Rng) -> Option<(usize, usize)> {
        let collides = |pair: &Pair| {
            let [first, second] = pair.items.map(|item| self.bounds[item].low);
            first.saturating_add(pair.gaps[0]) > second
                && second.saturating_add(pair.gaps[1]) > first
        };
        let open = self.pairs.iter().enumerate().filter(|(_, pair)| pair.lower.is_none());
        let scored = open.filter(|(_, pair)| collides(pair)).map(|(index, pair)| {
            let slacks = [0, 1].map(|lower| self.slack(pair, lower).unwrap_or(0));
            let room = (u128::from(slacks[0]) + u128::from(slacks[1]) + 1) << 16;
            (room / u128::from(pair.weight), index, slacks)
        });
        let (_, index, slacks) = scored.min()?;
        let is_contrary = rng.below(8) == 0;
        Some((index, usize::from((slacks[1] > slacks[0]) != is_contrary)))
    }

    fn decide(&mut self, pair: usize, lower: usize) {
        self.pairs[pair].lower = Some(lower);
        self.trail.push(Change::Order(pair));
        self.enqueue(self.pairs[pair].items[lower]);
    }

    fn narrow(&mut self, item: usize, bounds: Bounds) {
        self.trail.push(Change::Bounds(item, core::mem::replace(&mut self.bounds[item], bounds)));
        self.enqueue(item);
    }

    fn enqueue(&mut self, item: usize) {
        if !core::mem::replace(&mut self.is_queued[item], true) {
            self.queue.push_back(item);
        }
    }

    fn undo(&mut self, trail_len: usize) {
        self.queue.drain(..).for_each(|item| self.is_queued[item] = false);
        for change in self.trail.drain(trail_len..).rev() {
            match change {
                Change::Bounds(item, bounds) => self.bounds[item] = bounds,
                Change::Order(pair) => self.pairs[pair].lower = None,
            }
        }
    }

    /// Narrows the ranges until nothing more follows. Returns false at a dead end.
    fn propagate(&mut self, meter: &mut WorkMeter<'_>) -> Result<bool, Halt> {
        while let Some(item) = self.queue.pop_front() {
            self.is_queued[item] = false;
            meter.spend(20 + 12 * self.pairs_of[item].len())?;
            for position in 0..self.pairs_of[item].len() {
                let pair = self.pairs_of[item][position];
                if !self.enforce(pair) {
                    self.pairs[pair].weight += 1;
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Narrows the ranges of one pair, if only one order is left. Returns false if none is.
    fn enforce(&mut self, index: usize) -> bool {
        let pair = &self.pairs[index];
        let is_possible = |lower| {
            pair.lower.is_none_or(|decided| decided == lower) && self.slack(pair, lower).is_some()
        };
        let lower = match [0, 1].map(is_possible) {
            [true, true] => return true,
            [false, false] => return false,
            [_, is_second] => usize::from(is_second),
        };
        let (below, above, gap) = (pair.items[lower], pair.items[1 - lower], pair.gaps[lower]);
        if pair.lower.is_none() {
            self.decide(index, lower);
        }
        let (mut bottom, mut top) = (self.bounds[below], self.bounds[above]);
        // Neither overflows: there is slack, and `top.high` is aligned.
        let low = (bottom.low + gap).next_multiple_of(self.items[above].alignment);
        let high = align_down(top.high - gap, &self.items[below]);
        if low > top.low {
            (top.low, top.depths[0]) = (low, bottom.depths[0] + usize::from(gap > 0));
            self.narrow(above, top);
        }
        if high < bottom.high {
            (bottom.high, bottom.depths[1]) = (high, top.depths[1] + usize::from(gap > 0));
            self.narrow(below, bottom);
        }
        top.depths[0].max(bottom.depths[1]) <= self.items.len()
    }
}

fn align_down(offset: u64, item: &Item) -> u64 {
    offset - offset % item.alignment
}
