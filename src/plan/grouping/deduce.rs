//! The literals that hold so far, and what follows from them.

use alloc::vec;
use alloc::vec::Vec;

use super::literals::{Literal, Variables};
use super::stacks::{Link, Side, Stacks};
use crate::plan::meter::{Halt, WorkMeter};
use crate::plan::problem::Item;

/// Why a literal was made.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Decision,
    /// Every other literal of this clause is false.
    Clause(u32),
    /// The opposite would join these two stacks, which are too long together.
    Stacks([u32; 2]),
}

/// Where deduction stopped.
pub(super) enum Deduced {
    /// Nothing more follows.
    All,
    /// These literals were all made, and cannot all hold.
    Conflict(Vec<Literal>),
    /// The stacks have outgrown their memory.
    TooMuch,
}

const MAX_LINKS: usize = 1 << 21;

/// The state of one attempt.
pub(super) struct Deduction<'a> {
    items: &'a [Item],
    variables: &'a Variables,
    capacity: u64,
    stacks: Stacks,
    /// The literals that hold, in the order in which they were made.
    pub trail: Vec<Literal>,
    holds: Vec<bool>,
    /// For each variable that has a value, the number of decisions in force then, and why.
    origins: Vec<(u32, Reason)>,
    /// The lengths of the trail and the stacks before each decision.
    decisions: Vec<(usize, usize)>,
    /// How much of the trail and the stacks has been followed up.
    followed: (usize, usize),
    /// In each, some literal must hold. The first two are watched.
    clauses: Vec<Vec<Literal>>,
    /// For each literal, the clauses to visit when it is refuted.
    watchers: Vec<Vec<u32>>,
    work: usize,
}

impl<'a> Deduction<'a> {
    pub fn new(items: &'a [Item], variables: &'a Variables, capacity: u64) -> Self {
        let count = variables.pairs.len();
        Self {
            items,
            variables,
            capacity,
            stacks: Stacks::new(items, capacity),
            trail: Vec::new(),
            holds: vec![false; 2 * count],
            origins: vec![(0, Reason::Decision); count],
            decisions: Vec::new(),
            followed: (0, 0),
            clauses: Vec::new(),
            watchers: vec![Vec::new(); 2 * count],
            work: 20 * (count + items.len()),
        }
    }

    pub fn is_open(&self, variable: usize) -> bool {
        !self.holds[2 * variable] && !self.holds[2 * variable + 1]
    }

    /// The number of decisions that were in force when the literal's variable got its value.
    pub fn depth_of(&self, literal: Literal) -> usize {
        self.origins[literal.variable()].0 as usize
    }

    /// The lowest plan that obeys the literals. It is valid once no variable is open.
    pub fn offsets(&self) -> Vec<u64> {
        let top = |item| self.stacks.reach(self.stacks.longest(item, Side::Bottom));
        (0..).zip(self.items).map(|(index, item)| top(index) - item.size).collect()
    }

    pub fn decide(&mut self, literal: Literal) {
        self.decisions.push((self.trail.len(), self.stacks.links.len()));
        self.make(literal, Reason::Decision);
    }

    /// Keeps the first `depth` decisions, and reports each literal that goes with the others.
    pub fn go_back(&mut self, depth: usize, mut withdrawn: impl FnMut(Literal)) {
        self.followed = self.decisions[depth];
        self.decisions.truncate(depth);
        self.stacks.truncate(self.followed.1);
        for literal in self.trail.drain(self.followed.0..) {
            self.holds[literal.index()] = false;
            withdrawn(literal);
        }
    }

    /// Adds a clause and makes its first literal. The others are false, the second most recently.
    pub fn learn(&mut self, clause: Vec<Literal>) {
        let index = self.clauses.len() as u32;
        if let [first, second, ..] = clause[..] {
            self.watchers[first.index()].push(index);
            self.watchers[second.index()].push(index);
        }
        self.make(clause[0], Reason::Clause(index));
        self.clauses.push(clause);
    }

    /// Appends the earlier literals that `literal` follows from.
    pub fn explain(&mut self, literal: Literal, causes: &mut Vec<Literal>) {
        match self.origins[literal.variable()].1 {
            Reason::Decision => {}
            Reason::Clause(clause) => {
                let others =
                    self.clauses[clause as usize].iter().filter(|&&other| other != literal);
                causes.extend(others.map(|&other| !other));
            }
            Reason::Stacks(links) => {
                causes.extend(links.iter().flat_map(|&l| self.stacks.literals(l)))
            }
        }
        self.work += 10 * causes.len();
    }

    pub fn deduce(&mut self, meter: &mut WorkMeter<'_>) -> Result<Deduced, Halt> {
        loop {
            let result = if let Some(&literal) = self.trail.get(self.followed.0) {
                self.followed.0 += 1;
                self.visit_clauses(!literal).and_then(|()| self.stack_pairs(literal))
            } else if self.followed.1 < self.stacks.links.len() {
                self.followed.1 += 1;
                self.follow_link(self.followed.1 as u32 - 1)
            } else {
                return Ok(Deduced::All);
            };
            meter.spend(20 + core::mem::take(&mut self.work))?;
            match result {
                Err(literals) => return Ok(Deduced::Conflict(literals)),
                Ok(()) if self.stacks.links.len() > MAX_LINKS => return Ok(Deduced::TooMuch),
                Ok(()) => {}
            }
        }
    }

    fn make(&mut self, literal: Literal, reason: Reason) {
        self.holds[literal.index()] = true;
        self.origins[literal.variable()] = (self.decisions.len() as u32, reason);
        self.trail.push(literal);
    }

    fn visit_clauses(&mut self, refuted: Literal) -> Result<(), Vec<Literal>> {
        let mut next = 0;
        while let Some(&index) = self.watchers[refuted.index()].get(next) {
            let clause = &mut self.clauses[index as usize];
            self.work += 10 + clause.len() / 2;
            if clause[0] == refuted {
                clause.swap(0, 1);
            }
            let first = clause[0];
            if self.holds[first.index()] {
                next += 1;
            } else if let Some(at) = (2..clause.len()).find(|&i| !self.holds[(!clause[i]).index()])
            {
                clause.swap(1, at);
                self.watchers[clause[1].index()].push(index);
                self.watchers[refuted.index()].swap_remove(next);
            } else if self.holds[(!first).index()] {
                return Err(clause.iter().map(|&literal| !literal).collect());
            } else {
                self.make(first, Reason::Clause(index));
            }
        }
        Ok(())
    }

    fn stack_pairs(&mut self, literal: Literal) -> Result<(), Vec<Literal>> {
        for &[a, b] in &self.variables.pairs[literal.variable()] {
            let (lower, upper) = if literal.is_reversed() { (b, a) } else { (a, b) };
            self.extend(self.stacks.longest(lower, Side::Bottom), literal, upper)?;
            self.extend(self.stacks.longest(upper, Side::Top), literal, lower)?;
        }
        Ok(())
    }

    /// Passes a new reach on to the neighbours that are beyond the item, and rules out those that
    /// can no longer be.
    fn follow_link(&mut self, link: u32) -> Result<(), Vec<Literal>> {
        let Link { item, side, reach, .. } = self.stacks.links[link as usize];
        if self.stacks.longest(item, side) != link {
            return Ok(());
        }
        let neighbours = &self.variables.neighbours[item as usize];
        self.work += 3 * neighbours.len();
        for &(other, below) in neighbours {
            let beyond = if side == Side::Bottom { below } else { !below };
            if self.holds[beyond.index()] {
                self.extend(link, beyond, other)?;
            } else if !self.holds[(!beyond).index()] {
                let facing = self.stacks.longest(other, side.opposite());
                if reach + self.stacks.reach(facing) > self.capacity {
                    self.make(!beyond, Reason::Stacks([link, facing]));
                }
            }
        }
        Ok(())
    }

    /// Puts item `index` beyond the stack that ends in `link`, as `literal` demands.
    fn extend(&mut self, link: u32, literal: Literal, index: u32) -> Result<(), Vec<Literal>> {
        let Link { side, reach, .. } = self.stacks.links[link as usize];
        let item = &self.items[index as usize];
        let near_edge = if side == Side::Bottom { item.align(reach) } else { reach };
        self.work += 4;
        if near_edge + item.size <= self.stacks.reach(self.stacks.longest(index, side)) {
            return Ok(());
        }
        self.work += 15;
        let facing = self.stacks.longest(index, side.opposite());
        let fits = near_edge + self.stacks.reach(facing) <= self.capacity;
        if fits && self.stacks.extend(link, literal, index, near_edge + item.size) {
            return Ok(());
        }
        let far_side = self.stacks.literals(facing).filter(|_| !fits);
        Err(self.stacks.literals(link).chain([literal]).chain(far_side).collect())
    }
}
