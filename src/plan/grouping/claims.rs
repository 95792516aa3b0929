//! The above-or-below choices of a problem, with those that the grouping rule ties made one.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Not;

use crate::plan::meter::{Halt, Meter};
use crate::plan::problem::Problem;

/// One of the two answers to a choice. It says of some pairs of items which is the lower.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim(u32);

impl Claim {
    pub fn new(choice: usize, reversed: bool) -> Self {
        Self(2 * choice as u32 + u32::from(reversed))
    }

    pub fn choice(self) -> usize {
        self.index() / 2
    }

    pub fn is_reversed(self) -> bool {
        self.0 % 2 == 1
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Not for Claim {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

pub(super) struct Claims {
    /// For each item, those that it meets in time, and the claim that it is below each.
    pub neighbours: Vec<Vec<(u32, Claim)>>,
    /// For each choice, the lower and the upper item of its pairs, unless it is reversed.
    pub pairs: Vec<Vec<[u32; 2]>>,
}

impl Claims {
    pub fn new(problem: &Problem, meter: &mut Meter<'_>) -> Result<Self, Halt> {
        let items = &problem.items;
        let mut first_pairs = vec![0];
        for index in 0..items.len() {
            first_pairs.push(first_pairs[index] + problem.later_neighbours(index).len());
        }
        let pair_count = first_pairs[items.len()];
        let below = |a: usize, b| Claim::new(first_pairs[a.min(b)] + a.abs_diff(b) - 1, a > b);

        let edges = items.iter().enumerate().flat_map(|(i, item)| item.moments.map(|at| (at, i)));
        let mut edges: Vec<_> = edges.collect();
        edges.sort_unstable();
        let mut ties = Ties((0..2 * pair_count as u32).map(Claim).collect());
        for (index, item) in items.iter().enumerate() {
            let first = edges.partition_point(|&(at, _)| at <= item.moments[0]);
            let within = &edges[first..edges.partition_point(|&(at, _)| at < item.moments[1])];
            meter.spend(100 + 8 * within.len())?;
            for pair in within.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
                ties.tie(below(index, pair[0].1), below(index, pair[1].1));
            }
        }

        let mut claims = Self { neighbours: vec![Vec::new(); items.len()], pairs: Vec::new() };
        let mut choice_of_root = vec![None; pair_count];
        for index in 0..items.len() {
            let later = problem.later_neighbours(index);
            meter.spend(30 * later.len())?;
            for other in later {
                let root = ties.root(below(index, other));
                let choice = *choice_of_root[root.choice()].get_or_insert_with(|| {
                    claims.pairs.push(Vec::new());
                    claims.pairs.len() as u32 - 1
                }) as usize;
                let claim = Claim::new(choice, root.is_reversed());
                claims.neighbours[index].push((other as u32, claim));
                claims.neighbours[other].push((index as u32, !claim));
                let pair = if claim.is_reversed() { [other, index] } else { [index, other] };
                claims.pairs[choice].push(pair.map(|item| item as u32));
            }
        }
        Ok(claims)
    }
}

/// A union-find forest of claims, in which opposite claims have opposite roots.
struct Ties(Vec<Claim>);

impl Ties {
    fn root(&mut self, mut claim: Claim) -> Claim {
        while self.0[claim.index()] != claim {
            let grandparent = self.0[self.0[claim.index()].index()];
            self.0[claim.index()] = grandparent;
            claim = grandparent;
        }
        claim
    }

    /// Does nothing if the claims are already known to be opposite.
    fn tie(&mut self, a: Claim, b: Claim) {
        let (a, b) = (self.root(a), self.root(b));
        if a != !b {
            self.0[a.index()] = b;
            self.0[(!a).index()] = !b;
        }
    }
}
