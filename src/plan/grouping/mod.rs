//! A search among the plans in which what starts or ends together stays together.
//!
//! Buffers that end at one moment leave one large hole if they are neighbours, and those that start
//! then can fill it. So the *grouping rule* is that a buffer which lives through a moment is above
//! all that start or end then, or below them all. The rule can tie thousands of above-or-below
//! choices into one, and conflict-driven clause learning settles the few that are left.
//!
//! A plan need not obey the rule, so a failure here proves nothing about the problem.

mod chains;
mod claims;
mod deduce;
#[cfg(test)]
mod tests;

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::cmp::Reverse;

use self::claims::{Claim, Claims};
use self::deduce::{Deduced, Deduction};
use super::meter::{Halt, Meter};
use super::problem::Problem;
use super::search::Verdict;

/// The most pairs of overlapping items that this search will hold in memory.
const MAX_PAIRS: u64 = 1 << 20;

pub(super) struct Grouping {
    claims: Claims,
    agenda: Agenda,
}

/// What to guess next. It outlasts an attempt, so that the next begins where this one struggled.
struct Agenda {
    /// For each choice: the number of its pairs at first, then the last conflict that it was in.
    urgencies: Vec<u64>,
    /// The urgency of the latest conflict.
    clock: u64,
    /// For each choice, its last answer.
    answers: Vec<Claim>,
    /// Every open choice, and some stale entries.
    queue: BinaryHeap<(u64, Claim)>,
}

impl Grouping {
    pub fn can_hold(problem: &Problem) -> bool {
        problem.pairs() <= MAX_PAIRS
    }

    pub fn new(problem: &Problem, meter: &mut Meter<'_>) -> Result<Self, Halt> {
        let claims = Claims::new(problem, meter)?;
        let length = |item: u32| problem.items[item as usize].span().len() as i64;
        let longer_below = |(choice, pairs): (usize, &Vec<[u32; 2]>)| {
            let lead: i64 = pairs.iter().map(|&[lower, upper]| length(lower) - length(upper)).sum();
            Claim::new(choice, lead < 0)
        };
        let agenda = Agenda {
            urgencies: claims.pairs.iter().map(|pairs| pairs.len() as u64).collect(),
            clock: MAX_PAIRS,
            answers: claims.pairs.iter().enumerate().map(longer_below).collect(),
            queue: BinaryHeap::new(),
        };
        Ok(Self { claims, agenda })
    }

    /// Searches until it has met `patience` conflicts. The capacity must be at least the problem's
    /// lower bound.
    pub fn attempt(
        &mut self,
        problem: &Problem,
        capacity: u64,
        mut patience: u64,
        meter: &mut Meter<'_>,
    ) -> Result<Verdict, Halt> {
        let agenda = &mut self.agenda;
        agenda.queue = agenda.urgencies.iter().copied().zip(agenda.answers.clone()).collect();
        let mut deduction = Deduction::new(&problem.items, &self.claims, capacity);
        loop {
            match deduction.deduce(meter)? {
                Deduced::All => match agenda.next_guess(&deduction) {
                    Some(claim) => deduction.guess(claim),
                    None => return Ok(Verdict::Found(deduction.offsets())),
                },
                Deduced::Conflict(claims) if patience > 0 => {
                    patience -= 1;
                    let Some(clause) = agenda.analyse(claims, &mut deduction) else {
                        return Ok(Verdict::Exhausted);
                    };
                    let depth = clause.get(1).map_or(0, |&claim| deduction.depth_of(claim));
                    let before = deduction.trail.len();
                    deduction.go_back(depth, |claim| agenda.reopen(claim));
                    meter.spend(200 + 60 * (before - deduction.trail.len()))?;
                    deduction.learn(clause);
                }
                Deduced::Conflict(_) | Deduced::TooMuch => {
                    deduction
                        .trail
                        .iter()
                        .for_each(|&claim| agenda.answers[claim.choice()] = claim);
                    return Ok(Verdict::GaveUp);
                }
            }
        }
    }
}

impl Agenda {
    fn next_guess(&mut self, deduction: &Deduction<'_>) -> Option<Claim> {
        let mut choices = core::iter::from_fn(|| self.queue.pop()).map(|(_, claim)| claim.choice());
        choices.find(|&choice| deduction.is_open(choice)).map(|choice| self.answers[choice])
    }

    fn reopen(&mut self, claim: Claim) {
        self.answers[claim.choice()] = claim;
        if self.queue.len() < 4 * self.answers.len() {
            self.queue.push((self.urgencies[claim.choice()], claim));
        } else {
            self.queue = self.urgencies.iter().copied().zip(self.answers.clone()).collect();
        }
    }

    /// Traces a conflict back until one claim of its deepest guess is left, and returns the clause
    /// that forbids it, deepest claim first. There is none if no guess is to blame.
    fn analyse(
        &mut self,
        mut causes: Vec<Claim>,
        deduction: &mut Deduction<'_>,
    ) -> Option<Vec<Claim>> {
        let depth =
            causes.iter().map(|&claim| deduction.depth_of(claim)).max().filter(|&d| d > 0)?;
        self.clock += 1;
        let mut clause = Vec::new();
        let (mut unexplained, mut position) = (0, deduction.trail.len());
        loop {
            for claim in causes.drain(..).filter(|&claim| deduction.depth_of(claim) > 0) {
                // A choice was met in this conflict if it bears its time.
                if core::mem::replace(&mut self.urgencies[claim.choice()], self.clock) != self.clock
                {
                    match deduction.depth_of(claim) == depth {
                        true => unexplained += 1,
                        false => clause.push(!claim),
                    }
                }
            }
            let was_met = |claim: &Claim| self.urgencies[claim.choice()] == self.clock;
            position = deduction.trail[..position].iter().rposition(was_met)?;
            let claim = deduction.trail[position];
            unexplained -= 1;
            if unexplained == 0 {
                clause.push(!claim);
                clause.sort_unstable_by_key(|&claim| (Reverse(deduction.depth_of(claim)), claim));
                return Some(clause);
            }
            deduction.explain(claim, &mut causes);
        }
    }
}
