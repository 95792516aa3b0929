//! A search among the plans in which what starts or ends together stays together.
//!
//! Buffers that end at one moment leave one large hole if they are neighbours, and those that start
//! then can fill it. So the *grouping rule* is that a buffer which lives through a moment is above
//! all that start or end then, or below them all. The rule can tie thousands of above-or-below
//! questions into one variable, and conflict-driven clause learning settles the few that are left.
//!
//! A plan need not obey the rule, so a failure here proves nothing about the problem.
//!
//! It pays on problems that fill their arena with no room to spare, and whose buffers start and end
//! in groups. The `plan` benchmark's `fit:400` problems take about 7 million units of work with
//! it; without it, four of the first five stay 4 to 9% over their capacity after a billion. It
//! gains nothing that can be measured elsewhere: MiniMalloc's problems A to K, forwards and
//! reversed, all fit in 0.67 billion units with it and in 0.74 billion without, and idealloc's five
//! large files get the same sizes either way. To repeat this, make `can_hold` return false.

mod deduce;
mod literals;
mod stacks;
#[cfg(test)]
mod tests;

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;

use self::deduce::{Deduced, Deduction};
use self::literals::{Literal, Variables};
use super::meter::{Halt, WorkMeter};
use super::problem::Problem;
use super::search::Verdict;

/// The most pairs of overlapping items that this search will hold in memory.
const MAX_PAIRS: u64 = 1 << 20;

pub(super) struct Grouping {
    variables: Variables,
    decisions: DecisionQueue,
}

/// What to decide next. It outlasts an attempt, so that the next begins where this one struggled.
struct DecisionQueue {
    /// For each variable: the number of its pairs at first, then the last conflict that it was in.
    urgencies: Vec<u64>,
    /// The urgency of the latest conflict.
    clock: u64,
    /// For each variable, its last answer.
    answers: Vec<Literal>,
    /// Every open variable, and some stale entries.
    queue: BinaryHeap<(u64, Literal)>,
}

impl Grouping {
    pub fn can_hold(problem: &Problem) -> bool {
        problem.pairs() <= MAX_PAIRS
    }

    pub fn new(problem: &Problem, meter: &mut WorkMeter<'_>) -> Result<Self, Halt> {
        let variables = Variables::new(problem, meter)?;
        let length = |item: u32| problem.items[item as usize].span().len() as i64;
        let longer_below = |(variable, pairs): (usize, &Vec<[u32; 2]>)| {
            let lead: i64 = pairs.iter().map(|&[lower, upper]| length(lower) - length(upper)).sum();
            Literal::new(variable, lead < 0)
        };
        let decisions = DecisionQueue {
            urgencies: variables.pairs.iter().map(|pairs| pairs.len() as u64).collect(),
            clock: MAX_PAIRS,
            answers: variables.pairs.iter().enumerate().map(longer_below).collect(),
            queue: BinaryHeap::new(),
        };
        Ok(Self { variables, decisions })
    }

    /// Searches until it has met `dead_end_limit` conflicts. The capacity must be at least the problem's
    /// lower bound.
    pub fn attempt(
        &mut self,
        problem: &Problem,
        capacity: u64,
        mut dead_end_limit: u64,
        meter: &mut WorkMeter<'_>,
    ) -> Result<Verdict, Halt> {
        let decisions = &mut self.decisions;
        decisions.queue =
            decisions.urgencies.iter().copied().zip(decisions.answers.clone()).collect();
        let mut deduction = Deduction::new(&problem.items, &self.variables, capacity);
        loop {
            match deduction.deduce(meter)? {
                Deduced::All => match decisions.next_decision(&deduction) {
                    Some(literal) => deduction.decide(literal),
                    None => return Ok(Verdict::Found(deduction.offsets())),
                },
                Deduced::Conflict(literals) if dead_end_limit > 0 => {
                    dead_end_limit -= 1;
                    let Some(clause) = decisions.analyse(literals, &mut deduction) else {
                        return Ok(Verdict::Exhausted);
                    };
                    let depth = clause.get(1).map_or(0, |&literal| deduction.depth_of(literal));
                    let before = deduction.trail.len();
                    deduction.go_back(depth, |literal| decisions.reopen(literal));
                    meter.spend(200 + 60 * (before - deduction.trail.len()))?;
                    deduction.learn(clause);
                }
                Deduced::Conflict(_) | Deduced::TooMuch => {
                    deduction
                        .trail
                        .iter()
                        .for_each(|&literal| decisions.answers[literal.variable()] = literal);
                    return Ok(Verdict::GaveUp);
                }
            }
        }
    }
}

impl DecisionQueue {
    fn next_decision(&mut self, deduction: &Deduction<'_>) -> Option<Literal> {
        let mut variables =
            core::iter::from_fn(|| self.queue.pop()).map(|(_, literal)| literal.variable());
        variables
            .find(|&variable| deduction.is_open(variable))
            .map(|variable| self.answers[variable])
    }

    fn reopen(&mut self, literal: Literal) {
        self.answers[literal.variable()] = literal;
        if self.queue.len() < 4 * self.answers.len() {
            self.queue.push((self.urgencies[literal.variable()], literal));
        } else {
            self.queue = self.urgencies.iter().copied().zip(self.answers.clone()).collect();
        }
    }

    /// Traces a conflict back until only one literal from the latest decision is left. Returns a
    /// clause that forbids the conflict, latest literal first, or `None` if no decision caused it.
    fn analyse(
        &mut self,
        mut causes: Vec<Literal>,
        deduction: &mut Deduction<'_>,
    ) -> Option<Vec<Literal>> {
        let depth =
            causes.iter().map(|&literal| deduction.depth_of(literal)).max().filter(|&d| d > 0)?;
        self.clock += 1;
        let mut clause = Vec::new();
        let (mut unexplained, mut position) = (0, deduction.trail.len());
        loop {
            for literal in causes.drain(..).filter(|&literal| deduction.depth_of(literal) > 0) {
                // A variable whose urgency equals the clock has been met in this conflict already.
                if core::mem::replace(&mut self.urgencies[literal.variable()], self.clock)
                    != self.clock
                {
                    match deduction.depth_of(literal) == depth {
                        true => unexplained += 1,
                        false => clause.push(!literal),
                    }
                }
            }
            let was_met = |literal: &Literal| self.urgencies[literal.variable()] == self.clock;
            position = deduction.trail[..position].iter().rposition(was_met)?;
            let literal = deduction.trail[position];
            unexplained -= 1;
            if unexplained == 0 {
                clause.push(!literal);
                clause.sort_unstable_by_key(|&literal| {
                    (Reverse(deduction.depth_of(literal)), literal)
                });
                return Some(clause);
            }
            deduction.explain(literal, &mut causes);
        }
    }
}
