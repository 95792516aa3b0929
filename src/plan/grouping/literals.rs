//! The variables of the search. Each pair of items that are live together needs one, which says
//! which item is the lower. Pairs that the grouping rule ties together share a variable.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Not;

use crate::plan::meter::{Halt, WorkMeter};
use crate::plan::problem::Problem;

/// A variable with one of its two values. For each of the variable's pairs, it names the lower item.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Literal(u32);

impl Literal {
    pub fn new(variable: usize, reversed: bool) -> Self {
        Self(2 * variable as u32 + u32::from(reversed))
    }

    pub fn variable(self) -> usize {
        self.index() / 2
    }

    pub fn is_reversed(self) -> bool {
        self.0 % 2 == 1
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Not for Literal {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

pub(super) struct Variables {
    /// For each item, those that it meets in time, and the literal that it is below each.
    pub neighbours: Vec<Vec<(u32, Literal)>>,
    /// For each variable, the lower and the upper item of its pairs, unless it is reversed.
    pub pairs: Vec<Vec<[u32; 2]>>,
}

impl Variables {
    pub fn new(problem: &Problem, meter: &mut WorkMeter<'_>) -> Result<Self, Halt> {
        let items = &problem.items;
        let mut first_pairs = vec![0];
        for index in 0..items.len() {
            first_pairs.push(first_pairs[index] + problem.later_neighbours(index).len());
        }
        let pair_count = first_pairs[items.len()];
        let below = |a: usize, b| Literal::new(first_pairs[a.min(b)] + a.abs_diff(b) - 1, a > b);

        let edges = items.iter().enumerate().flat_map(|(i, item)| item.moments.map(|at| (at, i)));
        let mut edges: Vec<_> = edges.collect();
        edges.sort_unstable();
        let mut ties = Ties((0..2 * pair_count as u32).map(Literal).collect());
        for (index, item) in items.iter().enumerate() {
            let first = edges.partition_point(|&(at, _)| at <= item.moments[0]);
            let within = &edges[first..edges.partition_point(|&(at, _)| at < item.moments[1])];
            meter.spend(100 + 8 * within.len())?;
            for pair in within.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
                ties.tie(below(index, pair[0].1), below(index, pair[1].1));
            }
        }

        let mut variables = Self { neighbours: vec![Vec::new(); items.len()], pairs: Vec::new() };
        let mut variable_of_root = vec![None; pair_count];
        for index in 0..items.len() {
            let later = problem.later_neighbours(index);
            meter.spend(30 * later.len())?;
            for other in later {
                let root = ties.root(below(index, other));
                let variable = *variable_of_root[root.variable()].get_or_insert_with(|| {
                    variables.pairs.push(Vec::new());
                    variables.pairs.len() as u32 - 1
                }) as usize;
                let literal = Literal::new(variable, root.is_reversed());
                variables.neighbours[index].push((other as u32, literal));
                variables.neighbours[other].push((index as u32, !literal));
                let pair = if literal.is_reversed() { [other, index] } else { [index, other] };
                variables.pairs[variable].push(pair.map(|item| item as u32));
            }
        }
        Ok(variables)
    }
}

/// A union-find forest of literals, in which opposite literals have opposite roots.
struct Ties(Vec<Literal>);

impl Ties {
    fn root(&mut self, mut literal: Literal) -> Literal {
        while self.0[literal.index()] != literal {
            let grandparent = self.0[self.0[literal.index()].index()];
            self.0[literal.index()] = grandparent;
            literal = grandparent;
        }
        literal
    }

    /// Does nothing if the literals are already known to be opposite.
    fn tie(&mut self, a: Literal, b: Literal) {
        let (a, b) = (self.root(a), self.root(b));
        if a != !b {
            self.0[a.index()] = b;
            self.0[(!a).index()] = !b;
        }
    }
}
