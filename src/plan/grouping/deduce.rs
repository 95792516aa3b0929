//! The claims made so far, and what follows from them.

use alloc::vec;
use alloc::vec::Vec;

use super::chains::{Chains, Link, Side};
use super::claims::{Claim, Claims};
use crate::plan::meter::{Halt, Meter};
use crate::plan::problem::Item;

/// Why a claim was made.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Guess,
    /// Every other claim of this clause is false.
    Clause(u32),
    /// The opposite would join these two chains, which are too long together.
    Chains([u32; 2]),
}

/// Where deduction stopped.
pub(super) enum Deduced {
    /// Nothing more follows.
    All,
    /// These claims were all made, and cannot all hold.
    Conflict(Vec<Claim>),
    /// The chains have outgrown their memory.
    TooMuch,
}

const MAX_LINKS: usize = 1 << 21;

/// The state of one attempt.
pub(super) struct Deduction<'a> {
    items: &'a [Item],
    claims: &'a Claims,
    capacity: u64,
    chains: Chains,
    /// The claims that hold, in the order in which they were made.
    pub trail: Vec<Claim>,
    holds: Vec<bool>,
    /// For each choice that is made, the number of guesses in force then, and why.
    origins: Vec<(u32, Reason)>,
    /// The lengths of the trail and the chains before each guess.
    guesses: Vec<(usize, usize)>,
    /// How much of the trail and the chains has been followed up.
    followed: (usize, usize),
    /// In each, some claim must hold. The first two are watched.
    clauses: Vec<Vec<Claim>>,
    /// For each claim, the clauses to visit when it is refuted.
    watchers: Vec<Vec<u32>>,
    work: usize,
}

impl<'a> Deduction<'a> {
    pub fn new(items: &'a [Item], claims: &'a Claims, capacity: u64) -> Self {
        let choices = claims.pairs.len();
        Self {
            items,
            claims,
            capacity,
            chains: Chains::new(items, capacity),
            trail: Vec::new(),
            holds: vec![false; 2 * choices],
            origins: vec![(0, Reason::Guess); choices],
            guesses: Vec::new(),
            followed: (0, 0),
            clauses: Vec::new(),
            watchers: vec![Vec::new(); 2 * choices],
            work: 20 * (choices + items.len()),
        }
    }

    pub fn is_open(&self, choice: usize) -> bool {
        !self.holds[2 * choice] && !self.holds[2 * choice + 1]
    }

    /// The number of guesses that were in force when the claim's choice was made.
    pub fn depth_of(&self, claim: Claim) -> usize {
        self.origins[claim.choice()].0 as usize
    }

    /// The lowest plan that obeys the claims. It is valid once no choice is open.
    pub fn offsets(&self) -> Vec<u64> {
        let top = |item| self.chains.reach(self.chains.longest(item, Side::Bottom));
        (0..).zip(self.items).map(|(index, item)| top(index) - item.size).collect()
    }

    pub fn guess(&mut self, claim: Claim) {
        self.guesses.push((self.trail.len(), self.chains.links.len()));
        self.make(claim, Reason::Guess);
    }

    /// Keeps the first `depth` guesses, and reports each claim that goes with the others.
    pub fn go_back(&mut self, depth: usize, mut withdrawn: impl FnMut(Claim)) {
        self.followed = self.guesses[depth];
        self.guesses.truncate(depth);
        self.chains.truncate(self.followed.1);
        for claim in self.trail.drain(self.followed.0..) {
            self.holds[claim.index()] = false;
            withdrawn(claim);
        }
    }

    /// Adds a clause and makes its first claim. The others are false, the second most recently.
    pub fn learn(&mut self, clause: Vec<Claim>) {
        let index = self.clauses.len() as u32;
        if let [first, second, ..] = clause[..] {
            self.watchers[first.index()].push(index);
            self.watchers[second.index()].push(index);
        }
        self.make(clause[0], Reason::Clause(index));
        self.clauses.push(clause);
    }

    /// Appends the earlier claims that `claim` follows from.
    pub fn explain(&mut self, claim: Claim, causes: &mut Vec<Claim>) {
        match self.origins[claim.choice()].1 {
            Reason::Guess => {}
            Reason::Clause(clause) => {
                let others = self.clauses[clause as usize].iter().filter(|&&other| other != claim);
                causes.extend(others.map(|&other| !other));
            }
            Reason::Chains(links) => {
                causes.extend(links.iter().flat_map(|&l| self.chains.claims(l)))
            }
        }
        self.work += 10 * causes.len();
    }

    pub fn deduce(&mut self, meter: &mut Meter<'_>) -> Result<Deduced, Halt> {
        loop {
            let result = if let Some(&claim) = self.trail.get(self.followed.0) {
                self.followed.0 += 1;
                self.visit_clauses(!claim).and_then(|()| self.stack_pairs(claim))
            } else if self.followed.1 < self.chains.links.len() {
                self.followed.1 += 1;
                self.follow_link(self.followed.1 as u32 - 1)
            } else {
                return Ok(Deduced::All);
            };
            meter.spend(20 + core::mem::take(&mut self.work))?;
            match result {
                Err(claims) => return Ok(Deduced::Conflict(claims)),
                Ok(()) if self.chains.links.len() > MAX_LINKS => return Ok(Deduced::TooMuch),
                Ok(()) => {}
            }
        }
    }

    fn make(&mut self, claim: Claim, reason: Reason) {
        self.holds[claim.index()] = true;
        self.origins[claim.choice()] = (self.guesses.len() as u32, reason);
        self.trail.push(claim);
    }

    fn visit_clauses(&mut self, refuted: Claim) -> Result<(), Vec<Claim>> {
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
                return Err(clause.iter().map(|&claim| !claim).collect());
            } else {
                self.make(first, Reason::Clause(index));
            }
        }
        Ok(())
    }

    fn stack_pairs(&mut self, claim: Claim) -> Result<(), Vec<Claim>> {
        for &[a, b] in &self.claims.pairs[claim.choice()] {
            let (lower, upper) = if claim.is_reversed() { (b, a) } else { (a, b) };
            self.extend(self.chains.longest(lower, Side::Bottom), claim, upper)?;
            self.extend(self.chains.longest(upper, Side::Top), claim, lower)?;
        }
        Ok(())
    }

    /// Passes a new reach on to the neighbours that are beyond the item, and rules out those that
    /// can no longer be.
    fn follow_link(&mut self, link: u32) -> Result<(), Vec<Claim>> {
        let Link { item, side, reach, .. } = self.chains.links[link as usize];
        if self.chains.longest(item, side) != link {
            return Ok(());
        }
        let neighbours = &self.claims.neighbours[item as usize];
        self.work += 3 * neighbours.len();
        for &(other, below) in neighbours {
            let beyond = if side == Side::Bottom { below } else { !below };
            if self.holds[beyond.index()] {
                self.extend(link, beyond, other)?;
            } else if !self.holds[(!beyond).index()] {
                let facing = self.chains.longest(other, side.opposite());
                if reach + self.chains.reach(facing) > self.capacity {
                    self.make(!beyond, Reason::Chains([link, facing]));
                }
            }
        }
        Ok(())
    }

    /// Puts item `index` beyond the chain that ends in `link`, as `claim` demands.
    fn extend(&mut self, link: u32, claim: Claim, index: u32) -> Result<(), Vec<Claim>> {
        let Link { side, reach, .. } = self.chains.links[link as usize];
        let item = &self.items[index as usize];
        let near_edge = if side == Side::Bottom { item.align(reach) } else { reach };
        self.work += 4;
        if near_edge + item.size <= self.chains.reach(self.chains.longest(index, side)) {
            return Ok(());
        }
        self.work += 15;
        let facing = self.chains.longest(index, side.opposite());
        let fits = near_edge + self.chains.reach(facing) <= self.capacity;
        if fits && self.chains.extend(link, claim, index, near_edge + item.size) {
            return Ok(());
        }
        let far_side = self.chains.claims(facing).filter(|_| !fits);
        Err(self.chains.claims(link).chain([claim]).chain(far_side).collect())
    }
}
