//! Searches for the order of operators that keeps the fewest bytes live.
//!
//! What is live depends only on the *set* of operators that have run. So this is a depth-first
//! search over such sets, for an order that stays under the best peak so far. It remembers the sets
//! that lead nowhere, and never branches where an operator can run without adding live bytes:
//! running that one at once leaves every later step no worse. Given enough work it is exact.

use super::Graph;
use super::builder::Kind;
use super::dependencies::Edge;
use super::lifetimes::{overlappable_pairs, shareable_pairs};
use super::tensors::Tensors;
use crate::arena::TensorId;
use crate::plan::split_mix;
use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;

/// The work allowed is `BASE_WORK`, plus `WORK_PER_OPERATOR` for each operator. Looking at one
/// operand counts as 1.
const BASE_WORK: usize = 4_000_000;
const WORK_PER_OPERATOR: usize = 500;
/// What remembering a dead end counts as. It bounds the memory of the search.
const DEAD_END_WORK: usize = 64;

/// An order with a lower peak than the order given, if one is found.
pub(super) fn better_order(graph: &Graph, tensors: &Tensors, edges: &[Edge]) -> Option<Vec<usize>> {
    let count = graph.operators.len();
    let mut run = Run::new(graph, tensors, edges);
    let mut best_peak = (0..count).map(|operator| run.advance(operator)).max()?;
    (0..count).for_each(|_| _ = run.retreat());
    run.work = 0;

    let budget = count.saturating_mul(WORK_PER_OPERATOR).saturating_add(BASE_WORK);
    let mut best = None;
    let mut dead_ends = BTreeSet::new();
    // The operator that was just taken back, if the search is on its way up.
    let mut tried = None;
    while run.work < budget {
        if run.path.len() == count {
            best = Some(run.path.iter().map(|step| step.operator).collect());
            best_peak = run.path.iter().map(|step| step.usage).max()?;
            let first_at_peak = run.path.iter().position(|step| step.usage == best_peak)?;
            (first_at_peak..count).for_each(|_| _ = run.retreat());
            run.work += count;
        }
        let choice = if dead_ends.contains(&run.set) { None } else { run.choose(best_peak, tried) };
        if let Some(operator) = choice {
            run.advance(operator);
            tried = None;
        } else {
            run.work += if dead_ends.insert(run.set) { DEAD_END_WORK } else { 1 };
            let Some(operator) = run.retreat() else { break };
            tried = Some(operator);
        }
    }
    best
}

/// A whole tensor.
#[derive(Clone, Default)]
struct Value {
    size: u64,
    is_input: bool,
    lasts: bool,
    /// How many operators touch it, and how many of those have run.
    users: usize,
    done: usize,
}

#[derive(Default)]
struct Node {
    /// The values that it touches, each once.
    values: Vec<usize>,
    /// The sources of its pairs, each with the bytes saved if it is that value's last user.
    savings: Vec<(usize, u64)>,
    successors: Vec<usize>,
    /// How many of its incoming edges come from operators that have not run.
    waiting: usize,
}

struct Taken {
    operator: usize,
    usage: u64,
    live_before: u64,
}

/// A run that has come part of the way, and can go back.
struct Run {
    values: Vec<Value>,
    nodes: Vec<Node>,
    ready: BTreeSet<usize>,
    path: Vec<Taken>,
    live: u64,
    /// A hash of the set of operators in `path`. A collision could only hide a better order.
    set: u64,
    work: usize,
}

impl Run {
    fn new(graph: &Graph, tensors: &Tensors, edges: &[Edge]) -> Self {
        // State and constants cost the same in every order, so they count as nothing.
        let mut values = vec![Value::default(); tensors.len()];
        for id in tensors.in_arena().filter(|&id| tensors[id].kind != Kind::State) {
            let tensor = &tensors[id];
            let (size, is_input) = (tensor.footprint() as u64, tensor.kind == Kind::Input);
            values[id.index()] = Value { size, is_input, lasts: tensor.lasts, users: 0, done: 0 };
        }
        let mut nodes = Vec::with_capacity(graph.operators.len());
        for operator in &graph.operators {
            let mut touched: Vec<_> =
                operator.operands().map(|id| tensors[id].whole.index()).collect();
            touched.sort_unstable();
            touched.dedup();
            touched.iter().for_each(|&value| values[value].users += 1);
            let in_place =
                shareable_pairs(operator, tensors).into_iter().map(|(from, to, _)| (from, to, 0));
            let saving = |(from, to, distance): (TensorId, TensorId, usize)| {
                let [from, to] = [from, to].map(|id| tensors[id].whole.index());
                (from, values[to].size.saturating_sub(distance as u64).min(values[from].size))
            };
            let savings =
                in_place.chain(overlappable_pairs(operator, tensors)).map(saving).collect();
            nodes.push(Node { values: touched, savings, ..Node::default() });
        }
        for edge in edges {
            nodes[edge.from].successors.push(edge.to);
            nodes[edge.to].waiting += 1;
        }
        let ready = (0..nodes.len()).filter(|&operator| nodes[operator].waiting == 0).collect();
        let inputs =
            values.iter().filter(|value| value.is_input && (value.users > 0 || value.lasts));
        let live = inputs.map(|value| value.size).sum();
        Self { values, nodes, ready, path: Vec::new(), live, set: 0, work: 0 }
    }

    /// The bytes live during `operator` and after it, if it ran now.
    fn effect(&self, operator: usize) -> (u64, u64) {
        let node = &self.nodes[operator];
        let is_last_user = |value: &Value| value.done + 1 == value.users && !value.lasts;
        let (mut during, mut freed) = (self.live, 0);
        for value in node.values.iter().map(|&value| &self.values[value]) {
            during += if value.done == 0 && !value.is_input { value.size } else { 0 };
            freed += if is_last_user(value) { value.size } else { 0 };
        }
        let savings =
            node.savings.iter().filter(|&&(source, _)| is_last_user(&self.values[source]));
        (during - savings.map(|&(_, saved)| saved).sum::<u64>(), during - freed)
    }

    /// The next operator to try here, after `tried`, that stays under `bound`.
    fn choose(&mut self, bound: u64, tried: Option<usize>) -> Option<usize> {
        if tried.is_some_and(|tried| self.effect(tried).1 <= self.live) {
            return None;
        }
        let mut choice = None;
        for &operator in self.ready.range(tried.map_or(0, |tried| tried + 1)..) {
            self.work += 1 + self.nodes[operator].values.len();
            let (during, after) = self.effect(operator);
            if during < bound {
                // The first visit looks on for an operator that adds no bytes. Later visits know that
                // there is none, and take the next that fits.
                if after <= self.live || tried.is_some() {
                    return Some(operator);
                }
                choice = choice.or(Some(operator));
            }
        }
        choice
    }

    /// Runs `operator`, and returns the bytes live during it.
    fn advance(&mut self, operator: usize) -> u64 {
        let (usage, after) = self.effect(operator);
        self.path.push(Taken { operator, usage, live_before: self.live });
        self.live = after;
        self.set ^= hash(operator);
        self.ready.remove(&operator);
        self.nodes[operator].values.iter().for_each(|&value| self.values[value].done += 1);
        for index in 0..self.nodes[operator].successors.len() {
            let successor = self.nodes[operator].successors[index];
            self.nodes[successor].waiting -= 1;
            if self.nodes[successor].waiting == 0 {
                self.ready.insert(successor);
            }
            self.work += 1;
        }
        usage
    }

    /// Takes back the last operator, and returns it.
    fn retreat(&mut self) -> Option<usize> {
        let Taken { operator, live_before, .. } = self.path.pop()?;
        self.live = live_before;
        self.set ^= hash(operator);
        self.ready.insert(operator);
        self.nodes[operator].values.iter().for_each(|&value| self.values[value].done -= 1);
        for index in 0..self.nodes[operator].successors.len() {
            let successor = self.nodes[operator].successors[index];
            self.nodes[successor].waiting += 1;
            self.ready.remove(&successor);
        }
        Some(operator)
    }
}

fn hash(operator: usize) -> u64 {
    split_mix(operator as u64 + 1)
}
